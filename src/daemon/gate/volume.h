/*
 * One tree that a session sees: a mount of the policy, or a folder of the session or of a run.
 * Counted, because nodes outlive a reload or a run. The session's lock guards all that can change.
 */
#pragma once

#include <stdatomic.h>

#include "base/traits.h"
#include "daemon/gate/identity.h"
#include "daemon/gate/quota.h"
#include "policy/match/need.h"

/* What a kind of volume allows. One that is all zeros allows nothing. */
struct volume_class {
    bool by_policy;           /* the session's judge gives the verdicts */
    enum verdict_level level; /* or else this is the verdict on everything */
    bool is_unaudited;
    bool is_shared;       /* other sessions can change names in it */
    bool copies_on_write; /* changes go to the session's own layer, which no watch sees */
};

extern const struct volume_class volume_mount;
extern const struct volume_class volume_draft; /* a mount under a draft */
extern const struct volume_class volume_extra; /* a --read or --write path */
extern const struct volume_class volume_own;   /* the home or /tmp */
/* Like volume_own, with a run's --write files in it: see daemon/gate/save.h. */
extern const struct volume_class volume_save_dir;
extern const struct volume_class volume_inbox, volume_outbox;

struct volume {
    atomic_uint references;
    const struct volume_class *class;
    char *path;     /* as the session names it */
    char *run;      /* the run that it belongs to, or NULL */
    char *host_dir; /* the source, or the directory of a source that is one file */
    char *leaf;     /* that file's name, or NULL */
    char *draft_dir;
    const char *workspace; /* the state folder, if it has a draft; borrowed */
    bool is_stored;        /* sbxfs made host_dir */
    bool is_private;       /* and for this session alone */

    /* For the gate alone. NULL while the session may not use the mount, and after its end. */
    struct source *source;
    dev_t dev;
    ino_t ino;
    struct traits traits;

    struct judge *judge; /* volume_extra has its own */
    enum access access;  /* volume_extra */
    struct quota *size;  /* its own limit, or NULL */
    struct quota *disk;  /* borrowed from the session, where its limit applies; or NULL */
    bool checked, uncached;
    atomic_uint openings;            /* counts volume_open() */
    atomic_bool is_absent;           /* the run has removed this --write file; the host has not */
    atomic_bool may_pin;             /* a draft without a pin; for a first look, without the lock */
    atomic_bool refuses_passthrough; /* learned from the kernel */
    atomic_bool was_opened, is_remote; /* for daemon/admin/stalled.h, which cannot take the lock */
};

static inline bool volume_is_open(const struct volume *volume)
{
    return volume && volume->source;
}

static inline bool volume_copies_on_write(const struct volume *volume)
{
    return volume && volume->class->copies_on_write;
}

static inline bool volume_is_save_dir(const struct volume *volume)
{
    return volume && volume->class == &volume_save_dir;
}

/* Copies the strings. `host_path` is a directory unless `is_file`. NULL is ENOMEM. */
struct volume *volume_new(const struct volume_class *class, const char *path, const char *run,
                          const char *host_path, bool is_file);
struct volume *volume_ref(struct volume *volume); /* accepts NULL */
void volume_unref(struct volume *volume);         /* accepts NULL */

/* Opens the source, in place of the one that is open. A stored folder is made for `user`. */
must_check int volume_open(struct volume *volume, const struct identity *user, struct error *err);
void volume_close(struct volume *volume);
/* Closes and releases it: nodes may keep a volume, but not its descriptors. Accepts NULL. */
void volume_end(struct volume *volume);
/* 1 if the host's path now leads to another directory than the open one, 0 if not, or an error. */
must_check int volume_check(const struct volume *volume, struct error *err);
/* These two are those of draft/layer/layer.h, for any volume. */
bool volume_has_new_pin(const struct volume *volume);
bool volume_needs_pin(const struct volume *volume, const char *path);

/* Makes the folder of the workspace's memory mounts, where other users can make names too. */
must_check int volume_prepare_memory(const char *workspace, struct error *err);
bool volume_memory_in_use(const char *workspace);
