#include "model/rope.h"

#include "model/arch.h"

#include <math.h>

/* How much YaRN sharpens attention to make up for stretching positions by `factor`. */
static double yarn_gain(double factor, double strength) {
    return factor <= 1 ? 1 : 1 + 0.1 * strength * log(factor);
}

static double nonzero(double value, double fallback) {
    return value != 0 ? value : fallback;
}

static gk_rope_shape unscaled(gk_settings *settings) {
    return (gk_rope_shape){.halves = !gk_setting_flag(settings, "rope_interleave", false),
                           .factor = 1,
                           .magnitude = 1,
                           .share = 1,
                           .fast = 32,
                           .slow = 1,
                           .whole_pairs = true};
}

static void refuse_scaling(gk_settings *settings, const json_t *type) {
    const char *name = json_string_value(type);
    gk_settings_refuse(settings, "the rotary scaling %.64s is not supported", name ? name : "of this model");
}

/* Multimodal models share the pairs among axes. Text has its position on the first three, and none on the fourth. */
static void check_sections(gk_settings *settings, uint32_t dims) {
    const char *key = "rope.dimension_sections";
    if (!gk_setting_value(settings, key))
        return;
    uint32_t sizes[4], total = 0;
    for (uint32_t axis = 0; axis < 4; axis++)
        total += sizes[axis] = gk_setting_at(settings, key, axis, 0, GK_MAX_HEAD_SIZE);
    bool interleaved = settings->shape->recurrent.taps > 0;
    for (uint32_t pair = 0; total && pair < dims / 2; pair++) {
        uint32_t place = pair % total;
        if (interleaved ? place / 3 >= sizes[place % 3] : place >= total - sizes[3])
            gk_settings_refuse(settings, "%s that leave some pairs without a position are not supported", key);
    }
}

static gk_rope_shape from_gguf(gk_settings *settings, bool window, uint32_t head_size) {
    gk_rope_shape rope = unscaled(settings);
    const char *dims = window ? "rope.dimension_count_swa rope.dimension_count attention.key_length"
                              : "rope.dimension_count attention.key_length";
    rope.dims = gk_setting_count(settings, dims, head_size, GK_MAX_HEAD_SIZE);
    rope.base = gk_setting_real(settings, window ? "rope.freq_base_swa rope.freq_base" : "rope.freq_base", 10000);
    rope.magnitude = gk_setting_real(settings, "rope.scaling.attn_factor", 1);
    check_sections(settings, rope.dims);
    const json_t *type = gk_setting_value(settings, "rope.scaling.type");
    if (gk_str_is(gk_json_str(type), "none") || (window && gk_has_trait(settings->shape, GK_PLAIN_WINDOW_ROPE)))
        return rope;
    rope.factor = nonzero(gk_setting_real(settings, "rope.scaling.factor rope.scale_linear", 1), 1);
    if (gk_str_is(gk_json_str(type), "yarn")) {
        rope.scaling = GK_ROPE_YARN;
        rope.original_context = nonzero(gk_setting_real(settings, "rope.scaling.original_context_length", 0),
                                        settings->shape->trained_context);
        if (gk_setting_real(settings, "rope.scaling.yarn_log_multiplier", 0) == 0)
            rope.magnitude *= yarn_gain(rope.factor, 1);
    } else if (type && !gk_str_is(gk_json_str(type), "linear")) {
        refuse_scaling(settings, type);
    }
    return rope;
}

static double gguf_latent_gain(gk_settings *settings, const gk_rope_shape *rope) {
    double strength = gk_setting_real(settings, "rope.scaling.yarn_log_multiplier", 0) / 0.1;
    double magnitude = rope->magnitude * (rope->scaling == GK_ROPE_YARN ? 1 : yarn_gain(rope->factor, 1));
    return magnitude * yarn_gain(rope->factor, strength);
}

/* The rotary keys of one kind of layer as one new object. Older files have them at the top and under rope_scaling. */
static json_t *config_parameters(const gk_settings *settings, bool window) {
    bool own = window && gk_has_trait(settings->shape, GK_PLAIN_WINDOW_ROPE);
    json_t *parameters = json_object_get(settings->values, "rope_parameters");
    json_t *scaling = json_object_get(settings->values, "rope_scaling");
    json_t *nested = json_object_get(parameters, window ? "sliding_attention" : "full_attention");
    json_t *merged = json_object();
    json_object_set(merged, "rope_theta",
                    json_object_get(settings->values, own ? "rope_local_base_freq" : "rope_theta"));
    json_object_set(merged, "partial_rotary_factor", json_object_get(settings->values, "partial_rotary_factor"));
    json_object_update(merged, nested);
    if (!own)
        json_object_update(merged, json_object_size(scaling) || nested ? scaling : parameters);
    return merged;
}

static void read_config_yarn(gk_settings *own, gk_rope_shape *rope) {
    rope->scaling = GK_ROPE_YARN;
    rope->factor = gk_setting_real(own, "factor", own->shape->trained_context / rope->original_context);
    rope->fast = nonzero(gk_setting_real(own, "beta_fast", 0), rope->fast);
    rope->slow = nonzero(gk_setting_real(own, "beta_slow", 0), rope->slow);
    rope->whole_pairs = gk_setting_flag(own, "truncate", true);
    double turning = gk_setting_real(own, "mscale", 0), all = gk_setting_real(own, "mscale_all_dim", 0);
    double gain = turning != 0 && all != 0 ? yarn_gain(rope->factor, turning) / yarn_gain(rope->factor, all)
                                           : yarn_gain(rope->factor, 1);
    rope->magnitude = gk_setting_real(own, "attention_factor", gain);
}

static void read_config_scaling(gk_settings *own, gk_rope_shape *rope, const json_t *type) {
    gk_str name = gk_json_str(type);
    rope->factor = gk_setting_real(own, "factor", 1);
    if (gk_str_is(name, "yarn")) {
        read_config_yarn(own, rope);
    } else if (gk_str_is(name, "llama3")) {
        rope->scaling = GK_ROPE_LLAMA3;
        rope->fast = gk_setting_real(own, "high_freq_factor", 0);
        rope->slow = gk_setting_real(own, "low_freq_factor", 0);
    } else if (gk_str_is(name, "proportional")) {
        rope->share = gk_setting_real(own, "partial_rotary_factor", 1);
    } else if (!gk_str_is(name, "linear")) {
        refuse_scaling(own, type);
    }
}

static gk_rope_shape from_config(gk_settings *settings, bool window, uint32_t head_size, double *latent_gain) {
    gk_rope_shape rope = unscaled(settings);
    gk_settings own = *settings;
    own.values = config_parameters(settings, window);
    rope.base = gk_setting_real(&own, "rope_theta", 0);
    const char *original = "original_max_position_embeddings";
    rope.original_context = gk_setting_real(gk_setting_value(settings, original) ? settings : &own, original,
                                            settings->shape->trained_context);
    const json_t *type = gk_setting_value(&own, "rope_type type");
    if (type && !gk_str_is(gk_json_str(type), "default"))
        read_config_scaling(&own, &rope, type);
    rope.dims = gk_setting_count(settings, "rotary_dim", head_size, GK_MAX_HEAD_SIZE);
    if (gk_setting_counts(settings, "partial_rotary_factor") && gk_setting_value(&own, "partial_rotary_factor") &&
        rope.share == 1)
        rope.dims = (uint32_t)(head_size * fmin(gk_setting_real(&own, "partial_rotary_factor", 1), 2));
    *latent_gain = yarn_gain(rope.factor, gk_setting_real(&own, "mscale_all_dim", 0));
    settings->failed |= own.failed;
    gk_settings_close(&own);
    return rope;
}

static bool makes_sense(const gk_rope_shape *rope, uint32_t head_size) {
    bool ramp_ok = rope->scaling == GK_ROPE_LINEAR || rope->original_context >= 1;
    if (rope->scaling == GK_ROPE_LLAMA3)
        ramp_ok = ramp_ok && rope->fast >= rope->slow && rope->slow > 0;
    return ramp_ok && rope->dims % 2 == 0 && rope->dims <= head_size && rope->base > 1 && rope->factor >= 1e-6;
}

void gk_rope_read(gk_settings *settings) {
    gk_shape *shape = settings->shape;
    uint32_t head_sizes[2] = {0};
    for (uint32_t i = 0; i < shape->layer_count; i++) {
        const gk_layer_shape *layer = &shape->layers[i];
        bool window = layer->window > 0, latent = layer->kind == GK_LAYER_LATENT;
        uint32_t head_size = latent ? shape->latent.rope_size : layer->key_size;
        if (!layer->kv_heads || head_sizes[window] == head_size)
            continue;
        if (head_sizes[window])
            gk_settings_refuse(settings, "layers of one kind with different head sizes are not supported");
        head_sizes[window] = head_size;
        gk_rope_shape *rope = window ? &shape->window_rope : &shape->rope;
        double gain = 1;
        *rope = shape->checkpoint ? from_config(settings, window, head_size, &gain)
                                  : from_gguf(settings, window, head_size);
        if (!makes_sense(rope, head_size))
            gk_settings_refuse(settings, "turning %u of a head's %u values on base %g, scaled by %g, is not supported",
                               rope->dims, head_size, rope->base, rope->factor);
        if (latent && !shape->checkpoint)
            gain = gguf_latent_gain(settings, rope);
        if (latent)
            shape->attention_scale = (float)(gain * gain / sqrt(shape->latent.plain_size + head_size));
    }
}

/* The pair, as a fraction, that turns this many times within the original context. */
static double pair_that_turns(const gk_rope_shape *rope, double turns) {
    return rope->dims * log(rope->original_context / (turns * 2 * M_PI)) / (2 * log(rope->base));
}

/* From 0, for a pair that keeps its frequency, to 1, for one that is slowed by the whole factor. */
static double scaled_part(const gk_rope_shape *rope, uint32_t pair, double frequency) {
    double part = 1;
    if (rope->scaling == GK_ROPE_LLAMA3) {
        double turns = rope->original_context * frequency / (2 * M_PI);
        part = (rope->fast - turns) / fmax(rope->fast - rope->slow, 1e-9);
    } else if (rope->scaling == GK_ROPE_YARN) {
        double first = pair_that_turns(rope, rope->fast), last = pair_that_turns(rope, rope->slow);
        first = fmax(rope->whole_pairs ? floor(first) : first, 0);
        last = fmin(rope->whole_pairs ? ceil(last) : last, rope->dims - 1);
        part = (pair - first) / fmax(last - first, 0.001);
    }
    return fmin(fmax(part, 0), 1);
}

void gk_rope_frequencies(const gk_rope_shape *rope, float *frequencies) {
    double turning = floor(rope->share * rope->dims / 2);
    for (uint32_t pair = 0; pair < rope->dims / 2; pair++) {
        double frequency = pair < turning ? pow(rope->base, -2.0 * pair / rope->dims) : 0;
        double part = scaled_part(rope, pair, frequency);
        frequencies[pair] = (float)(frequency * (1 - part + part / rope->factor));
    }
}
