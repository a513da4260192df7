/* The views of a model that gguf-inspect prints. */
#ifndef GGUF_INSPECT_INSPECT_H
#define GGUF_INSPECT_INSPECT_H

#include "base/table.h"
#include "model/census.h"

/* render.c: values as text. JSON is written here because jansson has no unsigned 64-bit numbers. */
void add_number(gk_buf *out, uint64_t number);
void add_json_text(gk_buf *out, gk_str text);
void add_json_value(gk_buf *out, const gk_value *value);
/* A string as it is, a number in its shortest form, an array as JSON. */
void add_value(gk_buf *out, const gk_value *value);
/* The same from element or byte `from` on, cut to about `columns`; an array tells its length first. */
void add_brief_value(gk_buf *out, const gk_value *value, uint64_t from, size_t columns);
void add_type(gk_buf *out, const gk_value *value);
/* In the file's own order: GGUF has the row length first, safetensors last. */
void add_shape(gk_buf *out, const gk_model *model, const gk_tensor *tensor, const char *between);
/* Prints `out` and empties it. */
void put(gk_buf *out);

/* fields.c: the metadata, and after it a checkpoint's config.json with dots between nested names. */
typedef struct {
    GK_LIST(gk_entry) list;
    int longest_key;
    gk_arena arena;
} fields;

fields fields_of(const gk_model *model);
void fields_free(fields *all);

/* facts.c: what the summary says, in whichever form. */
typedef struct {
    const gk_model *model;
    gk_shape shape;
    bool has_shape;
    gk_census census;
    gk_str name, architecture, licence; /* empty if the model does not say */
    uint64_t layers, width, context, vocabulary;
    uint64_t bytes;                  /* of the files; of the tensors if the size of one is unknown */
    const gk_layer_shape *attention; /* the first layer that has any, or NULL */
    const char *attention_kind;
} facts;

void facts_gather(facts *about, const gk_model *model);
void facts_free(facts *about);

void print_screen(const gk_model *model);
void print_json(const gk_model *model);
void print_diff(const gk_model *before, const gk_model *after, bool json);

/* lists.c. With `several`, each line ends with the model's reference. */
void print_line(const gk_model *model);
void print_tensors(const gk_model *model, bool several);
void print_metadata(const gk_model *model, bool several);
bool print_value(const gk_model *model, const char *key, bool several, bool json, gk_error *err);
bool print_problems(const gk_model *model, bool json, gk_error *err);
void print_problems_json(const char *reference, const gk_problem *problems, size_t count, bool ok);

#endif
