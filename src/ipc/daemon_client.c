#include "ipc/daemon_client.h"

#include <grp.h>
#include <string.h>

#include "base/socket.h"
#include "ipc/admin_rpc.h"
#include "ipc/layout.h"

struct daemon_client {
    int socket;
    struct buffer call, answer;
    struct wire result; /* what is left of the answer */
    int received_fd;
};

struct daemon_client *daemon_connect(const char *workspace, struct error *err)
{
    autoclose int socket = socket_connect(workspace, LAYOUT_DAEMON_SOCKET);
    struct daemon_client *client = socket < 0 ? NULL : calloc(1, sizeof *client);
    if (!client) {
        error_fill_system(err, socket < 0 ? socket : ENOMEM, "cannot reach the daemon");
        return NULL;
    }
    client->socket = steal_fd(&socket);
    client->received_fd = -1;
    return client;
}

void daemon_disconnect(struct daemon_client *client)
{
    if (!client)
        return;
    close_fd(&client->socket);
    close_fd(&client->received_fd);
    buffer_free(&client->call);
    buffer_free(&client->answer);
    free(client);
}

int daemon_client_fd(const struct daemon_client *client)
{
    return client->socket;
}

static struct buffer *begin(struct daemon_client *client, enum admin_op op)
{
    buffer_free(&client->call);
    wire_put_number(&client->call, op);
    return &client->call;
}

static int exchange(struct daemon_client *client, int fd, struct error *err)
{
    close_fd(&client->received_fd);
    int result = admin_rpc_send(client->socket, &client->call, fd)
                     ?: admin_rpc_receive(client->socket, &client->answer, &client->received_fd);
    if (result < 0) {
        struct error cause;
        error_fill_system(&cause, result, "the daemon does not answer");
        return ERROR_WITH(err, result, "unavailable", "%s", cause.message);
    }
    client->result = (struct wire){client->answer.data, client->answer.length, false};
    int number = (int)wire_number(&client->result);
    if (number == 0)
        return 0;
    const char *code = wire_text(&client->result);
    return ERROR_WITH(err, number, code, "%s", wire_text(&client->result));
}

static int call_with_id(struct daemon_client *client, enum admin_op op, uint64_t id,
                        struct error *err)
{
    wire_put_number(begin(client, op), id);
    return exchange(client, -1, err);
}

int daemon_put_groups(struct daemon_client *client, const struct policy_profile *profile,
                      struct error *err)
{
    if (!profile->user || profile->uid == geteuid())
        return 0;
    gid_t groups[DAEMON_GROUPS_MAX];
    int count = DAEMON_GROUPS_MAX;
    /* Too many are sent as none, which is an error only once a session needs this user. */
    if (getgrouplist(profile->user, profile->gid, groups, &count) < 0)
        count = 0;
    struct buffer *out = begin(client, ADMIN_PUT_GROUPS);
    wire_put_text(out, profile->user);
    wire_put_bytes(out, groups, (size_t)count * sizeof *groups);
    return exchange(client, -1, err);
}

int daemon_put_session(struct daemon_client *client, const struct daemon_session *session,
                       struct error *err)
{
    admin_rpc_put_session(begin(client, ADMIN_PUT_SESSION), session);
    return exchange(client, -1, err);
}

int daemon_drop_session(struct daemon_client *client, uint64_t session, struct error *err)
{
    return call_with_id(client, ADMIN_DROP_SESSION, session, err);
}

int daemon_attach(struct daemon_client *client, uint64_t session, enum daemon_view view,
                  unsigned flags, int fd, uint64_t *connection, struct error *err)
{
    struct buffer *out = begin(client, ADMIN_ATTACH);
    wire_put_number(out, session);
    wire_put_number(out, view);
    wire_put_number(out, flags);
    int result = exchange(client, fd, err);
    if (result == 0)
        *connection = wire_number(&client->result);
    return result;
}

int daemon_detach(struct daemon_client *client, uint64_t connection, struct error *err)
{
    return call_with_id(client, ADMIN_DETACH, connection, err);
}

int daemon_put_run(struct daemon_client *client, const struct daemon_run *run, struct error *err)
{
    struct buffer *out = begin(client, ADMIN_PUT_RUN);
    wire_put_number(out, run->session);
    wire_put_text(out, run->name);
    wire_put_text(out, run->tmp);
    wire_put_number(out, run->outbox_file_size);
    wire_put_number(out, run->outbox_files);
    wire_put_number(out, run->outbox_size);
    wire_put_number(out, run->extra_count);
    for (size_t i = 0; i < run->extra_count; i++) {
        wire_put_text(out, run->extras[i].path);
        wire_put_text(out, run->extras[i].source);
        wire_put_number(out, run->extras[i].access);
    }
    return exchange(client, -1, err);
}

int daemon_drop_run(struct daemon_client *client, uint64_t session, const char *name,
                    struct error *err)
{
    struct buffer *out = begin(client, ADMIN_DROP_RUN);
    wire_put_number(out, session);
    wire_put_text(out, name);
    return exchange(client, -1, err);
}

int daemon_put_save_dir(struct daemon_client *client, uint64_t session, const char *run,
                        const char *path, const char *storage, struct error *err)
{
    struct buffer *out = begin(client, ADMIN_PUT_SAVE_DIR);
    wire_put_number(out, session);
    wire_put_text(out, run);
    wire_put_text(out, path);
    wire_put_text(out, storage);
    return exchange(client, -1, err) ?: (int)wire_number(&client->result);
}

int daemon_record_absent(struct daemon_client *client, uint64_t session, const char *run,
                         struct error *err)
{
    struct buffer *out = begin(client, ADMIN_RECORD_ABSENT);
    wire_put_number(out, session);
    wire_put_text(out, run);
    return exchange(client, -1, err);
}

int daemon_sync(struct daemon_client *client, uint64_t session, struct error *err)
{
    return call_with_id(client, ADMIN_SYNC, session, err);
}

int daemon_take_pins(struct daemon_client *client, struct error *err)
{
    begin(client, ADMIN_TAKE_PINS);
    return exchange(client, -1, err);
}

int daemon_freeze(struct daemon_client *client, uint64_t session, bool frozen, struct error *err)
{
    struct buffer *out = begin(client, ADMIN_FREEZE);
    wire_put_number(out, session);
    wire_put_number(out, frozen);
    return exchange(client, -1, err);
}

int daemon_hold_open_files(struct daemon_client *client, uint64_t session, const uint64_t *inodes,
                           size_t count, struct error *err)
{
    struct buffer *out = begin(client, ADMIN_HOLD_OPEN_FILES);
    wire_put_number(out, session);
    wire_put_number(out, count);
    for (size_t i = 0; i < count; i++)
        wire_put_number(out, inodes[i]);
    return exchange(client, -1, err);
}

int daemon_thaw_changed(struct daemon_client *client, uint64_t session,
                        const struct buffer *changed, struct error *err)
{
    struct buffer *out = begin(client, ADMIN_THAW_CHANGED);
    wire_put_number(out, session);
    wire_put_bytes(out, changed->data ?: "", changed->length);
    return exchange(client, -1, err);
}

/* Fills `out` with a structure that the daemon has sent as bytes. */
static bool get_struct(struct wire *in, void *out, size_t size)
{
    size_t length;
    const char *bytes = wire_bytes(in, &length);
    if (length == size)
        memcpy(out, bytes, size);
    return length == size;
}

int daemon_read_changes(struct daemon_client *client, const struct changes_query *query,
                        daemon_changes_fn *each, void *context, struct error *err)
{
    admin_rpc_put_query(begin(client, ADMIN_READ_CHANGES), query);
    int result = exchange(client, -1, err);
    struct change_cursor cursor;
    while (result == 0 && get_struct(&client->result, &cursor, sizeof cursor)) {
        bool is_known = wire_number(&client->result);
        size_t length;
        const char *records = wire_bytes(&client->result, &length);
        if ((result = each(context, &cursor, records, length, is_known)) < 0)
            return error_system(err, result, "cannot list the changes of the draft");
    }
    return result;
}

int daemon_forget_changes(struct daemon_client *client, const struct changes_query *query,
                          int64_t growth, struct error *err)
{
    struct buffer *out = begin(client, ADMIN_FORGET_CHANGES);
    admin_rpc_put_query(out, query);
    wire_put_number(out, (uint64_t)growth);
    return exchange(client, -1, err);
}

int daemon_draft_activity(struct daemon_client *client, uint64_t session,
                          struct draft_activity *activity, struct error *err)
{
    int result = call_with_id(client, ADMIN_DRAFT_ACTIVITY, session, err);
    if (result == 0 && !get_struct(&client->result, activity, sizeof *activity))
        return error_set(err, EPROTO, "the daemon is of another version; run sbxfs stop");
    return result;
}

int daemon_reload(struct daemon_client *client,
                  void (*each)(void *context, const struct daemon_holder *holder), void *context,
                  struct error *err)
{
    begin(client, ADMIN_RELOAD);
    int result = exchange(client, -1, err);
    /* The callback may make further calls. */
    autobuffer struct buffer answer = client->answer;
    struct wire in = client->result;
    client->answer = (struct buffer){0};
    while (result == 0 && each && in.length > 0) {
        struct daemon_holder holder = admin_rpc_get_holder(&in);
        if (in.failed)
            break;
        each(context, &holder);
    }
    return result;
}

int daemon_status(struct daemon_client *client, struct daemon_status *status, struct error *err)
{
    begin(client, ADMIN_STATUS);
    int result = exchange(client, -1, err);
    if (result < 0)
        return result;
    struct wire *in = &client->result;
    status->pid = (pid_t)wire_number(in);
    status->memory_in_use = wire_number(in);
    status->watches = wire_number(in);
    status->unwatched = wire_number(in);
    status->overflows = wire_number(in);
    status->connection_count = wire_count(in);
    status->connections = calloc(status->connection_count + 1, sizeof *status->connections);
    if (!status->connections)
        return error_set(err, ENOMEM, "out of memory");
    for (size_t i = 0; i < status->connection_count; i++) {
        struct daemon_connection_status *each = &status->connections[i];
        each->connection = wire_number(in);
        each->session = wire_number(in);
        each->view = (enum daemon_view)wire_number(in);
        each->nodes = wire_number(in);
        each->open_files = wire_number(in);
        each->requests = wire_number(in);
        each->passthrough = wire_number(in);
    }
    return 0;
}

int daemon_open_events(struct daemon_client *client, struct error *err)
{
    begin(client, ADMIN_OPEN_EVENTS);
    int result = exchange(client, -1, err);
    if (result == 0 && client->received_fd < 0)
        return error_set(err, EMFILE, "the daemon's event stream did not arrive");
    return result < 0 ? result : steal_fd(&client->received_fd);
}

int daemon_mark(struct daemon_client *client, uint64_t mark, struct error *err)
{
    return call_with_id(client, ADMIN_MARK, mark, err);
}

int daemon_feed(struct daemon_client *client, uint64_t handle, int fd, struct error *err)
{
    wire_put_number(begin(client, ADMIN_FEED), handle);
    return exchange(client, fd, err);
}
