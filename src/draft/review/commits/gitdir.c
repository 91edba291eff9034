#include "draft/review/commits/gitdir.h"

#include <fnmatch.h>
#include <string.h>
#include <utlist.h>

#include "base/path.h"
#include "base/text.h"
#include "draft/content.h"
#include "draft/review/commits/refs.h"
#include "draft/review/commits/scratch.h"

enum {
    GIT_FILE_MAX = 8192 /* a .git that is a file holds one path */
};

const char *gitdir_relative(const struct change *change, const char *dir, struct buffer *storage)
{
    const char *source = change->overlay->manifest.host_dir;
    const char *between = path_below(dir, source);
    if (between)
        return *between ? path_below(change->path, between) : change->path;
    if (!(between = path_below(source, dir)))
        return NULL;
    buffer_truncate(storage, 0);
    buffer_printf(storage, "%s%s%s", between, *change->path ? "/" : "", change->path);
    return storage->failed ? NULL : storage->data;
}

struct change *gitdir_find_change(const struct review *review, const char *dir, const char *name)
{
    autofree char *path = path_join(dir, name);
    EACH_OVERLAY (overlay, review) {
        const char *rest = path ? path_below(path, overlay->manifest.host_dir) : NULL;
        struct change *change = rest ? overlay_find(overlay, rest) : NULL;
        if (change && !change->shows_host)
            return change;
    }
    return NULL;
}

char *gitdir_from_workspace(const struct review *review, const char *path)
{
    const struct manifest *deepest = NULL;
    EACH_OVERLAY (overlay, review) {
        if (path_below(path, overlay->manifest.mount_path))
            deepest = &overlay->manifest;
    }
    return deepest ? path_join(deepest->host_dir, path_below(path, deepest->mount_path)) : NULL;
}

/* A repository that git cannot open is known only by where it was found. */
static const char *common_dir(const struct repository *repository)
{
    return repository->common ?: repository->top;
}

bool gitdir_belongs_to(const struct gitdir *gitdir, const struct repository *repository)
{
    return gitdir->host && strcmp(common_dir(gitdir->host), common_dir(repository)) == 0;
}

char *gitdir_prefix(const struct repository *repository)
{
    const char *rest = repository->dir && repository->common
                           ? path_below(repository->dir, repository->common)
                           : NULL;
    return rest && *rest ? text_format("%s/", rest) : strdup("");
}

static struct repository *host_with_dir(const struct review *review, const char *dir)
{
    struct repository *found = NULL, *each;
    LL_FOREACH (review->repositories, each) {
        /* The user knows a repository by its worktree. */
        if (strcmp(common_dir(each), dir) == 0 && (!found || strcmp(found->top, dir) == 0))
            found = each;
    }
    return found;
}

static bool has_entry(const struct change *dir, const char *name)
{
    autofree char *path = content_join(dir->path, name);
    const struct change *entry = path ? overlay_find(dir->overlay, path) : NULL;
    return entry && side_exists(&entry->draft);
}

/* Branches can have any name, so what lies in `refs` must not be taken for a git directory. */
static bool is_gitdir(const struct gitdirs *all, const struct change *change, const char *path)
{
    if (strcmp(path_name(path), ".git") == 0)
        return true;
    if (!repository_is_at(path) &&
        !(has_entry(change, "objects") && (has_entry(change, "refs") || has_entry(change, "HEAD"))))
        return false;
    const struct gitdir *outer;
    LL_FOREACH (all->first, outer) {
        const char *rest = path_below(path, outer->path);
        if (rest && (text_starts_with(rest, "refs/") || text_starts_with(rest, "logs/")))
            return false;
    }
    return true;
}

static int add_gitdir(struct gitdirs *all, const struct review *review, const struct change *change,
                      const char *path)
{
    struct gitdir *gitdir;
    LL_FOREACH (all->first, gitdir) {
        if (strcmp(gitdir->path, path) == 0)
            return 0;
    }
    if (!(gitdir = calloc(1, sizeof *gitdir)))
        return -ENOMEM;
    *gitdir = (struct gitdir){NULL, review, strdup(path), host_with_dir(review, path),
                              change->repository};
    LL_APPEND(all->first, gitdir);
    if (!gitdir->host && change->source) {
        /* The session has moved one of the host's repositories here. */
        autofree char *old = path_join(change->overlay->manifest.host_dir, change->source);
        gitdir->host = old ? host_with_dir(review, old) : NULL;
    }
    return gitdir->path ? 0 : -ENOMEM;
}

static int find_gitdirs(struct gitdirs *all, const struct review *review,
                        const struct overlay *overlay)
{
    int result = 0;
    EACH_CHANGE (change, overlay) {
        if (result < 0 || change->fate != FATE_GIT || !side_is_dir(&change->draft))
            continue;
        autofree char *path = path_join(overlay->manifest.host_dir, change->path);
        if (!path)
            return -ENOMEM;
        /* The source itself may be a git directory, or a part of one. */
        if (!change->parent && change->repository)
            result = add_gitdir(all, review, change, common_dir(change->repository));
        else if (is_gitdir(all, change, path))
            result = add_gitdir(all, review, change, path);
    }
    return result;
}

/* `dir` is the worktree's own git directory, or NULL. */
static int add_worktree(struct gitdirs *all, const char *top, const char *dir)
{
    struct worktree *worktree;
    LL_FOREACH (all->worktrees, worktree) {
        if (strcmp(worktree->top, top) == 0)
            return 0;
    }
    if (!(worktree = calloc(1, sizeof *worktree)))
        return -ENOMEM;
    LL_APPEND(all->worktrees, worktree);
    const char *linked = "";
    struct gitdir *gitdir;
    LL_FOREACH (all->first, gitdir) {
        const char *rest = dir ? path_below(dir, gitdir->path) : NULL;
        if (rest && (!*rest || fnmatch("worktrees/*", rest, FNM_PATHNAME) == 0)) {
            worktree->gitdir = gitdir;
            linked = rest;
        }
    }
    worktree->top = strdup(top);
    worktree->prefix = text_format("%s%s", linked, *linked ? "/" : "");
    return worktree->top && worktree->prefix ? 0 : -ENOMEM;
}

/* Where a .git that is a file points. The result is only compared, and never opened. */
static char *read_git_file(const struct review *review, const struct change *change,
                           const char *top)
{
    autobuffer struct buffer text = {0};
    if (!S_ISREG(change->draft.mode) || change->draft.size > GIT_FILE_MAX ||
        side_read(&change->draft, &text) < 0 || !text_starts_with(text.data, "gitdir: "))
        return NULL;
    buffer_truncate(&text, strcspn(text.data, "\r\n"));
    const char *target = text.data + strlen("gitdir: ");
    autofree char *joined = *target == '/' ? strdup(target) : path_join(top, target);
    autofree char *normal = joined ? path_normalize(joined) : NULL;
    return normal && *target == '/' ? gitdir_from_workspace(review, normal)
                                    : steal_pointer(&normal);
}

static int find_worktrees(struct gitdirs *all, const struct review *review)
{
    int result = 0;
    EACH_OVERLAY (overlay, review) {
        EACH_CHANGE (change, overlay) {
            if (result < 0 || !change->parent || !side_exists(&change->draft) ||
                strcmp(path_name(change->path), ".git") != 0)
                continue;
            autofree char *top = path_join(overlay->manifest.host_dir, change->parent->path);
            if (!top)
                return -ENOMEM;
            autofree char *dir = side_is_dir(&change->draft) ? path_join(top, ".git")
                                                             : read_git_file(review, change, top);
            result = add_worktree(all, top, dir);
        }
    }
    const struct repository *host;
    LL_FOREACH (review->repositories, host) {
        bool is_bare = host->dir && strcmp(host->dir, host->top) == 0;
        if (result == 0 && !is_bare && !gitdir_find_change(review, host->top, ".git"))
            result = add_worktree(all, host->top, host->dir);
    }
    return result;
}

/*
 * The user makes a repository at that place to take the commits of one that the session made. A
 * .git that points elsewhere may be the work of a session without a draft.
 */
static void match_by_worktree(const struct gitdirs *all, const struct review *review)
{
    const struct worktree *worktree;
    struct repository *host;
    LL_FOREACH (all->worktrees, worktree) {
        LL_FOREACH (review->repositories, host) {
            if (worktree->gitdir && !worktree->gitdir->host &&
                strcmp(host->top, worktree->top) == 0 && path_below(common_dir(host), host->top))
                worktree->gitdir->host = host;
        }
    }
}

int gitdirs_open(const struct review *review, struct gitdirs *all, struct error *err)
{
    int result = 0;
    EACH_OVERLAY (overlay, review)
        result = result ?: find_gitdirs(all, review, overlay);
    if (result == 0 && (result = find_worktrees(all, review)) == 0)
        match_by_worktree(all, review);
    if (result == 0 && all->first && (all->lock = scratch_lock(review)) < 0)
        result = all->lock;
    struct gitdir *gitdir;
    LL_FOREACH (all->first, gitdir)
        result = result ?: refs_read(gitdir);
    result = result ?: gitlinks_add_refs(all);
    return result < 0 ? error_system(err, result, "cannot read the draft's repositories") : 0;
}

void gitdirs_close(struct gitdirs *all)
{
    if (all->first && all->lock >= 0)
        scratch_remove_all(all->first->review);
    close_fd(&all->lock);
    while (all->first) {
        autofree struct gitdir *gitdir = all->first;
        all->first = gitdir->next;
        refs_free(&gitdir->refs);
        free(gitdir->path);
        free(gitdir->scratch);
    }
    while (all->worktrees) {
        autofree struct worktree *worktree = all->worktrees;
        all->worktrees = worktree->next;
        free(worktree->top);
        free(worktree->prefix);
    }
}
