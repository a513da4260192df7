/* Output for people and for pipes. */
#ifndef GK_BASE_TERMINAL_H
#define GK_BASE_TERMINAL_H

#include "base/str.h"

#include <stdint.h>

typedef struct {
    bool is_terminal;
    bool colour;  /* a terminal, with NO_COLOR unset and TERM not "dumb" */
    bool unicode; /* the locale's character set is UTF-8 */
    int columns;
} gk_terminal;

gk_terminal gk_terminal_of(FILE *stream);

/* Controls, and the marks that reorder or break a line. */
bool gk_is_harmful(int32_t code);
/* Appends outside text as one harmless line: controls, tabs, newlines and invalid bytes become \t, \n or \xNN. */
void gk_buf_escaped(gk_buf *buf, gk_str text);
/* The same, but newlines and tabs stay. */
void gk_buf_escaped_lines(gk_buf *buf, gk_str text);
/* The columns that `text` takes up, not counting colour sequences. */
size_t gk_display_width(gk_str text);
/* As much of `text` as fits in `columns`. */
gk_str gk_display_prefix(gk_str text, size_t columns);
/* Appends a bar of `columns` columns, `share` (0 to 1) of it filled. */
void gk_buf_bar(gk_buf *buf, const gk_terminal *terminal, double share, int columns);

/* Flushes standard output, and fails if anything written to it was lost. */
bool gk_flush_output(gk_error *err);

/* One line on standard error with bytes, rate and time left. It draws only on a terminal. */
typedef struct {
    gk_terminal terminal;
    double drawn_at, sampled_at, rate;
    uint64_t sampled_bytes;
    bool visible;
} gk_progress;

gk_progress gk_progress_start(void);
/* Call it as often as you like. A `total` of 0 is unknown. */
void gk_progress_show(gk_progress *progress, const char *label, uint64_t done, uint64_t total);
void gk_progress_clear(gk_progress *progress);

#endif
