/* What llama.cpp would load from a model, summed up so that any placement can be costed without the model. */
#ifndef GK_ESTIMATE_LOAD_H
#define GK_ESTIMATE_LOAD_H

#include "model/model.h"
#include "model/shape.h"

/* A place is a card's number, or GK_HOST. */
enum { GK_MAX_CARDS = 16, GK_HOST = GK_MAX_CARDS, GK_PLACES };

/* llama.cpp's -ot: a tensor goes to the place of the first rule that is found in its name. Start from {0}. */
typedef GK_LIST(struct gk_override {
    void *pattern;
    uint32_t place;
}) gk_overrides;

/* Adds "REGEX=PLACE,...", where a place is CPU or a device such as CUDA1. */
bool gk_overrides_add(gk_overrides *overrides, const char *text, gk_error *err);
void gk_overrides_free(gk_overrides *overrides);

/* Tensors that always go to the same place. */
typedef struct {
    uint64_t bytes;
    uint64_t read;       /* for one token */
    uint64_t largest[2]; /* the two largest, in that order */
} gk_weight_group;

/* What -ngl counts: a layer, a prediction layer (which is empty), or the output, which is the last. */
typedef struct {
    gk_weight_group plain, experts;
    gk_weight_group held; /* on the host by an override */
} gk_tier;

typedef struct {
    gk_shape shape;
    gk_tier *tiers;
    uint32_t tier_count;
    gk_weight_group pinned[GK_MAX_CARDS]; /* on a card by an override */
    uint64_t input_bytes;                 /* embeddings, which stay on the host */
    uint64_t tied_bytes;                  /* of the embedding, if it is copied to the output's card */
    bool overridden;
    uint32_t expert_layers; /* the last layer with experts, plus one */
    uint64_t file_bytes;
    uint64_t always_used, expert_bytes_a_token;
    /* In an unknown architecture, values that any layer might keep: for a token, and for a sequence. */
    uint64_t index_values, state_values;
} gk_load;

/* The load outlives the model. Free it either way. */
bool gk_load_read(const gk_model *model, const gk_overrides *overrides, gk_load *load, gk_error *err);
void gk_load_free(gk_load *load);

/* A multimodal projector, which llama.cpp puts on the first card. */
typedef struct {
    uint64_t weights, compute;
} gk_projector;

bool gk_projector_read(const gk_model *model, gk_projector *projector, gk_error *err);

#endif
