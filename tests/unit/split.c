#include "format/split.h"

#include "../support/check.h"
#include "base/alloc.h"
#include "base/random.h"

static void check_sibling(const char *name, gk_split_kind kind, uint32_t count, uint32_t number, const char *sibling) {
    gk_split split = gk_split_parse(gk_str_of(name));
    char *made = gk_split_name(&split, number);
    CHECK(split.kind == kind && split.count == count && strcmp(made, sibling) == 0, "%s gave %s", name, made);
    free(made);
}

static void known_names(void) {
    check_sibling("a/m-00003-of-00012.gguf", GK_SPLIT_PARTS, 12, 11, "a/m-00011-of-00012.gguf");
    check_sibling("model-00009-of-000163.safetensors", GK_SPLIT_PARTS, 163, 1, "model-00001-of-000163.safetensors");
    check_sibling("model-12-of-61.safetensors.zst", GK_SPLIT_PARTS, 61, 2, "model-2-of-61.safetensors.zst");
    check_sibling("m.gguf.part2of3", GK_SPLIT_SLICES, 3, 1, "m.gguf.part1of3");
    check_sibling("m.gguf.part01of11", GK_SPLIT_SLICES, 11, 2, "m.gguf.part02of11");
    check_sibling("m.gguf-split-b", GK_SPLIT_LETTERS, 0, 3, "m.gguf-split-c");
    static const char *const whole[] = {
        "",          "m.gguf", "m-1-of-2/m.gguf", "best-1-of-8-Q4_0.gguf", "m-3-of-2.gguf", "m-1-of-99999999999.gguf",
        "m-split-ab"};
    for (size_t i = 0; i < GK_COUNT(whole); i++)
        check_sibling(whole[i], GK_SPLIT_NONE, 1, 1, whole[i]);
}

static void a_name_is_its_own_sibling(void) {
    static const char *const pieces[] = {"m", "-", "-of-", "of", ".part", "-split-", "a", "0", "1", "12", ".gguf", "/"};
    uint64_t state = 1;
    for (int round = 0; round < 50000; round++) {
        gk_buf name = {0};
        for (int i = 0; i < 6; i++)
            gk_buf_text(&name, pieces[gk_random(&state) % GK_COUNT(pieces)]);
        gk_split split = gk_split_parse(gk_buf_view(&name));
        check_sibling(name.data, split.kind, split.count, split.number, name.data);
        gk_buf_free(&name);
    }
}

int main(void) {
    known_names();
    a_name_is_its_own_sibling();
    return check_status();
}
