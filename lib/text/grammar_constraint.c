/* Tokens against a grammar. The sets of frames that the reader reaches become the states of an automaton that is
 * built as it is used, so a byte costs a table lookup, and a state seen before has its mask ready. */
#include "text/grammar_reader.h"

#include <math.h>

enum { UNKNOWN = 0, DEAD = 1, MAX_CACHE_BYTES = 8 << 20 };

typedef struct {
    uint32_t next[256]; /* states, or UNKNOWN */
    const uint32_t *frames;
    size_t frame_count;
    bool complete;
    uint64_t *allowed; /* a bit for each token, once it has been asked for */
} state;

struct gk_constraint {
    gk_json_reader reader; /* its arena holds the states too */
    GK_LIST(state *) states;
    gk_map numbers;
    uint32_t current;
    gk_buf bytes;
};

/* The state for the frames that the reader has just reached. */
static uint32_t state_reached(gk_constraint *self) {
    gk_json_reader *reader = &self->reader;
    gk_str key = {(const char *)reader->reached.items, reader->reached.count * sizeof(uint32_t)};
    uint32_t number = key.size ? self->states.count : DEAD;
    if (!key.size || gk_map_get(&self->numbers, key, &number))
        return number;
    state *added = GK_ARENA_NEW(&reader->arena, state, 1);
    added->frame_count = reader->reached.count;
    added->frames = memcpy(GK_ARENA_NEW(&reader->arena, uint32_t, added->frame_count), key.data, key.size);
    for (size_t i = 0; i < added->frame_count; i++)
        added->complete |= gk_frame_complete(reader, added->frames[i]);
    gk_map_add(&self->numbers, (gk_str){(const char *)added->frames, key.size}, number);
    GK_PUSH(&self->states, added);
    return number;
}

static uint32_t learn(gk_constraint *self, state *from, uint8_t byte) {
    self->reader.reached.count = 0;
    for (size_t i = 0; i < from->frame_count; i++)
        gk_frame_step(&self->reader, from->frames[i], byte);
    return from->next[byte] = state_reached(self);
}

static inline uint32_t next_state(gk_constraint *self, uint32_t number, uint8_t byte) {
    state *from = self->states.items[number];
    return from->next[byte] != UNKNOWN ? from->next[byte] : learn(self, from, byte);
}

static gk_constraint empty(const gk_grammar *grammar) {
    gk_constraint self = {.reader.grammar = grammar};
    while (self.states.count <= DEAD)
        GK_PUSH(&self.states, NULL);
    return self;
}

static void release(gk_constraint *self) {
    gk_json_reader_free(&self->reader);
    gk_map_free(&self->numbers);
    gk_buf_free(&self->bytes);
    free(self->states.items);
}

/* Starts again with only the current state, when the others take too much memory. */
static void trim(gk_constraint *self) {
    if (self->reader.arena.bytes <= MAX_CACHE_BYTES)
        return;
    gk_constraint old = *self;
    *self = empty(old.reader.grammar);
    const state *now = old.states.items[old.current];
    for (size_t i = 0; i < now->frame_count; i++)
        GK_PUSH(&self->reader.reached, gk_frame_copy(&self->reader, &old.reader, now->frames[i]));
    self->current = state_reached(self);
    release(&old);
}

gk_constraint *gk_constraint_new(const gk_grammar *grammar) {
    gk_constraint *self = GK_NEW(gk_constraint, 1);
    *self = empty(grammar);
    GK_PUSH(&self->reader.reached, gk_frame_first(&self->reader));
    self->current = state_reached(self);
    return self;
}

void gk_constraint_free(gk_constraint *constraint) {
    if (constraint)
        release(constraint);
    free(constraint);
}

bool gk_constraint_complete(const gk_constraint *constraint) {
    return constraint->states.items[constraint->current]->complete;
}

static uint32_t state_after(gk_constraint *self, int32_t token) {
    const gk_tokenizer *tokenizer = self->reader.grammar->tokenizer;
    trim(self);
    if (gk_token_is_end(tokenizer, token))
        return gk_constraint_complete(self) ? self->current : DEAD;
    self->bytes.size = 0;
    gk_plain_bytes(tokenizer, token, &self->bytes);
    uint32_t number = self->bytes.size ? self->current : DEAD;
    for (size_t i = 0; i < self->bytes.size && number != DEAD; i++)
        number = next_state(self, number, self->bytes.data[i]);
    return number;
}

bool gk_constraint_allows(gk_constraint *constraint, int32_t token) {
    return state_after(constraint, token) != DEAD;
}

bool gk_constraint_advance(gk_constraint *constraint, int32_t token) {
    uint32_t number = state_after(constraint, token);
    if (number != DEAD)
        constraint->current = number;
    return number != DEAD;
}

static void allow(uint64_t *allowed, int32_t token) {
    allowed[token / 64] |= 1ULL << token % 64;
}

/* Walks the sorted tokens as a trie: a shared prefix is read once, and a refused one rules out all that have it. */
static uint64_t *find_allowed(gk_constraint *self) {
    const gk_tokenizer *tokenizer = self->reader.grammar->tokenizer;
    const gk_plain_tokens *plain = gk_tokenizer_plain(tokenizer);
    uint64_t *allowed = GK_ARENA_NEW(&self->reader.arena, uint64_t, gk_div_up(tokenizer->vocab->count, 64));
    uint32_t path[GK_MAX_TOKEN_BYTES + 1] = {self->current};
    for (size_t i = 0; i < plain->count; i++) {
        gk_str text = plain->tokens[i].text;
        size_t depth = plain->shared[i];
        uint32_t number = path[depth];
        while (depth < text.size && (number = next_state(self, number, text.data[depth])) != DEAD)
            path[++depth] = number;
        if (depth == text.size)
            allow(allowed, plain->tokens[i].token);
        else
            while (plain->shared[i + 1] > depth)
                i++;
    }
    if (gk_constraint_complete(self))
        for (int32_t token = 0; token < tokenizer->vocab->count; token++)
            if (tokenizer->vocab->flags[token] & GK_TOKEN_END)
                allow(allowed, token);
    return allowed;
}

bool gk_constraint_mask(gk_constraint *constraint, float *logits, size_t count) {
    trim(constraint);
    state *now = constraint->states.items[constraint->current];
    if (!now->allowed)
        now->allowed = find_allowed(constraint);
    size_t known = GK_MIN(count, (size_t)constraint->reader.grammar->tokenizer->vocab->count), first = 0;
    uint64_t any = 0;
    for (; first + 64 <= known; first += 64) {
        uint64_t bits = now->allowed[first / 64];
        float *block = logits + first;
        any |= bits;
        if (bits == 0)
            for (int i = 0; i < 64; i++)
                block[i] = -INFINITY;
        else
            for (bits = ~bits; bits; bits &= bits - 1)
                block[__builtin_ctzll(bits)] = -INFINITY;
    }
    for (size_t i = first; i < count; i++) {
        bool allowed = i < known && now->allowed[i / 64] >> i % 64 & 1;
        any |= allowed;
        logits[i] = allowed ? logits[i] : -INFINITY;
    }
    return any != 0;
}
