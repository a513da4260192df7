#include "engine/blocks.h"
#include "kernel/ops.h"

typedef struct {
    int32_t id;
    uint32_t token;
} use;

typedef struct {
    const gk_weight *table;
    float scale;
    gk_rows out;
    use *uses; /* sorted by id */
    gk_unit_list units;
    GK_LIST(size_t) first_uses; /* for each unit, and one more */
} embedding_job;

static int compare_ids(const void *a, const void *b) {
    return ((const use *)a)->id - ((const use *)b)->id;
}

/* A tied head holds the row already, if it is in memory. */
static gk_unit *unit_of_row(gk_inventory *inventory, const gk_weight *table, uint32_t row) {
    gk_units panels = inventory->weights[table->id];
    gk_unit *panel = panels.count ? &panels.items[row / panels.items->pieces->weight.rows] : NULL;
    return panel && panel->pinned && panel->state == GK_READY ? panel : gk_inventory_row(inventory, table, row);
}

static void unpack_rows(void *argument, const uint32_t *which, size_t count) {
    const embedding_job *job = argument;
    size_t row_bytes = gk_row_bytes(job->table->type, job->table->cols);
    for (size_t i = 0; i < count; i++) {
        const gk_unit *unit = job->units.items[which[i]];
        for (size_t u = job->first_uses.items[which[i]]; u < job->first_uses.items[which[i] + 1]; u++) {
            float *row = gk_row(job->out, job->uses[u].token);
            const char *stored = (const char *)unit->pieces->data + (job->uses[u].id - unit->first_row) * row_bytes;
            gk_dequantise(job->table->type, stored, job->out.cols, row);
            gk_scale(row, row, job->scale, job->out.cols);
        }
    }
}

bool gk_run_embedding(gk_pass *pass, const gk_weight *table, float scale, gk_rows out) {
    embedding_job job = {.table = table, .scale = scale, .out = out, .uses = GK_NEW(use, pass->tokens)};
    for (uint32_t token = 0; token < pass->tokens; token++)
        job.uses[token] = (use){pass->places[token].id, token};
    qsort(job.uses, pass->tokens, sizeof *job.uses, compare_ids);
    for (size_t u = 0; u < pass->tokens; u++) {
        gk_unit *unit = unit_of_row(&pass->resident->inventory, table, job.uses[u].id);
        if (job.units.count && job.units.items[job.units.count - 1] == unit)
            continue;
        GK_PUSH(&job.units, unit);
        GK_PUSH(&job.first_uses, u);
    }
    GK_PUSH(&job.first_uses, pass->tokens);

    /* The rows go first, and the layers' weights follow while they are on their way. */
    gk_resident_expect(pass->resident, job.units.items, job.units.count);
    gk_prefetch_core(pass->prefetch, pass->resident->inventory.core.items);
    bool ok = gk_resident_sweep(pass->resident, job.units.items, job.units.count, unpack_rows, &job, pass->err);
    free(job.uses);
    free(job.units.items);
    free(job.first_uses.items);
    return ok;
}
