/* Reads one job a line, as JSON, and prints one result a line.
 *
 * A job has "template", "bos", "eos" and the fields of a request, which it renders "repeat" times on each of "threads"
 * threads. If it has "replies", each is a list of [hex bytes, is control] that is parsed as the model's answer, with
 * the job's "stops". A job with no template parses in the plain mode. */
#include "text/reply.h"

#include <pthread.h>

typedef struct {
    const gk_chat *chat;
    gk_chat_request request;
    json_int_t repeat;
    gk_prompt prompt;
    gk_error err;
    bool rendered;
    pthread_t thread;
} worker;

static gk_str text_at(const json_t *object, const char *key) {
    return gk_json_str(json_object_get(object, key));
}

static json_int_t count_at(const json_t *object, const char *key) {
    return GK_MAX(json_integer_value(json_object_get(object, key)), 1);
}

static void *work(void *context) {
    worker *w = context;
    for (json_int_t i = 0; i < w->repeat; i++)
        w->rendered = gk_chat_render(w->chat, &w->request, &w->prompt, &w->err);
    return NULL;
}

/* Fails an assertion in the test, by giving null, if the text is not UTF-8. */
static json_t *strict_text(gk_str text) {
    json_t *string = json_stringn(text.data, text.size);
    return string ? string : json_null();
}

static void drain(gk_reply *reply, json_t *parts, size_t fed) {
    static const char *const kinds[] = {"content", "reasoning", "call"};
    for (gk_reply_part part; gk_reply_next(reply, &part);)
        json_array_append_new(parts, json_pack("{sssosososI}", "kind", kinds[part.kind], "text", strict_text(part.text),
                                               "name", strict_text(part.name), "id", strict_text(part.id), "fed",
                                               (json_int_t)fed));
}

static json_t *parse_reply(const gk_reply_options *options, const json_t *pieces) {
    gk_reply *reply = gk_reply_new(options);
    json_t *parts = json_array();
    size_t fed = 0;
    for (bool going = true; going && fed < json_array_size(pieces); drain(reply, parts, fed)) {
        const json_t *piece = json_array_get(pieces, fed++);
        gk_str hex = gk_json_str(json_array_get(piece, 0));
        char *bytes = GK_NEW(char, hex.size / 2 + 1);
        for (size_t i = 0; i + 1 < hex.size; i += 2)
            bytes[i / 2] = (char)strtol((char[]){hex.data[i], hex.data[i + 1], 0}, NULL, 16);
        going = gk_reply_feed(reply, (gk_str){bytes, hex.size / 2}, json_is_true(json_array_get(piece, 1)));
        free(bytes);
    }
    gk_reply_finish(reply);
    drain(reply, parts, fed + 1);
    json_t *result = json_pack("{sosbsI}", "parts", parts, "stopped", gk_reply_stopped(reply), "fed", (json_int_t)fed);
    gk_reply_close(reply);
    return result;
}

static json_t *parse_replies(const json_t *job, const gk_chat *chat, const gk_prompt *prompt) {
    const json_t *stops = json_object_get(job, "stops"), *replies = json_object_get(job, "replies");
    gk_str *texts = GK_NEW(gk_str, json_array_size(stops) + 1);
    for (size_t i = 0; i < json_array_size(stops); i++)
        texts[i] = gk_json_str(json_array_get(stops, i));
    gk_reply_options options = {chat, prompt, json_object_get(job, "tools"), texts, json_array_size(stops)};
    json_t *results = json_array();
    for (size_t i = 0; i < json_array_size(replies); i++)
        json_array_append_new(results, parse_reply(&options, json_array_get(replies, i)));
    free(texts);
    return results;
}

static json_t *describe_error(const gk_error *err) {
    return json_pack("{soss?sbsb}", "error", gk_json_text(gk_str_of(err->what)), "next", err->next, "usage",
                     err->code == GK_USAGE, "limit", err->code == GK_LIMIT);
}

static json_t *describe_prompt(const json_t *job, const worker *w) {
    json_t *spans = json_array();
    for (size_t i = 0; i < w->prompt.literal.count; i++) {
        gk_span span = w->prompt.literal.items[i];
        json_array_append_new(spans, json_pack("[II]", (json_int_t)span.start, (json_int_t)span.end));
    }
    return json_pack("{sososbso}", "text", strict_text(gk_buf_view(&w->prompt.text)), "literal", spans, "takes_tools",
                     gk_chat_takes_tools(w->chat), "replies", parse_replies(job, w->chat, &w->prompt));
}

static json_t *render(const json_t *job, const gk_chat *chat) {
    const json_t *reasoning = json_object_get(job, "reasoning");
    gk_chat_request request = {
        .messages = json_object_get(job, "messages"),
        .tools = json_object_get(job, "tools"),
        .variables = json_object_get(job, "variables"),
        .reasoning = json_is_true(reasoning)    ? GK_REASONING_ON
                     : json_is_false(reasoning) ? GK_REASONING_OFF
                                                : GK_REASONING_DEFAULT,
        .no_generation_prompt = json_is_false(json_object_get(job, "generation_prompt")),
        .now = json_integer_value(json_object_get(job, "now")),
    };
    json_int_t count = count_at(job, "threads");
    worker *workers = GK_NEW(worker, count);
    for (worker *w = workers; w < workers + count; w++) {
        *w = (worker){.chat = chat, .request = request, .repeat = count_at(job, "repeat")};
        if (pthread_create(&w->thread, NULL, work, w) != 0)
            abort();
    }
    for (worker *w = workers; w < workers + count; w++) {
        pthread_join(w->thread, NULL);
        if (!gk_str_equal(gk_buf_view(&w->prompt.text), gk_buf_view(&workers->prompt.text)))
            abort();
    }
    json_t *result = workers->rendered ? describe_prompt(job, workers) : describe_error(&workers->err);
    for (worker *w = workers; w < workers + count; w++)
        gk_prompt_free(&w->prompt);
    free(workers);
    return result;
}

static json_t *run_job(const json_t *job) {
    if (!json_object_get(job, "template"))
        return json_pack("{so}", "replies", parse_replies(job, NULL, NULL));
    gk_error err;
    gk_chat *chat = gk_chat_compile(text_at(job, "template"), text_at(job, "bos"), text_at(job, "eos"), &err);
    json_t *result = chat ? render(job, chat) : describe_error(&err);
    gk_chat_free(chat);
    return result;
}

int main(void) {
    for (json_t *job; (job = json_loadf(stdin, JSON_DISABLE_EOF_CHECK | JSON_ALLOW_NUL, NULL)); json_decref(job))
        gk_json_print(run_job(job), stdout);
    return 0;
}
