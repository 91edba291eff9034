#include "draft/owner.h"

#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/file.h"
#include "base/socket.h"

static bool write_setting(const char *path, const char *text)
{
    autoclose int fd = open(path, O_WRONLY | O_CLOEXEC);
    return fd >= 0 && file_write_all(fd, text, strlen(text)) == 0;
}

static bool map_to_itself(const char *path, unsigned id)
{
    char line[32];
    snprintf(line, sizeof line, "%u %u 1", id, id);
    return write_setting(path, line);
}

static bool enter_namespace(void)
{
    uid_t uid = geteuid();
    gid_t gid = getegid();
    /* The maps of a process that is not dumpable belong to root. */
    return uid != 0 && prctl(PR_SET_DUMPABLE, 1) == 0 && unshare(CLONE_NEWUSER) == 0 &&
           write_setting("/proc/self/setgroups", "deny") &&
           map_to_itself("/proc/self/uid_map", uid) && map_to_itself("/proc/self/gid_map", gid);
}

bool owner_override_modes(void)
{
    static bool tried;
    int saved = errno;
    bool gained = !tried && enter_namespace();
    tried = true;
    errno = saved;
    return gained;
}

int owner_reopen(int fd)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return -errno;
    autoclose int mine = pair[0];
    autoclose int theirs = pair[1];
    pid_t child = fork();
    if (child < 0)
        return -errno;
    if (child == 0) {
        int opened = enter_namespace() ? open(file_fd_path(fd).text, O_RDONLY) : -1;
        _exit(socket_send(theirs, "", 1, opened) < 0);
    }
    close_fd(&theirs);
    char byte;
    int opened = -EACCES;
    ssize_t got = socket_receive(mine, &byte, 1, &opened);
    TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
    return got < 0 ? (int)got : opened;
}
