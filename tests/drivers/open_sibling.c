/* open_sibling SIBLING MODEL: opens MODEL with SIBLING's help, and prints its token count and its tensors' offsets. */
#include "model/model.h"

#include <inttypes.h>

static const gk_model *itself(void *model) {
    return model;
}

int main(int argc, char **argv) {
    gk_error err = {.code = GK_USAGE, .what = "name two models"};
    gk_store *store = argc == 3 ? gk_store_open(&(gk_store_options){0}, &err) : NULL;
    gk_model *sibling = store ? gk_model_open(store, argv[1], &err) : NULL;
    gk_model *model =
        sibling ? gk_model_open_with(store, argv[2], &(gk_model_options){.sibling = itself, .user = sibling}, &err)
                : NULL;
    gk_model_close(sibling);
    if (!model)
        return gk_report("open_sibling", &err);
    printf("%" PRIu64 " tokens\n", gk_value_count(gk_model_get(model, "tokenizer.ggml.tokens")));
    size_t count;
    const gk_tensor *tensors = gk_model_tensors(model, &count);
    for (size_t i = 0; i < count; i++)
        printf("%s %" PRIu64 "\n", tensors[i].name.data, tensors[i].offset);
    gk_model_close(model);
    gk_store_close(store);
    return 0;
}
