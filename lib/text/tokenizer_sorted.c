/* Sorted tokens serve as a trie. */
#include "text/tokenizer_parts.h"

static int compare_tokens(const void *left, const void *right) {
    const gk_sorted_token *a = left, *b = right;
    int order = memcmp(a->text.data, b->text.data, GK_MIN(a->text.size, b->text.size));
    if (order)
        return order;
    return a->text.size != b->text.size ? (a->text.size < b->text.size ? -1 : 1) : a->token - b->token;
}

void gk_sort_tokens(gk_sorted_token *tokens, size_t count) {
    if (count)
        qsort(tokens, count, sizeof *tokens, compare_tokens);
}

/* The first in the range with at least `byte` at `depth`. Those that end before it come first. */
static uint32_t first_from(const gk_sorted_token *tokens, gk_token_range range, size_t depth, int byte) {
    while (range.low < range.high) {
        uint32_t middle = range.low + (range.high - range.low) / 2;
        if (tokens[middle].text.size <= depth || (uint8_t)tokens[middle].text.data[depth] < byte)
            range.low = middle + 1;
        else
            range.high = middle;
    }
    return range.low;
}

gk_token_range gk_narrow_tokens(const gk_sorted_token *tokens, gk_token_range range, size_t depth, uint8_t byte) {
    range.low = first_from(tokens, range, depth, byte);
    range.high = first_from(tokens, range, depth, byte + 1);
    return range;
}

void gk_plain_bytes(const gk_tokenizer *tokenizer, int32_t token, gk_buf *out) {
    const gk_vocab *vocab = tokenizer->vocab;
    if (token < 0 || token >= vocab->count || vocab->flags[token] & (GK_TOKEN_CONTROL | GK_TOKEN_END))
        return;
    if (!(vocab->flags[token] & GK_TOKEN_ADDED) || !gk_str_trim(vocab->tokens[token]).size)
        gk_token_bytes(tokenizer, token, false, out);
}

/* Points each token at its bytes, which lie in the same order. */
static void place_texts(gk_plain_tokens *plain, const char *bytes) {
    for (size_t i = 0; i < plain->count; bytes += plain->tokens[i++].text.size)
        plain->tokens[i].text.data = bytes;
}

static void sort_plain(const gk_tokenizer *tokenizer, gk_plain_tokens *plain) {
    gk_buf unsorted = {0};
    plain->tokens = GK_NEW(gk_sorted_token, tokenizer->vocab->count);
    plain->shared = GK_NEW(uint16_t, tokenizer->vocab->count + 1);
    for (int32_t token = 0; token < tokenizer->vocab->count; token++) {
        size_t start = unsorted.size;
        gk_plain_bytes(tokenizer, token, &unsorted);
        if (unsorted.size > start)
            plain->tokens[plain->count++] = (gk_sorted_token){{"", unsorted.size - start}, token};
    }
    place_texts(plain, unsorted.data);
    gk_sort_tokens(plain->tokens, plain->count);
    gk_str previous = {0};
    for (size_t i = 0; i < plain->count; previous = plain->tokens[i++].text) {
        gk_str text = plain->tokens[i].text;
        while (plain->shared[i] < previous.size && previous.data[plain->shared[i]] == text.data[plain->shared[i]])
            plain->shared[i]++;
        gk_buf_str(&plain->bytes, text);
    }
    place_texts(plain, plain->bytes.data);
    gk_buf_free(&unsorted);
}

const gk_plain_tokens *gk_tokenizer_plain(const gk_tokenizer *tokenizer) {
    gk_plain_tokens *plain = tokenizer->plain;
    pthread_mutex_lock(&plain->lock);
    if (!plain->tokens)
        sort_plain(tokenizer, plain);
    pthread_mutex_unlock(&plain->lock);
    return plain;
}
