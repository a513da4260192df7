#include "engine/generation.h"

#include <math.h>

static gk_reply *open_reply(const gk_vocab *vocab, const gk_encoded *prompt, const gk_generation_options *o) {
    GK_LIST(gk_str) stops = {0};
    for (size_t i = 0; i < o->stop_count; i++)
        GK_PUSH(&stops, o->stops[i]);
    for (size_t i = 0; !o->grammar && i < vocab->defaults.stop_count; i++)
        GK_PUSH(&stops, vocab->defaults.stops[i]);
    gk_reply_options options = {.stops = stops.items, .stop_count = stops.count};
    if (prompt->chat && !o->grammar) {
        options.chat = prompt->chat;
        options.prompt = &prompt->prompt;
        options.tools = o->tools;
    }
    gk_reply *reply = gk_reply_new(&options);
    free(stops.items);
    return reply;
}

void gk_generation_open(gk_generation *g, const gk_runnable *r, const gk_encoded *prompt,
                        const gk_generation_options *o) {
    *g = (gk_generation){.runnable = r, .options = *o, .reply = open_reply(r->vocab, prompt, o)};
    g->constraint = o->grammar ? gk_constraint_new(o->grammar) : NULL;
    /* Rows of logits beyond the vocabulary are padding. */
    size_t vocab_size = GK_MIN(r->plan.vocab_size, (size_t)r->vocab->count);
    gk_sampler_open(&g->sampler, &o->sampling, vocab_size);
    for (size_t i = 0; o->sampling.penalty_window >= 0 && i < prompt->tokens.count; i++)
        if ((size_t)prompt->tokens.items[i] < vocab_size)
            gk_sampler_accept(&g->sampler, prompt->tokens.items[i]);
    for (size_t i = 0; i < r->vocab->defaults.suppressed_count; i++)
        if ((size_t)r->vocab->defaults.suppressed[i] < vocab_size)
            GK_PUSH(&g->banned, r->vocab->defaults.suppressed[i]);
    for (int32_t token = 0; o->ignore_end && !o->grammar && (size_t)token < vocab_size; token++)
        if (gk_token_is_end(r->tokenizer, token))
            GK_PUSH(&g->banned, token);
}

void gk_generation_close(gk_generation *g) {
    gk_sampler_close(&g->sampler);
    if (g->constraint)
        gk_constraint_free(g->constraint);
    gk_reply_close(g->reply);
    gk_buf_free(&g->piece);
    free(g->banned.items);
    free(g->tokens.items);
}

static bool pick(gk_generation *g, float *logits, int32_t *token, gk_error *err) {
    for (size_t i = 0; i < g->banned.count; i++)
        logits[g->banned.items[i]] = -INFINITY;
    gk_sampler_penalise(&g->sampler, logits);
    *token = gk_sampler_pick(&g->sampler, logits);
    /* The model nearly always keeps to the schema by itself, and one token is much quicker to check than all. */
    if (*token >= 0 && g->constraint && !gk_constraint_advance(g->constraint, *token)) {
        if (!gk_constraint_mask(g->constraint, logits, g->sampler.vocab_size))
            return gk_fail(err, GK_UNSUPPORTED, "simplify the schema",
                           "the model's vocabulary cannot spell what the schema asks for");
        *token = gk_sampler_pick(&g->sampler, logits);
        gk_constraint_advance(g->constraint, *token);
    }
    return *token >= 0 || gk_fail(err, GK_MALFORMED, "check the file's SHA-256, or fetch it again",
                                  "the model's weights give logits that are not numbers");
}

bool gk_generation_step(gk_generation *g, float *logits, gk_error *err) {
    const gk_runnable *r = g->runnable;
    int32_t token;
    if (!pick(g, logits, &token, err))
        return false;
    GK_PUSH(&g->tokens, token);
    gk_sampler_accept(&g->sampler, token);
    g->piece.size = 0;
    gk_token_bytes(r->tokenizer, token, true, &g->piece);
    if (gk_token_is_end(r->tokenizer, token))
        g->ending = GK_ENDED_BY_MODEL;
    else if (!gk_reply_feed(g->reply, gk_buf_view(&g->piece), r->vocab->flags[token] & GK_TOKEN_CONTROL))
        g->ending = GK_ENDED_BY_STOP;
    else if (g->tokens.count >= g->options.max_tokens)
        g->ending = GK_ENDED_BY_LENGTH;
    if (g->ending)
        gk_reply_finish(g->reply);
    return true;
}
