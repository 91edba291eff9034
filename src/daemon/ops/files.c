/* Opening, creating and closing regular files. */
#include <fcntl.h>
#include <string.h>

#include "daemon/cache/notify.h"
#include "daemon/cache/read_ahead.h"
#include "daemon/gate/change.h"
#include "daemon/gate/guard.h"
#include "daemon/gate/save.h"
#include "daemon/inode/kept.h"
#include "daemon/ops/locks.h"
#include "daemon/ops/operations.h"

/*
 * O_APPEND stays behind, since pages of a mapping are written through the same descriptor. With
 * O_NONBLOCK, a FIFO that the host has just put in the file's place holds up no thread.
 */
static int source_flags(int flags)
{
    int access = (flags & O_ACCMODE) == O_ACCMODE ? O_RDWR : flags & O_ACCMODE;
    if ((flags & O_TRUNC) && access == O_RDONLY)
        access = O_RDWR;
    return access | (flags & (O_TRUNC | O_NOATIME)) | O_NONBLOCK | O_NOCTTY;
}

static bool changes_file(int flags)
{
    return (flags & O_ACCMODE) != O_RDONLY || (flags & O_TRUNC);
}

/* With O_NONBLOCK, a lease on the file makes open(2) fail where it would have waited. */
static int open_past_leases(const struct call *call, struct node *node, int flags,
                            struct node_file *target)
{
    enum need need = changes_file(flags) ? NEED_WRITE : NEED_READ;
    const char *action = need == NEED_WRITE ? "write" : "read";
    int result;
    for (int tries = 0; (result = resolve_open(call, node, need, action, source_flags(flags),
                                               target)) == -EWOULDBLOCK &&
                        !(flags & O_NONBLOCK) && tries < 5000;
         tries++)
        thread_sleep_us(10000);
    return result == 0 && target->fd < 0 ? -EACCES : result;
}

static int prepare_to_write(const struct call *call, struct node *node, int flags,
                            struct node_file *target)
{
    mode_t mode = target->file.st.st_mode;
    int result = change_drop_privileges(call, &target->judged, target->fd, &target->file.st);
    if (mode != target->file.st.st_mode)
        notify_attributes(call->connection->fd, node_id(call->connection, node));
    if (result == 0 && (flags & O_TRUNC))
        result = change_truncate(call, &target->judged, target->fd, 0)
                     ?: gate_describe(target->judged.volume, target->fd, &target->file);
    if (result == 0)
        gate_record(call, &target->judged, AUDIT_CHANGE, "write", NULL);
    return result;
}

static uint32_t draft_changes(struct connection *connection)
{
    HOLD_CONNECTION(connection);
    return connection->draft_changes;
}

/* A copy that was made while the host's file was being opened has missed the new handle. */
static void catch_up_with_copy(const struct call *call, struct node *node)
{
    autonodefile struct node_file now = NODE_FILE_INITIALIZER;
    if (resolve_open(call, node, NEED_READ, NULL, O_PATH, &now) == 0 && !now.file.borrowed)
        handle_follow_copy(call->connection, node, now.fd);
}

/* The watch is a moment behind. The size at least must be right, or a read would end early. */
static void correct_attributes(const struct call *call, struct node *node, const struct stat *st)
{
    connection_lock(call->connection);
    bool is_stale = node->told != node_stamp(st);
    connection_unlock(call->connection);
    if (is_stale)
        notify_attributes(call->connection->fd, node_id(call->connection, node));
}

/* Git writes a new submodule's .git file twice. -EPERM for any other open. */
static int reopen_pointer(const struct call *call, struct node *node, struct fuse_file_info *info)
{
    autonodefile struct node_file target = NODE_FILE_INITIALIZER;
    if ((info->flags & (O_ACCMODE | O_TRUNC)) != (O_WRONLY | O_TRUNC) ||
        !node_may_have_guard(call->connection, node) ||
        resolve_node(call, node, &target.judged) < 0 || !target.judged.verdict.guard)
        return -EPERM;
    int result = change_check_descriptors(call, &target.judged);
    if (result < 0 || (target.fd = guard_reopen_pointer(call, &target.judged, &target.file)) < 0)
        return result ?: target.fd;
    return handle_open(call, node, &target, false, info);
}

int files_open(const struct call *call, struct node *node, struct fuse_file_info *info)
{
    autonodefile struct node_file target = NODE_FILE_INITIALIZER;
    uint32_t changes = call->session->draft ? draft_changes(call->connection) : 0;
    int result = reopen_pointer(call, node, info);
    if (result != -EPERM)
        return result;
    result = open_past_leases(call, node, info->flags, &target);
    if (result < 0 || (result = change_check_descriptors(call, &target.judged)) < 0)
        return result;
    /* In a read, this would keep the kernel from believing that the file has become shorter. */
    if (!(info->flags & O_TRUNC) && !call->connection->is_cached)
        correct_attributes(call, node, &target.file.st);
    if (changes_file(info->flags))
        result = prepare_to_write(call, node, info->flags, &target);
    if (result < 0 || (result = handle_open(call, node, &target, false, info)) < 0)
        return result;
    if (target.file.borrowed && changes != draft_changes(call->connection))
        catch_up_with_copy(call, node);
    if (handle_of(info)->has_waited)
        read_ahead_beside(call, node);
    if (handle_of(info)->reads)
        entry_record_reading(call, node, &target.judged, READING_CONTENT);
    return 0;
}

void op_open(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *info)
{
    autocall struct call call = call_begin(req);
    int result = files_open(&call, node_of(call.connection, id), info);
    if (result == 0)
        fuse_reply_open(req, info);
    call_fail(&call, result);
}

/* Sends the entry if `result` says that its file is open. Returns `result`. */
static int reply_created(const struct call *call, int result, const struct fuse_entry_param *entry,
                         struct fuse_file_info *info)
{
    autokept struct handle *handle =
        result == 0 && call->connection->is_cached ? handle_of(info) : NULL;
    if (handle)
        info->fh = handle->is_new ? KEPT_CREATOR : 0;
    if (result == 0)
        fuse_reply_create(call->req, entry, info);
    else
        entry_take_back(call, entry);
    return result;
}

static int create_nameless(const struct call *call, struct parent_dir *parent, mode_t mode,
                           struct fuse_file_info *info)
{
    autonodefile struct node_file target = NODE_FILE_INITIALIZER;
    target.fd = gate_create(call, &parent->judged, NULL, info->flags & (O_ACCMODE | O_EXCL), mode,
                            &target.judged, &target.file);
    if (target.fd < 0)
        return target.fd;
    const struct judged_path judged = {.volume = target.judged.volume,
                                       .verdict = target.judged.verdict};
    connection_lock(call->connection);
    autoheld struct held_node made = {call->connection,
                                      node_new(call->connection, &judged, &target.file.st)};
    if (made.node) {
        made.node->lookups = 1;
        made.node->is_unlinked = true;
    }
    connection_unlock(call->connection);
    if (!made.node)
        return -ENOMEM;
    struct fuse_entry_param entry = {node_id(call->connection, made.node), .attr = target.file.st};
    entry_show(call, made.node, 0, &entry.attr);
    /* The kernel takes one link away from what it is told here. */
    entry.attr.st_nlink = 1;
    return reply_created(call, handle_open(call, made.node, &target, true, info), &entry, info);
}

/* The kernel took the name to be missing, but another session or the host has just made it. */
static int open_existing(const struct call *call, const struct parent_dir *parent, const char *name,
                         struct fuse_file_info *info)
{
    struct fuse_entry_param entry;
    int result = entry_look_up(call, parent, name, false, &entry);
    if (result < 0)
        return result == -ENOENT ? -ESTALE : result;
    struct node *node = node_of(call->connection, entry.ino);
    /* Only a new lookup makes the kernel follow a symlink, or check another user's permission. */
    result = S_ISREG(entry.attr.st_mode) && !call->connection->shared ? files_open(call, node, info)
                                                                      : -ESTALE;
    entry.attr_timeout = 0;
    return reply_created(call, result, &entry, info);
}

static int create(const struct call *call, fuse_ino_t dir, const char *name, mode_t mode,
                  struct fuse_file_info *info)
{
    autoparent struct parent_dir parent = {0};
    autonodefile struct node_file target = NODE_FILE_INITIALIZER;
    int result = parent_resolve(call, dir, &parent);
    if (result == 0 && strcmp(name, "/") == 0)
        return create_nameless(call, &parent, mode, info);
    if (result < 0)
        return result;
    if (save_is_file(call, &parent.judged, name))
        target.fd = save_create(call, &parent.judged, name, &target.judged, &target.file);
    else
        target.fd = gate_create(call, &parent.judged, name,
                                source_flags(info->flags & ~O_TRUNC) | (info->flags & O_EXCL), mode,
                                &target.judged, &target.file);
    if (target.fd == -EEXIST && !(info->flags & O_EXCL))
        return open_existing(call, &parent, name, info);
    if (target.fd < 0)
        return target.fd;
    entry_changed(call, parent.node, name);
    struct fuse_entry_param entry;
    result = entry_make(call, &parent, name, &target.judged, &target.file.st, &entry);
    if (result < 0)
        return result;
    result = handle_open(call, node_of(call->connection, entry.ino), &target, true, info);
    return reply_created(call, result, &entry, info);
}

void op_create(fuse_req_t req, fuse_ino_t dir, const char *name, mode_t mode,
               struct fuse_file_info *info)
{
    autocall struct call call = call_begin(req);
    call_fail(&call, create(&call, dir, name, mode, info));
}

void op_flush(fuse_req_t req, fuse_ino_t id UNUSED, struct fuse_file_info *info)
{
    struct handle *handle = handle_of(info);
    locks_flush(handle, info->lock_owner);
    /* A network file system sends its data, and reports failure, at each close. */
    int copy = handle->writes && handle->volume->traits.remote ? dup(handle->fd) : -1;
    fuse_reply_err(req, copy >= 0 && close(copy) < 0 ? errno : 0);
}

void op_release(fuse_req_t req, fuse_ino_t id UNUSED, struct fuse_file_info *info)
{
    locks_release(handle_of(info));
    handle_close(handle_of(info));
    fuse_reply_err(req, 0);
}
