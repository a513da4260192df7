/* llama-perplexity's method: cut the text into chunks, and score the second half of each on a fresh context. */
#include "jobs.h"

#include "kernel/ops.h"

#include <math.h>

enum { DEFAULT_CHUNK = 512, LOGITS_BYTES = 56 << 20 };

typedef struct {
    run_state *run;
    FILE *logits_file;
    float *logits;
    size_t chunk, rows; /* `logits` has room for `rows` positions */
    double surprise;
    size_t scored;
} scoring;

static bool score_rows(scoring *s, const int32_t *next_tokens, size_t rows, gk_error *err) {
    size_t vocab = s->run->runnable->plan.vocab_size;
    if (s->logits_file && fwrite(s->logits, vocab * sizeof(float), rows, s->logits_file) != rows)
        return gk_fail_errno(err, "%s", s->run->settings->logits_file);
    for (size_t i = 0; i < rows; i++, s->scored++) {
        float *row = s->logits + i * vocab, best = row[gk_argmax(row, vocab)];
        float actual = (size_t)next_tokens[i] < vocab ? row[next_tokens[i]] : NAN;
        s->surprise += log((double)gk_exp_sum(row, row, best, 1, vocab)) + best - actual;
    }
    return isfinite(s->surprise) || gk_fail(err, GK_MALFORMED, "check the file's SHA-256, or fetch it again",
                                            "the model gives logits that are not numbers");
}

static bool score_chunk(scoring *s, int32_t *tokens, gk_error *err) {
    const gk_vocab *vocab = s->run->runnable->vocab;
    if (vocab->add_bos)
        tokens[0] = vocab->bos;
    gk_sequence *sequence = gk_sequence_new(s->run->engine);
    bool ok = true;
    for (size_t first = s->chunk / 2, rows; ok && first < s->chunk - 1; first += rows) {
        rows = GK_MIN(s->rows, s->chunk - 1 - first);
        size_t fed = gk_sequence_length(sequence);
        ok = gk_engine_feed(s->run->engine, &(gk_segment){sequence, tokens + fed, first + rows - fed, rows, s->logits},
                            err) &&
             score_rows(s, tokens + first + 1, rows, err);
    }
    gk_sequence_free(sequence);
    return ok;
}

static bool score_text(scoring *s, gk_tokens *tokens, gk_error *err) {
    run_state *run = s->run;
    size_t chunks = GK_MIN(tokens->count / s->chunk, (size_t)run->settings->chunks);
    if (s->chunk < 4 || chunks == 0)
        return gk_fail(err, GK_LIMIT, "give a longer text, or another -c",
                       "the text's %zu tokens make no chunk of %zu that can be scored", tokens->count, s->chunk);
    if (!start_engine(run, s->chunk, err) || !expect_fetch(run, chunks * s->chunk, 1, err))
        return false;
    const char *path = run->settings->logits_file;
    if (path && !(s->logits_file = fopen(path, "wbe")))
        return gk_fail_errno(err, "%s", path);
    size_t vocab = run->runnable->plan.vocab_size;
    s->rows = GK_MIN(gk_div_up(LOGITS_BYTES, vocab * sizeof(float)), s->chunk);
    s->logits = GK_NEW(float, s->rows *vocab);
    bool ok = true;
    for (size_t i = 0; ok && i < chunks; i++) {
        ok = score_chunk(s, tokens->items + i * s->chunk, err);
        if (ok && run->progress.terminal.is_terminal)
            notice(run, "chunk %zu of %zu: %.4f", i + 1, chunks, exp(s->surprise / (double)s->scored));
    }
    free(s->logits);
    if (s->logits_file && fclose(s->logits_file) != 0 && ok)
        return gk_fail_errno(err, "%s", path);
    return ok;
}

bool run_perplexity(run_state *run, gk_str text, gk_error *err) {
    scoring s = {.run = run, .chunk = run->settings->context ? (size_t)run->settings->context : DEFAULT_CHUNK};
    gk_tokens tokens = {0};
    text.size -= gk_str_ends(text, "\n"); /* as llama.cpp reads a file */
    bool ok = gk_tokenize(run->runnable->tokenizer, text, &(gk_span){0, text.size}, 1, &tokens, err);
    gk_tokens_frame(run->runnable->tokenizer, &tokens);
    ok = ok && score_text(&s, &tokens, err);
    free(tokens.items);
    if (!ok)
        return false;
    double perplexity = exp(s.surprise / (double)s.scored);
    gk_progress_clear(&run->progress);
    if (run->settings->json)
        print_json(run,
                   json_pack("{sf sI}", "perplexity", fmin(perplexity, 1e300), "scored_tokens", (json_int_t)s.scored));
    else
        printf("perplexity over %zu tokens: %.4f\n", s.scored, perplexity);
    return true;
}
