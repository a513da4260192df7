#include "model/arch.h"
#include "model/plan_blocks.h"

#include <math.h>

typedef struct {
    const char *names;
    uint32_t outputs;
    gk_presence presence;
    gk_linear *linear;
} projection;

/* Projections of the layer's input, which a GGUF file may also hold as one tensor, each under the one before. */
static void bind_projections(gk_binder *b, const char *fused, gk_presence bias, const projection *parts, size_t count) {
    uint32_t width = b->shape->width, total = 0, first = 0;
    for (size_t i = 0; i < count; i++)
        total += parts[i].outputs;
    gk_stack weights = gk_bind_stack(b, fused, ".weight", GK_OPTIONAL, 1, total, width);
    gk_stack biases = gk_bind_stack(b, fused, ".bias", bias ? GK_OPTIONAL : GK_ABSENT, 1, 1, total);
    for (const projection *part = parts; part < parts + count; first += part->outputs, part++) {
        if (part->presence == GK_ABSENT)
            continue;
        part->linear->weight = weights.tensor ? gk_stack_rows(b, &weights, 0, first, part->outputs)
                                              : gk_bind_matrix(b, part->names, part->presence, part->outputs, width);
        part->linear->bias = biases.tensor ? gk_stack_values(b, &biases, 0, first, part->outputs)
                                           : gk_bind_bias(b, part->names, bias, part->outputs);
    }
}

static gk_linear bind_output(gk_binder *b, uint32_t inputs) {
    return gk_bind_linear(b, "attn_output self_attn.o_proj", b->shape->has.output_bias, b->shape->width, inputs);
}

static void bind_attention(gk_binder *b, uint32_t index, gk_attention *a) {
    static const char K[] = "attn_k self_attn.k_proj", V[] = "attn_v self_attn.v_proj";
    static const char K_NORM[] = "attn_k_norm self_attn.k_norm";
    const gk_shape *shape = b->shape;
    const gk_layer_shape *sizes = &shape->layers[index];
    a->heads = sizes->heads;
    a->kv_heads = sizes->kv_heads;
    a->key_size = sizes->key_size;
    a->value_size = sizes->value_size;
    a->window = sizes->window;
    a->cache_layer = sizes->cache_layer;
    a->scale = shape->attention_scale != 0 ? shape->attention_scale : 1 / sqrtf((float)a->key_size);
    a->gated = gk_has_trait(shape, GK_GATED_QUERIES);
    a->normalise_values = gk_has_trait(shape, GK_VALUE_NORM);

    bool own = a->cache_layer == index, wide = gk_has_trait(shape, GK_WIDE_NORMS);
    uint32_t queries = a->heads * a->key_size, keys = a->kv_heads * a->key_size;
    bool keys_may_serve = a->key_size == a->value_size && (!a->window || !shape->checkpoint);
    gk_presence values = keys_may_serve ? shape->has.full_layer_values : GK_REQUIRED;
    const projection parts[] = {
        {"attn_q self_attn.q_proj", a->gated ? 2 * queries : queries, GK_REQUIRED, &a->q},
        {K, keys, own ? GK_REQUIRED : GK_ABSENT, &a->k},
        {V, a->kv_heads * a->value_size, own ? values : GK_ABSENT, &a->v},
    };
    bind_projections(b, "attn_qkv", shape->has.qkv_bias, parts, GK_COUNT(parts));
    a->q_norm = gk_bind_norm(b, "attn_q_norm self_attn.q_norm", shape->has.head_norms, wide ? queries : a->key_size);
    a->k_norm = gk_bind_norm(b, K_NORM, own ? shape->has.head_norms : GK_ABSENT, wide ? keys : a->key_size);
    if (!own) {
        gk_bind_ignore(b, K, ".weight");
        gk_bind_ignore(b, V, ".weight");
        gk_bind_ignore(b, K_NORM, ".weight");
    }
    if (gk_has_trait(shape, GK_SINKS))
        a->sinks = gk_bind_vector(b, "attn_sinks.weight self_attn.sinks", GK_REQUIRED, a->heads);
    a->output = bind_output(b, a->heads * a->value_size);
}

/* The matrices between each head and the cache. The older layout gives both from the cache's side. */
static void bind_latent_heads(gk_binder *b, gk_latent_attention *a) {
    gk_weight *absorb = GK_ARENA_NEW(&b->plan->arena, gk_weight, a->heads);
    gk_weight *expand = GK_ARENA_NEW(&b->plan->arena, gk_weight, a->heads);
    a->absorb = absorb;
    a->expand = expand;
    /* Some files hold both layouts. */
    gk_bind_ignore(b, "attn_kv_b", ".weight");
    gk_bind_ignore(b, "attn_k_b", ".weight");
    gk_bind_ignore(b, "attn_v_b", ".weight");
    if (b->shape->checkpoint || b->shape->latent.older_layout) {
        uint32_t rows = a->plain_size + a->value_size;
        gk_stack both =
            gk_bind_stack(b, "attn_kv_b self_attn.kv_b_proj", ".weight", GK_REQUIRED, 1, a->heads * rows, a->rank);
        for (uint32_t head = 0; head < a->heads; head++) {
            absorb[head] = gk_transposed(gk_stack_rows(b, &both, 0, head * rows, a->plain_size), 0, 1);
            expand[head] = gk_stack_rows(b, &both, 0, head * rows + a->plain_size, a->value_size);
        }
        return;
    }
    gk_stack keys = gk_bind_stack(b, "attn_k_b", ".weight", GK_REQUIRED, a->heads, a->rank, a->plain_size);
    gk_stack values = gk_bind_stack(b, "attn_v_b", ".weight", GK_REQUIRED, a->heads, a->value_size, a->rank);
    for (uint32_t head = 0; head < a->heads; head++)
        absorb[head] = gk_stack_rows(b, &keys, head, 0, a->rank);
    for (uint32_t head = 0; head < a->heads; head++)
        expand[head] = gk_stack_rows(b, &values, head, 0, a->value_size);
}

static void bind_latent(gk_binder *b, uint32_t heads, gk_latent_attention *a) {
    const gk_shape *shape = b->shape;
    a->heads = heads;
    a->rank = shape->latent.rank;
    a->plain_size = shape->latent.plain_size;
    a->value_size = shape->latent.value_size;
    a->scale = shape->attention_scale;
    /* transformers does not hand the configured epsilon to these two norms. */
    a->norm_epsilon = shape->checkpoint ? 1e-6f : shape->norm_epsilon;
    uint32_t q_rank = shape->latent.q_rank, queries = heads * (a->plain_size + shape->latent.rope_size);
    if (q_rank) {
        a->q_down = gk_bind_linear(b, "attn_q_a self_attn.q_a_proj", shape->has.qkv_bias, q_rank, shape->width);
        a->q_norm = gk_bind_norm(b, "attn_q_a_norm self_attn.q_a_layernorm", GK_REQUIRED, q_rank);
        a->q = gk_bind_linear(b, "attn_q_b self_attn.q_b_proj", GK_ABSENT, queries, q_rank);
    } else {
        a->q = gk_bind_linear(b, "attn_q self_attn.q_proj", GK_ABSENT, queries, shape->width);
    }
    a->kv_down = gk_bind_linear(b, "attn_kv_a_mqa self_attn.kv_a_proj_with_mqa", shape->has.qkv_bias,
                                a->rank + shape->latent.rope_size, shape->width);
    a->kv_norm = gk_bind_norm(b, "attn_kv_a_norm self_attn.kv_a_layernorm", GK_REQUIRED, a->rank);
    bind_latent_heads(b, a);
    a->output = bind_output(b, heads * a->value_size);
}

static void bind_delta_inputs(gk_binder *b, gk_delta_net *d, uint32_t channels) {
    static const char QKVZ[] = "ssm_in linear_attn.in_proj_qkvz", BETA_ALPHA[] = "ssm_ba linear_attn.in_proj_ba";
    uint32_t width = b->shape->width, values = d->value_heads * d->value_size;
    const projection inputs[] = {
        {"attn_qkv linear_attn.in_proj_qkv", channels, GK_REQUIRED, &d->qkv},
        {"attn_gate linear_attn.in_proj_z", values, GK_REQUIRED, &d->z},
    };
    const projection gates[] = {
        {"ssm_beta linear_attn.in_proj_b", d->value_heads, GK_REQUIRED, &d->beta},
        {"ssm_alpha linear_attn.in_proj_a", d->value_heads, GK_REQUIRED, &d->alpha},
    };
    bool grouped = !gk_has_trait(b->shape, GK_TILED_VALUES);
    if (grouped && (b->shape->checkpoint || gk_bind_exists(b, QKVZ, ".weight")))
        d->qkvz = gk_bind_linear(b, QKVZ, GK_ABSENT, channels + values, width);
    else
        bind_projections(b, "attn_qkv_gate", GK_ABSENT, inputs, GK_COUNT(inputs));
    if (grouped)
        d->beta_alpha = gk_bind_linear(b, BETA_ALPHA, GK_ABSENT, 2 * d->value_heads, width);
    else
        bind_projections(b, "ssm_beta_alpha", GK_ABSENT, gates, GK_COUNT(gates));
}

static void bind_delta_net(gk_binder *b, gk_delta_net *d) {
    const gk_shape *shape = b->shape;
    d->key_heads = shape->recurrent.key_heads;
    d->value_heads = shape->recurrent.value_heads;
    d->key_size = shape->recurrent.key_size;
    d->value_size = shape->recurrent.value_size;
    d->tiled = !shape->checkpoint && gk_has_trait(shape, GK_TILED_VALUES);
    uint32_t values = d->value_heads * d->value_size, channels = 2 * d->key_heads * d->key_size + values;
    bind_delta_inputs(b, d, channels);
    d->conv = gk_bind_matrix(b, "ssm_conv1d linear_attn.conv1d", GK_REQUIRED, channels, shape->recurrent.taps);
    d->time_bias = gk_bind_vector(b, "ssm_dt.bias linear_attn.dt_bias", GK_REQUIRED, d->value_heads);
    d->rate = gk_bind_vector(b, "ssm_a linear_attn.A_log", GK_REQUIRED, d->value_heads);
    d->rate.transform = shape->checkpoint ? GK_NEGATIVE_EXP : GK_AS_STORED;
    /* The one norm of these models that checkpoints store as it is. */
    d->norm = gk_bind_matrix(b, "ssm_norm linear_attn.norm", GK_REQUIRED, 1, d->value_size);
    d->output = gk_bind_linear(b, "ssm_out linear_attn.out_proj", GK_ABSENT, shape->width, values);
}

void gk_plan_mixer(gk_binder *binder, uint32_t index, const gk_rope *rope, gk_layer *layer) {
    const gk_layer_shape *sizes = &binder->shape->layers[index];
    if (sizes->kind == GK_LAYER_DELTA_NET) {
        layer->mixer = GK_MIXER_DELTA_NET;
        bind_delta_net(binder, &layer->delta_net);
    } else if (sizes->kind == GK_LAYER_LATENT) {
        layer->mixer = GK_MIXER_LATENT;
        layer->latent.rope = *rope;
        bind_latent(binder, sizes->heads, &layer->latent);
    } else {
        layer->mixer = GK_MIXER_ATTENTION;
        layer->attention.rope = *rope;
        bind_attention(binder, index, &layer->attention);
    }
}
