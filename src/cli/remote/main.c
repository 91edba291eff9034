/* sbxfs-remote: gets the command line of `sbxfs` as it is. */
#include <signal.h>
#include <string.h>

#include "cli/commands.h"
#include "cli/remote/remote.h"

static const struct {
    const char *name;
    int (*main)(const struct arguments *args);
} mains[] = {
    {"hub serve", remote_hub_serve},     {"hub enrol", remote_hub_enrol},
    {"hub client", remote_hub_client},   {"hub revoke", remote_hub_revoke},
    {"hub runners", remote_hub_runners}, {"hub send", remote_hub_send},
    {"hub remove", remote_hub_remove},   {"runner", remote_runner},
};

static int dispatch(int argc, char **argv)
{
    for (const struct command *const *each = remote_commands; *each; each++) {
        int words = command_match(*each, argc, argv);
        for (size_t i = 0; words && i < ARRAY_SIZE(mains); i++)
            if (strcmp(mains[i].name, (*each)->name) == 0)
                return command_run(*each, mains[i].main, argc, argv, words + 1);
    }
    report("this program is a part of sbxfs hub and sbxfs runner; see sbxfs --help");
    return EXIT_USAGE;
}

int main(int argc, char **argv)
{
    signal(SIGPIPE, SIG_IGN);
    return command_finish(dispatch(argc, argv));
}
