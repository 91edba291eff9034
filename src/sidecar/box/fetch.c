
#include "sidecar/box/fetch.h"

#include <fcntl.h>
#include <signal.h>

#include "base/file.h"
#include "base/program.h"
#include "base/spawn.h"
#include "base/wire.h"
#include "sidecar/sidecar.h"

struct fetch {
    pid_t pid;
    int pipe;
    struct event *readable;
    struct fetch_report report;
    void (*done)(void *context, const struct fetch_report *report);
    void *context;
};

static int write_input(const char *url, const struct policy_network *network, uint64_t limit)
{
    autobuffer struct buffer input = {0};
    wire_put_text(&input, url);
    wire_put_number(&input, limit);
    wire_put_number(&input, network->mode);
    wire_put_number(&input, network->hosts.count);
    for (size_t i = 0; i < network->hosts.count; i++)
        wire_put_text(&input, network->hosts.items[i]);
    return file_in_memory(&input);
}

static int start_child(struct fetch *fetch, char *program, int input, int content)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -errno;
    fetch->pipe = ends[0];
    autoclose int report = ends[1];
    _Static_assert(FETCH_REPORT_FD == 3, "the fourth descriptor");
    fetch->pid = spawn_start(&(struct spawn){.argv = (char *[]){program, NULL},
                                             SPAWN_FDS(input, content, SPAWN_INHERIT, report)});
    return fetch->pid < 0 ? fetch->pid : 0;
}

static void fetch_free(struct fetch *fetch)
{
    if (fetch->readable)
        event_free(fetch->readable);
    if (fetch->pid > 0)
        spawn_wait(fetch->pid, 0);
    close_fd(&fetch->pipe);
    free(fetch);
}

/* The report comes in one write, and the pipe's end tells that the child has exited. */
static void on_readable(evutil_socket_t fd, short what UNUSED, void *context)
{
    struct fetch *fetch = context;
    struct fetch_report report;
    ssize_t got = TEMP_FAILURE_RETRY(read(fd, &report, sizeof report));
    if (got == sizeof report) {
        report.host[sizeof report.host - 1] = report.message[sizeof report.message - 1] = '\0';
        fetch->report = report;
    }
    if (got > 0)
        return;
    fetch->done(fetch->context, &fetch->report);
    fetch_free(fetch);
}

struct fetch *fetch_start(const char *url, const struct policy_network *network, uint64_t limit,
                          int fd, void (*done)(void *context, const struct fetch_report *report),
                          void *context, struct error *err)
{
    autofree char *program = program_find("sbxfs-fetch", err);
    if (!program)
        return NULL;
    autoclose int input = write_input(url, network, limit);
    struct fetch *fetch = input < 0 ? NULL : malloc(sizeof *fetch);
    if (!fetch) {
        error_system(err, input < 0 ? input : ENOMEM, "cannot start %s", program);
        return NULL;
    }
    *fetch = (struct fetch){
        .pipe = -1,
        .report = {FETCH_FAILED, .message = "the download was cut off"},
        .done = done,
        .context = context,
    };
    int result = start_child(fetch, program, input, fd);
    if (result == 0) {
        fetch->readable =
            event_new(sidecar.loop, fetch->pipe, EV_READ | EV_PERSIST, on_readable, fetch);
        if (fetch->readable && event_add(fetch->readable, NULL) == 0)
            return fetch;
        fetch_abort(fetch);
        result = -ENOMEM;
    }
    error_system(err, result, "cannot start %s", program);
    fetch_free(fetch);
    return NULL;
}

void fetch_abort(struct fetch *fetch)
{
    kill(fetch->pid, SIGKILL);
}
