#include "sidecar/worker.h"

#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <utlist.h>

#include "sidecar/sidecar.h"

enum {
    THREADS_MAX = 64
};

struct task {
    void (*work)(void *context);
    void (*done)(void *context);
    void *context;
    struct task *prev, *next;
};

static struct {
    pthread_mutex_t lock;
    pthread_cond_t wake;
    struct task *waiting, *finished;
    unsigned waiting_count, idle;
    bool stopping;

    /* The loop's alone. */
    pthread_t threads[THREADS_MAX];
    unsigned thread_count, unfinished;
    int bell;
    struct event *rung;
} pool = {.lock = PTHREAD_MUTEX_INITIALIZER, .wake = PTHREAD_COND_INITIALIZER, .bell = -1};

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
        struct task *task = pool.waiting;
        if (!task) {
            pool.idle++;
            pthread_cond_wait(&pool.wake, &pool.lock);
            pool.idle--;
            continue;
        }
        DL_DELETE(pool.waiting, task);
        pool.waiting_count--;
        pthread_mutex_unlock(&pool.lock);
        task->work(task->context);
        pthread_mutex_lock(&pool.lock);
        DL_APPEND(pool.finished, task);
        eventfd_write(pool.bell, 1);
    }
    pthread_mutex_unlock(&pool.lock);
    daemon_disconnect(own_daemon);
    return unused;
}

static void collect(evutil_socket_t fd, short what, void *context)
{
    (void)what, (void)context;
    eventfd_t count;
    eventfd_read(fd, &count);
    pthread_mutex_lock(&pool.lock);
    struct task *task = steal_pointer(&pool.finished);
    pthread_mutex_unlock(&pool.lock);
    for (struct task *next; task; task = next) {
        next = task->next;
        if (task->done)
            task->done(task->context);
        pool.unfinished--;
        free(task);
    }
}

static bool enqueue(struct task *task)
{
    pthread_mutex_lock(&pool.lock);
    if (pool.waiting_count >= pool.idle && pool.thread_count < THREADS_MAX && !pool.stopping &&
        pthread_create(&pool.threads[pool.thread_count], NULL, serve, NULL) == 0)
        pool.thread_count++;
    bool taken = pool.thread_count > 0;
    if (taken) {
        DL_APPEND(pool.waiting, task);
        pool.waiting_count++;
        pool.unfinished++;
    }
    pthread_mutex_unlock(&pool.lock);
    pthread_cond_signal(&pool.wake);
    return taken;
}

void worker_submit(void (*work)(void *context), void (*done)(void *context), void *context)
{
    struct task *task = malloc(sizeof *task);
    if (task)
        *task = (struct task){work, done, context};
    if (task && enqueue(task))
        return;
    free(task);
    work(context);
    if (done)
        done(context);
}

int workers_start(struct error *err)
{
    if ((pool.bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0 ||
        !(pool.rung = event_new(sidecar.loop, pool.bell, EV_READ | EV_PERSIST, collect, NULL)) ||
        event_add(pool.rung, NULL) < 0)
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
        poll(&(struct pollfd){.fd = pool.bell, .events = POLLIN}, 1, -1);
        collect(pool.bell, 0, NULL);
    }
    pthread_mutex_lock(&pool.lock);
    pool.stopping = true;
    pthread_cond_broadcast(&pool.wake);
    pthread_mutex_unlock(&pool.lock);
    while (pool.thread_count > 0)
        pthread_join(pool.threads[--pool.thread_count], NULL);
}
