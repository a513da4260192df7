/* One reply for the scheduler to make, and the way that it gets back to the thread that asked. */
#ifndef GK_SERVE_JOB_H
#define GK_SERVE_JOB_H

#include "engine/engine.h"
#include "engine/generation.h"
#include "serve/ask.h"

#include <pthread.h>
#include <stdatomic.h>

typedef struct {
    bool (*has_left)(void *user); /* any thread */
    void *user;
} gk_client;

/* What the jobs of one request share. */
typedef struct {
    const gk_ask *ask;
    gk_client client;
    atomic_bool abandoned;
    pthread_mutex_t lock; /* over `news`, and the jobs' outputs */
    pthread_cond_t changed;
    bool news;
} gk_mailbox;

/* A token and its likeliest rivals, with the logarithms of their probabilities. */
typedef struct {
    gk_candidate chosen, top[GK_MAX_TOP_LOGPROBS];
    size_t top_count;
} gk_score;

/* What has been made and not yet collected. */
typedef struct {
    gk_buf content, reasoning;
    GK_LIST(gk_score) scores;
    bool ended; /* the scheduler is done with the job */
} gk_output;

typedef struct {
    gk_mailbox *mailbox;
    const gk_encoded *prompt;
    gk_generation_options options;
    size_t history; /* the tokens that the chat's next turn will start with too, if the model cannot rewind */
    gk_output output;

    /* The scheduler's until the job has ended. */
    json_t *calls;
    gk_ending ending;
    size_t reused, generated; /* tokens */
    gk_refusal refusal;
    gk_sequence *sequence; /* NULL until it starts */
    size_t forks[2];       /* where other prompts part from this one, so that a copy is kept there; or 0 */
    gk_generation generation;
    float *logits;
} gk_job;

bool gk_mailbox_is_abandoned(gk_mailbox *mailbox);
void gk_output_free(gk_output *output);

/* Takes `sequence` over. */
void gk_job_start(gk_job *job, const gk_runnable *runnable, gk_sequence *sequence);
/* Picks a token from job->logits, and passes on what it adds. Jobs may do this on several threads at once. */
void gk_job_step(gk_job *job);
/* Hands the job back, less its sequence, which the caller has dealt with. */
void gk_job_end(gk_job *job);

#endif
