/*
 * A command's streams. An output is read only while its reader keeps up, so a slow reader slows the
 * command and memory stays the same.
 */
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <termios.h>

#include "base/base64.h"
#include "base/json_bytes.h"
#include "sidecar/control/control.h"
#include "sidecar/exec/exec.h"
#include "sidecar/exec/pump.h"

enum {
    BLOCK = 128 << 10,
    EVENT_BYTES = 48 << 10, /* 64 KiB as base64 */
    DRAIN_BLOCKS = 1024,    /* more reads than a terminal can have ready */
    DRAIN_SECONDS = 30,
    PAUSE_MICROSECONDS = 100000,
};

static void close_endpoint(struct exec_endpoint *endpoint)
{
    if (endpoint->event)
        event_free(steal_pointer(&endpoint->event));
    close_fd(&endpoint->fd);
}

static void watch(struct exec_endpoint *endpoint, bool wanted)
{
    if (endpoint->event && wanted)
        event_add(endpoint->event, NULL);
    else if (endpoint->event)
        event_del(endpoint->event);
}

static void lose_output(struct exec *exec)
{
    exec_stop(exec, "failed", "unavailable", "there is no memory for the command's output");
}

static void send_events(struct exec *exec, int which, const char *data, size_t length)
{
    for (size_t at = 0; at < length; at += EVENT_BYTES) {
        autobuffer struct buffer text = {0};
        base64_encode(&text, data + at, MIN(EVENT_BYTES, length - at));
        json_t *fields =
            text.failed ? NULL
                        : json_pack("{s:o}", "data", json_stringn_nocheck(text.data, text.length));
        if (fields)
            request_event(exec->request, stream_names[which], fields);
        else
            lose_output(exec);
    }
}

/* The data has been masked, so a cut cannot leave a part of a secret on either side. */
static int keep_head_and_tail(struct exec *exec, int which, const char *data, size_t length)
{
    struct exec_endpoint *endpoint = &exec->endpoints[which];
    size_t room = endpoint->cap - endpoint->rest.cap - streams_length(exec->streams, which);
    size_t head = MIN(length, room);
    if (head > 0 && evbuffer_add(exec->streams->queue[which], data, head) < 0)
        return -ENOMEM;
    return head < length ? output_window_add(&endpoint->rest, data + head, length - head) : 0;
}

static int keep(struct exec *exec, int which, const char *data, size_t length)
{
    if (exec->background)
        return background_add_output(exec->background, data, length);
    if (exec->truncates)
        return keep_head_and_tail(exec, which, data, length);
    return evbuffer_add(exec->streams->queue[which], data, length);
}

static void pass_on(struct exec *exec, int which, const char *data, size_t length)
{
    if (length == 0)
        return;
    if (exec->mode == EXEC_EVENTS)
        send_events(exec, which, data, length);
    else if (keep(exec, which, data, length) < 0)
        lose_output(exec);
}

/* With NULL, lets through what the mask has held back. */
static void pass_masked(struct exec *exec, int which, const char *data, size_t length)
{
    autobuffer struct buffer masked = {0};
    if (data)
        mask_feed(&exec->endpoints[which].mask, data, length, &masked);
    else
        mask_flush(&exec->endpoints[which].mask, &masked);
    if (masked.failed)
        lose_output(exec);
    else
        pass_on(exec, which, masked.data, masked.length);
}

/* Whether there may be more to read at once. */
static bool read_output(struct exec *exec, int which)
{
    static char block[BLOCK];
    struct exec_endpoint *endpoint = &exec->endpoints[which];
    ssize_t got =
        endpoint->fd < 0 ? 0 : TEMP_FAILURE_RETRY(read(endpoint->fd, block, sizeof block));
    if (got < 0 && errno == EAGAIN)
        return false;
    if (got <= 0) {
        close_endpoint(endpoint);
        return false;
    }
    bool may_pass_cap = exec->truncates || exec->background;
    size_t length = may_pass_cap ? (size_t)got : MIN((size_t)got, endpoint->cap - endpoint->total);
    endpoint->total += length;
    output_tail_add(&endpoint->tail, block, length);
    if (endpoint->mask.count > 0)
        pass_masked(exec, which, block, length);
    else
        pass_on(exec, which, block, length);
    if (length == (size_t)got)
        return true;
    exec_stop(exec, "output_limit", "exec_output_limit",
              "the command was killed: its %s passed %s_cap, which is %" PRIu64 " bytes",
              stream_names[which], stream_names[which], endpoint->cap);
    close_endpoint(endpoint);
    return false;
}

static bool has_room(const struct exec *exec, int which)
{
    if (exec->drain_timer || exec->mode == EXEC_CAPTURED)
        return true;
    const struct caller *caller = exec->request->caller;
    if (exec->mode == EXEC_EVENTS)
        return !caller || caller_backlog(caller) < STREAM_WINDOW;
    return streams_length(exec->streams, which) < STREAM_WINDOW;
}

/* A terminal's input has no end but its EOF character, which first ends an unfinished line. */
static void type_end(struct exec *exec)
{
    struct termios modes;
    char end[2] = {CEOF, CEOF};
    bool in_line = exec->last_input && exec->last_input != '\n' && exec->last_input != '\r';
    if (tcgetattr(exec->endpoints[STREAM_IN].fd, &modes) == 0) {
        memset(end, modes.c_cc[VEOF], sizeof end);
        in_line &= (modes.c_lflag & ICANON) != 0;
    }
    evbuffer_add(exec->streams->queue[STREAM_IN], end, in_line ? 2 : 1);
    exec->end_typed = true;
}

static void write_input(struct exec *exec)
{
    struct streams *streams = exec->streams;
    struct evbuffer *queue = streams->queue[STREAM_IN];
    struct exec_endpoint *endpoint = &exec->endpoints[STREAM_IN];
    while (endpoint->fd >= 0) {
        size_t length =
            MIN(evbuffer_get_contiguous_space(queue) ?: evbuffer_get_length(queue), BLOCK);
        if (length == 0 && !streams->ended[STREAM_IN])
            return;
        if (length == 0 && exec->tty && !exec->end_typed) {
            type_end(exec);
            continue;
        }
        const char *data = length ? (const char *)evbuffer_pullup(queue, (ssize_t)length) : NULL;
        ssize_t written = data ? TEMP_FAILURE_RETRY(write(endpoint->fd, data, length)) : 0;
        if (written < 0 && errno == EAGAIN)
            return;
        if (written <= 0)
            break;
        exec->last_input = data[written - 1];
        evbuffer_drain(queue, (size_t)written);
    }
    close_endpoint(endpoint);
    streams->ended[STREAM_IN] = true;
    evbuffer_drain(queue, evbuffer_get_length(queue));
}

void exec_io_pump(struct exec *exec)
{
    watch(&exec->endpoints[STREAM_IN],
          streams_length(exec->streams, STREAM_IN) > 0 || exec->streams->ended[STREAM_IN]);
    for (int i = STREAM_OUT; i < STREAM_COUNT; i++)
        watch(&exec->endpoints[i], has_room(exec, i));
}

/* Large output that needs neither cap nor mask bypasses the queue, which spares two copies. */
static void start_bypass(struct exec *exec)
{
    struct exec_endpoint *endpoint = &exec->endpoints[STREAM_OUT];
    if (exec->mode != EXEC_FILES || exec->tty || exec->drain_timer || endpoint->fd < 0 ||
        endpoint->total < STREAM_WINDOW || endpoint->cap != UINT64_MAX || endpoint->mask.count > 0)
        return;
    streams_set_bypass(exec->streams, &endpoint->fd);
    if (endpoint->fd < 0)
        close_endpoint(endpoint);
}

static void complete(struct exec *exec)
{
    /* Where the output was cut off, what the mask holds may be the first half of a secret. */
    bool is_whole = !exec->reason && exec->ending.outcome == LAUNCH_EXITED;
    for (int i = STREAM_OUT; i < STREAM_COUNT && is_whole; i++)
        pass_masked(exec, i, NULL, 0);
    for (int i = 0; i < STREAM_COUNT; i++)
        close_endpoint(&exec->endpoints[i]);
    if (exec->drain_timer)
        event_free(steal_pointer(&exec->drain_timer));
    bool has_note = *exec->ending.message && exec->ending.outcome != LAUNCH_FAILED;
    autofree char *escaped = has_note ? text_escape(exec->ending.message) : NULL;
    autofree char *line = escaped ? text_format("sbxfs: %s\n", escaped) : NULL;
    if (line)
        pass_on(exec, STREAM_ERR, line, strlen(line));
    streams_end(exec->streams);
    exec_complete(exec);
}

static bool has_open_output(const struct exec *exec)
{
    return exec->endpoints[STREAM_OUT].fd >= 0 || exec->endpoints[STREAM_ERR].fd >= 0;
}

static void on_endpoint(evutil_socket_t fd UNUSED, short what UNUSED, void *context)
{
    struct exec_endpoint *endpoint = context;
    struct exec *exec = endpoint->exec;
    int which = (int)(endpoint - exec->endpoints);
    if (which == STREAM_IN) {
        write_input(exec);
        if (streams_length(exec->streams, STREAM_IN) < STREAM_WINDOW)
            exec_answer_stdin_waiters(exec);
    } else if (read_output(exec, which) && exec->pause && endpoint->mask.pending.length > 0) {
        event_add(exec->pause, &(struct timeval){0, PAUSE_MICROSECONDS});
    }
    start_bypass(exec);
    streams_notify(&exec->streams->reader);
    exec_io_pump(exec);
    if (exec->drain_timer && !has_open_output(exec))
        complete(exec);
}

/* A typed letter with which a secret happens to begin must still be echoed. */
static void on_pause(evutil_socket_t fd UNUSED, short what UNUSED, void *context)
{
    struct exec *exec = context;
    if (!has_room(exec, STREAM_OUT))
        return;
    pass_masked(exec, STREAM_OUT, NULL, 0);
    streams_notify(&exec->streams->reader);
}

static void on_streams_changed(void *exec)
{
    exec_io_pump(exec);
}

int exec_io_prepare(struct exec *exec, struct error *err)
{
    const char *text = request_string(exec->request, "stdin") ?: "";
    const char *encoded = request_string(exec->request, "stdin_base64");
    autobuffer struct buffer decoded = {0};
    if (encoded && base64_decode(&decoded, encoded, strlen(encoded), err) < 0)
        return error_code(err, "exec_invalid", "\"stdin_base64\" is %s", err->message);

    struct streams *files = exec->mode == EXEC_FILES ? control_streams(exec->request) : NULL;
    exec->streams = files ? streams_ref(files) : streams_new();
    /* In front: whoever has exec/ID/stdin may have written to it already. */
    if (!exec->streams ||
        evbuffer_prepend(exec->streams->queue[STREAM_IN], encoded ? decoded.data : text,
                         encoded ? decoded.length : strlen(text)) < 0)
        return error_system(err, ENOMEM, "cannot start the exec");
    exec->streams->command = (struct streams_side){on_streams_changed, exec};
    exec->streams->ended[STREAM_IN] |= exec->mode == EXEC_CAPTURED;
    return 0;
}

int exec_io_start(struct exec *exec)
{
    struct exec_endpoint *endpoints = exec->endpoints;
    int fds[STREAM_COUNT] = {-1, -1, -1};
    for (int i = 0; i < STREAM_COUNT && !exec->tty; i++)
        fds[i] = launch_take_pipe(exec->launch, i);
    if (exec->tty) {
        fds[STREAM_OUT] = launch_take_terminal(exec->launch);
        fds[STREAM_IN] = fcntl(fds[STREAM_OUT], F_DUPFD_CLOEXEC, 3);
    } else if (pump_start(fds) < 0) {
        return -ENOMEM;
    }
    for (int i = 0; i < STREAM_COUNT; i++)
        endpoints[i].fd = fds[i];
    for (int i = 0; i < (exec->tty ? STREAM_ERR : STREAM_COUNT); i++) {
        endpoints[i].mask = (struct mask){exec->secrets.masked.items, exec->secrets.masked.count};
        if (endpoints[i].fd >= 0)
            endpoints[i].event = event_new(sidecar.loop, endpoints[i].fd,
                                           EV_PERSIST | (i == STREAM_IN ? EV_WRITE : EV_READ),
                                           on_endpoint, &endpoints[i]);
        if (!endpoints[i].event)
            return -ENOMEM;
    }
    if (exec->tty && exec->mode != EXEC_CAPTURED)
        exec->pause = evtimer_new(sidecar.loop, on_pause, exec);
    exec_io_pump(exec);
    return 0;
}

static void on_drain_timeout(evutil_socket_t fd UNUSED, short what UNUSED, void *exec)
{
    exec_stop(exec, "failed", "unavailable",
              "the command has ended, but another process keeps its output locked");
    complete(exec);
}

void exec_io_finish(struct exec *exec)
{
    if (exec->pause)
        event_free(steal_pointer(&exec->pause));
    close_endpoint(&exec->endpoints[STREAM_IN]);
    for (int reads = 0; exec->tty && reads < DRAIN_BLOCKS && read_output(exec, STREAM_OUT);)
        reads++;
    /* A process of another sandbox may have been handed a pipe, so its end need never come. */
    const int outputs[] = {exec->endpoints[STREAM_OUT].fd, exec->endpoints[STREAM_ERR].fd,
                           exec->streams->bypass};
    for (size_t i = 0; i < ARRAY_SIZE(outputs) && !exec->tty; i++)
        if (outputs[i] >= 0)
            shutdown(outputs[i], SHUT_WR);
    if (exec->tty || !has_open_output(exec)) {
        complete(exec);
    } else if ((exec->drain_timer = evtimer_new(sidecar.loop, on_drain_timeout, exec))) {
        event_add(exec->drain_timer, &(struct timeval){DRAIN_SECONDS, 0});
        exec_io_pump(exec);
    } else {
        lose_output(exec);
        complete(exec);
    }
}

void exec_io_free(struct exec *exec)
{
    for (int i = 0; i < STREAM_COUNT; i++) {
        close_endpoint(&exec->endpoints[i]);
        mask_free(&exec->endpoints[i].mask);
        output_window_free(&exec->endpoints[i].rest);
    }
    if (exec->streams)
        exec->streams->command = (struct streams_side){0};
    streams_unref(exec->streams);
}

/* Bytes that are not text are cut exactly where the cap says. */
static int put_truncated(json_t *result, const char *name, const char *head, size_t head_length,
                         struct output_window *rest)
{
    const char *tail = output_window_data(rest);
    if (!tail)
        return -ENOMEM;
    size_t tail_length = output_window_length(rest);
    size_t before = output_cut_at_end(head, head_length);
    size_t after = output_cut_at_start(tail, tail_length);
    if (!text_is_utf8(head, head_length - before))
        before = 0;
    if (!text_is_utf8(tail + after, tail_length - after))
        after = 0;
    char omitted_name[16], tail_name[16];
    snprintf(omitted_name, sizeof omitted_name, "%s_omitted", name);
    snprintf(tail_name, sizeof tail_name, "%s_tail", name);
    uint64_t omitted = before + rest->dropped + after;
    if (json_set_bytes(result, name, head, head_length - before) < 0 ||
        json_object_set_new(result, omitted_name, json_integer((json_int_t)omitted)) < 0)
        return -ENOMEM;
    return json_set_bytes(result, tail_name, tail + after, tail_length - after);
}

static int put_captured(struct exec *exec, int which, json_t *result)
{
    struct evbuffer *queue = exec->streams->queue[which];
    struct output_window *rest = &exec->endpoints[which].rest;
    if (rest->bytes && !rest->dropped && evbuffer_add_buffer(queue, rest->bytes) < 0)
        return -ENOMEM;
    size_t length = evbuffer_get_length(queue);
    const char *data = length ? (const char *)evbuffer_pullup(queue, -1) : "";
    if (!data)
        return -ENOMEM;
    return rest->dropped ? put_truncated(result, stream_names[which], data, length, rest)
                         : json_set_bytes(result, stream_names[which], data, length);
}

void exec_add_captured(struct exec *exec, json_t *result)
{
    for (int i = STREAM_OUT; i < STREAM_COUNT && exec->mode == EXEC_CAPTURED; i++)
        if (put_captured(exec, i, result) < 0 && !exec->failure.number)
            error_fill_system(&exec->failure, ENOMEM, "the command ran, but its output was lost");
}
