#include "daemon/inode/kept.h"

#include <fcntl.h>
#include <sys/param.h>
#include <utlist.h>

#include "daemon/gate/change.h"
#include "daemon/inode/entry.h"

enum {
    KEPT_MAX = 256,
    SPARE_PER_KEPT = 16, /* descriptors that the daemon must have left, for each that is kept */
};

/* All of the static functions but close_list() need the connection's lock. */

static bool cannot_be_reopened(const struct handle *handle)
{
    return handle->guard || handle->node->is_unlinked || handle->node->is_open_at_freeze;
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

/* After a pin, a rewind or a rename, or in a mount of one file, the name leads to another file. */
static bool is_outdated(const struct handle *handle)
{
    return handle->node->names && !handle->guard &&
           (handle->volume_openings != handle->volume->openings ||
            handle->shown_ino != handle->node->ino ||
            (handle->is_borrowed && !handle->node->is_borrowed));
}

static bool is_good_for(const struct handle *handle, enum need need, bool has_created)
{
    bool writes = need == NEED_WRITE;
    if (handle->is_closing || is_outdated(handle))
        return false;
    if (need == NEED_STAT)
        return true;
    /* The host may have changed what a name leads to, or who may read it. */
    if (writes ? !handle->writes : !handle->reads || (!handle->writes && handle->node->names))
        return false;
    return handle->guard || (verdict_allows(handle->level, writes ? NEED_WRITE : NEED_CONTENT) &&
                             (has_created || handle->mode == handle->node->mode));
}

struct handle *kept_find(struct connection *connection, struct node *node, enum need need,
                         bool has_created)
{
    HOLD_CONNECTION(connection);
    struct handle *found = NULL;
    for (struct handle *each = handle_first(node); each; each = each->sibling_next)
        if (is_good_for(each, need, has_created))
            found = each;
    if (found) {
        leave_queue(found);
        found->users++;
    }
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

static void take_superseded(struct handle *latest, struct handle **closing)
{
    for (struct handle *each = handle_first(latest->node); each != latest;
         each = each->sibling_next)
        if (each->users == 0 && (is_outdated(each) || (latest->reads && !each->writes)))
            take_to_close(each, closing);
}

void kept_return(struct handle **used)
{
    struct handle *handle = steal_pointer(used), *closing = NULL;
    if (!handle)
        return;
    long most = MIN(KEPT_MAX, session_spare_descriptors() / SPARE_PER_KEPT);
    struct connection *connection = connection_lock(handle->connection);
    take_superseded(handle, &closing);
    if (--handle->users == 0 && handle->node->lookups == 0) {
        take_to_close(handle, &closing);
    } else if (handle->users == 0) {
        DL_APPEND2(connection->kept, handle, kept_prev, kept_next);
        connection->kept_count++;
    }
    while (connection->kept && connection->kept_count > most) {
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
    if (result < 0)
        return result;
    /* Once the name is gone, nothing tells that an older handle is outdated. */
    struct handle *closing = NULL;
    connection_lock(connection);
    take_superseded(*handle = handle_of(&info), &closing);
    connection_unlock(connection);
    close_list(closing);
    return 0;
}

void kept_close_needless(struct connection *connection, struct node *node)
{
    struct handle *closing = NULL;
    connection_lock(connection);
    for (struct handle *handle = handle_first(node); handle; handle = handle->sibling_next)
        if (handle->users == 0 && (node->lookups == 0 || !cannot_be_reopened(handle)))
            take_to_close(handle, &closing);
    connection_unlock(connection);
    close_list(closing);
}

static void close_idle(struct connection *connection)
{
    struct handle *closing = NULL;
    connection_lock(connection);
    for (struct handle *handle = connection->handles; handle; handle = handle->next) {
        if (handle->users > 0)
            continue;
        if (handle->guard || !cannot_be_reopened(handle))
            take_to_close(handle, &closing);
        else
            handle_stop_writing(handle);
    }
    connection_unlock(connection);
    close_list(closing);
}

void kept_close_all(const struct session *session)
{
    autoconnections struct connections list = connection_list(session);
    for (size_t i = 0; i < list.count; i++)
        if (list.items[i]->is_cached)
            close_idle(list.items[i]);
}

static int by_number(const void *a, const void *b)
{
    return (*(const uint64_t *)a > *(const uint64_t *)b) -
           (*(const uint64_t *)a < *(const uint64_t *)b);
}

/* Sets `is_open_at_freeze`, and adds each node that has it to `open`, held. */
static void mark_open(struct connection *connection, const uint64_t *inodes, size_t count,
                      struct buffer *open)
{
    HOLD_CONNECTION(connection);
    for (struct hash_item *at = NULL; (at = hash_table_next(&connection->inodes, at));) {
        struct node *node = container_of(at, struct node, link);
        uint64_t inode = entry_shown_ino(connection->session, node->dev, node->ino);
        /* One that an earlier freeze has left without a name may show another number by now. */
        if (node->is_open_at_freeze && !node->names)
            continue;
        node->is_open_at_freeze = S_ISREG(node->mode) &&
                                  bsearch(&inode, inodes, count, sizeof inode, by_number) &&
                                  buffer_reserve(open, sizeof(struct node *));
        if (node->is_open_at_freeze)
            buffer_append(open, &(struct node *){node_hold(node)}, sizeof(struct node *));
    }
}

static int hold_open_files(struct connection *connection, const uint64_t *inodes, size_t count)
{
    autobuffer struct buffer open = {0};
    mark_open(connection, inodes, count, &open);
    close_idle(connection);
    int result = open.failed ? -ENOMEM : 0;
    for (size_t i = 0; i < open.length / sizeof(struct node *); i++) {
        autoheld struct held_node file = {connection, ((struct node **)open.data)[i]};
        autocall struct call call = call_begin_unasked(connection);
        autokept struct handle *handle = NULL;
        result = result ?: kept_hold_file(&call, file.node, &handle);
    }
    return result;
}

int kept_hold_open_files(const struct session *session, uint64_t *inodes, size_t count)
{
    qsort(inodes, count, sizeof *inodes, by_number);
    autoconnections struct connections list = connection_list(session);
    int result = list.failed ? -ENOMEM : 0;
    for (size_t i = 0; i < list.count && result == 0; i++)
        if (list.items[i]->is_cached)
            result = hold_open_files(list.items[i], inodes, count);
    return result;
}
