#include "ipc/keeper_client.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/path.h"
#include "base/program.h"
#include "base/socket.h"
#include "base/spawn.h"
#include "base/traits.h"
#include "base/tree.h"
#include "ipc/layout.h"
#include "ipc/mounts.h"

enum {
    TIMEOUT_MS = 30 * 1000,
    LOG_BYTES_MAX = 1 << 20,
    SPARE_FD = 10, /* above those that a keeper inherits */
};

static int open_in(const struct workspace *workspace, const char *name, int flags,
                   struct error *err)
{
    autofree char *path = path_join(workspace->dir, name);
    autoclose int fd = path ? open(path, flags | O_CREAT | O_CLOEXEC, 0600) : -1;
    int moved = fd < 0 ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, SPARE_FD);
    return moved < 0 ? error_system(err, errno, "cannot open %s/%s", workspace->dir, name) : moved;
}

/* A network file system may lack locks or sockets, and another machine may hold the lock. */
static int advise_if_remote(const struct workspace *workspace, int result, struct error *err)
{
    autoclose int dir = open(workspace->dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (dir < 0 || !traits_of(dir).remote)
        return result;
    return error_set(err, result,
                     "%s; the state directory is on a network or FUSE file system, which needs "
                     "locks and Unix sockets and serves one machine at a time; set SBXFS_STATE_DIR "
                     "to a directory on a local disk",
                     err->message);
}

static int take_start_lock(const struct workspace *workspace, struct error *err)
{
    if (mkdir(workspace->dir, 0700) < 0 && errno != EEXIST)
        return error_system(err, errno, "cannot make %s", workspace->dir);
    autoclose int start_lock = open_in(workspace, "start.lock", O_RDWR, err);
    if (start_lock >= 0 && TEMP_FAILURE_RETRY(flock(start_lock, LOCK_EX)) < 0)
        return advise_if_remote(workspace,
                                error_system(err, errno, "cannot lock %s", workspace->dir), err);
    return steal_fd(&start_lock);
}

/*
 * Takes the workspace's lock, waiting for processes that are on their way out. While it is held by
 * others, `socket` is tried; if that answers and `answer` is not NULL, it is returned there.
 */
static int take_lock(const struct workspace *workspace, const char *socket, int *answer,
                     struct error *err)
{
    autoclose int lock = open_in(workspace, WORKSPACE_LOCK, O_RDWR, err);
    int64_t deadline = clock_monotonic_ms() + TIMEOUT_MS;
    while (lock >= 0 && flock(lock, LOCK_EX | LOCK_NB) < 0) {
        if (errno != EWOULDBLOCK)
            return error_system(err, errno, "cannot lock %s", workspace->dir);
        autoclose int fd = socket_connect(workspace->dir, socket);
        if (fd >= 0 && answer) {
            *answer = steal_fd(&fd);
            return -EALREADY;
        }
        if (clock_monotonic_ms() > deadline)
            return advise_if_remote(workspace,
                                    error_set(err, ETIMEDOUT,
                                              "the processes of the workspace in %s do not end",
                                              workspace->dir),
                                    err);
        poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, fd >= 0 ? TIMEOUT_MS : 2);
    }
    return steal_fd(&lock);
}

static int listen_for_sidecar(const struct workspace *workspace, struct error *err)
{
    autoclose int fd = socket_listen(workspace->dir, WORKSPACE_SOCKET);
    int moved = fd < 0 ? fd : fcntl(fd, F_DUPFD_CLOEXEC, SPARE_FD);
    if (moved >= 0)
        return moved;
    int result = error_system(err, fd < 0 ? fd : errno, "cannot listen in %s", workspace->dir);
    return advise_if_remote(workspace, result, err);
}

static int open_log(const struct workspace *workspace, struct error *err)
{
    autofree char *path = path_join(workspace->dir, KEEPER_LOG);
    struct stat st;
    bool large = path && stat(path, &st) == 0 && st.st_size > LOG_BYTES_MAX;
    return open_in(workspace, KEEPER_LOG, O_WRONLY | O_APPEND | (large ? O_TRUNC : 0), err);
}

static int start_keeper(const struct workspace *workspace, int listener, int lock,
                        struct error *err)
{
    autofree char *program = program_find("sbxfs-keeper", err);
    autoclose int log = program ? open_log(workspace, err) : -ENOENT;
    if (log < 0)
        return log;
    char *argv[WORKSPACE_WORDS + 3] = {program, "detach"};
    workspace_to_words(workspace, argv + 2);
    _Static_assert(KEEPER_LISTENER_FD == 3 && KEEPER_LOCK_FD == 4, "the positions in SPAWN_FDS");
    pid_t pid = spawn_start(
        &(struct spawn){argv, SPAWN_FDS(SPAWN_NULL, log, log, listener, lock), .may_mount = true});
    if (pid < 0)
        return error_system(err, pid, "cannot start %s", program);
    /* It forks at once, so that the keeper is no child of ours. */
    spawn_wait(pid, 0);
    return 0;
}

int keeper_connect(const struct workspace *workspace, struct error *err)
{
    autoclose int fd = socket_connect(workspace->dir, WORKSPACE_SOCKET);
    if (fd >= 0)
        return steal_fd(&fd);
    autoclose int start_lock = take_start_lock(workspace, err);
    autoclose int lock =
        start_lock < 0 ? start_lock : take_lock(workspace, WORKSPACE_SOCKET, &fd, err);
    if (lock < 0)
        return lock == -EALREADY ? steal_fd(&fd) : lock;
    autoclose int listener = listen_for_sidecar(workspace, err);
    if (listener < 0)
        return listener;
    /* Being in the queue first, this connection is sure to hear why a start fails. */
    if ((fd = socket_connect(workspace->dir, WORKSPACE_SOCKET)) < 0)
        return error_system(err, fd, "cannot connect to the workspace in %s", workspace->dir);
    int result = start_keeper(workspace, listener, lock, err);
    return result < 0 ? result : steal_fd(&fd);
}

int keeper_serve(const struct workspace *workspace, struct error *err)
{
    autoclose int running = -1;
    autoclose int start_lock = take_start_lock(workspace, err);
    autoclose int lock =
        start_lock < 0 ? start_lock : take_lock(workspace, WORKSPACE_SOCKET, &running, err);
    if (lock == -EALREADY)
        return error_set(err, lock,
                         "the workspace of %s is running already; end it with sbxfs stop",
                         workspace->origin);
    autoclose int listener = lock < 0 ? lock : listen_for_sidecar(workspace, err);
    if (listener < 0)
        return listener;
    if (dup2(listener, KEEPER_LISTENER_FD) < 0 || dup2(lock, KEEPER_LOCK_FD) < 0)
        return error_system(err, errno, "cannot start the keeper");
    char *argv[WORKSPACE_WORDS + 3] = {"sbxfs-keeper", "serve"};
    workspace_to_words(workspace, argv + 2);
    return program_exec(argv[0], argv, err);
}

int keeper_stop(const struct workspace *workspace, struct error *err)
{
    if (access(workspace->dir, F_OK) < 0)
        return 0;
    autoclose int start_lock = take_start_lock(workspace, err);
    autoclose int lock =
        start_lock < 0 ? start_lock : take_lock(workspace, KEEPER_SOCKET, NULL, err);
    if (lock < 0)
        return lock;
    /* The keeper has done this, unless it was killed or its mount namespace is another. */
    keeper_clean(workspace, true);
    return 0;
}

int keeper_lock_stopped(const struct workspace *workspace, struct error *err)
{
    autoclose int running = -1;
    return take_lock(workspace, WORKSPACE_SOCKET, &running, err);
}

void keeper_clean(const struct workspace *workspace, bool memory)
{
    mounts_clear_views(workspace->dir, NULL);
    mounts_clear_dead(workspace->origin, NULL);
    autofree char *folder = memory ? layout_memory(workspace->dir) : NULL;
    struct stat st;
    /* Anyone can make that name, since the folder is in /dev/shm. */
    if (!folder || lstat(folder, &st) < 0 || st.st_uid != geteuid())
        return;
    int result = tree_remove(AT_FDCWD, folder);
    if (result < 0)
        report("cannot remove %s: %s", folder, strerror(-result));
}
