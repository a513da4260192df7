#include "../support/check.h"

#include "base/alloc.h"
#include "base/map.h"
#include "base/pool.h"
#include "base/size.h"
#include "base/terminal.h"

#include <unistd.h>

static void sizes_are_read_or_refused(void) {
    const char *same[] = {"24G", "24GB", "24GiB", "24576M", "24 gb", " 24g ", "24.0G", "25769803776B"};
    const char *refused[] = {"24",  "7,5G",  "",      "G",    "-1G",       "1e3M",
                             "24X", "24GBs", "0x10M", "nanG", "99999999P", "1..2G"};
    gk_error err;
    uint64_t bytes;
    for (size_t i = 0; i < GK_COUNT(same); i++)
        CHECK(gk_parse_size(same[i], &bytes, &err) && bytes == 24 * GK_GIB, "%s", same[i]);
    for (size_t i = 0; i < GK_COUNT(refused); i++)
        CHECK(!gk_parse_size(refused[i], &bytes, &err) && err.code == GK_USAGE, "%s", refused[i]);
    CHECK(gk_parse_size("7.5G", &bytes, &err) && bytes == 7680 * GK_MIB);
    int64_t count;
    CHECK(gk_parse_count("32K", &count, &err) && count == 32768);
    CHECK(!gk_parse_count("32,768", &count, &err) && !gk_parse_count("1.5k", &count, &err));
    CHECK(!gk_parse_count("9223372036854775807k", &count, &err));
    CHECK(strcmp(gk_size_label(GK_GIB - 1).text, "1.00 GiB") == 0 && strcmp(gk_size_label(999).text, "999 B") == 0);
    CHECK(strcmp(gk_duration_label(199.6).text, "3 min 20 s") == 0);
}

static void outside_text_is_made_harmless(void) {
    gk_buf buf = {0};
    gk_buf_escaped(&buf, gk_str_of("é\t\n\x1b[2J\xc2\x9b\xff"));
    CHECK(strcmp(buf.data, "é\\t\\n\\x1b[2J\\xc2\\x9b\\xff") == 0, "%s", buf.data);
    buf.size = 0;
    gk_buf_utf8(&buf, gk_str_of("a\xffé\xe2\x82"));
    CHECK(strcmp(buf.data, "a\ufffdé\ufffd\ufffd") == 0);
    CHECK(gk_utf8_whole(gk_str_of("a\xf0\x9f\x98")) == 1 && gk_utf8_whole(gk_str_of("a€")) == 4);
    CHECK(gk_display_width(gk_str_of("\x1b[1m日本\x1b[0mx")) == 5);
    gk_buf_free(&buf);
}

static void the_map_keeps_what_it_is_given(void) {
    gk_arena arena = {0};
    gk_map map = {0};
    uint32_t value = 0;
    for (uint32_t i = 0; i < 5000; i++)
        CHECK(gk_map_add(&map, gk_str_of(gk_arena_format(&arena, "key %u", i)), i));
    for (uint32_t i = 0; i < 6000; i++)
        CHECK(gk_map_get(&map, gk_str_of(gk_arena_format(&arena, "key %u", i)), &value) == (i < 5000) &&
              value == GK_MIN(i, 4999));
    CHECK(!gk_map_add(&map, gk_str_of("key 7"), 0) && map.count == 5000);
    gk_map_free(&map);
    gk_arena_free(&arena);
}

static void count_run(void *job, size_t index, int thread) {
    (void)thread;
    ((int *)job)[index]++;
}

static void the_pool_runs_each_task_once(void) {
    gk_pool *pool = gk_pool_new(4);
    for (size_t round = 0; round < 3000; round++) {
        int runs[40] = {0};
        size_t count = round % GK_COUNT(runs), right = 0;
        if (round % 500 == 0)
            usleep(5000); /* the workers fall asleep */
        gk_pool_run(pool, count, count_run, runs);
        for (size_t i = 0; i < GK_COUNT(runs); i++)
            right += runs[i] == (i < count);
        CHECK(right == GK_COUNT(runs));
    }
    gk_pool_free(pool);
}

int main(void) {
    sizes_are_read_or_refused();
    outside_text_is_made_harmless();
    the_map_keeps_what_it_is_given();
    the_pool_runs_each_task_once();
    return check_status();
}
