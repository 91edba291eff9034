
#include "sidecar/exec/pump.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/socket.h>

struct splice_pair {
    int from, to;
    bool is_full; /* it waits for `to`, not for `from` */
    bool is_ending;
    size_t left; /* bytes that it may still move */
};

static void close_pair(struct splice_pair *pair)
{
    close_fd(&pair->from);
    close_fd(&pair->to);
}

static void move(struct splice_pair *pair)
{
    ssize_t moved =
        splice(pair->from, NULL, pair->to, NULL, MIN(pair->left, STREAM_WINDOW), SPLICE_F_NONBLOCK);
    if (moved < 0 && (errno == EAGAIN || errno == EINTR)) {
        pair->is_full = !pair->is_full;
        return;
    }
    pair->is_full = false;
    pair->left = moved > 0 ? pair->left - (size_t)moved : 0;
}

static void serve(struct splice_pair *pair, short from_events, short to_events)
{
    if (to_events & (POLLERR | POLLHUP)) {
        pair->left = 0;
    } else if (to_events & POLLRDHUP) {
        int pending = 0;
        ioctl(pair->from, FIONREAD, &pending);
        pair->left = (size_t)pending;
        pair->is_ending = true;
    } else if (from_events || to_events) {
        move(pair);
    }
    if (pair->left == 0)
        close_pair(pair);
}

static void *pump(void *context)
{
    autofree struct splice_pair *pairs = context;
    while (pairs[STREAM_IN].to >= 0 || pairs[STREAM_OUT].to >= 0 || pairs[STREAM_ERR].to >= 0) {
        struct pollfd watched[2 * STREAM_COUNT];
        for (int i = 0; i < STREAM_COUNT; i++) {
            const struct splice_pair *pair = &pairs[i];
            int events = (pair->is_full ? POLLOUT : 0) | (pair->is_ending ? 0 : POLLRDHUP);
            watched[2 * i] = (struct pollfd){pair->is_full ? -1 : pair->from, POLLIN};
            watched[2 * i + 1] = (struct pollfd){pair->to, (short)events};
        }
        poll(watched, ARRAY_SIZE(watched), -1);
        for (int i = 0; i < STREAM_COUNT; i++)
            serve(&pairs[i], watched[2 * i].revents, watched[2 * i + 1].revents);
    }
    return NULL;
}

int pump_start(int fds[STREAM_COUNT])
{
    struct splice_pair *pairs = calloc(STREAM_COUNT, sizeof *pairs);
    int result = pairs ? 0 : -ENOMEM;
    for (int i = 0; pairs && i < STREAM_COUNT; i++) {
        int sockets[2] = {-1, -1};
        if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, sockets) < 0)
            result = -errno;
        pairs[i] = i == STREAM_IN ? (struct splice_pair){sockets[1], fds[i], .left = SIZE_MAX}
                                  : (struct splice_pair){fds[i], sockets[1], .left = SIZE_MAX};
        fds[i] = sockets[0];
    }
    pthread_t thread;
    if (result == 0 && (result = -pthread_create(&thread, NULL, pump, pairs)) == 0)
        return -pthread_detach(thread);
    for (int i = 0; i < STREAM_COUNT; i++) {
        close_fd(&fds[i]);
        if (pairs)
            close_pair(&pairs[i]);
    }
    free(pairs);
    return result;
}
