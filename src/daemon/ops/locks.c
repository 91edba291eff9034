#include "daemon/ops/locks.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/param.h>
#include <utlist.h>

#include "base/clock.h"
#include "base/file.h"
#include "daemon/cache/notify.h"
#include "daemon/gate/change.h"
#include "daemon/kernel/patch.h"
#include "daemon/ops/operations.h"

enum {
    RETRY_MAX_MS = 20,
    CTIME_TICK_MS = 20, /* a later change cannot have the same ctime */
    WAL_USER_BYTE = 128 /* each user of SQLite's -shm file holds a read lock on it */
};

/* Where that byte's locks go while the daemon holds the real one. */
#define WAL_STAND_IN (((off_t)1 << 40) + WAL_USER_BYTE)

/* Each owner has an open file description of its own, since the source's locks belong to those. */
struct lock_owner {
    struct lock_owner *next;
    uint64_t id;
    const struct handle *handle; /* through which it locked last */
    pid_t pid;
    int fd;
};

struct lock_attempt {
    struct lock_attempt *prev, *next;
    fuse_req_t req;
    uint64_t unique;
    struct handle *handle;
    uint64_t owner;
    struct flock range;
    int flock_operation; /* 0 for an fcntl() lock */
};

static pthread_mutex_t waiting_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t waiting_changed = PTHREAD_COND_INITIALIZER;
static struct lock_attempt *waiting;
static bool is_retrying;

static void wake_waiting(void)
{
    pthread_cond_signal(&waiting_changed);
}

/* A later lock by the same owner may be a write lock, whatever this handle allows. */
static int reopen(const struct handle *handle)
{
    const struct fd_path path = file_fd_path(handle->fd);
    bool may_write =
        handle->writes || (verdict_allows(handle->level, NEED_WRITE) && !handle->is_borrowed);
    int fd = may_write ? open(path.text, O_RDWR | O_CLOEXEC | O_NONBLOCK) : -1;
    if (fd < 0 && !(handle->reads && handle->writes))
        fd = open(path.text, (handle->writes ? O_WRONLY : O_RDONLY) | O_CLOEXEC | O_NONBLOCK);
    /* The file's mode may have changed since it was opened. */
    if (fd < 0 && errno == EACCES)
        fd = fcntl(handle->fd, F_DUPFD_CLOEXEC, 0);
    return fd;
}

static struct lock_owner *find_owner(const struct open_inode *opened, uint64_t id)
{
    struct lock_owner *owner;
    LL_SEARCH_SCALAR(opened->lock_owners, owner, id, id);
    return owner;
}

static struct lock_owner *add_owner(struct handle *handle, uint64_t id)
{
    autoclose int fd = reopen(handle);
    struct lock_owner *owner = fd < 0 ? NULL : malloc(sizeof *owner);
    if (!owner)
        return NULL;
    *owner = (struct lock_owner){.id = id, .handle = handle, .fd = steal_fd(&fd)};
    LL_PREPEND(handle->opened->lock_owners, owner);
    session_count_descriptors(handle->connection->session, 1);
    return owner;
}

static void drop_owners(struct handle *handle, const uint64_t *id)
{
    HOLD(&handle->opened->mutex);
    for (struct lock_owner **at = &handle->opened->lock_owners, *owner; (owner = *at);) {
        if (id ? owner->id != *id : owner->handle != handle) {
            at = &owner->next;
            continue;
        }
        *at = owner->next;
        fcntl(owner->fd, F_OFD_SETLK, &(struct flock){.l_type = F_UNLCK});
        close(owner->fd);
        free(owner);
        session_count_descriptors(handle->connection->session, -1);
        wake_waiting();
    }
}

void locks_flush(struct handle *handle, uint64_t owner)
{
    drop_owners(handle, &owner);
}

void locks_release(struct handle *handle)
{
    drop_owners(handle, NULL);
    /* Closing is not enough while the kernel holds the file as a backing file. */
    if (handle->has_flock && flock(handle->fd, LOCK_UN) == 0)
        wake_waiting();
}

/*
 * Without passthrough this connection maps its own copy of a WAL index, so it must be the
 * database's only user. The daemon takes the write lock that tells others so, and the connection's
 * own users lock another byte among themselves. False if others were there first.
 */
static bool guard_wal(struct handle *handle, struct flock *range)
{
    struct open_inode *opened = handle->opened;
    if (!handle->is_wal_index || handle->is_passthrough || range->l_start != WAL_USER_BYTE ||
        range->l_len != 1)
        return true;
    struct flock guard = {.l_type = F_WRLCK, .l_start = WAL_USER_BYTE, .l_len = 1};
    if (opened->wal_guard < 0 && range->l_type != F_UNLCK) {
        autoclose int fd = reopen(handle);
        if (fd < 0 || fcntl(fd, F_OFD_SETLK, &guard) < 0)
            return false;
        opened->wal_guard = steal_fd(&fd);
    }
    range->l_start = WAL_STAND_IN;
    return true;
}

static void explain_wal(fuse_req_t req, const struct handle *handle)
{
    const struct call call = {req, handle->connection, handle->connection->session};
    const struct judged_path judged = handle_path(handle);
    gate_refuse_with_hint(
        &call, &judged, EAGAIN, "lock",
        "the database is in use elsewhere, and this mount cannot share one in WAL mode; "
        "close it there, or use journal_mode=DELETE",
        NULL);
}

static int try_lock(const struct lock_attempt *attempt)
{
    struct handle *handle = attempt->handle;
    if (attempt->flock_operation) {
        handle->has_flock = true;
        return flock(handle->fd, attempt->flock_operation | LOCK_NB) < 0 ? -errno : 0;
    }
    HOLD(&handle->opened->mutex);
    struct flock range = attempt->range;
    if (!guard_wal(handle, &range)) {
        explain_wal(attempt->req, handle);
        return -EAGAIN;
    }
    struct lock_owner *owner = find_owner(handle->opened, attempt->owner);
    if (!owner && range.l_type == F_UNLCK)
        return 0;
    if (!owner && !(owner = add_owner(handle, attempt->owner)))
        return -ENOLCK;
    if (range.l_type != F_UNLCK) {
        owner->handle = handle;
        owner->pid = range.l_pid;
    }
    range.l_pid = 0;
    return fcntl(owner->fd, F_OFD_SETLK, &range) == 0 ? 0 : errno == EACCES ? -EAGAIN : -errno;
}

static bool is_unlock(const struct lock_attempt *attempt)
{
    return attempt->flock_operation ? attempt->flock_operation == LOCK_UN
                                    : attempt->range.l_type == F_UNLCK;
}

/* Whether the file is surely as it was when a lock on it was last granted. */
static bool is_as_last_locked(struct handle *handle)
{
    struct stat st;
    if (fstat(handle->fd, &st) < 0 || handle->volume->traits.remote)
        return false;
    int64_t changed = (int64_t)st.st_ctim.tv_sec * 1000 + st.st_ctim.tv_nsec / 1000000;
    HOLD(&handle->opened->mutex);
    bool is_same = handle->opened->locked_stamp == node_stamp(&st);
    handle->opened->locked_stamp = clock_wall_ms() - changed > CTIME_TICK_MS ? node_stamp(&st) : 0;
    return is_same;
}

/* The new holder must see what the last one wrote, without waiting for the watch. */
static void answer(const struct lock_attempt *attempt, int result)
{
    struct handle *handle = attempt->handle;
    struct connection *connection = handle->connection;
    fuse_ino_t id = node_id(connection, handle->node);
    bool is_granted = result == 0 && !is_unlock(attempt);
    if (is_granted && (handle->is_passthrough || handle->is_wal_index))
        notify_attributes(connection->fd, id);
    else if (is_granted && !is_as_last_locked(handle)) {
        if (invalidate_content(connection, id, attempt->req))
            return;
        result = -ENOLCK;
    }
    call_finish(&(struct call){.req = attempt->req}, result);
}

static void unpark(struct lock_attempt *attempt, int result)
{
    struct connection *connection = attempt->handle->connection;
    DL_DELETE(waiting, attempt);
    answer(attempt, result);
    connection_unref(connection);
    free(attempt);
}

/* The host says nothing when it lets go of a lock, so there is no way but to try again. */
static void *retry(void *context UNUSED)
{
    HOLD(&waiting_lock);
    for (int pause = 1; waiting;) {
        bool is_woken =
            lock_wait_until(&waiting_changed, &waiting_lock, clock_monotonic_ms() + pause);
        pause = is_woken ? 1 : MIN(pause * 2, RETRY_MAX_MS);
        for (struct lock_attempt *attempt = waiting, *next; attempt; attempt = next) {
            next = attempt->next;
            /* A session that is held up must not hold up the others' waiters. */
            struct session *session = attempt->handle->connection->session;
            if (!session_try_lock(session))
                continue;
            identity_assume(&session->rules->user);
            session_unlock(session);
            int result =
                verdict_allows(attempt->handle->level, NEED_CONTENT) ? try_lock(attempt) : -EACCES;
            if (result != -EAGAIN)
                unpark(attempt, result);
        }
    }
    is_retrying = false;
    return NULL;
}

void locks_interrupt(struct connection *connection, uint64_t unique)
{
    HOLD(&waiting_lock);
    for (struct lock_attempt *attempt = waiting, *next; attempt; attempt = next) {
        next = attempt->next;
        if (attempt->handle->connection == connection && (!unique || attempt->unique == unique))
            unpark(attempt, unique ? -EINTR : -ENOTCONN);
    }
}

static int park(const struct lock_attempt *attempt)
{
    struct connection *connection = attempt->handle->connection;
    HOLD(&waiting_lock);
    if (connection_was_interrupted(connection, attempt->unique))
        return connection->ending ? -ENOTCONN : -EINTR;
    if (!is_retrying)
        is_retrying = thread_start("locks", retry, NULL) == 0;
    struct lock_attempt *parked = is_retrying ? malloc(sizeof *parked) : NULL;
    if (!parked)
        return -ENOLCK;
    *parked = *attempt;
    connection_ref(connection);
    DL_APPEND(waiting, parked);
    wake_waiting();
    return 0;
}

/* A lock on the host's file would not move to a draft's copy, so the copy is made first. */
static int prepare(fuse_req_t req, struct handle *handle, bool takes_descriptor)
{
    autocall struct call call = call_begin(req);
    const struct judged_path judged = handle_path(handle);
    int result = handle_check(&call, handle, call.need);
    if (result == 0 && takes_descriptor && change_check_descriptors(&call, &judged) < 0)
        return -ENOLCK;
    autonodefile struct node_file copy = NODE_FILE_INITIALIZER;
    if (result == 0 && handle->is_borrowed && verdict_allows(handle->level, NEED_WRITE) &&
        resolve_open(&call, handle->node, NEED_WRITE, NULL, O_PATH, &copy) == -ENOMEM)
        return -ENOLCK;
    return result;
}

static void set_lock(struct lock_attempt *attempt, const struct fuse_file_info *info, bool waits)
{
    attempt->handle = handle_of(info);
    attempt->owner = info->lock_owner;
    attempt->unique = request_unique();
    int result =
        is_unlock(attempt) ? 0 : prepare(attempt->req, attempt->handle, !attempt->flock_operation);
    result = result ?: try_lock(attempt);
    if (result == 0)
        wake_waiting();
    if (result != -EAGAIN || !waits || (result = park(attempt)) < 0)
        answer(attempt, result);
}

void op_setlk(fuse_req_t req, fuse_ino_t id UNUSED, struct fuse_file_info *info, struct flock *lock,
              int waits)
{
    set_lock(&(struct lock_attempt){.req = req, .range = *lock}, info, waits);
}

void op_flock(fuse_req_t req, fuse_ino_t id UNUSED, struct fuse_file_info *info, int operation)
{
    set_lock(&(struct lock_attempt){.req = req, .flock_operation = operation & ~LOCK_NB}, info,
             !(operation & LOCK_NB));
}

/* The source does not say whose a lock is. With one other owner here, it is most likely that. */
static pid_t likely_holder(const struct open_inode *opened, uint64_t asker)
{
    pid_t pid = 0;
    int others = 0;
    for (const struct lock_owner *owner = opened->lock_owners; owner; owner = owner->next)
        if (owner->id != asker && others++ == 0)
            pid = owner->pid;
    return others == 1 ? pid : 0;
}

static int test_lock(fuse_req_t req, struct handle *handle, uint64_t asker, struct flock *lock)
{
    HOLD(&handle->opened->mutex);
    lock->l_pid = 0;
    if (!guard_wal(handle, lock)) {
        explain_wal(req, handle);
        lock->l_type = F_WRLCK;
        return 0;
    }
    const struct lock_owner *owner = find_owner(handle->opened, asker);
    if (fcntl(owner ? owner->fd : handle->fd, F_OFD_GETLK, lock) < 0)
        return -errno;
    if (lock->l_start == WAL_STAND_IN)
        lock->l_start = WAL_USER_BYTE;
    if (lock->l_pid < 0)
        lock->l_pid = likely_holder(handle->opened, asker);
    return 0;
}

void op_getlk(fuse_req_t req, fuse_ino_t id UNUSED, struct fuse_file_info *info, struct flock *lock)
{
    int result = prepare(req, handle_of(info), false);
    if (result == 0 && (result = test_lock(req, handle_of(info), info->lock_owner, lock)) == 0)
        fuse_reply_lock(req, lock);
    call_fail(&(struct call){.req = req}, result);
}
