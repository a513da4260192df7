/* One job for each of a command's references: run side by side, printed in input order, going on after a bad one. */
#ifndef GK_STORE_BATCH_H
#define GK_STORE_BATCH_H

#include "base/options.h"

typedef struct {
    const char *program; /* for reports */
    size_t width;        /* how many run at once; 0 is 32 */
    /* On any thread. NULL is a failure, which is reported on standard error in its turn. */
    void *(*work)(void *user, const char *reference, gk_error *err);
    /* On the calling thread, in input order. It frees `result`. A failure is reported. */
    bool (*print)(void *user, const char *reference, void *result, gk_error *err);
    void *user;
} gk_batch;

/* Both give the exit status: 0, or the lowest that a failure calls for. The first reads "-" as a list. */
int gk_batch_run(const gk_batch *batch, const gk_words *operands);
int gk_batch_run_list(const gk_batch *batch, const char *const *references, size_t count);

#endif
