#ifndef TESTS_SUPPORT_BYTE_TOKENIZER_H
#define TESTS_SUPPORT_BYTE_TOKENIZER_H

#include "text/tokenizer.h"

enum { END = 256, COUNT };

/* A token for each byte, and one that ends. */
static inline const gk_tokenizer *byte_tokenizer(void) {
    static char bytes[COUNT];
    static gk_str tokens[COUNT];
    static uint8_t flags[COUNT] = {[END] = GK_TOKEN_END};
    static gk_vocab vocab = {.count = COUNT, .tokens = tokens, .flags = flags, .spelling = GK_SPELL_RAW};
    static gk_tokenizer *tokenizer;
    for (int i = 0; !tokenizer && i < COUNT; i++) {
        bytes[i] = (char)i;
        tokens[i] = (gk_str){&bytes[i], 1};
    }
    return tokenizer ? tokenizer : (tokenizer = gk_tokenizer_new(&vocab, &(gk_error){0}));
}

#endif
