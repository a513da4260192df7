#ifndef VRAM_ESTIMATE_TOOL_H
#define VRAM_ESTIMATE_TOOL_H

#include "base/options.h"
#include "base/table.h"
#include "estimate/fit.h"

#define PROGRAM "vram-estimate"

typedef struct {
    gk_words references, override_texts;
    gk_overrides overrides;
    gk_setup setup; /* with a context of 0 for the model's own */
    gk_machine machine;
    bool fitting;
    bool json, args, best, formula, offline;
    enum { NO_SWEEP, SWEEP_LAYERS, SWEEP_CACHE } sweep;
    const char *projector, *draft;
    double gpu_rate, ram_rate;
} request;

/* Exits on wrong usage. */
void read_request(int argc, char **argv, request *asked);
const char *cache_type_name(gk_type type);

/* One model's answer, or why there is none. */
typedef struct {
    char *reference;
    gk_error err;
    gk_load load;
    gk_fit fit;               /* without --fit, only its setup and estimate count */
    uint32_t largest_context; /* with this verdict, or where nothing fits, with any */
} answer;

typedef GK_LIST(answer) answers;

/* An answer for each model that the references name, in order. With `one`, a repository means its usual model. */
answers gather(gk_store *store, const request *asked, const char *const *references, size_t count, bool one);
void answers_free(answers *list);

static inline double mib(uint64_t bytes) {
    return (double)bytes / GK_MIB;
}

const char *verdict_name(gk_verdict verdict);
/* Appends the flags that say where the weights go. */
void add_placement(gk_buf *text, const answer *model);
void print_args(const request *asked, const answer *model);
json_t *answer_json(const request *asked, const answer *model);
void print_table(const request *asked, const answer *models, size_t count, const answer *best);
void print_screen(const request *asked, const answer *model);
void print_sweep(const request *asked, const answer *model);

/* A token count as people say it: "32k" where that is exact. */
gk_label count_label(uint32_t tokens);
const char *verdict_style(gk_verdict verdict);

#endif
