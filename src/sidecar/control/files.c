#include <poll.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "sidecar/control/control.h"

/* Counts `bytes` against the session, in place of what the handle held before. */
static int hold(struct handle *handle, size_t bytes)
{
    struct desk *desk = handle->port->desk;
    if (bytes > handle->held && desk->held - handle->held + bytes > CONTROL_HELD_MAX)
        return -ENOBUFS;
    desk->held = desk->held - handle->held + bytes;
    handle->held = bytes;
    return 0;
}

static int answer_part(uint64_t tag, const char *text, size_t length, uint64_t offset, size_t size)
{
    if (offset < length)
        control_answer(tag, text + offset, MIN(size, length - offset));
    else
        control_answer(tag, "", 0);
    return 0;
}

static int read_content(struct handle *handle, uint64_t tag, uint64_t offset, size_t size)
{
    return answer_part(tag, handle->content.data, handle->content.length, offset, size);
}

static int open_session(struct handle *handle, uint64_t tag)
{
    (void)tag;
    autojson json_t *description = session_describe(handle->port->desk->session);
    autofree char *text = description ? json_dumps(description, JSON_COMPACT) : NULL;
    if (text)
        buffer_printf(&handle->content, "%s\n", text);
    return !text || handle->content.failed ? -ENOMEM : hold(handle, handle->content.length);
}

struct opening {
    uint64_t handle, tag;
};

static void on_records(void *context, struct buffer *content)
{
    autofree struct opening *opening = context;
    struct handle *handle = handle_find(opening->handle);
    int result = handle && content ? hold(handle, content->length) : -EIO;
    if (result == 0) {
        handle->content = *content;
        *content = (struct buffer){0};
    }
    handle_opened(handle, opening->tag, result);
}

static int open_records(struct handle *handle, uint64_t tag, enum session_file file)
{
    struct opening *opening = malloc(sizeof *opening);
    if (!opening)
        return -ENOMEM;
    *opening = (struct opening){handle->id, tag};
    int result = session_read(handle->port->desk->session, file, on_records, opening);
    if (result < 0)
        free(opening);
    return result < 0 ? result : 1;
}

static int open_history(struct handle *handle, uint64_t tag)
{
    return open_records(handle, tag, SESSION_HISTORY);
}

static int open_denials(struct handle *handle, uint64_t tag)
{
    return open_records(handle, tag, SESSION_DENIALS);
}

const struct file_kind control_session = {0400, open_session, read_content};
const struct file_kind control_history = {0400, open_history, read_content};
const struct file_kind control_denials = {0400, open_denials, read_content};

/* A write can only say EINVAL, so the cause goes to `denials`. */
static int refuse_text(struct handle *handle, const struct error *err)
{
    session_record(handle->port->desk->session, &(struct audit_record){
                                                    .kind = LOG_DENIED,
                                                    .run = handle->port->caller->run,
                                                    .action = "write",
                                                    .path = "/.sbx/ctl",
                                                    .detail = err->message,
                                                });
    return err->number == ENOMEM ? -ENOMEM : -EINVAL;
}

/*
 * A write stops short before a bad request, so its writer knows how far it got. The next write then
 * starts with that request, and fails. It also stops short after many or costly requests, so
 * that a flood takes turns with other sessions.
 */
static ssize_t write_ctl(struct handle *handle, const char *data, size_t length)
{
    if (length == 0)
        return 0;
    if (desk_is_resting(handle->port->desk))
        return -EAGAIN;
    bool ends_line = data[length - 1] == '\n';
    if (handle->in_bad_line) {
        handle->in_bad_line = !ends_line;
        return -EINVAL;
    }
    const char *at = data;
    size_t rest = length, submitted = 0;
    struct error err;
    json_t *request;
    int result, count = 0;
    int64_t began_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    while ((result = framer_feed(&handle->framer, &at, &rest, &request, &err)) > 0) {
        result = port_submit(handle->port, request, &err);
        if (result < 0)
            break;
        submitted = length - rest;
        if (desk_rest_if_costly(handle->port->desk, began_ns) || ++count == CONTROL_BATCH_MAX) {
            hold(handle, 0);
            return (ssize_t)submitted;
        }
    }
    if (result == 0 && hold(handle, handle->framer.text.length) == 0)
        return (ssize_t)length;
    if (result == 0)
        error_fill(&err, EINVAL, "", "this session's unfinished requests are over %d bytes in all",
                   CONTROL_HELD_MAX);
    framer_reset(&handle->framer);
    hold(handle, 0);
    if (submitted > 0)
        return (ssize_t)submitted;
    handle->in_bad_line = !ends_line;
    return refuse_text(handle, &err);
}

static int finish_ctl(struct handle *handle)
{
    struct error err;
    json_t *request;
    int result = framer_finish(&handle->framer, &request, &err);
    if (result > 0)
        result = port_submit(handle->port, request, &err);
    hold(handle, 0);
    return result < 0 ? refuse_text(handle, &err) : 0;
}

/*
 * Every close(2) comes here, also of a copy that a shell or a child had, so half a request is kept
 * until the last. Only the opener is told of it: for others, more may well follow.
 */
static int flush_ctl(struct handle *handle, int pid)
{
    if (framer_is_midway(&handle->framer))
        return pid == handle->opener ? -EINVAL : 0;
    return finish_ctl(handle);
}

static void release_ctl(struct handle *handle)
{
    finish_ctl(handle);
}

static int poll_ctl(const struct handle *handle)
{
    return desk_is_resting(handle->port->desk) ? 0 : POLLOUT;
}

const struct file_kind control_ctl = {
    0200, .write = write_ctl, .flush = flush_ctl, .release = release_ctl, .poll = poll_ctl,
};

static int read_reply(struct handle *handle, uint64_t tag, uint64_t offset, size_t size)
{
    const struct reply *reply = handle->reply;
    if (!reply->answered)
        return -EAGAIN;
    return reply->text ? answer_part(tag, reply->text, reply->length, offset, size) : -ENOMEM;
}

static int poll_reply(const struct handle *handle)
{
    return handle->reply->answered ? POLLIN : 0;
}

const struct file_kind control_reply = {0400, .read = read_reply, .poll = poll_reply};
