/* The filters of lists and dicts. */
#include "text/jinja/builtin.h"

/* Follows an attribute path such as "function.name" or "0". With no path, gives the item. */
static gk_j_value follow(gk_j_run *run, gk_j_value item, gk_j_value path) {
    if (!gk_j_given(path))
        return item;
    if (path.type != J_STRING)
        return gk_j_item(run, item, path);
    gk_j_text text = path.string->text;
    for (size_t start = 0, end; start <= text.size; start = end + 1) {
        int64_t index = 0;
        for (end = start; end < text.size && text.data[end] != '.'; end++) {
            unsigned digit = (unsigned)(text.data[end] - '0');
            index = index < 0 || index > INT32_MAX || digit > 9 ? -1 : 10 * index + digit;
        }
        gk_j_spend(run, 1 + (end - start) / 8);
        gk_j_value key = end - start == text.size ? path : gk_j_str(run, gk_j_cut(text, start, end));
        item = gk_j_item(run, item, index >= 0 && end > start ? gk_j_int(index) : key);
    }
    return item;
}

static gk_j_list keys_of(gk_j_run *run, gk_j_list items, gk_j_value path, bool case_sensitive) {
    gk_j_list keys = {0};
    for (size_t i = 0; i < items.count; i++) {
        gk_j_value key = follow(run, items.items[i], path);
        gk_j_push(run, &keys, key.type == J_STRING && !case_sensitive ? gk_j_lower(run, key.string->text) : key);
    }
    return keys;
}

/* A merge sort, as qsort is not stable and a failed comparison could not jump out of it. */
gk_j_value gk_j_sort(gk_j_run *run, gk_j_list items, gk_j_list keys, bool descending) {
    size_t count = keys.count, *order = gk_j_alloc(run, count, sizeof *order),
           *merged = gk_j_alloc(run, count, sizeof *order);
    for (size_t i = 0; i < count; i++)
        order[i] = i;
    for (size_t width = 1; width < count; width *= 2) {
        for (size_t start = 0; start < count; start += 2 * width) {
            size_t middle = GK_MIN(start + width, count), end = GK_MIN(middle + width, count);
            for (size_t a = start, b = middle, to = start; to < end; to++) {
                bool second = a == middle || (b < end && gk_j_compare(run, descending ? J_GT : J_LT,
                                                                      keys.items[order[b]], keys.items[order[a]]));
                merged[to] = order[second ? b++ : a++];
            }
        }
        memcpy(order, merged, count * sizeof *order);
    }
    gk_j_value sorted = gk_j_collection(run, J_LIST);
    for (size_t i = 0; i < count; i++)
        gk_j_push(run, sorted.list, items.items[order[i]]);
    return sorted;
}

static gk_j_value sort(gk_j_run *run, const gk_j_call *call) {
    gk_j_list items = gk_j_iterate(run, call->self);
    return gk_j_sort(run, items, keys_of(run, items, call->arg[2], gk_j_truth(call->arg[1])), gk_j_truth(call->arg[0]));
}

static gk_j_value pairs_of(gk_j_run *run, gk_j_value dict) {
    if (dict.type != J_DICT)
        gk_j_wrong_type(run, dict, "a dict");
    return gk_j_pairs(run, J_GENERATOR, dict.list);
}

static gk_j_value dictsort(gk_j_run *run, const gk_j_call *call) {
    gk_j_list pairs = *pairs_of(run, call->self).list;
    bool by_value = gk_j_given(call->arg[1]) && gk_str_is(gk_j_bytes(gk_j_need_text(run, call->arg[1])), "value");
    return gk_j_sort(run, pairs, keys_of(run, pairs, gk_j_int(by_value), gk_j_truth(call->arg[0])),
                     gk_j_truth(call->arg[2]));
}

static gk_j_value dict_items(gk_j_run *run, const gk_j_call *call) {
    return call->self.type == J_UNDEFINED ? gk_j_collection(run, J_GENERATOR) : pairs_of(run, call->self);
}

static gk_j_value extreme(gk_j_run *run, const gk_j_call *call) {
    gk_j_list items = gk_j_iterate(run, call->self), keys = keys_of(run, items, call->arg[1], gk_j_truth(call->arg[0]));
    size_t best = 0;
    for (size_t i = 1; i < keys.count; i++)
        if (gk_j_compare(run, (gk_j_operator)call->variant, keys.items[i], keys.items[best]))
            best = i;
    return items.count ? items.items[best] : J_OF(J_UNDEFINED);
}

static gk_j_value unique(gk_j_run *run, const gk_j_call *call) {
    gk_j_list items = gk_j_iterate(run, call->self), keys = keys_of(run, items, call->arg[1], gk_j_truth(call->arg[0]));
    gk_j_value seen = gk_j_collection(run, J_LIST), result = gk_j_collection(run, J_GENERATOR);
    for (size_t i = 0; i < keys.count; i++) {
        if (gk_j_compare(run, J_IN, keys.items[i], seen))
            continue;
        gk_j_push(run, seen.list, keys.items[i]);
        gk_j_push(run, result.list, items.items[i]);
    }
    return result;
}

static gk_j_value sum(gk_j_run *run, const gk_j_call *call) {
    gk_j_list terms = keys_of(run, gk_j_iterate(run, call->self), call->arg[0], true);
    gk_j_value total = gk_j_given(call->arg[1]) ? call->arg[1] : gk_j_int(0);
    for (size_t i = 0; i < terms.count; i++)
        total = gk_j_operate(run, J_ADD, total, terms.items[i]);
    return total;
}

static gk_j_value join(gk_j_run *run, const gk_j_call *call) {
    gk_j_text separator = call->arg[0].type == J_MISSING ? gk_j_plain(gk_str_of("")) : gk_j_to_text(run, call->arg[0]);
    return gk_j_join(run, keys_of(run, gk_j_iterate(run, call->self), call->arg[1], true), separator);
}

static gk_j_value length(gk_j_run *run, const gk_j_call *call) {
    return gk_j_int((int64_t)gk_j_length(run, call->self));
}

static gk_j_value list(gk_j_run *run, const gk_j_call *call) {
    gk_j_list items = gk_j_iterate(run, call->self);
    return gk_j_share(run, J_LIST, items, 0, items.count);
}

static gk_j_value end_item(gk_j_run *run, const gk_j_call *call) {
    gk_j_list items = gk_j_iterate(run, call->self);
    if (call->self.type == J_GENERATOR)
        *call->self.list = *gk_j_share(run, J_LIST, items, 1, items.count).list;
    return items.count ? items.items[call->variant == J_LEFT ? 0 : items.count - 1] : J_OF(J_UNDEFINED);
}

static gk_j_value reverse(gk_j_run *run, const gk_j_call *call) {
    gk_j_type type = call->self.type;
    gk_j_value none = J_OF(J_NONE);
    gk_j_value reversed = gk_j_slice(run, type == J_STRING ? call->self : list(run, call), none, none, gk_j_int(-1));
    if (type != J_STRING && type != J_GENERATOR)
        reversed.type = J_GENERATOR;
    return reversed;
}

/* map and select take anything false, such as none, for an empty list. */
static gk_j_list items_if_any(gk_j_run *run, gk_j_value value) {
    return gk_j_truth(value) ? gk_j_iterate(run, value) : (gk_j_list){0};
}

/* Applies the filter or test that positional argument `index` names, with the arguments after that one. */
static gk_j_value apply_named(gk_j_run *run, const gk_j_call *call, size_t index, bool is_test, gk_j_value item) {
    gk_str name = gk_j_bytes(gk_j_need_text(run, call->positional.items[index]));
    const gk_j_builtin *builtin = is_test ? gk_j_find_builtin(gk_j_tests, name) : gk_j_find_filter(name);
    gk_j_list rest = {.items = call->positional.items + index + 1, .count = call->positional.count - index - 1};
    return gk_j_invoke(run, gk_j_need_builtin(run, builtin, name), item, rest, call->keywords);
}

static gk_j_value map(gk_j_run *run, const gk_j_call *call) {
    gk_j_list items = items_if_any(run, call->self);
    const gk_j_value *path = gk_j_lookup(run, &call->keywords, gk_j_word(run, "attribute"));
    const gk_j_value *fallback = gk_j_lookup(run, &call->keywords, gk_j_word(run, "default"));
    gk_j_value result = gk_j_collection(run, J_GENERATOR);
    for (size_t i = 0; i < items.count; i++) {
        gk_j_value item = items.items[i];
        if (call->positional.count > 0)
            item = apply_named(run, call, 0, false, item);
        else if (!path)
            gk_j_error(run, "map needs a filter or an attribute");
        else if ((item = follow(run, item, *path)).type == J_UNDEFINED && fallback && gk_j_given(*fallback))
            item = *fallback;
        gk_j_push(run, result.list, item);
    }
    return result;
}

enum { KEEP = 1, BY_ATTRIBUTE = 2 };

static gk_j_value choose(gk_j_run *run, const gk_j_call *call) {
    gk_j_list items = items_if_any(run, call->self);
    size_t test = call->variant & BY_ATTRIBUTE ? 1 : 0;
    if (call->positional.count < test)
        gk_j_error(run, "the attribute's name is missing");
    gk_j_value result = gk_j_collection(run, J_GENERATOR);
    gk_j_spend(run, items.count);
    for (size_t i = 0; i < items.count; i++) {
        gk_j_value verdict = test ? follow(run, items.items[i], call->positional.items[0]) : items.items[i];
        if (call->positional.count > test)
            verdict = apply_named(run, call, test, true, verdict);
        if (gk_j_truth(verdict) == (call->variant & KEEP))
            gk_j_push(run, result.list, items.items[i]);
    }
    return result;
}

const gk_j_builtin gk_j_list_filters[] = {
    {"length", length, "", 0},
    {"count", length, "", 0},
    {"list", list, "", 0},
    {"items", dict_items, "", 0},
    {"join", join, "d attribute", 0},
    {"first", end_item, "", J_LEFT},
    {"last", end_item, "", J_RIGHT},
    {"reverse", reverse, "", 0},
    {"map", map, NULL, 0},
    {"select", choose, NULL, KEEP},
    {"reject", choose, NULL, 0},
    {"selectattr", choose, NULL, BY_ATTRIBUTE | KEEP},
    {"rejectattr", choose, NULL, BY_ATTRIBUTE},
    {"sort", sort, "reverse case_sensitive attribute", 0},
    {"dictsort", dictsort, "case_sensitive by reverse", 0},
    {"min", extreme, "case_sensitive attribute", J_LT},
    {"max", extreme, "case_sensitive attribute", J_GT},
    {"unique", unique, "case_sensitive attribute", 0},
    {"sum", sum, "attribute start", 0},
    {0},
};
