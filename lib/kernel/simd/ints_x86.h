/* The part of ints.h for AVX2 and AVX-512. */
#ifndef GK_KERNEL_SIMD_INTS_X86_H
#define GK_KERNEL_SIMD_INTS_X86_H

GK_INLINE __m128i load_16_bytes(const void *from) {
    return _mm_loadu_si128((const __m128i_u *)from);
}

GK_INLINE u8x32 load_bytes(const void *from) {
    return (u8x32)_mm256_loadu_si256((const __m256i_u *)from);
}

GK_INLINE void store_bytes(void *to, u8x32 x) {
    _mm256_storeu_si256((__m256i_u *)to, (__m256i)x);
}

GK_INLINE u8x32 load_twice(const void *from) {
    return (u8x32)_mm256_broadcastsi128_si256(load_16_bytes(from));
}

GK_INLINE u8x32 load_nibbles(const void *from) {
    return (u8x32)((u64x4)load_twice(from) >> (u64x4){0, 0, 4, 4}) & 15;
}

/* A broadcast from memory and a blend leave the shuffle ports free. */
GK_INLINE __m256i spread_quad(const void *from) {
    return _mm256_set1_epi64x((long long)load_u64(from));
}

GK_INLINE u8x32 load_quads(const void *a, const void *b, const void *c, const void *d) {
    __m256i low = _mm256_blend_epi32(spread_quad(a), spread_quad(b), 0x0c);
    return (u8x32)_mm256_blend_epi32(low, _mm256_blend_epi32(spread_quad(c), spread_quad(d), 0xc0), 0xf0);
}

GK_INLINE u8x32 load_words(const uint32_t *table, const unsigned index[8]) {
    __m256i pairs[4];
    GK_UNROLL
    for (int i = 0; i < 4; i++)
        pairs[i] = _mm256_blend_epi32(_mm256_set1_epi32((int)table[index[2 * i]]),
                                      _mm256_set1_epi32((int)table[index[2 * i + 1]]), 0xaa);
    return (u8x32)_mm256_blend_epi32(_mm256_blend_epi32(pairs[0], pairs[1], 0x0c),
                                     _mm256_blend_epi32(pairs[2], pairs[3], 0xc0), 0xf0);
}

GK_INLINE u8x32 look_up(u8x32 table, u8x32 index) {
    return (u8x32)_mm256_shuffle_epi8((__m256i)table, (__m256i)index);
}

#ifdef GK_SIMD_AVX512
GK_INLINE u8x32 where_bits(const void *from, u8x32 x) {
    return (u8x32)_mm256_maskz_mov_epi8(load_u32(from), (__m256i)x);
}

GK_INLINE u8x32 negate_by_bits(const void *from, u8x32 x, uint8_t zero) {
    return (u8x32)_mm256_mask_sub_epi8((__m256i)(x + zero), load_u32(from), _mm256_set1_epi8((char)zero), (__m256i)x);
}
#else
#define EACH_BIT ((u8x32)_mm256_set1_epi64x((long long)0x8040201008040201))

/* Byte i keeps bit i of the word, in its place within a byte. */
GK_INLINE u8x32 spread_bits(const void *from) {
    u8x32 index = (u8x32)(u64x4){0, 0x0101010101010101, 0x0202020202020202, 0x0303030303030303};
    return look_up((u8x32)_mm256_set1_epi32((int)load_u32(from)), index) & EACH_BIT;
}

GK_INLINE u8x32 where_bits(const void *from, u8x32 x) {
    return (u8x32)(spread_bits(from) == EACH_BIT) & x;
}

GK_INLINE u8x32 negate_by_bits(const void *from, u8x32 x, uint8_t zero) {
    /* The sum carries a set bit up to the sign, and is never zero. */
    u8x32 signs = spread_bits(from) + (u8x32)_mm256_set1_epi64x(0x01406070787c7e7f);
    return (u8x32)_mm256_sign_epi8((__m256i)x, (__m256i)signs) + zero;
}
#endif

GK_INLINE __m128i half_of(__m256i x, int half) {
    return half ? _mm256_extracti128_si256(x, 1) : _mm256_castsi256_si128(x);
}

GK_INLINE i16x16 widen_half(u8x32 x, int half) {
    return (i16x16)_mm256_cvtepi8_epi16(half_of((__m256i)x, half));
}

GK_INLINE i32x8 widen_shorts(i16x16 x, int half) {
    return (i32x8)_mm256_cvtepi16_epi32(half_of((__m256i)x, half));
}

GK_INLINE i32x8 dot_pairs(i16x16 a, i16x16 b) {
    return (i32x8)_mm256_madd_epi16((__m256i)a, (__m256i)b);
}

/* The instruction wants one side unsigned, so a signed code lends its sign to the value. */
GK_INLINE i16x16 byte_pairs(u8x32 codes, u8x32 values, bool is_signed) {
    __m256i c = (__m256i)codes, v = (__m256i)values;
    return (i16x16)(is_signed ? _mm256_maddubs_epi16(_mm256_abs_epi8(c), _mm256_sign_epi8(v, c))
                              : _mm256_maddubs_epi16(c, v));
}

GK_INLINE i32x8 dot_bytes(u8x32 codes, u8x32 values, bool is_signed) {
#ifdef GK_SIMD_AVX512
    __m256i c = (__m256i)codes, v = (__m256i)values, zero = _mm256_setzero_si256();
    return (i32x8)(is_signed ? _mm256_dpbusd_epi32(zero, _mm256_abs_epi8(c), _mm256_sign_epi8(v, c))
                             : _mm256_dpbusd_epi32(zero, c, v));
#else
    return dot_pairs(byte_pairs(codes, values, is_signed), (i16x16)_mm256_set1_epi16(1));
#endif
}

/* Keeps the compiler from regrouping a chain of sums, which takes more registers than there are. */
GK_INLINE i32x8 in_order(__m256i x) {
    __asm__("" : "+v"(x));
    return (i32x8)x;
}

GK_INLINE i32x8 add_scaled_dot(i32x8 sum, u8x32 codes, u8x32 values, bool is_signed, i16x16 scales, int i) {
    i16x16 scale = (i16x16)look_up((u8x32)scales, (u8x32)_mm256_set1_epi16((short)(0x100 + 0x202 * i)));
    return in_order((__m256i)(sum + dot_pairs(byte_pairs(codes, values, is_signed), scale)));
}

GK_INLINE f32x8 f32x8_set(float x) {
    return (f32x8)_mm256_set1_ps(x);
}

GK_INLINE f32x8 f32x8_fma(f32x8 a, f32x8 b, f32x8 c) {
    return (f32x8)_mm256_fmadd_ps((__m256)a, (__m256)b, (__m256)c);
}

GK_INLINE float f32x8_sum(f32x8 x) {
    __m128 four = _mm_add_ps(_mm256_castps256_ps128((__m256)x), _mm256_extractf128_ps((__m256)x, 1));
    __m128 two = _mm_add_ps(four, _mm_movehl_ps(four, four));
    return _mm_cvtss_f32(_mm_add_ss(two, _mm_movehdup_ps(two)));
}

GK_INLINE f32x8 f32x8_from_f16(u16x8 x) {
    return (f32x8)_mm256_cvtph_ps((__m128i)x);
}

GK_INLINE u32x8 widen_unsigned(u16x8 x) {
    return (u32x8)_mm256_cvtepu16_epi32((__m128i)x);
}

GK_INLINE f32x8 f32x8_set_f16(const void *from) {
    return (f32x8)_mm256_cvtph_ps(_mm_set1_epi16((short)load_u16(from)));
}

GK_INLINE vi vi_set(const void *from) {
    return (vi)VF_OP(set1_epi32)((int)load_u32(from));
}

GK_INLINE vi vi_load(const vi *from) {
    return *(const volatile vi *)from;
}

#ifdef GK_SIMD_AVX512
typedef __m512i vi_native;
enum { VI_SHORT_SUMS = false, VI_CODE_BIAS = 128, VF_BF16_PAIRS = true };

GK_INLINE vf vf_add_bf16_pairs(vf sum, vi a, vi b) {
    return (vf)_mm512_dpbf16_ps((__m512)sum, (__m512bh)a, (__m512bh)b);
}

GK_INLINE vi vi_add_pairs(vi sum, vi a, vi b) {
    return (vi)_mm512_dpwssd_epi32((__m512i)sum, (__m512i)a, (__m512i)b);
}

GK_INLINE vi vi_add_bytes(vi sum, vi codes, vi values) {
    return (vi)_mm512_dpbusd_epi32((__m512i)sum, (__m512i)codes, (__m512i)values);
}

GK_INLINE vi vi_add_sums(vi a, vi b) {
    return a + b;
}

GK_INLINE vf vf_from_low_f16(vi x) {
    return (vf)_mm512_cvtph_ps((__m256i) __builtin_convertvector(x, u16x16));
}

GK_INLINE __m512i every_fourth_row(const uint8_t *from, size_t stride) {
    __m512i x = _mm512_inserti32x4(_mm512_castsi128_si512(load_16_bytes(from)), load_16_bytes(from + 4 * stride), 1);
    x = _mm512_inserti32x4(x, load_16_bytes(from + 8 * stride), 2);
    return _mm512_inserti32x4(x, load_16_bytes(from + 12 * stride), 3);
}
#else
typedef __m256i vi_native;
enum { VI_SHORT_SUMS = true, VI_CODE_BIAS = 64, VF_BF16_PAIRS = false };

GK_INLINE vi vi_add_pairs(vi sum, vi a, vi b) {
    return in_order(_mm256_add_epi32((__m256i)sum, _mm256_madd_epi16((__m256i)a, (__m256i)b)));
}

GK_INLINE vi vi_add_bytes(vi sum, vi codes, vi values) {
    return in_order(_mm256_add_epi16((__m256i)sum, _mm256_maddubs_epi16((__m256i)codes, (__m256i)values)));
}

GK_INLINE vi vi_add_shifted_bytes(vi sum, vi codes, vi values, int shift) {
    __m256i products = _mm256_maddubs_epi16((__m256i)codes, (__m256i)values);
    return in_order(_mm256_add_epi16((__m256i)sum, _mm256_srai_epi16(products, shift)));
}

GK_INLINE vi vi_add_sums(vi a, vi b) {
    return (vi)((u16x16)a + (u16x16)b);
}

GK_INLINE vf vf_from_low_f16(vi x) {
    __m256i low = (__m256i)(x & 0xffff);
    return (vf)_mm256_cvtph_ps(_mm_packus_epi32(half_of(low, 0), half_of(low, 1)));
}

GK_INLINE __m256i every_fourth_row(const uint8_t *from, size_t stride) {
    return _mm256_blend_epi32((__m256i)load_twice(from), (__m256i)load_twice(from + 4 * stride), 0xf0);
}
#endif

GK_INLINE vi vi_scale_shorts(vi a, vi b) {
    return (vi)VF_OP(mulhrs_epi16)((vi_native)a, (vi_native)b);
}

GK_INLINE void vi_transpose(const uint8_t *from, size_t stride, vi to[4]) {
    vi_native a = every_fourth_row(from, stride), b = every_fourth_row(from + stride, stride);
    vi_native c = every_fourth_row(from + 2 * stride, stride), d = every_fourth_row(from + 3 * stride, stride);
    vi_native ab_low = VF_OP(unpacklo_epi32)(a, b), ab_high = VF_OP(unpackhi_epi32)(a, b);
    vi_native cd_low = VF_OP(unpacklo_epi32)(c, d), cd_high = VF_OP(unpackhi_epi32)(c, d);
    to[0] = (vi)VF_OP(unpacklo_epi64)(ab_low, cd_low);
    to[1] = (vi)VF_OP(unpackhi_epi64)(ab_low, cd_low);
    to[2] = (vi)VF_OP(unpacklo_epi64)(ab_high, cd_high);
    to[3] = (vi)VF_OP(unpackhi_epi64)(ab_high, cd_high);
}

#endif
