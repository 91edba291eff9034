#include "daemon/cache/invalidate.h"

#include <string.h>

#include "base/clock.h"
#include "daemon/admin/stalled.h"
#include "daemon/cache/notifier.h"
#include "daemon/cache/notify.h"
#include "daemon/cache/revalidate.h"

enum {
    NOTICE_BYTES_MAX = 4 << 20, /* past this, a sweep is cheaper */
    LINGER_MS = 1000,
    STOP_MS = 5000,
    STOP_CHECK_MS = 250,
    ECHOES = 3,
    FIRST_ECHO_MS = 40,
};

/* A notice in the queue. Its name follows, padded. */
struct queued {
    dev_t dev;
    ino_t ino;
    uint32_t mask, size;
    char name[];
};

/*
 * A reply that was on its way when its notification arrived is cached all the same. So each
 * notification is repeated a few times, ever later.
 */
struct echo {
    struct buffer messages;
    int64_t due;
};

struct refresher {
    struct connection *connection;
    int line;
    struct echo echoes[ECHOES];
};

static void free_work(struct refresh_work *work)
{
    buffer_free(&work->notices);
    buffer_free(&work->messages);
    buffer_free(&work->requests);
}

/* The directory's node may have been freed by now, so its address is only compared. */
static bool leads_to_node(void *connection, uint64_t dir, const char *name)
{
    autoheld struct held child = held_child(connection, node_of(connection, dir), name);
    return child.node != NULL;
}

/*
 * A kernel that cannot expire an entry removes it, which harms the processes and mounts that are in
 * it. There, a name that leads to a node at this moment is left alone. That grants nothing: the
 * node's attributes are dropped, and each request about it is judged.
 */
static void put_names(struct buffer *out, struct connection *connection, const struct buffer *names)
{
    if (connection->expires_entries)
        buffer_append(out, names->data, names->length);
    else
        notify_filter(out, names, leads_to_node, connection);
}

/* A notification can wait for a request, and nobody reads those of a connection that has ended. */
static void deliver(struct refresher *refresher, const struct buffer *messages)
{
    if (!refresher->connection->has_ended)
        courier_deliver(&refresher->line, refresher->connection->fd, messages);
}

static void repeat_later(struct refresher *refresher, int round, const struct buffer *messages)
{
    if (round == ECHOES || messages->length == 0)
        return;
    struct echo *echo = &refresher->echoes[round];
    if (echo->messages.length == 0)
        echo->due = clock_monotonic_ms() + (FIRST_ECHO_MS << 2 * round);
    buffer_append(&echo->messages, messages->data, messages->length);
}

/* Returns when the next is due, or 0. */
static int64_t send_echoes(struct refresher *refresher)
{
    int64_t next = 0;
    for (int round = 0; round < ECHOES; round++) {
        struct echo *echo = &refresher->echoes[round];
        if (echo->messages.length && echo->due <= clock_monotonic_ms()) {
            autobuffer struct buffer messages = {0};
            put_names(&messages, refresher->connection, &echo->messages);
            deliver(refresher, &messages);
            repeat_later(refresher, round + 1, &echo->messages);
            buffer_free(&echo->messages);
        }
        if (echo->messages.length && (!next || echo->due < next))
            next = echo->due;
    }
    return next;
}

static void do_work(struct refresher *refresher, struct refresh_work *work)
{
    struct connection *connection = refresher->connection;
    /* These revoke cached content, which must not wait for a look at a source that may stall. */
    bool failed = work->messages.failed;
    deliver(refresher, &work->messages);
    buffer_free(&work->messages);

    struct recheck recheck = {.connection = connection};
    for (size_t at = 0; at < work->notices.length && !connection->ending;) {
        const struct queued *queued = (const struct queued *)(work->notices.data + at);
        at += queued->size;
        recheck_notice(&recheck,
                       &(struct notice){queued->dev, queued->ino, queued->mask, queued->name});
    }
    if (work->sweep)
        recheck_all(&recheck, work->sweep);
    recheck_finish(&recheck);
    put_names(&work->messages, connection, &recheck.names);
    buffer_append(&work->messages, recheck.contents.data, recheck.contents.length);
    deliver(refresher, &work->messages);
    if (!(work->sweep & SWEEP_EXPIRE))
        repeat_later(refresher, 0, &recheck.names);
    failed |=
        recheck.failed || recheck.names.failed || recheck.contents.failed || work->messages.failed;
    for (size_t i = 0; i < work->requests.length / sizeof(fuse_req_t); i++)
        fuse_reply_err(((fuse_req_t *)work->requests.data)[i], failed ? ENOLCK : 0);
    buffer_free(&recheck.names);
    buffer_free(&recheck.contents);
    if (failed) {
        thread_sleep_us(100000);
        refresh_sweep(connection, SWEEP_CHECK | SWEEP_CONTENT | SWEEP_EXPIRE);
    }
}

static void *refresh(void *argument)
{
    struct refresher refresher = {argument, -1};
    struct refresh_queue *queue = &refresher.connection->refresh;
    pthread_mutex_lock(&queue->lock);
    for (int64_t echo_due = 0; queue->finished != queue->wanted || !queue->is_stopped;) {
        int64_t until = echo_due ? echo_due : clock_monotonic_ms() + LINGER_MS;
        if (queue->finished == queue->wanted)
            thread_wait_until(&queue->posted, &queue->lock, until);
        if (queue->finished == queue->wanted && !echo_due)
            break;
        struct refresh_work work = queue->work;
        uint64_t wanted = queue->wanted;
        queue->work = (struct refresh_work){0};
        pthread_mutex_unlock(&queue->lock);
        do_work(&refresher, &work);
        free_work(&work);
        echo_due = send_echoes(&refresher);
        pthread_mutex_lock(&queue->lock);
        queue->finished = wanted;
        pthread_cond_broadcast(&queue->progressed);
    }
    close_fd(&refresher.line);
    queue->is_running = false;
    pthread_cond_broadcast(&queue->progressed);
    pthread_mutex_unlock(&queue->lock);
    for (int round = 0; round < ECHOES; round++)
        buffer_free(&refresher.echoes[round].messages);
    connection_unref(refresher.connection);
    return NULL;
}

/* Until it is stopped, the list of connections holds a reference, so one can be taken here. */
static bool start(struct connection *connection)
{
    struct refresh_queue *queue = &connection->refresh;
    if (queue->is_stopped || queue->is_running)
        return !queue->is_stopped;
    queue->is_running = thread_start("refresh", refresh, connection_ref(connection)) == 0;
    if (!queue->is_running)
        connection->references--;
    return queue->is_running;
}

static void signal_work(struct connection *connection)
{
    struct refresh_queue *queue = &connection->refresh;
    if (queue->wanted++ == queue->finished)
        pthread_cond_signal(&queue->posted);
    start(connection);
}

void refresh_post(struct connection *connection, const struct notice *notice)
{
    struct refresh_work *work = &connection->refresh.work;
    HOLD(&connection->refresh.lock);
    if (connection->refresh.is_stopped)
        return;
    struct queued *last =
        work->notices.length ? (struct queued *)(work->notices.data + work->last_notice) : NULL;
    if (last && last->dev == notice->dev && last->ino == notice->ino &&
        strcmp(last->name, notice->name) == 0) {
        last->mask |= notice->mask;
        return;
    }
    size_t length = strlen(notice->name) + 1, size = (sizeof *last + length + 7) & ~(size_t)7;
    last = work->notices.length < NOTICE_BYTES_MAX
               ? (struct queued *)buffer_reserve(&work->notices, size)
               : NULL;
    if (last) {
        *last = (struct queued){notice->dev, notice->ino, notice->mask, (uint32_t)size};
        memcpy(last->name, notice->name, length);
        work->last_notice = work->notices.length;
        work->notices.length += size;
    } else {
        work->sweep |= SWEEP_CHECK | SWEEP_CONTENT;
    }
    signal_work(connection);
}

void refresh_sweep(struct connection *connection, unsigned sweep)
{
    HOLD(&connection->refresh.lock);
    if (connection->refresh.is_stopped)
        return;
    connection->refresh.work.sweep |= sweep;
    signal_work(connection);
}

bool refresh_drop_content(struct connection *connection, uint64_t node, struct fuse_req *request)
{
    struct refresh_work *work = &connection->refresh.work;
    HOLD(&connection->refresh.lock);
    if (!start(connection))
        return false;
    notify_put_content(&work->messages, node);
    if (request)
        buffer_append(&work->requests, &request, sizeof(struct fuse_req *));
    signal_work(connection);
    return !work->requests.failed;
}

uint64_t refresh_posted(struct connection *connection)
{
    HOLD(&connection->refresh.lock);
    return connection->refresh.wanted;
}

bool refresh_wait(struct connection *connection, uint64_t posted, int64_t deadline)
{
    struct refresh_queue *queue = &connection->refresh;
    HOLD(&queue->lock);
    while (queue->finished < posted && !queue->is_stopped) {
        /* If no thread can be had now, the next call tries again. */
        start(connection);
        if (!thread_wait_until(&queue->progressed, &queue->lock, deadline))
            return false;
    }
    return true;
}

/* Returns whether the thread has ended by `deadline`. */
static bool stop_by(struct refresh_queue *queue, int64_t deadline)
{
    HOLD(&queue->lock);
    queue->is_stopped = true;
    pthread_cond_signal(&queue->posted);
    pthread_cond_broadcast(&queue->progressed);
    while (queue->is_running && thread_wait_until(&queue->progressed, &queue->lock, deadline))
        continue;
    return !queue->is_running;
}

void refresh_stop(struct connection *connection)
{
    int64_t now = clock_monotonic_ms();
    if (!stop_by(&connection->refresh, now + STOP_CHECK_MS) &&
        stalled_check_all(connection->session, NULL) == 0)
        stop_by(&connection->refresh, now + STOP_MS);
}

void refresh_free(struct refresh_queue *queue)
{
    free_work(&queue->work);
}
