/* Making and removing names. */
#include <fcntl.h>
#include <string.h>

#include "daemon/gate/guard.h"
#include "daemon/gate/internal.h"

/* Under allow_other, a new file belongs to the user who made it, if the daemon can see to that. */
static bool is_for_other_user(const struct call *call)
{
    const struct identity *user = &call->session->rules->user;
    return call->connection->shared && user->uid == 0 &&
           (call->uid != user->uid || call->gid != user->gid);
}

static void give_to_caller(const struct call *call, const struct judged_path *dir,
                           const struct judged_path *made)
{
    struct source_file parent = {0}, file;
    autoclose int dir_fd = gate_open(call, dir, NEED_STAT, NULL, O_PATH, 0, &parent);
    autoclose int fd = gate_open(call, made, NEED_WRITE, NULL, O_PATH, 0, &file);
    gid_t group = dir_fd >= 0 && (parent.st.st_mode & S_ISGID) ? (gid_t)-1 : call->gid;
    /* A source without owners refuses, and then there is nothing to put right. */
    if (fd >= 0 && fchownat(fd, "", call->uid, group, AT_EMPTY_PATH) < 0)
        return;
}

static int make_in_source(struct source *source, const char *path, mode_t mode, const char *target)
{
    if (!S_ISREG(mode))
        return source->ops->make(source, path, mode, target);
    struct source_file file;
    autoclose int fd =
        source->ops->open(source, path, O_WRONLY | O_CREAT | O_EXCL, mode & 07777, true, &file);
    return fd < 0 ? fd : 0;
}

int gate_make(const struct call *call, const struct judged_path *dir, const char *name, mode_t mode,
              const char *target)
{
    autojudged struct judged_path made = {0};
    struct source *source = NULL;
    mode_t judged_as = target && guard_is_trial_symlink(call, dir, name, target) ? S_IFREG : mode;
    int result = change_new_name(call, dir, name, judged_as, "create", &made, &source);
    if (result < 0 || !source || (result = change_check_mode(call, &made, mode, "create")) < 0)
        return error_value(result);
    autonames pthread_rwlock_t *names = change_lock_names(made.volume, false);
    autocharge struct charge charge = charge_begin(made.volume);
    const struct quota_change change = {.names = 1, .is_dir = S_ISDIR(mode)};
    result = change_check_charge(call, &made, &charge, &change, "create");
    if (result < 0 || (result = make_in_source(source, made.path, mode, target)) < 0)
        return result;
    charge_apply(&charge, &change);
    if (is_for_other_user(call))
        give_to_caller(call, dir, &made);
    gate_record(call, &made, AUDIT_CHANGE, "create", NULL);
    return 0;
}

static int copy_judged(const struct judged_path *from, struct judged_path *to)
{
    *to = *from;
    to->path = strdup(from->path);
    to->view_path = from->view_path ? strdup(from->view_path) : NULL;
    to->origin = from->origin ? strdup(from->origin) : NULL;
    return to->path && !to->view_path == !from->view_path ? 0 : -ENOMEM;
}

static int create_judged(const struct call *call, const struct judged_path *dir, const char *name,
                         int flags, mode_t mode, const struct judged_path *made,
                         struct source_file *file)
{
    int result = change_check_mode(call, made, S_IFREG | mode, "create");
    if (result < 0 || (result = change_check_descriptors(call, made)) < 0)
        return result;
    autonames pthread_rwlock_t *names = change_lock_names(made->volume, false);
    autocharge struct charge charge = charge_begin(made->volume);
    const struct quota_change change = {.names = name != NULL};
    if ((result = change_check_charge(call, made, &charge, &change, "create")) < 0)
        return result;
    flags |= name ? O_CREAT | O_EXCL : O_TMPFILE;
    autoclose int fd = gate_open(call, made, NEED_WRITE, "create", flags, mode & 07777, file);
    if (fd < 0)
        return fd;
    charge_apply(&charge, &change);
    gate_record(call, made, AUDIT_CHANGE, name ? "create" : "tmpfile", NULL);
    if (!is_for_other_user(call))
        return steal_fd(&fd);
    if (name)
        give_to_caller(call, dir, made);
    else if (fchown(fd, call->uid, call->gid) < 0)
        return -errno;
    return gate_describe(made->volume, fd, file) ?: steal_fd(&fd);
}

int gate_create(const struct call *call, const struct judged_path *dir, const char *name, int flags,
                mode_t mode, struct judged_path *made, struct source_file *file)
{
    if (!name)
        return copy_judged(dir, made) ?: create_judged(call, dir, NULL, flags, mode, made, file);
    struct source *source;
    int result = change_judge_new_name(call, dir, name, S_IFREG, "create", made);
    if (result == 0 && made->verdict.guard)
        guard_admit_creation(made, flags);
    if ((result = change_admit_new_name(call, result, S_IFREG, "create", made, &source)) < 0)
        return result;
    autoclose int fd = create_judged(call, dir, name, flags, mode, made, file);
    if (fd >= 0 && made->verdict.guard && (result = guard_note_creation(call, made, fd)) < 0)
        return result;
    return steal_fd(&fd);
}

int gate_link(const struct call *call, const struct judged_path *old, int fd, mode_t mode,
              const struct judged_path *dir, const char *name)
{
    autojudged struct judged_path made = {0};
    struct source *source = NULL;
    int result = gate_admit(call, old, NEED_WRITE, "link")
                     ?: change_new_name(call, dir, name, mode, "link", &made, &source);
    if (result < 0 || !source)
        return error_value(result);
    if (made.volume != old->volume || old->is_top)
        return -EXDEV;
    /* A second name would keep a privileged program alive after its owner has replaced it. */
    if ((result = change_check_mode(call, &made, mode, "link")) < 0)
        return result;
    autonames pthread_rwlock_t *names = change_lock_names(made.volume, false);
    autocharge struct charge charge = charge_begin(made.volume);
    struct stat real = {0};
    if (charge.count && fstat(fd, &real) < 0)
        return -errno;
    const struct quota_change change = {.file = &real, .names = 1};
    result = change_check_charge(call, &made, &charge, &change, "link");
    if (result < 0 || (result = source->ops->link(source, fd, made.path)) < 0)
        return result;
    charge_apply(&charge, &change);
    gate_record(call, old, AUDIT_CHANGE, "link", &made);
    return 0;
}

int gate_remove(const struct call *call, const struct judged_path *dir, const char *name,
                bool is_dir)
{
    autojudged struct judged_path gone = {0};
    int result = gate_child(call, dir, name, &gone) ?: gate_judge(call, dir, name, is_dir, &gone);
    if (result < 0)
        return result;
    return gone.verdict.guard ? guard_remove(call, &gone) : change_remove_name(call, &gone, is_dir);
}
