/* Reading weights at the pace of the memory bus. A prefetch never faults, so it may run past the end of a matrix: the
 * next call usually starts there. */
#ifndef GK_KERNEL_SIMD_STREAMS_H
#define GK_KERNEL_SIMD_STREAMS_H

#include "kernel/simd/floats.h"
#include "kernel/spans.h"

enum { CACHE_LINE = 64, STREAM_AHEAD = 2048 };

/* For a constant number of bytes, of weights that are read in order. */
GK_INLINE void prefetch_stream(const uint8_t *at, size_t bytes) {
    GK_UNROLL
    for (size_t i = 0; i < bytes; i += CACHE_LINE)
        __builtin_prefetch(at + STREAM_AHEAD + i);
}

/* For a later tile: into the second cache, where it pushes out nothing that is in use. */
GK_INLINE void prefetch_later(const uint8_t *from, size_t bytes) {
#pragma GCC unroll 1
    for (size_t i = 0; i < bytes; i += CACHE_LINE)
        __builtin_prefetch(from + i, 0, 2);
}

GK_INLINE void prefetch_strip(const gk_strip *strip, size_t row) {
    prefetch_later(strip->ahead + row * strip->ahead_step, strip->ahead_step);
}

#endif
