/* The names of models, and which of them a client may load. */
#include "serve/roster.h"

#include <fnmatch.h>

void gk_served_free(gk_served *served) {
    gk_load_forget(served);
    free(served->name);
    free(served->reference);
    free(served->source);
    free(served);
}

static gk_served *add(gk_manager *m, const char *name, const char *reference, const char *source) {
    gk_served *served = GK_NEW(gk_served, 1);
    *served = (gk_served){.name = gk_strdup(name), .reference = gk_strdup(reference), .source = gk_strdup(source)};
    GK_PUSH(&m->served, served);
    return served;
}

static gk_served *find(const gk_manager *m, const char *text, bool by_source) {
    for (size_t i = 0; i < m->served.count; i++)
        if (strcmp(by_source ? m->served.items[i]->source : m->served.items[i]->name, text) == 0)
            return m->served.items[i];
    return NULL;
}

/* The "=" of a URL's query has a "://" before it, and that of a path such as ./a=b.gguf starts like a path. */
static const char *after_name(const char *operand) {
    const char *equals = strchr(operand, '=');
    gk_str name = {operand, equals ? (size_t)(equals - operand) : 0};
    return name.size && !strchr("./~", *operand) && !gk_str_has(name, "://") && !gk_str_has(name, "?") ? equals + 1
                                                                                                       : NULL;
}

bool gk_roster_add_named(gk_manager *m, const char *operand, gk_error *err) {
    const char *named = after_name(operand), *text = named ?: operand;
    struct gk_reference reference;
    bool parsed = gk_reference_parse(&reference, text, err); /* if not, its load says why */
    const char *source = parsed ? reference.text : "(not a valid name)";
    char *name = named ? gk_format("%.*s", (int)(named - 1 - operand), operand) : gk_strdup(source);
    bool ok =
        !find(m, name, false) || gk_fail(err, GK_USAGE, "give each its own NAME=", "two models are named '%s'", name);
    if (ok)
        add(m, name, text, source)->permanent = true;
    free(name);
    if (parsed)
        gk_reference_free(&reference);
    return ok;
}

/* A wildcard stays within one component, and never stands for "..", a scheme or the start of a path. */
static bool matches(const char *pattern, const struct gk_reference *reference) {
    const char *text = reference->text, *scheme_end = strstr(text, "://");
    bool is_path = reference->kind == GK_FROM_FILE;
    if (is_path != (*pattern == '/' || *pattern == '.'))
        return false;
    if (scheme_end && strncmp(pattern, text, (size_t)(scheme_end - text) + strlen("://")) != 0)
        return false;
    if (!is_path && (strcasestr(text, "%2e") || strcasestr(text, "%2f") || strcasestr(text, "%5c")))
        return false;
    return fnmatch(pattern, text, FNM_PATHNAME | FNM_PERIOD | (reference->kind == GK_FROM_HUB ? FNM_CASEFOLD : 0)) == 0;
}

static bool is_allowed(const gk_manager *m, const struct gk_reference *reference) {
    for (size_t i = 0; i < m->options->allowed_models.count; i++)
        if (matches(m->options->allowed_models.items[i], reference))
            return true;
    return false;
}

static bool make_room(gk_manager *m, gk_refusal *refusal) {
    size_t most = m->options->models.count + GK_MAX_MODELS;
    for (size_t i = 0; m->served.count >= most && i < m->served.count; i++) {
        gk_served *served = m->served.items[i];
        if (!served->permanent && !served->requests && !served->unloads &&
            !gk_served_holds_memory(m, served, UINT64_MAX)) {
            GK_REMOVE_AT(&m->served, i);
            gk_served_free(served);
        }
    }
    return m->served.count < most || gk_refuse(refusal, 503, "too_many_models", "unload one",
                                               "clients have loaded %d models, which is the limit", GK_MAX_MODELS);
}

gk_served *gk_roster_find(gk_manager *m, const char *model, bool may_add, gk_refusal *refusal) {
    if (!model || !*model) {
        if (m->served.count == 1)
            return m->served.items[0];
        gk_refuse_field(refusal, "model", "see /v1/models", "'model' must name a model");
        return NULL;
    }
    gk_served *served = find(m, model, false);
    struct gk_reference reference;
    if (!served && gk_reference_parse(&reference, model, &refusal->cause)) {
        served = find(m, reference.text, true);
        /* What is loaded is the text that was matched, not what the client wrote. */
        if (!served && may_add && is_allowed(m, &reference) && make_room(m, refusal))
            served = add(m, reference.text, reference.text, reference.text);
        gk_reference_free(&reference);
    }
    if (!served && !refusal->status)
        gk_refuse(refusal, 404, "model_not_found", "see /v1/models, or start the server with it or with --allow",
                  "the model '%.200s' is not served here", model);
    return served;
}
