/* A sequence's memory in a file. It is a cache: a file that does not match is made again. */
#ifndef GK_ENGINE_SNAPSHOT_H
#define GK_ENGINE_SNAPSHOT_H

#include "engine/inventory.h"
#include "engine/sequence.h"

/* A hash of all that the memory's bits depend on. */
uint64_t gk_snapshot_key(const gk_inventory *inventory, const gk_memory_layout *layout, const int32_t *tokens,
                         size_t count);
/* The sequence stays empty, and `found` false, if the file is absent, damaged or has another key. */
bool gk_snapshot_load(gk_sequence *sequence, const char *path, uint64_t key, const int32_t *tokens, size_t count,
                      bool *found, gk_error *err);
bool gk_snapshot_save(const gk_sequence *sequence, const char *path, uint64_t key, gk_error *err);

#endif
