#include "draft/owner.h"

#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/file.h"
#include "base/socket.h"
#include "base/userns.h"

static bool enter_namespace(void)
{
    return geteuid() != 0 && userns_enter(0) == 0;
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
