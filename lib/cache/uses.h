/* How often each byte range of a file was used, under a named profile. Counts only. One thread at a time. */
#ifndef GK_CACHE_USES_H
#define GK_CACHE_USES_H

#include "cache/cache.h"

typedef struct gk_uses gk_uses;

/* A profile's name goes into a path, so it is kept to letters, digits, '-', '_' and inner dots. */
bool gk_check_profile(const char *profile, gk_error *err);

gk_uses *gk_uses_open(const gk_cache *cache, const char *profile, const gk_key *key, uint64_t file_size);
/* Adds the new counts to those on the disk, as far as it can. */
void gk_uses_close(gk_uses *uses);
void gk_uses_add(gk_uses *uses, uint64_t offset, uint64_t length, uint32_t count);
uint32_t gk_uses_get(const gk_uses *uses, uint64_t offset, uint64_t length);

/* Starts a new revision's history from an old one's, in every profile where it has none. */
void gk_uses_inherit(const gk_cache *cache, const gk_key *old, const gk_key *new);

#endif
