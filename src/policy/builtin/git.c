/* Guards what makes the host's git run code. */
#include "policy/builtin/git.h"

#include <dirent.h>

#include "base/path.h"
#include "base/table.h"
#include "git/format.h"
#include "policy/builtin/git_settings.h"

#define WHAT "what makes the host's git run code"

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
struct named_path {
    enum git_path_kind kind;
    const char *path;
};

struct inspection {
    struct survey *survey;
    const char *top;
    git_tracked_fn *each;
    void *context;
    struct visit *visited;
    size_t steps;
    struct buffer shared_paths; /* of struct named_path, from the settings outside a repository */
};

/* What a config file and its includes say. Conditions are not weighed: every include counts. */
struct config {
    struct inspection *inspection;
    struct survey *survey;
    const char *file;
    unsigned depth;
    struct buffer paths; /* of struct named_path */
    const char *worktree;
    bool sha256;
};

static bool may_go_on(struct inspection *inspection)
{
    return ++inspection->steps <= STEPS_MAX;
}

static bool is_first_visit(struct inspection *inspection, const char *kind, const char *path)
{
    struct survey *survey = inspection->survey;
    const char *key = survey_format(survey, "%s %s", kind, path);
    struct visit *visit;
    HASH_FIND_STR(inspection->visited, key, visit);
    if (visit || !may_go_on(inspection) || !(visit = arena_array(&survey->arena, 1, sizeof *visit)))
        return false;
    HASH_ADD_KEYPTR(hh, inspection->visited, key, strlen(key), visit);
    return true;
}

static const char *guard(struct survey *survey, const char *dir, const char *name)
{
    return survey_guard(survey, survey_join(survey, dir, name), VERDICT_READ, WHAT);
}

static void read_config(struct config *config, const char *file);

static bool take_path(void *context, enum git_path_kind kind, const char *path)
{
    struct config *config = context;
    struct survey *survey = config->survey;
    if (kind != GIT_PATH_INCLUDE)
        buffer_append(&config->paths, &(struct named_path){kind, path}, sizeof(struct named_path));
    else if (config->depth <= INCLUDE_DEPTH_MAX)
        read_config(config, survey_join(survey, survey_parent(survey, config->file), path));
    return may_go_on(config->inspection);
}

static void take_setting(void *context, const char *section, const char *key, const char *value)
{
    struct config *config = context;
    if (!*value || config->inspection->steps > STEPS_MAX)
        return;
    if (strcmp(section, "core") == 0 && strcmp(key, "worktree") == 0)
        config->worktree = survey_format(config->survey, "%s", value);
    else if (strcmp(section, "extensions") == 0 && strcmp(key, "objectformat") == 0)
        config->sha256 = strcmp(value, "sha256") == 0;
    else
        git_setting_paths(config->survey, section, key, value, take_path, config);
}

static void read_config(struct config *config, const char *file)
{
    autobuffer struct buffer text = {0};
    if (!may_go_on(config->inspection))
        return;
    /* The host's git writes a new config as the lock, and a session must not hold that open. */
    guard(config->survey, "/",
          survey_format(config->survey, "%s.lock", guard(config->survey, "/", file)));
    if (survey_read(config->survey, file, GIT_CONFIG_SIZE_MAX, &text) < 0)
        return;
    config->inspection->steps += text.length >> 12;
    const char *outer = config->file;
    config->file = file;
    config->depth++;
    if (git_config_each(text.data, text.length, take_setting, config) < 0 || config->paths.failed)
        config->survey->arena.failed = true;
    config->depth--;
    config->file = outer;
}

static int is_child(const struct dirent *entry)
{
    return !path_is_dot(entry->d_name);
}

/* Visits the entries of `dir` that have the type `type` by their real paths, in a fixed order. */
static void each_entry(struct inspection *inspection, const char *dir, mode_t type, unsigned depth,
                       void (*visit)(struct inspection *, const char *path, unsigned depth))
{
    struct survey *survey = inspection->survey;
    struct route route;
    survey_resolve(survey, dir, false, &route);
    if (route.type != S_IFDIR)
        return;
    struct dirent **entries = NULL;
    survey_watch(survey, route.end);
    int count = scandir(route.end, &entries, is_child, alphasort);
    if (count < 0 && errno == EACCES)
        survey_refused(survey, route.end);
    for (int i = 0; i < count; i++) {
        unsigned char listed = entries[i]->d_type;
        if ((listed == IFTODT(type) || listed == DT_UNKNOWN) && inspection->steps <= STEPS_MAX) {
            const char *path = survey_join(survey, route.end, entries[i]->d_name);
            /* A hidden entry is not even counted. */
            if (survey_type(survey, path) == type && may_go_on(inspection))
                visit(inspection, path, depth);
        }
        free(entries[i]);
    }
    free(entries);
}

static void guard_linked_hook(struct inspection *inspection, const char *path, unsigned depth)
{
    (void)depth;
    guard(inspection->survey, "/", path);
}

static void guard_hooks(struct inspection *inspection, const char *base, const char *name)
{
    struct survey *survey = inspection->survey;
    if (!is_first_visit(inspection, "hooks", survey_join(survey, base, name)))
        return;
    const char *dir = guard(survey, base, name);
    /* The hooks in husky's folder only call the scripts beside that folder. */
    if (strcmp(path_name(dir), "_") == 0 && strcmp(survey_parent(survey, dir), base) != 0)
        guard(survey, dir, "..");
    each_entry(inspection, dir, S_IFLNK, 0, guard_linked_hook);
}

static void guard_program(struct inspection *inspection, const char *base, const char *name)
{
    struct survey *survey = inspection->survey;
    const char *path = survey_join(survey, base, name);
    /* A command such as `node .` must not make the whole project read-only. */
    if (is_first_visit(inspection, "program", path) &&
        survey_type(survey, survey_real_path(survey, path)) != S_IFDIR)
        guard(survey, "/", path);
}

static void guard_code(struct inspection *inspection, const char *base, const struct named_path *at)
{
    (at->kind == GIT_PATH_HOOKS ? guard_hooks : guard_program)(inspection, base, at->path);
}

static void guard_worktree(struct inspection *inspection, const char *worktree, unsigned depth);
static void guard_directory(struct inspection *inspection, const char *dir, unsigned depth);

static void guard_named_paths(struct inspection *inspection, const struct repository *repository,
                              const struct buffer *paths, unsigned depth)
{
    struct survey *survey = inspection->survey;
    const struct named_path *items = (const void *)paths->data;
    for (size_t i = 0; i < paths->length / sizeof *items && may_go_on(inspection); i++) {
        if (items[i].kind == GIT_PATH_MODULE) {
            const char *path = survey_join(survey, repository->worktree, items[i].path);
            guard_directory(inspection, survey_guard(survey, path, VERDICT_WRITE, WHAT), depth + 1);
            continue;
        }
        guard_code(inspection, repository->worktree, &items[i]);
        /* A git that receives a push runs its hooks in the git directory. */
        guard_code(inspection, repository->dir, &items[i]);
    }
}

/* A submodule's name may have slashes, so its git directory may lie at any depth. */
static void guard_module(struct inspection *inspection, const char *path, unsigned depth)
{
    struct survey *survey = inspection->survey;
    if (survey_type(survey, survey_join(survey, path, "config")) == S_IFREG)
        guard_directory(inspection, path, depth);
    else if (depth < NESTING_MAX)
        each_entry(inspection, path, S_IFDIR, depth + 1, guard_module);
}

/* Also those that do not exist yet: `git submodule update` takes over a directory that it finds. */
static void guard_future_modules(struct survey *survey, const char *dir)
{
    static const char *const patterns[] = {
        "/modules/**/config",
        "/modules/**/config.*",
        "/modules/**/hooks",
        "/modules/**/commondir",
        "/worktrees/*/config.*",
        "/worktrees/*/modules/**/config",
        "/worktrees/*/modules/**/config.*",
        "/worktrees/*/modules/**/hooks",
        "/worktrees/*/modules/**/commondir",
    };
    struct rule rule = {.note = "it is " WHAT, .level = VERDICT_READ, .bars_links = true};
    for (size_t i = 0; i < ARRAY_SIZE(patterns); i++)
        survey_add_rule(survey, rule, false, dir, patterns[i]);
}

/* Branches of a known git directory may have any name. */
static void spare_branches(struct survey *survey, const char *dir)
{
    struct rule rule = {.level = VERDICT_READ};
    survey_add_rule(survey, rule, true, dir, "/refs/**");
    survey_add_rule(survey, rule, true, dir, "/logs/**");
}

static void guard_directory(struct inspection *inspection, const char *dir, unsigned depth)
{
    struct survey *survey = inspection->survey;
    if (depth > NESTING_MAX || !is_first_visit(inspection, "directory", dir))
        return;
    guard(survey, dir, "commondir");
    const char *common = git_common_dir(survey, dir), *worktree = NULL;
    struct config config = {inspection, survey};
    read_config(&config, survey_join(survey, common, "config"));
    read_config(&config, survey_join(survey, dir, "config.worktree"));
    buffer_free(&config.paths);

    if (strcmp(common, dir) != 0) {
        guard(survey, dir, "gitdir");
        const char *back = git_read_pointer(survey, dir, "gitdir", "");
        worktree = back ? survey_parent(survey, back) : NULL;
        guard_directory(inspection, common, depth + 1);
    } else {
        worktree = config.worktree ? survey_join(survey, dir, config.worktree) : NULL;
        guard_hooks(inspection, dir, "hooks");
        if (strstr(dir, "/modules/"))
            spare_branches(survey, dir);
        each_entry(inspection, survey_join(survey, dir, "worktrees"), S_IFDIR, depth + 1,
                   guard_directory);
    }
    each_entry(inspection, survey_join(survey, dir, "modules"), S_IFDIR, depth + 1, guard_module);
    if (worktree)
        guard_worktree(inspection, survey_real_path(survey, worktree), depth + 1);
}

struct index_walk {
    struct inspection *inspection;
    const struct repository *repository;
    unsigned depth;
};

static void take_entry(void *context, const struct git_index_entry *entry)
{
    struct index_walk *walk = context;
    struct inspection *inspection = walk->inspection;
    struct survey *survey = inspection->survey;
    const char *worktree = walk->repository->worktree;
    if (entry->stat.mode != GIT_MODE_SUBMODULE) {
        inspection->each(inspection->context, walk->repository, entry->path, entry->length);
    } else if (may_go_on(inspection)) {
        const char *module = survey_real_path(survey, survey_join(survey, worktree, entry->path));
        if (path_below(module, worktree))
            guard_worktree(inspection, module, walk->depth + 1);
    }
}

static int open_index_part(void *context, const char *name)
{
    const struct index_walk *walk = context;
    struct survey *survey = walk->inspection->survey;
    return survey_open_real(survey, survey_join(survey, walk->repository->dir, name));
}

static void read_index(struct index_walk *walk)
{
    struct git_index_reader reader = {walk->repository->hash_size, open_index_part, take_entry,
                                      walk};
    autoclose int fd = open_index_part(walk, "index");
    /* What a damaged index does not name gets no placeholder. */
    if (fd >= 0 && git_index_read(fd, &reader) == -ENOMEM)
        walk->inspection->survey->arena.failed = true;
}

static void guard_worktree(struct inspection *inspection, const char *worktree, unsigned depth)
{
    struct survey *survey = inspection->survey;
    struct repository repository;
    if (depth > NESTING_MAX || !is_first_visit(inspection, "worktree", worktree))
        return;
    /* Git looks into a submodule as soon as it has a .git, so an empty one may not get one. */
    const char *dot_git = survey_join(survey, worktree, ".git");
    if (survey_type(survey, worktree) != S_IFDIR)
        return;
    bool is_dir = survey_type(survey, survey_real_path(survey, dot_git)) == S_IFDIR;
    survey_guard(survey, dot_git, is_dir ? VERDICT_WRITE : VERDICT_READ, WHAT);
    if (!git_find(survey, worktree, &repository))
        return;
    if (!is_dir) {
        const char *named = git_read_pointer(survey, worktree, ".git", "gitdir: ");
        survey_guard(survey, named ? named : repository.dir, VERDICT_WRITE, WHAT);
    }
    /* With .git/HEAD spoilt, git would take a worktree that has a HEAD for a bare repository. */
    if (!survey_type(survey, survey_join(survey, worktree, "HEAD")))
        guard(survey, worktree, "HEAD");
    guard_directory(inspection, repository.dir, depth);

    struct config config = {inspection, survey};
    read_config(&config, survey_join(survey, repository.common, "config"));
    read_config(&config, survey_join(survey, repository.dir, "config.worktree"));
    guard_named_paths(inspection, &repository, &config.paths, depth);
    guard_named_paths(inspection, &repository, &inspection->shared_paths, depth);
    buffer_free(&config.paths);
    repository.hash_size = config.sha256 ? 32 : 20;
    if (path_below(worktree, inspection->top))
        read_index(&(struct index_walk){inspection, &repository, depth});
}

static void read_shared_config(struct inspection *inspection)
{
    struct survey *survey = inspection->survey;
    const char *home = policy_home(), *xdg = getenv("XDG_CONFIG_HOME");
    const char *files[] = {
        "/etc/gitconfig",
        getenv("GIT_CONFIG_SYSTEM"),
        getenv("GIT_CONFIG_GLOBAL"),
        home ? survey_join(survey, home, ".gitconfig") : NULL,
        home ? survey_join(survey, home, ".config/git/config") : NULL,
        xdg ? survey_join(survey, xdg, "git/config") : NULL,
    };
    struct config config = {inspection, survey};
    /* No session has written these, so they may include a hidden file. */
    typeof(survey->hides) hides = survey->hides;
    survey->hides = NULL;
    for (size_t i = 0; i < ARRAY_SIZE(files); i++)
        if (files[i] && *files[i] == '/')
            read_config(&config, files[i]);
    survey->hides = hides;
    inspection->shared_paths = config.paths;
}

/* A directory that is no repository may still hold what git runs for all the user's repositories.
 */
static void guard_absolute_paths(struct inspection *inspection)
{
    const struct named_path *items = (const void *)inspection->shared_paths.data;
    for (size_t i = 0; i < inspection->shared_paths.length / sizeof *items; i++)
        if (*items[i].path == '/' && items[i].kind != GIT_PATH_MODULE)
            guard_code(inspection, "/", &items[i]);
}

int git_protect(struct survey *survey, const char *top, const struct repository *repository,
                git_tracked_fn *each, void *context, struct error *err)
{
    struct inspection inspection = {survey, top, each, context};
    read_shared_config(&inspection);
    if (repository) {
        guard_future_modules(survey, repository->common);
        guard_worktree(&inspection, top, 0);
    } else {
        guard_absolute_paths(&inspection);
    }
    HASH_CLEAR(hh, inspection.visited);
    buffer_free(&inspection.shared_paths);
    if (inspection.steps > STEPS_MAX)
        return error_set(err, E2BIG,
                         "%s has too many submodules, worktrees or included git settings to "
                         "protect; look for stray ones, or write a policy (sbxfs init)",
                         top);
    return 0;
}
