#include "model/opened.h"

#include <stdarg.h>

enum { LONGEST_NAME = 512 };

const char *gk_model_reference(const gk_model *model) {
    return model->located.reference;
}

const struct gk_located *gk_model_located(const gk_model *model) {
    return &model->located;
}

gk_file_format gk_model_format(const gk_model *model) {
    const gk_part *part = model->parts;
    while (part->header.size == 0) /* at least one has been read */
        part++;
    return part->header.format;
}

gk_store *gk_model_store(const gk_model *model) {
    return model->store;
}

uint64_t gk_model_header_bytes(const gk_model *model) {
    return model->header_bytes;
}

const gk_entry *gk_model_entries(const gk_model *model, size_t *count) {
    *count = model->parts[0].header.entry_count;
    return model->parts[0].header.entries;
}

const gk_value *gk_model_get(const gk_model *model, const char *key) {
    uint32_t index;
    return gk_map_get(&model->keys, gk_str_of(key), &index) ? &model->parts[0].header.entries[index].value : NULL;
}

const gk_value *gk_model_getf(const gk_model *model, const char *format, ...) {
    char key[LONGEST_NAME];
    va_list arguments;
    va_start(arguments, format);
    size_t size = vsnprintf(key, sizeof key, format, arguments);
    va_end(arguments);
    return size < sizeof key ? gk_model_get(model, key) : NULL;
}

const json_t *gk_model_config(const gk_model *model) {
    return model->config;
}

const gk_tensor *gk_model_tensors(const gk_model *model, size_t *count) {
    *count = model->tensor_count;
    return model->tensors;
}

const gk_tensor *gk_model_tensor(const gk_model *model, const char *name) {
    uint32_t index;
    return gk_map_get(&model->tensor_names, gk_str_of(name), &index) ? &model->tensors[index] : NULL;
}

const gk_tensor *gk_model_tensorf(const gk_model *model, const char *format, ...) {
    char name[LONGEST_NAME];
    va_list arguments;
    va_start(arguments, format);
    size_t size = vsnprintf(name, sizeof name, format, arguments);
    va_end(arguments);
    return size < sizeof name ? gk_model_tensor(model, name) : NULL;
}

const gk_part *gk_model_parts(const gk_model *model, size_t *count) {
    *count = model->part_count;
    return model->parts;
}

gk_file *gk_model_file(const gk_model *model, const gk_tensor *tensor) {
    return model->parts[tensor->part].file;
}

const gk_problem *gk_model_problems(const gk_model *model, size_t *count) {
    *count = model->problems.count;
    return model->problems.items;
}

bool gk_model_sound(const gk_model *model, gk_error *err) {
    for (size_t i = 0; i < model->problems.count; i++) {
        const gk_problem *problem = &model->problems.items[i];
        if (problem->severity == GK_FATAL)
            return gk_fail(err, GK_MALFORMED, problem->next, "%s: %s", gk_model_reference(model), problem->text);
    }
    return true;
}

/* The number that follows `word` in `name` as a component of its own. */
static bool number_after(const char *name, const char *word, uint32_t *number) {
    const char *found = strstr(name, word), *digits = found ? found + strlen(word) : "";
    size_t length = strspn(digits, "0123456789");
    if (length == 0 || length > 9 || digits[length] != '.')
        return false;
    *number = strtoul(digits, NULL, 10);
    return true;
}

gk_expert_slices gk_tensor_experts(const gk_tensor *tensor) {
    /* A tensor for each expert: checkpoints, and the first GGUF files of Mixtral. */
    static const char *const single[] = {".experts.", ".experts.expert_", ".ffn_gate.", ".ffn_up.", ".ffn_down."};
    /* All of a layer's experts, stacked along the outermost dimension. */
    static const char *const stacked[] = {"_exps.", "_chexps.", ".experts.", "_moe.input_linear.",
                                          "_moe.output_linear."};
    uint32_t number;
    for (size_t i = 0; i < GK_COUNT(single); i++)
        if (number_after(tensor->name.data, single[i], &number))
            return (gk_expert_slices){number, 1, tensor->bytes};
    uint64_t count = tensor->dims >= 2 ? tensor->shape[tensor->dims - 1] : 0;
    if (count == 0 || count > UINT32_MAX || strstr(tensor->name.data, "norm"))
        return (gk_expert_slices){0};
    for (size_t i = 0; i < GK_COUNT(stacked); i++)
        if (strstr(tensor->name.data, stacked[i]))
            return (gk_expert_slices){0, count, tensor->bytes / count};
    return (gk_expert_slices){0};
}

uint64_t gk_model_size(const gk_model *model) {
    return gk_located_bytes(&model->located);
}

bool gk_model_read(const gk_model *model, uint32_t part, uint64_t offset, uint64_t length, void *into, gk_error *err) {
    if (part >= model->part_count)
        return gk_fail(err, GK_USAGE, "count parts from 0", "%s has no part %u", model->located.reference, part);
    return gk_file_read(model->parts[part].file, offset, length, into, err);
}
