#include "daemon/inode/handle.h"

#include <fcntl.h>
#include <string.h>
#include <utlist.h>

#include "base/file.h"
#include "base/text.h"
#include "daemon/cache/notify.h"
#include "daemon/cache/read_ahead.h"
#include "daemon/kernel/patch.h"
#include "daemon/kernel/protocol.h"

enum {
    /* Below this, keeping a second copy in the page cache beats registering a backing file. */
    CACHED_READ_MAX = 1 << 20,
    SENT_MAX = 128 << 10,
};

struct handle *handle_of(const struct fuse_file_info *info)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel returns what handle_open() gave it */
    return (struct handle *)(uintptr_t)info->fh;
}

struct handle *handle_first(const struct node *node)
{
    return !node->is_dir && node->opened ? node->opened->handles : NULL;
}

static bool must_see_io(const struct volume *volume)
{
    return volume->checked || quota_is_active(volume->size) || quota_is_active(volume->disk);
}

static bool wants_passthrough(const struct handle *handle, const struct stat *st)
{
    const struct volume *volume = handle->volume;
    if (!handle->connection->passthrough || volume->refuses_passthrough || volume->leaf ||
        must_see_io(volume) || handle->is_borrowed || handle->guard ||
        handle->opened->cached_count > 0)
        return false;
    return handle->writes || handle->is_wal_index || volume->uncached ||
           st->st_size > CACHED_READ_MAX;
}

/* The kernel opens the backing file's path anew for each user, with that user's flags. */
static void try_passthrough(struct handle *handle)
{
    struct kernel_backing_map map = {.fd = handle->fd};
    int id = ioctl(handle->connection->fd, KERNEL_BACKING_OPEN, &map);
    if (id > 0)
        handle->opened->backing_id = id;
    else if (errno == EPERM)
        handle->connection->passthrough = false;
    else if (errno == ELOOP || errno == EOPNOTSUPP)
        handle->volume->refuses_passthrough = true;
}

static struct open_mode choose_mode(struct handle *handle, const struct stat *st)
{
    struct node *node = handle->node;
    struct open_inode *opened = handle->opened;
    const struct volume *volume = handle->volume;
    /* A flush only ends locks and reports late errors, and it costs a round trip. */
    bool skips_flush = handle->writes ? handle->is_new && !handle->reads && !volume->traits.remote
                                      : !opened->passthrough_count && !opened->cached_count;
    struct open_mode mode = {skips_flush ? KERNEL_OPEN_NOFLUSH : 0};
    if (!opened->backing_id && wants_passthrough(handle, st))
        try_passthrough(handle);
    handle->is_passthrough = opened->backing_id != 0;
    if (handle->is_passthrough) {
        opened->passthrough_count++;
        node->passed_reads |= handle->reads;
        node->passed_writes |= handle->reads && handle->writes;
        node->may_be_mapped |= handle->reads && handle->writes;
        handle->connection->has_mapped |= node->may_be_mapped;
        node->cached = 0;
        mode.flags |= KERNEL_OPEN_PASSTHROUGH;
        mode.backing_id = opened->backing_id;
        return mode;
    }
    /* Without read access a file cannot be mapped, and filling the cache would be wasted. */
    if (!handle->reads || (volume->uncached && handle->connection->maps_direct_files))
        mode.flags |= FOPEN_DIRECT_IO;
    else if (node->cached == node_stamp(st) && !volume->uncached && !handle->is_wal_index)
        mode.flags |= FOPEN_KEEP_CACHE;
    node->cached = mode.flags & FOPEN_DIRECT_IO ? 0 : node_stamp(st);
    opened->cached_count++;
    opened->cached_readers += handle->reads;
    return mode;
}

/* Only the creator of a file gets an answer to its open. */
static struct open_mode count_kept(struct handle *handle)
{
    handle->opened->cached_count++;
    handle->opened->cached_readers += handle->reads;
    return (struct open_mode){handle->reads ? 0 : FOPEN_DIRECT_IO};
}

/*
 * Whoever opens a small file is about to read it. Sending it along saves the request for that, and
 * the one for the access time that the kernel would make later.
 */
static bool send_content(struct handle *handle, size_t size)
{
    const struct connection *connection = handle->connection;
    autofree char *data = malloc(size + 1);
    int64_t began = clock_read_ns(CLOCK_MONOTONIC);
    bool is_whole = data && pread(handle->fd, data, size + 1, 0) == (ssize_t)size;
    handle->has_waited = read_ahead_has_waited(began, size);
    return is_whole &&
           notify_store(connection->fd, node_id(connection, handle->node), data, size) == 0;
}

/* 1 if the content is to be sent, and then `opened->mutex` is held; else 0 or an error. */
static int add_to_node(struct handle *handle, const struct stat *st, struct open_mode *mode)
{
    struct node *node = handle->node;
    HOLD_CONNECTION(handle->connection);
    if (node->opened && node->opened->backing_id && (must_see_io(handle->volume) || handle->guard))
        return -EBUSY; /* a reload has limited the mount, and the kernel cannot mix the modes */
    bool is_first = !node->opened;
    if (is_first) {
        if (!(node->opened = malloc(sizeof *node->opened)))
            return -ENOMEM;
        *node->opened = (struct open_inode){.mutex = PTHREAD_MUTEX_INITIALIZER, .wal_guard = -1};
    }
    handle->opened = node_hold(node)->opened;
    *mode = handle->connection->is_cached ? count_kept(handle) : choose_mode(handle, st);
    DL_APPEND(handle->connection->handles, handle);
    DL_APPEND2(handle->opened->handles, handle, sibling_prev, sibling_next);
    bool starts_empty =
        !handle->connection->is_cached &&
        !(mode->flags & (FOPEN_KEEP_CACHE | FOPEN_DIRECT_IO | KERNEL_OPEN_PASSTHROUGH));
    return is_first && starts_empty && !handle->writes && !handle->volume->traits.remote &&
           st->st_size > 0 && st->st_size <= SENT_MAX && node->told == node_stamp(st) &&
           pthread_mutex_trylock(&handle->opened->mutex) == 0;
}

static int join_node(struct handle *handle, const struct stat *st)
{
    struct open_mode mode = {0};
    int sends = add_to_node(handle, st, &mode);
    if (sends < 0)
        return sends;
    /* No other open is answered meanwhile, so no read can be in flight. */
    if (!sends)
        pthread_mutex_lock(&handle->opened->mutex);
    else if (send_content(handle, (size_t)st->st_size))
        mode.flags |= FOPEN_KEEP_CACHE;
    pthread_mutex_unlock(&handle->opened->mutex);
    if (handle->is_new || !handle->connection->is_cached)
        patch_open_reply(mode);
    return 0;
}

static int count_as_open(struct handle *handle, bool is_open)
{
    struct quota *quotas[] = {handle->volume->disk, handle->volume->size};
    int result = 0;
    for (size_t i = 0; i < ARRAY_SIZE(quotas) && result == 0; i++) {
        if (is_open ? !quota_is_active(quotas[i]) || handle->is_borrowed : !handle->is_counted[i])
            continue;
        struct stat st;
        if (is_open && fstat(handle->fd, &st) == 0)
            handle->real_ino = st.st_ino;
        quota_lock(quotas[i]);
        if (is_open)
            result = quota_open(quotas[i], handle->real_ino);
        else
            quota_close(quotas[i], handle->real_ino);
        quota_unlock(quotas[i]);
        handle->is_counted[i] = is_open && result == 0;
    }
    return result;
}

void handle_stop_writing(struct handle *handle)
{
    handle->connection->session->draft_writers -=
        handle->writes && volume_copies_on_write(handle->volume);
    handle->writes = false;
}

static void free_handle(struct handle *handle)
{
    struct session *session = handle->connection->session;
    close_fd(&handle->fd);
    count_as_open(handle, false);
    session_count_descriptors(session, -1);
    handle_stop_writing(handle);
    volume_unref(handle->volume);
    free(handle->path);
    free(handle);
}

int handle_open(const struct call *call, struct node *node, struct node_file *target, bool is_new,
                struct fuse_file_info *info)
{
    struct handle *handle = malloc(sizeof *handle);
    if (!handle)
        return -ENOMEM;
    *handle = (struct handle){
        .connection = call->connection,
        .node = node,
        .volume = volume_ref(target->judged.volume),
        .path = strdup(target->judged.path),
        .fd = steal_fd(&target->fd),
        .opener = call->pid,
        .size = target->file.st.st_size,
        .reads = (info->flags & O_ACCMODE) != O_WRONLY && !(info->flags & O_PATH),
        .writes = (info->flags & O_ACCMODE) != O_RDONLY,
        .is_new = is_new,
        .is_wal_index = text_ends_with(target->judged.path, "-shm"),
        .is_borrowed = target->file.borrowed,
        .level = target->judged.verdict.level,
        .guard = (info->flags & O_ACCMODE) != O_RDONLY ? target->judged.verdict.guard : GUARD_NONE,
        .users = 1,
        .volume_openings = target->judged.volume->openings,
        .shown_ino = target->file.st.st_ino,
        .mode = is_new && (~target->file.st.st_mode & (S_IRUSR | S_IWUSR))
                    ? 0
                    : (uint16_t)target->file.st.st_mode,
    };
    session_count_descriptors(call->session, 1);
    call->session->draft_writers += handle->writes && volume_copies_on_write(handle->volume);
    int result = handle->path ? count_as_open(handle, true) : -ENOMEM;
    if (result < 0 || (result = join_node(handle, &target->file.st)) < 0) {
        free_handle(handle);
        return result;
    }
    info->fh = (uintptr_t)handle;
    return 0;
}

/* Returns what the node's handles shared, if this was the last. */
static struct open_inode *leave_node(struct handle *handle)
{
    struct connection *connection = handle->connection;
    struct open_inode *opened = handle->opened;
    HOLD_CONNECTION(connection);
    DL_DELETE(connection->handles, handle);
    DL_DELETE2(opened->handles, handle, sibling_prev, sibling_next);
    opened->cached_count -= !handle->is_passthrough;
    opened->cached_readers -= !handle->is_passthrough && handle->reads;
    if (handle->is_passthrough && --opened->passthrough_count == 0) {
        ioctl(connection->fd, KERNEL_BACKING_CLOSE, &opened->backing_id);
        opened->backing_id = 0;
    }
    bool is_last = !opened->handles;
    if (is_last)
        handle->node->opened = NULL;
    node_release(connection, handle->node);
    return is_last ? opened : NULL;
}

void handle_close(struct handle *handle)
{
    struct open_inode *last = leave_node(handle);
    if (last) {
        close_fd(&(int){last->wal_guard});
        pthread_mutex_destroy(&last->mutex);
        free(last);
    }
    free_handle(handle);
}

struct judged_path handle_path(const struct handle *handle)
{
    return (struct judged_path){
        .volume = handle->volume,
        .path = handle->path,
        .is_top = handle->volume->leaf != NULL,
        .verdict.level = (enum verdict_level)handle->level,
    };
}

int handle_check(const struct call *call, const struct handle *handle, enum need need)
{
    struct judged_path judged = handle_path(handle);
    judged.is_open = true;
    return gate_check(call, &judged, need == NEED_READ ? NEED_CONTENT : need,
                      need == NEED_WRITE ? "write" : "read");
}

int handle_lend(const struct call *call, struct node *node, bool only_unlinked,
                struct judged_path *judged, struct source_file *file)
{
    HOLD_CONNECTION(call->connection);
    const struct handle *handle = handle_first(node);
    /* A kept handle must not lead back to the host's file once a rename has copied that. */
    while (handle && call->connection->is_cached && handle->is_borrowed && !node->is_borrowed)
        handle = handle->sibling_next;
    if (!handle || (only_unlinked && !node->is_unlinked))
        return -ESTALE;
    judged_path_free(judged);
    *judged = handle_path(handle);
    judged->verdict.level = verdict_stricter(handle->level, node->level);
    if (!(judged->path = strdup(handle->path)))
        return -ENOMEM;
    file->borrowed = handle->is_borrowed;
    int fd = fcntl(handle->fd, F_DUPFD_CLOEXEC, 0);
    return fd < 0 ? -errno : fd;
}

int handle_lend_new(const struct call *call, const struct node *node, mode_t *mode)
{
    HOLD_CONNECTION(call->connection);
    const struct handle *handle = handle_first(node);
    /* A handle that is only kept says nothing of who has the file open. */
    if (!handle || !handle->is_new || !node->names ||
        (call->connection->is_cached && handle->opener != call->pid))
        return -1;
    *mode = node->mode;
    return fcntl(handle->fd, F_DUPFD_CLOEXEC, 0);
}

void handle_follow_copy(struct connection *connection, struct node *node, int fd)
{
    HOLD_CONNECTION(connection);
    node->is_borrowed = false;
    connection->draft_changes++;
    struct handle *handle = handle_first(node);
    for (; handle; handle = handle->sibling_next) {
        if (!handle->is_borrowed)
            continue;
        autoclose int copy = open(file_fd_path(fd).text, O_RDONLY | O_CLOEXEC);
        if (copy >= 0 && dup3(copy, handle->fd, O_CLOEXEC) >= 0)
            handle->is_borrowed = false;
    }
}

void handle_follow_save(struct connection *connection, struct node *node, struct volume *volume,
                        int fd)
{
    HOLD_CONNECTION(connection);
    struct handle *handle = handle_first(node);
    for (; handle; handle = handle->sibling_next) {
        if (dup3(fd, handle->fd, O_CLOEXEC) < 0)
            continue;
        /* So that a reload judges it as the copy. */
        volume_unref(handle->volume);
        handle->volume = volume_ref(volume);
    }
}
