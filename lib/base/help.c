#include "base/help.h"

enum { HELP_COLUMN = 30, HELP_WIDTH = 80 };

const gk_option gk_common_options[] = {
    {"-h --help", .help = "show this help"},
    {"--version", .help = "show the version"},
    {"--completions", "bash|zsh|fish", .help = "print completions for a shell"},
    {0},
};

static void print_option(const gk_option *option) {
    gk_str word;
    int column = printf("  ");
    for (const char *names = option->names; gk_next_field(&names, ' ', &word);)
        column += printf("%.*s%s", GK_STR_ARG(word), *names ? ", " : "");
    if (option->value)
        column += printf(" %s", option->value);
    bool first = true;
    for (const char *help = option->help; gk_next_field(&help, ' ', &word); first = false) {
        if (first ? column >= HELP_COLUMN - 1 : column + 1 + word.size > HELP_WIDTH)
            column = printf("\n") - 1;
        column += printf("%*s%.*s", GK_MAX(HELP_COLUMN - column, 1), "", GK_STR_ARG(word));
    }
    putchar('\n');
}

void gk_print_help(const gk_command *command) {
    printf("%s: %s\n\n", command->name, command->summary);
    gk_str form;
    const char *lead = "Usage:";
    for (const char *usage = command->usage; gk_next_field(&usage, '\n', &form); lead = "")
        printf("%-6s %s %.*s\n", lead, command->name, GK_STR_ARG(form));
    for (size_t i = 0; i < command->option_count; i++) {
        const gk_option *option = &command->options[i];
        if (i == 0 || !option->names)
            printf("\n%s:\n", option->names ? "Options" : option->help);
        if (option->names)
            print_option(option);
    }
    printf("\nIn every tool:\n");
    for (const gk_option *option = gk_common_options; option->names; option++)
        print_option(option);
    printf("\nThe manual has the rest: man %s\n", command->name);
}
