/* Floats and the commonest quantised types skip the records: their blocks are transposed as they are, and unpacked for
 * all rows at once. That takes a third of the time, which counts when an expert has few tokens. unpack_*.h describes
 * the layouts. */
#ifndef GK_KERNEL_SIMD_TILE_DIRECT_H
#define GK_KERNEL_SIMD_TILE_DIRECT_H

#include "kernel/simd/tile.h"

#define EACH_OF_FOUR GK_UNROLL for (int i = 0; i < 4; i++)

/* From each byte: `width` bits that start at bit `from`, moved to bit `to`. */
GK_INLINE vi fields_of(vi x, int from, int width, int to) {
    vi_words moved = from >= to ? (vi_words)x >> (from - to) : (vi_words)x << (to - from);
    return (vi)(moved & (((1U << width) - 1) << to) * 0x01010101U);
}

GK_INLINE vi signed_byte(vi x, int byte) {
    return (vi)((vi_words)x << (24 - 8 * byte)) >> 24;
}

GK_INLINE void put_scale(tile_fill fill, int group, vi steps, vf factor) {
    put(fill, GK_RECORD_SCALES + group, VI_SHORT_SUMS ? vi_repeat_low(steps) : (vi)(factor * vf_from_ints(steps)));
}

/* From a word of two F16 values. Gives the first. */
GK_INLINE vf put_factors(tile_fill fill, vi both) {
    vf factor = vf_from_low_f16(both);
    put(fill, GK_RECORD_FACTORS, (vi)factor);
    put(fill, GK_RECORD_FACTORS + 1, (vi)vf_from_low_f16(both >> 16));
    return factor;
}

static void fill_q2_k(const tile_fill *job) {
    const tile_fill fill = *job;
    vi four[4];
    take(fill, 68, four);
    vf factor = put_factors(fill, four[3]);
    take(fill, 0, four);
    EACH_OF_FOUR {
        GK_UNROLL
        for (int byte = 0; byte < 4; byte++)
            put_scale(fill, byte % 2 * GK_PARTS + 2 * i + byte / 2, four[i] >> 8 * byte & 15, factor);
        put(fill, GK_RECORD_MINS + i, four[i] >> 4 & 0x000f000f);
        put(fill, GK_RECORD_MINS + 4 + i, four[i] >> 12 & 0x000f000f);
    }
    for (int unit = 0; unit < 4; unit++) {
        take(fill, 16 + 16 * unit, four);
        GK_UNROLL
        for (int part = 0; part < 4; part++)
            EACH_OF_FOUR put(fill, GK_RECORD_CODES + 32 * (unit / 2) + 8 * part + 4 * (unit % 2) + i,
                             fields_of(four[i], 2 * part, 2, 0));
    }
}

static void fill_q4_k(const tile_fill *job) {
    const tile_fill fill = *job;
    vi four[4];
    take(fill, 0, four);
    vf factor = put_factors(fill, four[0]);
    GK_UNROLL
    for (int late = 0; late < 2; late++) {
        vi scales = late ? fields_of(four[3], 0, 4, 0) | fields_of(four[1], 6, 2, 4) : fields_of(four[1], 0, 6, 0);
        vi mins = late ? fields_of(four[3], 4, 4, 0) | fields_of(four[2], 6, 2, 4) : fields_of(four[2], 0, 6, 0);
        EACH_OF_FOUR put_scale(fill, 4 * late + i, scales >> 8 * i & 63, factor);
        put(fill, GK_RECORD_MINS + 2 * late, (mins & 63) | (mins & 63 << 8) << 8);
        put(fill, GK_RECORD_MINS + 2 * late + 1, (mins >> 16 & 63) | (mins >> 8 & 63 << 16));
    }
    GK_UNROLL
    for (int unit = 0; unit < 8; unit++) {
        take(fill, 16 + 16 * unit, four);
        EACH_OF_FOUR {
            int word = GK_RECORD_CODES + 16 * (unit / 2) + 4 * (unit % 2) + i;
            put(fill, word, fields_of(four[i], 0, 4, 0));
            put(fill, word + 8, fields_of(four[i], 4, 4, 0));
        }
    }
}

static void fill_q6_k(const tile_fill *job) {
    const tile_fill fill = *job;
    vi four[4], high[4];
    take(fill, 194, four);
    vf factor = vf_from_low_f16(four[3] >> 16);
    put(fill, GK_RECORD_FACTORS, (vi)factor);
    take(fill, 192, four);
    GK_UNROLL
    for (int half = 0; half < 2 * GK_PARTS; half++)
        put_scale(fill, half % 2 * GK_PARTS + half / 2, signed_byte(four[half / 4], half % 4), factor);
    for (int unit = 0; unit < 4; unit++) {
        take(fill, 128 + 16 * unit, high);
        GK_UNROLL
        for (int odd = 0; odd < 2; odd++) {
            take(fill, 64 * (unit / 2) + 32 * odd + 16 * (unit % 2), four);
            GK_UNROLL
            for (int part = odd; part < 4; part += 2)
                EACH_OF_FOUR {
                    vi codes = fields_of(four[i], 2 * (part & 2), 4, 0) | fields_of(high[i], 2 * part, 2, 4);
                    put(fill, GK_RECORD_CODES + 32 * (unit / 2) + 8 * part + 4 * (unit % 2) + i,
                        (vi)((vi_bytes)codes + (uint8_t)(VI_CODE_BIAS - 32)));
                }
        }
    }
}

/* Floats that are multiplied as they are. */
GK_INLINE void fill_words(gk_tile_kind kind, tile_fill fill) {
    fill.to += GK_RECORD_CODES * VECTORS;
    transpose(fill, 0, fill.parts * part_words(kind));
}

static void fill_f32(const tile_fill *fill) {
    fill_words(GK_TILE_FLOAT, *fill);
}

static void fill_bf16(const tile_fill *job) {
    const tile_fill fill = *job;
    if (VF_BF16_PAIRS) {
        fill_words(GK_TILE_BF16, fill);
        return;
    }
    for (size_t col = 0; col < fill.parts * GK_PART; col += 8) {
        vi four[4];
        take(fill, 2 * col, four);
        EACH_OF_FOUR {
            put(fill, GK_RECORD_CODES + col + 2 * i, (vi)((vi_words)four[i] << 16));
            put(fill, GK_RECORD_CODES + col + 2 * i + 1, (vi)((vi_words)four[i] & 0xffff0000));
        }
    }
}

static void fill_f16(const tile_fill *job) {
    const tile_fill fill = *job;
    for (size_t col = 0; col < fill.parts * GK_PART; col += 8) {
        vi four[4];
        take(fill, 2 * col, four);
        EACH_OF_FOUR {
            put(fill, GK_RECORD_CODES + col + 2 * i, (vi)vf_from_low_f16(four[i]));
            put(fill, GK_RECORD_CODES + col + 2 * i + 1, (vi)vf_from_low_f16(four[i] >> 16));
        }
    }
}

static void fill_q8_0(const tile_fill *job) {
    const tile_fill fill = *job;
    vi four[4];
    for (size_t part = 0; part < fill.parts; part++) {
        take(fill, 34 * part, four);
        put(fill, GK_RECORD_SCALES + part, (vi)vf_from_low_f16(four[0]));
    }
    if (VI_SHORT_SUMS) {
        widen(fill, 1, 2, 34);
        return;
    }
    for (size_t half = 0; half < 2 * fill.parts; half++) {
        take(fill, 34 * (half / 2) + 2 + 16 * (half % 2), four);
        EACH_OF_FOUR put(fill, GK_RECORD_CODES + 4 * half + i, (vi)((vi_bytes)four[i] + (uint8_t)VI_CODE_BIAS));
    }
}

static fill_kernel *const direct_fills[GK_WEIGHT_TYPES] = {
    [GK_F32] = fill_f32,   [GK_F16] = fill_f16,   [GK_BF16] = fill_bf16, [GK_Q8_0] = fill_q8_0,
    [GK_Q2_K] = fill_q2_k, [GK_Q4_K] = fill_q4_k, [GK_Q6_K] = fill_q6_k,
};

#endif
