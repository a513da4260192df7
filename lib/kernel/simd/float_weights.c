/* The kernels that read F32, F16 and BF16 weights. */
#include "base/alloc.h"
#include "kernel/isa.h"
#include "kernel/simd/ints.h"
#include "kernel/simd/streams.h"

GK_INLINE size_t size_of(gk_type type) {
    return type == GK_F32 ? 4 : 2;
}

/* Whether the CPU multiplies the type as it is. */
GK_INLINE bool is_native(gk_type type) {
    return VF_BF16_PAIRS && type == GK_BF16;
}

GK_INLINE vf load_weights(gk_type type, const uint8_t *from) {
    return type == GK_F32 ? vf_load(from) : type == GK_F16 ? vf_load_f16(from) : vf_load_bf16(from);
}

/* The end of a row, as a whole part. */
GK_INLINE const uint8_t *pad_part(gk_type type, const uint8_t *from, size_t count, uint8_t *padded) {
    memset(padded, 0, GK_PART * size_of(type));
    return memcpy(padded, from, count * size_of(type));
}

GK_INLINE void widen_part(gk_type type, const uint8_t *from, void *to) {
    GK_UNROLL
    for (size_t i = 0; i < GK_PART; i += VF_LANES)
        vf_store((float *)to + i, load_weights(type, from + i * size_of(type)));
}

GK_INLINE void dequantise(gk_type type, const uint8_t *row, size_t cols, float *values) {
    size_t whole = cols - cols % GK_PART;
    for (size_t i = 0; i < whole; i += GK_PART)
        widen_part(type, row + i * size_of(type), values + i);
    if (whole < cols) {
        uint8_t padded[GK_PART * sizeof(float)];
        float last[GK_PART];
        widen_part(type, pad_part(type, row + whole * size_of(type), cols - whole, padded), last);
        memcpy(values + whole, last, (cols - whole) * sizeof(float));
    }
}

enum { DOT_TOKENS = 4 };

GK_INLINE void add_part(gk_type type, const uint8_t *part, size_t at, int tokens, const void *const *inputs,
                        vf (*sums)[2]) {
    GK_UNROLL
    for (size_t i = 0; i < GK_PART / VF_LANES; i++) {
        vf weights = load_weights(type, part + i * VF_LANES * size_of(type));
        size_t col = at + i * VF_LANES;
        GK_UNROLL
        for (int t = 0; t < tokens; t++) {
            vf x = is_native(type) ? vf_load_bf16((const uint16_t *)inputs[t] + col)
                                   : vf_load((const float *)inputs[t] + col);
            sums[t][i % 2] = vf_fma(weights, x, sums[t][i % 2]);
        }
    }
}

GK_INLINE void dot_rows(gk_type type, const gk_product *product, int tokens) {
    const size_t cols = product->matrix.cols, whole = cols - cols % GK_PART;
    const void *inputs[DOT_TOKENS];
    memcpy(inputs, product->inputs, tokens * sizeof *inputs);
    for (size_t row = 0; row < product->matrix.rows; row++) {
        const uint8_t *part = (const uint8_t *)product->matrix.data + row * cols * size_of(type);
        vf sums[DOT_TOKENS][2] = {0};
        for (size_t i = 0; i < whole; i += GK_PART, part += GK_PART * size_of(type)) {
            prefetch_stream(part, GK_PART * size_of(type));
            add_part(type, part, i, tokens, inputs, sums);
        }
        if (whole < cols) {
            uint8_t padded[GK_PART * sizeof(float)];
            add_part(type, pad_part(type, part, cols - whole, padded), whole, tokens, inputs, sums);
        }
        GK_UNROLL
        for (int t = 0; t < tokens; t++)
            product->outputs[t][product->first_output + row] = vf_sum(sums[t][0] + sums[t][1]);
    }
}

GK_INLINE void dot(gk_type type, const gk_product *product) {
    switch (product->tokens) {
    case 1: dot_rows(type, product, 1); break;
    case 2: dot_rows(type, product, 2); break;
    case 3: dot_rows(type, product, 3); break;
    default: dot_rows(type, product, DOT_TOKENS);
    }
}

GK_INLINE gk_weight_plan plan_of(gk_type type) {
    size_t bytes = GK_SPAN * size_of(type);
    return is_native(type) ? (gk_weight_plan){bytes, DOT_TOKENS, GK_FORM_BF16, GK_TILE_BF16}
                           : (gk_weight_plan){bytes, DOT_TOKENS, GK_FORM_FLOAT, GK_TILE_FLOAT};
}

GK_DEFINE_WEIGHT_KERNELS(f32, GK_F32)
GK_DEFINE_WEIGHT_KERNELS(f16, GK_F16)
GK_DEFINE_WEIGHT_KERNELS(bf16, GK_BF16)

const gk_weight_table GK_PER_ISA(gk_float_weights) = {{
    [GK_F32] = {GK_WEIGHT_KERNELS(f32)},
    [GK_F16] = {GK_WEIGHT_KERNELS(f16)},
    [GK_BF16] = {GK_WEIGHT_KERNELS(bf16)},
}};
