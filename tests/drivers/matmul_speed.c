/* matmul_speed [TYPE,...|all [ROWSxCOLS [TOKENS,...]]]: times products on one thread, beside this core's limits.
 * The weights are read from memory, a new matrix each time. GGUFKIT_ISA picks the instruction set. */
#include "../support/random_weights.h"

#include "base/alloc.h"
#include "base/os.h"
#include "kernel/isa.h"

#include <stdio.h>
#include <strings.h>

enum { MEMORY = 256 << 20, CALL_ROWS = 128, ROUNDS = 7 };

static double read_rate(const uint8_t *memory) {
    enum { STREAMS = 4, SHARE = MEMORY / STREAMS };
    double start = gk_now();
    for (size_t i = 0; i < SHARE; i += 64)
        for (size_t stream = 0; stream < STREAMS; stream++) {
            __builtin_prefetch(memory + stream * SHARE + i + 1024);
            (void)*(const volatile uint8_t *)(memory + stream * SHARE + i);
        }
    return MEMORY / (gk_now() - start);
}

/* Byte multiply-adds a second, from a loop of nothing else. 0 where there is no such loop. */
static double multiply_rate(void) {
    enum { LOOPS = 1000000 };
    double start = gk_now(), each_loop = 0;
#define TEN(before, after) ".irp n,2,3,4,5,6,7,8,9,10,11\n" before "\\n" after "\n.endr\n"
#define TEN_CLOBBERS "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9", "xmm10", "xmm11", "xmm12"
#if defined(__x86_64__) && !defined(GK_EMULATE_AVX512)
    if (gk_isa_current() == GK_ISA_AVX512) {
        each_loop = 10 * 64;
        for (int i = 0; i < LOOPS; i++)
            __asm__ volatile(TEN("vpdpbusd %%zmm0, %%zmm1, %%zmm", "")::: TEN_CLOBBERS);
    } else if (gk_isa_current() == GK_ISA_AVX2) {
        each_loop = 10 * 32;
        for (int i = 0; i < LOOPS; i++)
            __asm__ volatile(TEN("vpmaddubsw %%ymm0, %%ymm1, %%ymm", "")::: TEN_CLOBBERS);
    }
    if (each_loop > 0)
        __asm__ volatile("vzeroupper");
#endif
    return each_loop * LOOPS / (gk_now() - start);
}

static void fill_memory(gk_type type, uint8_t *memory) {
    uint64_t seed = 1;
    size_t block_bytes = gk_type_find(type)->block_bytes, filled = 0;
    for (int i = 0; i < 1021; i++, filled += block_bytes)
        random_block(type, memory + filled, &seed);
    for (; filled < MEMORY; filled *= 2)
        memcpy(memory + filled, memory, GK_MIN(filled, MEMORY - filled));
}

/* Seconds for one matrix, which is cut into calls as the engine cuts it. */
static double time_product(gk_product product, const uint8_t *memory, void *scratch) {
    static size_t turn;
    size_t rows = product.matrix.rows, row_bytes = gk_row_bytes(product.matrix.type, product.matrix.cols), count = 0;
    double start = gk_now();
    for (; gk_now() - start < 0.012; count++) {
        const uint8_t *matrix = memory + ++turn * 7919 % (MEMORY / (rows * row_bytes)) * rows * row_bytes;
        for (product.first_output = 0; product.first_output < rows; product.first_output += CALL_ROWS) {
            product.matrix.data = matrix + product.first_output * row_bytes;
            product.matrix.rows = GK_MIN(rows - product.first_output, CALL_ROWS);
            gk_matmul(&product, scratch);
        }
    }
    return (gk_now() - start) / (double)count;
}

static void report(gk_matrix matrix, size_t tokens, const uint8_t *memory, double peak, double bandwidth) {
    gk_input_form form = gk_input_form_of(matrix.type);
    size_t input_bytes = gk_input_bytes(form, matrix.cols);
    size_t bytes = GK_MATMUL_SCRATCH + tokens * (input_bytes + matrix.rows * sizeof(float));
    uint8_t *scratch = gk_pages_alloc(bytes), *prepared = scratch + GK_MATMUL_SCRATCH;
    const void **inputs = GK_NEW(const void *, tokens);
    float **outputs = GK_NEW(float *, tokens), *values = GK_NEW(float, matrix.cols);
    uint64_t seed = 2;
    for (size_t i = 0; i < matrix.cols; i++)
        values[i] = random_value(&seed);
    for (size_t t = 0; t < tokens; t++) {
        inputs[t] = prepared + t * input_bytes;
        outputs[t] = (float *)(prepared + tokens * input_bytes) + t * matrix.rows;
    }
    double seconds = INFINITY, preparing = INFINITY;
    for (int round = 0; round < ROUNDS; round++) {
        double start = gk_now();
        for (size_t t = 0; t < tokens; t++)
            gk_input_prepare(form, values, matrix.cols, prepared + t * input_bytes);
        preparing = fmin(preparing, gk_now() - start);
        seconds = fmin(seconds, time_product((gk_product){matrix, tokens, inputs, outputs, 0}, memory, scratch));
    }
    double rate = (double)(tokens * matrix.rows * matrix.cols) / seconds;
    double reading = (double)(matrix.rows * gk_row_bytes(matrix.type, matrix.cols)) / seconds;
    printf("%-8s %5zu tokens %6.1f G/s (%3.0f%%) %5.1f GB/s (%3.0f%%), %.2f ns to prepare a value\n",
           gk_type_find(matrix.type)->name, tokens, rate / 1e9, peak > 0 ? 100 * rate / peak : NAN, reading / 1e9,
           100 * reading / bandwidth, preparing / (double)(tokens * matrix.cols) * 1e9);
    free(values);
    free(outputs);
    free(inputs);
    gk_pages_free(scratch, bytes);
}

static bool is_listed(const char *list, const char *name) {
    char *padded = gk_format(",%s,", list), *item = gk_format(",%s,", name);
    bool found = strcasecmp(list, "all") == 0 || strcasestr(padded, item);
    free(item);
    free(padded);
    return found;
}

int main(int argc, char **argv) {
    char *rest;
    size_t rows = strtoul(argc > 2 ? argv[2] : "512x1024", &rest, 10), cols = *rest ? strtoul(rest + 1, NULL, 10) : 0;
    uint8_t *memory = gk_pages_alloc(MEMORY);
    if (rows == 0 || cols == 0 || rows > MEMORY / sizeof(float) / cols || !memory) {
        fputs("usage: matmul_speed [TYPE,...|all [ROWSxCOLS [TOKENS,...]]]\n", stderr);
        return 2;
    }
    memset(memory, 1, MEMORY);
    double peak = 0, bandwidth = 0;
    for (int round = 0; round < ROUNDS; round++) {
        peak = fmax(peak, multiply_rate());
        bandwidth = fmax(bandwidth, read_rate(memory));
    }
    printf("%s, one thread: at most %.1f G byte multiply-adds and %.1f GB a second\n", gk_isa_name(gk_isa_current()),
           peak / 1e9, bandwidth / 1e9);
    for (gk_type type = 0; type <= GK_Q2_0; type++) {
        const gk_type_info *info = gk_type_find(type);
        if (!gk_matmul_supports(type) || !is_listed(argc > 1 ? argv[1] : "all", info->name) ||
            cols % info->block_values)
            continue;
        fill_memory(type, memory);
        const char *list = argc > 3 ? argv[3] : "1,8,128";
        for (size_t tokens; (tokens = strtoul(list, &rest, 10)) > 0; list = rest + (*rest == ','))
            report((gk_matrix){type, NULL, rows, cols}, tokens, memory, peak, bandwidth);
    }
    return 0;
}
