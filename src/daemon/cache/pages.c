#include "daemon/cache/pages.h"

#include "base/clock.h"
#include "daemon/cache/notify.h"

enum {
    /* An earlier notification may need a lock that the waiting request holds. */
    DROP_MS = 1000
};

void pages_note_read(struct connection *connection, struct node *node)
{
    if (!connection->is_cached)
        return;
    HOLD_CONNECTION(connection);
    node->cached = node->cached ?: node->told;
}

void pages_note_change(struct connection *connection, struct node *node, bool adds_pages)
{
    if (!connection->is_cached)
        return;
    HOLD_CONNECTION(connection);
    if (adds_pages && !node->cached)
        node->cached = node->told;
    /* Otherwise the next stamp may stand for another connection's change too. */
    node->has_own_change = connection->session->draft_connections <= 1;
}

void pages_note_failed_write(struct connection *connection, struct node *node)
{
    if (!connection->is_cached)
        return;
    connection_lock(connection);
    node->has_stale_pages = true;
    connection_unlock(connection);
    notify_attributes(connection->fd, node_id(connection, node));
    invalidate_content(connection, node_id(connection, node), NULL);
}

bool pages_are_current(const struct connection *connection, struct node *node,
                       const struct stat *st)
{
    if (!connection->is_cached || !S_ISREG(st->st_mode))
        return true;
    if (node->cached && node->has_own_change && connection->session->draft_connections <= 1)
        node->cached = node_stamp(st);
    node->is_resized = !node->has_own_change && node->told_size != (uint32_t)st->st_size;
    node->told_size = (uint32_t)st->st_size;
    node->has_own_change = false;
    /* Only a read that comes here can be refused for the file's mode. */
    bool loses_readers = node->mode & ~st->st_mode & (S_IRUSR | S_IRGRP | S_IROTH);
    node->has_stale_pages |= node->cached && (node->cached != node_stamp(st) || loses_readers);
    return !node->has_stale_pages;
}

void pages_drop_if_stale(struct connection *connection, struct node *node)
{
    if (!connection->is_cached)
        return;
    connection_lock(connection);
    /*
     * A notification makes the kernel ignore the size in the answer that is under way. A new size
     * makes it drop the pages by itself, so the notification can wait for the next request.
     */
    bool is_stale = node->has_stale_pages && !node->is_resized;
    uint32_t cached = node->cached;
    /* A read from now on sets it again, whether or not its pages are dropped with the others. */
    if (is_stale)
        node->cached = 0;
    connection_unlock(connection);
    if (!is_stale)
        return;
    bool is_dropped =
        invalidate_content(connection, node_id(connection, node), NULL) &&
        invalidate_wait(connection, invalidate_posted(connection), clock_monotonic_ms() + DROP_MS);
    HOLD_CONNECTION(connection);
    node->has_stale_pages = !is_dropped;
    if (!is_dropped && !node->cached)
        node->cached = cached;
}
