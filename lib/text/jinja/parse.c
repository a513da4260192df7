/* Tokens to statements. */
#include "text/jinja/syntax.h"

static gk_j_node *parse_statements(gk_j_parser *p);

static void close_tag(gk_j_parser *p) {
    if (p->token->kind != TOKEN_CLOSE)
        gk_j_unexpected(p, "the end of the tag");
    gk_j_advance(p);
}

/* From the end of one tag to the name in the tag that ends or divides the block. */
static gk_j_node *parse_body(gk_j_parser *p) {
    gk_j_accept(p, ":");
    close_tag(p);
    return parse_statements(p);
}

/* A body that no break or continue can leave. */
static gk_j_node *parse_closed_body(gk_j_parser *p, const char *end) {
    int loops = p->loops;
    p->loops = 0;
    gk_j_node *body = parse_body(p);
    p->loops = loops;
    gk_j_expect(p, end);
    return body;
}

static gk_j_node *parse_if(gk_j_parser *p) {
    gk_j_node *node = gk_j_new_node(p, NODE_IF, NULL), **last = &node->a;
    do {
        *last = gk_j_new_node(p, NODE_IF, gk_j_parse_tuple(p, gk_j_parse_condition));
        (*last)->b = parse_body(p);
        last = &(*last)->next;
    } while (gk_j_accept(p, "elif"));
    if (gk_j_accept(p, "else")) {
        *last = gk_j_new_node(p, NODE_IF, NULL);
        (*last)->b = parse_body(p);
    }
    gk_j_expect(p, "endif");
    return node;
}

static gk_j_node *parse_for(gk_j_parser *p) {
    gk_j_node *node = gk_j_new_node(p, NODE_FOR, gk_j_parse_tuple(p, gk_j_parse_postfix));
    gk_j_expect(p, "in");
    node->a->next = gk_j_parse_tuple(p, gk_j_parse_condition);
    if (gk_j_accept(p, "if"))
        node->a->next->next = gk_j_parse_expression(p);
    p->loops++;
    node->b = parse_body(p);
    p->loops--;
    if (gk_j_accept(p, "else"))
        node->c = parse_body(p);
    gk_j_expect(p, "endfor");
    return node;
}

/* The text of a block, through the filters in its opening tag. */
static gk_j_node *parse_capture(gk_j_parser *p, bool filtered, const char *end) {
    gk_j_node *capture = gk_j_new_node(p, NODE_CAPTURE, NULL), *result = capture;
    for (; filtered; filtered = gk_j_accept(p, "|"))
        result = gk_j_parse_filter(p, result);
    capture->a = parse_closed_body(p, end);
    return result;
}

static gk_j_node *parse_set(gk_j_parser *p) {
    gk_j_node *node = gk_j_new_node(p, NODE_SET, gk_j_parse_tuple(p, gk_j_parse_postfix));
    node->b = gk_j_accept(p, "=") ? gk_j_parse_tuple(p, gk_j_parse_expression)
                                  : parse_capture(p, gk_j_accept(p, "|"), "endset");
    return node;
}

static gk_j_node *parse_macro(gk_j_parser *p) {
    gk_j_node *node = gk_j_new_node(p, NODE_MACRO, NULL);
    node->value = gk_j_parse_name(p);
    gk_j_expect(p, "(");
    for (gk_j_node **last = &node->a; !gk_j_accept(p, ")"); last = &(*last)->next) {
        if (node->a)
            gk_j_expect(p, ",");
        *last = gk_j_new_node(p, NODE_KEYWORD, NULL);
        (*last)->value = gk_j_parse_name(p);
        (*last)->a = gk_j_accept(p, "=") ? gk_j_parse_expression(p) : NULL;
    }
    node->b = parse_closed_body(p, "endmacro");
    return node;
}

static gk_j_node *parse_tag(gk_j_parser *p) {
    if (gk_j_accept(p, "if"))
        return parse_if(p);
    if (gk_j_accept(p, "for"))
        return parse_for(p);
    if (gk_j_accept(p, "set"))
        return parse_set(p);
    if (gk_j_accept(p, "macro"))
        return parse_macro(p);
    if (gk_j_accept(p, "filter"))
        return gk_j_new_node(p, NODE_PRINT, parse_capture(p, true, "endfilter"));
    if (gk_j_accept(p, "generation"))
        return gk_j_new_node(p, NODE_PRINT, parse_capture(p, false, "endgeneration"));
    if (p->loops > 0 && gk_j_accept(p, "break"))
        return gk_j_new_node(p, NODE_BREAK, NULL);
    if (p->loops > 0 && gk_j_accept(p, "continue"))
        return gk_j_new_node(p, NODE_CONTINUE, NULL);
    gk_j_text name = gk_j_parse_name(p).string->text;
    gk_j_fail(p->run, GK_UNSUPPORTED, "the tag '%.*s' is not supported here", GK_STR_ARG(name));
}

static bool ends_block(const gk_j_parser *p) {
    return gk_str_starts(p->token->spelling, "end") || gk_j_sees(p, "else") || gk_j_sees(p, "elif");
}

static gk_j_node *parse_statements(gk_j_parser *p) {
    gk_j_node *first = NULL;
    gk_j_enter(p->run);
    for (gk_j_node **last = &first; p->token->kind != TOKEN_END_OF_FILE; last = &(*last)->next) {
        const gk_j_token *token = gk_j_advance(p);
        if (token->kind == TOKEN_TEXT) {
            *last = gk_j_new_node(p, NODE_PRINT, gk_j_new_node(p, NODE_CONSTANT, NULL));
            (*last)->a->value = token->value;
            continue;
        }
        if (token->kind == TOKEN_OPEN_TAG && ends_block(p))
            break;
        *last = token->kind == TOKEN_OPEN_TAG
                    ? parse_tag(p)
                    : gk_j_new_node(p, NODE_PRINT, gk_j_parse_tuple(p, gk_j_parse_expression));
        close_tag(p);
    }
    gk_j_leave(p->run);
    return first;
}

const gk_j_node *gk_j_parse(gk_j_run *run, gk_str source) {
    if (source.size > J_MAX_SOURCE)
        gk_j_fail(run, GK_LIMIT, "it is longer than %d MiB", J_MAX_SOURCE >> 20);
    gk_j_parser p = {.run = run, .token = gk_j_tokenize(run, source)};
    const gk_j_node *tree = parse_statements(&p);
    if (p.token->kind != TOKEN_END_OF_FILE)
        gk_j_unexpected(&p, "a tag that opens a block");
    return tree;
}
