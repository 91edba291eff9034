#include <string.h>
#include <utlist.h>

#include "base/clock.h"
#include "base/json_large.h"
#include "sidecar/control/control.h"

enum {
    COSTLY_MICROSECONDS = 50000,
    THROTTLE_FACTOR = 4,
};

struct reply *control_dir_find_reply(const struct control_dir *dir, const char *id)
{
    struct reply *reply;
    HASH_FIND_STR(dir->replies, id, reply);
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
    struct session_control *control = reply->dir->control;
    HASH_DEL(reply->dir->replies, reply);
    reply->listed = false;
    if (reply->answered) {
        DL_DELETE(control->kept, reply);
        control->kept_count--;
        control->kept_bytes -= reply->cost;
    }
    if (reply->files)
        control->dropped_bytes += reply->cost;
    else
        reply_free(reply);
}

int reply_attach(struct reply *reply, struct open_control_file *file)
{
    /* Open files would otherwise keep any number of replies in memory. */
    if (reply->dir->control->dropped_bytes > CONTROL_KEPT_BYTES_MAX)
        return -ENOBUFS;
    file->reply = reply;
    DL_APPEND2(reply->files, file, reply_prev, reply_next);
    return 0;
}

void reply_detach(struct open_control_file *file)
{
    struct reply *reply = steal_pointer(&file->reply);
    if (!reply)
        return;
    DL_DELETE2(reply->files, file, reply_prev, reply_next);
    if (!reply->listed && !reply->files) {
        reply->dir->control->dropped_bytes -= reply->cost;
        reply_free(reply);
    }
}

static void wake_files(void *context)
{
    const struct reply *reply = context;
    for (struct open_control_file *each = reply->files; each; each = each->reply_next)
        control_file_wake(each);
}

static void keep(struct reply *reply)
{
    struct session_control *control = reply->dir->control;
    reply->cost = reply->length;
    for (int i = 0; reply->streams && i < STREAM_COUNT; i++)
        reply->cost += streams_length(reply->streams, i);
    if (reply->streams && reply->streams->bypass >= 0)
        reply->cost += 2 * (size_t)STREAM_WINDOW;
    while (control->kept && (control->kept_count >= CONTROL_KEPT_MAX ||
                             control->kept_bytes + reply->cost > CONTROL_KEPT_BYTES_MAX))
        unlist(control->kept);
    reply->answered = true;
    DL_APPEND(control->kept, reply);
    control->kept_count++;
    control->kept_bytes += reply->cost;
}

static void deliver(struct caller *caller, json_t *message)
{
    const char *id = json_get_string(message, "id");
    struct reply *reply = id ? control_dir_find_reply(caller->context, id) : NULL;
    if (!reply || reply->answered || json_object_get(message, "event"))
        return;
    struct buffer text = {0};
    json_large_dump(&text, message);
    buffer_puts(&text, "\n");
    reply->length = text.failed ? 0 : text.length;
    reply->text = buffer_steal(&text);
    if (reply->streams)
        streams_end(reply->streams);
    keep(reply);
    wake_files(reply);
}

static const struct transport transport = {.send = deliver};

struct streams *control_streams(const struct request *request)
{
    if (request->caller->transport != &transport)
        return NULL;
    const struct reply *reply = control_dir_find_reply(request->caller->context, request->id);
    return reply ? reply->streams : NULL;
}

static bool asks_for_streams(const json_t *body)
{
    const char *op = json_get_string(body, "op");
    return op && strcmp(op, "exec") == 0 && json_get_bool(body, "stream");
}

/* Its files exist from now on, so that they can be opened as soon as the write returns. */
static int add_reply(struct control_dir *dir, const char *id, bool streaming)
{
    struct reply *reply = calloc(1, sizeof *reply);
    if (!reply)
        return -ENOMEM;
    *reply = (struct reply){.dir = dir, .listed = true};
    snprintf(reply->id, sizeof reply->id, "%s", id);
    reply->streams = streaming ? streams_new() : NULL;
    if (reply->streams)
        reply->streams->reader = (struct streams_side){wake_files, reply};
    if (!streaming || reply->streams)
        HASH_ADD_STR(dir->replies, id, reply);
    if (reply->hh.tbl)
        return 0;
    reply_free(reply);
    return -ENOMEM;
}

int control_dir_submit(struct control_dir *dir, json_t *body, struct error *err)
{
    autojson json_t *owned = body;
    const char *id = json_get_string(body, "id");
    if (!id || !text_is_name(id))
        return error_set(err, EINVAL,
                         "a request needs an \"id\" to name its reply: a string of " NAME_RULE);
    struct reply *earlier = control_dir_find_reply(dir, id);
    if (earlier && !earlier->answered)
        return error_set(err, EINVAL,
                         "the request with id \"%s\" is not answered yet; use another id", id);
    if (earlier)
        unlist(earlier);
    if (add_reply(dir, id, asks_for_streams(body)) < 0)
        return error_system(err, ENOMEM, "cannot take the request");
    request_dispatch(dir->caller, json_incref(body), -1);
    return 0;
}

bool control_throttle_if_costly(struct session_control *control, int64_t began_ns)
{
    int64_t spent = (clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns) / 1000;
    if (spent < COSTLY_MICROSECONDS)
        return false;
    event_base_update_cache_time(sidecar.loop);
    int64_t delay = spent * THROTTLE_FACTOR;
    return event_add(control->throttle, &(struct timeval){delay / 1000000, delay % 1000000}) == 0;
}

bool control_is_throttled(const struct session_control *control)
{
    return evtimer_pending(control->throttle, NULL);
}

static void on_throttle_end(evutil_socket_t fd UNUSED, short what UNUSED, void *context)
{
    const struct session_control *control = context;
    for (const struct control_dir *dir = control->dirs; dir; dir = dir->next)
        for (struct open_control_file *each = dir->files; each; each = each->next)
            if (each->kind == &ctl_file_kind)
                control_file_wake(each);
}

static struct session_control *add_control(struct session *session)
{
    autofree struct session_control *control = calloc(1, sizeof *control);
    if (!control || !(control->throttle = evtimer_new(sidecar.loop, on_throttle_end, control)))
        return NULL;
    control->session = session;
    session->control = steal_pointer(&control);
    return session->control;
}

struct control_dir *control_dir_get(uint64_t session_id, const char *run)
{
    struct session *session = session_by_id(session_id);
    struct session_control *control = session ? session->control : NULL;
    for (struct control_dir *each = control ? control->dirs : NULL; each; each = each->next)
        if (strcmp(each->caller->run, run) == 0)
            return each;

    const struct run *known = session && *run ? run_in_session(session, run) : NULL;
    errno = EIO;
    if (!session || session->closing || (*run && (!known || known->closing)))
        return NULL;
    control = control ? control : add_control(session);
    struct control_dir *dir = control ? calloc(1, sizeof *dir) : NULL;
    struct caller *caller = dir ? caller_new(CALLER_SESSION, &transport, dir) : NULL;
    if (!caller) {
        free(dir);
        errno = ENOMEM;
        return NULL;
    }
    caller->session = session_ref(session);
    memcpy(caller->client, session->client, sizeof caller->client);
    snprintf(caller->run, sizeof caller->run, "%s", run);
    *dir = (struct control_dir){.control = control, .caller = caller};
    DL_APPEND(control->dirs, dir);
    return dir;
}

static void close_dir(struct control_dir *dir)
{
    caller_close(dir->caller);
    while (dir->files)
        control_file_free(dir->files);
    struct reply *reply, *next;
    HASH_ITER (hh, dir->replies, reply, next)
        unlist(reply);
    DL_DELETE(dir->control->dirs, dir);
    free(dir);
}

void control_dirs_close(struct session *session, const char *run)
{
    struct session_control *control = session->control;
    if (!control)
        return;
    for (struct control_dir *dir = control->dirs, *next; dir; dir = next) {
        next = dir->next;
        if (!run || strcmp(dir->caller->run, run) == 0)
            close_dir(dir);
    }
    if (!control->dirs) {
        event_free(control->throttle);
        free(steal_pointer(&session->control));
    }
}
