#include "sandbox/systemd.h"

#include <stdio.h>

#include "base/program.h"
#include "base/spawn.h"

enum {
    ANSWER_MAX = 65536,
    TIMEOUT_MS = 30000,
};

bool systemd_is_running(void)
{
    return access("/run/systemd/system", F_OK) == 0;
}

/* The environment is fixed, since the caller's may be empty, or another user's after su(1). */
static int ask(char **argv, struct buffer *out)
{
    autofree char *program = program_find_host(argv[0]);
    if (!program)
        return -ENOENT;
    argv[0] = program;
    char runtime[64];
    snprintf(runtime, sizeof runtime, "XDG_RUNTIME_DIR=/run/user/%u", (unsigned)geteuid());
    int result = spawn_output(argv, (char *[]){runtime, NULL}, ANSWER_MAX, TIMEOUT_MS, out);
    return result ?: out->length ? 0 : -EIO;
}

int systemd_show(bool user, const char *unit, const char *properties, struct buffer *out)
{
    return ask((char *[]){"systemctl", user ? "--user" : "--system", "show", "--property",
                          (char *)properties, "--", (char *)unit, NULL},
               out);
}

int systemd_start_scope(bool user, const char *name, const char *slice)
{
    char pid[16];
    snprintf(pid, sizeof pid, "%d", (int)getpid());
    /* clang-format off */
    char *argv[] = {
        "busctl", user ? "--user" : "--system", "call", "--",
        "org.freedesktop.systemd1", "/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager",
        "StartTransientUnit", "ssa(sv)a(sa(sv))", (char *)name, "fail", "5",
        "Description", "s", "sbxfs sandbox",
        "PIDs", "au", "1", pid,
        "Delegate", "b", "true",
        "CollectMode", "s", "inactive-or-failed",
        "Slice", "s", (char *)slice,
        "0", NULL};
    /* clang-format on */
    autobuffer struct buffer job = {0};
    return ask(argv, &job);
}
