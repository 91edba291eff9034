/* The checks on a change that go beyond one verdict. */
#include <sys/xattr.h>

#include "base/text.h"
#include "daemon/gate/internal.h"

pthread_rwlock_t *change_lock_names(const struct volume *volume, bool alone)
{
    /* A network source that hangs must not stop the local ones. */
    static pthread_rwlock_t local = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP,
                            remote = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
    if (!volume || !volume->class->is_shared)
        return NULL;
    pthread_rwlock_t *lock = volume->traits.remote ? &remote : &local;
    lock_order_take(LOCK_NAMES);
    if (alone)
        pthread_rwlock_wrlock(lock);
    else
        pthread_rwlock_rdlock(lock);
    return lock;
}

void change_unlock_names(pthread_rwlock_t **lock)
{
    if (!*lock)
        return;
    pthread_rwlock_unlock(steal_pointer(lock));
    lock_order_release(LOCK_NAMES);
}

/* A rule for directories must not let on that one exists, by failing in another way. */
static int check_not_hidden(const struct call *call, const struct judged_path *dir,
                            const char *name, const char *action, struct judged_path *judged)
{
    int result = gate_judge(call, dir, name, true, judged);
    return result < 0 ? result : gate_check(call, judged, NEED_STAT, action);
}

/*
 * A symlink can stand in for a directory, so it must be allowed as one too. Nor may it lie on a
 * path that a rule spells out: on the host, that path would then lead to the session's own files.
 */
static int check_symlink(const struct call *call, const struct judged_path *dir, const char *name,
                         const char *action, struct judged_path *judged)
{
    int result = gate_judge(call, dir, name, true, judged);
    if (result < 0 || (result = gate_check(call, judged, NEED_WRITE, action)) < 0)
        return result;
    if (judged->verdict.above_rule)
        return gate_refuse(
            call, judged, EACCES, action,
            "not allowed: a symlink here would redirect a path that a rule protects");
    return 0;
}

int change_judge_new_name(const struct call *call, const struct judged_path *dir, const char *name,
                          mode_t mode, const char *action, struct judged_path *judged)
{
    int result = gate_child(call, dir, name, judged);
    if (result == 0 && !S_ISDIR(mode))
        result =
            (S_ISLNK(mode) ? check_symlink : check_not_hidden)(call, dir, name, action, judged);
    return result ?: gate_judge(call, dir, name, S_ISDIR(mode), judged);
}

int change_admit_new_name(const struct call *call, int judging, mode_t mode, const char *action,
                          const struct judged_path *judged, struct source **source)
{
    int result = judging ?: gate_source(call, judged, NEED_WRITE, action, source);
    if (result == 0 && (judged->view_path || (!S_ISDIR(mode) && judged->verdict.immovable)))
        result = change_check_movable(call, judged, action);
    if (result == -ENOENT)
        gate_record_hidden_name(call, judged, action);
    return result == -ENOENT ? -EACCES : result;
}

int change_new_name(const struct call *call, const struct judged_path *dir, const char *name,
                    mode_t mode, const char *action, struct judged_path *judged,
                    struct source **source)
{
    int judging = change_judge_new_name(call, dir, name, mode, action, judged);
    return change_admit_new_name(call, judging, mode, action, judged, source);
}

int change_check_movable(const struct call *call, const struct judged_path *judged,
                         const char *action)
{
    if (judged->view_path)
        return gate_refuse(call, judged, EBUSY, action,
                           "not allowed: a mount is here or below, so it cannot be moved, "
                           "replaced or removed");
    if (judged->verdict.immovable)
        return gate_refuse(call, judged, EACCES, action,
                           "not allowed: it is or holds a protected path, so it cannot be moved, "
                           "replaced or removed");
    return 0;
}

static int stop_at_first(void *context UNUSED, const struct gate_entry *entry UNUSED)
{
    return 1;
}

static bool has_entries(const struct call *call, const struct judged_path *dir)
{
    struct source_dir *open = NULL;
    bool has_any = gate_open_dir(call, dir, &open) == 0 &&
                   gate_list(call, dir, open, stop_at_first, NULL) == 1;
    gate_close_dir(open);
    return has_any;
}

int change_remove_name(const struct call *call, const struct judged_path *gone, bool is_dir)
{
    struct source *source = NULL;
    int result = gate_source(call, gone, NEED_WRITE, "remove", &source);
    /* git tries rmdir on each directory above what it removes, .git too. That needs no record. */
    if (result == 0 && is_dir && gone->verdict.immovable && !gone->view_path &&
        has_entries(call, gone))
        return -ENOTEMPTY;
    if (result < 0 || !source || (result = change_check_movable(call, gone, "remove")) < 0)
        return error_value(result);
    autocharge struct charge charge = charge_begin(gone->volume);
    struct stat real;
    const struct quota_change refund = gate_refund(&charge, source, gone->path, &real);
    if ((result = source->ops->remove(source, gone->path, is_dir)) < 0)
        return result;
    charge_apply(&charge, &refund);
    gate_record(call, gone, AUDIT_CHANGE, "remove", NULL);
    return 0;
}

int change_check_mode(const struct call *call, const struct judged_path *judged, mode_t mode,
                      const char *action)
{
    if (S_ISBLK(mode) || S_ISCHR(mode))
        return gate_refuse(call, judged, EPERM, action,
                           "not allowed: a session cannot make a device node");
    if (!S_ISDIR(mode) && (mode & (S_ISUID | S_ISGID)))
        return gate_refuse(call, judged, EPERM, action,
                           "not allowed: a session cannot make a setuid or setgid file");
    return 0;
}

int change_check_charge(const struct call *call, const struct judged_path *judged,
                        struct charge *charge, const struct quota_change *change,
                        const char *action)
{
    int result = charge_check(charge, change);
    return result == 0 ? 0
                       : gate_refuse_over_quota(call, judged, charge->exceeded, result, action,
                                                charge->reason);
}

int change_check_descriptors(const struct call *call, const struct judged_path *judged)
{
    if (session_may_open_more(call->session))
        return 0;
    return gate_refuse_with_hint(
        call, judged, ENFILE, "open",
        "too many open files: the session has used its share of the daemon's",
        "close some files, or raise `ulimit -Hn` and restart the workspace with sbxfs stop");
}

/* The kernel does this at each write(2), but not for writes through a mapping. */
int change_drop_privileges(const struct call *call, const struct judged_path *judged, int fd,
                           struct stat *st)
{
    mode_t set_id = st->st_mode & (S_ISUID | S_ISGID);
    bool has_capabilities =
        (st->st_mode & 0111) && fgetxattr(fd, "security.capability", NULL, 0) > 0;
    if (!set_id && !has_capabilities)
        return 0;
    /* As the daemon's own user, since the writer need not own the file. */
    identity_assume(NULL);
    bool failed = (has_capabilities && fchown(fd, (uid_t)-1, (gid_t)-1) < 0) ||
                  (set_id && fchmod(fd, st->st_mode & 07777 & ~set_id) < 0);
    identity_assume(&call->session->rules->user);
    if (failed)
        return gate_refuse(call, judged, EPERM, "write",
                           "not allowed: the file would keep its setuid bit or capabilities");
    st->st_mode &= ~set_id;
    return 0;
}

int change_truncate(const struct call *call, const struct judged_path *judged, int fd, off_t size)
{
    autocharge struct charge charge = charge_begin(judged->volume);
    struct stat st = {0};
    if (charge.count && fstat(fd, &st) < 0)
        return -errno;
    const struct quota_change change = {&st, size - st.st_size};
    int result = gate_admit(call, judged, NEED_WRITE, "truncate")
                     ?: change_check_charge(call, judged, &charge, &change, "truncate");
    if (result < 0)
        return result;
    if (ftruncate(fd, size) < 0)
        return -errno;
    charge_apply(&charge, &change);
    return 0;
}
