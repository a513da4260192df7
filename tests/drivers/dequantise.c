/* dequantise TYPE_NUMBER: blocks on standard input become floats on standard output. Exits 3 for an unsupported type.
 */
#include "base/alloc.h"
#include "kernel/matmul.h"

#include <stdio.h>

int main(int argc, char **argv) {
    enum { BLOCKS = 37 };
    gk_type type = argc == 2 ? (gk_type)strtoul(argv[1], NULL, 10) : UINT32_MAX;
    if (!gk_matmul_supports(type))
        return 3;
    const gk_type_info *info = gk_type_find(type);
    void *blocks = gk_alloc(BLOCKS, info->block_bytes);
    float *values = gk_alloc(BLOCKS, info->block_values * sizeof(float));
    for (size_t count; (count = fread(blocks, info->block_bytes, BLOCKS, stdin)) > 0;) {
        gk_dequantise(type, blocks, count * info->block_values, values);
        fwrite(values, sizeof(float), count * info->block_values, stdout);
    }
    free(values);
    free(blocks);
    return fflush(stdout) != 0;
}
