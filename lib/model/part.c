/* Feeds the header scan from a file or a stream. */
#include "format/scan.h"
#include "model/opened.h"

#include <sys/stat.h>

enum { STEP = 16 << 10 };

/* Reading ahead is only a way to save round trips, so it makes none while the cache holds what is needed. */
static uint64_t end_of_read(gk_file *file, const gk_scan *scan, uint64_t from) {
    uint64_t least = GK_MIN(gk_round_up(scan->need + scan->skipped, STEP), scan->file_size);
    uint64_t end = GK_MIN(gk_round_up(scan->want + scan->skipped, STEP), scan->file_size);
    if (gk_file_missing(file, from, least - from) == 0)
        while (end > least && gk_file_missing(file, from, end - from) > 0)
            end = least + (end - least) / STEP / 2 * STEP;
    return end;
}

static bool read_more(gk_file *file, gk_scan *scan, gk_buf *held, gk_error *err) {
    uint64_t from = scan->keep + scan->skipped, length = end_of_read(file, scan, from) - from, got = 0;
    held->capacity = scan->keep + length + 1;
    held->data = gk_realloc(held->data, held->capacity, 1);
    if (length > 0 && !gk_file_read_some(file, from, length, held->data + scan->keep, &got, err))
        return false;
    held->size = scan->keep + got;
    if (got < length) /* the end of a compressed file, whose size was not known */
        scan->file_size = from + got;
    return true;
}

static bool scan_on(gk_file *file, gk_scan *scan, gk_buf *held, gk_error *err) {
    gk_scan_status status;
    while ((status = gk_scan_step(scan, (const uint8_t *)held->data, held->size, err)) == GK_SCAN_MORE)
        if (!read_more(file, scan, held, err))
            return false;
    return status == GK_SCAN_DONE;
}

bool gk_part_begin(gk_part *part, gk_buf *held, uint64_t bytes, gk_error *err) {
    gk_scan first = {.file_size = gk_file_size(part->file), .need = 1, .want = bytes};
    bool read = gk_file_map(part->file) || read_more(part->file, &first, held, err);
    part->size = first.file_size;
    return read;
}

bool gk_part_finish(gk_part *part, gk_buf *held, const gk_header *sibling, gk_error *err) {
    const uint8_t *mapped = gk_file_map(part->file);
    gk_scan scan = {.file_size = part->size, .sibling = mapped ? NULL : sibling};
    size_t begun = held->size;
    bool read =
        mapped ? gk_scan_step(&scan, mapped, part->size, err) == GK_SCAN_DONE : scan_on(part->file, &scan, held, err);
    if (!read && scan.skipped && (err->code == GK_MALFORMED || err->code == GK_LIMIT)) {
        gk_scan_reset(&scan);
        held->size = 0;
        read = gk_part_begin(part, held, begun, err) && scan_on(part->file, &scan, held, err);
    }
    if (!read)
        gk_scan_reset(&scan);
    part->header = scan.header;
    part->size = scan.file_size;
    return read;
}

/* The size of a stream of which `taken` bytes have been read, if the system knows it or `to_end` lets it be counted. */
static uint64_t stream_size(FILE *stream, uint64_t taken, bool to_end) {
    struct stat status;
    off_t at = ftello(stream);
    if (at >= 0 && fstat(fileno(stream), &status) == 0 && S_ISREG(status.st_mode) && status.st_size >= at)
        return taken + (status.st_size - at);
    if (!to_end)
        return GK_SIZE_UNKNOWN;
    char *spare = gk_alloc(1, GK_MIB);
    for (size_t got; (got = fread(spare, 1, GK_MIB, stream)) > 0;)
        taken += got;
    free(spare);
    return taken;
}

bool gk_part_read_stream(gk_part *part, gk_buf *held, FILE *stream, bool to_end, gk_error *err) {
    gk_scan scan = {.file_size = stream_size(stream, held->size, false)};
    gk_scan_status status;
    /* A stream has no round trips to save, so it is read only as far as is certain to be needed. */
    while ((status = gk_scan_step(&scan, (const uint8_t *)held->data, held->size, err)) == GK_SCAN_MORE) {
        size_t have = held->size, more = GK_MAX(scan.need - have, STEP);
        held->data = gk_grow(held->data, &held->capacity, have + more, 1);
        held->size += fread(held->data + have, 1, more, stream);
        if (held->size < have + more)
            scan.file_size = held->size;
    }
    part->header = scan.header;
    part->size = status == GK_SCAN_DONE ? stream_size(stream, held->size, to_end) : 0;
    return ferror(stream) ? gk_fail_errno(err, "cannot be read") : status == GK_SCAN_DONE;
}
