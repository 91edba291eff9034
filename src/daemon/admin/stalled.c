#include "daemon/admin/stalled.h"

#include <fcntl.h>
#include <fuse_lowlevel.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <utlist.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/number.h"
#include "base/stall.h"
#include "daemon/cache/notify.h"
#include "daemon/inode/node.h"
#include "daemon/kernel/protocol.h"

enum {
    FIRST_WAIT_MS = 50,
    ROUND_US = 250000,
    ROUNDS_BEFORE_CHECK = 2,
    STUCK_THREADS_MAX = 512,
};

static pthread_mutex_t wake_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t woken = PTHREAD_COND_INITIALIZER;
static bool is_wanted;
static atomic_uint stuck_threads;

static int explain(const struct volume *volume, const char *what, struct error *err)
{
    return error_set(err, ETIMEDOUT, "the source of mount %s, %s%s, does not answer", volume->path,
                     volume->host_dir, what);
}

int stalled_check_volume(const struct volume *volume, struct error *err)
{
    bool stalls = !volume->is_stored && stall_probe(volume->host_dir) == -ETIMEDOUT;
    return stalls ? explain(volume, "", err) : 0;
}

static void add_volume(struct buffer *list, struct volume *volume)
{
    if (!volume->is_stored && buffer_reserve(list, sizeof(struct volume *)))
        buffer_append(list, &(struct volume *){volume_ref(volume)}, sizeof(struct volume *));
}

static void list_volumes(struct session *session, bool all, struct buffer *list)
{
    HOLD(&session->volumes_lock);
    const struct rules *rules = session->rules;
    for (size_t i = 0; i < rules->policy->mount_count; i++) {
        struct volume *volume = rules->volumes[i];
        /* A request from before a reload may still wait for a source that is now refused. */
        if (all ? volume->was_opened : volume->is_remote && rules_may_use(rules, volume))
            add_volume(list, volume);
    }
    for (const struct served_run *run = session->runs; all && run; run = run->next)
        for (size_t i = 0; i < run->extra_count; i++)
            add_volume(list, run->extras[i]);
}

/* The first volume that stalls, counted; or NULL. */
static struct volume *find_stalled(struct session *session, bool all, struct error *err)
{
    autobuffer struct buffer list = {0};
    list_volumes(session, all, &list);
    struct volume *found = NULL;
    for (size_t i = 0; i < list.length / sizeof(struct volume *); i++) {
        struct volume *volume = ((struct volume **)list.data)[i];
        int result = found ? 0 : stalled_check_volume(volume, err);
        /* The mount point is not named, because it may be hidden from the session. */
        if (!found && result == 0 && all && stall_probe_below(volume->host_dir) == -ETIMEDOUT)
            result = explain(volume, ", or a file system in it", err);
        if (result < 0)
            found = volume;
        else
            volume_unref(volume);
    }
    return found;
}

int stalled_check(struct session *session, enum stalled_scope scope, struct error *err)
{
    struct volume *stalled = find_stalled(session, scope == STALLED_ALL, err);
    int result = stalled ? -ETIMEDOUT : 0;
    volume_unref(stalled);
    return result;
}

int stalled_lock_session(struct session *session, struct error *err)
{
    /* Requests get ahead between two attempts, so the attempts grow until one outlasts them. */
    for (long ms = FIRST_WAIT_MS;; ms *= 2) {
        int64_t deadline = clock_wall_ms() + ms;
        const struct timespec until = {deadline / 1000, deadline % 1000 * 1000000};
        if (pthread_rwlock_timedwrlock(&session->lock, &until) == 0) {
            lock_order_take(LOCK_SESSION);
            return 0;
        }
        if (stalled_check(session, STALLED_ALL, err) < 0)
            return -ETIMEDOUT;
    }
}

static bool is_release(const struct pending_request *pending)
{
    return pending->opcode == FUSE_RELEASE || pending->opcode == FUSE_RELEASEDIR;
}

static bool abandoned_request_uses(const struct connection *connection, uint64_t node)
{
    /* The header of a copy names only one of its two files. */
    for (const struct pending_request *each = connection->pending; each; each = each->next)
        if (each->is_abandoned && !is_release(each) &&
            (each->node == node || each->opcode == FUSE_COPY_FILE_RANGE))
            return true;
    return false;
}

void stalled_begin_request(struct connection *connection, struct pending_request *pending)
{
    connection_lock(connection);
    DL_APPEND(connection->pending, pending);
    while (is_release(pending) && abandoned_request_uses(connection, pending->node)) {
        connection_unlock(connection);
        thread_sleep_us(ROUND_US);
        connection_lock(connection);
    }
    connection_unlock(connection);
}

void stalled_forget(struct connection *connection, const struct fuse_forget_data *items,
                    size_t count)
{
    HOLD_CONNECTION(connection);
    if (connection->abandoned_count)
        buffer_append(&connection->deferred_forgets, items, count * sizeof *items);
    else
        for (size_t i = 0; i < count; i++)
            node_forget(connection, node_of(connection, items[i].ino), items[i].nlookup);
}

void stalled_end_request(struct connection *connection, struct pending_request *pending)
{
    connection_lock(connection);
    DL_DELETE(connection->pending, pending);
    autobuffer struct buffer forgets = {0};
    if (pending->is_abandoned && --connection->abandoned_count == 0) {
        forgets = connection->deferred_forgets;
        connection->deferred_forgets = (struct buffer){0};
    }
    connection_unlock(connection);
    if (forgets.length)
        stalled_forget(connection, (const struct fuse_forget_data *)forgets.data,
                       forgets.length / sizeof(struct fuse_forget_data));
    if (pending->is_stuck) {
        connection->stuck_threads--;
        stuck_threads--;
    }
    /* The kernel believes that the request failed, but it may have had its effect by now. */
    if (pending->is_abandoned)
        invalidate_sweep(connection, SWEEP_CHECK | SWEEP_CONTENT | SWEEP_EXPIRE);
}

bool stalled_is_dying(pid_t thread)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/status", (int)thread);
    autobuffer struct buffer status = {0};
    if (thread <= 0 || file_read(AT_FDCWD, path, 1 << 20, &status) < 0 || !status.length)
        return false;
    /* For every fatal signal, the kernel marks SIGKILL as pending. */
    uint64_t signals;
    return !strstr(status.data, "\nVmSize:") ||
           (number_after(status.data, "\nSigPnd:", 16, &signals) == 0 &&
            signals >> (SIGKILL - 1) & 1);
}

/* Returns whether any request has been pending for long enough to ask why. */
static bool age_requests(struct connection *connection)
{
    HOLD_CONNECTION(connection);
    bool any = false;
    for (struct pending_request *each = connection->pending; each; each = each->next)
        any |= ++each->rounds >= ROUNDS_BEFORE_CHECK && !each->is_abandoned;
    return any;
}

/* Marks the old requests as stuck, and appends copies of those that are unanswered to `list`. */
static void mark_stuck(struct connection *connection, struct buffer *list)
{
    HOLD_CONNECTION(connection);
    for (struct pending_request *each = connection->pending; each; each = each->next) {
        if (each->rounds < ROUNDS_BEFORE_CHECK || each->is_abandoned)
            continue;
        if (!each->is_stuck && stuck_threads < STUCK_THREADS_MAX) {
            each->is_stuck = true;
            connection->stuck_threads++;
            stuck_threads++;
        }
        buffer_append(list, each, sizeof *each);
    }
}

static bool mark_abandoned(struct connection *connection, uint64_t unique)
{
    HOLD_CONNECTION(connection);
    struct pending_request *pending;
    DL_SEARCH_SCALAR(connection->pending, pending, unique, unique);
    if (!pending)
        return false;
    pending->is_abandoned = true;
    connection->abandoned_count++;
    return true;
}

static void release_dying(struct connection *connection, const struct volume *stalled)
{
    autobuffer struct buffer list = {0};
    mark_stuck(connection, &list);
    for (size_t i = 0; i < list.length / sizeof(struct pending_request); i++) {
        const struct pending_request *each = (const struct pending_request *)list.data + i;
        if (!stalled_is_dying(each->pid) || !mark_abandoned(connection, each->unique))
            continue;
        audit_add(&connection->session->audit,
                  &(struct audit_event){AUDIT_DENIED, each->pid, .action = "use",
                                        .path = stalled->path,
                                        .detail = "its source does not answer"});
        notify_refuse(connection->fd, &(struct fuse_in_header){.unique = each->unique}, EINTR);
    }
}

static void *watch_requests(void *unused)
{
    for (;;) {
        pthread_mutex_lock(&wake_lock);
        while (!is_wanted)
            pthread_cond_wait(&woken, &wake_lock);
        is_wanted = false;
        pthread_mutex_unlock(&wake_lock);
        thread_sleep_us(ROUND_US);

        autoconnections struct connections list = connection_list(NULL);
        for (size_t i = 0; i < list.count; i++) {
            struct connection *connection = list.items[i];
            struct volume *stalled =
                age_requests(connection) ? find_stalled(connection->session, true, NULL) : NULL;
            if (stalled)
                release_dying(connection, stalled);
            volume_unref(stalled);
        }
    }
    return unused;
}

int stalled_start(void)
{
    return thread_start("stalled", watch_requests, NULL);
}

void stalled_wake(void)
{
    HOLD(&wake_lock);
    is_wanted = true;
    pthread_cond_signal(&woken);
}

unsigned stalled_thread_count(void)
{
    return stuck_threads;
}
