/*
 * The gate: the only way from the rest of the daemon to a source. No file outside this folder can
 * call a source. Each function that gives content or makes a change first compares a verdict with a
 * need, and refuses a need that is greater than daemon/gate/needs.c has declared for the request
 * being served.
 *
 * Failure is a negative errno value. A refusal is -ENOENT for a hidden path and -EACCES for others,
 * and is recorded under `action` unless that is NULL. Every call needs the session's lock, but for
 * gate_check() on an open file and the functions of record.c.
 */
#pragma once

#include <sys/statvfs.h>

#include "base/source_file.h"
#include "daemon/gate/charge.h"
#include "daemon/gate/judged_path.h"

/* judge.c: from a directory and a name to a verdict. */

enum {
    JUDGED_PATH_MAX = 64 << 10
};

/* Where `name` in `dir` is. It is hidden until gate_judge(). */
must_check int gate_child(const struct call *call, const struct judged_path *dir, const char *name,
                          struct judged_path *child);
/* Sets the verdict and state, in the two steps below. `dir` is NULL for the root of a view. */
must_check int gate_judge(const struct call *call, const struct judged_path *dir, const char *name,
                          bool is_dir, struct judged_path *child);
/* By the path that the session uses. It does no I/O. */
must_check int gate_judge_name(const struct call *call, const struct judged_path *dir,
                               const char *name, bool is_dir, struct judged_path *child);
/* By the path from which a draft borrows it. This may read the draft. */
must_check int gate_judge_origin(const struct call *call, struct judged_path *judged);

/* gate.c: from a verdict to a source. */

/* Only asks. */
must_check int gate_check(const struct call *call, const struct judged_path *judged, enum need need,
                          const char *action);
/* source_ops.open(). A descriptor that was opened for NEED_STAT is good for fstat() only. */
must_check int gate_open(const struct call *call, const struct judged_path *judged, enum need need,
                         const char *action, int flags, mode_t mode, struct source_file *file);

/* An open directory. NULL where there is no source. */
struct source_dir;
must_check int gate_open_dir(const struct call *call, const struct judged_path *dir,
                             struct source_dir **open);
void gate_close_dir(struct source_dir *open); /* accepts NULL */

struct gate_entry {
    const char *name;   /* NULL if it is hidden */
    unsigned char type; /* a DT_* value */
    ino_t ino;
    off_t position, next_position; /* 0 if the source has none */
};

/* Calls `each` for the entries of `open`, which is `dir`, until it returns other than 0. */
must_check int gate_list(const struct call *call, const struct judged_path *dir,
                         struct source_dir *open, int (*each)(void *, const struct gate_entry *),
                         void *context);
/* Looks at `name` in `dir` and judges it. `open` is that directory, or NULL. */
must_check int gate_find(const struct call *call, const struct judged_path *dir,
                         struct source_dir *open, const char *name, const char *action,
                         struct judged_path *child, struct stat *st);

/* source_facts.c: what the caches and quotas need to know, and what gives a session no content. */

/*
 * What is at a path, whatever its verdict: a verdict depends on the file's type. A part of the view
 * tree that no source has gets made-up attributes, and loses its volume. `open` is as above.
 */
must_check int gate_stat(const struct call *call, struct judged_path *judged,
                         struct source_dir *open, struct stat *st);
/* fstat() as the session sees it, for a descriptor from gate_open(). Set file->borrowed first. */
must_check int gate_describe(const struct volume *volume, int fd, struct source_file *file);
/* Replaces *fd, the directory at `dir`, by the host's that shows there; see open_host_dir(). */
void gate_find_host_dir(const struct judged_path *dir, int *fd);
/* Whether a change by the host can show in or below that directory; see follows_host(). */
bool gate_follows_host(const struct judged_path *dir);
/* Whether the session may neither see nor change this attribute. Accepts a NULL volume. */
bool gate_reserves_xattr(const struct volume *volume, const char *name);
/* See the source_ops of these names. They accept a NULL volume. */
bool gate_has_moved_directory(const struct volume *volume);
bool gate_was_rearranged(const struct volume *volume);
must_check int gate_sync(const struct volume *volume);
must_check int gate_statfs(const struct volume *volume, struct statvfs *space);

/* record.c: the audit log. */

/* A change or a read that took place. `to` is a rename's or link's new name, or NULL. */
void gate_record(const struct call *call, const struct judged_path *judged, enum audit_kind kind,
                 const char *action, const struct judged_path *to);
/* Tells the session why it cannot create `judged`. Call it whether or not the file exists. */
void gate_record_hidden_name(const struct call *call, const struct judged_path *judged,
                             const char *action);
/* A refusal that no verdict explains, and what to do (or NULL). Returns -`number`. */
int gate_refuse_with_hint(const struct call *call, const struct judged_path *judged, int number,
                          const char *action, const char *reason, const char *hint);
/* The same where no setting would lift it. */
int gate_refuse(const struct call *call, const struct judged_path *judged, int number,
                const char *action, const char *reason);
