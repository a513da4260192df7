#include "model/arithmetic.h"

#include "model/arch.h"

#include <math.h>

/* GGUF writes 0 for a factor that does nothing. */
static float read_factor(gk_settings *s, const char *keys) {
    float factor = (float)gk_setting_real(s, keys, 1);
    return factor != 0 ? factor : 1;
}

static void read_scales(gk_settings *s) {
    gk_shape *shape = s->shape;
    const char *epsilon = "attention.layer_norm_rms_epsilon rms_norm_eps";
    shape->norm_epsilon = (float)gk_setting_real(s, epsilon, 0);
    gk_setting_needed(s, epsilon, shape->norm_epsilon > 0);
    shape->logit_cap = (float)gk_setting_real(s, "final_logit_softcapping", 0);
    shape->logit_scale = 1 / read_factor(s, "logit_scale logits_scaling");
    shape->residual_scale = read_factor(s, "residual_scale residual_multiplier");
    shape->embedding_scale = gk_has_trait(shape, GK_SCALED_EMBEDDING)
                                 ? sqrtf((float)shape->width)
                                 : read_factor(s, "embedding_scale embedding_multiplier");
    shape->attention_scale = (float)gk_setting_real(s, "attention.scale attention_multiplier", 0);
    if (gk_setting_value(s, "query_pre_attn_scalar"))
        shape->attention_scale = 1 / sqrtf(read_factor(s, "query_pre_attn_scalar"));
    /* GGUF has no key for it, so llama.cpp knows the one Gemma 3 that differs, the 27B, by its depth. */
    if (!shape->checkpoint && !strcmp(shape->name, "gemma3") && shape->layer_count == 62) {
        uint32_t even_share = GK_MAX(shape->width / shape->layers[0].heads, 1);
        shape->attention_scale = 1 / sqrtf((float)even_share);
    }
}

static void check_activation(gk_settings *s) {
    gk_str name = gk_json_str(gk_setting_value(s, "hidden_act hidden_activation"));
    if (name.size && !gk_str_is(name, s->shape->arch->activation == GK_GEGLU ? "gelu_pytorch_tanh" : "silu"))
        gk_settings_refuse(s, "the activation %.*s is not supported for %s", (int)GK_MIN(name.size, 64), name.data,
                           s->shape->name);
}

static void check_layer_overrides(gk_settings *s) {
    const char *layer, *key;
    json_t *overrides, *value;
    json_object_foreach(json_object_get(s->values, "per_layer_config"), layer, overrides) {
        json_object_foreach(overrides, key, value) {
            if (strcmp(key, "head_dim") != 0 && strcmp(key, "num_key_value_heads") != 0)
                gk_settings_refuse(s, "%.64s in per_layer_config is not supported", key);
        }
    }
}

static void read_scoring(gk_settings *s) {
    enum { UNSTATED, SOFTMAX, SIGMOID };
    gk_shape *shape = s->shape;
    uint32_t function = gk_setting_count(s, "expert_gating_func", UNSTATED, UINT32_MAX);
    if (function > SIGMOID)
        gk_settings_refuse(s, "expert_gating_func = %u is not supported for %s", function, shape->name);
    /* The first GLM-4.7-Flash files did not say, and llama.cpp knows them by their size. */
    bool glm_flash = !shape->checkpoint && shape->latent.rank && shape->vocab_size == 154880 &&
                     (shape->layer_count == 47 || shape->layer_count == 48);
    shape->routing.sigmoid = function == SIGMOID || (function == UNSTATED && glm_flash);
    shape->routing.renormalise = gk_setting_flag(s, "expert_weights_norm norm_topk_prob", false);
    shape->routing.scale = read_factor(s, "expert_weights_scale routed_scaling_factor");
}

static void read_groups(gk_settings *s) {
    gk_shape *shape = s->shape;
    gk_str method = gk_json_str(gk_setting_value(s, "topk_method"));
    uint32_t groups = gk_setting_count(s, "expert_group_count n_group", 1, GK_MAX_EXPERTS);
    if (method.size && !gk_str_is(method, "greedy") && !gk_str_is(method, "group_limited_greedy"))
        gk_settings_refuse(s, "the topk_method %.*s is not supported", (int)GK_MIN(method.size, 64), method.data);
    if (groups <= 1 || gk_str_is(method, "greedy"))
        return;
    uint32_t used = gk_setting_count(s, "expert_group_used_count topk_group", 0, groups), best = method.size ? 1 : 2;
    for (uint32_t i = 0; i < shape->layer_count; i++) {
        const gk_layer_shape *layer = &shape->layers[i];
        uint32_t size = layer->experts / groups;
        if (layer->experts && (layer->experts % groups || size < best || used * size < layer->experts_used))
            gk_settings_fail(s, GK_MALFORMED, "%u of %u experts cannot be chosen from %u of %u groups",
                             layer->experts_used, layer->experts, used, groups);
    }
    shape->routing.groups = groups;
    shape->routing.groups_used = used;
    shape->routing.group_best = best;
}

/* True, false, or the word "optional": whichever the tensors show. */
static gk_presence presence(gk_settings *s, const char *keys) {
    if (gk_str_is(gk_json_str(gk_setting_value(s, keys)), "optional"))
        return GK_OPTIONAL;
    return gk_setting_flag(s, keys, false) ? GK_REQUIRED : GK_ABSENT;
}

static void read_presences(gk_settings *s) {
    gk_shape *shape = s->shape;
    shape->has.qkv_bias = presence(s, "qkv_bias attention_bias");
    shape->has.output_bias = presence(s, "output_bias attention_bias");
    shape->has.mlp_bias = presence(s, "mlp_bias");
    shape->has.head_bias = presence(s, "head_bias");
    shape->has.head_norms = presence(s, "use_qk_norm");
    shape->has.select_bias = presence(s, "select_bias");
    shape->has.head = presence(s, "lm_head tie_word_embeddings") ? GK_OPTIONAL : GK_REQUIRED;
    shape->has.full_layer_values = GK_REQUIRED - presence(s, "attention_k_eq_v");
}

void gk_arithmetic_read(gk_settings *settings) {
    read_scales(settings);
    check_activation(settings);
    check_layer_overrides(settings);
    read_scoring(settings);
    read_groups(settings);
    read_presences(settings);
}
