/* Vectors with a pair of 16-bit integers in each lane of a vf, and sums of their products. */
#ifndef GK_KERNEL_SIMD_PAIRS_H
#define GK_KERNEL_SIMD_PAIRS_H

#include "kernel/simd/floats.h"

#if defined(GK_SIMD_BASELINE) && defined(__SSE2__)
#include <emmintrin.h>
#endif

typedef int16_t vp __attribute__((vector_size(sizeof(vf))));

GK_INLINE vp vp_load(const int16_t *from) {
    return (vp)vf_load(from);
}

GK_INLINE void vp_store(int16_t *to, vp x) {
    vf_store(to, (vf)x);
}

/* For a vector that is used several times: GCC would load it anew for each use, and loads would set the pace. */
GK_INLINE vp vp_load_once(const int16_t *from) {
    vp x = vp_load(from);
#ifdef GK_SIMD_AVX2
    __asm__("" : "+x"(x));
#endif
    return x;
}

/* One pair, in every lane. */
GK_INLINE vp vp_repeat(const int16_t *pair) {
    float bits;
    memcpy(&bits, pair, sizeof bits);
    return (vp)vf_set(bits);
}

/* The low 16 bits of each lane of both. */
GK_INLINE vp vp_join(vf first, vf second) {
    return (vp)(((vf_unsigned)first & 0xffff) | (vf_unsigned)second << 16);
}

GK_INLINE vp vp_load_bytes(const int8_t *from) {
#if defined(GK_SIMD_AVX512) || defined(GK_SIMD_AVX2)
    return (vp)VF_OP(cvtepi8_epi16)(VF_LOAD_HALF(from));
#else
    int8_t bytes __attribute__((vector_size(sizeof(vp) / 2)));
    memcpy(&bytes, from, sizeof bytes);
    return __builtin_convertvector(bytes, vp);
#endif
}

/* vp_add_products adds both products of each lane to that lane's 32-bit sum. Start from {0}. */
#ifdef GK_SIMD_NEON
typedef struct {
    int32x4_t low, high;
} vp_sums;

GK_INLINE vp_sums vp_add_products(vp_sums sums, vp a, vp b) {
    return (vp_sums){vmlal_s16(sums.low, vget_low_s16(a), vget_low_s16(b)), vmlal_high_s16(sums.high, a, b)};
}

GK_INLINE vf vp_totals(vp_sums sums) {
    return vf_from_ints(vpaddq_s32(sums.low, sums.high));
}
#else
typedef vf_bits vp_sums;

GK_INLINE vp_sums vp_add_products(vp_sums sums, vp a, vp b) {
#if defined(GK_SIMD_AVX512)
    return (vp_sums)_mm512_dpwssd_epi32((__m512i)sums, (__m512i)a, (__m512i)b);
#elif defined(GK_SIMD_AVX2)
    return sums + (vp_sums)_mm256_madd_epi16((__m256i)a, (__m256i)b);
#elif defined(__SSE2__)
    return sums + (vp_sums)_mm_madd_epi16((__m128i)a, (__m128i)b);
#else
    for (int i = 0; i < VF_LANES; i++)
        sums[i] += a[2 * i] * b[2 * i] + a[2 * i + 1] * b[2 * i + 1];
    return sums;
#endif
}

GK_INLINE vf vp_totals(vp_sums sums) {
    return vf_from_ints(sums);
}
#endif

#endif
