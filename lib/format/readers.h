/* What the two readers share. Private to this folder. */
#ifndef GK_FORMAT_READERS_H
#define GK_FORMAT_READERS_H

#include "format/scan.h"

#define GK_FETCH_AGAIN "download the file again, and compare its size with the original's"

gk_scan_status gk_gguf_step(gk_scan *scan, const uint8_t *data, size_t size, gk_error *err);
void gk_gguf_scan_free(struct gk_gguf_scan *gguf);
gk_scan_status gk_safetensors_step(gk_scan *scan, const uint8_t *data, size_t size, gk_error *err);

/* Asks for `need` bytes in all, or `want` if the file has them. Fails if it cannot hold `need`. */
gk_scan_status gk_scan_ask(gk_scan *scan, uint64_t need, uint64_t want, gk_error *err);
/* Fails unless `count` things of `each` bytes can follow position `at`. */
bool gk_scan_fits(const gk_scan *scan, uint64_t at, uint64_t count, uint64_t each, const char *things, gk_error *err);
/* Sets `values`, `sized` and, if it is sized, `bytes`, from the type and the first `dims` of the shape. */
bool gk_tensor_measure(gk_tensor *tensor, gk_error *err);

#endif
