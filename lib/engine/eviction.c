#include "engine/eviction.h"

#include <math.h>

/* Chosen by replaying real routing: see tests/bench/streaming.py. */
static const float RECENT_RETENTION = 0.2F, STEADY_RETENTION = 0.98F, RECENT_SHARE = 0.13F;
/* In tokens: what the first idea of the demand counts for, and the most that one pass does. A prompt says little about
 * the experts that its reply will use. */
static const float FIRST_WEIGHT = 4, MOST_WEIGHT = 6;

gk_demand gk_demand_retention(float *evidence, size_t tokens) {
    float weight = fminf((float)tokens, MOST_WEIGHT), before = FIRST_WEIGHT + *evidence;
    *evidence += weight;
    /* The steady mean is a plain average until there is enough to forget. */
    return (gk_demand){powf(RECENT_RETENTION, weight),
                       fminf(before / (before + weight), powf(STEADY_RETENTION, weight))};
}

float gk_demand_worth(gk_demand demand, float wait) {
    float chance = fminf(RECENT_SHARE * demand.recent + (1 - RECENT_SHARE) * demand.steady, 1);
    /* It sits out (1 - chance) / chance passes on average. */
    return chance / (1 - chance + chance * wait + 1e-3F);
}
