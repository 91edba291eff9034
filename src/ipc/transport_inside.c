/* Makes the control directory look like the owner's socket: its streams become events. */
#include <fcntl.h>

#include "base/base64.h"
#include "ipc/framing.h"
#include "ipc/inside.h"
#include "ipc/transport.h"

enum {
    FILES = 3, /* the reply, stdout and stderr */
    PENDING_MAX = TRANSPORT_WATCH_MAX / FILES,
};

static const char *const outputs[FILES] = {NULL, "stdout", "stderr"};

struct inside_request {
    json_t *id; /* as the user gave it, or NULL */
    int fds[FILES];
};

struct inside_transport {
    struct ipc_transport transport;
    struct inside_request pending[PENDING_MAX];
    size_t count;
};

static int send_request(struct ipc_transport *transport, json_t *request, struct error *err)
{
    struct inside_transport *self = (struct inside_transport *)transport;
    json_t *given = json_object_get(request, "id");
    autojson json_t *copy = json_copy(request);
    int fd = inside_send(copy, err);
    if (fd < 0)
        return fd;
    struct inside_request *pending = &self->pending[self->count++];
    *pending = (struct inside_request){json_incref(given), {fd, -1, -1}};
    for (int i = 1; i < FILES && json_get_bool(copy, "stream"); i++) {
        char path[128];
        snprintf(path, sizeof path, INSIDE_CONTROL "/exec/%s/%s", json_get_string(copy, "id"),
                 outputs[i]);
        pending->fds[i] = open(path, O_RDONLY | O_CLOEXEC);
        if (pending->fds[i] < 0 && errno != ENOENT)
            return error_system(err, errno, "cannot open %s", path);
    }
    return 0;
}

static bool has_room(const struct ipc_transport *transport)
{
    return ((const struct inside_transport *)transport)->count < PENDING_MAX;
}

static size_t watch(const struct ipc_transport *transport, struct pollfd *watched)
{
    const struct inside_transport *self = (const struct inside_transport *)transport;
    for (size_t i = 0; i < self->count; i++) {
        const int *fds = self->pending[i].fds;
        for (int file = 0; file < FILES; file++) {
            bool waits_for_output = file == 0 && (fds[1] >= 0 || fds[2] >= 0);
            watched[i * FILES + file] = (struct pollfd){waits_for_output ? -1 : fds[file], POLLIN};
        }
    }
    return self->count * FILES;
}

static int pass_output(struct ipc_transport *transport, struct inside_request *pending, int file,
                       struct error *err)
{
    char block[48 << 10];
    ssize_t got = read(pending->fds[file], block, sizeof block);
    if (got <= 0) {
        /* After a failure, the reply has more to say. */
        close_fd(&pending->fds[file]);
        return 0;
    }
    autobuffer struct buffer text = {0};
    base64_encode(&text, block, (size_t)got);
    autojson json_t *event =
        json_pack("{s:O*,s:s,s:s}", "id", pending->id, "event", outputs[file], "data", text.data);
    if (!event)
        return error_system(err, ENOMEM, "cannot pass on the output");
    transport->deliver(transport->context, event);
    return 0;
}

static void release(struct inside_request *pending)
{
    json_decref(steal_pointer(&pending->id));
    for (int file = 0; file < FILES; file++)
        close_fd(&pending->fds[file]);
}

static int pass_reply(struct ipc_transport *transport, struct inside_request *pending,
                      struct error *err)
{
    autojson json_t *reply = inside_receive(pending->fds[0], err);
    if (!reply)
        return error_value(err->number);
    if (!pending->id)
        json_object_del(reply, "id");
    transport->deliver(transport->context, reply);
    release(pending);
    return 0;
}

static int serve(struct ipc_transport *transport, const struct pollfd *watched, struct error *err)
{
    struct inside_transport *self = (struct inside_transport *)transport;
    int result = 0;
    size_t kept = 0;
    for (size_t i = 0; i < self->count; i++) {
        struct inside_request *pending = &self->pending[i];
        for (int file = 0; file < FILES && result == 0; file++)
            if (watched[i * FILES + file].revents)
                result = file ? pass_output(transport, pending, file, err)
                              : pass_reply(transport, pending, err);
        if (pending->fds[0] >= 0)
            self->pending[kept++] = *pending;
    }
    self->count = kept;
    return result;
}

static void close_transport(struct ipc_transport *transport)
{
    struct inside_transport *self = (struct inside_transport *)transport;
    for (size_t i = 0; i < self->count; i++)
        release(&self->pending[i]);
    free(self);
}

struct ipc_transport *transport_open_inside(struct error *err)
{
    struct inside_transport *self = malloc(sizeof *self);
    if (!self) {
        error_fill_system(err, ENOMEM, "cannot connect");
        return NULL;
    }
    *self = (struct inside_transport){
        {send_request, has_room, watch, serve, close_transport, FRAMING_SESSION_LIMIT},
    };
    return &self->transport;
}
