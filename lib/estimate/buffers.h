/* The sizes of llama.cpp's cache and compute buffers, layer by layer. */
#ifndef GK_ESTIMATE_BUFFERS_H
#define GK_ESTIMATE_BUFFERS_H

#include "estimate/estimate.h"

/* A setup's sizes after llama.cpp has clamped and padded them. */
typedef struct {
    const gk_load *load;
    const gk_setup *setup;
    uint64_t tokens;        /* in one pass */
    uint64_t streams;       /* separate caches */
    uint64_t cells;         /* of one stream */
    uint64_t window_cells;  /* the same for layers with a window; 0 if there are none */
    uint64_t widest_values; /* of any layer, for one token */
} gk_extents;

gk_extents gk_extents_of(const gk_load *load, const gk_setup *setup);

/* The cache or the state that a layer reads, whether it is its own or not. */
uint64_t gk_layer_context(const gk_extents *extents, const gk_layer_shape *layer);

/* The matrices that rotate a layer's heads before they are quantised, in a buffer beside its cache. */
uint64_t gk_rotation_bytes(const gk_extents *extents, const gk_layer_shape *layer);

/* What a pass holds from start to end, on each device that takes part. */
uint64_t gk_mask_bytes(const gk_extents *extents);
uint64_t gk_residual_bytes(const gk_extents *extents); /* one copy of the residual stream */
uint64_t gk_side_input_bytes(const gk_extents *extents);

/* The most that each half of a layer holds on top of that. */
uint64_t gk_mixer_peak(const gk_extents *extents, const gk_layer_shape *layer);
uint64_t gk_feed_forward_peak(const gk_extents *extents, const gk_layer_shape *layer);

#endif
