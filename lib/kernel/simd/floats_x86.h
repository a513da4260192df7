/* The part of floats.h for AVX2 and AVX-512. */
#ifndef GK_KERNEL_SIMD_FLOATS_X86_H
#define GK_KERNEL_SIMD_FLOATS_X86_H

#include <immintrin.h>

#ifdef GK_SIMD_AVX512
#define VF_OP(name) _mm512_##name
#define VF_LOAD_HALF(from) _mm256_loadu_si256((const __m256i_u *)(from))
#else
#define VF_OP(name) _mm256_##name
#define VF_LOAD_HALF(from) _mm_loadu_si128((const __m128i_u *)(from))
#endif

GK_INLINE vf vf_set(float x) {
    return VF_OP(set1_ps)(x);
}

GK_INLINE vf vf_fma(vf a, vf b, vf c) {
    return VF_OP(fmadd_ps)(a, b, c);
}

GK_INLINE vf vf_min(vf a, vf b) {
    return VF_OP(min_ps)(a, b);
}

GK_INLINE vf vf_max(vf a, vf b) {
    return VF_OP(max_ps)(a, b);
}

#ifdef GK_SIMD_AVX512
#define VF_FOLD_TO_256(operation, x) _mm256_##operation(_mm512_castps512_ps256(x), _mm512_extractf32x8_ps(x, 1))

GK_INLINE bool vf_any_above(vf a, vf b) {
    return _mm512_cmp_ps_mask(a, b, _CMP_GT_OQ) != 0;
}
#else
#define VF_FOLD_TO_256(operation, x) (x)

GK_INLINE bool vf_any_above(vf a, vf b) {
    return _mm256_movemask_ps(_mm256_cmp_ps(a, b, _CMP_GT_OQ)) != 0;
}
#endif

GK_INLINE float vf_sum(vf x) {
    __m256 eight = VF_FOLD_TO_256(add_ps, x);
    __m128 four = _mm_add_ps(_mm256_castps256_ps128(eight), _mm256_extractf128_ps(eight, 1));
    __m128 two = _mm_add_ps(four, _mm_movehl_ps(four, four));
    return _mm_cvtss_f32(_mm_add_ss(two, _mm_movehdup_ps(two)));
}

GK_INLINE float vf_largest(vf x) {
    __m256 eight = VF_FOLD_TO_256(max_ps, x);
    __m128 four = _mm_max_ps(_mm256_castps256_ps128(eight), _mm256_extractf128_ps(eight, 1));
    __m128 two = _mm_max_ps(four, _mm_movehl_ps(four, four));
    return _mm_cvtss_f32(_mm_max_ss(two, _mm_movehdup_ps(two)));
}

GK_INLINE vf vf_load_f16(const void *from) {
    return VF_OP(cvtph_ps)(VF_LOAD_HALF(from));
}

GK_INLINE vf vf_load_bf16(const void *from) {
    return (vf)VF_OP(slli_epi32)(VF_OP(cvtepu16_epi32)(VF_LOAD_HALF(from)), 16);
}

GK_INLINE float gk_from_f16(uint16_t bits) {
    return _cvtsh_ss(bits);
}

#endif
