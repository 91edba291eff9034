/* A command that is `sbxfs run` with steps of its own, as `sbxfs agent` is. */
#pragma once

#include "cli/run/run.h"
#include "cli/run/settings.h"

/* They are called in this order. A failure ends the run. */
struct run_hooks {
    /* The workspace lasts until end() has returned. */
    int (*begin)(void *context, const struct workspace *workspace, struct error *err);
    /* In place of run_settings_read(), and as often. */
    int (*read_settings)(void *context, struct run_settings *settings, json_t *defaults,
                         struct error *err);
    /* The spec is complete, and the sandbox has not started. */
    int (*prepare)(void *context, const struct plan *plan, struct launch_spec *spec,
                   struct error *err);
    /* Called if the run had a session, even if its command did not start. */
    void (*end)(void *context);
    void *context;
};

/* All of `sbxfs run`, for a command that has RUN_FLAGS. Returns the exit code. */
int run_with_hooks(const struct arguments *args, const struct run_hooks *hooks);

/* clang-format off */
#define RUN_FLAGS \
    SESSION_FLAGS, \
    {"env", 0, "NAME[=VALUE]", "pass on or set an environment variable"}, \
    {"timeout", 0, "TIME", "stop the command after this long, such as 90s or 10m; 0 for never"}, \
    {"in", 0, "FILE", "copy this file to $SBXFS_INBOX"}, \
    {"out", 0, "DIR", "deliver the files of $SBXFS_OUTBOX to this directory"}, \
    {"learn", 0, NULL, "record what the session reads, for sbxfs learn"}, \
    {"keep-children", 0, NULL, "let the command's children outlive it and the caller"}, \
    {"quiet", 'q', NULL, "do not list denials or show progress"}
/* clang-format on */
