/*
 * Mount points in a directory whose content the session chooses: its home, or a run's /tmp.
 *
 * A home lasts, so a mount point must leave it again. But removing one detaches the mount on it in
 * every sandbox, so it has to stay for as long as any run uses it. Each one that is made therefore
 * gets a record beside the home, on which every such run holds a shared lock. Whoever finds a
 * record unlocked removes its mount point, which also covers runs that were killed.
 */
#pragma once

#include <sys/types.h>

#include "base/error.h"

struct mount_points;

/*
 * For the host directory `dir`. Only with `lasting` are records kept, and then other runs of the
 * session wait from now until mount_points_sweep(). What is made belongs to `uid` and `gid`, of
 * which -1 means the caller's.
 */
struct mount_points *mount_points_open(const char *dir, bool lasting, uid_t uid, gid_t gid,
                                       struct error *err);
/*
 * Provides a file or directory at the relative `path`, following no symlink. Anything of another
 * type that the session has there is renamed until the mount point goes. Returns a negative errno.
 */
must_check int mount_points_make(struct mount_points *points, const char *path, bool directory);
/* The same for a symlink to `target`, which needs no mount. */
must_check int mount_points_link(struct mount_points *points, const char *path, const char *target);
/* Removes those that no run uses, unless the session has changed them. Accepts NULL. */
void mount_points_sweep(struct mount_points *points);
/* Gives up this run's own, and with `sweep` removes them too. Accepts NULL. */
void mount_points_close(struct mount_points *points, bool sweep);
