/* The views that are rows of a table. */
#include "inspect.h"

#include <inttypes.h>

static void add_cell(gk_table *table, gk_buf *text) {
    gk_table_text(table, gk_buf_view(text));
    text->size = 0;
}

static void add_reference(gk_table *table, const gk_model *model) {
    gk_table_text(table, gk_str_of(gk_model_reference(model)));
}

void print_line(const gk_model *model) {
    facts about;
    facts_gather(&about, model);
    const gk_census *census = &about.census;
    gk_buf line = {0};
    gk_buf_escaped(&line, about.architecture.size ? about.architecture : gk_str_of("unknown"));
    gk_buf_printf(&line, "\t%" PRIu64 "\t%" PRIu64 "\t%u\t%u\t%" PRIu64 "\t%s\t%.2f\t%" PRIu64 "\t",
                  census->all.parameters, census->active.parameters, census->expert_count, census->experts_used,
                  about.context, about.attention_kind, gk_tally_bits(&census->all), about.bytes);
    gk_buf_escaped(&line, gk_str_of(gk_model_reference(model)));
    puts(line.data);
    gk_buf_free(&line);
    facts_free(&about);
}

void print_tensors(const gk_model *model, bool several) {
    static const gk_column columns[] = {
        {.title = "NAME"}, {.title = "TYPE"}, {.title = "SHAPE"}, {.title = "SIZE", .right = true}, {.title = "MODEL"}};
    gk_table table = gk_table_start(stdout, columns, GK_COUNT(columns) - !several);
    gk_buf shape = {0};
    size_t count;
    const gk_tensor *tensors = gk_model_tensors(model, &count);
    for (size_t i = 0; i < count; i++) {
        gk_table_text(&table, tensors[i].name);
        gk_table_styled(&table, GK_STYLE_CYAN, gk_str_of(tensors[i].type_name));
        add_shape(&shape, model, &tensors[i], table.terminal.is_terminal ? " x " : "x");
        gk_buf_text(&shape, tensors[i].dims == 0 ? "scalar" : "");
        add_cell(&table, &shape);
        gk_table_size(&table, tensors[i].bytes);
        if (several)
            add_reference(&table, model);
    }
    gk_table_end(&table);
    gk_buf_free(&shape);
}

void print_metadata(const gk_model *model, bool several) {
    enum { TYPE_AND_GAPS = 12, LEAST_VALUE = 20, PIPED_ARRAY = 200 };
    static const gk_column columns[] = {{.title = "KEY"}, {.title = "TYPE"}, {.title = "VALUE"}, {.title = "MODEL"}};
    gk_table table = gk_table_start(stdout, columns, GK_COUNT(columns) - !several);
    fields all = fields_of(model);
    gk_buf text = {0};
    int room = table.terminal.columns - TYPE_AND_GAPS;
    room -= all.longest_key + (several ? (int)strlen(gk_model_reference(model)) + 2 : 0);
    for (size_t i = 0; i < all.list.count; i++) {
        const gk_value *value = &all.list.items[i].value;
        gk_table_text(&table, all.list.items[i].key);
        add_type(&text, value);
        gk_table_styled(&table, GK_STYLE_DIM, gk_buf_view(&text));
        text.size = 0;
        if (table.terminal.is_terminal || value->type == GK_VALUE_ARRAY)
            add_brief_value(&text, value, 0, table.terminal.is_terminal ? GK_MAX(room, LEAST_VALUE) : PIPED_ARRAY);
        else
            add_value(&text, value);
        add_cell(&table, &text);
        if (several)
            add_reference(&table, model);
    }
    gk_table_end(&table);
    gk_buf_free(&text);
    fields_free(&all);
}

static void add_result(gk_buf *out, const gk_model *model, const gk_entry *entry, bool several, bool json) {
    gk_str reference = gk_str_of(gk_model_reference(model));
    if (json) {
        gk_buf_text(out, "{\"model\":");
        add_json_text(out, reference);
        gk_buf_text(out, ",\"key\":");
        add_json_text(out, entry->key);
        gk_buf_text(out, ",\"value\":");
        add_json_value(out, &entry->value);
        gk_buf_text(out, "}\n");
        return;
    }
    gk_buf raw = {0};
    add_value(&raw, &entry->value);
    if (several) {
        gk_buf_escaped(out, gk_buf_view(&raw));
        gk_buf_text(out, "\t");
        gk_buf_escaped(out, reference);
        gk_buf_text(out, "\n");
    } else if (gk_terminal_of(stdout).is_terminal) {
        gk_buf_escaped_lines(out, gk_buf_view(&raw));
        gk_buf_text(out, gk_str_ends(gk_buf_view(out), "\n") ? "" : "\n");
    } else {
        gk_buf_str(out, gk_buf_view(&raw));
        gk_buf_text(out, entry->value.type == GK_VALUE_STRING ? "" : "\n");
    }
    gk_buf_free(&raw);
}

static bool no_such_key(const gk_model *model, const fields *all, const char *key, gk_error *err) {
    const char *like = NULL;
    for (size_t i = all->list.count; i-- > 0;)
        if (strcasestr(all->list.items[i].key.data, key))
            like = all->list.items[i].key.data;
    return gk_fail(err, GK_NOT_FOUND, "list the keys with --metadata", "%s has no key %s%s%.200s",
                   gk_model_reference(model), key, like ? ", but it has " : "", like ? like : "");
}

bool print_value(const gk_model *model, const char *key, bool several, bool json, gk_error *err) {
    fields all = fields_of(model);
    gk_buf out = {0};
    size_t i = 0;
    while (i < all.list.count && !gk_str_is(all.list.items[i].key, key))
        i++;
    bool found = i < all.list.count || no_such_key(model, &all, key, err);
    if (found)
        add_result(&out, model, &all.list.items[i], several, json);
    put(&out);
    gk_buf_free(&out);
    fields_free(&all);
    return found;
}

static const struct {
    const char *name, *style;
} severities[] = {
    [GK_NOTE] = {"note", GK_STYLE_YELLOW}, [GK_FAULT] = {"error", GK_STYLE_RED}, [GK_FATAL] = {"error", GK_STYLE_RED}};

void print_problems_json(const char *reference, const gk_problem *problems, size_t count, bool ok) {
    gk_buf out = {0};
    gk_buf_text(&out, "{\"model\":");
    add_json_text(&out, gk_str_of(reference));
    gk_buf_printf(&out, ",\"ok\":%s,\"problems\":[", ok ? "true" : "false");
    for (size_t i = 0; i < count; i++) {
        gk_buf_printf(&out, "%s{\"severity\":\"%s\",\"kind\":\"%s\",\"text\":", i > 0 ? "," : "",
                      severities[problems[i].severity].name, problems[i].kind);
        add_json_text(&out, gk_str_of(problems[i].text));
        gk_buf_text(&out, "}");
    }
    printf("%s]}\n", out.data);
    gk_buf_free(&out);
}

static void print_problem(const gk_model *model, const char *verdict, const char *style, const gk_problem *problem) {
    gk_terminal terminal = gk_terminal_of(stdout);
    gk_str reference = gk_str_of(gk_model_reference(model));
    gk_buf line = {0};
    gk_buf_styled(&line, &terminal, style, gk_str_of(verdict));
    if (terminal.is_terminal) {
        gk_buf_printf(&line, "%*s", 7 - (int)strlen(verdict), "");
        gk_buf_escaped(&line, reference);
        gk_buf_text(&line, ": ");
        gk_buf_escaped(&line, gk_str_of(problem->text));
    } else {
        gk_buf_printf(&line, "\t%s\t", problem->kind);
        gk_buf_escaped(&line, gk_str_of(problem->text));
        gk_buf_text(&line, "\t");
        gk_buf_escaped(&line, reference);
    }
    puts(line.data);
    gk_buf_free(&line);
}

bool print_problems(const gk_model *model, bool json, gk_error *err) {
    size_t count, errors = 0;
    const gk_problem *problems = gk_model_problems(model, &count), *first = NULL;
    for (size_t i = 0; i < count; i++) {
        const gk_problem *problem = &problems[i];
        if (problem->severity > GK_NOTE && errors++ == 0)
            first = problem;
        if (!json)
            print_problem(model, severities[problem->severity].name, severities[problem->severity].style, problem);
    }
    if (json)
        print_problems_json(gk_model_reference(model), problems, count, !first);
    else if (!first)
        print_problem(model, "ok", GK_STYLE_GREEN, &(gk_problem){.kind = "sound", .text = "headers and sizes agree"});
    return !first || gk_fail(err, GK_MALFORMED, first->next, "%s: %zu error%s (%s%s)", gk_model_reference(model),
                             errors, errors > 1 ? "s" : "", errors > 1 ? "first: " : "", first->kind);
}
