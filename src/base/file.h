/* Whole-file and descriptor I/O. Each returns a negative errno value on failure. */
#pragma once

#include <sys/types.h>

#include "base/buffer.h"

must_check int file_write_all(int fd, const void *data, size_t length);
/* Appends the rest of `fd` to `out`; -EFBIG as soon as that is more than `limit` bytes. */
must_check int file_read_all(int fd, size_t limit, struct buffer *out);
/* The same from offset 0, as for a file that a child has written. */
must_check int file_read_from_start(int fd, size_t limit, struct buffer *out);
must_check int file_read(int dir, const char *path, size_t limit, struct buffer *out);
/* A new file in memory that holds `content`, with its offset at 0. */
must_check int file_in_memory(const struct buffer *content);
/* Replaces `path` in one step. With `durable`, the content and the name are on disk on return. */
must_check int file_replace(const char *path, const void *data, size_t length, mode_t mode,
                            bool durable);

/* What file_rename_new() does on a file system without RENAME_NOREPLACE, such as NFS. */
enum rename_fallback {
    /* Link and unlink: no race replaces a file, but a crash can leave both names. */
    RENAME_BY_LINK,
    /* Rename if the name was free a moment ago. Also used for whatever cannot be linked. */
    RENAME_AFTER_CHECK,
};
/* Renames, unless `to` exists: -EEXIST. */
int file_rename_new(int from_dir, const char *from, int to_dir, const char *to,
                    enum rename_fallback fallback);

/*
 * How much of a real path names the nearest repository that it is in. 0 if there is none, or if
 * that holds the whole home.
 */
size_t file_project_length(const char *real);

/* Lets this process open as many files as its hard limit allows. */
void file_raise_limit(void);

/* mkdir -p. For trusted paths only: it follows symlinks. */
must_check int file_make_dirs(const char *path, mode_t mode);

/*
 * Opens `path` below `dir` and never follows a symlink or leaves `dir`. O_PATH opens a final
 * symlink itself; otherwise that is -ELOOP. "" is `dir`. The path may be longer than PATH_MAX.
 * `resolve` adds RESOLVE_* flags. Returns a close-on-exec descriptor.
 */
must_check int file_open_beneath(int dir, const char *path, int flags, mode_t mode,
                                 unsigned resolve);

/* The name under which a call that takes no descriptor reaches `fd`, an O_PATH one included. */
struct fd_path {
    char text[32];
};
struct fd_path file_fd_path(int fd);
