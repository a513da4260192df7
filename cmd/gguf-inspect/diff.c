/* The keys and tensors in which two models differ. Where a tensor lies is no difference, and no weight is read. */
#include "inspect.h"

#include "base/map.h"
#include "base/reader.h"

enum { CONTEXT_BYTES = 8, PIPED_VALUE = 200 };

typedef struct {
    const gk_model *models[2];
    bool json;
    gk_table table;
    size_t columns; /* for each side's value */
    size_t changes;
} diff;

/* `sides` are empty where that model lacks the thing. */
static void report(diff *d, const char *kind, gk_str name, gk_buf sides[2], bool before, bool after) {
    const char *change = !before ? "+" : !after ? "-" : "~";
    if (d->json) {
        gk_buf line = {0};
        add_json_text(&line, name);
        printf("{\"change\":\"%s\",\"kind\":\"%s\",\"name\":%s,\"a\":%s,\"b\":%s}\n",
               !before  ? "added"
               : !after ? "removed"
                        : "changed",
               kind, line.data, before ? sides[0].data : "null", after ? sides[1].data : "null");
        gk_buf_free(&line);
    } else {
        gk_table_styled(&d->table,
                        !before  ? GK_STYLE_GREEN
                        : !after ? GK_STYLE_RED
                                 : GK_STYLE_YELLOW,
                        gk_str_of(change));
        if (!d->table.terminal.is_terminal)
            gk_table_text(&d->table, gk_str_of(kind));
        gk_table_text(&d->table, name);
        gk_table_text(&d->table, gk_buf_view(&sides[0]));
        gk_table_text(&d->table, gk_buf_view(&sides[1]));
    }
    d->changes++;
    gk_buf_free(&sides[0]);
    gk_buf_free(&sides[1]);
}

static bool same_type(const gk_value *a, const gk_value *b) {
    return a->type == b->type && a->element == b->element;
}

/* `*from` becomes the element or the byte at which they part. */
static bool differ(const gk_value *a, const gk_value *b, uint64_t *from) {
    *from = 0;
    if (!same_type(a, b))
        return true;
    if (a->type == GK_VALUE_ARRAY) {
        gk_items as = gk_items_of(a), bs = gk_items_of(b);
        gk_value x, y;
        for (uint64_t inner; gk_items_next(&as, &x) && gk_items_next(&bs, &y); ++*from)
            if (differ(&x, &y, &inner))
                return true;
        return a->count != b->count;
    }
    if (a->type != GK_VALUE_STRING)
        return gk_load_uint(a->data, a->size, a->swapped) != gk_load_uint(b->data, b->size, b->swapped);
    while (*from < a->size && *from < b->size && a->data[*from] == b->data[*from])
        ++*from;
    return *from < GK_MAX(a->size, b->size);
}

static void compare_key(diff *d, gk_str key, const gk_value *a, const gk_value *b) {
    uint64_t from = 0;
    if (a && b && !differ(a, b, &from))
        return;
    const gk_value *values[] = {a, b};
    gk_buf sides[2] = {{0}};
    if (a && b && a->type == GK_VALUE_STRING)
        from = GK_MAX(a->size, b->size) > d->columns && from > CONTEXT_BYTES ? from - CONTEXT_BYTES : 0;
    for (int i = 0; i < 2; i++) {
        if (!values[i])
            continue;
        if (d->json) {
            add_json_value(&sides[i], values[i]);
            continue;
        }
        if (a && b && !same_type(a, b)) {
            add_type(&sides[i], values[i]);
            gk_buf_text(&sides[i], " ");
        }
        add_brief_value(&sides[i], values[i], from, d->columns - sides[i].size);
    }
    report(d, "key", key, sides, a, b);
}

static void compare_keys(diff *d, const fields *a, const fields *b) {
    gk_map in_a = {0}, in_b = {0};
    uint32_t at;
    for (size_t i = 0; i < b->list.count; i++)
        gk_map_add(&in_b, b->list.items[i].key, i);
    for (size_t i = 0; i < a->list.count; i++) {
        const gk_entry *entry = &a->list.items[i];
        if (gk_map_add(&in_a, entry->key, i))
            compare_key(d, entry->key, &entry->value,
                        gk_map_get(&in_b, entry->key, &at) ? &b->list.items[at].value : NULL);
    }
    for (size_t i = 0; i < b->list.count; i++)
        if (gk_map_add(&in_a, b->list.items[i].key, 0))
            compare_key(d, b->list.items[i].key, NULL, &b->list.items[i].value);
    gk_map_free(&in_a);
    gk_map_free(&in_b);
}

static void compare_tensor(diff *d, gk_str name, const gk_tensor *a, const gk_tensor *b) {
    bool same_shape = a && b && memcmp(a->shape, b->shape, sizeof a->shape) == 0;
    if (same_shape && strcmp(a->type_name, b->type_name) == 0)
        return;
    const gk_tensor *tensors[] = {a, b};
    gk_buf sides[2] = {{0}};
    for (int i = 0; i < 2; i++) {
        if (!tensors[i])
            continue;
        gk_buf_text(&sides[i], d->json ? "{\"type\":" : "");
        (d->json ? add_json_text : gk_buf_str)(&sides[i], gk_str_of(tensors[i]->type_name));
        if (same_shape && !d->json && d->table.terminal.is_terminal)
            continue;
        gk_buf_text(&sides[i], d->json ? ",\"shape\":[" : " ");
        add_shape(&sides[i], d->models[i], tensors[i], d->json ? "," : "x");
        gk_buf_text(&sides[i], d->json ? "]}" : "");
    }
    report(d, "tensor", name, sides, a, b);
}

static void compare_tensors(diff *d) {
    size_t count;
    const gk_tensor *tensors = gk_model_tensors(d->models[0], &count);
    for (size_t i = 0; i < count; i++)
        compare_tensor(d, tensors[i].name, &tensors[i], gk_model_tensor(d->models[1], tensors[i].name.data));
    tensors = gk_model_tensors(d->models[1], &count);
    for (size_t i = 0; i < count; i++)
        if (!gk_model_tensor(d->models[0], tensors[i].name.data))
            compare_tensor(d, tensors[i].name, NULL, &tensors[i]);
}

void print_diff(const gk_model *before, const gk_model *after, bool json) {
    enum { USUAL_NAME = 32, GAPS = 7, LEAST_VALUE = 14 };
    static const gk_column piped[5] = {{0}};
    static const gk_column aligned[] = {{.title = ""}, {.title = "KEY OR TENSOR"}, {.title = "A"}, {.title = "B"}};
    gk_terminal terminal = gk_terminal_of(stdout);
    diff d = {.models = {before, after}, .json = json, .columns = PIPED_VALUE};
    fields a = fields_of(before), b = fields_of(after);
    int names = GK_MAX(USUAL_NAME, GK_MAX(a.longest_key, b.longest_key));
    if (terminal.is_terminal)
        d.columns = GK_MAX((terminal.columns - names - GAPS) / 2, LEAST_VALUE);
    d.table = terminal.is_terminal ? gk_table_start(stdout, aligned, GK_COUNT(aligned))
                                   : gk_table_start(stdout, piped, GK_COUNT(piped));
    compare_keys(&d, &a, &b);
    size_t keys = d.changes;
    compare_tensors(&d);
    gk_table_end(&d.table);
    if (terminal.is_terminal && !json)
        printf("%sKeys that differ: %zu. Tensors that differ in type or shape: %zu.\n", d.changes ? "\n" : "", keys,
               d.changes - keys);
    fields_free(&a);
    fields_free(&b);
}
