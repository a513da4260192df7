/* ggufkit: reads and runs GGUF and safetensors models where they lie. ggufkit(3) has an example.
 *
 * Open a store, then models in it, then a runner on a model, and close them in the opposite order. A call that can
 * fail gives false or NULL and fills in `err`, which must not be NULL. Each close takes NULL. No string that is passed
 * in is kept. The library prints nothing, and ends the process only when a small allocation fails.
 *
 * Threads may share a store and a model. A runner belongs to one thread at a time. */
#ifndef GGUFKIT_H
#define GGUFKIT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Bytes that someone else owns. They need not end in a NUL, and may hold one. */
typedef struct {
    const char *data;
    size_t size;
} gk_str;

/* ---- Errors ---- */

typedef enum {
    GK_OK,
    GK_USAGE,       /* the caller asked for something that makes no sense */
    GK_NO_FIT,      /* it does not fit the memory given */
    GK_NOT_FOUND,   /* no such file, repository, revision or key */
    GK_DENIED,      /* private, gated or unreadable */
    GK_MALFORMED,   /* the bytes are not what they claim to be */
    GK_UNSUPPORTED, /* well formed, but not something that this program handles */
    GK_LIMIT,       /* past a stated limit */
    GK_NETWORK,     /* the origin cannot be reached, or keeps failing */
    GK_CHANGED,     /* the origin replaced the file while it was being read */
    GK_IO,          /* a local read or write failed */
    GK_CANCELLED,
} gk_code;

typedef struct {
    gk_code code;     /* callers branch on this, never on the text */
    char what[1024];  /* the thing that failed, and why; it may quote a file's own bytes */
    const char *next; /* static text: what to try, or NULL */
} gk_error;

/* Prints "PROGRAM: cause" and "  try: next step" on standard error, escaped for a terminal. Gives an exit status: 2
 * for GK_USAGE, 3 for GK_NO_FIT, else 1. */
int gk_report(const char *program, const gk_error *err);

/* ---- The store: connections and the disk cache, which the tools share ---- */

typedef struct gk_store gk_store;

/* All zero gives the defaults. */
typedef struct {
    bool offline;
    bool no_disk;        /* write no file at all */
    uint64_t limit_rate; /* bytes a second; 0 is no limit */
    int connections;     /* 0 adapts to the link */
    const char *profile; /* which usage history to read and add to; NULL is the default one */
    /* Told what a person should know, such as that a cached revision is used. Any thread; may be NULL. */
    void (*notice)(void *user, const char *text);
    void *user;
} gk_store_options;

/* Cheap: threads, connections and the cache come when they are first needed. */
gk_store *gk_store_open(const gk_store_options *options, gk_error *err);
void gk_store_close(gk_store *store);

/* ---- Models. What these calls point to lives until the model is closed. ---- */

typedef struct gk_model gk_model;

/* `reference` is a path, a URL or "owner/repo:Q4_K_M": see ggufkit-references(7). Reads only the headers. */
gk_model *gk_model_open(gk_store *store, const char *reference, gk_error *err);

/* Fills all of `into`, or sets `err`. May be called from several threads at once, until the model is closed. */
typedef bool gk_origin_reader(void *user, uint64_t offset, uint64_t length, void *into, gk_error *err);
/* One file of `size` bytes that the caller reads. `name` is its file name, such as "m.gguf". */
gk_model *gk_model_open_reader(gk_store *store, const char *name, uint64_t size, gk_origin_reader *read, void *user,
                               gk_error *err);
void gk_model_close(gk_model *model);

/* The bytes of all its files, as they are stored. */
uint64_t gk_model_size(const gk_model *model);

/* ---- Tensors ---- */

typedef uint32_t gk_type; /* numbered as in GGUF; types that only safetensors has start at 0x10000 */
enum { GK_MAX_DIMS = 8 };

typedef struct {
    gk_str name;           /* a NUL follows it */
    const char *type_name; /* "Q4_K"; also for a type that this library does not know */
    gk_type type;
    uint32_t dims;
    uint64_t shape[GK_MAX_DIMS]; /* the row length first, in both formats; 1 from `dims` on */
    uint64_t values;             /* the product of the shape */
    uint64_t offset;             /* from the start of its file */
    uint64_t bytes;
    uint32_t part; /* which of the model's files, from 0 */
    /* False if `bytes` does not follow from the type and the shape: the type is unknown, or a row ends within a block.
     * `bytes` is then the room that the file gives the tensor. */
    bool sized;
} gk_tensor;

/* The tensors of all parts in one array, in the order of the files. */
const gk_tensor *gk_model_tensors(const gk_model *model, size_t *count);
const gk_tensor *gk_model_tensor(const gk_model *model, const char *name); /* NULL if absent */

/* Any range of one of the model's files, such as a tensor's, from the cache or else from the origin. */
bool gk_model_read(const gk_model *model, uint32_t part, uint64_t offset, uint64_t length, void *into, gk_error *err);

/* ---- Metadata ---- */

/* Numbered as in GGUF. */
typedef enum {
    GK_VALUE_U8,
    GK_VALUE_I8,
    GK_VALUE_U16,
    GK_VALUE_I16,
    GK_VALUE_U32,
    GK_VALUE_I32,
    GK_VALUE_F32,
    GK_VALUE_BOOL,
    GK_VALUE_STRING,
    GK_VALUE_ARRAY,
    GK_VALUE_U64,
    GK_VALUE_I64,
    GK_VALUE_F64,
    GK_VALUE_TYPES,
} gk_value_type;

/* It borrows the header's bytes as GGUF encodes them, so a vocabulary is never copied. */
typedef struct {
    gk_value_type type;
    gk_value_type element; /* of an array */
    uint64_t count;        /* of an array */
    const uint8_t *data;   /* a number's bytes, a string's text or an array's elements; NULL if they were skipped */
    size_t size;
    bool swapped; /* the file's byte order is not this machine's */
} gk_value;

typedef struct {
    gk_str key; /* a NUL follows it */
    gk_value value;
} gk_entry;

/* Metadata is the first part's. That of a safetensors file is the strings in its __metadata__. */
const gk_entry *gk_model_entries(const gk_model *model, size_t *count);
const gk_value *gk_model_get(const gk_model *model, const char *key); /* NULL if absent */

/* Each is false, and leaves `out` alone, if `value` is NULL or of another kind. So a default can be put there first. */
bool gk_value_uint(const gk_value *value, uint64_t *out); /* any integer that is not negative, or a bool */
bool gk_value_int(const gk_value *value, int64_t *out);   /* any integer that fits, or a bool */
bool gk_value_real(const gk_value *value, double *out);   /* any number */
bool gk_value_bool(const gk_value *value, bool *out);
bool gk_value_text(const gk_value *value, gk_str *out); /* no NUL follows it */

/* Walks an array of any kind: for (gk_items items = gk_items_of(array); gk_items_next(&items, &element);) */
typedef struct {
    gk_value rest;
} gk_items;

gk_items gk_items_of(const gk_value *array); /* empty for NULL, a skipped array and anything but an array */
bool gk_items_next(gk_items *items, gk_value *element);

/* ---- Running ---- */

typedef struct gk_runner gk_runner;

/* Reads the tokenizer, and no weight yet. `threads` of 0 is one for each physical core. `ram` bounds the bytes of
 * weights and activations; 0 is most of what is free. GK_NO_FIT names the least that would do. */
gk_runner *gk_runner_open(gk_model *model, int threads, uint64_t ram, gk_error *err);
void gk_runner_close(gk_runner *runner);

typedef struct {
    double temperature;                                         /* 0 takes the likeliest */
    int64_t top_k;                                              /* 0 is off */
    double top_p;                                               /* 1 is off */
    double min_p;                                               /* 0 is off */
    double repeat_penalty, presence_penalty, frequency_penalty; /* 1, 0 and 0 are off */
    int64_t penalty_window; /* how many of the latest tokens are penalised; -1 is all */
    uint64_t seed;
} gk_sampling;

/* What the model's publisher recommends, else llama.cpp's defaults, with a fresh seed. */
gk_sampling gk_runner_sampling(const gk_runner *runner);

/* `prompt` and `write` are required. */
typedef struct {
    const char *prompt;          /* the user's message, in UTF-8 */
    const char *system;          /* NULL leaves the model's own */
    bool raw;                    /* use no chat template, so no `system`, and obey control tokens in the prompt */
    size_t max_tokens;           /* 0 is as many as the context has room for */
    const gk_sampling *sampling; /* NULL is gk_runner_sampling */
    /* Gets the reply as it is made, in whole UTF-8 characters, on the caller's thread. `text` lasts for the call.
     * `reasoning` marks what a model thinks before it answers. False ends the run with GK_CANCELLED. */
    bool (*write)(void *user, gk_str text, bool reasoning);
    void *user;
} gk_run_request;

typedef struct {
    size_t prompt_tokens, reply_tokens;
    bool cut; /* by `max_tokens` or a full context, before the model had ended */
} gk_run_result;

/* Answers one prompt, fetching the weights that it uses. They stay with the runner; the conversation does not. */
bool gk_run(gk_runner *runner, const gk_run_request *request, gk_run_result *result, gk_error *err);

#ifdef __cplusplus
}
#endif

#endif
