/* From a node to its spot, and to the file that it stands for. */
#pragma once

#include "daemon/inode/node.h"

/* -ESTALE if no name leads to it any more, which makes the kernel look the path up again. */
must_check int resolve_spot(const struct call *call, struct node *node, struct spot *spot);
/* The same for one of its names, with the connection's lock and the session's write lock held. */
must_check int resolve_alias(const struct call *call, struct node *node, const struct alias *alias,
                             struct spot *spot);

/* The same for a directory whose names are about to be used: it is watched before it is read. */
must_check int resolve_dir(const struct call *call, struct node *dir, struct spot *spot);
/* Finds out anew how far the directory at `spot` can be trusted, and whether it folds case. */
must_check int resolve_prepare(const struct call *call, struct node *dir, struct spot *spot);

/* A node's file, released by scope. */
struct target {
    struct spot spot;
    struct source_file file;
    int fd; /* -1 for a part of the frame, whose attributes are made up */
};

void target_free(struct target *target);
#define autotarget __attribute__((cleanup(target_free)))
#define TARGET_INITIALIZER                                                                         \
    {                                                                                              \
        .fd = -1                                                                                   \
    }

/*
 * Opens a node by one of its names, with open(2)'s `flags`, if its verdict allows `need`. An open
 * file that has lost its names is reached through its descriptor.
 */
must_check int resolve_open(const struct call *call, struct node *node, enum need need,
                            const char *action, int flags, struct target *target);
/* fstat() as the session sees it. `borrowed` is the descriptor's state. */
must_check int resolve_describe(const struct volume *volume, int fd, struct source_file *file);
