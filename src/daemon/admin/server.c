#include "daemon/admin/server.h"

#include <linux/major.h>
#include <sys/sysmacros.h>

#include "daemon/admin/relay.h"
#include "daemon/admin/rules.h"
#include "daemon/admin/runs.h"
#include "daemon/admin/stalled.h"
#include "daemon/cache/sync.h"
#include "daemon/gate/draft_changes.h"
#include "daemon/inode/kept.h"
#include "daemon/kernel/attach.h"
#include "daemon/kernel/pool.h"
#include "daemon/ops/control_dir.h"
#include "ipc/admin_rpc.h"

struct admin_client {
    int socket;
    struct wire in;
    int received_fd, fd_to_send;
    struct buffer result;
    struct buffer frozen; /* the ids of the sessions that it has frozen */
};

static void release_session(struct session **session)
{
    if (*session)
        session_unref(*session);
}

#define autosession AUTO(release_session)

static struct session *get_session(uint64_t id, struct error *err)
{
    HOLD_REGISTRY();
    struct session *session = session_find(id, err);
    return session ? session_ref(session) : NULL;
}

static int put_session(struct admin_client *client, struct error *err)
{
    session_lock_registry();
    int result = rules_put_session(client->in.data, client->in.length, err);
    session_unlock_registry();
    autosession struct session *session =
        result < 0 ? NULL : get_session(wire_number(&client->in), err);
    return session ? sync_caches(session, err) : error_value(result);
}

static int put_groups(struct admin_client *client, struct error *err)
{
    const char *user = wire_text(&client->in);
    size_t size;
    const char *groups = wire_bytes(&client->in, &size);
    HOLD_REGISTRY();
    int result = client->in.failed ? -EPROTO : identity_put_groups(user, groups, size);
    return result < 0 ? error_system(err, result, "cannot keep the groups of user %s", user) : 0;
}

static int drop_session(struct admin_client *client, struct error *err UNUSED)
{
    session_lock_registry();
    autosession struct session *session = session_find(wire_number(&client->in), NULL);
    if (session)
        session_remove(session_ref(session));
    session_unlock_registry();
    autoconnections struct connections list =
        session ? connection_list(session) : (struct connections){0};
    for (size_t i = 0; i < list.count; i++)
        pool_end(list.items[i]);
    return 0;
}

static bool is_fuse_device(int fd)
{
    struct stat st;
    return fstat(fd, &st) == 0 && S_ISCHR(st.st_mode) && st.st_rdev == makedev(MISC_MAJOR, 229);
}

static int attach(struct admin_client *client, struct error *err)
{
    uint64_t id = wire_number(&client->in), view = wire_number(&client->in);
    unsigned flags = (unsigned)wire_number(&client->in);
    if (view > DAEMON_VIEW_SANDBOX || !is_fuse_device(client->received_fd))
        return error_set(err, EBADF, "the daemon did not get a descriptor of /dev/fuse");
    session_lock_registry();
    struct session *session = session_find(id, err);
    struct connection *connection =
        session ? attach_connection(session, view, flags, steal_fd(&client->received_fd), err)
                : NULL;
    session_unlock_registry();
    if (!connection)
        return -EINVAL;
    /* Sandboxes may bind the draft from another view, so theirs count from the first use. */
    bool has_sibling =
        session->draft && view != DAEMON_VIEW_SANDBOX && connection_meet_draft(connection);
    if (has_sibling)
        invalidate_session(session, SWEEP_CHECK | SWEEP_EXPIRE);
    wire_put_number(&client->result, connection->id);
    int result = pool_add(connection);
    if (result < 0)
        error_fill_system(err, result, "cannot serve the mount");
    else if (has_sibling)
        result = sync_caches(session, err);
    connection_unref(connection);
    return result;
}

static int detach(struct admin_client *client, struct error *err)
{
    uint64_t id = wire_number(&client->in);
    autoconnections struct connections list = connection_list(NULL);
    for (size_t i = 0; i < list.count; i++)
        if (list.items[i]->id == id)
            pool_end(list.items[i]);
    return list.failed ? error_set(err, ENOMEM, "out of memory") : 0;
}

static int put_run(struct admin_client *client, struct error *err)
{
    struct wire *in = &client->in;
    struct daemon_run run = {.session = wire_number(in)};
    run.name = wire_text(in);
    const char *tmp = wire_text(in);
    run.tmp = *tmp ? tmp : NULL;
    run.outbox_file_size = wire_number(in);
    run.outbox_files = wire_number(in);
    run.outbox_size = wire_number(in);
    run.extra_count = wire_count(in);
    autofree struct daemon_extra *extras = calloc(run.extra_count + 1, sizeof *extras);
    for (size_t i = 0; extras && i < run.extra_count; i++) {
        extras[i].path = wire_text(in);
        extras[i].source = wire_text(in);
        extras[i].access = (enum access)wire_number(in);
    }
    run.extras = extras;
    if (!extras || in->failed)
        return error_set(err, EPROTO, "cannot read the run's settings");
    HOLD_REGISTRY();
    struct session *session = session_find(run.session, err);
    return session ? session_put_run(session, &run, err) : -ENOENT;
}

static int drop_run(struct admin_client *client, struct error *err UNUSED)
{
    HOLD_REGISTRY();
    struct session *session = session_find(wire_number(&client->in), NULL);
    if (session)
        session_drop_run(session, wire_text(&client->in));
    return 0;
}

static int put_save_dir(struct admin_client *client, struct error *err)
{
    uint64_t id = wire_number(&client->in);
    const char *run = wire_text(&client->in);
    const char *path = wire_text(&client->in);
    const char *storage = wire_text(&client->in);
    if (client->in.failed)
        return error_set(err, EPROTO, "cannot read the run's settings");
    HOLD_REGISTRY();
    struct session *session = session_find(id, err);
    int number = session ? session_put_save_dir(session, run, path, storage, err) : -ENOENT;
    if (number < 0)
        return number;
    wire_put_number(&client->result, (uint64_t)number);
    return 0;
}

static int record_absent(struct admin_client *client, struct error *err UNUSED)
{
    HOLD_REGISTRY();
    struct session *session = session_find(wire_number(&client->in), NULL);
    if (session)
        session_record_absent(session, wire_text(&client->in));
    return 0;
}

/* With 0, all of them. A failure does not stop it. */
static int each_session(uint64_t only, int (*act)(struct session *, struct error *),
                        struct error *err)
{
    autobuffer struct buffer ids = {0};
    session_lock_registry();
    for (const struct session *each = session_all(); each; each = each->next)
        if (!only || each->id == only)
            wire_put_number(&ids, each->id);
    session_unlock_registry();
    int result = ids.failed ? error_set(err, ENOMEM, "out of memory") : 0;
    for (struct wire in = {ids.data, ids.length, false}; in.length > 0;) {
        autosession struct session *session = get_session(wire_number(&in), NULL);
        int synced = session ? act(session, result < 0 ? NULL : err) : 0;
        result = result < 0 ? result : synced;
    }
    return result;
}

static int sync_sessions(struct admin_client *client, struct error *err)
{
    return each_session(wire_number(&client->in), sync_session, err);
}

static int take_pins_of(struct session *session, struct error *err)
{
    return session->draft ? sync_pins(session, 0, err) : 0;
}

static int take_pins(struct admin_client *client UNUSED, struct error *err)
{
    return each_session(0, take_pins_of, err);
}

/* With 0, all that this client has frozen. */
static int thaw(struct admin_client *client, uint64_t id, const struct buffer *changed,
                struct error *err)
{
    int result = 0;
    uint64_t *frozen = (uint64_t *)client->frozen.data;
    for (size_t i = 0; i < client->frozen.length / sizeof *frozen; i++) {
        if (!frozen[i] || (id && frozen[i] != id))
            continue;
        autosession struct session *session = get_session(frozen[i], NULL);
        frozen[i] = 0;
        result = session ? sync_thaw(session, changed, err) : 0;
    }
    return result;
}

static int freeze(struct admin_client *client, struct error *err)
{
    uint64_t id = wire_number(&client->in);
    if (!wire_number(&client->in))
        return thaw(client, id, NULL, err);
    autosession struct session *session = get_session(id, err);
    if (!session)
        return -ENOENT;
    if (!buffer_reserve(&client->frozen, sizeof id))
        return error_set(err, ENOMEM, "out of memory");
    int result = sync_freeze(session, err);
    if (result == 0)
        buffer_append(&client->frozen, &id, sizeof id);
    return result;
}

static int hold_open_files(struct admin_client *client, struct error *err)
{
    autosession struct session *session = get_session(wire_number(&client->in), err);
    if (!session)
        return -ENOENT;
    size_t count = wire_count(&client->in);
    autofree uint64_t *inodes = calloc(count + 1, sizeof *inodes);
    for (size_t i = 0; inodes && i < count; i++)
        inodes[i] = wire_number(&client->in);
    if (stalled_check(session, STALLED_SOURCES, err) < 0)
        return -ETIMEDOUT;
    int result = inodes ? kept_hold_open_files(session, inodes, count) : -ENOMEM;
    return result < 0 ? error_system(err, result, "cannot hold the files that session %s has open",
                                     session->name)
                      : 0;
}

static int thaw_changed(struct admin_client *client, struct error *err)
{
    uint64_t id = wire_number(&client->in);
    struct buffer changed = {0};
    changed.data = (char *)wire_bytes(&client->in, &changed.length);
    return thaw(client, id, client->in.failed ? NULL : &changed, err);
}

static int read_changes(struct admin_client *client, struct error *err)
{
    autobuffer struct buffer cursors = {0};
    struct changes_query query = admin_rpc_get_query(&client->in, &cursors);
    autosession struct session *session = get_session(query.session, err);
    return session ? changes_read(session, &query, &client->result, err) : -ENOENT;
}

static int forget_changes(struct admin_client *client, struct error *err)
{
    autobuffer struct buffer cursors = {0};
    struct changes_query query = admin_rpc_get_query(&client->in, &cursors);
    int64_t growth = (int64_t)wire_number(&client->in);
    autosession struct session *session = get_session(query.session, err);
    return session ? changes_forget(session, &query, growth, err) : -ENOENT;
}

static int draft_activity(struct admin_client *client, struct error *err)
{
    autosession struct session *session = get_session(wire_number(&client->in), err);
    if (!session)
        return -ENOENT;
    struct draft_activity activity;
    changes_describe(session, &activity);
    wire_put_bytes(&client->result, &activity, sizeof activity);
    return 0;
}

static int reload(struct admin_client *client, struct error *err)
{
    session_lock_registry();
    int result = rules_reload(&client->result, err);
    session_unlock_registry();
    /* The rules are in force, and the holders must be dealt with, even if a cache is slow. */
    if (result == 0 && sync_caches(NULL, err) < 0)
        report("%s", err->message);
    return result;
}

static void describe_connection(struct connection *connection, struct buffer *out)
{
    HOLD_CONNECTION(connection);
    uint64_t open_files = 0;
    for (const struct handle *each = connection->handles; each; each = each->next)
        open_files++;
    const uint64_t numbers[] = {
        connection->id, connection->session->id, connection->view,        connection->inodes.count,
        open_files,     connection->requests,    connection->passthrough,
    };
    buffer_append(out, numbers, sizeof numbers);
}

static int status(struct admin_client *client, struct error *err)
{
    autoconnections struct connections list = connection_list(NULL);
    if (list.failed)
        return error_set(err, ENOMEM, "out of memory");
    const struct watch_counts counts = watch_count();
    const uint64_t numbers[] = {
        (uint64_t)getpid(), volume_memory_in_use(session_workspace()),
        counts.watches,     counts.unwatched,
        counts.overflows,   list.count,
    };
    buffer_append(&client->result, numbers, sizeof numbers);
    for (size_t i = 0; i < list.count; i++)
        describe_connection(list.items[i], &client->result);
    return 0;
}

static int open_events(struct admin_client *client, struct error *err)
{
    int fd = client->fd_to_send = relay_open();
    return fd < 0 ? error_system(err, fd, "cannot open the event stream") : 0;
}

static int mark(struct admin_client *client, struct error *err)
{
    if (relay_tell(&(struct event_frame){EVENT_MARK, wire_number(&client->in)}))
        return 0;
    return error_set(err, ENOTCONN, "the daemon has no event stream");
}

static int feed(struct admin_client *client, struct error *err)
{
    if (control_feed(wire_number(&client->in), &client->received_fd))
        return 0;
    return error_set(err, EBADF, "no such control file is open");
}

static int (*const handlers[])(struct admin_client *client, struct error *err) = {
    [ADMIN_PUT_SESSION] = put_session,
    [ADMIN_DROP_SESSION] = drop_session,
    [ADMIN_ATTACH] = attach,
    [ADMIN_DETACH] = detach,
    [ADMIN_PUT_RUN] = put_run,
    [ADMIN_DROP_RUN] = drop_run,
    [ADMIN_SYNC] = sync_sessions,
    [ADMIN_FREEZE] = freeze,
    [ADMIN_RELOAD] = reload,
    [ADMIN_STATUS] = status,
    [ADMIN_OPEN_EVENTS] = open_events,
    [ADMIN_MARK] = mark,
    [ADMIN_FEED] = feed,
    [ADMIN_TAKE_PINS] = take_pins,
    [ADMIN_PUT_GROUPS] = put_groups,
    [ADMIN_THAW_CHANGED] = thaw_changed,
    [ADMIN_HOLD_OPEN_FILES] = hold_open_files,
    [ADMIN_READ_CHANGES] = read_changes,
    [ADMIN_FORGET_CHANGES] = forget_changes,
    [ADMIN_DRAFT_ACTIVITY] = draft_activity,
    [ADMIN_PUT_SAVE_DIR] = put_save_dir,
    [ADMIN_RECORD_ABSENT] = record_absent,
};

static int dispatch(struct admin_client *client, const struct buffer *request)
{
    struct error err = {0};
    client->in = (struct wire){request->data, request->length, false};
    uint64_t number = wire_number(&client->in);
    int result = number < ARRAY_SIZE(handlers) && !client->in.failed
                     ? handlers[number](client, &err)
                     : error_set(&err, EPROTO, "the daemon is of another version; run sbxfs stop");
    if (result == 0 && client->result.failed)
        result = error_set(&err, ENOMEM, "out of memory");
    autobuffer struct buffer answer = {0};
    wire_put_number(&answer, result < 0 ? (uint64_t)(err.number ? err.number : -result) : 0);
    if (result < 0) {
        wire_put_text(&answer, err.code);
        wire_put_text(&answer, err.message);
    } else {
        buffer_append(&answer, client->result.data, client->result.length);
    }
    result = admin_rpc_send(client->socket, &answer, client->fd_to_send);
    close_fd(&client->fd_to_send);
    close_fd(&client->received_fd);
    buffer_free(&client->result);
    return result;
}

static void *serve_client(void *argument)
{
    autofree struct admin_client *client = argument;
    autobuffer struct buffer request = {0};
    while (admin_rpc_receive(client->socket, &request, &client->received_fd) == 0 &&
           dispatch(client, &request) == 0)
        continue;
    struct error err;
    if (thaw(client, 0, NULL, &err) < 0)
        report("%s", err.message);
    buffer_free(&client->frozen);
    close_fd(&client->received_fd);
    close(client->socket);
    return NULL;
}

void server_accept(int socket)
{
    struct admin_client *client = malloc(sizeof *client);
    if (client)
        *client = (struct admin_client){.socket = socket, .received_fd = -1, .fd_to_send = -1};
    if (client && thread_start("admin", serve_client, client) == 0)
        return;
    free(client);
    close(socket);
}
