#include "sidecar/daemon_events.h"

#include "sidecar/control/control.h"
#include "sidecar/lifetime.h"
#include "sidecar/run/job.h"
#include "sidecar/session/pins.h"
#include "sidecar/session/view.h"
#include "sidecar/write_queue.h"
#include <fcntl.h>
#include <string.h>
#include <utlist.h>

enum {
    CHUNK = 1 << 18
};

struct mark {
    uint64_t number;
    void (*done)(void *context);
    void *context;
    struct mark *prev, *next;
};

static struct {
    struct write_queue output;
    struct event *readable;
    struct buffer input;
    struct mark *marks;
    uint64_t last_mark;
} stream;

void daemon_events_send(const struct event_frame *frame)
{
    autobuffer struct buffer bytes = {0};
    event_stream_encode(&bytes, frame);
    write_queue_send(&stream.output, &bytes);
}

int daemon_events_flush(void (*done)(void *context), void *context)
{
    struct mark *mark = malloc(sizeof *mark);
    int result = mark ? daemon_mark(sidecar.daemon, ++stream.last_mark, NULL) : -ENOMEM;
    if (result < 0) {
        free(mark);
        return result;
    }
    *mark = (struct mark){stream.last_mark, done, context};
    DL_APPEND(stream.marks, mark);
    return 0;
}

void daemon_events_after_flush(void (*done)(void *context), void *context)
{
    if (daemon_events_flush(done, context) < 0)
        done(context);
}

static void finish_flushes(uint64_t number)
{
    while (stream.marks && stream.marks->number <= number) {
        autofree struct mark *mark = stream.marks;
        DL_DELETE(stream.marks, mark);
        mark->done(mark->context);
    }
}

static struct job *job_of_record(const struct session *session, const struct event_frame *frame)
{
    struct job *job = job_by_ancestors(session, frame->ancestors, frame->ancestor_count);
    if (job || *frame->run || !session->jobs || session->jobs->next)
        return job;
    /* If the session has one job and no other user of its mounts, that job caused the record. */
    return session->view_users <= 1 && views_count_bare(session) == 0 ? session->jobs : NULL;
}

static void take_record(struct session *session, const struct event_frame *frame)
{
    static const enum log_kind kinds[] = {
        [AUDIT_CHANGE] = LOG_CHANGE, [AUDIT_READ] = LOG_READ,     [AUDIT_DENIED] = LOG_DENIED,
        [AUDIT_ASKED] = LOG_ASKED,   [AUDIT_HIDDEN] = LOG_HIDDEN, [AUDIT_DROPPED] = LOG_DROPPED,
    };
    if (frame->flags >= ARRAY_SIZE(kinds))
        return;
    size_t detail_length = strlen(frame->data);
    struct audit_record record = {
        .run = frame->run,
        .kind = kinds[frame->flags],
        .time_ms = (int64_t)frame->offset,
        .count = frame->size,
        .pid = frame->pid,
        .action = *frame->name ? frame->name : "dropped",
        .path = frame->path,
        .detail = frame->data,
        .hint = detail_length < frame->data_length ? frame->data + detail_length + 1 : NULL,
    };
    session_record_for(session, job_of_record(session, frame), &record);
}

static void take_frame(const struct event_frame *frame)
{
    struct session *session;
    switch (frame->type) {
    case EVENT_AUDIT:
        if ((session = session_by_id(frame->session)))
            take_record(session, frame);
        break;
    case EVENT_MARK:
        finish_flushes(frame->tag);
        break;
    case EVENT_PIN:
        pins_take_frame(frame);
        break;
    case EVENT_DETACHED:
        if ((session = session_by_id(frame->session)))
            view_detached(session, frame->handle);
        break;
    default:
        control_take_frame(frame);
    }
}

static void on_readable(evutil_socket_t fd, short what UNUSED, void *context UNUSED)
{
    char *room = buffer_reserve(&stream.input, CHUNK);
    ssize_t got = room ? read(fd, room, CHUNK) : 0;
    if (got < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    stream.input.length += got > 0 ? (size_t)got : 0;
    if (got > 0 && event_stream_take_frames(&stream.input, take_frame) == 0)
        return;
    event_del(stream.readable);
    lifetime_lose_daemon();
    finish_flushes(UINT64_MAX);
}

int daemon_events_start(struct error *err)
{
    int fd = stream.output.fd = daemon_open_events(sidecar.daemon, err);
    if (fd < 0)
        return fd;
    stream.readable = event_new(sidecar.loop, fd, EV_READ | EV_PERSIST, on_readable, NULL);
    if (!stream.readable || fcntl(fd, F_SETFL, O_NONBLOCK) < 0 ||
        write_queue_open(&stream.output) < 0 || event_add(stream.readable, NULL) < 0)
        return error_system(err, errno, "cannot listen to the daemon");
    return 0;
}
