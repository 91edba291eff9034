#include "daemon/kernel/pin_wait.h"

#include <fcntl.h>
#include <string.h>

#include "base/clock.h"
#include "daemon/admin/relay.h"
#include "daemon/admin/stalled.h"
#include "daemon/cache/sync.h"
#include "daemon/gate/resolve.h"
#include "daemon/kernel/protocol.h"

enum {
    TRIES_MAX = 3, /* a sidecar that dies is started again */
    SWEEP_MS = 300,
    CHECK_MS = 100, /* between two checks whether a request should stop waiting */
};

/* Stores the nodes that the request changes, or changes a name in, and returns their count. */
static size_t find_changed(const struct connection *connection, const char *request, size_t length,
                           uint64_t nodes[2])
{
    const struct fuse_in_header *header = (const void *)request;
    const void *body = header + 1;
    nodes[0] = header->nodeid;
    if (length < sizeof *header + sizeof(uint64_t))
        return needs_of(header->opcode)->need == NEED_WRITE;
    switch (header->opcode) {
    case FUSE_LINK:
        nodes[1] = ((const struct fuse_link_in *)body)->oldnodeid;
        return 2;
    case FUSE_OPEN:
        return (((const struct fuse_open_in *)body)->flags & (O_ACCMODE | O_TRUNC)) != O_RDONLY;
    case FUSE_RENAME:
    case FUSE_RENAME2:
        nodes[1] = ((const struct fuse_rename_in *)body)->newdir;
        return 2;
    case FUSE_WRITE:
        return connection->is_cached; /* elsewhere its open has waited */
    case FUSE_COPY_FILE_RANGE:
        nodes[0] = ((const struct fuse_copy_file_range_in *)body)->nodeid_out;
        return 1;
    default:
        return needs_of(header->opcode)->need == NEED_WRITE;
    }
}

/* The path of the mount that has to be pinned first, or NULL. The caller frees it. */
static char *find_unpinned(struct connection *connection, const uint64_t *nodes, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct node *node = node_of(connection, nodes[i]);
        if (!node->volume || !node->volume->may_pin)
            continue;
        autocall struct call call = call_begin_unasked(connection);
        autojudged struct judged_path judged = {0};
        if (resolve_node(&call, node, &judged) == 0 && judged.volume &&
            judged_path_allows(&judged, NEED_WRITE) && volume_needs_pin(judged.volume, judged.path))
            return strdup(judged.volume->path);
    }
    return NULL;
}

static void take_answer(struct sidecar_query *query, const struct event_frame *frame)
{
    struct pin_question *question = &query->connection->session->pin_question;
    HOLD(&question->lock);
    question->error = frame->error >= 0 && frame->error < 512 ? frame->error : EIO;
    if (frame->size > 0)
        question->has_merged = true;
    question->is_open = false;
    question->answers++;
    pthread_cond_broadcast(&question->answered);
}

/*
 * The pin waits for the journal's lock. Whoever has frozen the session holds that, and waits for a
 * sweep, which needs the directory that the kernel has locked for this request.
 */
static int check_waiting(struct connection *connection, const char *mount_path, pid_t pid)
{
    if (!connection->session->freezes)
        return connection->ending ? -ENOTCONN : stalled_is_dying(pid) ? -EINTR : 0;
    audit_add(&connection->session->audit,
              &(struct audit_event){AUDIT_DENIED, pid, .action = "pin", .path = mount_path,
                                    .detail = "the draft is being applied or discarded"});
    return -EBUSY;
}

static int take_pins(struct connection *connection)
{
    struct session *session = connection->session;
    HOLD(&session->pin_lock);
    bool has_merged = atomic_exchange(&session->pin_question.has_merged, false);
    identity_assume(NULL);
    struct error err;
    int result = sync_pins(session, has_merged ? SWEEP_CONTENT : 0, &err);
    if (result < 0)
        report("%s", err.message);
    /* The wait has a bound, since a part of the sweep may need this request's directory. */
    if (result == 0 && has_merged)
        invalidate_wait(connection, invalidate_posted(connection), clock_monotonic_ms() + SWEEP_MS);
    return result;
}

/* Asks, unless another request has done so, and waits for the answer. It counts its own `tries`. */
static int ask(struct connection *connection, const char *mount_path, pid_t pid, int *tries)
{
    struct pin_question *question = &connection->session->pin_question;
    autofree struct sidecar_query *query = malloc(sizeof *query);
    if (!query)
        return -ENOMEM;
    *query = (struct sidecar_query){.connection = connection, .answer = take_answer};
    pthread_mutex_lock(&question->lock);
    bool is_own = !question->is_open;
    unsigned answers = question->answers;
    question->is_open = true;
    pthread_mutex_unlock(&question->lock);
    *tries += is_own;
    if (is_own)
        relay_ask(steal_pointer(&query),
                  &(struct event_frame){EVENT_PIN, .path = mount_path, .pid = pid});
    for (;;) {
        pthread_mutex_lock(&question->lock);
        if (question->answers == answers)
            lock_wait_until(&question->answered, &question->lock, clock_monotonic_ms() + CHECK_MS);
        bool has_come = question->answers != answers;
        int error = question->error;
        pthread_mutex_unlock(&question->lock);
        if (has_come)
            return !error ? take_pins(connection) : is_own ? -error : 0;
        int result = check_waiting(connection, mount_path, pid);
        if (result < 0)
            return result;
    }
}

int pin_wait(struct connection *connection, const char *request, size_t length)
{
    uint64_t nodes[2];
    size_t count =
        connection->session->draft ? find_changed(connection, request, length, nodes) : 0;
    pid_t pid = (pid_t)((const struct fuse_in_header *)request)->pid;
    for (int tries = 0, result = 0;;) {
        autofree char *mount_path = find_unpinned(connection, nodes, count);
        if (!mount_path)
            return 0;
        if (tries == TRIES_MAX || (result < 0 && result != -EIO))
            return error_value(result);
        result =
            check_waiting(connection, mount_path, pid) ?: ask(connection, mount_path, pid, &tries);
    }
}
