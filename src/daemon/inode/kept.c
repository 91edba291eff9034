#include "daemon/inode/kept.h"

#include <fcntl.h>
#include <utlist.h>

#include "daemon/gate/change.h"

enum {
    KEPT_MAX = 256
};

/* All of the static functions but close_list() need the connection's lock. */

static bool cannot_be_reopened(const struct handle *handle)
{
    return handle->guard || handle->node->is_unlinked;
}

static void leave_queue(struct handle *handle)
{
    if (!handle->kept_prev)
        return;
    DL_DELETE2(handle->connection->kept, handle, kept_prev, kept_next);
    handle->connection->kept_count--;
    handle->kept_prev = NULL;
}

/* From now on it counts as in use, and no request gets it. */
static void take_to_close(struct handle *handle, struct handle **list)
{
    leave_queue(handle);
    handle->users = 1;
    handle->is_closing = true;
    LL_PREPEND2(*list, handle, kept_next);
}

static void close_list(struct handle *list)
{
    for (struct handle *next; list; list = next) {
        next = list->kept_next;
        handle_close(list);
    }
}

/* After a pin or a rewind, or in a mount of one file, the name leads to another file. */
static bool is_outdated(const struct handle *handle)
{
    bool may_be_copied = handle->is_borrowed && handle->connection->session->draft_connections > 1;
    return handle->node->names && !handle->guard &&
           (handle->volume_openings != handle->volume->openings ||
            handle->shown_ino != handle->node->ino || may_be_copied);
}

static bool is_good_for(const struct handle *handle, enum need need, bool has_created)
{
    bool writes = need == NEED_WRITE;
    if (need == NEED_STAT)
        return true;
    if (writes ? !handle->writes : !handle->reads)
        return false;
    return handle->guard || (verdict_allows(handle->level, writes ? NEED_WRITE : NEED_CONTENT) &&
                             (has_created || handle->mode == handle->node->mode));
}

struct handle *kept_find(struct connection *connection, struct node *node, enum need need,
                         bool has_created)
{
    struct handle *found = NULL, *closing = NULL;
    connection_lock(connection);
    struct handle *each = !node->is_dir && node->opened ? node->opened->handles : NULL;
    for (; each; each = each->sibling_next) {
        if (is_outdated(each) && each->users == 0)
            take_to_close(each, &closing);
        else if (!is_outdated(each) && !each->is_closing && is_good_for(each, need, has_created))
            found = each;
    }
    if (found) {
        leave_queue(found);
        found->users++;
    }
    connection_unlock(connection);
    close_list(closing);
    return found;
}

/* A file without a name would otherwise get a further handle with each change of its mode. */
static bool has_equal(const struct handle *handle)
{
    for (const struct handle *each = handle->opened->handles; each; each = each->sibling_next)
        if (each != handle && !each->is_closing && each->reads == handle->reads &&
            each->writes == handle->writes && each->guard == handle->guard)
            return true;
    return false;
}

void kept_return(struct handle **used)
{
    struct handle *handle = steal_pointer(used), *closing = NULL;
    if (!handle)
        return;
    struct connection *connection = connection_lock(handle->connection);
    if (--handle->users == 0 && handle->node->lookups == 0) {
        take_to_close(handle, &closing);
    } else if (handle->users == 0) {
        DL_APPEND2(connection->kept, handle, kept_prev, kept_next);
        connection->kept_count++;
    }
    if (connection->kept_count > KEPT_MAX) {
        struct handle *oldest = connection->kept;
        leave_queue(oldest);
        if (!cannot_be_reopened(oldest) || has_equal(oldest))
            take_to_close(oldest, &closing);
    }
    connection_unlock(connection);
    close_list(closing);
}

static bool is_regular(struct connection *connection, const struct node *node)
{
    HOLD_CONNECTION(connection);
    return S_ISREG(node->mode);
}

int kept_hold_file(const struct call *call, struct node *node, struct handle **handle)
{
    struct connection *connection = call->connection;
    if (!connection->is_cached || !node || !is_regular(connection, node) ||
        (*handle = kept_find(connection, node, NEED_STAT, false)))
        return 0;
    autonodefile struct node_file target = NODE_FILE_INITIALIZER;
    struct fuse_file_info info = {.flags = O_PATH};
    int result = resolve_open(call, node, NEED_STAT, NULL, O_PATH, &target);
    /* What else is wrong with the name, its removal will tell. */
    if (result < 0 || target.fd < 0)
        return result == -ENOMEM || result == -EMFILE || result == -ENFILE ? result : 0;
    result = change_check_descriptors(call, &target.judged)
                 ?: handle_open(call, node, &target, false, &info);
    *handle = result == 0 ? handle_of(&info) : NULL;
    return result;
}

void kept_close_forgotten(struct connection *connection, struct node *node)
{
    struct handle *closing = NULL;
    connection_lock(connection);
    struct handle *handle =
        node->lookups == 0 && !node->is_dir && node->opened ? node->opened->handles : NULL;
    for (; handle; handle = handle->sibling_next)
        if (handle->users == 0)
            take_to_close(handle, &closing);
    node_release(connection, node);
    connection_unlock(connection);
    close_list(closing);
}

void kept_close_all(const struct session *session)
{
    autoconnections struct connections list = connection_list(session);
    for (size_t i = 0; i < list.count; i++) {
        struct handle *closing = NULL;
        struct connection *connection = connection_lock(list.items[i]);
        struct handle *handle = connection->is_cached ? connection->handles : NULL;
        for (; handle; handle = handle->next)
            if (handle->users == 0 && (!handle->node->is_unlinked || handle->guard))
                take_to_close(handle, &closing);
        connection_unlock(connection);
        close_list(closing);
    }
}
