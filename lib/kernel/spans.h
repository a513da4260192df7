/* What the parts of a matrix product share. A row is cut into spans of 256 values, a span into 8 parts of 32, and a
 * part into two halves. The last span of a row may be short.
 *
 * A few tokens are multiplied straight from the blocks. For more, a few rows are unpacked into a tile in which each
 * vector holds one word of many rows, and every token passes over the tile. Most types get there through records: one
 * span of one row, unpacked. */
#ifndef GK_KERNEL_SPANS_H
#define GK_KERNEL_SPANS_H

#include "kernel/matmul.h"

enum { GK_SPAN = 256, GK_PART = 32, GK_PARTS = GK_SPAN / GK_PART, GK_WEIGHT_TYPES = GK_Q2_0 + 1 };

enum {
    GK_FORM_FLOAT,
    GK_FORM_COARSE, /* bytes, with a scale for each span, which a part may double a few times */
    GK_FORM_CAPPED, /* the same, scaled so that no 16-bit sum overflows on codes up to GK_CAPPED_CODE */
    GK_FORM_FINE,   /* bytes, with a scale for each part */
    GK_FORM_PAIRED, /* the same, scaled so that the two values of each pair also sum to a byte */
    GK_FORM_WIDE,   /* 16 bits, with a scale for each span */
    GK_FORM_BF16,
};

enum { GK_CAPPED_CODE = 62, GK_WIDE_WEIGHT = 8191, GK_WIDE_VALUE = 16383 }; /* the largest of each */

enum { GK_PAIR_SHIFT = 3, GK_MOST_DOUBLINGS = 3 };

/* A span of input. An array with an entry for each half has the 8 first halves, then the 8 second halves. */
typedef struct {
    int8_t values[GK_SPAN];
    /* Where a tile's sum starts, to cancel the bias of its codes: for each half, or each part in the fine form. */
    uint32_t starts[2 * GK_PARTS];
    union {
        struct {
            uint32_t doublings[GK_PARTS];
            int16_t part_sums[GK_PARTS]; /* this and half_sums include the doublings */
            float scale;
            _Alignas(32) int16_t half_sums[2 * GK_PARTS];
            int16_t multiples[2 * GK_PARTS]; /* 2 to the power of the doublings */
        } coarse;
        struct {
            float scales[GK_PARTS], sums[GK_PARTS]; /* the sums are scaled */
        } fine;
    };
} gk_byte_span;

typedef struct {
    _Alignas(32) int16_t values[GK_PARTS][2][GK_PART / 2]; /* of each part: the even ones, then the odd ones */
    float scale;
    uint32_t start; /* minus the sum of each even value times the next */
} gk_wide_span;

/* How a record is multiplied. The number is how many values share a weight's scale. */
typedef enum {
    GK_TILE_FLOAT,
    GK_TILE_BF16,
    GK_TILE_CENTRED_32, /* coarse input, signed codes */
    GK_TILE_CENTRED_16,
    GK_TILE_MINS_32, /* coarse input, unsigned codes and minimums */
    GK_TILE_MINS_16,
    GK_TILE_FINE,
    GK_TILE_FINE_MINS,
    GK_TILE_PAIRED, /* as fine, on codes that fill a byte: each pair of products drops GK_PAIR_SHIFT bits */
    GK_TILE_WIDE_32,
    GK_TILE_WIDE_16,
    GK_TILE_KINDS
} gk_tile_kind;

/* Where things are in a record, in words. */
enum {
    GK_RECORD_SCALES = 0,   /* floats; on coarse input with 16-bit sums, an integer twice over */
    GK_RECORD_MINS = 16,    /* floats, or on coarse input 16-bit integers */
    GK_RECORD_FACTORS = 24, /* what the integer scales and minimums are worth */
    GK_RECORD_CODES = 32,
    GK_RECORD_WORDS = GK_RECORD_CODES + GK_SPAN / 4
};

typedef struct {
    uint32_t words[GK_RECORD_WORDS];
} gk_record;

/* The same span of several rows. */
typedef struct {
    const uint8_t *first;
    size_t row_bytes, rows, values;
    const uint8_t *ahead; /* weights to prefetch meanwhile, `ahead_step` bytes for each row */
    size_t ahead_step;
} gk_strip;

typedef struct {
    size_t span_bytes;
    size_t dot_tokens; /* the most for which dot products beat tiles */
    gk_input_form form;
    gk_tile_kind tile;
} gk_weight_plan;

typedef struct {
    gk_weight_plan (*plan)(void); /* NULL where the table lacks the type */
    void (*dequantise)(const uint8_t *row, size_t cols, float *values);
    void (*dot)(const gk_product *product);
    void (*unpack)(const gk_strip *strip, gk_record *records); /* NULL for the types in simd/tile_direct.h */
} gk_weight_kernels;

/* Specialises a file's plan_of, dequantise and dot for a constant first argument. */
#define GK_DEFINE_WEIGHT_KERNELS(name, type)                                                                           \
    static gk_weight_plan name##_plan(void) {                                                                          \
        return plan_of(type);                                                                                          \
    }                                                                                                                  \
    static void name##_dequantise(const uint8_t *row, size_t cols, float *values) {                                    \
        dequantise(type, row, cols, values);                                                                           \
    }                                                                                                                  \
    static void name##_dot(const gk_product *product) {                                                                \
        dot(type, product);                                                                                            \
    }
#define GK_WEIGHT_KERNELS(name) .plan = name##_plan, .dequantise = name##_dequantise, .dot = name##_dot

typedef void gk_prepare_kernel(gk_input_form form, const float *values, size_t cols, void *input);
typedef void gk_tile_kernel(const gk_weight_kernels *weights, const gk_product *product, void *scratch);

/* Each instruction set has one of each. */
typedef struct {
    gk_weight_kernels of[GK_WEIGHT_TYPES];
} gk_weight_table;

typedef struct {
    gk_prepare_kernel *prepare;
} gk_input_table;

typedef struct {
    gk_tile_kernel *multiply;
} gk_tile_table;

#endif
