#include "store/seek_table.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    gk_error err;
    gk_seek_table table;
    uint64_t bytes;
    if (size < GK_SEEK_FOOTER || !gk_seek_table_size(data + size - GK_SEEK_FOOTER, size, &bytes, &err) || bytes == 0 ||
        !gk_seek_table_parse(data + size - bytes, bytes, size, &table, &err))
        return 0;
    uint64_t plain = table.frames[table.count].plain;
    const gk_frame *frame = gk_seek_table_find(&table, plain / 2);
    if (plain > 0 && (frame->plain > plain / 2 || frame[1].plain <= plain / 2 || frame[1].stored > size))
        abort();
    free(table.frames);
    return 0;
}
