/* The way to every origin: one network thread, which starts when it is first needed. */
#ifndef GK_SOURCE_SOURCE_H
#define GK_SOURCE_SOURCE_H

#include "base/error.h"

#include <stdint.h>

typedef struct gk_source gk_source;

typedef struct {
    bool offline;        /* every request fails at once with GK_NETWORK. HF_HUB_OFFLINE also turns this on. */
    uint64_t limit_rate; /* bytes a second over all transfers; 0 is no limit */
    void (*notice)(void *user, const char *text); /* told of long waits, on the network thread; may be NULL */
    void *user;
} gk_source_options;

gk_source *gk_source_open(const gk_source_options *options);
/* Stops the thread. Transfers must have ended or been cancelled; jobs that are not yet due are dropped. */
void gk_source_close(gk_source *source);
/* Makes every request fail at once, those under way and those to come. Any thread. */
void gk_source_abort(gk_source *source);
bool gk_source_offline(const gk_source *source);

/* These three may be called from any thread. Jobs run on the network thread, one at a time, and must not wait. */
typedef void gk_source_job(void *user);
/* Runs `job` after `delay` seconds, never within this call. Jobs with no delay run in the order they were posted. */
void gk_source_post(gk_source *source, double delay, gk_source_job *job, void *user);
/* Drops the posted jobs with this function and argument that have not started. */
void gk_source_unpost(gk_source *source, gk_source_job *job, void *user);
/* Runs `job` and waits for it. On the network thread that is a plain call. */
void gk_source_call(gk_source *source, gk_source_job *job, void *user);

typedef struct {
    uint64_t file_bytes; /* of files' bodies, repeats and skipped bytes included; not of listings */
    uint64_t requests;   /* each redirect and each retry counts */
    uint64_t retries;
    uint64_t connections;
} gk_source_stats;

gk_source_stats gk_source_measure(gk_source *source);

#endif
