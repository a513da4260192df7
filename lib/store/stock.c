#include "store/stock.h"

#include "base/map.h"
#include "base/size.h"
#include "store/fetch_plan.h"

#include <time.h>
#include <unistd.h>

/* Scratch files are renamed within moments, so older ones were left by a kill. */
enum { STALE_SECONDS = 3600, RECORD_LOCK_SECONDS = 60 };

typedef struct {
    gk_key name;
    bool kept;
    struct gk_located located;
    char *shelf; /* its folder's path, which also tells revisions apart */
    bool dropped;
} record;

typedef struct {
    gk_store *store;
    bool reading_kept;
    GK_LIST(record) all;
} records;

static void add_record(void *user, const char *path, const char *name, const struct stat *status) {
    (void)path, (void)status;
    records *found = user;
    record one = {.kept = found->reading_kept};
    if (!gk_key_parse(name, &one.name) ||
        !gk_revision_load(found->store, one.kept ? GK_KEPT : GK_SEEN, &one.name, &one.located))
        return;
    one.shelf = gk_shelf_path(found->store, &one.located, "");
    GK_PUSH(&found->all, one);
}

static records load_records(gk_store *store) {
    records found = {.store = store, .reading_kept = true};
    gk_cache_visit(store->cache, GK_KEPT, add_record, &found);
    found.reading_kept = false;
    gk_cache_visit(store->cache, GK_SEEN, add_record, &found);
    return found;
}

static void free_records(records *found) {
    for (size_t i = 0; i < found->all.count; i++) {
        gk_located_free(&found->all.items[i].located);
        free(found->all.items[i].shelf);
    }
    free(found->all.items);
}

/* The model's own reference, from any name that it was asked for by, or from the path that was printed for it. */
static const char *own_reference(const records *found, const struct gk_reference *reference) {
    gk_key name = gk_revision_name(reference->text);
    for (const record *one = found->all.items; one && one < found->all.items + found->all.count; one++)
        if (reference->kind == GK_FROM_FILE ? one->kept && gk_str_starts(gk_str_of(reference->path), one->shelf)
                                            : strcmp(one->name.text, name.text) == 0)
            return one->located.reference;
    return reference->text;
}

/* The keys and folders that records name. */
typedef struct {
    gk_map kept, seen;
} named;

static named find_named(const records *found) {
    named names = {0};
    for (size_t i = 0; i < found->all.count; i++) {
        const record *one = &found->all.items[i];
        gk_map *map = one->kept ? &names.kept : &names.seen;
        if (one->dropped)
            continue;
        gk_map_add(map, gk_str_of(one->shelf), 0);
        for (size_t k = 0; k < gk_origin_count(&one->located); k++)
            gk_map_add(map, gk_str_of(gk_origin_at(&one->located, k)->identity), 0);
    }
    return names;
}

static bool has(const gk_map *map, const char *text) {
    uint32_t ignored;
    return gk_map_get(map, gk_str_of(text), &ignored);
}

static void free_named(named *names) {
    gk_map_free(&names->kept);
    gk_map_free(&names->seen);
}

static void release(gk_store *store, const named *names, const struct gk_located *old) {
    char *shelf = gk_shelf_path(store, old, "");
    if (!has(&names->kept, shelf))
        gk_remove_tree(shelf);
    free(shelf);
    for (size_t i = 0; i < gk_origin_count(old); i++) {
        const struct gk_origin *origin = gk_origin_at(old, i);
        gk_key key;
        bool whole;
        if (!gk_key_parse(origin->identity, &key) || has(&names->kept, key.text))
            continue;
        gk_cache_present(store->cache, &key, origin->size, &whole);
        if (!whole && has(&names->seen, key.text))
            continue;
        gk_cache_forget(store->cache, &key, true);
        gk_cache_delete(store->cache, GK_CACHE_UNPACKED, key.text);
    }
}

static void release_dropped(const records *found) {
    named names = find_named(found);
    for (size_t i = 0; i < found->all.count; i++)
        if (found->all.items[i].dropped)
            release(found->store, &names, &found->all.items[i].located);
    free_named(&names);
}

void gk_store_release(gk_store *store, const struct gk_located *old) {
    records found = load_records(store);
    named names = find_named(&found);
    release(store, &names, old);
    free_named(&names);
    free_records(&found);
}

bool gk_stock_keep(gk_store *store, const char *reference, const struct gk_located *located, gk_error *err) {
    int lock = gk_cache_lock(store->cache, GK_KEPT, RECORD_LOCK_SECONDS, err);
    records found = load_records(store);
    gk_key asked = gk_revision_name(reference);
    char *shelf = gk_shelf_path(store, located, "");
    /* In a cache that is only read, this succeeds if the record is there already. */
    bool ok = gk_revision_save(store, GK_KEPT, reference, located, err);
    for (size_t i = 0; ok && i < found.all.count; i++) {
        const record *old = &found.all.items[i];
        bool same_model = strcmp(old->located.reference, located->reference) == 0;
        if (!old->kept || strcmp(old->shelf, shelf) == 0 || !(same_model || strcmp(old->name.text, asked.text) == 0))
            continue;
        /* Each of the model's other names moves on with it. */
        if ((ok = gk_revision_save_as(store, GK_KEPT, &old->name, located, err)))
            gk_store_release(store, &old->located);
    }
    if (lock >= 0)
        close(lock);
    free(shelf);
    free_records(&found);
    return ok;
}

static gk_cached_model describe(gk_store *store, const record *one) {
    gk_cached_model model = {.kept = one->kept, .bytes = gk_located_bytes(&one->located)};
    bool whole = one->kept && gk_shelf_is_complete(store, &one->located, false), hashed = true;
    for (size_t i = 0; i < one->located.part_count; i++) {
        const struct gk_origin *part = &one->located.parts[i];
        gk_key key;
        if (whole)
            model.present += part->size;
        else if (gk_key_parse(part->identity, &key))
            model.present += gk_cache_present(store->cache, &key, part->size, &(bool){false});
        hashed &= gk_has_digest(part);
    }
    model.state = !whole ? GK_PARTIAL : hashed ? GK_VERIFIED : GK_UNVERIFIED;
    return model;
}

static int by_reference(const void *left, const void *right) {
    const gk_cached_model *a = left, *b = right;
    int order = strcmp(a->located.reference, b->located.reference);
    return order ? order : (int)b->state - (int)a->state;
}

gk_stock gk_stock_take(gk_store *store, const struct gk_reference *only) {
    records found = load_records(store);
    const char *wanted = only ? own_reference(&found, only) : NULL;
    gk_stock stock = {0};
    gk_map listed = {0};
    gk_arena arena = {0};
    for (size_t i = 0; i < found.all.count; i++) {
        const record *one = &found.all.items[i];
        const char *label = gk_arena_format(&arena, "%s %s", one->shelf, one->located.reference);
        if ((wanted && strcmp(wanted, one->located.reference) != 0) || !gk_map_add(&listed, gk_str_of(label), 0))
            continue;
        gk_cached_model model = describe(store, one);
        if (model.present == 0 && !one->kept)
            continue;
        gk_located_copy(&model.located, &one->located);
        GK_PUSH(&stock, model);
    }
    if (stock.count > 0)
        qsort(stock.items, stock.count, sizeof *stock.items, by_reference);
    gk_map_free(&listed);
    gk_arena_free(&arena);
    free_records(&found);
    return stock;
}

void gk_stock_free(gk_stock *stock) {
    for (size_t i = 0; i < stock->count; i++)
        gk_located_free(&stock->items[i].located);
    free(stock->items);
}

static bool remove_from(gk_store *store, const char *folder, const char *name, gk_error *err) {
    char *path = gk_cache_path(store->cache, folder, name);
    bool ok = gk_remove_tree(path) || gk_fail_errno(err, "cannot remove %s", path);
    free(path);
    return ok;
}

static bool remove_everything(gk_store *store, gk_error *err) {
    static const char *const folders[] = {GK_KEPT,          GK_SEEN,       GK_LISTED,         GK_MODELS, GK_CACHE_WHOLE,
                                          GK_CACHE_PARTIAL, GK_CACHE_MAPS, GK_CACHE_UNPACKED, GK_PLACED};
    for (size_t i = 0; i < GK_COUNT(folders); i++)
        if (!remove_from(store, folders[i], "", err))
            return false;
    return true;
}

bool gk_stock_remove(gk_store *store, const struct gk_reference *reference, gk_error *err) {
    if (!reference)
        return remove_everything(store, err);
    records found = load_records(store);
    const char *wanted = own_reference(&found, reference);
    bool ok = true, any = false;
    for (size_t i = 0; ok && i < found.all.count; i++) {
        record *one = &found.all.items[i];
        if (strcmp(one->located.reference, wanted) == 0)
            any = ok = one->dropped = remove_from(store, one->kept ? GK_KEPT : GK_SEEN, one->name.text, err);
    }
    release_dropped(&found);
    free_records(&found);
    return ok &&
           (any || gk_fail(err, GK_NOT_FOUND, "see gguf-fetch --list", "%s is not in the cache", reference->text));
}

typedef struct {
    gk_store *store;
    named names;
} sweep;

static bool is_stale(const struct stat *status) {
    return time(NULL) - status->st_mtime > STALE_SECONDS;
}

static void sweep_whole(void *user, const char *path, const char *name, const struct stat *status) {
    (void)path, (void)status;
    const sweep *broom = user;
    gk_key key;
    if (gk_key_parse(name, &key) && !has(&broom->names.kept, name))
        gk_cache_forget(broom->store->cache, &key, true);
}

static void sweep_stale(void *user, const char *path, const char *name, const struct stat *status) {
    (void)name;
    const sweep *broom = user;
    if (is_stale(status) && !has(&broom->names.kept, path))
        gk_remove_tree(path);
}

bool gk_stock_collect(gk_store *store, uint64_t max_size, gk_error *err) {
    /* A fetch records its model under this lock, and keeps its files until it has. */
    int lock = gk_cache_lock(store->cache, GK_KEPT, RECORD_LOCK_SECONDS, err);
    if (lock < 0)
        return false;
    records found = load_records(store);
    sweep broom = {store, find_named(&found)};
    gk_cache_visit(store->cache, GK_CACHE_WHOLE, sweep_whole, &broom);
    gk_cache_visit(store->cache, GK_MODELS, sweep_stale, &broom);
    gk_cache_visit(store->cache, GK_CACHE_SCRATCH, sweep_stale, &broom);
    close(lock);
    free_named(&broom.names);
    free_records(&found);
    gk_cache_shrink(store->cache, max_size);
    uint64_t usage = gk_stock_usage(store);
    if (usage > max_size && usage - max_size > GK_MIB)
        gk_store_notify(store, "%s stay: models that were fetched whole or are being fetched, and records",
                        gk_size_label(usage).text);
    return true;
}

uint64_t gk_stock_usage(gk_store *store) {
    return gk_cache_usage(store->cache);
}
