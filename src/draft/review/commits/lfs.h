/* Git LFS. A commit holds only a pointer to such a file; its content lies beside git's objects. */
#pragma once

#include "base/sha256.h"
#include "draft/review/commits/gitdir.h"

struct lfs_pointer {
    struct object_id blob; /* the pointer itself */
    struct sha256_digest content;
    uint64_t size;
};

/* Appends a struct lfs_pointer for each of the objects in `ids`, one a line, that is a pointer. */
must_check int lfs_find_pointers(struct git_call call, const struct buffer *ids,
                                 struct buffer *pointers, struct error *err);
/* The folder of the objects, as the host's config has it. The caller frees `storage`. */
must_check int lfs_find_storage(const struct gitdir *gitdir, char **storage, struct error *err);
/* Whether the draft or the host has an object for the pointer. */
bool lfs_is_stored(const struct gitdir *gitdir, const char *storage,
                   const struct lfs_pointer *pointer);
/* Whether the regular file `side` has the content that the pointer stands for. */
bool lfs_matches(const struct side *side, const struct lfs_pointer *pointer);
/*
 * Copies to the host the objects of the commits that `tip` has and its HEAD lacks. The host must
 * have those commits. It adds to `missing` the objects that neither side has.
 */
must_check int lfs_import(const struct gitdir *gitdir, const struct repository *host,
                          const struct object_id *tip, size_t *missing, struct error *err);
