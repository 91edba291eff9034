/*
 * Taking a checkpoint while the session goes on. It asks the daemon what has changed, saves that,
 * and asks again, until nothing has changed meanwhile. For a process with one thread.
 */
#pragma once

#include "draft/checkpoint/history.h"
#include "draft/checkpoint/restore.h"
#include "ipc/daemon_client.h"

struct taking {
    const char *when; /* a WHEN_* */
    const char *name; /* may be NULL */
    json_t *command;  /* an array of words, or NULL; borrowed */
    bool is_freezer;  /* the caller has frozen the session */
    bool is_unused;   /* none of the session's sandboxes has a process */
    /* Another command of the owner needs it, so it is taken whatever the session's disk limit. */
    bool is_needed;
    progress_fn *progress; /* may be NULL */
};

/* Fails unless `name`, which may be NULL, is free for one more checkpoint that somebody asks for.
 */
must_check int checkpoint_check_name(const struct history *history, const char *name,
                                     struct error *err);
/*
 * Afterwards history_current() is the draft as it is, unless the disk limit has no room for it. An
 * automatic checkpoint is added only if the draft differs from the current one. -EBUSY if another
 * command is changing the draft, and -EAGAIN if the session's changes do not pause.
 */
must_check int checkpoint_take(struct history *history, struct daemon_client *daemon,
                               const struct taking *taking, struct error *err);
/* `item` is one of the history's. */
must_check int checkpoint_remove(struct history *history, struct daemon_client *daemon,
                                 const json_t *item, struct error *err);
