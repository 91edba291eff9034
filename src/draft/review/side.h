/* One version of a file, wherever it is stored. Failure is a negative errno value. */
#pragma once

#include "base/sha256.h"
#include "base/source.h"
#include "draft/format.h"

/* The places that versions are read from. */
struct roots {
    struct folders folders;
    struct source *host;
    dev_t host_dev;
    struct source *snapshot; /* NULL unless the layer is pinned */
};

enum where {
    SIDE_NONE, /* there is no such file */
    SIDE_TREE,
    SIDE_HOST,
    SIDE_SNAPSHOT, /* where the host has something else by now */
    SIDE_RECORD,
    SIDE_LOST,   /* a record without content, of a file that the host has touched since */
    SIDE_MEMORY, /* the result of a merge */
};

struct side {
    enum where where;
    const struct roots *roots;
    const char *path;                /* borrowed */
    char *data;                      /* SIDE_MEMORY; its change frees it */
    const struct checksum *checksum; /* SIDE_LOST; borrowed */
    /* If set, the content is the first `size` bytes, and must have this hash; borrowed. */
    const struct sha256_digest *hash;
    mode_t mode;
    uid_t uid;
    gid_t gid;
    uint64_t size, ino, mtime_ns, ctime_ns;
};

struct side side_of_stat(enum where where, const struct roots *roots, const char *path,
                         const struct stat *st);
/* What the host has at `path` now. A path through a symlink or a file has nothing. */
must_check int side_of_host(struct side *side, const struct roots *roots, const char *path);
/* What the layer lies over at `path`. That is the host's file if it is the same as the snapshot's.
 */
must_check int side_below(struct side *side, const struct roots *roots, const char *path);

static inline struct source *roots_below(const struct roots *roots)
{
    return roots->snapshot ?: roots->host;
}

/* Whether it shows through the layer. */
static inline bool side_is_borrowed(const struct side *side)
{
    return side->where == SIDE_HOST || side->where == SIDE_SNAPSHOT;
}

/* Opens a side in the tree or below it. With other `flags` than O_PATH it must be regular. */
must_check int side_open(const struct side *side, int flags);
/* Appends a file's content or a symlink's target. */
must_check int side_read(const struct side *side, struct buffer *out);
/* As in content_hash.h, for a file or a symlink. */
must_check int side_hash(const struct side *side, struct sha256_digest *hash);
/* 1 or 0. Each looks at the type; only the second also at the permissions. */
must_check int side_same_content(const struct side *a, const struct side *b);
must_check int side_same(const struct side *a, const struct side *b);

static inline bool side_exists(const struct side *side)
{
    return side->where != SIDE_NONE;
}

static inline bool side_is_dir(const struct side *side)
{
    return S_ISDIR(side->mode);
}

static inline bool side_same_type(const struct side *a, const struct side *b)
{
    return (a->mode & S_IFMT) == (b->mode & S_IFMT);
}

/* What git can store. */
static inline bool side_is_blob(const struct side *side)
{
    return S_ISREG(side->mode) || S_ISLNK(side->mode);
}

/* 0100644, 0100755 or 0120000 for a blob. */
static inline mode_t side_git_mode(const struct side *side)
{
    return S_ISLNK(side->mode) ? S_IFLNK : S_IFREG | (side->mode & S_IXUSR ? 0755 : 0644);
}
