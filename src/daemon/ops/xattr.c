/* Extended attributes. A session can set only those that carry no privilege. */
#include <fcntl.h>
#include <linux/limits.h>
#include <string.h>
#include <sys/xattr.h>

#include "base/file.h"
#include "base/text.h"
#include "daemon/cache/notify.h"
#include "daemon/gate/change.h"
#include "daemon/ops/operations.h"

static bool is_visible(const struct volume *volume, const char *name)
{
    if (text_starts_with(name, "trusted.") || strcmp(name, "security.capability") == 0)
        return false;
    return !gate_reserves_xattr(volume, name);
}

static int reply_bytes(const struct call *call, const char *bytes, size_t length, size_t size)
{
    if (size == 0)
        fuse_reply_xattr(call->req, length);
    else if (length <= size)
        fuse_reply_buf(call->req, bytes, length);
    return size && length > size ? -ERANGE : 0;
}

/* `ls -l` asks every file for its label and ACL, so one that is denied just has no attributes. */
static int open_readable(const struct call *call, fuse_ino_t id, struct node_file *target)
{
    struct node *node = node_of(call->connection, id);
    int result = resolve_open(call, node, NEED_STAT, NULL, O_PATH, target);
    if (result == 0 && gate_check(call, &target->judged, call->need, NULL) < 0)
        close_fd(&target->fd);
    HOLD_CONNECTION(call->connection);
    return result == -ESTALE && node->is_unlinked ? 0 : result;
}

static int get_attribute(const struct call *call, fuse_ino_t id, const char *name, size_t size)
{
    if (!is_visible(node_of(call->connection, id)->volume, name))
        return -ENODATA;
    autonodefile struct node_file target = NODE_FILE_INITIALIZER;
    int result = open_readable(call, id, &target);
    if (result < 0 || target.fd < 0)
        return result < 0 ? result : -ENODATA;
    autofree char *value = malloc(size + 1);
    if (!value)
        return -ENOMEM;
    ssize_t length = getxattr(file_fd_path(target.fd).text, name, value, size);
    if (length < 0)
        return -errno;
    if (!S_ISDIR(target.file.st.st_mode))
        entry_record_reading(call, node_of(call->connection, id), &target.judged, READING_CONTENT);
    return reply_bytes(call, value, (size_t)length, size);
}

void op_getxattr(fuse_req_t req, fuse_ino_t id, const char *name, size_t size)
{
    /* The kernel asks this before each first write and each chown. */
    if (strcmp(name, "security.capability") == 0) {
        fuse_reply_err(req, ENODATA);
        return;
    }
    autocall struct call call = call_begin(req);
    call_fail(&call, get_attribute(&call, id, name, size));
}

static int list_attributes(const struct call *call, fuse_ino_t id, size_t size)
{
    autonodefile struct node_file target = NODE_FILE_INITIALIZER;
    autofree char *names = malloc(XATTR_LIST_MAX);
    int result = names ? open_readable(call, id, &target) : -ENOMEM;
    if (result < 0)
        return result;
    ssize_t length =
        target.fd < 0 ? 0 : listxattr(file_fd_path(target.fd).text, names, XATTR_LIST_MAX);
    if (length < 0)
        return -errno;
    size_t kept = 0;
    for (size_t at = 0, step; at < (size_t)length; at += step) {
        step = strlen(names + at) + 1;
        if (!is_visible(target.judged.volume, names + at))
            continue;
        memmove(names + kept, names + at, step);
        kept += step;
    }
    return reply_bytes(call, names, kept, size);
}

void op_listxattr(fuse_req_t req, fuse_ino_t id, size_t size)
{
    autocall struct call call = call_begin(req);
    call_fail(&call, list_attributes(&call, id, size));
}

/* Quotas do not count attributes, so under one a file gets as much room for them as on ext4. */
static int check_room(const struct call *call, const struct node_file *target, const char *name,
                      size_t size)
{
    enum {
        ROOM = 4096,
        OVERHEAD = 16
    };
    const struct fd_path path = file_fd_path(target->fd);
    char names[ROOM];
    ssize_t length = listxattr(path.text, names, sizeof names);
    size_t used = length < 0 && errno == ERANGE ? ROOM : OVERHEAD + strlen(name) + size;
    for (ssize_t at = 0; at < length; at += (ssize_t)strlen(names + at) + 1) {
        ssize_t each = getxattr(path.text, names + at, NULL, 0);
        if (each >= 0 && strcmp(names + at, name) != 0)
            used += OVERHEAD + strlen(names + at) + (size_t)each;
    }
    if (used < ROOM)
        return 0;
    return gate_refuse(call, &target->judged, ENOSPC, "setxattr",
                       "over quota: a file's extended attributes are limited to 4096 bytes");
}

/* With a NULL `value` it removes the attribute. */
static int set_attribute(const struct call *call, fuse_ino_t id, const char *name,
                         const char *value, size_t size, int flags)
{
    struct node *node = node_of(call->connection, id);
    autonodefile struct node_file target = NODE_FILE_INITIALIZER;
    int result = resolve_open(call, node, call->need, "setxattr", O_PATH, &target);
    if (result < 0 || target.fd < 0)
        return result < 0 ? result : -EPERM;
    bool is_acl = text_starts_with(name, "system.posix_acl_");
    /* Overlays take orders from attributes under user.overlay and user.fuseoverlayfs. */
    bool is_plain = text_starts_with(name, "user.") && !text_starts_with(name, "user.overlay.") &&
                    !text_starts_with(name, "user.fuseoverlayfs.");
    if (!(is_acl || is_plain) || !is_visible(target.judged.volume, name))
        return gate_refuse(call, &target.judged, EPERM, "setxattr",
                           "not allowed: a session can set only ACLs and plain user attributes");
    if (is_acl &&
        (result = change_check_mode(call, &target.judged, target.file.st.st_mode, "setxattr")) < 0)
        return result;
    autocharge struct charge charge = charge_begin(target.judged.volume);
    if (value && charge.count && (result = check_room(call, &target, name, size)) < 0)
        return result;
    const struct fd_path path = file_fd_path(target.fd);
    if ((value ? setxattr(path.text, name, value, size, flags) : removexattr(path.text, name)) < 0)
        return -errno;
    gate_record(call, &target.judged, AUDIT_CHANGE, "setxattr", NULL);
    /* An ACL changes the mode. */
    if (is_acl)
        notify_attributes(call->connection->fd, id);
    if (is_acl && node->is_dir)
        entry_permissions_changed(call, node);
    return 0;
}

void op_setxattr(fuse_req_t req, fuse_ino_t id, const char *name, const char *value, size_t size,
                 int flags)
{
    autocall struct call call = call_begin(req);
    call_finish(&call, set_attribute(&call, id, name, value ? value : "", size, flags));
}

void op_removexattr(fuse_req_t req, fuse_ino_t id, const char *name)
{
    autocall struct call call = call_begin(req);
    call_finish(&call, set_attribute(&call, id, name, NULL, 0, 0));
}
