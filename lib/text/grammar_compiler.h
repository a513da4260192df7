/* What the files that compile a schema share. */
#ifndef GK_TEXT_GRAMMAR_COMPILER_H
#define GK_TEXT_GRAMMAR_COMPILER_H

#include "base/map.h"
#include "text/grammar_shape.h"

/* Subschemas that one value must satisfy together. */
typedef struct {
    json_t *schemas[GK_MAX_SCHEMA_JOINED];
    uint8_t parents[GK_MAX_SCHEMA_JOINED]; /* which of them brought each in, counted from 1 */
    size_t count;
} gk_joined;

/* The shapes of a branch of a oneOf, from `first` to `end`, within those of all its branches. */
typedef struct {
    uint32_t all_first, first, end, all_end;
} gk_branch;

typedef struct {
    gk_grammar *grammar;
    json_t *root;
    GK_LIST(gk_str) sources; /* for each node, the bytes of its gk_joined's `schemas` */
    gk_map nodes_by_source;
    GK_LIST(gk_branch) branches;
    long budget; /* steps left */
    bool has_reference, has_inner_id;
    gk_arena arena;
    gk_error *err;
} gk_schema_compiler;

bool gk_schema_spend(gk_schema_compiler *compiler, size_t steps);
/* Gives `value` to the grammar to own, and returns it. */
json_t *gk_schema_keep(gk_schema_compiler *compiler, json_t *value);
/* The node for these subschemas. Its shapes come later, which is what lets a schema refer to itself. */
uint32_t gk_schema_node_for(gk_schema_compiler *compiler, const gk_joined *joined);
/* Adds the shapes of subschemas whose references and choices have all been followed. */
bool gk_schema_add_shapes(gk_schema_compiler *compiler, const gk_joined *joined);

/* Refuses a keyword that is not supported, or whose value is of the wrong kind. */
bool gk_schema_check(json_t *schema, gk_error *err);
/* A bit for each gk_shape_kind, and these. */
enum { GK_NULL_BIT = 1 << 6, GK_BOOLEAN_BIT = 1 << 7, GK_ALL_TYPES = 0xfe };
unsigned gk_schema_types(const json_t *schema);
/* The types that its keywords are about. */
unsigned gk_schema_implied_types(json_t *schema);

#endif
