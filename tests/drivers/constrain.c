/* constrain MODEL walk COUNT | accepts | time
 * Standard input is a JSON list of cases, each with a "schema" (absent for any object). Each case gives one line of
 * JSON: {"error": ...}, or "outputs" from COUNT random walks, or whether it "accepts" each of the case's "texts". */
#include "../support/open_tokenizer.h"
#include "base/random.h"
#include "text/grammar.h"

#include <math.h>

enum { PADDING = 70, MAX_STEPS = 20000 }; /* a model may have more logits than tokens */

typedef struct {
    const gk_tokenizer *tokenizer;
    float *logits;
    size_t count;
    uint64_t seed;
} walker;

static void require(bool condition, const char *what) {
    if (!condition) {
        fprintf(stderr, "constrain: %s\n", what);
        abort();
    }
}

static void mask(walker *self, gk_constraint *constraint) {
    memset(self->logits, 0, self->count * sizeof *self->logits);
    require(gk_constraint_mask(constraint, self->logits, self->count), "a dead end");
}

/* The longer the walk, the more it favours tokens that close something. */
static int32_t pick(walker *self, int step) {
    static const char closers[] = "\"]},:";
    if (gk_random(&self->seed) % 64 < (uint64_t)GK_MIN(8 + step / 2, 56)) {
        for (size_t i = gk_random(&self->seed) % 3 ? 1 : 0, n = 0; n < 5; n++, i = (i + 1) % 5) {
            int32_t token = gk_token_find(self->tokenizer, (gk_str){closers + i, 1});
            if (token != GK_NO_TOKEN && self->logits[token] == 0)
                return token;
        }
    }
    size_t allowed = 0, token = 0;
    for (size_t i = 0; i < self->count; i++)
        allowed += self->logits[i] == 0;
    for (size_t skip = gk_random(&self->seed) % GK_MAX(allowed, 1); self->logits[token] != 0 || skip--;)
        token++;
    return (int32_t)token;
}

/* The text, or null if it has not ended in time. */
static json_t *walk(walker *self, const gk_grammar *grammar) {
    gk_constraint *constraint = gk_constraint_new(grammar);
    gk_buf text = {0};
    bool ended = false;
    for (int step = 0; !ended && step < MAX_STEPS; step++) {
        mask(self, constraint);
        for (int i = 0; i < 8; i++) {
            int32_t other = (int32_t)(gk_random(&self->seed) % self->count);
            require(gk_constraint_allows(constraint, other) == (self->logits[other] == 0), "the mask disagrees");
            require(self->logits[other] == 0 || !gk_constraint_advance(constraint, other), "a masked token advanced");
        }
        int32_t token = pick(self, step);
        require(gk_constraint_advance(constraint, token), "an allowed token did not advance");
        ended = gk_token_is_end(self->tokenizer, token);
        if (!ended)
            gk_token_bytes(self->tokenizer, token, true, &text);
    }
    json_t *output = ended ? json_stringn(text.data, text.size) : json_null();
    require(output != NULL, "the output is not UTF-8");
    gk_buf_free(&text);
    gk_constraint_free(constraint);
    return output;
}

/* With `times`, it masks before each token, and lists the seconds that each mask took. */
static bool accepts(walker *self, const gk_grammar *grammar, gk_str text, json_t *times) {
    gk_constraint *constraint = gk_constraint_new(grammar);
    gk_tokens tokens = {0};
    bool ok = gk_tokenize(self->tokenizer, text, &(gk_span){0, text.size}, 1, &tokens, &(gk_error){0});
    for (size_t i = 0; ok && i < tokens.count; i++) {
        double start = gk_now();
        if (times && gk_constraint_mask(constraint, self->logits, self->count))
            json_array_append_new(times, json_real(gk_now() - start));
        ok = gk_constraint_advance(constraint, tokens.items[i]);
    }
    ok = ok && gk_constraint_complete(constraint);
    free(tokens.items);
    gk_constraint_free(constraint);
    return ok;
}

static json_t *run_case(walker *self, const json_t *given, long walks, bool timed) {
    gk_error err;
    double start = gk_now();
    gk_grammar *grammar = gk_grammar_compile(json_object_get(given, "schema"), self->tokenizer, &err);
    if (!grammar)
        return json_pack("{so}", "error", gk_json_text(gk_str_of(err.what)));
    json_t *outputs = json_array(), *verdicts = json_array(), *times = json_pack("[f]", gk_now() - start);
    for (long i = 0; i < walks; i++)
        json_array_append_new(outputs, walk(self, grammar));
    const json_t *texts = json_object_get(given, "texts");
    for (size_t i = 0; i < json_array_size(texts); i++) {
        bool accepted = accepts(self, grammar, gk_json_str(json_array_get(texts, i)), timed ? times : NULL);
        json_array_append_new(verdicts, json_boolean(accepted));
    }
    gk_grammar_free(grammar);
    return json_pack("{so so so}", "outputs", outputs, "accepts", verdicts, "seconds", times);
}

int main(int argc, char **argv) {
    if (argc < 3)
        return 2;
    gk_error err = {0};
    opened_tokenizer opened;
    bool ok = open_tokenizer(&opened, argv[1], &err);
    if (ok) {
        json_t *cases = json_loadf(stdin, JSON_ALLOW_NUL, NULL);
        require(json_is_array(cases), "standard input is not a JSON list");
        walker self = {.tokenizer = opened.tokenizer, .count = opened.vocab->count + PADDING, .seed = 1};
        self.logits = GK_NEW(float, self.count);
        long walks = argc > 3 ? strtol(argv[3], NULL, 10) : 0;
        for (size_t i = 0; i < json_array_size(cases); i++)
            gk_json_print(run_case(&self, json_array_get(cases, i), walks, strcmp(argv[2], "time") == 0), stdout);
        free(self.logits);
        json_decref(cases);
    }
    close_tokenizer(&opened);
    return ok ? 0 : gk_report("constrain", &err);
}
