/* What a weight type supplies: a description, and two functions that unpack a span of its blocks.
 *
 *   weight = scale * (code - zero) + minimum
 *
 * NAME_head(span, parts, head) reads the scales of the span's first `parts` parts.
 * NAME_codes(span, part, head) gives the 32 codes of one part. */
#ifndef GK_KERNEL_SIMD_UNPACK_H
#define GK_KERNEL_SIMD_UNPACK_H

#include "kernel/simd/ints.h"
#include "kernel/spans.h"

typedef struct {
    uint16_t span_bytes;
    bool coarse;     /* blocks are whole spans, with integer scales under a float factor */
    bool halves;     /* each half of a part has its own scale */
    bool mins;       /* there are minimums */
    uint8_t zero;    /* the code of 0 */
    uint8_t largest; /* the greatest size of code - zero; SIGNED_CODES for codes that are any signed byte */
} weight_format;

enum { SIGNED_CODES = 128 };

typedef struct {
    /* Coarse types: scale = factor * steps, minimum = -min_factor * min_steps. One entry for each half. */
    i16x16 steps, min_steps;
    f32x8 factor, min_factor; /* the same in every lane */
    /* The others: one entry for each part. scales[1] is for second halves that have their own. */
    f32x8 scales[2], mins;
    /* Whatever the type's codes need that is cheaper to work out for the whole span. */
    uint8_t notes[192];
} span_head;

typedef void head_reader(const uint8_t *span, int parts, span_head *head);
typedef u8x32 code_reader(const uint8_t *span, int part, const span_head *head);
#define UNUSED_HEAD const span_head *head __attribute__((unused))
#define WHOLE_SPAN int parts __attribute__((unused))

typedef struct {
    weight_format format;
    head_reader *head;
    code_reader *codes;
} weight_type;

/* With 16-bit sums, codes that fill a byte leave no room. A coarse type makes room with paired input, whose scale for
 * each part more than makes up for that. The others already have such scales, and are multiplied as 16-bit values. */
GK_INLINE bool is_paired(weight_format format) {
    return format.largest == SIGNED_CODES && VI_SHORT_SUMS && format.coarse;
}

GK_INLINE bool is_wide(weight_format format) {
    return format.largest == SIGNED_CODES && (VI_SHORT_SUMS || format.halves) && !format.coarse;
}

GK_INLINE bool has_coarse_input(weight_format format) {
    return format.coarse && !is_paired(format);
}

GK_INLINE f32x8 float_scales(weight_format format, const span_head *head, int half) {
    half = format.halves ? half : 0;
    return format.coarse ? head->factor * to_floats(widen_shorts(head->steps, half)) : head->scales[half];
}

/* Unrolled for a whole span, where the shifts and addresses of each part are then constants. */
#define FOR_EACH_PART(part, parts, ...)                                                                                \
    do {                                                                                                               \
        if (FULL_SPEED && __builtin_constant_p(parts)) {                                                               \
            GK_UNROLL for (int part = 0; (part) < GK_PARTS; (part)++) __VA_ARGS__                                      \
        } else {                                                                                                       \
            _Pragma("GCC unroll 1") for (int part = 0; (part) < (parts); (part)++) __VA_ARGS__                         \
        }                                                                                                              \
    } while (0)

/* The baseline is for CPUs that few people run models on: its kernels are kept short. */
#ifdef GK_SIMD_BASELINE
#define FULL_SPEED false
#else
#define FULL_SPEED true
#endif

/* Makes the notes be read back from memory, which is cheaper than picking them out of a register one by one. */
GK_INLINE void write_notes(span_head *head, int at, u8x32 notes) {
    store_bytes(head->notes + at, notes);
    __asm__("" : "+m"(*(uint8_t(*)[32])(head->notes + at)));
}

GK_INLINE u8x32 repeat_quad(uint64_t bytes) {
    return (u8x32)((u64x4){0} + bytes);
}

#define PICK_TWO(order, i) (((order) >> (28 - 4 * (i)) & 15) * 0x101)
#define PICK_EIGHT(order)                                                                                              \
    PICK_TWO(order, 0), PICK_TWO(order, 1), PICK_TWO(order, 2), PICK_TWO(order, 3), PICK_TWO(order, 4),                \
        PICK_TWO(order, 5), PICK_TWO(order, 6), PICK_TWO(order, 7)

/* Eight bytes from each half of x, each twice over in 16 bits. The hex digits of an order are the bytes' places. */
GK_INLINE u16x16 pick_bytes(u8x32 x, uint32_t first_order, uint32_t second_order) {
    return (u16x16)look_up(x, (u8x32)(u16x16){PICK_EIGHT(first_order), PICK_EIGHT(second_order)});
}

/* 16 bytes in both halves of x, one for each half of a span in turn, in the order of `steps`. */
GK_INLINE u16x16 pick_halves(u8x32 x) {
    return pick_bytes(x, 0x02468ace, 0x13579bdf);
}

/* Moves each 16-bit value up by its own number of bits, given as the hex digits of an order. */
#define POWER(order, i) (1 << ((order) >> (28 - 4 * (i)) & 15))
#define POWERS(order)                                                                                                  \
    POWER(order, 0), POWER(order, 1), POWER(order, 2), POWER(order, 3), POWER(order, 4), POWER(order, 5),              \
        POWER(order, 6), POWER(order, 7)

GK_INLINE u16x16 shift_up(u16x16 x, uint32_t first_order, uint32_t second_order) {
    return x * (u16x16){POWERS(first_order), POWERS(second_order)};
}

#endif
