/* From a worktree to its git directories. */
#include <string.h>

#include "base/file.h"
#include "base/path.h"
#include "git/format.h"
#include "policy/builtin/git.h"

enum {
    POINTER_SIZE_MAX = 8192
};

const char *git_read_pointer(struct loader *loader, const char *dir, const char *name,
                             const char *prefix)
{
    autobuffer struct buffer text = {0};
    size_t skip = strlen(prefix);
    /* Without a prefix any file would pass, and a link could have its content taken for a path. */
    autoclose int fd =
        (skip ? loader_open : loader_open_real)(loader, loader_join(loader, dir, name));
    if (fd < 0 || file_read_all(fd, POINTER_SIZE_MAX, &text) < 0)
        return NULL;
    while (text.length && strchr("\r\n", text.data[text.length - 1]))
        buffer_truncate(&text, text.length - 1);
    if (text.length <= skip || strncmp(text.data, prefix, skip) != 0)
        return NULL;
    return loader_join(loader, dir, text.data + skip);
}

/* The worktree that a git directory says is its own. Git follows no include for this. */
struct core_worktree {
    struct loader *loader;
    const char *worktree;
};

static void take_core_worktree(void *context, const struct git_entry *entry)
{
    struct core_worktree *setting = context;
    if (entry->value && *entry->value && !entry->subsection &&
        strcmp(entry->section, "core") == 0 && strcmp(entry->key, "worktree") == 0)
        setting->worktree = loader_format(setting->loader, "%s", entry->value);
}

static void read_core_worktree(struct core_worktree *setting, const char *dir, const char *name)
{
    struct loader *loader = setting->loader;
    autobuffer struct buffer text = {0};
    if (loader_read(loader, loader_join(loader, dir, name), GIT_CONFIG_SIZE_MAX, &text) == 0)
        loader->arena.failed |=
            git_config_entries(text.data, text.length, take_core_worktree, setting) < 0;
}

static bool resolves_to(struct loader *loader, const char *path, const char *real)
{
    return path && strcmp(loader_real_path(loader, path), real) == 0;
}

static bool is_confirmed(struct loader *loader, const struct git_dirs *repository)
{
    const char *dir = repository->dir, *common = repository->common;
    if (path_below(dir, repository->worktree) && path_below(common, repository->worktree))
        return true;
    if (!loader_type(loader, loader_join(loader, common, "objects")) ||
        !loader_type(loader, loader_join(loader, common, "HEAD")))
        return false;
    if (strcmp(dir, common) != 0) {
        const char *back = git_read_pointer(loader, dir, "gitdir", "");
        return strcmp(loader_parent(loader, dir), loader_join(loader, common, "worktrees")) == 0 &&
               back && resolves_to(loader, loader_parent(loader, back), repository->worktree);
    }
    struct core_worktree setting = {loader};
    read_core_worktree(&setting, dir, "config");
    read_core_worktree(&setting, dir, "config.worktree");
    return setting.worktree &&
           resolves_to(loader, loader_join(loader, dir, setting.worktree), repository->worktree);
}

const char *git_common_dir(struct loader *loader, const char *dir)
{
    const char *common = git_read_pointer(loader, dir, "commondir", "");
    return common ? loader_real_path(loader, common) : dir;
}

bool git_find(struct loader *loader, const char *worktree, struct git_dirs *out)
{
    struct resolution resolved;
    loader_resolve(loader, loader_join(loader, worktree, ".git"), false, &resolved);
    const char *named =
        resolved.type == S_IFREG ? git_read_pointer(loader, worktree, ".git", "gitdir: ") : NULL;
    if (named)
        loader_resolve(loader, named, false, &resolved);
    if (resolved.type != S_IFDIR)
        return false;
    *out = (struct git_dirs){worktree, resolved.end, git_common_dir(loader, resolved.end)};
    out->confirmed = is_confirmed(loader, out);
    return true;
}
