/* The table at the end of a seekable zstd file. No I/O. */
#ifndef GK_STORE_SEEK_TABLE_H
#define GK_STORE_SEEK_TABLE_H

#include "base/error.h"

#include <stddef.h>
#include <stdint.h>

enum { GK_SEEK_FOOTER = 9, GK_MAX_FRAMES = 1 << 22 };

typedef struct {
    uint64_t stored, plain; /* where a frame starts */
} gk_frame;

typedef struct {
    gk_frame *frames; /* and one more, which marks the end; the caller frees them */
    size_t count;
} gk_seek_table;

/* From the file's last bytes, the size of its table; 0 if it has none. */
bool gk_seek_table_size(const uint8_t footer[GK_SEEK_FOOTER], uint64_t file_size, uint64_t *size, gk_error *err);
bool gk_seek_table_parse(const uint8_t *bytes, uint64_t size, uint64_t file_size, gk_seek_table *table, gk_error *err);
/* The last frame that starts at or before a plain offset. */
const gk_frame *gk_seek_table_find(const gk_seek_table *table, uint64_t offset);

#endif
