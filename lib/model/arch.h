/* What sets each architecture apart from a plain llama. */
#ifndef GK_MODEL_ARCH_H
#define GK_MODEL_ARCH_H

#include "base/str.h"
#include "model/plan.h"
#include "model/shape.h"

typedef enum {
    GK_NOT_RUN = 1 << 0,           /* its shape is known, and no more */
    GK_WIDE_NORMS = 1 << 1,        /* queries and keys have one norm over all their heads */
    GK_GATED_QUERIES = 1 << 2,     /* see gk_attention */
    GK_SINKS = 1 << 3,             /* likewise */
    GK_VALUE_NORM = 1 << 4,        /* likewise */
    GK_SANDWICH_NORMS = 1 << 5,    /* a block has a norm after it as well as before */
    GK_SCALED_EMBEDDING = 1 << 6,  /* by the root of the width */
    GK_PLAIN_WINDOW_ROPE = 1 << 7, /* layers with a window have a rotary base of their own, and no scaling */
    GK_GATED_SHARED = 1 << 8,      /* the shared expert has a gate */
    GK_EXPERT_BRANCH = 1 << 9,     /* experts have their own norms, beside a whole dense block */
    GK_EXPERT_BIASES = 1 << 10,    /* and the router has one too */
    GK_OUTPUT_SCALES = 1 << 11,    /* a layer ends by scaling the residual stream */
    /* Of GGUF files alone: */
    GK_ROPE_DIVISORS = 1 << 12,  /* a tensor may scale the rotary frequencies */
    GK_POST_NORM_NAME = 1 << 13, /* the feed-forward block's norm is named after the attention before it */
    GK_TILED_VALUES = 1 << 14,   /* see gk_delta_net */
    /* Of checkpoints alone: */
    GK_OFFSET_NORMS = 1 << 15,       /* a norm's weights are stored less one */
    GK_TRANSPOSED_EXPERTS = 1 << 16, /* stored input by input, gate and up taking turns */
} gk_trait;

struct gk_arch {
    const char *name; /* as GGUF spells it */
    unsigned traits;
    gk_activation activation;
    gk_layer_kind recurrent; /* what the layers without attention are, if there are any */
    const char *rules;       /* for its GGUF metadata; see settings.h */
};

/* How a file's hyperparameters are to be read: by the rules that all files of its format share, then by its own. */
typedef struct {
    const gk_arch *arch; /* NULL if unknown */
    const char *shared_rules, *rules;
} gk_family;

gk_family gk_gguf_family(gk_str architecture);
gk_family gk_checkpoint_family(gk_str model_type);

static inline bool gk_has_trait(const gk_shape *shape, gk_trait trait) {
    return shape->arch && shape->arch->traits & trait;
}

#endif
