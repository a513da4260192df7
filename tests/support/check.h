/* Assertions for the unit tests. A test program calls its cases from main, then returns check_status(). */
#ifndef TESTS_SUPPORT_CHECK_H
#define TESTS_SUPPORT_CHECK_H

#include <stdbool.h>
#include <stdio.h>

static int checks_made, checks_failed;

/* CHECK(condition) or CHECK(condition, "format", ...). Gives the condition. */
#define CHECK(condition, ...)                                                                                          \
    check_result((condition) || (check_failed(__FILE__, __LINE__, #condition), fprintf(stderr, " " __VA_ARGS__),       \
                                 fputc('\n', stderr), false))

static inline bool check_result(bool held) {
    checks_made++;
    return held;
}

static inline void check_failed(const char *file, int line, const char *condition) {
    checks_failed++;
    fprintf(stderr, "%s:%d: failed: %s", file, line, condition);
}

static inline int check_status(void) {
    printf("%d checks, %d failed\n", checks_made, checks_failed);
    return checks_failed > 0 || checks_made == 0;
}

#endif
