#include "estimate/buffers.h"

#include "model/arch.h"

enum { HALF = 2, FLOAT = 4 };

gk_extents gk_extents_of(const gk_load *load, const gk_setup *setup) {
    gk_extents e = {load, setup, .streams = setup->unified_cache ? 1 : setup->slots};
    e.tokens = GK_MIN(setup->ubatch, GK_MIN(setup->batch, setup->context));
    e.cells = gk_round_up(gk_round_up(setup->context, GK_CONTEXT_STEP) / e.streams, GK_CONTEXT_STEP);
    uint64_t window = 0;
    for (const gk_layer_shape *layer = load->shape.layers; layer < load->shape.layers + load->shape.layer_count;
         layer++) {
        window = GK_MAX(window, layer->window);
        e.widest_values = GK_MAX(e.widest_values, (uint64_t)layer->kv_heads * layer->value_size);
    }
    uint64_t seen = gk_round_up(window * (setup->slots / e.streams) + e.tokens, GK_CONTEXT_STEP);
    if (window)
        e.window_cells = setup->full_window ? e.cells : GK_MIN(e.cells, seen);
    return e;
}

static uint64_t cells_of(const gk_extents *e, const gk_layer_shape *layer) {
    return layer->window ? e->window_cells : e->cells;
}

static uint64_t state_bytes(const gk_extents *e) {
    const gk_shape *shape = &e->load->shape;
    return ((uint64_t)shape->recurrent.conv_values + shape->recurrent.state_values) * FLOAT * e->setup->slots;
}

/* Keys turn in the largest power of two that divides their size, and values in pieces of the least size. */
uint64_t gk_rotation_bytes(const gk_extents *e, const gk_layer_shape *layer) {
    enum { LEAST = 64 };
    uint64_t keys = layer->key_size & -layer->key_size, values = layer->value_size & -layer->value_size, sum = 0;
    if (keys >= LEAST && gk_type_find(e->setup->key_type)->block_values > 1)
        sum += keys * keys;
    if (values >= LEAST && gk_type_find(e->setup->value_type)->block_values > 1)
        sum += (uint64_t)LEAST * LEAST;
    return sum * FLOAT;
}

uint64_t gk_layer_context(const gk_extents *e, const gk_layer_shape *layer) {
    const gk_setup *setup = e->setup;
    if (e->load->shape.arch && !layer->kv_heads)
        return state_bytes(e);
    uint64_t keys = (uint64_t)layer->kv_heads * layer->key_size, values = (uint64_t)layer->kv_heads * layer->value_size;
    if (values && !setup->flash_attention) /* values are then stored transposed, in rows of one length */
        values = e->widest_values;
    uint64_t cell =
        gk_row_bytes(setup->key_type, keys) + gk_row_bytes(setup->value_type, values) + e->load->index_values * FLOAT;
    return cell * cells_of(e, layer) * e->streams + e->load->state_values * FLOAT * setup->slots;
}

uint64_t gk_mask_bytes(const gk_extents *e) {
    return (e->cells + e->window_cells) * e->tokens * (e->setup->flash_attention ? HALF : FLOAT);
}

uint64_t gk_residual_bytes(const gk_extents *e) {
    return e->tokens * e->load->shape.width * FLOAT;
}

uint64_t gk_side_input_bytes(const gk_extents *e) {
    return e->tokens * e->load->shape.side_size * e->load->shape.layer_count * FLOAT;
}

/* CUDA's flash attention reads f16, so any other cache is converted, a layer at a time. Without flash attention, the
 * scores of all heads are held instead. */
static uint64_t attention_scratch(const gk_extents *e, const gk_layer_shape *layer) {
    const gk_setup *setup = e->setup;
    if (!setup->flash_attention)
        return (cells_of(e, layer) * layer->heads + (uint64_t)layer->kv_heads * (layer->key_size + layer->value_size)) *
               e->tokens * FLOAT;
    uint64_t converted =
        (setup->key_type == GK_F16 ? 0 : layer->key_size) + (setup->value_type == GK_F16 ? 0 : layer->value_size);
    return converted * layer->kv_heads * cells_of(e, layer) * e->streams * HALF;
}

uint64_t gk_mixer_peak(const gk_extents *e, const gk_layer_shape *layer) {
    const gk_shape *shape = &e->load->shape;
    if (!layer->kv_heads) {
        /* The convolution's channels: projected, joined to the state, and convolved. */
        uint64_t channels = shape->recurrent.conv_values / (GK_MAX(shape->recurrent.taps, 2) - 1);
        return 3 * channels * e->tokens * FLOAT + state_bytes(e);
    }
    /* The queries and the result. A gate is projected with them and copied out. */
    uint64_t head = (uint64_t)layer->key_size * (gk_has_trait(shape, GK_GATED_QUERIES) ? 5 : 2);
    if (layer->kind == GK_LAYER_LATENT && !shape->latent.older_layout) /* projected, absorbed, joined, and the result */
        head = shape->latent.plain_size + shape->latent.rope_size + 2 * shape->latent.rank + layer->key_size;
    return head * layer->heads * e->tokens * FLOAT + attention_scratch(e, layer);
}

/* Gate, up and their product are live together. The experts' outputs come next, and then their weighted copy, which
 * CUDA keeps apart so as to fuse the sum. Each takes the room that was freed before it only if it fits there whole. */
uint64_t gk_feed_forward_peak(const gk_extents *e, const gk_layer_shape *layer) {
    uint64_t inner = (uint64_t)layer->experts_used * layer->expert_size;
    uint64_t outputs = (uint64_t)layer->experts_used * e->load->shape.width;
    uint64_t routed = outputs <= 2 * inner   ? GK_MAX(3 * inner, 2 * outputs)
                      : outputs <= 3 * inner ? 3 * inner + outputs
                                             : 3 * inner + 2 * outputs;
    return GK_MAX(routed, 3 * (uint64_t)layer->dense_size) * e->tokens * FLOAT;
}
