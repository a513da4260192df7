/* What the option table says about itself: help and shell completions. */
#ifndef GK_BASE_HELP_H
#define GK_BASE_HELP_H

#include "base/options.h"
#include "base/str.h"

void gk_print_help(const gk_command *command);
/* False for a shell other than bash, zsh or fish. */
bool gk_print_completions(const gk_command *command, const char *shell);

#endif
