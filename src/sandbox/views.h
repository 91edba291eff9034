/*
 * The mounts of a session's DAEMON_VIEW_SANDBOX that one command uses. A cached mount's files must
 * be reached only through the cached view: the daemon lets the kernel keep a draft's files only
 * while one connection knows them. There open() refuses nothing, and read() does.
 */
#pragma once

#include <sys/stat.h>

#include "base/json.h"

/* Starts as `= {0}`. A view has allow_other if root mounted it. */
struct views {
    char *plain;
    char *cached; /* attached with DAEMON_ATTACH_CACHED; NULL if `cached_parts` is */
    /*
     * What comes from `cached`, or NULL: {"mounts", "read_paths"}. The first has outermost mounts,
     * each from grant_encode_path(). The second tells whether --read paths are cached too. It is
     * never changed, so any thread may read it.
     */
    json_t *cached_parts;
};

/* `cached` and `parts` are both NULL, or neither is. Call views_clear() after a failure too. */
must_check int views_fill(struct views *views, const char *workspace, const char *plain,
                          const char *cached, json_t *parts);
void views_clear(struct views *views);

/* Whether the workspace path lies in one of the mounts of `parts`, which may be NULL. */
bool views_cover(const json_t *parts, const char *path);
/* Opens, with O_PATH, the workspace's "/" in the view that has the workspace path. */
must_check int views_open_files(const struct views *views, const char *path);
/* -EACCES for an open file that the session may not read, as a cached view has them; else 0. */
must_check int views_check_readable(int fd, const struct stat *st);
