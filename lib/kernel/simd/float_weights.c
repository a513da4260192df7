/* The kernels that read F32, F16 and BF16 weights. */
#include "base/alloc.h"
#include "kernel/isa.h"
#include "kernel/simd/ints.h"
#include "kernel/simd/streams.h"

enum { PART_VECTORS = GK_PART / VF_LANES };

GK_INLINE size_t size_of(gk_type type) {
    return type == GK_F32 ? 4 : 2;
}

/* Whether the CPU multiplies the type as it is. */
GK_INLINE bool is_paired(gk_type type) {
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

GK_INLINE void add_part(gk_type type, const uint8_t *weights, const void *input, size_t at, vf sums[PART_VECTORS]) {
    GK_UNROLL
    for (size_t i = 0; i < PART_VECTORS; i++) {
        size_t value = at + i * VF_LANES;
        vf x = is_paired(type) ? vf_load_bf16((const uint16_t *)input + value) : vf_load((const float *)input + value);
        sums[i] = vf_fma(load_weights(type, weights + i * VF_LANES * size_of(type)), x, sums[i]);
    }
}

GK_INLINE void multiply_one(gk_type type, const gk_matrix *matrix, const void *input, float *output) {
    const size_t cols = matrix->cols, whole = cols - cols % GK_PART, row_bytes = cols * size_of(type);
    for (row_order order = first_row(matrix, row_bytes); order.left > 0; next_row(&order)) {
        const uint8_t *part = (const uint8_t *)matrix->data + order.row * row_bytes;
        vf sums[PART_VECTORS] = {0};
        for (size_t i = 0; i < whole; i += GK_PART, part += GK_PART * size_of(type)) {
            prefetch_stream(part, GK_PART * size_of(type));
            add_part(type, part, input, i, sums);
        }
        if (whole < cols) {
            uint8_t padded[GK_PART * sizeof(float)];
            add_part(type, pad_part(type, part, cols - whole, padded), input, whole, sums);
        }
        GK_UNROLL
        for (int i = 1; i < PART_VECTORS; i++)
            sums[0] += sums[i];
        output[order.row] = vf_sum(sums[0]);
    }
}

GK_INLINE void record_part(gk_type type, const uint8_t *from, size_t at, gk_record *record) {
    if (is_paired(type))
        memcpy(record->words + GK_RECORD_CODES + at / 2, from, GK_PART * size_of(type));
    else
        widen_part(type, from, record->words + GK_RECORD_CODES + at);
}

GK_INLINE void unpack(gk_type type, const gk_strip *strip, gk_record *records) {
    const gk_strip at = *strip;
    const size_t whole = at.values - at.values % GK_PART;
    for (size_t row = 0; row < at.rows; row++) {
        const uint8_t *part = at.first + row * at.row_bytes;
        prefetch_strip(&at, row);
        for (size_t i = 0; i < whole; i += GK_PART, part += GK_PART * size_of(type))
            record_part(type, part, i, &records[row]);
        if (whole < at.values) {
            uint8_t padded[GK_PART * sizeof(float)];
            record_part(type, pad_part(type, part, at.values - whole, padded), whole, &records[row]);
        }
    }
}

GK_INLINE gk_weight_plan plan_of(gk_type type) {
    size_t bytes = GK_SPAN * size_of(type);
    return is_paired(type) ? (gk_weight_plan){bytes, GK_FORM_BF16, GK_TILE_BF16}
                           : (gk_weight_plan){bytes, GK_FORM_FLOAT, GK_TILE_FLOAT};
}

GK_DEFINE_WEIGHT_KERNELS(f32, GK_F32)
GK_DEFINE_WEIGHT_KERNELS(f16, GK_F16)
GK_DEFINE_WEIGHT_KERNELS(bf16, GK_BF16)

const gk_weight_table GK_PER_ISA(gk_float_weights) = {{
    [GK_F32] = GK_WEIGHT_KERNELS(f32),
    [GK_F16] = GK_WEIGHT_KERNELS(f16),
    [GK_BF16] = GK_WEIGHT_KERNELS(bf16),
}};
