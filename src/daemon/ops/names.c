/* Looking names up, making them and removing them. */
#include <fcntl.h>

#include "daemon/gate/change.h"
#include "daemon/ops/control_dir.h"
#include "daemon/ops/operations.h"

static int look_up(struct call *call, fuse_ino_t dir, const char *name)
{
    autoparent struct parent_dir parent = {0};
    int result = parent_resolve(call, dir, &parent);
    if (result < 0)
        return result;
    if (parent.judged.is_control && control_look_up(call, &parent, name))
        return 0;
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

void op_forget_multi(fuse_req_t req, size_t count, struct fuse_forget_data *items)
{
    struct connection *connection = fuse_req_userdata(req);
    HOLD(&connection->lock);
    for (size_t i = 0; i < count; i++)
        node_forget(connection, node_of(connection, items[i].ino), items[i].nlookup);
    fuse_reply_none(req);
}

void op_forget(fuse_req_t req, fuse_ino_t id, uint64_t lookups)
{
    op_forget_multi(req, 1, &(struct fuse_forget_data){id, lookups});
}

static int announce(const struct call *call, const struct parent_dir *parent, const char *name)
{
    entry_changed(call, parent->node, name);
    struct fuse_entry_param entry;
    int result = entry_look_up(call, parent, name, true, &entry);
    if (result == 0)
        fuse_reply_entry(call->req, &entry);
    return result;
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

static int make(const struct call *call, fuse_ino_t dir, const char *name, mode_t mode,
                const char *target)
{
    autoparent struct parent_dir parent = {0};
    autojudged struct judged_path judged = {0};
    struct source *source = NULL;
    int result = parent_resolve(call, dir, &parent);
    if (result == 0)
        result = change_new_name(call, &parent, name, mode, "create", &judged, &source);
    if (result < 0 || !source || (result = change_check_mode(call, &judged, mode, "create")) < 0)
        return error_value(result);
    autonames pthread_rwlock_t *names = change_lock_names(judged.volume, false);
    autocharge struct charge charge = charge_begin(judged.volume);
    const struct quota_change change = {.names = 1, .is_dir = S_ISDIR(mode)};
    result = change_check_charge(call, &judged, &charge, &change, "create");
    if (result < 0 || (result = make_in_source(source, judged.path, mode, target)) < 0)
        return result;
    charge_apply(&charge, &change);
    change_give_to_caller(call, &parent, &judged);
    charge_end(&charge);
    change_unlock_names(&names);
    gate_record(call, &judged, AUDIT_CHANGE, "create", NULL);
    return announce(call, &parent, name);
}

void op_mknod(fuse_req_t req, fuse_ino_t dir, const char *name, mode_t mode, dev_t device)
{
    (void)device;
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

static int add_link(const struct call *call, const struct node_file *old,
                    const struct judged_path *judged, struct source *source)
{
    autonames pthread_rwlock_t *names = change_lock_names(judged->volume, false);
    autocharge struct charge charge = charge_begin(judged->volume);
    struct stat real = {0};
    if (charge.count && fstat(old->fd, &real) < 0)
        return -errno;
    const struct quota_change change = {.file = &real, .names = 1};
    int result = change_check_charge(call, judged, &charge, &change, "link");
    if (result == 0 && (result = source->ops->link(source, old->fd, judged->path)) == 0)
        charge_apply(&charge, &change);
    return result;
}

static int link_node(const struct call *call, fuse_ino_t id, fuse_ino_t dir, const char *name)
{
    struct node *node = node_of(call->connection, id);
    autoparent struct parent_dir parent = {0};
    autojudged struct judged_path judged = {0};
    autonodefile struct node_file old = NODE_FILE_INITIALIZER;
    struct source *source = NULL;
    int result = resolve_open(call, node, NEED_WRITE, "link", O_PATH, &old);
    if (result < 0 || (result = parent_resolve(call, dir, &parent)) < 0)
        return result;
    mode_t mode = old.file.st.st_mode;
    if ((result = change_new_name(call, &parent, name, mode, "link", &judged, &source)) < 0)
        return result;
    if (judged.volume != old.judged.volume || old.judged.is_top)
        return -EXDEV;
    /* A second name would keep a privileged program alive after its owner has replaced it. */
    result = change_check_mode(call, &judged, mode, "link");
    if (result < 0 || (result = add_link(call, &old, &judged, source)) < 0)
        return result;
    gate_record(call, &old.judged, AUDIT_CHANGE, "link", &judged);
    return announce(call, &parent, name);
}

void op_link(fuse_req_t req, fuse_ino_t id, fuse_ino_t dir, const char *name)
{
    autocall struct call call = call_begin(req);
    call_fail(&call, link_node(&call, id, dir, name));
}

static int stop_at_first(void *context, const char *name, unsigned char type, ino_t ino)
{
    (void)context, (void)name, (void)type, (void)ino;
    return 1;
}

/* git tries rmdir on each directory above what it removes, .git too. That is no attempt to report.
 */
static bool has_entries(struct source *source, const char *path)
{
    struct source_dir *dir;
    if (source->ops->dir_open(source, path, &dir) < 0)
        return false;
    bool has_any = dir->ops->dir_list(dir, stop_at_first, NULL) == 1;
    dir->ops->dir_close(dir);
    return has_any;
}

static int remove_name(const struct call *call, fuse_ino_t dir, const char *name, bool is_dir)
{
    autoparent struct parent_dir parent = {0};
    autojudged struct judged_path judged = {0};
    struct source *source = NULL;
    int result = parent_resolve(call, dir, &parent);
    if (result == 0)
        result = gate_child(call, &parent.judged, name, &judged);
    if (result == 0)
        result = gate_judge(call, &parent.judged, name, is_dir, &judged);
    if (result == 0)
        result = spot_source(call, &judged, NEED_WRITE, "remove", &source);
    if (result == 0 && is_dir && judged.verdict.pinned && !judged.view_path &&
        has_entries(source, judged.path))
        return -ENOTEMPTY;
    if (result < 0 || !source || (result = change_check_unpinned(call, &judged, "remove")) < 0)
        return error_value(result);

    autoheld struct held_node gone = held_child(call->connection, parent.node, name);
    autocharge struct charge charge = charge_begin(judged.volume);
    struct stat real;
    const struct quota_change refund = charge_for_removal(&charge, source, judged.path, &real);
    if ((result = source->ops->remove(source, judged.path, is_dir)) < 0)
        return result;
    charge_apply(&charge, &refund);
    charge_end(&charge);
    pthread_mutex_lock(&call->connection->lock);
    node_unname(call->connection, parent.node, name);
    node_note_unlinked(gone.node);
    pthread_mutex_unlock(&call->connection->lock);
    entry_changed(call, parent.node, name);
    gate_record(call, &judged, AUDIT_CHANGE, "remove", NULL);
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
