/* Products for several tokens: cuts a product into tiles that fit the caches, and fetches the next rows meanwhile. */
#include "kernel/isa.h"
#include "kernel/simd/tile_direct.h"
#include "kernel/simd/tile_kernels.h"

enum {
    TILE_CODE_BYTES = 16 << 10, /* half of the first cache */
    PASS_TOKENS = 240,          /* their inputs stay in the second cache while the rows go by */
};

typedef struct {
    tile_word tile[2 * TILE_CODE_BYTES / sizeof(tile_word) + GK_RECORD_CODES];
    union {
        gk_record records[VF_LANES];
        uint8_t padded[VF_LANES][GK_SPAN * sizeof(float)];
    };
    row_sums span_totals[MOST_TOKENS], totals[PASS_TOKENS];
} workspace;
_Static_assert(sizeof(workspace) <= GK_MATMUL_SCRATCH, "the scratch is too small");

typedef struct {
    fill_kernel *fill; /* from records */
    size_t (*multiply)(size_t tokens, const tile_job *job);
} tile_kernels;

#define DEFINE_FILL(kind)                                                                                              \
    static void fill_##kind(const tile_fill *fill) {                                                                   \
        fill_from_records(GK_TILE_##kind, *fill);                                                                      \
    }
#define DEFINE_MULTIPLY(kind)                                                                                          \
    static size_t multiply_##kind(size_t tokens, const tile_job *job) {                                                \
        return multiply_some(GK_TILE_##kind, tokens, job);                                                             \
    }
#define TABLE_ROW(kind) [GK_TILE_##kind] = {fill_##kind, multiply_##kind},

// clang-format off
#define EACH_INTEGER_KIND(X)                                                                                           \
    X(CENTRED_32) X(CENTRED_16) X(MINS_32) X(MINS_16) X(FINE) X(FINE_MINS) X(WIDE_16) EACH_OWN_KIND(X)
#ifdef GK_SIMD_AVX2
#define EACH_OWN_KIND(X) X(PAIRED) X(WIDE_32)
#else
#define EACH_OWN_KIND(X)
#endif

EACH_INTEGER_KIND(DEFINE_FILL)
EACH_INTEGER_KIND(DEFINE_MULTIPLY)
DEFINE_MULTIPLY(FLOAT)
#ifdef GK_SIMD_AVX512
DEFINE_MULTIPLY(BF16)
#endif

static const tile_kernels kernels[GK_TILE_KINDS] = {
    EACH_INTEGER_KIND(TABLE_ROW)
    [GK_TILE_FLOAT] = {NULL, multiply_FLOAT},
#ifdef GK_SIMD_AVX512
    [GK_TILE_BF16] = {NULL, multiply_BF16},
#endif
};
// clang-format on

/* The state of one call. */
typedef struct {
    const gk_weight_kernels *weights;
    gk_weight_plan plan;
    const gk_product *product;
    workspace *space;
    size_t row_bytes, tile_cols;
    size_t first_token, tokens;
    size_t first_row, rows;
    /* The next rows are prefetched at an even pace: so many bytes for a record, and for a part times a few tokens. */
    const uint8_t *ahead;
    size_t record_step, part_step;
} tiling;

static const uint8_t *row_at(const tiling *at, size_t row) {
    return (const uint8_t *)at->product->matrix.data + row * at->row_bytes;
}

static void fill_by_records(const tiling *at, const gk_strip *strip, tile_fill fill) {
    gk_record *records = at->space->records;
    if (strip->rows < VF_LANES)
        memset(records + strip->rows, 0, (VF_LANES - strip->rows) * sizeof *records);
    at->weights->unpack(strip, records);
    fill.from = (const uint8_t *)records;
    kernels[at->plan.tile].fill(&fill);
}

/* A fill reads whole parts of VF_LANES rows, so the edges of a matrix are first copied among zeros. */
static void fill_directly(const tiling *at, const gk_strip *strip, tile_fill fill) {
    prefetch_later(strip->ahead, VF_LANES * strip->ahead_step);
    if (strip->rows < VF_LANES || strip->values % GK_PART != 0) {
        for (size_t row = 0; row < VF_LANES; row++) {
            memset(at->space->padded[row], 0, at->plan.span_bytes);
            if (row < strip->rows)
                memcpy(at->space->padded[row], strip->first + row * strip->row_bytes,
                       strip->values * at->plan.span_bytes / GK_SPAN);
        }
        fill.from = at->space->padded[0];
        fill.stride = sizeof at->space->padded[0];
    }
    direct_fills[at->product->matrix.type](&fill);
}

static void fill_span(tiling *at, size_t col, tile_word *span) {
    for (int vector = 0; vector < VECTORS; vector++) {
        size_t row = GK_MIN(at->rows, (size_t)vector * VF_LANES);
        gk_strip strip = {
            .first = row_at(at, at->first_row + row) + col / GK_SPAN * at->plan.span_bytes,
            .row_bytes = at->row_bytes,
            .rows = GK_MIN(at->rows - row, VF_LANES),
            .values = GK_MIN(at->product->matrix.cols - col, GK_SPAN),
            .ahead = at->ahead,
            .ahead_step = at->record_step,
        };
        tile_fill fill = {strip.first, strip.row_bytes, gk_div_up(strip.values, GK_PART), &span[0][vector]};
        if (at->weights->unpack)
            fill_by_records(at, &strip, fill);
        else
            fill_directly(at, &strip, fill);
        at->ahead += VF_LANES * at->record_step;
    }
}

GK_INLINE void write_outputs(const tiling *at, size_t token, size_t count) {
    for (size_t t = token; t < token + count; t++) {
        float *to = at->product->outputs[at->first_token + t] + at->product->first_output + at->first_row;
        vf *totals = at->space->totals[t];
        if (at->rows == TILE_ROWS)
            EACH_VECTOR vf_store(to + v * VF_LANES, totals[v]);
        else
            memcpy(to, totals, at->rows * sizeof(float));
        EACH_VECTOR totals[v] = vf_zero();
    }
}

static void multiply_tile(tiling *at, size_t col, size_t cols) {
    for (size_t span = 0; span * GK_SPAN < cols; span++)
        fill_span(at, col + span * GK_SPAN, at->space->tile + span * span_words(at->plan.tile));
    tile_job job = {
        .tile = at->space->tile,
        .first_span = col / GK_SPAN,
        .parts = gk_div_up(cols, GK_PART),
        .span_totals = at->space->span_totals,
        .ahead_step = at->part_step,
    };
    for (size_t token = 0, done; token < at->tokens; token += done) {
        job.inputs = at->product->inputs + at->first_token + token;
        job.totals = at->space->totals + token;
        job.ahead = at->ahead;
        done = kernels[at->plan.tile].multiply(at->tokens - token, &job);
        at->ahead += job.parts * at->part_step;
        if (col + cols == at->product->matrix.cols)
            write_outputs(at, token, done);
    }
}

/* Unpacking takes about as long as one block of tokens, and so gets about that share of the prefetching. */
static void pace_prefetching(tiling *at) {
    size_t blocks = gk_div_up(at->tokens, most_tokens(at->plan.tile));
    size_t part_bytes = TILE_ROWS * at->plan.span_bytes / GK_PARTS;
    at->part_step = GK_MIN(gk_div_up(part_bytes, blocks + 1), (size_t)PART_PREFETCHES * CACHE_LINE);
    at->record_step = (part_bytes - GK_MIN(part_bytes, blocks * at->part_step)) * GK_PARTS / TILE_ROWS;
}

static void multiply_pass(tiling *at) {
    const gk_matrix *matrix = &at->product->matrix;
    pace_prefetching(at);
    for (at->first_row = 0; at->first_row < matrix->rows; at->first_row += TILE_ROWS) {
        at->rows = GK_MIN(matrix->rows - at->first_row, TILE_ROWS);
        at->ahead = row_at(at, at->first_row + TILE_ROWS);
        for (size_t col = 0; col < matrix->cols; col += at->tile_cols)
            multiply_tile(at, col, GK_MIN(matrix->cols - col, at->tile_cols));
    }
}

static void multiply(const gk_weight_kernels *weights, const gk_product *product, void *scratch) {
    tiling at = {.weights = weights, .plan = weights->plan(), .product = product, .space = scratch};
    at.row_bytes = product->matrix.cols * at.plan.span_bytes / GK_SPAN;
    at.tile_cols = GK_SPAN * GK_MAX(1, TILE_CODE_BYTES / (sizeof(tile_word) * GK_PARTS * part_words(at.plan.tile)));
    size_t even_share = gk_div_up(product->tokens, gk_div_up(product->tokens, PASS_TOKENS));
    size_t pass_tokens = GK_MIN(gk_round_up(even_share, most_tokens(at.plan.tile)), PASS_TOKENS);
    memset(at.space->span_totals, 0, sizeof at.space->span_totals);
    memset(at.space->totals, 0, pass_tokens * sizeof *at.space->totals);
    for (; at.first_token < product->tokens; at.first_token += pass_tokens) {
        at.tokens = GK_MIN(product->tokens - at.first_token, pass_tokens);
        multiply_pass(&at);
    }
}

const gk_tile_table GK_PER_ISA(gk_tiles) = {multiply};
