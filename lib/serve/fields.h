/* Reads a request's body by a table of its fields. A field that is not in the table is refused; null means absent. */
#ifndef GK_SERVE_FIELDS_H
#define GK_SERVE_FIELDS_H

#include "base/alloc.h"
#include "serve/refusal.h"

enum { GK_MAX_BODY_BYTES = 16 << 20, GK_MAX_BODY_DEPTH = 64, GK_MAX_BODY_VALUES = 1 << 19 };

/* Each kind names the type that `target` points to. */
typedef enum {
    GK_FIELD_FLAG,    /* bool */
    GK_FIELD_COUNT,   /* int64_t, from `min` to `max` */
    GK_FIELD_REAL,    /* double, from `min` to `max` */
    GK_FIELD_TEXT,    /* const char *, with no NUL inside */
    GK_FIELD_LIST,    /* json_t *, an array */
    GK_FIELD_OBJECT,  /* json_t *, an object */
    GK_FIELD_ANY,     /* json_t *, or nothing if the field cannot change an answer */
    GK_FIELD_NEUTRAL, /* not supported: `target` is the JSON text of the one value that changes nothing, or NULL */
} gk_field_kind;

typedef struct {
    const char *names; /* separated by spaces; NULL leaves the row out */
    gk_field_kind kind;
    void *target;
    double min, max;
} gk_field;

#define GK_FIELD(NAMES, KIND, ...)                                                                                     \
    { .names = (NAMES), .kind = GK_FIELD_##KIND, .target = __VA_ARGS__ }

/* A JSON object within the limits, or NULL. */
json_t *gk_body_parse(gk_str text, gk_refusal *refusal);
/* What the targets get is borrowed from `object`, which may be NULL. */
bool gk_fields_read(json_t *object, const gk_field *fields, size_t count, gk_refusal *refusal);

#endif
