#include "source/warm.h"

#include "base/os.h"
#include "source/exchange.h"
#include "source/loop.h"

enum { SPARES = 9 }; /* with the listing's own, enough for eight shards, their index and config.json */

typedef struct {
    gk_warming *warming;
    gk_exchange *exchange; /* NULL once it has ended */
} spare;

struct gk_warming {
    gk_source *source;
    gk_arena arena;
    gk_request request;
    double began;
    spare spares[SPARES];
    int running;
    bool settled;
};

static void spare_ended(void *user, gk_reply *reply) {
    (void)reply;
    spare *ended = user;
    ended->exchange = NULL;
    if (--ended->warming->running == 0)
        gk_source_raise(ended->warming->source, &ended->warming->settled);
}

/* libcurl keeps only a connection that has carried a request. */
static void start_spares(void *user) {
    gk_warming *warming = user;
    for (spare *each = warming->spares; each < warming->spares + SPARES; each++) {
        gk_receiver receiver = {.ended = spare_ended, .user = each};
        *each = (spare){warming, gk_exchange_start(warming->source, &warming->request, &receiver, 0)};
    }
}

static void drop_spares(void *user) {
    gk_warming *warming = user;
    for (spare *each = warming->spares; each < warming->spares + SPARES; each++) {
        if (each->exchange) {
            gk_exchange_cancel(each->exchange);
            spare_ended(each, NULL);
        }
    }
}

static void forget_deadline(void *user) {
    gk_source_unpost(((gk_warming *)user)->source, drop_spares, user);
}

gk_warming *gk_warming_start(gk_source *source) {
    gk_arena arena = {0};
    const char *url = gk_arena_format(&arena, "%s/", gk_hub_endpoint(&arena));
    if (!gk_str_starts(gk_str_of(url), "http:") || gk_source_offline(source) ||
        atomic_exchange(&source->warmed, true)) {
        gk_arena_free(&arena);
        return NULL;
    }
    gk_warming *warming = GK_NEW(gk_warming, 1);
    *warming = (gk_warming){.source = source,
                            .arena = arena,
                            .request = {.url = url, .method = "HEAD", .stay = true},
                            .began = gk_now(),
                            .running = SPARES};
    gk_source_post(source, 0, start_spares, warming);
    return warming;
}

void gk_warming_end(gk_warming *warming) {
    if (!warming)
        return;
    gk_source_post(warming->source, GK_MIN((gk_now() - warming->began) / 4, 0.1), drop_spares, warming);
    gk_source_await(warming->source, &warming->settled);
    gk_source_call(warming->source, forget_deadline, warming);
    gk_arena_free(&warming->arena);
    free(warming);
}
