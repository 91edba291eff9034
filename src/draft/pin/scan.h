/* One look at a source: which of its files an earlier snapshot has, and which must be copied. */
#pragma once

#include "base/source.h"
#include "draft/pin/capture.h"
#include "draft/pin/worktree.h"
#include "draft/snapshot/builder.h"

enum area {
    AREA_FILES,
    AREA_GIT_TOP, /* a git directory itself */
    AREA_GIT,
    AREA_OBJECTS, /* where git and Git LFS name files after their content */
};

struct scanned_dir {
    struct new_file *file; /* only until the listings are stored, which sorts them */
    const struct new_dir *names;
    enum area area;
    const struct judge_state *state;
    unsigned fold; /* JUDGE_FOLD or 0 */
    const struct stored_listing *models[BUILDER_MODELS];
    struct buffer copies;   /* of struct pending_copy */
    struct buffer replaced; /* of struct replaced_file */
    struct buffer stamps;   /* of struct git_stamp */
    struct buffer below;    /* of struct scanned_dir *, which the scan owns */
    bool is_locked;         /* git is at work in it */
    char path[];
};

struct pending_copy {
    struct scanned_dir *dir;
    struct new_file *file; /* NULL for the directory itself */
    bool is_object;
};

/* A file that the session may have seen otherwise, in `capture->old`. */
struct replaced_file {
    struct new_file *file;
    const struct stored_file *old;
};

/* What a file of git's state was like. `name` is an offset in its directory's names. */
struct git_stamp {
    uint64_t ino;
    int64_t ctime_ns;
    uint32_t name;
};

struct scan {
    struct pinner *pinner;
    const struct capture *capture;
    /* The roots of earlier snapshots, or zeros. The first is `capture->old` if that is set. */
    struct batch_ref models[BUILDER_MODELS];
    int64_t began_ns; /* by the clock of files */

    struct source *host;
    struct source *old; /* only for KEEP_GIT */
    dev_t root_dev;
    const char *leaf; /* if the source is one file, its name */
    struct new_file root;
    struct buffer dirs; /* of struct scanned_dir *: each before those below it */
    struct worktrees worktrees;
};

#define EACH_SCANNED_DIR(each, scan)                                                               \
    for (struct scanned_dir * (each), **at_ = (struct scanned_dir **)(scan)->dirs.data;            \
         (char *)at_ != (scan)->dirs.data + (scan)->dirs.length && ((each) = *at_); at_++)

/* The caller has set the first four fields. */
must_check int scan_source(struct scan *scan, struct error *err);
void scan_free(struct scan *scan);

static inline bool scan_has_other_user(const struct scan *scan)
{
    return scan->pinner->profile->user && scan->pinner->profile->uid != geteuid();
}

/* decide.c. Threads may work on different directories. */

/* For a directory that is listed: fills its buffers, and adds the directories in it to `below`. */
must_check int decide_names(struct scan *scan, struct scanned_dir *dir);
/* Makes `file` that of an earlier snapshot; false if none has it as it is now. */
bool decide_to_share(struct new_file *file, const struct stored_file *const models[BUILDER_MODELS],
                     bool is_object);
/* Appends the directory `file` to `list`. `models` are its counterparts in earlier snapshots. */
must_check int decide_add_dir(struct scan *scan, struct buffer *list, struct new_file *file,
                              const char *path,
                              const struct stored_file *const models[BUILDER_MODELS],
                              struct scanned_dir **out);

/*
 * copy.c: makes the copies that a scan has asked for. -EAGAIN if a file of git's state has gone
 * meanwhile.
 */
must_check int copy_scanned(struct scan *scan, struct builder *builder, struct error *err);
