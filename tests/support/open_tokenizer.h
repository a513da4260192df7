/* A model's tokenizer, for the drivers. */
#ifndef TESTS_SUPPORT_OPEN_TOKENIZER_H
#define TESTS_SUPPORT_OPEN_TOKENIZER_H

#include "base/os.h"
#include "text/tokenizer.h"

typedef struct {
    gk_store *store;
    gk_model *model;
    gk_vocab *vocab;
    gk_tokenizer *tokenizer;
    double load_seconds, build_seconds;
} opened_tokenizer;

static inline bool open_tokenizer(opened_tokenizer *self, const char *reference, gk_error *err) {
    *self = (opened_tokenizer){.store = gk_store_open(&(gk_store_options){.no_disk = true}, err)};
    if (!self->store || !(self->model = gk_model_open(self->store, reference, err)))
        return false;
    double start = gk_now();
    self->vocab = gk_vocab_load(self->model, err);
    double loaded = gk_now();
    self->tokenizer = self->vocab ? gk_tokenizer_new(self->vocab, err) : NULL;
    self->load_seconds = loaded - start;
    self->build_seconds = gk_now() - loaded;
    return self->tokenizer != NULL;
}

static inline void close_tokenizer(opened_tokenizer *self) {
    gk_tokenizer_free(self->tokenizer);
    gk_vocab_free(self->vocab);
    if (self->model)
        gk_model_close(self->model);
    if (self->store)
        gk_store_close(self->store);
}

#endif
