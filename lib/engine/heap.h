/* Places units of any size in a fixed region, at the cost of the least valuable neighbours. */
#ifndef GK_ENGINE_HEAP_H
#define GK_ENGINE_HEAP_H

#include "base/alloc.h"

typedef struct {
    uint64_t offset, size;
    void *tenant;
    float worth; /* of all its bytes, during a search */
} gk_heap_block;

typedef struct {
    uint64_t size;
    GK_LIST(gk_heap_block) blocks; /* by offset */
    /* Of one byte of a tenant; INFINITY if it must stay. */
    float (*worth)(void *user, void *tenant);
    void (*evict)(void *user, void *tenant);
    void *user;
} gk_heap;

/* Whether the space after the last block is enough. */
bool gk_heap_has_room(const gk_heap *heap, uint64_t size);
/* False, with nothing evicted, if there is no place that displaces less than `limit` of worth for each byte. */
bool gk_heap_place(gk_heap *heap, void *tenant, uint64_t size, float limit, uint64_t *offset);
/* Keeps the first `size` bytes of a block; with 0, the tenant leaves. */
void gk_heap_shrink(gk_heap *heap, uint64_t offset, uint64_t size);

#endif
