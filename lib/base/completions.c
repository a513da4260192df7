#include "base/completions.h"

#include "base/help.h"

#include <ctype.h>

/* Lists the cached models, one a line. */
#define CACHED_MODELS "gguf-fetch --list 2>/dev/null | awk -F '\\t' '{ print $NF }'"

/* What may follow an option. */
typedef enum { NOTHING, ANYTHING, PATH, MODEL, CHOICE, VALUE_KINDS } value_kind;

static value_kind value_of(const gk_option *option) {
    if (!option->value || option->value[0] == '[')
        return NOTHING;
    if (strchr(option->value, '|'))
        return CHOICE;
    return option->kind == GK_OPTION_PATH ? PATH : strcmp(option->value, "MODEL") == 0 ? MODEL : ANYTHING;
}

static void each_option(const gk_command *command, void (*print)(const gk_command *, const gk_option *)) {
    for (size_t i = 0; i < command->option_count; i++)
        if (command->options[i].names)
            print(command, &command->options[i]);
    for (const gk_option *option = gk_common_options; option->names; option++)
        print(command, option);
}

/* A word in capitals, as in "N|all", stands for something else and is not offered. */
static void print_choices(const gk_option *option, const char *before, const char *after) {
    if (value_of(option) != CHOICE)
        return;
    fputs(before, stdout);
    gk_str word;
    for (const char *words = option->value; gk_next_field(&words, '|', &word);)
        if (!isupper((unsigned char)word.data[0]))
            printf("%.*s%s", GK_STR_ARG(word), *words ? " " : "");
    fputs(after, stdout);
}

/* For the inside of single quotes. */
static void print_description(const char *text, const char *escaped) {
    for (; *text; text++)
        if (*text == '\'')
            fputs("'\\''", stdout);
        else
            printf("%s%c", strchr(escaped, *text) ? "\\" : "", *text);
}

static void print_bash_names(const gk_command *command, const gk_option *option) {
    (void)command;
    printf("\n            %s", option->names);
}

static void print_bash_case(const gk_command *command, const gk_option *option) {
    static const char *const actions[VALUE_KINDS] = {[ANYTHING] = "", [PATH] = "_filedir; ", [CHOICE] = ""};
    (void)command;
    if (!actions[value_of(option)])
        return;
    gk_str name;
    fputs("    ", stdout);
    for (const char *names = option->names; gk_next_field(&names, ' ', &name);)
        printf("%.*s%s", GK_STR_ARG(name), *names ? " | " : ") ");
    print_choices(option, "mapfile -t COMPREPLY < <(compgen -W '", "' -- \"$cur\"); ");
    printf("%sreturn ;;\n", actions[value_of(option)]);
}

/* Readline ends a word at a colon, so $2 may be only the end of a reference, and only that end is replaced. */
static void print_bash(const gk_command *command) {
    printf("# Needs bash-completion.\n"
           "_%s() {\n"
           "    local cur prev words cword split\n"
           "    _init_completion -s -n :@ || return\n"
           "    case $prev in\n",
           command->name);
    each_option(command, print_bash_case);
    fputs("    esac\n"
          "    if [[ $cur == -* ]]; then\n"
          "        mapfile -t COMPREPLY < <(compgen -W '",
          stdout);
    each_option(command, print_bash_names);
    printf("' -- \"$cur\")\n"
           "        return\n"
           "    fi\n"
           "    _filedir\n"
           "    compopt -o filenames\n"
           "    local model typed=${cur//\\\\/} end=${2//\\\\/}\n"
           "    while IFS= read -r model; do\n"
           "        [[ $model != \"$typed\"* ]] || COMPREPLY+=(\"$model\")\n"
           "    done < <(%s)\n"
           "    COMPREPLY=(\"${COMPREPLY[@]#\"${typed%%\"$end\"}\"}\")\n"
           "}\n"
           "complete -F _%s %s\n",
           CACHED_MODELS, command->name, command->name);
}

static void print_zsh_option(const gk_command *command, const gk_option *option) {
    static const char *const actions[VALUE_KINDS] = {[NOTHING] = "",
                                                     [ANYTHING] = ":value: ",
                                                     [PATH] = ":file:_files",
                                                     [MODEL] = ":model:_ggufkit_models",
                                                     [CHOICE] = ""};
    (void)command;
    gk_str name;
    for (const char *names = option->names; gk_next_field(&names, ' ', &name);) {
        printf("        '%s%.*s%s[", option->kind == GK_OPTION_TEXTS ? "*" : "", GK_STR_ARG(name),
               value_of(option) != NOTHING && name.data[1] == '-' ? "=" : "");
        print_description(option->help, "[]\\");
        putchar(']');
        print_choices(option, ":value:(", ")");
        printf("%s' \\\n", actions[value_of(option)]);
    }
}

/* The file may be in fpath, or be sourced. */
static void print_zsh(const gk_command *command) {
    const char *name = command->name;
    printf("#compdef %s\n"
           "_ggufkit_models() {\n"
           "    local -a models=(${(f)\"$(%s)\"})\n"
           "    _alternative 'files:file:_files' 'models:cached model:compadd -a models'\n"
           "}\n"
           "_%s() {\n"
           "    _arguments -S \\\n",
           name, CACHED_MODELS, name);
    each_option(command, print_zsh_option);
    printf("        '*:model:_ggufkit_models'\n"
           "}\n"
           "if [[ $funcstack[1] == _%s ]]; then _%s \"$@\"; else compdef _%s %s; fi\n",
           name, name, name, name);
}

static void print_fish_option(const gk_command *command, const gk_option *option) {
    static const char *const actions[VALUE_KINDS] = {
        [NOTHING] = "", [ANYTHING] = " -x", [PATH] = " -r", [MODEL] = " -r -a '(__ggufkit_models)'", [CHOICE] = " -x"};
    printf("complete -c %s", command->name);
    gk_str name;
    for (const char *names = option->names; gk_next_field(&names, ' ', &name);) {
        int dashes = name.data[1] == '-' ? 2 : 1;
        printf(" -%c %.*s", dashes == 2 ? 'l' : 'o', (int)name.size - dashes, name.data + dashes);
    }
    fputs(actions[value_of(option)], stdout);
    print_choices(option, " -a '", "'");
    fputs(" -d '", stdout);
    print_description(option->help, "\\");
    puts("'");
}

static void print_fish(const gk_command *command) {
    printf("function __ggufkit_models\n    %s\nend\ncomplete -c %s -a '(__ggufkit_models)'\n", CACHED_MODELS,
           command->name);
    each_option(command, print_fish_option);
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
