#include "base/json.h"

json_t *gk_json_text(gk_str text) {
    json_t *value = json_stringn(text.size ? text.data : "", text.size);
    if (value)
        return value;
    gk_buf repaired = {0};
    gk_buf_utf8(&repaired, text);
    value = json_stringn_nocheck(repaired.data, repaired.size);
    gk_buf_free(&repaired);
    return value;
}

gk_str gk_json_str(const json_t *value) {
    return json_is_string(value) ? (gk_str){json_string_value(value), json_string_length(value)} : gk_str_of("");
}

json_t *gk_json_parse(gk_str text, const char *name, gk_error *err) {
    text = gk_str_without_bom(text);
    json_error_t cause;
    json_t *value = json_loadb(text.size ? text.data : "", text.size, JSON_DECODE_ANY | JSON_ALLOW_NUL, &cause);
    if (!value)
        gk_error_set(err, GK_MALFORMED, "check that it is whole, and is JSON", "%s: line %d: %s", name, cause.line,
                     cause.text);
    return value;
}

void gk_json_print(json_t *value, FILE *stream) {
    json_dumpf(value, stream, JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(10));
    fputc('\n', stream);
    json_decref(value);
}
