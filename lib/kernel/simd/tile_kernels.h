/* A tile times a few tokens. A token's values are broadcast over the lanes, so there are no sums across a vector, and a
 * row's result cannot depend on its neighbours. */
#ifndef GK_KERNEL_SIMD_TILE_KERNELS_H
#define GK_KERNEL_SIMD_TILE_KERNELS_H

#include "kernel/simd/streams.h"
#include "kernel/simd/tile.h"

typedef vf row_sums[VECTORS];

typedef struct {
    const tile_word *tile;
    size_t first_span, parts; /* the columns that the tile holds */
    const void *const *inputs;
    row_sums *totals;      /* for each token; added to */
    row_sums *span_totals; /* room for MOST_TOKENS */
    const uint8_t *ahead;  /* weights to prefetch, `ahead_step` bytes for each part */
    size_t ahead_step;
} tile_job;

enum { PART_PREFETCHES = 4 };

GK_INLINE void prefetch_part(const uint8_t **ahead, size_t step) {
    __builtin_prefetch(*ahead, 0, 2);
    if (__builtin_expect(step > 64, 0))
        prefetch_later(*ahead + 64, step - 64);
    *ahead += step;
}

GK_INLINE vf add_floats(gk_tile_kind kind, vf sum, vi weights, vi values) {
#ifdef GK_SIMD_AVX512
    if (kind == GK_TILE_BF16)
        return vf_add_bf16_pairs(sum, weights, values);
#endif
    (void)kind;
    return vf_fma((vf)weights, (vf)values, sum);
}

GK_INLINE void multiply_floats(gk_tile_kind kind, int tokens, tile_job job) {
    const uint32_t *inputs[MOST_TOKENS];
    row_sums sums[MOST_TOKENS];
    EACH_TOKEN {
        inputs[t] = (const uint32_t *)job.inputs[t] + job.first_span * GK_PARTS * part_words(kind);
        EACH_VECTOR sums[t][v] = job.totals[t][v];
    }
    for (size_t part = 0; part < job.parts; part++) {
        const tile_word *weights = job.tile + GK_RECORD_CODES * (part / GK_PARTS + 1);
        prefetch_part(&job.ahead, job.ahead_step);
#pragma GCC unroll 1
        for (size_t word = part * part_words(kind); word < (part + 1) * part_words(kind); word += 4) {
            GK_UNROLL
            for (int i = 0; i < 4; i++) {
                tile_word column;
                EACH_VECTOR column[v] = vi_load(&weights[word + i][v]);
                EACH_TOKEN {
                    vi values = vi_set(inputs[t] + word + i);
                    EACH_VECTOR sums[t][v] = add_floats(kind, sums[t][v], column[v], values);
                }
            }
        }
    }
    EACH_TOKEN EACH_VECTOR job.totals[t][v] = sums[t][v];
}

/* Winograd's inner product halves the multiplications: w0 x0 + w1 x1 = (w0 + x1)(w1 + x0) - w0 w1 - x0 x1, and the last
 * two terms are summed beforehand. The sums may wrap on the way; the input's scale sees that the result fits. */
GK_INLINE void multiply_wide(int tokens, tile_job job) {
    const gk_wide_span *inputs[MOST_TOKENS];
    EACH_TOKEN inputs[t] = (const gk_wide_span *)job.inputs[t] + job.first_span;
    for (size_t left = job.parts; left > 0; left -= GK_MIN(left, GK_PARTS), job.tile += span_words(GK_TILE_WIDE_32)) {
        tile_word sums[MOST_TOKENS];
        EACH_TOKEN EACH_VECTOR sums[t][v] =
            (vi)((vi_words)vi_set(&inputs[t]->start) - (vi_words)job.tile[GK_RECORD_FACTORS + 1][v]);
        const tile_word *weights = job.tile + GK_RECORD_CODES;
#pragma GCC unroll 1
        for (size_t part = 0; part < GK_MIN(left, GK_PARTS); part++) {
            prefetch_part(&job.ahead, job.ahead_step);
            GK_UNROLL
            for (int i = 0; i < GK_PART / 2; i += 2, weights += 2) {
                tile_word even, odd;
                EACH_VECTOR {
                    even[v] = vi_load(&weights[0][v]);
                    odd[v] = vi_load(&weights[1][v]);
                }
                EACH_TOKEN {
                    vi_shorts even_values = (vi_shorts)vi_set(&inputs[t]->values[part][0][i]);
                    vi_shorts odd_values = (vi_shorts)vi_set(&inputs[t]->values[part][1][i]);
                    EACH_VECTOR sums[t][v] = vi_add_pairs(sums[t][v], (vi)((vi_shorts)even[v] + odd_values),
                                                          (vi)((vi_shorts)odd[v] + even_values));
                }
            }
        }
        EACH_TOKEN {
            vf scale = vf_set(inputs[t]++->scale);
            EACH_VECTOR job.totals[t][v] =
                vf_fma(vf_from_ints(sums[t][v]), (vf)job.tile[GK_RECORD_FACTORS][v] * scale, job.totals[t][v]);
        }
    }
}

GK_INLINE vi add_bytes(gk_tile_kind kind, vi sum, vi codes, vi values) {
#ifdef GK_SIMD_AVX2
    if (kind == GK_TILE_PAIRED)
        return vi_add_shifted_bytes(sum, codes, values, GK_PAIR_SHIFT);
#endif
    (void)kind;
    return vi_add_bytes(sum, codes, values);
}

GK_INLINE vi start_of(gk_tile_kind kind, const gk_byte_span *input, size_t group) {
    if (!VI_CODE_BIAS || (is_coarse(kind) && has_mins(kind)))
        return (vi){0};
    if (kind != GK_TILE_CENTRED_32)
        return vi_set(input->starts + group);
    return vi_add_sums(vi_set(input->starts + group), vi_set(input->starts + GK_PARTS + group));
}

/* Adds a group's integer sum to a running total: of the span on coarse input, else of the row.
 * The input's scale is the part's doublings, or a float. */
GK_INLINE vf add_group(gk_tile_kind kind, vf total, vi sum, vi scale, vi input_scale) {
    if (is_coarse(kind) && VI_SHORT_SUMS)
        return (vf)((vi)total + vi_shift_up(vi_add_pairs((vi){0}, sum, scale), input_scale));
    if (is_coarse(kind))
        return vf_fma(vf_from_ints(vi_shift_up(sum, input_scale)), (vf)scale, total);
    if (VI_SHORT_SUMS)
        sum = vi_add_pairs((vi){0}, sum, (vi){0} + 0x10001);
    return vf_fma(vf_from_ints(sum), (vf)scale * (vf)input_scale, total);
}

GK_INLINE void multiply_group(gk_tile_kind kind, int tokens, const tile_word *span, const gk_byte_span *const *inputs,
                              size_t part, size_t half, row_sums *totals) {
    const int words = part_words(kind) / groups_of(kind);
    const size_t first = part * part_words(kind) + half * words, group = half * GK_PARTS + part;
    tile_word sums[MOST_TOKENS];
    GK_UNROLL
    for (int i = 0; i < words; i++) {
        tile_word codes;
        EACH_VECTOR codes[v] = vi_load(&span[GK_RECORD_CODES + first + i][v]);
        EACH_TOKEN {
            vi values = vi_set(inputs[t]->values + 4 * (first + i));
            EACH_VECTOR sums[t][v] =
                add_bytes(kind, i == 0 ? start_of(kind, inputs[t], group) : sums[t][v], codes[v], values);
        }
    }
    tile_word scales;
    EACH_VECTOR scales[v] = span[GK_RECORD_SCALES + group][v];
    EACH_TOKEN {
        vi input_scale =
            is_fine(kind) ? vi_set(inputs[t]->fine.scales + part) : vi_set(inputs[t]->coarse.doublings + part);
        EACH_VECTOR totals[t][v] = add_group(kind, totals[t][v], sums[t][v], scales[v], input_scale);
    }
    /* The totals wait in memory, and leave the registers to the sums. */
    __asm__ volatile("" : : : "memory");
}

GK_INLINE void finish_coarse(gk_tile_kind kind, int tokens, const tile_job *job, const gk_byte_span *const *inputs) {
    tile_word mins[MOST_TOKENS], factors;
    GK_UNROLL
    for (int i = 0; i < min_words(kind); i++) {
        tile_word steps;
        EACH_VECTOR steps[v] = vi_load(&job->tile[GK_RECORD_MINS + i][v]);
        EACH_TOKEN {
            vi sums =
                vi_set((groups_of(kind) == 2 ? inputs[t]->coarse.half_sums : inputs[t]->coarse.part_sums) + 2 * i);
            EACH_VECTOR mins[t][v] = vi_add_pairs(i == 0 ? (vi){0} : mins[t][v], steps[v], sums);
        }
    }
    EACH_VECTOR factors[v] = job->tile[GK_RECORD_FACTORS][v];
    EACH_TOKEN {
        vf scale = vf_set(inputs[t]->coarse.scale);
        EACH_VECTOR {
            vf sum = job->span_totals[t][v];
            if (VI_SHORT_SUMS)
                sum = vf_from_ints((vi)sum) * (vf)factors[v];
            if (has_mins(kind))
                sum = vf_fma(-vf_from_ints(mins[t][v]), (vf)job->tile[GK_RECORD_FACTORS + 1][v], sum);
            job->totals[t][v] = vf_fma(sum, scale, job->totals[t][v]);
            job->span_totals[t][v] = vf_zero();
        }
    }
}

GK_INLINE void add_fine_mins(const tile_word *span, const gk_byte_span *input, vf *restrict total) {
    GK_UNROLL
    for (int part = 0; part < GK_PARTS; part++)
        EACH_VECTOR total[v] = vf_fma((vf)span[GK_RECORD_MINS + part][v], vf_set(input->fine.sums[part]), total[v]);
}

GK_INLINE void multiply_bytes(gk_tile_kind kind, int tokens, tile_job job) {
    const gk_byte_span *inputs[MOST_TOKENS];
    EACH_TOKEN inputs[t] = (const gk_byte_span *)job.inputs[t] + job.first_span;
    for (size_t left = job.parts; left > 0; left -= GK_MIN(left, GK_PARTS), job.tile += span_words(kind)) {
        const size_t parts = is_coarse(kind) ? GK_PARTS : GK_MIN(left, GK_PARTS);
#pragma GCC unroll 1
        for (size_t part = 0; part < parts; part++) {
            prefetch_part(&job.ahead, job.ahead_step);
            GK_UNROLL
            for (int half = 0; half < groups_of(kind); half++)
                multiply_group(kind, tokens, job.tile, inputs, part, half,
                               is_coarse(kind) ? job.span_totals : job.totals);
        }
        if (is_coarse(kind))
            finish_coarse(kind, tokens, &job, inputs);
        EACH_TOKEN {
            if (kind == GK_TILE_FINE_MINS)
                add_fine_mins(job.tile, inputs[t], job.totals[t]);
            inputs[t]++;
        }
    }
}

GK_INLINE size_t multiply_exactly(gk_tile_kind kind, int tokens, const tile_job *job) {
    if (is_float(kind))
        multiply_floats(kind, tokens, *job);
    else if (is_wide(kind))
        multiply_wide(tokens, *job);
    else
        multiply_bytes(kind, tokens, *job);
    return tokens;
}

GK_INLINE size_t most_tokens(gk_tile_kind kind) {
    return is_wide(kind) ? 4 : MOST_TOKENS;
}

/* Takes as many of the tokens as one block of registers holds, and says how many. */
GK_INLINE size_t multiply_some(gk_tile_kind kind, size_t tokens, const tile_job *job) {
    if (most_tokens(kind) > 4 && tokens >= MOST_TOKENS)
        return multiply_exactly(kind, MOST_TOKENS, job);
    if (tokens >= 4)
        return multiply_exactly(kind, 4, job);
    return tokens >= 2 ? multiply_exactly(kind, 2, job) : multiply_exactly(kind, 1, job);
}

#endif
