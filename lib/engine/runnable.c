#include "engine/runnable.h"

#include <math.h>
#include <time.h>
#include <unistd.h>

static bool open_parts(gk_runnable *r, bool text_only, gk_error *err) {
    if (!text_only && !gk_plan_build(r->model, &r->plan, err))
        return false;
    r->vocab = gk_vocab_load(r->model, err);
    r->tokenizer = r->vocab ? gk_tokenizer_new(r->vocab, err) : NULL;
    if (!r->tokenizer)
        return false;
    gk_str sources[] = {r->vocab->chat_template, r->vocab->tool_template};
    for (size_t i = 0; !text_only && i < GK_COUNT(sources); i++)
        r->chats[i] = gk_chat_compile(sources[i], gk_vocab_text(r->vocab, r->vocab->bos),
                                      gk_vocab_text(r->vocab, r->vocab->eos), &r->chat_errors[i]);
    return true;
}

gk_runnable *gk_runnable_over(gk_model *model, bool text_only, gk_error *err) {
    gk_runnable *r = GK_NEW(gk_runnable, 1);
    r->model = model;
    if (open_parts(r, text_only, err))
        return r;
    gk_runnable_close(r);
    return NULL;
}

gk_runnable *gk_runnable_open(gk_store *store, const char *reference, bool text_only, gk_error *err) {
    gk_model *model = gk_model_open(store, reference, err);
    gk_runnable *r = model ? gk_runnable_over(model, text_only, err) : NULL;
    if (r)
        r->owns_model = true;
    else
        gk_model_close(model);
    return r;
}

void gk_runnable_close(gk_runnable *r) {
    if (!r)
        return;
    for (size_t i = 0; i < GK_COUNT(r->chats); i++)
        gk_chat_free(r->chats[i]);
    gk_tokenizer_free(r->tokenizer);
    gk_vocab_free(r->vocab);
    gk_plan_free(&r->plan);
    if (r->owns_model)
        gk_model_close(r->model);
    free(r);
}

/* A recommendation that is absent or out of range gives way to `otherwise`. */
static double recommended(double value, double least, double most, double otherwise) {
    return value >= least && value <= most ? value : otherwise;
}

gk_sampling gk_runnable_sampling(const gk_runnable *r) {
    const gk_sampling_defaults *d = &r->vocab->defaults;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    uint32_t fresh_seed = (uint32_t)now.tv_nsec ^ (uint32_t)now.tv_sec * 2654435761U ^ (uint32_t)getpid() << 16;
    return (gk_sampling){
        .temperature = recommended(d->temperature, 0, 100, 0.8),
        .top_k = (int64_t)recommended(d->top_k, 0, GK_MAX_TOKENS, 40),
        .top_p = recommended(d->top_p, 0, 1, 0.95),
        .min_p = recommended(d->min_p, 0, 1, 0.05),
        .repeat_penalty = recommended(d->repeat_penalty, 0.01, 100, 1),
        .presence_penalty = recommended(d->presence_penalty, -100, 100, 0),
        .frequency_penalty = recommended(d->frequency_penalty, -100, 100, 0),
        .penalty_window = (int64_t)recommended(d->repeat_last_n, -1, INT32_MAX, 64),
        .seed = (uint64_t)recommended(d->seed, 0, 0x1p53, fresh_seed),
    };
}

size_t gk_runnable_context(const gk_runnable *r) {
    return (size_t)recommended(r->vocab->defaults.context, 1, INT32_MAX, r->plan.trained_context);
}

static bool tokenize_prompt(const gk_runnable *r, gk_encoded *e, gk_error *err) {
    e->tokens.count = 0;
    if (!gk_tokenize(r->tokenizer, gk_buf_view(&e->prompt.text), e->prompt.literal.items, e->prompt.literal.count,
                     &e->tokens, err))
        return false;
    gk_tokens_frame(r->tokenizer, &e->tokens);
    return e->tokens.count || gk_fail(err, GK_USAGE, "give it some text", "the prompt is empty");
}

bool gk_encode_chat(const gk_runnable *r, const gk_chat_request *request, gk_encoded *e, gk_error *err) {
    size_t which = json_array_size(request->tools) && r->vocab->tool_template.size;
    e->chat = r->chats[which];
    if (!e->chat) {
        *err = r->chat_errors[which];
        return false;
    }
    gk_chat_request whole = *request;
    json_t *with_system = NULL;
    gk_str first_role = gk_json_str(json_object_get(json_array_get(request->messages, 0), "role"));
    if (r->vocab->system.size && first_role.size && !gk_str_is(first_role, "system") &&
        !gk_str_is(first_role, "developer")) {
        whole.messages = with_system = json_deep_copy(request->messages);
        json_array_insert_new(with_system, 0, gk_chat_message("system", r->vocab->system));
    }
    bool ok = gk_chat_render(e->chat, &whole, &e->prompt, err) && tokenize_prompt(r, e, err);
    json_decref(with_system);
    return ok;
}

json_t *gk_chat_message(const char *role, gk_str content) {
    return json_pack("{ssso}", "role", role, "content", gk_json_text(content));
}

bool gk_encode_raw(const gk_runnable *r, gk_str text, gk_encoded *e, gk_error *err) {
    e->chat = NULL;
    e->prompt.text.size = e->prompt.literal.count = 0;
    gk_buf_str(&e->prompt.text, text);
    return tokenize_prompt(r, e, err);
}

void gk_encoded_free(gk_encoded *e) {
    gk_prompt_free(&e->prompt);
    free(e->tokens.items);
    *e = (gk_encoded){0};
}
