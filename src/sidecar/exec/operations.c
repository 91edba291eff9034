/* exec.stdin, exec.resize and exec.abort. */
#include <string.h>
#include <sys/ioctl.h>

#include "base/base64.h"
#include "sidecar/exec/exec.h"
#include "sidecar/journal/journal.h"

enum {
    INPUT_AHEAD_MAX = 8 << 20, /* bytes that may wait for a command which does not read */
};

/* Besides its own execs, the owner reaches everyone's, and a client those of its other channels. */
static bool may_reach(const struct caller *caller, const struct exec *exec)
{
    if (caller->kind == CALLER_HUB)
        return exec->caller_kind == CALLER_HUB && strcmp(exec->client, caller->client) == 0;
    return caller->kind == CALLER_OWNER;
}

int exec_check_granted(const struct caller *caller, const struct session *session,
                       struct error *err)
{
    if (caller_may_use_profile(caller, session->profile))
        return 0;
    error_fill(err, EACCES, "profile_forbidden", "profile %s is not granted", session->profile);
    return -EACCES;
}

/*
 * Sets *found to NULL for a background command that has ended. A request that is still under way
 * comes before a background command with the same id. But a session chooses its own ids, and must
 * not be able to draw the owner's abort away from a name, or from a command of the owner's.
 */
static int find_exec(const struct request *request, struct exec **found, struct error *err)
{
    const char *id = request_string(request, "exec");
    const struct caller *caller = request->caller;
    const struct background *background = background_find(request, err);
    bool is_name = background && strcmp(background->name, id) == 0;
    bool runs_own = background && background->exec && background->exec->caller_kind == caller->kind;
    unsigned count = 0;
    for (struct exec *each = execs; each && !is_name; each = each->next) {
        if (!each->request || !each->request->id || strcmp(each->request->id, id) != 0 ||
            (runs_own && each->caller_kind != caller->kind))
            continue;
        bool own = each->request->caller == caller;
        if (own || may_reach(caller, each)) {
            *found = each;
            count = own ? 1 : count + 1;
        }
        if (own)
            break;
    }
    if (count == 0 && background) {
        *found = background->exec;
        return 0;
    }
    if (count == 0)
        return err->number == ENOENT
                   ? error_code(err, "exec_invalid", "no exec with id \"%s\" is running", id)
                   : error_value(err->number);
    if (count > 1)
        return error_code(
            err, "exec_invalid",
            "%u execs have the id \"%s\"; ask where it was started, or use session.interrupt",
            count, id);
    return exec_check_granted(caller, (*found)->session, err);
}

bool exec_wait_for_start(struct request *request)
{
    const struct request *target =
        caller_find_request(request->caller, request_string(request, "exec"));
    return target && target != request && journal_follow(target, request);
}

void exec_answer_stdin_waiters(struct exec *exec)
{
    while (exec->stdin_waiters)
        request_reply(request_dequeue(&exec->stdin_waiters), json_object());
}

static int check_frame(struct request *request, const struct exec *exec, struct buffer *data,
                       struct error *err)
{
    const char *text = request_string(request, "data") ?: "";
    /* Twice the frame is more than its base64 can need, line breaks included. */
    bool oversized = strlen(text) > 2 * (size_t)EXEC_FRAME_MAX;
    if (!oversized && base64_decode(data, text, strlen(text), err) < 0)
        return error_code(err, "exec_invalid", "\"data\" is %s", err->message);
    if (oversized || data->length > EXEC_FRAME_MAX)
        return error_code(err, "exec_invalid",
                          "\"data\" is too long: the limit is %d bytes (64 KiB) a frame",
                          EXEC_FRAME_MAX);
    if (exec->mode == EXEC_CAPTURED)
        return error_code(err, "exec_invalid", "the exec was not started with \"stream\": true");
    if (data->length > 0 && exec->streams->ended[STREAM_IN])
        return error_code(err, "exec_invalid", "the command's stdin is closed");
    size_t waiting = streams_length(exec->streams, STREAM_IN) + data->length;
    if (data->length > 0 && waiting > INPUT_AHEAD_MAX)
        return request_over_limit(request, INPUT_AHEAD_MAX, waiting, 0, err,
                                  "the command is behind with its input; wait for earlier replies");
    return 0;
}

static int take_stdin(struct request *request, struct exec *exec, struct error *err)
{
    autobuffer struct buffer data = {0};
    int result = check_frame(request, exec, &data, err);
    if (result < 0)
        return result;
    struct streams *streams = exec->streams;
    if (evbuffer_add(streams->queue[STREAM_IN], data.data, data.length) < 0)
        return error_system(err, ENOMEM, "cannot take the input");
    streams->ended[STREAM_IN] |= request_bool(request, "eof");
    exec_io_pump(exec);
    if (data.length == 0 || streams_length(streams, STREAM_IN) < STREAM_WINDOW)
        request_reply(request, json_object());
    else
        request_enqueue(&exec->stdin_waiters, request);
    return 0;
}

static int resize(struct request *request, struct exec *exec, struct error *err)
{
    unsigned short columns = 0, rows = 0;
    int result = exec_check_size(request, &columns, &rows, err);
    if (result < 0)
        return result;
    if (!exec->tty)
        return error_code(err, "exec_invalid", "the exec was not started with \"tty\": true");
    exec->columns = columns;
    exec->rows = rows;
    if (exec->endpoints[STREAM_OUT].fd >= 0)
        ioctl(exec->endpoints[STREAM_OUT].fd, TIOCSWINSZ, &(struct winsize){rows, columns});
    request_reply(request, json_object());
    return 0;
}

int exec_handle_running(struct request *request, struct error *err)
{
    if (exec_wait_for_start(request))
        return 0;
    struct exec *exec = NULL;
    int result = find_exec(request, &exec, err);
    if (result < 0)
        return result;
    if (strcmp(request->operation->name, "exec.abort") == 0) {
        if (exec)
            exec_stop(exec, "aborted", "exec_aborted", "the command was aborted by exec.abort");
        request_reply(request, json_object());
        return 0;
    }
    if (!exec)
        return error_code(err, "exec_invalid", "the command has ended");
    if (strcmp(request->operation->name, "exec.stdin") == 0)
        return take_stdin(request, exec, err);
    return resize(request, exec, err);
}
