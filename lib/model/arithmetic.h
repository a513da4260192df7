/* The part of a shape that takes no memory: scales, routing, and which small tensors to expect. */
#ifndef GK_MODEL_ARITHMETIC_H
#define GK_MODEL_ARITHMETIC_H

#include "model/settings.h"

/* For a known architecture, once the shape's layers are read. */
void gk_arithmetic_read(gk_settings *settings);

#endif
