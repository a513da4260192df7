#include "text/tokenizer_parts.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

/* A slot holds a place plus one, under some bits of the hash. Zero is empty. */
enum { PLACE_BITS = 23, PLACE_MASK = (1 << PLACE_BITS) - 1, BATCH = 32 };
_Static_assert(GK_MAX_MERGES < (int)PLACE_MASK && GK_MAX_TOKENS < (int)PLACE_MASK, "a place must fit its bits");

uint64_t gk_lexicon_hash(const gk_lexicon *lexicon, gk_str text) {
    /* A file cannot know this seed, so cannot make its strings collide. */
    return XXH3_64bits_withSeed(text.data, text.size, (uintptr_t)lexicon->slots);
}

static uint32_t tag_of(uint64_t hash) {
    return (uint32_t)(hash >> 32) & ~(uint32_t)PLACE_MASK;
}

/* The text's slot, or the empty one where it belongs. */
static inline uint32_t *slot_for(const gk_lexicon *lexicon, gk_str text, uint64_t hash) {
    for (size_t at = hash;; at++) {
        uint32_t *slot = &lexicon->slots[at & lexicon->mask];
        if (!*slot ||
            ((*slot ^ tag_of(hash)) <= PLACE_MASK && gk_str_equal(lexicon->strings[(*slot & PLACE_MASK) - 1], text)))
            return slot;
    }
}

void gk_lexicon_build(gk_lexicon *lexicon, const gk_str *strings, size_t count) {
    size_t capacity = 16;
    while (capacity < count + count / 2)
        capacity *= 2;
    *lexicon = (gk_lexicon){strings, gk_realloc(NULL, capacity, sizeof(uint32_t)), capacity - 1};
    memset(lexicon->slots, 0, capacity * sizeof(uint32_t)); /* a fresh page that is read first faults twice */
    for (size_t first = 0; first < count; first += BATCH) {
        uint64_t hashes[BATCH];
        size_t size = GK_MIN(BATCH, count - first);
        for (size_t i = 0; i < size; i++) {
            hashes[i] = gk_lexicon_hash(lexicon, strings[first + i]);
            __builtin_prefetch(&lexicon->slots[hashes[i] & lexicon->mask]);
        }
        for (size_t i = 0; i < size; i++) {
            uint32_t *slot = slot_for(lexicon, strings[first + i], hashes[i]);
            if (!*slot)
                *slot = tag_of(hashes[i]) | (uint32_t)(first + i + 1);
        }
    }
}

int32_t gk_lexicon_find(const gk_lexicon *lexicon, gk_str text) {
    return (int32_t)(*slot_for(lexicon, text, gk_lexicon_hash(lexicon, text)) & PLACE_MASK) - 1;
}
