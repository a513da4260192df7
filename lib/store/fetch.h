/* Fetching ahead of use: whole models, checked and kept, or chosen ranges of them. One fetch at a time in a store. */
#ifndef GK_STORE_FETCH_H
#define GK_STORE_FETCH_H

#include "store/store.h"

typedef struct {
    const char *folder; /* where the files go in place of the cache; or NULL */
    bool update;        /* look for a new revision, even if one is all here */
    bool projector;
    bool dry_run; /* only count the bytes */
    /* Called often, on the calling thread. May be NULL. */
    void (*progress)(void *user, const char *label, uint64_t done, uint64_t total);
    void *user;
} gk_fetch_options;

typedef struct {
    char *path;       /* of the model's first file; NULL after a dry run. The caller frees it. */
    uint64_t missing; /* the bytes that had to come over the network */
} gk_fetched;

/* Brings every file of a model to this machine, and checks it against the origin's hash. */
bool gk_fetch_whole(gk_store *store, const struct gk_reference *reference, const gk_fetch_options *options,
                    gk_fetched *fetched, gk_error *err);

/* Brings ranges into the cache, where they stay until they are evicted. Their `into` must be NULL. */
bool gk_fetch_ranges(gk_store *store, const gk_extent *ranges, size_t count, const gk_fetch_options *options,
                     uint64_t *missing, gk_error *err);

/* The revision in the cache, with no request. False if there is none. */
bool gk_store_recall(gk_store *store, const struct gk_reference *reference, struct gk_located *located);
/* Frees what the cache holds of a revision, but for files that another record still names. */
void gk_store_release(gk_store *store, const struct gk_located *old);

#endif
