/* One word to tokens: join the best pair of neighbours until none is left. BPE, SentencePiece and tiktoken differ
 * only in what "best" means. */
#include "text/tokenizer_parts.h"

#define NO_PAIR UINT64_MAX
#define NO_SYMBOL UINT32_MAX

enum { WINDOW = 2048, MARGIN = 128 }; /* bytes; what follows a window may still change its margin */

/* Symbols are numbered by their first character. One more, an empty one, closes the word. */
typedef struct gk_symbol {
    uint32_t start, previous, next;
} symbol;

typedef struct {
    const gk_tokenizer *tokenizer;
    gk_merger *merger;
    const char *text;
    symbol *symbols;
    size_t count;
    /* A tournament: leaf `count + i` is the rank of symbol i and the next, above i; a parent is its lesser child. */
    uint64_t *tree;
} word_state;

static gk_str symbol_text(const word_state *word, uint32_t at) {
    const symbol *self = &word->symbols[at];
    return (gk_str){word->text + self->start, word->symbols[self->next].start - self->start};
}

/* Orders scores as unsigned numbers, the highest first. */
static uint32_t score_rank(float score) {
    uint32_t bits;
    score += 0.0F; /* -0 is 0 */
    memcpy(&bits, &score, sizeof bits);
    return bits >> 31 ? bits : ~bits & INT32_MAX;
}

static int32_t find_merge(const word_state *word, gk_str left, gk_str right) {
    gk_buf *pair = &word->merger->pair;
    size_t size = left.size + 1 + right.size;
    if (size > pair->capacity)
        pair->data = gk_grow(pair->data, &pair->capacity, size, 1);
    memcpy(pair->data, left.data, left.size);
    pair->data[left.size] = ' ';
    memcpy(pair->data + left.size + 1, right.data, right.size);
    return gk_lexicon_find(&word->tokenizer->merges, (gk_str){pair->data, size});
}

static uint64_t pair_key(const word_state *word, uint32_t at) {
    const gk_vocab *vocab = word->tokenizer->vocab;
    if (word->symbols[at].next == word->count)
        return NO_PAIR;
    gk_str left = symbol_text(word, at), right = symbol_text(word, word->symbols[at].next);
    int32_t found = vocab->merges
                        ? find_merge(word, left, right)
                        : gk_lexicon_find(&word->tokenizer->tokens, (gk_str){left.data, left.size + right.size});
    if (found == GK_NO_TOKEN)
        return NO_PAIR;
    return (uint64_t)(vocab->scores ? score_rank(vocab->scores[found]) : (uint32_t)found) << 32 | at;
}

static void set_key(const word_state *word, uint32_t at, uint64_t key) {
    for (size_t node = word->count + at; node && word->tree[node] != key; node /= 2) {
        word->tree[node] = key;
        key = GK_MIN(key, word->tree[node ^ 1]);
    }
}

static void join_pairs(const word_state *word) {
    uint64_t *tree = word->tree;
    tree[0] = NO_PAIR;
    for (uint32_t i = 0; i < word->count; i++)
        tree[word->count + i] = pair_key(word, i);
    for (size_t node = word->count - 1; node > 0; node--)
        tree[node] = GK_MIN(tree[2 * node], tree[2 * node + 1]);
    while (tree[1] != NO_PAIR) {
        uint32_t at = (uint32_t)tree[1];
        symbol *left = &word->symbols[at];
        set_key(word, left->next, NO_PAIR);
        left->next = word->symbols[left->next].next;
        word->symbols[left->next].previous = at;
        if (left->previous != NO_SYMBOL)
            set_key(word, left->previous, pair_key(word, left->previous));
        set_key(word, at, pair_key(word, at));
    }
}

/* Text must never become a control token by being joined into one. */
static int32_t find_plain(const gk_tokenizer *tokenizer, gk_str text) {
    int32_t token = gk_lexicon_find(&tokenizer->tokens, text);
    return token != GK_NO_TOKEN && tokenizer->vocab->flags[token] & GK_TOKEN_CONTROL ? GK_NO_TOKEN : token;
}

static bool has_byte_tokens(const gk_tokenizer *tokenizer, gk_str text) {
    for (size_t i = 0; i < text.size; i++)
        if (tokenizer->byte_tokens[(uint8_t)text.data[i]] == GK_NO_TOKEN)
            return false;
    return true;
}

static size_t unit_size(const gk_vocab *vocab, gk_str text) {
    return vocab->spelling == GK_SPELL_RAW ? 1 : gk_character_size(text);
}

/* For a symbol that is no token: a character at a time. `first` is where the word's tokens start. */
static void emit_characters(const gk_tokenizer *tokenizer, gk_str text, size_t first, gk_tokens *out) {
    const gk_vocab *vocab = tokenizer->vocab;
    for (gk_str unit; text.size; text = (gk_str){text.data + unit.size, text.size - unit.size}) {
        unit = (gk_str){text.data, unit_size(vocab, text)};
        int32_t token = find_plain(tokenizer, unit);
        bool fused =
            vocab->missing == GK_MISSING_FUSE && out->count > first && out->items[out->count - 1] == vocab->unknown;
        if (token != GK_NO_TOKEN)
            GK_PUSH(out, token);
        else if (has_byte_tokens(tokenizer, unit))
            for (size_t i = 0; i < unit.size; i++)
                GK_PUSH(out, tokenizer->byte_tokens[(uint8_t)unit.data[i]]);
        else if (vocab->missing >= GK_MISSING_UNKNOWN && vocab->unknown != GK_NO_TOKEN && !fused)
            GK_PUSH(out, vocab->unknown);
    }
}

static gk_str spell_bytes(const gk_tokenizer *tokenizer, gk_buf *spelled, gk_str word) {
    char *to = spelled->data = gk_grow(spelled->data, &spelled->capacity, 2 * word.size, 1);
    for (size_t i = 0; i < word.size; i++) {
        unsigned code = tokenizer->byte_to_code[(uint8_t)word.data[i]];
        if (code >= 0x80)
            *to++ = (char)(0xc0 | code >> 6);
        *to++ = (char)(code >= 0x80 ? 0x80 | (code & 0x3f) : code);
    }
    return (gk_str){spelled->data, to - spelled->data};
}

/* Without its characters that have no token, so that their neighbours can join. */
static gk_str drop_missing(const gk_tokenizer *tokenizer, gk_buf *kept, gk_str word) {
    char *to = kept->data = gk_grow(kept->data, &kept->capacity, word.size, 1); /* `word` may be there already */
    for (gk_str unit; word.size; word = (gk_str){word.data + unit.size, word.size - unit.size}) {
        unit = (gk_str){word.data, gk_character_size(word)};
        if (has_byte_tokens(tokenizer, unit) || gk_lexicon_find(&tokenizer->tokens, unit) != GK_NO_TOKEN)
            to = (char *)memmove(to, unit.data, unit.size) + unit.size;
    }
    return (gk_str){kept->data, to - kept->data};
}

static word_state start_word(const gk_tokenizer *tokenizer, gk_merger *merger, gk_str text) {
    symbol *symbols = merger->symbols =
        gk_grow(merger->symbols, &merger->symbol_capacity, text.size + 1, sizeof *symbols);
    uint32_t count = 0;
    for (size_t at = 0; at < text.size; at += unit_size(tokenizer->vocab, (gk_str){text.data + at, text.size - at})) {
        symbols[count] = (symbol){at, count - 1, count + 1};
        count++;
    }
    symbols[count] = (symbol){text.size, count - 1, NO_SYMBOL};
    merger->tree = gk_grow(merger->tree, &merger->tree_capacity, 2 * (size_t)count, sizeof *merger->tree);
    return (word_state){tokenizer, merger, text.data, symbols, count, merger->tree};
}

/* A long word goes a window at a time, which keeps the time linear and the work in the cache. Each window starts on
 * the last symbol that was kept. If that comes out whole again, then every two neighbours have stayed apart in some
 * window, and so would in the whole word. False if it does not. */
static bool merge_in_windows(const gk_tokenizer *tokenizer, gk_merger *merger, gk_str text, size_t window,
                             gk_tokens *out) {
    size_t first = out->count;
    for (gk_str kept = {text.data, 0};;) {
        size_t left = text.data + text.size - kept.data, settled = left <= window ? left : window - MARGIN;
        word_state word = start_word(tokenizer, merger, (gk_str){kept.data, GK_MIN(left, window)});
        join_pairs(&word);
        uint32_t at = kept.size ? word.symbols[0].next : 0;
        if (word.symbols[at].start != kept.size || word.symbols[word.symbols[at].next].start > settled)
            return false;
        for (; at < word.count && word.symbols[word.symbols[at].next].start <= settled; at = word.symbols[at].next) {
            kept = symbol_text(&word, at);
            int32_t token = find_plain(tokenizer, kept);
            if (token != GK_NO_TOKEN)
                GK_PUSH(out, token);
            else
                emit_characters(tokenizer, kept, first, out);
        }
        if (left <= window)
            return true;
    }
}

void gk_merge_word(const gk_tokenizer *tokenizer, gk_merger *merger, gk_str text, gk_tokens *out) {
    const gk_vocab *vocab = tokenizer->vocab;
    if (vocab->spelling == GK_SPELL_BYTE_LEVEL)
        text = spell_bytes(tokenizer, &merger->spelled, text);
    bool whole = vocab->whole_words || (vocab->whole_newlines && text.data[0] == '\n');
    int32_t token = whole ? find_plain(tokenizer, text) : GK_NO_TOKEN;
    if (token != GK_NO_TOKEN) {
        GK_PUSH(out, token);
        return;
    }
    if (vocab->missing == GK_MISSING_DROP_FIRST)
        text = drop_missing(tokenizer, &merger->spelled, text);
    size_t first = out->count;
    if (text.size && !merge_in_windows(tokenizer, merger, text, WINDOW, out)) {
        out->count = first;
        merge_in_windows(tokenizer, merger, text, text.size, out);
    }
}

void gk_merger_free(gk_merger *merger) {
    gk_buf_free(&merger->spelled);
    gk_buf_free(&merger->pair);
    free(merger->symbols);
    free(merger->tree);
}
