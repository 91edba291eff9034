#include "daemon/kernel/connection.h"

#include <fcntl.h>
#include <malloc.h>
#include <utlist.h>

#include "base/clock.h"
#include "daemon/admin/stalled.h"
#include "daemon/gate/view_tree.h"
#include "daemon/inode/handle.h"
#include "daemon/inode/node.h"
#include "daemon/kernel/request.h"
#include "daemon/ops/listing.h"

static pthread_mutex_t list_lock = PTHREAD_MUTEX_INITIALIZER;
static struct connection *listed;
static size_t listed_count;

static int add_root(struct connection *connection, struct error *err)
{
    struct session *session = connection->session;
    if (stalled_lock_session(session, err) < 0)
        return -ETIMEDOUT;
    autofree char *view_path = view_tree_root(session, connection->view);
    int result = view_path ? node_make_root(connection, view_path) : -ENOMEM;
    pthread_rwlock_unlock(&session->lock);
    return result;
}

struct connection *connection_new(struct session *session, enum daemon_view view, bool shared,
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
        .shared = shared,
        .fd = fd,
        .lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP,
        .generation = 1,
        .invalidations = INVALIDATION_QUEUE_INITIALIZER,
    };
    int result = add_root(connection, err);
    if (result == 0 && fcntl(fd, F_SETFL, O_NONBLOCK) < 0)
        result = -errno;
    if (result < 0 || (result = request_start_session(connection)) < 0) {
        if (result != -ETIMEDOUT)
            error_fill_system(err, result, "cannot serve the mount");
        connection_unref(connection);
        return NULL;
    }
    HOLD(&list_lock);
    connection_ref(connection);
    LL_PREPEND(listed, connection);
    listed_count++;
    session->connections++;
    return connection;
}

struct connection *connection_ref(struct connection *connection)
{
    connection->references++;
    return connection;
}

void connection_unref(struct connection *connection)
{
    if (--connection->references > 0)
        return;
    while (connection->handles)
        handle_close(connection->handles);
    while (connection->listings)
        listing_free(connection, connection->listings);
    node_free_all(connection);
    invalidate_free(&connection->invalidations);
    request_end_session(connection);
    session_unref(connection->session);
    free(connection);
    malloc_trim(0);
}

void connection_unlist(struct connection *connection)
{
    HOLD(&list_lock);
    if (listed)
        LL_DELETE(listed, connection);
    listed_count--;
    connection->session->connections--;
    connection->references--;
}

struct connections connection_list(const struct session *session)
{
    HOLD(&list_lock);
    struct connections list = {calloc(listed_count + 1, sizeof(struct connection *))};
    list.failed = !list.items;
    for (struct connection *each = listed; list.items && each; each = each->next)
        if (!session || each->session == session)
            list.items[list.count++] = connection_ref(each);
    return list;
}

void connections_free(struct connections *list)
{
    for (size_t i = 0; i < list->count; i++)
        connection_unref(list->items[i]);
    free(list->items);
}

void connection_note_interrupt(struct connection *connection, uint64_t unique)
{
    HOLD(&connection->lock);
    connection->interrupts[connection->interrupt_count++ % CONNECTION_INTERRUPTS] = unique;
}

bool connection_was_interrupted(struct connection *connection, uint64_t unique)
{
    HOLD(&connection->lock);
    for (size_t i = 0; i < CONNECTION_INTERRUPTS; i++)
        if (connection->interrupts[i] == unique)
            return true;
    return connection->ending;
}
