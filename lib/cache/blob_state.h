/* A blob, as blob.c and blocks.c see it. */
#ifndef GK_CACHE_BLOB_STATE_H
#define GK_CACHE_BLOB_STATE_H

#include "cache/internal.h"

#include <stdatomic.h>

struct gk_blob {
    gk_cache *cache;
    gk_key key;
    uint64_t size;
    int data, map;
    bool whole;
    gk_error unwritable; /* GK_OK if it can be written */
    atomic_bool kept;
    atomic_bool distrusted; /* the map is wrong and could not be put right */
};

#endif
