#include "daemon/kernel/pin_wait.h"

#include <fcntl.h>
#include <semaphore.h>
#include <string.h>

#include "base/clock.h"
#include "daemon/admin/relay.h"
#include "daemon/cache/sync.h"
#include "daemon/gate/resolve.h"
#include "daemon/kernel/protocol.h"

enum {
    TRIES_MAX = 3, /* a sidecar that dies is started again */
    SWEEP_MS = 300,
};

struct answer {
    sem_t has_come;
    int error;
    bool has_merged;
};

struct pin_query {
    struct sidecar_query relayed;
    struct answer *answer;
};

/* Stores the nodes that the request changes, or changes a name in, and returns their count. */
static size_t find_changed(const char *request, size_t length, uint64_t nodes[2])
{
    const struct fuse_in_header *header = (const void *)request;
    const void *body = header + 1;
    nodes[0] = header->nodeid;
    if (length < sizeof *header + sizeof(uint64_t))
        return header->opcode == FUSE_UNLINK || header->opcode == FUSE_RMDIR;
    switch (header->opcode) {
    case FUSE_OPEN:
        return (((const struct fuse_open_in *)body)->flags & (O_ACCMODE | O_TRUNC)) != O_RDONLY;
    case FUSE_RENAME:
    case FUSE_RENAME2:
        nodes[1] = ((const struct fuse_rename_in *)body)->newdir;
        return 2;
    case FUSE_WRITE:
        return 0;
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
        if (!call.session->frozen && resolve_node(&call, node, &judged) == 0 && judged.volume &&
            judged_path_allows(&judged, NEED_WRITE) && volume_needs_pin(judged.volume, judged.path))
            return strdup(judged.volume->path);
    }
    return NULL;
}

static void take_answer(struct sidecar_query *relayed, const struct event_frame *frame)
{
    struct answer *answer = container_of(relayed, struct pin_query, relayed)->answer;
    answer->error = frame->error;
    answer->has_merged = frame->size > 0;
    sem_post(&answer->has_come);
}

static int ask(struct connection *connection, const char *mount_path, pid_t pid)
{
    struct answer answer = {0};
    struct pin_query *query = malloc(sizeof *query);
    if (!query)
        return -ENOMEM;
    sem_init(&answer.has_come, 0, 0);
    *query = (struct pin_query){{.connection = connection, .answer = take_answer}, &answer};
    relay_ask(&query->relayed, &(struct event_frame){EVENT_PIN, .path = mount_path, .pid = pid});
    while (sem_wait(&answer.has_come) < 0)
        continue;
    sem_destroy(&answer.has_come);
    if (answer.error)
        return answer.error > 0 && answer.error < 512 ? -answer.error : -EIO;
    identity_assume(NULL);
    struct error err;
    int result = sync_pins(connection->session, answer.has_merged ? SWEEP_CONTENT : 0, &err);
    if (result < 0)
        report("%s", err.message);
    /* The wait has a bound, since a part of the sweep may need the directory of this very request.
     */
    if (result == 0 && answer.has_merged)
        invalidate_wait(connection, invalidate_posted(connection), clock_monotonic_ms() + SWEEP_MS);
    return result;
}

int pin_wait(struct connection *connection, const char *request, size_t length)
{
    uint64_t nodes[2];
    size_t count = connection->session->draft ? find_changed(request, length, nodes) : 0;
    autofree char *mount_path = find_unpinned(connection, nodes, count);
    if (!mount_path)
        return 0;
    HOLD(&connection->session->pin_lock);
    int result = -EIO;
    for (int tries = 0;; tries++) {
        free(mount_path);
        if (!(mount_path = find_unpinned(connection, nodes, count)))
            return 0;
        if (tries == TRIES_MAX || (result < 0 && result != -EIO))
            return error_value(result);
        result = ask(connection, mount_path, (pid_t)((const struct fuse_in_header *)request)->pid);
    }
}
