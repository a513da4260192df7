#include "engine/blocks.h"
#include "engine/experts.h"
#include "kernel/ops.h"

typedef struct {
    gk_activation activation;
    gk_rows gate, up;
} activation_job;

static void activate_row(void *argument, size_t token) {
    const activation_job *job = argument;
    gk_activate(job->activation, gk_row(job->gate, token), gk_row(job->gate, token), gk_row(job->up, token),
                job->gate.cols);
}

void gk_run_activation(gk_pass *pass, gk_activation activation, gk_rows gate, gk_rows up) {
    gk_pass_each(pass, 2 * gate.cols, activate_row, &(activation_job){activation, gate, up});
}

static bool run_dense(gk_pass *pass, const gk_layer *layer, gk_rows in, gk_rows out) {
    const gk_mlp *mlp = &layer->dense;
    size_t mark = pass->used;
    gk_rows gate = gk_pass_rows(pass, mlp->gate.weight.rows), up = gk_pass_rows(pass, gate.cols),
            share = gk_pass_rows(pass, 1);
    gk_input input = {.rows = in};
    gk_projection first[] = {gk_through(&mlp->gate, &input, gate), gk_through(&mlp->up, &input, up),
                             gk_through(&layer->dense_gate, &input, share)};
    if (!gk_pass_project(pass, first, GK_COUNT(first)))
        return false;
    gk_run_activation(pass, pass->plan->activation, gate, up);
    if (!gk_pass_linear(pass, &mlp->down, gate, out))
        return false;
    for (size_t token = 0; layer->dense_gate.weight.rows && token < pass->tokens; token++) {
        float factor = 1;
        gk_sigmoid_gate(&factor, gk_row(share, token), 1);
        gk_scale(gk_row(out, token), gk_row(out, token), factor, out.cols);
    }
    gk_pass_norm(pass, out, out, &layer->dense_post_norm);
    pass->used = mark;
    return true;
}

/* `normed` is overwritten. */
static bool run_routed(gk_pass *pass, const gk_routing *routing, gk_unit_list chosen, gk_rows residual, gk_rows normed,
                       gk_rows out) {
    const gk_layer *layer = &pass->plan->layers[pass->layer];
    const gk_experts *e = &layer->experts;
    bool alone = !layer->dense.gate.weight.rows;
    if (e->norm.rows)
        gk_pass_norm(pass, normed, residual, &e->norm);
    gk_input input = {.rows = normed};
    if (!e->post_norm.rows)
        return gk_experts_run(pass, routing, chosen, &input, out, alone);
    if (!gk_experts_run(pass, routing, chosen, &input, normed, true))
        return false;
    if (alone)
        gk_pass_norm(pass, out, normed, &e->post_norm);
    else
        gk_pass_add(pass, out, normed, &e->post_norm, 1);
    return true;
}

bool gk_run_feed_forward(gk_pass *pass, gk_foresight *foresight, gk_rows residual, gk_rows out) {
    const gk_layer *layer = &pass->plan->layers[pass->layer];
    gk_rows normed = gk_pass_rows(pass, residual.cols);
    gk_pass_norm(pass, normed, residual, &layer->ffn_norm);
    if (!layer->experts.count)
        return gk_look_ahead(pass, foresight, residual) && run_dense(pass, layer, normed, out);

    /* This layer's loads start first, then the guesses, and the dense block runs while they are on their way. */
    gk_routing routing;
    if (!gk_route(pass, foresight, residual, normed, &routing))
        return false;
    gk_unit_list chosen = gk_experts_chosen(pass, &routing);
    gk_resident_expect(pass->resident, chosen.items, chosen.count);
    bool ok = gk_look_ahead(pass, foresight, residual) &&
              (!layer->dense.gate.weight.rows || run_dense(pass, layer, normed, out)) &&
              run_routed(pass, &routing, chosen, residual, normed, out);
    free(chosen.items);
    return ok;
}

size_t gk_feed_forward_cost(const gk_plan *plan, uint32_t index) {
    const gk_layer *layer = &plan->layers[index];
    const gk_mlp *mlp = &layer->dense;
    size_t width = plan->width, hidden = mlp->gate.weight.rows;
    size_t dense = 2 * gk_rows_cost(hidden) + gk_rows_cost(1) +
                   GK_PROJECT_COST(width, &mlp->gate, &mlp->up, &layer->dense_gate) +
                   GK_PROJECT_COST(hidden, &mlp->down);
    size_t guess = index + 1 < plan->layer_count ? gk_router_cost(&layer[1].experts, width) : 0;
    return gk_rows_cost(width) + gk_router_cost(&layer->experts, width) +
           GK_MAX(GK_MAX(dense, guess), gk_experts_cost(&layer->experts, width));
}
