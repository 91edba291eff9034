#include "sandbox/tmpdir.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/dir.h"
#include "base/path.h"
#include "base/tree.h"

/*
 * The layout is WORKSPACE/tmp/XXXXXX/files. The lock is on the folder around the files, where the
 * command can neither see nor take it.
 */
static const char FOLDER[] = "tmp";

static int open_locked(int dir, const char *path, int how)
{
    autoclose int fd = openat(dir, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return fd < 0 || flock(fd, how | LOCK_NB) < 0 ? -errno : steal_fd(&fd);
}

static int try_create(const char *folder, char **path)
{
    autofree char *outer = path_join(folder, "XXXXXX");
    if (!outer || !mkdtemp(outer))
        return -errno;
    autoclose int lock = open_locked(AT_FDCWD, outer, LOCK_SH);
    if (lock < 0)
        return lock;
    if (mkdirat(lock, TMPDIR_FILES, 0700) < 0)
        return -errno;
    *path = path_join(outer, TMPDIR_FILES);
    return *path ? steal_fd(&lock) : -ENOMEM;
}

int tmpdir_create(const char *workspace, char **path, struct error *err)
{
    autofree char *folder = path_join(workspace, FOLDER);
    int result = !folder || (mkdir(folder, 0700) < 0 && errno != EEXIST) ? -errno : -EAGAIN;
    /* A sweep may take the new directory before it is locked. */
    for (int tries = 0; folder && tries < 16 && (result == -EAGAIN || result == -ENOENT); tries++)
        result = try_create(folder, path);
    if (result < 0)
        return error_system(err, result, "cannot make a temporary directory in %s", workspace);
    return result;
}

int tmpdir_hold(const char *path, struct error *err)
{
    autofree char *outer = path_parent(path);
    int lock = outer ? open_locked(AT_FDCWD, outer, LOCK_SH) : -ENOMEM;
    return lock < 0 ? error_system(err, lock, "cannot use the temporary directory %s", path) : lock;
}

void tmpdir_remove(const char *path)
{
    autofree char *outer = path_parent(path);
    /* What cannot be removed now is left to a later sweep. */
    if (outer)
        tree_remove(AT_FDCWD, outer);
}

void tmpdir_sweep(const char *workspace)
{
    autofree char *folder = path_join(workspace, FOLDER);
    autodir struct dir list = dir_open(AT_FDCWD, folder);
    EACH_DIR_ENTRY (entry, &list) {
        autoclose int lock = open_locked(list.fd, entry->d_name, LOCK_EX);
        if (lock >= 0)
            tree_remove(list.fd, entry->d_name);
    }
}
