#include "base/socket.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/file.h"

union rights {
    struct cmsghdr header;
    char space[CMSG_SPACE(sizeof(int))];
};

/* sun_path holds 107 bytes, so the directory is named by descriptor. */
static int open_socket(const char *dir, const char *name, bool server)
{
    autoclose int at = open(dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
    autoclose int fd = at < 0 ? -1 : socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -errno;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s/%s", file_fd_path(at).text, name);
    const struct sockaddr *generic = (const struct sockaddr *)&address;
    if (server) {
        unlinkat(at, name, 0);
        if (bind(fd, generic, sizeof address) < 0 || listen(fd, SOMAXCONN) < 0)
            return -errno;
    } else if (TEMP_FAILURE_RETRY(connect(fd, generic, sizeof address)) < 0) {
        return -errno;
    }
    return steal_fd(&fd);
}

/* Takes `fd`, and returns it if the peer may be talked to. */
static int check_peer(int fd)
{
    if (fd < 0)
        return fd;
    autoclose int owned = fd;
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0)
        return -errno;
    return peer.uid == geteuid() ? steal_fd(&owned) : -EPERM;
}

int socket_listen(const char *dir, const char *name)
{
    return open_socket(dir, name, true);
}

int socket_connect(const char *dir, const char *name)
{
    return check_peer(open_socket(dir, name, false));
}

int socket_accept(int listener, int flags)
{
    int fd = (int)TEMP_FAILURE_RETRY(accept4(listener, NULL, NULL, flags | SOCK_CLOEXEC));
    return check_peer(fd < 0 ? -errno : fd);
}

int socket_send(int socket, const void *data, size_t length, int fd)
{
    for (size_t done = 0; done < length; fd = -1) {
        struct iovec part = {(char *)data + done, length - done};
        struct msghdr message = {.msg_iov = &part, .msg_iovlen = 1};
        union rights rights = {.space = {0}};
        if (fd >= 0) {
            rights.header.cmsg_len = CMSG_LEN(sizeof fd);
            rights.header.cmsg_level = SOL_SOCKET;
            rights.header.cmsg_type = SCM_RIGHTS;
            memcpy(CMSG_DATA(&rights.header), &fd, sizeof fd);
            message.msg_control = &rights;
            message.msg_controllen = sizeof rights;
        }
        ssize_t sent = TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL));
        if (sent < 0)
            return -errno;
        done += (size_t)sent;
    }
    return 0;
}

ssize_t socket_receive(int socket, void *data, size_t length, int *fd)
{
    struct iovec part = {data, length};
    union rights rights;
    /* Room for exactly one descriptor: the kernel closes any that do not fit. */
    struct msghdr message = {.msg_iov = &part,
                             .msg_iovlen = 1,
                             .msg_control = fd ? &rights : NULL,
                             .msg_controllen = fd ? CMSG_LEN(sizeof *fd) : 0};
    ssize_t got = TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_CMSG_CLOEXEC));
    if (got < 0)
        return -errno;
    if (fd && CMSG_FIRSTHDR(&message) && rights.header.cmsg_type == SCM_RIGHTS)
        memcpy(fd, CMSG_DATA(&rights.header), sizeof *fd);
    return got;
}
