#include "sidecar/exec/pump.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdint.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/socket.h>

struct line {
    int from, to;
    bool is_full; /* it waits for `to`, not for `from` */
    bool is_ending;
    size_t left; /* bytes that it may still move */
};

static void close_line(struct line *line)
{
    close_fd(&line->from);
    close_fd(&line->to);
}

static void move(struct line *line)
{
    ssize_t moved =
        splice(line->from, NULL, line->to, NULL, MIN(line->left, STREAM_WINDOW), SPLICE_F_NONBLOCK);
    if (moved < 0 && (errno == EAGAIN || errno == EINTR)) {
        line->is_full = !line->is_full;
        return;
    }
    line->is_full = false;
    line->left = moved > 0 ? line->left - (size_t)moved : 0;
}

static void serve(struct line *line, short from_events, short to_events)
{
    if (to_events & (POLLERR | POLLHUP)) {
        line->left = 0;
    } else if (to_events & POLLRDHUP) {
        int held = 0;
        ioctl(line->from, FIONREAD, &held);
        line->left = (size_t)held;
        line->is_ending = true;
    } else if (from_events || to_events) {
        move(line);
    }
    if (line->left == 0)
        close_line(line);
}

static void *pump(void *context)
{
    autofree struct line *lines = context;
    while (lines[STREAM_IN].to >= 0 || lines[STREAM_OUT].to >= 0 || lines[STREAM_ERR].to >= 0) {
        struct pollfd watched[2 * STREAM_COUNT];
        for (int i = 0; i < STREAM_COUNT; i++) {
            const struct line *line = &lines[i];
            int events = (line->is_full ? POLLOUT : 0) | (line->is_ending ? 0 : POLLRDHUP);
            watched[2 * i] = (struct pollfd){line->is_full ? -1 : line->from, POLLIN};
            watched[2 * i + 1] = (struct pollfd){line->to, (short)events};
        }
        poll(watched, ARRAY_SIZE(watched), -1);
        for (int i = 0; i < STREAM_COUNT; i++)
            serve(&lines[i], watched[2 * i].revents, watched[2 * i + 1].revents);
    }
    return NULL;
}

int pump_start(int fds[STREAM_COUNT])
{
    struct line *lines = calloc(STREAM_COUNT, sizeof *lines);
    int result = lines ? 0 : -ENOMEM;
    for (int i = 0; lines && i < STREAM_COUNT; i++) {
        int pair[2] = {-1, -1};
        if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair) < 0)
            result = -errno;
        lines[i] = i == STREAM_IN ? (struct line){pair[1], fds[i], .left = SIZE_MAX}
                                  : (struct line){fds[i], pair[1], .left = SIZE_MAX};
        fds[i] = pair[0];
    }
    pthread_t thread;
    if (result == 0 && (result = -pthread_create(&thread, NULL, pump, lines)) == 0)
        return -pthread_detach(thread);
    for (int i = 0; i < STREAM_COUNT; i++) {
        close_fd(&fds[i]);
        if (lines)
            close_line(&lines[i]);
    }
    free(lines);
    return result;
}
