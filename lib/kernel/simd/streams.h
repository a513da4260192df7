/* Reading weights at the pace of the memory bus. A prefetch never faults, so it may run past the end of a matrix. */
#ifndef GK_KERNEL_SIMD_STREAMS_H
#define GK_KERNEL_SIMD_STREAMS_H

#include "kernel/simd/floats.h"
#include "kernel/spans.h"

#ifndef STREAMS
#define STREAMS 1
#endif
#ifndef AHEAD
#define AHEAD 2048
#endif
enum { CACHE_LINE = 64 };

GK_INLINE void prefetch_bytes(const uint8_t *from, size_t bytes) {
    GK_UNROLL
    for (size_t i = 0; i < bytes; i += CACHE_LINE)
        __builtin_prefetch(from + i);
}

GK_INLINE void prefetch_stream(const uint8_t *at, size_t bytes) {
    prefetch_bytes(at + AHEAD, bytes);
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

typedef struct {
    size_t row, left, rows, step;
} row_order;

GK_INLINE row_order first_row(const gk_matrix *matrix, size_t row_bytes) {
    (void)row_bytes;
    return (row_order){0, matrix->rows, matrix->rows, (matrix->rows + STREAMS - 1) / STREAMS};
}

GK_INLINE void next_row(row_order *order) {
    order->left--;
    order->row += order->step;
    if (order->row >= order->rows)
        order->row = order->row % order->step + 1;
}

#endif
