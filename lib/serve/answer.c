#include "serve/answer.h"

#include <math.h>

static const double LEAST_LOGPROB = -9999; /* OpenAI's stand-in for minus infinity */

static json_t *logprob_json(gk_candidate token) {
    return json_real(fmin(fmax(token.value, LEAST_LOGPROB), 0));
}

static json_t *token_json(const gk_answer *a, gk_candidate token) {
    gk_buf piece = {0};
    gk_token_bytes(a->tokenizer, token.token, true, &piece);
    json_t *bytes = json_array();
    for (size_t i = 0; i < piece.size; i++)
        json_array_append_new(bytes, json_integer((unsigned char)piece.data[i]));
    json_t *entry = json_pack("{so so so}", "token", gk_json_text(gk_buf_view(&piece)), "logprob", logprob_json(token),
                              "bytes", bytes);
    gk_buf_free(&piece);
    return entry;
}

static json_t *chat_logprobs(const gk_answer *a, const gk_choice_part *part) {
    json_t *content = json_array();
    for (const gk_score *score = part->scores; json_array_size(content) < part->score_count; score++) {
        json_t *entry = token_json(a, score->chosen), *top = json_array();
        for (size_t i = 0; i < score->top_count; i++)
            json_array_append_new(top, token_json(a, score->top[i]));
        json_object_set_new(entry, "top_logprobs", top);
        json_array_append_new(content, entry);
    }
    return json_pack("{so}", "content", content);
}

/* A key must be text and the token's alone, so part of a character is spelled as OpenAI does: "bytes:\xe2\x80". */
static json_t *token_key(const gk_answer *a, int32_t token, size_t *characters) {
    gk_buf piece = {0}, spelled = {0};
    gk_token_bytes(a->tokenizer, token, true, &piece);
    gk_buf_text(&spelled, "bytes:");
    for (size_t i = 0; i < piece.size; i++) {
        gk_buf_printf(&spelled, "\\x%02x", (unsigned char)piece.data[i]);
        *characters += (piece.data[i] & 0xc0) != 0x80;
    }
    const char *text = gk_buf_view(&piece).data;
    json_t *key = (strlen(text) == piece.size ? json_string(text) : NULL) ?: json_string(spelled.data);
    gk_buf_free(&piece);
    gk_buf_free(&spelled);
    return key;
}

static json_t *text_logprobs(const gk_answer *a, const gk_choice_part *part) {
    json_t *tokens = json_array(), *values = json_array(), *tops = json_array(), *offsets = json_array();
    for (const gk_score *score = part->scores; json_array_size(tokens) < part->score_count; score++) {
        json_t *top = json_object();
        for (size_t i = 0; i <= score->top_count; i++) {
            gk_candidate token = i < score->top_count ? score->top[i] : score->chosen;
            json_t *key = token_key(a, token.token, &(size_t){0});
            json_object_set_new(top, json_string_value(key), logprob_json(token));
            json_decref(key);
        }
        json_array_append_new(tops, top);
        json_array_append_new(offsets, json_integer((json_int_t)*part->characters));
        json_array_append_new(tokens, token_key(a, score->chosen.token, part->characters));
        json_array_append_new(values, logprob_json(score->chosen));
    }
    return json_pack("{so so so so}", "tokens", tokens, "token_logprobs", values, "top_logprobs", tops, "text_offset",
                     offsets);
}

static json_t *message_json(const gk_answer *a, const gk_choice_part *part) {
    json_t *message = json_object();
    bool calls = json_array_size(part->calls);
    if (part->first)
        json_object_set_new(message, "role", json_string("assistant"));
    if (part->first || part->content.size)
        json_object_set_new(message, "content",
                            calls && !part->content.size ? json_null() : gk_json_text(part->content));
    if (part->reasoning.size)
        json_object_set_new(message, "reasoning_content", gk_json_text(part->reasoning));
    for (size_t i = 0; a->ask->stream && i < json_array_size(part->calls); i++)
        json_object_set_new(json_array_get(part->calls, i), "index", json_integer((json_int_t)i));
    if (calls)
        json_object_set(message, "tool_calls", part->calls);
    return message;
}

json_t *gk_choice_json(const gk_answer *a, const gk_choice_part *part) {
    const gk_ask *ask = a->ask;
    const char *key = !ask->chat ? "text" : ask->stream ? "delta" : "message";
    bool scored = ask->stream ? part->score_count > 0 : ask->top_logprobs >= 0;
    json_t *logprobs = !scored ? json_null() : ask->chat ? chat_logprobs(a, part) : text_logprobs(a, part);
    return json_pack("{sI so so ss?}", "index", (json_int_t)part->index, key,
                     ask->chat ? message_json(a, part) : gk_json_text(part->content), "logprobs", logprobs,
                     "finish_reason", part->finish);
}

json_t *gk_answer_json(const gk_answer *a, json_t *choices, json_t *usage) {
    const char *kind = !a->ask->chat ? "text_completion" : a->ask->stream ? "chat.completion.chunk" : "chat.completion";
    return json_pack("{ss ss sI so so so*}", "id", a->id, "object", kind, "created", (json_int_t)a->created, "model",
                     gk_json_text(gk_str_of(a->model)), "choices", choices, "usage", usage);
}

json_t *gk_usage_json(size_t prompt, size_t reused, size_t generated) {
    return json_pack("{sI sI sI s{sI}}", "prompt_tokens", (json_int_t)prompt, "completion_tokens",
                     (json_int_t)generated, "total_tokens", (json_int_t)prompt + (json_int_t)generated,
                     "prompt_tokens_details", "cached_tokens", (json_int_t)reused);
}

static int append(const char *data, size_t size, void *out) {
    gk_buf_add(out, data, size);
    return 0;
}

void gk_buf_json(gk_buf *out, json_t *value) {
    json_dump_callback(value, append, out, JSON_COMPACT | JSON_REAL_PRECISION(9));
    json_decref(value);
}
