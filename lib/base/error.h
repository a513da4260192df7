/* An error carries its cause and the next step. The library fills it in; only cmd/ prints it. */
#ifndef GK_BASE_ERROR_H
#define GK_BASE_ERROR_H

#include <stdbool.h>

#define GK_PRINTF(string, first) __attribute__((format(printf, string, first)))

typedef enum {
    GK_OK,
    GK_USAGE,       /* the caller asked for something that makes no sense: exit 2 */
    GK_NO_FIT,      /* it does not fit the memory given: exit 3 */
    GK_NOT_FOUND,   /* no such file, repository, revision or key */
    GK_DENIED,      /* private, gated or unreadable */
    GK_MALFORMED,   /* the bytes are not what they claim to be */
    GK_UNSUPPORTED, /* well formed, but not something that this program handles */
    GK_LIMIT,       /* past a stated limit */
    GK_NETWORK,     /* the origin cannot be reached, or keeps failing */
    GK_CHANGED,     /* the origin replaced the file while it was being read */
    GK_IO,          /* a local read or write failed */
    GK_CANCELLED,
} gk_code;

typedef struct {
    gk_code code;     /* callers branch on this, never on the text */
    char what[1024];  /* the thing that failed, and why */
    const char *next; /* static text: what to try, or NULL */
} gk_error;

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

/* Prints "PROGRAM: cause" and "  try: next step" on standard error, and returns the exit status for it. */
int gk_report(const char *program, const gk_error *err);
/* A notice callback that prints "PROGRAM: text" there. Its user argument is the program's name. */
void gk_print_notice(void *program, const char *text);

#endif
