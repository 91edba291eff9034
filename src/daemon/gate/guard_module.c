/*
 * The host's git follows a submodule's .git file to a git directory, and that directory's
 * core.worktree to the place where it writes files. So the first may lead only to a directory whose
 * config is checked, and the second only back again.
 */
#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>

#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "daemon/gate/guard_internal.h"

#define POINTER_PREFIX "gitdir: "

static bool has_module_config(struct judge *judge, const struct judge_state *dir)
{
    struct verdict verdict;
    return judge && dir && judge_step(judge, dir, "config", 0, &verdict, NULL) == 0 &&
           verdict.guard == GUARD_MODULE_CONFIG;
}

/* Such a link leads to a name beside it, for which the same rules hold. */
bool guard_is_trial_symlink(const struct call *call, const struct judged_path *dir,
                            const char *name, const char *target)
{
    return strcmp(target, "testing") == 0 && fnmatch("t??????", name, 0) == 0 &&
           has_module_config(session_judge_for(call->session, dir->volume), dir->state);
}

int guard_open_for_trial_mode(const struct call *call, struct judged_path *judged, mode_t mode,
                              struct source_file *file)
{
    if (!guard_is_config(judged) || gate_stat(call, judged, NULL, &file->st) < 0 ||
        ((file->st.st_mode ^ mode) & 07677))
        return -EPERM;
    guard_lift(judged);
    return gate_open(call, judged, NEED_WRITE, "chmod", O_PATH, 0, file);
}

bool guard_may_hold_modules(const struct call *call, const struct judged_path *parent,
                            const struct judged_path *dir)
{
    struct judge *judge = session_judge_for(call->session, dir->volume);
    const struct judge_state *modules = NULL;
    struct verdict verdict;
    return judge && dir->state && dir->verdict.above_rule &&
           (has_module_config(judge, parent->state) || has_module_config(judge, dir->state) ||
            judge_step(judge, dir->state, "modules", JUDGE_DIR, &verdict, &modules) < 0 ||
            has_module_config(judge, modules));
}

/* Where `path` leads from the real directory `dir`, if it goes up and then only down; or NULL. */
static char *follow(const char *dir, const char *path)
{
    const char *down = path;
    while (text_starts_with(down, "../"))
        down += strlen("../");
    autofree char *normal = path_normalize(down), *joined = path_join(dir, path);
    if (!normal || !joined || !*down || strcmp(normal + 1, down) != 0 || strpbrk(path, "\1\r\n"))
        return NULL;
    return path_normalize(joined);
}

/* The host's name for an absolute path of the workspace, or NULL. */
static char *on_host(const struct session *session, const struct volume *near, const char *path)
{
    const struct policy_mount *mount = policy_find_mount(session->rules->policy, path);
    if (mount && mount->type == MOUNT_DIR)
        return follow(mount->source, path_below(path, mount->path));
    const char *rest = path_below(path, near->path);
    return rest ? follow(near->host_dir, rest) : NULL;
}

/* The git directory that the text of a .git file in `worktree` names, or NULL. */
static char *pointer_target(const struct call *call, const struct volume *near,
                            const char *worktree, const struct buffer *text)
{
    if (!text->length || strlen(text->data) != text->length ||
        !text_starts_with(text->data, POINTER_PREFIX) || !text_ends_with(text->data, "\n"))
        return NULL;
    autofree char *path =
        strndup(text->data + strlen(POINTER_PREFIX), text->length - strlen(POINTER_PREFIX) - 1);
    if (!path)
        return NULL;
    return *path == '/' ? on_host(call->session, near, path) : follow(worktree, path);
}

/* Always the relative path, which means the same on the host and in the workspace. */
static void put_pointer(struct buffer *out, const char *worktree, const char *git_dir)
{
    autofree char *common = strdup(worktree);
    out->failed |= !common;
    buffer_puts(out, POINTER_PREFIX);
    for (; common && *common && !path_below(git_dir, common); *strrchr(common, '/') = '\0')
        buffer_puts(out, "../");
    buffer_printf(out, "%s\n", common ? path_below(git_dir, *common ? common : "/") : "");
}

/* False unless `git_dir` is a submodule's, with no symlink on the way. It need not exist. */
static bool read_module(const struct call *call, struct volume *near, const char *git_dir,
                        struct stored_config *stored)
{
    autofree char *path = git_dir ? path_join(git_dir, "config") : NULL;
    autojudged struct judged_path config = guard_locate(call->session, near, path, false);
    return config.verdict.guard == GUARD_MODULE_CONFIG &&
           stored_config_read(config.volume->source, config.path, stored, NULL) == 0;
}

static char *worktree_of(const struct judged_path *pointer)
{
    autofree char *path = guard_host_path(pointer);
    return path ? path_parent(path) : NULL;
}

bool guard_pointer_is_unfinished(const struct call *call, const struct judged_path *judged)
{
    autobuffer struct buffer text = {0};
    struct stat st;
    autofree char *worktree = worktree_of(judged);
    if (!worktree || !volume_is_open(judged->volume) ||
        guard_read(judged->volume->source, judged->path, &text, &st) < 0)
        return false;
    autofree char *git_dir = pointer_target(call, judged->volume, worktree, &text);
    autostored struct stored_config stored = {0};
    return !text.length || (read_module(call, judged->volume, git_dir, &stored) &&
                            !gitconfig_get(&stored.config, "core", NULL, "worktree"));
}

int guard_reopen_pointer(const struct call *call, struct judged_path *judged,
                         struct source_file *file)
{
    if (judged->verdict.guard != GUARD_POINTER)
        return -EPERM;
    autonames pthread_rwlock_t *names = change_lock_names(judged->volume, false);
    if (!guard_pointer_is_unfinished(call, judged))
        return -EPERM;
    guard_lift(judged);
    autoclose int fd = gate_open(call, judged, NEED_WRITE, "write", O_WRONLY | O_NONBLOCK, 0, file);
    int result =
        fd < 0 ? fd : change_truncate(call, judged, fd, 0) ?: gate_describe(judged->volume, fd, file);
    judged->verdict.level = VERDICT_READ;
    return result ?: steal_fd(&fd);
}

static bool may_point_to(const struct call *call, struct volume *near, const char *worktree,
                         const char *git_dir)
{
    autostored struct stored_config stored = {0};
    if (!read_module(call, near, git_dir, &stored))
        return false;
    const char *value = gitconfig_get(&stored.config, "core", NULL, "worktree");
    autofree char *own = value ? follow(git_dir, value) : NULL;
    return !value || (own && strcmp(own, worktree) == 0);
}

int guard_write_pointer(const struct call *call, const struct judged_path *opened, int fd,
                        const char *data, size_t size)
{
    autonames pthread_rwlock_t *names = change_lock_names(opened->volume, true);
    struct stat st;
    if (fstat(fd, &st) < 0 || st.st_size > 0 || st.st_nlink != 1)
        return error_value(gate_check(call, opened, NEED_WRITE, "write"));
    struct judged_path pointer = *opened;
    guard_lift(&pointer);
    autobuffer struct buffer given = {0}, checked = {0};
    buffer_append(&given, data, size);
    autofree char *worktree = worktree_of(opened);
    if (!worktree || given.failed)
        return -ENOMEM;
    autofree char *git_dir = pointer_target(call, opened->volume, worktree, &given);
    if (!git_dir || !may_point_to(call, opened->volume, worktree, git_dir))
        return change_remove_name(call, &pointer, false)
                   ?: gate_refuse_with_hint(call, opened, EACCES, "write",
                                            "not allowed: a submodule's .git may lead only to its "
                                            "own directory in .git/modules",
                                            "use git submodule update --init");
    put_pointer(&checked, worktree, git_dir);
    autocharge struct charge charge = charge_begin(opened->volume);
    const struct quota_change change = {&st, (off_t)checked.length};
    int result = checked.failed ? -ENOMEM
                                : change_check_charge(call, opened, &charge, &change, "write")
                                      ?: file_write_all(fd, checked.data, checked.length);
    if (result == 0)
        charge_apply(&charge, &change);
    return result;
}

static struct judged_path locate_pointer(const struct call *call, struct volume *near,
                                         const char *worktree)
{
    autofree char *path = worktree ? path_join(worktree, ".git") : NULL;
    return guard_locate(call->session, near, path, false);
}

/* Without memory it is. */
static bool is_module_config(const struct call *call, struct volume *near, const char *dir,
                             const char *name)
{
    autofree char *path = path_join(dir, name);
    autojudged struct judged_path config = guard_locate(call->session, near, path, false);
    return !path || config.verdict.guard == GUARD_MODULE_CONFIG;
}

/* Whether a checkout in `worktree` could write into a git directory, also one that is not there. */
static bool overlaps_git_dirs(const struct call *call, struct volume *near, const char *worktree)
{
    autofree char *dir = strdup(worktree);
    for (; dir && *dir; *strrchr(dir, '/') = '\0')
        if (is_module_config(call, near, dir, "config"))
            return true;
    return !dir || is_module_config(call, near, worktree, "modules/config") ||
           is_module_config(call, near, worktree, "any/modules/config");
}

static int stop_at_other(void *context UNUSED, const char *name, unsigned char type UNUSED,
                         ino_t ino UNUSED)
{
    return strcmp(name, ".git") != 0;
}

static bool holds_only_pointer(const struct judged_path *dir)
{
    struct source *source = dir->volume->source;
    struct source_dir *open = NULL;
    bool is_alone = source->ops->dir_open(source, dir->path, &open) == 0 &&
                    open->ops->dir_list(open, stop_at_other, NULL) == 0;
    gate_close_dir(open);
    return is_alone;
}

bool guard_is_own_worktree(const struct call *call, struct volume *near, const char *git_dir,
                           const char *value)
{
    autofree char *worktree = follow(git_dir, value);
    autojudged struct judged_path dir = guard_locate(call->session, near, worktree, true);
    autojudged struct judged_path pointer = locate_pointer(call, near, worktree);
    autobuffer struct buffer text = {0};
    struct stat st;
    if (!worktree || !judged_path_allows(&dir, NEED_WRITE) ||
        !judged_path_allows(&pointer, NEED_CONTENT) ||
        guard_read(pointer.volume->source, pointer.path, &text, &st) < 0)
        return false;
    /*
     * It must hold nothing that a checkout may not overwrite. That the index names it proves
     * nothing, since the session can write that too.
     */
    if (overlaps_git_dirs(call, near, worktree) ||
        ((dir.verdict.immovable || dir.verdict.above_rule) &&
         (judged_path_allows(&pointer, NEED_WRITE) || !holds_only_pointer(&dir))))
        return false;
    autofree char *target = pointer_target(call, pointer.volume, worktree, &text);
    return target && strcmp(target, git_dir) == 0;
}

int guard_fix_worktree(const struct call *call, struct volume *near, const char *git_dir,
                       const char *value)
{
    autofree char *worktree = follow(git_dir, value);
    autojudged struct judged_path pointer = locate_pointer(call, near, worktree);
    if (!worktree || !pointer.volume)
        return -ENOMEM;
    if (volume_copies_on_write(near) && volume_copies_on_write(pointer.volume))
        return 0;
    autofree char *path = guard_host_path(&pointer);
    int result = path ? new_modules_add(path) : -ENOMEM;
    if (result < 0 || !judged_path_allows(&pointer, NEED_WRITE))
        return result;
    /* This one had no guard, so the session may hold it open, or have a link to it. */
    autobuffer struct buffer text = {0};
    put_pointer(&text, worktree, git_dir);
    struct stat st;
    result = gate_stat(call, &pointer, NULL, &st);
    st.st_mode = 0644;
    return result ?: guard_replace(call, &pointer, &text, &st);
}
