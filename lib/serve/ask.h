/* A request for a completion, checked as far as it can be without the model. */
#ifndef GK_SERVE_ASK_H
#define GK_SERVE_ASK_H

#include "engine/sampler.h"
#include "serve/fields.h"
#include "text/chat.h"

enum { GK_MAX_CHOICES = 64, GK_MAX_TOP_LOGPROBS = 20, GK_MAX_STOPS = 64, GK_MAX_STOP_BYTES = 1024, GK_MAX_TOOLS = 512 };

/* It borrows from the body. */
typedef struct {
    bool chat;
    const char *model; /* may be NULL */
    json_t *messages;
    json_t *variables; /* owned: for the template */
    json_t *prompts;   /* owned: each is a string or a list of token ids */
    gk_reasoning reasoning;

    json_t *tools;           /* NULL if none may be called */
    const char *chosen_tool; /* the only one that may be, or NULL */
    bool must_call, parallel_calls;
    bool wants_json;
    json_t *schema; /* NULL for any object */

    gk_sampling sampling; /* unset where the request is silent */
    GK_LIST(gk_candidate) biases;
    GK_LIST(gk_str) stops;
    int64_t copies;       /* of each prompt */
    int64_t max_tokens;   /* -1 if it does not say */
    int64_t top_logprobs; /* -1 for no logprobs at all */
    bool ignore_end, reuse, stream, stream_usage;
} gk_ask;

/* Free it after a failure too. */
bool gk_ask_read(gk_ask *ask, json_t *body, bool chat, gk_refusal *refusal);
void gk_ask_free(gk_ask *ask);

static inline bool gk_ask_forbids_reasoning(const gk_ask *ask) {
    return ask->wants_json || ask->must_call;
}

#endif
