/* One reply in the making: takes each step's logits, picks the token, and turns the tokens into parts of a reply. */
#ifndef GK_ENGINE_GENERATION_H
#define GK_ENGINE_GENERATION_H

#include "engine/runnable.h"
#include "text/grammar.h"
#include "text/reply.h"

/* What these point to must outlive the generation. */
typedef struct {
    gk_sampling sampling;
    size_t max_tokens; /* at least 1 */
    const gk_str *stops;
    size_t stop_count;
    const json_t *tools;
    const gk_grammar *grammar; /* with one, all of the reply is content */
    bool ignore_end;           /* never pick a token that ends generation */
} gk_generation_options;

typedef enum { GK_GENERATING, GK_ENDED_BY_MODEL, GK_ENDED_BY_STOP, GK_ENDED_BY_LENGTH } gk_ending;

typedef struct {
    const gk_runnable *runnable;
    gk_generation_options options;
    gk_sampler sampler;
    gk_constraint *constraint;
    gk_tokens banned;
    gk_buf piece;

    gk_reply *reply;  /* take its parts after each step */
    gk_tokens tokens; /* so far, with the one that ended it */
    gk_ending ending;
} gk_generation;

void gk_generation_open(gk_generation *generation, const gk_runnable *runnable, const gk_encoded *prompt,
                        const gk_generation_options *options);
void gk_generation_close(gk_generation *generation);
/* Appends one token. It changes `logits`. */
bool gk_generation_step(gk_generation *generation, float *logits, gk_error *err);

#endif
