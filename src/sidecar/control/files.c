#include <poll.h>
#include <sys/param.h>

#include "base/clock.h"
#include "sidecar/control/control.h"

/* Counts `bytes` against the session, in place of what the file had buffered before. */
static int set_buffered(struct open_control_file *file, size_t bytes)
{
    struct session_control *control = file->dir->control;
    if (bytes > file->buffered && control->buffered - file->buffered + bytes > CONTROL_BUFFERED_MAX)
        return -ENOBUFS;
    control->buffered = control->buffered - file->buffered + bytes;
    file->buffered = bytes;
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

static int read_content(struct open_control_file *file, uint64_t tag, uint64_t offset, size_t size)
{
    return answer_part(tag, file->content.data, file->content.length, offset, size);
}

static int open_session(struct open_control_file *file, uint64_t tag UNUSED)
{
    autojson json_t *description = session_describe(file->dir->control->session);
    autofree char *text = description ? json_dumps(description, JSON_COMPACT) : NULL;
    if (text)
        buffer_printf(&file->content, "%s\n", text);
    return !text || file->content.failed ? -ENOMEM : set_buffered(file, file->content.length);
}

struct pending_open {
    uint64_t file, tag;
};

static void on_records(void *context, struct buffer *content)
{
    autofree struct pending_open *opening = context;
    struct open_control_file *file = control_file_find(opening->file);
    int result = file && content ? set_buffered(file, content->length) : -EIO;
    if (result == 0) {
        file->content = *content;
        *content = (struct buffer){0};
    }
    control_file_opened(file, opening->tag, result);
}

static int open_records(struct open_control_file *file, uint64_t tag, enum session_file which)
{
    struct pending_open *opening = malloc(sizeof *opening);
    if (!opening)
        return -ENOMEM;
    *opening = (struct pending_open){file->id, tag};
    int result = session_read(file->dir->control->session, which, on_records, opening);
    if (result < 0)
        free(opening);
    return result < 0 ? result : 1;
}

static int open_history(struct open_control_file *file, uint64_t tag)
{
    return open_records(file, tag, SESSION_HISTORY);
}

static int open_denials(struct open_control_file *file, uint64_t tag)
{
    return open_records(file, tag, SESSION_DENIALS);
}

const struct file_kind session_file_kind = {0400, open_session, read_content};
const struct file_kind history_file_kind = {0400, open_history, read_content};
const struct file_kind denials_file_kind = {0400, open_denials, read_content};

/* A write can only say EINVAL, so the cause goes to `denials`. */
static int refuse_text(struct open_control_file *file, const struct error *err)
{
    session_record(file->dir->control->session, &(struct audit_record){
                                                    .kind = LOG_DENIED,
                                                    .run = file->dir->caller->run,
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
static ssize_t write_ctl(struct open_control_file *file, const char *data, size_t length)
{
    if (length == 0)
        return 0;
    if (control_is_throttled(file->dir->control))
        return -EAGAIN;
    bool ends_line = data[length - 1] == '\n';
    if (file->in_bad_line) {
        file->in_bad_line = !ends_line;
        return -EINVAL;
    }
    const char *at = data;
    size_t rest = length, submitted = 0;
    struct error err;
    json_t *request;
    int result, count = 0;
    int64_t began_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    while ((result = framer_feed(&file->framer, &at, &rest, &request, &err)) > 0) {
        result = control_dir_submit(file->dir, request, &err);
        if (result < 0)
            break;
        submitted = length - rest;
        if (control_throttle_if_costly(file->dir->control, began_ns) ||
            ++count == CONTROL_BATCH_MAX) {
            set_buffered(file, 0);
            return (ssize_t)submitted;
        }
    }
    if (result == 0 && set_buffered(file, file->framer.text.length) == 0)
        return (ssize_t)length;
    if (result == 0)
        error_fill(&err, EINVAL, "", "this session's unfinished requests are over %d bytes in all",
                   CONTROL_BUFFERED_MAX);
    framer_reset(&file->framer);
    set_buffered(file, 0);
    if (submitted > 0)
        return (ssize_t)submitted;
    file->in_bad_line = !ends_line;
    return refuse_text(file, &err);
}

static int finish_ctl(struct open_control_file *file)
{
    struct error err;
    json_t *request;
    int result = framer_finish(&file->framer, &request, &err);
    if (result > 0)
        result = control_dir_submit(file->dir, request, &err);
    set_buffered(file, 0);
    return result < 0 ? refuse_text(file, &err) : 0;
}

/*
 * Every close(2) comes here, also of a copy that a shell or a child had, so half a request is kept
 * until the last. Only the opener is told of it: for others, more may well follow.
 */
static int flush_ctl(struct open_control_file *file, int pid)
{
    if (framer_is_midway(&file->framer))
        return pid == file->opener ? -EINVAL : 0;
    return finish_ctl(file);
}

static void release_ctl(struct open_control_file *file)
{
    finish_ctl(file);
}

static int poll_ctl(const struct open_control_file *file)
{
    return control_is_throttled(file->dir->control) ? 0 : POLLOUT;
}

const struct file_kind ctl_file_kind = {
    0200, .write = write_ctl, .flush = flush_ctl, .release = release_ctl, .poll = poll_ctl,
};

static int read_reply(struct open_control_file *file, uint64_t tag, uint64_t offset, size_t size)
{
    const struct reply *reply = file->reply;
    if (!reply->answered)
        return -EAGAIN;
    return reply->text ? answer_part(tag, reply->text, reply->length, offset, size) : -ENOMEM;
}

static int poll_reply(const struct open_control_file *file)
{
    return file->reply->answered ? POLLIN : 0;
}

const struct file_kind reply_file_kind = {0400, .read = read_reply, .poll = poll_reply};
