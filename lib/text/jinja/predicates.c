/* The tests that follow `is`. */
#include "text/jinja/builtin.h"

#define BIT(type) (1 << (type))

enum {
    SEQUENCES = BIT(J_UNDEFINED) | BIT(J_STRING) | BIT(J_LIST) | BIT(J_TUPLE) | BIT(J_DICT),
    ITERABLES = SEQUENCES | BIT(J_VIEW) | BIT(J_GENERATOR) | BIT(J_LOOP),
    CALLABLES = BIT(J_UNDEFINED) | BIT(J_LOOP) | BIT(J_MACRO) | BIT(J_BUILTIN),
};

static gk_j_value has_type(gk_j_run *run, const gk_j_call *call) {
    (void)run;
    return gk_j_bool(call->variant & BIT(call->self.type));
}

static gk_j_value is_boolean(gk_j_run *run, const gk_j_call *call) {
    (void)run;
    return gk_j_bool(call->self.type == J_BOOL && call->self.integer == call->variant);
}

static gk_j_value compares(gk_j_run *run, const gk_j_call *call) {
    return gk_j_bool(gk_j_compare(run, (gk_j_operator)call->variant, call->self, call->arg[0]));
}

static gk_j_value is_same(gk_j_run *run, const gk_j_call *call) {
    gk_j_value a = call->self, b = call->arg[0];
    return gk_j_bool(a.type == b.type && (a.type > J_STRING ? a.list == b.list : gk_j_compare(run, J_EQ, a, b)));
}

static gk_j_value leaves_remainder(gk_j_run *run, const gk_j_call *call) {
    gk_j_value rest = gk_j_operate(run, J_MODULO, call->self, gk_j_given(call->arg[0]) ? call->arg[0] : gk_j_int(2));
    return gk_j_bool(gk_j_compare(run, J_EQ, rest, gk_j_int(call->variant)));
}

const gk_j_builtin gk_j_tests[] = {
    {"defined", has_type, "", ~BIT(J_UNDEFINED)},
    {"undefined", has_type, "", BIT(J_UNDEFINED)},
    {"none", has_type, "", BIT(J_NONE)},
    {"boolean", has_type, "", BIT(J_BOOL)},
    {"integer", has_type, "", BIT(J_INT)},
    {"float", has_type, "", BIT(J_FLOAT)},
    {"number", has_type, "", BIT(J_BOOL) | BIT(J_INT) | BIT(J_FLOAT)},
    {"string", has_type, "", BIT(J_STRING)},
    {"mapping", has_type, "", BIT(J_DICT)},
    {"sequence", has_type, "", SEQUENCES},
    {"iterable", has_type, "", ITERABLES},
    {"callable", has_type, "", CALLABLES},
    {"true", is_boolean, "", true},
    {"false", is_boolean, "", false},
    {"sameas", is_same, "other", 0},
    {"even", leaves_remainder, "", 0},
    {"odd", leaves_remainder, "", 1},
    {"divisibleby", leaves_remainder, "num", 0},
    {"in", compares, "seq", J_IN},
    {"==", compares, "b", J_EQ},
    {"eq", compares, "b", J_EQ},
    {"equalto", compares, "b", J_EQ},
    {"!=", compares, "b", J_NE},
    {"ne", compares, "b", J_NE},
    {"<", compares, "b", J_LT},
    {"lt", compares, "b", J_LT},
    {"lessthan", compares, "b", J_LT},
    {"<=", compares, "b", J_LE},
    {"le", compares, "b", J_LE},
    {">", compares, "b", J_GT},
    {"gt", compares, "b", J_GT},
    {"greaterthan", compares, "b", J_GT},
    {">=", compares, "b", J_GE},
    {"ge", compares, "b", J_GE},
    {0},
};
