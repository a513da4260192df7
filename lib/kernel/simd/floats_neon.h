/* The part of floats.h for NEON. */
#ifndef GK_KERNEL_SIMD_FLOATS_NEON_H
#define GK_KERNEL_SIMD_FLOATS_NEON_H

#include <arm_neon.h>

GK_INLINE vf vf_set(float x) {
    return vdupq_n_f32(x);
}

GK_INLINE vf vf_fma(vf a, vf b, vf c) {
    return vfmaq_f32(c, a, b);
}

GK_INLINE vf vf_min(vf a, vf b) {
    return vf_select(a < b, a, b);
}

GK_INLINE vf vf_max(vf a, vf b) {
    return vf_select(a > b, a, b);
}

GK_INLINE bool vf_any_above(vf a, vf b) {
    return vmaxvq_u32(vcgtq_f32(a, b)) != 0;
}

GK_INLINE float vf_sum(vf x) {
    return vaddvq_f32(x);
}

GK_INLINE float vf_largest(vf x) {
    return vmaxvq_f32(x);
}

GK_INLINE vf vf_load_f16(const void *from) {
    return vcvt_f32_f16(vreinterpret_f16_u8(vld1_u8(from)));
}

GK_INLINE vf vf_load_bf16(const void *from) {
    return vreinterpretq_f32_u32(vshll_n_u16(vreinterpret_u16_u8(vld1_u8(from)), 16));
}

GK_INLINE float gk_from_f16(uint16_t bits) {
    __fp16 half;
    memcpy(&half, &bits, sizeof half);
    return half;
}

#endif
