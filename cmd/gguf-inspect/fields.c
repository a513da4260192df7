#include "inspect.h"

static gk_value kept(fields *all, gk_value_type type, const void *data, size_t size) {
    return (gk_value){.type = type, .data = (const uint8_t *)gk_arena_text(&all->arena, data, size), .size = size};
}

static gk_value value_of(fields *all, const json_t *json) {
    if (json_is_integer(json))
        return kept(all, GK_VALUE_I64, &(int64_t){json_integer_value(json)}, sizeof(int64_t));
    if (json_is_real(json))
        return kept(all, GK_VALUE_F64, &(double){json_real_value(json)}, sizeof(double));
    if (json_is_boolean(json))
        return kept(all, GK_VALUE_BOOL, &(uint8_t){json_is_true(json)}, 1);
    char *dumped = json_is_string(json) ? NULL : json_dumps(json, JSON_ENCODE_ANY | JSON_COMPACT);
    gk_str text = dumped ? gk_str_of(dumped) : gk_json_str(json);
    gk_value value = kept(all, GK_VALUE_STRING, text.data, text.size);
    free(dumped);
    return value;
}

static void flatten(fields *all, const char *prefix, json_t *object) {
    enum { LONGEST_PREFIX = 256 }; /* past it an object stays one value, or the names could dwarf the file */
    const char *name;
    json_t *member;
    json_object_foreach(object, name, member) {
        const char *key = gk_arena_format(&all->arena, "%s%s%s", prefix, *prefix ? "." : "", name);
        if (json_object_size(member) > 0 && strlen(key) < LONGEST_PREFIX)
            flatten(all, key, member);
        else
            GK_PUSH(&all->list, (gk_entry){gk_str_of(key), value_of(all, member)});
    }
}

fields fields_of(const gk_model *model) {
    fields all = {0};
    size_t count;
    const gk_entry *entries = gk_model_entries(model, &count);
    for (size_t i = 0; i < count; i++)
        GK_PUSH(&all.list, entries[i]);
    flatten(&all, "", (json_t *)gk_model_config(model));
    for (size_t i = 0; i < all.list.count; i++)
        all.longest_key = GK_MAX(all.longest_key, (int)all.list.items[i].key.size);
    return all;
}

void fields_free(fields *all) {
    free(all->list.items);
    gk_arena_free(&all->arena);
}
