/* Sizes, counts and durations as people type and read them. */
#ifndef GK_BASE_SIZE_H
#define GK_BASE_SIZE_H

#include "base/error.h"

#include <stdint.h>

#define GK_KIB ((uint64_t)1 << 10)
#define GK_MIB ((uint64_t)1 << 20)
#define GK_GIB ((uint64_t)1 << 30)

/* Binary, in any letter case: "24G", "24 GB", "24GiB", "24576M", "7.5G", "100B". A bare number other than 0 is refused,
 * and so is "7,5G": either could mean two things. */
bool gk_parse_size(const char *text, uint64_t *bytes, gk_error *err);
/* A whole number, perhaps negative. "32k" is 32768. */
bool gk_parse_count(const char *text, int64_t *count, gk_error *err);

/* Returned by value, for use within one expression: printf("%s", gk_size_label(n).text). */
typedef struct {
    char text[32];
} gk_label;

gk_label gk_size_label(uint64_t bytes);     /* "783 MiB", "2.49 GiB" */
gk_label gk_duration_label(double seconds); /* "8 s", "3 min 20 s", "5 h 12 min" */

#endif
