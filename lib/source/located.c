/* A located model as a value: copied, saved and read back. */
#include "base/json.h"
#include "source/address.h"
#include "source/listing.h"

static const char *const kind_names[] = {[GK_FROM_FILE] = "file", [GK_FROM_READER] = "reader", [GK_FROM_URL] = "url",
                                         [GK_FROM_HUB] = "hub",   [GK_FROM_OLLAMA] = "ollama", [GK_FROM_S3] = "s3"};

uint64_t gk_located_bytes(const struct gk_located *located) {
    uint64_t bytes = 0;
    for (size_t i = 0; i < located->part_count; i++)
        if (__builtin_add_overflow(bytes, located->parts[i].size, &bytes))
            return UINT64_MAX;
    return bytes;
}

const struct gk_origin *gk_located_side(const struct gk_located *located, const char *name) {
    bool index = strcmp(name, GK_INDEX_SUFFIX) == 0;
    for (size_t i = 0; i < located->side_count; i++) {
        gk_str own = gk_str_of(located->sides[i].name);
        if (index ? gk_str_ends(own, name) : gk_str_is(own, name))
            return &located->sides[i];
    }
    return NULL;
}

void gk_located_derive_revision(struct gk_located *located) {
    gk_buf text = {0};
    bool identified = true;
    for (size_t i = 0; i < located->part_count + located->side_count; i++) {
        const struct gk_origin *origin =
            i < located->part_count ? &located->parts[i] : &located->sides[i - located->part_count];
        identified &= *origin->identity != 0;
        gk_buf_printf(&text, "%s %s\n", origin->identity, origin->name);
    }
    char digest[GK_SHA256_TEXT] = "";
    if (identified)
        gk_sha256_text(gk_buf_view(&text), digest);
    located->revision = gk_arena_format(&located->arena, "%.40s", digest);
    gk_buf_free(&text);
}

static const char *copy_text(gk_arena *arena, const char *text) {
    return text ? gk_arena_text(arena, text, strlen(text)) : NULL;
}

struct gk_origin gk_origin_copy(gk_arena *arena, const struct gk_origin *origin) {
    struct gk_origin copy = *origin;
    copy.name = copy_text(arena, origin->name);
    copy.address = copy_text(arena, origin->address);
    copy.validator = copy_text(arena, origin->validator);
    return copy;
}

static struct gk_origin *copy_origins(gk_arena *arena, const struct gk_origin *origins, size_t count) {
    struct gk_origin *copies = count ? GK_ARENA_NEW(arena, struct gk_origin, count) : NULL;
    for (size_t i = 0; i < count; i++)
        copies[i] = gk_origin_copy(arena, &origins[i]);
    return copies;
}

void gk_located_copy(struct gk_located *to, const struct gk_located *from) {
    *to = *from;
    to->arena = (gk_arena){0};
    to->reference = copy_text(&to->arena, from->reference);
    to->revision = copy_text(&to->arena, from->revision);
    to->problem = copy_text(&to->arena, from->problem);
    to->parts = copy_origins(&to->arena, from->parts, from->part_count);
    to->sides = copy_origins(&to->arena, from->sides, from->side_count);
    to->projector = copy_origins(&to->arena, from->projector, from->projector != NULL);
}

static void put_text(json_t *object, const char *key, const char *text) {
    if (text && *text)
        json_object_set_new(object, key, gk_json_text(gk_str_of(text)));
}

static json_t *origins_to_json(const struct gk_origin *origins, size_t count) {
    json_t *array = json_array();
    gk_arena arena = {0};
    for (const struct gk_origin *origin = origins; count--; origin++) {
        json_t *object = json_pack("{s:s,s:I}", "kind", kind_names[origin->kind], "size", (json_int_t)origin->size);
        bool url = origin->kind == GK_FROM_URL || origin->kind == GK_FROM_OLLAMA;
        put_text(object, "name", origin->name);
        put_text(object, "address", url ? gk_url_public(&arena, origin->address) : origin->address);
        put_text(object, "sha256", origin->sha256);
        put_text(object, "validator", origin->validator);
        put_text(object, "identity", origin->identity);
        json_array_append_new(array, object);
    }
    gk_arena_free(&arena);
    return array;
}

json_t *gk_located_to_json(const struct gk_located *located) {
    json_t *json =
        json_pack("{s:s,s:b,s:o,s:o,s:o}", "format", located->format == GK_LOCATED_CHECKPOINT ? "checkpoint" : "gguf",
                  "sliced", located->sliced, "parts", origins_to_json(located->parts, located->part_count), "sides",
                  origins_to_json(located->sides, located->side_count), "projectors",
                  origins_to_json(located->projector, located->projector != NULL));
    put_text(json, "reference", located->reference);
    put_text(json, "revision", located->revision);
    put_text(json, "problem", located->problem);
    return json;
}

static const char *text_at(gk_arena *arena, const json_t *object, const char *key) {
    return copy_text(arena, json_string_value(json_object_get(object, key)));
}

/* A cache may be shared, so what is read back is checked as what comes from a server is. */
static bool origin_from_json(gk_arena *arena, const json_t *object, struct gk_origin *origin) {
    const char *kind = text_at(arena, object, "kind") ?: "";
    const char *sha256 = text_at(arena, object, "sha256"), *identity = text_at(arena, object, "identity");
    const json_t *size = json_object_get(object, "size");
    origin->kind = GK_FROM_READER;
    for (size_t i = 0; i < GK_COUNT(kind_names); i++)
        if (strcmp(kind, kind_names[i]) == 0)
            origin->kind = (gk_origin_kind)i;
    origin->name = text_at(arena, object, "name");
    origin->address = text_at(arena, object, "address");
    origin->validator = text_at(arena, object, "validator");
    origin->size = (uint64_t)json_integer_value(size);
    return origin->kind != GK_FROM_READER && origin->address && origin->name && gk_path_is_safe(origin->name) &&
           !strchr(origin->name, '/') && json_is_integer(size) && json_integer_value(size) >= 0 &&
           (!origin->validator || !strpbrk(origin->validator, "\r\n")) &&
           (!sha256 || gk_hex_parse(sha256, 64, origin->sha256)) &&
           (!identity || gk_hex_parse(identity, 64, origin->identity));
}

static bool origins_from_json(gk_arena *arena, const json_t *array, struct gk_origin **origins, size_t *count) {
    *count = json_array_size(array);
    *origins = *count ? GK_ARENA_NEW(arena, struct gk_origin, *count) : NULL;
    bool good = json_is_array(array);
    for (size_t i = 0; i < *count && good; i++)
        good = origin_from_json(arena, json_array_get(array, i), &(*origins)[i]);
    return good;
}

bool gk_located_from_json(const json_t *json, struct gk_located *located, gk_error *err) {
    *located = (struct gk_located){.sliced = json_is_true(json_object_get(json, "sliced"))};
    gk_arena *arena = &located->arena;
    bool checkpoint = gk_str_is(gk_json_str(json_object_get(json, "format")), "checkpoint");
    located->format = checkpoint ? GK_LOCATED_CHECKPOINT : GK_LOCATED_GGUF;
    located->reference = text_at(arena, json, "reference");
    located->revision = text_at(arena, json, "revision") ?: "";
    located->problem = text_at(arena, json, "problem");
    size_t projectors;
    if (located->reference && strspn(located->revision, "0123456789abcdef") == strlen(located->revision) &&
        origins_from_json(arena, json_object_get(json, "parts"), &located->parts, &located->part_count) &&
        origins_from_json(arena, json_object_get(json, "sides"), &located->sides, &located->side_count) &&
        origins_from_json(arena, json_object_get(json, "projectors"), &located->projector, &projectors) &&
        located->part_count > 0)
        return true;
    gk_located_free(located);
    return gk_fail(err, GK_MALFORMED, "run it again with the network", "the saved list of a model's files is damaged");
}

void gk_located_free(struct gk_located *located) {
    gk_arena_free(&located->arena);
    *located = (struct gk_located){0};
}

void gk_located_list_free(gk_located_list *list) {
    for (size_t i = 0; i < list->count; i++)
        gk_located_free(&list->items[i]);
    free(list->items);
    *list = (gk_located_list){0};
}
