/* A checkpoint as layers of their own, for a fork or for reading. */
#pragma once

#include "draft/checkpoint/history.h"
#include "draft/checkpoint/restore.h"

struct copying {
    const json_t *item; /* the checkpoint */
    bool defers;        /* large directories are filled only when they are used */
    progress_fn *progress;
};

/*
 * Makes the empty folder `dir` that of a session whose draft is the checkpoint. That is also its
 * first checkpoint, which `command` has made. All is on the disk afterwards.
 */
must_check int checkpoint_fork(struct history *history, const struct copying *copying,
                               json_t *command, const char *dir, struct error *err);

/* A folder of layers, which lasts until it is closed. */
struct checkpoint_view {
    char *dir;
    int lock;
};

must_check int checkpoint_view_open(struct history *history, const struct copying *copying,
                                    struct checkpoint_view *view, struct error *err);
void checkpoint_view_close(struct checkpoint_view *view); /* accepts all zeros */
