/* The K and ternary types: blocks of 256 values in planes of bits. Each comment gives a block's fields in order. */
#ifndef GK_KERNEL_SIMD_UNPACK_K_H
#define GK_KERNEL_SIMD_UNPACK_K_H

#include "kernel/simd/unpack.h"

/* Each 32 bytes hold 2 bits of four parts. */
GK_INLINE u8x32 two_bit_plane(const uint8_t *plane, int part, int to) {
    return bit_field(load_bytes(plane + 32 * (part / 4)), 2 * (part % 4), 2, to);
}

/* Each 32 bytes hold 4 bits of two parts. */
GK_INLINE u8x32 four_bit_plane(const uint8_t *plane, int part) {
    return bit_field(load_bytes(plane + 32 * (part / 2)), 4 * (part % 2), 4, 0);
}

/* 16 bytes with a scale in the low nibble and a minimum in the high, 2-bit plane, F16 factors of both */
static const weight_format q2_k = {84, .coarse = true, .halves = true, .mins = true, .largest = 3};

GK_INLINE void q2_k_head(const uint8_t *span, WHOLE_SPAN, span_head *head) {
    u16x16 both = pick_halves(load_twice(span));
    head->steps = (i16x16)(both & 15);
    head->min_steps = (i16x16)(both >> 12);
    head->factor = f32x8_set_f16(span + 80);
    head->min_factor = f32x8_set_f16(span + 82);
}

GK_INLINE u8x32 q2_k_codes(const uint8_t *span, int part, UNUSED_HEAD) {
    return two_bit_plane(span + 16, part, 0);
}

/* Plane of third bits, 2-bit plane, 8 bytes of the scales' low nibbles, 4 of their top 2 bits, F16 factor */
static const weight_format q3_k = {110, .coarse = true, .halves = true, .zero = 4, .largest = 4};

GK_INLINE void q3_k_head(const uint8_t *span, WHOLE_SPAN, span_head *head) {
    u8x32 bytes = load_twice(span + 94);
    u16x16 low = shift_up(pick_bytes(bytes, 0x24682468, 0x35793579), 0x44440000, 0x44440000) >> 12;
    u16x16 high = shift_up(pick_bytes(bytes, 0xacacacac, 0xbdbdbdbd), 0x66442200, 0x66442200) >> 10 & 0x30;
    head->steps = (i16x16)(low | high) - 32;
    head->factor = f32x8_set_f16(span + 108);
}

GK_INLINE u8x32 q3_k_codes(const uint8_t *span, int part, UNUSED_HEAD) {
    return two_bit_plane(span + 32, part, 0) | bit_field(load_bytes(span), part, 1, 2);
}

/* F16 factors of the scales and the minimums, 12 bytes of both at 6 bits each, 4-bit plane */
static const weight_format q4_k = {144, .coarse = true, .mins = true, .largest = 15};

GK_INLINE void q4_k_head(const uint8_t *span, WHOLE_SPAN, span_head *head) {
    /* The first four of each kind are the low bits of a byte. The rest are a nibble under that byte's top bits. */
    const uint32_t six = 0x3f3f3f3f, four = 0x0f0f0f0f, top = 0x30303030;
    uint32_t scales = load_u32(span + 4), mins = load_u32(span + 8), nibbles = load_u32(span + 12);
    uint64_t all_scales = (scales & six) | (uint64_t)((nibbles & four) | (scales >> 2 & top)) << 32;
    uint64_t all_mins = (mins & six) | (uint64_t)((nibbles >> 4 & four) | (mins >> 2 & top)) << 32;
    head->steps = widen_half(repeat_quad(all_scales), 0);
    head->min_steps = widen_half(repeat_quad(all_mins), 0);
    head->factor = f32x8_set_f16(span);
    head->min_factor = f32x8_set_f16(span + 2);
}

GK_INLINE u8x32 q4_k_codes(const uint8_t *span, int part, UNUSED_HEAD) {
    return four_bit_plane(span + 16, part);
}

/* As Q4_K, with a plane of fifth bits before the 4-bit plane */
static const weight_format q5_k = {176, .coarse = true, .mins = true, .largest = 31};

GK_INLINE void q5_k_head(const uint8_t *span, int parts, span_head *head) {
    q4_k_head(span, parts, head);
}

GK_INLINE u8x32 q5_k_codes(const uint8_t *span, int part, UNUSED_HEAD) {
    return four_bit_plane(span + 48, part) | bit_field(load_bytes(span + 16), part, 1, 4);
}

/* 128 bytes in which each 64 hold the nibbles of four parts, 2-bit plane, 16 signed scales, F16 factor */
static const weight_format q6_k = {210, .coarse = true, .halves = true, .zero = 32, .largest = 32};

GK_INLINE void q6_k_head(const uint8_t *span, WHOLE_SPAN, span_head *head) {
    head->steps = (i16x16)pick_halves(load_twice(span + 192)) >> 8;
    head->factor = f32x8_set_f16(span + 208);
}

GK_INLINE u8x32 q6_k_codes(const uint8_t *span, int part, UNUSED_HEAD) {
    u8x32 nibbles = load_bytes(span + 64 * (part / 4) + 32 * (part % 2));
    return bit_field(nibbles, 2 * (part & 2), 4, 0) | two_bit_plane(span + 128, part, 4);
}

/* Digits of base 3, as fractions of 256: 32 bytes of five digits, 16 bytes of five, 4 bytes of four; F16 scale */
static const weight_format tq1_0 = {54, .coarse = true, .zero = 1, .largest = 1};

GK_INLINE void tq1_0_head(const uint8_t *span, WHOLE_SPAN, span_head *head) {
    head->steps = (i16x16){0} + 1;
    head->factor = f32x8_set_f16(span + 52);
}

/* A power of 3 brings a digit to the top of its byte, and one more 3 carries it out. */
GK_INLINE u8x32 ternary_digits(u8x32 bytes, u16x16 powers) {
    u16x16 even = ((u16x16)bytes * powers & 0xff) * 3 >> 8, odd = (((u16x16)bytes >> 8) * powers & 0xff) * 3 & 0x300;
    return (u8x32)(even | odd);
}

GK_INLINE u8x32 tq1_0_codes(const uint8_t *span, int part, UNUSED_HEAD) {
    static const uint16_t powers[] = {1, 3, 9, 27, 81, 1, 9};
    if (part < 5)
        return ternary_digits(load_bytes(span), (u16x16){0} + powers[part]);
    if (part < 7)
        return ternary_digits(load_twice(span + 32),
                              powers[part] * (u16x16){1, 1, 1, 1, 1, 1, 1, 1, 3, 3, 3, 3, 3, 3, 3, 3});
    uint64_t last = load_u32(span + 48) * 0x100000001U;
    return ternary_digits(load_quads(span + 32, span + 40, &last, &last),
                          (u16x16){81, 81, 81, 81, 81, 81, 81, 81, 1, 1, 3, 3, 9, 9, 27, 27});
}

/* 2-bit plane, F16 scale */
static const weight_format tq2_0 = {66, .coarse = true, .zero = 1, .largest = 2};

GK_INLINE void tq2_0_head(const uint8_t *span, WHOLE_SPAN, span_head *head) {
    head->steps = (i16x16){0} + 1;
    head->factor = f32x8_set_f16(span + 64);
}

GK_INLINE u8x32 tq2_0_codes(const uint8_t *span, int part, UNUSED_HEAD) {
    return two_bit_plane(span, part, 0);
}

#endif
