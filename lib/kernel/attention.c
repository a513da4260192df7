#include "kernel/kv_page.h"

GK_DISPATCH(gk_attention_table, gk_attention_kernels)

size_t gk_kv_page_bytes(const gk_kv_shape *shape) {
    return gk_kv_layout_of(shape).bytes;
}

void gk_kv_store(const gk_kv_shape *shape, void *page, size_t slot, const float *key, const float *value) {
    gk_attention_kernels()->store(shape, page, slot, key, value);
}

size_t gk_attention_scratch(const gk_kv_shape *shape) {
    return gk_attention_kernels()->scratch(shape);
}

void gk_attend(const gk_attention_job *job, void *scratch) {
    gk_attention_kernels()->attend(job, scratch);
}
