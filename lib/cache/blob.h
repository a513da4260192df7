/* One file's content in the cache: partial, with a map of its blocks, or whole. */
#ifndef GK_CACHE_BLOB_H
#define GK_CACHE_BLOB_H

#include "cache/cache.h"

enum { GK_BLOCK = 16 << 10 };

typedef struct gk_blob gk_blob;

/* Creates the blob if it is not there. In a cache that cannot be written, it opens what is there for reading. */
gk_blob *gk_blob_open(gk_cache *cache, const gk_key *key, uint64_t size, gk_error *err);
void gk_blob_close(gk_blob *blob);
/* A whole blob is an ordinary file that never changes: read or map its descriptor. */
bool gk_blob_is_whole(const gk_blob *blob);
int gk_blob_fd(const gk_blob *blob);
/* Fails with the reason if the blob was opened for reading only. */
bool gk_blob_writable(const gk_blob *blob, gk_error *err);

/* What the map says of the byte at `offset`, and how far toward `end` it says the same. */
uint64_t gk_blob_run(gk_blob *blob, uint64_t offset, uint64_t end, bool *present);
uint64_t gk_blob_missing(gk_blob *blob, uint64_t offset, uint64_t end);
/* Copies a range and checks the copy. False is a miss: blocks that failed their check are then off the map.
 * With a `direct_fd` other than -1, `into` must be congruent to `offset` modulo the page size. */
bool gk_blob_read(gk_blob *blob, uint64_t offset, uint64_t length, void *into, int direct_fd);
/* Checks the blocks of a range as a read would. */
bool gk_blob_check(gk_blob *blob, uint64_t offset, uint64_t end);
/* Stores whole blocks; the file's last block may be short. */
bool gk_blob_write(gk_blob *blob, uint64_t offset, uint64_t length, const void *data, gk_error *err);
/* Counts a use of a range, which puts off its eviction. */
void gk_blob_warm(gk_blob *blob, uint64_t offset, uint64_t end);

/* Tells other processes that this one is fetching a range. If one of them is, false: `start` is then where
 * their claim starts, which moves on as their blocks land, and `end` is no further than its end. */
bool gk_blob_claim(gk_blob *blob, uint64_t *start, uint64_t *end);
void gk_blob_release(gk_blob *blob, uint64_t start, uint64_t end);

/* Spares the blob from eviction and collection until it is closed, and lets its writes pass the budget. */
bool gk_blob_keep(gk_blob *blob, gk_error *err);
/* Renames a kept, complete and checked blob into the cache's whole files. If another process has moved or unlinked it
 * first, that stands. */
bool gk_blob_seal(gk_blob *blob, gk_error *err);
/* Unlinks the blob. Those who have it open go on reading it. */
void gk_blob_discard(gk_blob *blob);
/* Gives `to` the blocks that it lacks and that pass their check in `from`, which may be whole. */
bool gk_blob_salvage(gk_blob *from, gk_blob *to, gk_error *err);

/* A descriptor of the whole file, or -1. */
int gk_cache_open_whole(const gk_cache *cache, const gk_key *key, uint64_t size);
/* Bytes present by the map; `size` if the blob is whole. It creates nothing. */
uint64_t gk_cache_present(gk_cache *cache, const gk_key *key, uint64_t size, bool *whole);
/* Unlinks a blob in any state. With `spare_kept`, not one that a process is keeping. */
void gk_cache_forget(const gk_cache *cache, const gk_key *key, bool spare_kept);

/* A file in GK_CACHE_UNPACKED, spared from eviction while the descriptor is open; -1 if it is not there. */
int gk_cache_open_unpacked(const gk_cache *cache, const gk_key *key);

#endif
