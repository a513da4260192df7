/* Spare connections to a Hub mirror, opened while it is asked for its first listing, so that the files' addresses can
 * then all be asked for at once. An https endpoint needs none: its requests share one HTTP/2 connection. */
#ifndef GK_SOURCE_WARM_H
#define GK_SOURCE_WARM_H

#include "source/source.h"

typedef struct gk_warming gk_warming;

/* Returns at once. NULL if there is nothing to gain. */
gk_warming *gk_warming_start(gk_source *source);
/* Gives the connections a moment more, and drops those that are still not ready. Takes NULL. */
void gk_warming_end(gk_warming *warming);

#endif
