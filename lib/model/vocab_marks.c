/* What a token's name says about it. Many files leave this out, so llama.cpp goes by the same names. */
#include "model/vocab_load.h"

static const char *const end_names[] = {
    "<|eot_id|>", "<|eom_id|>", "<|eot|>", "<|im_end|>", "<|ifm|im_end|>", "<|end|>", "<|return|>", "<|call|>",
    "<|calls|>", "<|flush|>", "<|endoftext|>", "<|end_of_text|>", "<end_of_turn>", "<end_of_utterance>", "</s>",
    "<eos>", "<turn|>", "<|tool_response>", "<EOT>", "_<EOT>", "[EOT]", "[EOS]", "[e~[", "<｜end▁of▁sentence｜>",
    /* These end an infill. */
    "<|fim_pad|>", "<fim-pad>", "<fim_pad>", "<PAD>", "[PAD]", "<|fim_repo|>", "<|repo_name|>", "<fim-repo>", "<REPO>",
    "<reponame>", "<|file_sep|>"};

static const char *const infill_names[] = {
    "<|fim_prefix|>", "<fim-prefix>", "<fim_prefix>", "<｜fim▁begin｜>", "<PRE>", "▁<PRE>", "<|code_prefix|>",
    "<|fim_suffix|>", "<fim-suffix>", "<fim_suffix>", "<｜fim▁hole｜>",  "<SUF>", "▁<SUF>", "<|code_suffix|>",
    "<|fim_middle|>", "<fim-middle>", "<fim_middle>", "<｜fim▁end｜>",   "<MID>", "▁<MID>", "<|code_middle|>"};

/* gpt-oss divides one reply into several messages with these. */
static const char *const channel_names[] = {"<|start|>", "<|channel|>", "<|constrain|>", "<|message|>"};

static bool listed(gk_str text, const char *const *names, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (gk_str_is(text, names[i]))
            return true;
    return false;
}

static uint8_t flags_by_name(gk_str text) {
    char last = text.size > 3 ? text.data[text.size - 1] : '\0';
    if (last != '>' && last != ']' && last != '[')
        return 0;
    if (listed(text, end_names, GK_COUNT(end_names)))
        return GK_TOKEN_CONTROL | GK_TOKEN_END;
    if (listed(text, channel_names, GK_COUNT(channel_names)))
        return GK_TOKEN_CONTROL | GK_TOKEN_SHOWN;
    return listed(text, infill_names, GK_COUNT(infill_names)) ? GK_TOKEN_CONTROL : 0;
}

void gk_vocab_mark_end(gk_vocab *vocab, int64_t token) {
    if (token >= 0 && token < vocab->count)
        vocab->flags[token] |= GK_TOKEN_END;
}

void gk_vocab_mark_by_name(gk_vocab *vocab, bool promote) {
    int32_t message_end = GK_NO_TOKEN, strike_end = GK_NO_TOKEN;
    bool has_call = false, has_return = false, has_tool_response = false;
    for (int32_t i = 0; i < vocab->count; i++) {
        gk_str text = vocab->tokens[i];
        uint8_t flags = flags_by_name(text);
        if (!flags || !(promote || vocab->flags[i] & (GK_TOKEN_ADDED | GK_TOKEN_CONTROL)))
            continue;
        if (gk_str_is(text, "</s>")) {
            strike_end = i;
            continue;
        }
        vocab->flags[i] = flags | (vocab->flags[i] & (GK_TOKEN_END | GK_TOKEN_LSTRIP | GK_TOKEN_RSTRIP));
        message_end = gk_str_is(text, "<|end|>") ? i : message_end;
        has_call |= gk_str_is(text, "<|call|>") || gk_str_is(text, "<|calls|>");
        has_return |= gk_str_is(text, "<|return|>") || gk_str_is(text, "<|flush|>");
        has_tool_response |= gk_str_is(text, "<|tool_response>");
    }
    if (message_end != GK_NO_TOKEN && has_call && has_return)
        vocab->flags[message_end] = GK_TOKEN_CONTROL | GK_TOKEN_SHOWN;
    /* To Gemma 4, "</s>" is only an HTML tag. */
    if (strike_end != GK_NO_TOKEN && !has_tool_response)
        vocab->flags[strike_end] =
            GK_TOKEN_CONTROL | GK_TOKEN_END | (vocab->flags[strike_end] & (GK_TOKEN_LSTRIP | GK_TOKEN_RSTRIP));
    else if (strike_end != GK_NO_TOKEN && promote)
        vocab->flags[strike_end] = 0;
}

uint8_t gk_vocab_added_flags(const json_t *entry) {
    gk_str text = gk_json_str(json_object_get(entry, "content"));
    uint8_t flags = GK_TOKEN_ADDED;
    if (json_is_true(json_object_get(entry, "special")) || json_is_true(json_object_get(entry, "control")))
        flags = GK_TOKEN_CONTROL;
    /* DeepSeek and others do not call their role markers special, but a user must not be able to type one. */
    else if ((gk_str_starts(text, "<|") && gk_str_ends(text, "|>")) ||
             (gk_str_starts(text, "<｜") && gk_str_ends(text, "｜>")))
        flags = GK_TOKEN_CONTROL | GK_TOKEN_SHOWN;
    return flags | (json_is_true(json_object_get(entry, "lstrip")) ? GK_TOKEN_LSTRIP : 0) |
           (json_is_true(json_object_get(entry, "rstrip")) ? GK_TOKEN_RSTRIP : 0);
}
