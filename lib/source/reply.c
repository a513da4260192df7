#include "source/reply.h"

#include "base/os.h"
#include "base/random.h"
#include "base/size.h"
#include "source/s3.h"

#include <errno.h>
#include <math.h>
#include <strings.h>
#include <time.h>

enum {
    MIN_TRIES = 3,
    MAX_ASKED_WAIT = 660, /* in all: two of the Hub's five-minute windows */
    NOTICED_WAIT = 5,
};
static const double FIRST_BACKOFF = 0.02, MAX_BACKOFF = 3;

static const char *const header_names[GK_HEADER_COUNT] = {
    [GK_HEADER_LINKED_ETAG] = "x-linked-etag",
    [GK_HEADER_LINKED_SIZE] = "x-linked-size",
    [GK_HEADER_COMMIT] = "x-repo-commit",
    [GK_HEADER_SHA256] = GK_S3_SHA256_HEADER,
    [GK_HEADER_ETAG] = "etag",
    [GK_HEADER_MODIFIED] = "last-modified",
    [GK_HEADER_DATE] = "date",
    [GK_HEADER_LENGTH] = "content-length",
    [GK_HEADER_RANGE] = "content-range",
    [GK_HEADER_ENCODING] = "content-encoding",
    [GK_HEADER_LINK] = "link",
    [GK_HEADER_RETRY_AFTER] = "retry-after",
    [GK_HEADER_RATE_LIMIT] = "ratelimit",
    [GK_HEADER_ERROR_CODE] = "x-error-code",
    [GK_HEADER_ERROR_MESSAGE] = "x-error-message",
    [GK_HEADER_REGION] = "x-amz-bucket-region",
    [GK_HEADER_ORIGIN] = GK_S3_ORIGIN_HEADER,
};

void gk_reply_take_line(gk_reply *reply, gk_str line) {
    if (gk_str_starts(line, "HTTP/")) {
        for (int i = GK_HEADER_ETAG; i < GK_HEADER_COUNT; i++)
            reply->header[i] = NULL;
        gk_buf_free(&reply->body);
    }
    for (int i = 0; i < GK_HEADER_COUNT; i++) {
        size_t size = strlen(header_names[i]);
        if (line.size > size && line.data[size] == ':' && strncasecmp(line.data, header_names[i], size) == 0) {
            gk_str value = gk_str_trim((gk_str){line.data + size + 1, line.size - size - 1});
            reply->header[i] = gk_arena_text(&reply->arena, value.data, value.size);
        }
    }
}

bool gk_reply_is_good(const gk_reply *reply) {
    return reply->result == CURLE_OK && (reply->status / 100 == 2 || reply->location);
}

/* Gives what follows the number, or NULL. */
static const char *number_at(const char *text, uint64_t *value) {
    if (!text || *text < '0' || *text > '9')
        return NULL;
    char *end;
    errno = 0;
    *value = strtoull(text, &end, 10);
    return errno || *value > INT64_MAX ? NULL : end;
}

bool gk_parse_u64(const char *text, uint64_t *value) {
    const char *end = number_at(text, value);
    return end && !*end;
}

bool gk_reply_range(const gk_reply *reply, uint64_t *first, uint64_t *last, uint64_t *total) {
    const char *text = reply->header[GK_HEADER_RANGE];
    *total = UINT64_MAX;
    return text && strncasecmp(text, "bytes ", 6) == 0 && (text = number_at(text + 6, first)) && *text == '-' &&
           (text = number_at(text + 1, last)) && *text == '/' && *first <= *last &&
           (strcmp(text + 1, "*") == 0 || gk_parse_u64(text + 1, total));
}

/* The seconds that the server asks us to wait, or 0. */
static double asked_wait(const gk_reply *reply) {
    const char *after = reply->header[GK_HEADER_RETRY_AFTER], *limit = reply->header[GK_HEADER_RATE_LIMIT];
    const char *date = reply->header[GK_HEADER_DATE];
    uint64_t seconds;
    if (reply->status < 400)
        return 0;
    if (gk_parse_u64(after, &seconds))
        return (double)seconds;
    if (after)
        return fmax(0, difftime(curl_getdate(after, NULL), date ? curl_getdate(date, NULL) : time(NULL)));
    const char *reset = limit && reply->status == 429 ? strstr(limit, ";t=") : NULL;
    return reset && number_at(reset + 3, &seconds) ? (double)seconds : 0;
}

static bool is_passing(const gk_reply *reply) {
    if (reply->status >= 400)
        return reply->status == 408 || reply->status == 429 ||
               (reply->status >= 500 && reply->status != 501 && reply->status != 505);
    switch (reply->result) {
    case CURLE_OK:
    case CURLE_URL_MALFORMAT:
    case CURLE_UNSUPPORTED_PROTOCOL:
    case CURLE_TOO_MANY_REDIRECTS:
    case CURLE_FILESIZE_EXCEEDED:
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE: return false;
    default: return reply->host != NULL;
    }
}

static void announce_wait(gk_source *source, const gk_reply *reply, double wait) {
    if (!source->options.notice || wait < NOTICED_WAIT || gk_now() < reply->host->hold_until)
        return;
    char *text =
        gk_format("%s asks for a wait of %s (HTTP %d)", reply->host->site, gk_duration_label(wait).text, reply->status);
    source->options.notice(source->options.user, text);
    free(text);
}

bool gk_retry_after(gk_source *source, gk_retry *retry, const gk_reply *reply, double began, double *delay) {
    if (source->aborted || !is_passing(reply))
        return false;
    double now = gk_now(), asked = asked_wait(reply);
    if (retry->failures++ == 0)
        retry->give_up_at = began + gk_patience();
    retry->waited += asked;
    retry->give_up_at += asked;
    bool hopeless = reply->host->answers
                        ? (now >= retry->give_up_at && retry->failures >= MIN_TRIES) || retry->waited > MAX_ASKED_WAIT
                        : retry->failures >= MIN_TRIES || reply->result == CURLE_OPERATION_TIMEDOUT;
    if (hopeless) {
        reply->host->answers = false; /* so that the requests behind this one do not each wait as long */
        return false;
    }
    double backoff = fmin(MAX_BACKOFF, ldexp(FIRST_BACKOFF, GK_MIN(retry->failures, 16) - 1));
    *delay =
        asked + fmin(backoff * (0.5 + gk_random_unit(&source->dice) / 2), fmax(0, retry->give_up_at - asked - now));
    announce_wait(source, reply, asked);
    if (reply->status == 429 || asked >= NOTICED_WAIT)
        reply->host->hold_until = fmax(reply->host->hold_until, now + asked);
    source->retries++;
    return true;
}

static bool fail_transport(const gk_reply *reply, const char *name, gk_error *err) {
    const char *reason = *reply->reason ? reply->reason : curl_easy_strerror(reply->result);
    if (reply->result == CURLE_FILESIZE_EXCEEDED)
        return gk_fail(err, GK_LIMIT, "check that the address is right", "%s: the reply is too large", name);
    if (reply->result == CURLE_PEER_FAILED_VERIFICATION || reply->result == CURLE_SSL_CACERT_BADFILE)
        return gk_fail(err, GK_NETWORK, "set SSL_CERT_FILE to the certificates that you trust", "%s: %s", name, reason);
    if (!reply->host)
        return gk_fail(err, GK_NETWORK,
                       reply->result == CURLE_COULDNT_CONNECT
                           ? "fetch it once without --offline and HF_HUB_OFFLINE"
                           : "check the address, and HF_ENDPOINT or AWS_ENDPOINT_URL if it is set",
                       "%s: %s", name, reason);
    return gk_fail(err, GK_NETWORK, "check the address, the network and the proxy, then run it again", "%s: %s %s: %s",
                   name, reply->status ? "lost the connection to" : "cannot reach", reply->host->site, reason);
}

static bool fail_hub(const gk_reply *reply, const char *name, gk_error *err) {
    gk_str code = gk_str_of(reply->header[GK_HEADER_ERROR_CODE] ?: "");
    if (gk_str_is(code, "GatedRepo"))
        return gk_fail(err, GK_DENIED,
                       reply->credentials ? "ask for access on the model's page, and check that HF_TOKEN is valid"
                                          : "accept the terms on the model's page, then set HF_TOKEN",
                       "%s: the repository is gated (HTTP %d)", name, reply->status);
    if (gk_str_is(code, "RevisionNotFound"))
        return gk_fail(err, GK_NOT_FOUND, "check the branch, tag or commit", "%s: no such revision", name);
    if (gk_str_is(code, "EntryNotFound"))
        return gk_fail(err, GK_NOT_FOUND, "list the repository with gguf-size", "%s: no such file", name);
    return gk_fail(err, reply->status == 404 || gk_str_is(code, "RepoNotFound") ? GK_NOT_FOUND : GK_DENIED,
                   reply->credentials ? "check the name, and that HF_TOKEN is valid and may read it"
                                      : "check the name; set HF_TOKEN if the repository is private",
                   "%s: not found, or private (HTTP %d)", name, reply->status);
}

bool gk_reply_fail(const gk_reply *reply, const char *name, gk_error *err) {
    int status = reply->status;
    if (status < 400 && reply->result != CURLE_OK)
        return fail_transport(reply, name, err);
    if (reply->to_hub && (status == 401 || status == 403 || status == 404))
        return fail_hub(reply, name, err);
    gk_arena arena = {0};
    gk_str body = gk_buf_view(&reply->body);
    const char *said = reply->to_s3 ? gk_xml_text(&arena, body, "Code") : reply->header[GK_HEADER_ERROR_MESSAGE];
    const char *detail = gk_arena_format(&arena, "HTTP %d%s%.200s", status, said ? ", " : "", said ?: "");
    if (reply->header[GK_HEADER_REGION] && (status == 301 || status == 400))
        gk_error_set(err, GK_DENIED, "set AWS_REGION to that region", "%s: the bucket is in %.40s (%s)", name,
                     reply->header[GK_HEADER_REGION], detail);
    else if (status == 401 || status == 403)
        gk_error_set(err, GK_DENIED,
                     reply->to_s3 ? "check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_REGION"
                                  : "check that the link has not expired and needs no login",
                     "%s: access denied (%s)", name, detail);
    else if (status == 404 || status == 410)
        gk_error_set(err, GK_NOT_FOUND, "check the name", "%s: not found (%s)", name, detail);
    else if (status == 429)
        gk_error_set(err, GK_NETWORK, "run it again later; on the Hub, HF_TOKEN raises the quota",
                     "%s: too many requests (%s)", name, detail);
    else if (is_passing(reply))
        gk_error_set(err, GK_NETWORK, "run it again later", "%s: the server keeps failing (%s)", name, detail);
    else
        gk_error_set(err, GK_UNSUPPORTED, "check the address", "%s: the server refused the request (%s)", name, detail);
    gk_arena_free(&arena);
    return false;
}

void gk_reply_free(gk_reply *reply) {
    gk_buf_free(&reply->body);
    gk_arena_free(&reply->arena);
    *reply = (gk_reply){0};
}
