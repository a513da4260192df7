/* A model that is ready to run: its plan, its tokenizer and its chat template. Threads may share one. */
#ifndef GK_ENGINE_RUNNABLE_H
#define GK_ENGINE_RUNNABLE_H

#include "engine/sampler.h"
#include "model/plan.h"
#include "text/chat.h"

typedef struct {
    gk_model *model;
    bool owns_model;
    gk_plan plan;
    gk_vocab *vocab;
    gk_tokenizer *tokenizer;
    /* For requests without tools, and with. A template that fails to compile matters only to those who use it. */
    gk_chat *chats[2];
    gk_error chat_errors[2];
} gk_runnable;

/* Reads no weight. With `text_only` there is no plan, so any architecture will do. NULL on failure. */
gk_runnable *gk_runnable_open(gk_store *store, const char *reference, bool text_only, gk_error *err);
/* The same over a model that is open already, and must outlive it. */
gk_runnable *gk_runnable_over(gk_model *model, bool text_only, gk_error *err);
void gk_runnable_close(gk_runnable *runnable);

/* What the model's publisher recommends, else llama.cpp's defaults, with a fresh seed. */
gk_sampling gk_runnable_sampling(const gk_runnable *runnable);
/* The context to use when the user names none. */
size_t gk_runnable_context(const gk_runnable *runnable);

/* A prompt as text and as tokens. Start from {0}. */
typedef struct {
    const gk_chat *chat; /* NULL for a raw one */
    gk_prompt prompt;
    gk_tokens tokens;
} gk_encoded;

/* {"role": role, "content": content} */
json_t *gk_chat_message(const char *role, gk_str content);

/* Each replaces what `encoded` held. Without a system message, a chat gets the model's own if it has one. */
bool gk_encode_chat(const gk_runnable *runnable, const gk_chat_request *request, gk_encoded *encoded, gk_error *err);
bool gk_encode_raw(const gk_runnable *runnable, gk_str text, gk_encoded *encoded, gk_error *err);
void gk_encoded_free(gk_encoded *encoded);

#endif
