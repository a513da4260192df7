#include "engine/products.h"

#include "kernel/ops.h"

/* Reading a weight from memory takes about as long as multiplying it by this many tokens. */
enum { READ_COST = 4, LEAST_TASK_COST = 256 << 10 };

void gk_work_run(const gk_work *work, void *scratch) {
    const gk_product *p = &work->product;
    gk_matmul(p, scratch);
    for (size_t token = 0; work->bias && token < p->tokens; token++)
        gk_add_scaled(p->outputs[token] + p->first_output, work->bias + p->first_output, 1, p->matrix.rows);
}

static void run_task(void *job, size_t index, int thread) {
    gk_workers *workers = job;
    gk_work_run(&workers->tasks.items[index], gk_workers_scratch(workers, thread));
}

static uint64_t row_cost(const gk_product *product) {
    return product->matrix.cols * (product->tokens + READ_COST);
}

/* Tasks shrink as the work runs out: long runs of rows stream well, and short last ones let the threads end together.
 */
void gk_workers_multiply(gk_workers *workers) {
    uint64_t left = 0, shares = 2 * (uint64_t)gk_pool_threads(workers->pool);
    for (size_t i = 0; i < workers->queue.count; i++)
        left += workers->queue.items[i].product.matrix.rows * row_cost(&workers->queue.items[i].product);
    workers->tasks.count = 0;
    for (size_t i = 0; i < workers->queue.count; i++) {
        gk_work task = workers->queue.items[i];
        gk_matrix *matrix = &task.product.matrix;
        uint64_t cost = row_cost(&task.product), row_bytes = gk_row_bytes(matrix->type, matrix->cols);
        for (size_t rows = matrix->rows; rows; rows -= matrix->rows) {
            size_t share = gk_round_up(gk_div_up(GK_MAX(left / shares, LEAST_TASK_COST), cost), GK_ROW_TILE);
            matrix->rows = GK_MIN(rows, share);
            GK_PUSH(&workers->tasks, task);
            matrix->data = (const char *)matrix->data + matrix->rows * row_bytes;
            task.product.first_output += matrix->rows;
            left -= matrix->rows * cost;
        }
    }
    workers->queue.count = 0;
    gk_pool_run(workers->pool, workers->tasks.count, run_task, workers);
}
