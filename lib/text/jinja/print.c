/* Values as text: Python's str, repr and json.dumps. */
#include "text/jinja/builtin.h"

#include <inttypes.h>
#include <math.h>
#include <utf8proc.h>

/* The fewest digits that read back as the same number. */
static void print_real(gk_j_run *run, gk_j_buf *out, double real, bool json) {
    if (!isfinite(real)) {
        gk_j_put(run, out, real < 0 ? "-" : "");
        gk_j_put(run, out, isnan(real) ? (json ? "NaN" : "nan") : (json ? "Infinity" : "inf"));
        return;
    }
    char text[48];
    int decimals = -1;
    do {
        gk_j_spend(run, 32);
        snprintf(text, sizeof text, "%.*e", ++decimals, real);
    } while (decimals < 16 && strtod(text, NULL) != real);
    int exponent = (int)strtol(strchr(text, 'e') + 1, NULL, 10);
    if (exponent >= -4 && exponent < 16)
        snprintf(text, sizeof text, "%.*f", GK_MAX(decimals - exponent, 1), real);
    gk_j_put(run, out, text);
}

static bool is_printable(int32_t code) {
    return code == ' ' ||
           (utf8proc_category(code) != UTF8PROC_CATEGORY_CN && utf8proc_category(code) < UTF8PROC_CATEGORY_ZS);
}

/* Writes the escape for `code`, if it needs one. A NULL `json` means Python's repr. */
static bool escape_char(char escape[static 16], int32_t code, char quote, const gk_j_json_style *json) {
    static const char controls[] = "\\\n\r\t\b\f", letters[] = "\\nrtbf";
    const char *control = code < 0x80 ? memchr(controls, code, json ? 6 : 4) : NULL;
    unsigned bits = (unsigned)code;
    if (control || code == quote)
        snprintf(escape, 16, "\\%c", control ? letters[control - controls] : quote);
    else if (json ? code >= ' ' && (code < 0x7f || !json->ascii) : is_printable(code))
        return false;
    else if (code > 0xffff && json)
        snprintf(escape, 16, "\\u%04x\\u%04x", 0xd800 + (((bits - 0x10000) >> 10) & 0x3ff), 0xdc00 + (bits & 0x3ff));
    else if (code > 0xffff)
        snprintf(escape, 16, "\\U%08x", bits);
    else
        snprintf(escape, 16, json || code > 0xff ? "\\u%04x" : "\\x%02x", bits);
    return true;
}

static void print_quoted(gk_j_run *run, gk_j_buf *out, gk_j_text text, const gk_j_json_style *json) {
    bool doubled = json || (memchr(text.data, '\'', text.size) && !memchr(text.data, '"', text.size));
    const char *quote = doubled ? "\"" : "'";
    size_t copied = 0;
    gk_j_put(run, out, quote);
    for (size_t at = 0, start = 0; at < text.size; start = at) {
        char escape[16];
        if (!escape_char(escape, gk_j_next_char(text, &at), *quote, json))
            continue;
        gk_j_add(run, out, gk_j_cut(text, copied, start));
        gk_j_add_as(run, out, gk_str_of(escape), gk_j_marked(text, start));
        copied = at;
    }
    gk_j_add(run, out, gk_j_cut(text, copied, text.size));
    gk_j_put(run, out, quote);
}

static void print_items(gk_j_run *run, gk_j_buf *out, gk_j_value value, const char *open, const char *close) {
    gk_j_enter(run);
    gk_j_put(run, out, open);
    for (size_t i = 0; i < value.list->count; i++) {
        gk_j_put(run, out, i == 0 ? "" : value.type == J_DICT && i % 2 ? ": " : ", ");
        gk_j_print_repr(run, out, value.list->items[i]);
    }
    gk_j_put(run, out, close);
    gk_j_leave(run);
}

void gk_j_print_repr(gk_j_run *run, gk_j_buf *out, gk_j_value value) {
    char digits[24];
    switch (value.type) {
    case J_UNDEFINED: gk_j_put(run, out, "Undefined"); break;
    case J_NONE: gk_j_put(run, out, "None"); break;
    case J_BOOL: gk_j_put(run, out, value.integer ? "True" : "False"); break;
    case J_INT:
        snprintf(digits, sizeof digits, "%" PRId64, value.integer);
        gk_j_put(run, out, digits);
        break;
    case J_FLOAT: print_real(run, out, value.real, false); break;
    case J_STRING: print_quoted(run, out, value.string->text, NULL); break;
    case J_LIST: print_items(run, out, value, "[", "]"); break;
    case J_TUPLE: print_items(run, out, value, "(", value.list->count == 1 ? ",)" : ")"); break;
    case J_DICT: print_items(run, out, value, "{", "}"); break;
    default: gk_j_put(run, out, "<object>"); /* Python prints an address for most of these */
    }
}

void gk_j_print(gk_j_run *run, gk_j_buf *out, gk_j_value value) {
    if (value.type == J_STRING)
        gk_j_add(run, out, value.string->text);
    else if (value.type != J_UNDEFINED)
        gk_j_print_repr(run, out, value);
}

gk_j_text gk_j_to_text(gk_j_run *run, gk_j_value value) {
    if (value.type == J_STRING)
        return value.string->text;
    gk_j_buf out = {0};
    gk_j_print(run, &out, value);
    return gk_j_view(&out);
}

gk_j_value gk_j_escape(gk_j_run *run, gk_j_value value) {
    static const char special[] = "&<>'\"";
    static const char *const entities[] = {"&amp;", "&lt;", "&gt;", "&#39;", "&#34;"};
    if (value.safe)
        return value;
    gk_j_text text = gk_j_to_text(run, value);
    gk_j_buf out = {0};
    for (size_t i = 0; i < text.size; i++) {
        const char *found = memchr(special, text.data[i], GK_COUNT(entities));
        gk_j_add_as(run, &out, found ? gk_str_of(entities[found - special]) : (gk_str){text.data + i, 1},
                    gk_j_marked(text, i));
    }
    gk_j_value escaped = gk_j_str(run, gk_j_view(&out));
    escaped.safe = true;
    return escaped;
}

static void print_json(gk_j_run *run, gk_j_buf *out, gk_j_value value, const gk_j_json_style *style, int level);

static void break_line(gk_j_run *run, gk_j_buf *out, const gk_j_json_style *style, int level) {
    if (!style->indented)
        return;
    gk_j_put(run, out, "\n");
    while (level-- > 0)
        gk_j_add(run, out, style->indent);
}

static void print_json_member(gk_j_run *run, gk_j_buf *out, const gk_j_value *pair, const gk_j_json_style *style,
                              int level) {
    if (pair[0].type != J_STRING && pair[0].type != J_NONE && !gk_j_is_number(pair[0]))
        gk_j_wrong_type(run, pair[0], "a key for JSON");
    const char *quote = pair[0].type == J_STRING ? "" : "\"";
    gk_j_put(run, out, quote);
    print_json(run, out, pair[0], style, level);
    gk_j_put(run, out, quote);
    gk_j_add(run, out, style->colon);
    print_json(run, out, pair[1], style, level);
}

static void print_json_items(gk_j_run *run, gk_j_buf *out, gk_j_value value, const gk_j_json_style *style, int level) {
    bool object = value.type == J_DICT;
    gk_j_list items = object ? *gk_j_pairs(run, J_LIST, value.list).list : *value.list;
    if (object && style->sorted)
        items = *gk_j_sort(run, items, gk_j_iterate(run, value), false).list;
    gk_j_enter(run);
    gk_j_put(run, out, object ? "{" : "[");
    for (size_t i = 0; i < items.count; i++) {
        if (i > 0)
            gk_j_add(run, out, style->comma);
        break_line(run, out, style, level + 1);
        if (object)
            print_json_member(run, out, items.items[i].list->items, style, level + 1);
        else
            print_json(run, out, items.items[i], style, level + 1);
    }
    if (items.count > 0)
        break_line(run, out, style, level);
    gk_j_put(run, out, object ? "}" : "]");
    gk_j_leave(run);
}

static void print_json(gk_j_run *run, gk_j_buf *out, gk_j_value value, const gk_j_json_style *style, int level) {
    switch (value.type) {
    case J_NONE: gk_j_put(run, out, "null"); break;
    case J_BOOL: gk_j_put(run, out, value.integer ? "true" : "false"); break;
    case J_INT: gk_j_print(run, out, value); break;
    case J_FLOAT: print_real(run, out, value.real, true); break;
    case J_STRING: print_quoted(run, out, value.string->text, style); break;
    case J_LIST:
    case J_TUPLE:
    case J_DICT: print_json_items(run, out, value, style, level); break;
    default: gk_j_wrong_type(run, value, "something that JSON can hold");
    }
}

void gk_j_print_json(gk_j_run *run, gk_j_buf *out, gk_j_value value, const gk_j_json_style *style) {
    print_json(run, out, value, style, 0);
}
