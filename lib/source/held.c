/* Files that the Hub client, llama.cpp or Ollama already hold on this machine. They are only ever read. */
#include "base/size.h"
#include "source/address.h"
#include "source/hub.h"
#include "source/settings.h"

#include <sys/stat.h>
#include <unistd.h>

enum { HUB_ROOTS = 2, OLLAMA_ROOTS = 2, COMMIT_DIGITS = 40 };

static const char *hub_root(gk_arena *arena, int which) {
    if (which == 1)
        return GK_PATH_SETTING(arena, gk_user_cache(arena, "llama.cpp"), "LLAMA_CACHE");
    const char *usual = gk_arena_format(arena, "%s/hub", gk_hub_home(arena));
    return GK_PATH_SETTING(arena, usual, "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE");
}

static const char *ollama_root(gk_arena *arena, int which) {
    return GK_PATH_SETTING(arena, which == 0 ? "~/.ollama/models" : "/usr/share/ollama/.ollama/models",
                           "OLLAMA_MODELS");
}

static const char *repository_folder(gk_arena *arena, int which, const char *repository) {
    int owner = (int)strcspn(repository, "/");
    return gk_arena_format(arena, "%s/models--%.*s--%s", hub_root(arena, which), owner, repository,
                           gk_path_name(repository));
}

static bool is_readable_file(const char *path, uint64_t size) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && (uint64_t)status.st_size == size &&
           access(path, R_OK) == 0;
}

/* Whether a small file holds this many hex digits and nothing else. */
static bool read_digest(const char *path, size_t digits, char *into) {
    gk_buf text = {0};
    gk_error ignored;
    bool good = gk_buf_read_file(&text, path, GK_KIB, &ignored);
    gk_str trimmed = gk_str_trim(gk_buf_view(&text));
    char *copy = gk_format("%.*s", GK_STR_ARG(trimmed));
    good = good && gk_hex_parse(copy, digits, into);
    free(copy);
    gk_buf_free(&text);
    return good;
}

/* llama.cpp once kept flat files, each beside its ETag. Only an ETag that is the SHA-256 proves the version. */
static const char *find_flat(gk_arena *arena, const struct gk_origin *origin, gk_hub_file file) {
    char *name = gk_arena_format(arena, "%s_%s", file.repository, file.path), etag[GK_SHA256_TEXT];
    for (char *slash; (slash = strchr(name, '/'));)
        *slash = '_';
    const char *path = gk_arena_format(arena, "%s/%s", hub_root(arena, 1), name);
    bool same = read_digest(gk_arena_format(arena, "%s.etag", path), 64, etag) && strcmp(etag, origin->sha256) == 0;
    return same && is_readable_file(path, origin->size) ? path : NULL;
}

static const char *find_hub_file(gk_arena *arena, const struct gk_origin *origin) {
    gk_hub_file file = gk_hub_file_of(arena, origin->address);
    const char *blob = *origin->sha256 ? origin->sha256 : origin->validator;
    for (int i = 0; i < HUB_ROOTS; i++) {
        const char *folder = repository_folder(arena, i, file.repository);
        /* The snapshot comes first: its files have their own names, which llama.cpp needs to find the parts. */
        const char *path = gk_arena_format(arena, "%s/snapshots/%s/%s", folder, file.commit, file.path);
        if (is_readable_file(path, origin->size))
            return path;
        path = gk_arena_format(arena, "%s/blobs/%s", folder, blob ?: "");
        if (is_readable_file(path, origin->size))
            return path;
    }
    return find_flat(arena, origin, file);
}

static void use_held(gk_arena *arena, struct gk_origin *origin) {
    if (!origin || !gk_origin_is_remote(origin))
        return;
    const char *found = origin->kind == GK_FROM_HUB ? find_hub_file(arena, origin) : NULL;
    for (int i = 0; i < OLLAMA_ROOTS && !found && *origin->sha256; i++) {
        const char *path = gk_arena_format(arena, "%s/blobs/sha256-%s", ollama_root(arena, i), origin->sha256);
        found = is_readable_file(path, origin->size) ? path : NULL;
    }
    if (found) {
        origin->kind = GK_FROM_FILE;
        origin->address = found;
    }
}

void gk_located_use_held(struct gk_located *located) {
    for (size_t i = 0; i < located->part_count; i++)
        use_held(&located->arena, &located->parts[i]);
    for (size_t i = 0; i < located->side_count; i++)
        use_held(&located->arena, &located->sides[i]);
    use_held(&located->arena, located->projector);
}

/* A snapshot's link ends in the file's SHA-256, if it is a large one. */
static void identify_by_link(struct gk_origin *origin) {
    char target[1024] = {0};
    if (readlink(origin->address, target, sizeof target - 1) > 0 &&
        gk_hex_parse(gk_path_name(target), 64, origin->sha256))
        memcpy(origin->identity, origin->sha256, sizeof origin->identity);
}

static bool locate_snapshot(const struct gk_reference *reference, int which, struct gk_located *located) {
    char commit[COMMIT_DIGITS + 1];
    gk_listing listing = {.reference = reference, .path = reference->path, .revision = commit, .partial = true};
    gk_arena *arena = &listing.arena;
    gk_located_list list = {0};
    gk_error ignored;
    const char *folder = repository_folder(arena, which, reference->repository);
    bool good =
        (gk_hex_parse(reference->revision, COMMIT_DIGITS, commit) ||
         read_digest(gk_arena_format(arena, "%s/refs/%s", folder, reference->revision), COMMIT_DIGITS, commit)) &&
        gk_list_folder(&listing, gk_arena_format(arena, "%s/snapshots/%s", folder, commit), &ignored);
    for (size_t i = 0; i < listing.files.count; i++)
        identify_by_link(&listing.files.items[i].origin);
    good = good && gk_listing_choose(&listing, false, &list, &ignored) && !list.items[0].problem;
    if (good)
        gk_located_copy(located, &list.items[0]);
    gk_located_list_free(&list);
    gk_listing_free(&listing);
    return good;
}

static bool all_readable(const struct gk_origin *origins, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (!is_readable_file(origins[i].address, origins[i].size))
            return false;
    return true;
}

static bool locate_manifest(const struct gk_reference *reference, int which, struct gk_located *located) {
    gk_arena *arena = &located->arena;
    const char *root = ollama_root(arena, which), *blobs = gk_arena_format(arena, "%s/blobs/sha256-", root);
    json_t *manifest =
        json_load_file(gk_arena_format(arena, "%s/manifests/%s/%s", root, reference->path, reference->tag), 0, NULL);
    gk_error ignored;
    bool good = manifest && gk_ollama_read_manifest(manifest, reference, GK_FROM_FILE, blobs, located, &ignored) &&
                all_readable(located->parts, located->part_count) && all_readable(located->sides, located->side_count);
    json_decref(manifest);
    if (!good)
        gk_located_free(located);
    return good;
}

bool gk_locate_held(const struct gk_reference *reference, struct gk_located *located) {
    *located = (struct gk_located){0};
    for (int i = 0; i < HUB_ROOTS && reference->kind == GK_FROM_HUB; i++)
        if (locate_snapshot(reference, i, located))
            return true;
    for (int i = 0; i < OLLAMA_ROOTS && reference->kind == GK_FROM_OLLAMA; i++)
        if (locate_manifest(reference, i, located))
            return true;
    return false;
}
