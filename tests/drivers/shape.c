/* shape MODEL: prints the model's shape as JSON. shape MODEL plan: builds its plan, and prints what that took. */
#include "model/shape.h"

#include "base/os.h"
#include "model/model.h"
#include "model/plan.h"

static json_t *layer_to_json(const gk_layer_shape *layer) {
    static const char *const kinds[] = {"attention", "latent", "delta net", "mamba", "short conv", "unknown"};
    return json_pack("{ss si si si si si si si si si si}", "kind", kinds[layer->kind], "heads", layer->heads,
                     "kv_heads", layer->kv_heads, "key_size", layer->key_size, "value_size", layer->value_size,
                     "window", layer->window, "cache_layer", layer->cache_layer, "dense_size", layer->dense_size,
                     "experts", layer->experts, "experts_used", layer->experts_used, "expert_size", layer->expert_size);
}

static bool print_shape(const gk_model *model, gk_error *err) {
    gk_shape shape;
    bool ok = gk_shape_read(model, &shape, err);
    if (ok) {
        json_t *layers = json_array();
        for (uint32_t i = 0; i < shape.layer_count; i++)
            json_array_append_new(layers, layer_to_json(&shape.layers[i]));
        gk_json_print(json_pack("{so sb sb si si si si si si so}", "name", gk_json_text(gk_str_of(shape.name)), "known",
                                shape.arch != NULL, "runnable", !shape.refusal.code, "width", shape.width, "vocab_size",
                                shape.vocab_size, "trained_context", shape.trained_context, "prediction_layers",
                                shape.prediction_layers, "conv_values", shape.recurrent.conv_values, "state_values",
                                shape.recurrent.state_values, "layers", layers),
                      stdout);
    }
    gk_shape_free(&shape);
    return ok;
}

static bool print_plan(gk_model *model, gk_error *err) {
    gk_plan plan;
    double start = gk_now();
    if (!gk_plan_build(model, &plan, err))
        return false;
    double seconds = gk_now() - start;
    json_t *unexpected = json_array();
    for (size_t i = 0; i < plan.unexpected_count; i++)
        json_array_append_new(unexpected, gk_json_text(gk_str_of(plan.unexpected[i])));
    gk_json_print(json_pack("{si sf sI so}", "weights", plan.weight_count, "seconds", seconds, "bytes",
                            (json_int_t)plan.arena.bytes, "unexpected", unexpected),
                  stdout);
    gk_plan_free(&plan);
    return true;
}

int main(int argc, char **argv) {
    if (argc < 2)
        return 2;
    gk_error err;
    gk_store *store = gk_store_open(&(gk_store_options){.no_disk = true}, &err);
    gk_model *model = store ? gk_model_open(store, argv[1], &err) : NULL;
    bool ok = model && (argc > 2 ? print_plan(model, &err) : print_shape(model, &err));
    if (model)
        gk_model_close(model);
    if (store)
        gk_store_close(store);
    return ok ? 0 : gk_report("shape", &err);
}
