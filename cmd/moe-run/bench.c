/* Times prompts and generation on random tokens, as llama-bench does. */
#include "jobs.h"

#include "base/os.h"
#include "base/random.h"

/* The warm-up is long enough to bring in nearly every expert. Short runs repeat until the clock can be trusted. */
static const bench_shape WARM_UP = {true, 512, 4, 1};
static const double LEAST_SECONDS = 0.5;

typedef struct {
    run_state *run;
    uint64_t random;
    int32_t *tokens;
    float *logits;
    gk_segment *segments;
    double prompt_seconds, generate_seconds;
} bench;

static void draw_tokens(bench *b, size_t count) {
    for (size_t i = 0; i < count; i++)
        b->tokens[i] = (int32_t)(gk_random(&b->random) % b->run->runnable->plan.vocab_size);
}

static bool time_once(bench *b, bench_shape shape, gk_error *err) {
    gk_engine *engine = b->run->engine;
    bool ok = true;
    double start = gk_now();
    for (int64_t i = 0; i < shape.sequences; i++) {
        float *logits = b->logits + i * b->run->runnable->plan.vocab_size;
        b->segments[i] = (gk_segment){gk_sequence_new(engine), b->tokens + i, 1, 1, logits};
        draw_tokens(b, shape.prompt);
        ok = ok &&
             gk_engine_feed(engine, &(gk_segment){b->segments[i].sequence, b->tokens, shape.prompt, 1, logits}, err);
    }
    double middle = gk_now();
    for (int64_t step = 0; ok && step < shape.generate; step++) {
        draw_tokens(b, shape.sequences);
        ok = gk_engine_forward(engine, b->segments, shape.sequences, err);
    }
    b->prompt_seconds += middle - start;
    b->generate_seconds += gk_now() - middle;
    for (int64_t i = 0; i < shape.sequences; i++)
        gk_sequence_free(b->segments[i].sequence);
    return ok;
}

static void report(const bench *b, bench_shape shape, size_t repeats) {
    double runs = (double)repeats * (double)shape.sequences, prefill = runs * (double)shape.prompt / b->prompt_seconds;
    double decode = shape.generate ? runs * (double)shape.generate / b->generate_seconds : 0;
    gk_progress_clear(&b->run->progress);
    if (b->run->settings->json)
        print_json(b->run, json_pack("{sf sf}", "prefill_tok_s", prefill, "decode_tok_s", decode));
    else if (gk_terminal_of(stdout).is_terminal)
        printf("prompt      %8.1f tokens a second\ngeneration  %8.1f tokens a second\n", prefill, decode);
    else
        printf("prefill_tok_s\t%.2f\ndecode_tok_s\t%.2f\n", prefill, decode);
}

bool run_bench(run_state *run, gk_error *err) {
    bench_shape shape = run->settings->bench;
    const gk_plan *plan = &run->runnable->plan;
    size_t longest = GK_MAX(shape.prompt, WARM_UP.prompt),
           context = run->settings->context ? (size_t)run->settings->context : plan->trained_context;
    if ((size_t)(shape.prompt + shape.generate) > context)
        return gk_fail(err, GK_LIMIT, "time fewer tokens, or raise -c",
                       "the benchmark does not fit in a context of %zu", context);
    if (!start_engine(run, longest, err) ||
        !expect_fetch(run, WARM_UP.prompt + shape.prompt * shape.sequences, shape.generate * shape.sequences, err))
        return false;
    bench b = {run,
               1,
               GK_NEW(int32_t, longest),
               GK_NEW(float, shape.sequences * plan->vocab_size),
               GK_NEW(gk_segment, shape.sequences),
               0,
               0};
    bool ok = time_once(&b, WARM_UP, err);
    size_t repeats = 0;
    for (b.prompt_seconds = b.generate_seconds = 0; ok && b.prompt_seconds + b.generate_seconds < LEAST_SECONDS;
         repeats++)
        ok = time_once(&b, shape, err);
    if (ok)
        report(&b, shape, repeats);
    free(b.tokens);
    free(b.logits);
    free(b.segments);
    return ok;
}
