/* The kernels that read blocks, written once and specialised for each quantised type. */
#include "base/alloc.h"
#include "kernel/isa.h"
#include "kernel/simd/streams.h"
#include "kernel/simd/unpack_iq.h"
#include "kernel/simd/unpack_k.h"

typedef struct {
    weight_format format;
    head_reader *head;
    code_reader *codes;
} weight_type;

/* With 16-bit sums, codes that span a whole byte leave no room: they are multiplied as 16-bit values. */
GK_INLINE bool is_wide(weight_format format) {
    return format.largest == SIGNED_CODES && (VI_SHORT_SUMS || format.halves);
}

/* A 16-bit sum holds 16 products of codes up to 16, or 8 of codes up to 32. */
GK_INLINE bool by_halves(weight_format format) {
    return format.halves || (VI_SHORT_SUMS && format.coarse && !is_wide(format) && format.largest > 16);
}

GK_INLINE gk_weight_plan plan_of(weight_type type) {
    const weight_format format = type.format;
    size_t bytes = format.span_bytes;
    if (is_wide(format))
        return (gk_weight_plan){bytes, GK_FORM_WIDE, by_halves(format) ? GK_TILE_WIDE_16 : GK_TILE_WIDE_32};
    if (!format.coarse)
        return (gk_weight_plan){bytes, GK_FORM_FINE, format.mins ? GK_TILE_FINE_MINS : GK_TILE_FINE};
    if (format.mins)
        return (gk_weight_plan){bytes, GK_FORM_COARSE, by_halves(format) ? GK_TILE_MINS_16 : GK_TILE_MINS_32};
    return (gk_weight_plan){bytes, VI_SHORT_SUMS && format.largest > 32 ? GK_FORM_CAPPED : GK_FORM_COARSE,
                            by_halves(format) ? GK_TILE_CENTRED_16 : GK_TILE_CENTRED_32};
}

/* Unrolled for a whole span, where the shifts and addresses of each part are then constants. */
#define FOR_EACH_PART(part, parts, ...)                                                                                \
    do {                                                                                                               \
        if (UNROLL_PARTS && __builtin_constant_p(parts)) {                                                             \
            GK_UNROLL for (int part = 0; (part) < GK_PARTS; (part)++) __VA_ARGS__                                      \
        } else {                                                                                                       \
            _Pragma("GCC unroll 1") for (int part = 0; (part) < (parts); (part)++) __VA_ARGS__                         \
        }                                                                                                              \
    } while (0)

#ifdef GK_SIMD_BASELINE
#define UNROLL_PARTS false
#else
#define UNROLL_PARTS true
#endif

GK_INLINE f32x8 float_scales(weight_format format, const span_head *head, int half) {
    half = format.halves ? half : 0;
    return format.coarse ? head->factor * to_floats(widen_shorts(head->steps, half)) : head->scales[half];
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

/* Scales go through memory, where a broadcast costs no shuffle. */
GK_INLINE void keep_in_memory(float to[GK_PARTS], f32x8 x) {
    store_bytes(to, (u8x32)x);
    __asm__("" : "+m"(*(float(*)[GK_PARTS])to));
}

GK_INLINE f32x8 dot_coarse(weight_type type, const uint8_t *span, const gk_byte_span *input, f32x8 total) {
    const weight_format format = type.format;
    span_head head;
    type.head(span, GK_PARTS, &head);
    i16x16 half_sums = (i16x16)load_bytes(input->coarse.half_sums);
    i32x8 sums = format.zero ? dot_pairs(head.steps * (int16_t)-format.zero, half_sums) : (i32x8){0};
    FOR_EACH_PART(part, GK_PARTS, {
        sums += dot_scaled(type.codes(span, part, &head), load_bytes(input->values + part * GK_PART),
                           format.largest == SIGNED_CODES, head.steps, part);
    });
    f32x8 sum = to_floats(sums) * head.factor;
    if (format.mins)
        sum = f32x8_fma(-to_floats(dot_pairs(head.min_steps, half_sums)), head.min_factor, sum);
    return f32x8_fma(sum, f32x8_set(input->coarse.scale), total);
}

GK_INLINE f32x8 dot_fine(weight_type type, const uint8_t *span, int parts, const gk_byte_span *input, f32x8 total) {
    const weight_format format = type.format;
    span_head head;
    type.head(span, parts, &head);
    float scales[GK_PARTS];
    keep_in_memory(scales, head.scales[0] * (f32x8)load_bytes(input->fine.scales));
    f32x8 sum = {0};
    if (format.mins || format.zero)
        sum = (format.mins ? head.mins : head.scales[0] * (float)-format.zero) * (f32x8)load_bytes(input->fine.sums);
    FOR_EACH_PART(part, parts, {
        i32x8 dot = dot_bytes(type.codes(span, part, &head), load_bytes(input->values + part * GK_PART),
                              format.largest == SIGNED_CODES);
        sum = f32x8_fma(to_floats(dot), f32x8_set(scales[part]), sum);
    });
    return total + sum;
}

GK_INLINE f32x8 dot_wide(weight_type type, const uint8_t *span, int parts, const gk_wide_span *input, f32x8 total) {
    span_head head;
    type.head(span, parts, &head);
    float scales[2][GK_PARTS];
    for (int half = 0; half <= type.format.halves; half++)
        keep_in_memory(scales[half], float_scales(type.format, &head, half));
    f32x8 sum = {0};
    FOR_EACH_PART(part, parts, {
        /* Each code stays in the top of 16 bits, which is cheaper than to extend its sign. */
        u16x16 codes = (u16x16)type.codes(span, part, &head);
        i32x8 dot = dot_pairs((i16x16)(codes << 8), (i16x16)load_bytes(input->values[part][0])) +
                    dot_pairs((i16x16)(codes & 0xff00), (i16x16)load_bytes(input->values[part][1]));
        float first = scales[0][part], second = scales[type.format.halves][part];
        f32x8 scale =
            type.format.halves ? (f32x8){first, first, first, first, second, second, second, second} : f32x8_set(first);
        sum = f32x8_fma(to_floats(dot), scale, sum);
    });
    return f32x8_fma(sum, f32x8_set(input->scale / 256), total);
}

GK_INLINE f32x8 dot_span(weight_type type, const uint8_t *span, int parts, const void *input, size_t index,
                         f32x8 total) {
    if (is_wide(type.format))
        return dot_wide(type, span, parts, (const gk_wide_span *)input + index, total);
    if (type.format.coarse)
        return dot_coarse(type, span, (const gk_byte_span *)input + index, total);
    return dot_fine(type, span, parts, (const gk_byte_span *)input + index, total);
}

GK_INLINE void multiply_one(weight_type type, const gk_matrix *matrix, const void *input, float *output) {
    const size_t span_bytes = type.format.span_bytes, row_bytes = matrix->cols * span_bytes / GK_SPAN;
    const size_t spans = matrix->cols / GK_SPAN;
    const int last_parts = type.format.coarse ? 0 : (int)(matrix->cols % GK_SPAN / GK_PART);
    for (row_order order = first_row(matrix, row_bytes); order.left > 0; next_row(&order)) {
        const uint8_t *span = (const uint8_t *)matrix->data + order.row * row_bytes;
        f32x8 total = {0};
        for (size_t i = 0; i < spans; i++, span += span_bytes) {
            prefetch_stream(span, span_bytes);
            total = dot_span(type, span, GK_PARTS, input, i, total);
        }
        if (last_parts > 0) {
            prefetch_stream(span, span_bytes);
            total = dot_span(type, span, last_parts, input, spans, total);
        }
        output[order.row] = f32x8_sum(total);
    }
}

/* Codes with a float minimum have no zero of their own, but 16-bit sums need them centred. */
GK_INLINE uint8_t centre_of(weight_format format) {
    return format.mins && !format.coarse ? (format.largest + 1) / 2 : format.zero;
}

GK_INLINE void record_head(weight_format format, const span_head *head, uint32_t *record) {
    bool integer_scales = VI_SHORT_SUMS && format.coarse && !is_wide(format);
    for (int half = 0; half <= by_halves(format); half++) {
        uint32_t *scales = record + GK_RECORD_SCALES + half * GK_PARTS;
        if (integer_scales) {
            u32x8 steps = (u32x8)widen_shorts(head->steps, half) << 16;
            store_bytes(scales, (u8x32)(steps | steps >> 16));
        } else {
            store_bytes(scales, (u8x32)float_scales(format, head, half));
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
    uint8_t bias = is_wide(format) || (format.mins && format.coarse) ? 0 : VI_CODE_BIAS - centre_of(format);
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

#define DEFINE_KERNELS(name, number) GK_DEFINE_WEIGHT_KERNELS(name, ((weight_type){name, name##_head, name##_codes}))
#define TABLE_ROW(name, number) [number] = GK_WEIGHT_KERNELS(name),

// clang-format off
#define EACH_TYPE(X)                                                                                                   \
    X(q1_0, GK_Q1_0) X(q2_0, GK_Q2_0) X(q4_0, GK_Q4_0) X(q4_1, GK_Q4_1) X(q5_0, GK_Q5_0) X(q5_1, GK_Q5_1)              \
    X(q8_0, GK_Q8_0) X(iq4_nl, GK_IQ4_NL) X(mxfp4, GK_MXFP4) X(nvfp4, GK_NVFP4)                                        \
    X(q2_k, GK_Q2_K) X(q3_k, GK_Q3_K) X(q4_k, GK_Q4_K) X(q5_k, GK_Q5_K) X(q6_k, GK_Q6_K)                               \
    X(tq1_0, GK_TQ1_0) X(tq2_0, GK_TQ2_0) X(iq1_s, GK_IQ1_S) X(iq1_m, GK_IQ1_M)                                        \
    X(iq2_xxs, GK_IQ2_XXS) X(iq2_xs, GK_IQ2_XS) X(iq2_s, GK_IQ2_S)                                                     \
    X(iq3_xxs, GK_IQ3_XXS) X(iq3_s, GK_IQ3_S) X(iq4_xs, GK_IQ4_XS)
// clang-format on

EACH_TYPE(DEFINE_KERNELS)

const gk_weight_table GK_PER_ISA(gk_block_weights) = {{EACH_TYPE(TABLE_ROW)}};
