/* The file is MAGIC, the key, the recurrent state, the blocks that the sequence holds, and a checksum. */
#include "engine/snapshot.h"

#include "base/str.h"
#include "kernel/isa.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

static const char MAGIC[16] = "ggufkit context\n";

static uint64_t hash_files(gk_units units, uint64_t hash) {
    const gk_file *last = NULL;
    for (size_t i = 0; i < units.count; i++) {
        gk_file *file = units.items[i].pieces->weight.file;
        if (file != last)
            hash = XXH3_64bits_withSeed(gk_file_identity(file), strlen(gk_file_identity(file)), hash);
        last = file;
    }
    return hash;
}

uint64_t gk_snapshot_key(const gk_inventory *inventory, const gk_memory_layout *layout, const int32_t *tokens,
                         size_t count) {
    uint64_t settings[] = {XXH3_64bits(GK_VERSION, sizeof GK_VERSION),
                           gk_isa_current(),
                           layout->type,
                           layout->state_floats,
                           layout->block_bytes[GK_REACH_ALL],
                           layout->block_bytes[GK_REACH_WINDOW],
                           inventory->plan->config_hash};
    uint64_t hash = XXH3_64bits_withSeed(tokens, count * sizeof *tokens, XXH3_64bits(settings, sizeof settings));
    return hash_files(inventory->experts, hash_files(inventory->core, hash));
}

static bool transfer(FILE *file, bool writing, void *bytes, size_t size, uint64_t *checksum) {
    if ((writing ? fwrite(bytes, 1, size, file) : fread(bytes, 1, size, file)) != size)
        return false;
    *checksum = XXH3_64bits_withSeed(bytes, size, *checksum);
    return true;
}

static bool transfer_memory(FILE *file, bool writing, const gk_sequence *s, uint64_t checksum) {
    bool ok = transfer(file, writing, s->state, s->layout->state_floats * sizeof(float), &checksum);
    for (gk_reach reach = 0; reach < GK_REACHES; reach++)
        for (size_t i = gk_sequence_first_block(s, reach); ok && i < s->blocks[reach].count; i++)
            ok = transfer(file, writing, s->blocks[reach].items[i], s->layout->block_bytes[reach], &checksum);
    uint64_t stored = checksum, unused = 0;
    return ok && transfer(file, writing, &stored, sizeof stored, &unused) && stored == checksum;
}

bool gk_snapshot_load(gk_sequence *s, const char *path, uint64_t key, const int32_t *tokens, size_t count, bool *found,
                      gk_error *err) {
    *found = false;
    FILE *file = fopen(path, "rbe");
    if (!file)
        return errno == ENOENT || gk_fail_errno(err, "%s", path);
    char magic[sizeof MAGIC];
    uint64_t stored_key;
    struct stat status;
    size_t size =
        fstat(fileno(file), &status) == 0 && S_ISREG(status.st_mode) ? fread(magic, 1, sizeof magic, file) : 1;
    bool ok = size == 0 || (size == sizeof MAGIC && memcmp(magic, MAGIC, size) == 0) ||
              gk_fail(err, GK_MALFORMED, "name a new file", "%s is not a saved context, and was left as it is", path);
    if (ok && fread(&stored_key, sizeof stored_key, 1, file) == 1 && stored_key == key) {
        ok = gk_sequence_reserve(s, count, err);
        if (ok)
            gk_sequence_advance(s, tokens, count);
        *found = ok && transfer_memory(file, false, s, key);
        if (!*found)
            gk_sequence_rewind(s, 0);
    }
    fclose(file);
    return ok;
}

bool gk_snapshot_save(const gk_sequence *s, const char *path, uint64_t key, gk_error *err) {
    char *temporary = gk_format("%s.XXXXXX", path);
    int descriptor = mkstemp(temporary); /* private: the text can be worked out from its context */
    FILE *file = descriptor < 0 ? NULL : fdopen(descriptor, "wb");
    bool ok = file && fwrite(MAGIC, sizeof MAGIC, 1, file) == 1 && fwrite(&key, sizeof key, 1, file) == 1 &&
              transfer_memory(file, true, s, key);
    ok = (!file || fclose(file) == 0) && ok && rename(temporary, path) == 0;
    if (!ok) {
        gk_error_set_errno(err, "%s", path);
        unlink(temporary);
    }
    free(temporary);
    return ok;
}
