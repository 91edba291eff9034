/* What the host's git says of the worktrees in a source. Paths are relative to the source. */
#pragma once

#include "base/buffer.h"

enum {
    LOCK_SECONDS_MAX = 60 /* an older lock of git was left behind */
};

struct worktrees {
    struct live_path *live;
    struct buffer tops; /* each ended by a NUL */
};

/*
 * Notes the directory `path` as a worktree or a part of one, and what git ignores there as live. If
 * git cannot tell, it ignores nothing. If it takes a minute, that is -ETIMEDOUT.
 */
must_check int worktrees_add(struct worktrees *worktrees, const char *host_dir, const char *path);
must_check int worktrees_add_live(struct worktrees *worktrees, const char *path);
/* Any thread may ask while none adds. */
bool worktrees_is_live(const struct worktrees *worktrees, const char *path);
void worktrees_free(struct worktrees *worktrees);
/*
 * Whether git is checking files out in one of them, or has changed its index or HEAD since that
 * time of the clock for files. The git directory may lie outside the source.
 */
bool worktrees_are_changing(const struct worktrees *worktrees, const char *host_dir,
                            int64_t since_ns);

/* Appends each worktree's path and its HEAD, as struct pin has them. */
void worktrees_read_heads(const struct worktrees *worktrees, const char *host_dir,
                          struct buffer *heads);
/* Whether a worktree of `heads` is now at another commit, or on another branch. */
bool worktrees_have_moved(const char *host_dir, const struct buffer *heads);
/* Whether a worktree that is in both lists has two different heads. */
bool worktrees_differ(const struct buffer *heads, const struct buffer *others);
/* The head of the worktree `path`, which starts with the id of its commit if it has one; or NULL.
 */
const char *worktrees_find_head(const struct buffer *heads, const char *path);
