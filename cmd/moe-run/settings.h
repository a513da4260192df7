/* moe-run's command line. */
#ifndef MOE_RUN_SETTINGS_H
#define MOE_RUN_SETTINGS_H

#include "base/options.h"
#include "engine/engine.h"
#include "engine/sampler.h"
#include "serve/server.h"

#define PROGRAM "moe-run"

typedef enum { MODE_ANSWER, MODE_TOKENIZE, MODE_PERPLEXITY, MODE_BENCH, MODE_SERVE } run_mode;

typedef struct {
    bool wanted;
    int64_t prompt, generate, sequences;
} bench_shape;

typedef struct {
    gk_words models;
    run_mode mode;

    const char *prompt, *prompt_file, *system, *system_file, *prompt_cache, *schema, *schema_file;
    gk_words stops;
    bool raw, no_stdin, ignore_end;
    int reasoning;               /* a gk_reasoning */
    int64_t max_tokens, context; /* -1 and 0: no limit, and the model's own */

    gk_sampling sampling; /* unset where the model's own applies */

    gk_store_options store;
    gk_engine_options engine;
    uint64_t max_fetch;
    const char *trace_file;
    bool json, stats, quiet;

    const char *perplexity_file, *logits_file;
    int64_t chunks;
    bench_shape bench;

    gk_server_options server; /* only what is its alone */
    const char *key_file;
} settings;

/* Exits on wrong usage. */
void parse_settings(settings *s, int argc, char **argv);
void free_settings(settings *s);

#endif
