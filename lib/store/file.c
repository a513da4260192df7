/* Opening files, and what can be said of one without reading it. */
#include "store/internal.h"

#include "base/os_file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <unistd.h>

static gk_file *new_file(gk_store *store, gk_file_kind kind, const char *name) {
    gk_file *file = GK_NEW(gk_file, 1);
    *file = (gk_file){.store = store, .kind = kind, .name = gk_strdup(name), .fd = -1, .direct_fd = -1};
    pthread_mutex_init(&file->lock, NULL);
    return file;
}

static gk_file *opened(gk_file *file, bool ok) {
    if (!ok)
        gk_file_close(file);
    return ok ? file : NULL;
}

static bool open_local(gk_file *file, const char *path, gk_error *err) {
    struct stat status;
    file->fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (file->fd < 0 || fstat(file->fd, &status) != 0)
        return gk_fail_errno(err, "%s", path);
    if (!S_ISREG(status.st_mode))
        return gk_fail(err, GK_UNSUPPORTED, "save it to a file first", "%s is not an ordinary file", path);
    file->size = (uint64_t)status.st_size;
    return true;
}

static void open_remote(gk_file *file, const struct gk_origin *origin) {
    file->kind = GK_FILE_REMOTE;
    file->remote = gk_remote_open(file->store->source, origin);
    if (!file->key.text[0])
        return;
    gk_error why;
    file->blob = gk_blob_open(file->store->cache, &file->key, file->size, &why);
    if (file->blob && gk_blob_is_whole(file->blob)) { /* since a moment ago */
        file->fd = fcntl(gk_blob_fd(file->blob), F_DUPFD_CLOEXEC, 0);
        file->kind = GK_FILE_LOCAL;
        gk_blob_close(file->blob);
        file->blob = NULL;
        return;
    }
    file->caches = file->blob && gk_blob_writable(file->blob, &why);
    if (!file->caches)
        gk_store_notify_uncached(file->store, &why);
}

gk_file *gk_file_open_stored(gk_store *store, const struct gk_origin *origin, gk_error *err) {
    gk_file *file = new_file(store, GK_FILE_LOCAL, origin->kind == GK_FROM_FILE ? origin->address : origin->name);
    file->size = origin->size;
    if (gk_key_parse(origin->identity, &file->key) &&
        (file->fd = gk_cache_open_whole(store->cache, &file->key, file->size)) >= 0)
        return file;
    if (origin->kind == GK_FROM_FILE)
        return opened(file, open_local(file, origin->address, err));
    if (origin->kind == GK_FROM_READER) {
        file->kind = GK_FILE_READER;
        file->read = origin->read;
        file->user = origin->user;
    } else {
        open_remote(file, origin);
    }
    return file;
}

gk_file *gk_file_over_blob(gk_store *store, const struct gk_origin *origin, gk_blob *blob) {
    gk_file *file = new_file(store, GK_FILE_REMOTE, origin->name);
    file->size = origin->size;
    file->remote = gk_remote_open(store->source, origin);
    file->blob = blob;
    file->caches = file->must_cache = true;
    return file;
}

static gk_file *open_over(gk_store *store, gk_file_kind kind, const struct gk_origin *origins, size_t count,
                          gk_error *err) {
    gk_file *file = new_file(store, kind, origins[0].name);
    file->inner = GK_NEW(gk_file *, count);
    for (; file->inner_count < count; file->inner_count++) {
        gk_file *inner = gk_file_open_stored(store, &origins[file->inner_count], err);
        if (!inner)
            return opened(file, false);
        file->inner[file->inner_count] = inner;
        file->size += inner->size;
    }
    return file;
}

gk_file *gk_file_open(gk_store *store, const struct gk_origin *origin, gk_error *err) {
    if (!gk_str_ends(gk_str_of(origin->name), ".zst"))
        return gk_file_open_stored(store, origin, err);
    gk_file *file = open_over(store, GK_FILE_PACKED, origin, 1, err);
    return file ? opened(file, gk_packed_open(file, err)) : NULL;
}

size_t gk_part_count(const struct gk_located *located) {
    return located->sliced ? 1 : located->part_count;
}

gk_file *gk_part_open(gk_store *store, const struct gk_located *located, size_t index, gk_error *err) {
    return located->sliced ? open_over(store, GK_FILE_JOINED, located->parts, located->part_count, err)
                           : gk_file_open(store, &located->parts[index], err);
}

void gk_file_close(gk_file *file) {
    if (!file)
        return;
    if (file->kind == GK_FILE_REMOTE)
        gk_network_forget(file);
    if (file->packed)
        gk_packed_close(file);
    for (size_t i = 0; i < file->inner_count; i++)
        gk_file_close(file->inner[i]);
    gk_uses_close(file->uses);
    gk_blob_close(file->blob);
    if (file->mapping)
        munmap(file->mapping, file->size);
    if (file->fd >= 0)
        close(file->fd);
    if (file->direct_fd >= 0)
        close(file->direct_fd);
    pthread_mutex_destroy(&file->lock);
    free(file->inner);
    free(file->name);
    free(file);
}

uint64_t gk_file_size(const gk_file *file) {
    return file->size;
}

const uint8_t *gk_file_map(gk_file *file) {
    if (file->kind != GK_FILE_LOCAL || file->size == 0)
        return NULL;
    pthread_mutex_lock(&file->lock);
    if (!file->mapping) {
        void *mapping = mmap(NULL, file->size, PROT_READ, MAP_SHARED, file->fd, 0);
        file->mapping = mapping == MAP_FAILED ? NULL : mapping;
    }
    const uint8_t *bytes = file->mapping;
    pthread_mutex_unlock(&file->lock);
    return bytes;
}

int gk_file_direct_fd(gk_file *file) {
    pthread_mutex_lock(&file->lock);
    if (!file->tried_direct)
        file->direct_fd = gk_reopen_direct(file->blob ? gk_blob_fd(file->blob) : file->fd);
    file->tried_direct = true;
    pthread_mutex_unlock(&file->lock);
    return file->direct_fd;
}

uint64_t gk_file_missing(gk_file *file, uint64_t offset, uint64_t length) {
    offset = GK_MIN(offset, file->size);
    gk_extent range = {file, offset, GK_MIN(length, file->size - offset), NULL};
    if (file->kind == GK_FILE_REMOTE)
        return file->blob ? gk_blob_missing(file->blob, offset, gk_extent_end(&range)) : range.length;
    if (file->kind == GK_FILE_PACKED) {
        gk_extent stored = gk_packed_source(&range);
        uint64_t missing = gk_file_missing(stored.file, stored.offset, stored.length);
        /* Every range of a file that is not seekable needs all of it, so each is given its own length at most. */
        return file->size == GK_UNKNOWN_LENGTH ? GK_MIN(missing, range.length) : missing;
    }
    uint64_t missing = 0, start = 0;
    for (size_t i = 0; file->kind == GK_FILE_JOINED && i < file->inner_count; start += file->inner[i++]->size) {
        gk_extent part = gk_extent_within(&range, start, start + file->inner[i]->size);
        if (part.length > 0)
            missing += gk_file_missing(file->inner[i], part.offset - start, part.length);
    }
    return missing;
}

static bool local_key(const gk_file *file, bool versioned, gk_key *key) {
    struct stat status;
    char *path = realpath(file->name, NULL);
    bool ok = path && fstat(file->fd, &status) == 0;
    size_t length = ok ? strlen(path) : 0, digits = sizeof key->text - 1;
    /* A path into this cache, the Hub client's or Ollama's ends with the content's own name. */
    if (ok && (versioned || length < digits || !gk_key_parse(path + length - digits, key))) {
        char *text = versioned ? gk_format("%s %" PRIu64 " %ju %" PRId64, path, file->size, (uintmax_t)status.st_ino,
                                           gk_modified_at(&status))
                               : gk_strdup(path);
        *key = gk_key_of_text(gk_str_of(text));
        free(text);
    }
    free(path);
    return ok;
}

static bool joined_key(const gk_file *file, gk_key *key) {
    gk_key *keys = GK_NEW(gk_key, file->inner_count);
    bool ok = true;
    for (size_t i = 0; ok && i < file->inner_count; i++)
        ok = gk_file_key(file->inner[i], true, &keys[i]);
    if (ok)
        *key = gk_key_of_text((gk_str){(const char *)keys, file->inner_count * sizeof *keys});
    free(keys);
    return ok;
}

bool gk_file_key(const gk_file *file, bool versioned, gk_key *key) {
    if (file->inner_count > 1 && versioned)
        return joined_key(file, key);
    if (file->inner_count > 0)
        return gk_file_key(file->inner[0], versioned, key);
    if (file->key.text[0])
        *key = file->key;
    return file->key.text[0] || (file->kind == GK_FILE_LOCAL && local_key(file, versioned, key));
}

const char *gk_file_identity(gk_file *file) {
    pthread_mutex_lock(&file->lock);
    if (!file->identity.text[0])
        gk_file_key(file, true, &file->identity);
    pthread_mutex_unlock(&file->lock);
    return file->identity.text;
}

/* With the file's lock. NULL for a file that could not be known again. */
static gk_uses *uses_of(gk_file *file) {
    gk_key key;
    /* Whether a packed file's size is known changes from run to run. */
    bool packed = file->inner_count == 1;
    if (!file->uses && gk_file_key(file, false, &key))
        file->uses = gk_uses_open(file->store->cache, file->store->options.profile, &key, packed ? 0 : file->size);
    return file->uses;
}

void gk_file_add_uses(gk_file *file, uint64_t offset, uint64_t length, uint32_t uses) {
    pthread_mutex_lock(&file->lock);
    if (uses_of(file))
        gk_uses_add(file->uses, offset, length, uses);
    pthread_mutex_unlock(&file->lock);
}

uint32_t gk_file_uses(gk_file *file, uint64_t offset, uint64_t length) {
    pthread_mutex_lock(&file->lock);
    uint32_t uses = uses_of(file) ? gk_uses_get(file->uses, offset, length) : 0;
    pthread_mutex_unlock(&file->lock);
    return uses;
}
