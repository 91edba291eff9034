/*
 * One tree that a session sees: a mount of the policy, or a folder of the session or of a run.
 * Counted, because nodes outlive a reload or a run. The session's lock guards all that can change.
 */
#pragma once

#include <stdatomic.h>

#include "base/source.h"
#include "base/traits.h"
#include "fs/identity.h"
#include "fs/quota.h"
#include "policy/verdict.h"

enum volume_kind {
    VOLUME_MOUNT,
    VOLUME_EXTRA, /* a --read or --write path */
    VOLUME_OWN,   /* the home or /tmp: always writable, never audited */
    VOLUME_INBOX,
    VOLUME_OUTBOX,
};

struct volume {
    atomic_uint references;
    enum volume_kind kind;
    char *path;     /* as the session names it */
    char *run;      /* the run that it belongs to, or NULL */
    char *host_dir; /* the source, or the directory of a source that is one file */
    char *leaf;     /* that file's name, or NULL */
    char *draft_dir;
    bool is_stored; /* sbxfs made host_dir */

    /* NULL while the session may not use the mount, and after its end. */
    struct source *source;
    dev_t dev;
    ino_t ino;
    struct traits traits;

    struct judge *judge; /* VOLUME_EXTRA has its own */
    enum access access;  /* VOLUME_EXTRA */
    struct quota *size;  /* its own limit, or NULL */
    struct quota *disk;  /* the session's limit, where that applies; or NULL */
    bool checked, uncached;
    atomic_bool refuses_passthrough;   /* learned from the kernel */
    atomic_bool was_opened, is_remote; /* for fs/stalled.h, which cannot take the lock */
};

/* Copies the strings. `host_path` is a directory unless `is_file`. NULL is ENOMEM. */
struct volume *volume_new(enum volume_kind kind, const char *path, const char *run,
                          const char *host_path, bool is_file);
struct volume *volume_ref(struct volume *volume); /* accepts NULL */
void volume_unref(struct volume *volume);         /* accepts NULL */

/* Opens the source, in place of the one that is open. A stored folder is made for `user`. */
must_check int volume_open(struct volume *volume, const struct identity *user, struct error *err);
void volume_close(struct volume *volume);
/* 1 if the host's path now leads to another directory than the open one, 0 if not, or an error. */
must_check int volume_check(const struct volume *volume, struct error *err);

/* Makes the folder of the workspace's memory mounts, where other users can make names too. */
must_check int volume_prepare_memory(const char *workspace, struct error *err);
bool volume_memory_in_use(const char *workspace);

/* draft_sync(), if `volume` is a draft. It may be NULL. Needs the session's lock. */
must_check int volume_sync_draft(const struct volume *volume);
