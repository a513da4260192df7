/* Source to tokens, with Jinja2's control of white space under trim_blocks and lstrip_blocks. */
#include "text/jinja/syntax.h"

#include <ctype.h>
#include <errno.h>

typedef struct {
    gk_j_run *run;
    const char *start, *at, *end; /* the source, with a NUL after it */
    const char *counted;          /* run->line is the line of this place */
    gk_j_token **last;
} lexer;

static gk_j_text between(const char *from, const char *to) {
    return (gk_j_text){from, NULL, (size_t)(to - from)};
}

/* Adds the token that runs from `from` to the present place. */
static gk_j_token *emit(lexer *lx, gk_j_token_kind kind, const char *from, gk_j_value value) {
    for (; lx->counted < from; lx->counted++)
        lx->run->line += *lx->counted == '\n';
    gk_j_token *token = J_NEW(lx->run, gk_j_token);
    *token = (gk_j_token){kind, lx->run->line, gk_j_bytes(between(from, lx->at)), value, token};
    *lx->last = token;
    lx->last = &token->next;
    return token;
}

static bool skip(lexer *lx, const char *text) {
    bool found = strncmp(lx->at, text, strlen(text)) == 0;
    lx->at += found ? strlen(text) : 0;
    return found;
}

static void skip_space(lexer *lx) {
    lx->at = gk_j_strip(lx->run, between(lx->at, lx->end), NULL, J_LEFT).data;
}

/* Moves past "}}", "%}" or "#}", with its sign and the white space that it removes. */
static bool skip_close(lexer *lx, const char *close) {
    bool block = close[0] != '}';
    char sign = *lx->at == '-' || (block && *lx->at == '+') ? *lx->at : 0;
    if (strncmp(lx->at + (sign != 0), close, 2) != 0)
        return false;
    lx->at += sign ? 3 : 2;
    if (sign == '-')
        skip_space(lx);
    else if (block && !sign)
        skip(lx, "\n");
    return true;
}

/* Adds the text up to `tag`, less the white space that the tag removes, and moves past the tag's opening. */
static void text_before(lexer *lx, const char *tag) {
    gk_j_text text = between(lx->at, tag);
    char sign = tag < lx->end && (tag[2] == '-' || tag[2] == '+') ? tag[2] : 0;
    if (sign == '-') {
        text = gk_j_strip(lx->run, text, NULL, J_RIGHT);
    } else if (tag < lx->end && !sign && tag[1] != '{') {
        const char *line = tag;
        while (line > lx->at && line[-1] != '\n')
            line--;
        if ((line == lx->start || line[-1] == '\n') && gk_j_strip(lx->run, between(line, tag), NULL, J_LEFT).size == 0)
            text = between(lx->at, line);
    }
    lx->at = tag == lx->end ? tag : tag + (sign ? 3 : 2);
    if (text.size > 0)
        emit(lx, TOKEN_TEXT, text.data, gk_j_str(lx->run, text));
}

static int32_t read_digits(lexer *lx, int base, int most, bool exactly) {
    static const char digits[] = "0123456789abcdef";
    uint32_t code = 0;
    for (const char *digit; most > 0 && (digit = memchr(digits, tolower((unsigned char)*lx->at), base));
         most--, lx->at++)
        code = code * base + (uint32_t)(digit - digits);
    if ((exactly && most > 0) || code > 0x10ffff)
        gk_j_error(lx->run, "a string has a bad escape");
    return (int32_t)code;
}

/* After the backslash. */
static void read_escape(lexer *lx, gk_j_buf *out) {
    static const char letters[] = "\\'\"abfnrtv", meanings[] = "\\'\"\a\b\f\n\r\t\v";
    const char *letter = memchr(letters, *lx->at, sizeof letters - 1);
    int hex_digits = skip(lx, "x") ? 2 : skip(lx, "u") ? 4 : skip(lx, "U") ? 8 : 0;
    if (hex_digits) {
        gk_j_put_char(lx->run, out, read_digits(lx, 16, hex_digits, true), false);
    } else if (*lx->at >= '0' && *lx->at <= '7') {
        gk_j_put_char(lx->run, out, read_digits(lx, 8, 3, false), false);
    } else if (letter) {
        gk_j_put_char(lx->run, out, meanings[letter - letters], false);
        lx->at++;
    } else if (!skip(lx, "\n")) {
        gk_j_put(lx->run, out, "\\");
    }
}

/* Strings side by side are one. */
static gk_j_value read_string(lexer *lx) {
    gk_j_buf out = {0};
    for (; *lx->at == '"' || *lx->at == '\''; skip_space(lx)) {
        const char quote[] = {*lx->at++, 0};
        while (!skip(lx, quote)) {
            if (lx->at == lx->end)
                gk_j_error(lx->run, "a string has no end");
            if (*lx->at++ == '\\')
                read_escape(lx, &out);
            else
                gk_j_add(lx->run, &out, between(lx->at - 1, lx->at));
        }
    }
    return gk_j_str(lx->run, gk_j_plain(gk_j_bytes(gk_j_view(&out))));
}

static const char *past_digits(const char *at) {
    while (isdigit((unsigned char)*at) || (*at == '_' && isdigit((unsigned char)at[1])))
        at++;
    return at;
}

static gk_j_value read_number(lexer *lx) {
    const char *from = lx->at, *whole = past_digits(from), *end = whole;
    bool is_index = from[-1] == '.'; /* as in pair.0.1 */
    if (!is_index && end[0] == '.' && isdigit((unsigned char)end[1]))
        end = past_digits(end + 1);
    if (!is_index && (end[0] == 'e' || end[0] == 'E')) {
        const char *exponent = end + (end[1] == '+' || end[1] == '-' ? 2 : 1);
        end = isdigit((unsigned char)*exponent) ? past_digits(exponent) : end;
    }
    char *digits = gk_j_alloc(lx->run, (size_t)(end - from) + 1, 1);
    for (char *to = digits; lx->at < end; lx->at++)
        if (*lx->at != '_')
            *to++ = *lx->at;
    errno = 0;
    gk_j_value number = end == whole ? gk_j_int(strtoll(digits, NULL, 10)) : gk_j_float(strtod(digits, NULL));
    if (errno && end == whole)
        gk_j_fail(lx->run, GK_LIMIT, "an integer needs more than 64 bits");
    return number;
}

static bool in_name(char byte) {
    return (byte & 0x80) || byte == '_' || isalnum((unsigned char)byte);
}

/* Gives 1 for an opening bracket, -1 for a closing one, and otherwise 0. */
static int read_token(lexer *lx) {
    const char *from = lx->at;
    if (*from == '"' || *from == '\'') {
        emit(lx, TOKEN_CONSTANT, from, read_string(lx));
    } else if (isdigit((unsigned char)*from)) {
        emit(lx, TOKEN_CONSTANT, from, read_number(lx));
    } else if (in_name(*from)) {
        while (in_name(*lx->at))
            lx->at++;
        emit(lx, TOKEN_NAME, from, gk_j_str(lx->run, between(from, lx->at)));
    } else {
        bool doubled = (*from == '/' || *from == '*') && from[1] == *from;
        lx->at += doubled || (from[1] == '=' && gk_j_one_of(*from, "=!<>")) ? 2 : 1;
        emit(lx, TOKEN_SYMBOL, from, J_OF(J_NONE));
    }
    return gk_j_one_of(*from, "([{") ? 1 : gk_j_one_of(*from, ")]}") ? -1 : 0;
}

static void read_tag(lexer *lx, const char *tag) {
    bool prints = tag[1] == '{';
    emit(lx, prints ? TOKEN_OPEN_PRINT : TOKEN_OPEN_TAG, tag, J_OF(J_NONE));
    for (int brackets = 0;; brackets += read_token(lx)) {
        skip_space(lx);
        const char *from = lx->at;
        if (brackets <= 0 && skip_close(lx, prints ? "}}" : "%}")) {
            emit(lx, TOKEN_CLOSE, from, J_OF(J_NONE))->spelling.size = 2;
            return;
        }
        if (from == lx->end)
            gk_j_error(lx->run, "a tag has no end");
    }
}

static void read_comment(lexer *lx) {
    while (!skip_close(lx, "#}"))
        if (lx->at++ == lx->end)
            gk_j_error(lx->run, "a comment has no end");
}

/* Moves past the rest of a tag, if that is just `word`. */
static bool skip_tag(lexer *lx, const char *word) {
    lexer ahead = *lx;
    skip_space(&ahead);
    if (!skip(&ahead, word))
        return false;
    skip_space(&ahead);
    if (!skip_close(&ahead, "%}"))
        return false;
    *lx = ahead;
    return true;
}

static void read_raw(lexer *lx) {
    if (lx->at[-1] == '\n' && lx->at[-2] == '}' && lx->at[-4] != '-')
        lx->at--; /* trim_blocks passes over this one tag */
    for (const char *tag = lx->at; (tag = strstr(tag, "{%")); tag += 2) {
        lexer ahead = *lx;
        ahead.at = tag + (tag[2] == '-' || tag[2] == '+' ? 3 : 2);
        if (skip_tag(&ahead, "endraw")) {
            text_before(lx, tag);
            lx->at = ahead.at;
            return;
        }
    }
    gk_j_error(lx->run, "a raw block has no end");
}

/* A copy in which every line ends with LF, except the last. */
static gk_j_text normalize(gk_j_run *run, gk_str source) {
    char *copy = gk_j_alloc(run, source.size + 4, 1);
    size_t size = 0;
    for (size_t i = 0; i < source.size; i++)
        if (source.data[i] != '\n' || i == 0 || source.data[i - 1] != '\r')
            copy[size++] = source.data[i] == '\r' ? '\n' : source.data[i];
    if (size > 0 && copy[size - 1] == '\n')
        copy[--size] = 0;
    return (gk_j_text){copy, NULL, size};
}

const gk_j_token *gk_j_tokenize(gk_j_run *run, gk_str source) {
    gk_j_text text = normalize(run, source);
    gk_j_token *first = NULL;
    lexer lx = {run, text.data, text.data, text.data + text.size, text.data, &first};
    run->line = 1;
    while (lx.at < lx.end) {
        const char *tag = lx.at;
        while (tag < lx.end && !(tag[0] == '{' && gk_j_one_of(tag[1], "{%#")))
            tag++;
        text_before(&lx, tag);
        if (tag == lx.end)
            break;
        if (tag[1] == '#')
            read_comment(&lx);
        else if (tag[1] == '%' && skip_tag(&lx, "raw"))
            read_raw(&lx);
        else
            read_tag(&lx, tag);
    }
    emit(&lx, TOKEN_END_OF_FILE, lx.end, J_OF(J_NONE));
    return first;
}
