/* An opened model: the headers of all its parts as one description, and the files beside them. Once it is open, every
 * call may be made from any thread. What they return lives until the model is closed. */
#ifndef GK_MODEL_MODEL_H
#define GK_MODEL_MODEL_H

#include "base/json.h"
#include "format/header.h"
#include "store/store.h"

typedef struct {
    /* Open what can be opened, and leave unreadable parts, cut files and the like to gk_model_problems. */
    bool lenient;
    /* Gives another quantisation of the same model, or NULL. Where this one's tokenizer arrays prove to take the same
     * room, they are not fetched: their values have a count but no data. It is called after the first reads, so it may
     * wait for a model that is being opened meanwhile. That need only stay open during the call. */
    const gk_model *(*sibling)(void *user);
    void *user;
} gk_model_options;

/* Reads the headers of all parts at once. NULL on failure, which a fatal one of gk_model_problems is too. `options` may
 * be NULL. */
gk_model *gk_model_open_with(gk_store *store, const char *reference, const gk_model_options *options, gk_error *err);
/* Takes `located` over and leaves it empty, also on failure. */
gk_model *gk_model_open_located(gk_store *store, struct gk_located *located, const gk_model_options *options,
                                gk_error *err);
/* A lenient open of one file's bytes, of which `start` have been read already. No weight can be read. The part's size
 * is GK_SIZE_UNKNOWN if the stream is a pipe, unless `to_end` lets it be read through. */
gk_model *gk_model_open_stream(FILE *stream, const char *reference, gk_str start, bool to_end, gk_error *err);

/* A reference that names this model again. */
const char *gk_model_reference(const gk_model *model);
const struct gk_located *gk_model_located(const gk_model *model);
gk_file_format gk_model_format(const gk_model *model);
gk_store *gk_model_store(const gk_model *model);
/* The bytes of the headers, and of the side files that have been read so far. */
uint64_t gk_model_header_bytes(const gk_model *model);

const gk_value *gk_model_getf(const gk_model *model, const char *format, ...) GK_PRINTF(2, 3);
/* A checkpoint's config.json, which was read with the headers. NULL if there is none, and for GGUF. */
const json_t *gk_model_config(const gk_model *model);

const gk_tensor *gk_model_tensorf(const gk_model *model, const char *format, ...) GK_PRINTF(2, 3);

typedef struct {
    const char *name;
    gk_file *file; /* NULL for a stream */
    uint64_t size;
    gk_header header; /* all zero if a lenient open could not read it */
} gk_part;

const gk_part *gk_model_parts(const gk_model *model, size_t *count);
gk_file *gk_model_file(const gk_model *model, const gk_tensor *tensor);

/* The routed experts that a tensor holds: `count` of them from number `first` on, each a slice of `bytes`. */
typedef struct {
    uint32_t first, count; /* a count of 0 is a weight that is always used; shared experts and routers are such */
    uint64_t bytes;
} gk_expert_slices;

gk_expert_slices gk_tensor_experts(const gk_tensor *tensor);

/* Files beside a checkpoint, such as "tokenizer.json". */
bool gk_model_has_side(const gk_model *model, const char *name);
/* Starts to read those of `names` that exist, together, and returns at once. */
void gk_model_prefetch_sides(gk_model *model, const char *const *names, size_t count);
/* The whole file, with a NUL after it; it is read once. GK_NOT_FOUND if the model has no such file. */
bool gk_model_side(gk_model *model, const char *name, gk_str *bytes, gk_error *err);

typedef enum {
    GK_NOTE,  /* within the format, but worth knowing */
    GK_FAULT, /* against the format, though every weight is there */
    GK_FATAL, /* the weights cannot be trusted */
} gk_severity;

/* What is wrong with the model, from headers and sizes alone. */
typedef struct {
    const char *kind; /* one word for scripts: "truncated", "overlap", "missing-part"... */
    const char *text; /* may quote the file's own strings, unescaped */
    const char *next; /* what to try */
    gk_severity severity;
} gk_problem;

const gk_problem *gk_model_problems(const gk_model *model, size_t *count);
/* Fails with the first fatal problem. */
bool gk_model_sound(const gk_model *model, gk_error *err);

#endif
