/* All that the headers say, as one line of JSON. */
#include "inspect.h"

static void add_member(gk_buf *out, const char *name, uint64_t number, bool known) {
    gk_buf_text(out, ",\"");
    gk_buf_text(out, name);
    gk_buf_text(out, known ? "\":" : "\":null");
    if (known)
        add_number(out, number);
}

static void add_summary(gk_buf *out, const gk_model *model) {
    facts about;
    facts_gather(&about, model);
    const gk_census *census = &about.census;
    gk_buf_text(out, ",\"summary\":{\"architecture\":");
    add_json_text(out, about.architecture.size ? about.architecture : gk_str_of("unknown"));
    gk_buf_printf(out, ",\"attention\":\"%s\",\"bits_per_weight\":%.4f", about.attention_kind,
                  gk_tally_bits(&census->all));
    add_member(out, "parameters", census->all.parameters, true);
    add_member(out, "active_parameters", census->active.parameters, census->active.parameters || !census->expert_count);
    add_member(out, "experts", census->expert_count, true);
    add_member(out, "experts_used", census->experts_used, census->experts_used || !census->expert_count);
    add_member(out, "layers", about.layers, about.layers);
    add_member(out, "context", about.context, about.context);
    add_member(out, "vocabulary", about.vocabulary, about.vocabulary);
    add_member(out, "tensor_bytes", census->all.bytes, true);
    add_member(out, "expert_bytes", census->experts.bytes, true);
    gk_buf_text(out, "}");
    facts_free(&about);
}

static void add_parts(gk_buf *out, const gk_model *model) {
    size_t count;
    const gk_part *parts = gk_model_parts(model, &count);
    gk_buf_text(out, ",\"parts\":[");
    for (size_t i = 0; i < count; i++) {
        const gk_header *header = &parts[i].header;
        gk_buf_text(out, i > 0 ? ",{\"name\":" : "{\"name\":");
        add_json_text(out, gk_str_of(parts[i].name));
        add_member(out, "bytes", parts[i].size, parts[i].size != GK_SIZE_UNKNOWN);
        add_member(out, "header_bytes", header->size, header->size);
        add_member(out, "version", header->version, header->version);
        gk_buf_printf(out, ",\"byte_order\":\"%s\"}", header->big_endian ? "big" : "little");
    }
    gk_buf_text(out, "]");
}

static void print_metadata_member(gk_buf *out, const gk_model *model) {
    size_t count;
    const gk_entry *entries = gk_model_entries(model, &count);
    gk_buf_text(out, ",\"metadata\":{");
    for (size_t i = 0; i < count; i++) {
        gk_buf_text(out, i > 0 ? "," : "");
        add_json_text(out, entries[i].key);
        gk_buf_text(out, ":");
        add_json_value(out, &entries[i].value);
        put(out);
    }
    gk_buf_text(out, "}");
    char *config = json_dumps(gk_model_config(model), JSON_COMPACT | JSON_ENSURE_ASCII);
    if (config)
        gk_buf_printf(out, ",\"config\":%s", config);
    free(config);
}

static void print_tensors_member(gk_buf *out, const gk_model *model) {
    size_t count;
    const gk_tensor *tensors = gk_model_tensors(model, &count);
    gk_buf_text(out, ",\"tensors\":[");
    for (size_t i = 0; i < count; i++) {
        gk_buf_text(out, i > 0 ? ",{\"name\":" : "{\"name\":");
        add_json_text(out, tensors[i].name);
        gk_buf_text(out, ",\"type\":");
        add_json_text(out, gk_str_of(tensors[i].type_name));
        gk_buf_text(out, ",\"shape\":[");
        add_shape(out, model, &tensors[i], ",");
        gk_buf_text(out, "]");
        add_member(out, "part", tensors[i].part, true);
        add_member(out, "offset", tensors[i].offset, true);
        add_member(out, "bytes", tensors[i].bytes, true);
        gk_buf_text(out, "}");
        put(out);
    }
    gk_buf_text(out, "]");
}

void print_json(const gk_model *model) {
    gk_buf out = {0};
    gk_buf_text(&out, "{\"model\":");
    add_json_text(&out, gk_str_of(gk_model_reference(model)));
    gk_buf_printf(&out, ",\"format\":\"%s\"", gk_model_format(model) == GK_FORMAT_GGUF ? "gguf" : "safetensors");
    add_summary(&out, model);
    add_parts(&out, model);
    print_metadata_member(&out, model);
    print_tensors_member(&out, model);
    gk_buf_text(&out, "}\n");
    put(&out);
    gk_buf_free(&out);
}
