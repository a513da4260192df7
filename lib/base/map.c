#include "base/map.h"

#include "base/alloc.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

struct gk_map_slot {
    const char *key; /* NULL in an empty slot */
    size_t size;
    uint32_t hash, value;
};

static uint32_t hash_of(const gk_map *map, gk_str key) {
    return (uint32_t)XXH3_64bits_withSeed(key.data, key.size, map->seed);
}

/* The key's slot, or the empty one where it belongs. */
static struct gk_map_slot *slot_for(const gk_map *map, gk_str key, uint32_t hash) {
    for (size_t at = hash;; at++) {
        struct gk_map_slot *slot = &map->slots[at & (map->capacity - 1)];
        if (!slot->key || (slot->hash == hash && gk_str_equal((gk_str){slot->key, slot->size}, key)))
            return slot;
    }
}

void gk_map_reserve(gk_map *map, size_t count) {
    if (map->capacity > count + count / 2)
        return;
    gk_map old = *map;
    for (map->capacity = 16; map->capacity <= count + count / 2;)
        map->capacity *= 2;
    map->slots = GK_NEW(struct gk_map_slot, map->capacity);
    if (!old.slots)
        map->seed = (uintptr_t)map->slots; /* a file cannot know it, so cannot make its names collide */
    for (size_t i = 0; old.slots && i < old.capacity; i++)
        if (old.slots[i].key)
            *slot_for(map, (gk_str){old.slots[i].key, old.slots[i].size}, old.slots[i].hash) = old.slots[i];
    free(old.slots);
}

bool gk_map_add(gk_map *map, gk_str key, uint32_t value) {
    gk_map_reserve(map, map->count + 1);
    uint32_t hash = hash_of(map, key);
    struct gk_map_slot *slot = slot_for(map, key, hash);
    if (slot->key)
        return false;
    *slot = (struct gk_map_slot){key.data ? key.data : "", key.size, hash, value};
    map->count++;
    return true;
}

bool gk_map_get(const gk_map *map, gk_str key, uint32_t *value) {
    if (!map->slots)
        return false;
    const struct gk_map_slot *slot = slot_for(map, key, hash_of(map, key));
    if (slot->key)
        *value = slot->value;
    return slot->key != NULL;
}

void gk_map_free(gk_map *map) {
    free(map->slots);
    *map = (gk_map){0};
}
