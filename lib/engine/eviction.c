#include "engine/eviction.h"

#include <math.h>

/* Chosen by replaying real routing: see tests/bench/streaming.py. */
static const float RECENT_RETENTION = 0.2F, STEADY_RETENTION = 0.985F, RECENT_SHARE = 0.18F;

gk_demand gk_demand_retention(size_t tokens) {
    return (gk_demand){powf(RECENT_RETENTION, (float)tokens), powf(STEADY_RETENTION, (float)tokens)};
}

float gk_demand_worth(gk_demand demand, float wait) {
    float chance = fminf(RECENT_SHARE * demand.recent + (1 - RECENT_SHARE) * demand.steady, 1);
    /* It sits out (1 - chance) / chance passes on average. */
    return chance / (1 - chance + chance * wait + 1e-3F);
}
