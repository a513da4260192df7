/* Types whose blocks are shorter than a span, and have float scales. Each comment gives a block's fields in order. */
#ifndef GK_KERNEL_SIMD_UNPACK_SMALL_H
#define GK_KERNEL_SIMD_UNPACK_SMALL_H

#include "kernel/simd/unpack.h"

/* The 16 bits at `first` in the block of each part, and 0 for the parts that a short span lacks. Each part of a block
 * looks `step` bytes further on. */
GK_INLINE u16x8 gather(const uint8_t *first, int block_bytes, int block_parts, int step, int parts) {
    u16x8 fields = {0};
    GK_UNROLL
    for (int part = 0; part < GK_PARTS; part++)
        if (part < parts)
            fields[part] = load_u16(first + part / block_parts * block_bytes + part % block_parts * step);
    return fields;
}

GK_INLINE f32x8 gather_f16(const uint8_t *first, int block_bytes, int block_parts, int parts) {
    return f32x8_from_f16(gather(first, block_bytes, block_parts, 0, parts));
}

GK_INLINE u32x8 gather_bytes(const uint8_t *first, int block_bytes, int block_parts, int step, int parts) {
    return widen_unsigned(gather(first, block_bytes, block_parts, step, parts) & 0xff);
}

/* F16 scale, 16 bytes of nibbles */
static const weight_format q4_0 = {8 * 18, .zero = 8, .largest = 8};

GK_INLINE void q4_0_head(const uint8_t *span, int parts, span_head *head) {
    head->scales[0] = gather_f16(span, 18, 1, parts);
}

GK_INLINE u8x32 q4_0_codes(const uint8_t *span, int part, UNUSED_HEAD) {
    return load_nibbles(span + 18 * part + 2);
}

/* F16 scale, F16 minimum, 16 bytes of nibbles */
static const weight_format q4_1 = {8 * 20, .mins = true, .largest = 15};

GK_INLINE void q4_1_head(const uint8_t *span, int parts, span_head *head) {
    head->scales[0] = gather_f16(span, 20, 1, parts);
    head->mins = gather_f16(span + 2, 20, 1, parts);
}

GK_INLINE u8x32 q4_1_codes(const uint8_t *span, int part, UNUSED_HEAD) {
    return load_nibbles(span + 20 * part + 4);
}

/* 32 fifth bits, then 16 bytes of nibbles */
GK_INLINE u8x32 five_bit_codes(const uint8_t *from) {
    return load_nibbles(from + 4) | where_bits(from, (u8x32){0} + 16);
}

/* F16 scale, five-bit codes */
static const weight_format q5_0 = {8 * 22, .zero = 16, .largest = 16};

GK_INLINE void q5_0_head(const uint8_t *span, int parts, span_head *head) {
    head->scales[0] = gather_f16(span, 22, 1, parts);
}

GK_INLINE u8x32 q5_0_codes(const uint8_t *span, int part, UNUSED_HEAD) {
    return five_bit_codes(span + 22 * part + 2);
}

/* F16 scale, F16 minimum, five-bit codes */
static const weight_format q5_1 = {8 * 24, .mins = true, .largest = 31};

GK_INLINE void q5_1_head(const uint8_t *span, int parts, span_head *head) {
    head->scales[0] = gather_f16(span, 24, 1, parts);
    head->mins = gather_f16(span + 2, 24, 1, parts);
}

GK_INLINE u8x32 q5_1_codes(const uint8_t *span, int part, UNUSED_HEAD) {
    return five_bit_codes(span + 24 * part + 4);
}

/* F16 scale, 32 signed bytes */
static const weight_format q8_0 = {8 * 34, .largest = SIGNED_CODES};

GK_INLINE void q8_0_head(const uint8_t *span, int parts, span_head *head) {
    head->scales[0] = gather_f16(span, 34, 1, parts);
}

GK_INLINE u8x32 q8_0_codes(const uint8_t *span, int part, UNUSED_HEAD) {
    return load_bytes(span + 34 * part + 2);
}

/* As Q4_0, with unevenly spaced levels */
static const weight_format iq4_nl = {8 * 18, .largest = SIGNED_CODES};

GK_INLINE u8x32 uneven_levels(u8x32 nibbles) {
    static const int8_t levels[16] = {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};
    return look_up(load_twice(levels), nibbles);
}

GK_INLINE void iq4_nl_head(const uint8_t *span, int parts, span_head *head) {
    q4_0_head(span, parts, head);
}

GK_INLINE u8x32 iq4_nl_codes(const uint8_t *span, int part, const span_head *head) {
    return uneven_levels(q4_0_codes(span, part, head));
}

/* Twice the value of each 4-bit float (a sign, 2 bits of exponent, 1 of fraction), times `unit`, plus `zero` */
GK_INLINE u8x32 fp4_levels(u8x32 nibbles, uint8_t unit, uint8_t zero) {
    static const int8_t levels[16] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};
    return look_up(load_twice(levels) * unit + zero, nibbles);
}

/* A byte of exponent, 16 bytes of 4-bit floats */
static const weight_format mxfp4 = {8 * 17, .zero = 12, .largest = 12};

GK_INLINE void mxfp4_head(const uint8_t *span, int parts, span_head *head) {
    /* 2^(exponent - 128), as a product of two powers that are normal floats for every exponent. */
    u32x8 exponents = gather_bytes(span, 17, 1, 0, parts), half = exponents >> 1;
    head->scales[0] = (f32x8)((half + 63) << 23) * (f32x8)((exponents - half + 63) << 23);
    /* An exponent of 0 is not a scale of 0. */
    if (parts < GK_PARTS)
        head->scales[0] = (f32x8)((i32x8)head->scales[0] & ((i32x8){0, 1, 2, 3, 4, 5, 6, 7} - parts) >> 31);
}

GK_INLINE u8x32 mxfp4_codes(const uint8_t *span, int part, UNUSED_HEAD) {
    return fp4_levels(load_nibbles(span + 17 * part + 1), 1, 12);
}

/* 64 values: four 8-bit float scales, then for each 8 bytes of 4-bit floats */
static const weight_format nvfp4 = {4 * 36, .halves = true, .largest = SIGNED_CODES};

GK_INLINE void nvfp4_head(const uint8_t *span, int parts, span_head *head) {
    for (int half = 0; half < 2; half++) {
        /* 4 bits of exponent and 3 of fraction, over 16 because the codes fill a byte. The byte 0x7f stands for 0. */
        i32x8 bytes = (i32x8)gather_bytes(span + half, 36, 2, 2, parts), bits = bytes & 0x7f;
        i32x8 is_small = (bits - 8) >> 31, is_zero = ((bytes ^ 0x7f) - 1) >> 31;
        i32x8 small = (i32x8)(to_floats(bits) * 0x1p-13F), normal = (bits << 20) + (116 << 23);
        head->scales[half] = (f32x8)(((small & is_small) | (normal & ~is_small)) & ~is_zero);
    }
}

GK_INLINE u8x32 nvfp4_codes(const uint8_t *span, int part, UNUSED_HEAD) {
    const uint8_t *from = span + 36 * (part / 2) + 4 + 16 * (part % 2);
    return fp4_levels((u8x32)((u64x4)load_quads(from, from, from + 8, from + 8) >> (u64x4){0, 4, 0, 4}) & 15, 8, 0);
}

/* 128 values: F16 scale, a sign bit for each */
static const weight_format q1_0 = {2 * 18, .zero = 1, .largest = 1};

GK_INLINE void q1_0_head(const uint8_t *span, int parts, span_head *head) {
    head->scales[0] = gather_f16(span, 18, 4, parts);
}

GK_INLINE u8x32 q1_0_codes(const uint8_t *span, int part, UNUSED_HEAD) {
    return where_bits(span + 18 * (part / 4) + 2 + 4 * (part % 4), (u8x32){0} + 2);
}

/* 64 values: F16 scale, 2 bits for each in turn */
static const weight_format q2_0 = {4 * 18, .zero = 1, .largest = 2};

GK_INLINE void q2_0_head(const uint8_t *span, int parts, span_head *head) {
    head->scales[0] = gather_f16(span, 18, 2, parts);
}

GK_INLINE u8x32 q2_0_codes(const uint8_t *span, int part, UNUSED_HEAD) {
    u8x32 bytes = repeat_quad(load_u64(span + 18 * (part / 2) + 2 + 8 * (part % 2)));
    /* Each byte keeps its own field, then those in high nibbles move down. */
    u8x32 fields = (u8x32)pick_bytes(bytes, 0x00112233, 0x44556677) & repeat_quad(0xc0300c03c0300c03);
    static const uint8_t codes[16] = {0, 1, 2, 3, [4] = 1, [8] = 2, [12] = 3};
    return look_up(load_twice(codes), (fields | (u8x32)((u16x16)fields >> 4)) & 15);
}

#endif
