/* One prompt and its reply, streamed to the user: what a single answer and a chat share. */
#ifndef MOE_RUN_TURN_H
#define MOE_RUN_TURN_H

#include "input.h"
#include "run.h"

#include "engine/generation.h"

typedef struct {
    run_state *run;
    gk_grammar *grammar;
    gk_sampling sampling;
    size_t context;
    json_t *messages; /* so far; at first only the system prompt, if there is one */
    gk_encoded prompt;
    gk_sequence *sequence;
    size_t saved_tokens; /* the start of the prompt that --prompt-cache keeps */

    gk_buf content, reasoning; /* of the latest reply */
} conversation;

/* Close it after a failure too. */
bool open_conversation(conversation *c, run_state *run, const user_input *input, gk_error *err);
void close_conversation(conversation *c);

bool encode_messages(const conversation *c, const json_t *messages, gk_encoded *encoded, gk_error *err);
/* Answers c->prompt, starting the engine for `batch` tokens if it is not running yet. */
bool reply(conversation *c, size_t batch, gk_error *err);

#endif
