/* The kernels that read blocks, written once and specialised for each quantised type. */
#include "base/alloc.h"
#include "kernel/isa.h"
#include "kernel/simd/block_dots.h"
#include "kernel/simd/unpack_iq.h"
#include "kernel/simd/unpack_k.h"

/* A 16-bit sum holds 16 products of codes up to 16, or 8 of codes up to 32. */
GK_INLINE bool by_halves(weight_format format) {
    return format.halves || (VI_SHORT_SUMS && has_coarse_input(format) && format.largest > 16);
}

GK_INLINE gk_input_form form_of(weight_format format) {
    if (is_wide(format))
        return GK_FORM_WIDE;
    if (is_paired(format))
        return GK_FORM_PAIRED;
    if (!format.coarse)
        return GK_FORM_FINE;
    return VI_SHORT_SUMS && format.largest > 32 ? GK_FORM_CAPPED : GK_FORM_COARSE;
}

GK_INLINE gk_tile_kind tile_of(weight_format format) {
    if (is_wide(format))
        return by_halves(format) ? GK_TILE_WIDE_16 : GK_TILE_WIDE_32;
    if (is_paired(format))
        return GK_TILE_PAIRED;
    if (!format.coarse)
        return format.mins ? GK_TILE_FINE_MINS : GK_TILE_FINE;
    if (format.mins)
        return by_halves(format) ? GK_TILE_MINS_16 : GK_TILE_MINS_32;
    return by_halves(format) ? GK_TILE_CENTRED_16 : GK_TILE_CENTRED_32;
}

GK_INLINE gk_weight_plan plan_of(weight_type type) {
    return (gk_weight_plan){type.format.span_bytes, DOT_TOKENS, form_of(type.format), tile_of(type.format)};
}

GK_INLINE void dequantise(weight_type type, const uint8_t *row, size_t cols, float *values) {
    const weight_format format = type.format;
    for (; cols > 0; cols -= GK_MIN(cols, GK_SPAN), row += format.span_bytes, values += GK_SPAN) {
        int parts = (int)(GK_MIN(cols, GK_SPAN) / GK_PART);
        span_head head;
        type.head(row, parts, &head);
        float scales[2][GK_PARTS], mins[2][GK_PARTS];
        for (int half = 0; half < 2; half++) {
            store_bytes(scales[half], (u8x32)float_scales(format, &head, half));
            if (format.mins)
                store_bytes(mins[half],
                            (u8x32)(format.coarse ? -head.min_factor * to_floats(widen_shorts(head.min_steps, half))
                                                  : head.mins));
        }
#pragma GCC unroll 1
        for (int part = 0; part < parts; part++) {
            u8x32 codes = type.codes(row, part, &head) - format.zero;
            for (int eight = 0; eight < 4; eight++) {
                f32x8 x = to_floats(widen_shorts(widen_half(codes, eight / 2), eight % 2)) * scales[eight / 2][part];
                store_bytes(values + part * GK_PART + 8 * eight, (u8x32)(format.mins ? x + mins[eight / 2][part] : x));
            }
        }
    }
}

/* Codes with a float minimum have no zero of their own, but 16-bit sums need them centred. */
GK_INLINE uint8_t centre_of(weight_format format) {
    return format.mins && !format.coarse ? (format.largest + 1) / 2 : format.zero;
}

/* What a record adds to each code. */
GK_INLINE uint8_t bias_of(weight_format format) {
    if (is_wide(format) || (format.mins && format.coarse))
        return 0;
    return is_paired(format) ? 128 : VI_CODE_BIAS - centre_of(format);
}

GK_INLINE void record_head(weight_format format, const span_head *head, uint32_t *record) {
    bool integer_scales = VI_SHORT_SUMS && has_coarse_input(format);
    for (int half = 0; half <= by_halves(format); half++) {
        uint32_t *scales = record + GK_RECORD_SCALES + half * GK_PARTS;
        if (integer_scales) {
            u32x8 steps = (u32x8)widen_shorts(head->steps, half) << 16;
            store_bytes(scales, (u8x32)(steps | steps >> 16));
        } else {
            store_bytes(scales,
                        (u8x32)(float_scales(format, head, half) * (is_paired(format) ? 1 << GK_PAIR_SHIFT : 1.0F)));
        }
    }
    if (integer_scales)
        memcpy(record + GK_RECORD_FACTORS, &(float){head->factor[0]}, sizeof(float));
    if (format.mins && format.coarse) {
        store_bytes(record + GK_RECORD_MINS, (u8x32)head->min_steps);
        memcpy(record + GK_RECORD_FACTORS + 1, &(float){head->min_factor[0]}, sizeof(float));
    } else if (format.mins) {
        store_bytes(record + GK_RECORD_MINS, (u8x32)(head->mins + head->scales[0] * (float)centre_of(format)));
    }
}

GK_INLINE void record_span(weight_type type, const uint8_t *restrict span, int parts, uint32_t *restrict record) {
    const weight_format format = type.format;
    span_head head;
    type.head(span, parts, &head);
    record_head(format, &head, record);
    uint8_t bias = bias_of(format);
    FOR_EACH_PART(part, parts,
                  { store_bytes(record + GK_RECORD_CODES + 8 * part, type.codes(span, part, &head) + bias); });
}

GK_INLINE void unpack(weight_type type, const gk_strip *strip, gk_record *records) {
    const gk_strip at = *strip;
    for (size_t row = 0; row < at.rows; row++) {
        const uint8_t *span = at.first + row * at.row_bytes;
        prefetch_strip(&at, row);
        if (type.format.coarse || at.values == GK_SPAN)
            record_span(type, span, GK_PARTS, records[row].words);
        else
            record_span(type, span, (int)(at.values / GK_PART), records[row].words);
    }
}

#define TYPE(name) ((weight_type){name, name##_head, name##_codes})
#define DEFINE_KERNELS(name, number) GK_DEFINE_WEIGHT_KERNELS(name, TYPE(name))
#define DEFINE_UNPACK(name, number)                                                                                    \
    static void name##_unpack(const gk_strip *strip, gk_record *records) {                                             \
        unpack(TYPE(name), strip, records);                                                                            \
    }
#define DIRECT_ROW(name, number) [number] = {GK_WEIGHT_KERNELS(name)},
#define UNPACKED_ROW(name, number) [number] = {GK_WEIGHT_KERNELS(name), .unpack = name##_unpack},

// clang-format off
#define EACH_DIRECT_TYPE(X) X(q8_0, GK_Q8_0) X(q2_k, GK_Q2_K) X(q4_k, GK_Q4_K) X(q6_k, GK_Q6_K)
#define EACH_UNPACKED_TYPE(X)                                                                                          \
    X(q1_0, GK_Q1_0) X(q2_0, GK_Q2_0) X(q4_0, GK_Q4_0) X(q4_1, GK_Q4_1) X(q5_0, GK_Q5_0) X(q5_1, GK_Q5_1)              \
    X(iq4_nl, GK_IQ4_NL) X(mxfp4, GK_MXFP4) X(nvfp4, GK_NVFP4) X(q3_k, GK_Q3_K) X(q5_k, GK_Q5_K)                       \
    X(tq1_0, GK_TQ1_0) X(tq2_0, GK_TQ2_0) X(iq1_s, GK_IQ1_S) X(iq1_m, GK_IQ1_M)                                        \
    X(iq2_xxs, GK_IQ2_XXS) X(iq2_xs, GK_IQ2_XS) X(iq2_s, GK_IQ2_S)                                                     \
    X(iq3_xxs, GK_IQ3_XXS) X(iq3_s, GK_IQ3_S) X(iq4_xs, GK_IQ4_XS)

EACH_DIRECT_TYPE(DEFINE_KERNELS)
EACH_UNPACKED_TYPE(DEFINE_KERNELS)
EACH_UNPACKED_TYPE(DEFINE_UNPACK)

const gk_weight_table GK_PER_ISA(gk_block_weights) = {{EACH_DIRECT_TYPE(DIRECT_ROW) EACH_UNPACKED_TYPE(UNPACKED_ROW)}};
// clang-format on
