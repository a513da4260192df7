/* A plan's weights as units: what is loaded, held and evicted as one. */
#ifndef GK_ENGINE_INVENTORY_H
#define GK_ENGINE_INVENTORY_H

#include "engine/eviction.h"
#include "engine/piece.h"

#include <stdatomic.h>

typedef enum { GK_UNIT_VECTOR, GK_UNIT_MATRIX, GK_UNIT_EXPERT, GK_UNIT_ROW } gk_unit_kind;
/* An expert's pieces. Its biases follow in the same order, if it has any. */
enum { GK_GATE, GK_UP, GK_DOWN, GK_EXPERT_MATRICES, GK_MAX_PIECES = 2 * GK_EXPERT_MATRICES };

/* Why a unit was loaded, until its first use. */
typedef enum {
    GK_NO_REASON,
    GK_PLANNED, /* it is certain to be used */
    GK_GUESSED, /* by look-ahead */
    GK_WARMED,  /* from the usage history */
} gk_load_reason;

typedef struct {
    gk_unit_kind kind;
    uint32_t stage; /* its layer; the output head is one past the last */
    uint32_t first_row, piece_count;
    gk_piece *pieces;

    /* The rest belongs to the memory tier. */
    enum { GK_ABSENT, GK_LOADING, GK_READY } state;
    bool pinned, listed;
    bool held, expected; /* by the sweep that is running, and by one that is likely to come */
    gk_load_reason reason;
    atomic_bool arrived;
    uint32_t uses;
    gk_demand demand;
    uint64_t remote_bytes; /* that this load takes from the network */
    uint8_t *memory;
    gk_read *read;
    struct gk_resident *owner;
} gk_unit;

typedef struct {
    gk_unit *items;
    size_t count;
} gk_units;

typedef struct {
    const gk_plan *plan;
    gk_units core;     /* vectors and panels of matrices, in the order of use */
    gk_units experts;  /* layer after layer */
    gk_units *weights; /* [weight_count]: the core units that hold each */
    gk_units *stages;  /* [layer_count + 1]: the core units of each */
    gk_units *routed;  /* [layer_count]: the experts of each */
    gk_unit **rows[2]; /* [vocab_size] of the embedding and the side embedding, made on first use */
    gk_arena arena;
} gk_inventory;

/* Refuses a weight whose type the kernels lack. */
bool gk_inventory_build(gk_inventory *inventory, const gk_plan *plan, gk_error *err);
void gk_inventory_free(gk_inventory *inventory);
/* The unit for one row of plan->embedding or plan->side.embedding. */
gk_unit *gk_inventory_row(gk_inventory *inventory, const gk_weight *table, uint32_t row);

uint64_t gk_unit_stored_bytes(const gk_unit *unit);
/* Of the pieces that are not whole on this machine. */
uint64_t gk_unit_remote_bytes(const gk_unit *unit);

#endif
