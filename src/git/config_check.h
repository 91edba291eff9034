/*
 * Which changes a session may make to a repository's config: those that can neither make git run
 * code, nor lead the name of a remote elsewhere. Nothing here does I/O.
 */
#pragma once

#include "git/config_file.h"

/* What a name means in the settings that git reads besides the file. From less to more. */
enum git_remote_use {
    GIT_REMOTE_UNUSED,
    GIT_REMOTE_NAMED, /* it may be a remote, or a setting refers to it as one */
    GIT_REMOTE_DEFINED,
};

/* The name that `entry` uses as a remote's, or NULL. It sets *use. */
const char *gitconfig_entry_remote(const struct gitconfig_entry *entry, enum git_remote_use *use);

/* What the check has to know of the file's surroundings. */
struct gitconfig_place {
    bool is_module; /* it is the config of a submodule */
    /* For a draft, the host's version: what that lacks is the session's own. Otherwise NULL. */
    const struct gitconfig *host;
    enum git_remote_use (*remote_use)(void *context, const char *name);
    /* Whether the session can read, and cannot change, a repository at this normalized path. */
    bool (*is_read_only)(void *context, const char *path);
    /* Whether this value of core.worktree leads to the submodule's own directory. */
    bool (*is_own_worktree)(void *context, const char *value);
    void *context;
};

/*
 * Appends the text of `config` with only the last remote of each branch, which is the one that git
 * uses. `git branch -M` leaves two, and the check allows one.
 */
must_check int gitconfig_drop_overridden(const struct gitconfig *config, struct buffer *out);

/* 0, or -EACCES with a message that names the key. */
must_check int gitconfig_check(const struct gitconfig *before, const struct gitconfig *after,
                               const struct gitconfig_place *place, struct error *err);
