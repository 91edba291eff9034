
#include "sidecar/worker.h"

#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <utlist.h>

#include "sidecar/sidecar.h"

enum {
    THREADS_MAX = 64
};

struct work_item {
    void (*work)(void *context);
    void (*done)(void *context);
    void *context;
    struct work_item *prev, *next;
};

static struct {
    pthread_mutex_t lock;
    pthread_cond_t wake;
    struct work_item *waiting, *finished;
    unsigned waiting_count, idle;
    bool stopping;

    /* Only the loop's thread uses these, so they need no lock. */
    pthread_t threads[THREADS_MAX];
    unsigned thread_count, unfinished;
    int done_fd;
    struct event *done_event;
} pool = {.lock = PTHREAD_MUTEX_INITIALIZER, .wake = PTHREAD_COND_INITIALIZER, .done_fd = -1};

static _Thread_local struct daemon_client *own_daemon;

struct daemon_client *worker_daemon(struct error *err)
{
    if (!own_daemon)
        own_daemon = daemon_connect(sidecar.workspace.dir, err);
    return own_daemon;
}

static void *serve(void *unused)
{
    pthread_mutex_lock(&pool.lock);
    while (pool.waiting || !pool.stopping) {
        struct work_item *item = pool.waiting;
        if (!item) {
            pool.idle++;
            pthread_cond_wait(&pool.wake, &pool.lock);
            pool.idle--;
            continue;
        }
        DL_DELETE(pool.waiting, item);
        pool.waiting_count--;
        pthread_mutex_unlock(&pool.lock);
        item->work(item->context);
        pthread_mutex_lock(&pool.lock);
        DL_APPEND(pool.finished, item);
        eventfd_write(pool.done_fd, 1);
    }
    pthread_mutex_unlock(&pool.lock);
    daemon_disconnect(own_daemon);
    return unused;
}

static void collect(evutil_socket_t fd, short what UNUSED, void *context UNUSED)
{
    eventfd_t count;
    eventfd_read(fd, &count);
    pthread_mutex_lock(&pool.lock);
    struct work_item *item = steal_pointer(&pool.finished);
    pthread_mutex_unlock(&pool.lock);
    for (struct work_item *next; item; item = next) {
        next = item->next;
        if (item->done)
            item->done(item->context);
        pool.unfinished--;
        free(item);
    }
}

static bool enqueue(struct work_item *item)
{
    pthread_mutex_lock(&pool.lock);
    if (pool.waiting_count >= pool.idle && pool.thread_count < THREADS_MAX && !pool.stopping &&
        pthread_create(&pool.threads[pool.thread_count], NULL, serve, NULL) == 0)
        pool.thread_count++;
    bool taken = pool.thread_count > 0;
    if (taken) {
        DL_APPEND(pool.waiting, item);
        pool.waiting_count++;
        pool.unfinished++;
    }
    pthread_mutex_unlock(&pool.lock);
    pthread_cond_signal(&pool.wake);
    return taken;
}

void worker_submit(void (*work)(void *context), void (*done)(void *context), void *context)
{
    struct work_item *item = malloc(sizeof *item);
    if (item)
        *item = (struct work_item){work, done, context};
    if (item && enqueue(item))
        return;
    free(item);
    work(context);
    if (done)
        done(context);
}

int workers_start(struct error *err)
{
    if ((pool.done_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0 ||
        !(pool.done_event =
              event_new(sidecar.loop, pool.done_fd, EV_READ | EV_PERSIST, collect, NULL)) ||
        event_add(pool.done_event, NULL) < 0)
        return error_system(err, errno, "cannot start the sidecar's workers");
    return 0;
}

bool workers_busy(void)
{
    return pool.unfinished > 0;
}

void workers_stop(void)
{
    while (pool.unfinished > 0) {
        poll(&(struct pollfd){.fd = pool.done_fd, .events = POLLIN}, 1, -1);
        collect(pool.done_fd, 0, NULL);
    }
    pthread_mutex_lock(&pool.lock);
    pool.stopping = true;
    pthread_cond_broadcast(&pool.wake);
    pthread_mutex_unlock(&pool.lock);
    while (pool.thread_count > 0)
        pthread_join(pool.threads[--pool.thread_count], NULL);
}
