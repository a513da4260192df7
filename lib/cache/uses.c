#include "cache/uses.h"

#include "base/map.h"
#include "cache/internal.h"

#include <unistd.h>
#include <xxhash.h>

/* Counted from the file's end, a tensor stays in place when a new revision changes only the header. */
typedef struct {
    uint64_t from_end, length;
} range;

typedef struct {
    range range;
    uint64_t count;
} record;

typedef struct {
    record record;
    uint64_t added;
} tally;

struct gk_uses {
    const gk_cache *cache;
    char *folder;
    gk_key key;
    uint64_t file_size;
    bool changed;
    gk_arena arena;
    gk_map index;
    GK_LIST(tally *) tallies;
};

bool gk_check_profile(const char *profile, gk_error *err) {
    size_t length = strspn(profile, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.");
    if (length > 0 && length <= 64 && !profile[length] && profile[0] != '.')
        return true;
    return gk_fail(err, GK_USAGE, "use up to 64 letters, digits, '-' and '_'", "'%s' cannot name a profile", profile);
}

static tally *find(const gk_uses *uses, const range *wanted) {
    uint32_t at;
    bool found = gk_map_get(&uses->index, (gk_str){(const char *)wanted, sizeof *wanted}, &at);
    return found ? uses->tallies.items[at] : NULL;
}

static tally *find_or_add(gk_uses *uses, range wanted) {
    tally *found = find(uses, &wanted);
    if (found)
        return found;
    found = GK_ARENA_NEW(&uses->arena, tally, 1);
    found->record.range = wanted;
    gk_map_add(&uses->index, (gk_str){(const char *)&found->record.range, sizeof wanted},
               (uint32_t)uses->tallies.count);
    GK_PUSH(&uses->tallies, found);
    return found;
}

/* A damaged history counts as none. */
static void load(gk_uses *uses) {
    gk_buf saved = {0};
    uint64_t sum;
    if (gk_cache_get(uses->cache, uses->folder, uses->key.text, &saved) && saved.size % sizeof(record) == sizeof sum) {
        size_t size = saved.size - sizeof sum;
        memcpy(&sum, saved.data + size, sizeof sum);
        if (sum != XXH3_64bits(saved.data, size))
            size = 0;
        for (size_t at = 0; at < size; at += sizeof(record)) {
            record one;
            memcpy(&one, saved.data + at, sizeof one);
            find_or_add(uses, one.range)->record.count = one.count;
        }
    }
    gk_buf_free(&saved);
}

static void save(gk_uses *uses) {
    gk_error ignored;
    int lock = gk_cache_lock(uses->cache, GK_CACHE_USES, GK_BRIEF_LOCK_SECONDS, &ignored);
    if (lock < 0)
        return;
    load(uses); /* with what other runs have added meanwhile */
    gk_buf content = {0};
    for (size_t i = 0; i < uses->tallies.count; i++) {
        record one = uses->tallies.items[i]->record;
        one.count += uses->tallies.items[i]->added;
        gk_buf_add(&content, &one, sizeof one);
    }
    uint64_t sum = XXH3_64bits(content.data, content.size);
    gk_buf_add(&content, &sum, sizeof sum);
    gk_cache_put(uses->cache, uses->folder, uses->key.text, gk_buf_view(&content), &ignored);
    gk_buf_free(&content);
    close(lock);
}

gk_uses *gk_uses_open(const gk_cache *cache, const char *profile, const gk_key *key, uint64_t file_size) {
    gk_uses *uses = GK_NEW(gk_uses, 1);
    *uses = (gk_uses){
        .cache = cache, .folder = gk_format(GK_CACHE_USES "/%s", profile), .key = *key, .file_size = file_size};
    load(uses);
    return uses;
}

void gk_uses_close(gk_uses *uses) {
    if (!uses)
        return;
    if (uses->changed)
        save(uses);
    gk_map_free(&uses->index);
    gk_arena_free(&uses->arena);
    free(uses->tallies.items);
    free(uses->folder);
    free(uses);
}

void gk_uses_add(gk_uses *uses, uint64_t offset, uint64_t length, uint32_t count) {
    if (count == 0)
        return;
    find_or_add(uses, (range){uses->file_size - offset, length})->added += count;
    uses->changed = true;
}

uint32_t gk_uses_get(const gk_uses *uses, uint64_t offset, uint64_t length) {
    const tally *found = find(uses, &(range){uses->file_size - offset, length});
    return found ? (uint32_t)GK_MIN(found->record.count + found->added, UINT32_MAX) : 0;
}

typedef struct {
    const gk_cache *cache;
    const gk_key *old, *new;
} bequest;

static void inherit_in(void *user, const char *path, const char *profile, const struct stat *status) {
    (void)path, (void)status;
    const bequest *keys = user;
    char *folder = gk_format(GK_CACHE_USES "/%s", profile);
    gk_buf history = {0};
    gk_error ignored;
    if (!gk_cache_get(keys->cache, folder, keys->new->text, &history) &&
        gk_cache_get(keys->cache, folder, keys->old->text, &history))
        gk_cache_put(keys->cache, folder, keys->new->text, gk_buf_view(&history), &ignored);
    gk_buf_free(&history);
    free(folder);
}

void gk_uses_inherit(const gk_cache *cache, const gk_key *old, const gk_key *new) {
    gk_cache_visit(cache, GK_CACHE_USES, inherit_in, &(bequest){cache, old, new});
}
