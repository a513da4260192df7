#include "model/census.h"

#include "base/map.h"

/* Only a corrupt file gets near the top. */
static uint64_t sum(uint64_t a, uint64_t b) {
    return a > UINT64_MAX - b ? UINT64_MAX : a + b;
}

static void add(gk_tally *tally, uint64_t parameters, uint64_t bytes) {
    tally->tensors++;
    tally->parameters = sum(tally->parameters, parameters);
    tally->bytes = sum(tally->bytes, bytes);
}

/* The bits of each weight in a checkpoint's packed tensors: GPTQ's, AWQ's, MLX's or compressed-tensors'. */
static uint64_t packed_bits(const json_t *config) {
    const json_t *method = json_object_get(config, "quantization_config");
    if (!method)
        method = json_object_get(json_object_get(config, "text_config"), "quantization_config");
    const json_t *group = json_object_iter_value(json_object_iter(json_object_get(method, "config_groups")));
    json_int_t bits = json_integer_value(group ? json_object_get(json_object_get(group, "weights"), "num_bits")
                                               : json_object_get(method, "bits"));
    return bits >= 1 && bits <= 8 ? bits : 4;
}

static bool ends_with_any(gk_str name, const char *const *endings, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (gk_str_ends(name, endings[i]))
            return true;
    return false;
}

static uint64_t checkpoint_parameters(const gk_tensor *tensor, uint64_t bits) {
    static const char *const packed[] = {"_blocks", ".weight_packed", ".qweight", ".weight"};
    static const char *const scales[] = {
        "_scales",       ".scales",       ".biases",         ".qzeros",      ".g_idx",
        "_scale_inv",    ".weight_scale", ".weight_scale_2", ".input_scale", ".weight_shape",
        "_global_scale", "_zero_point",   "absmax",          "quant_map",
    };
    if (ends_with_any(tensor->name, scales, GK_COUNT(scales)))
        return 0;
    bool container = tensor->type == GK_U8 || tensor->type == GK_I32 || tensor->type == GK_U32;
    return container && tensor->sized && ends_with_any(tensor->name, packed, GK_COUNT(packed))
               ? tensor->bytes * 8 / bits
               : tensor->values;
}

static int most_bytes_first(const void *left, const void *right) {
    const gk_tally *a = left, *b = right;
    return a->bytes != b->bytes ? (a->bytes < b->bytes ? 1 : -1) : strcmp(a->name, b->name);
}

static uint32_t experts_used(const gk_model *model, const gk_shape *shape) {
    uint64_t used = 0;
    gk_str architecture;
    for (uint32_t i = 0; shape && i < shape->layer_count; i++)
        used = GK_MAX(used, shape->layers[i].experts_used);
    if (used == 0 && gk_value_text(gk_model_get(model, "general.architecture"), &architecture))
        gk_value_uint(gk_model_getf(model, "%.*s.expert_used_count", GK_STR_ARG(architecture)), &used);
    return GK_MIN(used, UINT32_MAX);
}

static uint64_t less_unused(const gk_census *census, uint64_t all, uint64_t experts) {
    return all - experts / census->expert_count * (census->expert_count - census->experts_used);
}

gk_census gk_census_take(const gk_model *model, const gk_shape *shape) {
    gk_census census = {.experts_used = experts_used(model, shape)};
    bool checkpoint = gk_model_format(model) == GK_FORMAT_SAFETENSORS;
    uint64_t bits = packed_bits(gk_model_config(model));
    gk_map places = {0};
    size_t count;
    const gk_tensor *tensors = gk_model_tensors(model, &count);
    for (const gk_tensor *tensor = tensors; tensor < tensors + count; tensor++) {
        uint64_t parameters = checkpoint ? checkpoint_parameters(tensor, bits) : tensor->values;
        uint32_t place = census.types.count;
        if (census.types.count == 0 || !gk_map_get(&places, gk_str_of(tensor->type_name), &place)) {
            gk_map_add(&places, gk_str_of(tensor->type_name), place);
            GK_PUSH(&census.types, (gk_tally){.name = tensor->type_name});
        }
        add(&census.types.items[place], parameters, tensor->bytes);
        add(&census.all, parameters, tensor->bytes);
        gk_expert_slices experts = gk_tensor_experts(tensor);
        if (experts.count > 0)
            add(&census.experts, parameters, tensor->bytes);
        census.expert_count = GK_MAX(census.expert_count, experts.first + experts.count);
    }
    gk_map_free(&places);
    if (census.types.count > 0)
        qsort(census.types.items, census.types.count, sizeof(gk_tally), most_bytes_first);
    if (census.expert_count == 0) {
        census.experts_used = 0;
        census.active = census.all;
    } else if (census.experts_used > 0 && census.experts_used <= census.expert_count) {
        census.active.parameters = less_unused(&census, census.all.parameters, census.experts.parameters);
        census.active.bytes = less_unused(&census, census.all.bytes, census.experts.bytes);
    }
    return census;
}

void gk_census_free(gk_census *census) {
    free(census->types.items);
}
