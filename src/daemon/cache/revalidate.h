/*
 * Comparing what the kernel has cached with what is there now. inotify names no author, so this is
 * how a session's own changes are told from others': they leave no difference to find.
 */
#pragma once

#include "daemon/inode/entry.h"

/* Set `connection`; the rest starts as zeros. The caller delivers and frees the two buffers. */
struct revalidation {
    struct connection *connection;
    struct buffer names;    /* messages (daemon/cache/notify.h) that are worth repeating */
    struct buffer contents; /* and those that are not */
    bool is_rearranged;     /* other host directories than before may show in those of a draft */
    bool failed;            /* for want of memory, something was not compared */

    /* The directory at hand. */
    struct call call;
    struct held_node held;
    struct parent_dir parent;
    int resolved;
    bool is_changed;
    unsigned looks;
};

void revalidate_notice(struct revalidation *revalidation, const struct notice *notice);
/* `sweep` has bits of enum sweep. */
void revalidate_all(struct revalidation *revalidation, unsigned sweep);
/* For invalidate_paths(). A CHANGE_ONE is a directory whose names or attributes have changed. */
void revalidate_paths(struct revalidation *revalidation, const struct buffer *paths);
/* Does what the notices have left, and gives up the session's lock, which those two may keep. */
void revalidate_finish(struct revalidation *revalidation);
