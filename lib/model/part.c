/* Feeds the header scan from a file or a stream, and joins slices. */
#include "format/scan.h"
#include "model/opened.h"

#include <sys/stat.h>

enum { STEP = 16 << 10 };

static void resize(gk_buf *held, size_t size) {
    if (size >= held->capacity) {
        held->capacity = size + 1;
        held->data = gk_realloc(held->data, held->capacity, 1);
    }
    held->size = size;
}

static bool scan_file(gk_file *file, gk_scan *scan, gk_buf *held, uint64_t want, gk_error *err) {
    for (held->size = 0;; want = scan->want) {
        uint64_t have = held->size, from = have + scan->skipped;
        uint64_t end = GK_MIN(gk_round_up(want + scan->skipped, STEP), scan->file_size);
        resize(held, have + end - from);
        if (end > from && !gk_file_read(file, from, end - from, held->data + have, err))
            return false;
        gk_scan_status status = gk_scan_step(scan, (const uint8_t *)held->data, held->size, err);
        if (status != GK_SCAN_MORE)
            return status == GK_SCAN_DONE;
        held->size = scan->keep;
    }
}

bool gk_part_read_file(gk_part *part, gk_buf *held, const gk_header *sibling, uint64_t first_read, gk_error *err) {
    const uint8_t *mapped = gk_file_map(part->file);
    gk_scan scan = {.file_size = part->size = gk_file_size(part->file), .sibling = mapped ? NULL : sibling};
    bool read = mapped ? gk_scan_step(&scan, mapped, part->size, err) == GK_SCAN_DONE
                       : scan_file(part->file, &scan, held, first_read, err);
    if (!read && scan.skipped && (err->code == GK_MALFORMED || err->code == GK_LIMIT)) {
        gk_scan_reset(&scan);
        read = scan_file(part->file, &scan, held, first_read, err);
    }
    if (!read)
        gk_scan_reset(&scan);
    part->header = scan.header;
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

static bool read_slices(void *user, uint64_t offset, uint64_t length, void *into, gk_error *err) {
    const gk_model *model = user;
    for (size_t i = 0; i < model->located.part_count && length > 0; i++) {
        uint64_t size = gk_file_size(model->slices[i]), taken = offset < size ? GK_MIN(length, size - offset) : 0;
        if (taken > 0 && !gk_file_read(model->slices[i], offset, taken, into, err))
            return false;
        offset -= GK_MIN(offset, size);
        length -= taken;
        into = (char *)into + taken;
    }
    return true;
}

gk_file *gk_slices_open(gk_model *model, gk_error *err) {
    const struct gk_located *located = &model->located;
    struct gk_origin *joined = GK_ARENA_NEW(&model->arena, struct gk_origin, 1);
    const char *name = located->parts[0].name;
    *joined =
        (struct gk_origin){.kind = GK_FROM_READER, .name = name, .address = name, .read = read_slices, .user = model};
    model->slices = GK_ARENA_NEW(&model->arena, gk_file *, located->part_count);
    for (size_t i = 0; i < located->part_count; i++) {
        model->slices[i] = gk_file_open(model->store, &located->parts[i], err);
        if (!model->slices[i])
            return NULL;
        joined->size += gk_file_size(model->slices[i]);
    }
    return gk_file_open(model->store, joined, err);
}
