/* The body of a request, read as a chat and as a text completion, and the grammar of its tools. */
#include "../support/byte_tokenizer.h"
#include "serve/tools.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_refusal(const gk_refusal *refusal) {
    json_t *shown = gk_refusal_json(refusal);
    if (refusal->status / 100 != 4 || !shown)
        abort();
    json_decref(shown);
}

static void read_as(json_t *body, bool chat) {
    gk_refusal refusal = {0};
    gk_ask ask;
    if (!gk_ask_read(&ask, body, chat, &refusal))
        check_refusal(&refusal);
    else if (!ask.max_tokens || ask.top_logprobs > GK_MAX_TOP_LOGPROBS || (ask.must_call && !ask.tools))
        abort();
    else if (ask.tools)
        gk_grammar_free(gk_tools_grammar(&ask, byte_tokenizer(), &refusal.cause));
    gk_ask_free(&ask);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    gk_refusal refusal = {0};
    json_t *body = gk_body_parse((gk_str){(const char *)data, size}, &refusal);
    if (body) {
        read_as(body, true);
        read_as(body, false);
    } else {
        check_refusal(&refusal);
    }
    json_decref(body);
    return 0;
}
