/* Byte ranges of remote files. Redirects, signed URLs, retries and version checks all happen below this interface. */
#ifndef GK_SOURCE_RANGE_H
#define GK_SOURCE_RANGE_H

#include "source/origin.h"
#include "source/source.h"

typedef struct gk_remote gk_remote;
typedef struct gk_range gk_range;

/* Any thread. Copies `origin`, which must be remote, and makes no request. The source frees it when it closes. */
gk_remote *gk_remote_open(gk_source *source, const struct gk_origin *origin);
/* Any thread. Saves the first range a round trip: gives it a signed URL that is known, or with NULL starts to ask. */
void gk_remote_prepare(gk_remote *remote, const char *signed_url);
/* Any thread. Whether the server has answered a range with the whole file. */
bool gk_remote_ignores_ranges(const gk_remote *remote);
/* Any thread but the network's. Reads a range into memory, and waits for it. */
bool gk_remote_read(gk_remote *remote, uint64_t offset, uint64_t length, void *into, gk_error *err);

/* The callbacks run on the network thread, never within gk_range_start. They may start and cancel any range. */
typedef struct {
    uint64_t offset, length; /* within the file, and not empty */
    /* The next bytes, in order and each once, however often the connection breaks. `offset` is within the file. */
    void (*data)(void *user, uint64_t offset, const void *bytes, size_t size);
    /* Called once, unless the range is cancelled first; `err` is NULL if all came. The range is freed after it.
     * A failure is final: what could be tried again has been. */
    void (*ended)(void *user, const gk_error *err);
    /* May be NULL. The server is sending the whole file in place of the range. Return true to take it all: the range
     * becomes the file, and `data` goes on from offset 0. Otherwise the bytes before the range are thrown away. */
    bool (*whole)(void *user);
    void *user;
} gk_range_request;

/* These three are for the network thread only: see gk_source_post. Each running range has a connection to itself. */
gk_range *gk_range_start(gk_remote *remote, const gk_range_request *request);
/* Frees the range; no callback follows. Cancelling within a body costs its connection. */
void gk_range_cancel(gk_range *range);
/* Whether the range is sitting out a delay that the server asked for, so that sending it again would not help. */
bool gk_range_held(const gk_range *range);

#endif
