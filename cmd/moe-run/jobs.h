/* The things that moe-run does with an opened model. */
#ifndef MOE_RUN_JOBS_H
#define MOE_RUN_JOBS_H

#include "input.h"
#include "run.h"

bool run_answer(run_state *run, const user_input *input, gk_error *err);
bool run_chat(run_state *run, const user_input *input, gk_error *err);
bool run_perplexity(run_state *run, gk_str text, gk_error *err);
bool run_bench(run_state *run, gk_error *err);
/* Opens its own models, and returns after a signal. */
bool run_server(const settings *s, gk_error *err);

#endif
