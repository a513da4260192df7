/* Finding and calling builtins; the global functions, the methods of containers, and the filters of scalars. */
#include "text/jinja/builtin.h"

#include <math.h>

const gk_j_builtin *gk_j_find_builtin(const gk_j_builtin *table, gk_str name) {
    for (; name.size > 0 && table->name; table++)
        if (table->name[0] == name.data[0] && gk_str_is(name, table->name))
            return table;
    return NULL;
}

const gk_j_builtin *gk_j_need_builtin(gk_j_run *run, const gk_j_builtin *builtin, gk_str name) {
    if (!builtin)
        gk_j_fail(run, GK_UNSUPPORTED, "unknown filter or test '%.*s'", GK_STR_ARG(name));
    return builtin;
}

gk_j_value gk_j_bind(gk_j_run *run, const gk_j_builtin *builtin, gk_j_value self) {
    gk_j_method *method = J_NEW(run, gk_j_method);
    *method = (gk_j_method){builtin, self};
    return (gk_j_value){.type = J_BUILTIN, .method = method};
}

static void match_arguments(gk_j_run *run, const gk_j_builtin *builtin, gk_j_call *call) {
    size_t matched = 0, index = 0;
    for (const char *name = builtin->parameters; *name; index++) {
        gk_j_string key = {.text = {name, NULL, strcspn(name, " ")}};
        const gk_j_value *given =
            index < call->positional.count
                ? &call->positional.items[index]
                : gk_j_lookup(run, &call->keywords, (gk_j_value){.type = J_STRING, .string = &key});
        if (given) {
            call->arg[index] = *given;
            matched++;
        }
        name += key.text.size + (name[key.text.size] == ' ');
    }
    if (matched != call->positional.count + call->keywords.count / 2)
        gk_j_error(run, "'%s' does not take these arguments", builtin->name);
}

gk_j_value gk_j_invoke(gk_j_run *run, const gk_j_builtin *builtin, gk_j_value self, gk_j_list positional,
                       gk_j_list keywords) {
    gk_j_call call = {.self = self, .positional = positional, .keywords = keywords, .variant = builtin->variant};
    if (builtin->parameters && positional.count + keywords.count > 0)
        match_arguments(run, builtin, &call);
    gk_j_enter(run);
    gk_j_value result = builtin->function(run, &call);
    gk_j_leave(run);
    return result;
}

static gk_j_value or_else(gk_j_value value, gk_j_value otherwise) {
    return value.type == J_MISSING ? otherwise : value;
}

static gk_j_value range(gk_j_run *run, const gk_j_call *call) {
    bool has_start = gk_j_given(call->arg[1]);
    int64_t at = has_start ? gk_j_need_int(run, call->arg[0]) : 0, stop = gk_j_need_int(run, call->arg[has_start]);
    int64_t step = gk_j_int_or(run, call->arg[2], 1);
    if (step == 0)
        gk_j_error(run, "a range's step is zero");
    bool empty = step > 0 ? at >= stop : at <= stop;
    uint64_t distance = step > 0 ? (uint64_t)stop - (uint64_t)at : (uint64_t)at - (uint64_t)stop;
    uint64_t count = empty ? 0 : (distance - 1) / (step > 0 ? (uint64_t)step : -(uint64_t)step) + 1;
    if (count > J_MAX_RANGE)
        gk_j_fail(run, GK_LIMIT, "a range has more than %d items", J_MAX_RANGE);
    gk_j_list numbers = {.items = gk_j_alloc(run, count, sizeof(gk_j_value))};
    for (uint64_t i = 0; i < count; i++)
        numbers.items[i] = gk_j_int((int64_t)((uint64_t)at + i * (uint64_t)step));
    return gk_j_share(run, J_LIST, numbers, 0, count);
}

static gk_j_value make_mapping(gk_j_run *run, const gk_j_call *call) {
    gk_j_value result = gk_j_collection(run, (gk_j_type)call->variant);
    for (size_t i = 0; i < call->positional.count; i++) {
        gk_j_value from = call->positional.items[i];
        gk_j_list pairs = gk_j_iterate(run, from.type == J_DICT ? gk_j_pairs(run, J_LIST, from.list) : from);
        for (size_t j = 0; j < pairs.count; j++) {
            gk_j_list pair = gk_j_iterate(run, pairs.items[j]);
            if (pair.count != 2)
                gk_j_wrong_type(run, pairs.items[j], "a pair");
            gk_j_store(run, result.list, pair.items[0], pair.items[1]);
        }
    }
    for (size_t i = 0; i < call->keywords.count; i += 2)
        gk_j_store(run, result.list, call->keywords.items[i], call->keywords.items[i + 1]);
    return result;
}

static gk_j_value raise_exception(gk_j_run *run, const gk_j_call *call) {
    gk_j_text message = gk_j_to_text(run, call->arg[0]);
    gk_j_fail(run, GK_USAGE, "the model's chat template refuses this chat: %.*s", GK_STR_ARG(message));
}

static const char *terminated(gk_j_run *run, gk_j_text text) {
    return memcpy(gk_j_alloc(run, text.size + 1, 1), text.data, text.size);
}

static gk_j_value strftime_now(gk_j_run *run, const gk_j_call *call) {
    enum { ROOM = 1024 };
    const char *format = terminated(run, gk_j_need_text(run, call->arg[0]));
    char *text = gk_j_alloc(run, ROOM, 1);
    struct tm local = {0};
    localtime_r(&run->now, &local);
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wformat-nonliteral" /* no format makes strftime read another argument */
    size_t size = strftime(text, ROOM, format, &local);
#pragma GCC diagnostic pop
    return gk_j_str(run, (gk_j_text){text, NULL, size});
}

const gk_j_builtin gk_j_globals[] = {
    {"range", range, "start stop step", 0},         {"dict", make_mapping, NULL, J_DICT},
    {"namespace", make_mapping, NULL, J_NAMESPACE}, {"raise_exception", raise_exception, "message", 0},
    {"strftime_now", strftime_now, "format", 0},    {0},
};

static gk_j_value dict_get(gk_j_run *run, const gk_j_call *call) {
    const gk_j_value *found = gk_j_lookup(run, call->self.list, call->arg[0]);
    return found ? *found : or_else(call->arg[1], J_OF(J_NONE));
}

static gk_j_value dict_items(gk_j_run *run, const gk_j_call *call) {
    return gk_j_pairs(run, J_VIEW, call->self.list);
}

static gk_j_value dict_column(gk_j_run *run, const gk_j_call *call) {
    gk_j_value view = gk_j_collection(run, J_VIEW);
    for (size_t i = (size_t)call->variant; i < call->self.list->count; i += 2)
        gk_j_push(run, view.list, call->self.list->items[i]);
    return view;
}

/* Jinja2's immutable sandbox forbids append and pop, but some Kimi K2 templates keep a queue of their own. */
static gk_j_list *own_list(gk_j_run *run, gk_j_value list) {
    if (list.type != J_LIST || list.list->frozen)
        gk_j_error(run, "a template may change only the lists that it made");
    return list.list;
}

static gk_j_value list_append(gk_j_run *run, const gk_j_call *call) {
    if (call->arg[0].type == J_MISSING)
        gk_j_wrong_type(run, call->arg[0], "an item");
    gk_j_push(run, own_list(run, call->self), call->arg[0]);
    return J_OF(J_NONE);
}

static gk_j_value list_pop(gk_j_run *run, const gk_j_call *call) {
    gk_j_list *list = own_list(run, call->self), before = *list;
    int64_t index = gk_j_int_or(run, call->arg[0], -1);
    index += index < 0 ? (int64_t)before.count : 0;
    if (index < 0 || (size_t)index >= before.count)
        gk_j_error(run, "pop from outside a list");
    list->count = list->capacity = (size_t)index;
    for (size_t i = (size_t)index + 1; i < before.count; i++)
        gk_j_push(run, list, before.items[i]);
    return before.items[index];
}

static gk_j_value list_index(gk_j_run *run, const gk_j_call *call) {
    for (size_t i = 0; i < call->self.list->count; i++)
        if (gk_j_compare(run, J_EQ, call->self.list->items[i], call->arg[0]))
            return gk_j_int((int64_t)i);
    gk_j_error(run, "the item is not in the list");
}

static gk_j_value loop_cycle(gk_j_run *run, const gk_j_call *call) {
    if (call->positional.count == 0)
        gk_j_error(run, "nothing to cycle through");
    return call->positional.items[call->self.loop->index % call->positional.count];
}

const gk_j_builtin *gk_j_find_method(gk_j_value object, gk_str name) {
    static const gk_j_builtin of_dict[] = {
        {"get", dict_get, "key default", 0},
        {"items", dict_items, "", 0},
        {"keys", dict_column, "", 0},
        {"values", dict_column, "", 1},
        {0},
    };
    static const gk_j_builtin of_list[] = {
        {"append", list_append, "item", 0},
        {"pop", list_pop, "index", 0},
        {"index", list_index, "item", 0},
        {0},
    };
    static const gk_j_builtin of_loop[] = {{"cycle", loop_cycle, NULL, 0}, {0}};
    switch (object.type) {
    case J_STRING: return gk_j_find_builtin(gk_j_string_methods, name);
    case J_DICT: return gk_j_find_builtin(of_dict, name);
    case J_LIST:
    case J_TUPLE: return gk_j_find_builtin(of_list, name);
    case J_LOOP: return gk_j_find_builtin(of_loop, name);
    default: return NULL;
    }
}

static gk_j_value filter_default(gk_j_run *run, const gk_j_call *call) {
    bool absent = call->self.type == J_UNDEFINED || (gk_j_truth(call->arg[1]) && !gk_j_truth(call->self));
    return absent ? or_else(call->arg[0], gk_j_word(run, "")) : call->self;
}

/* A number as it is, the number that a string spells, or J_MISSING. */
static gk_j_value read_number(gk_j_run *run, gk_j_value value) {
    if (value.type == J_UNDEFINED)
        gk_j_wrong_type(run, value, "a number");
    if (value.type != J_STRING)
        return gk_j_is_number(value) ? value : J_OF(J_MISSING);
    gk_j_text digits = gk_j_strip(run, value.string->text, NULL, J_BOTH);
    const char *text = terminated(run, digits);
    char *end;
    int64_t integer = strtoll(text, &end, 10);
    if (digits.size > 0 && end == text + digits.size && integer != INT64_MIN && integer != INT64_MAX)
        return gk_j_int(integer);
    double real = strtod(text, &end);
    return digits.size > 0 && end == text + digits.size && !strpbrk(text, "xX(") ? gk_j_float(real) : J_OF(J_MISSING);
}

static gk_j_value filter_int(gk_j_run *run, const gk_j_call *call) {
    gk_j_value number = read_number(run, call->self);
    if (gk_j_is_whole(number))
        return gk_j_int(number.integer);
    if (number.type == J_MISSING || !isfinite(number.real))
        return or_else(call->arg[0], gk_j_int(0));
    if (fabs(number.real) >= 0x1p63)
        gk_j_fail(run, GK_LIMIT, "an integer needs more than 64 bits");
    return gk_j_int((int64_t)number.real);
}

static gk_j_value filter_float(gk_j_run *run, const gk_j_call *call) {
    gk_j_value number = read_number(run, call->self);
    return number.type == J_MISSING ? or_else(call->arg[0], gk_j_float(0)) : gk_j_float(gk_j_need_real(run, number));
}

static gk_j_value filter_abs(gk_j_run *run, const gk_j_call *call) {
    return gk_j_operate(run, J_MULTIPLY, call->self, gk_j_int(signbit(gk_j_need_real(run, call->self)) ? -1 : 1));
}

static gk_j_value filter_round(gk_j_run *run, const gk_j_call *call) {
    double real = gk_j_need_real(run, call->self);
    int64_t places = gk_j_int_or(run, call->arg[0], 0);
    gk_str method = gk_j_given(call->arg[1]) ? gk_j_bytes(gk_j_need_text(run, call->arg[1])) : gk_str_of("common");
    if (places < 0 || places > 20)
        gk_j_fail(run, GK_UNSUPPORTED, "round keeps from 0 to 20 places");
    if (!gk_str_is(method, "common")) {
        double scale = pow(10, (double)places);
        return gk_j_float((gk_str_is(method, "ceil") ? ceil(real * scale) : floor(real * scale)) / scale + 0.0);
    }
    char text[340]; /* printf rounds the exact value, as Python does */
    gk_j_spend(run, sizeof text);
    snprintf(text, sizeof text, "%.*f", (int)places, real);
    return gk_j_is_whole(call->self) ? gk_j_int(call->self.integer) : gk_j_float(strtod(text, NULL));
}

/* The transformers package's tojson, which is json.dumps and escapes no HTML. */
static gk_j_value filter_tojson(gk_j_run *run, const gk_j_call *call) {
    gk_j_value indent = call->arg[1], separators = call->arg[2];
    gk_j_json_style style = {
        .ascii = gk_j_truth(call->arg[0]), .sorted = gk_j_truth(call->arg[3]), .indented = gk_j_given(indent)};
    if (style.indented)
        style.indent = gk_j_indentation(run, indent);
    style.comma = gk_j_plain(gk_str_of(style.indented ? "," : ", "));
    style.colon = gk_j_plain(gk_str_of(": "));
    if (gk_j_given(separators)) {
        style.comma = gk_j_need_text(run, gk_j_item(run, separators, gk_j_int(0)));
        style.colon = gk_j_need_text(run, gk_j_item(run, separators, gk_j_int(1)));
    }
    gk_j_buf out = {0};
    gk_j_print_json(run, &out, call->self, &style);
    return gk_j_str(run, gk_j_view(&out));
}

const gk_j_builtin *gk_j_find_filter(gk_str name) {
    static const gk_j_builtin of_scalars[] = {
        {"default", filter_default, "default_value boolean", 0},
        {"d", filter_default, "default_value boolean", 0},
        {"int", filter_int, "default", 0},
        {"float", filter_float, "default", 0},
        {"abs", filter_abs, "", 0},
        {"round", filter_round, "precision method", 0},
        {"tojson", filter_tojson, "ensure_ascii indent separators sort_keys", 0},
        {0},
    };
    const gk_j_builtin *filter = gk_j_find_builtin(of_scalars, name);
    filter = filter ? filter : gk_j_find_builtin(gk_j_string_filters, name);
    return filter ? filter : gk_j_find_builtin(gk_j_list_filters, name);
}
