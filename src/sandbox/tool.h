/* Running one of sbxfs's own programs on what a session made, with no more rights than that has. */
#pragma once

#include "policy/policy.h"

/* The only place where the program can write. It is in memory, and ends with the sandbox. */
#define TOOL_FOLDER "/dev/shm"

struct tool {
    struct policy *policy;
    const struct policy_profile *profile;
    const char *workspace; /* its state folder */
    const char *program;   /* for program_find(); its one argument is TOOL_FOLDER */
    const char *readable;  /* a directory that it can read under the host's path */
};

/*
 * The sandbox has the profile's user and limits and the policy's system directories, but no mount,
 * home, network or credential. This waits for the program, which must exit with 0, and appends what
 * it has printed to `output`.
 */
must_check int tool_run(const struct tool *tool, const struct buffer *input, struct buffer *output,
                        struct error *err);
