#include "base/stall.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <utlist.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/lock.h"
#include "base/mountinfo.h"
#include "base/path.h"

/* The caller frees it if it is answered in time. Otherwise its thread does. */
struct timed_call {
    struct timed_call *next; /* among the overdue */
    void (*call)(struct timed_call *attempt);
    bool is_answered, is_overdue;
    int result; /* these three are for stall_look() */
    mode_t type;
    char target[PATH_MAX];
    char path[];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t answered = PTHREAD_COND_INITIALIZER;
static struct timed_call *overdue;

struct mount_search {
    const char *path;
    size_t length; /* of the longest mount point above it so far */
};

static int note_mount_above(void *context, const struct mount_entry *entry)
{
    struct mount_search *search = context;
    if (path_below(search->path, entry->point) && strlen(entry->point) > search->length)
        search->length = strlen(entry->point);
    return 0;
}

/* How much of `path` is its mount point; all of it if the mount table cannot tell. */
static size_t mount_point_length(const char *path)
{
    struct mount_search search = {path, 0};
    return mountinfo_each(note_mount_above, &search) < 0 || !search.length ? strlen(path)
                                                                           : search.length;
}

/* With the lock. */
static bool is_known_to_stall(const char *path)
{
    size_t length = overdue ? mount_point_length(path) : 0;
    for (const struct timed_call *each = overdue; each; each = each->next)
        if (strncmp(each->path, path, length) == 0 && mount_point_length(each->path) == length)
            return true;
    return false;
}

static void *make_call(void *argument)
{
    struct timed_call *attempt = argument;
    attempt->call(attempt);
    HOLD(&lock);
    attempt->is_answered = true;
    if (attempt->is_overdue && overdue) {
        LL_DELETE(overdue, attempt);
        free(attempt);
    }
    pthread_cond_broadcast(&answered);
    return NULL;
}

/* Signals are for the program's own threads. */
static int start_thread(struct timed_call *attempt, pthread_t *thread)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int failure = pthread_create(thread, NULL, make_call, attempt);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return -failure;
}

/* After a failure the attempt is no longer the caller's. */
static int await_answer(struct timed_call *attempt, pthread_t *thread)
{
    HOLD(&lock);
    int result = is_known_to_stall(attempt->path) ? -ETIMEDOUT : start_thread(attempt, thread);
    if (result < 0) {
        free(attempt);
        return result;
    }
    int64_t deadline = clock_monotonic_ms() + STALL_SECONDS * 1000;
    while (!attempt->is_answered && lock_wait_until(&answered, &lock, deadline))
        continue;
    if (attempt->is_answered)
        return 0;
    attempt->is_overdue = true;
    LL_PREPEND(overdue, attempt);
    pthread_detach(*thread);
    return -ETIMEDOUT;
}

/* On success the caller frees *done. */
static int attempt_call(const char *path, void (*call)(struct timed_call *),
                        struct timed_call **done)
{
    size_t size = strlen(path) + 1;
    struct timed_call *attempt = calloc(1, sizeof *attempt + size);
    if (!attempt)
        return -ENOMEM;
    attempt->call = call;
    memcpy(attempt->path, path, size);
    pthread_t thread = {0};
    int result = await_answer(attempt, &thread);
    if (result == 0) {
        pthread_join(thread, NULL);
        *done = attempt;
    }
    return result;
}

/* The type and device of what is at `path`, if the kernel's caches have them. It never waits. */
static int stat_cached(const char *path, struct statx *st)
{
    const struct open_how how = {.flags = O_PATH | O_NOFOLLOW | O_CLOEXEC,
                                 .resolve = RESOLVE_CACHED};
    autoclose int fd = (int)syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof how);
    return fd < 0 || statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE, st) < 0 ? -errno
                                                                                           : 0;
}

/* NFS and FUSE pass every statfs(2) on to their server. */
static void ask_server(struct timed_call *attempt)
{
    /* A mount of sbxfs may cover the path, and its daemon may be the one that is asking. */
    struct statx st;
    if (statx(AT_FDCWD, attempt->path, AT_STATX_DONT_SYNC | AT_NO_AUTOMOUNT, 0, &st) == 0 &&
        !mountinfo_is_sbxfs(makedev(st.stx_dev_major, st.stx_dev_minor)))
        statfs(attempt->path, &(struct statfs){0});
}

int stall_probe(const char *path)
{
    /* A file system on a block device has no server, and so is not worth a thread. */
    struct statx st = {0};
    if (stat_cached(path, &st) == 0 && st.stx_dev_major != 0)
        return 0;
    autofree struct timed_call *done = NULL;
    return attempt_call(path, ask_server, &done);
}

static int probe_if_below(void *path, const struct mount_entry *entry)
{
    /* Asking at an automount point would mount it. */
    bool is_exempt =
        strcmp(entry->type, SBXFS_MOUNT_TYPE) == 0 || strcmp(entry->type, "autofs") == 0;
    return !is_exempt && path_below(entry->point, path) ? stall_probe(entry->point) : 0;
}

int stall_probe_below(const char *path)
{
    return mountinfo_each(probe_if_below, (void *)path);
}

static void look(struct timed_call *attempt)
{
    struct statx st;
    const int flags = AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT | AT_STATX_DONT_SYNC;
    if (statx(AT_FDCWD, attempt->path, flags, STATX_TYPE, &st) < 0 ||
        (S_ISLNK(st.stx_mode) && readlink(attempt->path, attempt->target, PATH_MAX - 1) < 0))
        attempt->result = -errno;
    else
        attempt->type = st.stx_mode & S_IFMT;
}

int stall_look(const char *path, mode_t *type, char target[PATH_MAX])
{
    struct statx st = {0};
    int result = stat_cached(path, &st);
    *type = st.stx_mode & S_IFMT;
    *target = '\0';
    if (result == -ENOENT || (result == 0 && *type != S_IFLNK))
        return result;
    autofree struct timed_call *done = NULL;
    *type = 0;
    result = attempt_call(path, look, &done);
    if (!done)
        return error_value(result);
    *type = done->type;
    memcpy(target, done->target, PATH_MAX);
    return done->result;
}
