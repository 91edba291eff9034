/* `sbxfs completions`: turns the command tables into a script for a shell. */
#include <string.h>

#include "cli/commands.h"

typedef void command_printer(const struct command *command);

static void each_command(command_printer *print)
{
    for (const struct command_group *group = command_groups; group->title; group++)
        for (const struct command *const *each = group->commands; *each; each++)
            print(*each);
}

/* Prints `text` for use between single quotes, with a backslash before each of `special`. */
static void print_quoted(const char *text, const char *special)
{
    for (; *text; text++) {
        if (*text == '\'')
            fputs("'\\''", stdout);
        else
            printf("%s%c", strchr(special, *text) ? "\\" : "", *text);
    }
}

static void print_bash_name(const struct command *command)
{
    printf("        '%s'\n", command->name);
}

static void print_bash_flags(const struct command *command)
{
    printf("    '%s '*)\n        words='--help", command->name);
    for (const struct flag *flag = command->flags; flag && flag->name; flag++)
        printf(" --%s", flag->name);
    printf("'\n        ;;\n");
}

/* Where there is no reply, "-o default" completes file names. */
static void print_bash(void)
{
    puts("_sbxfs() {\n"
         "    local word=${COMP_WORDS[COMP_CWORD]} before words name\n"
         "    printf -v before '%s ' \"${COMP_WORDS[@]:1:COMP_CWORD-1}\"\n"
         "    before=${before# }\n"
         "    COMPREPLY=()\n"
         "    local names=(");
    each_command(print_bash_name);
    puts("    )\n"
         "    case $before in\n"
         "    *' -- ')\n"
         "        mapfile -t COMPREPLY < <(compgen -c -- \"$word\")\n"
         "        return\n"
         "        ;;\n"
         "    *' -- '*) return ;;");
    each_command(print_bash_flags);
    puts("    esac\n"
         "    [[ $word == -* ]] || words=\n"
         "    for name in \"${names[@]}\"; do\n"
         "        [[ $name == \"$before\"* ]] || continue\n"
         "        name=${name#\"$before\"}\n"
         "        words+=\" ${name%% *}\"\n"
         "    done\n"
         "    mapfile -t COMPREPLY < <(compgen -W \"$words\" -- \"$word\")\n"
         "}\n"
         "complete -o default -F _sbxfs sbxfs");
}

static void print_zsh_name(const struct command *command)
{
    printf("    '%s:", command->name);
    print_quoted(command->summary, "");
    puts("'");
}

static void print_zsh_flag(const struct flag *flag, const char *dashes, const char *name,
                           int length)
{
    const char *joiner = dashes[1] ? "=" : "+";
    printf("        '*%s%.*s%s[", dashes, length, name, flag->value ? joiner : "");
    print_quoted(flag->help, "[]\\");
    putchar(']');
    if (flag->value) {
        putchar(':');
        print_quoted(flag->value, ":\\");
        fputs(":_files", stdout);
    }
    puts("' \\");
}

static void print_zsh_flags(const struct command *command)
{
    int words = strchr(command->name, ' ') ? 2 : 1;
    printf("'%s '*)\n    shift %d words\n    (( CURRENT -= %d ))\n    _arguments -s -S \\\n",
           command->name, words, words);
    for (const struct flag *flag = command->flags; flag && flag->name; flag++) {
        print_zsh_flag(flag, "--", flag->name, (int)strlen(flag->name));
        if (flag->letter)
            print_zsh_flag(flag, "-", &flag->letter, 1);
    }
    printf("        '--help[show help]' %s\n    ;;\n", command->operands_end_flags
                                                           ? "'*:::command:_normal'"
                                                       : command->max_operands ? "'*:file:_files'"
                                                                               : "");
}

static void print_zsh(void)
{
    puts("#compdef sbxfs\n"
         "local before=\"${words[2,CURRENT-1]} \"\n"
         "local -a names=(");
    each_command(print_zsh_name);
    puts(")\n"
         "case $before in");
    each_command(print_zsh_flags);
    puts("*)\n"
         "    before=${before# }\n"
         "    names=(${${(M)names:#$before*}#$before})\n"
         "    local -aU choices\n"
         "    local name\n"
         "    for name in $names; do\n"
         "        [[ ${name%%:*} == *' '* ]] && name=${name%% *}\n"
         "        choices+=($name)\n"
         "    done\n"
         "    _describe command choices\n"
         "    ;;\n"
         "esac");
}

static void print_fish_command(const struct command *command)
{
    const char *name = command->name;
    const char *space = strchr(name, ' ');
    int prefix_length = space ? (int)(space - name) : 0;
    if (space)
        printf("complete -c sbxfs -f -n '__sbxfs_at' -a %.*s\n", prefix_length, name);
    printf("complete -c sbxfs -f -n '__sbxfs_at %.*s' -a %s -d '", prefix_length, name,
           space ? space + 1 : name);
    print_quoted(command->summary, "\\");
    printf("'\ncomplete -c sbxfs -n '__sbxfs_in %s' -l help -d 'show help'\n", name);
    for (const struct flag *flag = command->flags; flag && flag->name; flag++) {
        printf("complete -c sbxfs -n '__sbxfs_in %s' -l %s%s", name, flag->name,
               flag->value ? " -r" : "");
        if (flag->letter)
            printf(" -s %c", flag->letter);
        fputs(" -d '", stdout);
        print_quoted(flag->help, "\\");
        puts("'");
    }
}

static void print_fish(void)
{
    puts("function __sbxfs_at\n"
         "    set -l words (commandline -opc)\n"
         "    test \"$words[2..-1]\" = \"$argv\"\n"
         "end\n"
         "function __sbxfs_in\n"
         "    set -l words (commandline -opc)\n"
         "    not contains -- -- $words; and string match -q -- \"$argv *\" \"$words[2..-1] \"\n"
         "end");
    each_command(print_fish_command);
}

static int completions_main(const struct arguments *args)
{
    static const struct {
        const char *name;
        void (*print)(void);
    } shells[] = {{"bash", print_bash}, {"zsh", print_zsh}, {"fish", print_fish}};
    for (size_t i = 0; i < ARRAY_SIZE(shells); i++) {
        if (strcmp(shells[i].name, args->operands[0]) == 0) {
            shells[i].print();
            return 0;
        }
    }
    return command_usage_error(args, "there are no completions for \"%s\"", args->operands[0]);
}

static const struct command completions = {
    .name = "completions",
    .operands = "bash|zsh|fish",
    .summary = "print a completion script for a shell",
    .min_operands = 1,
    .max_operands = 1,
    .main = completions_main,
};

const struct command *const shell_commands[] = {&completions, NULL};
