#include "daemon/cache/watch.h"

#include <poll.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <utlist.h>

#include "base/file.h"
#include "base/number.h"
#include "base/table.h"
#include "daemon/kernel/connection.h"

enum {
    /* Sleeping between reads lets the kernel merge repeats, and costs a busy writer no wake-ups. */
    BATCH_US = 10000,
    EVENTS =
        IN_CREATE | IN_DELETE | IN_MOVE | IN_MODIFY | IN_ATTRIB | IN_CLOSE_WRITE | IN_MOVE_SELF,
};

/* The kernel gives one number to a directory, however many connections ask. */
struct watch {
    int number;
    struct watcher *watchers;
    UT_hash_handle hh;
};

static pthread_mutex_t drain_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int inotify = -1;
static struct watch *watches;
static uint64_t watch_limit = UINT64_MAX;
static struct watch_counts counts;

static struct watch *find(int number)
{
    struct watch *watch;
    HASH_FIND(hh, watches, &number, sizeof number, watch);
    return watch;
}

static void free_watch(struct watch *watch)
{
    HASH_DEL(watches, watch);
    free(watch);
}

static void leave(struct watcher *watcher)
{
    counts.unwatched -= watcher->is_refused;
    watcher->is_refused = false;
    struct watch *watch = steal_pointer(&watcher->watch);
    if (!watch)
        return;
    DL_DELETE(watch->watchers, watcher);
    if (watch->watchers)
        return;
    inotify_rm_watch(inotify, watch->number);
    free_watch(watch);
}

static struct watch *obtain(int fd)
{
    int number = inotify_add_watch(inotify, file_fd_path(fd).text,
                                   EVENTS | IN_ONLYDIR | IN_EXCL_UNLINK | IN_MASK_ADD);
    struct watch *watch = number < 0 ? NULL : find(number);
    if (number < 0 || watch)
        return watch;
    watch = HASH_COUNT(watches) < watch_limit ? calloc(1, sizeof *watch) : NULL;
    if (watch) {
        watch->number = number;
        HASH_ADD(hh, watches, number, sizeof number, watch);
    }
    if (watch && watch->hh.tbl)
        return watch;
    free(watch);
    inotify_rm_watch(inotify, number);
    return NULL;
}

int watch_add(struct watcher *watcher, int fd, const struct stat *st)
{
    HOLD(&lock);
    struct watch *watch = obtain(fd);
    watcher->dev = st->st_dev;
    watcher->ino = st->st_ino;
    watcher->has_ended = false;
    if (watch && watch == watcher->watch)
        return 0;
    leave(watcher);
    watcher->watch = watch;
    if (watch)
        DL_APPEND(watch->watchers, watcher);
    counts.unwatched += watcher->is_refused = !watch;
    return watch ? 0 : -ENOSPC;
}

void watch_remove(struct watcher *watcher)
{
    HOLD(&lock);
    leave(watcher);
}

static void post(const struct inotify_event *event)
{
    HOLD(&lock);
    struct watch *watch = find(event->wd);
    for (struct watcher *each = watch ? watch->watchers : NULL; each; each = each->next) {
        each->events++;
        each->has_ended = event->mask & IN_IGNORED;
        const struct notice notice = {each->dev, each->ino, event->mask,
                                      event->len ? event->name : ""};
        invalidate_post(each->connection, &notice);
        if (event->mask & IN_IGNORED)
            each->watch = NULL;
    }
    if (watch && (event->mask & IN_IGNORED))
        free_watch(watch);
}

static void recover_from_overflow(void)
{
    HOLD(&lock);
    counts.overflows++;
    for (const struct watch *watch = watches; watch; watch = watch->hh.next) {
        for (struct watcher *each = watch->watchers; each; each = each->next) {
            each->events++;
            invalidate_sweep(each->connection, SWEEP_CHECK | SWEEP_CONTENT);
        }
    }
}

void watch_drain(void)
{
    HOLD(&drain_lock);
    _Alignas(struct inotify_event) static char block[64 << 10];
    /* Only what is queued now: a writer that never stops must not keep a sync waiting. */
    int queued = 0;
    if (ioctl(inotify, FIONREAD, &queued) < 0)
        return;
    for (ssize_t got; queued > 0 && (got = read(inotify, block, sizeof block)) > 0;
         queued -= (int)got) {
        for (ssize_t at = 0; at < got;) {
            const struct inotify_event *event = (const struct inotify_event *)(block + at);
            at += (ssize_t)(sizeof *event + event->len);
            if (event->mask & IN_Q_OVERFLOW)
                recover_from_overflow();
            else
                post(event);
        }
    }
}

static void *follow(void *context UNUSED)
{
    for (;;) {
        poll(&(struct pollfd){inotify, POLLIN, 0}, 1, -1);
        watch_drain();
        thread_sleep_us(BATCH_US);
    }
    return NULL;
}

int watch_start(struct error *err)
{
    int limit = number_parse_int(getenv("SBXFS_MAX_WATCHES"));
    if (limit >= 0)
        watch_limit = (size_t)limit;
    inotify = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (inotify < 0) {
        report("cannot watch the sources (%m), so caches are kept only briefly; see sbxfs doctor");
        return 0;
    }
    int result = thread_start("watch", follow, NULL);
    return result < 0 ? error_system(err, result, "cannot watch the sources") : 0;
}

struct watch_counts watch_count(void)
{
    HOLD(&lock);
    counts.watches = HASH_COUNT(watches);
    return counts;
}
