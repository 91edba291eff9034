/* Just enough of git's file formats. A session may have written them, so nothing is trusted. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/buffer.h"

/* `section` and `key` are in lower case; `section` is without its subsection. */
typedef void git_setting_fn(void *context, const char *section, const char *key, const char *value);
/* Calls `each` for every setting that has a value. It reads on past what git would reject. */
int git_config_each(const char *text, size_t length, git_setting_fn *each, void *context);

/* One setting in full. `section` and `key` are in lower case. */
struct git_entry {
    const char *section;
    const char *subsection; /* or NULL */
    const char *key;
    const char *value; /* NULL for a key that stands alone, which means true */
};
typedef void git_entry_fn(void *context, const struct git_entry *entry);
/* Like git_config_each(), for every setting. An entry lasts only for the call. */
int git_config_entries(const char *text, size_t length, git_entry_fn *each, void *context);
/* Appends the entry with a section header of its own. */
void git_config_append(struct buffer *out, const struct git_entry *entry);

enum {
    GIT_MODE_SUBMODULE = 0160000,
    GIT_HASH_MAX = 32,
};

/* What git saw of a file when it last compared it. An entry starts with these, in big endian. */
struct git_index_stat {
    uint32_t ctime, ctime_ns, mtime, mtime_ns, dev, ino, mode, uid, gid, size;
};

struct git_index_entry {
    const char *path; /* from the worktree; it lasts only for the call */
    size_t length;
    struct git_index_stat stat;
    bool skips_worktree; /* git expects no file there, as in a sparse checkout */
    bool is_shared;      /* `offset` is in the shared part of a split index */
    off_t offset;        /* of `stat` in its file */
};

/* Opens a regular file of the git directory, or returns a negative errno value. */
typedef int git_open_fn(void *context, const char *name);

struct git_index_reader {
    size_t hash_size;  /* 20 for SHA-1, 32 for SHA-256 */
    git_open_fn *open; /* for the shared part of a split index */
    void (*each)(void *context, const struct git_index_entry *entry);
    void *context;
    off_t link_offset; /* set for a split index: where it has the hash of its shared part */
};

struct git_shared_name {
    char text[sizeof "sharedindex." + (size_t)2 * GIT_HASH_MAX];
};

/* The name of the shared part that ends with this hash. */
struct git_shared_name git_shared_name(const unsigned char *hash, size_t hash_size);

/*
 * Calls `each` for the entries of an index of version 2, 3 or 4, whole or split, in no particular
 * order. -EINVAL once it is malformed.
 */
int git_index_read(int fd, struct git_index_reader *reader);
