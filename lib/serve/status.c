/* What the manager tells of itself. */
#include "base/os.h"
#include "serve/roster.h"

/* A model that a client asked for is no longer of interest once it has left memory. */
static bool is_shown(const gk_served *served) {
    return served->permanent || served->current || gk_load_is_running(served->load);
}

static const char *state_of(const gk_served *served) {
    return served->current ? "ready" : served->load ? gk_load_state_name(served->load) : "unloaded";
}

static json_t *model_json(const gk_manager *m, const gk_served *served) {
    return json_pack("{so ss sI ss ss}", "id", gk_json_text(gk_str_of(served->name)), "object", "model", "created",
                     (json_int_t)m->started_at, "owned_by", "ggufkit", "status", state_of(served));
}

json_t *gk_manager_models(gk_manager *m, const char *model, gk_refusal *refusal) {
    json_t *result;
    pthread_mutex_lock(&m->lock);
    if (model) {
        const gk_served *served = gk_roster_find(m, model, false, refusal);
        result = served ? model_json(m, served) : NULL;
    } else {
        json_t *data = json_array();
        for (size_t i = 0; i < m->served.count; i++)
            if (is_shown(m->served.items[i]))
                json_array_append_new(data, model_json(m, m->served.items[i]));
        result = json_pack("{ss so}", "object", "list", "data", data);
    }
    pthread_mutex_unlock(&m->lock);
    return result;
}

/* The instances are held, not locked, while they are measured: that may read the disk. */
json_t *gk_manager_status(gk_manager *m) {
    json_t *models = json_array();
    GK_LIST(gk_instance *) held = {0};
    pthread_mutex_lock(&m->lock);
    uint64_t claimed = gk_memory_claimed(m);
    for (size_t i = 0; i < m->served.count; i++) {
        const gk_served *served = m->served.items[i];
        if (!is_shown(served))
            continue;
        json_array_append_new(models,
                              json_pack("{so so ss so}", "name", gk_json_text(gk_str_of(served->name)), "source",
                                        gk_json_text(gk_str_of(served->source)), "status", state_of(served), "task",
                                        served->load ? gk_load_json(served->load) : json_null()));
        GK_PUSH(&held, served->current);
        if (served->current)
            served->current->holders++;
    }
    for (size_t i = 0; i < held.count; i++) {
        pthread_mutex_unlock(&m->lock);
        if (held.items[i])
            gk_instance_describe(held.items[i], json_array_get(models, i));
        pthread_mutex_lock(&m->lock);
        gk_instance_release(m, held.items[i]);
    }
    pthread_mutex_unlock(&m->lock);
    free(held.items);
    return json_pack("{so s{sI sI sI sI}}", "models", models, "memory", "total_bytes", (json_int_t)gk_memory_total(),
                     "free_bytes", (json_int_t)gk_memory_available(), "budget_bytes", (json_int_t)m->budget,
                     "claimed_bytes", (json_int_t)claimed);
}

bool gk_manager_is_starting(gk_manager *m) {
    bool starting = false;
    pthread_mutex_lock(&m->lock);
    for (size_t i = 0; !m->has_served && i < m->served.count; i++)
        starting |= m->served.items[i]->permanent && gk_load_is_running(m->served.items[i]->load);
    pthread_mutex_unlock(&m->lock);
    return starting;
}
