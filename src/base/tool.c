#include "base/tool.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"

char *tool_find(const char *name)
{
    autofree char *dirs = text_format("/usr/local/bin:/usr/bin:/bin:%s", getenv("PATH") ?: "");
    for (char *rest = dirs, *dir; (dir = strsep(&rest, ":"));) {
        autofree char *path = *dir == '/' ? path_join(dir, name) : NULL;
        if (path && access(path, X_OK) == 0)
            return steal_pointer(&path);
    }
    return NULL;
}

/* `deadline` is 0 for none. */
static int read_answer(int fd, size_t limit, int64_t deadline, struct buffer *out)
{
    if (!deadline)
        return file_read_all(fd, limit, out);
    fcntl(fd, F_SETFL, O_NONBLOCK);
    size_t end = out->length + limit;
    int result;
    while ((result = file_read_all(fd, end - out->length, out)) == -EAGAIN) {
        int64_t left = deadline - clock_monotonic_ms();
        if (left <= 0)
            return -ETIMEDOUT;
        poll(&(struct pollfd){fd, POLLIN}, 1, (int)left);
    }
    return result;
}

int tool_ask_within(char *const *argv, char *const *env, size_t limit, int patience_ms,
                    struct buffer *out)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -errno;
    autoclose int answer = ends[0], theirs = ends[1];
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    pid_t pid = 0;
    int failed = posix_spawn_file_actions_adddup2(&actions, theirs, STDOUT_FILENO)
                     ?: posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0)
 ?: posix_spawn(&pid, argv[0], &actions, NULL, argv, env);
    posix_spawn_file_actions_destroy(&actions);
    if (failed)
        return -failed;
    close_fd(&theirs);
    int64_t deadline = patience_ms ? clock_monotonic_ms() + patience_ms : 0;
    int result = read_answer(answer, limit, deadline, out);
    if (result == -ETIMEDOUT)
        kill(pid, SIGKILL);
    close_fd(&answer);
    TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
    return result;
}

int tool_ask(char *const *argv, char *const *env, size_t limit, struct buffer *out)
{
    return tool_ask_within(argv, env, limit, 0, out);
}
