/*
 * A limit on what may be stored, counted by apparent size: a hole costs what filling it would, so
 * a mapping, which cannot lengthen a file, cannot get past it either.
 *
 * A change that alters sizes or names runs between quota_lock() and quota_unlock(), which nest.
 * All other calls that follow those two need the lock, unless they say otherwise.
 */
#pragma once

#include <sys/stat.h>

#include "base/cleanup.h"

/* 0 is no limit. */
struct quota_limits {
    uint64_t bytes, file_size, files, names;
    bool per_name; /* each hard link of a file counts in full */
    int error;     /* ENOSPC or EDQUOT */
    /* It also counts growth outside its directory, so a recount would forget that. */
    bool keeps_count;
    const char *uncounted; /* a folder at the top of the directory, or NULL; a literal */
};

struct quota;

/* The one quota of the host directory `dir`, shared by all who ask for it. NULL is ENOMEM. */
struct quota *quota_get(const char *dir);
void quota_put(struct quota *quota); /* accepts NULL */
/* Whether it has any limit. Accepts NULL. */
bool quota_is_active(const struct quota *quota);

void quota_lock(struct quota *quota);
void quota_unlock(struct quota *quota);

/* These take the lock themselves. The first limit makes it count what the directory holds. */
void quota_set_limits(struct quota *quota, const struct quota_limits *limits);
void quota_recount(struct quota *quota);

/* A change in what is stored. `file` is the file's state before it, or NULL for a new one. */
struct quota_change {
    const struct stat *file;
    int64_t growth; /* in the file's size */
    int names;      /* 1 for a name more, -1 for one less */
    bool is_dir;
};

/* 0, or the limit's negative errno value with the cause in `reason`. */
must_check int quota_check(struct quota *quota, const struct quota_change *change, char *reason,
                           size_t reason_size);
void quota_apply(struct quota *quota, const struct quota_change *change);

/* A file keeps its bytes while it is open, even with no name left. */
must_check int quota_open(struct quota *quota, ino_t ino);
void quota_close(struct quota *quota, ino_t ino);

/* The byte limit and what is left of it. */
void quota_space(const struct quota *quota, uint64_t *total, uint64_t *available);
