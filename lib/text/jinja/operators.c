/* Comparison and arithmetic, by Python's rules. */
#include "text/jinja/builtin.h"

#include <math.h>

static bool equal(gk_j_run *run, gk_j_value a, gk_j_value b);

/* How many leading items two lists have in common. */
static size_t common_items(gk_j_run *run, const gk_j_list *a, const gk_j_list *b) {
    size_t same = 0;
    gk_j_enter(run);
    while (same < a->count && same < b->count && equal(run, a->items[same], b->items[same]))
        same++;
    gk_j_leave(run);
    return same;
}

static bool equal_dicts(gk_j_run *run, const gk_j_list *a, const gk_j_list *b) {
    bool same = a->count == b->count;
    gk_j_enter(run);
    for (size_t i = 0; same && i < a->count; i += 2) {
        const gk_j_value *other = gk_j_lookup(run, b, a->items[i]);
        same = other && equal(run, a->items[i + 1], *other);
    }
    gk_j_leave(run);
    return same;
}

static int order_texts(gk_j_run *run, gk_j_text a, gk_j_text b) {
    size_t shared = GK_MIN(a.size, b.size);
    gk_j_spend(run, shared / 128);
    int order = memcmp(a.data, b.data, shared);
    return order ? order : (a.size > b.size) - (a.size < b.size);
}

static bool equal(gk_j_run *run, gk_j_value a, gk_j_value b) {
    gk_j_spend(run, 1);
    if (gk_j_is_whole(a) && gk_j_is_whole(b))
        return a.integer == b.integer;
    if (gk_j_is_number(a) && gk_j_is_number(b))
        return gk_j_need_real(run, a) == gk_j_need_real(run, b);
    if (a.type != b.type)
        return false;
    switch (a.type) {
    case J_UNDEFINED:
    case J_NONE: return true;
    case J_STRING:
        return a.string->text.size == b.string->text.size && order_texts(run, a.string->text, b.string->text) == 0;
    case J_LIST:
    case J_TUPLE:
    case J_VIEW: return a.list->count == b.list->count && common_items(run, a.list, b.list) == a.list->count;
    case J_DICT: return equal_dicts(run, a.list, b.list);
    default: return a.list == b.list;
    }
}

static bool less(gk_j_run *run, gk_j_value a, gk_j_value b) {
    while (gk_j_is_indexed(a) && a.type == b.type) {
        size_t same = common_items(run, a.list, b.list);
        if (same == a.list->count || same == b.list->count)
            return a.list->count < b.list->count;
        a = a.list->items[same];
        b = b.list->items[same];
    }
    gk_j_spend(run, 1);
    if (a.type == J_STRING)
        return order_texts(run, a.string->text, gk_j_need_text(run, b)) < 0;
    if (gk_j_is_whole(a) && gk_j_is_whole(b))
        return a.integer < b.integer;
    return gk_j_need_real(run, a) < gk_j_need_real(run, b);
}

static bool contains(gk_j_run *run, gk_j_value container, gk_j_value item) {
    if (container.type == J_STRING)
        return gk_j_find(run, container.string->text, gk_j_need_text(run, item), 0) != SIZE_MAX;
    if (container.type == J_DICT)
        return gk_j_lookup(run, container.list, item) != NULL;
    gk_j_list items = gk_j_iterate(run, container);
    for (size_t i = 0; i < items.count; i++)
        if (equal(run, items.items[i], item))
            return true;
    return false;
}

bool gk_j_compare(gk_j_run *run, gk_j_operator op, gk_j_value a, gk_j_value b) {
    switch (op) {
    case J_EQ: return equal(run, a, b);
    case J_NE: return !equal(run, a, b);
    case J_LT: return less(run, a, b);
    case J_LE: return less(run, a, b) || equal(run, a, b);
    case J_GT: return less(run, b, a);
    case J_GE: return less(run, b, a) || equal(run, a, b);
    default: return contains(run, b, a) == (op == J_IN);
    }
}

static bool power_overflows(int64_t base, int64_t exponent, int64_t *result) {
    for (*result = 1; exponent > 0; exponent >>= 1)
        if (((exponent & 1) && __builtin_mul_overflow(*result, base, result)) ||
            (exponent > 1 && __builtin_mul_overflow(base, base, &base)))
            return true;
    return false;
}

static int64_t operate_on_integers(gk_j_run *run, gk_j_operator op, int64_t a, int64_t b) {
    int64_t result = 0;
    bool overflow;
    switch (op) {
    case J_ADD: overflow = __builtin_add_overflow(a, b, &result); break;
    case J_SUBTRACT: overflow = __builtin_sub_overflow(a, b, &result); break;
    case J_MULTIPLY: overflow = __builtin_mul_overflow(a, b, &result); break;
    case J_POWER: overflow = power_overflows(a, b, &result); break;
    default:
        if (b == 0)
            gk_j_error(run, "division by zero");
        overflow = a == INT64_MIN && b == -1;
        if (!overflow) {
            bool rounded_up = a % b != 0 && (a < 0) != (b < 0);
            result = op == J_MODULO ? a % b + (rounded_up ? b : 0) : a / b - rounded_up;
        }
    }
    if (overflow)
        gk_j_fail(run, GK_LIMIT, "an integer needs more than 64 bits");
    return result;
}

static double operate_on_reals(gk_j_run *run, gk_j_operator op, double a, double b) {
    switch (op) {
    case J_ADD: return a + b;
    case J_SUBTRACT: return a - b;
    case J_MULTIPLY: return a * b;
    case J_POWER: return pow(a, b);
    default: break;
    }
    if (b == 0)
        gk_j_error(run, "division by zero");
    if (op == J_DIVIDE)
        return a / b;
    double rest = fmod(a, b);
    rest = rest == 0 ? copysign(0, b) : (rest < 0) != (b < 0) ? rest + b : rest;
    return op == J_MODULO ? rest : copysign(round((a - rest) / b), a / b);
}

static gk_j_value add_strings(gk_j_run *run, gk_j_value a, gk_j_value b) {
    gk_j_text right = gk_j_need_text(run, b);
    if (!a.safe && !b.safe)
        return gk_j_concat(run, a, right);
    gk_j_value sum = gk_j_concat(run, gk_j_escape(run, a), gk_j_escape(run, b).string->text);
    sum.safe = true;
    return sum;
}

static void push_all(gk_j_run *run, gk_j_list *list, const gk_j_list *more) {
    for (size_t i = 0; i < more->count; i++)
        gk_j_push(run, list, more->items[i]);
}

static gk_j_value add_lists(gk_j_run *run, gk_j_value a, gk_j_value b) {
    if (a.type != b.type)
        gk_j_wrong_type(run, b, a.type == J_LIST ? "a list" : "a tuple");
    gk_j_value sum = gk_j_share(run, a.type, *a.list, 0, a.list->count);
    push_all(run, sum.list, b.list);
    return sum;
}

static gk_j_value repeat(gk_j_run *run, gk_j_value sequence, int64_t times) {
    if (!gk_j_truth(sequence))
        return sequence;
    if (sequence.type == J_STRING) {
        gk_j_buf out = {0};
        while (times-- > 0)
            gk_j_add(run, &out, sequence.string->text);
        return gk_j_str(run, gk_j_view(&out));
    }
    gk_j_value result = gk_j_collection(run, sequence.type);
    while (times-- > 0)
        push_all(run, result.list, sequence.list);
    return result;
}

gk_j_value gk_j_operate(gk_j_run *run, gk_j_operator op, gk_j_value a, gk_j_value b) {
    if (op == J_JOIN)
        return gk_j_concat(run, a.type == J_STRING ? a : gk_j_str(run, gk_j_to_text(run, a)), gk_j_to_text(run, b));
    if (op == J_ADD && a.type == J_STRING)
        return add_strings(run, a, b);
    if (op == J_ADD && gk_j_is_indexed(a))
        return add_lists(run, a, b);
    if (op == J_MULTIPLY && (a.type == J_STRING || gk_j_is_indexed(a)))
        return repeat(run, a, GK_MAX(gk_j_need_int(run, b), 0));
    if (op == J_MULTIPLY && (b.type == J_STRING || gk_j_is_indexed(b)))
        return gk_j_operate(run, op, b, a);
    if (op == J_MODULO && a.type == J_STRING)
        return gk_j_percent(run, a.string->text, b.type == J_TUPLE ? *b.list : (gk_j_list){.items = &b, .count = 1});
    if (gk_j_is_whole(a) && gk_j_is_whole(b) && op != J_DIVIDE && (op != J_POWER || b.integer >= 0))
        return gk_j_int(operate_on_integers(run, op, a.integer, b.integer));
    double left = gk_j_need_real(run, a);
    return gk_j_float(operate_on_reals(run, op, left, gk_j_need_real(run, b)));
}
