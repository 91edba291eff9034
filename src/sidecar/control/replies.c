#include <string.h>
#include <utlist.h>

#include "base/bulk.h"
#include "base/clock.h"
#include "sidecar/control/control.h"

enum {
    COSTLY_MICROSECONDS = 50000,
    REST_FACTOR = 4,
};

static struct desk *desks;

struct reply *port_find_reply(const struct port *port, const char *id)
{
    struct reply *reply;
    HASH_FIND_STR(port->replies, id, reply);
    return reply;
}

static void reply_free(struct reply *reply)
{
    if (reply->streams)
        reply->streams->reader = (struct streams_side){0};
    streams_unref(reply->streams);
    free(reply->text);
    free(reply);
}

/* Takes its name away. Those who have it open can still read it. */
static void unlist(struct reply *reply)
{
    struct desk *desk = reply->port->desk;
    HASH_DEL(reply->port->replies, reply);
    reply->listed = false;
    if (reply->answered) {
        DL_DELETE(desk->kept, reply);
        desk->kept_count--;
        desk->kept_bytes -= reply->cost;
    }
    if (reply->handles)
        desk->dropped_bytes += reply->cost;
    else
        reply_free(reply);
}

int reply_attach(struct reply *reply, struct handle *handle)
{
    /* Open files would otherwise pin any number of replies. */
    if (reply->port->desk->dropped_bytes > CONTROL_KEPT_BYTES_MAX)
        return -ENOBUFS;
    handle->reply = reply;
    DL_APPEND2(reply->handles, handle, reply_prev, reply_next);
    return 0;
}

void reply_detach(struct handle *handle)
{
    struct reply *reply = steal_pointer(&handle->reply);
    if (!reply)
        return;
    DL_DELETE2(reply->handles, handle, reply_prev, reply_next);
    if (!reply->listed && !reply->handles) {
        reply->port->desk->dropped_bytes -= reply->cost;
        reply_free(reply);
    }
}

static void wake_handles(void *context)
{
    const struct reply *reply = context;
    for (struct handle *each = reply->handles; each; each = each->reply_next)
        handle_wake(each);
}

static void keep(struct reply *reply)
{
    struct desk *desk = reply->port->desk;
    reply->cost = reply->length;
    for (int i = 0; reply->streams && i < STREAM_COUNT; i++)
        reply->cost += streams_length(reply->streams, i);
    if (reply->streams && reply->streams->rest >= 0)
        reply->cost += 2 * (size_t)STREAM_WINDOW;
    while (desk->kept && (desk->kept_count >= CONTROL_KEPT_MAX ||
                          desk->kept_bytes + reply->cost > CONTROL_KEPT_BYTES_MAX))
        unlist(desk->kept);
    reply->answered = true;
    DL_APPEND(desk->kept, reply);
    desk->kept_count++;
    desk->kept_bytes += reply->cost;
}

static void deliver(struct caller *caller, const struct request *request, json_t *message)
{
    (void)request;
    const char *id = json_string_value(json_object_get(message, "id"));
    struct reply *reply = id ? port_find_reply(caller->context, id) : NULL;
    if (!reply || reply->answered || json_object_get(message, "event"))
        return;
    struct buffer text = {0};
    bulk_dump(&text, message);
    buffer_puts(&text, "\n");
    reply->length = text.failed ? 0 : text.length;
    reply->text = buffer_steal(&text);
    if (reply->streams)
        streams_end(reply->streams);
    keep(reply);
    wake_handles(reply);
}

static const struct transport transport = {.send = deliver};

struct streams *control_streams(const struct request *request)
{
    if (request->caller->transport != &transport)
        return NULL;
    const struct reply *reply = port_find_reply(request->caller->context, request->id);
    return reply ? reply->streams : NULL;
}

static bool asks_for_streams(const json_t *body)
{
    const char *op = json_string_value(json_object_get(body, "op"));
    return op && strcmp(op, "exec") == 0 && json_is_true(json_object_get(body, "stream"));
}

/* Its files exist from now on, so that they can be opened as soon as the write returns. */
static int add_reply(struct port *port, const char *id, bool streaming)
{
    struct reply *reply = calloc(1, sizeof *reply);
    if (!reply)
        return -ENOMEM;
    *reply = (struct reply){.port = port, .listed = true};
    snprintf(reply->id, sizeof reply->id, "%s", id);
    reply->streams = streaming ? streams_new() : NULL;
    if (reply->streams)
        reply->streams->reader = (struct streams_side){wake_handles, reply};
    if (!streaming || reply->streams)
        HASH_ADD_STR(port->replies, id, reply);
    if (reply->hh.tbl)
        return 0;
    reply_free(reply);
    return -ENOMEM;
}

int port_submit(struct port *port, json_t *body, struct error *err)
{
    autojson json_t *owned = body;
    const char *id = json_string_value(json_object_get(body, "id"));
    if (!id || !text_is_name(id))
        return error_set(err, EINVAL,
                         "a request needs an \"id\" to name its reply: a string of " NAME_RULE);
    struct reply *earlier = port_find_reply(port, id);
    if (earlier && !earlier->answered)
        return error_set(err, EINVAL,
                         "the request with id \"%s\" is not answered yet; use another id", id);
    if (earlier)
        unlist(earlier);
    if (add_reply(port, id, asks_for_streams(body)) < 0)
        return error_system(err, ENOMEM, "cannot take the request");
    request_dispatch(port->caller, json_incref(body), -1);
    return 0;
}

bool desk_rest_if_costly(struct desk *desk, int64_t began_ns)
{
    int64_t spent = (clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns) / 1000;
    if (spent < COSTLY_MICROSECONDS)
        return false;
    event_base_update_cache_time(sidecar.loop);
    int64_t rest = spent * REST_FACTOR;
    return event_add(desk->rest, &(struct timeval){rest / 1000000, rest % 1000000}) == 0;
}

bool desk_is_resting(const struct desk *desk)
{
    return evtimer_pending(desk->rest, NULL);
}

static void on_rested(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    const struct desk *desk = context;
    for (const struct port *port = desk->ports; port; port = port->next)
        for (struct handle *each = port->handles; each; each = each->next)
            if (each->kind == &control_ctl)
                handle_wake(each);
}

static void desk_free(struct desk *desk)
{
    if (desk->rest)
        event_free(desk->rest);
    free(desk);
}

static struct desk *find_desk(uint64_t id)
{
    struct desk *desk;
    HASH_FIND(hh, desks, &id, sizeof id, desk);
    return desk;
}

static struct desk *add_desk(struct session *session)
{
    struct desk *desk = calloc(1, sizeof *desk);
    if (!desk)
        return NULL;
    *desk = (struct desk){.session = session, .id = session->id};
    if ((desk->rest = evtimer_new(sidecar.loop, on_rested, desk)))
        HASH_ADD(hh, desks, id, sizeof desk->id, desk);
    if (desk->hh.tbl)
        return desk;
    desk_free(desk);
    return NULL;
}

struct port *port_get(uint64_t session_id, const char *run)
{
    struct desk *desk = find_desk(session_id);
    for (struct port *each = desk ? desk->ports : NULL; each; each = each->next)
        if (strcmp(each->caller->run, run) == 0)
            return each;

    struct session *session = session_by_id(session_id);
    const struct run *known = session && *run ? run_in_session(session, run) : NULL;
    errno = EIO;
    if (!session || session->closing || (*run && (!known || known->closing)))
        return NULL;
    desk = desk ? desk : add_desk(session);
    struct port *port = desk ? calloc(1, sizeof *port) : NULL;
    struct caller *caller = port ? caller_new_session(session, run, &transport, port) : NULL;
    if (!caller) {
        free(port);
        errno = ENOMEM;
        return NULL;
    }
    *port = (struct port){.desk = desk, .caller = caller};
    DL_APPEND(desk->ports, port);
    return port;
}

static void close_port(struct port *port)
{
    caller_close(port->caller);
    while (port->handles)
        handle_free(port->handles);
    for (struct reply *reply = port->replies, *next; reply; reply = next) {
        next = reply->hh.next;
        unlist(reply);
    }
    DL_DELETE(port->desk->ports, port);
    free(port);
}

void ports_close(uint64_t session, const char *run)
{
    struct desk *desk = find_desk(session);
    if (!desk)
        return;
    for (struct port *port = desk->ports, *next; port; port = next) {
        next = port->next;
        if (!run || strcmp(port->caller->run, run) == 0)
            close_port(port);
    }
    if (!desk->ports) {
        HASH_DEL(desks, desk);
        desk_free(desk);
    }
}

void ports_close_all(void)
{
    while (desks)
        ports_close(desks->id, NULL);
}
