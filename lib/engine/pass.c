#include "engine/pass.h"

#include "kernel/ops.h"

#include <string.h>

/* Less work than this is over before another thread has seen it. */
enum { FLOATS_IN_TASK = 16 << 10 };

void *gk_pass_take(gk_pass *pass, size_t bytes) {
    void *memory = pass->stack + pass->used;
    pass->used += gk_round_up(bytes, GK_TAKE_SLACK);
    if (pass->used > pass->capacity)
        abort(); /* a block's cost function is wrong */
    return memory;
}

/* Rows a power of two apart would all fall in the same few sets of the CPU's caches. */
static size_t padded(size_t bytes) {
    return gk_round_up(bytes, 64) | 64;
}

gk_rows gk_pass_rows(gk_pass *pass, size_t cols) {
    size_t bytes = padded(cols * sizeof(float));
    return (gk_rows){gk_pass_take(pass, pass->tokens * bytes), cols, bytes / sizeof(float)};
}

size_t gk_rows_cost(size_t cols) {
    return padded(cols * sizeof(float));
}

size_t gk_project_cost(size_t cols, const gk_linear *const *linears, size_t count) {
    bool counted[GK_INPUT_FORMS] = {0};
    size_t bytes = 0;
    for (size_t i = 0; i < count; i++) {
        if (!linears[i]->weight.rows)
            continue;
        gk_input_form form = gk_input_form_of(gk_resident_type(&linears[i]->weight));
        bytes += GK_TAKE_SLACK + (counted[form] ? 0 : padded(gk_input_bytes(form, cols)) + GK_TAKE_SLACK);
        counted[form] = true;
    }
    return bytes;
}

typedef struct {
    size_t tokens, step;
    gk_token_task *task;
    void *job;
} token_job;

static void run_tokens(void *argument, size_t index, int thread) {
    (void)thread;
    const token_job *job = argument;
    for (size_t token = index * job->step; token < GK_MIN((index + 1) * job->step, job->tokens); token++)
        job->task(job->job, token);
}

void gk_pass_each(gk_pass *pass, size_t floats, gk_token_task *task, void *job) {
    /* In a long batch, tasks keep to their own cache lines of the context's pages, where positions interleave. */
    size_t step = pass->tokens >= 4 * GK_PAGE_POSITIONS ? GK_PAGE_POSITIONS / 2 : 1;
    token_job tokens = {pass->tokens, gk_round_up(gk_div_up(FLOATS_IN_TASK, floats), step), task, job};
    gk_pool_run(pass->workers->pool, gk_div_up(pass->tokens, tokens.step), run_tokens, &tokens);
}

typedef struct {
    gk_rows out, in;
    const float *weights;
    float epsilon, factor;
} row_job;

static void norm_row(void *argument, size_t token) {
    const row_job *job = argument;
    if (job->weights)
        gk_rms_norm(gk_row(job->out, token), gk_row(job->in, token), job->weights, job->in.cols, job->epsilon);
    else
        memmove(gk_row(job->out, token), gk_row(job->in, token), job->in.cols * sizeof(float));
}

void gk_pass_norm(gk_pass *pass, gk_rows out, gk_rows in, const gk_vector *norm) {
    row_job job = {out, in, gk_pass_vector(pass, norm), pass->plan->norm_epsilon, 1};
    if (job.weights || out.data != in.data)
        gk_pass_each(pass, in.cols, norm_row, &job);
}

static void add_row(void *argument, size_t token) {
    const row_job *job = argument;
    float *update = gk_row(job->in, token);
    if (job->weights)
        gk_rms_norm(update, update, job->weights, job->in.cols, job->epsilon);
    gk_add_scaled(gk_row(job->out, token), update, job->factor, job->in.cols);
}

void gk_pass_add(gk_pass *pass, gk_rows sum, gk_rows update, const gk_vector *norm, float factor) {
    row_job job = {sum, update, gk_pass_vector(pass, norm), pass->plan->norm_epsilon, factor};
    gk_pass_each(pass, update.cols, add_row, &job);
}

typedef struct {
    gk_rows rows;
    gk_input_form form;
    char *prepared;
    size_t stride;
} prepare_job;

static void prepare_row(void *argument, size_t token) {
    const prepare_job *job = argument;
    gk_input_prepare(job->form, gk_row(job->rows, token), job->rows.cols, job->prepared + token * job->stride);
}

const void *const *gk_pass_input(gk_pass *pass, gk_input *input, gk_type type) {
    gk_input_form form = gk_input_form_of(type);
    if (input->forms[form])
        return input->forms[form];
    prepare_job job = {input->rows, form, NULL, padded(gk_input_bytes(form, input->rows.cols))};
    job.prepared = gk_pass_take(pass, pass->tokens * job.stride);
    input->forms[form] = gk_pass_take(pass, pass->tokens * sizeof(void *));
    for (size_t token = 0; token < pass->tokens; token++)
        input->forms[form][token] = job.prepared + token * job.stride;
    gk_pass_each(pass, input->rows.cols, prepare_row, &job);
    return input->forms[form];
}

static float *const *row_pointers(gk_pass *pass, gk_rows rows) {
    float **pointers = gk_pass_take(pass, pass->tokens * sizeof *pointers);
    for (size_t token = 0; token < pass->tokens; token++)
        pointers[token] = gk_row(rows, token);
    return pointers;
}

typedef struct {
    gk_workers *workers;
    gk_unit_list panels;
    GK_LIST(gk_work) works; /* one for each panel, without its matrix */
} projection_job;

static void multiply_panels(void *argument, const uint32_t *which, size_t count) {
    projection_job *job = argument;
    for (size_t i = 0; i < count; i++) {
        gk_work work = job->works.items[which[i]];
        work.product.matrix = gk_piece_matrix(job->panels.items[which[i]]->pieces);
        GK_PUSH(&job->workers->queue, work);
    }
    gk_workers_multiply(job->workers);
}

bool gk_pass_project(gk_pass *pass, const gk_projection *projections, size_t count) {
    projection_job job = {.workers = pass->workers};
    for (const gk_projection *p = projections; p < projections + count; p++) {
        if (!p->weight->rows)
            continue;
        gk_work work = {.bias = p->bias ? gk_pass_vector(pass, p->bias) : NULL};
        work.product.tokens = pass->tokens;
        work.product.inputs = gk_pass_input(pass, p->input, gk_resident_type(p->weight));
        work.product.outputs = p->outputs ? p->outputs : row_pointers(pass, p->output);
        gk_units panels = pass->resident->inventory.weights[p->weight->id];
        for (size_t i = 0; i < panels.count; i++) {
            work.product.first_output = panels.items[i].first_row;
            GK_PUSH(&job.panels, &panels.items[i]);
            GK_PUSH(&job.works, work);
        }
    }
    if (job.panels.count)
        gk_prefetch_core(pass->prefetch, job.panels.items[0]);
    bool ok = gk_resident_sweep(pass->resident, job.panels.items, job.panels.count, multiply_panels, &job, pass->err);
    free(job.panels.items);
    free(job.works.items);
    return ok;
}

bool gk_pass_linear(gk_pass *pass, const gk_linear *linear, gk_rows in, gk_rows out) {
    size_t mark = pass->used;
    gk_input input = {.rows = in};
    gk_projection projection = gk_through(linear, &input, out);
    bool ok = gk_pass_project(pass, &projection, 1);
    pass->used = mark;
    return ok;
}
