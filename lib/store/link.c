#include "store/link.h"

#include "base/alloc.h"
#include "base/size.h"
#include "cache/blob.h"

#include <math.h>

enum { FIRST_WIDTH = 8, MAX_WIDTH = 32, REST_SAMPLES = 40 };

#define FIRST_RATE 64e6
#define SAMPLE_SECONDS 0.2
/* All transfers together hold this much time's worth, which bounds how long a demand shares the link with them... */
#define WINDOW_SECONDS 0.25
/* ...and no more than this, which bounds what a kill can cost. A long round trip overrules both. */
#define WINDOW_BYTES (16.0 * GK_MIB)
#define MIN_PIECE (128 * GK_KIB)
#define MAX_PIECE (16 * GK_MIB)

gk_link gk_link_start(int connections, uint64_t limit_rate) {
    connections = GK_MIN(connections, GK_MAX_CONNECTIONS);
    return (gk_link){.width = connections > 0 ? connections : FIRST_WIDTH,
                     .connections = connections > 0 ? connections : GK_MAX_CONNECTIONS,
                     .adapts = connections <= 0,
                     .rate = limit_rate ? fmin((double)limit_rate, FIRST_RATE) : FIRST_RATE,
                     .rest = 1};
}

static double blend(double average, double sample, double weight) {
    return average > 0 ? average + (sample - average) * weight : sample;
}

static void start_trial(gk_link *link, double rate) {
    bool narrow = link->width >= MAX_WIDTH || (link->narrow_next && link->width > FIRST_WIDTH);
    link->trial_from = link->width;
    link->trial_rate = rate;
    link->width = narrow ? link->width / 2 : link->width * 2;
    link->rest = 1; /* while connections open or drain */
}

static void end_trial(gk_link *link, double rate) {
    bool widened = link->width > link->trial_from;
    bool kept = rate >= link->trial_rate * (widened ? 1.05 : 0.98);
    if (!kept)
        link->width = link->trial_from;
    link->trial_from = 0;
    link->narrow_next = kept != widened;
    if (kept && widened && link->width < MAX_WIDTH)
        start_trial(link, rate);
    else
        link->rest = REST_SAMPLES;
}

static void take_sample(gk_link *link, double rate) {
    link->rate = link->measured ? blend(link->rate, rate, 0.3) : rate;
    link->measured = true;
    if (!link->adapts)
        return;
    if (link->rest > 0)
        link->rest--;
    else if (link->trial_from)
        end_trial(link, rate);
    else
        start_trial(link, rate);
}

void gk_link_observe(gk_link *link, double seconds, uint64_t bytes, bool backlog) {
    link->busy_seconds += seconds;
    link->busy_bytes += (double)bytes;
    /* Without a backlog the rate says more about the reader than about the link. */
    if (!backlog || link->busy_bytes == 0)
        return;
    link->sample_seconds += seconds;
    link->sample_bytes += (double)bytes;
    double least = fmax(SAMPLE_SECONDS, 4 * link->round_trip);
    if (link->sample_seconds < (link->sample_bytes < 4.0 * GK_MIB ? 10 * least : least))
        return;
    if (link->sample_bytes > 0)
        take_sample(link, link->sample_bytes / link->sample_seconds);
    link->sample_seconds = link->sample_bytes = 0;
}

void gk_link_first_byte(gk_link *link, double seconds) {
    /* Handshakes, retries and queues only ever add to it, so it falls at once and rises slowly. */
    bool lower = link->round_trip == 0 || seconds < link->round_trip;
    link->round_trip = lower ? seconds : blend(link->round_trip, fmin(seconds, 2 * link->round_trip), 0.002);
}

void gk_link_transfer_ended(gk_link *link, double body_seconds, uint64_t bytes) {
    if (bytes >= MIN_PIECE)
        link->stream_rate = blend(link->stream_rate, (double)bytes / fmax(body_seconds, link->round_trip + 1e-4), 0.2);
}

uint64_t gk_link_piece(const gk_link *link, uint64_t pending) {
    double window = fmax(fmin(link->rate * WINDOW_SECONDS, WINDOW_BYTES), 4 * link->rate * link->round_trip);
    /* Pieces shrink toward the end, so that all connections finish together. */
    uint64_t piece = (uint64_t)fmin(window, (double)pending) / (uint64_t)link->width;
    return gk_round_up(GK_MIN(GK_MAX(piece, MIN_PIECE), MAX_PIECE), GK_BLOCK);
}

double gk_link_load(const gk_link *link, uint64_t bytes) {
    return (double)bytes / ((double)bytes + link->rate / link->width * link->round_trip);
}

double gk_link_expected_seconds(const gk_link *link, uint64_t bytes, int running) {
    if (link->stream_rate == 0)
        return 0;
    double share = fmax(gk_link_rate(link), link->stream_rate) / running;
    return 3 * link->round_trip + (double)bytes / fmin(link->stream_rate, share);
}

double gk_link_rate(const gk_link *link) {
    if (link->measured)
        return link->rate;
    return link->busy_bytes >= (double)GK_MIB && link->busy_seconds > 0 ? link->busy_bytes / link->busy_seconds : 0;
}
