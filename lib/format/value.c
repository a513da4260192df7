#include "format/value.h"

#include "base/reader.h"

static const struct {
    const char *name;
    uint8_t width;
    enum { OTHER, UNSIGNED, SIGNED, REAL } kind;
} value_types[GK_VALUE_TYPES] = {
    {"u8", 1, UNSIGNED},  {"i8", 1, SIGNED},  {"u16", 2, UNSIGNED},  {"i16", 2, SIGNED},   {"u32", 4, UNSIGNED},
    {"i32", 4, SIGNED},   {"f32", 4, REAL},   {"bool", 1, UNSIGNED}, {"string", 0, OTHER}, {"array", 0, OTHER},
    {"u64", 8, UNSIGNED}, {"i64", 8, SIGNED}, {"f64", 8, REAL},
};

size_t gk_value_width(gk_value_type type) {
    return value_types[type].width;
}

const char *gk_value_type_name(gk_value_type type) {
    return value_types[type].name;
}

static uint64_t bits_of(const gk_value *value) {
    return gk_load_uint(value->data, gk_value_width(value->type), value->swapped);
}

bool gk_value_int(const gk_value *value, int64_t *out) {
    if (!value)
        return false;
    if (value_types[value->type].kind == SIGNED) {
        unsigned spare = 64 - 8 * gk_value_width(value->type);
        *out = (int64_t)(bits_of(value) << spare) >> spare;
        return true;
    }
    if (value_types[value->type].kind != UNSIGNED || bits_of(value) > INT64_MAX)
        return false;
    *out = (int64_t)bits_of(value);
    return true;
}

bool gk_value_uint(const gk_value *value, uint64_t *out) {
    int64_t number;
    if (!(value && value->type == GK_VALUE_U64) && !(gk_value_int(value, &number) && number >= 0))
        return false;
    *out = bits_of(value);
    return true;
}

bool gk_value_real(const gk_value *value, double *out) {
    int64_t whole;
    if (!value || value->type == GK_VALUE_BOOL || value_types[value->type].kind == OTHER)
        return false;
    uint64_t bits = bits_of(value);
    if (value->type == GK_VALUE_F64) {
        memcpy(out, &bits, sizeof *out);
    } else if (value->type == GK_VALUE_F32) {
        float single;
        memcpy(&single, &(uint32_t){bits}, sizeof single);
        *out = single;
    } else {
        *out = gk_value_int(value, &whole) ? (double)whole : (double)bits;
    }
    return true;
}

bool gk_value_bool(const gk_value *value, bool *out) {
    if (!value || value->type != GK_VALUE_BOOL)
        return false;
    *out = value->data[0] != 0;
    return true;
}

bool gk_value_text(const gk_value *value, gk_str *out) {
    if (!value || value->type != GK_VALUE_STRING)
        return false;
    *out = (gk_str){(const char *)value->data, value->size};
    return true;
}

uint64_t gk_value_count(const gk_value *value) {
    return value && value->type == GK_VALUE_ARRAY ? value->count : 0;
}

bool gk_value_at(const gk_value *array, uint64_t index, gk_value *element) {
    if (index >= gk_value_count(array) || !array->data || gk_value_width(array->element) == 0)
        return false;
    size_t width = gk_value_width(array->element);
    *element = (gk_value){
        .type = array->element, .data = array->data + index * width, .size = width, .swapped = array->swapped};
    return true;
}

gk_items gk_items_of(const gk_value *array) {
    return gk_value_count(array) > 0 && array->data ? (gk_items){*array} : (gk_items){0};
}

/* The reader has checked every length, and has bounded the nesting. */
bool gk_items_next(gk_items *items, gk_value *element) {
    gk_value *rest = &items->rest;
    gk_str text;
    if (rest->count == 0)
        return false;
    *element = (gk_value){.type = rest->element, .data = rest->data, .swapped = rest->swapped};
    if (gk_items_next_text(items, &text)) {
        element->data = (const uint8_t *)text.data;
        element->size = text.size;
        return true;
    }
    element->size = gk_value_width(element->type);
    if (element->type == GK_VALUE_ARRAY) {
        element->element = gk_load_uint(rest->data, 4, rest->swapped);
        element->count = gk_load_uint(rest->data + 4, 8, rest->swapped);
        element->data += 12;
        element->size = element->count * gk_value_width(element->element);
        gk_value inner;
        if (element->size == 0)
            for (gk_items walk = gk_items_of(element); gk_items_next(&walk, &inner);)
                element->size = walk.rest.data - element->data;
    }
    rest->data = element->data + element->size;
    rest->count--;
    return true;
}
