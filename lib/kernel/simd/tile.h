/* A tile: a few rows, unpacked, with one row in each lane of a vector. Its spans are laid out as records are. */
#ifndef GK_KERNEL_SIMD_TILE_H
#define GK_KERNEL_SIMD_TILE_H

#include "base/alloc.h"
#include "kernel/simd/ints.h"
#include "kernel/spans.h"

/* The block of sums that stays in registers: vectors of rows by tokens. */
#if defined(GK_SIMD_AVX512)
enum { VECTORS = 2, MOST_TOKENS = 8 };
#elif defined(GK_SIMD_NEON)
enum { VECTORS = 4, MOST_TOKENS = 6 };
#elif defined(GK_SIMD_AVX2)
enum { VECTORS = 2, MOST_TOKENS = 6 };
#else
enum { VECTORS = 2, MOST_TOKENS = 4 };
#endif

enum { TILE_ROWS = VECTORS * VF_LANES };

typedef vi tile_word[VECTORS];

#define EACH_VECTOR GK_UNROLL for (int v = 0; v < VECTORS; v++)

GK_INLINE bool is_float(gk_tile_kind kind) {
    return kind == GK_TILE_FLOAT || kind == GK_TILE_BF16;
}

GK_INLINE bool is_wide(gk_tile_kind kind) {
    return kind == GK_TILE_WIDE_32 || kind == GK_TILE_WIDE_16;
}

GK_INLINE bool is_fine(gk_tile_kind kind) {
    return kind == GK_TILE_FINE || kind == GK_TILE_FINE_MINS || kind == GK_TILE_PAIRED;
}

GK_INLINE bool is_coarse(gk_tile_kind kind) {
    return !is_float(kind) && !is_wide(kind) && !is_fine(kind);
}

GK_INLINE bool has_mins(gk_tile_kind kind) {
    return kind == GK_TILE_MINS_32 || kind == GK_TILE_MINS_16 || kind == GK_TILE_FINE_MINS;
}

/* The scales that a part has. */
GK_INLINE int groups_of(gk_tile_kind kind) {
    return kind == GK_TILE_CENTRED_16 || kind == GK_TILE_MINS_16 || kind == GK_TILE_WIDE_16 ? 2 : 1;
}

GK_INLINE int part_words(gk_tile_kind kind) {
    return kind == GK_TILE_FLOAT ? GK_PART : kind == GK_TILE_BF16 || is_wide(kind) ? GK_PART / 2 : GK_PART / 4;
}

GK_INLINE int min_words(gk_tile_kind kind) {
    return !has_mins(kind) ? 0 : kind == GK_TILE_MINS_32 ? GK_PARTS / 2 : GK_PARTS;
}

GK_INLINE size_t span_words(gk_tile_kind kind) {
    return GK_RECORD_CODES + GK_PARTS * part_words(kind);
}

/* One span of VF_LANES rows, as records or as blocks, on its way into one vector of a tile's span. */
typedef struct {
    const uint8_t *from;
    size_t stride, parts;
    vi *to; /* the vector in the span's first word */
} tile_fill;

typedef void fill_kernel(const tile_fill *fill);

/* Four words from every row. */
GK_INLINE void take(tile_fill fill, size_t offset, vi four[4]) {
    vi_transpose(fill.from + offset, fill.stride, four);
}

GK_INLINE void put(tile_fill fill, size_t word, vi x) {
    fill.to[word * VECTORS] = x;
}

GK_INLINE vf scale_in(tile_fill fill, size_t group) {
    return (vf)fill.to[(GK_RECORD_SCALES + group) * VECTORS];
}

GK_INLINE void transpose(tile_fill fill, size_t first, size_t words) {
#pragma GCC unroll 2
    for (size_t word = first; word < first + words; word += 4) {
        vi four[4];
        take(fill, 4 * word, four);
        GK_UNROLL
        for (int i = 0; i < 4; i++)
            put(fill, word + i, four[i]);
    }
}

/* Multiplies each code by its scale, into 16 bits under one factor for the span. The result is 64 times finer than the
 * codes of the span's largest block. A word of four codes becomes one of the even two and one of the odd two. */
GK_INLINE void widen(tile_fill fill, size_t groups, size_t first_code, size_t part_bytes) {
    vf largest = vf_zero(), poison = vf_zero();
    for (size_t half = 0; half < groups; half++)
        for (size_t part = 0; part < fill.parts; part++) {
            vf scale = scale_in(fill, half * GK_PARTS + part);
            largest = vf_max(largest, vf_abs(scale));
            poison += scale * 0; /* NaN for a scale that is not finite */
        }
    vf inverse = (float)GK_WIDE_WEIGHT / vf_max(largest, vf_set(0x1p-100F));
    vi cross_terms = {0};
    for (size_t part = 0; part < fill.parts; part++) {
        GK_UNROLL
        for (size_t half = 0; half < 2; half++) {
            vi ratio = vi_repeat_low((vi)(scale_in(fill, half % groups * GK_PARTS + part) * inverse + GK_ROUNDER)),
               four[4];
            take(fill, first_code + part * part_bytes + 16 * half, four);
            GK_UNROLL
            for (size_t i = 0; i < 4; i++) {
                vi even = vi_scale_shorts((vi)((vi_shorts)four[i] << 8), ratio);
                vi odd = vi_scale_shorts((vi)((vi_shorts)four[i] & 0xff00), ratio);
                put(fill, GK_RECORD_CODES + 16 * part + 8 * half + 2 * i, even);
                put(fill, GK_RECORD_CODES + 16 * part + 8 * half + 2 * i + 1, odd);
                cross_terms = vi_add_pairs(cross_terms, even, odd);
            }
        }
    }
    put(fill, GK_RECORD_FACTORS, (vi)(largest * (128.0F / GK_WIDE_WEIGHT) + poison));
    put(fill, GK_RECORD_FACTORS + 1, cross_terms); /* for multiply_wide */
}

GK_INLINE void fill_from_records(gk_tile_kind kind, tile_fill fill) {
    fill.stride = sizeof(gk_record);
    transpose(fill, GK_RECORD_SCALES, GK_PARTS * groups_of(kind));
    transpose(fill, GK_RECORD_MINS, min_words(kind));
    if (is_coarse(kind) && (VI_SHORT_SUMS || has_mins(kind)))
        transpose(fill, GK_RECORD_FACTORS, 4);
    if (is_wide(kind))
        widen(fill, groups_of(kind), GK_RECORD_CODES * sizeof(uint32_t), GK_PART);
    else
        transpose(fill, GK_RECORD_CODES, fill.parts * part_words(kind));
}

#endif
