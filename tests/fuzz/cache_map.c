/* The input damages a cached file and its map. A read must then give the right bytes or miss, and eviction must end. */
#include "base/os_file.h"
#include "base/random.h"
#include "cache/blob_state.h"

#include <assert.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

enum { BLOCKS = 5, FILE_SIZE = BLOCKS * GK_BLOCK - 1000 };

static uint8_t content[FILE_SIZE];
static char *root;

static void remove_cache(void) {
    gk_remove_tree(root);
}

static void set_up(void) {
    root = gk_format("%s/ggufkit-fuzz-XXXXXX", getenv("TMPDIR") ?: "/tmp");
    if (!mkdtemp(root))
        abort();
    atexit(remove_cache);
    uint64_t seed = 1;
    for (size_t i = 0; i < FILE_SIZE; i++)
        content[i] = (uint8_t)gk_random(&seed);
}

/* One step: an action, a place of two bytes, and eight bytes to put there. */
enum { STEP = 11 };

static void damage(const gk_blob *blob, const uint8_t *step) {
    uint64_t place = step[1] | step[2] << 8, checksum = gk_checksum_offset(FILE_SIZE, place % (BLOCKS + 1)), moved = 0;
    const uint8_t *bytes = step + 3;
    switch (step[0] % 5) {
    case 0: gk_write_at(blob->map, bytes, 8, gk_heat_offset(place % 2)); break;
    case 1: gk_write_at(blob->map, bytes, 8, checksum); break;
    case 2:
        gk_read_at(blob->map, &moved, 8, gk_checksum_offset(FILE_SIZE, bytes[0] % BLOCKS));
        gk_write_at(blob->map, &moved, 8, checksum);
        break;
    case 3: gk_write_at(blob->data, bytes, 8, place); break;
    default:
        if (ftruncate(blob->map, (off_t)(checksum + bytes[0] % 8)) != 0)
            abort();
    }
}

static void check_reads(gk_blob *blob) {
    static uint8_t copy[FILE_SIZE];
    for (uint64_t offset = 0; offset < FILE_SIZE; offset += GK_BLOCK - 7) {
        uint64_t length = GK_MIN(GK_BLOCK + 100, FILE_SIZE - offset);
        if (gk_blob_read(blob, offset, length, copy, -1))
            assert(memcmp(copy, content + offset, length) == 0);
    }
    assert(gk_blob_missing(blob, 0, FILE_SIZE) <= FILE_SIZE);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (!root)
        set_up();
    gk_error err;
    gk_cache *cache = gk_cache_open_at(root);
    gk_key key = gk_key_of_text(gk_str_of("fuzz"));
    gk_blob *blob = gk_blob_open(cache, &key, FILE_SIZE, &err);
    if (!blob || !gk_blob_write(blob, 0, FILE_SIZE, content, &err))
        abort();
    for (size_t at = 0; at + STEP <= size; at += STEP)
        damage(blob, data + at);
    check_reads(blob);
    if (size % 2)
        gk_blob_warm(blob, 0, FILE_SIZE);
    gk_cache_shrink(cache, 0);
    check_reads(blob);
    gk_blob_discard(blob);
    gk_blob_close(blob);
    gk_cache_close(cache);
    return 0;
}
