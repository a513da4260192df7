#include "model/arch.h"
#include "model/plan_blocks.h"

#include <math.h>

typedef struct {
    const char *gate, *up, *down;
} mlp_names;

static gk_mlp bind_mlp(gk_binder *b, const mlp_names *names, gk_presence bias, uint32_t size) {
    gk_mlp mlp = {.gate = gk_bind_linear(b, names->gate, bias, size, b->shape->width)};
    mlp.up = gk_bind_linear(b, names->up, bias, size, b->shape->width);
    mlp.down = gk_bind_linear(b, names->down, bias, b->shape->width, size);
    return mlp;
}

#define FUSED_GATE_UP                                                                                                  \
    "ffn_gate_up_exps.weight mlp.experts.gate_up_proj experts.gate_up_proj block_sparse_moe.experts.gate_up_proj "     \
    "block_sparse_moe.input_linear.weight"
#define STACKED_DOWN                                                                                                   \
    "ffn_down_exps.weight mlp.experts.down_proj experts.down_proj block_sparse_moe.experts.down_proj "                 \
    "block_sparse_moe.output_linear.weight"

/* Three tensors for each expert, under Qwen's names or Mixtral's. */
static void bind_single_experts(gk_binder *b, const gk_layer_shape *sizes, gk_mlp *mlps) {
    static const char *const parts[2][3] = {{"gate_proj", "up_proj", "down_proj"}, {"w1", "w3", "w2"}};
    bool mixtral = gk_bind_exists(b, "- block_sparse_moe.gate", ".weight");
    bool numbered = mixtral || gk_bind_exists(b, "- mlp.experts.0.w1", ".weight");
    for (uint32_t e = 0; e < sizes->experts; e++) {
        char names[3][64];
        for (size_t i = 0; i < 3; i++)
            snprintf(names[i], sizeof names[i], "- %s.experts.%u.%s", mixtral ? "block_sparse_moe" : "mlp", e,
                     parts[numbered][i]);
        mlps[e] = bind_mlp(b, &(mlp_names){names[0], names[1], names[2]}, GK_ABSENT, sizes->expert_size);
    }
}

static void bind_stacked_experts(gk_binder *b, const gk_layer_shape *sizes, gk_mlp *mlps) {
    uint32_t count = sizes->experts, size = sizes->expert_size, width = b->shape->width;
    bool fused = b->shape->checkpoint || gk_bind_exists(b, FUSED_GATE_UP, "");
    gk_stack gate = fused ? gk_bind_stack(b, FUSED_GATE_UP, "", GK_REQUIRED, count, 2 * size, width)
                          : gk_bind_stack(b, "ffn_gate_exps", ".weight", GK_REQUIRED, count, size, width);
    gk_stack up = fused ? gate : gk_bind_stack(b, "ffn_up_exps", ".weight", GK_REQUIRED, count, size, width);
    gk_stack down = gk_bind_stack(b, STACKED_DOWN, "", GK_REQUIRED, count, width, size);
    for (uint32_t e = 0; e < count; e++) {
        mlps[e].gate.weight = gk_stack_rows(b, &gate, e, 0, size);
        mlps[e].up.weight = gk_stack_rows(b, &up, e, fused ? size : 0, size);
        mlps[e].down.weight = gk_stack_rows(b, &down, e, 0, width);
    }
}

static void bind_transposed_experts(gk_binder *b, const gk_layer_shape *sizes, gk_mlp *mlps) {
    uint32_t count = sizes->experts, size = sizes->expert_size, width = b->shape->width;
    gk_stack gate_up = gk_bind_stack(b, FUSED_GATE_UP, "", GK_REQUIRED, count, width, 2 * size);
    gk_stack down = gk_bind_stack(b, STACKED_DOWN, "", GK_REQUIRED, count, size, width);
    for (uint32_t e = 0; e < count; e++) {
        mlps[e].gate.weight = gk_transposed(gk_stack_rows(b, &gate_up, e, 0, width), 0, 2);
        mlps[e].up.weight = gk_transposed(gk_stack_rows(b, &gate_up, e, 0, width), 1, 2);
        mlps[e].down.weight = gk_transposed(gk_stack_rows(b, &down, e, 0, size), 0, 1);
    }
}

static void bind_expert_biases(gk_binder *b, const gk_layer_shape *sizes, gk_mlp *mlps) {
    uint32_t count = sizes->experts, size = sizes->expert_size, width = b->shape->width;
    bool in_turns = b->shape->checkpoint;
    gk_stack gate = gk_bind_stack(b, "ffn_gate_exps.bias mlp.experts.gate_up_proj_bias", "", GK_REQUIRED, count, 1,
                                  in_turns ? 2 * size : size);
    gk_stack up = in_turns ? gate : gk_bind_stack(b, "ffn_up_exps.bias", "", GK_REQUIRED, count, 1, size);
    gk_stack down = gk_bind_stack(b, "ffn_down_exps.bias mlp.experts.down_proj_bias", "", GK_REQUIRED, count, 1, width);
    if (in_turns) { /* so each expert's are `size` rows of two */
        gate.rows = up.rows = size;
        gate.cols = up.cols = 2;
    }
    for (uint32_t e = 0; e < count; e++) {
        gk_vector gates = gk_stack_rows(b, &gate, e, 0, gate.rows), ups = gk_stack_rows(b, &up, e, 0, up.rows);
        mlps[e].gate.bias = in_turns ? gk_transposed(gates, 0, 2) : gates;
        mlps[e].up.bias = in_turns ? gk_transposed(ups, 1, 2) : ups;
        mlps[e].down.bias = gk_stack_rows(b, &down, e, 0, 1);
    }
}

static const gk_mlp *bind_experts(gk_binder *b, const gk_layer_shape *sizes) {
    const gk_shape *shape = b->shape;
    gk_mlp *mlps = GK_ARENA_NEW(&b->plan->arena, gk_mlp, sizes->experts);
    if (shape->checkpoint && gk_has_trait(shape, GK_TRANSPOSED_EXPERTS))
        bind_transposed_experts(b, sizes, mlps);
    else if (!shape->checkpoint || gk_bind_exists(b, FUSED_GATE_UP, "") || gk_bind_exists(b, STACKED_DOWN, ""))
        bind_stacked_experts(b, sizes, mlps);
    else
        bind_single_experts(b, sizes, mlps);
    if (gk_has_trait(shape, GK_EXPERT_BIASES))
        bind_expert_biases(b, sizes, mlps);
    return mlps;
}

static void bind_router(gk_binder *b, const gk_layer_shape *sizes, gk_experts *e) {
    const gk_shape *shape = b->shape;
    e->count = sizes->experts;
    e->used = sizes->experts_used;
    e->score = shape->routing.sigmoid ? GK_SCORE_SIGMOID : GK_SCORE_SOFTMAX;
    e->renormalise = shape->routing.renormalise;
    e->scale = shape->routing.scale;
    e->groups = shape->routing.groups;
    e->groups_used = shape->routing.groups_used;
    e->group_best = shape->routing.group_best;
    e->router = gk_bind_linear(b,
                               "ffn_gate_inp mlp.gate mlp.router router.proj block_sparse_moe.gate "
                               "block_sparse_moe.router.layer block_sparse_moe.router",
                               gk_has_trait(shape, GK_EXPERT_BIASES) ? GK_REQUIRED : GK_ABSENT, e->count, shape->width);
    e->select_bias = gk_bind_vector(b,
                                    "exp_probs_b.bias mlp.gate.e_score_correction_bias mlp.e_score_correction_bias "
                                    "block_sparse_moe.e_score_correction_bias",
                                    shape->has.select_bias, e->count);
}

static void bind_expert_branch(gk_binder *b, gk_layer *layer) {
    gk_experts *e = &layer->experts;
    uint32_t width = b->shape->width;
    e->router_norm = gk_bind_vector(b, "ffn_gate_inp.scale router.scale", GK_REQUIRED, width);
    e->router_scale = 1 / sqrtf((float)width);
    e->scales = gk_bind_vector(b, "ffn_down_exps.scale router.per_expert_scale",
                               b->shape->checkpoint ? GK_REQUIRED : GK_OPTIONAL, e->count);
    e->norm = gk_bind_norm(b, "pre_ffw_norm_2 pre_feedforward_layernorm_2", GK_REQUIRED, width);
    e->post_norm = gk_bind_norm(b, "post_ffw_norm_2 post_feedforward_layernorm_2", GK_REQUIRED, width);
    layer->dense_post_norm = gk_bind_norm(b, "post_ffw_norm_1 post_feedforward_layernorm_1", GK_REQUIRED, width);
}

void gk_plan_feed_forward(gk_binder *binder, const gk_layer_shape *sizes, gk_layer *layer) {
    static const mlp_names dense = {"ffn_gate mlp.gate_proj", "ffn_up mlp.up_proj", "ffn_down mlp.down_proj"};
    static const mlp_names shared = {"ffn_gate_shexp mlp.shared_experts.gate_proj mlp.shared_expert.gate_proj",
                                     "ffn_up_shexp mlp.shared_experts.up_proj mlp.shared_expert.up_proj",
                                     "ffn_down_shexp mlp.shared_experts.down_proj mlp.shared_expert.down_proj"};
    const gk_shape *shape = binder->shape;
    bool branch = gk_has_trait(shape, GK_EXPERT_BRANCH);
    if (!sizes->experts || branch)
        layer->dense = bind_mlp(binder, &dense, shape->has.mlp_bias, sizes->dense_size);
    if (!sizes->experts)
        return;
    bind_router(binder, sizes, &layer->experts);
    layer->experts.mlps = bind_experts(binder, sizes);
    if (branch)
        bind_expert_branch(binder, layer);
    else if (sizes->dense_size)
        layer->dense = bind_mlp(binder, &shared, GK_ABSENT, sizes->dense_size);
    if (sizes->dense_size && gk_has_trait(shape, GK_GATED_SHARED))
        layer->dense_gate =
            gk_bind_linear(binder, "ffn_gate_inp_shexp mlp.shared_expert_gate", GK_ABSENT, 1, shape->width);
}
