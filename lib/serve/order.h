/* A request in the terms of its model: tokens, grammars, and a job for each choice. */
#ifndef GK_SERVE_ORDER_H
#define GK_SERVE_ORDER_H

#include "serve/instance.h"

/* A model cannot both choose whether to call a tool and keep to a schema. So where a request has both, the first job
 * is a free trial, and a second one under a grammar follows if the trial's result will not do. */
typedef struct {
    const gk_ask *ask;
    const gk_instance *instance;
    gk_encoded *prompts;
    size_t prompt_count;
    gk_encoded plain_prompt; /* for second tries: with reasoning off */
    gk_grammar *format_grammar, *call_grammar;
    gk_job *jobs;
    size_t job_count;
} gk_order;

/* Start from {0}, and free it after a failure too. */
bool gk_order_prepare(gk_order *order, const gk_instance *instance, gk_mailbox *mailbox, gk_refusal *refusal);
void gk_order_free(gk_order *order);

/* Whether a job's content is for the client. */
bool gk_order_shows_content(const gk_order *order, const gk_job *job);
/* For a job that has ended: sets it up to run again under a grammar, if it must. */
bool gk_order_retry(const gk_order *order, gk_job *job);

#endif
