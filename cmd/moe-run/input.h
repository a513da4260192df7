/* The texts that the user gives: on the command line, in files and on standard input. */
#ifndef MOE_RUN_INPUT_H
#define MOE_RUN_INPUT_H

#include "settings.h"

#include "base/str.h"

typedef struct {
    char *model;
    gk_buf system, prompt, piped, schema; /* `data` is NULL for one that was not given */
    bool interactive;                     /* there is no prompt, and a person is typing */
} user_input;

/* Free it after a failure too. */
bool read_input(const settings *s, user_input *input, gk_error *err);
void free_input(user_input *input);

/* The prompt, then `piped`. */
gk_buf joined_prompt(const settings *s, gk_str prompt, gk_str piped);

#endif
