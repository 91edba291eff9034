/* Finding the repositories whose commits must be replayed, and their worktrees. */
#include <fcntl.h>
#include <utlist.h>

#include "base/file.h"
#include "base/path.h"
#include "draft/content.h"
#include "draft/update/internal.h"
#include "git/format.h"

#define WORKTREES "worktrees/"

enum {
    CONFIG_MAX = 16 << 20
};

static int add_name(void *context, const char *name, unsigned char type UNUSED, ino_t ino UNUSED)
{
    buffer_append(context, name, strlen(name) + 1);
    return ((struct buffer *)context)->failed ? -ENOMEM : 0;
}

int repos_walk(struct source *source, const char *dir, const char *name, walk_fn *each,
               void *context)
{
    autofree char *path = *name ? content_join(dir, name) : strdup(dir);
    struct stat st;
    int fd = path ? source_open(source, path, O_PATH, &st) : -ENOMEM;
    if (fd < 0)
        return content_is_gone(fd) ? 0 : fd;
    int result = *name ? each(context, name, fd, &st) : 0;
    close(fd);
    struct source_dir *list;
    if (result != 0 || !S_ISDIR(st.st_mode) ||
        (result = source->ops->dir_open(source, path, &list)))
        return result < 0 ? result : 0;
    autobuffer struct buffer names = {0};
    result = list->ops->dir_list(list, add_name, &names);
    list->ops->dir_close(list);
    for (size_t at = 0; result == 0 && at < names.length; at += strlen(names.data + at) + 1) {
        autofree char *below = content_join(name, names.data + at);
        result = below ? repos_walk(source, dir, below, each, context) : -ENOMEM;
    }
    return result;
}

static int open_in(const struct update_repo *repo, enum replay_side side, const char *prefix,
                   const char *name, int flags)
{
    autofree char *rest = text_format("%s%s", prefix, name);
    autofree char *path = rest ? content_join(repo->dir->path, rest) : NULL;
    return path ? source_open(repo->layer->sides[side], path, flags, NULL) : -ENOMEM;
}

static bool has(const struct update_repo *repo, enum replay_side side, const char *prefix,
                const char *name)
{
    autoclose int fd = open_in(repo, side, prefix, name, O_PATH);
    return fd >= 0;
}

/* Empty if it cannot be read. */
static void read_hosts(const struct update_repo *repo, const char *prefix, const char *name,
                       struct buffer *text)
{
    autoclose int fd = open_in(repo, REPLAY_HOST, prefix, name, O_RDONLY | O_NONBLOCK);
    if (fd < 0 || file_read_all(fd, CONFIG_MAX, text) < 0)
        buffer_truncate(text, 0);
}

static char *host_path(const struct update_repo *repo, const char *prefix, const char *path)
{
    autofree char *joined = *path == '/'
                                ? strdup(path)
                                : text_format("%s/%s/%s%s", repo->layer->overlay->manifest.host_dir,
                                              repo->dir->path, prefix, path);
    return joined ? path_normalize(joined) : NULL;
}

static struct update_worktree *add_worktree(struct update_repo *repo, char *prefix)
{
    struct update_worktree *list =
        prefix ? reallocarray(repo->worktrees, repo->worktree_count + 1, sizeof *list) : NULL;
    if (!list) {
        free(prefix);
        return NULL;
    }
    repo->worktrees = list;
    list[repo->worktree_count] = (struct update_worktree){prefix};
    return &list[repo->worktree_count++];
}

static void note_setting(void *context, const char *section, const char *key, const char *value)
{
    struct update_repo *repo = context;
    if (strcmp(section, "extensions") == 0 && strcmp(key, "objectformat") == 0 &&
        strcmp(value, "sha256") == 0)
        repo->flags |= REPLAY_SHA256;
    if (strcmp(section, "core") == 0 && strcmp(key, "worktree") == 0) {
        free(repo->worktrees->top);
        repo->worktrees->top = host_path(repo, "", value);
    }
}

static int add_main_worktree(struct update_repo *repo)
{
    autofree char *dir = host_path(repo, "", "");
    if (!dir || !add_worktree(repo, strdup("")))
        return -ENOMEM;
    if (strcmp(path_name(dir), ".git") == 0)
        repo->worktrees->top = path_parent(dir);
    repo->borrows = has(repo, REPLAY_HOST, "", "objects/info/alternates");
    autobuffer struct buffer config = {0};
    read_hosts(repo, "", "config", &config);
    return config.length ? git_config_each(config.data, config.length, note_setting, repo) : 0;
}

/* One that only two sides have is left to the merge of files. */
static int add_linked_worktree(void *context, const char *name, int fd UNUSED,
                               const struct stat *st UNUSED)
{
    struct update_repo *repo = context;
    if (!strchr(name, '/'))
        return 0;
    autofree char *prefix = text_format("%s/", name);
    if (!prefix)
        return -ENOMEM;
    bool in_base = has(repo, REPLAY_BASE, prefix, "HEAD");
    if (!has(repo, REPLAY_DRAFT, prefix, "HEAD") ||
        in_base != has(repo, REPLAY_HOST, prefix, "HEAD"))
        return 1;
    struct update_worktree *worktree = add_worktree(repo, steal_pointer(&prefix));
    if (!worktree)
        return -ENOMEM;
    worktree->is_made = !in_base;
    autobuffer struct buffer link = {0};
    read_hosts(repo, worktree->prefix, "gitdir", &link);
    if (link.length) {
        buffer_truncate(&link, strcspn(link.data, "\r\n"));
        autofree char *file = host_path(repo, worktree->prefix, link.data);
        worktree->top = file ? path_parent(file) : NULL;
    }
    return 1;
}

/* What such a command has stored names the old commits. */
static void refuse_unfinished(struct update *update, const struct update_repo *repo,
                              const struct update_worktree *worktree)
{
    static const struct {
        const char *file, *what;
    } marks[] = {
        {"rebase-merge", "a rebase"},  {"rebase-apply", "a rebase or git am"},
        {"MERGE_HEAD", "a merge"},     {"CHERRY_PICK_HEAD", "a cherry-pick"},
        {"REVERT_HEAD", "a revert"},   {"sequencer", "a cherry-pick or revert"},
        {"BISECT_LOG", "a bisection"},
    };
    const char *rest, *prefix = worktree->prefix;
    const struct update_layer *layer =
        worktree->top ? repos_locate(update, repo, worktree->top, &rest) : NULL;
    for (size_t i = 0; layer && i < ARRAY_SIZE(marks); i++) {
        bool in_draft = has(repo, REPLAY_DRAFT, prefix, marks[i].file);
        if (in_draft || has(repo, REPLAY_HOST, prefix, marks[i].file)) {
            conflicts_add(
                update, layer, rest, "the %s is in the middle of %s; finish or abort that %s",
                in_draft ? "draft" : "host", marks[i].what, in_draft ? "in the session" : "first");
            return;
        }
    }
}

static bool is_on_all_sides(const struct update_repo *repo)
{
    for (enum replay_side side = 0; side < REPLAY_SIDES; side++) {
        if (!has(repo, side, "", "HEAD") || !has(repo, side, "", "objects") ||
            !has(repo, side, "", "refs"))
            return false;
    }
    return true;
}

static int add_repo(struct update *update, struct update_repo found)
{
    struct update_repo *repo = malloc(sizeof *repo);
    if (!repo)
        return -ENOMEM;
    *repo = found;
    LL_PREPEND(update->repos, repo);
    bool has_reftable = has(repo, REPLAY_HOST, "", "reftable");
    repo->flags = has_reftable ? REPLAY_REFTABLE : 0;
    if (has_reftable != has(repo, REPLAY_DRAFT, "", "reftable") ||
        has_reftable != has(repo, REPLAY_BASE, "", "reftable"))
        conflicts_add(update, repo->layer, repo->dir->path,
                      "the draft and the host store their refs in different formats");
    int result = add_main_worktree(repo)
                     ?: repos_walk(repo->layer->sides[REPLAY_DRAFT], repo->dir->path, "worktrees",
                                   add_linked_worktree, repo);
    for (size_t i = 0; i < repo->worktree_count; i++)
        refuse_unfinished(update, repo, &repo->worktrees[i]);
    return result;
}

/* A submodule's git directory lies deeper than its superproject's. */
static int compare_depths(const struct update_repo *a, const struct update_repo *b)
{
    return (int)strlen(b->dir->path) - (int)strlen(a->dir->path);
}

int repos_find(struct update *update, struct error *err)
{
    EACH_LAYER (layer, update) {
        EACH_CHANGE (change, layer->overlay) {
            struct update_repo repo = {.layer = layer, .dir = change};
            const char *name;
            if (change->fate != FATE_GIT || change->draft.where != SIDE_TREE ||
                !side_is_dir(&change->draft) || !change->hh.next ||
                (repos_holding(update, change, &name) && replay_is_state(name)) ||
                !is_on_all_sides(&repo))
                continue;
            int result = add_repo(update, repo);
            if (result < 0)
                return change_fail(change, result, "read the draft's", err);
        }
    }
    LL_SORT(update->repos, compare_depths);
    return 0;
}

void repos_free(struct update *update)
{
    while (update->repos) {
        autofree struct update_repo *repo = update->repos;
        update->repos = repo->next;
        for (size_t i = 0; i < repo->worktree_count; i++) {
            free(repo->worktrees[i].prefix);
            free(repo->worktrees[i].top);
        }
        free(repo->worktrees);
        buffer_free(&repo->pinned);
    }
}

struct update_repo *repos_holding(const struct update *update, const struct change *change,
                                  const char **name)
{
    struct update_repo *repo;
    LL_FOREACH (update->repos, repo) {
        const char *dir = repo->dir->path;
        if (repo->dir->overlay == change->overlay &&
            (*name = *dir ? path_below(change->path, dir) : change->path))
            return repo;
    }
    return NULL;
}

const struct update_worktree *repos_worktree_of(const struct update_repo *repo, const char **name)
{
    for (size_t i = 1; i < repo->worktree_count; i++) {
        if (text_starts_with(*name, repo->worktrees[i].prefix)) {
            *name += strlen(repo->worktrees[i].prefix);
            return &repo->worktrees[i];
        }
    }
    return text_starts_with(*name, WORKTREES) ? NULL : repo->worktrees;
}

struct update_layer *repos_locate(const struct update *update, const struct update_repo *repo,
                                  const char *path, const char **rest)
{
    struct update_layer *found = NULL;
    EACH_LAYER (layer, update) {
        const char *below = path_below(path, layer->overlay->manifest.host_dir);
        if (below && (!found || below > *rest || (below == *rest && layer == repo->layer))) {
            found = layer;
            *rest = below;
        }
    }
    return found;
}
