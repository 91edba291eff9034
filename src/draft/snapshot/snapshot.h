/*
 * A snapshot as a source that can only be read. It shows the inode numbers and times that the
 * host's files had, and the host's own files where it has stored none.
 *
 * Its descriptors are those of stored copies. So fstat() on one does not give what the source
 * shows, and that of a directory lists nothing: use the source's operations.
 */
#pragma once

#include "base/source.h"
#include "draft/snapshot/pin_file.h"

/* In constant time. It takes over `host`, also on failure, and then returns NULL and sets errno. */
struct source *snapshot_open(const char *workspace, const struct pin *pin, struct source *host);

/* The rest also takes a source that is no snapshot. */

/* origin_stamp() for the descriptor `fd` that `source` has given for `path`. */
must_check int snapshot_stamp(struct source *source, const char *path, int fd, dev_t root_dev,
                              struct origin *origin);
/* Makes no system call. -EREMOTE if the host's own file shows at `path`: open that instead. */
must_check int snapshot_stat(struct source *source, const char *path, struct stat *st);
/* Whether the host's own file shows at `path`. */
bool snapshot_is_live(struct source *source, const char *path);
/* Whether a stored file has the device and inode number of `st`. */
bool snapshot_has_inode(struct source *source, const struct stat *st);
/*
 * Once the host has removed a file, its inode number can go to any other. For a file that shows
 * beside the snapshot's, this changes `st` to another device if one of those has its number.
 */
void snapshot_keep_apart(struct source *source, struct stat *st);
