/* Writing a number a byte at a time, so that every prefix can still end within the bounds. */
#include "text/grammar_shape.h"

enum { START, SIGN, ZERO, WHOLE, POINT, FRACTION, EXPONENT_MARK, EXPONENT_SIGN, EXPONENT };

/* A bounded fraction has no exponent, and few enough digits that a double holds them exactly: one division then gives
 * the value that a parser will. */
enum { EXACT_DIGITS = 15, FREE_DIGITS = 18, INTEGER_DIGITS = 19, EXPONENT_DIGITS = 2 };

static uint64_t power_of_ten(int exponent) {
    uint64_t power = 1;
    while (exponent-- > 0)
        power *= 10;
    return power;
}

static int digit_limit(const gk_schema_shape *shape) {
    return !shape->bounded ? FREE_DIGITS : shape->kind == GK_INTEGER ? INTEGER_DIGITS : EXACT_DIGITS;
}

/* Whether the magnitude is below the bounds (-1), within them (0) or beyond them (1). */
static int compare(const gk_schema_shape *shape, bool negative, uint64_t digits, int fraction) {
    bool under, over;
    if (shape->kind == GK_INTEGER) {
        __int128 value = negative ? -(__int128)digits : (__int128)digits;
        under = value < shape->least_integer;
        over = value > shape->most_integer;
    } else {
        double value = (negative ? -(double)digits : (double)digits) / (double)power_of_ten(fraction);
        under = value < shape->least;
        over = value > shape->most;
    }
    if (negative && digits == 0) /* nobody means -0 */
        return -1;
    return (negative ? over : under) ? -1 : (negative ? under : over);
}

/* Whether some digits from `first` to `last`, `fraction` of them after the point, are within the bounds. */
static bool any_within(const gk_schema_shape *shape, bool negative, uint64_t first, uint64_t last, int fraction) {
    while (first < last) {
        uint64_t middle = first + (last - first) / 2;
        if (compare(shape, negative, middle, fraction) < 0)
            first = middle + 1;
        else
            last = middle;
    }
    return compare(shape, negative, first, fraction) == 0;
}

static bool can_finish(const gk_numeral *numeral, const gk_schema_shape *shape) {
    int room = digit_limit(shape) - numeral->count;
    if (room < (numeral->phase == POINT))
        return false;
    if (!shape->bounded)
        return true;
    for (int whole = 0; whole <= (numeral->phase == WHOLE ? room : 0); whole++) {
        int added = shape->kind == GK_INTEGER ? whole : room;
        uint64_t scale = power_of_ten(added), first = numeral->digits * scale;
        if (any_within(shape, numeral->negative, first, first + scale - 1, numeral->fraction + added - whole))
            return true;
    }
    return false;
}

static bool has_first_digit(const gk_numeral *numeral, const gk_schema_shape *shape) {
    for (int digit = '0'; digit <= '9'; digit++) {
        gk_numeral next = *numeral;
        if (gk_numeral_step(&next, shape, digit))
            return true;
    }
    return false;
}

static bool add_digit(gk_numeral *numeral, const gk_schema_shape *shape, int digit) {
    if (numeral->phase >= EXPONENT_MARK) {
        numeral->phase = EXPONENT;
        return ++numeral->count <= EXPONENT_DIGITS;
    }
    if (numeral->phase == ZERO || numeral->count == digit_limit(shape))
        return false;
    numeral->phase = numeral->phase >= POINT ? FRACTION : numeral->phase <= SIGN && digit == 0 ? ZERO : WHOLE;
    numeral->count++;
    if (shape->bounded) {
        numeral->digits = numeral->digits * 10 + digit;
        numeral->fraction += numeral->phase == FRACTION;
    }
    return can_finish(numeral, shape);
}

bool gk_numeral_step(gk_numeral *numeral, const gk_schema_shape *shape, uint8_t byte) {
    int phase = numeral->phase;
    bool after_whole = shape->kind == GK_NUMBER && (phase == ZERO || phase == WHOLE);
    if (byte >= '0' && byte <= '9')
        return add_digit(numeral, shape, byte - '0');
    if (byte == '-' && phase == START) {
        *numeral = (gk_numeral){.phase = SIGN, .negative = true};
        return has_first_digit(numeral, shape);
    }
    if (byte == '.' && after_whole) {
        numeral->phase = POINT;
        return can_finish(numeral, shape);
    }
    if ((byte == 'e' || byte == 'E') && (after_whole || phase == FRACTION) && !shape->bounded) {
        *numeral = (gk_numeral){.phase = EXPONENT_MARK};
        return true;
    }
    numeral->phase = EXPONENT_SIGN;
    return (byte == '+' || byte == '-') && phase == EXPONENT_MARK;
}

bool gk_numeral_complete(const gk_numeral *numeral, const gk_schema_shape *shape) {
    int phase = numeral->phase;
    return (phase == ZERO || phase == WHOLE || phase == FRACTION || phase == EXPONENT) &&
           (!shape->bounded || compare(shape, numeral->negative, numeral->digits, numeral->fraction) == 0);
}

bool gk_numeral_possible(const gk_schema_shape *shape) {
    return has_first_digit(&(gk_numeral){0}, shape) || gk_numeral_step(&(gk_numeral){0}, shape, '-');
}
