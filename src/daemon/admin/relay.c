#include "daemon/admin/relay.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <utlist.h>

#include "base/clock.h"
#include "daemon/kernel/patch.h"

enum {
    AUDIT_BATCH_MS = 50,
    AUDIT_BACKLOG = 256 << 10, /* records stay in their sessions' queues while more is unsent */
    QUERIES_MAX = 8192,        /* of one session */
    QUERY_BYTES_MAX = 32 << 20,
    RESTART_MS = 10000, /* how long a query waits for a sidecar to start */
    CHUNK = 256 << 10,
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int waker = -1;
static void (*wake_handle)(uint64_t handle);
static int stream_fd = -1;      /* only the relay's thread closes it */
static int next_stream_fd = -1; /* waits to take its place */
static atomic_bool is_connected;
static struct buffer output;
static size_t output_sent;
static struct sidecar_query *queries;
static uint64_t last_tag;

static void relay_wake(void)
{
    eventfd_write(waker, 1);
}

static bool relay_is_connected(void)
{
    return is_connected;
}

static void send_some(void)
{
    ssize_t sent = 0;
    if (stream_fd >= 0 && next_stream_fd < 0 && output.length > output_sent && !output.failed)
        sent = send(stream_fd, output.data + output_sent, output.length - output_sent,
                    MSG_DONTWAIT | MSG_NOSIGNAL);
    output_sent += sent > 0 ? (size_t)sent : 0;
    if (output_sent == output.length && output.capacity > CHUNK && !output.failed)
        buffer_free(&output);
    else if (output_sent >= output.length / 2)
        buffer_consume(&output, output_sent);
    else
        return;
    output_sent = 0;
}

static void send_now(void)
{
    send_some();
    if (output.length > 0 || output.failed)
        relay_wake();
}

static void finish(struct sidecar_query *query, const struct event_frame *frame)
{
    struct connection *connection = query->connection;
    query->answer(query, frame);
    connection->session->queries--;
    connection->session->query_bytes -= query->bytes;
    buffer_free(&query->unsent);
    free(query);
    connection_unref(connection);
}

static void fail_all(struct sidecar_query *list, int number)
{
    for (struct sidecar_query *next; list; list = next) {
        next = list->next;
        finish(list, &(struct event_frame){.error = number});
    }
}

static void withdraw(struct sidecar_query *query, struct sidecar_query **list)
{
    HASH_DEL(queries, query);
    LL_PREPEND(*list, query);
}

static int submit(struct sidecar_query *query, struct event_frame *frame)
{
    struct session *session = query->connection->session;
    HOLD(&lock);
    if (session->queries > QUERIES_MAX || (query->bytes && session->query_bytes > QUERY_BYTES_MAX))
        return ENOBUFS;
    if (query->connection->ending)
        return ENOTCONN;
    /* Files that were opened through an earlier stream are dead. */
    if (!is_connected && frame->type > EVENT_OPEN)
        return EIO;
    bool is_interrupted = connection_was_interrupted(query->connection, query->unique);
    frame->tag = query->tag = ++last_tag;
    if (!is_connected)
        event_stream_encode(&query->unsent, frame);
    if (!is_connected && (is_interrupted || query->unsent.failed))
        return is_interrupted ? EINTR : ENOMEM;
    HASH_ADD(hh, queries, tag, sizeof query->tag, query);
    if (!query->hh.tbl)
        return ENOMEM;
    if (!is_connected) {
        query->deadline = clock_monotonic_ms() + RESTART_MS;
        relay_wake();
        return 0;
    }
    audit_take(&session->audit, &output);
    event_stream_encode(&output, frame);
    if (is_interrupted)
        event_stream_encode(&output,
                            &(struct event_frame){EVENT_INTERRUPT, query->tag, session->id});
    send_now();
    return 0;
}

void relay_ask(struct sidecar_query *query, struct event_frame *frame)
{
    struct session *session = connection_ref(query->connection)->session;
    session->queries++;
    session->query_bytes += query->bytes = frame->data_length;
    query->unique = request_unique();
    frame->session = session->id;
    int number = submit(query, frame);
    if (number)
        finish(query, &(struct event_frame){.error = number});
}

bool relay_tell(const struct event_frame *frame)
{
    HOLD(&lock);
    if (!is_connected)
        return false;
    audit_take(NULL, &output);
    event_stream_encode(&output, frame);
    send_now();
    return true;
}

void relay_interrupt(struct connection *connection, uint64_t unique)
{
    struct sidecar_query *ended = NULL;
    pthread_mutex_lock(&lock);
    for (struct sidecar_query *each = queries, *next; each; each = next) {
        next = each->hh.next;
        if (each->connection != connection || (unique && each->unique != unique))
            continue;
        if (!unique || each->unsent.length)
            withdraw(each, &ended);
        else
            event_stream_encode(&output, &(struct event_frame){EVENT_INTERRUPT, each->tag,
                                                               connection->session->id});
    }
    send_now();
    pthread_mutex_unlock(&lock);
    fail_all(ended, unique ? EINTR : ENOTCONN);
}

static void take_frame(const struct event_frame *frame)
{
    if (frame->type == EVENT_WAKE && frame->handle)
        wake_handle(frame->handle);
    if (frame->type != EVENT_ANSWER)
        return;
    struct sidecar_query *query, *list = NULL;
    pthread_mutex_lock(&lock);
    HASH_FIND(hh, queries, &frame->tag, sizeof frame->tag, query);
    if (query)
        withdraw(query, &list);
    pthread_mutex_unlock(&lock);
    if (query)
        finish(query, frame);
}

/* False once the stream has ended. */
static bool receive(int fd, struct buffer *input)
{
    char *room = buffer_reserve(input, CHUNK);
    ssize_t got = room ? recv(fd, room, input->capacity - input->length - 1, MSG_DONTWAIT) : 0;
    if (got <= 0)
        return got < 0 && (errno == EAGAIN || errno == EINTR);
    input->length += (size_t)got;
    return event_stream_take_frames(input, take_frame) == 0;
}

/* With the lock. The queries that the old stream was to answer go to `ended`. */
static void end_stream(struct sidecar_query **ended)
{
    is_connected = false;
    buffer_free(&output);
    output_sent = 0;
    for (struct sidecar_query *each = queries, *next; each; each = next) {
        next = each->hh.next;
        if (!each->unsent.length)
            withdraw(each, ended);
    }
}

int relay_open(void)
{
    int pair[2], size = 4 << 20;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return -errno;
    for (int i = 0; i < 2; i++)
        setsockopt(pair[i], SOL_SOCKET, SO_SNDBUF, &size, sizeof size);
    struct sidecar_query *ended = NULL;
    pthread_mutex_lock(&lock);
    end_stream(&ended);
    close_fd(&next_stream_fd);
    next_stream_fd = pair[0];
    is_connected = true;
    audit_take(NULL, &output);
    for (struct sidecar_query *each = queries; each; each = each->hh.next) {
        buffer_append(&output, each->unsent.data, each->unsent.length);
        buffer_free(&each->unsent);
    }
    pthread_mutex_unlock(&lock);
    relay_wake();
    fail_all(ended, EIO);
    return pair[1];
}

struct turn {
    struct buffer input;
    bool is_broken;
    int64_t audit_due;
    struct pollfd waits[2];
    int timeout;
};

/* With the lock. True if the old stream has gone. */
static bool change_stream(struct turn *turn, struct sidecar_query **ended)
{
    bool is_broken = turn->is_broken || output.failed;
    if (!is_broken && next_stream_fd < 0)
        return false;
    if (next_stream_fd < 0)
        end_stream(ended);
    close_fd(&stream_fd);
    stream_fd = steal_fd(&next_stream_fd);
    buffer_free(&turn->input);
    turn->is_broken = false;
    return true;
}

static void plan_turn(struct turn *turn)
{
    struct sidecar_query *ended = NULL;
    int64_t now = clock_monotonic_ms();
    pthread_mutex_lock(&lock);
    bool has_changed = change_stream(turn, &ended);
    if (turn->audit_due && now >= turn->audit_due && output.length < AUDIT_BACKLOG) {
        if (is_connected)
            audit_take(NULL, &output);
        turn->audit_due = 0;
    }
    if (is_connected && audit_is_pending() && turn->audit_due <= now)
        turn->audit_due = now + AUDIT_BATCH_MS;
    while (!is_connected && queries && queries->deadline <= now)
        withdraw(queries, &ended);
    send_some();
    int64_t due = is_connected ? turn->audit_due : queries ? queries->deadline : 0;
    turn->timeout = !due ? -1 : due > now ? (int)(due - now) : 1;
    turn->waits[0] = (struct pollfd){waker, POLLIN, 0};
    turn->waits[1] = (struct pollfd){stream_fd, output.length ? POLLIN | POLLOUT : POLLIN, 0};
    pthread_mutex_unlock(&lock);
    fail_all(ended, EIO);
    if (has_changed)
        wake_handle(0);
}

static void *relay(void *context UNUSED)
{
    for (struct turn turn = {0};;) {
        plan_turn(&turn);
        eventfd_t count;
        if (poll(turn.waits, ARRAY_SIZE(turn.waits), turn.timeout) <= 0)
            continue;
        if (turn.waits[0].revents)
            eventfd_read(waker, &count);
        if (turn.waits[1].revents & ~POLLOUT)
            turn.is_broken = !receive(turn.waits[1].fd, &turn.input);
    }
    return NULL;
}

int relay_start(void (*wake)(uint64_t handle), struct error *err)
{
    audit_start((struct audit_reader){relay_wake, relay_is_connected});
    wake_handle = wake;
    waker = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    int result = waker < 0 ? -errno : thread_start("relay", relay, NULL);
    return result < 0 ? error_system(err, result, "cannot start the event stream") : 0;
}

void relay_flush(void)
{
    HOLD(&lock);
    audit_take(NULL, &output);
    for (int tries = 0; is_connected && output.length > 0 && tries < 100; tries++) {
        send_some();
        if (output.length > 0)
            poll(&(struct pollfd){stream_fd, POLLOUT, 0}, 1, 10);
    }
}
