/* Bytes of a model's files, from the disk cache or the origin. Every call may be made from any thread. */
#ifndef GK_STORE_STORE_H
#define GK_STORE_STORE_H

#include "base/error.h"
#include "source/locate.h"

#include <stddef.h>
#include <stdint.h>

typedef struct gk_file gk_file;
typedef struct gk_read gk_read;

/* The files of the one model that `reference` names. When the origin cannot be reached, those of the cached revision.
 */
bool gk_store_locate(gk_store *store, const struct gk_reference *reference, struct gk_located *located, gk_error *err);

/* The same for every model that it names. */
bool gk_store_locate_all(gk_store *store, const struct gk_reference *reference, gk_located_list *list, gk_error *err);
gk_source *gk_store_source(gk_store *store);
/* Bytes that the disk cache could hold for this run, counting what it would evict; 0 if it cannot be written. */
uint64_t gk_store_room(gk_store *store);

/* A file called NAME.zst reads as its plain bytes. Opening one that is remote takes a round trip or two; opening any
 * other makes no request. `origin` need not outlive the call. */
gk_file *gk_file_open(gk_store *store, const struct gk_origin *origin, gk_error *err);
/* A model's logical files, each with a header of its own: its parts, or the one file that its byte slices make. */
size_t gk_part_count(const struct gk_located *located);
gk_file *gk_part_open(gk_store *store, const struct gk_located *located, size_t index, gk_error *err);
/* Its reads must have been finished or cancelled. Takes NULL. */
void gk_file_close(gk_file *file);
/* GK_SIZE_UNKNOWN (UINT64_MAX) for a .zst file that is not seekable and had not been unpacked when it was opened. */
uint64_t gk_file_size(const gk_file *file);
bool gk_file_read(gk_file *file, uint64_t offset, uint64_t length, void *into, gk_error *err);
/* For headers: `got` is less than `length` at the file's end. It decodes a .zst file that is not seekable only as far
 * as it is asked to, where any other read unpacks that file into the cache first. */
bool gk_file_read_some(gk_file *file, uint64_t offset, uint64_t length, void *into, uint64_t *got, gk_error *err);
/* 64 hex digits that change whenever the content does; "" if nothing marks its version. */
const char *gk_file_identity(gk_file *file);
/* The whole file, mapped until it is closed; NULL unless it is all on this machine as it stands. */
const uint8_t *gk_file_map(gk_file *file);
/* How many bytes of a range would have to come over the network. */
uint64_t gk_file_missing(gk_file *file, uint64_t offset, uint64_t length);

/* Usage history by byte range, for local files too. A range is known by its exact offset and length. The counts
 * are saved when the file is closed. */
void gk_file_add_uses(gk_file *file, uint64_t offset, uint64_t length, uint32_t uses);
uint32_t gk_file_uses(gk_file *file, uint64_t offset, uint64_t length);

typedef struct {
    gk_file *file;
    uint64_t offset, length;
    void *into; /* NULL brings the range into the disk cache only, and fails if that cannot hold it */
} gk_extent;

/* Within a priority, reads start in the order they were asked for. */
typedef enum {
    GK_DEMAND, /* someone is waiting for it */
    GK_SOON,   /* certain to be demanded */
    GK_GUESS,  /* started only while the link or the disk would otherwise idle */
} gk_priority;

enum { GK_DIRECT_ALIGNMENT = 4096 };

typedef struct {
    const gk_extent *extents; /* copied */
    size_t count;
    gk_priority priority;
    /* Keep the page cache out. Each `into` is then congruent to its offset modulo GK_DIRECT_ALIGNMENT, and the store
     * may write all of the aligned pages that the extent touches. */
    bool direct;
    /* Called once, on any thread, when the read has ended well or badly; never after finish or cancel has returned.
     * It must not call the store. May be NULL. */
    void (*ended)(void *user);
    void *user;
} gk_read_request;

/* Returns at once. Each read is ended by one call to gk_read_finish or gk_read_cancel. */
gk_read *gk_read_start(gk_store *store, const gk_read_request *request);
void gk_read_promote(gk_read *read, gk_priority priority);
/* Waits for the read, and frees it. */
bool gk_read_finish(gk_read *read, gk_error *err);
/* Frees the read. Once this returns, nothing more is written to its memory. Gives the bytes that were fetched, or are
 * on their way, for it alone. */
uint64_t gk_read_cancel(gk_read *read);
/* Between these two calls reads are queued but not started, so that neighbours among them can be merged. They nest.
 * While any thread waits for a read, they have no effect. */
void gk_store_hold(gk_store *store);
void gk_store_resume(gk_store *store);

typedef struct {
    uint64_t fetched_bytes; /* of files, over the network, repeats included */
    uint64_t disk_bytes;    /* read from the cache or from local files */
    uint64_t queued_bytes;  /* asked for and not yet delivered, guesses aside */
    uint64_t requests;
    double link_rate; /* bytes a second while it was busy; 0 until it has been measured */
} gk_store_stats;

gk_store_stats gk_store_measure(gk_store *store);

#endif
