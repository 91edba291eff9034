/*
 * The refs in the files of a git directory that a session changed. Plain files are parsed here, and
 * git reads a reftable in a scratch repository.
 */
#pragma once

#include "draft/review/commits/gitdir.h"

#define REFS_STASH "refs/stash"
#define REFS_TABLES "reftable/tables.list"

/* It has one of `id`, `target` and `problem`. */
struct ref {
    UT_hash_handle hh; /* by name; two mounts of one source can both have a name */
    struct object_id id;
    const char *target;  /* of a symbolic ref */
    const char *problem; /* why the file `name`, which may hold many refs, cannot be read */
    const struct overlay *overlay;
    bool is_from_host; /* it came with a copied file, and the session left it alone */
    /* From the git directory: "HEAD", "worktrees/a/HEAD", "refs/tags/v1" or "refs/stash@{1}". */
    char name[];
};

#define EACH_REF(each, refs) for (struct ref * (each) = (refs); (each); (each) = (each)->hh.next)

/* Sets gitdir->refs. It fails only for lack of memory: any other trouble becomes a `problem`. */
must_check int refs_read(struct gitdir *gitdir);
/*
 * Once all refs are read, adds one for each commit of a submodule that only a gitlink holds and
 * that the host lacks. It fails as refs_read() does.
 */
must_check int gitlinks_add_refs(const struct gitdirs *all);
void refs_free(struct ref **refs);

/*
 * The object that `name` stands for in the worktree with `prefix`. A name may be short, as in git.
 * `id` is empty if the session has not made or moved such a ref, or if HEAD leads to no commit.
 */
must_check int refs_resolve(const struct gitdir *gitdir, const char *prefix, const char *name,
                            struct object_id *id, struct error *err);

/* The rest is shared with reftable.c, gitlink.c and pinned.c. */

/* One pass over a layer, for the files as the session has them or as it found them. */
struct refs_reader {
    struct gitdir *gitdir;
    const struct overlay *overlay;
    bool is_base;
    struct ref *refs;
    bool failed; /* for lack of memory */
};

static inline const struct side *refs_side(const struct refs_reader *reader,
                                           const struct change *change)
{
    return reader->is_base ? &change->base : &change->draft;
}

/* Whether a ref of this name, or a file, keeps commits. ORIG_HEAD and its like only recall them. */
bool refs_keeps_commits(const char *name);
/* `value` starts with an id, or is "ref: NAME". False if it is neither. */
bool refs_add(struct refs_reader *reader, const char *name, const char *value);
void refs_add_problem(struct refs_reader *reader, const char *name, const char *why);
/* Adds "refs/stash@{AGE}". */
bool refs_add_stash(struct refs_reader *reader, size_t age, const char *value);
/* Adds the refs of the file `name` in the git directory, if it is one that holds any. */
void refs_read_file(struct refs_reader *reader, const struct change *change, const char *name);
/* Appends the content of a file that holds refs. */
must_check int refs_read_text(const struct side *side, size_t limit, struct buffer *out,
                              struct error *err);
/* `list` is a tables.list, of the worktree with `prefix`. */
must_check int reftable_read(struct refs_reader *reader, const struct change *list,
                             const char *prefix, struct error *err);
