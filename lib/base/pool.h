/* Threads for arithmetic. Tasks are claimed one at a time, so a slow core takes fewer; idle threads sleep. */
#ifndef GK_BASE_POOL_H
#define GK_BASE_POOL_H

#include <stddef.h>

typedef struct gk_pool gk_pool;

/* `thread` is below gk_pool_threads(), and no two tasks that run at once share it. */
typedef void gk_task(void *job, size_t index, int thread);

/* The caller counts as one of `threads`. */
gk_pool *gk_pool_new(int threads);
int gk_pool_threads(const gk_pool *pool);
/* Runs task(job, i, ...) for each i below `count`, and returns when all have ended. One caller at a time. */
void gk_pool_run(gk_pool *pool, size_t count, gk_task *task, void *job);
void gk_pool_free(gk_pool *pool);

#endif
