/* The part of ints.h for 16-byte registers: the compiler's own vectors, with a few instructions of NEON and SSE2. */
#ifndef GK_KERNEL_SIMD_INTS_PLAIN_H
#define GK_KERNEL_SIMD_INTS_PLAIN_H

#ifdef __SSE2__
#include <emmintrin.h>
#endif

typedef uint8_t u8x16 __attribute__((vector_size(16)));
typedef int8_t i8x16 __attribute__((vector_size(16)));
typedef int16_t i16x8 __attribute__((vector_size(16)));
typedef uint32_t u32x4 __attribute__((vector_size(16)));
typedef uint64_t u64x2 __attribute__((vector_size(16)));

enum { VI_SHORT_SUMS = false, VI_CODE_BIAS = 0, VF_BF16_PAIRS = false };

typedef union {
    u8x32 whole;
    vi halves[2];
} vector_halves;

#define HALF(x, half) ((vector_halves){(u8x32)(x)}.halves[half])
#define JOIN(low, high) ((vector_halves){.halves = {(vi)(low), (vi)(high)}}.whole)

GK_DEFINE_LOAD(vi, load_16_bytes)

#ifdef GK_SIMD_NEON
GK_INLINE vi vi_add_pairs(vi sum, vi a, vi b) {
    int16x8_t x = (int16x8_t)a, y = (int16x8_t)b;
    return (vi)((u32x4)sum + (u32x4)vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y)));
}

GK_INLINE vi vi_add_bytes(vi sum, vi codes, vi values) {
    return vdotq_s32(sum, (int8x16_t)codes, (int8x16_t)values);
}

GK_INLINE u8x16 look_up_half(vi table, vi index) {
    return vqtbl1q_u8((uint8x16_t)table, (uint8x16_t)index);
}
#else
GK_INLINE vi vi_add_pairs(vi sum, vi a, vi b) {
#ifdef __SSE2__
    return (vi)((u32x4)sum + (u32x4)_mm_madd_epi16((__m128i)a, (__m128i)b));
#else
    vi low = ((vi)((u32x4)a << 16) >> 16) * ((vi)((u32x4)b << 16) >> 16);
    return (vi)((u32x4)sum + (u32x4)low + (u32x4)((a >> 16) * (b >> 16)));
#endif
}

GK_INLINE vi vi_add_bytes(vi sum, vi codes, vi values) {
    sum = vi_add_pairs(sum, (vi)((i16x8)((u16x8)codes << 8) >> 8), (vi)((i16x8)((u16x8)values << 8) >> 8));
    return vi_add_pairs(sum, (vi)((i16x8)codes >> 8), (vi)((i16x8)values >> 8));
}

__attribute__((noinline, unused)) static u8x16 look_up_half(vi table, vi index) {
    u8x16 found = {0};
    for (int i = 0; i < 16; i++)
        found[i] = ((u8x16)table)[((u8x16)index)[i] & 15];
    return found;
}
#endif

GK_INLINE u8x32 load_bytes(const void *from) {
    return JOIN(load_16_bytes(from), load_16_bytes((const uint8_t *)from + 16));
}

GK_INLINE void store_bytes(void *to, u8x32 x) {
    vf_store(to, (vf)HALF(x, 0));
    vf_store((uint8_t *)to + 16, (vf)HALF(x, 1));
}

GK_INLINE u8x32 load_twice(const void *from) {
    return JOIN(load_16_bytes(from), load_16_bytes(from));
}

GK_INLINE u8x32 load_nibbles(const void *from) {
    u8x16 both = (u8x16)load_16_bytes(from);
    return JOIN(both & 15, both >> 4);
}

GK_INLINE u8x32 load_quads(const void *a, const void *b, const void *c, const void *d) {
    return JOIN(((u64x2){load_u64(a), load_u64(b)}), ((u64x2){load_u64(c), load_u64(d)}));
}

GK_INLINE u8x32 load_words(const uint32_t *table, const unsigned index[8]) {
    return JOIN(((u32x4){table[index[0]], table[index[1]], table[index[2]], table[index[3]]}),
                ((u32x4){table[index[4]], table[index[5]], table[index[6]], table[index[7]]}));
}

GK_INLINE u8x32 look_up(u8x32 table, u8x32 index) {
    return JOIN(look_up_half(HALF(table, 0), HALF(index, 0)), look_up_half(HALF(table, 1), HALF(index, 1)));
}

GK_INLINE i8x16 bits_to_mask(const uint8_t *from) {
    const uint64_t every_byte = 0x0101010101010101, each_bit = 0x8040201008040201;
    return (u8x16)((u64x2){from[0] * every_byte, from[1] * every_byte} & each_bit) != 0;
}

GK_INLINE u8x32 where_bits(const void *from, u8x32 x) {
    return JOIN(bits_to_mask(from), bits_to_mask((const uint8_t *)from + 2)) & x;
}

GK_INLINE u8x32 negate_by_bits(const void *from, u8x32 x, uint8_t zero) {
    return x + zero - where_bits(from, x + x);
}

GK_INLINE i16x16 widen_half(u8x32 x, int half) {
    return __builtin_convertvector((i8x16)HALF(x, half), i16x16);
}

GK_INLINE i32x8 widen_shorts(i16x16 x, int half) {
    return __builtin_convertvector((i16x8)HALF(x, half), i32x8);
}

GK_INLINE i32x8 dot_pairs(i16x16 a, i16x16 b) {
    return (i32x8)JOIN(vi_add_pairs((vi){0}, HALF(a, 0), HALF(b, 0)), vi_add_pairs((vi){0}, HALF(a, 1), HALF(b, 1)));
}

GK_INLINE i32x8 dot_bytes(u8x32 codes, u8x32 values, bool is_signed) {
    (void)is_signed;
    return (i32x8)JOIN(vi_add_bytes((vi){0}, HALF(codes, 0), HALF(values, 0)),
                       vi_add_bytes((vi){0}, HALF(codes, 1), HALF(values, 1)));
}

GK_INLINE i32x8 add_scaled_dot(i32x8 sum, u8x32 codes, u8x32 values, bool is_signed, i16x16 scales, int i) {
    i32x8 sums = dot_bytes(codes, values, is_signed);
    return sum + (i32x8)JOIN(HALF(sums, 0) * scales[i], HALF(sums, 1) * scales[8 + i]);
}

GK_INLINE f32x8 f32x8_set(float x) {
    return (f32x8)JOIN(vf_set(x), vf_set(x));
}

GK_INLINE f32x8 f32x8_fma(f32x8 a, f32x8 b, f32x8 c) {
    return (f32x8)JOIN(vf_fma((vf)HALF(a, 0), (vf)HALF(b, 0), (vf)HALF(c, 0)),
                       vf_fma((vf)HALF(a, 1), (vf)HALF(b, 1), (vf)HALF(c, 1)));
}

GK_INLINE float f32x8_sum(f32x8 x) {
    return vf_sum((vf)HALF(x, 0) + (vf)HALF(x, 1));
}

GK_INLINE f32x8 f32x8_from_f16(u16x8 x) {
    return (f32x8)JOIN(vf_load_f16(&x), vf_load_f16((const uint8_t *)&x + 8));
}

GK_INLINE u32x8 widen_unsigned(u16x8 x) {
    return __builtin_convertvector(x, u32x8);
}

GK_INLINE f32x8 f32x8_set_f16(const void *from) {
    return f32x8_set(gk_from_f16(load_u16(from)));
}

GK_INLINE vi vi_set(const void *from) {
    return (vi){0} + (int32_t)load_u32(from);
}

GK_INLINE vf vf_from_low_f16(vi x) {
    typedef uint16_t u16x4 __attribute__((vector_size(8)));
    u16x4 halves = __builtin_convertvector(x, u16x4);
    return vf_load_f16(&halves);
}

GK_INLINE vi vi_load(const vi *from) {
    return *from;
}

GK_INLINE vi vi_scale_shorts(vi a, vi b) {
    i32x8 products = __builtin_convertvector((i16x8)a, i32x8) * __builtin_convertvector((i16x8)b, i32x8);
    return (vi) __builtin_convertvector((products + 0x4000) >> 15, i16x8);
}

GK_INLINE vi vi_add_sums(vi a, vi b) {
    return a + b;
}

GK_INLINE void vi_transpose(const uint8_t *from, size_t stride, vi to[4]) {
    vi a = load_16_bytes(from), b = load_16_bytes(from + stride);
    vi c = load_16_bytes(from + 2 * stride), d = load_16_bytes(from + 3 * stride);
    u64x2 ab_low = (u64x2)(vi){a[0], b[0], a[1], b[1]}, ab_high = (u64x2)(vi){a[2], b[2], a[3], b[3]};
    u64x2 cd_low = (u64x2)(vi){c[0], d[0], c[1], d[1]}, cd_high = (u64x2)(vi){c[2], d[2], c[3], d[3]};
    to[0] = (vi)(u64x2){ab_low[0], cd_low[0]};
    to[1] = (vi)(u64x2){ab_low[1], cd_low[1]};
    to[2] = (vi)(u64x2){ab_high[0], cd_high[0]};
    to[3] = (vi)(u64x2){ab_high[1], cd_high[1]};
}

#endif
