#include "base/error.h"

#include "base/terminal.h"

#include <errno.h>
#include <stdarg.h>

void gk_error_set(gk_error *err, gk_code code, const char *next, const char *format, ...) {
    char what[sizeof err->what]; /* an argument may be the old text */
    va_list args;
    va_start(args, format);
    vsnprintf(what, sizeof what, format, args);
    va_end(args);
    memcpy(err->what, what, strlen(what) + 1);
    err->code = code;
    err->next = next;
}

void gk_error_set_errno(gk_error *err, const char *format, ...) {
    int number = errno;
    char subject[sizeof err->what];
    va_list args;
    va_start(args, format);
    vsnprintf(subject, sizeof subject, format, args);
    va_end(args);

    gk_code code = GK_IO;
    const char *next = "check the path and the disk";
    if (number == ENOENT || number == ENOTDIR) {
        code = GK_NOT_FOUND;
        next = "check the path";
    } else if (number == EACCES || number == EPERM || number == EROFS) {
        code = GK_DENIED;
        next = "check its owner and permissions";
    } else if (number == ENOSPC || number == EDQUOT) {
        next = "free some disk space";
    } else if (number == EMFILE) {
        next = "raise the limit on open files with ulimit -n";
    }
    gk_error_set(err, code, next, "%s: %s", subject, strerror(number));
}

void gk_error_prefix(gk_error *err, const char *format, ...) {
    char context[sizeof err->what];
    va_list args;
    va_start(args, format);
    vsnprintf(context, sizeof context, format, args);
    va_end(args);
    gk_error_set(err, err->code, err->next, "%s: %s", context, err->what);
}

void gk_print_notice(void *program, const char *text) {
    gk_error notice = {0};
    snprintf(notice.what, sizeof notice.what, "%s", text);
    gk_report(program, &notice);
}

int gk_report(const char *program, const gk_error *err) {
    gk_buf message = {0};
    gk_buf_printf(&message, "%s: ", program);
    gk_buf_escaped(&message, gk_str_of(err->what));
    if (err->next)
        gk_buf_printf(&message, "\n  try: %s", err->next);
    fprintf(stderr, "%s\n", message.data);
    gk_buf_free(&message);
    return err->code == GK_USAGE ? 2 : err->code == GK_NO_FIT ? 3 : 1;
}
