#include <inttypes.h>
#include <poll.h>
#include <string.h>
#include <sys/param.h>
#include <utlist.h>

#include "base/clock.h"
#include "sidecar/control/control.h"
#include "sidecar/daemon_events.h"
#include "sidecar/worker.h"

/* Of history and denials. */
enum {
    LINES_MAX = 1000,
    CONTENT_BYTES_MAX = 1 << 20,
};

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
    struct pending_open *prev, *next;
};

/* One file of one session is read by one worker at a time, however many open it. */
struct shared_read {
    uint64_t session;
    unsigned kinds;              /* of the records that the file shows */
    struct pending_open *served; /* by the read under way */
    struct pending_open *later;  /* they came after it began, and share the next */
    struct buffer content;
    int result;
    struct shared_read *next;
};

static struct shared_read *readings;

static int add_line(void *context, const struct audit_record *record)
{
    struct buffer *content = context;
    if (record->kind == LOG_EXIT) {
        buffer_printf(content, "%s\n", record->detail);
        return 0;
    }
    autofree char *raw = text_format("%s %s: %s", record->action, record->path, record->detail);
    autofree char *line = raw ? text_escape(raw) : NULL, *hint = text_escape(record->hint);
    if (!line || !hint)
        return -ENOMEM;
    buffer_puts(content, line);
    if (record->count > 1)
        buffer_printf(content, " (%" PRIu64 " times)", record->count);
    buffer_printf(content, "%s%s\n", *hint ? "; hint: " : "", hint);
    return 0;
}

static void read_records(void *context)
{
    struct shared_read *reading = context;
    struct audit_filter filter = {
        .session = reading->session, .kinds = reading->kinds, .limit = LINES_MAX, .latest = true};
    struct buffer *content = &reading->content;
    reading->result = audit_each(sidecar.audit, &filter, add_line, content, NULL);
    if (content->length <= CONTENT_BYTES_MAX)
        return;
    const char *end = strchr(content->data + content->length - CONTENT_BYTES_MAX - 1, '\n');
    buffer_consume(content, end ? (size_t)(end + 1 - content->data) : content->length);
}

static int take_content(struct open_control_file *file, const struct shared_read *reading)
{
    if (!file || reading->result < 0 || reading->content.failed)
        return -EIO;
    if (reading->content.length)
        buffer_append(&file->content, reading->content.data, reading->content.length);
    return file->content.failed ? -EIO : set_buffered(file, file->content.length);
}

static void after_flush(void *context);

static void answer_opens(void *context)
{
    struct shared_read *reading = context;
    struct pending_open *opening, *next;
    DL_FOREACH_SAFE (reading->served, opening, next) {
        struct open_control_file *file = control_file_find(opening->file);
        control_file_opened(file, opening->tag, take_content(file, reading));
        free(opening);
    }
    buffer_free(&reading->content);
    if (!(reading->served = steal_pointer(&reading->later))) {
        LL_DELETE(readings, reading);
        free(reading);
    } else {
        daemon_events_after_flush(after_flush, reading);
    }
}

static void after_flush(void *context)
{
    worker_submit(read_records, answer_opens, context);
}

/* The file gets the latest records, with everything in them that happened before the open. */
static int open_records(struct open_control_file *file, uint64_t tag, unsigned kinds)
{
    struct pending_open *opening = malloc(sizeof *opening);
    if (!opening)
        return -ENOMEM;
    *opening = (struct pending_open){file->id, tag};
    uint64_t session = file->dir->control->session->id;
    struct shared_read *reading = readings;
    while (reading && (reading->session != session || reading->kinds != kinds))
        reading = reading->next;
    if (reading) {
        DL_APPEND(reading->later, opening);
        return 1;
    }
    int result =
        (reading = malloc(sizeof *reading)) ? daemon_events_flush(after_flush, reading) : -ENOMEM;
    if (result < 0) {
        free(opening);
        free(reading);
        return result;
    }
    *reading = (struct shared_read){session, kinds};
    DL_APPEND(reading->served, opening);
    LL_PREPEND(readings, reading);
    return 1;
}

static int open_history(struct open_control_file *file, uint64_t tag)
{
    return open_records(file, tag, LOG_BIT(LOG_EXIT));
}

/* Hidden paths are left out. */
static int open_denials(struct open_control_file *file, uint64_t tag)
{
    return open_records(file, tag, LOG_BIT(LOG_DENIED) | LOG_BIT(LOG_ASKED));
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
