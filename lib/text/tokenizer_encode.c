/* Text to words: pick out the added tokens, normalise what lies between them, and split it. */
#include "base/size.h"
#include "text/tokenizer_parts.h"

#include <utf8proc.h>

enum { MAX_REMEMBERED = 1 << 16, MAX_MARK_RUN = 1024 };

/* A word that has been seen, and where its tokens are in the output. */
typedef struct {
    uint32_t start, size, first, count;
} remembered;

typedef struct {
    const gk_tokenizer *tokenizer;
    const gk_vocab *vocab;
    gk_tokens *out;
    size_t out_start;
    gk_buf text;    /* every stretch so far, normalised */
    gk_buf subject; /* the same for the patterns, which must not see a surrogate */
    gk_merger merger;
    remembered *words;
    size_t word_mask;
    pcre2_match_data *match;
    pcre2_match_context *limits;
    gk_error *err;
} encoder;

static void encode_word(encoder *self, size_t start, size_t end) {
    gk_str word = {self->text.data + start, end - start};
    remembered *seen = &self->words[gk_lexicon_hash(&self->tokenizer->tokens, word) & self->word_mask];
    gk_tokens *out = self->out;
    if (gk_str_equal(word, (gk_str){self->text.data + seen->start, seen->size})) {
        for (size_t i = 0; i < seen->count; i++)
            GK_PUSH(out, out->items[self->out_start + seen->first + i]);
        return;
    }
    size_t first = out->count;
    gk_merge_word(self->tokenizer, &self->merger, word, out);
    *seen = (remembered){start, word.size, first - self->out_start, out->count - first};
}

/* These vocabularies take whole lines as words. Cutting where no token can span changes nothing but the speed. */
static void encode_phrase(encoder *self, size_t start, size_t end) {
    const char *text = self->text.data;
    for (size_t at = start; at < end; at += gk_character_size((gk_str){text + at, end - at})) {
        if (at > start && end - at >= GK_METASPACE_SIZE && memcmp(text + at, GK_METASPACE, GK_METASPACE_SIZE) == 0 &&
            !self->tokenizer->joins_space[(uint8_t)text[at - 1]]) {
            encode_word(self, start, at);
            start = at;
        }
    }
    encode_word(self, start, end);
}

static bool split(encoder *self, size_t step, size_t start, size_t end) {
    const gk_vocab *vocab = self->vocab;
    if (start == end)
        return true;
    if (step == vocab->split_count) {
        (vocab->spelling == GK_SPELL_METASPACE && !vocab->whole_words ? encode_phrase : encode_word)(self, start, end);
        return true;
    }
    for (size_t at = start; at < end;) {
        int status = pcre2_match(self->tokenizer->splits[step], (PCRE2_SPTR)self->subject.data + start, end - start,
                                 at - start, PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY_ATSTART, self->match, self->limits);
        const PCRE2_SIZE *found = pcre2_get_ovector_pointer(self->match);
        size_t from = status >= 0 ? start + found[0] : end, to = status >= 0 ? start + found[1] : end;
        if (status < PCRE2_ERROR_NOMATCH || from < at || to < from || to == at)
            return gk_fail(self->err, GK_LIMIT, "break up the longest run of like characters in the text",
                           "the model's pre-tokenizer needs too many steps for this text");
        if ((!vocab->splits[step].only_matches && !split(self, step + 1, at, from)) || !split(self, step + 1, from, to))
            return false;
        at = to;
    }
    return true;
}

static bool is_surrogate(const char *at, const char *end) {
    const uint8_t *byte = (const uint8_t *)at;
    return end - at >= 3 && byte[0] == 0xed && (byte[1] & 0xe0) == 0xa0 && (byte[2] & 0xc0) == 0x80;
}

/* As llama.cpp reads UTF-8: each bad byte becomes U+FFFD, but an encoded surrogate passes. */
static void add_repaired(gk_buf *out, gk_str text) {
    const char *done = text.data, *end = text.data + text.size;
    for (const char *at = done; (at = memchr(at, 0xed, end - at)); at++) {
        if (!is_surrogate(at, end))
            continue;
        gk_buf_utf8(out, (gk_str){done, at - done});
        gk_buf_add(out, at, 3);
        done = at + 3;
    }
    gk_buf_utf8(out, (gk_str){done, end - done});
}

/* Sorting a run of combining marks takes quadratic time. */
static bool has_long_mark_run(gk_str text) {
    utf8proc_int32_t code, first[4];
    for (size_t at = 0, run = 0; at < text.size;) {
        at += utf8proc_iterate((const uint8_t *)text.data + at, text.size - at, &code);
        bool mark = code >= 0x300 && utf8proc_decompose_char(code, first, 4, UTF8PROC_DECOMPOSE, NULL) > 0 &&
                    utf8proc_get_property(first[0])->combining_class;
        run = mark ? run + 1 : 0;
        if (run > MAX_MARK_RUN)
            return true;
    }
    return false;
}

static bool add_composed(gk_buf *out, gk_str text, gk_error *err) {
    gk_buf valid = {0};
    gk_buf_utf8(&valid, text);
    uint8_t *composed = NULL;
    utf8proc_ssize_t size =
        has_long_mark_run(gk_buf_view(&valid))
            ? -1
            : utf8proc_map((const uint8_t *)valid.data, valid.size, &composed, UTF8PROC_STABLE | UTF8PROC_COMPOSE);
    if (size >= 0)
        gk_buf_add(out, composed, size);
    free(composed);
    gk_buf_free(&valid);
    return size >= 0 ||
           gk_fail(err, GK_LIMIT, "remove them", "the text has more than %d combining marks in a row", MAX_MARK_RUN);
}

static void add_spaced(encoder *self, gk_str text, bool at_start) {
    const gk_vocab *vocab = self->vocab;
    bool metaspace = vocab->spelling == GK_SPELL_METASPACE;
    bool missing = text.data[0] != ' ' && !(metaspace && gk_str_starts(text, GK_METASPACE));
    if (vocab->prefix == GK_PREFIX_EACH || (vocab->prefix == GK_PREFIX_EACH_IF_MISSING && missing) ||
        (vocab->prefix == GK_PREFIX_FIRST_IF_MISSING && missing && at_start))
        gk_buf_text(&self->text, metaspace ? GK_METASPACE : " ");
    for (const char *space; metaspace && (space = memchr(text.data, ' ', text.size));) {
        gk_buf_add(&self->text, text.data, space - text.data);
        gk_buf_text(&self->text, GK_METASPACE);
        text = (gk_str){space + 1, text.size - (space + 1 - text.data)};
    }
    gk_buf_str(&self->text, text);
}

/* A private-use character is as long as a surrogate, and falls in the same classes. */
static void extend_subject(encoder *self, size_t start) {
    gk_buf_add(&self->subject, self->text.data + start, self->text.size - start);
    char *end = self->subject.data + self->subject.size;
    for (char *at = self->subject.data + start; (at = memchr(at, 0xed, end - at)); at++)
        if (is_surrogate(at, end))
            *at = '\xee';
}

/* The text between two added tokens. */
static bool encode_stretch(encoder *self, gk_str text, bool at_start) {
    if (!text.size)
        return true;
    gk_buf clean = {0};
    if (self->vocab->compose && !add_composed(&clean, text, self->err))
        return false;
    if (!self->vocab->compose && !self->vocab->scores) /* SentencePiece keeps bad bytes, as byte tokens */
        add_repaired(&clean, text);
    size_t start = self->text.size;
    add_spaced(self, clean.size ? gk_buf_view(&clean) : text, at_start);
    gk_buf_free(&clean);
    if (self->vocab->split_count)
        extend_subject(self, start);
    return split(self, 0, start, self->text.size);
}

/* The longest added token that starts `text`, or NULL. A control token must lie within its first `trusted` bytes. */
static const gk_sorted_token *longest_added(const gk_tokenizer *tokenizer, gk_str text, size_t trusted) {
    const gk_sorted_token *tokens = tokenizer->added.items, *best = NULL;
    gk_token_range range = {0, tokenizer->added.count};
    for (size_t depth = 0; depth < text.size && range.low < range.high; depth++) {
        range = gk_narrow_tokens(tokens, range, depth, text.data[depth]);
        if (range.low == range.high || tokens[range.low].text.size > depth + 1)
            continue;
        if (depth < trusted || !(tokenizer->vocab->flags[tokens[range.low].token] & GK_TOKEN_CONTROL))
            best = &tokens[range.low];
    }
    return best;
}

/* The length of the white space character that starts `text`, or 0. */
static size_t space_size(const gk_vocab *vocab, gk_str text) {
    utf8proc_int32_t code = -1;
    utf8proc_ssize_t size = utf8proc_iterate((const uint8_t *)text.data, text.size, &code);
    if (size <= 0 || (code > ' ' && vocab->scores)) /* GGUF's SentencePiece strips only ASCII */
        return 0;
    utf8proc_category_t category = utf8proc_category(code);
    bool separator = category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP;
    return separator || code == 0x85 || (code >= '\t' && code <= '\r') ? size : 0;
}

static gk_str without_trailing_space(const gk_vocab *vocab, gk_str text) {
    for (size_t back = 1; back <= 3 && back <= text.size; back++) {
        if (space_size(vocab, (gk_str){text.data + text.size - back, back}) == back) {
            text.size -= back;
            back = 0;
        }
    }
    return text;
}

/* `user` is in the order of its starts. */
static bool encode_text(encoder *self, gk_str text, const gk_span *user, size_t user_count) {
    size_t done = 0, next_span = 0;
    for (size_t at = 0; at < text.size; at++) {
        if (!self->tokenizer->starts_added[(uint8_t)text.data[at]])
            continue;
        while (next_span < user_count && user[next_span].end <= at)
            next_span++;
        size_t trusted = next_span == user_count ? SIZE_MAX : GK_MAX(user[next_span].start, at) - at;
        const gk_sorted_token *added =
            longest_added(self->tokenizer, (gk_str){text.data + at, text.size - at}, trusted);
        if (!added)
            continue;
        uint8_t flags = self->vocab->flags[added->token];
        gk_str before = {text.data + done, at - done};
        if (!encode_stretch(self, flags & GK_TOKEN_LSTRIP ? without_trailing_space(self->vocab, before) : before,
                            done == 0))
            return false;
        GK_PUSH(self->out, added->token);
        done = at + added->text.size;
        for (size_t size = flags & GK_TOKEN_RSTRIP; size; done += size)
            size = space_size(self->vocab, (gk_str){text.data + done, text.size - done});
        at = done - 1;
    }
    return !text.size || encode_stretch(self, (gk_str){text.data + done, text.size - done}, done == 0);
}

static int compare_spans(const void *left, const void *right) {
    const gk_span *a = left, *b = right;
    return (a->start > b->start) - (a->start < b->start);
}

bool gk_tokenize(const gk_tokenizer *tokenizer, gk_str text, const gk_span *user, size_t user_count, gk_tokens *out,
                 gk_error *err) {
    if (text.size > GK_MAX_TEXT_BYTES)
        return gk_fail(err, GK_LIMIT, "shorten it, or tokenize it in parts", "the text is larger than the limit of %s",
                       gk_size_label(GK_MAX_TEXT_BYTES).text);
    gk_span *spans = GK_NEW(gk_span, user_count + 1);
    for (size_t i = 0; i < user_count; i++)
        spans[i] = user[i];
    qsort(spans, user_count, sizeof *spans, compare_spans);
    size_t slots = 16;
    while (slots < text.size / 8 && slots < MAX_REMEMBERED)
        slots *= 2;
    encoder self = {.tokenizer = tokenizer,
                    .vocab = tokenizer->vocab,
                    .out = out,
                    .out_start = out->count,
                    .words = GK_NEW(remembered, slots),
                    .word_mask = slots - 1,
                    .match = pcre2_match_data_create(1, NULL),
                    .limits = pcre2_match_context_create(NULL),
                    .err = err};
    if (self.limits) /* enough to pass over the whole text several times */
        pcre2_set_match_limit(self.limits, 100000 + 16 * text.size);
    bool ok = self.match ? encode_text(&self, text, spans, user_count) : gk_fail_errno(err, "tokenizing");
    if (!ok)
        out->count = self.out_start;
    pcre2_match_context_free(self.limits);
    pcre2_match_data_free(self.match);
    gk_merger_free(&self.merger);
    gk_buf_free(&self.text);
    gk_buf_free(&self.subject);
    free(self.words);
    free(spans);
    return ok;
}
