#include "ipc/admin_rpc.h"

#include "base/socket.h"

enum {
    MESSAGE_MAX = 256 << 20
};

int admin_rpc_send(int socket, const struct buffer *message, int fd)
{
    autobuffer struct buffer framed = {0};
    wire_put_number(&framed, message->length);
    buffer_append(&framed, message->data, message->length);
    if (message->failed || framed.failed)
        return -ENOMEM;
    return socket_send(socket, framed.data, framed.length, fd);
}

static int receive_exactly(int socket, void *data, size_t length, int *fd)
{
    for (size_t done = 0; done < length;) {
        ssize_t got = socket_receive(socket, (char *)data + done, length - done, done ? NULL : fd);
        if (got <= 0)
            return got < 0 ? (int)got : -EPIPE;
        done += (size_t)got;
    }
    return 0;
}

int admin_rpc_receive(int socket, struct buffer *message, int *fd)
{
    uint64_t length = 0;
    int result = receive_exactly(socket, &length, sizeof length, fd);
    if (result < 0)
        return result;
    if (length > MESSAGE_MAX)
        return -EMSGSIZE;
    buffer_free(message);
    char *data = buffer_reserve(message, length);
    if (!data)
        return -ENOMEM;
    message->length = length;
    data[length] = '\0';
    return receive_exactly(socket, data, length, NULL);
}

void admin_rpc_put_session(struct buffer *out, const struct daemon_session *session)
{
    wire_put_number(out, session->id);
    wire_put_text(out, session->name);
    wire_put_text(out, session->profile);
    wire_put_number(out, session->narrowed);
    wire_put_number(out, session->draft);
    wire_put_number(out, session->audit_reads);
    wire_put_bytes(out, session->overlay, session->overlay_length);
    wire_put_number(out, session->allow_count);
    for (size_t i = 0; i < session->allow_count; i++) {
        wire_put_text(out, session->allow[i].path);
        wire_put_number(out, session->allow[i].access);
    }
    wire_put_number(out, session->approved.count);
    for (size_t i = 0; i < session->approved.count; i++)
        wire_put_text(out, session->approved.items[i]);
}

struct daemon_session admin_rpc_get_session(struct wire *in)
{
    struct daemon_session session = {.id = wire_number(in)};
    session.name = wire_text(in);
    session.profile = wire_text(in);
    session.narrowed = wire_number(in);
    session.draft = wire_number(in);
    session.audit_reads = wire_number(in);
    session.overlay = wire_bytes(in, &session.overlay_length);
    session.allow_count = wire_count(in);
    struct policy_allow *allow = calloc(session.allow_count + 1, sizeof *allow);
    for (size_t i = 0; allow && i < session.allow_count; i++) {
        allow[i].path = wire_text(in);
        allow[i].access = (enum access)wire_number(in);
    }
    session.approved.count = wire_count(in);
    const char **approved = calloc(session.approved.count + 1, sizeof(const char *));
    for (size_t i = 0; approved && i < session.approved.count; i++)
        approved[i] = wire_text(in);
    session.allow = allow;
    session.approved.items = approved;
    in->failed |= !allow || !approved;
    return session;
}

void admin_rpc_free_session(struct daemon_session *session)
{
    free((void *)session->allow);
    free((void *)session->approved.items);
}

void admin_rpc_put_query(struct buffer *out, const struct changes_query *query)
{
    wire_put_number(out, query->session);
    wire_put_number(out, query->pause_ms);
    wire_put_number(out, query->is_freezer);
    wire_put_number(out, query->is_unused);
    wire_put_bytes(out, query->cursor_count ? (const void *)query->cursors : "",
                   query->cursor_count * sizeof *query->cursors);
}

struct changes_query admin_rpc_get_query(struct wire *in, struct buffer *cursors)
{
    struct changes_query query = {.session = wire_number(in)};
    query.pause_ms = (unsigned)wire_number(in);
    query.is_freezer = wire_number(in);
    query.is_unused = wire_number(in);
    size_t length;
    const char *bytes = wire_bytes(in, &length);
    buffer_append(cursors, bytes, length);
    query.cursors = (const struct change_cursor *)cursors->data;
    query.cursor_count = cursors->length / sizeof *query.cursors;
    return query;
}

void admin_rpc_put_holder(struct buffer *out, const struct daemon_holder *holder)
{
    const uint64_t numbers[] = {
        holder->session, holder->connection, holder->sandboxed, (uint64_t)holder->opener,
        holder->ino,     holder->host_ino,   holder->hold};
    buffer_append(out, numbers, sizeof numbers);
    wire_put_text(out, holder->path);
}

struct daemon_holder admin_rpc_get_holder(struct wire *in)
{
    struct daemon_holder holder = {.session = wire_number(in)};
    holder.connection = wire_number(in);
    holder.sandboxed = wire_number(in);
    holder.opener = (pid_t)wire_number(in);
    holder.ino = wire_number(in);
    holder.host_ino = wire_number(in);
    holder.hold = (enum daemon_hold)wire_number(in);
    holder.path = wire_text(in);
    return holder;
}
