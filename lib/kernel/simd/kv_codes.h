/* Rounding keys, values and queries to the codes of kv_page.h, and unpacking a page for its products. */
#ifndef GK_KERNEL_SIMD_KV_CODES_H
#define GK_KERNEL_SIMD_KV_CODES_H

#include "kernel/kv_page.h"
#include "kernel/simd/exp.h"
#include "kernel/simd/pairs.h"

/* These keep every sum within 32 bits. A score is at most the product of two lengths, which leaves room for rounding to
 * lengthen them. A page's weights add up to WEIGHT_TOTAL at most. The largest codes are multiples of a byte's 127. */
enum { KEY_LENGTH = 45000, KEY_CODE = 258 * 127, VALUE_CODE = 64 * 127, WEIGHT_TOTAL = 1 << 18 };

/* Products of scales and weights stay clear of the subnormals, and scores stay finite. */
#define LEAST_SCALE 0x1p-50F
#define MOST_SCALE 0x1p47F

GK_INLINE void butterflies(float *restrict to, const float *restrict from, size_t half) {
    for (size_t i = 0; i < half; i++) {
        to[i] = (from[2 * i] + from[2 * i + 1]) * (float)M_SQRT1_2;
        to[half + i] = (from[2 * i] - from[2 * i + 1]) * (float)M_SQRT1_2;
    }
}

/* The Hadamard transform, on the longest runs of a power of two. It keeps dot products, and is its own inverse. */
static void spread(float *x, size_t size) {
    float other[GK_SPREAD_MOST];
    size_t run = size & -size;
    for (size_t start = 0; start < size; start += run) {
        float *buffers[] = {x + start, other};
        int pass = 0;
        for (; run >> pass > 1; pass++)
            butterflies(buffers[(pass + 1) % 2], buffers[pass % 2], run / 2);
        if (pass % 2)
            memcpy(x + start, other, run * sizeof *x);
    }
}

/* A part's dimensions of a key, value or query, as the page holds them. */
GK_INLINE const float *part_of(const gk_kv_part *part, const float *x, float buffer[GK_SPREAD_MOST]) {
    if (!part->is_spread)
        return x + part->first;
    spread(memcpy(buffer, x + part->first, part->size * sizeof *x), part->size);
    return buffer;
}

GK_INLINE float largest_size(const float *x, size_t size) {
    vf top = vf_zero();
    VF_EACH(size, top = vf_max(vf_abs(vf_load_part(x + at, count)), top));
    return vf_largest(top);
}

/* NaN if any value is not finite. */
GK_INLINE float scale_for(const float *x, size_t size, float largest_code, bool is_key) {
    float top = GK_MAX(largest_size(x, size), LEAST_SCALE * largest_code), shrink = 1 / top;
    vf squares = vf_zero();
    VF_EACH(size, vf value = vf_load_part(x + at, count) * shrink; squares = vf_fma(value, value, squares));
    float by_length = sqrtf(vf_sum(squares)) * (is_key ? 1.0F / KEY_LENGTH : 0);
    return top * GK_MAX(1 / largest_code, by_length);
}

/* Fills whole vectors of `codes`. */
GK_INLINE void round_to_codes(int16_t *codes, const float *x, size_t size, float factor) {
    typedef uint16_t vf_codes __attribute__((vector_size(2 * VF_LANES)));
    VF_EACH(size, {
        vf_unsigned rounded = (vf_unsigned)vf_fma(vf_load_part(x + at, count), vf_set(factor), vf_set(GK_ROUNDER));
        vf_codes narrowed = __builtin_convertvector(rounded, vf_codes);
        memcpy(codes + at, &narrowed, sizeof narrowed);
    });
}

/* Where a position lies among the 2 * GK_VALUE_STEPS of a part's pairs of positions. */
GK_INLINE size_t paired(size_t slot) {
    return slot % GK_VALUE_STEPS * 2 + slot / GK_VALUE_STEPS;
}

/* Writes one panel's worth of a position's dimensions, from `dim` on. */
GK_INLINE void scatter(char *to, bool narrow, const gk_kv_part *part, size_t slot, size_t dim, const int16_t *codes) {
    bool is_key = part->is_key;
    size_t first = is_key ? (slot / GK_PANEL * part->padded + dim) * GK_PANEL + slot % GK_PANEL * 2
                          : dim * GK_PAGE_POSITIONS + slot % GK_VALUE_STEPS * GK_PANEL_CODES + slot / GK_VALUE_STEPS;
    GK_UNROLL
    for (size_t i = 0; i < GK_PANEL; i++) {
        size_t index = first + (is_key ? i / 2 * GK_PANEL_CODES + i % 2 : 2 * i);
        if (narrow)
            ((int8_t *)to)[index] = (int8_t)codes[i];
        else
            ((int16_t *)to)[index] = codes[i];
    }
}

GK_INLINE void store_part(char *page, bool narrow, const gk_kv_part *part, size_t slot, const float *x,
                          float largest_code) {
    float scale = scale_for(x, part->size, largest_code, part->is_key), factor = 1 / scale;
    ((float *)(page + part->scales))[slot] = GK_MIN(MOST_SCALE, scale);
    for (size_t dim = 0; dim < part->size; dim += GK_KV_BLOCK) {
        size_t size = GK_MIN(part->size - dim, (size_t)GK_KV_BLOCK);
        int16_t codes[GK_KV_BLOCK] = {0}, multiplier = 1;
        if (narrow) {
            float needed = largest_size(x + dim, size) * factor / 127.1F; /* up to 127.5 still rounds to 127 */
            multiplier = (int16_t)(needed > 0 ? needed + 1 : 1);
            int16_t *multipliers = (int16_t *)(page + part->multipliers) + dim / GK_KV_BLOCK * GK_PAGE_POSITIONS;
            multipliers[part->is_key ? slot : paired(slot)] = multiplier;
        }
        round_to_codes(codes, x + dim, size, factor / multiplier);
        for (size_t done = 0; done < size; done += GK_PANEL)
            scatter(page + part->codes, narrow, part, slot, dim + done, codes + done);
    }
}

/* Reads the next page from memory, a little with each step of the work on this one. Two streams, one in each half of
 * its codes, come faster than one. */
typedef struct {
    const char *at;
    size_t half, pace;
} lookahead;

GK_INLINE void look_ahead(lookahead *ahead) {
    __builtin_prefetch(ahead->at);
    __builtin_prefetch(ahead->at + ahead->half);
    ahead->at += ahead->pace;
}

GK_INLINE void widen_step(int16_t *to, const int8_t *from, const vp *multipliers, size_t stride, lookahead *ahead) {
    look_ahead(ahead);
    GK_UNROLL
    for (size_t i = 0; i < GK_PANEL / VF_LANES; i++)
        vp_store(to + i * 2 * VF_LANES, vp_load_bytes(from + i * 2 * VF_LANES) * multipliers[i * stride]);
}

GK_INLINE void widen_keys(int16_t *to, const int8_t *from, const int16_t *multipliers, size_t padded,
                          lookahead *ahead) {
    for (size_t slot = 0; slot < GK_PAGE_POSITIONS; slot += GK_PANEL)
        for (size_t dim = 0; dim < padded; dim += GK_KV_BLOCK) {
            vp doubled[GK_PANEL / VF_LANES];
            GK_UNROLL
            for (size_t i = 0; i < GK_PANEL / VF_LANES; i++) {
                /* Loading as BF16 puts 16 bits in the top of each lane. */
                vf_unsigned high = (vf_unsigned)vf_load_bf16(multipliers + dim / GK_KV_BLOCK * GK_PAGE_POSITIONS +
                                                             slot + i * VF_LANES);
                doubled[i] = (vp)(high | high >> 16);
            }
            for (size_t left = GK_MIN(padded - dim, (size_t)GK_KV_BLOCK) / 2; left > 0; left--) {
                widen_step(to, from, doubled, 1, ahead);
                to += GK_PANEL_CODES, from += GK_PANEL_CODES;
            }
        }
}

GK_INLINE void widen_values(int16_t *to, const int8_t *from, const int16_t *multipliers, size_t padded,
                            lookahead *ahead) {
    for (size_t dim = 0; dim < padded; dim += GK_PANEL)
        for (size_t step = 0; step < GK_VALUE_STEPS; step++) {
            vp pair = vp_repeat(multipliers + dim / GK_KV_BLOCK * GK_PAGE_POSITIONS + 2 * step);
            widen_step(to, from, &pair, 0, ahead);
            to += GK_PANEL_CODES, from += GK_PANEL_CODES;
        }
}

/* Turns an 8-bit part into 16-bit codes. */
GK_INLINE void widen_part(int16_t *to, const char *page, const gk_kv_part *part, lookahead *ahead) {
    const int8_t *from = (const int8_t *)(page + part->codes);
    const int16_t *multipliers = (const int16_t *)(page + part->multipliers);
    lookahead local = *ahead;
    if (part->is_key)
        widen_keys(to, from, multipliers, part->padded, &local);
    else
        widen_values(to, from, multipliers, part->padded, &local);
    *ahead = local;
}

typedef int16_t eight_codes __attribute__((vector_size(16), may_alias));
#ifdef __clang__
#define SHUFFLE_CODES __builtin_shufflevector
#else
#define SHUFFLE_CODES(a, b, ...) __builtin_shuffle(a, b, (eight_codes){__VA_ARGS__})
#endif

/* Four dimensions of four steps of values, from two steps of the keys of those positions (`early`) and their partners.
 */
GK_INLINE void transpose_block(int16_t *to, const int16_t *early, const int16_t *late) {
    eight_codes mixed[2][2];
    GK_UNROLL
    for (size_t step = 0; step < 2; step++) {
        eight_codes a = *(const eight_codes *)(early + step * GK_PANEL_CODES);
        eight_codes b = *(const eight_codes *)(late + step * GK_PANEL_CODES);
        mixed[0][step] = SHUFFLE_CODES(a, b, 0, 8, 1, 9, 2, 10, 3, 11);
        mixed[1][step] = SHUFFLE_CODES(a, b, 4, 12, 5, 13, 6, 14, 7, 15);
    }
    GK_UNROLL
    for (size_t i = 0; i < 2; i++, to += 2 * GK_PANEL_CODES) {
        *(eight_codes *)to = SHUFFLE_CODES(mixed[i][0], mixed[i][1], 0, 1, 2, 3, 8, 9, 10, 11);
        *(eight_codes *)(to + GK_PANEL_CODES) = SHUFFLE_CODES(mixed[i][0], mixed[i][1], 4, 5, 6, 7, 12, 13, 14, 15);
    }
}

/* Lays out the keys of latent attention as values. */
GK_INLINE void keys_to_values(int16_t *values, const int16_t *keys, size_t padded) {
    for (size_t dim = 0; dim < padded; dim += 4) {
        GK_UNROLL
        for (size_t step = 0; step < GK_VALUE_STEPS; step += 4) {
            const int16_t *early = keys + (step / GK_PANEL * padded + dim) * GK_PANEL + step % GK_PANEL * 2;
            int16_t *to = values + (dim / GK_PANEL * GK_VALUE_STEPS + step) * GK_PANEL_CODES + dim % GK_PANEL * 2;
            transpose_block(to, early, early + GK_VALUE_STEPS * padded);
        }
    }
}

#endif
