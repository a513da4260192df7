/* A request's tools. A call that is forced, or must keep to its schema, is sampled as {"name", "arguments"}. */
#ifndef GK_SERVE_TOOLS_H
#define GK_SERVE_TOOLS_H

#include "serve/ask.h"
#include "text/grammar.h"

/* Checks ask->tools, and reads "tool_choice", which may be NULL. */
bool gk_tools_read(gk_ask *ask, const json_t *choice, gk_refusal *refusal);
bool gk_tools_any_strict(const gk_ask *ask);
/* The grammar of one call to any tool that may be called. NULL on failure. */
gk_grammar *gk_tools_grammar(const gk_ask *ask, const gk_tokenizer *tokenizer, gk_error *err);

/* Calls are kept in OpenAI's form. The id is "" if the model gave none. */
json_t *gk_call_new(gk_str id, gk_str name, gk_str arguments);
/* From the text that the grammar let through. NULL if that was cut short. */
json_t *gk_call_parse(gk_str text);
/* Whether the grammar could have made each of the calls that go to strict tools. */
bool gk_calls_conform(const gk_ask *ask, const json_t *calls, const gk_grammar *grammar, const gk_tokenizer *tokenizer);

#endif
