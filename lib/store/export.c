#include "store/export.h"

#include "base/size.h"
#include "source/address.h"
#include "source/upload.h"
#include "store/fetch_plan.h"

#include <openssl/evp.h>
#include <strings.h>

typedef struct {
    struct gk_origin origin; /* read through the store */
    const char *address;
    gk_object_state state;
} object;

typedef struct {
    gk_store *store;
    const gk_fetch_options *options;
    GK_LIST(object) objects; /* the first part comes last */
    const char *name;        /* of the file in hand */
    uint64_t done, total;
    gk_arena arena;
} export;

bool gk_is_export(const gk_fetch_options *options) {
    return options->folder && strncasecmp(options->folder, "s3://", 5) == 0;
}

static bool read_file(void *file, uint64_t offset, uint64_t length, void *into, gk_error *err) {
    return gk_file_read(file, offset, length, into, err);
}

/* Nothing else marks the version of the user's own file. */
static bool identify(struct gk_origin *origin, gk_error *err) {
    unsigned char *bytes = GK_NEW(unsigned char, GK_MIB), digest[32];
    EVP_MD_CTX *hash = EVP_MD_CTX_new();
    EVP_DigestInit_ex(hash, EVP_sha256(), NULL);
    bool ok = true;
    for (uint64_t at = 0; ok && at < origin->size; at += GK_MIB) {
        uint64_t size = GK_MIN(GK_MIB, origin->size - at);
        ok = read_file(origin->user, at, size, bytes, err);
        EVP_DigestUpdate(hash, bytes, size);
    }
    EVP_DigestFinal_ex(hash, digest, NULL);
    gk_hex_format(digest, origin->sha256);
    gk_hex_format(digest, origin->identity);
    EVP_MD_CTX_free(hash);
    free(bytes);
    return ok;
}

static bool add_object(export *job, const struct gk_origin *origin, const char *prefix, gk_error *err) {
    gk_file *file = gk_file_open_stored(job->store, origin, err);
    if (!file)
        return false;
    GK_PUSH(&job->objects, (object){*origin, gk_arena_format(&job->arena, "%s/%s", prefix, origin->name), 0});
    object *added = &job->objects.items[job->objects.count - 1];
    added->origin.read = read_file;
    added->origin.user = file;
    if ((!gk_origin_is_remote(origin) && !*origin->identity && !identify(&added->origin, err)) ||
        !gk_object_compare(job->store->source, added->address, &added->origin, &added->state, err))
        return false;
    return added->state != GK_OBJECT_OTHER || job->options->update ||
           gk_fail(err, GK_IO, "pass --update to replace it, or choose another prefix",
                   "%s: a different file is already there", added->address);
}

/* Whether a reader could otherwise meet old and new files together. Without its first part, a model does not open. */
static bool must_withdraw(const export *job) {
    size_t sent = 0, replaced = 0;
    for (size_t i = 0; i < job->objects.count; i++) {
        sent += job->objects.items[i].state != GK_OBJECT_SAME;
        replaced += job->objects.items[i].state == GK_OBJECT_OTHER;
    }
    return sent > 1 && replaced > 0;
}

static void show_progress(void *user, uint64_t bytes) {
    const export *job = user;
    if (job->options->progress)
        job->options->progress(job->options->user, job->name, job->done + bytes, job->total);
}

static bool send_objects(export *job, gk_fetched *fetched, gk_error *err) {
    object *first = &job->objects.items[job->objects.count - 1];
    bool withdraw = must_withdraw(job);
    first->state = withdraw ? GK_OBJECT_ABSENT : first->state;
    for (const object *one = job->objects.items; one <= first; one++)
        job->total += one->state == GK_OBJECT_SAME ? 0 : one->origin.size;
    fetched->missing = job->total;
    if (job->options->dry_run)
        return true;
    if (withdraw && !gk_object_delete(job->store->source, first->address, err))
        return false;
    for (const object *one = job->objects.items; one <= first; one++) {
        if (one->state == GK_OBJECT_SAME)
            continue;
        job->name = one->origin.name;
        if (!gk_upload(job->store->source, one->address, &one->origin, &(gk_upload_watcher){show_progress, job}, err))
            return false;
        job->done += one->origin.size;
    }
    fetched->path = gk_strdup(first->address);
    return true;
}

bool gk_export(gk_store *store, const struct gk_reference *reference, const gk_fetch_options *options,
               gk_fetched *fetched, gk_error *err) {
    export job = {.store = store, .options = options};
    struct gk_reference prefix;
    struct gk_located located = {0};
    bool ok = gk_reference_parse(&prefix, options->folder, err) &&
              (!prefix.tag || gk_fail(err, GK_USAGE, "leave the colon out", "%s: a prefix has no tag", prefix.text)) &&
              gk_store_locate(store, reference, &located, err);
    for (size_t i = ok ? gk_wanted_count(&located, options->projector) : 0; ok && i-- > 0;)
        ok = add_object(&job, gk_origin_at(&located, i), prefix.text, err);
    ok = ok && job.objects.count > 0 && send_objects(&job, fetched, err);
    for (size_t i = 0; i < job.objects.count; i++)
        gk_file_close(job.objects.items[i].origin.user);
    free(job.objects.items);
    gk_arena_free(&job.arena);
    gk_located_free(&located);
    gk_reference_free(&prefix);
    return ok;
}
