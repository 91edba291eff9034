#include "cli/commands.h"

#include <string.h>

#include "cli/run/run.h"
#include "ipc/inside.h"
#include "mcp/mcp.h"

/* The server itself always runs in a sandbox. Outside of one, this is `sbxfs run` of it. */
static int mcp_main(const struct arguments *args)
{
    if (inside_sandbox() && args->flag_count > 0)
        return command_usage_error(args,
                                   "inside a sandbox it serves that session, and takes no options");
    if (inside_sandbox())
        return mcp_serve();

    static const char *const tail[] = {"--quiet", "--timeout", "0", "--", "sbxfs", "mcp"};
    size_t given = 2;
    while (args->argv[given] && strcmp(args->argv[given], "--") != 0)
        given++;
    autofree char **argv = calloc(given + ARRAY_SIZE(tail) + 1, sizeof *argv);
    struct error err = {ENOMEM, "", "out of memory"};
    if (!argv)
        return command_fail(&err);
    memcpy(argv, args->argv, given * sizeof *argv);
    memcpy(argv + given, tail, sizeof tail);
    argv[1] = "run";
    execv("/proc/self/exe", argv);
    error_fill_system(&err, errno, "cannot start sbxfs run");
    return command_fail(&err);
}

static const struct command mcp = {
    .name = "mcp",
    .summary = "serve a session's tools over the Model Context Protocol",
    .details =
        "The server speaks on stdin and stdout, and runs in a sandbox as `sbxfs run` makes it.\n"
        "Its tools run commands, also in the background, work on files and images, and show\n"
        "a draft's diff and checkpoints.\n"
        "sbxfs-control(7) shows how to add it to a coding agent.",
    .flags = (const struct flag[]){SESSION_FLAGS, {0}},
    .main = mcp_main,
};

const struct command *const request_commands[] = {&ctl_command, &mcp, NULL};
