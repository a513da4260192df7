/* One model's thread. Each pass takes the next token of every reply in progress, and as much of the prompts as fits. */
#ifndef GK_SERVE_SCHEDULER_H
#define GK_SERVE_SCHEDULER_H

#include "serve/job.h"
#include "serve/server.h"

typedef struct gk_scheduler gk_scheduler;

/* The engine belongs to the scheduler's thread until it is stopped. NULL on failure. */
gk_scheduler *gk_scheduler_start(const gk_runnable *runnable, gk_engine *engine, const gk_server_options *options,
                                 gk_error *err);
/* Its jobs must have ended. Takes NULL. */
void gk_scheduler_stop(gk_scheduler *scheduler);
/* For the engine's `proceed`: whether anyone still wants the pass that is running. */
bool gk_scheduler_proceed(gk_scheduler *scheduler);

/* Takes all of the jobs, or none if the queue is full. A request that has had its turn is `admitted` regardless. */
bool gk_scheduler_submit(gk_scheduler *scheduler, gk_job *jobs, size_t count, bool admitted);
/* Ends a request's jobs: at once those that wait, and the others after this pass. */
void gk_scheduler_abandon(gk_scheduler *scheduler, gk_mailbox *mailbox);

typedef struct {
    uint64_t active, queued, context_bytes;
    uint64_t replies, abandoned, passes;
    uint64_t prompt_tokens, reused_tokens, generated_tokens; /* those of prompts are computed or reused */
} gk_scheduler_stats;

gk_scheduler_stats gk_scheduler_measure(gk_scheduler *scheduler);

#endif
