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

/* A connection as the pool sees it. */
struct station {
    uint64_t id;
    struct connection *connection;
    atomic_uint threads, busy; /* with it; and of those, inside a request */
    bool is_armed;             /* its next request wakes a thread */
    bool is_removed;
    uint64_t requests_seen;
    atomic_int failures, rests;
    UT_hash_handle hh;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t became_active = PTHREAD_COND_INITIALIZER;
static int events = -1;
static struct station *stations;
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
static void arm(struct station *station)
{
    unsigned stuck = station->connection->stuck_threads;
    if (station->is_armed || station->is_removed ||
        station->threads >= THREADS_PER_CONNECTION + stuck)
        return;
    /* Half the threads are kept for connections that have hardly any. */
    if (station->threads >= 2 + stuck && active >= THREADS_MAX / 2 + stalled_thread_count())
        return;
    struct epoll_event event = {EPOLLIN | EPOLLONESHOT, {.u64 = station->id}};
    station->is_armed = epoll_ctl(events, EPOLL_CTL_MOD, station->connection->fd, &event) == 0;
}

static struct station *find(uint64_t id)
{
    struct station *station;
    HASH_FIND(hh, stations, &id, sizeof id, station);
    return station;
}

static void free_station(struct station *station)
{
    connection_unref(station->connection);
    free(station);
}

static struct station *join(uint64_t id)
{
    HOLD(&lock);
    struct station *station = find(id);
    if (!station)
        return NULL;
    station->is_armed = false;
    station->threads++;
    if (--idle == 0)
        add_thread();
    if (active++ == 0 && !was_active)
        pthread_cond_signal(&became_active);
    was_active = true;
    return station;
}

static void leave(struct station *station)
{
    pthread_mutex_lock(&lock);
    if (--station->threads == station->busy)
        arm(station);
    bool is_last = station->is_removed && station->threads == 0;
    active--;
    idle++;
    pthread_mutex_unlock(&lock);
    if (is_last)
        free_station(station);
}

static ssize_t receive(const struct station *station, char *buffer)
{
    ssize_t got = read(station->connection->fd, buffer, KERNEL_REQUEST_MAX);
    return got < 0 ? -errno : got;
}

/*
 * A program's next request mostly follows within microseconds, and waking a thread for it takes
 * longer than serving it. After spins that do not pay, as when the caller needs this very
 * processor, ever more turns are sat out.
 */
static ssize_t spin(struct station *station, char *buffer)
{
    ssize_t got = -EAGAIN;
    if (station->rests > 0) {
        station->rests--;
        return got;
    }
    if (++spinning <= processors / 2) {
        int64_t until = clock_read_ns(CLOCK_MONOTONIC) + SPIN_NS;
        while (got == -EAGAIN && clock_read_ns(CLOCK_MONOTONIC) < until)
            got = receive(station, buffer);
        station->failures = got != -EAGAIN ? 0 : MIN(station->failures + 1, FAILURES_MAX);
        station->rests = (1 << station->failures) / 4;
    }
    spinning--;
    return got;
}

/* Waits a little for the next request, unless another thread does or others need this one. */
static ssize_t linger(struct station *station, char *buffer)
{
    if (station->threads - station->busy > 1)
        return -EAGAIN;
    ssize_t got = spin(station, buffer);
    if (got == -EAGAIN && idle > 0 &&
        poll(&(struct pollfd){station->connection->fd, POLLIN, 0}, 1, LINGER_MS) > 0)
        got = receive(station, buffer);
    return got;
}

/* After a turn of requests that all were waiting. False if other connections need this thread. */
static bool may_stay(struct station *station)
{
    HOLD(&lock);
    if (idle > 0 && station->threads < processors / 2)
        arm(station);
    return idle > 0;
}

static void serve(struct station *station, char *buffer)
{
    struct connection *connection = station->connection;
    for (unsigned waiting = 0;;) {
        ssize_t got = receive(station, buffer);
        if (got == -EAGAIN) {
            waiting = 0;
            got = linger(station, buffer);
        }
        if (got == -EAGAIN)
            return;
        if (got == -EINTR || got == -ENOENT)
            continue;
        if (got < (ssize_t)sizeof(struct fuse_in_header)) {
            pool_end(connection);
            return;
        }
        station->busy++;
        request_serve(connection, buffer, (size_t)got);
        station->busy--;
        if ((++waiting % TURN == 0 && !may_stay(station)) || connection->ending)
            return;
    }
}

static void *work(void *buffer)
{
    for (bool is_last = false;;) {
        struct epoll_event event;
        int count = epoll_wait(events, &event, 1, is_last ? -1 : IDLE_EXIT_MS);
        struct station *station = count == 1 ? join(event.data.u64) : NULL;
        is_last = false;
        if (station) {
            serve(station, buffer);
            leave(station);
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

/* Gets help for a connection whose threads have all been in one request for a whole tick. */
static void *monitor(void *unused)
{
    (void)unused;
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
            for (struct station *each = stations; each; each = each->hh.next) {
                uint64_t requests = each->connection->requests;
                if (requests == each->requests_seen && each->busy == each->threads)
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
    events = epoll_create1(EPOLL_CLOEXEC);
    int result = events < 0 ? -errno : thread_start("monitor", monitor, NULL);
    if (result == 0)
        result = stalled_start();
    HOLD(&lock);
    if (result == 0)
        add_thread();
    return result < 0 || !threads
               ? error_system(err, result ? result : EAGAIN, "cannot start threads")
               : 0;
}

static int add_station(struct connection *connection)
{
    struct station *station = malloc(sizeof *station);
    if (!station)
        return -ENOMEM;
    *station = (struct station){.id = connection->id, .connection = connection, .is_armed = true};
    HOLD(&lock);
    HASH_ADD(hh, stations, id, sizeof station->id, station);
    if (!station->hh.tbl) {
        free(station);
        return -ENOMEM;
    }
    connection_ref(connection);
    struct epoll_event event = {EPOLLIN | EPOLLONESHOT, {.u64 = station->id}};
    return epoll_ctl(events, EPOLL_CTL_ADD, connection->fd, &event) < 0 ? -errno : 0;
}

int pool_add(struct connection *connection)
{
    int result = add_station(connection);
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
    refresh_stop(connection);
    control_end(connection);
    connection_unlist(connection);
    relay_tell(&(struct link_frame){LINK_DETACHED, .session = connection->session->id,
                                    .handle = connection->id});
    pthread_mutex_lock(&lock);
    struct station *station = find(connection->id);
    bool is_unused = station && station->threads == 0;
    if (station) {
        epoll_ctl(events, EPOLL_CTL_DEL, connection->fd, NULL);
        HASH_DEL(stations, station);
        station->is_removed = true;
    }
    pthread_mutex_unlock(&lock);
    if (is_unused)
        free_station(station);
}
