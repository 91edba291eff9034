#include "runner/probe.h"

#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "base/file.h"
#include "base/socket.h"
#include "http/loop.h"
#include "runner/epoch.h"
#include "runner/identity.h"

enum {
    ANSWER_SECONDS = 5
};

struct socket_name {
    char text[NAME_LIMIT + sizeof ".sock"];
};

static struct socket_name socket_name_of(const char *id)
{
    struct socket_name name;
    snprintf(name.text, sizeof name.text, "%s.sock", id);
    return name;
}

static const char *why_not_ready(const struct runner_state *runner)
{
    if (runner->drain.timer)
        return "it is draining";
    if (runner->connected)
        return "";
    if (runner->last_logged.message[0])
        return runner->last_logged.message;
    return runner->report ? "the hub has not answered yet" : "its workspace is starting";
}

static void on_asked(int listener, short what UNUSED, void *runner)
{
    autoclose int fd = socket_accept(listener, SOCK_NONBLOCK);
    autofree char *line = text_format("%s\n", why_not_ready(runner));
    if (fd >= 0 && line)
        send(fd, line, strlen(line), MSG_NOSIGNAL);
}

int probe_listen(struct runner_state *runner, struct error *err)
{
    autofree char *dir = identity_locate(err);
    if (!dir)
        return -EIO;
    autoclose int fd =
        file_make_dirs(dir, 0700) ?: socket_listen(dir, socket_name_of(runner->config->id).text);
    if (fd < 0)
        return error_system(err, fd, "cannot listen in %s", dir);
    runner->probe = event_new(runner->base, fd, EV_READ | EV_PERSIST, on_asked, runner);
    if (runner->probe)
        evutil_make_socket_nonblocking(steal_fd(&fd));
    if (!runner->probe || event_add(runner->probe, NULL) < 0)
        return error_system(err, ENOMEM, "cannot listen in %s", dir);
    return 0;
}

void probe_close(struct runner_state *runner)
{
    autoclose int fd = runner->probe ? event_get_fd(runner->probe) : -1;
    loop_drop(&runner->probe);
}

int probe_ask(const char *id, bool ready, struct error *err)
{
    autofree char *dir = identity_locate(err);
    if (!dir)
        return -EIO;
    autoclose int fd = socket_connect(dir, socket_name_of(id).text);
    if (fd == -ENOENT || fd == -ECONNREFUSED)
        return error_set(err, ESRCH, "runner %s is not running on %s", id, dir);
    if (fd < 0)
        return error_system(err, fd, "cannot reach runner %s on %s", id, dir);
    if (TEMP_FAILURE_RETRY(poll(&(struct pollfd){fd, POLLIN}, 1, ANSWER_SECONDS * 1000)) <= 0)
        return error_set(err, ETIMEDOUT, "runner %s did not answer within %d s", id,
                         ANSWER_SECONDS);
    char line[sizeof err->message];
    ssize_t got = socket_receive(fd, line, sizeof line, NULL);
    if (got <= 0)
        return error_set(err, ESRCH, "runner %s is ending", id);
    if (ready && got > 1)
        return error_set(err, EAGAIN, "runner %s is not ready: %.*s", id, (int)got - 1, line);
    return 0;
}
