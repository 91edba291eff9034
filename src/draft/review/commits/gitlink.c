/* A submodule's commits that no ref of its own holds, but that a commit around it names. */
#include <stdio.h>
#include <string.h>
#include <utlist.h>

#include "base/path.h"
#include "base/text.h"
#include "draft/review/commits/refs.h"
#include "draft/review/commits/scratch.h"

#define GITLINK_MODE " 160000 "
/* The host may have merged the session's commits already, so its refs cannot end the search. */
#define SEARCH_DEPTH "--max-count=1000"

/* The layer in which the session added objects to `gitdir`, or NULL. */
static const struct overlay *find_new_objects(const struct gitdir *gitdir)
{
    EACH_OVERLAY (overlay, gitdir->review) {
        autobuffer struct buffer storage = {0};
        EACH_CHANGE (change, overlay) {
            const char *name = change->fate == FATE_GIT && change->draft.where == SIDE_TREE
                                   ? gitdir_relative(change, gitdir->path, &storage)
                                   : NULL;
            if (name && text_starts_with(name, "objects/"))
                return overlay;
        }
    }
    return NULL;
}

static void put_moved_refs(struct buffer *out, const struct gitdir *gitdir, const char *prefix)
{
    EACH_REF (ref, gitdir->refs) {
        if (*ref->id.hex && !ref->is_from_host)
            buffer_printf(out, "%s%s\n", prefix, ref->id.hex);
    }
}

static int ask_scratch(struct gitdir *gitdir, const struct buffer *input, struct buffer *output,
                       const char *const *words, struct error *err)
{
    int result = scratch_make(gitdir, err);
    struct git_call call = {
        .scratch = gitdir->scratch, .input = input, .output = output, .must_succeed = true};
    return result ?: repository_git(call, words, err);
}

/* Appends a line for each gitlink that the latest commits of the session's refs have set. */
static int list_gitlinks(struct gitdir *gitdir, struct buffer *ids, struct error *err)
{
    static const char *const words[] = {
        "log",         "--ignore-missing", "--stdin",
        SEARCH_DEPTH,  "--format=",        "--raw",
        "--no-abbrev", "--no-renames",     "--ignore-submodules=none",
        "-m",          "--root",           NULL};
    autobuffer struct buffer tips = {0}, lines = {0};
    put_moved_refs(&tips, gitdir, "");
    int result = tips.length || tips.failed ? ask_scratch(gitdir, &tips, &lines, words, err) : 0;
    char *rest = lines.data;
    /* A line is ":OLD-MODE NEW-MODE OLD-ID NEW-ID ...". */
    for (const char *line; result == 0 && lines.length && (line = strtok_r(rest, "\n", &rest));) {
        const char *mode = strchrnul(line, ' ');
        struct object_id id;
        if (!text_starts_with(mode, GITLINK_MODE))
            continue;
        const char *space = strchr(mode + strlen(GITLINK_MODE), ' ');
        if (space && object_id_parse(space + 1, &id))
            buffer_printf(ids, "%s\n", id.hex);
    }
    return result;
}

/* The host's history may name commits that it has long dropped, and those are not the session's. */
static int keep_missing(const struct gitdir *gitdir, const struct buffer *ids,
                        struct buffer *missing, struct error *err)
{
    if (!gitdir->host) {
        buffer_append(missing, ids->data, ids->length);
        return 0;
    }
    autobuffer struct buffer answers = {0};
    struct git_call call = {gitdir->host, .input = ids, .output = &answers, .must_succeed = true};
    int result = GIT(call, err, "cat-file", "--batch-check");
    char *rest = answers.data;
    for (const char *line; result == 0 && answers.length && (line = strtok_r(rest, "\n", &rest));) {
        if (text_ends_with(line, " missing"))
            buffer_printf(missing, "%.*s\n", (int)strcspn(line, " "), line);
    }
    return result;
}

/* Adds those of `ids` that are commits in the reader's git directory, and that no ref leads to. */
static int add_unheld(struct refs_reader *reader, const struct buffer *ids, struct error *err)
{
    static const char *const words[] = {"rev-list", "--ignore-missing", "--stdin", NULL};
    autobuffer struct buffer wanted = {0}, unheld = {0};
    int result = keep_missing(reader->gitdir, ids, &wanted, err);
    if (result < 0 || (!wanted.length && !wanted.failed))
        return result;
    put_moved_refs(&wanted, reader->gitdir, "^");
    result = ask_scratch(reader->gitdir, &wanted, &unheld, words, err);
    char *rest = unheld.data;
    for (const char *id; result == 0 && unheld.length && (id = strtok_r(rest, "\n", &rest));) {
        char name[sizeof "gitlink to " + sizeof(struct object_id)];
        snprintf(name, sizeof name, "gitlink to %.64s", id);
        if (strstr(ids->data, id))
            refs_add(reader, name, id);
    }
    return result;
}

/* A submodule's git directory lies in that of the outer repository, or in a worktree of that. */
static bool lies_around(const struct gitdirs *all, const struct gitdir *outer,
                        const struct gitdir *inner)
{
    const struct worktree *worktree;
    LL_FOREACH (all->worktrees, worktree) {
        if (worktree->gitdir == outer && path_below(inner->path, worktree->top))
            return true;
    }
    return path_below(inner->path, outer->path);
}

static int add_refs(const struct gitdirs *all, struct refs_reader *reader, struct error *err)
{
    autobuffer struct buffer ids = {0};
    int result = 0;
    struct gitdir *other;
    LL_FOREACH (all->first, other) {
        if (result == 0 && other != reader->gitdir && lies_around(all, other, reader->gitdir))
            result = list_gitlinks(other, &ids, err);
    }
    reader->failed |= ids.failed;
    return result ?: ids.length ? add_unheld(reader, &ids, err) : 0;
}

int gitlinks_add_refs(const struct gitdirs *all)
{
    struct gitdir *gitdir;
    LL_FOREACH (all->first, gitdir) {
        struct refs_reader reader = {gitdir, find_new_objects(gitdir), .refs = gitdir->refs};
        struct error err;
        if (reader.overlay && add_refs(all, &reader, &err) < 0)
            refs_add_problem(&reader, "objects", err.message);
        gitdir->refs = reader.refs;
        if (reader.failed)
            return -ENOMEM;
    }
    return 0;
}
