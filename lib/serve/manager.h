/* Which models are in memory. Every call may be made from any thread. */
#ifndef GK_SERVE_MANAGER_H
#define GK_SERVE_MANAGER_H

#include "serve/instance.h"

typedef struct gk_manager gk_manager;

/* Starts to load the models of `options`, which must outlive it. NULL on failure. */
gk_manager *gk_manager_open(const gk_server_options *options, gk_error *err);
/* Cancels the loads that no request waits for, and lets no new one start. */
void gk_manager_wind_down(gk_manager *manager);
/* Leases must have been returned. Takes NULL. */
void gk_manager_close(gk_manager *manager);

/* A request's hold on a model. Start from {0}. */
typedef struct {
    const char *name;
    gk_instance *instance; /* NULL while it is loading */
    struct gk_served *served;
    struct gk_load *load;
} gk_lease;

/* Starts a load if it takes one. `model` may be NULL if there is only one. */
bool gk_lease_take(gk_manager *manager, const char *model, gk_lease *lease, gk_refusal *refusal);
/* Waits a moment for the instance. False if its load failed. */
bool gk_lease_wait(gk_manager *manager, gk_lease *lease, gk_refusal *refusal);
/* Also safe after a failure. */
void gk_lease_return(gk_manager *manager, gk_lease *lease);

/* Each gives the body of the response, or NULL after a refusal. */
json_t *gk_manager_load(gk_manager *manager, const char *model, gk_load_settings settings, gk_refusal *refusal);
json_t *gk_manager_task(gk_manager *manager, const char *id, gk_refusal *refusal);
json_t *gk_manager_unload(gk_manager *manager, const char *model, gk_refusal *refusal);
/* OpenAI's list of models or, if `model` is given, its entry. */
json_t *gk_manager_models(gk_manager *manager, const char *model, gk_refusal *refusal);
json_t *gk_manager_status(gk_manager *manager);
/* Whether the models named at the start are loading, with none of them ready yet. */
bool gk_manager_is_starting(gk_manager *manager);

/* `prefix` and 24 random digits; the caller frees it. */
char *gk_fresh_id(const char *prefix);

#endif
