#include "source/locate.h"

#include "source/hub.h"
#include "source/range.h"
#include "source/s3.h"

static struct gk_located locate_reader(const struct gk_reference *reference) {
    struct gk_origin origin = *reference->origin;
    struct gk_located located,
        borrowed = {.reference = reference->text, .revision = "", .parts = &origin, .part_count = 1};
    origin.name = origin.name ?: "model.gguf";
    origin.address = origin.address ?: reference->text;
    borrowed.format = gk_name_is_safetensors(origin.name) ? GK_LOCATED_CHECKPOINT : GK_LOCATED_GGUF;
    gk_located_copy(&located, &borrowed);
    return located;
}

/* A key is asked for directly, which needs no right to list the bucket. */
static bool list_s3(gk_listing *listing, gk_error *err) {
    const char *path = listing->reference->path;
    if (gk_name_is_weights(path) || gk_name_is_side(path))
        return gk_list_by_probing(listing, err);
    bool listed = gk_s3_list(listing, err);
    if (listing->files.count || !*path || (!listed && err->code != GK_DENIED))
        return listed;
    return gk_list_by_probing(listing, err);
}

static bool list_files(gk_listing *listing, const char *known_revision, gk_error *err) {
    switch (listing->reference->kind) {
    case GK_FROM_HUB: return gk_hub_list(listing, known_revision, err);
    case GK_FROM_S3: return list_s3(listing, err);
    case GK_FROM_URL: return gk_list_by_probing(listing, err);
    default: return gk_list_local(listing, err);
    }
}

static bool find_models(gk_source *source, const struct gk_reference *reference, const struct gk_located *known,
                        bool all, gk_located_list *list, gk_error *err) {
    if (reference->kind == GK_FROM_READER) {
        GK_PUSH(list, locate_reader(reference));
        return true;
    }
    if (reference->kind == GK_FROM_OLLAMA) {
        GK_PUSH(list, (struct gk_located){0});
        return gk_ollama_locate(source, reference, list->items, err);
    }
    gk_listing listing = {.source = source, .reference = reference, .path = ""};
    bool good = list_files(&listing, known ? known->revision : NULL, err);
    if (good && known && listing.revision && strcmp(listing.revision, known->revision) == 0) {
        GK_PUSH(list, (struct gk_located){0});
        gk_located_copy(list->items, known);
    } else {
        good = good && gk_listing_choose(&listing, all, list, err);
    }
    if (good && !all && reference->kind == GK_FROM_S3 && !*listing.path)
        gk_probe_digests(source, list->items);
    gk_listing_free(&listing);
    return good;
}

bool gk_locate(gk_source *source, const struct gk_reference *reference, const struct gk_located *known,
               struct gk_located *located, gk_error *err) {
    gk_located_list list = {0};
    *located = (struct gk_located){0};
    bool good = find_models(source, reference, known, false, &list, err);
    if (good && list.items[0].problem)
        good =
            gk_fail(err, GK_NOT_FOUND, "put every part in one folder, under its own name", "%s", list.items[0].problem);
    if (good) {
        *located = list.items[0];
        list.count = 0;
    }
    /* The first part has the longest header, so it gets the connection that the listing left open. */
    if (good && !known && reference->kind == GK_FROM_HUB && located->part_count > 1)
        gk_remote_prepare(gk_remote_open(source, located->parts), NULL);
    gk_located_list_free(&list);
    return good;
}

static int by_size(const void *a, const void *b) {
    const struct gk_located *x = a, *y = b;
    uint64_t first = gk_located_bytes(x), second = gk_located_bytes(y);
    return first != second ? (first > second) - (first < second) : strcmp(x->reference, y->reference);
}

bool gk_locate_all(gk_source *source, const struct gk_reference *reference, gk_located_list *list, gk_error *err) {
    *list = (gk_located_list){0};
    if (!find_models(source, reference, NULL, true, list, err)) {
        gk_located_list_free(list);
        return false;
    }
    qsort(list->items, list->count, sizeof *list->items, by_size);
    return true;
}
