#include "daemon/kernel/pool.h"

#include <malloc.h>
#include <poll.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/table.h"
#include "daemon/admin/relay.h"
#include "daemon/admin/stalled.h"
#include "daemon/cache/invalidator.h"
#include "daemon/kernel/follow.h"
#include "daemon/kernel/protocol.h"
#include "daemon/kernel/request.h"
#include "daemon/ops/control_dir.h"
#include "daemon/ops/locks.h"

enum {
    /* Neither limit counts the threads that wait for a stalled source. */
    THREADS_MAX = 64,
    THREADS_PER_CONNECTION = 8,
    TURN = 32, /* requests, after which a thread looks whether others wait or help is needed */
    IDLE_EXIT_MS = 10000,
    TICK_US = 4000,
    QUIET_TICKS = 25,
    SPIN_NS = 80000,
    FAILURES_MAX = 7,
    LINGER_MS = 8,
};

/* The threads that serve one connection. */
struct connection_workers {
    uint64_t id;
    struct connection *connection;
    atomic_uint threads, busy; /* with it; and of those, inside a request */
    atomic_uint pinned;        /* of the others, those that are tied to one processor */
    bool is_armed;             /* its next request wakes a thread */
    bool is_removed;
    uint64_t requests_seen;
    atomic_int failures, rests;
    UT_hash_handle hh;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t became_active = PTHREAD_COND_INITIALIZER;
static int events = -1;
static struct connection_workers *all_workers;
static unsigned threads, active;
static atomic_uint idle, spinning;
static unsigned processors;
static bool was_active;

static void *work(void *buffer);

/* With the lock. */
static void add_thread(void)
{
    char *buffer =
        threads < THREADS_MAX + stalled_thread_count() ? malloc(KERNEL_REQUEST_MAX) : NULL;
    if (!buffer || thread_start("serve", work, buffer) < 0) {
        free(buffer);
        return;
    }
    threads++;
    idle++;
}

/* With the lock. */
static void arm(struct connection_workers *workers)
{
    unsigned stuck = workers->connection->stuck_threads;
    if (workers->is_armed || workers->is_removed ||
        workers->threads >= THREADS_PER_CONNECTION + stuck)
        return;
    /* Half the threads are kept for connections that have hardly any. */
    if (workers->threads >= 2 + stuck && active >= THREADS_MAX / 2 + stalled_thread_count())
        return;
    struct epoll_event event = {EPOLLIN | EPOLLONESHOT, {.u64 = workers->id}};
    workers->is_armed = epoll_ctl(events, EPOLL_CTL_MOD, workers->connection->fd, &event) == 0;
}

static struct connection_workers *find(uint64_t id)
{
    struct connection_workers *workers;
    HASH_FIND(hh, all_workers, &id, sizeof id, workers);
    return workers;
}

static void free_workers(struct connection_workers *workers)
{
    connection_unref(workers->connection);
    free(workers);
}

static struct connection_workers *join(uint64_t id)
{
    HOLD(&lock);
    struct connection_workers *workers = find(id);
    if (!workers)
        return NULL;
    workers->is_armed = false;
    workers->threads++;
    if (--idle == 0)
        add_thread();
    if (active++ == 0 && !was_active)
        pthread_cond_signal(&became_active);
    was_active = true;
    return workers;
}

static void leave(struct connection_workers *workers)
{
    pthread_mutex_lock(&lock);
    if (--workers->threads == workers->busy)
        arm(workers);
    bool is_last = workers->is_removed && workers->threads == 0;
    active--;
    idle++;
    pthread_mutex_unlock(&lock);
    if (is_last)
        free_workers(workers);
}

static ssize_t receive(const struct connection_workers *workers, char *buffer)
{
    ssize_t got = read(workers->connection->fd, buffer, KERNEL_REQUEST_MAX);
    return got < 0 ? -errno : got;
}

/*
 * A program's next request mostly follows within microseconds, and waking a thread for it takes
 * longer than serving it. After spins that do not pay, as when the caller needs this very
 * processor, ever more turns are sat out.
 */
static ssize_t spin(struct connection_workers *workers, char *buffer)
{
    ssize_t got = -EAGAIN;
    if (workers->rests > 0) {
        workers->rests--;
        return got;
    }
    if (++spinning <= processors / 2) {
        int64_t until = clock_read_ns(CLOCK_MONOTONIC) + SPIN_NS;
        while (got == -EAGAIN && clock_read_ns(CLOCK_MONOTONIC) < until)
            got = receive(workers, buffer);
        workers->failures = got != -EAGAIN ? 0 : MIN(workers->failures + 1, FAILURES_MAX);
        workers->rests = (1 << workers->failures) / 4;
    }
    spinning--;
    return got;
}

/*
 * Waits a little for the next request, unless another thread does or others need this one. Nobody
 * relies on a pinned thread, since its processor may have been taken from it.
 */
static ssize_t linger(struct connection_workers *workers, char *buffer, bool is_pinned)
{
    if (workers->threads - workers->busy - (is_pinned ? 0 : workers->pinned) > 1)
        return -EAGAIN;
    ssize_t got = is_pinned ? -EAGAIN : spin(workers, buffer);
    if (got == -EAGAIN && idle > 0 &&
        poll(&(struct pollfd){workers->connection->fd, POLLIN, 0}, 1, LINGER_MS) > 0)
        got = receive(workers, buffer);
    return got;
}

/* After a turn of requests that all were waiting. False if other connections need this thread. */
static bool may_stay(struct connection_workers *workers)
{
    HOLD(&lock);
    if (idle > 0 && workers->threads < processors / 2)
        arm(workers);
    return idle > 0;
}

static void serve(struct connection_workers *workers, char *buffer)
{
    struct connection *connection = workers->connection;
    AUTO(follow_stop) struct follower follower = {0};
    for (unsigned waiting = 0;;) {
        workers->pinned += follower.is_pinned;
        /* A caller on this thread's processor has not run since the last request. */
        ssize_t got = follower.is_pinned ? -EAGAIN : receive(workers, buffer);
        if (got == -EAGAIN) {
            waiting = 0;
            got = linger(workers, buffer, follower.is_pinned);
        }
        workers->pinned -= follower.is_pinned;
        if (got == -EAGAIN)
            return;
        if (got == -EINTR || got == -ENOENT)
            continue;
        if (got < (ssize_t)sizeof(struct fuse_in_header)) {
            pool_end(connection);
            return;
        }
        workers->busy++;
        request_serve(connection, buffer, (size_t)got);
        if (workers->threads == 1 && idle > 0)
            follow_caller(&follower, (const struct fuse_in_header *)buffer);
        else
            follow_stop(&follower);
        workers->busy--;
        if ((++waiting % TURN == 0 && !may_stay(workers)) || connection->ending)
            return;
    }
}

static void *work(void *buffer)
{
    for (bool is_last = false;;) {
        struct epoll_event event;
        int count = epoll_wait(events, &event, 1, is_last ? -1 : IDLE_EXIT_MS);
        struct connection_workers *workers = count == 1 ? join(event.data.u64) : NULL;
        is_last = false;
        if (workers) {
            serve(workers, buffer);
            leave(workers);
        } else if (count == 0) {
            HOLD(&lock);
            if ((is_last = idle == 1))
                continue;
            idle--;
            threads--;
            free(buffer);
            return NULL;
        }
    }
}

/* Gets help for a connection whose threads have all been pinned or in one request for a tick. */
static void *monitor(void *context UNUSED)
{
    pthread_mutex_lock(&lock);
    for (;;) {
        while (!was_active)
            pthread_cond_wait(&became_active, &lock);
        for (int quiet = 0; quiet < QUIET_TICKS; quiet++) {
            pthread_mutex_unlock(&lock);
            thread_sleep_us(TICK_US);
            pthread_mutex_lock(&lock);
            if (idle == 0)
                add_thread();
            for (struct connection_workers *each = all_workers; each; each = each->hh.next) {
                uint64_t requests = each->connection->requests;
                if (requests == each->requests_seen && each->busy + each->pinned >= each->threads)
                    arm(each);
                if (each->busy > 0)
                    stalled_wake();
                if (requests != each->requests_seen || each->threads > 0)
                    quiet = 0;
                each->requests_seen = requests;
            }
        }
        was_active = active > 0;
        pthread_mutex_unlock(&lock);
        /* Memory of forgotten nodes goes back to the system now, while nobody waits. */
        malloc_trim(0);
        pthread_mutex_lock(&lock);
    }
    return NULL;
}

int pool_start(struct error *err)
{
    cpu_set_t set;
    processors = sched_getaffinity(0, sizeof set, &set) == 0 ? (unsigned)CPU_COUNT(&set) : 2;
    follow_init(processors);
    events = epoll_create1(EPOLL_CLOEXEC);
    int result = events < 0 ? -errno : (thread_start("monitor", monitor, NULL) ?: stalled_start());
    HOLD(&lock);
    if (result == 0)
        add_thread();
    return result < 0 || !threads
               ? error_system(err, result ? result : EAGAIN, "cannot start threads")
               : 0;
}

static int add_workers(struct connection *connection)
{
    struct connection_workers *workers = malloc(sizeof *workers);
    if (!workers)
        return -ENOMEM;
    *workers = (struct connection_workers){
        .id = connection->id, .connection = connection, .is_armed = true};
    HOLD(&lock);
    HASH_ADD(hh, all_workers, id, sizeof workers->id, workers);
    if (!workers->hh.tbl) {
        free(workers);
        return -ENOMEM;
    }
    connection_ref(connection);
    struct epoll_event event = {EPOLLIN | EPOLLONESHOT, {.u64 = workers->id}};
    return epoll_ctl(events, EPOLL_CTL_ADD, connection->fd, &event) < 0 ? -errno : 0;
}

int pool_add(struct connection *connection)
{
    int result = add_workers(connection);
    if (result < 0)
        pool_end(connection);
    return result;
}

void pool_end(struct connection *connection)
{
    if (atomic_exchange(&connection->has_ended, true))
        return;
    connection->ending = true;
    locks_interrupt(connection, 0);
    relay_interrupt(connection, 0);
    /* Requests are still read and refused meanwhile: a notification may be waiting for one. */
    invalidator_stop(connection);
    control_end(connection);
    connection_unlist(connection);
    relay_tell(&(struct event_frame){EVENT_DETACHED, .session = connection->session->id,
                                     .handle = connection->id});
    pthread_mutex_lock(&lock);
    struct connection_workers *workers = find(connection->id);
    bool is_unused = workers && workers->threads == 0;
    if (workers) {
        epoll_ctl(events, EPOLL_CTL_DEL, connection->fd, NULL);
        HASH_DEL(all_workers, workers);
        workers->is_removed = true;
    }
    pthread_mutex_unlock(&lock);
    if (is_unused)
        free_workers(workers);
}
