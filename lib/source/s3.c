#include "source/s3.h"

#include "source/address.h"
#include "source/query.h"

const char *gk_s3_url(gk_arena *arena, const char *address, const char *query) {
    gk_s3_settings s3 = gk_s3_settings_read(arena);
    const char *start = address + (gk_str_starts(gk_str_of(address), "s3://") ? 5 : 0);
    const char *bucket = gk_arena_text(arena, start, strcspn(start, "/"));
    const char *key = gk_url_encode(arena, start + strlen(bucket), "/"), *base;
    if (s3.endpoint)
        base = gk_arena_format(arena, "%s/%s", s3.endpoint, bucket);
    else if (strchr(bucket, '.')) /* Amazon's certificate covers one label */
        base = gk_arena_format(arena, "https://s3.%s.amazonaws.com/%s", s3.region, bucket);
    else
        base = gk_arena_format(arena, "https://%s.s3.%s.amazonaws.com", bucket, s3.region);
    return gk_arena_format(arena, "%s%s%s%s", base, *key ? key : "/", query ? "?" : "", query ?: "");
}

bool gk_xml_next(gk_str *xml, const char *tag, gk_str *inside) {
    char open[64], close[64];
    size_t size = (size_t)snprintf(open, sizeof open, "<%s>", tag);
    snprintf(close, sizeof close, "</%s>", tag);
    const char *end = xml->data + xml->size, *start = memmem(xml->data, xml->size, open, size);
    const char *stop = start ? memmem(start, (size_t)(end - start), close, size + 1) : NULL;
    if (!stop)
        return false;
    *inside = (gk_str){start + size, (size_t)(stop - start) - size};
    *xml = (gk_str){stop + size + 1, (size_t)(end - stop) - size - 1};
    return true;
}

/* Gives the character that the entity at `text` stands for, or 0. Stores write only ASCII as entities. */
static char entity(const char *text, size_t *size) {
    static const char *const names[] = {"&amp;", "&lt;", "&gt;", "&quot;", "&apos;"};
    for (size_t i = 0; i < GK_COUNT(names); i++) {
        *size = strlen(names[i]);
        if (strncmp(text, names[i], *size) == 0)
            return "&<>\"'"[i];
    }
    if (text[1] != '#')
        return 0;
    char *end;
    long code = text[2] == 'x' ? strtol(text + 3, &end, 16) : strtol(text + 2, &end, 10);
    *size = (size_t)(end - text) + 1;
    return (char)(*end == ';' && code > 0 && code < 128 ? code : 0);
}

const char *gk_xml_text(gk_arena *arena, gk_str xml, const char *tag) {
    gk_str inside;
    if (!gk_xml_next(&xml, tag, &inside))
        return NULL;
    char *text = gk_arena_text(arena, inside.data, inside.size), *out = text;
    for (const char *c = text; *c; out++) {
        size_t size = 1;
        char meant = (char)(*c == '&' ? entity(c, &size) : 0);
        *out = (char)(meant ? meant : *c);
        c += meant ? size : 1;
    }
    *out = 0;
    return text;
}

static void add_object(gk_listing *listing, const char *prefix, gk_str object) {
    gk_arena *arena = &listing->arena;
    const char *key = gk_xml_text(arena, object, "Key"), *etag = gk_xml_text(arena, object, "ETag");
    uint64_t size;
    if (!key || !gk_str_starts(gk_str_of(key), prefix) || !gk_path_is_safe(key + strlen(prefix)) ||
        !gk_parse_u64(gk_xml_text(arena, object, "Size"), &size))
        return;
    const char *address = gk_arena_format(arena, "s3://%s/%s", listing->reference->repository, key);
    struct gk_origin *origin = gk_listing_add(listing, GK_FROM_S3, key + strlen(prefix), address);
    origin->size = size;
    if (etag && gk_path_is_safe(etag)) { /* it goes into a header */
        origin->validator = *etag == '"' ? etag : gk_arena_format(arena, "\"%s\"", etag);
        gk_origin_identify(origin, address, origin->validator);
    }
}

bool gk_s3_list(gk_listing *listing, gk_error *err) {
    const struct gk_reference *reference = listing->reference;
    gk_arena *arena = &listing->arena;
    const char *prefix = gk_arena_format(arena, "%s%s", reference->path, *reference->path ? "/" : "");
    const char *query = gk_arena_format(arena, "list-type=2&prefix=%s", gk_url_encode(arena, prefix, ""));
    size_t seen = 0;
    bool good = true;
    listing->path = "";
    for (const char *page = query; page && good; seen += 10) {
        gk_request request = {
            .url = gk_s3_url(arena, reference->repository, page), .service = GK_FROM_S3, .limit = GK_DOCUMENT_LIMIT};
        gk_reply reply;
        good = gk_query_one(listing->source, &request, reference->text, &reply, err);
        gk_str xml = gk_buf_view(&reply.body), object;
        if (good && !gk_str_has(xml, "</ListBucketResult>"))
            good = gk_fail(err, GK_MALFORMED, "check AWS_ENDPOINT_URL", "%s: the server's answer is not a listing",
                           reference->text);
        const char *token = gk_xml_text(arena, xml, "NextContinuationToken");
        page = token && *token
                   ? gk_arena_format(arena, "continuation-token=%s&%s", gk_url_encode(arena, token, ""), query)
                   : NULL;
        for (; good && gk_xml_next(&xml, "Contents", &object); seen++)
            add_object(listing, prefix, object);
        good = good && gk_listing_fits(listing, seen, err);
        gk_reply_free(&reply);
    }
    return good;
}
