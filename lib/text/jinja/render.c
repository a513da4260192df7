/* Walks the tree. */
#include "text/jinja/syntax.h"

typedef struct scope {
    gk_j_list names; /* a dict */
    const struct scope *outer;
} scope;

typedef struct gk_j_macro {
    const gk_j_node *definition;
    const scope *outer;
} gk_j_macro;

typedef enum { FLOW_ON, FLOW_BREAK, FLOW_CONTINUE } flow;

static gk_j_value evaluate(gk_j_run *run, const gk_j_node *node, scope *in);
static flow execute(gk_j_run *run, const gk_j_node *statements, scope *in, gk_j_buf *out);

/* In the arena, because a macro can outlive the block that defined it. */
static scope *new_scope(gk_j_run *run, const scope *outer) {
    scope *inner = J_NEW(run, scope);
    inner->outer = outer;
    return inner;
}

static gk_j_value resolve(gk_j_run *run, const gk_j_node *name, const scope *in) {
    gk_str wanted = gk_j_bytes(name->value.string->text);
    for (; in; in = in->outer) {
        gk_j_spend(run, 1 + in->names.count * (1 + wanted.size / 64) / 16);
        for (size_t i = 0; i < in->names.count; i += 2)
            if (gk_str_equal(gk_j_bytes(in->names.items[i].string->text), wanted))
                return in->names.items[i + 1];
    }
    if (name->builtin)
        return gk_j_bind(run, name->builtin, J_OF(J_NONE));
    return (gk_j_value){.type = J_UNDEFINED, .string = name->value.string};
}

static gk_j_value capture(gk_j_run *run, const gk_j_node *statements, scope *in) {
    gk_j_buf out = {0};
    execute(run, statements, in, &out);
    return gk_j_str(run, gk_j_view(&out));
}

static gk_j_value call_macro(gk_j_run *run, const gk_j_macro *macro, gk_j_list positional, gk_j_list keywords) {
    scope *inner = new_scope(run, macro->outer);
    size_t index = 0, matched = 0;
    for (const gk_j_node *parameter = macro->definition->a; parameter; parameter = parameter->next, index++) {
        const gk_j_value *given =
            index < positional.count ? &positional.items[index] : gk_j_lookup(run, &keywords, parameter->value);
        gk_j_value value = {.type = J_UNDEFINED, .string = parameter->value.string};
        matched += given != NULL;
        if (given || parameter->a)
            value = given ? *given : evaluate(run, parameter->a, inner);
        gk_j_store(run, &inner->names, parameter->value, value);
    }
    if (matched != positional.count + keywords.count / 2)
        gk_j_error(run, "'%.*s' does not take these arguments", GK_STR_ARG(macro->definition->value.string->text));
    return capture(run, macro->definition->b, inner);
}

static gk_j_value evaluate_call(gk_j_run *run, const gk_j_node *node, scope *in) {
    gk_j_value subject = evaluate(run, node->a, in);
    gk_j_list positional = {0}, keywords = {0};
    for (const gk_j_node *argument = node->b; argument; argument = argument->next) {
        if (argument->kind == NODE_KEYWORD)
            gk_j_store(run, &keywords, argument->value, evaluate(run, argument->a, in));
        else
            gk_j_push(run, &positional, evaluate(run, argument, in));
    }
    run->line = node->line;
    if (node->kind == NODE_BUILTIN)
        return gk_j_invoke(run, gk_j_need_builtin(run, node->builtin, gk_j_bytes(node->value.string->text)), subject,
                           positional, keywords);
    if (subject.type == J_BUILTIN)
        return gk_j_invoke(run, subject.method->builtin, subject.method->self, positional, keywords);
    if (subject.type != J_MACRO)
        gk_j_wrong_type(run, subject, "a function");
    return call_macro(run, subject.macro, positional, keywords);
}

static gk_j_value evaluate_collection(gk_j_run *run, const gk_j_node *node, scope *in) {
    gk_j_value result = gk_j_collection(run, (gk_j_type)node->op);
    for (const gk_j_node *item = node->a; item; item = item->next) {
        gk_j_value value = evaluate(run, item, in);
        if (result.type == J_DICT) {
            item = item->next;
            gk_j_store(run, result.list, value, evaluate(run, item, in));
        } else {
            gk_j_push(run, result.list, value);
        }
    }
    return result;
}

static gk_j_value evaluate_subscript(gk_j_run *run, const gk_j_node *node, scope *in) {
    gk_j_value object = evaluate(run, node->a, in), first = evaluate(run, node->b, in);
    if (node->kind == NODE_ITEM)
        return gk_j_item(run, object, first);
    gk_j_value stop = evaluate(run, node->b->next, in);
    return gk_j_slice(run, object, first, stop, evaluate(run, node->b->next->next, in));
}

static gk_j_value evaluate_binary(gk_j_run *run, const gk_j_node *node, scope *in) {
    gk_j_value left = evaluate(run, node->a, in);
    if (node->op == J_AND || node->op == J_OR)
        return gk_j_truth(left) == (node->op == J_OR) ? left : evaluate(run, node->b, in);
    return gk_j_operate(run, (gk_j_operator)node->op, left, evaluate(run, node->b, in));
}

static bool evaluate_comparison(gk_j_run *run, const gk_j_node *node, scope *in) {
    gk_j_value left = evaluate(run, node->a, in);
    for (const gk_j_node *operand = node->b; operand; operand = operand->next) {
        gk_j_value right = evaluate(run, operand->a, in);
        if (!gk_j_compare(run, (gk_j_operator)operand->op, left, right))
            return false;
        left = right;
    }
    return true;
}

static gk_j_value evaluate(gk_j_run *run, const gk_j_node *node, scope *in) {
    gk_j_value value;
    run->line = node->line;
    gk_j_enter(run);
    switch (node->kind) {
    case NODE_NAME: value = resolve(run, node, in); break;
    case NODE_COLLECTION: value = evaluate_collection(run, node, in); break;
    case NODE_ATTRIBUTE: value = gk_j_attribute(run, evaluate(run, node->a, in), node->value); break;
    case NODE_ITEM:
    case NODE_SLICE: value = evaluate_subscript(run, node, in); break;
    case NODE_CALL:
    case NODE_BUILTIN: value = evaluate_call(run, node, in); break;
    case NODE_NOT: value = gk_j_bool(!gk_j_truth(evaluate(run, node->a, in))); break;
    case NODE_BINARY: value = evaluate_binary(run, node, in); break;
    case NODE_COMPARE: value = gk_j_bool(evaluate_comparison(run, node, in)); break;
    case NODE_CHOICE: value = evaluate(run, gk_j_truth(evaluate(run, node->a, in)) ? node->b : node->c, in); break;
    case NODE_CAPTURE: value = capture(run, node->a, new_scope(run, in)); break;
    default: value = node->value;
    }
    gk_j_leave(run);
    return value;
}

static void assign(gk_j_run *run, const gk_j_node *target, gk_j_value value, scope *in) {
    if (target->kind == NODE_NAME) {
        gk_j_store(run, &in->names, target->value, value);
    } else if (target->kind == NODE_ATTRIBUTE) {
        gk_j_value object = evaluate(run, target->a, in);
        if (object.type != J_NAMESPACE)
            gk_j_wrong_type(run, object, "a namespace");
        gk_j_store(run, object.list, target->value, value);
    } else if (target->kind == NODE_COLLECTION && target->op == J_TUPLE) {
        gk_j_list items = gk_j_iterate(run, value);
        const gk_j_node *part = target->a;
        size_t used = 0;
        for (; part && used < items.count; part = part->next)
            assign(run, part, items.items[used++], in);
        if (part || used < items.count)
            gk_j_error(run, "cannot unpack %zu values here", items.count);
    } else {
        gk_j_error(run, "only a name or a namespace's attribute can be set");
    }
}

static gk_j_list items_to_visit(gk_j_run *run, const gk_j_node *target, scope *in, scope *inner) {
    const gk_j_node *condition = target->next->next;
    gk_j_list all = gk_j_iterate(run, evaluate(run, target->next, in)), kept = {0};
    for (size_t i = 0; condition && i < all.count; i++) {
        assign(run, target, all.items[i], inner);
        if (gk_j_truth(evaluate(run, condition, inner)))
            gk_j_push(run, &kept, all.items[i]);
    }
    return condition ? kept : all;
}

static flow execute_for(gk_j_run *run, const gk_j_node *node, scope *in, gk_j_buf *out) {
    static const gk_j_string loop_name = {.text = {"loop", NULL, 4}};
    scope *inner = new_scope(run, in);
    gk_j_loop *loop = J_NEW(run, gk_j_loop);
    loop->over = items_to_visit(run, node->a, in, inner);
    bool completed = false; /* Jinja2 runs the else branch unless some pass reached the end of the body */
    flow last = FLOW_ON;
    for (size_t i = 0; i < loop->over.count && last != FLOW_BREAK; i++) {
        loop->index = i;
        inner->names.count = 0; /* nothing that one pass sets reaches the next */
        gk_j_push(run, &inner->names, (gk_j_value){.type = J_STRING, .string = &loop_name});
        gk_j_push(run, &inner->names, (gk_j_value){.type = J_LOOP, .loop = loop});
        assign(run, node->a, loop->over.items[i], inner);
        last = execute(run, node->b, inner, out);
        completed |= last == FLOW_ON;
    }
    return completed || !node->c ? FLOW_ON : execute(run, node->c, new_scope(run, in), out);
}

static flow execute_if(gk_j_run *run, const gk_j_node *node, scope *in, gk_j_buf *out) {
    for (const gk_j_node *branch = node->a; branch; branch = branch->next)
        if (!branch->a || gk_j_truth(evaluate(run, branch->a, in)))
            return execute(run, branch->b, in, out);
    return FLOW_ON;
}

static void define_macro(gk_j_run *run, const gk_j_node *node, scope *in) {
    gk_j_macro *macro = J_NEW(run, gk_j_macro);
    *macro = (gk_j_macro){node, in};
    gk_j_store(run, &in->names, node->value, (gk_j_value){.type = J_MACRO, .macro = macro});
}

static flow execute(gk_j_run *run, const gk_j_node *statements, scope *in, gk_j_buf *out) {
    flow next = FLOW_ON;
    gk_j_enter(run);
    for (const gk_j_node *node = statements; node && next == FLOW_ON; node = node->next) {
        switch (node->kind) {
        case NODE_IF: next = execute_if(run, node, in, out); break;
        case NODE_FOR: next = execute_for(run, node, in, out); break;
        case NODE_SET: assign(run, node->a, evaluate(run, node->b, in), in); break;
        case NODE_MACRO: define_macro(run, node, in); break;
        case NODE_BREAK: next = FLOW_BREAK; break;
        case NODE_CONTINUE: next = FLOW_CONTINUE; break;
        default: gk_j_print(run, out, evaluate(run, node->a, in));
        }
    }
    gk_j_leave(run);
    return next;
}

void gk_j_render(gk_j_run *run, const gk_j_node *tree, gk_j_value variables, gk_j_buf *out) {
    scope *given = new_scope(run, NULL);
    given->names = *variables.list;
    execute(run, tree, new_scope(run, given), out);
}
