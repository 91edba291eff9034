/* Protects what makes the host's git run code. */
#include "policy/builtin/git.h"

#include <pwd.h>

#include "base/dir.h"
#include "base/path.h"
#include "base/table.h"
#include "base/text.h"
#include "git/config_check.h"
#include "git/format.h"
#include "git/settings.h"

#define WHAT PROTECTION_GIT

enum {
    INCLUDE_DEPTH_MAX = 10, /* git's own limit */
    NESTING_MAX = 32,
    /* A session can make any number of git files; past this many, the load fails. */
    STEPS_MAX = 50000,
};

struct visit {
    UT_hash_handle hh;
};

/* A path that a setting names. */
struct setting_path {
    enum git_path_kind kind;
    const char *path;
};

struct git_scan {
    struct loader *loader;
    const char *top;
    git_tracked_fn *each;
    void *context;
    struct visit *visited;
    size_t steps;
    struct buffer shared_paths; /* of struct setting_path, from the settings outside a repository */
    struct buffer remotes;      /* of struct policy_git_remote */
    bool clones_modules;        /* a session may clone a submodule */
};

/* What a config file and its includes say. Conditions are not weighed: every include counts. */
struct config_scan {
    struct git_scan *scan;
    struct loader *loader;
    const char *git_dir; /* the one with the objects; NULL for the settings outside a repository */
    const char *file;
    unsigned depth;
    bool is_conditional; /* git may leave this file out */
    struct buffer paths; /* of struct setting_path */
    const char *worktree;
    bool sha256;
};

static bool count_step(struct git_scan *scan)
{
    return ++scan->steps <= STEPS_MAX;
}

static bool is_first_visit(struct git_scan *scan, const char *kind, const char *path)
{
    struct loader *loader = scan->loader;
    const char *key = loader_format(loader, "%s %s", kind, path);
    struct visit *visit;
    HASH_FIND_STR(scan->visited, key, visit);
    if (visit || !count_step(scan) || !(visit = arena_array(&loader->arena, 1, sizeof *visit)))
        return false;
    HASH_ADD_KEYPTR(hh, scan->visited, key, strlen(key), visit);
    return true;
}

static const char *protect(struct loader *loader, const char *dir, const char *name)
{
    return loader_protect(loader, loader_join(loader, dir, name), VERDICT_READ, WHAT);
}

/* Gives a guard to the protection that was added last, if that is the one of `path`. */
static void guard_last(struct loader *loader, const char *path, enum guard guard)
{
    size_t count;
    struct protection *all = (struct protection *)policy_protections(loader->data, &count);
    if (count && all[count - 1].level == VERDICT_READ && strcmp(all[count - 1].path, path) == 0)
        all[count - 1].guard = guard;
}

static void add_remote(struct git_scan *scan, const char *git_dir, const char *name,
                       bool is_defined)
{
    struct loader *loader = scan->loader;
    struct arena *arena = &loader->data->arena;
    const char *key = loader_format(loader, "%d %s/%s", is_defined, git_dir ?: "", name);
    if (!is_first_visit(scan, "remote", key))
        return;
    const struct policy_git_remote remote = {git_dir ? arena_text(arena, git_dir) : NULL,
                                             arena_text(arena, name), is_defined};
    buffer_append(&scan->remotes, &remote, sizeof remote);
}

static void take_remote(void *context, const struct git_entry *entry)
{
    struct config_scan *config = context;
    const struct gitconfig_entry same = {entry->section, entry->key, entry->subsection,
                                         entry->value};
    enum git_remote_use use;
    const char *name = gitconfig_entry_remote(&same, &use);
    if (name)
        add_remote(config->scan, config->git_dir, name,
                   use == GIT_REMOTE_DEFINED && !config->is_conditional);
}

static void read_config(struct config_scan *config, const char *file);

/* Resolves a leading "~" or "~USER". */
static const char *expand_home(struct loader *loader, const char *path)
{
    size_t length = strcspn(path, "/");
    const char *home = *path == '~' && length == 1 ? policy_home() : NULL;
    struct passwd entry, *found = NULL;
    char room[4096];
    if (*path == '~' && length > 1 && length <= NAME_LIMIT &&
        getpwnam_r(loader_format(loader, "%.*s", (int)length - 1, path + 1), &entry, room,
                   sizeof room, &found) == 0 &&
        found)
        home = found->pw_dir;
    return loader_format(loader, "%s%s", home ? home : "", home ? path + length : path);
}

static bool take_path(void *context, enum git_path_kind kind, const char *path)
{
    struct config_scan *config = context;
    struct loader *loader = config->loader;
    path = expand_home(loader, path);
    if (kind != GIT_PATH_INCLUDE)
        buffer_append(&config->paths, &(struct setting_path){kind, path},
                      sizeof(struct setting_path));
    else if (config->depth <= INCLUDE_DEPTH_MAX)
        read_config(config, loader_join(loader, loader_parent(loader, config->file), path));
    return count_step(config->scan);
}

static void take_setting(void *context, const char *section, const char *key, const char *value)
{
    struct config_scan *config = context;
    if (!*value || config->scan->steps > STEPS_MAX)
        return;
    bool was_conditional = config->is_conditional;
    config->is_conditional |= strcmp(section, "includeif") == 0;
    if (strcmp(section, "core") == 0 && strcmp(key, "worktree") == 0)
        config->worktree = loader_format(config->loader, "%s", value);
    else if (strcmp(section, "extensions") == 0 && strcmp(key, "objectformat") == 0)
        config->sha256 = strcmp(value, "sha256") == 0;
    else if (git_setting_paths(section, key, value, take_path, config) < 0)
        config->loader->arena.failed = true;
    config->is_conditional = was_conditional;
}

static void read_config(struct config_scan *config, const char *file)
{
    autobuffer struct buffer text = {0};
    if (!count_step(config->scan))
        return;
    struct loader *loader = config->loader;
    bool is_own = config->git_dir && config->depth == 0 &&
                  strcmp(file, loader_join(loader, config->git_dir, "config")) == 0;
    const char *real = protect(loader, "/", file);
    bool is_guarded = is_own && strcmp(real, file) == 0;
    guard_last(loader, real, is_guarded ? GUARD_CONFIG : GUARD_NONE);
    /* The host's git writes a new config as the lock, and a session must not hold that open. */
    const char *lock = loader_format(loader, "%s.lock", real);
    protect(loader, "/", lock);
    guard_last(loader, lock, is_guarded ? GUARD_CONFIG_LOCK : GUARD_NONE);
    if (loader_read(config->loader, file, GIT_CONFIG_SIZE_MAX, &text) < 0)
        return;
    config->scan->steps += text.length >> 12;
    const char *outer = config->file;
    config->file = file;
    config->depth++;
    if (git_config_each(text.data, text.length, take_setting, config) < 0 ||
        (!is_own && git_config_entries(text.data, text.length, take_remote, config) < 0) ||
        config->paths.failed)
        config->loader->arena.failed = true;
    config->depth--;
    config->file = outer;
}

/* Only one of a repository's worktrees reads a config.worktree. */
static void read_own_config(struct config_scan *config, const char *dir, const char *common)
{
    config->git_dir = common;
    read_config(config, loader_join(config->loader, common, "config"));
    config->is_conditional = true;
    read_config(config, loader_join(config->loader, dir, "config.worktree"));
}

/* Visits the entries of `dir` that have the type `type` by their real paths, in a fixed order. */
static void each_entry(struct git_scan *scan, const char *dir, mode_t type, unsigned depth,
                       void (*visit)(struct git_scan *, const char *path, unsigned depth))
{
    struct loader *loader = scan->loader;
    struct resolution resolved;
    loader_resolve(loader, dir, false, &resolved);
    if (resolved.type != S_IFDIR)
        return;
    loader_watch(loader, resolved.end);
    autodir struct dir entries = dir_open_sorted(AT_FDCWD, resolved.end);
    if (entries.error == -EACCES)
        loader_refused(loader, resolved.end);
    loader->arena.failed |= entries.error == -ENOMEM;
    EACH_DIR_ENTRY (entry, &entries) {
        unsigned char listed = entry->d_type;
        if ((listed == IFTODT(type) || listed == DT_UNKNOWN) && scan->steps <= STEPS_MAX) {
            const char *path = loader_join(loader, resolved.end, entry->d_name);
            /* A hidden entry is not even counted. */
            if (loader_type(loader, path) == type && count_step(scan))
                visit(scan, path, depth);
        }
    }
}

static void protect_linked_hook(struct git_scan *scan, const char *path, unsigned depth UNUSED)
{
    protect(scan->loader, "/", path);
}

static void protect_hooks(struct git_scan *scan, const char *base, const char *name)
{
    struct loader *loader = scan->loader;
    if (!is_first_visit(scan, "hooks", loader_join(loader, base, name)))
        return;
    const char *dir = protect(loader, base, name);
    /* The hooks in husky's folder only call the scripts beside that folder. */
    if (strcmp(path_name(dir), "_") == 0 && strcmp(loader_parent(loader, dir), base) != 0)
        protect(loader, dir, "..");
    each_entry(scan, dir, S_IFLNK, 0, protect_linked_hook);
}

static void protect_program(struct git_scan *scan, const char *base, const char *name)
{
    struct loader *loader = scan->loader;
    const char *path = loader_join(loader, base, name);
    /* A command such as `node .` must not make the whole project read-only. */
    if (is_first_visit(scan, "program", path) &&
        loader_type(loader, loader_real_path(loader, path)) != S_IFDIR)
        protect(loader, "/", path);
}

static void protect_code(struct git_scan *scan, const char *base, const struct setting_path *at)
{
    (at->kind == GIT_PATH_HOOKS ? protect_hooks : protect_program)(scan, base, at->path);
}

static void protect_worktree(struct git_scan *scan, const char *worktree, unsigned depth);
static void protect_directory(struct git_scan *scan, const char *dir, unsigned depth);

static void protect_named_paths(struct git_scan *scan, const struct git_dirs *repository,
                                const struct buffer *paths, unsigned depth)
{
    struct loader *loader = scan->loader;
    const struct setting_path *items = (const void *)paths->data;
    for (size_t i = 0; i < paths->length / sizeof *items && count_step(scan); i++) {
        if (items[i].kind == GIT_PATH_MODULE) {
            const char *path = loader_join(loader, repository->worktree, items[i].path);
            protect_directory(scan, loader_protect(loader, path, VERDICT_WRITE, WHAT), depth + 1);
            continue;
        }
        protect_code(scan, repository->worktree, &items[i]);
        /* A git that receives a push runs its hooks in the git directory. */
        protect_code(scan, repository->dir, &items[i]);
    }
}

static void protect_module(struct git_scan *scan, const char *path, unsigned depth);

/* A session can put a config above a submodule's git directory, which must not hide that. */
static void protect_module_in_module(struct git_scan *scan, const char *path, unsigned depth)
{
    if (!text_has_word("branches hooks info lfs logs modules objects refs reftable rr-cache "
                       "worktrees",
                       path_name(path)))
        protect_module(scan, path, depth);
}

/* A submodule's name may have slashes, so its git directory may lie at any depth. */
static void protect_module(struct git_scan *scan, const char *path, unsigned depth)
{
    struct loader *loader = scan->loader;
    bool has_config = loader_type(loader, loader_join(loader, path, "config")) == S_IFREG;
    if (has_config)
        protect_directory(scan, path, depth);
    if (depth < NESTING_MAX)
        each_entry(scan, path, S_IFDIR, depth + 1,
                   has_config ? protect_module_in_module : protect_module);
}

static void add_rule(struct loader *loader, const char *dir, const char *start, const char *pattern,
                     enum guard guard)
{
    bool negated = *pattern == '!';
    struct policy_rule rule = {.note = "it is " WHAT,
                               .level = VERDICT_READ,
                               .list = LIST_GIT,
                               .bars_links = !negated,
                               .guard = guard};
    loader_add_host_rule(loader, rule, negated, dir,
                         loader_format(loader, "%s%s", start, pattern + negated));
}

/* Also those that do not exist yet: `git submodule update` takes over a directory that it finds. */
static void protect_future_modules(struct git_scan *scan, const char *dir)
{
    static const char *const places[] = {"/modules/**/", "/worktrees/*/modules/**/"};
    /* The last that matches decides. A directory may be a part of a submodule's name. */
    static const struct {
        const char *pattern;
        enum guard guard;
    } files[] = {
        {"config.*"},
        {"config", GUARD_MODULE_CONFIG},
        {"config.lock", GUARD_CONFIG_LOCK},
        {"branches/*"},
        {"remotes/*"},
        {"!*/"},
        {"hooks/*"},
        {"!hooks/*.sample"}, /* git copies these from its template, and never runs them */
        {"commondir"},
        /* No git directory may wait where allow_branches() will lift the rules. */
        {"refs/**/objects"},
        {"logs/**/objects"},
    };
    add_rule(scan->loader, dir, "/worktrees/*/", "config.*", GUARD_NONE);
    for (size_t i = 0; i < ARRAY_SIZE(places); i++)
        for (size_t j = 0; j < ARRAY_SIZE(files); j++)
            add_rule(scan->loader, dir, places[i], files[j].pattern,
                     scan->clones_modules ? files[j].guard : GUARD_NONE);
}

/* Branches of a known git directory may have any name but those that make another one. */
static void allow_branches(struct loader *loader, const char *dir)
{
    static const char *const places[] = {"/refs/", "/logs/"};
    static const char *const patterns[] = {"!**", "**/objects", "**/commondir"};
    for (size_t i = 0; i < ARRAY_SIZE(places); i++)
        for (size_t j = 0; j < ARRAY_SIZE(patterns); j++)
            add_rule(loader, dir, places[i], patterns[j], GUARD_NONE);
}

/*
 * The rules take a part of a name, as in "vendor/remotes" or "logs", for a part of a git directory.
 * So they keep a session from making the config or the objects of such a one: the host has.
 */
static void allow_misread_name(struct loader *loader, const char *dir, const char *name)
{
    bool is_misread = text_has_word("branches logs refs remotes", path_name(dir)) ||
                      strstr(name, "/logs/") || strstr(name, "/refs/");
    if (!is_misread || loader_type(loader, loader_join(loader, dir, "config")) != S_IFREG ||
        loader_type(loader, loader_join(loader, dir, "objects")) != S_IFDIR)
        return;
    add_rule(loader, dir, "/", "!*", GUARD_NONE);
    add_rule(loader, dir, "/lfs/", "!objects", GUARD_NONE);
}

static void take_old_remote(struct git_scan *scan, const char *path, unsigned depth UNUSED)
{
    protect(scan->loader, "/", path);
    add_remote(scan, NULL, path_name(path), false);
}

/* Each file in these directories is a remote, from before the config had any. */
static void protect_old_remotes(struct git_scan *scan, const char *dir)
{
    static const char *const names[] = {"remotes", "branches"};
    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        const char *real = protect(scan->loader, dir, names[i]);
        each_entry(scan, real, S_IFREG, 0, take_old_remote);
        each_entry(scan, real, S_IFLNK, 0, take_old_remote);
    }
}

static void protect_directory(struct git_scan *scan, const char *dir, unsigned depth)
{
    struct loader *loader = scan->loader;
    if (depth > NESTING_MAX || !is_first_visit(scan, "directory", dir))
        return;
    protect(loader, dir, "commondir");
    const char *common = git_common_dir(loader, dir), *worktree = NULL;
    struct config_scan config = {scan, loader};
    read_own_config(&config, dir, common);
    buffer_free(&config.paths);

    if (strcmp(common, dir) != 0) {
        protect(loader, dir, "gitdir");
        const char *back = git_read_pointer(loader, dir, "gitdir", "");
        worktree = back ? loader_parent(loader, back) : NULL;
        protect_directory(scan, common, depth + 1);
    } else {
        worktree = config.worktree ? loader_join(loader, dir, config.worktree) : NULL;
        protect_hooks(scan, dir, "hooks");
        protect_old_remotes(scan, dir);
        const char *name = strstr(dir, "/modules/");
        if (name) {
            allow_branches(loader, dir);
            allow_misread_name(loader, dir, name);
        }
        each_entry(scan, loader_join(loader, dir, "worktrees"), S_IFDIR, depth + 1,
                   protect_directory);
    }
    each_entry(scan, loader_join(loader, dir, "modules"), S_IFDIR, depth + 1, protect_module);
    if (worktree)
        protect_worktree(scan, loader_real_path(loader, worktree), depth + 1);
}

struct index_walk {
    struct git_scan *scan;
    const struct git_dirs *repository;
    unsigned depth;
};

static void take_entry(void *context, const struct git_index_entry *entry)
{
    struct index_walk *walk = context;
    struct git_scan *scan = walk->scan;
    struct loader *loader = scan->loader;
    const char *worktree = walk->repository->worktree;
    if (entry->stat.mode != GIT_MODE_SUBMODULE) {
        scan->each(scan->context, walk->repository, entry->path, entry->length);
    } else if (count_step(scan)) {
        const char *module = loader_real_path(loader, loader_join(loader, worktree, entry->path));
        if (path_below(module, worktree))
            protect_worktree(scan, module, walk->depth + 1);
    }
}

static int open_index_part(void *context, const char *name)
{
    const struct index_walk *walk = context;
    struct loader *loader = walk->scan->loader;
    return loader_open_real(loader, loader_join(loader, walk->repository->dir, name));
}

static void read_index(struct index_walk *walk)
{
    struct git_index_reader reader = {walk->repository->hash_size, open_index_part, take_entry,
                                      walk};
    autoclose int fd = open_index_part(walk, "index");
    /* What a damaged index does not name gets no placeholder. */
    if (fd >= 0 && git_index_read(fd, &reader) == -ENOMEM)
        walk->scan->loader->arena.failed = true;
}

static void protect_worktree(struct git_scan *scan, const char *worktree, unsigned depth)
{
    struct loader *loader = scan->loader;
    struct git_dirs repository;
    if (depth > NESTING_MAX || !is_first_visit(scan, "worktree", worktree))
        return;
    /* Git looks into a submodule as soon as it has a .git, so an empty one may not get one. */
    const char *dot_git = loader_join(loader, worktree, ".git");
    if (loader_type(loader, worktree) != S_IFDIR)
        return;
    bool is_dir = loader_type(loader, loader_real_path(loader, dot_git)) == S_IFDIR;
    bool is_found = git_find(loader, worktree, &repository);
    struct config_scan config = {scan, loader};
    if (is_found)
        read_own_config(&config, repository.dir, repository.common);
    loader_protect(loader, dot_git, is_dir ? VERDICT_WRITE : VERDICT_READ, WHAT);
    /* Git sets core.worktree when it has cloned a submodule. */
    if (depth > 0 && scan->clones_modules &&
        (!is_found || (!config.worktree && strcmp(repository.dir, repository.common) == 0)))
        guard_last(loader, dot_git, GUARD_POINTER);
    if (!is_found)
        return;
    if (!is_dir) {
        const char *named = git_read_pointer(loader, worktree, ".git", "gitdir: ");
        loader_protect(loader, named ? named : repository.dir, VERDICT_WRITE, WHAT);
    }
    /* With .git/HEAD spoilt, git would take a worktree that has a HEAD for a bare repository. */
    if (!loader_type(loader, loader_join(loader, worktree, "HEAD")))
        protect(loader, worktree, "HEAD");
    protect_directory(scan, repository.dir, depth);
    protect_named_paths(scan, &repository, &config.paths, depth);
    protect_named_paths(scan, &repository, &scan->shared_paths, depth);
    buffer_free(&config.paths);
    repository.hash_size = config.sha256 ? 32 : 20;
    if (path_below(worktree, scan->top))
        read_index(&(struct index_walk){scan, &repository, depth});
}

static void read_shared_config(struct git_scan *scan)
{
    struct loader *loader = scan->loader;
    const char *home = policy_home(), *xdg = getenv("XDG_CONFIG_HOME");
    const char *files[] = {
        "/etc/gitconfig",
        getenv("GIT_CONFIG_SYSTEM"),
        getenv("GIT_CONFIG_GLOBAL"),
        home ? loader_join(loader, home, ".gitconfig") : NULL,
        home ? loader_join(loader, home, ".config/git/config") : NULL,
        xdg ? loader_join(loader, xdg, "git/config") : NULL,
    };
    struct config_scan config = {scan, loader};
    /* No session has written these, so they may include a hidden file. */
    typeof(loader->hides) hides = loader->hides;
    loader->hides = NULL;
    for (size_t i = 0; i < ARRAY_SIZE(files); i++)
        if (files[i] && *files[i] == '/')
            read_config(&config, files[i]);
    loader->hides = hides;
    scan->shared_paths = config.paths;
}

/* A directory that is no repository may hold what git runs for all the user's repositories. */
static void protect_absolute_paths(struct git_scan *scan)
{
    const struct setting_path *items = (const void *)scan->shared_paths.data;
    for (size_t i = 0; i < scan->shared_paths.length / sizeof *items; i++)
        if (*items[i].path == '/' && items[i].kind != GIT_PATH_MODULE)
            protect_code(scan, "/", &items[i]);
}

/* Such a path would lead to hooks among the files of a submodule that a session has chosen. */
static bool has_relative_hooks(const struct git_scan *scan)
{
    const struct setting_path *items = (const void *)scan->shared_paths.data;
    for (size_t i = 0; i < scan->shared_paths.length / sizeof *items; i++)
        if (*items[i].path != '/' && items[i].kind == GIT_PATH_HOOKS)
            return true;
    return false;
}

static void store_remotes(struct git_scan *scan)
{
    struct policy_data *data = scan->loader->data;
    struct policy *policy = &data->public;
    buffer_append(&scan->remotes, policy->git_remotes,
                  policy->git_remote_count * sizeof *policy->git_remotes);
    size_t count = scan->remotes.length / sizeof *policy->git_remotes;
    void *all = count ? arena_array(&data->arena, count, sizeof *policy->git_remotes) : NULL;
    if (all) {
        policy->git_remotes = memcpy(all, scan->remotes.data, scan->remotes.length);
        policy->git_remote_count = count;
    }
    data->arena.failed |= scan->remotes.failed;
    buffer_free(&scan->remotes);
}

int git_protect(struct loader *loader, const char *top, const struct git_dirs *repository,
                git_tracked_fn *each, void *context, struct error *err)
{
    struct git_scan scan = {loader, top, each, context};
    read_shared_config(&scan);
    scan.clones_modules = !has_relative_hooks(&scan);
    if (repository) {
        protect_future_modules(&scan, repository->common);
        protect_worktree(&scan, top, 0);
    } else {
        protect_absolute_paths(&scan);
    }
    store_remotes(&scan);
    HASH_CLEAR(hh, scan.visited);
    buffer_free(&scan.shared_paths);
    if (scan.steps > STEPS_MAX)
        return error_set(err, E2BIG,
                         "%s has too many submodules, worktrees or included git settings to "
                         "protect; look for stray ones, or write a policy (sbxfs init)",
                         top);
    return 0;
}
