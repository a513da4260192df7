#include "serve/refusal.h"

json_t *gk_error_json(const gk_error *err) {
    gk_buf text = {0};
    gk_buf_printf(&text, "%s%s%s", err->what, err->next ? "; try: " : "", err->next ?: "");
    json_t *message = gk_json_text(gk_buf_view(&text));
    gk_buf_free(&text);
    return message;
}

static const char *type_of(int status) {
    switch (status) {
    case 401: return "authentication_error";
    case 403: return "permission_error";
    case 429: return "rate_limit_error";
    default: return status >= 500 ? "server_error" : "invalid_request_error";
    }
}

json_t *gk_refusal_json(const gk_refusal *r) {
    return json_pack("{s{so ss so ss}}", "error", "message", gk_error_json(&r->cause), "type", type_of(r->status),
                     "param", *r->param ? gk_json_text(gk_str_of(r->param)) : json_null(), "code", r->code);
}
