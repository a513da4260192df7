#include "model/shape.h"

#include "model/arch.h"
#include "model/arithmetic.h"
#include "model/model.h"
#include "model/rope.h"

#define HEADS "attention.head_count num_attention_heads n_head"
#define KV_HEADS "attention.head_count_kv num_key_value_heads"
#define KEY_SIZE "attention.key_length head_dim"
#define VALUE_SIZE "attention.value_length head_dim"
#define FFN_SIZE "feed_forward_length intermediate_size"
#define EXPERTS_USED "expert_used_count num_experts_per_tok top_k_experts"

static uint32_t needed(gk_settings *s, const char *keys, uint32_t limit) {
    return gk_setting_needed(s, keys, gk_setting_count(s, keys, 0, limit));
}

static uint32_t needed_at(gk_settings *s, const char *keys, uint32_t layer, uint32_t limit) {
    return gk_setting_needed(s, keys, gk_setting_at(s, keys, layer, 0, limit));
}

/* For a dimension that follows from others. */
static uint32_t within(gk_settings *s, const char *what, uint64_t value, uint32_t limit) {
    if (value <= limit)
        return (uint32_t)value;
    gk_settings_fail(s, GK_LIMIT, "%s is %llu, over the limit of %u", what, (unsigned long long)value, limit);
    return 0;
}

static uint32_t read_vocab_size(gk_settings *s, const gk_model *model) {
    const gk_tensor *embedding = gk_model_tensor(model, "token_embd.weight");
    uint64_t size = gk_value_count(gk_model_get(model, "tokenizer.ggml.tokens"));
    if (embedding)
        size = embedding->shape[1];
    return size ? within(s, "the vocabulary's size", size, GK_MAX_VOCAB_SIZE)
                : needed(s, "vocab_size", GK_MAX_VOCAB_SIZE);
}

static void read_sizes(gk_settings *s, const gk_model *model) {
    gk_shape *shape = s->shape;
    shape->width = needed(s, "embedding_length hidden_size n_embd", GK_MAX_WIDTH);
    shape->trained_context = needed(s, "context_length max_position_embeddings n_positions", GK_MAX_TRAINED_CONTEXT);
    shape->layer_count = needed(s, "block_count num_hidden_layers n_layer", GK_MAX_LAYERS);
    shape->vocab_size = read_vocab_size(s, model);
    shape->side_size =
        gk_setting_count(s, "embedding_length_per_layer_input hidden_size_per_layer_input", 0, GK_MAX_HEAD_SIZE);
    shape->prediction_layers =
        gk_setting_count(s, "nextn_predict_layers num_nextn_predict_layers mtp_num_hidden_layers", 0,
                         shape->layer_count ? shape->layer_count - 1 : 0);
    if (!shape->checkpoint)
        shape->layer_count -= shape->prediction_layers;
}

static void read_latent(gk_settings *s) {
    gk_shape *shape = s->shape;
    const char *rank = "attention.kv_lora_rank kv_lora_rank";
    if (!gk_setting_counts(s, "attention.kv_lora_rank") && !gk_setting_counts(s, "kv_lora_rank"))
        return;
    if (!(shape->latent.rank = needed(s, rank, GK_MAX_HEAD_SIZE)))
        return;
    shape->latent.q_rank = gk_setting_count(s, "attention.q_lora_rank q_lora_rank", 0, GK_MAX_WIDTH);
    shape->latent.rope_size = needed(s, "rope.dimension_count qk_rope_head_dim", GK_MAX_HEAD_SIZE);
    shape->latent.value_size =
        needed(s, "attention.value_length_mla v_head_dim attention.value_length", GK_MAX_HEAD_SIZE);
    uint32_t size = needed(s, "attention.key_length_mla qk_nope_head_dim attention.key_length", GK_MAX_HEAD_SIZE);
    if (!shape->checkpoint)
        size -= GK_MIN(size, shape->latent.rope_size);
    shape->latent.plain_size = gk_setting_needed(s, "attention.key_length_mla", size);
    shape->latent.older_layout = !shape->checkpoint && !gk_setting_value(s, "attention.key_length_mla");
}

static void read_recurrent(gk_settings *s) {
    gk_shape *shape = s->shape;
    if (shape->arch && shape->arch->recurrent == GK_LAYER_ATTENTION)
        return;
    __typeof__(shape->recurrent) *r = &shape->recurrent;
    if ((r->taps = gk_setting_count(s, "shortconv.l_cache conv_L_cache", 0, GK_MAX_CONV_TAPS))) {
        r->conv_values = (r->taps - 1) * shape->width;
        return;
    }
    r->taps = needed(s, "ssm.conv_kernel linear_conv_kernel_dim mamba_d_conv", GK_MAX_CONV_TAPS);
    r->key_heads = needed(s, "ssm.group_count linear_num_key_heads mamba_n_groups", GK_MAX_HEADS);
    r->key_size = needed(s, "ssm.state_size linear_key_head_dim mamba_d_state", GK_MAX_HEAD_SIZE);
    r->value_heads = needed(s, "ssm.time_step_rank linear_num_value_heads mamba_n_heads", GK_MAX_HEADS);
    uint32_t inner = shape->checkpoint ? r->value_heads * needed(s, "ssm.inner_size linear_value_head_dim mamba_d_head",
                                                                 GK_MAX_HEAD_SIZE)
                                       : needed(s, "ssm.inner_size", GK_MAX_HEADS * GK_MAX_HEAD_SIZE);
    r->value_size = within(s, "the size of a recurrent head", inner / GK_MAX(r->value_heads, 1), GK_MAX_HEAD_SIZE);
    r->conv_values = (r->taps ? r->taps - 1 : 0) * (inner + 2 * r->key_heads * r->key_size);
    r->state_values = r->key_size * inner;
    if (shape->arch && !s->failed && (!r->value_size || inner % r->value_heads || r->value_heads % r->key_heads))
        gk_settings_fail(s, GK_MALFORMED, "%u recurrent values cannot be shared among %u heads in %u groups", inner,
                         r->value_heads, r->key_heads);
}

typedef enum { FULL, SLIDING, RECURRENT } layer_type;

static layer_type named_type(gk_settings *s, const json_t *types, uint32_t layer) {
    gk_str name = gk_json_str(json_array_get(types, layer));
    if (gk_str_is(name, "sliding_attention"))
        return SLIDING;
    if (s->shape->recurrent.taps &&
        (gk_str_is(name, "linear_attention") || gk_str_is(name, "mamba") || gk_str_is(name, "conv")))
        return RECURRENT;
    if (!name.size)
        gk_settings_fail(s, GK_MALFORMED, "layer_types has no value for layer %u", layer);
    else if (!gk_str_is(name, "full_attention") && !gk_str_is(name, "attention"))
        gk_settings_refuse(s, "the layer type %.*s is not supported", (int)GK_MIN(name.size, 64), name.data);
    return FULL;
}

/* Either a flag for each layer, or a period whose last layer is the exception; a period of 0 has none. */
static bool in_pattern(gk_settings *s, const char *keys, uint32_t layer) {
    if (json_is_array(gk_setting_value(s, keys)))
        return gk_setting_at(s, keys, layer, 0, 1);
    uint32_t period = gk_setting_count(s, keys, 1, UINT32_MAX);
    return !period || (layer + 1) % period;
}

static layer_type read_type(gk_settings *s, uint32_t layer) {
    const char *pattern = "attention.sliding_window_pattern sliding_window_pattern";
    const json_t *types = gk_setting_value(s, "layer_types");
    bool last = layer + 1 == s->shape->layer_count;
    if (last && gk_setting_counts(s, "global_head_dim"))
        return FULL; /* transformers insists on it for Gemma 4 */
    if (types)
        return named_type(s, types, layer);
    if (gk_setting_value(s, "attention.recurrent_layers"))
        return gk_setting_at(s, "attention.recurrent_layers", layer, 0, 1) ? RECURRENT : FULL;
    if (in_pattern(s, "full_attention_interval", layer))
        return RECURRENT;
    bool low = layer < gk_setting_count(s, "max_window_layers", UINT32_MAX, UINT32_MAX);
    return (gk_setting_value(s, pattern) ? low && in_pattern(s, pattern, layer) : !low) ? SLIDING : FULL;
}

static void read_heads(gk_settings *s, gk_layer_shape *layer, uint32_t index) {
    const gk_shape *shape = s->shape;
    layer->heads = gk_setting_at(s, HEADS, index, 0, GK_MAX_HEADS);
    layer->kv_heads = gk_setting_at(s, KV_HEADS, index, layer->heads, GK_MAX_HEADS);
    const char *keys = layer->window ? "attention.key_length_swa " KEY_SIZE : KEY_SIZE;
    const char *values = layer->window ? "attention.value_length_swa " VALUE_SIZE : VALUE_SIZE;
    uint32_t even_share = layer->heads ? shape->width / layer->heads : 0;
    layer->key_size = gk_setting_at(s, keys, index, even_share, UINT32_MAX);
    layer->value_size = gk_setting_at(s, values, index, even_share, UINT32_MAX);
    if (!layer->window && gk_setting_value(s, "global_head_dim") && !gk_setting_value(s, "per_layer_config")) {
        layer->key_size = layer->value_size = gk_setting_count(s, "global_head_dim", 0, GK_MAX_HEAD_SIZE);
        if (gk_setting_flag(s, "attention_k_eq_v", false))
            layer->kv_heads = gk_setting_count(s, "num_global_key_value_heads", layer->kv_heads, GK_MAX_HEADS);
    }
    within(s, "the size of a head", GK_MAX(layer->key_size, layer->value_size), GK_MAX_HEAD_SIZE);
}

static void check_heads(gk_settings *s, const gk_layer_shape *layer) {
    gk_setting_needed(s, HEADS, layer->heads);
    gk_setting_needed(s, KV_HEADS, layer->kv_heads);
    gk_setting_needed(s, KEY_SIZE, layer->key_size);
    if (layer->kind == GK_LAYER_ATTENTION)
        gk_setting_needed(s, VALUE_SIZE, layer->value_size);
    if (s->shape->arch && layer->kv_heads && layer->heads % layer->kv_heads)
        gk_settings_fail(s, GK_MALFORMED, "%u heads cannot share %u key-value heads", layer->heads, layer->kv_heads);
}

static void read_mixer(gk_settings *s, gk_layer_shape *layer, uint32_t index) {
    const gk_shape *shape = s->shape;
    layer_type type = read_type(s, index);
    if (type == SLIDING && gk_setting_flag(s, "use_sliding_window", true))
        layer->window = gk_setting_count(s, "attention.sliding_window sliding_window", 0, GK_MAX_TRAINED_CONTEXT);
    layer->cache_layer = index;
    read_heads(s, layer, index);
    gk_layer_kind recurrent = shape->arch ? shape->arch->recurrent : GK_LAYER_UNKNOWN;
    if (recurrent != GK_LAYER_ATTENTION && (type == RECURRENT || !layer->kv_heads)) {
        *layer = (gk_layer_shape){.kind = recurrent, .cache_layer = index};
        return;
    }
    if (shape->latent.rank) {
        layer->kind = GK_LAYER_LATENT;
        if (shape->checkpoint || (shape->arch && !shape->latent.older_layout)) {
            layer->kv_heads = 1;
            layer->key_size = shape->latent.rank + shape->latent.rope_size;
            layer->value_size = 0;
        }
    }
    check_heads(s, layer);
}

/* The last layers read the cache of the last layer before them that is of their kind. */
static void share_caches(gk_settings *s) {
    gk_shape *shape = s->shape;
    uint32_t first = shape->layer_count -
                     gk_setting_count(s, "attention.shared_kv_layers num_kv_shared_layers", 0, shape->layer_count);
    for (uint32_t i = first; i < shape->layer_count; i++) {
        gk_layer_shape *layer = &shape->layers[i];
        for (uint32_t earlier = 0; earlier < first; earlier++)
            if (shape->layers[earlier].window == layer->window)
                layer->cache_layer = earlier;
        const gk_layer_shape *source = &shape->layers[layer->cache_layer];
        if (source == layer || source->kv_heads != layer->kv_heads || source->key_size != layer->key_size ||
            source->value_size != layer->value_size)
            gk_settings_fail(s, GK_MALFORMED, "layer %u has no earlier layer like it whose cache it could share", i);
    }
}

static bool is_dense(gk_settings *s, uint32_t layer) {
    const json_t *types = gk_setting_value(s, "mlp_layer_types"), *listed = gk_setting_value(s, "mlp_only_layers");
    if (types)
        return !gk_str_is(gk_json_str(json_array_get(types, layer)), "sparse");
    for (size_t i = 0; i < json_array_size(listed) && i < GK_MAX_LAYERS; i++)
        if (json_number_value(json_array_get(listed, i)) == layer)
            return true;
    const char *leading = "leading_dense_block_count first_k_dense_replace num_dense_layers";
    return in_pattern(s, "decoder_sparse_step", layer) || !gk_setting_flag(s, "enable_moe_block", true) ||
           layer < gk_setting_count(s, leading, 0, UINT32_MAX);
}

static void read_feed_forward(gk_settings *s, gk_layer_shape *layer, uint32_t index) {
    const gk_shape *shape = s->shape;
    uint32_t size = gk_setting_at(s, FFN_SIZE, index, 0, GK_MAX_FFN_SIZE);
    if (layer->cache_layer != index && gk_setting_flag(s, "use_double_wide_mlp", false))
        size = within(s, "a doubled intermediate_size", 2 * size, GK_MAX_FFN_SIZE);
    if (!is_dense(s, index))
        layer->experts =
            gk_setting_count(s, "expert_count num_local_experts num_experts n_routed_experts", 0, GK_MAX_EXPERTS);
    if (!layer->experts || gk_has_trait(shape, GK_EXPERT_BRANCH))
        layer->dense_size = gk_setting_needed(s, FFN_SIZE, size);
    if (!layer->experts)
        return;
    layer->experts_used = needed_at(s, EXPERTS_USED, index, layer->experts);
    /* Where an architecture has a key for it, files from before that key gave the size of all used experts. */
    const char *expert_size = "expert_feed_forward_length moe_intermediate_size";
    bool whole = shape->arch && gk_setting_counts(s, "expert_feed_forward_length");
    uint32_t fallback = whole ? size / GK_MAX(layer->experts_used, 1) : size;
    layer->expert_size =
        gk_setting_needed(s, expert_size, gk_setting_at(s, expert_size, index, fallback, GK_MAX_FFN_SIZE));
    if (layer->dense_size)
        return;
    uint64_t shared =
        (uint64_t)layer->expert_size * gk_setting_count(s, "expert_shared_count n_shared_experts", 0, GK_MAX_EXPERTS);
    const char *shared_size =
        "expert_shared_feed_forward_length shared_expert_intermediate_size shared_intermediate_size";
    layer->dense_size = gk_setting_count(s, shared_size, within(s, "the shared experts' size", shared, GK_MAX_FFN_SIZE),
                                         GK_MAX_FFN_SIZE);
    if (!layer->dense_size && !shape->checkpoint && gk_has_trait(shape, GK_GATED_SHARED))
        layer->dense_size = gk_setting_needed(s, shared_size, size);
}

static void read_layers(gk_settings *s) {
    gk_shape *shape = s->shape;
    shape->layers = GK_NEW(gk_layer_shape, shape->layer_count + 1);
    for (uint32_t i = 0; i < shape->layer_count; i++)
        read_mixer(s, &shape->layers[i], i);
    share_caches(s);
    uint64_t experts = 0;
    for (uint32_t i = 0; i < shape->layer_count; i++) {
        read_feed_forward(s, &shape->layers[i], i);
        experts += shape->layers[i].experts;
    }
    within(s, "the number of experts in all layers", experts, GK_MAX_ALL_EXPERTS);
}

bool gk_shape_read(const gk_model *model, gk_shape *shape, gk_error *err) {
    *shape = (gk_shape){0};
    gk_settings settings;
    if (!gk_settings_open(&settings, model, shape, err))
        return false;
    read_sizes(&settings, model);
    read_latent(&settings);
    read_recurrent(&settings);
    read_layers(&settings);
    if (!settings.failed && !shape->refusal.code) {
        gk_arithmetic_read(&settings);
        gk_rope_read(&settings);
    }
    gk_settings_close(&settings);
    return !settings.failed;
}

void gk_shape_free(gk_shape *shape) {
    free(shape->layers);
    shape->layers = NULL;
}
