/* Looking names up, and making, removing and renaming them. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/inotify.h>

#include "daemon/admin/stalled.h"
#include "daemon/gate/change.h"
#include "daemon/gate/save.h"
#include "daemon/inode/kept.h"
#include "daemon/ops/operations.h"

static int look_up(struct call *call, fuse_ino_t dir, const char *name)
{
    autoparent struct parent_dir parent = {0};
    int result = parent_resolve(call, dir, &parent);
    if (result < 0)
        return result;
    entry_record_reading(call, parent.node, &parent.judged, READING_ENTER);
    struct fuse_entry_param entry = {0};
    result = entry_look_up(call, &parent, name, false, &entry);
    if (result == -ENOENT)
        entry = (struct fuse_entry_param){.entry_timeout = entry_missing(call, &parent, name)};
    else if (result < 0)
        return result;
    fuse_reply_entry(call->req, &entry);
    return 0;
}

void op_lookup(fuse_req_t req, fuse_ino_t dir, const char *name)
{
    autocall struct call call = call_begin(req);
    call_fail(&call, look_up(&call, dir, name));
}

static void forget_and_close(struct connection *connection, const struct fuse_forget_data *item)
{
    connection_lock(connection);
    autoheld struct held_node forgotten = {connection, node_hold(node_of(connection, item->ino))};
    connection_unlock(connection);
    stalled_forget(connection, item, 1);
    kept_close_needless(connection, forgotten.node);
}

void op_forget_multi(fuse_req_t req, size_t count, struct fuse_forget_data *items)
{
    struct connection *connection = fuse_req_userdata(req);
    if (connection->is_cached) {
        for (size_t i = 0; i < count; i++)
            forget_and_close(connection, &items[i]);
    } else {
        stalled_forget(connection, items, count);
    }
    fuse_reply_none(req);
}

void op_forget(fuse_req_t req, fuse_ino_t id, uint64_t lookups)
{
    op_forget_multi(req, 1, &(struct fuse_forget_data){id, lookups});
}

static int announce(const struct call *call, const struct parent_dir *parent, const char *name,
                    mode_t mode)
{
    entry_changed(call, parent->node, name);
    struct fuse_entry_param entry;
    int result = entry_look_up(call, parent, name, true, &entry);
    if (result < 0)
        return result;
    /* Somebody has replaced it already. The kernel would take another type for an I/O error. */
    if ((entry.attr.st_mode ^ mode) & S_IFMT) {
        entry_take_back(call, &entry);
        return -EEXIST;
    }
    fuse_reply_entry(call->req, &entry);
    return 0;
}

static int make(const struct call *call, fuse_ino_t dir, const char *name, mode_t mode,
                const char *target)
{
    autoparent struct parent_dir parent = {0};
    int result =
        parent_resolve(call, dir, &parent) ?: gate_make(call, &parent.judged, name, mode, target);
    return result ?: announce(call, &parent, name, mode);
}

void op_mknod(fuse_req_t req, fuse_ino_t dir, const char *name, mode_t mode, dev_t device UNUSED)
{
    autocall struct call call = call_begin(req);
    call_fail(&call, make(&call, dir, name, mode, NULL));
}

void op_mkdir(fuse_req_t req, fuse_ino_t dir, const char *name, mode_t mode)
{
    autocall struct call call = call_begin(req);
    call_fail(&call, make(&call, dir, name, S_IFDIR | (mode & 07777), NULL));
}

void op_symlink(fuse_req_t req, const char *target, fuse_ino_t dir, const char *name)
{
    autocall struct call call = call_begin(req);
    call_fail(&call, make(&call, dir, name, S_IFLNK | 0777, target));
}

static int link_node(const struct call *call, fuse_ino_t id, fuse_ino_t dir, const char *name)
{
    autoparent struct parent_dir parent = {0};
    autonodefile struct node_file old = NODE_FILE_INITIALIZER;
    connection_lock(call->connection);
    autoheld struct held_node linked = {call->connection, node_hold(node_of(call->connection, id))};
    connection_unlock(call->connection);
    int result = resolve_open(call, linked.node, call->need, "link", O_PATH, &old);
    if (result < 0 || (result = parent_resolve(call, dir, &parent)) < 0)
        return result;
    result = gate_link(call, &old.judged, old.fd, old.file.st.st_mode, &parent.judged, name)
                 ?: announce(call, &parent, name, old.file.st.st_mode);
    if (result == 0 && call->connection->is_cached)
        kept_close_needless(call->connection, linked.node);
    return result;
}

void op_link(fuse_req_t req, fuse_ino_t id, fuse_ino_t dir, const char *name)
{
    autocall struct call call = call_begin(req);
    call_fail(&call, link_node(&call, id, dir, name));
}

static int remove_name(const struct call *call, fuse_ino_t dir, const char *name, bool is_dir)
{
    autoparent struct parent_dir parent = {0};
    int result = parent_resolve(call, dir, &parent);
    if (result < 0)
        return result;
    autoheld struct held_node gone = held_child(call->connection, parent.node, name);
    autokept struct handle *held_open = NULL;
    if ((result = kept_hold_file(call, gone.node, &held_open)) < 0)
        return result;
    bool is_saved = !is_dir && save_is_file(call, &parent.judged, name);
    result = is_saved ? save_remove(call, &parent.judged, name)
                      : gate_remove(call, &parent.judged, name, is_dir);
    if (result < 0)
        return result;
    connection_lock(call->connection);
    node_unname(call->connection, parent.node, name);
    node_note_unlinked(gone.node);
    connection_unlock(call->connection);
    entry_changed(call, parent.node, name);
    return 0;
}

void op_unlink(fuse_req_t req, fuse_ino_t dir, const char *name)
{
    autocall struct call call = call_begin(req);
    call_finish(&call, remove_name(&call, dir, name, false));
}

void op_rmdir(fuse_req_t req, fuse_ino_t dir, const char *name)
{
    autocall struct call call = call_begin(req);
    call_finish(&call, remove_name(&call, dir, name, true));
}

static void follow_rename(struct connection *connection, struct node *node, struct node *dir,
                          const char *name)
{
    node_name(connection, node, dir, name);
    node->is_borrowed = false; /* a draft copies a file to move it */
}

/* The content is copied, so neither node has a name afterwards, and the kernel looks again. */
static int rename_saved(const struct call *call, const struct parent_dir *from,
                        const char *old_name, const struct parent_dir *to, const char *new_name,
                        unsigned flags)
{
    struct connection *connection = call->connection;
    autoheld struct held_node moved = held_child(connection, from->node, old_name);
    autoheld struct held_node other = held_child(connection, to->node, new_name);
    autojudged struct judged_path made = {0};
    autoclose int fd =
        save_rename(call, &from->judged, old_name, &to->judged, new_name, flags, &made);
    if (fd < 0)
        return fd;
    if (moved.node)
        handle_follow_save(connection, moved.node, made.volume, fd);
    connection_lock(connection);
    node_unname(connection, from->node, old_name);
    node_unname(connection, to->node, new_name);
    if (moved.node && !moved.node->names)
        node_retire(connection, moved.node);
    node_note_unlinked(other.node);
    to->node->directory->has_negatives = true;
    const struct notice notice = {to->node->dev, to->node->ino, IN_MOVED_TO, new_name};
    connection_unlock(connection);
    invalidate_post(connection, &notice);
    entry_changed(call, from->node, old_name);
    entry_changed(call, to->node, new_name);
    return 0;
}

static int rename_name(const struct call *call, fuse_ino_t old_dir, const char *old_name,
                       fuse_ino_t new_dir, const char *new_name, unsigned flags)
{
    struct connection *connection = call->connection;
    autoparent struct parent_dir from = {0}, to = {0};
    int result = parent_resolve(call, old_dir, &from) ?: parent_resolve(call, new_dir, &to);
    if (result != 0)
        return result;
    if (save_is_file(call, &from.judged, old_name) || save_is_file(call, &to.judged, new_name))
        return rename_saved(call, &from, old_name, &to, new_name, flags);
    autoheld struct held_node moved = held_child(connection, from.node, old_name);
    autoheld struct held_node other = held_child(connection, to.node, new_name);
    autokept struct handle *held_open = NULL;
    int moves_dir = kept_hold_file(call, other.node, &held_open)
                        ?: gate_rename(call, &from.judged, old_name, &to.judged, new_name, flags);
    if (moves_dir < 0)
        return moves_dir;
    connection_lock(connection);
    node_unname(connection, from.node, old_name);
    node_unname(connection, to.node, new_name);
    if (moved.node)
        follow_rename(connection, moved.node, to.node, new_name);
    if (other.node && (flags & RENAME_EXCHANGE))
        follow_rename(connection, other.node, from.node, old_name);
    else
        node_note_unlinked(other.node);
    /* The verdicts that are kept for the directories below it are outdated. */
    connection->generation += (uint32_t)moves_dir;
    connection_unlock(connection);
    entry_changed(call, from.node, old_name);
    entry_changed(call, to.node, new_name);
    return 0;
}

void op_rename(fuse_req_t req, fuse_ino_t old_dir, const char *old_name, fuse_ino_t new_dir,
               const char *new_name, unsigned flags)
{
    autocall struct call call = call_begin_alone(req);
    call_finish(&call, rename_name(&call, old_dir, old_name, new_dir, new_name, flags));
}
