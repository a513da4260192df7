#ifndef GK_SERVE_THREADS_H
#define GK_SERVE_THREADS_H

#include "base/error.h"

#include <pthread.h>
#include <time.h>

static inline bool gk_fail_thread(gk_error *err) {
    return gk_fail(err, GK_LIMIT, "raise the limit on processes", "the system will not start another thread");
}

/* Waits for a signal, but for a tenth of a second at most, so that the caller can watch a client or the clock. */
static inline void gk_wait_briefly(pthread_cond_t *condition, pthread_mutex_t *lock) {
    enum { SECOND = 1000 * 1000 * 1000 };
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_nsec += SECOND / 10;
    deadline.tv_sec += deadline.tv_nsec / SECOND;
    deadline.tv_nsec %= SECOND;
    pthread_cond_timedwait(condition, lock, &deadline);
}

#endif
