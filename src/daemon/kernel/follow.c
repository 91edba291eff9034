#include "daemon/kernel/follow.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/number.h"
#include "daemon/thread.h"

enum {
    /* These count the requests between two looks for the caller. */
    CHECK_EVERY = 64,
    CHECK_AFTER_MOVE = 2,

    FAILURES_MAX = 6,
    LONG_READ = 32 << 10,
    RUNNING_FIELD = 4,    /* of /proc/loadavg */
    PROCESSOR_FIELD = 39, /* of /proc/N/stat */
};

static enum {
    WHEN_BUSY,
    NEVER,
    ALWAYS
} when;
static int processor_count;

void follow_init(unsigned processors)
{
    processor_count = (int)processors;
    const char *value = getenv("SBXFS_SAME_CPU") ?: "";
    if (strcmp(value, "always") == 0)
        when = ALWAYS;
    else if (strcmp(value, "never") == 0 || processors == 1)
        when = NEVER;
}

/* The text is empty if the file cannot be read. */
static void read_text(const char *path, char *text, size_t size)
{
    autoclose int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? 0 : read(fd, text, size - 1);
    text[MAX(length, 0)] = '\0';
}

/* The number after that many spaces, or -1. */
static int number_in_field(const char *text, int spaces)
{
    for (; text && spaces > 0; spaces--)
        if ((text = strchr(text, ' ')))
            text++;
    uint64_t number;
    return text && number_scan(&text, 10, INT_MAX, &number) == 0 ? (int)number : -1;
}

/* Two of the threads that can run are this one and its caller. */
static bool is_machine_busy(void)
{
    char text[128];
    read_text("/proc/loadavg", text, sizeof text);
    return number_in_field(text, RUNNING_FIELD - 1) > processor_count;
}

/* The processor on which the caller runs or last ran, or -1. */
static int locate(pid_t caller)
{
    char path[64], text[1024];
    /* The process's own file would add up the times of all its threads. */
    snprintf(path, sizeof path, "/proc/%d/task/%d/stat", caller, caller);
    read_text(path, text, sizeof text);
    /* The second field is a name that the caller chooses. */
    return number_in_field(strrchr(text, ')'), PROCESSOR_FIELD - 2);
}

/* False if that cannot be done, or would not pay. */
static bool join_caller(struct follower *follower)
{
    int processor = when == ALWAYS || is_machine_busy() ? locate(follower->caller) : -1;
    bool moves = !follower->is_pinned || processor != follower->processor;
    /* A caller that leaves as soon as it is joined has found an idle processor. */
    if (processor < 0 || (moves && (follower->has_just_moved || !thread_pin(processor))))
        return false;
    if (!moves)
        follower->failures = 0;
    follower->processor = processor;
    follower->is_pinned = true;
    follower->has_just_moved = moves;
    return true;
}

static bool has_waiting_caller(const struct fuse_in_header *header)
{
    switch (header->opcode) {
    case FUSE_INTERRUPT:
    case FUSE_FORGET:
    case FUSE_BATCH_FORGET:
    case FUSE_RELEASE:
    case FUSE_RELEASEDIR:
        return false;
    case FUSE_READ: /* reading ahead gains from a second processor */
        return header->pid != 0 && ((const struct fuse_read_in *)(header + 1))->size <= LONG_READ;
    default:
        return header->pid != 0;
    }
}

void follow_caller(struct follower *follower, const struct fuse_in_header *header)
{
    if (when == NEVER || !has_waiting_caller(header))
        return;
    /* Callers that work in parallel are best served from anywhere. */
    if ((pid_t)header->pid != follower->caller) {
        follow_stop(follower);
        follower->caller = (pid_t)header->pid;
    }
    unsigned due = follower->has_just_moved ? CHECK_AFTER_MOVE : CHECK_EVERY << follower->failures;
    if (++follower->requests < due)
        return;
    follower->requests = 0;
    if (join_caller(follower))
        return;
    follow_stop(follower);
    follower->failures = MIN(follower->failures + 1, FAILURES_MAX);
}

void follow_stop(struct follower *follower)
{
    thread_unpin();
    follower->is_pinned = follower->has_just_moved = false;
    follower->requests = 0;
}
