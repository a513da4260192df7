/* An error carries its cause and the next step. The library fills it in; only cmd/ prints it. */
#ifndef GK_BASE_ERROR_H
#define GK_BASE_ERROR_H

#include "ggufkit.h"

#define GK_PRINTF(string, first) __attribute__((format(printf, string, first)))

void gk_error_set(gk_error *err, gk_code code, const char *next, const char *format, ...) GK_PRINTF(4, 5);
void gk_error_set_errno(gk_error *err, const char *format, ...) GK_PRINTF(2, 3);
void gk_error_prefix(gk_error *err, const char *format, ...) GK_PRINTF(2, 3);

static inline bool gk_false(void) {
    return false;
}

/* Each gives false, so that a caller can `return gk_fail(...)`. Macros, so that static analysis sees that. */
#define gk_fail(...) (gk_error_set(__VA_ARGS__), gk_false())
/* Appends errno's text, and picks the code and the next step from it. */
#define gk_fail_errno(...) (gk_error_set_errno(__VA_ARGS__), gk_false())
/* Puts "CONTEXT: " before the cause that is already there. */
#define gk_fail_in(...) (gk_error_prefix(__VA_ARGS__), gk_false())

/* A notice callback that prints "PROGRAM: text" on standard error. Its user argument is the program's name. */
void gk_print_notice(void *program, const char *text);

#endif
