/*
 * Finding what a path means to a command of the session, without a sandbox. The session may change
 * the tree meanwhile, so symlinks are read and resolved as text, and the kernel follows none. Each
 * file is then opened from the top of its mount or of the home, and cannot lie outside those.
 */
#pragma once

#include <limits.h>
#include <sys/stat.h>

#include "sandbox/spec.h"

/* An outermost mount, or the home. */
struct root {
    char *path; /* in a sandbox */
    int dir;
    size_t dir_length; /* of the start of a path that `dir` stands for */
};

struct roots {
    struct root *items;
    size_t count;
    const char *home; /* its path */
};

/* It needs the privileges of the sidecar. Call roots_close() after a failure too. */
must_check int roots_open(struct roots *roots, const struct launch_spec *spec, struct error *err);
void roots_close(struct roots *roots);

struct place {
    char path[PATH_MAX];     /* normalized, and free of symlinks when it was resolved */
    const struct root *root; /* the innermost that it is in, or NULL */
    bool holds_root;         /* a root lies below it, so a sandbox has a directory here */
    bool is_directory;       /* the path that led here ended in a slash, "." or ".." */
};

/* Makes a place of a path that is normalized and shorter than PATH_MAX. */
void place_set(struct place *place, const struct roots *roots, const char *path);
/*
 * Resolves an absolute path, whose last names need not exist. -EXDEV, with the culprit in
 * place->path, if it leads to something that is in no root and holds none.
 */
must_check int place_find(struct place *place, const struct roots *roots, const char *path,
                          bool follows_last);
/* As file_open_beneath(). -ENOENT if it is in no root. */
must_check int place_open(const struct place *place, int flags, mode_t mode);
/* As lstat(2). */
must_check int place_stat(const struct place *place, struct stat *st);
/* Opens a regular file and nothing else: -EISDIR, or -EINVAL for a FIFO, socket or device. */
must_check int place_open_regular(const struct place *place, int flags, struct stat *st);
/* Reads a symlink. */
must_check int place_read_link(const struct place *place, char target[PATH_MAX]);
