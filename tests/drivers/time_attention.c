/* Times attention on one thread, for a prompt and for one token after it. GGUFKIT_ISA picks the instruction set.
 * Usage: time_attention [POSITIONS] */
#include "base/alloc.h"
#include "base/os.h"
#include "base/random.h"
#include "kernel/attention.h"
#include "kernel/isa.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum { CACHE_BYTES = 256 << 20, JOB_TOKENS = 64, REPEATS = 5, MOST_FLOATS = JOB_TOKENS * 16 * 576 };

static float numbers[MOST_FLOATS], results[MOST_FLOATS];

/* The best time of the job over `copies` heads that lie side by side in each page. */
static double seconds_for(gk_attention_job job, size_t copies, void *scratch) {
    double best = INFINITY;
    for (int repeat = 0; repeat < REPEATS; repeat++) {
        double start = gk_now();
        for (size_t i = 0; i < copies; i++) {
            job.page_offset = i * gk_kv_page_bytes(&job.shape);
            gk_attend(&job, scratch);
        }
        best = fmin(best, (gk_now() - start) / copies);
    }
    return best;
}

static void time_shape(gk_kv_shape shape, size_t heads, size_t positions, char *memory) {
    size_t count = positions / GK_PAGE_POSITIONS, bytes = gk_kv_page_bytes(&shape),
           copies = CACHE_BYTES / count / bytes;
    void **pages = GK_NEW(void *, count), *scratch = aligned_alloc(64, gk_attention_scratch(&shape));
    memset(memory, 0, bytes);
    for (size_t slot = 0; slot < GK_PAGE_POSITIONS; slot++)
        gk_kv_store(&shape, memory, slot, numbers + slot * 1000, numbers + slot * 1001);
    for (size_t i = 1; i < count * copies; i++)
        memcpy(memory + i * bytes, memory, bytes);
    for (size_t i = 0; i < count; i++)
        pages[i] = memory + i * copies * bytes;
    gk_attention_job job = {.shape = shape,
                            .pages = pages,
                            .first_position = positions - 1,
                            .tokens = 1,
                            .heads = heads,
                            .scale = 0.1F,
                            .queries = numbers,
                            .query_stride = heads * shape.key_size,
                            .query_head_stride = shape.key_size,
                            .results = results,
                            .result_stride = heads * shape.value_size};
    double one = seconds_for(job, copies, scratch), products = (double)heads * (shape.key_size + shape.value_size);
    job.tokens = JOB_TOKENS;
    job.first_position = positions - JOB_TOKENS;
    double many = seconds_for(job, 1, scratch);
    printf("%s\t%s\t%zu/%zu\t%zu\t%.1f\t%.1f\t%.1f\n", gk_isa_name(gk_isa_current()),
           shape.type == GK_F16 ? "f16" : "q8_0", shape.key_size, shape.value_size, heads,
           products * JOB_TOKENS * (positions - JOB_TOKENS / 2.0) / many / 1e9, products * positions / one / 1e9,
           count * bytes / one / 1e9);
    free(pages), free(scratch);
}

int main(int argc, char **argv) {
    size_t positions = argc > 1 ? strtoul(argv[1], NULL, 10) : 4096;
    char *memory = gk_pages_alloc(CACHE_BYTES);
    if (!memory || positions == 0 || positions % GK_PAGE_POSITIONS || positions > 131072) {
        fprintf(stderr, "usage: time_attention [POSITIONS], a multiple of %d up to 131072\n", GK_PAGE_POSITIONS);
        return 2;
    }
    uint64_t seed = 1;
    for (size_t i = 0; i < MOST_FLOATS; i++)
        numbers[i] = 4 * gk_random_unit(&seed) - 2;
    puts("isa\tcache\tsizes\theads\tprompt_gmac_s\ttoken_gmac_s\ttoken_gb_s");
    for (int narrow = 0; narrow < 2; narrow++) {
        gk_type type = narrow ? GK_Q8_0 : GK_F16;
        time_shape((gk_kv_shape){type, 64, 64, false}, 2, positions, memory);
        time_shape((gk_kv_shape){type, 128, 128, false}, 8, positions, memory);
        time_shape((gk_kv_shape){type, 576, 512, true}, 16, positions, memory);
    }
    gk_pages_free(memory, CACHE_BYTES);
    return 0;
}
