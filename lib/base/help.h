/* --help, from the option table. */
#ifndef GK_BASE_HELP_H
#define GK_BASE_HELP_H

#include "base/options.h"
#include "base/str.h"

/* Those that gk_parse_command answers itself. The last has no names. */
extern const gk_option gk_common_options[];

void gk_print_help(const gk_command *command);

#endif
