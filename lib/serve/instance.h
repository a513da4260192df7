/* A model in memory, with the store and the threads that are its alone. */
#ifndef GK_SERVE_INSTANCE_H
#define GK_SERVE_INSTANCE_H

#include "serve/scheduler.h"

/* 0 leaves each to the server. */
typedef struct {
    uint64_t ram;
    int64_t threads;
} gk_load_settings;

typedef struct {
    const gk_server_options *options;
    gk_store *store;
    gk_runnable *runnable;
    gk_engine *engine;
    gk_scheduler *scheduler;
    size_t context;
    atomic_bool cancelled;

    /* The manager's, under its lock. */
    struct gk_served *served;
    gk_load_settings settings;
    uint64_t share; /* of the memory budget */
    uint64_t serial;
    size_t holders;
} gk_instance;

/* Cheap. NULL on failure. */
gk_instance *gk_instance_new(const gk_server_options *options, gk_error *err);
void gk_instance_free(gk_instance *instance);

/* The steps of a load, in order. Planning touches no memory, and may be done again with another budget. */
bool gk_instance_open(gk_instance *instance, const char *reference, gk_error *err);
bool gk_instance_plan(gk_instance *instance, uint64_t ram, gk_error *err);
bool gk_instance_start(gk_instance *instance, gk_error *err);
/* Makes those steps fail soon. Any thread. */
void gk_instance_cancel(gk_instance *instance);

/* Adds the figures of a started instance to `status`. */
void gk_instance_describe(gk_instance *instance, json_t *status);

#endif
