#include "base/help.h"

enum { HELP_COLUMN = 30, HELP_WIDTH = 80 };

/* Lists the cached models, one a line. */
#define CACHED_MODELS "gguf-fetch --list 2>/dev/null | awk -F '\\t' '{print $NF}'"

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
    printf("\nThe manual has the rest: man %s\n", command->name);
}

/* Prints the words of `list` with `joint` between them. */
static void print_joined(const char *list, char separator, const char *joint) {
    for (gk_str word; gk_next_field(&list, separator, &word);)
        printf("%.*s%s", GK_STR_ARG(word), *list ? joint : "");
}

/* Prints text for the inside of single quotes, without the characters that the shells give a meaning there. */
static void print_description(const char *text) {
    for (; *text; text++)
        if (!strchr("'[]\\", *text))
            putchar(*text);
}

static bool takes_value(const gk_option *option) {
    return option->value && option->value[0] != '[';
}

static bool has_choices(const gk_option *option) {
    return option->kind == GK_OPTION_CHOICE;
}

static void print_bash(const gk_command *command) {
    printf("_%s() {\n    local cur prev\n    _init_completion -n : || return\n    case $prev in\n", command->name);
    for (const gk_option *option = command->options; option < command->options + command->option_count; option++) {
        if (!takes_value(option))
            continue;
        printf("    ");
        print_joined(option->names, ' ', " | ");
        printf(") %s", option->kind == GK_OPTION_PATH ? "_filedir; " : "");
        if (has_choices(option)) {
            printf("mapfile -t COMPREPLY < <(compgen -W '");
            print_joined(option->value, '|', " ");
            printf("' -- \"$cur\"); ");
        }
        printf("return ;;\n");
    }
    printf("    esac\n    if [[ $cur == -* ]]; then\n        mapfile -t COMPREPLY < <(compgen -W '");
    for (size_t i = 0; i < command->option_count; i++)
        if (command->options[i].names)
            printf(" %s", command->options[i].names);
    printf("' -- \"$cur\")\n        return\n    fi\n    _filedir\n    local model\n"
           "    while IFS= read -r model; do\n"
           "        [[ $model == \"$cur\"* ]] && COMPREPLY+=(\"$(printf %%q \"$model\")\")\n"
           "    done < <(%s)\n    __ltrim_colon_completions \"$cur\"\n}\ncomplete -F _%s %s\n",
           CACHED_MODELS, command->name, command->name);
}

static void print_zsh(const gk_command *command) {
    printf("#compdef %s\n_ggufkit_models() {\n    _files\n    compadd -- ${(f)\"$(%s)\"}\n}\n_arguments", command->name,
           CACHED_MODELS);
    for (const gk_option *option = command->options; option < command->options + command->option_count; option++) {
        gk_str name;
        for (const char *names = option->names; gk_next_field(&names, ' ', &name);) {
            printf(" \\\n    '%s%.*s[", option->kind == GK_OPTION_TEXTS ? "*" : "", GK_STR_ARG(name));
            print_description(option->help);
            printf("]%s", !takes_value(option) ? "" : option->kind == GK_OPTION_PATH ? ":file:_files" : ":value:");
            if (has_choices(option)) {
                putchar('(');
                print_joined(option->value, '|', " ");
                putchar(')');
            }
            putchar('\'');
        }
    }
    printf(" \\\n    '*:model:_ggufkit_models'\n");
}

static void print_fish(const gk_command *command) {
    printf("function __ggufkit_models\n    %s\nend\ncomplete -c %s -a '(__ggufkit_models)'\n", CACHED_MODELS,
           command->name);
    for (const gk_option *option = command->options; option < command->options + command->option_count; option++) {
        if (!option->names)
            continue;
        printf("complete -c %s", command->name);
        gk_str name;
        for (const char *names = option->names; gk_next_field(&names, ' ', &name);) {
            int dashes = name.data[1] == '-' ? 2 : 1;
            printf(" -%c %.*s", dashes == 2 ? 'l' : 'o', (int)name.size - dashes, name.data + dashes);
        }
        printf("%s", !takes_value(option) ? "" : option->kind == GK_OPTION_PATH ? " -r" : " -x");
        if (has_choices(option)) {
            printf(" -a '");
            print_joined(option->value, '|', " ");
            putchar('\'');
        }
        printf(" -d '");
        print_description(option->help);
        printf("'\n");
    }
}

bool gk_print_completions(const gk_command *command, const char *shell) {
    if (strcmp(shell, "bash") == 0)
        print_bash(command);
    else if (strcmp(shell, "zsh") == 0)
        print_zsh(command);
    else if (strcmp(shell, "fish") == 0)
        print_fish(command);
    else
        return false;
    return true;
}
