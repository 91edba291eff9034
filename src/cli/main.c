/* Finds the command that a line names, and lists them all. */
#include <string.h>

#include "base/program.h"
#include "base/text.h"
#include "cli/commands.h"

/* Lists the commands whose names start with `prefix`. */
static void print_commands(FILE *out, const char *prefix)
{
    fprintf(out, "usage: sbxfs %sCOMMAND [OPTION]... [ARGUMENT]...\n", prefix);
    for (const struct command_group *group = command_groups; group->title; group++) {
        bool titled = false;
        for (const struct command *const *each = group->commands; *each; each++) {
            if (!text_starts_with((*each)->name, prefix))
                continue;
            if (!titled)
                fprintf(out, "\n%s:\n", group->title);
            titled = true;
            fprintf(out, "  %-13s %s\n", (*each)->name, (*each)->summary);
        }
    }
    fprintf(out, "\nEach command has --help. The manual is sbxfs(1).\n");
}

static bool asks_for_help(const char *word)
{
    return word && (!strcmp(word, "--help") || !strcmp(word, "-h") || !strcmp(word, "help"));
}

static int dispatch(int argc, char **argv)
{
    char prefix[32];
    snprintf(prefix, sizeof prefix, "%s ", argv[1]);
    bool has_subcommands = false;
    const char *nearest = NULL;
    size_t least = 3;
    for (const struct command_group *group = command_groups; group->title; group++) {
        for (const struct command *const *each = group->commands; *each; each++) {
            int words = command_match(*each, argc, argv);
            if (words)
                return command_run(*each, (*each)->main, argc, argv, words + 1);
            has_subcommands |= text_starts_with((*each)->name, prefix);
            size_t distance = text_distance(argv[1], (*each)->name);
            if (distance < least) {
                least = distance;
                nearest = (*each)->name;
            }
        }
    }
    if (has_subcommands) {
        print_commands(asks_for_help(argv[2]) ? stdout : stderr, prefix);
        return asks_for_help(argv[2]) ? 0 : EXIT_USAGE;
    }
    /* Where /sbin has no helper of ours, mount.fuse3 runs `sbxfs SOURCE DIR -o OPTIONS`. */
    if (argc == 5 && strcmp(argv[3], "-o") == 0) {
        struct error err;
        program_exec("mount.fuse.sbxfs", argv, &err);
        return command_fail(&err);
    }
    if (nearest)
        report("unknown command \"%s\"; did you mean \"%s\"?", argv[1], nearest);
    else
        report("unknown command \"%s\"; see sbxfs --help", argv[1]);
    return EXIT_USAGE;
}

int main(int argc, char **argv)
{
    int code = 0;
    if (argc < 2) {
        print_commands(stderr, "");
        code = EXIT_USAGE;
    } else if (asks_for_help(argv[1])) {
        print_commands(stdout, "");
    } else if (strcmp(argv[1], "--version") == 0) {
        puts(PACKAGE_STRING);
    } else {
        code = dispatch(argc, argv);
    }
    return command_finish(code);
}
