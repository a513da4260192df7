/* Products of weights, as they lie in the file, with activations. Each call runs on the calling thread alone. */
#ifndef GK_KERNEL_MATMUL_H
#define GK_KERNEL_MATMUL_H

#include "format/type.h"

#include <stddef.h>

enum {
    GK_ROW_TILE = 32,             /* share rows among threads in multiples of this, for speed */
    GK_MATMUL_SCRATCH = 512 << 10 /* bytes for each thread, aligned to 64 */
};

/* Rows follow each other without gaps, at any alignment. Nothing outside them is read. */
typedef struct {
    gk_type type;
    const void *data;
    size_t rows, cols;
} gk_matrix;

bool gk_matmul_supports(gk_type type);
void gk_dequantise(gk_type type, const void *row, size_t cols, float *values);

/* Activations are rounded and laid out once, and then serve every matrix whose type wants the same form. */
typedef int gk_input_form;
enum { GK_INPUT_FORMS = 7 }; /* forms are below this */

gk_input_form gk_input_form_of(gk_type type);
/* For one token; a multiple of 64. */
size_t gk_input_bytes(gk_input_form form, size_t cols);
/* `input` is aligned to 64. */
void gk_input_prepare(gk_input_form form, const float *values, size_t cols, void *input);

typedef struct {
    gk_matrix matrix;
    size_t tokens;
    const void *const *inputs; /* [tokens], prepared */
    float *const *outputs;     /* [tokens] */
    size_t first_output;       /* row r goes to outputs[token][first_output + r] */
} gk_product;

/* The bits of a result depend on its row, its input, `tokens` and the instruction set: never on which other rows are in
 * the call, nor on addresses. */
void gk_matmul(const gk_product *product, void *scratch);

#endif
