#include "serve/instance.h"

#include "base/os.h"

gk_instance *gk_instance_new(const gk_server_options *options, gk_error *err) {
    gk_store *store = gk_store_open(&options->store, err);
    if (!store)
        return NULL;
    gk_instance *instance = GK_NEW(gk_instance, 1);
    instance->options = options;
    instance->store = store;
    return instance;
}

void gk_instance_free(gk_instance *instance) {
    gk_scheduler_stop(instance->scheduler);
    gk_engine_free(instance->engine);
    gk_runnable_close(instance->runnable);
    gk_store_close(instance->store);
    free(instance);
    gk_memory_trim();
}

bool gk_instance_open(gk_instance *instance, const char *reference, gk_error *err) {
    instance->runnable = gk_runnable_open(instance->store, reference, false, err);
    if (instance->runnable)
        instance->context = (size_t)instance->options->context ?: gk_runnable_context(instance->runnable);
    return instance->runnable != NULL;
}

static bool proceed(void *user) {
    gk_instance *instance = user;
    return instance->scheduler ? gk_scheduler_proceed(instance->scheduler) : !instance->cancelled;
}

bool gk_instance_plan(gk_instance *instance, uint64_t ram, gk_error *err) {
    gk_engine_options options = instance->options->engine;
    options.ram = GK_MAX(ram, 1); /* 0 would be the default */
    options.threads = (int)instance->settings.threads ?: options.threads;
    options.proceed = proceed;
    options.user = instance;
    gk_engine_free(instance->engine);
    instance->engine = gk_engine_new(&instance->runnable->plan, instance->store, &options, err);
    return instance->engine != NULL;
}

bool gk_instance_start(gk_instance *instance, gk_error *err) {
    if (!gk_check_fetch(gk_engine_expected_fetch(instance->engine, 1, 1), instance->options->max_fetch, err) ||
        !gk_engine_preload(instance->engine, err))
        return false;
    instance->scheduler = gk_scheduler_start(instance->runnable, instance->engine, instance->options, err);
    return instance->scheduler != NULL;
}

void gk_instance_cancel(gk_instance *instance) {
    if (!atomic_exchange(&instance->cancelled, true))
        gk_source_abort(gk_store_source(instance->store));
}

static json_t *rate(uint64_t part, uint64_t whole) {
    return whole ? json_real((double)part / (double)whole) : json_null();
}

void gk_instance_describe(gk_instance *instance, json_t *status) {
    gk_engine_stats engine = gk_engine_measure(instance->engine);
    gk_scheduler_stats work = gk_scheduler_measure(instance->scheduler);
    size_t part_count;
    const gk_part *parts = gk_model_parts(instance->runnable->model, &part_count);
    uint64_t size = 0, missing = 0, uses = engine.expert_hits + engine.expert_misses;
    for (size_t i = 0; i < part_count; i++)
        if (parts[i].size != UINT64_MAX) {
            size += parts[i].size;
            missing += gk_file_missing(parts[i].file, 0, parts[i].size);
        }
    const struct {
        const char *key;
        uint64_t value;
    } figures[] = {
        {"size_bytes", size ?: engine.model_bytes},
        {"resident_bytes", engine.resident_bytes},
        {"cached_bytes", size - GK_MIN(size, missing)},
        {"fetched_bytes", gk_store_measure(instance->store).fetched_bytes},
        {"budget_bytes", instance->share},
        {"context_bytes", work.context_bytes},
        {"context", instance->context},
        {"threads", engine.threads},
        {"active", work.active},
        {"queued", work.queued},
        {"replies", work.replies},
        {"abandoned", work.abandoned},
        {"passes", work.passes},
        {"prompt_tokens", work.prompt_tokens},
        {"reused_tokens", work.reused_tokens},
        {"generated_tokens", work.generated_tokens},
        {"expert_hits", engine.expert_hits},
        {"expert_misses", engine.expert_misses},
        {"remote_misses", engine.remote_misses},
    };
    for (size_t i = 0; i < GK_COUNT(figures); i++)
        json_object_set_new(status, figures[i].key, json_integer((json_int_t)figures[i].value));
    json_object_set_new(status, "memory_hit_rate", rate(engine.expert_hits, uses));
    json_object_set_new(status, "disk_hit_rate",
                        rate(engine.expert_misses - engine.remote_misses, engine.expert_misses));
    json_object_set_new(status, "prompt_hit_rate", rate(work.reused_tokens, work.reused_tokens + work.prompt_tokens));
}
