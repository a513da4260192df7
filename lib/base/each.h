/* Jobs that mostly wait, run side by side, with their results taken in order. */
#ifndef GK_BASE_EACH_H
#define GK_BASE_EACH_H

#include <stddef.h>

typedef void gk_each_step(void *user, size_t index);

/* Runs work(user, i) for each i below `count`, on up to `width` threads, and take(user, i) on the calling thread, in
 * order, as each has ended. `take` may be NULL; with it, work runs at most `width` ahead, which bounds what is held. */
void gk_each(size_t count, size_t width, gk_each_step *work, gk_each_step *take, void *user);

#endif
