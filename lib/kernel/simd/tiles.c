/* Products for several tokens. Each lane of a vector is one row, and a token's values are broadcast over the lanes: so
 * there are no sums across a vector, and a row's result cannot depend on its neighbours. */
#include "base/alloc.h"
#include "kernel/isa.h"
#include "kernel/simd/ints.h"
#include "kernel/simd/streams.h"

/* The block of sums that stays in registers. */
#if defined(GK_SIMD_AVX512)
enum { VECTORS = 2, MOST_TOKENS = 8 };
#elif defined(GK_SIMD_NEON)
enum { VECTORS = 4, MOST_TOKENS = 6 };
#elif defined(GK_SIMD_AVX2)
#ifndef XV
#define XV 2
#define XT 6
#endif
enum { VECTORS = XV, MOST_TOKENS = XT };
#else
enum { VECTORS = 2, MOST_TOKENS = 4 };
#endif

#ifndef XB
#define XB 16
#endif
#ifndef XP
#define XP 256
#endif
enum {
    ROWS = VECTORS * VF_LANES,
    TILE_CODE_BYTES = XB << 10, /* half of the first cache */
    PASS_TOKENS = XP,           /* their inputs stay in the second cache while the rows go by */
};

typedef vi tile_word[VECTORS];

typedef struct {
    tile_word tile[2 * TILE_CODE_BYTES / sizeof(tile_word) + GK_RECORD_WORDS];
    gk_record records[VF_LANES];
    vf totals[PASS_TOKENS][VECTORS];
} workspace;
_Static_assert(sizeof(workspace) <= GK_MATMUL_SCRATCH, "the scratch is too small");

/* Some columns of a tile, times a few tokens. */
typedef struct {
    const tile_word *tile;
    const void *const *inputs;
    size_t first_span, parts;
    vf (*totals)[VECTORS];
    const uint8_t *ahead; /* weights to prefetch, `ahead_step` bytes for each part */
    size_t ahead_step;
} tile_job;

GK_INLINE bool is_float(gk_tile_kind kind) {
    return kind == GK_TILE_FLOAT || kind == GK_TILE_BF16;
}

GK_INLINE bool is_wide(gk_tile_kind kind) {
    return kind == GK_TILE_WIDE_32 || kind == GK_TILE_WIDE_16;
}

GK_INLINE bool is_fine(gk_tile_kind kind) {
    return kind == GK_TILE_FINE || kind == GK_TILE_FINE_MINS;
}

GK_INLINE bool is_coarse(gk_tile_kind kind) {
    return !is_float(kind) && !is_wide(kind) && !is_fine(kind);
}

GK_INLINE bool has_mins(gk_tile_kind kind) {
    return kind == GK_TILE_MINS_32 || kind == GK_TILE_MINS_16 || kind == GK_TILE_FINE_MINS;
}

/* Values that share a scale, in each part. */
GK_INLINE int groups_of(gk_tile_kind kind) {
    return kind == GK_TILE_CENTRED_16 || kind == GK_TILE_MINS_16 || kind == GK_TILE_WIDE_16 ? 2 : 1;
}

GK_INLINE int part_words(gk_tile_kind kind) {
    return kind == GK_TILE_FLOAT ? GK_PART : kind == GK_TILE_BF16 || is_wide(kind) ? GK_PART / 2 : GK_PART / 4;
}

GK_INLINE int min_words(gk_tile_kind kind) {
    return !has_mins(kind) ? 0 : kind == GK_TILE_MINS_32 ? GK_PARTS / 2 : GK_PARTS;
}

GK_INLINE size_t span_words(gk_tile_kind kind) {
    return GK_RECORD_CODES + GK_PARTS * part_words(kind);
}

GK_INLINE size_t input_span_bytes(gk_tile_kind kind) {
    return is_float(kind)  ? 4 * GK_PARTS * (size_t)part_words(kind)
           : is_wide(kind) ? sizeof(gk_wide_span)
                           : sizeof(gk_byte_span);
}

#define EACH_TOKEN GK_UNROLL for (int t = 0; t < tokens; t++)
#define EACH_VECTOR GK_UNROLL for (int v = 0; v < VECTORS; v++)

GK_INLINE const uint8_t *prefetch_part(const tile_job *job, const uint8_t *ahead) {
    __builtin_prefetch(ahead);
    __builtin_prefetch(ahead + job->ahead_step / 2);
    return ahead + job->ahead_step;
}

GK_INLINE vf add_floats(gk_tile_kind kind, vf sum, vi weights, vi values) {
#ifdef GK_SIMD_AVX512
    if (kind == GK_TILE_BF16)
        return vf_add_bf16_pairs(sum, weights, values);
#endif
    (void)kind;
    return vf_fma((vf)weights, (vf)values, sum);
}

GK_INLINE void multiply_floats(gk_tile_kind kind, int tokens, const tile_job *job) {
    const uint32_t *inputs[MOST_TOKENS];
    vf sums[MOST_TOKENS][VECTORS];
    EACH_TOKEN {
        inputs[t] = (const uint32_t *)job->inputs[t] + job->first_span * GK_PARTS * part_words(kind);
        EACH_VECTOR sums[t][v] = job->totals[t][v];
    }
    const uint8_t *ahead = job->ahead;
    for (size_t part = 0, word = 0; part < job->parts; part++) {
        const tile_word *weights = job->tile + GK_RECORD_CODES * (part / GK_PARTS + 1);
        ahead = prefetch_part(job, ahead);
#pragma GCC unroll 4
        for (int i = 0; i < part_words(kind); i++, word++)
            EACH_TOKEN {
                vi values = vi_set(inputs[t] + word);
                EACH_VECTOR sums[t][v] = add_floats(kind, sums[t][v], weights[word][v], values);
            }
    }
    EACH_TOKEN EACH_VECTOR job->totals[t][v] = sums[t][v];
}

GK_INLINE vi start_of(gk_tile_kind kind, const gk_byte_span *input, size_t group) {
    if (!VI_CODE_BIAS || is_wide(kind) || (is_coarse(kind) && has_mins(kind)))
        return (vi){0};
    if (kind != GK_TILE_CENTRED_32)
        return vi_set(input->starts + group);
    return vi_add_sums(vi_set(input->starts + group), vi_set(input->starts + GK_PARTS + group));
}

/* Adds a group's integer sum to a running total: of the span on coarse input, else of the row. */
GK_INLINE vf add_group(gk_tile_kind kind, vf total, vi sum, vi scale, const void *input, size_t part) {
    if (is_coarse(kind))
        return VI_SHORT_SUMS ? (vf)vi_add_pairs((vi)total, sum, scale) : vf_fma(vf_from_ints(sum), (vf)scale, total);
    if (is_wide(kind))
        return vf_fma(vf_from_ints(sum), (vf)scale * vf_set(((const gk_wide_span *)input)->scales[part]), total);
    if (VI_SHORT_SUMS)
        sum = vi_add_pairs((vi){0}, sum, (vi){0} + 0x10001);
    return vf_fma(vf_from_ints(sum), (vf)scale * vf_set(((const gk_byte_span *)input)->fine.scales[part]), total);
}

GK_INLINE void multiply_group(gk_tile_kind kind, int tokens, const tile_word *span, const void *const *inputs,
                              size_t part, size_t half, vf (*totals)[VECTORS]) {
    const int words = part_words(kind) / groups_of(kind);
    const size_t first = part * part_words(kind) + half * words, group = half * GK_PARTS + part;
    vi sums[MOST_TOKENS][VECTORS];
    GK_UNROLL
    for (int i = 0; i < words; i++) {
        tile_word codes;
        EACH_VECTOR codes[v] = span[GK_RECORD_CODES + first + i][v];
        EACH_TOKEN {
            vi values = vi_set((const uint32_t *)inputs[t] + first + i);
            EACH_VECTOR {
                vi sum = i == 0 ? start_of(kind, inputs[t], group) : sums[t][v];
                sums[t][v] = is_wide(kind) ? vi_add_pairs(sum, codes[v], values) : vi_add_bytes(sum, codes[v], values);
            }
        }
    }
    tile_word scales;
    EACH_VECTOR scales[v] = span[GK_RECORD_SCALES + group][v];
    EACH_TOKEN EACH_VECTOR totals[t][v] = add_group(kind, totals[t][v], sums[t][v], scales[v], inputs[t], part);
}

GK_INLINE vf finish_coarse(gk_tile_kind kind, const tile_word *span, int v, const gk_byte_span *input, vf sum) {
    if (VI_SHORT_SUMS)
        sum = vf_from_ints((vi)sum) * (vf)span[GK_RECORD_FACTORS][v];
    if (!has_mins(kind))
        return sum;
    const int16_t *value_sums = groups_of(kind) == 2 ? input->coarse.half_sums : input->coarse.part_sums;
    vi mins = {0};
    GK_UNROLL
    for (int i = 0; i < min_words(kind); i++)
        mins = vi_add_pairs(mins, span[GK_RECORD_MINS + i][v], vi_set(value_sums + 2 * i));
    return vf_fma(-vf_from_ints(mins), (vf)span[GK_RECORD_FACTORS + 1][v], sum);
}

GK_INLINE vf add_fine_mins(const tile_word *span, int v, const gk_byte_span *input, vf total) {
    GK_UNROLL
    for (int part = 0; part < GK_PARTS; part++)
        total = vf_fma((vf)span[GK_RECORD_MINS + part][v], vf_set(input->fine.sums[part]), total);
    return total;
}

GK_INLINE void multiply_codes(gk_tile_kind kind, int tokens, const tile_job *job) {
    const void *inputs[MOST_TOKENS];
    EACH_TOKEN inputs[t] = (const uint8_t *)job->inputs[t] + job->first_span * input_span_bytes(kind);
    const tile_word *span = job->tile;
    const uint8_t *ahead = job->ahead;
    vf(*totals)[VECTORS] = job->totals;
    for (size_t left = job->parts; left > 0; left -= GK_MIN(left, GK_PARTS), span += span_words(kind)) {
        vf span_totals[MOST_TOKENS][VECTORS];
        if (is_coarse(kind))
            EACH_TOKEN EACH_VECTOR span_totals[t][v] = vf_zero();
        const size_t parts = is_coarse(kind) ? GK_PARTS : GK_MIN(left, GK_PARTS);
#pragma GCC unroll 1
        for (size_t part = 0; part < parts; part++) {
            ahead = prefetch_part(job, ahead);
            GK_UNROLL
            for (int half = 0; half < groups_of(kind); half++) {
                multiply_group(kind, tokens, span, inputs, part, half, is_coarse(kind) ? span_totals : totals);
                /* These totals wait in memory, and leave the registers to the sums. */
                __asm__("" : : "r"(span_totals) : "memory");
            }
        }
        EACH_TOKEN {
            const gk_byte_span *input = inputs[t];
            EACH_VECTOR {
                if (is_coarse(kind))
                    totals[t][v] = vf_fma(finish_coarse(kind, span, v, input, span_totals[t][v]),
                                          vf_set(input->coarse.scale), totals[t][v]);
                else if (has_mins(kind))
                    totals[t][v] = add_fine_mins(span, v, input, totals[t][v]);
            }
            inputs[t] = (const uint8_t *)inputs[t] + input_span_bytes(kind);
        }
    }
}

GK_INLINE void multiply_exactly(gk_tile_kind kind, int tokens, const tile_job *job) {
    if (is_float(kind))
        multiply_floats(kind, tokens, job);
    else
        multiply_codes(kind, tokens, job);
}

/* Takes as many of the tokens as one block of registers holds, and says how many. */
GK_INLINE size_t multiply_some(gk_tile_kind kind, size_t tokens, const tile_job *job) {
    if (tokens >= MOST_TOKENS)
        return multiply_exactly(kind, MOST_TOKENS, job), MOST_TOKENS;
    if (MOST_TOKENS > 4 && tokens >= 4)
        return multiply_exactly(kind, 4, job), 4;
    if (tokens >= 2)
        return multiply_exactly(kind, 2, job), 2;
    return multiply_exactly(kind, 1, job), 1;
}

typedef size_t tile_kernel(size_t tokens, const tile_job *job);

#define EACH_KIND(X)                                                                                                   \
    X(FLOAT) X(BF16) X(CENTRED_32) X(CENTRED_16) X(MINS_32) X(MINS_16) X(FINE) X(FINE_MINS) X(WIDE_32) X(WIDE_16)
#define DEFINE_KERNEL(kind)                                                                                            \
    static size_t multiply_##kind(size_t tokens, const tile_job *job) {                                                \
        return multiply_some(GK_TILE_##kind, tokens, job);                                                             \
    }
#define TABLE_ROW(kind) [GK_TILE_##kind] = multiply_##kind,

EACH_KIND(DEFINE_KERNEL)
static tile_kernel *const kernels[GK_TILE_KINDS] = {EACH_KIND(TABLE_ROW)};

GK_INLINE void transpose(const gk_record *records, size_t first, size_t words, tile_word *span, int vector) {
    for (size_t word = first; word < first + words; word += 4) {
        vi four[4];
        vi_transpose((const uint8_t *)(records->words + word), sizeof *records, four);
        GK_UNROLL
        for (int i = 0; i < 4; i++)
            span[word + i][vector] = four[i];
    }
}

/* The state of one call. */
typedef struct {
    const gk_weight_kernels *weights;
    gk_weight_plan plan;
    const gk_product *product;
    workspace *space;
    size_t row_bytes;
    size_t first_token, tokens;
    size_t first_row, rows;
    const uint8_t *ahead;
} tiling;

static void fill_span(tiling *at, size_t col, tile_word *span) {
    const gk_matrix *matrix = &at->product->matrix;
    const gk_tile_kind kind = at->plan.tile;
    gk_record *records = at->space->records;
    for (int vector = 0; vector < VECTORS; vector++) {
        size_t row = GK_MIN(at->rows, (size_t)vector * VF_LANES);
        gk_strip strip = {
            .first = (const uint8_t *)matrix->data + (at->first_row + row) * at->row_bytes +
                     col / GK_SPAN * at->plan.span_bytes,
            .row_bytes = at->row_bytes,
            .rows = GK_MIN(at->rows - row, VF_LANES),
            .values = GK_MIN(matrix->cols - col, GK_SPAN),
            .ahead = at->ahead,
        };
        if (strip.rows < VF_LANES)
            memset(records + strip.rows, 0, (VF_LANES - strip.rows) * sizeof *records);
        at->weights->unpack(&strip, records);
        if (at->tokens <= 2 * MOST_TOKENS)
            at->ahead += VF_LANES * at->plan.span_bytes * strip.values / GK_SPAN;
        if (!is_float(kind))
            transpose(records, GK_RECORD_SCALES, GK_PARTS * groups_of(kind), span, vector);
        transpose(records, GK_RECORD_MINS, min_words(kind), span, vector);
        if (is_coarse(kind) && (VI_SHORT_SUMS || has_mins(kind)))
            transpose(records, GK_RECORD_FACTORS, 4, span, vector);
        transpose(records, GK_RECORD_CODES, gk_div_up(strip.values, GK_PART) * part_words(kind), span, vector);
    }
}

GK_INLINE void write_outputs(const tiling *at, size_t token, size_t count) {
    for (size_t t = token; t < token + count; t++) {
        float *to = at->product->outputs[at->first_token + t] + at->product->first_output + at->first_row;
        vf *totals = at->space->totals[t];
        if (at->rows == ROWS)
            EACH_VECTOR vf_store(to + v * VF_LANES, totals[v]);
        else
            memcpy(to, totals, at->rows * sizeof(float));
        EACH_VECTOR totals[v] = vf_zero();
    }
}

static void multiply_rows(tiling *at) {
    const gk_matrix *matrix = &at->product->matrix;
    const gk_tile_kind kind = at->plan.tile;
    const size_t tile_cols = GK_SPAN * GK_MAX(1, TILE_CODE_BYTES / (sizeof(tile_word) * GK_PARTS * part_words(kind)));
    at->ahead = (const uint8_t *)matrix->data + (at->first_row + ROWS) * at->row_bytes;
    size_t step = at->tokens <= 2 * MOST_TOKENS
                      ? 0
                      : gk_div_up(ROWS * at->plan.span_bytes / GK_PARTS, gk_div_up(at->tokens, MOST_TOKENS));
    for (size_t col = 0; col < matrix->cols; col += tile_cols) {
        size_t cols = GK_MIN(matrix->cols - col, tile_cols);
        for (size_t span = 0; span * GK_SPAN < cols; span++)
            fill_span(at, col + span * GK_SPAN, at->space->tile + span * span_words(kind));
        tile_job job = {.tile = at->space->tile,
                        .first_span = col / GK_SPAN,
                        .parts = gk_div_up(cols, GK_PART),
                        .ahead_step = step};
        for (size_t token = 0, done; token < at->tokens; token += done) {
            job.inputs = at->product->inputs + at->first_token + token;
            job.totals = at->space->totals + token;
            job.ahead = at->ahead;
            done = kernels[kind](at->tokens - token, &job);
            at->ahead += job.parts * step;
            if (col + cols == matrix->cols)
                write_outputs(at, token, done);
        }
    }
}

static void multiply(const gk_weight_kernels *weights, const gk_product *product, void *scratch) {
    tiling at = {.weights = weights, .plan = weights->plan(), .product = product, .space = scratch};
    at.row_bytes = product->matrix.cols * at.plan.span_bytes / GK_SPAN;
    size_t pass_tokens = gk_div_up(product->tokens, gk_div_up(product->tokens, PASS_TOKENS));
    pass_tokens = GK_MIN(gk_round_up(pass_tokens, MOST_TOKENS), PASS_TOKENS);
    memset(at.space->totals, 0, pass_tokens * sizeof *at.space->totals);
    for (; at.first_token < product->tokens; at.first_token += pass_tokens) {
        at.tokens = GK_MIN(product->tokens - at.first_token, pass_tokens);
        for (at.first_row = 0; at.first_row < product->matrix.rows; at.first_row += ROWS) {
            at.rows = GK_MIN(product->matrix.rows - at.first_row, ROWS);
            multiply_rows(&at);
        }
    }
}

const gk_tile_table GK_PER_ISA(gk_tiles) = {multiply};
