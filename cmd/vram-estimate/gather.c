/* From references to answers, with as few round trips and vocabularies as can be. */
#include "tool.h"

#include "base/each.h"
#include "base/map.h"

#include <pthread.h>

enum { AT_ONCE = 64 };

typedef struct {
    const char *text;
    gk_located_list models;
    gk_error err;
} lookup;

/* The answers' numbers, for the models of one repository. */
typedef GK_LIST(size_t) family;

typedef struct {
    gk_store *store;
    const request *asked;
    bool one;
    lookup *lookups;
    answers list;
    GK_LIST(struct gk_located *) located; /* for each answer */
    GK_LIST(family) families;
} gathering;

/* A family's members start together, and the first lends the others its vocabulary. */
typedef struct {
    const gathering *all;
    const family *members;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    gk_model *first;
    bool first_ended;
} opening;

static void look_up(void *user, size_t index) {
    gathering *all = user;
    lookup *each = &all->lookups[index];
    struct gk_reference reference;
    struct gk_located located;
    gk_error err;
    if (!gk_reference_parse(&reference, each->text, &each->err))
        return;
    if (!(all->one ? gk_store_locate(all->store, &reference, &located, &err)
                   : gk_store_locate_all(all->store, &reference, &each->models, &err)))
        each->err = err;
    else if (all->one)
        GK_PUSH(&each->models, located);
    gk_reference_free(&reference);
}

static bool work_out(const request *asked, const gk_model *model, answer *out, gk_error *err) {
    if (!gk_load_read(model, &asked->overrides, &out->load, err))
        return false;
    const gk_load *load = &out->load;
    gk_setup setup = asked->setup;
    if (!setup.context && !(setup.context = GK_MIN(load->shape.trained_context, GK_MAX_CONTEXT)))
        return gk_fail(err, GK_USAGE, "give a number after -c", "it has no context length of its own");
    setup.gpu_layers = GK_MIN(setup.gpu_layers, load->tier_count);
    setup.cpu_moe_layers = GK_MIN(setup.cpu_moe_layers, load->expert_layers);
    if (!gk_setup_check(load, &setup, err))
        return false;
    if (!asked->fitting) {
        out->fit = (gk_fit){GK_FITS_GPU, setup, gk_estimate_memory(load, &setup), 0, 0};
        return true;
    }
    out->fit = gk_fit_model(load, &setup, &asked->machine);
    out->largest_context =
        gk_largest_context(load, &setup, &asked->machine, GK_MAX(out->fit.verdict, GK_FITS_WITH_RAM));
    return true;
}

static const gk_model *await_first(void *user) {
    opening *job = user;
    pthread_mutex_lock(&job->lock);
    while (!job->first_ended)
        pthread_cond_wait(&job->changed, &job->lock);
    pthread_mutex_unlock(&job->lock);
    return job->first;
}

static void offer_first(opening *job, gk_model *model) {
    pthread_mutex_lock(&job->lock);
    job->first = model;
    job->first_ended = true;
    pthread_cond_broadcast(&job->changed);
    pthread_mutex_unlock(&job->lock);
}

static void answer_member(void *user, size_t member) {
    opening *job = user;
    size_t index = job->members->items[member];
    answer *out = &job->all->list.items[index];
    gk_model_options options = {.sibling = member ? await_first : NULL, .user = job};
    gk_error err;
    gk_model *model = gk_model_open_located(job->all->store, job->all->located.items[index], &options, &err);
    if (member == 0)
        offer_first(job, model);
    if (!model || !work_out(job->all->asked, model, out, &err)) {
        out->err = err;
        if (!strstr(err.what, out->reference))
            gk_error_prefix(&out->err, "%s", out->reference);
    }
    if (member > 0)
        gk_model_close(model);
}

static void answer_family(void *user, size_t index) {
    const gathering *all = user;
    opening job = {all, &all->families.items[index], PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, NULL, false};
    gk_each(job.members->count, AT_ONCE, answer_member, NULL, &job);
    gk_model_close(job.first);
    free(job.members->items);
}

/* A Hub repository's models share a revision, also when they come as a list. Others are kin if one name found them. */
static void add_models(gathering *all, const lookup *found, gk_map *kin, gk_arena *keys) {
    if (found->err.code) {
        GK_PUSH(&all->list, (answer){.err = found->err});
        GK_PUSH(&all->located, NULL);
    }
    for (size_t i = 0; i < found->models.count; i++) {
        struct gk_located *located = &found->models.items[i];
        answer added = {.reference = gk_strdup(located->reference)};
        if (located->problem) {
            gk_error_set(&added.err, GK_MALFORMED, "fetch the whole model again, or ask its publisher for the rest",
                         "%s", located->problem);
        } else {
            const char *name = located->parts->kind == GK_FROM_HUB ? located->revision : found->text;
            gk_str key = gk_str_of(gk_arena_format(keys, "%d %s", located->format, name));
            uint32_t group;
            if (!gk_map_get(kin, key, &group)) {
                gk_map_add(kin, key, group = all->families.count);
                GK_PUSH(&all->families, (family){0});
            }
            GK_PUSH(&all->families.items[group], all->list.count);
        }
        GK_PUSH(&all->list, added);
        GK_PUSH(&all->located, located);
    }
}

answers gather(gk_store *store, const request *asked, const char *const *references, size_t count, bool one) {
    gathering all = {store, asked, one, .lookups = GK_NEW(lookup, count)};
    for (size_t i = 0; i < count; i++)
        all.lookups[i].text = references[i];
    gk_each(count, AT_ONCE, look_up, NULL, &all);
    gk_map kin = {0};
    gk_arena keys = {0};
    for (size_t i = 0; i < count; i++)
        add_models(&all, &all.lookups[i], &kin, &keys);
    gk_each(all.families.count, AT_ONCE / 4, answer_family, NULL, &all);
    for (size_t i = 0; i < count; i++)
        gk_located_list_free(&all.lookups[i].models);
    gk_map_free(&kin);
    gk_arena_free(&keys);
    free(all.families.items);
    free(all.located.items);
    free(all.lookups);
    return all.list;
}

void answers_free(answers *list) {
    for (size_t i = 0; i < list->count; i++) {
        gk_load_free(&list->items[i].load);
        free(list->items[i].reference);
    }
    free(list->items);
}
