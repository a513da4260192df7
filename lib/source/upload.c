/* To resume without reading the sent parts again, the hash's state is saved, and only the old interface exposes it. */
#define OPENSSL_SUPPRESS_DEPRECATED

#include "source/upload.h"

#include "base/pool.h"
#include "base/size.h"
#include "source/address.h"
#include "source/query.h"
#include "source/s3.h"

#include <openssl/sha.h>

#define MIN_PART (8 * GK_MIB)
#define MEMORY (48 * GK_MIB)
#define MAX_PARTS 10000
#define MAX_PART GK_GIB
#define RECORD_SUFFIX ".ggufkit-upload"

typedef struct {
    const char *etag; /* NULL until the part is in the store */
    SHA256_CTX hash;  /* of the file, to the end of this part */
} part;

typedef struct {
    gk_source *source;
    const struct gk_origin *origin;
    const char *address, *record, *id;
    uint64_t part_size;
    size_t count, first; /* the parts before `first` were sent by an earlier run */
    char **buffers;      /* one for each thread */

    pthread_mutex_t lock; /* over the rest */
    pthread_cond_t turn;
    part *parts;
    size_t hashed, recorded;
    bool recording;
    gk_error err;
    gk_arena arena;
} upload;

/* `request.url` is the query, or NULL. */
static bool call(gk_source *source, const char *address, gk_request request, gk_reply *reply, gk_error *err) {
    gk_arena arena = {0};
    char digest[GK_SHA256_TEXT];
    gk_sha256_text(request.upload, digest); /* here, to spare the network thread */
    request.url = gk_s3_url(&arena, address, request.url);
    request.upload_sha256 = digest;
    request.service = GK_FROM_S3;
    request.limit = 4 * GK_MIB;
    request.own_channel = true;
    bool good = gk_query_one(source, &request, address, reply, err);
    gk_arena_free(&arena);
    return good;
}

static bool command(gk_source *source, const char *address, gk_request request, gk_error *err) {
    gk_reply reply;
    bool good = call(source, address, request, &reply, err);
    gk_reply_free(&reply);
    return good;
}

static bool is_equal(const char *said, const char *expected) {
    return said && strcmp(said, expected) == 0;
}

bool gk_object_compare(gk_source *source, const char *address, const struct gk_origin *origin, gk_object_state *state,
                       gk_error *err) {
    gk_reply reply;
    bool found = call(source, address, (gk_request){.method = "HEAD"}, &reply, err);
    uint64_t size;
    bool same = found && gk_parse_u64(reply.header[GK_HEADER_LENGTH], &size) && size == origin->size &&
                (*origin->sha256 ? is_equal(reply.header[GK_HEADER_SHA256], origin->sha256)
                                 : *origin->identity && is_equal(reply.header[GK_HEADER_ORIGIN], origin->identity));
    *state = same ? GK_OBJECT_SAME : found ? GK_OBJECT_OTHER : GK_OBJECT_ABSENT;
    gk_reply_free(&reply);
    return found || err->code == GK_NOT_FOUND;
}

bool gk_object_delete(gk_source *source, const char *address, gk_error *err) {
    return command(source, address, (gk_request){.method = "DELETE"}, err) || err->code == GK_NOT_FOUND;
}

static gk_request describe(upload *job, gk_request request, const char *sha256) {
    const char *identity = job->origin->identity;
    request.headers[0] = *sha256 ? gk_arena_format(&job->arena, GK_S3_SHA256_HEADER ": %s", sha256) : NULL;
    request.headers[1] = *identity ? gk_arena_format(&job->arena, GK_S3_ORIGIN_HEADER ": %s", identity) : NULL;
    return request;
}

static bool check_digest(const upload *job, const char *sha256, gk_error *err) {
    return !*job->origin->sha256 || strcmp(sha256, job->origin->sha256) == 0 ||
           gk_fail(err, GK_CHANGED, "run it again; if it fails again, the origin's copy is damaged",
                   "%s: its SHA-256 is %s, not %s, so it was not stored", job->origin->name, sha256,
                   job->origin->sha256);
}

static bool put_whole(upload *job, gk_error *err) {
    const struct gk_origin *origin = job->origin;
    char *bytes = GK_NEW(char, origin->size + 1), sha256[GK_SHA256_TEXT];
    gk_request request = {.method = "PUT", .upload = {bytes, origin->size}};
    bool good = origin->read(origin->user, 0, origin->size, bytes, err);
    gk_sha256_text(request.upload, sha256);
    good = good && check_digest(job, sha256, err) &&
           command(job->source, job->address, describe(job, request, sha256), err);
    free(bytes);
    return good;
}

static const char *id_query(upload *job) {
    return gk_arena_format(&job->arena, "uploadId=%s", gk_url_encode(&job->arena, job->id, ""));
}

/* With the lock. Says that the first `count` parts are in the store. */
static char *record_text(const upload *job, size_t count) {
    json_t *etags = json_array(), *hash = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(etags, json_string(job->parts[i].etag));
    for (size_t i = 0; count && i < GK_COUNT(job->parts->hash.h); i++)
        json_array_append_new(hash, json_integer(job->parts[count - 1].hash.h[i]));
    json_t *record = json_pack("{s:s,s:s,s:I,s:o,s:o}", "upload", job->id, "identity", job->origin->identity,
                               "part_size", (json_int_t)job->part_size, "etags", etags, "hash", hash);
    char *text = json_dumps(record, JSON_COMPACT);
    json_decref(record);
    return text;
}

/* Frees `text`. A record that cannot be written only costs the chance to resume. */
static void put_record(const upload *job, char *text) {
    gk_error ignored;
    if (text)
        command(job->source, job->record, (gk_request){.method = "PUT", .upload = gk_str_of(text)}, &ignored);
    free(text);
}

static void forget_record(const upload *job) {
    gk_error ignored;
    gk_object_delete(job->source, job->record, &ignored);
}

/* Stores charge for the parts of an upload until it is completed or aborted. */
static void abandon(upload *job) {
    gk_error ignored;
    command(job->source, job->address, (gk_request){.url = id_query(job), .method = "DELETE"}, &ignored);
    forget_record(job);
}

static bool adopt_record(upload *job, const json_t *record) {
    const json_t *etags = json_object_get(record, "etags"), *words = json_object_get(record, "hash");
    size_t count = json_array_size(etags);
    if (!*job->origin->identity ||
        !is_equal(json_string_value(json_object_get(record, "identity")), job->origin->identity) ||
        (uint64_t)json_integer_value(json_object_get(record, "part_size")) != job->part_size || count >= job->count)
        return false;
    gk_error ignored;
    gk_request alive = {.url = gk_arena_format(&job->arena, "max-parts=1&%s", id_query(job))};
    if (!command(job->source, job->address, alive, &ignored) && ignored.code == GK_NOT_FOUND)
        return false;
    for (size_t i = 0; i < count; i++)
        job->parts[i].etag = gk_arena_format(&job->arena, "%s", json_string_value(json_array_get(etags, i)) ?: "");
    if (count) {
        SHA256_CTX *hash = &job->parts[count - 1].hash;
        uint64_t bits = 8 * count * job->part_size;
        SHA256_Init(hash);
        for (size_t i = 0; i < GK_COUNT(hash->h); i++)
            hash->h[i] = (SHA_LONG)json_integer_value(json_array_get(words, i));
        hash->Nl = (SHA_LONG)bits;
        hash->Nh = (SHA_LONG)(bits >> 32);
    }
    job->first = job->hashed = job->recorded = count;
    return true;
}

static bool resume(upload *job) {
    gk_reply reply;
    gk_error ignored;
    bool found = call(job->source, job->record, (gk_request){0}, &reply, &ignored);
    json_t *record = found ? json_loadb(gk_buf_view(&reply.body).data, reply.body.size, 0, NULL) : NULL;
    const char *id = json_string_value(json_object_get(record, "upload"));
    job->id = id ? gk_arena_format(&job->arena, "%s", id) : NULL;
    bool resumed = id && adopt_record(job, record);
    if (id && !resumed)
        abandon(job);
    json_decref(record);
    gk_reply_free(&reply);
    return resumed;
}

static bool begin(upload *job, gk_error *err) {
    gk_reply reply;
    gk_request request = {.url = "uploads=", .method = "POST", .upload = {"", 0}};
    bool good = call(job->source, job->address, describe(job, request, job->origin->sha256), &reply, err);
    job->id = gk_xml_text(&job->arena, gk_buf_view(&reply.body), "UploadId");
    gk_reply_free(&reply);
    if (good && !job->id)
        return gk_fail(err, GK_MALFORMED, "check AWS_ENDPOINT_URL", "%s: the store began no upload", job->address);
    if (good)
        put_record(job, record_text(job, 0));
    return good;
}

static bool is_going(upload *job) {
    pthread_mutex_lock(&job->lock);
    bool going = job->err.code == GK_OK;
    pthread_mutex_unlock(&job->lock);
    return going;
}

/* False if another part has failed. */
static bool hash_in_turn(upload *job, size_t index, gk_str bytes) {
    pthread_mutex_lock(&job->lock);
    while (job->hashed < index && job->err.code == GK_OK)
        pthread_cond_wait(&job->turn, &job->lock);
    bool going = job->hashed == index;
    if (going) {
        SHA256_CTX *hash = &job->parts[index].hash;
        if (index)
            *hash = job->parts[index - 1].hash;
        else
            SHA256_Init(hash);
        SHA256_Update(hash, bytes.data, bytes.size);
        job->hashed++;
        pthread_cond_broadcast(&job->turn);
    }
    pthread_mutex_unlock(&job->lock);
    return going;
}

/* The last part is never recorded, so a saved hash always ends on a whole block. */
static void note_sent(upload *job, size_t index, const char *etag) {
    pthread_mutex_lock(&job->lock);
    job->parts[index].etag = gk_arena_format(&job->arena, "%s", etag);
    while (!job->recording && job->recorded + 1 < job->count && job->parts[job->recorded].etag) {
        while (job->recorded + 1 < job->count && job->parts[job->recorded].etag)
            job->recorded++;
        char *text = record_text(job, job->recorded);
        job->recording = true;
        pthread_mutex_unlock(&job->lock);
        put_record(job, text);
        pthread_mutex_lock(&job->lock);
        job->recording = false;
    }
    pthread_mutex_unlock(&job->lock);
}

static bool put_part(upload *job, size_t index, gk_str bytes, gk_error *err) {
    gk_arena arena = {0};
    gk_reply reply;
    const char *query =
        gk_arena_format(&arena, "partNumber=%zu&uploadId=%s", index + 1, gk_url_encode(&arena, job->id, ""));
    bool good =
        call(job->source, job->address, (gk_request){.url = query, .method = "PUT", .upload = bytes}, &reply, err);
    if (good && !reply.header[GK_HEADER_ETAG])
        good = gk_fail(err, GK_MALFORMED, "check AWS_ENDPOINT_URL", "%s: the store gave a part no ETag", job->address);
    if (good)
        note_sent(job, index, reply.header[GK_HEADER_ETAG]);
    gk_reply_free(&reply);
    gk_arena_free(&arena);
    return good;
}

static void copy_part(void *user, size_t task, int thread) {
    upload *job = user;
    const struct gk_origin *origin = job->origin;
    size_t index = job->first + task;
    uint64_t offset = index * job->part_size;
    gk_str bytes = {job->buffers[thread], GK_MIN(job->part_size, origin->size - offset)};
    gk_error err;
    if (!is_going(job) || (origin->read(origin->user, offset, bytes.size, job->buffers[thread], &err) &&
                           (!hash_in_turn(job, index, bytes) || put_part(job, index, bytes, &err))))
        return;
    pthread_mutex_lock(&job->lock);
    if (job->err.code == GK_OK)
        job->err = err;
    pthread_cond_broadcast(&job->turn);
    pthread_mutex_unlock(&job->lock);
}

static bool copy_parts(upload *job, gk_error *err) {
    gk_pool *pool = gk_pool_new((int)GK_MAX(1, MEMORY / job->part_size));
    int threads = gk_pool_threads(pool);
    job->buffers = GK_NEW(char *, threads);
    for (int i = 0; i < threads; i++)
        job->buffers[i] = GK_NEW(char, job->part_size);
    gk_pool_run(pool, job->count - job->first, copy_part, job);
    gk_pool_free(pool);
    for (int i = 0; i < threads; i++)
        free(job->buffers[i]);
    free(job->buffers);
    *err = job->err;
    return err->code == GK_OK;
}

static bool complete(upload *job, gk_error *err) {
    unsigned char digest[SHA256_DIGEST_LENGTH];
    char sha256[GK_SHA256_TEXT];
    SHA256_Final(digest, &job->parts[job->count - 1].hash);
    gk_hex_format(digest, sha256);
    if (!check_digest(job, sha256, err))
        return false;
    gk_buf xml = {0};
    gk_buf_text(&xml, "<CompleteMultipartUpload>");
    for (size_t i = 0; i < job->count; i++)
        gk_buf_printf(&xml, "<Part><PartNumber>%zu</PartNumber><ETag>%s</ETag></Part>", i + 1, job->parts[i].etag);
    gk_buf_text(&xml, "</CompleteMultipartUpload>");
    gk_reply reply;
    gk_request request = {.url = id_query(job), .method = "POST", .upload = gk_buf_view(&xml)};
    bool good = call(job->source, job->address, request, &reply, err);
    if (good && !gk_str_has(gk_buf_view(&reply.body), "</CompleteMultipartUploadResult>")) /* even with status 200 */
        good = gk_fail(err, GK_NETWORK, "run it again to resume", "%s: the store could not join the parts (%s)",
                       job->address, gk_xml_text(&job->arena, gk_buf_view(&reply.body), "Code") ?: "no reason given");
    gk_reply_free(&reply);
    gk_buf_free(&xml);
    return good;
}

/* An upload that has vanished may have been completed: by another run, or by a try whose reply was lost. */
static bool is_done_anyway(const upload *job, const gk_error *err) {
    gk_object_state state;
    gk_error ignored;
    return err->code == GK_NOT_FOUND && gk_object_compare(job->source, job->address, job->origin, &state, &ignored) &&
           state == GK_OBJECT_SAME;
}

static bool put_in_parts(upload *job, gk_error *err) {
    if (!resume(job) && !begin(job, err))
        return false;
    bool good = (copy_parts(job, err) && complete(job, err)) || is_done_anyway(job, err);
    bool passing = err->code == GK_NETWORK || err->code == GK_DENIED || err->code == GK_CANCELLED;
    if (good)
        forget_record(job);
    else if (!passing || !*job->origin->identity)
        abandon(job);
    return good;
}

bool gk_upload(gk_source *source, const char *address, const struct gk_origin *origin, gk_error *err) {
    upload job = {.source = source, .origin = origin, .address = address};
    job.part_size = GK_MAX(MIN_PART, gk_round_up(gk_div_up(origin->size, MAX_PARTS), GK_MIB));
    if (job.part_size > MAX_PART)
        return gk_fail(err, GK_LIMIT, "split the model", "%s: too large for one object", origin->name);
    job.count = gk_div_up(origin->size, job.part_size);
    job.record = gk_arena_format(&job.arena, "%s" RECORD_SUFFIX, address);
    job.parts = GK_ARENA_NEW(&job.arena, part, job.count + 1);
    pthread_mutex_init(&job.lock, NULL);
    pthread_cond_init(&job.turn, NULL);
    bool good = job.count > 1 ? put_in_parts(&job, err) : put_whole(&job, err);
    pthread_cond_destroy(&job.turn);
    pthread_mutex_destroy(&job.lock);
    gk_arena_free(&job.arena);
    return good;
}
