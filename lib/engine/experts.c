#include "engine/experts.h"

#include "engine/blocks.h"
#include "kernel/ops.h"

#include <string.h>

/* An expert takes its tokens in even slices of at most this many, so that its hidden values stay in the CPU's cache. */
enum { SLICE_TOKENS = 128 };
/* With this many slices for each thread, threads take whole ones and never wait for each other. */
enum { SLICES_TO_BALANCE = 4 };

/* Room for the hidden values of SLICE_TOKENS tokens for each thread. */
typedef struct {
    float **gate, **up;
    void **prepared;
} hidden_rows;

typedef struct {
    const gk_unit *unit;
    size_t first, count; /* among the choices, sorted by expert */
    size_t hidden;       /* its first hidden row */
} slice;

typedef struct {
    gk_pass *pass;
    const gk_experts *e;
    const gk_routing *routing;
    gk_unit *const *units;
    size_t *starts;                      /* [expert count]: where its choices begin */
    const void **inputs[GK_INPUT_FORMS]; /* [choices], sorted */
    float **outputs;                     /* [choices], sorted */
    gk_rows results, out;                /* `results` has a row for each choice, in the router's order */
    bool overwrite;
    hidden_rows hidden;
    size_t slice_tokens;
    GK_LIST(slice) slices;
    const slice *wave;
} experts_job;

static size_t expert_number(const gk_pass *pass, const gk_unit *unit) {
    return unit - pass->resident->inventory.routed[pass->layer].items;
}

static int compare_keys(const void *a, const void *b) {
    uint64_t x = *(const uint64_t *)a, y = *(const uint64_t *)b;
    return (x < y) - (x > y);
}

gk_unit_list gk_experts_chosen(const gk_pass *pass, const gk_routing *routing) {
    gk_units all = pass->resident->inventory.routed[pass->layer];
    GK_LIST(uint64_t) keys = {0};
    for (uint32_t i = 0; i < all.count; i++)
        if (routing->counts[i])
            GK_PUSH(&keys, (uint64_t)routing->counts[i] << 32 | ~i);
    if (keys.count)
        qsort(keys.items, keys.count, sizeof *keys.items, compare_keys);
    gk_unit_list chosen = {0};
    for (size_t i = 0; i < keys.count; i++)
        GK_PUSH(&chosen, &all.items[(uint32_t)~keys.items[i]]);
    free(keys.items);
    return chosen;
}

static gk_work matrix_work(const experts_job *job, const slice *s, int which) {
    gk_work work = {.product = {.matrix = gk_piece_matrix(&s->unit->pieces[which]), .tokens = s->count}};
    if (s->unit->piece_count > GK_EXPERT_MATRICES)
        work.bias = s->unit->pieces[GK_EXPERT_MATRICES + which].data;
    if (which == GK_DOWN) {
        work.product.inputs = (const void *const *)job->hidden.prepared + s->hidden;
        work.product.outputs = job->outputs + s->first;
    } else {
        work.product.inputs = job->inputs[gk_input_form_of(work.product.matrix.type)] + s->first;
        work.product.outputs = (which == GK_GATE ? job->hidden.gate : job->hidden.up) + s->hidden;
    }
    return work;
}

static void activate_slice(const experts_job *job, const slice *s) {
    gk_matrix down = gk_piece_matrix(&s->unit->pieces[GK_DOWN]);
    for (size_t row = s->hidden; row < s->hidden + s->count; row++) {
        float *gate = job->hidden.gate[row];
        gk_activate(job->pass->plan->activation, gate, gate, job->hidden.up[row], down.cols);
        gk_input_prepare(gk_input_form_of(down.type), gate, down.cols, job->hidden.prepared[row]);
    }
}

static void run_whole_slice(void *argument, size_t index, int thread) {
    const experts_job *job = argument;
    slice s = job->slices.items[index];
    s.hidden = thread * job->slice_tokens;
    for (int which = 0; which < GK_EXPERT_MATRICES; which++) {
        if (which == GK_DOWN)
            activate_slice(job, &s);
        gk_work work = matrix_work(job, &s, which);
        gk_work_run(&work, gk_workers_scratch(job->pass->workers, thread));
    }
}

static void activate_in_wave(void *argument, size_t index, int thread) {
    (void)thread;
    const experts_job *job = argument;
    activate_slice(job, &job->wave[index]);
}

/* Too few slices to go round: the threads share the rows of each matrix. Returns how many slices it took. */
static size_t run_wave(experts_job *job, slice *slices, size_t available, size_t capacity) {
    gk_workers *workers = job->pass->workers;
    size_t count = 0;
    for (size_t rows = 0; count < available && rows + slices[count].count <= capacity; rows += slices[count++].count) {
        slices[count].hidden = rows;
        GK_PUSH(&workers->queue, matrix_work(job, &slices[count], GK_GATE));
        GK_PUSH(&workers->queue, matrix_work(job, &slices[count], GK_UP));
    }
    gk_workers_multiply(workers);
    job->wave = slices;
    gk_pool_run(workers->pool, count, activate_in_wave, job);
    for (size_t i = 0; i < count; i++)
        GK_PUSH(&workers->queue, matrix_work(job, &slices[i], GK_DOWN));
    gk_workers_multiply(workers);
    return count;
}

static int compare_slices(const void *a, const void *b) {
    const slice *x = a, *y = b;
    return x->count != y->count ? (x->count < y->count) - (x->count > y->count)
                                : (x->first > y->first) - (x->first < y->first);
}

static void run_arrived(void *argument, const uint32_t *which, size_t count) {
    experts_job *job = argument;
    job->slices.count = 0;
    for (size_t i = 0; i < count; i++) {
        const gk_unit *unit = job->units[which[i]];
        size_t expert = expert_number(job->pass, unit), left = job->routing->counts[expert],
               first = job->starts[expert];
        for (size_t slices = gk_div_up(left, SLICE_TOKENS); slices; slices--) {
            size_t tokens = gk_div_up(left, slices);
            GK_PUSH(&job->slices, (slice){.unit = unit, .first = first, .count = tokens});
            first += tokens;
            left -= tokens;
        }
    }
    qsort(job->slices.items, job->slices.count, sizeof(slice), compare_slices);
    gk_pool *pool = job->pass->workers->pool;
    size_t threads = gk_pool_threads(pool);
    if (job->slices.count >= SLICES_TO_BALANCE * threads) {
        gk_pool_run(pool, job->slices.count, run_whole_slice, job);
        return;
    }
    for (size_t done = 0; done < job->slices.count;)
        done += run_wave(job, job->slices.items + done, job->slices.count - done, threads * job->slice_tokens);
}

static void sum_results(void *argument, size_t token) {
    const experts_job *job = argument;
    float *out = gk_row(job->out, token);
    if (job->overwrite)
        memset(out, 0, job->out.cols * sizeof(float));
    for (size_t choice = token * job->e->used; choice < (token + 1) * job->e->used; choice++)
        gk_add_scaled(out, gk_row(job->results, choice), job->routing->weights[choice], job->out.cols);
}

/* Enough for the hidden values in any form. */
static size_t prepared_bytes(size_t hidden) {
    size_t most = 0;
    for (gk_input_form form = 0; form < GK_INPUT_FORMS; form++)
        most = GK_MAX(most, gk_input_bytes(form, hidden));
    return most;
}

static void sort_choices(experts_job *job, gk_unit_list chosen, gk_input *input) {
    gk_pass *pass = job->pass;
    size_t choices = pass->tokens * job->e->used;
    for (size_t i = 0; i < chosen.count; i++)
        for (int which = GK_GATE; which <= GK_UP; which++) {
            gk_type type = gk_resident_type(&chosen.items[i]->pieces[which].weight);
            gk_pass_input(pass, input, type);
            if (!job->inputs[gk_input_form_of(type)])
                job->inputs[gk_input_form_of(type)] = gk_pass_take(pass, choices * sizeof(void *));
        }
    job->outputs = gk_pass_take(pass, choices * sizeof(float *));
    job->starts = gk_pass_take(pass, job->e->count * sizeof(size_t));
    for (size_t expert = 0, end = 0; expert < job->e->count; expert++)
        job->starts[expert] = end += job->routing->counts[expert];
    for (size_t choice = choices; choice-- > 0;) {
        size_t at = --job->starts[job->routing->experts[choice]];
        job->outputs[at] = gk_row(job->results, choice);
        for (gk_input_form form = 0; form < GK_INPUT_FORMS; form++)
            if (job->inputs[form])
                job->inputs[form][at] = input->forms[form][choice / job->e->used];
    }
}

static size_t slice_tokens(const gk_experts *e, size_t tokens) {
    return GK_MIN(SLICE_TOKENS, tokens * e->used);
}

static void take_hidden_rows(experts_job *job) {
    gk_pass *pass = job->pass;
    size_t rows = gk_pool_threads(pass->workers->pool) * job->slice_tokens, size = job->e->mlps->down.weight.cols;
    size_t prepared = prepared_bytes(size);
    job->hidden.gate = gk_pass_take(pass, rows * sizeof(float *));
    job->hidden.up = gk_pass_take(pass, rows * sizeof(float *));
    job->hidden.prepared = gk_pass_take(pass, rows * sizeof(void *));
    for (size_t row = 0; row < rows; row++) {
        job->hidden.gate[row] = gk_pass_take(pass, gk_rows_cost(size));
        job->hidden.up[row] = gk_pass_take(pass, gk_rows_cost(size));
        job->hidden.prepared[row] = gk_pass_take(pass, prepared);
    }
}

bool gk_experts_run(gk_pass *pass, const gk_routing *routing, gk_unit_list chosen, gk_input *input, gk_rows out,
                    bool overwrite) {
    const gk_experts *e = &pass->plan->layers[pass->layer].experts;
    experts_job job = {
        .pass = pass, .e = e, .routing = routing, .units = chosen.items, .out = out, .overwrite = overwrite};
    job.results = (gk_rows){gk_pass_take(pass, pass->tokens * e->used * gk_rows_cost(out.cols)), out.cols,
                            gk_rows_cost(out.cols) / sizeof(float)};
    job.slice_tokens = slice_tokens(e, pass->tokens);
    sort_choices(&job, chosen, input);
    take_hidden_rows(&job);
    bool ok = gk_resident_sweep(pass->resident, chosen.items, chosen.count, run_arrived, &job, pass->err);
    if (ok)
        gk_pass_each(pass, e->used * out.cols, sum_results, &job);
    free(job.slices.items);
    return ok;
}

size_t gk_experts_cost(const gk_experts *e, size_t width) {
    size_t bytes =
        e->used * gk_rows_cost(width) + (GK_INPUT_FORMS + 1) * gk_rows_cost(2 * e->used) + gk_rows_cost(2 * e->count);
    /* Any expert may have a type of its own. */
    const gk_linear *by_form[GK_INPUT_FORMS] = {0};
    for (uint32_t i = 0; i < e->count; i++) {
        by_form[gk_input_form_of(gk_resident_type(&e->mlps[i].gate.weight))] = &e->mlps[i].gate;
        by_form[gk_input_form_of(gk_resident_type(&e->mlps[i].up.weight))] = &e->mlps[i].up;
    }
    for (gk_input_form form = 0; form < GK_INPUT_FORMS; form++)
        bytes += by_form[form] ? GK_PROJECT_COST(width, by_form[form]) : 0;
    return bytes;
}

size_t gk_experts_thread_cost(const gk_experts *e, size_t tokens) {
    size_t size = e->mlps->down.weight.cols;
    return slice_tokens(e, tokens) * (2 * gk_rows_cost(size) + prepared_bytes(size) + 3 * GK_TAKE_SLACK);
}
