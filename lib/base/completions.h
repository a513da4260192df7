/* Shell completions, from the option table. */
#ifndef GK_BASE_COMPLETIONS_H
#define GK_BASE_COMPLETIONS_H

#include "base/options.h"

/* False for a shell other than bash, zsh or fish. */
bool gk_print_completions(const gk_command *command, const char *shell);

#endif
