/* The input starts a GGUF file that goes on with zeros. It is checked, planned, and its tokenizer is used. */
#include "model/model.h"
#include "model/plan.h"
#include "text/tokenizer.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

enum { FILE_SIZE = 8 << 20 };

static bool read_padded(void *user, uint64_t offset, uint64_t length, void *into, gk_error *err) {
    (void)err;
    const gk_str *start = user;
    memset(into, 0, length);
    if (offset < start->size)
        memcpy(into, start->data + offset, GK_MIN(length, start->size - offset));
    return true;
}

static void use(gk_model *model) {
    gk_error err;
    gk_plan plan = {0};
    gk_plan_build(model, &plan, &err);
    gk_plan_free(&plan);

    gk_vocab *vocab = gk_vocab_load(model, &err);
    gk_tokenizer *tokenizer = vocab ? gk_tokenizer_new(vocab, &err) : NULL;
    gk_tokens tokens = {0};
    if (tokenizer &&
        gk_tokenize(tokenizer, gk_str_of("<|im_start|>It's 42 \xc3\xa9\xff\n\n a"), NULL, 0, &tokens, &err))
        gk_tokens_frame(tokenizer, &tokens);
    for (size_t i = 0; i < tokens.count; i++)
        if (tokens.items[i] < 0 || tokens.items[i] >= vocab->count)
            abort();
    free(tokens.items);
    gk_tokenizer_free(tokenizer);
    gk_vocab_free(vocab);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static gk_store *store;
    gk_error err;
    if (!store && !(store = gk_store_open(&(gk_store_options){.offline = true, .no_disk = true}, &err)))
        abort();
    gk_str start = {(const char *)data, size};
    gk_model *model = gk_model_open_reader(store, "m.gguf", FILE_SIZE, read_padded, &start, &err);
    if (model)
        use(model);
    gk_model_close(model);
    return 0;
}
