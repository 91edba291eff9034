#include "sandbox/supervisor/streams.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <poll.h>
#include <pthread.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

#include "base/clock.h"
#include "base/file.h"
#include "sandbox/symptom.h"

enum {
    PAUSE_MIN_NS = 10 * 1000,
    PAUSE_MAX_NS = 100 * 1000 * 1000,
};

static struct copy {
    bool used;
    bool inward;
    int from, to;
    int unread; /* inward: the command's end of the pipe, to see what it has left there */
    bool peeks; /* inward from a pipe, which keeps the data until the command has read it */
    size_t
        unconfirmed; /* inward: how much the command was given that `from` could still have back */
    int error;
    bool stopped;
    pthread_mutex_t lock;
} copies[3];

static struct output_tail tails[3]; /* each under the lock of its copy */
static unsigned unseen_symptoms;

static const char *const names[] = {"input", "output", "error output"};

static bool is_same_file(int a, int b)
{
    struct stat first, second;
    return fstat(a, &first) == 0 && fstat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

static bool is_anonymous_pipe(int fd)
{
    struct statfs fs;
    return fstatfs(fd, &fs) == 0 && fs.f_type == PIPEFS_MAGIC;
}

static int socket_option(int fd, int name)
{
    int value = -1;
    getsockopt(fd, SOL_SOCKET, name, &value, &(socklen_t){sizeof value});
    return value;
}

/* Any other socket could be pointed at a new address, in the host's network namespace. */
static bool is_fixed_socket(int fd)
{
    struct sockaddr_storage peer;
    return socket_option(fd, SO_DOMAIN) == AF_UNIX && socket_option(fd, SO_TYPE) != SOCK_DGRAM &&
           (socket_option(fd, SO_ACCEPTCONN) == 1 ||
            getpeername(fd, (struct sockaddr *)&peer, &(socklen_t){sizeof peer}) == 0);
}

/* The command could reopen an input pipe for writing, and feed its next reader, such as a shell. */
static bool can_hand_over(const struct sandbox *box, int stream, int fd)
{
    if (is_anonymous_pipe(fd))
        return stream != STDIN_FILENO || box->private_input;
    return is_fixed_socket(fd);
}

/* Takes from the caller's pipe what the command has read, which is all but `unread` bytes. */
static void consume(struct copy *copy, size_t unread)
{
    char data[65536];
    size_t left = copy->unconfirmed - MIN(copy->unconfirmed, unread);
    copy->unconfirmed = 0;
    /* Unlike read(2), this cannot block if another reader has been faster. */
    for (ssize_t got = 1; left > 0 && got > 0; left -= (size_t)MAX(got, 0))
        got = vmsplice(copy->from, &(struct iovec){data, MIN(left, sizeof data)}, 1,
                       SPLICE_F_NONBLOCK);
}

/*
 * tee(2) always copies from the start of a pipe, so the last copy has to be read first. No event
 * tells that a pipe is empty. The pauses grow with the wait, and so add an eighth to it at most.
 */
static void wait_until_read(const struct copy *copy)
{
    int64_t start = clock_read_ns(CLOCK_MONOTONIC);
    for (int waiting; ioctl(copy->unread, FIONREAD, &waiting) == 0 && waiting > 0;) {
        int64_t pause = (clock_read_ns(CLOCK_MONOTONIC) - start) / 8;
        nanosleep(&(struct timespec){0, MIN(MAX(pause, PAUSE_MIN_NS), PAUSE_MAX_NS)}, NULL);
    }
}

static ssize_t peek(struct copy *copy)
{
    ssize_t got = tee(copy->from, copy->to, INT_MAX, SPLICE_F_NONBLOCK);
    copy->unconfirmed = (size_t)MAX(got, 0);
    return got < 0 ? -errno : got;
}

/* Returns the command's end of the pipe. */
static int add_copy(int stream, int file)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    bool inward = stream == STDIN_FILENO;
    copies[stream] = (struct copy){.used = true,
                                   .inward = inward,
                                   .from = inward ? file : ends[0],
                                   .to = inward ? ends[1] : file,
                                   .unread = inward ? fcntl(ends[0], F_DUPFD_CLOEXEC, 0) : -1,
                                   .lock = PTHREAD_MUTEX_INITIALIZER};
    fcntl(ends[inward], F_SETFL, O_NONBLOCK);
    struct copy *copy = &copies[stream];
    /* vmsplice(2) would write to a descriptor that is open for both. */
    copy->peeks =
        inward && is_anonymous_pipe(file) && (fcntl(file, F_GETFL) & O_ACCMODE) == O_RDONLY;
    /* Input that is waiting already must be there when the command first looks. */
    if (copy->peeks)
        peek(copy);
    return ends[!inward];
}

static int prepare(struct sandbox *box, struct init_config *config, int stream, struct error *err)
{
    int fd = SUPERVISOR_STREAMS + stream;
    struct stat st;
    if (fstat(fd, &st) < 0 || S_ISDIR(st.st_mode))
        return error_set(err, EISDIR, "the standard %s is a directory", names[stream]);
    if (S_ISCHR(st.st_mode) && st.st_rdev == makedev(1, 3)) {
        config->streams[stream] = -1;
        close(fd);
        return 0;
    }
    bool is_terminal = config->terminal >= 0 && is_same_file(fd, config->terminal);
    /* Two outputs to one file share a pipe, which keeps their order. */
    if (stream == STDERR_FILENO && copies[1].used && is_same_file(fd, copies[1].to))
        fd = dup3(config->streams[1], fd, O_CLOEXEC);
    else if (!is_terminal && !can_hand_over(box, stream, fd))
        fd = add_copy(stream, fd);
    else if (stream == STDERR_FILENO && !is_terminal && box->for_owner)
        unseen_symptoms = symptoms_of_command(&box->spec.argv);
    /* Otherwise another user could not open /dev/stdout. */
    if (fd < 0 || (box->switches && fchown(fd, box->spec.uid, -1) < 0))
        return error_system(err, errno, "cannot pass on the standard %s", names[stream]);
    sandbox_pass(box, config->streams[stream] = fd);
    return 0;
}

int streams_prepare(struct sandbox *box, struct init_config *config, struct error *err)
{
    config->terminal = isatty(SUPERVISOR_TERMINAL) ? SUPERVISOR_TERMINAL : -1;
    if (config->terminal >= 0)
        sandbox_pass(box, config->terminal);
    int result = 0;
    for (int i = 0; i < 3 && result == 0; i++)
        result = prepare(box, config, i, err);
    return result;
}

static void wait_for(int fd, short event)
{
    poll(&(struct pollfd){fd, event}, 1, -1);
}

/* The caller's descriptor may be non-blocking. */
static int write_out(int fd, const void *data, size_t length)
{
    for (size_t done = 0; done < length;) {
        ssize_t written = write(fd, (const char *)data + done, length - done);
        if (written >= 0)
            done += (size_t)written;
        else if (errno == EAGAIN)
            wait_for(fd, POLLOUT);
        else
            return -errno;
    }
    return 0;
}

/* Returns how many bytes moved, 0 at the end, or a negative errno value. */
static ssize_t move(struct copy *copy)
{
    if (copy->peeks)
        return peek(copy);
    char data[65536];
    /* A pipe that polls writable takes this much without blocking. */
    ssize_t got = read(copy->from, data, copy->inward ? PIPE_BUF : sizeof data);
    if (got <= 0)
        return got < 0 ? -errno : 0;
    if (!copy->inward)
        output_tail_add(&tails[copy - copies], data, (size_t)got);
    int result = (copy->inward ? file_write_all : write_out)(copy->to, data, (size_t)got);
    if (result < 0)
        copy->error = result;
    copy->unconfirmed += (size_t)got;
    return result < 0 ? 0 : got;
}

static void *run_copy(void *context)
{
    struct copy *copy = context;
    for (bool over = false; !over;) {
        if (copy->peeks) {
            wait_until_read(copy);
            pthread_mutex_lock(&copy->lock);
            consume(copy, 0);
            pthread_mutex_unlock(&copy->lock);
        } else if (copy->inward) {
            wait_for(copy->to, POLLOUT);
        }
        wait_for(copy->from, POLLIN);
        pthread_mutex_lock(&copy->lock);
        ssize_t moved = copy->stopped ? 0 : move(copy);
        over = moved <= 0 && moved != -EAGAIN;
        /* The command then sees the end of its input, or a broken pipe. */
        if (over)
            close_fd(copy->inward ? &copy->to : &copy->from);
        pthread_mutex_unlock(&copy->lock);
    }
    return NULL;
}

int streams_start(struct error *err)
{
    for (int i = 0; i < 3; i++) {
        pthread_t thread;
        int failed = copies[i].used ? pthread_create(&thread, NULL, run_copy, &copies[i]) : 0;
        if (failed)
            return error_system(err, failed, "cannot pass on the standard %s", names[i]);
        if (copies[i].used)
            pthread_detach(thread);
    }
    return 0;
}

static void flush_copy(struct copy *copy)
{
    int waiting = 0;
    if (copy->stopped || ioctl(copy->inward ? copy->unread : copy->from, FIONREAD, &waiting) < 0)
        return;
    if (copy->inward) {
        /* The command can add to its own pipe, so `waiting` may be more than it was given. */
        if (copy->peeks)
            consume(copy, (size_t)waiting);
        else
            lseek(copy->from, -(off_t)MIN((size_t)waiting, copy->unconfirmed), SEEK_CUR);
        copy->stopped = true;
        return;
    }
    for (ssize_t moved; waiting > 0 && (moved = move(copy)) > 0;)
        waiting -= (int)moved;
}

int streams_flush(struct error *err)
{
    int result = 0;
    for (int i = 0; i < 3; i++) {
        struct copy *copy = &copies[i];
        if (!copy->used)
            continue;
        pthread_mutex_lock(&copy->lock);
        flush_copy(copy);
        if (copy->error && copy->error != -EPIPE)
            result = error_system(err, copy->error, "cannot write the command's %s", names[i]);
        pthread_mutex_unlock(&copy->lock);
    }
    return result;
}

unsigned streams_symptoms(void)
{
    unsigned symptoms = unseen_symptoms;
    for (int i = STDOUT_FILENO; i <= STDERR_FILENO; i++) {
        if (!copies[i].used)
            continue;
        pthread_mutex_lock(&copies[i].lock);
        symptoms |= symptoms_in_output(&tails[i]);
        pthread_mutex_unlock(&copies[i].lock);
    }
    return symptoms;
}
