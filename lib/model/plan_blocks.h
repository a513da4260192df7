/* The two halves of a layer, as gk_plan_build binds them. The binder is in the layer's scope. */
#ifndef GK_MODEL_PLAN_BLOCKS_H
#define GK_MODEL_PLAN_BLOCKS_H

#include "model/binder.h"

void gk_plan_mixer(gk_binder *binder, uint32_t index, const gk_rope *rope, gk_layer *layer);
void gk_plan_feed_forward(gk_binder *binder, const gk_layer_shape *sizes, gk_layer *layer);

#endif
