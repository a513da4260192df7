/* The part of floats.h for any CPU, on the compiler's own vectors. */
#ifndef GK_KERNEL_SIMD_FLOATS_PLAIN_H
#define GK_KERNEL_SIMD_FLOATS_PLAIN_H

typedef uint16_t vf_halves __attribute__((vector_size(2 * VF_LANES)));

GK_INLINE vf vf_set(float x) {
    return (vf){x, x, x, x};
}

GK_INLINE vf vf_fma(vf a, vf b, vf c) {
    return a * b + c;
}

GK_INLINE vf vf_min(vf a, vf b) {
    return vf_select(a < b, a, b);
}

GK_INLINE vf vf_max(vf a, vf b) {
    return vf_select(a > b, a, b);
}

GK_INLINE bool vf_any_above(vf a, vf b) {
    vf_bits above = a > b;
    return above[0] | above[1] | above[2] | above[3];
}

GK_INLINE float vf_sum(vf x) {
    return (x[0] + x[2]) + (x[1] + x[3]);
}

GK_INLINE float vf_largest(vf x) {
    x = vf_max(x, (vf){x[2], x[3], x[0], x[1]});
    return x[0] > x[1] ? x[0] : x[1];
}

GK_INLINE vf_unsigned vf_load_halves(const void *from) {
    vf_halves halves;
    memcpy(&halves, from, sizeof halves);
    return __builtin_convertvector(halves, vf_unsigned);
}

GK_INLINE vf vf_widen_f16(vf_unsigned half) {
    vf_bits size = (vf_bits)(half & 0x7fff);
    vf normal = (vf)(((size << 13) + (112 << 23)) | ((size >= 0x7c00) & 0x7f800000));
    vf value = vf_select(size < 0x400, vf_from_ints(size) * 0x1p-24F, normal);
    return (vf)((vf_unsigned)value | (half & 0x8000) << 16);
}

GK_INLINE vf vf_load_f16(const void *from) {
    return vf_widen_f16(vf_load_halves(from));
}

GK_INLINE vf vf_load_bf16(const void *from) {
    return (vf)(vf_load_halves(from) << 16);
}

GK_INLINE float gk_from_f16(uint16_t bits) {
    return vf_widen_f16((vf_unsigned){bits})[0];
}

#endif
