#include "text/grammar_reader.h"

enum { OPENING, INSIDE, AFTER_OPENING, AFTER_COMMA, LISTED_KEY, OTHER_KEY, AFTER_KEY, AFTER_COLON, AFTER_VALUE };

/* Frames are compared as bytes, so there is no padding, and a field that is not in use is zero. */
typedef struct gk_frame {
    gk_numeral numeral;
    uint32_t parent, shape;
    uint32_t count;       /* of characters or items so far, or the first property still to come */
    uint32_t node;        /* of the value after the key */
    gk_token_range range; /* of the shape's texts that match so far */
    uint32_t matched;     /* bytes of them */
    uint8_t phase, string, space, depth;
} frame;
_Static_assert(sizeof(frame) == 48, "a frame has no padding");

/* The outermost frames, before the value and after it, have no shape. */
#define NO_SHAPE UINT32_MAX

static uint32_t number_of(gk_json_reader *self, const frame *place) {
    uint32_t number = self->frames.count;
    if (gk_map_get(&self->numbers, (gk_str){(const char *)place, sizeof *place}, &number))
        return number;
    frame *kept = GK_ARENA_NEW(&self->arena, frame, 1);
    *kept = *place;
    gk_map_add(&self->numbers, (gk_str){(const char *)kept, sizeof *kept}, number);
    GK_PUSH(&self->frames, kept);
    return number;
}

static void reach_number(gk_json_reader *self, uint32_t number) {
    for (size_t i = 0; i < self->reached.count; i++)
        if (self->reached.items[i] == number)
            return;
    if (self->reached.count < GK_MAX_READINGS)
        GK_PUSH(&self->reached, number);
}

static void reach(gk_json_reader *self, frame place) {
    reach_number(self, number_of(self, &place));
}

static const gk_schema_shape *shape_of(const gk_json_reader *self, const frame *place) {
    return &self->grammar->shapes.items[place->shape];
}

/* The same array or object at another phase, with nothing left over from this one. */
static frame moved(frame place, uint8_t phase) {
    return (frame){
        .parent = place.parent, .shape = place.shape, .count = place.count, .phase = phase, .depth = place.depth};
}

static bool fits(const gk_json_reader *self, const frame *place, uint32_t node) {
    return place->depth + self->grammar->nodes.items[node].height <= GK_MAX_VALUE_DEPTH;
}

/* True if `byte` is white space, whether or not there is room for more. */
static bool step_space(gk_json_reader *self, frame place, uint8_t byte) {
    enum { NONE, ONE_NEWLINE, TWO_NEWLINES, FULL = TWO_NEWLINES + GK_MAX_INDENT };
    if (byte != ' ' && byte != '\t' && byte != '\n')
        return false;
    if (byte == '\n' ? place.space >= TWO_NEWLINES : place.space == FULL || (byte == '\t' && place.space == NONE))
        return true;
    place.space = byte == '\n' ? place.space + 1 : place.space == NONE ? FULL : GK_MAX(place.space, TWO_NEWLINES) + 1;
    reach(self, place);
    return true;
}

/* The states within a string. HEXn and TAILn have n digits or bytes to go. */
enum {
    PLAIN,
    ESCAPE,
    HEX1,
    HEX2,
    HEX3,
    HEX4,
    HEX_D,
    HIGH2,
    HIGH1,
    PAIR,
    PAIR_U,
    LOW_D,
    LOW_C,
    TAIL1,
    TAIL2,
    TAIL3,
    AFTER_E0,
    AFTER_ED,
    AFTER_F0,
    AFTER_F4,
    CLOSED,
    REFUSED
};

#define HEX "09afAF"
/* The first rule that has the byte in one of its pairs of bounds applies. */
static const struct {
    uint8_t from, to;
    const char *ranges;
} string_rules[] = {
    {PLAIN, CLOSED, "\"\""},
    {PLAIN, ESCAPE, "\\\\"},
    {PLAIN, PLAIN, " \x7f"},
    {PLAIN, TAIL1, "\xc2\xdf"},
    {PLAIN, AFTER_E0, "\xe0\xe0"},
    {PLAIN, AFTER_ED, "\xed\xed"},
    {PLAIN, TAIL2, "\xe1\xef"},
    {PLAIN, AFTER_F0, "\xf0\xf0"},
    {PLAIN, TAIL3, "\xf1\xf3"},
    {PLAIN, AFTER_F4, "\xf4\xf4"},
    {TAIL1, PLAIN, "\x80\xbf"},
    {TAIL2, TAIL1, "\x80\xbf"},
    {TAIL3, TAIL2, "\x80\xbf"},
    {AFTER_E0, TAIL1, "\xa0\xbf"},
    {AFTER_ED, TAIL1, "\x80\x9f"},
    {AFTER_F0, TAIL2, "\x90\xbf"},
    {AFTER_F4, TAIL2, "\x80\x8f"},
    {ESCAPE, PLAIN, "\"\"\\\\//bbffnnrrtt"},
    {ESCAPE, HEX4, "uu"},
    {HEX4, HEX_D, "ddDD"},
    {HEX4, HEX3, HEX},
    {HEX3, HEX2, HEX},
    {HEX2, HEX1, HEX},
    {HEX1, PLAIN, HEX},
    {HEX_D, HEX2, "07"},
    {HEX_D, HIGH2, "89abAB"},
    {HIGH2, HIGH1, HEX},
    {HIGH1, PAIR, HEX},
    {PAIR, PAIR_U, "\\\\"},
    {PAIR_U, LOW_D, "uu"},
    {LOW_D, LOW_C, "ddDD"},
    {LOW_C, HEX2, "cfCF"},
};

static uint8_t next_string_state(uint8_t state, uint8_t byte) {
    for (size_t i = 0; i < GK_COUNT(string_rules); i++)
        for (const char *range = string_rules[i].ranges; string_rules[i].from == state && *range; range += 2)
            if (byte >= (uint8_t)range[0] && byte <= (uint8_t)range[1])
                return string_rules[i].to;
    return REFUSED;
}

/* Counting stops once nothing depends on it, so that a long value stays in one state. */
static uint32_t counted(const gk_schema_shape *shape, uint32_t count) {
    return shape->max == UINT32_MAX && count >= GK_MAX(shape->min, shape->count) ? count : count + 1;
}

static void step_string(gk_json_reader *self, frame place, uint8_t byte) {
    const gk_schema_shape *shape = shape_of(self, &place);
    uint8_t state = next_string_state(place.string, byte);
    if (state == CLOSED && place.count >= shape->min)
        reach_number(self, place.parent);
    if (state >= CLOSED || (place.string == PLAIN && place.count == shape->max))
        return;
    place.count = place.string == PLAIN ? counted(shape, place.count) : place.count;
    place.string = state;
    reach(self, place);
}

static bool narrow(frame *place, const gk_schema_shape *shape, uint8_t byte) {
    place->range = gk_narrow_tokens(shape->texts, place->range, place->matched++, byte);
    if (place->range.low < place->range.high)
        return true;
    place->range = (gk_token_range){0};
    place->matched = 0;
    return false;
}

static bool matched_whole(const frame *place, const gk_schema_shape *shape) {
    return place->matched && shape->texts[place->range.low].text.size == place->matched;
}

/* A number or a literal has no closing byte: it may end wherever it is whole. */
static bool may_end(const gk_json_reader *self, const frame *place) {
    const gk_schema_shape *shape = shape_of(self, place);
    if (shape->kind == GK_INTEGER || shape->kind == GK_NUMBER)
        return gk_numeral_complete(&place->numeral, shape);
    return shape->kind == GK_LITERALS && matched_whole(place, shape);
}

static void step(gk_json_reader *self, frame place, uint8_t byte);

/* Starts a value of `node` with `byte`. `after` is where its end leads. */
static void start_value(gk_json_reader *self, frame after, uint32_t node, uint8_t byte) {
    const gk_schema_node *choice = &self->grammar->nodes.items[node];
    uint32_t parent = number_of(self, &after);
    for (uint32_t at = choice->first; at < choice->end; at++) {
        const gk_schema_shape *shape = &self->grammar->shapes.items[at];
        frame place = {.parent = parent, .shape = at, .depth = after.depth + 1};
        place.range.high = shape->kind == GK_LITERALS ? shape->count : 0;
        if (after.depth + shape->height <= GK_MAX_VALUE_DEPTH)
            step(self, place, byte);
    }
}

static void step_array(gk_json_reader *self, frame place, uint8_t byte) {
    const gk_schema_shape *shape = shape_of(self, &place);
    uint32_t node = gk_item_node(shape, place.count);
    bool more = place.count < shape->max && fits(self, &place, node);
    if (step_space(self, place, byte))
        return;
    if (byte == ']' && place.phase != AFTER_COMMA && place.count >= shape->min) {
        reach_number(self, place.parent);
    } else if (more && place.phase != AFTER_VALUE) {
        place.count = counted(shape, place.count);
        start_value(self, moved(place, AFTER_VALUE), node, byte);
    } else if (more && byte == ',') {
        reach(self, moved(place, AFTER_COMMA));
    }
}

static uint32_t next_required(const gk_schema_shape *shape, uint32_t from) {
    while (from < shape->count && !shape->properties[from].required)
        from++;
    return from;
}

/* Whether one of these properties may come next: they keep their order, and no required one is passed. */
static bool has_listed_key(const gk_json_reader *self, const frame *place, gk_token_range range) {
    const gk_schema_shape *shape = shape_of(self, place);
    uint32_t last = next_required(shape, place->count);
    for (uint32_t i = range.low; i < range.high; i++) {
        uint32_t index = shape->texts[i].token;
        if (index >= place->count && index <= last && fits(self, place, shape->properties[index].node))
            return true;
    }
    return false;
}

static bool has_other_key(const gk_json_reader *self, const frame *place) {
    const gk_schema_shape *shape = shape_of(self, place);
    return shape->open && next_required(shape, place->count) == shape->count && fits(self, place, shape->rest);
}

static void end_key(gk_json_reader *self, frame place, uint32_t next_property, uint32_t node) {
    place = moved(place, AFTER_KEY);
    place.count = next_property;
    place.node = node;
    reach(self, place);
}

static void step_listed_key(gk_json_reader *self, frame place, uint8_t byte) {
    const gk_schema_shape *shape = shape_of(self, &place);
    if (!narrow(&place, shape, byte) || !has_listed_key(self, &place, place.range))
        return;
    uint32_t index = shape->texts[place.range.low].token;
    if (matched_whole(&place, shape))
        end_key(self, place, index + 1, shape->properties[index].node);
    else
        reach(self, place);
}

/* It must not be a listed name in disguise, so it has only one way to write each character. */
static void step_other_key(gk_json_reader *self, frame place, uint8_t byte) {
    const gk_schema_shape *shape = shape_of(self, &place);
    if (place.string == ESCAPE && (byte == 'u' || byte == '/'))
        return;
    place.string = next_string_state(place.string, byte);
    bool listed = narrow(&place, shape, byte);
    if (place.string < CLOSED)
        reach(self, place);
    else if (place.string == CLOSED && !listed)
        end_key(self, place, shape->count, shape->rest);
}

static void start_key(gk_json_reader *self, frame place) {
    frame key = moved(place, LISTED_KEY);
    key.range.high = shape_of(self, &place)->count;
    step_listed_key(self, key, '"');
    key.phase = OTHER_KEY;
    narrow(&key, shape_of(self, &place), '"');
    if (has_other_key(self, &place))
        reach(self, key);
}

static void step_object(gk_json_reader *self, frame place, uint8_t byte) {
    const gk_schema_shape *shape = shape_of(self, &place);
    uint8_t phase = place.phase;
    if (phase == LISTED_KEY || phase == OTHER_KEY) {
        (phase == LISTED_KEY ? step_listed_key : step_other_key)(self, place, byte);
    } else if (step_space(self, place, byte)) {
        return;
    } else if (phase == AFTER_COLON) {
        start_value(self, moved(place, AFTER_VALUE), place.node, byte);
    } else if (byte == ':' && phase == AFTER_KEY) {
        place.phase = AFTER_COLON;
        place.space = 0;
        reach(self, place);
    } else if (byte == '"' && (phase == AFTER_OPENING || phase == AFTER_COMMA)) {
        start_key(self, place);
    } else if (byte == ',' && phase == AFTER_VALUE) {
        if (has_other_key(self, &place) || has_listed_key(self, &place, (gk_token_range){0, shape->count}))
            reach(self, moved(place, AFTER_COMMA));
    } else if (byte == '}' && (phase == AFTER_OPENING || phase == AFTER_VALUE)) {
        if (next_required(shape, place.count) == shape->count)
            reach_number(self, place.parent);
    }
}

static void step(gk_json_reader *self, frame place, uint8_t byte) {
    if (place.shape == NO_SHAPE) {
        if (place.phase == OPENING && !step_space(self, place, byte))
            start_value(self, moved(place, AFTER_VALUE), 0, byte);
        return;
    }
    const gk_schema_shape *shape = shape_of(self, &place);
    if (may_end(self, &place))
        gk_frame_step(self, place.parent, byte);
    if (shape->kind == GK_LITERALS || shape->kind == GK_INTEGER || shape->kind == GK_NUMBER) {
        if (shape->kind == GK_LITERALS ? narrow(&place, shape, byte) : gk_numeral_step(&place.numeral, shape, byte))
            reach(self, place);
    } else if (place.phase == OPENING) {
        if (byte == (shape->kind == GK_STRING ? '"' : shape->kind == GK_ARRAY ? '[' : '{'))
            reach(self, moved(place, shape->kind == GK_STRING ? INSIDE : AFTER_OPENING));
    } else {
        (shape->kind == GK_STRING  ? step_string
         : shape->kind == GK_ARRAY ? step_array
                                   : step_object)(self, place, byte);
    }
}

uint32_t gk_frame_first(gk_json_reader *reader) {
    return number_of(reader, &(frame){.shape = NO_SHAPE});
}

void gk_frame_step(gk_json_reader *reader, uint32_t number, uint8_t byte) {
    step(reader, *reader->frames.items[number], byte);
}

bool gk_frame_complete(const gk_json_reader *reader, uint32_t number) {
    const frame *place = reader->frames.items[number];
    if (place->shape == NO_SHAPE)
        return place->phase == AFTER_VALUE;
    return may_end(reader, place) && gk_frame_complete(reader, place->parent);
}

uint32_t gk_frame_copy(gk_json_reader *reader, const gk_json_reader *from, uint32_t number) {
    frame place = *from->frames.items[number];
    if (place.shape != NO_SHAPE)
        place.parent = gk_frame_copy(reader, from, place.parent);
    return number_of(reader, &place);
}

void gk_json_reader_free(gk_json_reader *reader) {
    free(reader->frames.items);
    free(reader->reached.items);
    gk_map_free(&reader->numbers);
    gk_arena_free(&reader->arena);
}
