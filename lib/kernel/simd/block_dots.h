/* Dot products straight from a row's blocks, for a constant number of tokens that share the unpacking. */
#ifndef GK_KERNEL_SIMD_BLOCK_DOTS_H
#define GK_KERNEL_SIMD_BLOCK_DOTS_H

#include "base/alloc.h"
#include "kernel/simd/streams.h"
#include "kernel/simd/unpack.h"

enum { DOT_TOKENS = FULL_SPEED ? 3 : 1 };

typedef struct {
    const uint8_t *blocks;
    int parts;
    const span_head *head;
} open_span;

/* Scales go through memory, where a broadcast costs no shuffle. */
GK_INLINE void keep_in_memory(float to[GK_PARTS], f32x8 x) {
    store_bytes(to, (u8x32)x);
    __asm__("" : "+m"(*(float(*)[GK_PARTS])to));
}

GK_INLINE void dot_coarse(weight_type type, open_span span, int tokens, const void *const *spans, f32x8 *totals) {
    const weight_format format = type.format;
    const span_head *head = span.head;
    const gk_byte_span *inputs[DOT_TOKENS];
    i32x8 sums[DOT_TOKENS];
    i16x16 steps[DOT_TOKENS];
    EACH_TOKEN {
        inputs[t] = spans[t];
        i16x16 half_sums = (i16x16)load_bytes(inputs[t]->coarse.half_sums);
        steps[t] = head->steps * (i16x16)load_bytes(inputs[t]->coarse.multiples);
        sums[t] = format.zero ? dot_pairs(head->steps * (int16_t)-format.zero, half_sums) : (i32x8){0};
    }
    FOR_EACH_PART(part, GK_PARTS, {
        u8x32 codes = type.codes(span.blocks, part, head);
        EACH_TOKEN sums[t] = add_scaled_dot(sums[t], codes, load_bytes(inputs[t]->values + part * GK_PART),
                                            format.largest == SIGNED_CODES, steps[t], part);
    });
    EACH_TOKEN {
        f32x8 sum = to_floats(sums[t]) * head->factor;
        if (format.mins) {
            i32x8 mins = dot_pairs(head->min_steps, (i16x16)load_bytes(inputs[t]->coarse.half_sums));
            sum = f32x8_fma(-to_floats(mins), head->min_factor, sum);
        }
        totals[t] = f32x8_fma(sum, f32x8_set(inputs[t]->coarse.scale), totals[t]);
    }
}

/* Adds to two sums in turn, which halves the chain of steps that wait for each other. */
GK_INLINE void add_in_turn(f32x8 sums[2], i32x8 dot, f32x8 scale) {
    f32x8 sum = f32x8_fma(to_floats(dot), scale, sums[0]);
    sums[0] = sums[1];
    sums[1] = sum;
}

GK_INLINE void dot_fine(weight_type type, open_span span, int tokens, const void *const *spans, f32x8 *totals) {
    const weight_format format = type.format;
    const span_head *head = span.head;
    const gk_byte_span *inputs[DOT_TOKENS];
    const uint8_t bias = is_paired(format) ? 128 : 0;
    const int zero = format.zero + bias;
    const f32x8 own_scales = float_scales(format, head, 0);
    float scales[DOT_TOKENS][GK_PARTS];
    f32x8 sums[DOT_TOKENS][2];
    EACH_TOKEN {
        inputs[t] = spans[t];
        keep_in_memory(scales[t], own_scales * (f32x8)load_bytes(inputs[t]->fine.scales));
        sums[t][0] = totals[t];
        sums[t][1] = (f32x8){0};
        if (format.mins || zero)
            sums[t][1] =
                (format.mins ? head->mins : own_scales * (float)-zero) * (f32x8)load_bytes(inputs[t]->fine.sums);
    }
    FOR_EACH_PART(part, span.parts, {
        u8x32 codes = type.codes(span.blocks, part, head) + bias;
        EACH_TOKEN {
            i32x8 dot = dot_bytes(codes, load_bytes(inputs[t]->values + part * GK_PART),
                                  format.largest == SIGNED_CODES && !bias);
            add_in_turn(sums[t], dot, f32x8_set(scales[t][part]));
        }
    });
    EACH_TOKEN totals[t] = sums[t][0] + sums[t][1];
}

GK_INLINE void dot_wide(weight_type type, open_span span, int tokens, const void *const *spans, f32x8 *totals) {
    const bool halves = type.format.halves;
    const gk_wide_span *inputs[DOT_TOKENS];
    float scales[2][GK_PARTS];
    for (int half = 0; half <= halves; half++)
        keep_in_memory(scales[half], float_scales(type.format, span.head, half));
    f32x8 sums[DOT_TOKENS][2];
    EACH_TOKEN {
        inputs[t] = spans[t];
        sums[t][0] = sums[t][1] = (f32x8){0};
    }
    FOR_EACH_PART(part, span.parts, {
        /* Each code stays in the top of 16 bits, which is cheaper than to extend its sign. */
        u16x16 codes = (u16x16)type.codes(span.blocks, part, span.head);
        float a = scales[0][part], b = scales[halves][part];
        EACH_TOKEN {
            i32x8 dot = dot_pairs((i16x16)(codes << 8), (i16x16)load_bytes(inputs[t]->values[part][0])) +
                        dot_pairs((i16x16)(codes & 0xff00), (i16x16)load_bytes(inputs[t]->values[part][1]));
            add_in_turn(sums[t], dot, halves ? (f32x8){a, a, a, a, b, b, b, b} : f32x8_set(a));
        }
    });
    EACH_TOKEN totals[t] = f32x8_fma(sums[t][0] + sums[t][1], f32x8_set(inputs[t]->scale / 256), totals[t]);
}

/* Moves the inputs on to their next spans. */
GK_INLINE void dot_span(weight_type type, const uint8_t *blocks, int parts, int tokens, const void **inputs,
                        f32x8 *totals) {
    prefetch_stream(blocks, type.format.span_bytes);
    span_head head;
    type.head(blocks, parts, &head);
    open_span span = {blocks, parts, &head};
    if (is_wide(type.format))
        dot_wide(type, span, tokens, inputs, totals);
    else if (has_coarse_input(type.format))
        dot_coarse(type, span, tokens, inputs, totals);
    else
        dot_fine(type, span, tokens, inputs, totals);
    EACH_TOKEN inputs[t] =
        (const uint8_t *)inputs[t] + (is_wide(type.format) ? sizeof(gk_wide_span) : sizeof(gk_byte_span));
}

GK_INLINE void dot_rows(weight_type type, const gk_product *product, int tokens) {
    const gk_matrix matrix = product->matrix;
    const size_t span_bytes = type.format.span_bytes, spans = matrix.cols / GK_SPAN;
    const int last_parts = type.format.coarse ? 0 : (int)(matrix.cols % GK_SPAN / GK_PART);
    const uint8_t *blocks = matrix.data;
    for (size_t row = 0; row < matrix.rows; row++) {
        const void *inputs[DOT_TOKENS];
        f32x8 totals[DOT_TOKENS];
        EACH_TOKEN {
            inputs[t] = product->inputs[t];
            totals[t] = (f32x8){0};
        }
        for (size_t i = 0; i < spans; i++, blocks += span_bytes)
            dot_span(type, blocks, GK_PARTS, tokens, inputs, totals);
        if (last_parts > 0)
            dot_span(type, blocks, last_parts, tokens, inputs, totals);
        blocks += last_parts * span_bytes / GK_PARTS;
        EACH_TOKEN product->outputs[t][product->first_output + row] = f32x8_sum(totals[t]);
    }
}

GK_INLINE void dot(weight_type type, const gk_product *product) {
    if (DOT_TOKENS == 1 || product->tokens == 1)
        dot_rows(type, product, 1);
    else if (product->tokens == 2)
        dot_rows(type, product, GK_MIN(2, DOT_TOKENS));
    else
        dot_rows(type, product, DOT_TOKENS);
}

#endif
