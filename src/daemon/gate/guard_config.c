/*
 * The host's git makes a config.lock too, and renames it without a check. So no lock is ever opened
 * for writing by its name, and a session can remove or rename only one that it has made. While that
 * exists, git's own protocol keeps everybody else from changing the config.
 */
#include <fcntl.h>
#include <string.h>

#include "base/path.h"
#include "base/text.h"
#include "daemon/gate/guard_internal.h"
#include "policy/builtin/git_facts.h"

enum {
    LOCKS_MAX = 64 /* of one session */
};

void guard_admit_creation(struct judged_path *judged, int flags)
{
    enum guard guard = judged->verdict.guard;
    if (guard == GUARD_CONFIG_LOCK ? flags & O_EXCL
                                   : guard == GUARD_POINTER && (flags & O_ACCMODE) == O_WRONLY)
        guard_lift(judged);
}

void guard_admit_new_lock(struct judged_path *judged)
{
    if (judged->verdict.guard == GUARD_CONFIG_LOCK)
        guard_lift(judged);
}

/* With the mutex. Closes the locks that are gone, and tells if `st` is among the others. */
static bool keep_live_locks(struct config_locks *locks, const struct stat *st)
{
    int *fds = (void *)locks->fds.data;
    size_t kept = 0;
    bool is_found = false;
    for (size_t i = 0; i < locks->fds.length / sizeof *fds; i++) {
        struct stat own;
        if (fstat(fds[i], &own) < 0 || own.st_nlink == 0) {
            close(fds[i]);
            continue;
        }
        is_found |= st && own.st_dev == st->st_dev && own.st_ino == st->st_ino;
        fds[kept++] = fds[i];
    }
    buffer_truncate(&locks->fds, kept * sizeof *fds);
    return is_found;
}

static int remember_lock(struct config_locks *locks, int fd)
{
    HOLD(&locks->mutex);
    keep_live_locks(locks, NULL);
    if (locks->fds.length >= LOCKS_MAX * sizeof fd || !buffer_reserve(&locks->fds, sizeof fd))
        return -ENOLCK;
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (copy < 0)
        return -errno;
    buffer_append(&locks->fds, &copy, sizeof copy);
    return 0;
}

int guard_note_creation(const struct call *call, struct judged_path *made, int fd)
{
    if (made->verdict.guard == GUARD_POINTER) {
        made->verdict.level = VERDICT_READ;
        return 0;
    }
    int result =
        volume_copies_on_write(made->volume) ? 0 : remember_lock(&call->session->config_locks, fd);
    return result < 0 ? change_remove_name(call, made, false) ?: result : 0;
}

/* With the mutex. The host's git never sees what becomes of a lock in a draft. */
static int admit_own_lock(const struct call *call, struct judged_path *lock, const char *action)
{
    struct stat st;
    int result = gate_stat(call, lock, NULL, &st);
    if (result < 0)
        return result;
    if (!volume_copies_on_write(lock->volume) &&
        !keep_live_locks(&call->session->config_locks, &st))
        return gate_refuse_with_hint(call, lock, EACCES, action,
                                     "not allowed: this session has not made that lock",
                                     "if no git is running, remove it outside the sandbox");
    guard_lift(lock);
    return 0;
}

/* With the mutex. */
static int remove_lock(const struct call *call, const struct judged_path *lock)
{
    int result = change_remove_name(call, lock, false);
    keep_live_locks(&call->session->config_locks, NULL);
    return result;
}

/* Git removes what a failed clone has made. The policy protects every submodule that it knows. */
static bool is_unfinished_module(const struct judged_path *config)
{
    autostored struct stored_config stored = {0};
    return config->verdict.guard == GUARD_MODULE_CONFIG && !config->verdict.immovable &&
           volume_is_open(config->volume) &&
           stored_config_read(config->volume->source, config->path, &stored, NULL) == 0 &&
           !gitconfig_get(&stored.config, "core", NULL, "worktree");
}

int guard_remove(const struct call *call, struct judged_path *gone)
{
    /* No other session may finish a submodule between the look and the removal. */
    autonames pthread_rwlock_t *names = change_lock_names(gone->volume, false);
    if (gone->verdict.guard == GUARD_CONFIG_LOCK) {
        HOLD(&call->session->config_locks.mutex);
        return admit_own_lock(call, gone, "remove") ?: remove_lock(call, gone);
    }
    if (gone->verdict.guard == GUARD_POINTER ? guard_pointer_is_unfinished(call, gone)
                                             : is_unfinished_module(gone))
        guard_lift(gone);
    return change_remove_name(call, gone, false);
}

struct config_write {
    const struct call *call;
    struct volume *volume;
    const char *git_dir; /* on the host */
};

static enum git_remote_use remote_use(void *context, const char *name)
{
    const struct config_write *write = context;
    return git_remote_use_of(write->call->session->rules->policy, write->git_dir, name);
}

static bool is_own_worktree(void *context, const char *value)
{
    const struct config_write *write = context;
    return guard_is_own_worktree(write->call, write->volume, write->git_dir, value);
}

/* The session's mounts, and then its --read and --write paths. NULL after the last. */
static struct volume *volume_at(const struct session *session, size_t index, enum access *access)
{
    const struct rules *rules = session->rules;
    if (index < rules->policy->mount_count) {
        *access = rules->policy->mounts[index].access;
        return rules->volumes[index];
    }
    index -= rules->policy->mount_count;
    for (const struct served_run *run = session->runs; run; run = run->next) {
        if (index < run->extra_count) {
            *access = run->extras[index]->access;
            return run->extras[index];
        }
        index -= run->extra_count;
    }
    return NULL;
}

static bool can_write_near(const struct session *session, const char *host_path)
{
    enum access access;
    const struct volume *volume;
    bool can = !host_path;
    for (size_t i = 0; !can && (volume = volume_at(session, i, &access)); i++) {
        if (access != ACCESS_WRITE)
            continue;
        autofree char *top = path_join(volume->host_dir, volume->leaf ?: "");
        can = !top || path_below(host_path, top) || path_below(top, host_path);
    }
    return can;
}

/* Whether `path` in `volume` leads to the session's files, or through a symlink to anywhere. */
static bool may_be_sessions(const struct session *session, const struct volume *volume,
                            const char *path)
{
    const char *rest = path_below(path, volume->path);
    if (!rest)
        return can_write_near(session, path);
    struct stat st;
    autoclose int fd = source_open(volume->source, rest, O_PATH, &st);
    autofree char *real = path_join(volume->host_dir, rest);
    return (fd < 0 ? fd != -ENOENT : S_ISLNK(st.st_mode)) || can_write_near(session, path) ||
           can_write_near(session, real);
}

/* A push to a repository on this machine runs that repository's hooks. */
static bool is_read_only(void *context, const char *path)
{
    const struct session *session = ((const struct config_write *)context)->call->session;
    autofree char *with_suffix = text_format("%s.git", path); /* git tries that too */
    if (!with_suffix || path_below(path, "/proc") || path_below(path, "/dev"))
        return false;
    enum access access;
    const struct volume *volume;
    for (size_t i = 0; (volume = volume_at(session, i, &access)); i++) {
        struct judge *judge = session_judge_for(session, volume);
        if (access != ACCESS_WRITE && judge && volume_is_open(volume) && !volume->leaf &&
            path_below(path, volume->path) &&
            verdict_allows(judge_path(judge, path, JUDGE_DIR).level, NEED_CONTENT) &&
            !may_be_sessions(session, volume, path) &&
            !may_be_sessions(session, volume, with_suffix))
            return true;
    }
    return false;
}

static bool read_hosts(const struct judged_path *config, struct stored_config *stored)
{
    struct source *host = source_open_directory(config->volume->host_dir);
    bool is_read = host && stored_config_read(host, config->path, stored, NULL) == 0;
    source_free(host);
    return is_read;
}

static int read_lock(struct source *source, const char *path, struct stored_config *stored,
                     struct error *err)
{
    autostored struct stored_config written = {0};
    int result = stored_config_read(source, path, &written, err);
    if (result < 0 || !written.st.st_mode)
        return result ?: -ENOENT;
    stored->st = written.st;
    if (gitconfig_drop_overridden(&written.config, &stored->text) < 0)
        return error_set(err, ENOMEM, "out of memory");
    return gitconfig_parse(&stored->text, &stored->config, err);
}

static int check(struct config_write *write, const struct judged_path *lock,
                 const struct judged_path *config, struct stored_config *before,
                 struct stored_config *after, struct error *err)
{
    struct source *source = config->volume->source;
    if (stored_config_read(source, config->path, before, err) < 0)
        return error_set(err, EACCES, "git's config cannot be checked: %s", err->message);
    if (read_lock(source, lock->path, after, err) < 0)
        return error_set(err, EACCES, "the new config cannot be checked: %s", err->message);
    autostored struct stored_config host = {0};
    bool has_host = volume_copies_on_write(config->volume) && read_hosts(config, &host);
    const struct gitconfig_place place = {
        .is_module = config->verdict.guard == GUARD_MODULE_CONFIG,
        .host = has_host ? &host.config : NULL,
        .remote_use = remote_use,
        .is_read_only = is_read_only,
        .is_own_worktree = is_own_worktree,
        .context = write,
    };
    return gitconfig_check(&before->config, &after->config, &place, err);
}

static bool is_lock_of(const struct judged_path *lock, const struct judged_path *config)
{
    return lock->volume == config->volume && text_starts_with(lock->path, config->path) &&
           strcmp(lock->path + strlen(config->path), ".lock") == 0;
}

int guard_install(const struct call *call, struct judged_path *lock, struct judged_path *config)
{
    if (!is_lock_of(lock, config))
        return error_value(gate_check(call, lock, NEED_WRITE, "rename"));
    /* Such as under a rule of the owner's. */
    if (!guard_is_config(config)) {
        gate_record_verdict(call, config, NEED_WRITE, "write");
        return -EACCES;
    }
    HOLD(&call->session->config_locks.mutex);
    int result = admit_own_lock(call, lock, "rename");
    if (result < 0)
        return result;
    autofree char *file = guard_host_path(config), *git_dir = file ? path_parent(file) : NULL;
    if (!git_dir)
        return -ENOMEM;
    struct config_write write = {call, config->volume, git_dir};
    autostored struct stored_config before = {0}, after = {0};
    struct error err = {.message = "it is gone"};
    if (check(&write, lock, config, &before, &after, &err) < 0) {
        error_fill(&err, EACCES, "", "not allowed: %s", err.message);
        return gate_refuse_with_hint(call, config, EACCES, "write", err.message,
                                     "if you want that, run the git command outside the sandbox; "
                                     "sbxfs-git(7) lists what a session may change");
    }
    const char *worktree = gitconfig_get(&after.config, "core", NULL, "worktree");
    if (worktree && !gitconfig_get(&before.config, "core", NULL, "worktree"))
        result = guard_fix_worktree(call, config->volume, git_dir, worktree);
    guard_lift(config);
    after.st.st_mode &= 0664;
    result =
        result
            ?: guard_replace(call, config, &after.text, before.st.st_mode ? &before.st : &after.st);
    if (result < 0)
        return result;
    gate_record(call, config, AUDIT_CHANGE, "write", NULL);
    return remove_lock(call, lock);
}
