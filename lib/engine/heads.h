/* What both kinds of attention do with their heads: turn them, store them and attend. */
#ifndef GK_ENGINE_HEADS_H
#define GK_ENGINE_HEADS_H

#include "engine/pass.h"

/* Fills `turn` with rope->dims values for one position: the cosines, then the sines. */
void gk_rope_angles(const gk_pass *pass, const gk_rope *rope, size_t position, float *turn);
void gk_rope_turn(const gk_rope *rope, const float *turn, float *head);

/* Into the running layer's cache. */
void gk_store_head(const gk_pass *pass, size_t token, size_t kv_head, const float *key, const float *value);

typedef struct {
    size_t heads, kv_heads, window;
    float scale;
    const float *sinks;
    gk_rows queries, results;
    size_t query_head_stride;
} gk_heads;

/* Attends on the running layer's cache, which already holds the pass's own tokens. */
void gk_attend_heads(gk_pass *pass, const gk_heads *heads);

#endif
