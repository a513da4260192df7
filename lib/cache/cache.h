/* The cache's folders, small records and budget. ggufkit-cache(5) gives the format. Any thread may make any call. */
#ifndef GK_CACHE_CACHE_H
#define GK_CACHE_CACHE_H

#include "base/alloc.h"
#include "base/str.h"

#include <sys/stat.h>

typedef struct gk_cache gk_cache;

/* The folders under the format's version. */
#define GK_CACHE_PARTIAL "partial"
#define GK_CACHE_MAPS "maps"
#define GK_CACHE_WHOLE "whole"
#define GK_CACHE_UNPACKED "unpacked"
#define GK_CACHE_USES "uses"
#define GK_CACHE_SCRATCH "scratch"

/* What the cache calls some content: 64 hex digits. */
typedef struct {
    char text[65];
} gk_key;

/* False unless `text` is a key. */
bool gk_key_parse(const char *text, gk_key *key);
/* For content that is known by something else, such as a URL and its validator. */
gk_key gk_key_of_text(gk_str identity);

/* The user's cache, as the environment gives it. Nothing is created until something is written. */
gk_cache *gk_cache_open(bool read_only, gk_error *err);
/* A cache in `root` that only the disk's size limits. */
gk_cache *gk_cache_open_at(const char *root);
void gk_cache_close(gk_cache *cache);
bool gk_cache_read_only(const gk_cache *cache);

/* The caller frees the path. */
char *gk_cache_path(const gk_cache *cache, const char *folder, const char *name);
/* Creates the folders that lead to `path`, open to the group if the cache is. */
bool gk_cache_make_parents(const gk_cache *cache, const char *path, gk_error *err);
/* Opens a file to read and write, creating it and its folders if need be. -1 on failure. */
int gk_cache_create(const gk_cache *cache, const char *path, gk_error *err);
/* An unused path on the cache's disk, for something that will be renamed into place. The caller frees it. */
char *gk_cache_scratch(const gk_cache *cache);
/* Renames `from` to `to`, creating the folders that lead there. */
bool gk_cache_move(const gk_cache *cache, const char *from, const char *to, gk_error *err);

/* Takes the lock called `name`, waiting `seconds` at most (then GK_LIMIT). Close the result to release it. */
int gk_cache_lock(const gk_cache *cache, const char *name, double seconds, gk_error *err);

/* Records are small files that are replaced whole. */
bool gk_cache_put(const gk_cache *cache, const char *folder, const char *name, gk_str content, gk_error *err);
bool gk_cache_get(const gk_cache *cache, const char *folder, const char *name, gk_buf *content);
void gk_cache_delete(const gk_cache *cache, const char *folder, const char *name);

typedef void gk_cache_visitor(void *user, const char *path, const char *name, const struct stat *status);
/* Visits what is directly in the folder at `path`. Links are not followed. */
void gk_visit_folder(const char *path, gk_cache_visitor *visit, void *user);
void gk_cache_visit(const gk_cache *cache, const char *folder, gk_cache_visitor *visit, void *user);
/* Removes a file or a folder with all that it holds. True if it is gone. */
bool gk_remove_tree(const char *path);

/* Bytes on the disk. */
uint64_t gk_cache_usage(const gk_cache *cache);
/* Bytes that could be written, counting what would be evicted for them. */
uint64_t gk_cache_room(const gk_cache *cache);
/* Accounts for a write, evicting what it takes. Fails if the budget has no room. */
bool gk_cache_take(gk_cache *cache, uint64_t bytes, gk_error *err);
/* Evicts until `bytes` more would fit. If they never would, it fails and evicts nothing. */
bool gk_cache_make_room(gk_cache *cache, uint64_t bytes, gk_error *err);
/* Evicts until the cache is within its budget and within `max_size`, or nothing more may go. */
void gk_cache_shrink(gk_cache *cache, uint64_t max_size);

#endif
