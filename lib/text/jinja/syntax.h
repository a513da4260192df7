/* Tokens and the syntax tree. */
#ifndef GK_TEXT_JINJA_SYNTAX_H
#define GK_TEXT_JINJA_SYNTAX_H

#include "text/jinja/builtin.h"
#include "text/jinja/jinja.h"

typedef enum {
    TOKEN_END_OF_FILE,
    TOKEN_TEXT,
    TOKEN_OPEN_PRINT,
    TOKEN_OPEN_TAG,
    TOKEN_CLOSE,
    TOKEN_NAME,
    TOKEN_SYMBOL,
    TOKEN_CONSTANT,
} gk_j_token_kind;

typedef struct gk_j_token {
    gk_j_token_kind kind;
    int line;
    gk_str spelling;
    gk_j_value value;        /* of text, a constant or a name */
    struct gk_j_token *next; /* the end of the file is followed by itself */
} gk_j_token;

const gk_j_token *gk_j_tokenize(gk_j_run *run, gk_str source);

/* What a, b and c hold. A plural is a chain through `next`. */
typedef enum {
    NODE_CONSTANT,   /* value */
    NODE_NAME,       /* value: the name; builtin: the global function of that name, if any */
    NODE_COLLECTION, /* op: the type; a: items, or keys and values in turn */
    NODE_ATTRIBUTE,  /* a.value */
    NODE_ITEM,       /* a[b] */
    NODE_SLICE,      /* a[b], where b is three bounds */
    NODE_CALL,       /* a(b): arguments */
    NODE_KEYWORD,    /* value=a, as an argument or a parameter */
    NODE_BUILTIN,    /* a | value(b), or a is value(b) */
    NODE_NOT,        /* not a */
    NODE_BINARY,     /* a op b */
    NODE_COMPARE,    /* a, then b: operands, each an op and its own a */
    NODE_CHOICE,     /* b if a else c */
    NODE_CAPTURE,    /* what the statements a print */
    NODE_PRINT,      /* a */
    NODE_IF,         /* a: branches, each a condition a (or none) and statements b */
    NODE_FOR,        /* a: target, items, condition (if any); b: statements; c: statements for no items */
    NODE_SET,        /* a = b */
    NODE_MACRO,      /* value: the name; a: parameters; b: statements */
    NODE_BREAK,
    NODE_CONTINUE,
} gk_j_node_kind;

struct gk_j_node {
    gk_j_node_kind kind;
    int op, line;
    gk_j_value value;
    const gk_j_builtin *builtin;
    gk_j_node *a, *b, *c, *next;
};

typedef struct {
    gk_j_run *run;
    const gk_j_token *token; /* the next to be read */
    int loops;               /* open around it */
} gk_j_parser;

gk_j_node *gk_j_new_node(gk_j_parser *p, gk_j_node_kind kind, gk_j_node *a) GK_NEVER_NULL;
const gk_j_token *gk_j_advance(gk_j_parser *p);
/* Whether the next token is this name or symbol. The second and third also move past it. */
bool gk_j_sees(const gk_j_parser *p, const char *spelling);
bool gk_j_accept(gk_j_parser *p, const char *spelling);
void gk_j_expect(gk_j_parser *p, const char *spelling);
_Noreturn void gk_j_unexpected(gk_j_parser *p, const char *wanted);
gk_j_value gk_j_parse_name(gk_j_parser *p);

gk_j_node *gk_j_parse_expression(gk_j_parser *p);
gk_j_node *gk_j_parse_condition(gk_j_parser *p); /* an expression that stops before `if` */
gk_j_node *gk_j_parse_postfix(gk_j_parser *p);   /* a primary with its attributes, items and calls */
/* One `element`, or a tuple of several with commas between. */
gk_j_node *gk_j_parse_tuple(gk_j_parser *p, gk_j_node *(*element)(gk_j_parser *p));
/* After the "|". */
gk_j_node *gk_j_parse_filter(gk_j_parser *p, gk_j_node *subject);

#endif
