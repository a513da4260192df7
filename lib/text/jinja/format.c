/* Python's two ways to format a string. */
#include "text/jinja/builtin.h"

enum { MAX_WIDTH = 1000 };

static bool skip(gk_j_text text, size_t *at, char wanted) {
    bool found = *at < text.size && text.data[*at] == wanted;
    *at += found;
    return found;
}

static int read_count(gk_j_run *run, gk_j_text text, size_t *at) {
    int count = 0;
    for (; *at < text.size && text.data[*at] >= '0' && text.data[*at] <= '9'; ++*at)
        if ((count = 10 * count + text.data[*at] - '0') > MAX_WIDTH)
            gk_j_fail(run, GK_LIMIT, "a number in a format is over %d", MAX_WIDTH);
    return count;
}

/* Reads the end of a conversion, such as ".2f", and applies it. */
static gk_j_text convert(gk_j_run *run, gk_j_text format, size_t *at, gk_j_value value) {
    int precision = skip(format, at, '.') ? read_count(run, format, at) : -1;
    gk_j_buf out = {0};
    if (skip(format, at, 'f')) {
        char digits[MAX_WIDTH + 320];
        gk_j_spend(run, sizeof digits);
        snprintf(digits, sizeof digits, "%.*f", precision < 0 ? 6 : precision, gk_j_need_real(run, value));
        gk_j_put(run, &out, digits);
    } else if (precision < 0 && skip(format, at, 's')) {
        gk_j_print(run, &out, value);
    } else if (precision < 0 && skip(format, at, 'r')) {
        gk_j_print_repr(run, &out, value);
    } else if (precision < 0 && skip(format, at, 'd')) {
        gk_j_print(run, &out, gk_j_int(gk_j_need_int(run, value)));
    } else {
        gk_j_fail(run, GK_UNSUPPORTED, "the format '%.*s' is not supported", GK_STR_ARG(format));
    }
    return gk_j_view(&out);
}

static void print_conversion(gk_j_run *run, gk_j_buf *out, gk_j_text format, size_t *at, gk_j_value value) {
    bool left = skip(format, at, '-'), zeros = skip(format, at, '0');
    int width = read_count(run, format, at);
    gk_j_text text = convert(run, format, at, value);
    zeros = zeros && !left && strchr("df", format.data[*at - 1]);
    int64_t padding = width - (int64_t)gk_j_count_chars(run, text);
    size_t sign = zeros && text.data[0] == '-';
    gk_j_add(run, out, gk_j_cut(text, 0, sign));
    gk_j_pad(run, out, zeros ? '0' : ' ', left ? 0 : padding);
    gk_j_add(run, out, gk_j_cut(text, sign, text.size));
    gk_j_pad(run, out, ' ', left ? padding : 0);
}

gk_j_value gk_j_percent(gk_j_run *run, gk_j_text format, gk_j_list values) {
    gk_j_buf out = {0};
    size_t used = 0;
    for (size_t at = 0; at < format.size;) {
        if (format.data[at++] != '%' || skip(format, &at, '%'))
            gk_j_add(run, &out, gk_j_cut(format, at - 1, at));
        else if (used < values.count)
            print_conversion(run, &out, format, &at, values.items[used++]);
        else
            gk_j_error(run, "too few values for a format");
    }
    if (used < values.count)
        gk_j_error(run, "too many values for a format");
    return gk_j_str(run, gk_j_view(&out));
}

static gk_j_value field_value(gk_j_run *run, const gk_j_call *call, gk_j_text field, size_t *automatic) {
    size_t at = 0, index = field.size == 0 ? (*automatic)++ : (size_t)read_count(run, field, &at);
    if (at == field.size && index < call->positional.count)
        return call->positional.items[index];
    const gk_j_value *named = gk_j_lookup(run, &call->keywords, gk_j_str(run, field));
    if (!named)
        gk_j_fail(run, GK_UNSUPPORTED, "cannot fill in the field {%.*s}", GK_STR_ARG(field));
    return *named;
}

gk_j_value gk_j_format(gk_j_run *run, const gk_j_call *call) {
    gk_j_text format = call->self.string->text;
    gk_j_buf out = {0};
    for (size_t at = 0, automatic = 0; at < format.size;) {
        char byte = format.data[at++];
        if ((byte != '{' && byte != '}') || skip(format, &at, byte)) {
            gk_j_add(run, &out, gk_j_cut(format, at - 1, at));
            continue;
        }
        size_t end = gk_j_find(run, format, gk_j_plain(gk_str_of("}")), at);
        if (byte == '}' || end == SIZE_MAX)
            gk_j_error(run, "a format has a lone '%c'", byte);
        gk_j_print(run, &out, field_value(run, call, gk_j_cut(format, at, end), &automatic));
        at = end + 1;
    }
    return gk_j_str(run, gk_j_view(&out));
}
