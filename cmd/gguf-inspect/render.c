#include "inspect.h"

#include <inttypes.h>
#include <math.h>
#include <utf8proc.h>

void put(gk_buf *out) {
    fwrite(gk_buf_view(out).data, 1, out->size, stdout);
    out->size = 0;
}

void add_number(gk_buf *out, uint64_t number) {
    char digits[20], *first = digits + sizeof digits;
    do
        *--first = (char)('0' + number % 10);
    while (number /= 10);
    gk_buf_add(out, first, digits + sizeof digits - first);
}

void add_json_text(gk_buf *out, gk_str text) {
    size_t plain = 0;
    gk_buf_add(out, "\"", 1);
    for (size_t at = 0, size; at < text.size; at += size) {
        utf8proc_int32_t code = (uint8_t)text.data[at];
        size = code < 0x80 ? 1 : GK_MAX(utf8proc_iterate((const uint8_t *)text.data + at, text.size - at, &code), 1);
        if (code >= 0 && code != '"' && code != '\\' && !gk_is_harmful(code))
            continue;
        gk_buf_add(out, text.data + plain, at - plain);
        plain = at + size;
        if (code == '"' || code == '\\' || code == '\n' || code == '\t')
            gk_buf_add(out, (char[]){'\\', (char)(code == '\n' ? 'n' : code == '\t' ? 't' : code)}, 2);
        else
            gk_buf_printf(out, "\\u%04x", code < 0 ? 0xfffd : code);
    }
    if (plain < text.size)
        gk_buf_add(out, text.data + plain, text.size - plain);
    gk_buf_add(out, "\"", 1);
}

/* The fewest digits that read back as the same float, or the same double. */
static void add_real(gk_buf *out, double real, bool single) {
    char text[32];
    if (!isfinite(real)) {
        gk_buf_text(out, isnan(real) ? "NaN" : real > 0 ? "Infinity" : "-Infinity");
    } else if (fabs(real) < 1e15 && real == trunc(real)) {
        gk_buf_text(out, signbit(real) ? "-" : "");
        add_number(out, (uint64_t)fabs(real));
        gk_buf_text(out, ".0");
    } else {
        int digits = single ? 6 : 15;
        do
            snprintf(text, sizeof text, "%.*g", digits++, real);
        while ((single ? strtof(text, NULL) : strtod(text, NULL)) != real);
        gk_buf_text(out, text);
    }
}

static void add_scalar(gk_buf *out, const gk_value *value, bool json) {
    bool truth;
    uint64_t natural;
    int64_t whole;
    double real;
    if (gk_value_bool(value, &truth)) {
        gk_buf_text(out, truth ? "true" : "false");
    } else if (gk_value_uint(value, &natural)) {
        add_number(out, natural);
    } else if (gk_value_int(value, &whole)) {
        gk_buf_printf(out, "%" PRId64, whole);
    } else if (gk_value_real(value, &real)) {
        /* JSON is read into doubles, so there a float gets all of its digits. */
        const char *quote = json && !isfinite(real) ? "\"" : "";
        gk_buf_text(out, quote);
        add_real(out, real, !json && value->type == GK_VALUE_F32);
        gk_buf_text(out, quote);
    }
}

void add_json_value(gk_buf *out, const gk_value *value) {
    gk_str text;
    gk_value element;
    if (gk_value_text(value, &text)) {
        add_json_text(out, text);
    } else if (value->type == GK_VALUE_ARRAY) {
        gk_buf_add(out, "[", 1);
        for (gk_items items = gk_items_of(value); gk_items_next(&items, &element);) {
            add_json_value(out, &element);
            gk_buf_add(out, ",", items.rest.count > 0);
        }
        gk_buf_add(out, "]", 1);
    } else {
        add_scalar(out, value, true);
    }
}

void add_value(gk_buf *out, const gk_value *value) {
    gk_str text;
    if (gk_value_text(value, &text))
        gk_buf_str(out, text);
    else if (value->type == GK_VALUE_ARRAY)
        add_json_value(out, value);
    else
        add_scalar(out, value, false);
}

static void add_elements(gk_buf *out, const gk_value *array, uint64_t from, size_t bytes) {
    gk_value element;
    gk_items items = gk_items_of(array);
    gk_buf_printf(out, "[%" PRIu64 "] ", array->count);
    if (from > 0)
        gk_buf_printf(out, "from %" PRIu64 ": ", from);
    for (uint64_t i = 0; out->size < bytes && gk_items_next(&items, &element); i++) {
        if (i < from)
            continue;
        (element.type == GK_VALUE_STRING ? add_json_value : add_value)(out, &element);
        gk_buf_text(out, items.rest.count > 0 ? ", " : "");
    }
}

void add_brief_value(gk_buf *out, const gk_value *value, uint64_t from, size_t columns) {
    gk_buf raw = {0}, safe = {0};
    gk_str text;
    size_t enough = 4 * columns + 4;
    if (value->type == GK_VALUE_ARRAY) {
        add_elements(&raw, value, from, enough);
    } else if (gk_value_text(value, &text)) {
        from = gk_utf8_whole((gk_str){text.data, GK_MIN(from, text.size)});
        gk_buf_text(&raw, from > 0 ? "..." : "");
        gk_buf_add(&raw, text.data + from, GK_MIN(text.size - from, enough));
    } else {
        add_value(&raw, value);
    }
    gk_buf_escaped(&safe, gk_buf_view(&raw));
    bool cut = gk_display_width(gk_buf_view(&safe)) > columns;
    gk_buf_str(out, gk_display_prefix(gk_buf_view(&safe), cut ? columns - 3 : columns));
    gk_buf_text(out, cut ? "..." : "");
    gk_buf_free(&raw);
    gk_buf_free(&safe);
}

void add_type(gk_buf *out, const gk_value *value) {
    bool array = value->type == GK_VALUE_ARRAY;
    gk_buf_printf(out, "%s%s", gk_value_type_name(array ? value->element : value->type), array ? "[]" : "");
}

void add_shape(gk_buf *out, const gk_model *model, const gk_tensor *tensor, const char *between) {
    bool reversed = gk_model_format(model) == GK_FORMAT_SAFETENSORS;
    for (uint32_t i = 0; i < tensor->dims; i++) {
        gk_buf_text(out, i > 0 ? between : "");
        add_number(out, tensor->shape[reversed ? tensor->dims - 1 - i : i]);
    }
}
