/* Rounds activations and lays them out for the products. */
#include "base/alloc.h"
#include "kernel/isa.h"
#include "kernel/simd/ints.h"
#include "kernel/spans.h"

enum { LARGEST_BYTE = 127 };

/* Compared as integers, so that a NaN wins and reaches the result through the scale. */
GK_INLINE float largest_size(const float *values, size_t count) {
    int32_t largest = 0;
    for (size_t i = 0; i < count; i++)
        largest = GK_MAX(largest, (int32_t)(load_u32(values + i) & INT32_MAX));
    float size;
    memcpy(&size, &largest, sizeof size);
    return size;
}

GK_INLINE float inverse_of(float scale) {
    return scale > 0x1p-126F ? 1 / scale : 0;
}

GK_INLINE uint32_t nearest(float value) {
    value += GK_ROUNDER;
    return load_u32(&value);
}

GK_INLINE void round_to_bytes(const float *restrict values, size_t count, float scale, int8_t *restrict bytes) {
    float inverse = inverse_of(scale);
    for (size_t i = 0; i < count; i++)
        bytes[i] = (int8_t)nearest(values[i] * inverse);
}

GK_INLINE i16x16 sum_of_pair(u16x16 both) {
    return ((i16x16)(both << 8) >> 8) + ((i16x16)both >> 8);
}

/* Twice what the shift of a pair's products loses on average: less when both values end in zero bits. */
GK_INLINE i16x16 loss_of_pair(u16x16 both) {
    u16x16 bits = both | both >> 8 | 1 << GK_PAIR_SHIFT;
    return (i16x16)((1 << GK_PAIR_SHIFT) - (bits & -bits));
}

/* A tile with 16-bit sums has two for each half: of its even pairs of values, and of its odd pairs. */
GK_INLINE void sum_pairs(const int8_t *bytes, i16x16 (*term)(u16x16), uint32_t sums[2][GK_PARTS]) {
    for (int part = 0; part < GK_PARTS; part++) {
        i16x16 pairs = term((u16x16)load_bytes(bytes + part * GK_PART));
        u64x4 quads = (u64x4)(pairs + (i16x16)((u64x4)pairs >> 32));
        u32x8 words = (u32x8)((i16x16)quads + (i16x16)(u64x4){quads[1], quads[0], quads[3], quads[2]});
        sums[0][part] = words[0];
        sums[1][part] = words[4];
    }
}

GK_INLINE i16x16 sum_parts(const int8_t *bytes, i16x16 (*term)(u16x16)) {
    uint32_t sums[2][GK_PARTS];
    sum_pairs(bytes, term, sums);
    return (i16x16)load_bytes(sums[0]) + (i16x16)load_bytes(sums[1]);
}

GK_INLINE i32x8 add_lanes(i16x16 pair_sums) {
    return dot_pairs(pair_sums, (i16x16){0} + 1);
}

GK_INLINE u8x32 starts_of(i16x16 pair_sums) {
    return VI_SHORT_SUMS ? (u8x32)((u16x16)pair_sums * (uint16_t)-VI_CODE_BIAS)
                         : (u8x32)(add_lanes(pair_sums) * -VI_CODE_BIAS);
}

GK_INLINE f32x8 load_sizes(const float *from) {
    return (f32x8)((i32x8)load_bytes(from) & INT32_MAX);
}

/* Each even lane gains the next one. */
GK_INLINE f32x8 add_neighbours(f32x8 x) {
    return x + (f32x8)((u64x4)x >> 32);
}

/* The least scale at which the eight values of each 16-bit sum, times the largest code, still fit. */
GK_INLINE float capped_scale(const float *part) {
    enum { ROUNDING = 4, LARGEST_SUM = INT16_MAX / GK_CAPPED_CODE - ROUNDING };
    float sums[GK_PART / 2];
    for (int half = 0; half < 2; half++) {
        u64x4 sizes = (u64x4)(load_sizes(part + 16 * half) + load_sizes(part + 16 * half + 8));
        f32x8 fours = (f32x8)sizes + (f32x8)(u64x4){sizes[2], sizes[3], sizes[0], sizes[1]};
        store_bytes(sums + 8 * half, (u8x32)add_neighbours(fours));
    }
    return largest_size(sums, GK_COUNT(sums)) / (float)LARGEST_SUM;
}

/* A part of small values gets a finer scale than its span's largest value allows. The two differ by a power of 2, which
 * costs the products one shift, on a port that they leave idle. */
static void prepare_coarse(const float *values, bool capped, gk_byte_span *span) {
    float least[GK_PARTS];
    for (int part = 0; part < GK_PARTS; part++) {
        least[part] = largest_size(values + part * GK_PART, GK_PART) / (float)LARGEST_BYTE;
        float for_sums = capped ? capped_scale(values + part * GK_PART) : 0;
        least[part] = for_sums > least[part] ? for_sums : least[part];
    }
    float scale = span->coarse.scale = largest_size(least, GK_PARTS) / (1 << GK_MOST_DOUBLINGS);
    for (int part = 0; part < GK_PARTS; part++) {
        uint32_t doublings = 0;
        for (int i = 0; i < GK_MOST_DOUBLINGS; i++)
            doublings += least[part] > scale * (float)(1 << i);
        span->coarse.doublings[part] = doublings;
        span->coarse.multiples[part] = span->coarse.multiples[GK_PARTS + part] = (int16_t)(1 << doublings);
        round_to_bytes(values + part * GK_PART, GK_PART, scale * (float)(1 << doublings),
                       span->values + part * GK_PART);
    }

    uint32_t pair_sums[2][GK_PARTS];
    sum_pairs(span->values, sum_of_pair, pair_sums);
    for (int half = 0; half < 2; half++) {
        i16x16 pairs = (i16x16)load_bytes(pair_sums[half]);
        store_bytes(span->starts + half * GK_PARTS, starts_of(pairs));
        i32x8 sums = add_lanes(pairs);
        for (int part = 0; part < GK_PARTS; part++)
            span->coarse.half_sums[half * GK_PARTS + part] = (int16_t)(sums[part] * span->coarse.multiples[part]);
    }
    for (int part = 0; part < GK_PARTS; part++)
        span->coarse.part_sums[part] =
            (int16_t)(span->coarse.half_sums[part] + span->coarse.half_sums[GK_PARTS + part]);
}

GK_INLINE float largest_with_pairs(const float *values) {
    float sizes[2 * GK_PART];
    for (int i = 0; i < GK_PART; i += 8) {
        store_bytes(sizes + i, load_bytes(values + i));
        store_bytes(sizes + GK_PART + i, (u8x32)add_neighbours((f32x8)load_bytes(values + i)));
    }
    return largest_size(sizes, GK_COUNT(sizes));
}

static void prepare_fine(const float *values, bool paired, gk_byte_span *span) {
    for (int part = 0; part < GK_PARTS; part++) {
        const float *from = values + part * GK_PART;
        span->fine.scales[part] =
            (paired ? largest_with_pairs(from) : largest_size(from, GK_PART)) / (float)LARGEST_BYTE;
    }
    for (int part = 0; part < GK_PARTS; part++)
        round_to_bytes(values + part * GK_PART, GK_PART, span->fine.scales[part], span->values + part * GK_PART);

    i16x16 pairs = sum_parts(span->values, sum_of_pair);
    if (paired) {
        i32x8 twice = add_lanes(sum_parts(span->values, loss_of_pair));
        i16x16 losses = (i16x16)((twice + (1 << GK_PAIR_SHIFT)) >> (GK_PAIR_SHIFT + 1));
        store_bytes(span->starts, (u8x32)(losses - pairs * (128 >> GK_PAIR_SHIFT)));
    } else {
        store_bytes(span->starts, starts_of(pairs));
    }
    store_bytes(span->fine.sums, (u8x32)(to_floats(add_lanes(pairs)) * (f32x8)load_bytes(span->fine.scales)));
}

/* The scale is the least at which a span's sum still fits in 32 bits, whatever the weights. */
static void prepare_wide(const float *restrict values, gk_wide_span *restrict span) {
    enum { LARGEST_SUM = INT32_MAX / GK_WIDE_WEIGHT - GK_SPAN };
    vf sizes = vf_zero();
    for (int i = 0; i < GK_SPAN; i += VF_LANES)
        sizes += vf_abs(vf_load(values + i)) * (1.0F / LARGEST_SUM);
    span->scale = vf_sum(sizes);
    float least = largest_size(values, GK_SPAN) / GK_WIDE_VALUE;
    span->scale = least > span->scale ? least : span->scale;

    float inverse = inverse_of(span->scale);
    u32x8 cross_terms = {0};
    for (int part = 0; part < GK_PARTS; part++, values += GK_PART) {
        for (size_t i = 0; i < GK_PART / 2; i++) {
            span->values[part][0][i] = (int16_t)nearest(values[2 * i] * inverse);
            span->values[part][1][i] = (int16_t)nearest(values[2 * i + 1] * inverse);
        }
        cross_terms +=
            (u32x8)dot_pairs((i16x16)load_bytes(span->values[part][0]), (i16x16)load_bytes(span->values[part][1]));
    }
    span->start = 0;
    for (int i = 0; i < 8; i++)
        span->start -= cross_terms[i];
}

static void prepare_bf16(const float *restrict values, size_t cols, uint16_t *restrict halves) {
    for (size_t i = 0; i < cols; i++) {
        uint32_t bits = load_u32(values + i);
        bool is_nan = (bits & INT32_MAX) > 0x7f800000;
        halves[i] = (uint16_t)((is_nan ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1)) >> 16);
    }
}

static void prepare_spans(gk_input_form form, const float *values, size_t cols, void *input) {
    float padded[GK_SPAN];
    for (size_t span = 0; span * GK_SPAN < cols; span++) {
        const float *from = values + span * GK_SPAN;
        size_t left = cols - span * GK_SPAN;
        if (left < GK_SPAN) {
            memset(padded + left, 0, (GK_SPAN - left) * sizeof(float));
            from = memcpy(padded, from, left * sizeof(float));
        }
        if (form == GK_FORM_WIDE)
            prepare_wide(from, (gk_wide_span *)input + span);
        else if (form == GK_FORM_FINE || form == GK_FORM_PAIRED)
            prepare_fine(from, VI_SHORT_SUMS && form == GK_FORM_PAIRED, (gk_byte_span *)input + span);
        else
            prepare_coarse(from, VI_SHORT_SUMS && form == GK_FORM_CAPPED, (gk_byte_span *)input + span);
    }
}

static void prepare(gk_input_form form, const float *values, size_t cols, void *input) {
    size_t padding = gk_round_up(cols, GK_PART) - cols;
    if (form == GK_FORM_FLOAT) {
        memcpy(input, values, cols * sizeof(float));
        memset((float *)input + cols, 0, padding * sizeof(float));
    } else if (form == GK_FORM_BF16) {
        prepare_bf16(values, cols, input);
        memset((uint16_t *)input + cols, 0, padding * sizeof(uint16_t));
    } else {
        prepare_spans(form, values, cols, input);
    }
}

const gk_input_table GK_PER_ISA(gk_inputs) = {prepare};
