/* Vectors of integers, in two widths. Blocks are unpacked 32 bytes at a time on every instruction set, because that is
 * how the formats are laid out. Tiles are multiplied at the native width, `vi`. The compiler's operators work on both.
 */
#ifndef GK_KERNEL_SIMD_INTS_H
#define GK_KERNEL_SIMD_INTS_H

#include "kernel/simd/floats.h"

typedef uint16_t u16x8 __attribute__((vector_size(16)));
typedef uint8_t u8x32 __attribute__((vector_size(32)));
typedef int16_t i16x16 __attribute__((vector_size(32)));
typedef uint16_t u16x16 __attribute__((vector_size(32)));
typedef int32_t i32x8 __attribute__((vector_size(32)));
typedef uint32_t u32x8 __attribute__((vector_size(32)));
typedef uint64_t u64x4 __attribute__((vector_size(32)));
typedef float f32x8 __attribute__((vector_size(32)));
typedef vf_bits vi;
typedef uint8_t vi_bytes __attribute__((vector_size(sizeof(vi))));
typedef uint16_t vi_shorts __attribute__((vector_size(sizeof(vi))));
typedef uint32_t vi_words __attribute__((vector_size(sizeof(vi))));

/* Beside this number a float's last bit is worth 1, so the low bits of a sum with it are the nearest integer. */
#define GK_ROUNDER 0x1.8p23F

#define EACH_TOKEN GK_UNROLL for (int t = 0; t < tokens; t++)

#define GK_DEFINE_LOAD(type, name)                                                                                     \
    GK_INLINE type name(const void *from) {                                                                            \
        type x;                                                                                                        \
        memcpy(&x, from, sizeof x);                                                                                    \
        return x;                                                                                                      \
    }
GK_DEFINE_LOAD(uint16_t, load_u16)
GK_DEFINE_LOAD(uint32_t, load_u32)
GK_DEFINE_LOAD(uint64_t, load_u64)

GK_INLINE f32x8 to_floats(i32x8 x) {
    return __builtin_convertvector(x, f32x8);
}

GK_INLINE vi vi_shift_up(vi x, vi bits) {
    return (vi)((vi_words)x << (vi_words)bits);
}

/* The low 16 bits of each word, in both of its halves. */
GK_INLINE vi vi_repeat_low(vi x) {
    return (vi)((vi_words)x << 16 | ((vi_words)x & 0xffff));
}

/* From each byte: `width` bits that start at bit `from`, moved to bit `to`. */
GK_INLINE u8x32 bit_field(u8x32 x, int from, int width, int to) {
    u16x16 moved = from >= to ? (u16x16)x >> (from - to) : (u16x16)x << (to - from);
    return (u8x32)moved & (uint8_t)(((1 << width) - 1) << to);
}

/* Each of these headers gives, on 32 bytes, which are two halves of 16:
 *   load_bytes(from), store_bytes(to, x)
 *   load_twice(from)                 16 bytes, in both halves
 *   load_nibbles(from)               the low nibbles of 16 bytes, then their high nibbles
 *   load_quads(a, b, c, d)           8 bytes from each
 *   load_words(table, index)         the 8 words that 8 indices choose
 *   look_up(table, index)            each half chooses from its own half of the table
 *   where_bits(from, x)              byte i of x where bit i of a 32-bit word is set, else 0
 *   negate_by_bits(from, x, zero)    zero - x where the bit is set, else zero + x
 *   widen_half(x, half)              16 signed bytes to 16 bits
 *   widen_shorts(x, half)            8 signed 16-bit values to 32 bits
 *   dot_pairs(a, b)                  16-bit products, summed in twos
 *   dot_bytes(codes, values, is_signed)
 *                                    byte products, summed in fours; values are above -128, unsigned codes below 128
 *   add_scaled_dot(sum, ..., scales, i)
 *                                    sum + the same, times entry i of each half of `scales`
 *   f32x8_set(x), f32x8_set_f16(from), f32x8_fma(a, b, c), f32x8_sum(x)
 *   f32x8_from_f16(x), widen_unsigned(x)   8 values of 16 bits to 32
 * and at the native width:
 *   vi_set(from)                     4 bytes, in every lane
 *   vi_load(from)                    an aligned vector, loaded once however often it is used
 *   vi_scale_shorts(a, b)            a * b / 2^15 in 16-bit lanes, rounded
 *   vi_add_pairs(sum, a, b)          sum + dot_pairs(a, b), wrapping
 *   vi_add_bytes(sum, codes, values) sum + byte products. A centred code is stored plus VI_CODE_BIAS. With
 *                                    VI_SHORT_SUMS the sums are pairs in wrapping 16-bit lanes, else fours in 32 bits.
 *   vi_add_shifted_bytes(..., shift) only with VI_SHORT_SUMS: the same, with each pair shifted down
 *   vi_add_sums(a, b)                adds two such sums
 *   vf_add_bf16_pairs(sum, a, b)     only with VF_BF16_PAIRS
 *   vf_from_low_f16(x)               the F16 value in the low half of each word
 *   vi_transpose(from, stride, to)   4 words from each of VF_LANES rows: to[i] gets word i of every row */
#if defined(GK_SIMD_AVX512) || defined(GK_SIMD_AVX2)
#include "kernel/simd/ints_x86.h"
#else
#include "kernel/simd/ints_plain.h"
#endif

#endif
