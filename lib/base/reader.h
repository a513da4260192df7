/* Bounds-checked reading of binary data in either byte order. */
#ifndef GK_BASE_READER_H
#define GK_BASE_READER_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define GK_HOST_BIG_ENDIAN (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__)

/* An integer of 1, 2, 4 or 8 bytes, at any alignment. `swapped` means not in this machine's byte order. */
static inline uint64_t gk_load_uint(const uint8_t *data, size_t width, bool swapped) {
    uint16_t u16;
    uint32_t u32;
    uint64_t u64;
    switch (width) {
    case 1: return *data;
    case 2: memcpy(&u16, data, 2); return swapped ? __builtin_bswap16(u16) : u16;
    case 4: memcpy(&u32, data, 4); return swapped ? __builtin_bswap32(u32) : u32;
    default: memcpy(&u64, data, 8); return swapped ? __builtin_bswap64(u64) : u64;
    }
}

/* Reading past `size` gives zeros and still moves `at`, so a record is read whole and then checked once. */
typedef struct {
    const uint8_t *data;
    uint64_t size, at;
    bool swapped;
} gk_reader;

static inline bool gk_reader_overran(const gk_reader *reader) {
    return reader->at > reader->size;
}

static inline void gk_reader_skip(gk_reader *reader, uint64_t bytes) {
    if (__builtin_add_overflow(reader->at, bytes, &reader->at))
        reader->at = UINT64_MAX;
}

static inline uint64_t gk_reader_uint(gk_reader *reader, size_t width) {
    gk_reader_skip(reader, width);
    return gk_reader_overran(reader) ? 0 : gk_load_uint(reader->data + reader->at - width, width, reader->swapped);
}

#endif
