/*
 * The record that lets the next command finish or undo an `apply` or `discard` that was killed.
 * There is one for a workspace, and only the holder of the lock writes it.
 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "base/text.h"

/* In a session's folder: the work in progress that the journal refers to. */
#define DRAFT_SCRATCH "review"

enum {
    JOURNAL_VERSION = 1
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
};

struct journal {
    const char *workspace;
    const char *session;
    uint64_t id;
    uint64_t stage;
    uint64_t token;         /* makes the names of temporary files unique */
    struct buffer steps;    /* of struct step: a directory's before those of its content */
    struct buffer text;     /* what a loaded journal's strings point into */
    bool is_recovered;      /* its writer was killed, so anything may have happened since */
    const char *only_layer; /* if set, steps_run() passes over the steps of other layers */
};

static inline size_t journal_count(const struct journal *journal)
{
    return journal->steps.length / sizeof(struct step);
}

static inline struct step *journal_step(const struct journal *journal, size_t index)
{
    return (struct step *)journal->steps.data + index;
}

/* Waits for the workspace's lock, and returns the descriptor that holds it. */
must_check int journal_lock(const char *workspace, struct error *err);
/* Moves to `stage` once that is stored. */
must_check int journal_save(struct journal *journal, enum stage stage, struct error *err);
/* The caller has set `workspace`. -ENOENT if there is none. A newer format is refused. */
must_check int journal_load(struct journal *journal, struct error *err);
/* The parser behind it, for `text`. -EINVAL if that is damaged, -EPROTO if it is newer. */
must_check int journal_parse(struct journal *journal);
must_check int journal_remove(const struct journal *journal, struct error *err);
void journal_free(struct journal *journal);
#define autojournal AUTO(journal_free)
