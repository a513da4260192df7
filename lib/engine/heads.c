#include "engine/heads.h"

#include "kernel/ops.h"

#include <math.h>

/* A job's size may change its rounding, so it follows from the batch alone. */
enum { JOB_TOKENS = 64, JOB_HEADS = 16 };

void gk_rope_angles(const gk_pass *pass, const gk_rope *rope, size_t position, float *turn) {
    const float *divisors = gk_pass_vector(pass, &rope->divisors);
    size_t pairs = rope->dims / 2;
    for (size_t i = 0; i < pairs; i++) {
        float angle = (float)position * (divisors ? rope->frequencies[i] / divisors[i] : rope->frequencies[i]);
        float cosine = cosf(angle), sine = sinf(angle);
        turn[i] = rope->magnitude * cosine;
        turn[pairs + i] = rope->magnitude * sine;
    }
}

void gk_rope_turn(const gk_rope *rope, const float *turn, float *head) {
    gk_rotate(head, turn, turn + rope->dims / 2, rope->dims, rope->halves);
}

void gk_store_head(const gk_pass *pass, size_t token, size_t kv_head, const float *key, const float *value) {
    const gk_layer_memory *memory = &pass->memory->layers[pass->layer];
    gk_place place = pass->places[token];
    char *block = place.sequence->blocks[memory->reach].items[place.position / GK_PAGE_POSITIONS];
    gk_kv_store(&memory->shape, block + memory->offset + kv_head * memory->page_bytes,
                place.position % GK_PAGE_POSITIONS, key, value);
}

typedef struct {
    const gk_workers *workers;
    GK_LIST(gk_attention_job) jobs;
} job_list;

static void attend(void *argument, size_t index, int thread) {
    const job_list *list = argument;
    gk_attend(&list->jobs.items[index], gk_workers_scratch(list->workers, thread));
}

/* One head's jobs stay together, so that its keys stay in the CPU's cache; the late tokens, which cost most, go first.
 */
static void list_jobs(const gk_pass *pass, const gk_heads *h, size_t first_row, size_t rows, job_list *list) {
    const gk_layer_memory *memory = &pass->memory->layers[pass->layer];
    gk_place place = pass->places[first_row];
    size_t group = h->heads / h->kv_heads;
    for (size_t head = 0, count; head < h->heads; head += count) {
        count = GK_MIN(JOB_HEADS, group - head % group);
        for (size_t tile = gk_div_up(rows, JOB_TOKENS); tile-- > 0;) {
            size_t token = tile * JOB_TOKENS;
            gk_attention_job job = {
                .shape = memory->shape,
                .pages = place.sequence->blocks[memory->reach].items,
                .page_offset = memory->offset + head / group * memory->page_bytes,
                .first_position = place.position + token,
                .tokens = GK_MIN(JOB_TOKENS, rows - token),
                .heads = count,
                .window = h->window,
                .scale = h->scale,
                .sinks = h->sinks ? h->sinks + head : NULL,
                .queries = gk_row(h->queries, first_row + token) + head * h->query_head_stride,
                .query_stride = h->queries.stride,
                .query_head_stride = h->query_head_stride,
                .results = gk_row(h->results, first_row + token) + head * memory->shape.value_size,
                .result_stride = h->results.stride,
            };
            GK_PUSH(&list->jobs, job);
        }
    }
}

void gk_attend_heads(gk_pass *pass, const gk_heads *heads) {
    job_list list = {.workers = pass->workers};
    for (size_t row = 0, end; row < pass->tokens; row = end) {
        end = gk_pass_run_end(pass, row);
        list_jobs(pass, heads, row, end - row, &list);
    }
    gk_pool_run(pass->workers->pool, list.jobs.count, attend, &list);
    free(list.jobs.items);
}
