#include "engine/blocks.h"
#include "kernel/ops.h"

#include <math.h>
#include <string.h>

enum { CHANNELS_IN_TASK = 1024 };

typedef struct {
    const gk_pass *pass;
    const gk_delta_net *d;
    gk_rows channels, z, beta, alpha, grouped, grouped_gates, results;
    size_t first_row, end_row; /* of the sequence that is running */
    float *state;
} delta_job;

static const float *move(float *to, const float *from, size_t count) {
    memcpy(to, from, count * sizeof(float));
    return from + count;
}

/* Sorts the outputs of the fused projections, which come key head by key head. */
static void ungroup(void *argument, size_t token) {
    const delta_job *job = argument;
    const gk_delta_net *d = job->d;
    size_t ratio = d->value_heads / d->key_heads, keys = d->key_heads * d->key_size, values = ratio * d->value_size;
    float *channels = gk_row(job->channels, token);
    const float *from = gk_row(job->grouped, token), *gates = gk_row(job->grouped_gates, token);
    for (size_t head = 0; job->grouped.cols && head < d->key_heads; head++) {
        from = move(channels + head * d->key_size, from, d->key_size);
        from = move(channels + keys + head * d->key_size, from, d->key_size);
        from = move(channels + 2 * keys + head * values, from, values);
        from = move(gk_row(job->z, token) + head * values, from, values);
    }
    for (size_t head = 0; job->grouped_gates.cols && head < d->key_heads; head++) {
        gates = move(gk_row(job->beta, token) + head * ratio, gates, ratio);
        gates = move(gk_row(job->alpha, token) + head * ratio, gates, ratio);
    }
}

static void convolve(void *argument, size_t index, int thread) {
    (void)thread;
    const delta_job *job = argument;
    size_t first = index * CHANNELS_IN_TASK, all = job->channels.cols;
    float *history = job->state + gk_delta_state_floats(job->d);
    const float *weights = gk_pass_vector(job->pass, &job->d->conv);
    for (size_t token = job->first_row; token < job->end_row; token++)
        gk_conv_step(gk_row(job->channels, token) + first, history + first, weights + first, job->d->conv.cols, all,
                     GK_MIN(CHANNELS_IN_TASK, all - first));
}

static float softplus(float x) {
    return x > 20 ? x : log1pf(expf(x));
}

/* out = factor * x / |x| */
static void unit_length(float *out, const float *x, size_t size, float epsilon, float factor) {
    gk_rms_norm(out, x, NULL, size, epsilon / (float)size);
    gk_scale(out, out, factor / sqrtf((float)size), size);
}

static void run_head(void *argument, size_t head, int thread) {
    const delta_job *job = argument;
    const gk_delta_net *d = job->d;
    float epsilon = job->pass->plan->norm_epsilon, *query = gk_workers_scratch(job->pass->workers, thread);
    float *key = query + d->key_size;
    float rate = gk_pass_vector(job->pass, &d->rate)[head], bias = gk_pass_vector(job->pass, &d->time_bias)[head];
    size_t keys = d->key_heads * d->key_size;
    size_t key_head = d->tiled ? head % d->key_heads : head / (d->value_heads / d->key_heads);
    gk_delta_step step = {.state = job->state + head * d->key_size * d->value_size,
                          .query = query,
                          .key = key,
                          .key_size = d->key_size,
                          .value_size = d->value_size};
    for (size_t token = job->first_row; token < job->end_row; token++) {
        const float *channels = gk_row(job->channels, token);
        unit_length(query, channels + key_head * d->key_size, d->key_size, epsilon, 1 / sqrtf((float)d->key_size));
        unit_length(key, channels + keys + key_head * d->key_size, d->key_size, epsilon, 1);
        step.value = channels + 2 * keys + head * d->value_size;
        step.out = gk_row(job->results, token) + head * d->value_size;
        step.decay = expf(rate * softplus(gk_row(job->alpha, token)[head] + bias));
        step.beta = 1 / (1 + expf(-gk_row(job->beta, token)[head]));
        gk_delta_rule(&step);
        gk_rms_norm(step.out, step.out, gk_pass_vector(job->pass, &d->norm), d->value_size, epsilon);
        gk_activate(GK_SWIGLU, step.out, gk_row(job->z, token) + head * d->value_size, step.out, d->value_size);
    }
}

bool gk_run_delta_net(gk_pass *pass, const gk_delta_net *d, gk_rows in, gk_rows out) {
    delta_job job = {.pass = pass, .d = d};
    job.channels = gk_pass_rows(pass, gk_delta_channels(d));
    job.z = gk_pass_rows(pass, d->value_heads * d->value_size);
    job.results = gk_pass_rows(pass, job.z.cols);
    job.beta = gk_pass_rows(pass, d->value_heads);
    job.alpha = gk_pass_rows(pass, d->value_heads);
    job.grouped = gk_pass_rows(pass, d->qkvz.weight.rows);
    job.grouped_gates = gk_pass_rows(pass, d->beta_alpha.weight.rows);

    gk_input input = {.rows = in};
    gk_projection inputs[] = {
        gk_through(&d->qkv, &input, job.channels), gk_through(&d->z, &input, job.z),
        gk_through(&d->qkvz, &input, job.grouped), gk_through(&d->beta, &input, job.beta),
        gk_through(&d->alpha, &input, job.alpha),  gk_through(&d->beta_alpha, &input, job.grouped_gates),
    };
    if (!gk_pass_project(pass, inputs, GK_COUNT(inputs)))
        return false;
    gk_pass_each(pass, job.grouped.cols + job.beta.cols, ungroup, &job);
    for (; job.first_row < pass->tokens; job.first_row = job.end_row) {
        job.end_row = gk_pass_run_end(pass, job.first_row);
        job.state = pass->places[job.first_row].sequence->state + pass->memory->layers[pass->layer].offset;
        gk_pool_run(pass->workers->pool, gk_div_up(job.channels.cols, CHANNELS_IN_TASK), convolve, &job);
        gk_pool_run(pass->workers->pool, d->value_heads, run_head, &job);
    }
    return gk_pass_linear(pass, &d->output, job.results, out);
}

size_t gk_delta_net_cost(const gk_delta_net *d, size_t width) {
    size_t values = d->value_heads * d->value_size;
    return gk_rows_cost(gk_delta_channels(d)) + 2 * gk_rows_cost(values) + 2 * gk_rows_cost(d->value_heads) +
           gk_rows_cost(d->qkvz.weight.rows) + gk_rows_cost(d->beta_alpha.weight.rows) +
           GK_PROJECT_COST(width, &d->qkv, &d->z, &d->qkvz, &d->beta, &d->alpha, &d->beta_alpha) +
           GK_PROJECT_COST(values, &d->output);
}
