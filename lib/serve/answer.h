/* The shapes of OpenAI's completions, whole and in chunks. */
#ifndef GK_SERVE_ANSWER_H
#define GK_SERVE_ANSWER_H

#include "serve/job.h"

typedef struct {
    const gk_ask *ask;
    const gk_tokenizer *tokenizer;
    char *id;
    const char *model;
    time_t created;
} gk_answer;

/* All of one choice, or what a chunk adds to it. */
typedef struct {
    size_t index;
    bool first; /* it names the role */
    gk_str content, reasoning;
    json_t *calls; /* borrowed; may be NULL */
    const gk_score *scores;
    size_t score_count;
    size_t *characters; /* of the tokens scored so far; it is advanced */
    const char *finish; /* NULL until the end */
} gk_choice_part;

json_t *gk_choice_json(const gk_answer *answer, const gk_choice_part *part);
/* Takes both over. `usage` may be NULL. */
json_t *gk_answer_json(const gk_answer *answer, json_t *choices, json_t *usage);
json_t *gk_usage_json(size_t prompt, size_t reused, size_t generated);
/* Appends `value`, and releases it. */
void gk_buf_json(gk_buf *out, json_t *value);

#endif
