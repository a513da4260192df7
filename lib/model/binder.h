/* Finds a plan's weights among a model's tensors, checks their shapes, and accounts for every tensor.
 *
 * `names` are words: the GGUF name, then those that checkpoints use, all without the scope's prefix; "-" is no name.
 * A weight that is missing or misshapen comes back absent and fails the binder, so a caller binds on and checks once.
 */
#ifndef GK_MODEL_BINDER_H
#define GK_MODEL_BINDER_H

#include "model/model.h"
#include "model/plan.h"
#include "model/shape.h"

typedef struct {
    const gk_model *model;
    const gk_shape *shape;
    gk_plan *plan;
    gk_error *err;
    bool failed;
    const char *root, *layers; /* what names start with: the language model's, and its layers' */
    char scope[96];
    bool *taken; /* for each of the model's tensors */
    size_t missing;
    gk_buf missing_names;
} gk_binder;

/* `count` matrices of one shape, one after another. With a NULL tensor, the model does not have them. */
typedef struct {
    const gk_tensor *tensor;
    uint32_t count, rows, cols;
} gk_stack;

void gk_binder_open(gk_binder *binder, const gk_model *model, const gk_shape *shape, gk_plan *plan, gk_error *err);
/* Fails if a tensor was missing, or one is left over that would change the answer. Lists the rest in the plan. */
bool gk_binder_close(gk_binder *binder);

/* Sets the prefix of names: the model's own, a layer's, or that of the output head, which lies outside the model's. */
void gk_bind_in_model(gk_binder *binder);
void gk_bind_in_layer(gk_binder *binder, uint32_t layer);
void gk_bind_in_head(gk_binder *binder);

bool gk_bind_exists(const gk_binder *binder, const char *names, const char *suffix);
/* Accounts for a tensor that the model may have but does not use. */
void gk_bind_ignore(gk_binder *binder, const char *names, const char *suffix);
gk_stack gk_bind_stack(gk_binder *binder, const char *names, const char *suffix, gk_presence presence, uint32_t count,
                       uint32_t rows, uint32_t cols);

/* Some rows of one matrix, as a weight of its own. */
gk_weight gk_stack_rows(gk_binder *binder, const gk_stack *stack, uint32_t matrix, uint32_t first, uint32_t rows);
/* Some values of one matrix, which is taken as one long row. */
gk_vector gk_stack_values(gk_binder *binder, const gk_stack *stack, uint32_t matrix, uint32_t first, uint32_t count);
/* Every `step`th column of `stored` from `first` on, as the rows of a weight. */
gk_weight gk_transposed(gk_weight stored, uint32_t first, uint32_t step);

/* These take whole names. */
gk_vector gk_bind_vector(gk_binder *binder, const char *names, gk_presence presence, uint32_t size);
/* These add ".weight" and ".bias". */
gk_weight gk_bind_matrix(gk_binder *binder, const char *names, gk_presence presence, uint32_t rows, uint32_t cols);
gk_vector gk_bind_bias(gk_binder *binder, const char *names, gk_presence presence, uint32_t size);
gk_vector gk_bind_norm(gk_binder *binder, const char *names, gk_presence presence, uint32_t size);
gk_linear gk_bind_linear(gk_binder *binder, const char *names, gk_presence bias, uint32_t outputs, uint32_t inputs);

#endif
