/* A blob's blocks and its map. Nothing of the map is held in memory, so every process sees the same one. */
#include "cache/blob_state.h"

#include "base/os_file.h"

#include <math.h>
#include <sys/uio.h>
#include <time.h>
#include <xxhash.h>

enum { STEP_BLOCKS = 256, STEP_BYTES = STEP_BLOCKS * GK_BLOCK, PAGE = 4096 };

/* A use counts half as much after this many seconds. */
#define HALF_LIFE 600.0

static uint64_t block_length(const gk_blob *blob, uint64_t block) {
    return GK_MIN(GK_BLOCK, blob->size - block * GK_BLOCK);
}

/* Never 0, which marks a block as missing. */
static uint64_t checksum(const gk_blob *blob, uint64_t block, const void *data) {
    return (XXH3_64bits(data, block_length(blob, block)) + 2 * block) | 1;
}

/* What cannot be read is missing. */
static void load(const gk_blob *blob, void *into, size_t bytes, uint64_t offset) {
    int64_t got = blob->map < 0 || blob->distrusted ? 0 : gk_read_at(blob->map, into, bytes, offset);
    got = GK_MAX(got, 0);
    memset((char *)into + got, 0, bytes - (size_t)got);
}

static void load_sums(const gk_blob *blob, uint64_t first, size_t count, uint64_t *sums) {
    load(blob, sums, count * sizeof *sums, gk_checksum_offset(blob->size, first));
}

static bool store_sums(const gk_blob *blob, uint64_t first, size_t count, const uint64_t *sums) {
    return gk_write_at(blob->map, sums, count * sizeof *sums, gk_checksum_offset(blob->size, first));
}

uint64_t gk_blob_run(gk_blob *blob, uint64_t offset, uint64_t end, bool *present) {
    uint64_t sums[512], first = offset / GK_BLOCK, limit = gk_div_up(end, GK_BLOCK);
    *present = false;
    for (uint64_t block = first; block < limit; block += GK_COUNT(sums)) {
        size_t count = GK_MIN(limit - block, GK_COUNT(sums));
        load_sums(blob, block, count, sums);
        if (block == first)
            *present = sums[0] != 0;
        for (size_t i = 0; i < count; i++)
            if ((sums[i] != 0) != *present)
                return (block + i) * GK_BLOCK;
    }
    return end;
}

uint64_t gk_blob_missing(gk_blob *blob, uint64_t offset, uint64_t end) {
    uint64_t missing = 0;
    while (offset < end) {
        bool present;
        uint64_t stop = gk_blob_run(blob, offset, end, &present);
        missing += present ? 0 : stop - offset;
        offset = stop;
    }
    return missing;
}

/* A heat is the time of the one use that would count as much as all the uses so far. */
static double add_use(double heat, double now) {
    return fmax(heat, now) + HALF_LIFE * log2(1 + exp2(-fabs(heat - now) / HALF_LIFE));
}

static bool raise_heat(gk_blob *blob, uint64_t offset, uint64_t end, double (*combine)(double heat, double now)) {
    struct timespec clock;
    clock_gettime(CLOCK_REALTIME, &clock);
    double heats[512], now = (double)clock.tv_sec + (double)clock.tv_nsec / 1e9;
    for (uint64_t span = offset / GK_SPAN, limit = gk_div_up(end, GK_SPAN); span < limit; span += GK_COUNT(heats)) {
        size_t count = GK_MIN(limit - span, GK_COUNT(heats));
        load(blob, heats, count * sizeof *heats, gk_heat_offset(span));
        for (size_t i = 0; i < count; i++)
            heats[i] = combine(isfinite(heats[i]) ? heats[i] : 0, now);
        if (!gk_write_at(blob->map, heats, count * sizeof *heats, gk_heat_offset(span)))
            return false;
    }
    return true;
}

void gk_blob_warm(gk_blob *blob, uint64_t offset, uint64_t end) {
    if (!blob->whole && blob->unwritable.code == GK_OK)
        raise_heat(blob, offset, end, add_use);
}

static void forget_block(gk_blob *blob, uint64_t block) {
    if (!blob->whole && !store_sums(blob, block, 1, &(uint64_t){0}))
        blob->distrusted = true;
}

/* The blocks that a range touches. Those that it covers land in place, and the others in `edges`. */
typedef struct {
    _Alignas(PAGE) uint8_t edges[2][GK_BLOCK];
    uint64_t offset, end, first;
    size_t count;
    uint8_t *into;
} landing;

static uint8_t *place_of(landing *range, size_t i) {
    uint64_t start = (range->first + i) * GK_BLOCK;
    if (start < range->offset)
        return range->edges[0];
    return start + GK_BLOCK > range->end ? range->edges[1] : range->into + (start - range->offset);
}

static bool read_blocks(const gk_blob *blob, landing *range, int fd) {
    struct iovec parts[3];
    int count = 0;
    for (size_t i = 0; i < range->count; i++) {
        uint8_t *place = place_of(range, i);
        if (count > 0 && (uint8_t *)parts[count - 1].iov_base + parts[count - 1].iov_len == place)
            parts[count - 1].iov_len += GK_BLOCK;
        else
            parts[count++] = (struct iovec){place, GK_BLOCK};
    }
    uint64_t start = range->first * GK_BLOCK;
    return preadv(fd, parts, count, (off_t)start) == (ssize_t)GK_MIN(range->count * GK_BLOCK, blob->size - start);
}

static void copy_edge(landing *range, size_t i) {
    const uint8_t *place = place_of(range, i);
    if (place != range->edges[0] && place != range->edges[1])
        return;
    uint64_t start = (range->first + i) * GK_BLOCK, from = GK_MAX(start, range->offset);
    memcpy(range->into + (from - range->offset), place + (from - start), GK_MIN(start + GK_BLOCK, range->end) - from);
}

static bool read_step(gk_blob *blob, uint64_t offset, uint64_t end, uint8_t *into, int direct_fd) {
    landing range;
    range.offset = offset;
    range.end = end;
    range.into = into;
    range.first = offset / GK_BLOCK;
    range.count = gk_div_up(end, GK_BLOCK) - range.first;
    uint64_t sums[STEP_BLOCKS];
    load_sums(blob, range.first, range.count, sums);
    bool read = (direct_fd >= 0 && read_blocks(blob, &range, direct_fd)) || read_blocks(blob, &range, blob->data);
    bool good = true;
    for (size_t i = 0; i < range.count; i++) {
        if (read && sums[i] == checksum(blob, range.first + i, place_of(&range, i))) {
            copy_edge(&range, i);
            continue;
        }
        good = false;
        if (sums[i] != 0)
            forget_block(blob, range.first + i);
    }
    return good;
}

bool gk_blob_read(gk_blob *blob, uint64_t offset, uint64_t length, void *into, int direct_fd) {
    bool good = true;
    for (uint64_t at = offset, end = offset + length, stop; at < end; at = stop) {
        stop = GK_MIN(end, at / GK_BLOCK * GK_BLOCK + STEP_BYTES);
        good &= read_step(blob, at, stop, (uint8_t *)into + (at - offset), direct_fd);
    }
    return good;
}

bool gk_blob_check(gk_blob *blob, uint64_t offset, uint64_t end) {
    uint8_t *buffer = gk_alloc(GK_SPAN, 1);
    bool good = true;
    for (uint64_t at = offset; at < end; at += GK_SPAN)
        good &= gk_blob_read(blob, at, GK_MIN(end - at, GK_SPAN), buffer, -1);
    free(buffer);
    return good;
}

/* The heat goes first, so that eviction knows of every byte; the checksums last, so that readers find the bytes. */
static bool write_step(gk_blob *blob, uint64_t offset, uint64_t end, const uint8_t *data, gk_error *err) {
    if (!gk_cache_take(blob->cache, end - offset, err) && !blob->kept)
        return false;
    uint64_t sums[STEP_BLOCKS], first = offset / GK_BLOCK;
    size_t count = gk_div_up(end - offset, GK_BLOCK);
    for (size_t i = 0; i < count; i++)
        sums[i] = checksum(blob, first + i, data + i * GK_BLOCK);
    return (raise_heat(blob, offset, end, fmax) && gk_write_at(blob->data, data, end - offset, offset) &&
            store_sums(blob, first, count, sums)) ||
           gk_fail_errno(err, "cannot write in %s", blob->cache->root);
}

bool gk_blob_write(gk_blob *blob, uint64_t offset, uint64_t length, const void *data, gk_error *err) {
    if (!gk_blob_writable(blob, err))
        return false;
    if (blob->distrusted)
        return gk_fail(err, GK_IO, "check the disk", "cannot write in %s", blob->cache->root);
    for (uint64_t at = offset, end = offset + length, stop; at < end; at = stop) {
        /* Blocks that are there stay as they are: another process may have checked and sealed them. */
        bool present;
        stop = gk_blob_run(blob, at, GK_MIN(end, at + STEP_BYTES), &present);
        if (!present && !write_step(blob, at, stop, (const uint8_t *)data + (at - offset), err))
            return false;
    }
    return true;
}

bool gk_blob_salvage(gk_blob *from, gk_blob *to, gk_error *err) {
    uint8_t *buffer = gk_alloc(GK_SPAN, 1);
    bool ok = true;
    for (uint64_t at = 0, stop; ok && at < from->size; at = stop) {
        bool present;
        stop = gk_blob_run(from, at, GK_MIN(from->size, at + GK_SPAN), &present);
        if (!present || gk_blob_missing(to, at, stop) == 0)
            continue;
        if (gk_blob_read(from, at, stop - at, buffer, -1)) {
            ok = gk_blob_write(to, at, stop - at, buffer, err);
            continue;
        }
        for (; ok && at < stop; at += GK_BLOCK) {
            uint64_t length = block_length(from, at / GK_BLOCK);
            ok = !gk_blob_read(from, at, length, buffer, -1) || gk_blob_write(to, at, length, buffer, err);
        }
    }
    free(buffer);
    return ok;
}
