/* One file of a model: what it is, and how to reach it. */
#ifndef GK_SOURCE_ORIGIN_H
#define GK_SOURCE_ORIGIN_H

#include "base/error.h"

#include <stddef.h>
#include <stdint.h>

typedef enum {
    GK_FROM_FILE,   /* on this machine */
    GK_FROM_READER, /* the caller's own function */
    GK_FROM_URL,
    GK_FROM_HUB,
    GK_FROM_OLLAMA,
    GK_FROM_S3,
} gk_origin_kind;

enum { GK_SHA256_TEXT = 65 }; /* 64 lower-case hex digits and a NUL */

/* The strings belong to whatever holds the origin, usually a gk_located. */
struct gk_origin {
    gk_origin_kind kind;
    const char *name;    /* one path component, safe to create in a folder: "m-00001-of-00002.gguf" */
    const char *address; /* a path, a URL, hf://owner/repo@commit/path or s3://bucket/key; may hold a user's secret */
    uint64_t size;
    char sha256[GK_SHA256_TEXT]; /* of the content; "" when the origin does not say */
    const char *validator;       /* else what marks this version: an ETag, a date or a git id; or NULL */
    /* The cache's key, 64 hex digits: `sha256`, else a hash of the place, the size and the validator. It is "" when
     * nothing marks the version (bytes must then not outlive the process), and for the user's own local files. */
    char identity[GK_SHA256_TEXT];
    gk_origin_reader *read; /* GK_FROM_READER */
    void *user;
};

static inline bool gk_origin_is_remote(const struct gk_origin *origin) {
    return origin->kind >= GK_FROM_URL;
}

#endif
