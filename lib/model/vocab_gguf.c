#include "model/vocab_load.h"

#include <math.h>

static const gk_value *get(const gk_model *model, const char *key) {
    return gk_model_getf(model, "tokenizer.ggml.%s", key);
}

static bool malformed(const char *key, const char *why, gk_error *err) {
    return gk_fail(err, GK_MALFORMED, GK_VOCAB_DAMAGED, "tokenizer.ggml.%s %s", key, why);
}

static bool read_strings(const gk_model *model, const char *key, gk_str *out, size_t count, gk_error *err) {
    gk_items items = gk_items_of(get(model, key));
    for (size_t i = 0; i < count; i++)
        if (!gk_items_next_text(&items, &out[i]))
            return malformed(key, "is not a list of strings", err);
    return true;
}

/* Both of the per-token arrays hold 32-bit values. */
static uint32_t word_at(const gk_value *array, size_t index) {
    uint32_t word;
    memcpy(&word, array->data + index * sizeof word, sizeof word);
    return array->swapped ? __builtin_bswap32(word) : word;
}

static bool is_column(const gk_vocab *vocab, const gk_value *array, gk_value_type other) {
    return gk_value_count(array) >= (uint64_t)vocab->count && array->data &&
           (array->element == GK_VALUE_I32 || array->element == other);
}

static bool read_kinds(gk_vocab *vocab, const gk_model *model, gk_error *err) {
    /* By GGUF's numbers: undefined, normal, unknown, control, user-defined, unused, byte. */
    static const uint8_t flags[] = {
        GK_TOKEN_UNUSED, 0, GK_TOKEN_CONTROL, GK_TOKEN_CONTROL, GK_TOKEN_ADDED, GK_TOKEN_UNUSED, GK_TOKEN_BYTE};
    const gk_value *kinds = get(model, "token_type");
    if (kinds && !is_column(vocab, kinds, GK_VALUE_U32))
        return malformed("token_type", "does not have an integer for each token", err);
    for (int32_t i = 0; i < vocab->count; i++) {
        uint32_t kind = kinds ? word_at(kinds, i) : 1;
        vocab->flags[i] = flags[kind < GK_COUNT(flags) ? kind : 0];
    }
    return true;
}

static bool read_scores(gk_vocab *vocab, const gk_model *model, gk_error *err) {
    const gk_value *array = get(model, "scores");
    if (array && !is_column(vocab, array, GK_VALUE_F32))
        return malformed("scores", "does not have a number for each token", err);
    float *scores = GK_ARENA_NEW(&vocab->arena, float, vocab->count);
    vocab->scores = scores;
    for (int32_t i = 0; array && i < vocab->count; i++) {
        uint32_t word = word_at(array, i);
        if (array->element == GK_VALUE_F32)
            memcpy(&scores[i], &word, sizeof word);
        else
            scores[i] = (float)(int32_t)word;
        if (isnan(scores[i]))
            return malformed("scores", "holds a NaN", err);
    }
    return true;
}

static bool read_merges(gk_vocab *vocab, const gk_model *model, gk_str pre, gk_error *err) {
    if (!get(model, "merges")) /* Kimi's tokens are in the order of their ranks, so it can do without. */
        return gk_str_is(pre, "kimi-k2") || malformed("merges", "is missing", err);
    uint64_t count = gk_value_count(get(model, "merges"));
    if (count > GK_MAX_MERGES)
        return gk_fail(err, GK_LIMIT, GK_VOCAB_DAMAGED, "the vocabulary has more than %d merges", GK_MAX_MERGES);
    gk_str *merges = GK_ARENA_NEW(&vocab->arena, gk_str, count + 1);
    vocab->merges = merges;
    vocab->merge_count = count;
    return read_strings(model, "merges", merges, count, err);
}

static int32_t read_id(const gk_vocab *vocab, const gk_model *model, const char *name, int32_t otherwise) {
    uint64_t id = UINT64_MAX;
    gk_value_uint(gk_model_getf(model, "tokenizer.ggml.%s_token_id", name), &id);
    if (id < (uint64_t)vocab->count)
        return (int32_t)id;
    return otherwise < vocab->count ? otherwise : GK_NO_TOKEN;
}

static bool read_sentencepiece(gk_vocab *vocab, const gk_model *model, gk_error *err) {
    bool prefix = true;
    gk_value_bool(get(model, "add_space_prefix"), &prefix);
    vocab->prefix = prefix ? GK_PREFIX_EACH : GK_PREFIX_NONE;
    vocab->spelling = GK_SPELL_METASPACE;
    vocab->byte_fallback = vocab->add_bos = true;
    vocab->missing = GK_MISSING_UNKNOWN;
    vocab->unknown = 0;
    vocab->bos = 1;
    vocab->eos = 2;
    return read_scores(vocab, model, err);
}

static bool read_bpe(gk_vocab *vocab, const gk_model *model, gk_str pre, gk_error *err) {
    gk_str scheme = gk_str_of("never");
    gk_value_text(get(model, "metaspace.prepend_scheme"), &scheme);
    if (gk_str_is(scheme, "first"))
        vocab->prefix = GK_PREFIX_FIRST_IF_MISSING;
    else if (!gk_str_is(scheme, "never"))
        return gk_fail(err, GK_UNSUPPORTED, GK_VOCAB_UNSUPPORTED, "the prepend scheme '%.*s' is not supported",
                       GK_STR_ARG(scheme));
    return gk_vocab_use_named_splits(vocab, pre.size ? pre : gk_str_of("default"), err) &&
           read_merges(vocab, model, pre, err);
}

/* GGUF has no field for the white space that Phi-3's added tokens swallow. */
static void mark_phi3(gk_vocab *vocab, const gk_model *model) {
    gk_str name = gk_str_of("");
    gk_value_text(gk_model_get(model, "general.name"), &name);
    name = gk_vocab_keep(vocab, name);
    if (!strcasestr(name.data, "phi-3") && !strcasestr(name.data, "phi3"))
        return;
    for (int32_t i = 0; i < vocab->count; i++) {
        gk_str text = vocab->tokens[i];
        if (!gk_str_is(text, "<unk>") && !gk_str_is(text, "<s>") && !gk_str_is(text, "<|endoftext|>"))
            vocab->flags[i] |= vocab->flags[i] & (GK_TOKEN_ADDED | GK_TOKEN_CONTROL) ? GK_TOKEN_RSTRIP : 0;
    }
}

static void read_roles(gk_vocab *vocab, const gk_model *model) {
    static const char *const ends[] = {"eot", "eom", "fim_pad", "fim_rep", "fim_sep"};
    vocab->bos = read_id(vocab, model, "bos", vocab->bos);
    vocab->eos = read_id(vocab, model, "eos", vocab->eos);
    vocab->unknown = read_id(vocab, model, "unknown", vocab->unknown);
    if (!vocab->whole_newlines) /* Gemma 4 needs its BOS, and early conversions say otherwise. */
        gk_value_bool(get(model, "add_bos_token"), &vocab->add_bos);
    gk_value_bool(get(model, "add_eos_token"), &vocab->add_eos);
    gk_vocab_mark_end(vocab, vocab->eos);
    for (size_t i = 0; i < GK_COUNT(ends); i++)
        gk_vocab_mark_end(vocab, read_id(vocab, model, ends[i], GK_NO_TOKEN));
    gk_vocab_mark_by_name(vocab, true);
    mark_phi3(vocab, model);
}

static void read_suppressed(gk_vocab *vocab, const gk_model *model) {
    GK_LIST(int64_t) tokens = {0};
    gk_value element;
    int64_t token;
    for (gk_items items = gk_items_of(get(model, "suppress_tokens")); gk_items_next(&items, &element);)
        if (tokens.count < GK_MAX_TOKENS && gk_value_int(&element, &token))
            GK_PUSH(&tokens, token);
    gk_vocab_suppress(vocab, tokens.items, tokens.count);
    free(tokens.items);
}

bool gk_vocab_read_gguf(gk_vocab *vocab, gk_model *model, gk_error *err) {
    gk_str kind, pre = gk_str_of("");
    if (!gk_value_text(get(model, "model"), &kind))
        return gk_fail(err, GK_UNSUPPORTED, "name a language model, not an adapter or a projector",
                       "it has no tokenizer");
    bool sentencepiece = gk_str_is(kind, "llama"), gemma4 = gk_str_is(kind, "gemma4");
    if (!sentencepiece && !gemma4 && !gk_str_is(kind, "gpt2"))
        return gk_fail(err, GK_UNSUPPORTED, GK_VOCAB_UNSUPPORTED, "the tokenizer model '%.*s' is not supported",
                       GK_STR_ARG(kind));
    gk_value_text(get(model, gemma4 ? "model" : "pre"), &pre);
    gk_str *tokens = gk_vocab_reserve(vocab, gk_value_count(get(model, "tokens")), err);
    if (!tokens || !read_strings(model, "tokens", tokens, vocab->count, err) || !read_kinds(vocab, model, err) ||
        !(sentencepiece ? read_sentencepiece(vocab, model, err) : read_bpe(vocab, model, pre, err)))
        return false;
    read_roles(vocab, model);
    read_suppressed(vocab, model);
    gk_vocab_read_defaults(vocab, GK_DEFAULTS_GGUF, model, NULL);
    gk_value_text(gk_model_get(model, "tokenizer.chat_template"), &vocab->chat_template);
    gk_value_text(gk_model_get(model, "tokenizer.chat_template.tool_use"), &vocab->tool_template);
    return true;
}
