/*
 * The one way to run the host's git. It runs no hook and no file system monitor, uses no network
 * and no replaced object, and ignores the variables by which a calling git names its repository.
 */
#pragma once

#include <sys/types.h>

#include "base/buffer.h"
#include "base/error.h"

enum {
    GIT_WORDS_MAX = 512
};

/* The caller keeps everything that this names. */
struct git_command {
    const char *dir;     /* where git starts */
    const char *label;   /* what a message calls that; NULL for `dir` */
    const char *program; /* NULL for the git on $PATH, which is the one that made the repository */
    /* `dir` is a git directory of sbxfs's own, and git reads no config other than the one there. */
    bool is_scratch;
    /* Root runs git as this user, unless that is 0. For other callers they mean nothing. */
    uid_t uid;
    gid_t gid;
    const struct buffer *input; /* or else `input_fd`, if that is not 0 */
    int input_fd;
    struct buffer *output; /* appended to; or else `output_fd`, if that is not 0 */
    int output_fd;
    bool must_succeed; /* the exit code 1 is a failure too */
    int timeout_ms;    /* git is killed after this; with 0, it ends when the caller does */
};

/* Runs git with `words`, which end with NULL. Returns its exit code, 0 or 1; any other fails. */
must_check int git_run(const struct git_command *command, const char *const *words,
                       struct error *err);
