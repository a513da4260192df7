/* Drives the store by a script on standard input, and compares every byte that it reads with a local copy.
 *
 *   store_script [--no-disk] [--connections N] [--profile NAME] REFERENCE [COPY]
 *
 * A line is a command and its numbers; `run_command` has them all. Some print a line. */
#undef _FORTIFY_SOURCE
#include "../support/io_faults.h"

#include "base/each.h"
#include "base/options.h"
#include "base/os.h"
#include "base/random.h"
#include "store/fetch.h"

#include <inttypes.h>
#include <sys/mman.h>

enum { MAX_READS = 1 << 16, MAX_EXTENTS = 8, MAX_NUMBERS = 4 + 2 * MAX_EXTENTS, PAGE = GK_DIRECT_ALIGNMENT };

typedef struct {
    gk_read *read;
    gk_extent extents[MAX_EXTENTS];
    void *memory[MAX_EXTENTS];
    size_t count;
    atomic_int ended; /* its place among the reads that have, from 1 */
} slot;

static gk_store *store;
static struct gk_reference reference;
static gk_file *file;
static const uint8_t *truth;
static slot slots[MAX_READS];
static atomic_int reads_ended;
static gk_error error;

static void require(bool ok, const gk_error *err) {
    fflush(stdout);
    if (!ok)
        _exit(gk_report("store_script", err));
}

static void compare(const void *bytes, uint64_t offset, uint64_t length) {
    if (truth && memcmp(bytes, truth + offset, length) != 0) {
        fprintf(stderr, "wrong bytes at %" PRIu64 "\n", offset);
        _exit(99);
    }
}

static void note_end(void *user) {
    ((slot *)user)->ended = ++reads_ended;
}

/* Each extent has just the memory that it may write, so that a sanitizer sees any more. */
static void start(slot *one, gk_priority priority, bool direct, const uint64_t *ranges, size_t count) {
    one->count = count;
    one->ended = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t offset = ranges[2 * i], length = ranges[2 * i + 1], lead = direct ? offset % PAGE : 0;
        one->memory[i] =
            direct ? aligned_alloc(PAGE, gk_round_up(lead + length + !length, PAGE)) : malloc(length + !length);
        one->extents[i] = (gk_extent){file, offset, length, (char *)one->memory[i] + lead};
    }
    one->read = gk_read_start(store, &(gk_read_request){one->extents, count, priority, direct, note_end, one});
}

static void release(slot *one) {
    for (size_t i = 0; i < one->count; i++)
        free(one->memory[i]);
}

static void finish(slot *one) {
    gk_error err;
    require(gk_read_finish(one->read, &err), &err);
    require(one->ended || gk_fail(&err, GK_IO, NULL, "a read ended without its callback"), &err);
    for (size_t i = 0; i < one->count; i++)
        compare(one->extents[i].into, one->extents[i].offset, one->extents[i].length);
    release(one);
}

static uint64_t cancel(slot *one) {
    uint64_t fetched = gk_read_cancel(one->read);
    release(one);
    return fetched;
}

/* Starts, promotes, cancels and finishes at random. `user` is the seed, the rounds and the size to stay within. */
static void stress(void *user, size_t thread) {
    enum { AT_ONCE = 16 };
    const uint64_t *numbers = user;
    uint64_t dice = numbers[0] + 1000 * thread, size = numbers[2];
    slot *own = slots + thread * AT_ONCE;
    for (uint64_t round = 0; round < numbers[1] + AT_ONCE; round++) {
        slot *one = own + round % AT_ONCE;
        if (round >= AT_ONCE && gk_random(&dice) % 3 == 0)
            cancel(one);
        else if (round >= AT_ONCE)
            finish(one);
        if (round >= numbers[1])
            continue;
        uint64_t ranges[6];
        for (size_t i = 0; i < GK_COUNT(ranges); i += 2) {
            ranges[i] = gk_random(&dice) % size;
            uint64_t length = gk_random(&dice) % ((uint64_t)16 << gk_random(&dice) % 16);
            ranges[i + 1] = GK_MIN(length, size - ranges[i]);
        }
        uint64_t choice = gk_random(&dice);
        start(one, (gk_priority)(choice % 3), choice & 256, ranges, 1 + (choice >> 16) % 3);
        if (choice & 512)
            gk_read_promote(one->read, GK_SOON);
    }
}

static void open_part(size_t index) {
    struct gk_located located;
    gk_file_close(file);
    require(gk_store_locate(store, &reference, &located, &error), &error);
    require((file = gk_part_open(store, &located, index, &error)) != NULL, &error);
    gk_located_free(&located);
}

static void read_head(uint64_t offset, uint64_t length) {
    uint64_t got;
    void *bytes = gk_alloc(length, 1);
    require(gk_file_read_some(file, offset, length, bytes, &got, &error), &error);
    compare(bytes, offset, got);
    printf("%" PRIu64 "\n", got);
    free(bytes);
}

static void fetch(const char *folder) {
    gk_fetched fetched;
    bool ok = gk_fetch_whole(store, &reference, &(gk_fetch_options){.folder = folder}, &fetched, &error);
    puts(ok ? fetched.path : "failed");
    free(fetched.path);
}

static void arm_fault(fault_kind kind, long call) {
    fault = FAULT_NONE;
    printf("%ld\n", atomic_exchange(&fault_calls, 0));
    fault_at = call;
    fault = kind;
}

static void print_stats(void) {
    gk_store_stats stats = gk_store_measure(store);
    printf("{\"fetched\": %" PRIu64 ", \"disk\": %" PRIu64 ", \"queued\": %" PRIu64 ", \"requests\": %" PRIu64
           ", \"rate\": %.0f, \"now\": %.6f}\n",
           stats.fetched_bytes, stats.disk_bytes, stats.queued_bytes, stats.requests, stats.link_rate, gk_now());
}

static void run_command(gk_str name, uint64_t *n, size_t count) {
    slot *one = &slots[n[0] % MAX_READS];
    if (gk_str_is(name, "open")) /* PART */
        open_part(n[0]);
    else if (gk_str_is(name, "start")) /* ID PRIORITY DIRECT [OFFSET LENGTH]... */
        start(one, (gk_priority)n[1], n[2], n + 3, (count - 3) / 2);
    else if (gk_str_is(name, "finish"))
        finish(one);
    else if (gk_str_is(name, "cancel"))
        printf("%" PRIu64 "\n", cancel(one));
    else if (gk_str_is(name, "promote"))
        gk_read_promote(one->read, (gk_priority)n[1]);
    else if (gk_str_is(name, "place"))
        printf("%d\n", one->ended);
    else if (gk_str_is(name, "await")) /* until this many reads have ended, without promoting any */
        while (reads_ended < (int)n[0])
            usleep(1000);
    else if (gk_str_is(name, "hold"))
        gk_store_hold(store);
    else if (gk_str_is(name, "resume"))
        gk_store_resume(store);
    else if (gk_str_is(name, "sleep")) /* MILLISECONDS */
        usleep(1000 * n[0]);
    else if (gk_str_is(name, "stress")) /* SEED ROUNDS SIZE THREADS */
        gk_each(n[3], n[3], stress, NULL, n);
    else if (gk_str_is(name, "head"))
        read_head(n[0], n[1]);
    else if (gk_str_is(name, "size"))
        printf("%" PRIu64 "\n", gk_file_size(file));
    else if (gk_str_is(name, "mapped"))
        printf("%d\n", gk_file_map(file) != NULL);
    else if (gk_str_is(name, "missing"))
        printf("%" PRIu64 "\n", gk_file_missing(file, n[0], n[1]));
    else if (gk_str_is(name, "use"))
        gk_file_add_uses(file, n[0], n[1], (uint32_t)n[2]);
    else if (gk_str_is(name, "uses"))
        printf("%" PRIu32 "\n", gk_file_uses(file, n[0], n[1]));
    else if (gk_str_is(name, "stats"))
        print_stats();
    else if (gk_str_is(name, "fault")) /* KIND CALL; prints how many calls the last one saw */
        arm_fault((fault_kind)n[0], (long)n[1]);
    else if (gk_str_is(name, "fetch")) /* 1 fetches into the folder "out" */
        fetch(n[0] ? "out" : NULL);
    else
        require(gk_fail(&error, GK_USAGE, NULL, "no command %.*s", GK_STR_ARG(name)), &error);
}

static void map_truth(const char *path) {
    struct stat status;
    int fd = open(path, O_RDONLY);
    require((fd >= 0 && fstat(fd, &status) == 0) || gk_fail_errno(&error, "%s", path), &error);
    truth = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_SHARED, fd, 0);
    close(fd);
}

int main(int argc, char **argv) {
    static gk_words operands;
    int64_t connections = 0;
    gk_store_options settings = {.notice = gk_print_notice, .user = "notice"};
    const gk_option options[] = {
        {"--no-disk", .help = "", .target = &settings.no_disk},
        {"--connections", "N", "", GK_OPTION_COUNT, &connections, .min = 1, .max = 64},
        {"--profile", "NAME", "", GK_OPTION_TEXT, .target = &settings.profile},
    };
    gk_parse_command(&(gk_command){"store_script", "", "REFERENCE [COPY]", options, GK_COUNT(options)}, argc, argv,
                     &operands);
    settings.connections = (int)connections;
    require((store = gk_store_open(&settings, &error)) && gk_reference_parse(&reference, operands.items[0], &error),
            &error);
    if (operands.count > 1)
        map_truth(operands.items[1]);
    for (char line[1024]; fgets(line, sizeof line, stdin); fflush(stdout)) {
        gk_str name = {line, strcspn(line, " \n")};
        uint64_t numbers[MAX_NUMBERS] = {0};
        size_t count = 0;
        for (char *at = line + name.size; *at == ' ' && count < MAX_NUMBERS;)
            numbers[count++] = strtoull(at, &at, 10);
        run_command(name, numbers, count);
    }
    gk_file_close(file);
    gk_store_close(store);
    gk_reference_free(&reference);
    return 0;
}
