/*
 * Making real files from saved ones. Each is a copy, so nothing that changes it reaches a pack.
 *
 * A directory that holds only the session's own files can be *deferred*: it is made empty, with an
 * attribute that says where its listing is, and is filled when somebody first looks into it. Its
 * layer has the packs for that in FORMAT_PACKS. Failure is a negative errno value.
 */
#pragma once

#include "draft/checkpoint/saved.h"

#define DEFERRED_XATTR FORMAT_XATTR_PREFIX "deferred"

/* Is told before each file which one it is, from 1 on, and its size. */
typedef void progress_fn(uint64_t files, uint64_t bytes);

enum {
    RESTORE_UNSYNCED_MAX = 32
};

struct restore {
    struct packs *packs;
    int links;  /* of the layer that the files are for; restore_layer() needs none */
    int shared; /* an empty folder, in which files with several names get one more */
    /* If not 0, a directory with at least so many files, counting itself, is deferred, where it can
     * be. */
    uint64_t defer_from;
    bool is_temporary;       /* the files need not reach the disk */
    progress_fn *progress;   /* may be NULL */
    uint64_t made, deferred; /* files, and directories */
    /* The rest is private. */
    int unsynced[RESTORE_UNSYNCED_MAX];
    size_t unsynced_count;
};

/* Makes `name` in `dir`, with all that is below it. */
must_check int restore_make(struct restore *restore, int dir, const char *name,
                            const struct saved *saved);
/* The same for a whole layer. */
must_check int restore_layer(struct restore *restore, int dir, const char *name,
                             const struct saved *layer);
/*
 * Call it last, with the result so far, which it passes on. It waits until the files' content is
 * written; the next fsync() on their file system then makes them last.
 */
must_check int restore_finish(struct restore *restore, int result);
/* Gives `fd`, which may be O_PATH, the saved owner, permissions, extended attributes and time. */
must_check int restore_attributes(int fd, const struct saved *saved);

/* 1 if the directory `fd` is deferred, and then it sets the `content` and `files` of `dir`. */
must_check int deferred_read(int fd, struct saved *dir);
/* Fills the directory `fd` of the layer `top`, if it is deferred. Any thread or process may. */
must_check int deferred_fill(int top, int fd);
