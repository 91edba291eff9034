/* sbxfs-review: `sbxfs diff`, `apply` and `discard`, and `recover WORKSPACE` for any command. */
#include <string.h>
#include <sys/stat.h>

#include "cli/draft/commands.h"
#include "cli/draft/subject.h"
#include "draft/review/journal.h"

static int recover(const char *workspace)
{
    struct error err;
    autoclose int lock = journal_lock(workspace, &err);
    return lock < 0 || subject_recover(workspace, &err) < 0 ? command_fail(&err) : 0;
}

static int dispatch(int argc, char **argv)
{
    static const struct {
        const struct command *command;
        int (*main)(const struct arguments *args);
    } table[] = {
        {&diff_command, diff_main},
        {&apply_command, apply_main},
        {&discard_command, discard_main},
    };
    if (argc == 3 && strcmp(argv[1], "recover") == 0)
        return recover(argv[2]);
    for (size_t i = 0; i < ARRAY_SIZE(table); i++) {
        if (command_match(table[i].command, argc, argv))
            return command_run(table[i].command, table[i].main, argc, argv, 2);
    }
    report("this program is started by sbxfs diff, apply and discard");
    return EXIT_USAGE;
}

int main(int argc, char **argv)
{
    int code = dispatch(argc, argv);
    if (fflush(stdout) == 0 && !ferror(stdout))
        return code;
    report("cannot write the output: %s", strerror(errno));
    return code ? code : EXIT_REFUSED;
}
