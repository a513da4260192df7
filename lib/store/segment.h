/* The ranges that are wanted from origins. A file's segments never overlap, so no byte is asked for twice; a read
 * waits on each segment that it touches. Every call needs the store's lock. */
#ifndef GK_STORE_SEGMENT_H
#define GK_STORE_SEGMENT_H

#include "store/internal.h"

typedef enum { GK_QUEUED, GK_PARKED, GK_FLYING } gk_segment_state;

typedef struct {
    gk_file *file;
    uint64_t start, end;
    gk_segment_state state;
    gk_priority priority;         /* the highest of its waiters' */
    size_t wanted[GK_PRIORITIES]; /* its waiters, by priority */
    gk_ring waiters, in_queue;
    uint64_t rival_at; /* where another process's claim on it started when it was last looked at */
    int idle_polls;    /* how often in a row that had not moved */
    int resends;
} gk_segment;

void gk_segments_want(gk_read *read, const gk_extent *extent, bool direct);
void gk_segments_promote(gk_read *read, gk_priority old);
/* Ends a read's waits. What is flying goes on, for the cache's sake. */
void gk_segments_leave(gk_read *read);

/* The first segment that overlaps a range, or NULL. */
gk_segment *gk_segment_first(gk_file *file, uint64_t start, uint64_t end);
/* Ends the segment at `offset`, and gives the rest of it, which keeps its place in line; NULL if there is no rest. */
gk_segment *gk_segment_split(gk_segment *segment, uint64_t offset);
void gk_segment_park(gk_segment *segment);
void gk_segment_launch(gk_segment *segment);
/* For a segment that has turned up in the cache. */
void gk_segment_hand_to_disk(gk_segment *segment);

void gk_segments_unpark(gk_store *store);
/* Puts what is flying within a range back at the head of the queue. */
void gk_segments_recall(gk_file *file, uint64_t start, uint64_t end, int resends);
/* Bytes have arrived. `unsaved` is why they are not in the cache, or NULL. */
void gk_segments_deliver(gk_file *file, uint64_t start, uint64_t end, const uint8_t *bytes, const gk_error *unsaved);
/* Fails the reads that wait on a file. */
void gk_segments_fail(gk_file *file, const gk_error *err);

#endif
