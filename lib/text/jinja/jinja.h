/* The part of Jinja that chat templates use, with the settings of the transformers package. */
#ifndef GK_TEXT_JINJA_JINJA_H
#define GK_TEXT_JINJA_JINJA_H

#include "text/jinja/value.h"

/* Never changed once parsed, so that runs on several threads can share it. */
typedef struct gk_j_node gk_j_node;

/* Call both inside gk_j_try. The tree lasts as long as the arena of the run that parsed it. */
const gk_j_node *gk_j_parse(gk_j_run *run, gk_str source);
void gk_j_render(gk_j_run *run, const gk_j_node *tree, gk_j_value variables, gk_j_buf *out);

#endif
