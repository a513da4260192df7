/* A zstd decoder with its place in a file. One thread at a time. */
#ifndef GK_STORE_DECODER_H
#define GK_STORE_DECODER_H

#include "store/seek_table.h"
#include "store/store.h"

typedef struct gk_decoder gk_decoder;

/* `table` is NULL for a file that is not seekable. */
gk_decoder *gk_decoder_new(gk_file *stored, const gk_seek_table *table);
void gk_decoder_free(gk_decoder *decoder);
/* How many bytes it would have to decode to get to `offset`. */
uint64_t gk_decoder_distance(const gk_decoder *decoder, uint64_t offset);
/* `got` falls short at the end of the file. After a failure the decoder can only be freed. */
bool gk_decoder_read(gk_decoder *decoder, uint64_t offset, uint64_t length, void *into, uint64_t *got, gk_error *err);

#endif
