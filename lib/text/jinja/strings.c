/* The methods and filters of strings. Each keeps the marks of the text that it passes on. */
#include "text/jinja/builtin.h"

#include <utf8proc.h>

static gk_j_text subject(gk_j_run *run, const gk_j_call *call) {
    return gk_j_to_text(run, call->self);
}

static gk_j_value derived(gk_j_run *run, const gk_j_call *call, gk_j_text text) {
    gk_j_value result = gk_j_str(run, text);
    result.safe = call->self.safe;
    return result;
}

static gk_j_value strip(gk_j_run *run, const gk_j_call *call) {
    gk_j_text set = gk_j_given(call->arg[0]) ? gk_j_need_text(run, call->arg[0]) : (gk_j_text){0};
    return derived(run, call, gk_j_strip(run, subject(run, call), set.data ? &set : NULL, call->variant));
}

enum { LOWER, UPPER, CAPITALIZE, TITLE_METHOD, TITLE_FILTER };

static bool starts_word_after(int32_t code, int style) {
    if (style == TITLE_FILTER)
        return gk_j_is_space(code) || (code < 0x80 && gk_j_one_of(code, "-({[<"));
    utf8proc_category_t category = utf8proc_category(code);
    return style == TITLE_METHOD && (category < UTF8PROC_CATEGORY_LU || category > UTF8PROC_CATEGORY_LT);
}

static gk_j_text change_case(gk_j_run *run, gk_j_text text, int style) {
    gk_j_buf out = {0};
    bool upper = style != LOWER;
    gk_j_spend(run, text.size);
    for (size_t at = 0; at < text.size;) {
        bool marked = gk_j_marked(text, at);
        int32_t code = gk_j_next_char(text, &at);
        if (upper && code == 0xdf) /* the sharp s, the one common letter whose capital is two */
            gk_j_add_as(run, &out, gk_str_of(style == UPPER || style == TITLE_FILTER ? "SS" : "Ss"), marked);
        else
            gk_j_put_char(run, &out, upper ? utf8proc_toupper(code) : utf8proc_tolower(code), marked);
        upper = style == UPPER || starts_word_after(code, style);
    }
    return gk_j_view(&out);
}

static gk_j_value recase(gk_j_run *run, const gk_j_call *call) {
    return derived(run, call, change_case(run, subject(run, call), call->variant));
}

gk_j_value gk_j_lower(gk_j_run *run, gk_j_text text) {
    return gk_j_str(run, change_case(run, text, LOWER));
}

static bool has_affix(gk_j_run *run, gk_j_text text, gk_j_text affix, int side) {
    gk_j_spend(run, 1 + affix.size / 128);
    return affix.size <= text.size &&
           memcmp(text.data + (side == J_LEFT ? 0 : text.size - affix.size), affix.data, affix.size) == 0;
}

static gk_j_value test_affix(gk_j_run *run, const gk_j_call *call) {
    gk_j_value affixes = call->arg[0];
    gk_j_list choices = affixes.type == J_TUPLE ? *affixes.list : (gk_j_list){.items = &affixes, .count = 1};
    for (size_t i = 0; i < choices.count; i++)
        if (has_affix(run, subject(run, call), gk_j_need_text(run, choices.items[i]), call->variant))
            return gk_j_bool(true);
    return gk_j_bool(false);
}

static gk_j_value remove_affix(gk_j_run *run, const gk_j_call *call) {
    gk_j_text text = subject(run, call), affix = gk_j_need_text(run, call->arg[0]);
    if (!has_affix(run, text, affix, call->variant))
        return call->self;
    size_t from = call->variant == J_LEFT ? affix.size : 0;
    return derived(run, call, gk_j_cut(text, from, from + text.size - affix.size));
}

/* The first or last place of `part`, or SIZE_MAX. */
static size_t find_from(gk_j_run *run, gk_j_text text, gk_j_text part, int side) {
    if (side == J_LEFT)
        return gk_j_find(run, text, part, 0);
    for (; text.size >= part.size; text.size--) {
        if (has_affix(run, text, part, J_RIGHT))
            return text.size - part.size;
    }
    return SIZE_MAX;
}

/* Where the first or last white space starts, or SIZE_MAX. */
static size_t find_space(gk_j_run *run, gk_j_text text, int side, size_t *end) {
    for (size_t at = side == J_LEFT ? 0 : text.size; side == J_LEFT ? at < text.size : at > 0;) {
        size_t start = side == J_LEFT ? at : gk_j_char_before(text, at);
        *end = start;
        gk_j_spend(run, 1);
        if (gk_j_is_space(gk_j_next_char(text, end)))
            return start;
        at = side == J_LEFT ? *end : start;
    }
    return SIZE_MAX;
}

/* A NULL `separator` is any run of white space. A negative `limit` is none. */
static gk_j_list split_text(gk_j_run *run, gk_j_text rest, const gk_j_text *separator, int64_t limit, int side) {
    gk_j_list parts = {0};
    if (separator && separator->size == 0)
        gk_j_error(run, "the separator is empty");
    for (;;) {
        if (!separator && (rest = gk_j_strip(run, rest, NULL, side)).size == 0)
            return parts;
        size_t start = SIZE_MAX, end = 0;
        if ((int64_t)parts.count != limit)
            start = separator ? find_from(run, rest, *separator, side) : find_space(run, rest, side, &end);
        if (start == SIZE_MAX)
            break;
        gk_j_text before = gk_j_cut(rest, 0, start),
                  after = gk_j_cut(rest, separator ? start + separator->size : end, rest.size);
        gk_j_push(run, &parts, gk_j_str(run, side == J_LEFT ? before : after));
        rest = side == J_LEFT ? after : before;
    }
    gk_j_push(run, &parts, gk_j_str(run, rest));
    return parts;
}

static gk_j_value split(gk_j_run *run, const gk_j_call *call) {
    gk_j_text separator = gk_j_given(call->arg[0]) ? gk_j_need_text(run, call->arg[0]) : (gk_j_text){0};
    gk_j_list parts = split_text(run, subject(run, call), separator.data ? &separator : NULL,
                                 gk_j_int_or(run, call->arg[1], -1), call->variant);
    gk_j_value list = gk_j_share(run, J_LIST, parts, 0, parts.count);
    return call->variant == J_LEFT ? list : gk_j_slice(run, list, J_OF(J_NONE), J_OF(J_NONE), gk_j_int(-1));
}

static bool ends_line(int32_t code) {
    return (code >= '\n' && code <= '\r') || (code >= 0x1c && code <= 0x1e) || code == 0x85 || code == 0x2028 ||
           code == 0x2029;
}

static gk_j_value lines_of(gk_j_run *run, gk_j_text text, bool keep_ends) {
    gk_j_value lines = gk_j_collection(run, J_LIST);
    size_t start = 0;
    gk_j_spend(run, text.size / 4);
    for (size_t at = 0, end = 0; at < text.size; end = at) {
        int32_t code = gk_j_next_char(text, &at);
        if (!ends_line(code))
            continue;
        at += code == '\r' && at < text.size && text.data[at] == '\n';
        gk_j_push(run, lines.list, gk_j_str(run, gk_j_cut(text, start, keep_ends ? at : end)));
        start = at;
    }
    if (start < text.size)
        gk_j_push(run, lines.list, gk_j_str(run, gk_j_cut(text, start, text.size)));
    return lines;
}

static gk_j_value splitlines(gk_j_run *run, const gk_j_call *call) {
    return lines_of(run, subject(run, call), gk_j_truth(call->arg[0]));
}

gk_j_value gk_j_join(gk_j_run *run, gk_j_list items, gk_j_text separator) {
    gk_j_buf out = {0};
    for (size_t i = 0; i < items.count; i++) {
        gk_j_add(run, &out, gk_j_cut(separator, 0, i > 0 ? separator.size : 0));
        gk_j_print(run, &out, items.items[i]);
    }
    return gk_j_str(run, gk_j_view(&out));
}

static gk_j_value join(gk_j_run *run, const gk_j_call *call) {
    gk_j_list items = gk_j_iterate(run, call->arg[0]);
    for (size_t i = 0; i < items.count; i++)
        gk_j_need_text(run, items.items[i]);
    return gk_j_join(run, items, subject(run, call));
}

/* The variant says whether arguments of any type will do, as they will for the filter. */
static gk_j_value replace(gk_j_run *run, const gk_j_call *call) {
    gk_j_text (*read)(gk_j_run *, gk_j_value) = call->variant ? gk_j_to_text : gk_j_need_text;
    gk_j_text text = subject(run, call), old = read(run, call->arg[0]), with = read(run, call->arg[1]);
    gk_j_buf out = {0};
    size_t copied = 0, at = 0;
    for (uint64_t left = (uint64_t)gk_j_int_or(run, call->arg[2], -1); left > 0; left--) {
        if ((at = gk_j_find(run, text, old, at)) == SIZE_MAX)
            break;
        gk_j_add(run, &out, gk_j_cut(text, copied, at));
        gk_j_add(run, &out, with);
        copied = at += old.size;
        if (old.size == 0 && at == text.size)
            break;
        if (old.size == 0)
            gk_j_next_char(text, &at);
    }
    if (copied == 0 && out.size == 0)
        return gk_j_str(run, text);
    gk_j_add(run, &out, gk_j_cut(text, copied, text.size));
    return gk_j_str(run, gk_j_view(&out));
}

static gk_j_value find(gk_j_run *run, const gk_j_call *call) {
    int64_t start = gk_j_int_or(run, call->arg[1], 0), length = (int64_t)gk_j_length(run, call->self);
    gk_j_text text = gk_j_slice(run, call->self, call->arg[1], call->arg[2], J_OF(J_NONE)).string->text;
    size_t at = find_from(run, text, gk_j_need_text(run, call->arg[0]), call->variant);
    if (at == SIZE_MAX || start > length)
        return gk_j_int(-1);
    return gk_j_int((start < 0 ? GK_MAX(start + length, 0) : start) +
                    (int64_t)gk_j_count_chars(run, gk_j_cut(text, 0, at)));
}

static gk_j_value count(gk_j_run *run, const gk_j_call *call) {
    gk_j_text part = gk_j_need_text(run, call->arg[0]);
    if (part.size == 0)
        return gk_j_int((int64_t)gk_j_length(run, call->self) + 1);
    return gk_j_int((int64_t)split_text(run, subject(run, call), &part, -1, J_LEFT).count - 1);
}

enum { DIGITS = 1, LETTERS = 2, SPACES = 4 };

static gk_j_value consists_of(gk_j_run *run, const gk_j_call *call) {
    gk_j_text text = subject(run, call);
    for (size_t at = 0; at < text.size;) {
        int32_t code = gk_j_next_char(text, &at);
        utf8proc_category_t category = utf8proc_category(code);
        bool letter = category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_LO;
        int kind = letter ? LETTERS : category == UTF8PROC_CATEGORY_ND ? DIGITS : gk_j_is_space(code) ? SPACES : 0;
        gk_j_spend(run, 1);
        if (!(kind & call->variant))
            return gk_j_bool(false);
    }
    return gk_j_bool(text.size > 0);
}

const gk_j_builtin gk_j_string_methods[] = {
    {"strip", strip, "chars", J_BOTH},
    {"lstrip", strip, "chars", J_LEFT},
    {"rstrip", strip, "chars", J_RIGHT},
    {"split", split, "sep maxsplit", J_LEFT},
    {"rsplit", split, "sep maxsplit", J_RIGHT},
    {"splitlines", splitlines, "keepends", 0},
    {"startswith", test_affix, "prefix", J_LEFT},
    {"endswith", test_affix, "suffix", J_RIGHT},
    {"removeprefix", remove_affix, "prefix", J_LEFT},
    {"removesuffix", remove_affix, "suffix", J_RIGHT},
    {"replace", replace, "old new count", false},
    {"lower", recase, "", LOWER},
    {"upper", recase, "", UPPER},
    {"capitalize", recase, "", CAPITALIZE},
    {"title", recase, "", TITLE_METHOD},
    {"find", find, "sub start end", J_LEFT},
    {"rfind", find, "sub start end", J_RIGHT},
    {"count", count, "sub", 0},
    {"join", join, "iterable", 0},
    {"format", gk_j_format, NULL, 0},
    {"isdigit", consists_of, "", DIGITS},
    {"isalpha", consists_of, "", LETTERS},
    {"isalnum", consists_of, "", DIGITS | LETTERS},
    {"isspace", consists_of, "", SPACES},
    {0},
};

/* The variant says whether the result is markup. */
static gk_j_value stringify(gk_j_run *run, const gk_j_call *call) {
    gk_j_value result = call->self.type == J_STRING ? call->self : gk_j_str(run, subject(run, call));
    result.safe |= call->variant;
    return result;
}

static gk_j_value escape(gk_j_run *run, const gk_j_call *call) {
    return gk_j_escape(run, call->self);
}

static gk_j_value percent(gk_j_run *run, const gk_j_call *call) {
    return gk_j_percent(run, subject(run, call), call->positional);
}

gk_j_text gk_j_indentation(gk_j_run *run, gk_j_value width) {
    if (width.type == J_STRING)
        return width.string->text;
    gk_j_buf spaces = {0};
    gk_j_pad(run, &spaces, ' ', gk_j_int_or(run, width, 4));
    return gk_j_view(&spaces);
}

static gk_j_value indent(gk_j_run *run, const gk_j_call *call) {
    gk_j_text margin = gk_j_indentation(run, call->arg[0]);
    gk_j_value ended = gk_j_concat(run, gk_j_str(run, gk_j_need_text(run, call->self)), gk_j_plain(gk_str_of("\n")));
    const gk_j_list *lines = lines_of(run, ended.string->text, false).list;
    gk_j_buf out = {0};
    for (size_t i = 0; i < lines->count; i++) {
        gk_j_put(run, &out, i > 0 ? "\n" : "");
        if (i == 0 ? gk_j_truth(call->arg[1]) : gk_j_truth(lines->items[i]) || gk_j_truth(call->arg[2]))
            gk_j_add(run, &out, margin);
        gk_j_print(run, &out, lines->items[i]);
    }
    return derived(run, call, gk_j_view(&out));
}

const gk_j_builtin gk_j_string_filters[] = {
    {"trim", strip, "chars", J_BOTH},
    {"string", stringify, "", false},
    {"safe", stringify, "", true},
    {"escape", escape, "", 0},
    {"e", escape, "", 0},
    {"replace", replace, "old new count", true},
    {"lower", recase, "", LOWER},
    {"upper", recase, "", UPPER},
    {"capitalize", recase, "", CAPITALIZE},
    {"title", recase, "", TITLE_FILTER},
    {"indent", indent, "width first blank", 0},
    {"format", percent, NULL, 0},
    {0},
};
