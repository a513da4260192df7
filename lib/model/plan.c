#include "model/plan.h"

#include "model/arch.h"
#include "model/plan_blocks.h"
#include "model/rope.h"

#include <xxhash.h>

static gk_rope plan_rope(gk_plan *plan, const gk_rope_shape *shape) {
    float *frequencies = GK_ARENA_NEW(&plan->arena, float, shape->dims / 2 + 1);
    gk_rope_frequencies(shape, frequencies);
    return (gk_rope){
        .dims = shape->dims, .halves = shape->halves, .frequencies = frequencies, .magnitude = (float)shape->magnitude};
}

static void bind_norms(gk_binder *b, gk_layer *layer) {
    static const char AFTER_ATTENTION[] = "post_attention_norm post_attention_layernorm";
    uint32_t width = b->shape->width;
    layer->mixer_norm = gk_bind_norm(b, "attn_norm input_layernorm", GK_REQUIRED, width);
    if (gk_has_trait(b->shape, GK_SANDWICH_NORMS)) {
        layer->mixer_post_norm = gk_bind_norm(b, AFTER_ATTENTION, GK_REQUIRED, width);
        layer->ffn_norm = gk_bind_norm(b, "ffn_norm pre_feedforward_layernorm", GK_REQUIRED, width);
        layer->ffn_post_norm = gk_bind_norm(b, "post_ffw_norm post_feedforward_layernorm", GK_REQUIRED, width);
    } else {
        bool renamed = gk_has_trait(b->shape, GK_POST_NORM_NAME);
        layer->ffn_norm =
            gk_bind_norm(b, renamed ? AFTER_ATTENTION : "ffn_norm post_attention_layernorm", GK_REQUIRED, width);
    }
}

static void bind_layer(gk_binder *b, uint32_t index, const gk_rope *rope, gk_layer *layer) {
    const gk_shape *shape = b->shape;
    gk_bind_in_layer(b, index);
    bind_norms(b, layer);
    gk_plan_mixer(b, index, rope, layer);
    gk_plan_feed_forward(b, &shape->layers[index], layer);
    if (shape->side_size) {
        layer->side.gate =
            gk_bind_linear(b, "inp_gate per_layer_input_gate", GK_ABSENT, shape->side_size, shape->width);
        layer->side.project = gk_bind_linear(b, "proj per_layer_projection", GK_ABSENT, shape->width, shape->side_size);
        layer->side.norm = gk_bind_norm(b, "post_norm post_per_layer_input_norm", GK_REQUIRED, shape->width);
    }
    if (gk_has_trait(shape, GK_OUTPUT_SCALES))
        layer->output_scale = gk_bind_vector(b, "layer_output_scale.weight layer_scalar", GK_OPTIONAL, 1);
}

static void bind_layers(gk_binder *b) {
    const gk_shape *shape = b->shape;
    gk_rope rope = plan_rope(b->plan, &shape->rope), window_rope = plan_rope(b->plan, &shape->window_rope);
    gk_bind_in_model(b);
    if (gk_has_trait(shape, GK_ROPE_DIVISORS) && rope.dims)
        rope.divisors = gk_bind_vector(b, "rope_freqs.weight", GK_OPTIONAL, rope.dims / 2);
    gk_layer *layers = GK_ARENA_NEW(&b->plan->arena, gk_layer, shape->layer_count);
    for (uint32_t i = 0; i < shape->layer_count && !b->failed; i++)
        bind_layer(b, i, shape->layers[i].window ? &window_rope : &rope, &layers[i]);
    b->plan->layers = layers;
}

static void bind_ends(gk_binder *b) {
    const gk_shape *shape = b->shape;
    gk_plan *plan = b->plan;
    gk_bind_in_model(b);
    plan->embedding = gk_bind_matrix(b, "token_embd embed_tokens", GK_REQUIRED, shape->vocab_size, shape->width);
    plan->output_norm = gk_bind_norm(b, "output_norm norm", GK_REQUIRED, shape->width);
    if ((plan->side.size = shape->side_size)) {
        uint32_t all = shape->side_size * shape->layer_count;
        plan->side.embedding =
            gk_bind_matrix(b, "per_layer_token_embd embed_tokens_per_layer", GK_REQUIRED, shape->vocab_size, all);
        plan->side.project =
            gk_bind_linear(b, "per_layer_model_proj per_layer_model_projection", GK_ABSENT, all, shape->width);
        plan->side.norm =
            gk_bind_norm(b, "per_layer_proj_norm per_layer_projection_norm", GK_REQUIRED, shape->side_size);
    }
    gk_bind_in_head(b);
    plan->output.weight = gk_bind_matrix(b, "output lm_head", shape->has.head, shape->vocab_size, shape->width);
    plan->output.bias = gk_bind_bias(b, "output lm_head", shape->has.head_bias, shape->vocab_size);
    if (!plan->output.weight.rows)
        plan->output.weight = plan->embedding;
}

static bool plan_shape(const gk_model *model, const gk_shape *shape, gk_plan *plan, gk_error *err) {
    *plan = (gk_plan){.width = shape->width,
                      .vocab_size = shape->vocab_size,
                      .trained_context = shape->trained_context,
                      .layer_count = shape->layer_count,
                      .norm_epsilon = shape->norm_epsilon,
                      .embedding_scale = shape->embedding_scale,
                      .residual_scale = shape->residual_scale,
                      .logit_scale = shape->logit_scale,
                      .logit_cap = shape->logit_cap,
                      .activation = shape->arch->activation};
    gk_binder binder;
    gk_binder_open(&binder, model, shape, plan, err);
    bind_ends(&binder);
    bind_layers(&binder);
    return gk_binder_close(&binder);
}

bool gk_plan_build(gk_model *model, gk_plan *plan, gk_error *err) {
    *plan = (gk_plan){0};
    gk_shape shape;
    bool ok = gk_shape_read(model, &shape, err);
    if (shape.refusal.code) {
        *err = shape.refusal;
        ok = false;
    }
    ok = ok && plan_shape(model, &shape, plan, err);
    gk_shape_free(&shape);
    gk_str config;
    if (ok && gk_model_config(model) && (ok = gk_model_side(model, "config.json", &config, err)))
        plan->config_hash = XXH3_64bits(config.data, config.size);
    if (!ok)
        gk_plan_free(plan);
    return ok || gk_fail_in(err, "%s", gk_model_reference(model));
}

void gk_plan_free(gk_plan *plan) {
    gk_arena_free(&plan->arena);
    *plan = (gk_plan){0};
}
