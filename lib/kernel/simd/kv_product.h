/* The product that gives both the scores and the weighted values: rows of codes times a page's panels. */
#ifndef GK_KERNEL_SIMD_KV_PRODUCT_H
#define GK_KERNEL_SIMD_KV_PRODUCT_H

#include "kernel/simd/kv_codes.h"

/* The sums of a tile stay in registers. */
enum {
    TILE_ROWS = 4,
    TILE_VECTORS = VF_LANES == GK_PANEL ? 4 : 2,
    TILE_COLUMNS = TILE_VECTORS * VF_LANES,
};

/* out = out * kept[row] + product * row_scales[row] * column_scales[column] */
typedef struct {
    const int16_t *codes; /* [rows][steps][2] */
    const int16_t *panels;
    size_t rows, steps, columns;
    const float *row_scales;
    const float *column_scales; /* NULL for 1 */
    const float *kept;          /* NULL for 0 */
    float *out;                 /* [rows][columns] */
} kv_product;

GK_INLINE void finish_tile(const kv_product *p, size_t row, size_t column, int rows, int vectors,
                           vp_sums sums[TILE_ROWS][TILE_VECTORS]) {
    GK_UNROLL
    for (int r = 0; r < rows; r++) {
        float *out = p->out + (row + r) * p->columns + column;
        vf scale = vf_set(p->row_scales[row + r]), kept = vf_set(p->kept ? p->kept[row + r] : 0);
        GK_UNROLL
        for (int v = 0; v < vectors; v++) {
            vf result = vp_totals(sums[r][v]) * scale;
            if (p->column_scales)
                result *= vf_load(p->column_scales + column + v * VF_LANES);
            vf_store(out + v * VF_LANES, p->kept ? vf_fma(vf_load(out + v * VF_LANES), kept, result) : result);
        }
    }
}

GK_INLINE void multiply_tile(const kv_product *p, size_t row, size_t column, int rows, int vectors, lookahead *ahead) {
    size_t steps = p->steps, panel_codes = steps * GK_PANEL_CODES;
    const int16_t *codes = p->codes + row * steps * 2;
    const int16_t *panel = p->panels + column / GK_PANEL * panel_codes + column % GK_PANEL * 2;
    vp_sums sums[TILE_ROWS][TILE_VECTORS] = {0};
    for (size_t step = 0; step < steps; step++, codes += 2, panel += GK_PANEL_CODES) {
        vp columns[TILE_VECTORS];
        GK_UNROLL
        for (int v = 0; v < vectors; v++) {
            size_t offset = v * VF_LANES;
            if (ahead && offset % GK_PANEL == 0)
                look_ahead(ahead);
            columns[v] = vp_load_once(panel + offset / GK_PANEL * panel_codes + offset % GK_PANEL * 2);
        }
        GK_UNROLL
        for (int r = 0; r < rows; r++) {
            vp pair = vp_repeat(codes + r * steps * 2);
            GK_UNROLL
            for (int v = 0; v < vectors; v++)
                sums[r][v] = vp_add_products(sums[r][v], pair, columns[v]);
        }
    }
    finish_tile(p, row, column, rows, vectors, sums);
}

GK_INLINE void multiply_columns(const kv_product *p, size_t column, int vectors, lookahead *ahead) {
    size_t row = 0;
    for (; row + TILE_ROWS <= p->rows; row += TILE_ROWS)
        multiply_tile(p, row, column, TILE_ROWS, vectors, ahead);
    switch (p->rows - row) {
    case 3: multiply_tile(p, row, column, 3, vectors, ahead); break;
    case 2: multiply_tile(p, row, column, 2, vectors, ahead); break;
    case 1: multiply_tile(p, row, column, 1, vectors, ahead); break;
    default: break;
    }
}

GK_INLINE void multiply_all(const kv_product *p, lookahead *ahead) {
    size_t column = 0;
    for (; column + TILE_COLUMNS <= p->columns; column += TILE_COLUMNS)
        multiply_columns(p, column, TILE_VECTORS, ahead);
    for (; (size_t)TILE_COLUMNS > GK_PANEL && column < p->columns; column += VF_LANES)
        multiply_columns(p, column, 1, ahead);
}

/* How often a product with one part of a page looks ahead. */
GK_INLINE size_t product_looks(size_t rows, size_t padded) {
    return gk_div_up(rows, TILE_ROWS) * padded * GK_VALUE_STEPS / GK_MIN((size_t)TILE_COLUMNS, GK_PANEL);
}

/* With a pace of 0, the inner loop spends nothing on looking ahead. */
GK_INLINE void multiply(const kv_product *p, lookahead *ahead) {
    lookahead local = *ahead;
    if (local.pace)
        multiply_all(p, &local);
    else
        multiply_all(p, NULL);
    *ahead = local;
}

#endif
