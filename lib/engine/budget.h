/* Shares the memory budget between pinned weights and the heap, and lays a unit out in its memory. */
#ifndef GK_ENGINE_BUDGET_H
#define GK_ENGINE_BUDGET_H

#include "engine/engine.h"
#include "engine/inventory.h"

typedef struct {
    uint64_t ram, model_bytes;
    bool mapped; /* the files are on this machine and fit, so they are used where they lie */
    bool direct; /* reads keep the page cache out */
    bool all_fit;
    uint64_t pinned_bytes, heap_bytes;
    uint64_t window; /* the most that may be held or loading for one purpose, so that it does not sweep out the rest */
} gk_budget;

/* Also marks the units that are pinned. `reserved` bytes go to activations. */
bool gk_budget_share(gk_budget *budget, gk_inventory *inventory, const gk_engine_options *options, uint64_t reserved,
                     gk_error *err);

/* Offsets in a unit's memory. What lies between `kept` and `total` is needed only until its pieces are converted. */
typedef struct {
    uint64_t stored[GK_MAX_PIECES], converted[GK_MAX_PIECES];
    uint64_t kept, total;
} gk_unit_layout;

gk_unit_layout gk_budget_lay_out(const gk_budget *budget, const gk_unit *unit);

#endif
