/* What a page of the context cache holds.
 *
 * A key or a value is a float scale and 16-bit integer codes. That is the size of F16 and no less exact, and integer
 * products run at twice the rate of float ones. In the 8-bit cache, a code is a byte times its block's multiplier,
 * and a Hadamard transform first spreads the few large dimensions that real keys have over all the others.
 *
 * Codes lie in pairs, in panels of [step][GK_PANEL columns][2], and a product sums over the steps and the pair:
 *   keys     a column is a position, and step s holds dimensions 2s and 2s + 1
 *   values   a column is a dimension, and step s holds positions s and s + GK_VALUE_STEPS
 *
 * A page has two parts: the keys and the values. With latent attention both are keys: the dimensions that are also the
 * value, and the rest, which may be of a very different size and so have their own scale. */
#ifndef GK_KERNEL_KV_PAGE_H
#define GK_KERNEL_KV_PAGE_H

#include "base/alloc.h"
#include "kernel/attention.h"
#include "kernel/isa.h"

enum {
    GK_PANEL = 16,
    GK_PANEL_CODES = 2 * GK_PANEL, /* in a step; as 16-bit codes, a cache line */
    GK_VALUE_STEPS = GK_PAGE_POSITIONS / 2,
    GK_KV_BLOCK = 32, /* dimensions that share a multiplier */
    GK_SPREAD_MOST = 1024,
};

typedef struct {
    size_t first, size; /* which dimensions of the key or value */
    size_t padded;      /* to whole panels, with zeros */
    bool is_key, is_spread;
    /* Offsets in the page. */
    size_t scales;      /* float [position] */
    size_t multipliers; /* int16_t [block][position], with values' positions in pairs; 8-bit only */
    size_t codes;
} gk_kv_part;

typedef struct {
    gk_kv_part parts[2];
    bool narrow; /* 8-bit */
    size_t bytes;
} gk_kv_layout;

static inline gk_kv_layout gk_kv_layout_of(const gk_kv_shape *shape) {
    gk_kv_layout layout = {.parts = {{.size = shape->key_size, .is_key = true}, {.size = shape->value_size}},
                           .narrow = shape->type == GK_Q8_0};
    if (shape->value_in_key) {
        layout.parts[0].size = layout.parts[1].first = shape->value_size;
        layout.parts[1].size = shape->key_size - shape->value_size;
        layout.parts[1].is_key = true;
    }
    for (int i = 0; i < 2; i++) {
        gk_kv_part *part = &layout.parts[i];
        part->padded = gk_round_up(part->size, GK_PANEL);
        part->is_spread = layout.narrow && part->size > 0 && part->size <= GK_SPREAD_MOST;
        part->scales = layout.bytes;
        part->multipliers = part->scales + GK_PAGE_POSITIONS * sizeof(float);
        layout.bytes = part->multipliers;
        if (layout.narrow)
            layout.bytes += gk_div_up(part->size, GK_KV_BLOCK) * GK_PAGE_POSITIONS * sizeof(int16_t);
    }
    for (int i = 0; i < 2; i++) {
        layout.parts[i].codes = layout.bytes;
        layout.bytes += layout.parts[i].padded * GK_PAGE_POSITIONS * (layout.narrow ? 1 : 2);
    }
    return layout;
}

/* The functions of attention.h, as one instruction set gives them. */
typedef struct {
    __typeof__(gk_kv_store) *store;
    __typeof__(gk_attention_scratch) *scratch;
    __typeof__(gk_attend) *attend;
} gk_attention_table;

#endif
