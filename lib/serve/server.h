/* An OpenAI-compatible HTTP server, with a manager for its models. See moe-run-serve(1). */
#ifndef GK_SERVE_SERVER_H
#define GK_SERVE_SERVER_H

#include "base/options.h"
#include "engine/engine.h"
#include "engine/sampler.h"
#include "text/chat.h"

typedef struct gk_server gk_server;

/* What these point to must outlive the server. */
typedef struct {
    const char *host;
    int64_t port;     /* 0 takes any that is free */
    const char *keys; /* one a line. Without any, only loopback is served. */
    gk_words models;  /* [NAME=]REFERENCE */
    gk_words allowed_models, allowed_origins;

    int64_t parallel, max_queue; /* replies in progress and waiting, for each model */
    int64_t max_connections, idle_seconds;
    double unload_seconds; /* 0 is never */
    double task_seconds;   /* how long a finished task is kept */
    uint64_t prefix_bytes; /* of contexts that each model keeps for reuse */
    uint64_t max_fetch;

    int64_t context, max_tokens; /* 0 and -1: the model's own, and no limit */
    gk_sampling sampling;        /* what is set here comes between a model's advice and a request */
    gk_reasoning reasoning;
    gk_store_options store;   /* its notice is also told of loads and unloads */
    gk_engine_options engine; /* its `ram` is for all models together */
} gk_server_options;

bool gk_has_keys(const gk_server_options *options);

/* Listens, and starts to load the models. NULL on failure. */
gk_server *gk_server_start(const gk_server_options *options, gk_error *err);
int gk_server_port(const gk_server *server);
/* Refuses new requests, waits for the others, and frees everything. */
void gk_server_stop(gk_server *server);

#endif
