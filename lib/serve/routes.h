/* The endpoints, apart from HTTP's mechanics. */
#ifndef GK_SERVE_ROUTES_H
#define GK_SERVE_ROUTES_H

#include "serve/completion.h"

enum { GK_HTTP_STATUSES = 600 };

typedef struct {
    atomic_uint_least64_t responses[GK_HTTP_STATUSES];
    atomic_int connections;
} gk_traffic;

/* One request and its response. */
typedef struct {
    gk_manager *manager;
    gk_traffic *traffic;
    gk_client client;
    const char *rest; /* of the path, after a route that ends in a slash */
    json_t *body;

    gk_refusal refusal;
    int status;       /* if not 200 */
    const char *type; /* if not JSON */
    gk_buf out;
    gk_completion *stream; /* gives what follows `out` */
} gk_visit;

typedef struct {
    const char *method, *path;
    void (*answer)(gk_visit *visit);
    bool needs_no_key;
} gk_route;

/* NULL after a refusal. */
const gk_route *gk_route_find(const char *method, const char *path, const char **rest, gk_refusal *refusal);

/* Prometheus's text format, from what gk_manager_status gives. */
void gk_metrics_write(const json_t *status, gk_traffic *traffic, gk_buf *out);

#endif
