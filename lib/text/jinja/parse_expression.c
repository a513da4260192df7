/* Tokens to expressions, with Jinja2's precedence. */
#include "text/jinja/syntax.h"

gk_j_node *gk_j_new_node(gk_j_parser *p, gk_j_node_kind kind, gk_j_node *a) {
    gk_j_node *node = J_NEW(p->run, gk_j_node);
    *node = (gk_j_node){.kind = kind, .line = p->run->line, .a = a};
    return node;
}

const gk_j_token *gk_j_advance(gk_j_parser *p) {
    const gk_j_token *token = p->token;
    p->run->line = token->line;
    p->token = token->next;
    return token;
}

static bool spelled(const gk_j_token *token, const char *spelling) {
    return (token->kind == TOKEN_NAME || token->kind == TOKEN_SYMBOL) && gk_str_is(token->spelling, spelling);
}

bool gk_j_sees(const gk_j_parser *p, const char *spelling) {
    return spelled(p->token, spelling);
}

bool gk_j_accept(gk_j_parser *p, const char *spelling) {
    return gk_j_sees(p, spelling) && gk_j_advance(p);
}

void gk_j_unexpected(gk_j_parser *p, const char *wanted) {
    const gk_j_token *token = gk_j_advance(p);
    if (token->kind == TOKEN_END_OF_FILE)
        gk_j_error(p->run, "expected %s before the end", wanted);
    gk_j_error(p->run, "expected %s, found '%.*s'", wanted, (int)GK_MIN(token->spelling.size, 40),
               token->spelling.data);
}

void gk_j_expect(gk_j_parser *p, const char *spelling) {
    if (!gk_j_accept(p, spelling))
        gk_j_unexpected(p, spelling);
}

gk_j_value gk_j_parse_name(gk_j_parser *p) {
    if (p->token->kind != TOKEN_NAME)
        gk_j_unexpected(p, "a name");
    return gk_j_advance(p)->value;
}

static gk_j_node *with_value(gk_j_node *node, gk_j_value value) {
    node->value = value;
    return node;
}

static gk_j_node *constant(gk_j_parser *p, gk_j_value value) {
    return with_value(gk_j_new_node(p, NODE_CONSTANT, NULL), value);
}

static gk_j_node *pair(gk_j_parser *p, gk_j_node_kind kind, int op, gk_j_node *a, gk_j_node *b) {
    gk_j_node *node = gk_j_new_node(p, kind, a);
    node->op = op;
    node->b = b;
    return node;
}

/* Elements with commas between, and `close` after them. An element may be a chain. */
static gk_j_node *parse_until(gk_j_parser *p, const char *close, gk_j_node *(*element)(gk_j_parser *p)) {
    gk_j_node *first = NULL, **last = &first;
    while (!gk_j_accept(p, close)) {
        for (*last = element(p); *last;)
            last = &(*last)->next;
        if (!gk_j_sees(p, close))
            gk_j_expect(p, ",");
    }
    return first;
}

static gk_j_node *parse_member(gk_j_parser *p) {
    gk_j_node *key = gk_j_parse_expression(p);
    gk_j_expect(p, ":");
    key->next = gk_j_parse_expression(p);
    return key;
}

static gk_j_node *parse_argument(gk_j_parser *p) {
    if (!spelled(p->token->next, "="))
        return gk_j_parse_expression(p);
    gk_j_value name = gk_j_parse_name(p);
    gk_j_advance(p);
    return with_value(gk_j_new_node(p, NODE_KEYWORD, gk_j_parse_expression(p)), name);
}

gk_j_node *gk_j_parse_tuple(gk_j_parser *p, gk_j_node *(*element)(gk_j_parser *p)) {
    gk_j_node *first = element(p);
    if (!gk_j_sees(p, ","))
        return first;
    for (gk_j_node *last = first; gk_j_accept(p, ",") && p->token->kind != TOKEN_CLOSE && !gk_j_sees(p, ")");)
        last = last->next = element(p);
    return pair(p, NODE_COLLECTION, J_TUPLE, first, NULL);
}

static gk_j_node *parse_primary(gk_j_parser *p) {
    if (p->token->kind == TOKEN_CONSTANT)
        return constant(p, gk_j_advance(p)->value);
    if (gk_j_accept(p, "true") || gk_j_accept(p, "True"))
        return constant(p, gk_j_bool(true));
    if (gk_j_accept(p, "false") || gk_j_accept(p, "False"))
        return constant(p, gk_j_bool(false));
    if (gk_j_accept(p, "none") || gk_j_accept(p, "None"))
        return constant(p, J_OF(J_NONE));
    if (gk_j_accept(p, "["))
        return pair(p, NODE_COLLECTION, J_LIST, parse_until(p, "]", gk_j_parse_expression), NULL);
    if (gk_j_accept(p, "{"))
        return pair(p, NODE_COLLECTION, J_DICT, parse_until(p, "}", parse_member), NULL);
    if (gk_j_accept(p, "(")) {
        gk_j_node *inner = gk_j_sees(p, ")") ? pair(p, NODE_COLLECTION, J_TUPLE, NULL, NULL)
                                             : gk_j_parse_tuple(p, gk_j_parse_expression);
        gk_j_expect(p, ")");
        return inner;
    }
    if (p->token->kind != TOKEN_NAME)
        gk_j_unexpected(p, "an expression");
    const gk_j_token *token = gk_j_advance(p);
    gk_j_node *name = with_value(gk_j_new_node(p, NODE_NAME, NULL), token->value);
    name->builtin = gk_j_find_builtin(gk_j_globals, token->spelling);
    return name;
}

static gk_j_node *parse_bound(gk_j_parser *p) {
    return gk_j_sees(p, ":") || gk_j_sees(p, "]") ? constant(p, J_OF(J_NONE)) : gk_j_parse_expression(p);
}

static gk_j_node *parse_subscript(gk_j_parser *p, gk_j_node *object) {
    gk_j_node *node = pair(p, NODE_ITEM, 0, object, parse_bound(p));
    if (gk_j_accept(p, ":")) {
        node->kind = NODE_SLICE;
        node->b->next = parse_bound(p);
        node->b->next->next = gk_j_accept(p, ":") ? parse_bound(p) : constant(p, J_OF(J_NONE));
    }
    gk_j_expect(p, "]");
    return node;
}

static gk_j_node *parse_attribute(gk_j_parser *p, gk_j_node *object) {
    if (p->token->value.type == J_INT)
        return pair(p, NODE_ITEM, 0, object, parse_primary(p));
    return with_value(gk_j_new_node(p, NODE_ATTRIBUTE, object), gk_j_parse_name(p));
}

gk_j_node *gk_j_parse_postfix(gk_j_parser *p) {
    for (gk_j_node *node = parse_primary(p);;) {
        if (gk_j_accept(p, "."))
            node = parse_attribute(p, node);
        else if (gk_j_accept(p, "["))
            node = parse_subscript(p, node);
        else if (gk_j_accept(p, "("))
            node = pair(p, NODE_CALL, 0, node, parse_until(p, ")", parse_argument));
        else
            return node;
    }
}

/* A name that is unknown fails only if it is reached, as templates keep such branches for other engines. */
static gk_j_node *parse_builtin(gk_j_parser *p, gk_j_node *subject, const gk_j_builtin *builtin) {
    gk_j_node *node = with_value(gk_j_new_node(p, NODE_BUILTIN, subject), gk_j_parse_name(p));
    node->builtin = builtin;
    if (gk_j_accept(p, "("))
        node->b = parse_until(p, ")", parse_argument);
    return node;
}

gk_j_node *gk_j_parse_filter(gk_j_parser *p, gk_j_node *subject) {
    return parse_builtin(p, subject, gk_j_find_filter(p->token->spelling));
}

static gk_j_node *parse_test(gk_j_parser *p, gk_j_node *subject) {
    bool negated = gk_j_accept(p, "not"), bracketed = spelled(p->token->next, "(");
    gk_j_node *test = parse_builtin(p, subject, gk_j_find_builtin(gk_j_tests, p->token->spelling));
    bool operand =
        p->token->kind == TOKEN_NAME || p->token->kind == TOKEN_CONSTANT || gk_j_sees(p, "[") || gk_j_sees(p, "{");
    if (!bracketed && operand && !gk_j_sees(p, "else") && !gk_j_sees(p, "or") && !gk_j_sees(p, "and"))
        test->b = gk_j_parse_postfix(p);
    return negated ? gk_j_new_node(p, NODE_NOT, test) : test;
}

/* A sign binds tighter than a filter. It is a product, which keeps the sign of a zero and checks the type. */
static gk_j_node *parse_signed(gk_j_parser *p) {
    int sign = gk_j_accept(p, "-") ? -1 : gk_j_accept(p, "+");
    if (!sign)
        return gk_j_parse_postfix(p);
    gk_j_enter(p->run);
    gk_j_node *operand = parse_signed(p);
    gk_j_leave(p->run);
    return pair(p, NODE_BINARY, J_MULTIPLY, constant(p, gk_j_int(sign)), operand);
}

static gk_j_node *parse_filtered(gk_j_parser *p) {
    for (gk_j_node *node = parse_signed(p);;) {
        if (gk_j_accept(p, "|"))
            node = gk_j_parse_filter(p, node);
        else if (gk_j_accept(p, "is"))
            node = parse_test(p, node);
        else
            return node;
    }
}

enum { LEVEL_OR, LEVEL_AND, LEVEL_NOT, LEVEL_COMPARE, LEVEL_SUM, LEVEL_JOIN, LEVEL_PRODUCT, LEVEL_POWER, LEVEL_FILTER };

static bool accept_operator(gk_j_parser *p, int level, int *op) {
    static const struct {
        const char *spelling;
        int level;
        gk_j_operator op;
    } operators[] = {
        {"or", LEVEL_OR, J_OR},         {"and", LEVEL_AND, J_AND},
        {"==", LEVEL_COMPARE, J_EQ},    {"!=", LEVEL_COMPARE, J_NE},
        {"<", LEVEL_COMPARE, J_LT},     {"<=", LEVEL_COMPARE, J_LE},
        {">", LEVEL_COMPARE, J_GT},     {">=", LEVEL_COMPARE, J_GE},
        {"in", LEVEL_COMPARE, J_IN},    {"not", LEVEL_COMPARE, J_NOT_IN},
        {"+", LEVEL_SUM, J_ADD},        {"-", LEVEL_SUM, J_SUBTRACT},
        {"~", LEVEL_JOIN, J_JOIN},      {"*", LEVEL_PRODUCT, J_MULTIPLY},
        {"/", LEVEL_PRODUCT, J_DIVIDE}, {"//", LEVEL_PRODUCT, J_FLOOR_DIVIDE},
        {"%", LEVEL_PRODUCT, J_MODULO}, {"**", LEVEL_POWER, J_POWER},
    };
    for (size_t i = 0; i < GK_COUNT(operators); i++) {
        if (operators[i].level != level || !gk_j_accept(p, operators[i].spelling))
            continue;
        *op = (int)operators[i].op;
        if (*op == J_NOT_IN)
            gk_j_expect(p, "in");
        return true;
    }
    return false;
}

static gk_j_node *parse_level(gk_j_parser *p, int level) {
    gk_j_node *node;
    int op;
    gk_j_enter(p->run);
    if (level == LEVEL_FILTER)
        node = parse_filtered(p);
    else if (level == LEVEL_NOT && gk_j_accept(p, "not"))
        node = gk_j_new_node(p, NODE_NOT, parse_level(p, level));
    else
        node = parse_level(p, level + 1);
    for (gk_j_node *last = NULL; accept_operator(p, level, &op);) {
        gk_j_node *right = parse_level(p, level + 1);
        if (level != LEVEL_COMPARE)
            node = pair(p, NODE_BINARY, op, node, right);
        else if (last)
            last = last->next = pair(p, NODE_BINARY, op, right, NULL);
        else
            node = pair(p, NODE_COMPARE, 0, node, last = pair(p, NODE_BINARY, op, right, NULL));
    }
    gk_j_leave(p->run);
    return node;
}

gk_j_node *gk_j_parse_condition(gk_j_parser *p) {
    return parse_level(p, LEVEL_OR);
}

gk_j_node *gk_j_parse_expression(gk_j_parser *p) {
    gk_j_enter(p->run);
    gk_j_node *node = gk_j_parse_condition(p);
    while (gk_j_accept(p, "if")) {
        node = pair(p, NODE_CHOICE, 0, gk_j_parse_condition(p), node);
        node->c = gk_j_accept(p, "else") ? gk_j_parse_expression(p) : constant(p, J_OF(J_UNDEFINED));
    }
    gk_j_leave(p->run);
    return node;
}
