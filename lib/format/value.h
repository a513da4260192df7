/* More on metadata values than ggufkit.h has. */
#ifndef GK_FORMAT_VALUE_H
#define GK_FORMAT_VALUE_H

#include "base/str.h"

#include <stdint.h>

/* 0 for NULL, and for anything but an array. */
uint64_t gk_value_count(const gk_value *value);
/* An element of an array of numbers or bools. False for anything else, and past the end. */
bool gk_value_at(const gk_value *array, uint64_t index, gk_value *element);

/* The quick way through an array of strings. False at its end, and for any other array. */
static inline bool gk_items_next_text(gk_items *items, gk_str *text) {
    gk_value *rest = &items->rest;
    if (rest->count == 0 || rest->element != GK_VALUE_STRING)
        return false;
    uint64_t size;
    memcpy(&size, rest->data, sizeof size);
    if (rest->swapped)
        size = __builtin_bswap64(size);
    *text = (gk_str){(const char *)rest->data + sizeof size, size};
    rest->data += sizeof size + size;
    rest->count--;
    return true;
}

/* The bytes of a number or a bool; 0 for a string or an array. */
size_t gk_value_width(gk_value_type type);
const char *gk_value_type_name(gk_value_type type); /* "u32" */

#endif
