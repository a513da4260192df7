/* The input is a chat template. */
#include "text/chat.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Compiling also renders the template, on several small chats. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    gk_error err;
    gk_chat_free(gk_chat_compile((gk_str){(const char *)data, size}, gk_str_of("<s>"), gk_str_of("</s>"), &err));
    return 0;
}
