/* From a node to its judged path, and to the file that it stands for. */
#pragma once

#include "daemon/gate/gate.h"
#include "daemon/inode/node.h"

/* -ESTALE if no name leads to it any more, which makes the kernel look the path up again. */
must_check int resolve_node(const struct call *call, struct node *node, struct judged_path *judged);
/* The same for one of its names, with the connection's lock and the session's write lock held. */
must_check int resolve_alias(const struct call *call, struct node *node, const struct alias *alias,
                             struct judged_path *judged);
/* Only the path in its volume, with the connection's lock held. The caller frees it. */
must_check int resolve_path(const struct node *node, const struct alias *alias, char **path);

/* A node's file, released by scope. */
struct node_file {
    struct judged_path judged;
    struct source_file file;
    int fd; /* -1 for a part of the view tree, whose attributes are made up */
};

void node_file_free(struct node_file *target);
#define autonodefile AUTO(node_file_free)
#define NODE_FILE_INITIALIZER                                                                      \
    {                                                                                              \
        .fd = -1                                                                                   \
    }

/*
 * Opens a node by one of its names, with open(2)'s `flags`, if its verdict allows `need`. An open
 * file that has lost its names is reached through its descriptor.
 */
must_check int resolve_open(const struct call *call, struct node *node, enum need need,
                            const char *action, int flags, struct node_file *target);
/* Whether `st` is the node's file. The root of a volume takes on whatever the host has there. */
bool resolve_is_same_file(const struct call *call, struct node *node, const struct stat *st);
