/* Seeded weights of any type, made with no knowledge of its layout: bytes are drawn until their values look sane. */
#ifndef TESTS_SUPPORT_RANDOM_WEIGHTS_H
#define TESTS_SUPPORT_RANDOM_WEIGHTS_H

#include "base/random.h"
#include "kernel/matmul.h"

#include <math.h>
#include <string.h>

static inline bool is_sane_block(gk_type type, const uint8_t *block) {
    float values[256], largest = 0;
    size_t count = gk_type_find(type)->block_values;
    gk_dequantise(type, block, count, values);
    for (size_t i = 0; i < count; i++) {
        if (!isfinite(values[i]))
            return false;
        largest = fmaxf(largest, fabsf(values[i]));
    }
    return largest > 0x1p-4F && largest < 0x1p4F;
}

static inline void random_block(gk_type type, uint8_t *block, uint64_t *seed) {
    size_t bytes = gk_type_find(type)->block_bytes;
    do {
        for (size_t i = 0; i < bytes; i++)
            block[i] = (uint8_t)gk_random(seed);
    } while (!is_sane_block(type, block));
}

/* Roughly normal. */
static inline float random_value(uint64_t *seed) {
    return (float)(gk_random_unit(seed) + gk_random_unit(seed) + gk_random_unit(seed) - 1.5) * 2;
}

#endif
