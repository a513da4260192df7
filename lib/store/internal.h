/* What the files of lib/store share.
 *
 * A read is routed when it starts. What is on this machine becomes jobs for the disk threads (disk.c). What is not
 * becomes waiters on segments, the disjoint ranges that are wanted from each origin (segment.c), which the network
 * thread cuts and merges into transfers (transfer.c). One lock covers all of it. */
#ifndef GK_STORE_INTERNAL_H
#define GK_STORE_INTERNAL_H

#include "cache/blob.h"
#include "cache/uses.h"
#include "source/range.h"
#include "store/link.h"
#include "store/list.h"
#include "store/store.h"

#include <pthread.h>
#include <stdatomic.h>

enum { GK_PRIORITIES = GK_GUESS + 1, GK_DISK_THREADS = 16 };

#define GK_UNKNOWN_LENGTH UINT64_MAX

typedef struct {
    gk_ring jobs[GK_PRIORITIES];
    pthread_cond_t wake;
    pthread_t threads[GK_DISK_THREADS];
    int thread_count, idle, working;
    bool waking;
    uint64_t bytes;
} gk_disk;

typedef struct {
    gk_ring queued[GK_PRIORITIES];
    uint64_t queued_bytes[GK_PRIORITIES];
    gk_ring parked; /* segments that cannot start yet */
    bool used, posted;
    gk_link link;

    /* For the network thread alone. */
    gk_ring transfers;
    bool ticking, backlog, serves_ranges;
    double observed_at;
    uint64_t unobserved_bytes;
} gk_network;

struct gk_store {
    gk_store_options options; /* owns its profile */
    gk_source *source;
    gk_cache *cache;
    atomic_bool said_uncached;

    pthread_mutex_t lock;
    pthread_cond_t progress;
    gk_ring ending; /* reads whose callback is due */
    int holds, waiting, unpacking;
    bool closing;
    uint64_t queued_bytes;
    gk_disk disk;
    gk_network network;
};

typedef enum { GK_FILE_LOCAL, GK_FILE_READER, GK_FILE_REMOTE, GK_FILE_JOINED, GK_FILE_PACKED } gk_file_kind;

struct gk_file {
    gk_store *store;
    gk_file_kind kind;
    char *name; /* for errors */
    uint64_t size;
    gk_key key; /* of the content; empty for a user's own file */

    pthread_mutex_t lock; /* over what is made on first use */
    gk_key identity;
    gk_uses *uses;
    void *mapping;
    int direct_fd;
    bool tried_direct;

    int fd; /* LOCAL */

    gk_origin_reader *read; /* READER */
    void *user;

    gk_remote *remote; /* REMOTE */
    gk_blob *blob;     /* NULL without a cache */
    bool caches;       /* what is fetched goes into the blob, and so comes in whole blocks */
    bool must_cache;   /* a failed write is an error, not a notice */
    void *segments;    /* a tree for tsearch */
    int transfer_count;
    bool streaming; /* one transfer carries the whole file */

    gk_file **inner; /* JOINED: the slices. PACKED: the stored bytes. */
    size_t inner_count;
    struct gk_packed *packed;
};

struct gk_read {
    gk_store *store;
    gk_priority priority;
    void (*ended)(void *user);
    void *user;

    gk_ring jobs, waiters, in_ending;
    int busy;     /* threads that are working for it without the lock */
    bool stopped; /* failed or cancelled: it takes no more work */
    bool done, awaited;
    uint64_t left, fetched;
    gk_error *error;
};

static inline uint64_t gk_extent_end(const gk_extent *extent) {
    return extent->offset + extent->length;
}

/* The part of an extent that lies within a range, which may be nothing. */
static inline gk_extent gk_extent_within(const gk_extent *extent, uint64_t start, uint64_t end) {
    start = GK_MIN(GK_MAX(start, extent->offset), gk_extent_end(extent));
    end = GK_MAX(start, GK_MIN(end, gk_extent_end(extent)));
    void *into = extent->into ? (char *)extent->into + (start - extent->offset) : NULL;
    return (gk_extent){extent->file, start, end - start, into};
}

/* store.c */
void gk_store_notify(gk_store *store, const char *format, ...) GK_PRINTF(2, 3);
/* Says once that the cache is not taking what is fetched. */
void gk_store_notify_uncached(gk_store *store, const gk_error *why);

/* file.c */
/* The bytes as the origin has them. */
gk_file *gk_file_open_stored(gk_store *store, const struct gk_origin *origin, gk_error *err);
/* A remote file that fills a writable blob, and takes it over. */
gk_file *gk_file_over_blob(gk_store *store, const struct gk_origin *origin, gk_blob *blob);
/* -1 if the page cache cannot be bypassed. */
int gk_file_direct_fd(gk_file *file);
/* Names the content, or else the place. With `versioned`, it changes whenever the content does. False if it cannot. */
bool gk_file_key(const gk_file *file, bool versioned, gk_key *key);

/* read.c */
static inline void gk_store_lock(gk_store *store) {
    pthread_mutex_lock(&store->lock);
}
/* Unlocks, and runs the callbacks of the reads that ended meanwhile. */
void gk_store_unlock(gk_store *store);
/* Without the lock, for a read that is busy: queues an extent wherever its bytes are. */
void gk_read_route(gk_read *read, const gk_extent *extent, bool direct);
/* Without the lock. Brings a range into the cache. */
gk_read *gk_read_ahead(gk_file *file, uint64_t offset, uint64_t length, gk_priority priority);
bool gk_read_has_failed(gk_read *read);
/* Whether a read with no callback ends within `seconds`. */
bool gk_read_ends_within(gk_read *read, double seconds);
/* These need the lock, as do the rest of this header's. */
void gk_read_delivered(gk_read *read, uint64_t bytes);
void gk_read_fail(gk_read *read, const gk_error *err);
/* Ends the read if it has no work left. */
void gk_read_settle(gk_read *read);

/* disk.c */
void gk_disk_add(gk_read *read, const gk_extent *extent, bool direct);
/* Lets the disk threads see what was added. */
void gk_disk_wake(gk_store *store);
/* Does a slice of the read's work on this thread, unlocking meanwhile. False if there is none to do. */
bool gk_disk_help(gk_read *read);
void gk_disk_promote(gk_read *read);
void gk_disk_drop(gk_read *read);
/* Queues the jobs that waited for a file to be unpacked. */
void gk_disk_release(gk_store *store, gk_ring *held);

/* transfer.c */
/* Has the network thread look at the queue. */
void gk_network_wake(gk_store *store);
/* Without the lock. Ends a file's transfers. */
void gk_network_forget(gk_file *file);

/* packed.c */
/* Without the lock. Makes `file` read as the plain bytes of its one inner file. */
bool gk_packed_open(gk_file *file, gk_error *err);
void gk_packed_close(gk_file *file);
/* Where a job must wait until the file has been unpacked, which this starts; NULL if it need not wait. */
gk_ring *gk_packed_hold(gk_file *file);
/* Without the lock. `got` falls short at the end of the file. */
bool gk_packed_read(const gk_extent *extent, uint64_t *got, gk_error *err);
/* Without the lock. The stored bytes that an extent needs. */
gk_extent gk_packed_source(const gk_extent *extent);

#endif
