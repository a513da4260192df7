/* TCP connections opened ahead of the requests that will need them. For the network thread. */
#ifndef GK_SOURCE_SPARE_H
#define GK_SOURCE_SPARE_H

#include "source/loop.h"

typedef struct {
    gk_source *source;
    int wanted; /* spares to open, if this request has to connect */
    bool taken; /* the socket that libcurl was last given is a spare */
} gk_spare_use;

/* Lets a request take a spare to its server's address, and leave some. `use` must outlive `easy`. */
void gk_spares_offer(CURL *easy, gk_spare_use *use);
void gk_spares_close(void *source);

#endif
