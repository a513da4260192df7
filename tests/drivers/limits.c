/* Measures this machine's limits for inference and prints them as JSON: bytes read from memory, and multiply-adds of
 * bytes and of the floats that BF16 weights use. GGUFKIT_ISA picks the instruction set.
 * Usage: limits [THREADS] */
#include "base/alloc.h"
#include "base/os.h"
#include "base/pool.h"
#include "kernel/isa.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum { MEMORY = 1 << 30, LINE = 64, AHEAD = 1024, ROUNDS = 10000000, REPEATS = 3, CHAINS = 12 };

typedef struct {
    const char *memory;
    size_t share, streams;
} reading;

/* One load brings in a whole cache line. */
static void read_share(void *job, size_t index, int thread) {
    (void)thread;
    const reading *r = job;
    size_t streams = r->streams, stride = r->share / streams / LINE * LINE;
    const char *start = r->memory + index * r->share;
    for (size_t at = 0; at < stride; at += LINE)
        for (size_t stream = 0; stream < streams; stream++) {
            __builtin_prefetch(start + stream * stride + at + AHEAD);
            (void)*(const volatile char *)(start + stream * stride + at);
        }
}

/* Defines a task that repeats `step` for each of CHAINS registers, whose number is \i. */
#define PEAK(name, clear, step)                                                                                        \
    static void name(void *job, size_t index, int thread) {                                                            \
        (void)job, (void)index, (void)thread;                                                                          \
        __asm__ volatile(".irp i,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n" clear "\n.endr" ::: REGISTERS);              \
        for (long round = 0; round < ROUNDS; round++)                                                                  \
            __asm__ volatile(".irp i,0,1,2,3,4,5,6,7,8,9,10,11\n" step "\n.endr" ::: REGISTERS);                       \
    }
#define SIXTEEN(r)                                                                                                     \
    r "0", r "1", r "2", r "3", r "4", r "5", r "6", r "7", r "8", r "9", r "10", r "11", r "12", r "13", r "14", r "15"

typedef struct {
    gk_task *task;
    int products; /* in a step */
} peak;

#if defined(__x86_64__)
#define REGISTERS SIXTEEN("xmm")
#define CLEAR "vpxor %%ymm\\i, %%ymm\\i, %%ymm\\i"
/* The fastest that AVX2 can be: a few products of small codes can be summed in 16 bits. */
PEAK(avx2_bytes, CLEAR, "vpmaddubsw %%ymm14, %%ymm15, %%ymm13\nvpaddw %%ymm13, %%ymm\\i, %%ymm\\i")
PEAK(avx2_floats, CLEAR, "vfmadd231ps %%ymm14, %%ymm15, %%ymm\\i")
PEAK(avx512_bytes, CLEAR, "vpdpbusd %%zmm14, %%zmm15, %%zmm\\i")
PEAK(avx512_floats, CLEAR, "vdpbf16ps %%zmm14, %%zmm15, %%zmm\\i")
static const peak peaks[GK_ISA_COUNT][2] = {
    [GK_ISA_AVX2] = {{avx2_bytes, 32}, {avx2_floats, 8}}, [GK_ISA_AVX512] = {{avx512_bytes, 64}, {avx512_floats, 32}}};
#elif defined(__aarch64__)
#define REGISTERS SIXTEEN("v")
#define CLEAR "movi v\\i\\().16b, 0"
PEAK(neon_bytes, CLEAR, ".arch armv8.2-a+dotprod\nsdot v\\i\\().4s, v14.16b, v15.16b")
PEAK(neon_floats, CLEAR, "fmla v\\i\\().4s, v14.4s, v15.4s")
static const peak peaks[GK_ISA_COUNT][2] = {[GK_ISA_NEON] = {{neon_bytes, 16}, {neon_floats, 4}}};
#else
static const peak peaks[GK_ISA_COUNT][2];
#endif

static double best_seconds(gk_pool *pool, gk_task *task, void *job) {
    double best = INFINITY;
    for (int repeat = 0; repeat < REPEATS; repeat++) {
        double start = gk_now();
        gk_pool_run(pool, gk_pool_threads(pool), task, job);
        best = fmin(best, gk_now() - start);
    }
    return best;
}

int main(int argc, char **argv) {
    int threads = argc > 1 ? (int)strtol(argv[1], NULL, 10) : gk_usable_cores();
    char *memory = gk_pages_alloc(MEMORY + AHEAD);
    if (threads < 1 || !memory) {
        fputs("usage: limits [THREADS], with 1 GiB of memory free\n", stderr);
        return 2;
    }
    gk_pool *pool = gk_pool_new(threads);
    reading job = {memset(memory, 1, MEMORY), MEMORY / threads, 0};
    double seconds = INFINITY;
    for (job.streams = 1; job.streams <= 8; job.streams *= 2)
        seconds = fmin(seconds, best_seconds(pool, read_share, &job));
    printf("{\"isa\": \"%s\", \"threads\": %d, \"memory_gb_s\": %.1f", gk_isa_name(gk_isa_current()), threads,
           MEMORY / seconds / 1e9);
    static const char *const names[] = {"int8_gmac_s", "bf16_gmac_s"};
    for (size_t i = 0; i < GK_COUNT(names); i++) {
        peak p = peaks[gk_isa_current()][i];
        if (p.task)
            printf(", \"%s\": %.1f", names[i],
                   1e-9 * p.products * CHAINS * ROUNDS * threads / best_seconds(pool, p.task, NULL));
    }
    puts("}");
    gk_pool_free(pool);
    gk_pages_free(memory, MEMORY + AHEAD);
    return 0;
}
