/* The server's transport, a message a line on stdio, and the processes of slow tools. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/file.h"
#include "ipc/inside.h"
#include "mcp/id_scan.h"
#include "mcp/protocol.h"

enum {
    MESSAGE_LIMIT = 64 << 20,
    WORKER_LIMIT = 32,
    GRACE_MS = 5000, /* for calls that are under way at the end of input */
};

/* A slow tool's process. It writes its whole response to `fd`. */
struct mcp_worker {
    pid_t pid; /* 0 if the slot is free */
    int fd;
    json_t *id;
    const struct mcp_tool *tool;
    struct inside_id exec;
};

struct mcp_server {
    struct mcp_worker workers[WORKER_LIMIT];
    struct buffer line;
    bool overlong; /* the current line is being dropped, and only `scan` sees it */
    struct mcp_id_scan scan;
    bool input_ended, output_ended;
    int64_t deadline_ms; /* once the input has ended */
};

static void send_line(struct mcp_server *server, const char *text)
{
    if (text && (file_write_all(1, text, strlen(text)) < 0 || file_write_all(1, "\n", 1) < 0))
        server->output_ended = true;
}

static void send_json(struct mcp_server *server, json_t *response)
{
    autojson json_t *owned = response;
    autofree char *text = response ? json_dumps(response, JSON_COMPACT) : NULL;
    send_line(server, text);
}

/* Answers each request that the scan has found in a line, and ends the scan. */
static void refuse_line(struct mcp_server *server, int code, const char *cause)
{
    autobuffer struct buffer ids = server->scan.ids, line = {0};
    bool is_batch = server->scan.is_batch;
    server->scan = (struct mcp_id_scan){0};
    autofree char *message = text_format("nothing was done: %s", cause);
    autojson json_t *failure = mcp_failure(NULL, code, message ?: cause, NULL);
    autofree char *text = json_dumps(failure, JSON_COMPACT);
    if (!text || ids.length == 0 || ids.failed) {
        send_line(server, text);
        return;
    }
    /* As text, since an id may be the very thing that jansson cannot hold. */
    buffer_puts(&line, is_batch ? "[" : "");
    for (char *rest = ids.data; *rest;) {
        buffer_printf(&line, "{\"id\":%s,%s", strsep(&rest, "\n"), text + 1);
        buffer_puts(&line, is_batch ? (*rest ? "," : "]") : (*rest ? "\n" : ""));
    }
    send_line(server, line.failed ? text : line.data);
}

json_t *mcp_start_worker(const struct mcp_message *message, const struct mcp_tool *tool)
{
    struct mcp_worker *worker = message->server->workers, *end = worker + WORKER_LIMIT;
    while (worker < end && worker->pid)
        worker++;
    if (worker == end)
        return mcp_failure(message->id, RPC_INTERNAL_ERROR, "too many calls are under way", NULL);
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return mcp_failure(message->id, RPC_INTERNAL_ERROR, strerror(errno), NULL);
    autoclose int reader = ends[0], writer = ends[1];
    struct inside_id exec = inside_new_id();
    pid_t pid = fork();
    if (pid < 0)
        return mcp_failure(message->id, RPC_INTERNAL_ERROR, strerror(errno), NULL);
    if (pid == 0) {
        /* An orphan would keep the background commands from being stopped. */
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        char *text = json_dumps(mcp_call_now(message, tool, exec.text), JSON_COMPACT);
        _exit(!text || file_write_all(writer, text, strlen(text)) < 0);
    }
    *worker = (struct mcp_worker){pid, steal_fd(&reader), json_incref(message->id), tool, exec};
    return NULL;
}

static void end_worker(struct mcp_worker *worker)
{
    kill(worker->pid, SIGKILL);
    waitpid(worker->pid, NULL, 0);
    close(worker->fd);
    json_decref(worker->id);
    worker->pid = 0;
}

static void cancel_worker(struct mcp_worker *worker)
{
    /* In this order, the abort cannot overtake the exec. */
    end_worker(worker);
    if (worker->tool != &mcp_run)
        return;
    autojson json_t *request =
        json_pack("{s:s,s:s}", "op", "exec.abort", "exec", worker->exec.text);
    json_decref(inside_exchange(request, NULL));
}

static void read_worker(struct mcp_server *server, struct mcp_worker *worker)
{
    autobuffer struct buffer text = {0};
    /* A worker writes only once its work is done, so this does not wait long. */
    int result = file_read_all(worker->fd, MESSAGE_LIMIT, &text);
    json_t *response = result == 0 && text.length
                           ? json_loadb(text.data, text.length, JSON_ALLOW_NUL, NULL)
                           : NULL;
    send_json(server,
              response ?: mcp_failure(worker->id, RPC_INTERNAL_ERROR, "the tool died", NULL));
    end_worker(worker);
}

void mcp_cancel(struct mcp_server *server, const json_t *id)
{
    for (struct mcp_worker *each = server->workers; each < server->workers + WORKER_LIMIT; each++)
        if (each->pid && json_equal(each->id, id))
            cancel_worker(each);
}

static void end_line(struct mcp_server *server)
{
    autobuffer struct buffer line = server->line;
    server->line = (struct buffer){0};
    if (server->overlong) {
        server->overlong = false;
        refuse_line(server, RPC_INVALID_REQUEST, "the message is too long: the limit is 64 MiB");
        return;
    }
    size_t start = line.data ? strspn(line.data, " \t\r\xef\xbb\xbf") : 0;
    if (start == line.length)
        return;
    json_error_t problem;
    autojson json_t *json = json_loadb(line.data + start, line.length - start,
                                       JSON_ALLOW_NUL | JSON_DECODE_ANY, &problem);
    if (json) {
        send_json(server, mcp_answer(server, json));
        return;
    }
    mcp_id_scan(&server->scan, line.data, line.length);
    refuse_line(server, RPC_PARSE_ERROR, problem.text);
}

static void extend_line(struct mcp_server *server, const char *data, size_t length)
{
    struct buffer *line = &server->line;
    if (!server->overlong &&
        (line->length + length > MESSAGE_LIMIT || !buffer_reserve(line, length))) {
        server->overlong = true;
        mcp_id_scan(&server->scan, line->data, line->length);
        buffer_free(line);
    }
    if (server->overlong)
        mcp_id_scan(&server->scan, data, length);
    else
        buffer_append(line, data, length);
}

static void read_input(struct mcp_server *server)
{
    char block[1 << 16];
    ssize_t got = read(0, block, sizeof block);
    if (got < 0 && (errno == EINTR || errno == EAGAIN))
        return;
    server->input_ended = got <= 0;
    if (server->input_ended) {
        server->deadline_ms = clock_monotonic_ms() + GRACE_MS;
        end_line(server);
        return;
    }
    const char *at = block, *stop = block + got;
    for (const char *newline; (newline = memchr(at, '\n', (size_t)(stop - at))); at = newline + 1) {
        extend_line(server, at, (size_t)(newline - at));
        end_line(server);
    }
    extend_line(server, at, (size_t)(stop - at));
}

static bool serve_once(struct mcp_server *server)
{
    struct pollfd watched[2 + WORKER_LIMIT] = {{server->input_ended ? -1 : 0, POLLIN}, {1, 0}};
    bool busy = false;
    for (size_t i = 0; i < WORKER_LIMIT; i++) {
        const struct mcp_worker *worker = &server->workers[i];
        watched[2 + i] = (struct pollfd){worker->pid ? worker->fd : -1, POLLIN};
        busy |= worker->pid != 0;
    }
    int64_t left = server->input_ended ? server->deadline_ms - clock_monotonic_ms() : -1;
    if (server->input_ended && (!busy || left <= 0))
        return false;
    if (poll(watched, ARRAY_SIZE(watched), (int)left) < 0)
        return errno == EINTR;
    for (size_t i = 0; i < WORKER_LIMIT; i++)
        if (watched[2 + i].revents)
            read_worker(server, &server->workers[i]);
    if (watched[0].revents)
        read_input(server);
    return !server->output_ended && !watched[1].revents;
}

int mcp_serve(void)
{
    struct mcp_server server = {0};
    signal(SIGPIPE, SIG_IGN);
    struct error err;
    if (mcp_background_open(&err) < 0) {
        report("%s", err.message);
        return 1;
    }
    while (serve_once(&server))
        continue;
    for (struct mcp_worker *each = server.workers; each < server.workers + WORKER_LIMIT; each++) {
        if (!each->pid)
            continue;
        send_json(&server,
                  mcp_failure(each->id, RPC_INTERNAL_ERROR,
                              "the call was stopped: the server's input was closed", NULL));
        cancel_worker(each);
    }
    mcp_background_close();
    buffer_free(&server.line);
    buffer_free(&server.scan.ids);
    return 0;
}
