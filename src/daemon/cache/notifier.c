#include "daemon/cache/notifier.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <utlist.h>

#include "base/socket.h"
#include "daemon/cache/notify.h"
#include "daemon/gate/identity.h"
#include "daemon/kernel/protocol.h"
#include "daemon/thread.h"
#include "ipc/admin_rpc.h"

/* In the notifier: one connection that is being notified, with a thread of its own. */
struct line {
    struct line *prev, *next;
    int socket;
    int device; /* a clone: requests that the daemon has read still end with the daemon */
};

static pthread_mutex_t lines_lock = PTHREAD_MUTEX_INITIALIZER;
static struct line *lines;
static int notifier = -1;

static void *serve_line(void *argument)
{
    struct line *line = argument;
    autobuffer struct buffer messages = {0};
    while (admin_rpc_receive(line->socket, &messages, NULL) == 0) {
        notify_deliver(line->device, &messages);
        if (socket_send(line->socket, "", 1, -1) < 0)
            break;
    }
    HOLD(&lines_lock);
    DL_DELETE(lines, line);
    close(line->socket);
    close(line->device);
    free(line);
    return NULL;
}

static void add_line(int socket)
{
    char byte;
    struct line *line = malloc(sizeof *line);
    autoclose int device = -1;
    if (line && socket_receive(socket, &byte, 1, &device) == 1 && device >= 0) {
        *line = (struct line){.socket = socket, .device = device};
        HOLD(&lines_lock);
        if (thread_start("line", serve_line, line) == 0) {
            DL_APPEND(lines, line);
            steal_fd(&device);
            return;
        }
    }
    free(line);
    close(socket);
}

static bool refuse_pending(char *request)
{
    HOLD(&lines_lock);
    for (const struct line *line = lines; line; line = line->next)
        while (read(line->device, request, KERNEL_REQUEST_MAX) > 0)
            notify_refuse(line->device, request, ENOTCONN);
    return lines != NULL;
}

static _Noreturn void run_notifier(int daemon)
{
    prctl(PR_SET_NAME, "sbxfs-notifier");
    /* Out of the reach of signals to the daemon's process group. */
    setsid();
    char byte;
    for (int socket = -1; socket_receive(daemon, &byte, 1, &socket) > 0;)
        if (socket >= 0)
            add_line(steal_fd(&socket));
    _Alignas(uint64_t) static char request[KERNEL_REQUEST_MAX];
    while (refuse_pending(request))
        thread_sleep_us(1000);
    _exit(0);
}

int notifier_start(struct error *err)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return error_system(err, errno, "cannot start the notifier");
    autoclose int ours = pair[0], theirs = pair[1];
    pid_t child = fork();
    if (child < 0)
        return error_system(err, errno, "cannot start the notifier");
    if (child == 0) {
        int daemon = dup2(theirs, 3);
        closefrom(4);
        run_notifier(daemon);
    }
    notifier = steal_fd(&ours);
    return 0;
}

static int open_line(int device)
{
    identity_assume(NULL);
    autoclose int clone = open("/dev/fuse", O_RDWR | O_CLOEXEC | O_NONBLOCK);
    int pair[2];
    if (clone < 0 || ioctl(clone, FUSE_DEV_IOC_CLONE, &device) < 0 ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return -1;
    autoclose int ours = pair[0], theirs = pair[1];
    if (socket_send(ours, "", 1, clone) < 0 || socket_send(notifier, "", 1, theirs) < 0)
        return -1;
    return steal_fd(&ours);
}

void notifier_deliver(int *line, int device, const struct buffer *messages)
{
    if (messages->length == 0)
        return;
    if (*line < 0)
        *line = open_line(device);
    char done;
    if (*line >= 0 && admin_rpc_send(*line, messages, -1) == 0 &&
        socket_receive(*line, &done, 1, NULL) == 1)
        return;
    close_fd(line);
    notify_deliver(device, messages);
}
