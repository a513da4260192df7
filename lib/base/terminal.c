#include "base/terminal.h"

#include "base/alloc.h"
#include "base/os.h"
#include "base/size.h"

#include <math.h>
#include <sys/ioctl.h>
#include <unistd.h>
#include <utf8proc.h>

static bool locale_is_utf8(void) {
    const char *names[] = {"LC_ALL", "LC_CTYPE", "LANG"};
    for (size_t i = 0; i < GK_COUNT(names); i++) {
        const char *value = getenv(names[i]);
        if (value && *value)
            return strcasestr(value, "UTF-8") || strcasestr(value, "UTF8");
    }
    return false;
}

gk_terminal gk_terminal_of(FILE *stream) {
    gk_terminal terminal = {.is_terminal = isatty(fileno(stream)), .unicode = locale_is_utf8(), .columns = 80};
    const char *no_colour = getenv("NO_COLOR"), *kind = getenv("TERM");
    terminal.colour = terminal.is_terminal && !(no_colour && *no_colour) && !(kind && strcmp(kind, "dumb") == 0);
    struct winsize size;
    if (terminal.is_terminal && ioctl(fileno(stream), TIOCGWINSZ, &size) == 0 && size.ws_col > 0)
        terminal.columns = size.ws_col;
    return terminal;
}

bool gk_is_harmful(int32_t code) {
    return code < 0x20 || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

static void add_escaped(gk_buf *buf, gk_str text, bool keep_lines) {
    gk_buf_text(buf, "");
    for (size_t at = 0; at < text.size;) {
        utf8proc_int32_t code;
        utf8proc_ssize_t size = utf8proc_iterate((const uint8_t *)text.data + at, text.size - at, &code);
        bool spacing = code == '\n' || code == '\t';
        if (size > 0 && (!gk_is_harmful(code) || (keep_lines && spacing))) {
            gk_buf_add(buf, text.data + at, size);
            at += size;
            continue;
        }
        if (spacing)
            gk_buf_text(buf, code == '\n' ? "\\n" : "\\t");
        else
            gk_buf_printf(buf, "\\x%02x", (uint8_t)text.data[at]);
        at++;
    }
}

void gk_buf_escaped(gk_buf *buf, gk_str text) {
    add_escaped(buf, text, false);
}

void gk_buf_escaped_lines(gk_buf *buf, gk_str text) {
    add_escaped(buf, text, true);
}

/* How much of `text` fits in `limit` columns, and the columns that it takes. */
static size_t fitting_bytes(gk_str text, size_t limit, size_t *columns) {
    size_t at = 0;
    for (*columns = 0; at < text.size;) {
        const char *colour_end = text.data[at] == '\x1b' ? memchr(text.data + at, 'm', text.size - at) : NULL;
        if (colour_end) {
            at = colour_end + 1 - text.data;
            continue;
        }
        utf8proc_int32_t code;
        utf8proc_ssize_t size = utf8proc_iterate((const uint8_t *)text.data + at, text.size - at, &code);
        size_t width = size > 0 ? utf8proc_charwidth(code) : 1;
        if (*columns + width > limit)
            break;
        *columns += width;
        at += size > 0 ? size : 1;
    }
    return at;
}

size_t gk_display_width(gk_str text) {
    size_t columns;
    fitting_bytes(text, SIZE_MAX, &columns);
    return columns;
}

gk_str gk_display_prefix(gk_str text, size_t columns) {
    return (gk_str){text.data, fitting_bytes(text, columns, &columns)};
}

void gk_buf_bar(gk_buf *buf, const gk_terminal *terminal, double share, int columns) {
    long filled = lround(fmin(fmax(share, 0), 1) * columns);
    for (int i = 0; i < columns; i++)
        gk_buf_text(buf, terminal->unicode ? (i < filled ? "█" : "░") : (i < filled ? "#" : "."));
}

bool gk_flush_output(gk_error *err) {
    return (fflush(stdout) == 0 && !ferror(stdout)) || gk_fail_errno(err, "standard output");
}

gk_progress gk_progress_start(void) {
    double now = gk_now();
    return (gk_progress){.terminal = gk_terminal_of(stderr), .drawn_at = now, .sampled_at = now};
}

static void sample_rate(gk_progress *progress, uint64_t done, double now) {
    double seconds = now - progress->sampled_at;
    if (done >= progress->sampled_bytes) {
        double rate = (double)(done - progress->sampled_bytes) / seconds;
        progress->rate += (rate - progress->rate) * (progress->rate > 0 ? 1 - exp(-seconds / 2) : 1);
    }
    progress->sampled_at = now;
    progress->sampled_bytes = done;
}

void gk_progress_show(gk_progress *progress, const char *label, uint64_t done, uint64_t total) {
    if (!progress->terminal.is_terminal)
        return;
    double now = gk_now();
    if (now - progress->drawn_at < 0.15)
        return;
    progress->drawn_at = now;
    sample_rate(progress, done, now);

    gk_buf figures = {0}, line = {0};
    gk_buf_printf(&figures, " %s", gk_size_label(done).text);
    if (total)
        gk_buf_printf(&figures, " of %s", gk_size_label(total).text);
    gk_buf_printf(&figures, ", %s/s", gk_size_label((uint64_t)progress->rate).text);
    if (total > done && progress->rate >= 1)
        gk_buf_printf(&figures, ", %s left", gk_duration_label((double)(total - done) / progress->rate).text);

    /* The last column stays empty: a line that wraps cannot be redrawn. */
    int columns = progress->terminal.columns - 1, bar = total && columns >= 79 ? columns / 6 : 0;
    gk_buf_escaped(&line, gk_str_of(label));
    line.size = gk_display_prefix(gk_buf_view(&line), GK_MAX(columns - bar - 1 - (int)figures.size, 0)).size;
    if (bar) {
        gk_buf_text(&line, " ");
        gk_buf_bar(&line, &progress->terminal, (double)done / (double)total, bar);
    }
    gk_buf_str(&line, gk_buf_view(&figures));
    gk_str shown = gk_display_prefix(gk_buf_view(&line), columns);
    fprintf(stderr, "\r%.*s\x1b[K", GK_STR_ARG(shown));
    progress->visible = true;
    gk_buf_free(&figures);
    gk_buf_free(&line);
}

void gk_progress_clear(gk_progress *progress) {
    if (progress->visible)
        fputs("\r\x1b[K", stderr);
    progress->visible = false;
}
