#include "runner/probe.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/file.h"
#include "http/loop.h"
#include "runner/epoch.h"
#include "runner/identity.h"

enum {
    ANSWER_SECONDS = 5
};

#define QUESTIONS "questions"
#define ANSWERS "answers"

static int open_pipe(const char *dir, const char *id, const char *kind, int flags)
{
    autofree char *path = text_format("%s/%s.%s", dir, id, kind);
    if (!path)
        return -ENOMEM;
    if ((flags & O_CREAT) && mkfifo(path, 0600) < 0 && errno != EEXIST)
        return -errno;
    int fd = open(path, (flags & ~O_CREAT) | O_NONBLOCK | O_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

static void discard_input(int fd)
{
    char bytes[PIPE_BUF];
    while (read(fd, bytes, sizeof bytes) > 0)
        continue;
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

static void on_asked(int questions, short what UNUSED, void *context)
{
    const struct runner_state *runner = context;
    discard_input(questions);
    dprintf(runner->probe_answers, "%s\n", why_not_ready(runner));
}

int probe_open(struct runner_state *runner, struct error *err)
{
    const char *id = runner->config->id;
    autofree char *dir = identity_locate(err);
    if (!dir)
        return -EIO;
    autoclose int answers =
        file_make_dirs(dir, 0700) ?: open_pipe(dir, id, ANSWERS, O_RDWR | O_CREAT);
    autoclose int questions =
        answers < 0 ? answers : open_pipe(dir, id, QUESTIONS, O_RDWR | O_CREAT);
    if (questions < 0)
        return error_system(err, questions, "cannot make a named pipe in %s", dir);
    runner->probe = event_new(runner->base, questions, EV_READ | EV_PERSIST, on_asked, runner);
    if (runner->probe) {
        steal_fd(&questions);
        runner->probe_answers = steal_fd(&answers);
    }
    if (!runner->probe || event_add(runner->probe, NULL) < 0)
        return error_system(err, ENOMEM, "cannot answer probes");
    return 0;
}

void probe_close(struct runner_state *runner)
{
    if (!runner->probe)
        return;
    autoclose int questions = event_get_fd(runner->probe);
    loop_drop(&runner->probe);
    close_fd(&runner->probe_answers);
}

int probe_ask(const char *id, bool ready, struct error *err)
{
    autofree char *dir = identity_locate(err);
    if (!dir)
        return -EIO;
    autoclose int questions = open_pipe(dir, id, QUESTIONS, O_WRONLY);
    autoclose int answers = questions < 0 ? questions : open_pipe(dir, id, ANSWERS, O_RDONLY);
    if (answers == -ENOENT || answers == -ENXIO)
        return error_set(err, ESRCH, "runner %s is not running on %s", id, dir);
    /* Probes take turns, and each ignores what came too late for an earlier one. */
    if (answers < 0 || TEMP_FAILURE_RETRY(flock(answers, LOCK_EX)) < 0)
        return error_system(err, answers < 0 ? answers : errno, "cannot reach runner %s on %s", id,
                            dir);
    discard_input(answers);
    if (write(questions, "?", 1) < 0)
        return error_system(err, errno, "cannot reach runner %s on %s", id, dir);
    if (TEMP_FAILURE_RETRY(poll(&(struct pollfd){answers, POLLIN}, 1, ANSWER_SECONDS * 1000)) <= 0)
        return error_set(err, ETIMEDOUT, "runner %s did not answer within %d s", id,
                         ANSWER_SECONDS);
    char line[PIPE_BUF] = "";
    if (read(answers, line, sizeof line - 1) <= 0)
        return error_set(err, ESRCH, "runner %s is ending", id);
    if (ready && line[0] != '\n')
        return error_set(err, EAGAIN, "runner %s is not ready: %.*s", id, (int)strcspn(line, "\n"),
                         line);
    return 0;
}
