/* Seeded random numbers (SplitMix64), the same on every machine. Not for secrets. */
#ifndef GK_BASE_RANDOM_H
#define GK_BASE_RANDOM_H

#include <stdint.h>

static inline uint64_t gk_random(uint64_t *state) {
    uint64_t z = *state += 0x9e3779b97f4a7c15U;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9U;
    z = (z ^ (z >> 27)) * 0x94d049bb133111ebU;
    return z ^ (z >> 31);
}

/* From 0 up to, but not including, 1. */
static inline double gk_random_unit(uint64_t *state) {
    return (double)(gk_random(state) >> 11) * 0x1p-53;
}

#endif
