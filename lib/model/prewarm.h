/* Partial fetches: bringing chosen weights of models into the cache before they are run. */
#ifndef GK_MODEL_PREWARM_H
#define GK_MODEL_PREWARM_H

#include "model/model.h"
#include "store/fetch.h"

typedef struct {
    gk_model *model;
    struct gk_located located;
    GK_LIST(gk_extent) ranges;
    GK_LIST(gk_file *) sides;
    uint64_t bytes;             /* of the ranges */
    struct gk_located replaced; /* the revision that the cache had before; no parts if there was none */
} gk_prewarm;

/* With `update` it asks the origin. Without, the revision in the cache will do. */
bool gk_prewarm_open(gk_prewarm *plan, gk_store *store, const struct gk_reference *reference, bool update,
                     gk_error *err);
void gk_prewarm_close(gk_prewarm *plan);

/* Adds all but the routed experts. */
bool gk_prewarm_core(gk_prewarm *plan, gk_error *err);
/* Adds the tensors that `list` names, one a line, in the line's first field. */
bool gk_prewarm_tensors(gk_prewarm *plan, gk_str list, gk_error *err);
/* Adds the most used experts of all these models, until their plans come to `total` bytes. */
bool gk_prewarm_hottest(gk_prewarm *plans, size_t count, uint64_t total, gk_error *err);

/* Fetches what was added, then lets the replaced revision go. */
bool gk_prewarm_fetch(gk_prewarm *plan, const gk_fetch_options *options, uint64_t *missing, gk_error *err);

#endif
