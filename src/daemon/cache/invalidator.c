#include "daemon/cache/invalidator.h"

#include "base/clock.h"
#include "daemon/admin/stalled.h"
#include "daemon/cache/notifier.h"
#include "daemon/cache/notify.h"
#include "daemon/cache/revalidate.h"

enum {
    LINGER_MS = 1000,
    STOP_MS = 5000,
    STOP_CHECK_MS = 250,
    REPETITIONS = 3,
    FIRST_REPETITION_MS = 40,
};

/*
 * A reply that was on its way when its notification arrived is cached all the same. So each
 * notification is repeated a few times, ever later.
 */
struct repetition {
    struct buffer messages;
    int64_t due;
};

struct invalidator {
    struct connection *connection;
    int line;
    struct repetition repetitions[REPETITIONS];
};

/* The directory's node may have been freed by now, so its address is only compared. */
static bool leads_to_node(void *connection, uint64_t dir, const char *name)
{
    autoheld struct held_node child = held_child(connection, node_of(connection, dir), name);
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
static void deliver(struct invalidator *invalidator, const struct buffer *messages)
{
    if (!invalidator->connection->has_ended)
        notifier_deliver(&invalidator->line, invalidator->connection->fd, messages);
}

static void repeat_later(struct invalidator *invalidator, int round, const struct buffer *messages)
{
    if (round == REPETITIONS || messages->length == 0)
        return;
    struct repetition *repetition = &invalidator->repetitions[round];
    if (repetition->messages.length == 0)
        repetition->due = clock_monotonic_ms() + (FIRST_REPETITION_MS << 2 * round);
    buffer_append(&repetition->messages, messages->data, messages->length);
}

/* Returns when the next is due, or 0. */
static int64_t send_repetitions(struct invalidator *invalidator)
{
    int64_t next = 0;
    for (int round = 0; round < REPETITIONS; round++) {
        struct repetition *repetition = &invalidator->repetitions[round];
        if (repetition->messages.length && repetition->due <= clock_monotonic_ms()) {
            autobuffer struct buffer messages = {0};
            put_names(&messages, invalidator->connection, &repetition->messages);
            deliver(invalidator, &messages);
            repeat_later(invalidator, round + 1, &repetition->messages);
            buffer_free(&repetition->messages);
        }
        if (repetition->messages.length && (!next || repetition->due < next))
            next = repetition->due;
    }
    return next;
}

static void do_work(struct invalidator *invalidator, struct invalidation_work *work)
{
    struct connection *connection = invalidator->connection;
    /* These revoke cached content, which must not wait for a look at a source that may stall. */
    bool failed = work->messages.failed;
    deliver(invalidator, &work->messages);
    buffer_free(&work->messages);

    struct revalidation revalidation = {.connection = connection};
    for (size_t at = 0; at < work->notices.length && !connection->ending;) {
        const struct queued_notice *queued =
            (const struct queued_notice *)(work->notices.data + at);
        at += queued->size;
        revalidate_notice(&revalidation,
                          &(struct notice){queued->dev, queued->ino, queued->mask, queued->name});
    }
    if (work->sweep)
        revalidate_all(&revalidation, work->sweep);
    if (work->paths.length)
        revalidate_paths(&revalidation, &work->paths);
    revalidate_finish(&revalidation);
    put_names(&work->messages, connection, &revalidation.names);
    buffer_append(&work->messages, revalidation.contents.data, revalidation.contents.length);
    deliver(invalidator, &work->messages);
    if (!(work->sweep & SWEEP_EXPIRE))
        repeat_later(invalidator, 0, &revalidation.names);
    failed |= revalidation.failed || revalidation.names.failed || revalidation.contents.failed ||
              work->messages.failed;
    for (size_t i = 0; i < work->requests.length / sizeof(fuse_req_t); i++)
        fuse_reply_err(((fuse_req_t *)work->requests.data)[i], failed ? ENOLCK : 0);
    buffer_free(&revalidation.names);
    buffer_free(&revalidation.contents);
    if (failed) {
        thread_sleep_us(100000);
        invalidate_sweep(connection, SWEEP_CHECK | SWEEP_CONTENT | SWEEP_EXPIRE);
    }
}

void *invalidator_run(void *argument)
{
    struct invalidator invalidator = {argument, -1};
    struct invalidation_queue *queue = &invalidator.connection->invalidations;
    pthread_mutex_lock(&queue->lock);
    for (int64_t repetition_due = 0; queue->finished != queue->wanted || !queue->is_stopped;) {
        int64_t until = repetition_due ? repetition_due : clock_monotonic_ms() + LINGER_MS;
        if (queue->finished == queue->wanted)
            lock_wait_until(&queue->posted, &queue->lock, until);
        if (queue->finished == queue->wanted && !repetition_due)
            break;
        struct invalidation_work work = queue->work;
        uint64_t wanted = queue->wanted;
        queue->work = (struct invalidation_work){0};
        pthread_mutex_unlock(&queue->lock);
        do_work(&invalidator, &work);
        invalidate_free(&work);
        repetition_due = send_repetitions(&invalidator);
        pthread_mutex_lock(&queue->lock);
        queue->finished = wanted;
        pthread_cond_broadcast(&queue->progressed);
    }
    close_fd(&invalidator.line);
    queue->is_running = false;
    pthread_cond_broadcast(&queue->progressed);
    pthread_mutex_unlock(&queue->lock);
    for (int round = 0; round < REPETITIONS; round++)
        buffer_free(&invalidator.repetitions[round].messages);
    connection_unref(invalidator.connection);
    return NULL;
}

/* Returns whether the thread has ended by `deadline`. */
static bool stop_by(struct invalidation_queue *queue, int64_t deadline)
{
    HOLD(&queue->lock);
    queue->is_stopped = true;
    pthread_cond_signal(&queue->posted);
    pthread_cond_broadcast(&queue->progressed);
    while (queue->is_running && lock_wait_until(&queue->progressed, &queue->lock, deadline))
        continue;
    return !queue->is_running;
}

void invalidator_stop(struct connection *connection)
{
    int64_t now = clock_monotonic_ms();
    if (!stop_by(&connection->invalidations, now + STOP_CHECK_MS) &&
        stalled_check(connection->session, STALLED_ALL, NULL) == 0)
        stop_by(&connection->invalidations, now + STOP_MS);
}
