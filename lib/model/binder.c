#include "model/binder.h"

#include "model/arch.h"
#include "model/settings.h"

#include <inttypes.h>

enum { LISTED_BYTES = 700 }; /* of names, in one error */

static const char CHECK_FILES[] = "check the files with gguf-inspect --check, or use another conversion of the model";

/* Multimodal checkpoints nest their language model in several ways. The third is how transformers saves Kimi K2.5. */
static void find_prefixes(gk_binder *binder) {
    static const char *const prefixes[][2] = {{"model.language_model.", "model.language_model.layers."},
                                              {"language_model.model.", "language_model.model.layers."},
                                              {"language_model.model.", "language_model.model.blocks."},
                                              {"", "layers."},
                                              {"model.", "model.layers."}};
    size_t count;
    const gk_tensor *tensors = gk_model_tensors(binder->model, &count);
    for (size_t p = 0; p < GK_COUNT(prefixes); p++) {
        binder->root = prefixes[p][0];
        binder->layers = prefixes[p][1];
        for (size_t i = 0; i < count; i++)
            if (gk_str_starts(tensors[i].name, binder->layers))
                return;
    }
}

void gk_binder_open(gk_binder *binder, const gk_model *model, const gk_shape *shape, gk_plan *plan, gk_error *err) {
    size_t count;
    gk_model_tensors(model, &count);
    *binder = (gk_binder){.model = model, .shape = shape, .plan = plan, .err = err, .root = "", .layers = "blk."};
    if (shape->checkpoint)
        find_prefixes(binder);
    binder->taken = GK_NEW(bool, count + 1);
}

void gk_bind_in_model(gk_binder *binder) {
    snprintf(binder->scope, sizeof binder->scope, "%s", binder->root);
}

void gk_bind_in_layer(gk_binder *binder, uint32_t layer) {
    snprintf(binder->scope, sizeof binder->scope, "%s%u.", binder->layers, layer);
}

void gk_bind_in_head(gk_binder *binder) {
    bool nested = gk_model_tensor(binder->model, "language_model.lm_head.weight");
    snprintf(binder->scope, sizeof binder->scope, "%s", nested ? "language_model." : "");
}

static const gk_tensor *find(const gk_binder *binder, const char *names, const char *suffix) {
    gk_str name;
    if (!gk_next_field(&names, ' ', &name))
        return NULL;
    if (!binder->shape->checkpoint)
        return gk_model_tensorf(binder->model, "%s%.*s%s", binder->scope, GK_STR_ARG(name), suffix);
    const gk_tensor *tensor = NULL;
    while (!tensor && gk_next_field(&names, ' ', &name))
        tensor = gk_model_tensorf(binder->model, "%s%.*s%s", binder->scope, GK_STR_ARG(name), suffix);
    return tensor;
}

static const gk_tensor *take(gk_binder *binder, const char *names, const char *suffix) {
    size_t count;
    const gk_tensor *tensor = find(binder, names, suffix);
    if (tensor)
        binder->taken[tensor - gk_model_tensors(binder->model, &count)] = true;
    return tensor;
}

bool gk_bind_exists(const gk_binder *binder, const char *names, const char *suffix) {
    return find(binder, names, suffix) != NULL;
}

void gk_bind_ignore(gk_binder *binder, const char *names, const char *suffix) {
    take(binder, names, suffix);
}

/* Adds a name to a list for an error, or an ellipsis once it is full. */
static void list_name(gk_buf *list, const char *prefix, gk_str name, const char *suffix) {
    if (list->size < LISTED_BYTES)
        gk_buf_printf(list, "%s%s%.*s%s", list->size ? ", " : "", prefix, (int)GK_MIN(name.size, 128), name.data,
                      suffix);
    else if (!gk_str_ends(gk_buf_view(list), "..."))
        gk_buf_text(list, ", ...");
}

/* The dimensions other than 1, slowest first. Writers differ on where they put those of 1. */
static void describe(char *text, size_t size, const uint64_t *shape, size_t dims) {
    size_t used = 0;
    while (dims--)
        if (shape[dims] != 1)
            used += snprintf(text + used, size - used, "%s%" PRIu64, used ? " x " : "", shape[dims]);
    if (!used)
        snprintf(text, size, "1");
}

static bool has_shape(const gk_tensor *tensor, const uint64_t wanted[3]) {
    size_t dim = 0;
    for (size_t i = 0; i < 3; i++) {
        while (wanted[i] != 1 && dim < tensor->dims && tensor->shape[dim] == 1)
            dim++;
        if (wanted[i] != 1 && (dim == tensor->dims || tensor->shape[dim++] != wanted[i]))
            return false;
    }
    return tensor->values == wanted[0] * wanted[1] * wanted[2];
}

static bool is_float(gk_type type) {
    return type == GK_F32 || type == GK_F16 || type == GK_BF16;
}

static bool check_stack(const gk_binder *binder, const gk_stack *stack) {
    const gk_tensor *tensor = stack->tensor;
    const gk_type_info *info = gk_type_find(tensor->type);
    if (!info || (binder->shape->checkpoint && !is_float(tensor->type)))
        return gk_fail(binder->err, GK_UNSUPPORTED, "use another quantisation of the model, such as a Q4_K_M GGUF file",
                       "the type %s, of tensor %s, is not supported", tensor->type_name, tensor->name.data);
    const uint64_t wanted[3] = {stack->cols, stack->rows, stack->count};
    if (!has_shape(tensor, wanted)) {
        char is[GK_MAX_DIMS * 24], should[sizeof is];
        describe(is, sizeof is, tensor->shape, tensor->dims);
        describe(should, sizeof should, wanted, GK_COUNT(wanted));
        return gk_fail(binder->err, GK_MALFORMED, CHECK_FILES, "tensor %s is %s, but the model's settings make it %s",
                       tensor->name.data, is, should);
    }
    if (!tensor->sized || stack->cols % info->block_values)
        return gk_fail(binder->err, GK_MALFORMED, CHECK_FILES, "the rows of tensor %s are not whole %s blocks",
                       tensor->name.data, tensor->type_name);
    return true;
}

gk_stack gk_bind_stack(gk_binder *binder, const char *names, const char *suffix, gk_presence presence, uint32_t count,
                       uint32_t rows, uint32_t cols) {
    if (presence == GK_ABSENT || binder->failed)
        return (gk_stack){0};
    gk_stack stack = {take(binder, names, suffix), count, rows, cols};
    if (!stack.tensor && presence == GK_REQUIRED) {
        binder->missing++;
        list_name(&binder->missing_names, binder->scope, gk_word_for(binder->shape, names), suffix);
    }
    binder->failed = stack.tensor && !check_stack(binder, &stack);
    return binder->failed ? (gk_stack){0} : stack;
}

gk_weight gk_stack_rows(gk_binder *binder, const gk_stack *stack, uint32_t matrix, uint32_t first, uint32_t rows) {
    const gk_tensor *tensor = stack->tensor;
    if (!tensor)
        return (gk_weight){0};
    uint64_t row = (uint64_t)matrix * stack->rows + first;
    return (gk_weight){.name = tensor->name.data,
                       .file = gk_model_file(binder->model, tensor),
                       .offset = tensor->offset + row * gk_row_bytes(tensor->type, stack->cols),
                       .type = tensor->type,
                       .rows = rows,
                       .cols = stack->cols,
                       .id = binder->plan->weight_count++};
}

gk_vector gk_stack_values(gk_binder *binder, const gk_stack *stack, uint32_t matrix, uint32_t first, uint32_t count) {
    gk_vector vector = gk_stack_rows(binder, stack, matrix, 0, 1);
    if (!vector.rows)
        return vector;
    if (!is_float(vector.type) && count != stack->cols) {
        binder->failed = true;
        gk_error_set(binder->err, GK_UNSUPPORTED, CHECK_FILES, "the type %s is not supported for tensor %s",
                     stack->tensor->type_name, vector.name);
    } else if (first) {
        vector.offset += gk_row_bytes(vector.type, first);
    }
    vector.cols = count;
    return vector;
}

gk_weight gk_transposed(gk_weight stored, uint32_t first, uint32_t step) {
    gk_weight weight = stored;
    weight.rows = stored.cols / step;
    weight.cols = stored.rows;
    weight.transposed.width = stored.cols;
    weight.transposed.first = first;
    weight.transposed.step = step;
    return weight;
}

static gk_weight bind_whole(gk_binder *binder, const char *names, const char *suffix, gk_presence presence,
                            uint32_t rows, uint32_t cols) {
    gk_stack stack = gk_bind_stack(binder, names, suffix, presence, 1, rows, cols);
    return gk_stack_rows(binder, &stack, 0, 0, rows);
}

gk_vector gk_bind_vector(gk_binder *binder, const char *names, gk_presence presence, uint32_t size) {
    return bind_whole(binder, names, "", presence, 1, size);
}

gk_weight gk_bind_matrix(gk_binder *binder, const char *names, gk_presence presence, uint32_t rows, uint32_t cols) {
    return bind_whole(binder, names, ".weight", presence, rows, cols);
}

gk_vector gk_bind_bias(gk_binder *binder, const char *names, gk_presence presence, uint32_t size) {
    return bind_whole(binder, names, ".bias", presence, 1, size);
}

gk_vector gk_bind_norm(gk_binder *binder, const char *names, gk_presence presence, uint32_t size) {
    gk_vector norm = gk_bind_matrix(binder, names, presence, 1, size);
    if (binder->shape->checkpoint && gk_has_trait(binder->shape, GK_OFFSET_NORMS))
        norm.transform = GK_PLUS_ONE;
    return norm;
}

gk_linear gk_bind_linear(gk_binder *binder, const char *names, gk_presence bias, uint32_t outputs, uint32_t inputs) {
    gk_linear linear = {.weight = gk_bind_matrix(binder, names, GK_REQUIRED, outputs, inputs)};
    linear.bias = gk_bind_bias(binder, names, bias, outputs);
    return linear;
}

static bool in_prediction_layer(const gk_binder *binder, gk_str name) {
    const gk_shape *shape = binder->shape;
    if (!gk_str_starts(name, binder->layers))
        return gk_str_starts(name, "mtp.");
    unsigned long layer = strtoul(name.data + strlen(binder->layers), NULL, 10);
    return layer >= shape->layer_count && layer < shape->layer_count + shape->prediction_layers;
}

/* A part that text generation has no use for: prediction layers, other modalities, rotary tables. */
static bool is_expected(const gk_binder *binder, gk_str name) {
    bool multimodal = strstr(binder->root, "language_model");
    return in_prediction_layer(binder, name) || gk_str_ends(name, ".rotary_emb.inv_freq") ||
           (multimodal && !gk_str_has(name, "language_model.") && !gk_str_starts(name, "lm_head."));
}

/* In GGUF: vision, audio, projectors, classifiers, and the scales of activations that only some cards round. */
static bool is_harmless(gk_str name) {
    return gk_str_starts(name, "v.") || gk_str_starts(name, "a.") || gk_str_starts(name, "mm.") ||
           gk_str_starts(name, "cls.") || gk_str_ends(name, ".input_scale");
}

static bool account_for_rest(gk_binder *binder) {
    size_t count, refused = 0;
    const gk_tensor *tensors = gk_model_tensors(binder->model, &count);
    gk_plan *plan = binder->plan;
    const char **unused = GK_ARENA_NEW(&plan->arena, const char *, count + 1);
    gk_buf names = {0};
    for (size_t i = 0; i < count; i++) {
        if (binder->taken[i] || is_expected(binder, tensors[i].name))
            continue;
        unused[plan->unexpected_count++] = tensors[i].name.data;
        if (!binder->shape->checkpoint && !is_harmless(tensors[i].name)) {
            refused++;
            list_name(&names, "", tensors[i].name, "");
        }
    }
    plan->unexpected = unused;
    if (refused)
        gk_error_set(binder->err, GK_UNSUPPORTED, "use another conversion of the model",
                     "%zu tensor%s not supported in %s, and cannot be left out: %s", refused,
                     refused == 1 ? " is" : "s are", binder->shape->name, names.data);
    gk_buf_free(&names);
    return !refused;
}

bool gk_binder_close(gk_binder *binder) {
    if (!binder->failed && binder->missing)
        gk_error_set(binder->err, GK_MALFORMED, CHECK_FILES, "%zu tensor%s missing: %s", binder->missing,
                     binder->missing == 1 ? " is" : "s are", binder->missing_names.data);
    bool ok = !binder->failed && !binder->missing && account_for_rest(binder);
    gk_buf_free(&binder->missing_names);
    free(binder->taken);
    return ok;
}
