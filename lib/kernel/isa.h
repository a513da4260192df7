/* The instruction set that the kernels use: the best that the CPU has, unless GGUFKIT_ISA names a lower one. */
#ifndef GK_KERNEL_ISA_H
#define GK_KERNEL_ISA_H

#include <stdatomic.h>
#include <stdbool.h>

typedef enum { GK_ISA_BASELINE, GK_ISA_NEON, GK_ISA_AVX2, GK_ISA_AVX512, GK_ISA_COUNT } gk_isa;

const char *gk_isa_name(gk_isa isa);
/* GK_ISA_COUNT for an unknown name. Letter case does not matter. */
gk_isa gk_isa_named(const char *name);
/* False, and no change, if the CPU lacks it. Prepared inputs and cache pages do not carry over a change. */
bool gk_isa_use(gk_isa isa);

extern _Atomic gk_isa gk_isa_chosen; /* GK_ISA_COUNT until the first use */
gk_isa gk_isa_choose(void);

static inline gk_isa gk_isa_current(void) {
    gk_isa isa = atomic_load_explicit(&gk_isa_chosen, memory_order_relaxed);
    return isa == GK_ISA_COUNT ? gk_isa_choose() : isa;
}

/* In simd/: gives a symbol the name of the instruction set being compiled, as in `const type GK_PER_ISA(table)`. */
#define GK_PER_ISA(name) GK_ISA_EXPAND(name, GK_ISA_SUFFIX)
#define GK_ISA_EXPAND(name, suffix) GK_ISA_JOIN(name, suffix)
#define GK_ISA_JOIN(name, suffix) name##_##suffix

#if defined(__x86_64__)
#define GK_ISA_TABLES(table)                                                                                           \
    [GK_ISA_BASELINE] = &table##_baseline, [GK_ISA_AVX2] = &table##_avx2, [GK_ISA_AVX512] = &table##_avx512
#elif defined(__aarch64__)
#define GK_ISA_TABLES(table) [GK_ISA_BASELINE] = &table##_baseline, [GK_ISA_NEON] = &table##_neon
#else
#define GK_ISA_TABLES(table) [GK_ISA_BASELINE] = &table##_baseline
#endif

/* Outside simd/: defines table(), which gives the current instruction set's GK_PER_ISA(table). */
#define GK_DISPATCH(type, table)                                                                                       \
    extern const type table##_baseline, table##_neon, table##_avx2, table##_avx512;                                    \
    static inline const type *table(void) {                                                                            \
        static const type *const tables[GK_ISA_COUNT] = {GK_ISA_TABLES(table)};                                        \
        return tables[gk_isa_current()];                                                                               \
    }

#endif
