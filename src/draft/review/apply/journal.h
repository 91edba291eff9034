/*
 * The record that lets the next command finish or undo an `apply` or `discard` that was killed.
 * There is one for a workspace, and only the holder of the lock writes it.
 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "base/text.h"
#include "draft/checksum.h"
#include "draft/review/apply/codec.h"

/* In a session's folder: the work in progress that the journal refers to. */
#define DRAFT_SCRATCH "review"

enum {
    JOURNAL_VERSION = 1,
    JOURNAL_SMALL_MAX = 64, /* steps */
};

enum stage {
    STAGE_PREPARING, /* the source has at most some temporary files */
    STAGE_PLACING,   /* steps are being taken, and must be undone */
    STAGE_DONE,      /* the draft must be replaced by what is left of it */
    STAGES
};

/* What happens to one path of a source. A mode of 0 says that nothing is there. */
struct step {
    uint64_t anchor; /* the length of the path of the directory that has its temporary files */
    uint64_t old_mode, old_ctime_ns;
    uint64_t new_mode, new_size, new_mtime_ns;
    const char *layer; /* the name of the layer's folder */
    const char *host_dir;
    const char *path;

    /* The journal does not store the rest, which only the steps forward need. */
    uint64_t old_ino, old_size, old_mtime_ns, old_nlink, new_ino;
    bool is_carried;    /* the old file goes into the new one of another step */
    bool is_in_backups; /* the old file was moved there, and has no temporary name */
    uint64_t moved_to;  /* 1 + the index of the step whose new file is this old one, or 0 */
    struct checksum new_checksum; /* of a regular file or a symlink's target */
};

struct journal {
    const char *workspace;
    const char *session;
    uint64_t id;
    uint64_t stage;
    uint64_t token;          /* makes the names of temporary files unique */
    struct buffer steps;     /* of struct step: a directory's before those of its content */
    struct buffer text;      /* what a loaded journal's strings point into */
    bool is_recovered;       /* its writer was killed, so anything may have happened since */
    const char *only_layer;  /* if set, steps_run() passes over the steps of other layers */
    struct keeping *keeping; /* if set, a commit leaves an undo record; see undo/keep.h */
};

static inline size_t journal_count(const struct journal *journal)
{
    return journal->steps.length / sizeof(struct step);
}

static inline struct step *journal_step(const struct journal *journal, size_t index)
{
    return (struct step *)journal->steps.data + index;
}

/* Its files are not synced one by one, and those that it removes go straight to the backups. */
static inline bool journal_is_large(const struct journal *journal)
{
    return journal_count(journal) > JOURNAL_SMALL_MAX;
}

/* Waits for the workspace's lock, and returns the descriptor that holds it. */
must_check int journal_lock(const char *workspace, struct error *err);
/* Moves to `stage` once that is stored. */
must_check int journal_save(struct journal *journal, enum stage stage, struct error *err);
/* The same if nothing else has changed since. It needs no room, so a full disk cannot stop it. */
must_check int journal_set_stage(struct journal *journal, enum stage stage, struct error *err);
/* The caller has set `workspace`. -ENOENT if there is none. A newer format is refused. */
must_check int journal_load(struct journal *journal, struct error *err);
/* The parser behind it, for `text`. -EINVAL if that is damaged, -EPROTO if it is newer. */
must_check int journal_parse(struct journal *journal);
/* The stored fields of a step. */
void journal_code_step(struct codec *codec, struct step *step);
must_check int journal_remove(const struct journal *journal, struct error *err);
void journal_free(struct journal *journal);
#define autojournal AUTO(journal_free)
