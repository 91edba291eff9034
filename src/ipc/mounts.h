/*
 * Making and removing FUSE mounts in this process's mount namespace: with mount(2) as root or with
 * CAP_SYS_ADMIN, and through fusermount3 otherwise. Calls block, and any thread may make them.
 */
#pragma once

#include "base/error.h"

struct mount_settings {
    const char *source;  /* what the mount table shows: the workspace's origin */
    unsigned long flags; /* MS_*; MS_NOSUID and MS_NODEV are always added */
    bool allow_other;
    bool default_permissions;
    int *device; /* root only: a descriptor from mounts_open_device(), which is taken; or NULL */
};

/* Whether being setuid gives fusermount3 the capabilities that it needs. In a container it may not.
 */
bool mounts_fusermount_has_power(void);

must_check int mounts_open_device(struct error *err);
/*
 * Returns the /dev/fuse descriptor. Whatever touches the mount waits until that is served. It fails
 * if a flag cannot be set; to have flags, `dir` must be a real path.
 */
must_check int mounts_make(const char *dir, const struct mount_settings *settings,
                           struct error *err);
/* Where the view `name` lies. The caller frees it. */
char *mounts_view_dir(const char *workspace, const char *name);
/* Makes the directory `dir` and mounts a session's view for sandboxes on it. */
must_check int mounts_make_view(const char *dir, const char *source, struct error *err);
/*
 * Mounts and unmounts where a view would lie under the absolute `state_root`, since a security
 * module may allow only some places. It removes the directories that it had to make.
 */
must_check int mounts_try_view(const char *state_root, struct error *err);
/* Detaches the mount at `dir`, busy or not. Returns whether there was one. */
bool mounts_remove(const char *dir);
/* Removing its directory also takes a view out of every other mount namespace. */
void mounts_remove_view(const char *dir);

/* Removes the views of a workspace, except those whose name `keep` (may be NULL) knows. */
void mounts_clear_views(const char *workspace, bool (*keep)(const char *name));
/* Removes the mounts of sbxfs that nothing serves. A `source` or `dir` selects among them. */
void mounts_clear_dead(const char *source, const char *dir);

/* Tells this process's mount namespace from the others that exist. */
uint64_t mounts_namespace(void);
