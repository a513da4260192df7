#include "engine/inventory.h"

/* Large matrices are cut into panels of about this size, so that any of them can stream through a small budget. */
enum { PANEL_BYTES = 8 << 20 };

typedef struct {
    gk_inventory *inventory;
    GK_LIST(gk_unit) core, experts;
    size_t *first_unit; /* [weight_count] */
    uint32_t stage;
    const gk_weight *unsupported;
} builder;

static void check_type(builder *b, const gk_weight *weight) {
    if (weight->rows && !b->unsupported && !gk_matmul_supports(weight->type))
        b->unsupported = weight;
}

static gk_piece *one_piece(gk_inventory *inventory, const gk_weight *weight, uint32_t first_row, uint32_t rows) {
    gk_piece *piece = GK_ARENA_NEW(&inventory->arena, gk_piece, 1);
    piece->weight = *weight;
    piece->weight.offset += first_row * gk_row_bytes(weight->type, weight->cols);
    piece->weight.rows = rows;
    return piece;
}

static void add(builder *b, const gk_weight *weight, gk_unit_kind kind) {
    check_type(b, weight);
    if (!weight->rows || b->unsupported || b->inventory->weights[weight->id].count)
        return;
    uint32_t panel = weight->rows;
    if (kind == GK_UNIT_MATRIX && !weight->transposed.width)
        panel = gk_round_up(gk_div_up(PANEL_BYTES, gk_row_bytes(weight->type, weight->cols)), GK_ROW_TILE);
    b->first_unit[weight->id] = b->core.count;
    for (uint32_t row = 0; row < weight->rows; row += panel) {
        gk_piece *piece = one_piece(b->inventory, weight, row, GK_MIN(panel, weight->rows - row));
        piece->as_floats = kind == GK_UNIT_VECTOR;
        GK_PUSH(&b->core,
                (gk_unit){.kind = kind, .stage = b->stage, .first_row = row, .piece_count = 1, .pieces = piece});
        b->inventory->weights[weight->id].count++;
    }
}

static void add_vector(builder *b, const gk_vector *vector) {
    add(b, vector, GK_UNIT_VECTOR);
}

static void add_linear(builder *b, const gk_linear *linear) {
    add(b, &linear->weight, GK_UNIT_MATRIX);
    add_vector(b, &linear->bias);
}

static void add_attention(builder *b, const gk_attention *a) {
    add_vector(b, &a->q_norm);
    add_vector(b, &a->k_norm);
    add_vector(b, &a->sinks);
    add_vector(b, &a->rope.divisors);
    add_linear(b, &a->q);
    add_linear(b, &a->k);
    add_linear(b, &a->v);
    add_linear(b, &a->output);
}

static void add_latent(builder *b, const gk_latent_attention *a) {
    add_vector(b, &a->q_norm);
    add_vector(b, &a->kv_norm);
    add_vector(b, &a->rope.divisors);
    add_linear(b, &a->q_down);
    add_linear(b, &a->kv_down);
    add_linear(b, &a->q);
    for (uint32_t head = 0; head < a->heads; head++)
        add(b, &a->absorb[head], GK_UNIT_MATRIX);
    for (uint32_t head = 0; head < a->heads; head++)
        add(b, &a->expand[head], GK_UNIT_MATRIX);
    add_linear(b, &a->output);
}

static void add_delta_net(builder *b, const gk_delta_net *d) {
    gk_vector by_tap = d->conv; /* the kernel wants [taps][channels] */
    by_tap.rows = by_tap.transposed.width = d->conv.cols;
    by_tap.cols = d->conv.rows;
    by_tap.transposed.step = 1;
    const gk_vector *vectors[] = {&by_tap, &d->time_bias, &d->rate, &d->norm};
    for (size_t i = 0; i < GK_COUNT(vectors); i++)
        add_vector(b, vectors[i]);
    const gk_linear *linears[] = {&d->qkv, &d->z, &d->qkvz, &d->beta, &d->alpha, &d->beta_alpha, &d->output};
    for (size_t i = 0; i < GK_COUNT(linears); i++)
        add_linear(b, linears[i]);
}

static void add_expert(builder *b, const gk_mlp *mlp) {
    const gk_linear *linears[] = {[GK_GATE] = &mlp->gate, [GK_UP] = &mlp->up, [GK_DOWN] = &mlp->down};
    uint32_t count =
        mlp->gate.bias.rows || mlp->up.bias.rows || mlp->down.bias.rows ? GK_MAX_PIECES : GK_EXPERT_MATRICES;
    gk_piece *pieces = GK_ARENA_NEW(&b->inventory->arena, gk_piece, count);
    for (uint32_t i = 0; i < count; i++) {
        pieces[i].as_floats = i >= GK_EXPERT_MATRICES;
        const gk_weight *weight = pieces[i].as_floats ? &linears[i - GK_EXPERT_MATRICES]->bias : &linears[i]->weight;
        check_type(b, weight);
        pieces[i].weight = *weight;
    }
    GK_PUSH(&b->experts, (gk_unit){.kind = GK_UNIT_EXPERT, .stage = b->stage, .piece_count = count, .pieces = pieces});
}

static void add_layer(builder *b, const gk_layer *layer) {
    const gk_experts *experts = &layer->experts;
    const gk_vector *vectors[] = {&layer->mixer_norm,    &layer->mixer_post_norm, &layer->ffn_norm,
                                  &layer->ffn_post_norm, &layer->dense_post_norm, &layer->side.norm,
                                  &layer->output_scale,  &experts->select_bias,   &experts->scales,
                                  &experts->router_norm, &experts->norm,          &experts->post_norm};
    for (size_t i = 0; i < GK_COUNT(vectors); i++)
        add_vector(b, vectors[i]);
    switch (layer->mixer) {
    case GK_MIXER_ATTENTION: add_attention(b, &layer->attention); break;
    case GK_MIXER_LATENT: add_latent(b, &layer->latent); break;
    case GK_MIXER_DELTA_NET: add_delta_net(b, &layer->delta_net); break;
    }
    const gk_linear *linears[] = {&experts->router,   &layer->dense.gate, &layer->dense.up,    &layer->dense_gate,
                                  &layer->dense.down, &layer->side.gate,  &layer->side.project};
    for (size_t i = 0; i < GK_COUNT(linears); i++)
        add_linear(b, linears[i]);
    for (uint32_t i = 0; i < experts->count; i++)
        add_expert(b, &experts->mlps[i]);
}

/* Groups a run of units that is sorted by stage. */
static gk_units *by_stage(gk_inventory *inventory, gk_units all) {
    gk_units *groups = GK_ARENA_NEW(&inventory->arena, gk_units, inventory->plan->layer_count + 1);
    for (size_t i = all.count; i-- > 0;)
        groups[all.items[i].stage] = (gk_units){&all.items[i], groups[all.items[i].stage].count + 1};
    return groups;
}

bool gk_inventory_build(gk_inventory *inventory, const gk_plan *plan, gk_error *err) {
    *inventory = (gk_inventory){.plan = plan};
    inventory->weights = GK_ARENA_NEW(&inventory->arena, gk_units, plan->weight_count);
    builder b = {.inventory = inventory, .first_unit = GK_NEW(size_t, plan->weight_count)};
    check_type(&b, &plan->embedding);
    check_type(&b, &plan->side.embedding);
    add_vector(&b, &plan->side.norm);
    add_linear(&b, &plan->side.project);
    for (; b.stage < plan->layer_count; b.stage++)
        add_layer(&b, &plan->layers[b.stage]);
    add_vector(&b, &plan->output_norm);
    add_linear(&b, &plan->output);

    inventory->core = (gk_units){b.core.items, b.core.count};
    inventory->experts = (gk_units){b.experts.items, b.experts.count};
    for (uint32_t id = 0; id < plan->weight_count; id++)
        if (inventory->weights[id].count)
            inventory->weights[id].items = &b.core.items[b.first_unit[id]];
    free(b.first_unit);
    inventory->stages = by_stage(inventory, inventory->core);
    inventory->routed = by_stage(inventory, inventory->experts);
    if (!b.unsupported)
        return true;
    const gk_type_info *type = gk_type_find(b.unsupported->type);
    return gk_fail(err, GK_UNSUPPORTED, "choose another quantisation, such as Q4_K_M or Q8_0",
                   "the weight type %s of %s is not supported", type ? type->name : "(unknown)", b.unsupported->name);
}

void gk_inventory_free(gk_inventory *inventory) {
    free(inventory->core.items);
    free(inventory->experts.items);
    gk_arena_free(&inventory->arena);
}

gk_unit *gk_inventory_row(gk_inventory *inventory, const gk_weight *table, uint32_t row) {
    gk_unit ***units = &inventory->rows[table != &inventory->plan->embedding];
    if (!*units)
        *units = GK_ARENA_NEW(&inventory->arena, gk_unit *, table->rows);
    if (!(*units)[row]) {
        (*units)[row] = GK_ARENA_NEW(&inventory->arena, gk_unit, 1);
        *(*units)[row] = (gk_unit){
            .kind = GK_UNIT_ROW, .first_row = row, .piece_count = 1, .pieces = one_piece(inventory, table, row, 1)};
    }
    return (*units)[row];
}

uint64_t gk_unit_stored_bytes(const gk_unit *unit) {
    uint64_t bytes = 0;
    for (uint32_t i = 0; i < unit->piece_count; i++)
        bytes += gk_stored_bytes(&unit->pieces[i].weight);
    return bytes;
}

uint64_t gk_unit_remote_bytes(const gk_unit *unit) {
    uint64_t bytes = 0;
    for (uint32_t i = 0; i < unit->piece_count; i++) {
        const gk_weight *weight = &unit->pieces[i].weight;
        if (weight->rows && gk_file_missing(weight->file, weight->offset, gk_stored_bytes(weight)))
            bytes += gk_stored_bytes(weight);
    }
    return bytes;
}
