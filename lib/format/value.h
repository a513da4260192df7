/* A metadata value. It borrows the header's bytes as GGUF encodes them, so a vocabulary is never copied. */
#ifndef GK_FORMAT_VALUE_H
#define GK_FORMAT_VALUE_H

#include "base/str.h"

#include <stdint.h>

/* Numbered as in GGUF. */
typedef enum {
    GK_VALUE_U8,
    GK_VALUE_I8,
    GK_VALUE_U16,
    GK_VALUE_I16,
    GK_VALUE_U32,
    GK_VALUE_I32,
    GK_VALUE_F32,
    GK_VALUE_BOOL,
    GK_VALUE_STRING,
    GK_VALUE_ARRAY,
    GK_VALUE_U64,
    GK_VALUE_I64,
    GK_VALUE_F64,
    GK_VALUE_TYPES,
} gk_value_type;

typedef struct {
    gk_value_type type;
    gk_value_type element; /* of an array */
    uint64_t count;        /* of an array */
    const uint8_t *data;   /* a number's bytes, a string's text or an array's elements; NULL if they were skipped */
    size_t size;
    bool swapped; /* the file's byte order is not this machine's */
} gk_value;

/* Each is false, and leaves `out` alone, if `value` is NULL or of another kind. So a default can be put there first. */
bool gk_value_uint(const gk_value *value, uint64_t *out); /* any integer that is not negative, or a bool */
bool gk_value_int(const gk_value *value, int64_t *out);   /* any integer that fits, or a bool */
bool gk_value_real(const gk_value *value, double *out);   /* any number */
bool gk_value_bool(const gk_value *value, bool *out);
bool gk_value_text(const gk_value *value, gk_str *out); /* no NUL follows it */

/* 0 for NULL, and for anything but an array. */
uint64_t gk_value_count(const gk_value *value);
/* An element of an array of numbers or bools. False for anything else, and past the end. */
bool gk_value_at(const gk_value *array, uint64_t index, gk_value *element);

/* Walks an array of any kind: for (gk_items items = gk_items_of(array); gk_items_next(&items, &element);) */
typedef struct {
    gk_value rest;
} gk_items;

gk_items gk_items_of(const gk_value *array); /* empty for NULL, a skipped array and anything but an array */
bool gk_items_next(gk_items *items, gk_value *element);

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
