/* What a unit in memory is worth: the inverse of the time until it is expected to be used again. */
#ifndef GK_ENGINE_EVICTION_H
#define GK_ENGINE_EVICTION_H

#include <stddef.h>
#include <stdint.h>

/* Two running means of how often a token uses it. */
typedef struct {
    float recent, steady;
} gk_demand;

/* How much of each mean outlasts a pass. `evidence` starts at 0, and counts what the means have seen. */
gk_demand gk_demand_retention(float *evidence, size_t tokens);

/* After a pass in which `share` of the tokens used the unit. */
static inline void gk_demand_update(gk_demand *demand, gk_demand retention, float share) {
    const float floor = 1e-6F; /* keeps the means out of the denormal range */
    demand->recent = (demand->recent - share) * retention.recent + share + floor;
    demand->steady = (demand->steady - share) * retention.steady + share + floor;
}

/* `wait` is how much of a pass, from 0 to 1, comes before the unit's layer runs next. */
float gk_demand_worth(gk_demand demand, float wait);

#endif
