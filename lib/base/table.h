/* Rows of results: aligned under titles on a terminal, tab-separated and without titles in a pipe. */
#ifndef GK_BASE_TABLE_H
#define GK_BASE_TABLE_H

#include "base/alloc.h"
#include "base/terminal.h"

typedef struct {
    const char *title;
    bool right;         /* aligned to the right, as numbers are */
    bool terminal_only; /* left out in a pipe */
} gk_column;

typedef struct {
    FILE *stream;
    gk_terminal terminal;
    const gk_column *columns;
    size_t column_count;
    size_t cells; /* added so far */
    gk_buf text;  /* on a terminal each cell with a NUL after it; in a pipe the current line */
    GK_LIST(size_t) widths;
} gk_table;

gk_table gk_table_start(FILE *stream, const gk_column *columns, size_t count);
/* Each adds the next cell; the last column ends the row. A pipe gets each row as it ends. Text is escaped. */
void gk_table_text(gk_table *table, gk_str text);
void gk_table_printf(gk_table *table, const char *format, ...) GK_PRINTF(2, 3);
void gk_table_size(gk_table *table, uint64_t bytes); /* "2.49 GiB" on a terminal, the number in a pipe */
void gk_table_bar(gk_table *table, double share, int columns);
/* `style` is one of the GK_STYLE strings, and shows only where colour is wanted. */
void gk_table_styled(gk_table *table, const char *style, gk_str text);
/* Prints what is left, and frees the table. No rows print no titles. */
void gk_table_end(gk_table *table);

#define GK_STYLE_BOLD "1"
#define GK_STYLE_DIM "2"
#define GK_STYLE_RED "31"
#define GK_STYLE_GREEN "32"
#define GK_STYLE_YELLOW "33"
#define GK_STYLE_CYAN "36"

/* Appends `text`, escaped, in a style if the terminal takes colour. `style` may be NULL. */
void gk_buf_styled(gk_buf *buf, const gk_terminal *terminal, const char *style, gk_str text);
/* gk_buf_bar, with the filled part in a style and the rest dim. Any share above 0 shows. */
void gk_buf_coloured_bar(gk_buf *buf, const gk_terminal *terminal, const char *style, double share, int columns);

#endif
