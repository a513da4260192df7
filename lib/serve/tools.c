#include "serve/tools.h"

/* Tools, calls and "tool_choice" all keep their particulars under "function". */
static json_t *detail(const json_t *holder, const char *key) {
    return json_object_get(json_object_get(holder, "function"), key);
}

static const json_t *find_tool(const gk_ask *a, const json_t *name) {
    for (size_t i = 0; i < json_array_size(a->tools); i++)
        if (json_equal(detail(json_array_get(a->tools, i), "name"), name))
            return json_array_get(a->tools, i);
    return NULL;
}

static bool is_strict(const json_t *tool) {
    return json_is_true(detail(tool, "strict"));
}

bool gk_tools_read(gk_ask *a, const json_t *choice, gk_refusal *refusal) {
    size_t count = json_array_size(a->tools);
    if (count > GK_MAX_TOOLS)
        return gk_refuse(refusal, 413, "request_too_large", NULL, "there are more than %d tools", GK_MAX_TOOLS);
    for (size_t i = 0; i < count; i++)
        if (!json_string_length(detail(json_array_get(a->tools, i), "name")))
            return gk_refuse_field(refusal, "tools", NULL, "tools[%zu] is not a function with a name", i);
    gk_str word = choice ? gk_json_str(choice) : gk_str_of("auto");
    a->must_call = !gk_str_is(word, "auto") && !gk_str_is(word, "none");
    a->chosen_tool = json_string_value(detail(choice, "name"));
    if (a->must_call && !(gk_str_is(word, "required") ? count > 0 : find_tool(a, detail(choice, "name")) != NULL))
        return gk_refuse_field(refusal, "tool_choice", NULL,
                               "'tool_choice' must be none, auto or, with 'tools', required or one of their functions");
    if (!count || gk_str_is(word, "none"))
        a->tools = NULL;
    return true;
}

bool gk_tools_any_strict(const gk_ask *a) {
    for (size_t i = 0; i < json_array_size(a->tools); i++)
        if (is_strict(json_array_get(a->tools, i)))
            return true;
    return false;
}

/* A tool's parameters refer to their own root, which is now further in. */
static void move_references(json_t *schema, size_t branch) {
    gk_str target = gk_json_str(json_object_get(schema, "$ref"));
    if (gk_str_starts(target, "#"))
        json_object_set_new(schema, "$ref",
                            json_sprintf("#/anyOf/%zu/properties/arguments%s", branch, target.data + 1));
    for (size_t i = 0; i < json_array_size(schema); i++)
        move_references(json_array_get(schema, i), branch);
    for (void *at = json_object_iter(schema); at; at = json_object_iter_next(schema, at))
        move_references(json_object_iter_value(at), branch);
}

static json_t *arguments_schema(const json_t *tool, bool wanted, size_t branch) {
    const json_t *given = detail(tool, "parameters");
    json_t *schema = !wanted                 ? json_object()
                     : json_is_object(given) ? json_deep_copy(given)
                                             : json_pack("{sb}", "additionalProperties", false);
    json_object_set_new(schema, "type", json_string("object"));
    json_object_del(schema, "$id");
    move_references(schema, branch);
    return schema;
}

static gk_grammar *compile(const gk_ask *a, bool only_strict, const gk_tokenizer *tokenizer, gk_error *err) {
    json_t *branches = json_array(), *schema = json_pack("{so}", "anyOf", branches);
    for (size_t i = 0; i < json_array_size(a->tools); i++) {
        const json_t *tool = json_array_get(a->tools, i);
        if (a->chosen_tool && !gk_str_is(gk_json_str(detail(tool, "name")), a->chosen_tool))
            continue;
        json_t *arguments = arguments_schema(tool, !only_strict || is_strict(tool), json_array_size(branches));
        json_array_append_new(branches, json_pack("{ss s{s{sO} so} s[ss] sb}", "type", "object", "properties", "name",
                                                  "const", detail(tool, "name"), "arguments", arguments, "required",
                                                  "name", "arguments", "additionalProperties", false));
    }
    gk_grammar *grammar = gk_grammar_compile(schema, tokenizer, err);
    json_decref(schema);
    return grammar;
}

/* Only a strict tool is promised its schema, so another's that cannot be compiled is no reason to refuse. */
gk_grammar *gk_tools_grammar(const gk_ask *a, const gk_tokenizer *tokenizer, gk_error *err) {
    return compile(a, false, tokenizer, err) ?: compile(a, true, tokenizer, err);
}

json_t *gk_call_new(gk_str id, gk_str name, gk_str arguments) {
    return json_pack("{so ss s{so so}}", "id", gk_json_text(id), "type", "function", "function", "name",
                     gk_json_text(name), "arguments", gk_json_text(arguments));
}

/* An object inside `text`, as it is written there: printing it anew could change its numbers. */
static gk_str text_of(const json_t *object, gk_str text) {
    for (size_t at = 1; object && at < text.size; at++) {
        if (text.data[at] != '{')
            continue;
        json_error_t end;
        json_t *found = json_loadb(text.data + at, text.size - at, JSON_DISABLE_EOF_CHECK | JSON_ALLOW_NUL, &end);
        bool same = json_equal(found, object);
        json_decref(found);
        if (same)
            return (gk_str){text.data + at, (size_t)end.position};
    }
    return gk_str_of("");
}

json_t *gk_call_parse(gk_str text) {
    json_t *whole = gk_json_parse(text, "the call", &(gk_error){0});
    gk_str name = gk_json_str(json_object_get(whole, "name")),
           arguments = text_of(json_object_get(whole, "arguments"), text);
    json_t *call = arguments.size ? gk_call_new(gk_str_of(""), name, arguments) : NULL;
    json_decref(whole);
    return call;
}

static bool conforms(const json_t *call, const gk_grammar *grammar, const gk_tokenizer *tokenizer) {
    char *name = json_dumps(detail(call, "name"), JSON_ENCODE_ANY);
    gk_buf text = {0};
    gk_buf_printf(&text, "{\"name\":%s,\"arguments\":%s}", name, json_string_value(detail(call, "arguments")));
    gk_tokens tokens = {0};
    gk_constraint *constraint = gk_constraint_new(grammar);
    bool ok = gk_tokenize(tokenizer, gk_buf_view(&text), &(gk_span){0, text.size}, 1, &tokens, &(gk_error){0});
    for (size_t i = 0; ok && i < tokens.count; i++)
        ok = gk_constraint_advance(constraint, tokens.items[i]);
    ok = ok && gk_constraint_complete(constraint);
    gk_constraint_free(constraint);
    free(tokens.items);
    gk_buf_free(&text);
    free(name);
    return ok;
}

bool gk_calls_conform(const gk_ask *a, const json_t *calls, const gk_grammar *grammar, const gk_tokenizer *tokenizer) {
    for (size_t i = 0; i < json_array_size(calls); i++) {
        const json_t *call = json_array_get(calls, i);
        if (is_strict(find_tool(a, detail(call, "name"))) && !conforms(call, grammar, tokenizer))
            return false;
    }
    return true;
}
