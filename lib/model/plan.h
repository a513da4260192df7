/* The layer plan: all that the engine must know to run a model, whatever its architecture and file format. */
#ifndef GK_MODEL_PLAN_H
#define GK_MODEL_PLAN_H

#include "base/alloc.h"
#include "format/type.h"
#include "store/store.h"

/* A matrix of `rows` rows of `cols` values, row after row in one file. With `rows` 0 the model does not have it. */
typedef struct {
    const char *name;
    gk_file *file;
    uint64_t offset;
    gk_type type;
    uint32_t rows, cols;
    uint32_t id; /* below the plan's weight_count; the same only for the same weight, such as a tied head */
    /* With `width` set, the file has `cols` rows of `width` values, and value (r, c) is number first + r * step of row
     * c. */
    struct {
        uint32_t width, first, step;
    } transposed;
    /* For vectors: what the engine does to each stored value. */
    enum { GK_AS_STORED, GK_PLUS_ONE, GK_NEGATIVE_EXP } transform;
} gk_weight;

/* A small weight that is used value by value, not multiplied as a matrix. It has one row unless its comment says more.
 */
typedef gk_weight gk_vector;

typedef struct {
    gk_weight weight; /* [outputs][inputs] */
    gk_vector bias;
} gk_linear;

/* down(activation(gate x, up x)) */
typedef struct {
    gk_linear gate, up, down;
} gk_mlp;

typedef enum {
    GK_SWIGLU,         /* silu(gate) * up */
    GK_GEGLU,          /* gelu(gate) * up, by the tanh formula */
    GK_SWIGLU_CLAMPED, /* g * sigmoid(1.702 g) * (u + 1), with g = min(gate, 7) and u = up within 7 of zero */
} gk_activation;

typedef struct {
    uint32_t dims;            /* how many values of a head turn; 0 for none */
    bool halves;              /* value i turns with i + dims / 2, not with its neighbour */
    const float *frequencies; /* [dims / 2] radians a position, after any scaling */
    gk_vector divisors;       /* [dims / 2], of the frequencies */
    float magnitude;          /* multiplies sine and cosine */
} gk_rope;

/* Grouped-query attention. The first rope.dims values of a head turn. */
typedef struct {
    uint32_t heads, kv_heads, key_size, value_size;
    uint32_t window; /* a token sees itself and the window - 1 before it; 0 is all */
    uint32_t
        cache_layer; /* whose keys and values it reads: its own number, or an earlier layer's, and then no k or v */
    float scale;     /* of the scores */
    bool gated;      /* q gives each head a query and then a gate, whose sigmoid multiplies the head's result */
    bool normalise_values;     /* each value head gets an RMS norm without weights */
    gk_linear q, k, v, output; /* without v, values are k's output before its norm */
    gk_vector q_norm, k_norm;  /* over each head if they are a head long, else over all heads together */
    gk_vector sinks;           /* [heads]: one more score in the softmax, which has no value */
    gk_rope rope;
} gk_attention;

/* Attention on a compressed cache of rank + rope.dims values a token. */
typedef struct {
    uint32_t heads, rank, plain_size, value_size; /* a query head is plain_size values, then rope.dims that turn */
    float scale;
    float norm_epsilon; /* of q_norm and kv_norm */
    gk_linear q_down;   /* absent if q reads the layer's input */
    gk_vector q_norm;
    gk_linear q;
    gk_linear kv_down; /* gives rank values, then rope.dims that turn */
    gk_vector kv_norm;
    const gk_weight *absorb; /* [heads] of [rank][plain_size] */
    const gk_weight *expand; /* [heads] of [value_size][rank] */
    gk_linear output;
    gk_rope rope;
} gk_latent_attention;

/* Gated delta net. Its channels are all queries, all keys, then all values. */
typedef struct {
    uint32_t key_heads, value_heads, key_size, value_size;
    bool tiled; /* value head h uses key head h % key_heads, not h / (value_heads / key_heads) */
    gk_linear qkv, z;
    gk_linear qkvz; /* in place of qkv and z: for each key head its query, its key, its values, then their z */
    gk_linear beta, alpha;
    gk_linear beta_alpha; /* in place of those: for each key head its value heads' betas, then their alphas */
    gk_vector conv;       /* [channels][taps], oldest tap first */
    gk_vector time_bias;  /* [value_heads]; a state decays by exp(rate * softplus(alpha + time_bias)) */
    gk_vector rate;       /* [value_heads], negative */
    gk_vector norm;       /* [value_size] */
    gk_linear output;
} gk_delta_net;

typedef struct {
    uint32_t count, used; /* a count of 0 is a dense layer */
    const gk_mlp *mlps;   /* [count] */
    gk_linear router;
    enum { GK_SCORE_SOFTMAX, GK_SCORE_SIGMOID } score;
    gk_vector select_bias;        /* [count]: added to the scores for choosing, not for weighing */
    uint32_t groups, groups_used; /* with groups > 1, experts come from the best groups only */
    uint32_t group_best;          /* a group ranks by the sum of this many of its best scores */
    bool renormalise;             /* the chosen scores are made to sum to 1 */
    float scale;                  /* and are then multiplied by this */
    gk_vector scales;             /* [count]: and by the expert's own */
    /* With these, the experts are a branch of their own beside the dense one. */
    gk_vector router_norm; /* the router reads the residual under this norm, times router_scale */
    float router_scale;
    gk_vector norm, post_norm;
} gk_experts;

/* x += residual_scale * mixer_post_norm(mixer(mixer_norm x))
 * x += residual_scale * ffn_post_norm(dense(ffn_norm x) + experts(ffn_norm x))
 * Norms are RMS norms. A norm that is absent does nothing. */
typedef struct {
    enum { GK_MIXER_ATTENTION, GK_MIXER_LATENT, GK_MIXER_DELTA_NET } mixer;
    union {
        gk_attention attention;
        gk_latent_attention latent;
        gk_delta_net delta_net;
    };
    gk_vector mixer_norm, mixer_post_norm, ffn_norm, ffn_post_norm;
    gk_mlp dense;         /* the whole block of a dense layer, or the shared expert */
    gk_linear dense_gate; /* one output, whose sigmoid multiplies the shared expert's result */
    gk_vector dense_post_norm;
    gk_experts experts;
    /* Then x += norm(project(gelu(gate x) * this layer's share of the token's side input)). */
    struct {
        gk_linear gate, project;
        gk_vector norm;
    } side;
    gk_vector output_scale; /* one value, which multiplies x last */
} gk_layer;

typedef struct {
    uint32_t width, vocab_size, trained_context, layer_count, weight_count;
    float norm_epsilon;
    float embedding_scale, residual_scale, logit_scale; /* factors: 1 does nothing */
    float logit_cap;                                    /* logits become cap * tanh(logit / cap); 0 for none */
    gk_activation activation;
    gk_weight embedding; /* [vocab_size][width] */
    gk_vector output_norm;
    gk_linear output;
    /* A token's side input, `size` values for each layer:
     * (norm(project(x) / sqrt(width)) + sqrt(size) * its row of `embedding`) / sqrt(2), where x enters the first layer.
     */
    struct {
        uint32_t size; /* 0 for none */
        gk_weight embedding;
        gk_linear project;
        gk_vector norm; /* [size] */
    } side;
    const gk_layer *layers;
    /* The names of tensors that the architecture has no place for, and that do not change the answer. */
    const char *const *unexpected;
    size_t unexpected_count;
    uint64_t config_hash; /* of a checkpoint's config.json, which changes what the same weights compute */
    gk_arena arena;
} gk_plan;

/* Reads no weight. Every dimension is checked against the tensors, so the engine can trust them. Whatever cannot be run
 * exactly is refused by name. The model must outlive the plan. */
bool gk_plan_build(gk_model *model, gk_plan *plan, gk_error *err);
void gk_plan_free(gk_plan *plan);

#endif
