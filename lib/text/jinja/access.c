/* Attributes, items and slices. */
#include "text/jinja/builtin.h"

static gk_j_value undefined(gk_j_value key) {
    return (gk_j_value){.type = J_UNDEFINED, .string = key.type == J_STRING ? key.string : NULL};
}

static gk_j_value loop_attribute(const gk_j_loop *loop, gk_str name) {
    int64_t index = (int64_t)loop->index, length = (int64_t)loop->over.count;
    const struct {
        const char *name;
        gk_j_value value;
    } attributes[] = {
        {"index0", gk_j_int(index)},
        {"first", gk_j_bool(index == 0)},
        {"last", gk_j_bool(index == length - 1)},
        {"index", gk_j_int(index + 1)},
        {"length", gk_j_int(length)},
        {"revindex", gk_j_int(length - index)},
        {"revindex0", gk_j_int(length - index - 1)},
        {"previtem", index > 0 ? loop->over.items[index - 1] : J_OF(J_MISSING)},
        {"nextitem", index < length - 1 ? loop->over.items[index + 1] : J_OF(J_MISSING)},
        {"depth", gk_j_int(1)},
        {"depth0", gk_j_int(0)},
    };
    for (size_t i = 0; i < GK_COUNT(attributes); i++)
        if (gk_str_is(name, attributes[i].name))
            return attributes[i].value;
    return J_OF(J_MISSING);
}

static gk_j_value find_attribute(gk_j_run *run, gk_j_value object, gk_j_value key) {
    if (key.type != J_STRING)
        return J_OF(J_MISSING);
    gk_str name = gk_j_bytes(key.string->text);
    gk_j_value found = object.type == J_LOOP ? loop_attribute(object.loop, name) : J_OF(J_MISSING);
    const gk_j_builtin *method = found.type == J_MISSING ? gk_j_find_method(object, name) : NULL;
    return method ? gk_j_bind(run, method, object) : found;
}

static gk_j_value find_item(gk_j_run *run, gk_j_value object, gk_j_value key) {
    if (object.type == J_UNDEFINED)
        gk_j_wrong_type(run, object, "something to look into");
    if (object.type == J_DICT || object.type == J_NAMESPACE) {
        const gk_j_value *found = gk_j_lookup(run, object.list, key);
        return found ? *found : J_OF(J_MISSING);
    }
    if (!gk_j_is_whole(key) || !(gk_j_is_indexed(object) || object.type == J_STRING))
        return J_OF(J_MISSING);
    int64_t index = key.integer < 0 ? key.integer + (int64_t)gk_j_length(run, object) : key.integer;
    if (index < 0)
        return J_OF(J_MISSING);
    if (object.type != J_STRING)
        return (size_t)index < object.list->count ? object.list->items[index] : J_OF(J_MISSING);
    gk_j_text text = object.string->text;
    size_t start = gk_j_char_offset(run, text, (size_t)index), end = start;
    if (start == text.size)
        return J_OF(J_MISSING);
    gk_j_next_char(text, &end);
    return gk_j_str(run, gk_j_cut(text, start, end));
}

/* The two differ only in what they try first: `schema.items` is a method, and `schema['items']` may be a member. */
gk_j_value gk_j_attribute(gk_j_run *run, gk_j_value object, gk_j_value name) {
    gk_j_value found = find_attribute(run, object, name);
    if (found.type == J_MISSING)
        found = find_item(run, object, name);
    return found.type == J_MISSING ? undefined(name) : found;
}

gk_j_value gk_j_item(gk_j_run *run, gk_j_value object, gk_j_value key) {
    gk_j_value found = find_item(run, object, key);
    if (found.type == J_MISSING)
        found = find_attribute(run, object, key);
    return found.type == J_MISSING ? undefined(key) : found;
}

static int64_t slice_bound(gk_j_run *run, gk_j_value bound, int64_t length, bool backward, int64_t otherwise) {
    if (!gk_j_given(bound))
        return otherwise;
    int64_t index = gk_j_need_int(run, bound);
    return index < 0 ? GK_MAX(index + length, backward ? -1 : 0) : GK_MIN(index, length - backward);
}

gk_j_value gk_j_slice(gk_j_run *run, gk_j_value object, gk_j_value start, gk_j_value stop, gk_j_value step) {
    if (object.type != J_STRING && !gk_j_is_indexed(object))
        gk_j_wrong_type(run, object, "a string or a list");
    int64_t length = (int64_t)gk_j_length(run, object), stride = gk_j_int_or(run, step, 1);
    if (stride == 0)
        gk_j_error(run, "a slice's step is zero");
    stride = GK_MAX(GK_MIN(stride, INT32_MAX), -INT32_MAX);
    bool backward = stride < 0;
    int64_t from = slice_bound(run, start, length, backward, backward ? length - 1 : 0);
    int64_t to = slice_bound(run, stop, length, backward, backward ? -1 : length);
    if (stride == 1 && object.type == J_STRING) {
        gk_j_text text = object.string->text;
        return gk_j_str(
            run, gk_j_cut(text, gk_j_char_offset(run, text, from), gk_j_char_offset(run, text, GK_MAX(from, to))));
    }
    gk_j_list items = gk_j_iterate(run, object);
    if (stride == 1)
        return gk_j_share(run, object.type, items, from, to);
    gk_j_list picked = {0};
    for (int64_t i = from; backward ? i > to : i < to; i += stride)
        gk_j_push(run, &picked, items.items[i]);
    if (object.type == J_STRING)
        return gk_j_join(run, picked, gk_j_plain(gk_str_of("")));
    return gk_j_share(run, object.type, picked, 0, picked.count);
}
