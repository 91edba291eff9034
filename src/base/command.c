#include "base/command.h"

#include <string.h>

#include "base/text.h"

static const struct flag help_flag = {"help", 'h', NULL, "show this help"};

static void print_flag(const struct flag *flag)
{
    int width = flag->letter ? printf("  -%c, ", flag->letter) : printf("      ");
    width += printf("--%s %s", flag->name, flag->value ? flag->value : "");
    printf("%*s%s\n", width < 30 ? 30 - width : 2, "", flag->help);
}

static void print_help(const struct command *command)
{
    printf("usage: sbxfs %s%s%s%s\n\n%s\n", command->name, command->flags ? " [OPTION]..." : "",
           command->operands ? " " : "", command->operands ? command->operands : "",
           command->summary);
    if (command->details)
        printf("\n%s\n", command->details);
    printf("\nOptions:\n");
    for (const struct flag *flag = command->flags; flag && flag->name; flag++)
        print_flag(flag);
    print_flag(&help_flag);
}

/* Long flags cannot be abbreviated: a script that did so would break when a flag is added. */
static bool spells(const struct flag *flag, const char *text, size_t length, bool is_long)
{
    if (!is_long)
        return flag->letter == *text;
    return strlen(flag->name) == length && strncmp(flag->name, text, length) == 0;
}

static const struct flag *find_flag(const struct command *command, const char *text, size_t length,
                                    bool is_long)
{
    for (const struct flag *flag = command->flags; flag && flag->name; flag++)
        if (spells(flag, text, length, is_long))
            return flag;
    return spells(&help_flag, text, length, is_long) ? &help_flag : NULL;
}

/* Parses the word at *at, and the next one if that is its value. Returns an exit code. */
static int parse_flags(struct arguments *args, int *at)
{
    const char *word = args->argv[*at];
    bool is_long = word[1] == '-';
    for (const char *text = word + 1 + is_long; *text;) {
        size_t length = is_long ? strcspn(text, "=") : 1;
        const struct flag *flag = find_flag(args->command, text, length, is_long);
        if (!flag)
            return command_usage_error(args, "unknown option %s%.*s", is_long ? "--" : "-",
                                       (int)length, text);
        text += length;
        const char *value = "";
        if (flag->value) {
            value = *text ? text + is_long : args->argv[++*at];
            text = "";
        } else if (is_long && *text) {
            return command_usage_error(args, "--%s takes no value", flag->name);
        }
        if (!value)
            return command_usage_error(args, "--%s needs a value: %s", flag->name, flag->value);
        args->flags[args->flag_count++] = (struct given_flag){flag, value};
    }
    return 0;
}

static int parse(struct arguments *args, int argc, int first)
{
    bool flags_ended = false;
    for (int at = first; at < argc; at++) {
        char *word = args->argv[at];
        if (flags_ended || word[0] != '-' || !word[1]) {
            args->operands[args->operand_count++] = word;
            flags_ended |= args->command->operands_end_flags;
        } else if (strcmp(word, "--") == 0) {
            flags_ended = true;
        } else if (parse_flags(args, &at) != 0) {
            return EXIT_USAGE;
        }
    }
    return 0;
}

int command_run(const struct command *command, int (*main)(const struct arguments *), int argc,
                char **argv, int first)
{
    size_t most_flags = 1;
    for (int at = first; at < argc; at++)
        most_flags += argv[at][0] == '-' ? strlen(argv[at]) : 0;
    autofree struct given_flag *flags = calloc(most_flags, sizeof *flags);
    autofree char **operands = calloc((size_t)argc + 1, sizeof(char *));
    if (!flags || !operands) {
        report("out of memory");
        return EXIT_REFUSED;
    }
    struct arguments args = {
        .command = command, .argv = argv, .flags = flags, .operands = operands};
    if (parse(&args, argc, first) != 0)
        return EXIT_USAGE;
    if (arguments_get(&args, help_flag.name)) {
        print_help(command);
        return 0;
    }
    if (args.operand_count < command->min_operands)
        return command_usage_error(&args, "%s needs %s", command->name, command->operands);
    if (command->max_operands >= 0 && args.operand_count > command->max_operands)
        return command_usage_error(&args, "unexpected argument \"%s\"",
                                   operands[command->max_operands]);
    return main(&args);
}

int command_match(const struct command *command, int argc, char **argv)
{
    const char *name = command->name;
    for (int at = 1; at < argc; at++) {
        size_t length = strcspn(name, " ");
        if (strlen(argv[at]) != length || strncmp(argv[at], name, length) != 0)
            return 0;
        if (!name[length])
            return at;
        name += length + 1;
    }
    return 0;
}

const char *arguments_next(const struct arguments *args, const char *name, size_t *cursor)
{
    while (*cursor < args->flag_count) {
        const struct given_flag *given = &args->flags[(*cursor)++];
        if (given->flag && strcmp(given->flag->name, name) == 0)
            return given->value;
    }
    return NULL;
}

const char *arguments_get(const struct arguments *args, const char *name)
{
    const char *last = NULL;
    size_t cursor = 0;
    for (const char *value; (value = arguments_next(args, name, &cursor));)
        last = value;
    return last;
}

int command_usage_error(const struct arguments *args, const char *format, ...)
{
    char message[1024];
    text_print_rest(message, format);
    report("%s; see sbxfs %s --help", message, args->command->name);
    return EXIT_USAGE;
}

int command_fail(const struct error *err)
{
    if (err->code[0])
        report("%s (%s)", err->message, err->code);
    else
        report("%s", err->message);
    return EXIT_REFUSED;
}

int command_finish(int code)
{
    int number = fflush(stdout) != 0 ? errno : ferror(stdout) ? EIO : 0;
    if (number)
        report("cannot write the output: %s", strerror(number));
    return code ?: number ? EXIT_REFUSED : 0;
}
