/* The heap against a search of every place. */
#include "../support/check.h"

#include "base/random.h"
#include "engine/heap.h"

#include <math.h>

enum { SIZE = 200, TENANTS = 60 };

typedef struct {
    uint64_t offset, size; /* a size of 0 is outside */
    float worth;
} tenant;

static float worth_of(void *user, void *who) {
    (void)user;
    return ((tenant *)who)->worth;
}

static void evict(void *lost, void *who) {
    tenant *t = who;
    *(double *)lost += t->worth * (double)t->size;
    t->size = 0;
}

static double displaced(const tenant *tenants, uint64_t offset, uint64_t size) {
    double worth = 0;
    for (const tenant *t = tenants; t < tenants + TENANTS; t++)
        if (t->size && t->offset < offset + size && offset < t->offset + t->size)
            worth += t->worth * (double)t->size;
    return worth;
}

int main(void) {
    tenant tenants[TENANTS] = {0};
    double lost;
    gk_heap heap = {.size = SIZE, .worth = worth_of, .evict = evict, .user = &lost};
    uint64_t seed = 1;
    for (int step = 0; step < 20000; step++) {
        tenant *t = &tenants[gk_random(&seed) % TENANTS];
        if (t->size) {
            t->size = gk_random(&seed) % 2 ? 0 : (t->size + 1) / 2;
            gk_heap_shrink(&heap, t->offset, t->size);
            continue;
        }
        uint64_t size = 1 + gk_random(&seed) % 40, offset;
        float limit = gk_random(&seed) % 2 ? INFINITY : 3;
        double least = INFINITY;
        for (uint64_t at = 0; at + size <= SIZE; at++)
            least = fmin(least, displaced(tenants, at, size));
        lost = 0;
        bool placed = gk_heap_place(&heap, t, size, limit, &offset);
        CHECK(placed == (least < limit * (double)size) && lost == (placed ? least : 0), "step %d", step);
        if (placed) {
            CHECK(offset + size <= SIZE && displaced(tenants, offset, size) == 0);
            *t = (tenant){offset, size, gk_random(&seed) % 4 ? (float)(1 + gk_random(&seed) % 9) : INFINITY};
        }
    }
    free(heap.blocks.items);
    return check_status();
}
