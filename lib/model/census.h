/* How many weights a model has, in which types, and how many of them one token uses. */
#ifndef GK_MODEL_CENSUS_H
#define GK_MODEL_CENSUS_H

#include "model/model.h"
#include "model/shape.h"

typedef struct {
    const char *name; /* of a type */
    uint64_t tensors, parameters, bytes;
} gk_tally;

typedef struct {
    gk_tally all, experts;
    gk_tally active;         /* all but the routed experts that a token passes over; zero if that cannot be told */
    GK_LIST(gk_tally) types; /* the most bytes first */
    uint32_t expert_count, experts_used; /* in a layer */
} gk_census;

/* A checkpoint's packed integers count as the weights in them, and their scales as none. `shape` may be NULL. */
gk_census gk_census_take(const gk_model *model, const gk_shape *shape);
void gk_census_free(gk_census *census);

static inline double gk_tally_bits(const gk_tally *tally) {
    return tally->parameters ? 8.0 * (double)tally->bytes / (double)tally->parameters : 0;
}

#endif
