/* Turns the changes that inotify reports into notices (daemon/cache/invalidate.h). */
#pragma once

#include <stdatomic.h>
#include <sys/stat.h>

#include "base/error.h"

/* One connection's interest in one directory. Set `connection`; the rest starts as zeros. */
struct watcher {
    struct connection *connection;
    atomic_uint events;    /* counted before each is posted */
    atomic_bool has_ended; /* with the directory, or with its file system's mount */

    struct watcher *prev, *next;
    struct watch *watch;
    dev_t dev;
    ino_t ino;
    bool is_refused;
};

/* Without inotify, every watch_add() fails. SBXFS_MAX_WATCHES limits how many are taken. */
must_check int watch_start(struct error *err);

/* Watches the directory `fd`, which the connection knows as `st`, in place of any other. */
must_check int watch_add(struct watcher *watcher, int fd, const struct stat *st);
void watch_remove(struct watcher *watcher);
/* Returns once every change so far has been posted. */
void watch_drain(void);

struct watch_counts {
    uint64_t watches, unwatched, overflows;
};

struct watch_counts watch_count(void);
