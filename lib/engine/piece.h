/* One run of a file's bytes, and the form in which the kernels get it. */
#ifndef GK_ENGINE_PIECE_H
#define GK_ENGINE_PIECE_H

#include "kernel/matmul.h"
#include "model/plan.h"

typedef struct {
    gk_weight weight;
    bool as_floats;   /* a vector */
    const void *data; /* while its unit is in memory */
} gk_piece;

uint64_t gk_stored_bytes(const gk_weight *weight);
/* The type that a matrix has once it is in memory. */
gk_type gk_resident_type(const gk_weight *weight);
/* The memory that its converted form takes; 0 if it is used as it is stored. */
uint64_t gk_piece_converted_bytes(const gk_piece *piece);
void gk_piece_convert(const gk_piece *piece, const void *stored, void *converted);

static inline gk_matrix gk_piece_matrix(const gk_piece *piece) {
    return (gk_matrix){gk_resident_type(&piece->weight), piece->data, piece->weight.rows, piece->weight.cols};
}

#endif
