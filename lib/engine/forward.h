/* The forward pass, from token ids to logits. */
#ifndef GK_ENGINE_FORWARD_H
#define GK_ENGINE_FORWARD_H

#include "engine/router.h"

bool gk_forward(gk_pass *pass, gk_foresight *foresight);
/* The stack that a pass of up to `tokens` takes. */
size_t gk_forward_cost(const gk_plan *plan, size_t tokens, int threads);

#endif
