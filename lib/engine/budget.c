#include "engine/budget.h"

#include "base/os.h"
#include "base/size.h"

#include <inttypes.h>

enum {
    CACHE_LINE = 64,
    LEAST_UNITS = 4, /* of the largest size: one in use, and others on their way */
};

static uint64_t take(const gk_budget *budget, uint64_t *used, uint64_t bytes) {
    uint64_t offset = *used;
    *used += gk_round_up(bytes, budget->direct ? GK_DIRECT_ALIGNMENT : CACHE_LINE);
    return offset;
}

static uint64_t take_stored(const gk_budget *budget, uint64_t *used, const gk_weight *weight) {
    uint64_t lead = budget->direct ? weight->offset % GK_DIRECT_ALIGNMENT : 0;
    return budget->mapped ? 0 : take(budget, used, lead + gk_stored_bytes(weight)) + lead;
}

gk_unit_layout gk_budget_lay_out(const gk_budget *budget, const gk_unit *unit) {
    gk_unit_layout layout = {0};
    for (uint32_t i = 0; i < unit->piece_count; i++) {
        uint64_t converted = gk_piece_converted_bytes(&unit->pieces[i]);
        if (converted)
            layout.converted[i] = take(budget, &layout.total, converted);
        else
            layout.stored[i] = take_stored(budget, &layout.total, &unit->pieces[i].weight);
    }
    layout.kept = layout.total;
    for (uint32_t i = 0; i < unit->piece_count; i++)
        if (gk_piece_converted_bytes(&unit->pieces[i]))
            layout.stored[i] = take_stored(budget, &layout.total, &unit->pieces[i].weight);
    return layout;
}

typedef struct {
    uint64_t vectors, matrices, experts, largest;
} unit_sizes;

static unit_sizes measure(const gk_budget *budget, const gk_inventory *inventory) {
    unit_sizes sizes = {0};
    const gk_units groups[] = {inventory->core, inventory->experts};
    for (size_t g = 0; g < GK_COUNT(groups); g++)
        for (size_t i = 0; i < groups[g].count; i++) {
            const gk_unit *unit = &groups[g].items[i];
            uint64_t bytes = gk_budget_lay_out(budget, unit).total;
            *(unit->kind == GK_UNIT_VECTOR ? &sizes.vectors : g == 0 ? &sizes.matrices : &sizes.experts) += bytes;
            sizes.largest = GK_MAX(sizes.largest, bytes);
        }
    return sizes;
}

/* Adds up the stored bytes, and says whether their files can all be mapped. */
static bool survey(gk_units units, uint64_t *bytes) {
    bool mappable = true;
    const gk_file *checked = NULL;
    for (size_t i = 0; i < units.count; i++) {
        *bytes += gk_unit_stored_bytes(&units.items[i]);
        for (uint32_t p = 0; mappable && p < units.items[i].piece_count; p++) {
            const gk_weight *weight = &units.items[i].pieces[p].weight;
            if (weight->rows && weight->file != checked) {
                mappable = gk_file_map(weight->file) != NULL;
                checked = weight->file;
            }
        }
    }
    return mappable;
}

/* The embeddings that no core unit holds, and what their rows would take in the heap. */
static bool survey_rows(const gk_inventory *inventory, uint64_t *bytes, uint64_t *heap_bytes) {
    const gk_weight *tables[] = {&inventory->plan->embedding, &inventory->plan->side.embedding};
    bool mappable = true;
    for (size_t i = 0; i < GK_COUNT(tables); i++) {
        if (!tables[i]->rows)
            continue;
        *bytes += inventory->weights[tables[i]->id].count ? 0 : gk_stored_bytes(tables[i]);
        *heap_bytes += gk_stored_bytes(tables[i]) + (uint64_t)tables[i]->rows * 2 * GK_DIRECT_ALIGNMENT;
        mappable = mappable && gk_file_map(tables[i]->file);
    }
    return mappable;
}

/* Vectors always stay. Matrices, which every token uses, stay as far as `room` goes. */
static uint64_t pin(const gk_budget *budget, gk_units core, uint64_t room) {
    uint64_t pinned = 0;
    for (size_t i = 0; i < core.count; i++) {
        gk_unit *unit = &core.items[i];
        uint64_t bytes = gk_budget_lay_out(budget, unit).total;
        unit->pinned = unit->kind == GK_UNIT_VECTOR || bytes <= room;
        pinned += unit->pinned ? bytes : 0;
        room -= unit->pinned && unit->kind != GK_UNIT_VECTOR ? bytes : 0;
    }
    return pinned;
}

/* The most that one token's experts take in any layer. */
static uint64_t layer_demand(const gk_budget *budget, const gk_inventory *inventory) {
    uint64_t most = 0;
    for (uint32_t i = 0; i < inventory->plan->layer_count; i++)
        if (inventory->routed[i].count)
            most = GK_MAX(most, inventory->plan->layers[i].experts.used *
                                    gk_budget_lay_out(budget, inventory->routed[i].items).total);
    return most;
}

/* It leaves room for the context and for everything else on the machine. */
uint64_t gk_default_ram(void) {
    uint64_t available = gk_memory_available();
    return available - GK_MIN(available / 2, GK_MAX(available / 8, GK_GIB));
}

bool gk_budget_share(gk_budget *budget, gk_inventory *inventory, const gk_engine_options *options, uint64_t reserved,
                     gk_error *err) {
    *budget = (gk_budget){.ram = options->ram ? options->ram : gk_default_ram()};
    uint64_t row_bytes = 0;
    bool core_mappable = survey(inventory->core, &budget->model_bytes);
    bool experts_mappable = survey(inventory->experts, &budget->model_bytes);
    bool rows_mappable = survey_rows(inventory, &budget->model_bytes, &row_bytes);

    budget->mapped = core_mappable && experts_mappable && rows_mappable && !options->direct_io;
    unit_sizes sizes = measure(budget, inventory);
    uint64_t converted = sizes.vectors + sizes.matrices + sizes.experts;
    if (budget->mapped && budget->model_bytes + converted + reserved <= budget->ram) {
        budget->all_fit = true;
        budget->pinned_bytes = pin(budget, inventory->core, UINT64_MAX);
        budget->heap_bytes = sizes.experts;
        budget->window = UINT64_MAX;
        return true;
    }

    /* The page cache is worth its copy while it can hold the whole model, or more of it than the budget does. */
    uint64_t available = gk_memory_available();
    uint64_t outside = available - GK_MIN(available, GK_MIN(budget->ram, budget->model_bytes));
    budget->mapped = false;
    budget->direct = options->direct_io || outside < GK_MIN(budget->ram, budget->model_bytes);
    sizes = measure(budget, inventory);
    uint64_t least_heap = GK_MAX(LEAST_UNITS * sizes.largest, GK_MIB), least = reserved + sizes.vectors + least_heap;
    if (budget->ram < least)
        return gk_fail(err, GK_NO_FIT, "raise --ram, or shorten the prompt",
                       "%s of memory is too little for this model and batch: it needs at least %" PRIu64 " MiB",
                       gk_size_label(budget->ram).text, gk_div_up(least, GK_MIB));

    uint64_t room = budget->ram - reserved, free_room = room - sizes.vectors, demand = layer_demand(budget, inventory);
    uint64_t stream = GK_MIN(GK_MAX(least_heap, 3 * demand), free_room);
    budget->pinned_bytes = pin(budget, inventory->core, free_room - stream);
    budget->heap_bytes = room - budget->pinned_bytes;
    uint64_t unpinned = sizes.vectors + sizes.matrices + sizes.experts - budget->pinned_bytes;
    budget->all_fit = budget->heap_bytes >= unpinned + least_heap;
    budget->heap_bytes = GK_MIN(budget->heap_bytes, unpinned + GK_MAX(row_bytes, least_heap));
    budget->window = budget->all_fit ? UINT64_MAX : GK_MAX(stream / 3, budget->heap_bytes / 16);
    return true;
}
