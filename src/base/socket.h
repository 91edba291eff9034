/*
 * Local stream sockets in a directory whose path may be of any length. Both ends must belong to
 * one user. Descriptors are close-on-exec; failure is a negative errno.
 */
#pragma once

#include "base/buffer.h"

/* Replaces any socket of that name: the caller holds the lock that makes it the only server. */
must_check int socket_listen(const char *dir, const char *name);
must_check int socket_connect(const char *dir, const char *name);
/* -EPERM for another user's connection, which is closed. `flags` may be SOCK_NONBLOCK. */
must_check int socket_accept(int listener, int flags);

/* Blocking. Sends all of the data, with `fd` attached unless it is negative. No SIGPIPE. */
must_check int socket_send(int socket, const void *data, size_t length, int fd);
/*
 * One recvmsg(): the number of bytes, 0 at the end. An attached descriptor goes to *fd, which is
 * otherwise left alone; with a NULL `fd` it is closed.
 */
must_check ssize_t socket_receive(int socket, void *data, size_t length, int *fd);
