#include "daemon/cache/invalidate.h"

#include <string.h>

#include "daemon/cache/notify.h"
#include "daemon/kernel/connection.h"

enum {
    NOTICE_BYTES_MAX = 4 << 20 /* past this, a sweep is cheaper */
};

/* Until it is stopped, the list of connections holds a reference, so one can be taken here. */
static bool start(struct connection *connection)
{
    struct invalidation_queue *queue = &connection->invalidations;
    if (queue->is_stopped || queue->is_running)
        return !queue->is_stopped;
    queue->is_running = thread_start("invalidate", queue->run, connection_ref(connection)) == 0;
    if (!queue->is_running)
        connection->references--;
    return queue->is_running;
}

static void signal_work(struct connection *connection)
{
    struct invalidation_queue *queue = &connection->invalidations;
    if (queue->wanted++ == queue->finished)
        pthread_cond_signal(&queue->posted);
    start(connection);
}

void invalidate_post(struct connection *connection, const struct notice *notice)
{
    struct invalidation_work *work = &connection->invalidations.work;
    HOLD(&connection->invalidations.lock);
    if (connection->invalidations.is_stopped)
        return;
    struct queued_notice *last =
        work->notices.length ? (struct queued_notice *)(work->notices.data + work->last_notice)
                             : NULL;
    if (last && last->dev == notice->dev && last->ino == notice->ino &&
        strcmp(last->name, notice->name) == 0) {
        last->mask |= notice->mask;
        return;
    }
    size_t length = strlen(notice->name) + 1, size = (sizeof *last + length + 7) & ~(size_t)7;
    last = work->notices.length < NOTICE_BYTES_MAX
               ? (struct queued_notice *)buffer_reserve(&work->notices, size)
               : NULL;
    if (last) {
        *last = (struct queued_notice){notice->dev, notice->ino, notice->mask, (uint32_t)size};
        memcpy(last->name, notice->name, length);
        work->last_notice = work->notices.length;
        work->notices.length += size;
    } else {
        work->sweep |= SWEEP_CHECK | SWEEP_CONTENT;
    }
    signal_work(connection);
}

void invalidate_sweep(struct connection *connection, unsigned sweep)
{
    HOLD(&connection->invalidations.lock);
    if (connection->invalidations.is_stopped)
        return;
    connection->invalidations.work.sweep |= sweep;
    signal_work(connection);
}

void invalidate_session(const struct session *session, unsigned sweep)
{
    autoconnections struct connections list = connection_list(session);
    for (size_t i = 0; i < list.count; i++)
        invalidate_sweep(list.items[i], sweep);
}

void invalidate_paths(const struct session *session, const struct buffer *paths)
{
    autoconnections struct connections list = connection_list(session);
    for (size_t i = 0; i < list.count && paths->length; i++) {
        struct invalidation_queue *queue = &list.items[i]->invalidations;
        HOLD(&queue->lock);
        if (queue->is_stopped)
            continue;
        buffer_append(&queue->work.paths, paths->data, paths->length);
        queue->work.sweep |= queue->work.paths.failed ? SWEEP_ALL : 0;
        signal_work(list.items[i]);
    }
}

bool invalidate_content(struct connection *connection, uint64_t node, struct fuse_req *request)
{
    struct invalidation_work *work = &connection->invalidations.work;
    HOLD(&connection->invalidations.lock);
    if (!start(connection))
        return false;
    notify_put_content(&work->messages, node);
    if (request)
        buffer_append(&work->requests, &request, sizeof(struct fuse_req *));
    signal_work(connection);
    return !work->requests.failed;
}

uint64_t invalidate_posted(struct connection *connection)
{
    HOLD(&connection->invalidations.lock);
    return connection->invalidations.wanted;
}

bool invalidate_wait(struct connection *connection, uint64_t posted, int64_t deadline)
{
    struct invalidation_queue *queue = &connection->invalidations;
    HOLD(&queue->lock);
    while (queue->finished < posted && !queue->is_stopped) {
        /* If no thread can be had now, the next call tries again. */
        start(connection);
        if (!lock_wait_until(&queue->progressed, &queue->lock, deadline))
            return false;
    }
    return true;
}

void invalidate_free(struct invalidation_work *work)
{
    buffer_free(&work->notices);
    buffer_free(&work->messages);
    buffer_free(&work->requests);
    buffer_free(&work->paths);
}
