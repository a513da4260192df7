/* Chooses experts, and guesses the next layer's. */
#ifndef GK_ENGINE_ROUTER_H
#define GK_ENGINE_ROUTER_H

#include "engine/pass.h"

/* What look-ahead has learnt: how each router's logits differ from their early estimate. */
typedef struct {
    float *drift;    /* [layer][stride] */
    float *estimate; /* [stride]: the last token's early logits for `estimated_layer` */
    uint32_t stride, estimated_layer;
} gk_foresight;

typedef struct {
    uint32_t *experts; /* [tokens][used], best first */
    float *weights;    /* likewise */
    uint32_t *counts;  /* [expert count]: the tokens that chose each */
} gk_routing;

void gk_foresight_open(gk_foresight *foresight, const gk_plan *plan);
void gk_foresight_close(gk_foresight *foresight);

/* Routes the running layer. `normed` is the residual under its ffn_norm. The result stays on the stack. */
bool gk_route(gk_pass *pass, gk_foresight *foresight, gk_rows residual, gk_rows normed, gk_routing *routing);
/* Runs the next layer's router on today's residual, and starts the loads of the experts that it would choose. */
bool gk_look_ahead(gk_pass *pass, gk_foresight *foresight, gk_rows residual);
/* The stack that either takes for each token. */
size_t gk_router_cost(const gk_experts *experts, size_t width);

#endif
