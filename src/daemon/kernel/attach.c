#include "daemon/kernel/attach.h"

#include <fcntl.h>
#include <malloc.h>

#include "base/clock.h"
#include "daemon/admin/stalled.h"
#include "daemon/cache/invalidator.h"
#include "daemon/gate/view_tree.h"
#include "daemon/kernel/patch.h"
#include "daemon/ops/dispatch.h"
#include "daemon/ops/listing.h"
#include "daemon/ops/locks.h"

static int add_root(struct connection *connection, struct error *err)
{
    struct session *session = connection->session;
    if (stalled_lock_session(session, err) < 0)
        return -ETIMEDOUT;
    autofree char *view_path = view_tree_root(session, connection->view);
    connection_lock(connection);
    int result = view_path ? node_make_root(connection, view_path) : -ENOMEM;
    connection_unlock(connection);
    session_unlock(session);
    return result;
}

static int start_libfuse(struct connection *connection)
{
    struct fuse_args arguments = FUSE_ARGS_INIT(1, (char *[]){"sbxfs"});
    struct fuse_session *fuse =
        fuse_session_new(&arguments, &dispatch_operations, sizeof dispatch_operations, connection);
    fuse_opt_free_args(&arguments);
    if (!fuse)
        return -ENOMEM;
    int result = fuse_session_custom_io(fuse, &patch_io, connection->fd);
    if (result < 0)
        fuse_session_destroy(fuse);
    else
        connection->fuse = fuse;
    return result;
}

static void destroy(struct connection *connection)
{
    for (struct handle *handle; (handle = connection->handles);) {
        locks_release(handle);
        handle_close(handle);
    }
    listing_free_all(connection);
    node_free_all(connection);
    invalidate_free(&connection->invalidations.work);
    if (connection->fuse)
        fuse_session_destroy(connection->fuse);
    else
        close(connection->fd);
    session_unref(connection->session);
    free(connection);
    malloc_trim(0);
}

struct connection *attach_connection(struct session *session, enum daemon_view view, unsigned flags,
                                     int fd, struct error *err)
{
    /* The sidecar stores these numbers, so a new daemon must not repeat an old one's. */
    static uint64_t last_id;
    if (!last_id)
        last_id = (uint64_t)clock_wall_ms() * 1000;
    struct connection *connection = malloc(sizeof *connection);
    if (!connection) {
        close(fd);
        error_fill_system(err, ENOMEM, "cannot serve the mount");
        return NULL;
    }
    *connection = (struct connection){
        .references = 1,
        .id = ++last_id,
        .session = session_ref(session),
        .view = view,
        .shared = flags & DAEMON_ATTACH_SHARED,
        .no_git = flags & DAEMON_ATTACH_NO_GIT,
        .is_cached = flags & DAEMON_ATTACH_CACHED,
        .fd = fd,
        .lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP,
        .generation = 1,
        .invalidations = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER,
                          PTHREAD_COND_INITIALIZER, .run = invalidator_run},
        .destroy = destroy,
    };
    int result = add_root(connection, err);
    if (result == 0 && fcntl(fd, F_SETFL, O_NONBLOCK) < 0)
        result = -errno;
    if (result < 0 || (result = start_libfuse(connection)) < 0) {
        if (result != -ETIMEDOUT)
            error_fill_system(err, result, "cannot serve the mount");
        connection_unref(connection);
        return NULL;
    }
    connection_enlist(connection);
    return connection;
}
