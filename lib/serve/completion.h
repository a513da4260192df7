/* A request for a completion, from its body to the last byte of its response. It lives on its connection's thread. */
#ifndef GK_SERVE_COMPLETION_H
#define GK_SERVE_COMPLETION_H

#include "serve/manager.h"

typedef struct gk_completion gk_completion;

/* Keeps a reference to `body`. */
gk_completion *gk_completion_open(gk_manager *manager, json_t *body, bool chat, gk_client client) GK_NEVER_NULL;
/* Stops whatever is still running for it. Takes NULL. */
void gk_completion_close(gk_completion *completion);

/* Waits until there is something to send: the whole body, or the first events of a stream. False is a refusal. */
bool gk_completion_begin(gk_completion *completion, gk_buf *out, gk_refusal *refusal);
bool gk_completion_streams(const gk_completion *completion);
/* Appends more events, or a comment that keeps the connection alive. Nothing means that the stream is over. */
void gk_completion_continue(gk_completion *completion, gk_buf *out);

#endif
