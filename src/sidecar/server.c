#include "sidecar/server.h"

#include <event2/buffer.h>
#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <utlist.h>

#include "base/json_large.h"
#include "base/socket.h"
#include "ipc/framing.h"
#include "ipc/keeper_client.h"
#include "sidecar/disk_reserve.h"
#include "sidecar/lifetime.h"
#include "sidecar/request.h"
#include "sidecar/write_queue.h"

struct owner_socket {
    struct write_queue output;
    struct event *readable;
    struct framer framer;
    struct caller *owner;
    struct caller *clients;
    struct owner_socket *prev, *next;
};

static struct event *acceptor, *pause_timer;
static struct owner_socket *sockets;

static void encode(struct buffer *line, const json_t *message)
{
    json_large_dump(line, message);
    buffer_puts(line, "\n");
}

static void send_line(struct owner_socket *sock, const json_t *message)
{
    autobuffer struct buffer line = {0};
    encode(&line, message);
    write_queue_send(&sock->output, &line);
}

static void send_to_caller(struct caller *caller, json_t *message)
{
    send_line(caller->context, message);
}

static size_t backlog(const struct caller *caller)
{
    const struct owner_socket *sock = caller->context;
    return evbuffer_get_length(sock->output.pending);
}

static const struct transport transport = {send_to_caller, backlog};

static void on_drained(void *context)
{
    struct owner_socket *sock = context;
    caller_drained(sock->owner);
    for (struct caller *each = sock->clients; each; each = each->hh.next)
        caller_drained(each);
}

static void disconnect(struct owner_socket *sock)
{
    HASH_DRAIN (each, sock->clients)
        caller_close(each);
    if (sock->owner)
        caller_close(sock->owner);
    if (sock->readable)
        event_free(sock->readable);
    write_queue_close(&sock->output);
    framer_reset(&sock->framer);
    DL_DELETE(sockets, sock);
    free(sock);
    lifetime_touch();
}

static struct caller *hub_caller(struct owner_socket *sock, const char *client)
{
    struct caller *caller;
    HASH_FIND_STR(sock->clients, client, caller);
    if (caller || !(caller = caller_new(CALLER_HUB, &transport, sock)))
        return caller;
    snprintf(caller->client, sizeof caller->client, "%s", client);
    HASH_ADD_STR(sock->clients, client, caller);
    if (caller->hh.tbl)
        return caller;
    free(caller);
    return NULL;
}

static void replace(json_t **field, json_t *value)
{
    json_decref(*field);
    *field = json_incref(value);
}

static struct caller *unwrap(struct owner_socket *sock, json_t *envelope, struct error *err)
{
    static const struct field outer[] = {
        {"as", FIELD_OBJECT, true}, {"request", FIELD_OBJECT, true}, {NULL}};
    static const struct field inner[] = {{"client", FIELD_STRING, true},
                                         {"id", FIELD_NAME},
                                         {"profiles", FIELD_STRINGS},
                                         {"artifact_roots", FIELD_STRINGS},
                                         {NULL}};
    json_t *as = json_object_get(envelope, "as");
    if (fields_check(envelope, NULL, outer, "an envelope", err) < 0 ||
        fields_check(as, NULL, inner, "\"as\"", err) < 0)
        return NULL;
    const char *client = json_get_string(as, "client");
    if (!*client || strlen(client) > CLIENT_LIMIT) {
        error_code(err, "invalid_request", "a client's name has 1 to %d bytes", CLIENT_LIMIT);
        return NULL;
    }
    struct caller *caller = hub_caller(sock, client);
    if (!caller) {
        out_of_memory(err);
        return NULL;
    }
    snprintf(caller->client_id, sizeof caller->client_id, "%s", json_get_string(as, "id") ?: "");
    replace(&caller->profiles, json_object_get(as, "profiles"));
    replace(&caller->artifact_roots, json_object_get(as, "artifact_roots"));
    return caller;
}

static void send_error(struct owner_socket *sock, json_t *id, const struct error *err)
{
    autojson json_t *reply = reply_from_error(err, NULL);
    if (id)
        json_object_set(reply, "id", id);
    send_line(sock, reply);
}

static void take_message(struct owner_socket *sock, json_t *message, int fd)
{
    json_t *request = json_object_get(message, "request");
    disk_reserve_prepare(json_get_string(request ? request : message, "op"));
    if (!json_object_get(message, "as") || json_object_get(message, "op")) {
        request_dispatch(sock->owner, message, fd);
        return;
    }
    struct error err;
    struct caller *caller = unwrap(sock, message, &err);
    if (caller)
        request_dispatch(caller, json_incref(request), -1);
    else
        send_error(sock, json_object_get(request, "id"), &err);
    json_decref(message);
    close_fd(&fd);
}

static void on_readable(evutil_socket_t socket, short what UNUSED, void *context)
{
    static char chunk[1 << 17];
    struct owner_socket *sock = context;
    autoclose int fd = -1;
    ssize_t got = socket_receive(socket, chunk, sizeof chunk, &fd);
    if (got <= 0) {
        if (got != -EAGAIN)
            disconnect(sock);
        return;
    }
    const char *data = chunk;
    size_t left = (size_t)got;
    json_t *message;
    struct error err;
    for (int found; (found = framer_feed(&sock->framer, &data, &left, &message, &err));) {
        /* A read stops after the bytes that a descriptor came with. */
        if (found > 0)
            take_message(sock, message, left == 0 ? steal_fd(&fd) : -1);
        else
            send_error(sock, NULL, &err);
    }
}

static void add_socket(int fd)
{
    struct owner_socket *sock = malloc(sizeof *sock);
    if (!sock) {
        close(fd);
        return;
    }
    *sock = (struct owner_socket){
        .output = {.fd = fd, .drained = on_drained, .context = sock},
        .readable = event_new(sidecar.loop, fd, EV_READ | EV_PERSIST, on_readable, sock),
        .framer = {.limit = FRAMING_OWNER_LIMIT},
        .owner = caller_new(CALLER_OWNER, &transport, sock),
    };
    DL_APPEND(sockets, sock);
    if (write_queue_open(&sock->output) < 0 || !sock->readable || !sock->owner ||
        event_add(sock->readable, NULL) < 0) {
        disconnect(sock);
        return;
    }
    struct ucred peer;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0)
        sock->owner->pid = peer.pid;
    caller_send(sock->owner,
                json_pack("{ss si}", "sbxfs", PACKAGE_VERSION, "protocol", SIDECAR_PROTOCOL));
}

static void on_acceptable(evutil_socket_t listener, short what UNUSED, void *context UNUSED)
{
    int fd = socket_accept(listener, SOCK_NONBLOCK);
    if (fd >= 0) {
        add_socket(fd);
    } else if (fd == -EMFILE || fd == -ENFILE || fd == -ENOMEM) {
        /* The peer stays in the listen queue; accepting again at once would only spin. */
        event_del(acceptor);
        evtimer_add(pause_timer, &((struct timeval){.tv_usec = 100 * 1000}));
    }
}

static void resume(evutil_socket_t fd UNUSED, short what UNUSED, void *context UNUSED)
{
    event_add(acceptor, NULL);
}

int server_start(struct error *err)
{
    acceptor =
        event_new(sidecar.loop, KEEPER_LISTENER_FD, EV_READ | EV_PERSIST, on_acceptable, NULL);
    pause_timer = evtimer_new(sidecar.loop, resume, NULL);
    if (!acceptor || !pause_timer || fcntl(KEEPER_LISTENER_FD, F_SETFL, O_NONBLOCK) < 0 ||
        event_add(acceptor, NULL) < 0)
        return error_system(err, errno, "cannot listen for requests");
    return 0;
}

void server_refuse(const struct error *err)
{
    autojson json_t *reply = reply_from_error(err, NULL);
    autobuffer struct buffer line = {0};
    encode(&line, reply);
    if (line.failed || fcntl(KEEPER_LISTENER_FD, F_SETFL, O_NONBLOCK) < 0)
        return;
    /* A program that frees disk space and tries again must reach the next sidecar, not this one. */
    shutdown(KEEPER_LISTENER_FD, SHUT_RD);
    for (int fd; (fd = socket_accept(KEEPER_LISTENER_FD, 0)) >= 0; close(fd))
        send(fd, line.data, line.length, MSG_NOSIGNAL);
}

void server_stop_accepting(void)
{
    event_del(pause_timer);
    event_del(acceptor);
}

void server_stop(void)
{
    while (sockets)
        disconnect(sockets);
}

bool server_is_busy(void)
{
    return sockets != NULL;
}
