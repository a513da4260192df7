/* Rotary position encoding: what a model says of it, and the frequencies that follow. */
#ifndef GK_MODEL_ROPE_H
#define GK_MODEL_ROPE_H

#include "model/settings.h"

/* Fills in the shape's two rotary descriptions, once its layers are known, and what they do to latent attention's
 * scale. */
void gk_rope_read(gk_settings *settings);
/* Radians a position, for each of the dims / 2 pairs. */
void gk_rope_frequencies(const gk_rope_shape *rope, float *frequencies);

#endif
