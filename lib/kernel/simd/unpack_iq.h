/* The IQ types: blocks of 256 values, most as indices into grids. Each comment gives a block's fields in order. */
#ifndef GK_KERNEL_SIMD_UNPACK_IQ_H
#define GK_KERNEL_SIMD_UNPACK_IQ_H

#include "kernel/grids.h"
#include "kernel/simd/unpack_small.h"

enum { GRID_ZERO = 64, NOTED_SIGNS = 0, NOTED_INDICES = 64 };

/* Where 7 signs are stored, the eighth makes the number of negative values even. */
GK_INLINE u8x32 add_eighth_signs(u8x32 sevens) {
    static const uint8_t odd[16] = {0, 128, 128, 0, 128, 0, 0, 128, 128, 0, 0, 128, 0, 128, 128, 0};
    return sevens | look_up(load_twice(odd), (sevens ^ (u8x32)((u16x16)sevens >> 4)) & 15);
}

/* Words of four times 7 signs under a 4-bit scale, to words of 32 signs. */
GK_INLINE u8x32 signs_of_words(u32x8 words) {
    u32x8 apart = (words & 0x3fff) | (words << 2 & 0x3fff0000);
    return add_eighth_signs((u8x32)((apart & 0x007f007f) | (apart << 1 & 0x7f007f00)));
}

/* A stored scale n stands for 2n + 1 steps. */
GK_INLINE i16x16 odd_steps(u16x16 stored) {
    return (i16x16)(stored + stored + 1);
}

/* A nibble for each half, in turn. */
GK_INLINE i16x16 steps_of_halves(const uint8_t *from) {
    return odd_steps(shift_up(pick_bytes(repeat_quad(load_u64(from)), 0x01234567, 0x01234567), 0x44444444, 0) >> 12);
}

/* A nibble for each part, in turn. */
GK_INLINE u16x16 nibbles_of_parts(const uint8_t *from) {
    return shift_up(pick_bytes(repeat_quad(load_u32(from)), 0x00112233, 0x00112233), 0x40404040, 0x40404040) >> 12;
}

GK_INLINE unsigned noted_index(const span_head *head, int i) {
    return load_u16(head->notes + NOTED_INDICES + 2 * i);
}

GK_INLINE u8x32 noted_points(const uint64_t *grid, const span_head *head, int part) {
    return load_quads(grid + noted_index(head, 4 * part), grid + noted_index(head, 4 * part + 1),
                      grid + noted_index(head, 4 * part + 2), grid + noted_index(head, 4 * part + 3));
}

/* Notes 16 indices, from a byte each and the bits that go above it. */
GK_INLINE void note_indices(span_head *head, int sixteen, const uint8_t *low_bytes, u16x16 high_bits) {
    u16x16 low = (u16x16)widen_half(load_twice(low_bytes + 16 * sixteen), 0) & 0xff;
    write_notes(head, NOTED_INDICES + 32 * sixteen, (u8x32)(low | high_bits));
}

/* F16 factor; for each part 4 indices, then a word of signs and scale */
static const weight_format iq2_xxs = {66, .coarse = true, .zero = GRID_ZERO, .largest = 43};

GK_INLINE void iq2_xxs_head(const uint8_t *span, WHOLE_SPAN, span_head *head) {
    u8x32 first = load_quads(span + 2, span + 10, span + 18, span + 26);
    u8x32 second = load_quads(span + 34, span + 42, span + 50, span + 58);
    /* The words of parts 0, 4, 1, 5, 2, 6, 3, 7. */
    u32x8 words = (u32x8)((u64x4)first >> 32 | ((u64x4)second & 0xffffffff00000000));
    write_notes(head, NOTED_SIGNS, signs_of_words(words));
    write_notes(head, 32, (u8x32)words);
    u16x16 early = pick_bytes(load_twice(head->notes + 32), 0x3b007f00, 0x3b007f00);
    u16x16 late = pick_bytes(load_twice(head->notes + 48), 0x003b007f, 0x003b007f);
    head->steps = odd_steps((u16x16)(((u64x4)early & 0xffffffff) | ((u64x4)late & 0xffffffff00000000)) >> 12);
    head->factor = f32x8_set_f16(span) * 0.125F;
}

GK_INLINE u8x32 iq2_xxs_codes(const uint8_t *span, int part, const span_head *head) {
    const uint8_t *index = span + 2 + 8 * part;
    const uint64_t *grid = gk_grid_iq2_xxs;
    u8x32 sizes = load_quads(grid + index[0], grid + index[1], grid + index[2], grid + index[3]);
    return negate_by_bits(head->notes + NOTED_SIGNS + 8 * (part % 4) + 4 * (part / 4), sizes, GRID_ZERO);
}

/* F16 factor, 32 words of 7 signs over a 9-bit index, nibbles of scale */
static const weight_format iq2_xs = {74, .coarse = true, .halves = true, .zero = GRID_ZERO, .largest = 43};

GK_INLINE void iq2_xs_head(const uint8_t *span, WHOLE_SPAN, span_head *head) {
    u16x16 first = (u16x16)load_bytes(span + 2), second = (u16x16)load_bytes(span + 34);
    write_notes(head, NOTED_INDICES, (u8x32)(first & 511));
    write_notes(head, NOTED_INDICES + 32, (u8x32)(second & 511));
    /* The signs of parts 0, 4, 1, 5, 2, 6, 3, 7. */
    u8x32 mixed = (u8x32)(first >> 9 | (second >> 1 & 0x7f00));
    static const uint8_t order[16] = {0, 2, 4, 6, 1, 3, 5, 7, 8, 10, 12, 14, 9, 11, 13, 15};
    write_notes(head, NOTED_SIGNS, add_eighth_signs(look_up(mixed, load_twice(order))));
    head->steps = steps_of_halves(span + 66);
    head->factor = f32x8_set_f16(span) * 0.125F;
}

GK_INLINE u8x32 iq2_xs_codes(const uint8_t *span, int part, const span_head *head) {
    (void)span;
    const uint8_t *signs = head->notes + NOTED_SIGNS + 8 * (part % 4) + 4 * (part / 4);
    return negate_by_bits(signs, noted_points(gk_grid_iq2_xs, head, part), GRID_ZERO);
}

/* F16 factor, 32 low bytes of indices, 32 bytes of signs, 2 more bits for each index, nibbles of scale */
static const weight_format iq2_s = {82, .coarse = true, .halves = true, .zero = GRID_ZERO, .largest = 43};

GK_INLINE void iq2_s_head(const uint8_t *span, WHOLE_SPAN, span_head *head) {
    GK_UNROLL
    for (int i = 0; i < 2; i++) {
        u16x16 high = pick_bytes(repeat_quad(load_u32(span + 66 + 4 * i)), 0x00001111, 0x22223333);
        note_indices(head, i, span + 2, shift_up(high, 0x86428642, 0x86428642) & 0x300);
    }
    head->steps = steps_of_halves(span + 74);
    head->factor = f32x8_set_f16(span) * 0.125F;
}

GK_INLINE u8x32 iq2_s_codes(const uint8_t *span, int part, const span_head *head) {
    return negate_by_bits(span + 34 + 4 * part, noted_points(gk_grid_iq2_s, head, part), GRID_ZERO);
}

/* F16 factor, 64 indices, for each part a word of signs and scale */
static const weight_format iq3_xxs = {98, .coarse = true, .zero = GRID_ZERO, .largest = 62};

GK_INLINE void iq3_xxs_head(const uint8_t *span, WHOLE_SPAN, span_head *head) {
    write_notes(head, NOTED_SIGNS, signs_of_words((u32x8)load_bytes(span + 66)));
    u16x16 early = pick_bytes(load_twice(span + 66), 0x37bf0000, 0x37bf0000);
    u16x16 late = pick_bytes(load_twice(span + 82), 0x000037bf, 0x000037bf);
    const u64x4 is_early = {UINT64_MAX, 0, UINT64_MAX, 0};
    head->steps = odd_steps((u16x16)(((u64x4)early & is_early) | ((u64x4)late & ~is_early)) >> 12);
    head->factor = f32x8_set_f16(span) * 0.25F;
}

GK_INLINE u8x32 iq3_xxs_codes(const uint8_t *span, int part, const span_head *head) {
    unsigned index[8];
    GK_UNROLL
    for (int i = 0; i < 8; i++)
        index[i] = span[2 + 8 * part + i];
    return negate_by_bits(head->notes + NOTED_SIGNS + 4 * part, load_words(gk_grid_iq3_xxs, index), GRID_ZERO);
}

/* F16 factor, 64 low bytes of indices, a ninth bit for each, 32 bytes of signs, nibbles of scale */
static const weight_format iq3_s = {110, .coarse = true, .zero = GRID_ZERO, .largest = 15};

GK_INLINE void iq3_s_head(const uint8_t *span, WHOLE_SPAN, span_head *head) {
    GK_UNROLL
    for (int i = 0; i < 4; i++) {
        u16x16 high = (u16x16){0} + load_u16(span + 66 + 2 * i);
        high = pick_bytes((u8x32)high, 0, 0x11111111);
        note_indices(head, i, span + 2, shift_up(high, 0x87654321, 0x87654321) & 0x100);
    }
    head->steps = odd_steps(nibbles_of_parts(span + 106));
    head->factor = f32x8_set_f16(span);
}

GK_INLINE u8x32 iq3_s_codes(const uint8_t *span, int part, const span_head *head) {
    unsigned index[8];
    GK_UNROLL
    for (int i = 0; i < 8; i++)
        index[i] = noted_index(head, 8 * part + i);
    return negate_by_bits(span + 74 + 4 * part, load_words(gk_grid_iq3_s, index), GRID_ZERO);
}

/* The 1-bit types move a point of -1, 0 and 1 up or down by an eighth. The grid holds 8 * (point + 1), so that 9 is the
 * code of 0 once 2 is added for "up". */
enum { NOTED_SHIFTS = 0 };

/* F16 factor, 32 low bytes of indices; for each part 16 bits: 3 more for each index, 3 of scale, 1 for "down" */
static const weight_format iq1_s = {50, .coarse = true, .zero = 9, .largest = 9};

GK_INLINE void iq1_s_head(const uint8_t *span, WHOLE_SPAN, span_head *head) {
    u16x16 words = (u16x16)load_twice(span + 34);
    GK_UNROLL
    for (int i = 0; i < 2; i++) {
        u64x4 places = (u64x4){0, 1, 2, 3} * 0x0202020202020202 + 0x0100010001000100 + i * 0x0808080808080808U;
        u16x16 high = shift_up((u16x16)look_up((u8x32)words, (u8x32)places), 0xda74da74, 0xda74da74) >> 5 & 0x700;
        note_indices(head, i, span + 2, high);
    }
    write_notes(head, NOTED_SHIFTS, (u8x32)(~(u16x16)((i16x16)words >> 15) & 0x202));
    head->steps = odd_steps(words >> 12 & 7);
    head->factor = f32x8_set_f16(span) * 0.125F;
}

GK_INLINE u8x32 iq1_s_codes(const uint8_t *span, int part, const span_head *head) {
    (void)span;
    return noted_points(gk_grid_iq1, head, part) + head->notes[NOTED_SHIFTS + 2 * part];
}

/* 32 low bytes of indices; for each a nibble of 3 more bits and "down"; four words of 16 bits, each with four 3-bit
 * scales under a nibble of the F16 factor */
static const weight_format iq1_m = {56, .coarse = true, .halves = true, .zero = 9, .largest = 9};

GK_INLINE void iq1_m_head(const uint8_t *span, WHOLE_SPAN, span_head *head) {
    GK_UNROLL
    for (int i = 0; i < 2; i++) {
        u16x16 bytes = pick_bytes(repeat_quad(load_u64(span + 32 + 8 * i)), 0x00112233, 0x44556677);
        u16x16 nibbles = shift_up(bytes, 0x84848484, 0x84848484);
        note_indices(head, i, span, nibbles & 0x700);
        write_notes(head, NOTED_SHIFTS + 32 * i, (u8x32)(~nibbles >> 10 & 2));
    }
    uint64_t words = load_u64(span + 48);
    u8x32 places = (u8x32)(u64x4){0x0302030201000100, 0x0706070605040504, 0x0302030201000100, 0x0706070605040504};
    head->steps = odd_steps(shift_up((u16x16)look_up(repeat_quad(words), places), 0xd7d7d7d7, 0xa4a4a4a4) >> 13);
    uint16_t factor = (words >> 12 & 0xf) | (words >> 24 & 0xf0) | (words >> 36 & 0xf00) | (words >> 48 & 0xf000);
    head->factor = f32x8_set_f16(&factor) * 0.125F;
}

GK_INLINE u8x32 iq1_m_codes(const uint8_t *span, int part, const span_head *head) {
    (void)span;
    u8x32 shifts = repeat_quad(load_u64(head->notes + NOTED_SHIFTS + 8 * part));
    return noted_points(gk_grid_iq1, head, part) + (u8x32)pick_bytes(shifts, 0x00002222, 0x44446666);
}

/* F16 factor, the top 2 bits of each scale, their low nibbles, for each part 16 bytes of IQ4_NL's nibbles */
static const weight_format iq4_xs = {136, .coarse = true, .largest = SIGNED_CODES};

GK_INLINE void iq4_xs_head(const uint8_t *span, WHOLE_SPAN, span_head *head) {
    u16x16 high = shift_up((u16x16){0} + load_u16(span + 2), 0xeca86420, 0xeca86420) >> 10 & 0x30;
    head->steps = (i16x16)(nibbles_of_parts(span + 4) | high) - 32;
    head->factor = f32x8_set_f16(span);
}

GK_INLINE u8x32 iq4_xs_codes(const uint8_t *span, int part, UNUSED_HEAD) {
    return uneven_levels(load_nibbles(span + 8 + 16 * part));
}

#endif
