#include "sandbox/tool.h"

#include <fcntl.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>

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

int tool_ask(char *const *argv, char *const *env, size_t limit, struct buffer *out)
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
    int result = file_read_all(answer, limit, out);
    close_fd(&answer);
    TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
    return result;
}
