/* A model's hyperparameters, layer by layer, from GGUF metadata or from a checkpoint's config.json. */
#ifndef GK_MODEL_SHAPE_H
#define GK_MODEL_SHAPE_H

#include "base/error.h"

#include <stdint.h>

typedef struct gk_arch gk_arch;

/* A model past one of these is refused. So any row of activations, and any layer's state, has under 2^31 values. */
enum {
    GK_MAX_LAYERS = 512,
    GK_MAX_WIDTH = 1 << 16, /* of the residual stream, and of compressed queries */
    GK_MAX_FFN_SIZE = 1 << 20,
    GK_MAX_HEADS = 1024,
    GK_MAX_HEAD_SIZE = 1024,      /* and of a compressed cache's rank */
    GK_MAX_EXPERTS = 4096,        /* in one layer */
    GK_MAX_ALL_EXPERTS = 1 << 17, /* in all layers together */
    GK_MAX_CONV_TAPS = 16,
    GK_MAX_VOCAB_SIZE = 1 << 22,
    GK_MAX_TRAINED_CONTEXT = 1 << 30,
};

typedef enum {
    GK_LAYER_ATTENTION,
    GK_LAYER_LATENT, /* attention on a compressed cache */
    GK_LAYER_DELTA_NET,
    GK_LAYER_MAMBA,
    GK_LAYER_SHORT_CONV,
    GK_LAYER_UNKNOWN, /* in an unknown architecture, a layer without key-value heads */
} gk_layer_kind;

typedef struct {
    gk_layer_kind kind;
    /* llama.cpp caches kv_heads * (key_size + value_size) values a token. Recurrent layers have no kv_heads. A latent
     * layer has one, with no value_size, unless its file has the older layout, for which whole heads are cached. */
    uint32_t heads, kv_heads, key_size, value_size;
    uint32_t window;      /* a token sees itself and the window - 1 before it; 0 is all */
    uint32_t cache_layer; /* its own number, or that of the earlier layer whose cache it reads */
    uint32_t dense_size;  /* inner size of the dense feed-forward block or the shared experts; 0 for none */
    uint32_t experts, experts_used, expert_size;
} gk_layer_shape;

typedef struct {
    uint32_t dims; /* how many values of a head turn */
    bool halves;   /* value i turns with i + dims / 2, not with its neighbour */
    enum { GK_ROPE_LINEAR, GK_ROPE_YARN, GK_ROPE_LLAMA3 } scaling;
    double base, factor, magnitude;
    double share;            /* of the pairs, counted from the fastest, that turn at all */
    double original_context; /* pairs that turn `fast` times within it are not scaled, and `slow` times, fully */
    double fast, slow;
    bool whole_pairs; /* YaRN's ramp starts and ends on a pair */
} gk_rope_shape;

typedef enum { GK_ABSENT, GK_OPTIONAL, GK_REQUIRED } gk_presence;

typedef struct {
    /* NULL for an unknown architecture. The rest is then a best effort: what the file does not say is 0, and no layer
     * has a window or shares a cache, so that a cache sized from it is an upper bound. */
    const gk_arch *arch;
    char name[64];   /* as GGUF spells it if it is known, else as the file does, which may be any bytes */
    bool checkpoint; /* described by config.json */
    uint32_t width, vocab_size, trained_context;
    uint32_t layer_count;
    uint32_t prediction_layers; /* stored after those, and not run */
    gk_layer_shape *layers;     /* [layer_count] */
    uint32_t side_size;         /* of each layer's own token embedding */
    struct {
        uint32_t q_rank, rank, plain_size, rope_size, value_size; /* a query head is plain_size + rope_size */
        bool older_layout; /* one tensor expands the cache to both keys and values */
    } latent;
    struct {
        uint32_t key_heads, key_size;     /* Mamba's groups and state size */
        uint32_t value_heads, value_size; /* their product is its inner size */
        uint32_t taps;
        uint32_t conv_values, state_values; /* what one layer keeps for one sequence */
    } recurrent;

    /* The rest matters only for running the model. */
    gk_error refusal;                /* why it cannot be run; GK_OK if nothing in the metadata forbids it */
    gk_rope_shape rope, window_rope; /* of layers without a window, and with one */
    float norm_epsilon, logit_cap;
    float attention_scale; /* 0 for the inverse root of the head size */
    float embedding_scale, residual_scale, logit_scale;
    struct {
        bool sigmoid, renormalise;
        float scale;
        uint32_t groups, groups_used, group_best;
    } routing;
    struct {
        gk_presence qkv_bias, output_bias, mlp_bias, head_norms, head_bias, select_bias, full_layer_values;
        gk_presence head; /* without one, the embedding serves */
    } has;
} gk_shape;

/* Reads no weight. Fails on missing or contradictory hyperparameters, and past a limit. Free it either way. */
bool gk_shape_read(const gk_model *model, gk_shape *shape, gk_error *err);
void gk_shape_free(gk_shape *shape);

#endif
