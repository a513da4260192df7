#include "inspect.h"

static gk_str text_of(const gk_model *model, const char *key) {
    gk_str text = gk_str_of("");
    gk_value_text(gk_model_get(model, key), &text);
    return text;
}

/* What the file itself says, for when its shape as a whole makes no sense. */
static uint64_t stated(const facts *about, const char *gguf_key, const char *config_key) {
    json_int_t configured = json_integer_value(json_object_get(gk_model_config(about->model), config_key));
    uint64_t number = GK_MAX(configured, 0);
    gk_value_uint(gk_model_getf(about->model, "%.*s.%s", GK_STR_ARG(about->architecture), gguf_key), &number);
    return number;
}

static void find_attention(facts *about) {
    bool recurrent = false;
    for (uint32_t i = 0; about->has_shape && i < about->shape.layer_count; i++) {
        const gk_layer_shape *layer = &about->shape.layers[i];
        if (layer->kind != GK_LAYER_ATTENTION && layer->kind != GK_LAYER_LATENT)
            recurrent |= layer->kind != GK_LAYER_UNKNOWN;
        else if (!about->attention && layer->heads > 0)
            about->attention = layer;
    }
    const gk_layer_shape *first = about->attention;
    if (!first)
        about->attention_kind = recurrent ? "recurrent" : "unknown";
    else if (first->kind == GK_LAYER_LATENT)
        about->attention_kind = "latent";
    else if (first->kv_heads == first->heads)
        about->attention_kind = "multi-head";
    else
        about->attention_kind = first->kv_heads == 1 ? "multi-query" : "grouped-query";
}

static uint64_t file_bytes(const facts *about) {
    size_t count;
    uint64_t bytes = 0;
    const gk_part *parts = gk_model_parts(about->model, &count);
    for (size_t i = 0; i < count; i++) {
        if (parts[i].size == GK_SIZE_UNKNOWN)
            return about->census.all.bytes;
        bytes += parts[i].size;
    }
    return bytes;
}

void facts_gather(facts *about, const gk_model *model) {
    gk_error ignored;
    *about =
        (facts){.model = model, .name = text_of(model, "general.name"), .licence = text_of(model, "general.license")};
    const gk_shape *shape = &about->shape;
    bool shaped = about->has_shape = gk_shape_read(model, &about->shape, &ignored);
    about->census = gk_census_take(model, shaped ? shape : NULL);
    about->architecture = shape->arch ? gk_str_of(shape->name) : text_of(model, "general.architecture");
    if (about->architecture.size == 0)
        about->architecture = gk_json_str(json_object_get(gk_model_config(model), "model_type"));
    if (gk_str_is(about->licence, "other") && gk_model_get(model, "general.license.name"))
        about->licence = text_of(model, "general.license.name");
    about->layers = shaped ? shape->layer_count : stated(about, "block_count", "num_hidden_layers");
    about->width = shaped ? shape->width : stated(about, "embedding_length", "hidden_size");
    about->context = shaped ? shape->trained_context : stated(about, "context_length", "max_position_embeddings");
    about->vocabulary = gk_value_count(gk_model_get(model, "tokenizer.ggml.tokens"));
    if (about->vocabulary == 0)
        about->vocabulary = shaped ? shape->vocab_size : stated(about, "vocab_size", "vocab_size");
    about->bytes = file_bytes(about);
    find_attention(about);
}

void facts_free(facts *about) {
    gk_census_free(&about->census);
    gk_shape_free(&about->shape);
}
