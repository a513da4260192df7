/* What the store has learnt of the network, and what follows from it: how many transfers to run, and how large. */
#ifndef GK_STORE_LINK_H
#define GK_STORE_LINK_H

#include <stdbool.h>
#include <stdint.h>

enum { GK_MAX_CONNECTIONS = 64 };

typedef struct {
    int width;          /* how many transfers should be receiving at any moment */
    int connections;    /* the most that may run, those that wait for a first byte included */
    double rate;        /* bytes a second with a backlog; a guess until `measured` */
    double stream_rate; /* of one transfer, once its bytes flow; 0 until one has ended */
    double round_trip;
    bool measured, adapts;

    double busy_seconds, busy_bytes; /* since the start, backlog or not */
    double sample_seconds, sample_bytes;

    /* A trial runs at another width for a while, and is kept if it does as well as it should. */
    int trial_from; /* the width to go back to; 0 outside a trial */
    double trial_rate;
    int rest; /* samples until the next step */
    bool narrow_next;
} gk_link;

gk_link gk_link_start(int connections, uint64_t limit_rate);
/* Time that passed with transfers running. `backlog` says that more were waiting to start. */
void gk_link_observe(gk_link *link, double seconds, uint64_t bytes, bool backlog);
void gk_link_first_byte(gk_link *link, double seconds);
void gk_link_transfer_ended(gk_link *link, double body_seconds, uint64_t bytes);

/* The size of the next transfer, when `pending` bytes are still to come. */
uint64_t gk_link_piece(const gk_link *link, uint64_t pending);
/* The share of its time that a transfer of this size spends receiving. Transfers start until these add up to `width`.
 */
double gk_link_load(const gk_link *link, uint64_t bytes);
/* How long a transfer should take as one of `running`; 0 if there is no telling. */
double gk_link_expected_seconds(const gk_link *link, uint64_t bytes, int running);
/* 0 until it has been measured. */
double gk_link_rate(const gk_link *link);

#endif
