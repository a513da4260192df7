/* What jansson needs around it for text from outside. */
#ifndef GK_BASE_JSON_H
#define GK_BASE_JSON_H

#include "base/str.h"

#include <jansson.h>

/* A JSON string of any bytes: what is not UTF-8 becomes U+FFFD. */
json_t *gk_json_text(gk_str text);
/* The bytes of a JSON string; empty for anything else. */
gk_str gk_json_str(const json_t *value);
/* Parses a document, after a byte-order mark if it has one. NULL on failure. `name` is for the error. */
json_t *gk_json_parse(gk_str text, const char *name, gk_error *err);
/* Prints `value` as one line, and releases it. */
void gk_json_print(json_t *value, FILE *stream);

#endif
