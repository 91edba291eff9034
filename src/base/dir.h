/*
 * Reading a directory. One that could not be opened has no entries, so a caller that cares about
 * failures checks `error` once, at the end:
 *
 *     autodir struct dir dir = dir_open(AT_FDCWD, path);
 *     EACH_DIR_ENTRY (entry, &dir)
 *         puts(entry->d_name);
 *     return dir.error;
 */
#pragma once

#include <dirent.h>
#include <fcntl.h>

#include "base/cleanup.h"

struct dir {
    int fd;         /* for calls relative to the directory; dir_close() closes it */
    int error;      /* 0, or the negative errno of opening or reading */
    off_t position; /* the offset of the last entry returned; its d_off is that of the next */
    /* The rest is private. */
    off_t next_position;
    char *block;
    bool is_sorted;
    struct dirent **sorted;
    size_t at, end;
};

/*
 * Opens `path` relative to `at`, and follows symlinks. "" is `at` itself, which may be O_PATH and
 * needs no search permission. A NULL path is -ENOMEM.
 */
struct dir dir_open(int at, const char *path);
/* Takes over `fd`, which is open for reading or is a negative errno value. */
struct dir dir_adopt(int fd);
/* Like dir_open(), but it reads all entries now, and they come sorted by name, with no position. */
struct dir dir_open_sorted(int at, const char *path);
/* Turns the order of a sorted directory round. Call it before dir_next(). */
void dir_reverse(struct dir *dir);
/* The next entry other than "." and "..", or NULL. It lasts until the next call. */
const struct dirent *dir_next(struct dir *dir);
void dir_close(struct dir *dir);
/* Whether `path` is a directory that can be read and has a name in it. */
bool dir_has_entries(int at, const char *path);

#define autodir AUTO(dir_close)
#define EACH_DIR_ENTRY(entry, dir) for (const struct dirent *(entry); ((entry) = dir_next(dir));)
