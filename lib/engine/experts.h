/* Runs the experts that a router chose, as they come into memory, and sums them in the router's order. */
#ifndef GK_ENGINE_EXPERTS_H
#define GK_ENGINE_EXPERTS_H

#include "engine/router.h"

/* The running layer's experts that have tokens, the busiest first. Free `items`. */
gk_unit_list gk_experts_chosen(const gk_pass *pass, const gk_routing *routing);
/* Adds their weighted results to `out`, or with `overwrite` sets it. */
bool gk_experts_run(gk_pass *pass, const gk_routing *routing, gk_unit_list chosen, gk_input *input, gk_rows out,
                    bool overwrite);

/* The stack that they take for each token, and beyond that for each thread in a pass of up to `tokens`. */
size_t gk_experts_cost(const gk_experts *experts, size_t width);
size_t gk_experts_thread_cost(const gk_experts *experts, size_t tokens);

#endif
