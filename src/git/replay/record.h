/*
 * What `sbxfs update` and sbxfs-replay say to each other: one list of records each way.
 *
 * sbxfs-replay runs in a sandbox. It gets three versions of the files that hold a repository's refs
 * and indexes, and no config, hook or attribute. It answers with the files in which the updated
 * draft differs from the host. It has read a session's objects, so its answer is not trusted.
 */
#pragma once

#include "base/wire.h"

#define REPLAY_PROGRAM "sbxfs-replay"

enum replay_side {
    REPLAY_BASE, /* the snapshot that the draft is pinned to */
    REPLAY_DRAFT,
    REPLAY_HOST,
    REPLAY_SIDES,
};

enum replay_kind {
    /*
     * Both ways, and the records after it are about this repository. `path` is a directory with
     * the objects of all sides, and `number` has the flags below. A submodule comes first.
     */
    REPLAY_REPOSITORY,
    /* `path` is its prefix, "" or "worktrees/NAME/". `number` is 1 if the session made it. */
    REPLAY_WORKTREE,
    /* Both ways. `data` is at `path` in the git directory, and `number` is its time in ns. */
    REPLAY_FILE,
    /* `data` is the worktree's file `path` in the base's snapshot. It is sent after a conflict. */
    REPLAY_PINNED,

    /* The rest are answers. */
    REPLAY_REMOVAL, /* of the host's file `path` */
    /*
     * A commit or a staged change conflicts at `path`, and the host's version was taken. `data`
     * says which, and `id` is the session's last version, if that is a blob of its own.
     */
    REPLAY_CONFLICT,
    /*
     * The host has taken commits that changed `path`. In place of the blob `id`, which is "" for
     * none, both sides now start from `data` with the mode `number`, which is 0 for no file.
     */
    REPLAY_NEW_BASE,
    REPLAY_REFUSAL,  /* `data` says what the two sides disagree on, other than a file */
    REPLAY_FAILURE,  /* `data` says what git could not do, and nothing follows */
    REPLAY_REPLAYED, /* `number` commits were made anew */
    REPLAY_DROPPED,  /* `number` commits were left out, since the host has their changes */
    REPLAY_END,
};

enum {
    REPLAY_SHA256 = 1,
    REPLAY_REFTABLE = 2,
};

/* It owns nothing. In one that was read, no pointer is NULL and `data` is followed by a NUL. */
struct replay_record {
    enum replay_kind kind;
    const char *path;
    uint64_t number;
    const char *data;
    size_t length;
    const char *id;
    /* An enum replay_side for a file. For a path in a worktree, that one's place from 1, or 0. */
    uint64_t place;
};

void replay_put(struct buffer *out, struct replay_record record);
/* False at REPLAY_END, and for a malformed record, which also sets in->failed. */
bool replay_next(struct wire *in, struct replay_record *record);

/* Whether `name`, in a git directory or that of a linked worktree, holds refs or the index. */
bool replay_is_state(const char *name);
