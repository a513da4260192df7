#include "engine/piece.h"

#include <math.h>
#include <string.h>

/* Stored rows that are transposed together, so that whole cache lines are written. */
enum { BAND = 32 };

uint64_t gk_stored_bytes(const gk_weight *weight) {
    if (!weight->rows)
        return 0;
    if (weight->transposed.width)
        return weight->cols * gk_row_bytes(weight->type, weight->transposed.width);
    return weight->rows * gk_row_bytes(weight->type, weight->cols);
}

gk_type gk_resident_type(const gk_weight *weight) {
    /* Blocks run along the stored rows, so a quantised matrix cannot be transposed as it is. */
    return weight->transposed.width && weight->type != GK_F16 && weight->type != GK_BF16 ? GK_F32 : weight->type;
}

static gk_type converted_type(const gk_piece *piece) {
    return piece->as_floats ? GK_F32 : gk_resident_type(&piece->weight);
}

uint64_t gk_piece_converted_bytes(const gk_piece *piece) {
    if (!piece->as_floats && !piece->weight.transposed.width)
        return 0;
    return piece->weight.rows * gk_row_bytes(converted_type(piece), piece->weight.cols);
}

/* Writes columns `first` to `first + count` of the result from as many stored rows of values of `size` bytes. */
static inline void transpose_band(const gk_weight *w, const char *band, size_t first, size_t count, size_t size,
                                  char *out) {
    for (size_t row = 0; row < w->rows; row++) {
        size_t value = w->transposed.first + row * w->transposed.step;
        for (size_t i = 0; i < count; i++)
            memcpy(out + (row * w->cols + first + i) * size, band + (i * w->transposed.width + value) * size, size);
    }
}

static void transpose(const gk_piece *piece, const char *stored, char *out) {
    const gk_weight *w = &piece->weight;
    size_t width = w->transposed.width, row_bytes = gk_row_bytes(w->type, width);
    float *floats = converted_type(piece) == GK_F32 ? GK_NEW(float, BAND *width) : NULL;
    for (size_t first = 0; first < w->cols; first += BAND) {
        size_t count = GK_MIN(BAND, w->cols - first);
        if (floats) {
            gk_dequantise(w->type, stored + first * row_bytes, count * width, floats);
            transpose_band(w, (const char *)floats, first, count, sizeof(float), out);
        } else {
            transpose_band(w, stored + first * row_bytes, first, count, sizeof(uint16_t), out);
        }
    }
    free(floats);
}

void gk_piece_convert(const gk_piece *piece, const void *stored, void *converted) {
    const gk_weight *weight = &piece->weight;
    size_t count = (size_t)weight->rows * weight->cols;
    if (weight->transposed.width)
        transpose(piece, stored, converted);
    else
        gk_dequantise(weight->type, stored, count, converted);
    float *values = converted;
    for (size_t i = 0; weight->transform != GK_AS_STORED && i < count; i++)
        values[i] = weight->transform == GK_PLUS_ONE ? values[i] + 1 : -expf(values[i]);
}
