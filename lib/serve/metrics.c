#include "serve/routes.h"

#include <inttypes.h>

typedef struct {
    const char *key, *help;
    bool counts; /* it only grows, until the model is loaded again */
} metric;

static const metric OF_MODELS[] = {
    {"size_bytes", "The size of the model's files.", false},
    {"resident_bytes", "Weights in memory.", false},
    {"cached_bytes", "Bytes of the files that are on this machine.", false},
    {"budget_bytes", "The model's share of the memory budget.", false},
    {"context_bytes", "Contexts in use or kept for reuse.", false},
    {"active", "Replies in progress.", false},
    {"queued", "Replies that wait for their turn.", false},
    {"fetched_bytes", "Bytes that came over the network.", true},
    {"replies", "Replies that were finished.", true},
    {"abandoned", "Replies that were stopped because the client left.", true},
    {"passes", "Passes through the model.", true},
    {"prompt_tokens", "Tokens of prompts that were computed.", true},
    {"reused_tokens", "Tokens of prompts that were reused.", true},
    {"generated_tokens", "Tokens that were generated.", true},
    {"expert_hits", "Uses of an expert that was in memory.", true},
    {"expert_misses", "Uses of an expert that had to be loaded.", true},
    {"remote_misses", "Uses of an expert that had to be fetched.", true},
};

static const metric OF_MEMORY[] = {
    {"free_bytes", "The machine's free memory.", false},
    {"budget_bytes", "The memory for all models.", false},
    {"claimed_bytes", "The part of that which models hold.", false},
};

typedef struct {
    char text[64];
} metric_name;

static metric_name introduce(gk_buf *out, const char *group, const metric *m) {
    metric_name name;
    snprintf(name.text, sizeof name.text, "ggufkit_%s_%s%s", group, m->key, m->counts ? "_total" : "");
    gk_buf_printf(out, "# HELP %s %s\n# TYPE %s %s\n", name.text, m->help, name.text, m->counts ? "counter" : "gauge");
    return name;
}

static void write_for_model(gk_buf *out, const char *name, const json_t *model, json_int_t value) {
    gk_buf_printf(out, "%s{model=\"", name);
    for (const char *c = json_string_value(json_object_get(model, "name")); *c; c++)
        gk_buf_printf(out, strchr("\\\"\n", *c) ? "\\%c" : "%c", *c == '\n' ? 'n' : *c);
    gk_buf_printf(out, "\"} %lld\n", value);
}

void gk_metrics_write(const json_t *status, gk_traffic *traffic, gk_buf *out) {
    const json_t *models = json_object_get(status, "models"), *memory = json_object_get(status, "memory");
    metric_name name = introduce(out, "http", &(metric){"responses", "Responses by their status.", true});
    for (int code = 0; code < GK_HTTP_STATUSES; code++)
        if (traffic->responses[code])
            gk_buf_printf(out, "%s{code=\"%d\"} %" PRIu64 "\n", name.text, code, (uint64_t)traffic->responses[code]);
    name = introduce(out, "http", &(metric){"connections", "Open connections.", false});
    gk_buf_printf(out, "%s %d\n", name.text, (int)traffic->connections);
    for (const metric *m = OF_MEMORY; m < OF_MEMORY + GK_COUNT(OF_MEMORY); m++) {
        name = introduce(out, "memory", m);
        gk_buf_printf(out, "%s %lld\n", name.text, json_integer_value(json_object_get(memory, m->key)));
    }
    name = introduce(out, "model", &(metric){"ready", "Whether the model is loaded.", false});
    for (size_t i = 0; i < json_array_size(models); i++) {
        const json_t *model = json_array_get(models, i);
        write_for_model(out, name.text, model, gk_str_is(gk_json_str(json_object_get(model, "status")), "ready"));
    }
    for (const metric *m = OF_MODELS; m < OF_MODELS + GK_COUNT(OF_MODELS); m++) {
        name = introduce(out, "model", m);
        for (size_t i = 0; i < json_array_size(models); i++) {
            const json_t *model = json_array_get(models, i), *value = json_object_get(model, m->key);
            if (value)
                write_for_model(out, name.text, model, json_integer_value(value));
        }
    }
}
