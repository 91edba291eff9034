/* Reading and changing what stat(2) shows, and the other questions about one node. */
#include <fcntl.h>
#include <limits.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>

#include "base/file.h"
#include "daemon/cache/pages.h"
#include "daemon/cache/trust.h"
#include "daemon/gate/change.h"
#include "daemon/gate/guard.h"
#include "daemon/gate/view_tree.h"
#include "daemon/inode/handle.h"
#include "daemon/ops/operations.h"
#include "daemon/seccomp.h"

static int reply_attributes(const struct call *call, struct node *node, unsigned events,
                            struct stat *st)
{
    double timeout = entry_show(call, node, events, st);
    fuse_reply_attr(call->req, st, timeout);
    return 0;
}

/* What is left of a file that this session has removed, and that only O_PATH or a cwd holds. */
static int describe_unlinked(const struct call *call, struct node *node, struct stat *st)
{
    HOLD_CONNECTION(call->connection);
    view_tree_stat(call->session, "", node->mode, st);
    st->st_dev = node->dev;
    st->st_ino = node->ino;
    st->st_nlink = 0;
    return node->is_unlinked ? 0 : -ESTALE;
}

static int describe_handle(const struct handle *handle, struct source_file *file)
{
    file->borrowed = handle->is_borrowed;
    return gate_describe(handle->volume, handle->fd, file);
}

static int get_attributes(const struct call *call, struct node *node,
                          const struct fuse_file_info *info, struct stat *st, double *timeout)
{
    autonodefile struct node_file target = NODE_FILE_INITIALIZER;
    /* It starts the directory's watch. Whatever fails here fails again below. */
    if (node->is_dir && trust_resolve_dir(call, node, &target.judged) < 0)
        judged_path_free(&target.judged);
    unsigned events = entry_events(call, node);
    int result = info && !handle_of(info)->is_borrowed
                     ? describe_handle(handle_of(info), &target.file)
                     : resolve_open(call, node, NEED_STAT, NULL, O_PATH, &target);
    if (result == -ESTALE)
        result = describe_unlinked(call, node, &target.file.st);
    *st = target.file.st;
    *timeout = result < 0 ? 0 : entry_show(call, node, events, st);
    return result;
}

static void answer_getattr(fuse_req_t req, fuse_ino_t id, const struct fuse_file_info *info,
                           bool may_wait)
{
    struct call call = call_begin(req);
    struct node *node = node_of(call.connection, id);
    struct stat st;
    double timeout;
    int result = get_attributes(&call, node, node->is_dir ? NULL : info, &st, &timeout);
    call_end(&call);
    if (may_wait)
        pages_drop_if_stale(call.connection, node);
    if (result == 0)
        fuse_reply_attr(req, &st, timeout);
    call_fail(&call, result);
}

void attrs_reply(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *info)
{
    answer_getattr(req, id, info, false);
}

void op_getattr(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *info)
{
    answer_getattr(req, id, info, true);
}

int attrs_set_mode(int fd, mode_t mode)
{
    if (FCHMODAT2 >= 0 && syscall(FCHMODAT2, fd, "", mode, AT_EMPTY_PATH) == 0)
        return 0;
    return chmod(file_fd_path(fd).text, mode) < 0 ? -errno : 0;
}

/* Without CAP_FSETID, root can give a directory the setgid bit only as a member of its group. */
static int set_directory_mode(const struct call *call, const struct node_file *target, mode_t mode)
{
    const struct identity *user = &call->session->rules->user;
    if (user->uid != 0 || !(mode & S_ISGID))
        return attrs_set_mode(target->fd, mode);
    struct identity member = *user;
    member.gid = target->file.st.st_gid;
    identity_assume(&member);
    int result = attrs_set_mode(target->fd, mode);
    identity_assume(user);
    return result;
}

static struct timespec time_to_set(int which, int given, int now, struct timespec wanted)
{
    return which & now     ? (struct timespec){.tv_nsec = UTIME_NOW}
           : which & given ? wanted
                           : (struct timespec){.tv_nsec = UTIME_OMIT};
}

static int apply_attributes(const struct call *call, struct node_file *target,
                            const struct stat *wanted, int which)
{
    int fd = target->fd, result = 0;
    mode_t type = target->file.st.st_mode & S_IFMT;
    if (type == S_IFBLK || type == S_IFCHR)
        return gate_refuse(call, &target->judged, EPERM, "chmod",
                           "not allowed: a session cannot change a device node");
    if (which & FUSE_SET_ATTR_MODE) {
        mode_t mode = type | (wanted->st_mode & 07777);
        result =
            type == S_IFLNK ? -EOPNOTSUPP : change_check_mode(call, &target->judged, mode, "chmod");
        if (result == 0)
            result = type == S_IFDIR ? set_directory_mode(call, target, mode & 07777)
                                     : attrs_set_mode(fd, mode & 07777);
        if (result < 0)
            return result;
    }
    uid_t uid = which & FUSE_SET_ATTR_UID ? wanted->st_uid : (uid_t)-1;
    gid_t gid = which & FUSE_SET_ATTR_GID ? wanted->st_gid : (gid_t)-1;
    if ((which & (FUSE_SET_ATTR_UID | FUSE_SET_ATTR_GID)) &&
        fchownat(fd, "", uid, gid, AT_EMPTY_PATH) < 0)
        return -errno;
    if ((which & FUSE_SET_ATTR_SIZE) &&
        (result = change_truncate(call, &target->judged, fd, wanted->st_size)) < 0)
        return result;
    const struct timespec times[] = {
        time_to_set(which, FUSE_SET_ATTR_ATIME, FUSE_SET_ATTR_ATIME_NOW, wanted->st_atim),
        time_to_set(which, FUSE_SET_ATTR_MTIME, FUSE_SET_ATTR_MTIME_NOW, wanted->st_mtim),
    };
    /* Truncating has set the time, and needs only write permission for that. */
    bool is_done = (which & FUSE_SET_ATTR_SIZE) && (which & FUSE_SET_ATTR_MTIME_NOW);
    if ((which & (FUSE_SET_ATTR_ATIME | FUSE_SET_ATTR_MTIME)) && !is_done &&
        utimensat(fd, "", times, AT_EMPTY_PATH) < 0)
        return -errno;
    return 0;
}

static int truncate_handle(const struct call *call, struct handle *handle, off_t size,
                           struct source_file *file)
{
    const struct judged_path judged = handle_path(handle);
    int result =
        handle_check(call, handle, call->need) ?: change_truncate(call, &judged, handle->fd, size);
    return result ?: describe_handle(handle, file);
}

static const char *action_of(int which)
{
    return which & FUSE_SET_ATTR_SIZE                        ? "truncate"
           : which & FUSE_SET_ATTR_MODE                      ? "chmod"
           : which & (FUSE_SET_ATTR_UID | FUSE_SET_ATTR_GID) ? "chown"
                                                             : "touch";
}

static int open_to_change(const struct call *call, struct node *node, const struct stat *wanted,
                          int which, int flags, struct node_file *target)
{
    if (which == FUSE_SET_ATTR_MODE && node_may_have_guard(call->connection, node) &&
        resolve_node(call, node, &target->judged) == 0 &&
        (target->fd = guard_open_for_trial_mode(call, &target->judged, wanted->st_mode,
                                                &target->file)) != -EPERM)
        return target->fd < 0 ? target->fd : 0;
    target->fd = -1;
    return resolve_open(call, node, call->need, action_of(which), flags, target);
}

static int change_by_name(const struct call *call, struct node *node, const struct stat *wanted,
                          int which, struct node_file *target)
{
    const char *action = action_of(which);
    int flags = which & FUSE_SET_ATTR_SIZE ? O_WRONLY | O_NONBLOCK : O_PATH;
    /* tar and cp finish each new file so. It needs no path, and is recorded as the creation. */
    if (flags == O_PATH)
        target->fd = handle_lend_new(call, node, &target->file.st.st_mode);
    bool is_new = target->fd >= 0 && resolve_node(call, node, &target->judged) == 0;
    if (!is_new)
        close_fd(&target->fd);
    else
        guard_admit_new_lock(&target->judged);
    int result = is_new ? gate_check(call, &target->judged, call->need, action)
                        : open_to_change(call, node, wanted, which, flags, target);
    if (result == 0 && target->fd < 0)
        result =
            gate_refuse(call, &target->judged, EACCES, action, "not allowed: no mount is there");
    if (result < 0 || (result = apply_attributes(call, target, wanted, which)) < 0)
        return result;
    if (!is_new)
        gate_record(call, &target->judged, AUDIT_CHANGE, action, NULL);
    if (node->is_dir && (which & (FUSE_SET_ATTR_MODE | FUSE_SET_ATTR_UID | FUSE_SET_ATTR_GID)))
        entry_permissions_changed(call, node);
    if (node->is_dir)
        entry_changed(call, node, "");
    return gate_describe(target->judged.volume, target->fd, &target->file);
}

void op_setattr(fuse_req_t req, fuse_ino_t id, struct stat *wanted, int which,
                struct fuse_file_info *info)
{
    autocall struct call call = call_begin(req);
    struct node *node = node_of(call.connection, id);
    bool truncates = which & FUSE_SET_ATTR_SIZE;
    autonodefile struct node_file target = NODE_FILE_INITIALIZER;
    unsigned events = entry_events(&call, node);
    int result = truncates && info && handle_of(info)->writes
                     ? truncate_handle(&call, handle_of(info), wanted->st_size, &target.file)
                     : change_by_name(&call, node, wanted, which, &target);
    if (result == -ESTALE && !truncates)
        result = describe_unlinked(&call, node, &target.file.st);
    call_fail(&call, result < 0 ? result : reply_attributes(&call, node, events, &target.file.st));
}

static int check_access(const struct call *call, struct node *node, int mask)
{
    autonodefile struct node_file target = NODE_FILE_INITIALIZER;
    int result = resolve_open(call, node, call->need, NULL, O_PATH, &target);
    if (result < 0 || mask == F_OK)
        return result;
    /* Programs probe with access(2), so only chdir(2) makes a record. */
    bool enters = node->is_dir && mask == X_OK;
    result = gate_check(call, &target.judged, mask & W_OK ? NEED_WRITE : NEED_READ,
                        enters ? "enter" : NULL);
    if (result < 0 || target.fd < 0)
        return result;
    if (mask & (R_OK | X_OK))
        entry_record_reading(call, node, &target.judged,
                             node->is_dir ? READING_ENTER : READING_CONTENT);
    if (faccessat(AT_FDCWD, file_fd_path(target.fd).text, mask, AT_EACCESS) == 0)
        return 0;
    /* A draft can change what lies on a read-only file system. */
    return errno == EROFS && target.file.borrowed ? 0 : -errno;
}

void op_access(fuse_req_t req, fuse_ino_t id, int mask)
{
    autocall struct call call = call_begin(req);
    call_finish(&call, check_access(&call, node_of(call.connection, id), mask));
}

static int read_link(const struct call *call, struct node *node)
{
    autonodefile struct node_file target = NODE_FILE_INITIALIZER;
    int result = resolve_open(call, node, call->need, "read", O_PATH, &target);
    if (result < 0)
        return result;
    char text[PATH_MAX];
    ssize_t length = readlinkat(target.fd, "", text, sizeof text - 1);
    if (length < 0)
        return -errno;
    text[length] = '\0';
    entry_record_reading(call, node, &target.judged, READING_CONTENT);
    fuse_reply_readlink(call->req, text);
    return 0;
}

void op_readlink(fuse_req_t req, fuse_ino_t id)
{
    autocall struct call call = call_begin(req);
    call_fail(&call, read_link(&call, node_of(call.connection, id)));
}

void op_statfs(fuse_req_t req, fuse_ino_t id)
{
    autocall struct call call = call_begin(req);
    struct statvfs space = {.f_bsize = 4096, .f_frsize = 4096, .f_namemax = NAME_MAX};
    int result = gate_statfs(node_of(call.connection, id)->volume, &space);
    if (result == 0)
        fuse_reply_statfs(req, &space);
    call_fail(&call, result);
}
