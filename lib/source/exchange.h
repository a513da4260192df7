/* One try at an HTTP request, through its redirects. For the network thread. */
#ifndef GK_SOURCE_EXCHANGE_H
#define GK_SOURCE_EXCHANGE_H

#include "source/origin.h"
#include "source/reply.h"

typedef struct gk_exchange gk_exchange;

typedef struct {
    const char *url;
    const char *method;     /* NULL is GET */
    const char *headers[2]; /* or NULL */
    gk_origin_kind service; /* S3's requests are signed, and Ollama's registry wants to be told what is asking */
    gk_str upload;          /* for PUT and POST; borrowed until the exchange ends */
    const char *upload_sha256;
    size_t limit;     /* of a document, which is gathered in the reply. With 0, the body is not wanted. */
    bool stay;        /* end at a redirect to another site */
    bool own_channel; /* share no connection with other running requests: servers cap the rate of each */
    int followers;    /* requests that will soon want connections of their own to the same server */
} gk_request;

typedef struct {
    /* These two take a file's body in place of the reply, or are NULL. False ends the exchange, without failure. */
    bool (*head)(void *user, const gk_reply *reply);
    bool (*data)(void *user, const char *bytes, size_t size);
    /* The exchange is freed after this. To keep the reply, copy the struct and zero it. */
    void (*ended)(void *user, gk_reply *reply);
    void *user;
} gk_receiver;

/* No callback comes within this call, nor after a cancel. Both may be called from any callback. */
gk_exchange *gk_exchange_start(gk_source *source, const gk_request *request, const gk_receiver *receiver, double delay);
void gk_exchange_cancel(gk_exchange *exchange);
/* Whether it is waiting for its delay, for its server's, or for the rate limit. */
bool gk_exchange_held(const gk_exchange *exchange);

#endif
