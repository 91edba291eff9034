/* Moving a file's data and attributes, and reading directories. Failure is a negative errno. */
#pragma once

#include <sys/stat.h>

#include "base/buffer.h"
#include "base/dir.h"

/*
 * User attributes other than the draft's own and, with `acls`, access lists. It copies what it
 * can, and fails only if an access list was lost.
 */
int content_copy_xattrs(int from, int to, bool acls);
/* As far as this user and the file system can: an ordinary user keeps only a group of their own. */
must_check int content_set_owner(int fd, uid_t uid, gid_t gid);
/*
 * The permissions for a copy of `fd`, without a file's set-id bits. An ordinary user's copy of
 * another user's file is their own, so its owner's bits give what the original gives them.
 */
mode_t content_mode_of_copy(int fd, const struct stat *st);
/* Appends the target of the symlink that `fd` (O_PATH) is. */
must_check int content_read_link(int fd, struct buffer *out);
/* dir_open() that follows no symlink. `dir` may be O_PATH, or an error to pass on. */
struct dir content_open_dir(int dir, const char *path);
/* False, too, if `dir` cannot be listed. */
bool content_is_empty(int dir);
/* Whether a failure to open a path says that nothing is there. */
static inline bool content_is_gone(int result)
{
    return result == -ENOENT || result == -ENOTDIR || result == -ELOOP;
}
/* Makes a private directory, and opens it as O_PATH. */
must_check int content_make_dir(int dir, const char *name);
/*
 * Writes out a file's data. fdatasync() would also commit the file system's journal, which makes
 * copying many files several times slower. The next commit flushes the device.
 */
must_check int content_write_out(int fd);
/* Removes all that is in `dir`. */
must_check int content_clear(int dir);
/* Opens the directory that holds `path`, as O_PATH. */
must_check int content_open_parent(int root, const char *path);
/* path_join() for relative paths, where "" is the root. */
char *content_join(const char *dir, const char *name);
/* path_parent() for those. */
char *content_parent(const char *path);
