/* Why a request is not answered, in HTTP's and OpenAI's terms. */
#ifndef GK_SERVE_REFUSAL_H
#define GK_SERVE_REFUSAL_H

#include "base/json.h"

typedef struct {
    int status;        /* 0 while all is well */
    const char *code;  /* static */
    char param[64];    /* the field at fault, or empty */
    const char *allow; /* with 405, the method that would do */
    gk_error cause;
} gk_refusal;

/* For a `cause` that has been filled in. */
static inline bool gk_refuse_as(gk_refusal *refusal, int status, const char *code) {
    refusal->status = status;
    refusal->code = code;
    return false;
}

/* The same, as a 400 about one field. */
static inline bool gk_blame(gk_refusal *refusal, const char *field) {
    snprintf(refusal->param, sizeof refusal->param, "%s", field);
    return gk_refuse_as(refusal, 400, refusal->cause.code == GK_UNSUPPORTED ? "unsupported_value" : "invalid_value");
}

static inline bool gk_refuse_abandoned(gk_refusal *refusal) {
    gk_error_set(&refusal->cause, GK_CANCELLED, NULL, "the client left");
    return gk_refuse_as(refusal, 499, "cancelled");
}

#define gk_refuse(refusal, status, code, ...)                                                                          \
    (gk_error_set(&(refusal)->cause, GK_USAGE, __VA_ARGS__), gk_refuse_as(refusal, status, code))
#define gk_refuse_field(refusal, field, ...)                                                                           \
    (gk_error_set(&(refusal)->cause, GK_USAGE, __VA_ARGS__), gk_blame(refusal, field))

/* "cause; try: next step" */
json_t *gk_error_json(const gk_error *err);
json_t *gk_refusal_json(const gk_refusal *refusal);

#endif
