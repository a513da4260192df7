/* The points that the IQ types index, a byte for each value. The 2- and 3-bit grids hold sizes; signs are stored apart.
 */
#ifndef GK_KERNEL_GRIDS_H
#define GK_KERNEL_GRIDS_H

#include <stdint.h>

extern const uint64_t gk_grid_iq1[2048]; /* 8 * (value + 1) */
extern const uint64_t gk_grid_iq2_xxs[256], gk_grid_iq2_xs[512], gk_grid_iq2_s[1024];
extern const uint32_t gk_grid_iq3_xxs[256], gk_grid_iq3_s[512];

#endif
