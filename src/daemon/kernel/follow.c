#include "daemon/kernel/follow.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/number.h"
#include "daemon/kernel/idle_writer.h"
#include "daemon/thread.h"

/* All but the times count requests for which a caller waits. */
enum {
    DELAY_STEP = 256, /* that each change of caller adds to the delay before one is followed */
    DELAY_MAX = 2048,
    CHECK_EVERY = 64, /* where the caller is */
    CHECK_AFTER_MOVE = 2,
    SAMPLE = 256,      /* are timed: a whole trial, and the end of the period before it */
    PERIOD_MIN = 1024, /* between trials */
    PERIOD_MAX = 16384,
    GAP_MAX_NS = 200000, /* more of a pause says nothing about the cost of a request */
    QUICK_NS = 10000000,
    PROCESSOR_FIELD = 39, /* of /proc/N/stat */
};

struct follower {
    int device;
    atomic_bool is_taken;

    pid_t caller;
    unsigned delay;
    int64_t request_at;

    /* Periods of the way that was faster take turns with trials of the other. */
    bool should_follow, is_trial, does_writer_pay;
    unsigned period, requests_left;
    int64_t cost, cost_before_trial;

    atomic_int processor; /* to which the thread is pinned, or -1 */
    int caller_stat;
    unsigned until_check;
    bool has_just_moved;
    struct idle_writer *writer;
};

static enum {
    WHEN_FASTER,
    NEVER,
    ALWAYS
} when;
static unsigned processor_count;

static _Thread_local struct follower *taken;
static _Thread_local bool is_request_counted;

void follow_init(unsigned processors)
{
    processor_count = processors;
    const char *value = getenv("SBXFS_SAME_CPU") ?: "";
    if (strcmp(value, "always") == 0)
        when = ALWAYS;
    else if (strcmp(value, "never") == 0 || processors == 1)
        when = NEVER;
}

struct follower *follow_new(int device)
{
    struct follower *follower = malloc(sizeof *follower);
    if (follower)
        *follower = (struct follower){.device = device,
                                      .period = PERIOD_MIN,
                                      .requests_left = SAMPLE,
                                      .processor = -1,
                                      .caller_stat = -1};
    return follower;
}

bool follow_is_pinned(const struct follower *follower)
{
    return follower->processor >= 0;
}

/* The text is empty if the file cannot be read. */
static void read_text(int fd, char *text, size_t size)
{
    ssize_t length = fd < 0 ? 0 : pread(fd, text, size - 1, 0);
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

static void give_writer_back(struct follower *follower)
{
    if (follower->writer)
        idle_writer_give_back(follower->writer);
    follower->writer = NULL;
}

static void leave_caller(struct follower *follower)
{
    give_writer_back(follower);
    thread_unpin();
    if (follower->caller_stat >= 0)
        close(follower->caller_stat);
    follower->processor = follower->caller_stat = -1;
    follower->until_check = 0;
    follower->has_just_moved = false;
}

static void begin_phase(struct follower *follower, bool should_follow, unsigned requests)
{
    follower->should_follow = should_follow;
    follower->is_trial = requests == SAMPLE;
    follower->requests_left = requests;
    follower->cost = 0;
    follower->does_writer_pay &= should_follow || follower->is_trial;
    if (!should_follow)
        leave_caller(follower);
}

/* Each trial that fails makes the next one come later. */
static void change_way(struct follower *follower)
{
    if (follower->is_trial)
        follower->period = MIN(follower->period * 4, PERIOD_MAX);
    begin_phase(follower, !follower->should_follow,
                follower->is_trial ? follower->period : PERIOD_MIN);
}

/* The fourth field counts the threads that can run. Two of those are this one and its caller. */
static bool is_machine_busy(void)
{
    char text[128];
    autoclose int fd = open("/proc/loadavg", O_RDONLY | O_CLOEXEC);
    read_text(fd, text, sizeof text);
    int running = number_in_field(text, 3);
    return running < 0 || (unsigned)running > processor_count;
}

static void end_phase(struct follower *follower)
{
    bool has_writer = follower->writer;
    /* A sample is too short to show how long threads on two busy processors wait for each other. */
    if (follow_is_pinned(follower) && !has_writer && is_machine_busy()) {
        begin_phase(follower, true, PERIOD_MIN);
    } else if (!follower->is_trial) {
        follower->cost_before_trial = follower->cost;
        begin_phase(follower, !follower->should_follow, SAMPLE);
    } else if (follower->cost < follower->cost_before_trial) {
        follower->does_writer_pay |= has_writer;
        /* A caller that stays by itself on an idle machine soon stops doing so. */
        if (has_writer || !follower->should_follow)
            follower->period = PERIOD_MIN;
        begin_phase(follower, follower->should_follow, PERIOD_MIN);
    } else {
        change_way(follower);
    }
}

static void time_request(struct follower *follower, int64_t gap)
{
    if (follower->requests_left <= SAMPLE)
        follower->cost += MIN(gap, GAP_MAX_NS);
    if (follower->writer && idle_writer_was_late(follower->writer))
        change_way(follower);
    else if (--follower->requests_left == 0)
        end_phase(follower);
}

/* Callers that work in parallel are best served from anywhere. Their delay never runs out. */
static void change_caller(struct follower *follower, pid_t caller)
{
    leave_caller(follower);
    follower->caller = caller;
    follower->delay = MIN(follower->delay + DELAY_STEP, DELAY_MAX);
}

static bool has_waiting_caller(const struct fuse_in_header *header)
{
    switch (header->opcode) {
    case FUSE_INIT:
    case FUSE_DESTROY:
    case FUSE_INTERRUPT:
    case FUSE_FORGET:
    case FUSE_BATCH_FORGET:
    case FUSE_RELEASE:
    case FUSE_RELEASEDIR:
        return false;
    default:
        return header->pid != 0;
    }
}

/* Its reply is too long for the writer, and reading ahead gains from a second processor. */
static bool is_long_read(const struct fuse_in_header *header)
{
    return header->opcode == FUSE_READ &&
           ((const struct fuse_read_in *)(header + 1))->size > IDLE_WRITER_DATA_MAX;
}

void follow_begin_request(struct follower *follower, const struct fuse_in_header *header,
                          bool is_alone)
{
    if (!is_alone)
        follow_stop();
    else if (!taken && when != NEVER && !atomic_exchange(&follower->is_taken, true))
        taken = follower;
    if (!taken || !has_waiting_caller(header))
        return;
    if ((pid_t)header->pid != follower->caller)
        change_caller(follower, (pid_t)header->pid);
    if (is_long_read(header)) {
        follower->until_check = 0; /* the reply may drive the caller away */
        return;
    }
    int64_t previous = follower->request_at;
    follower->request_at = clock_read_ns(CLOCK_MONOTONIC);
    is_request_counted = when == ALWAYS || follower->delay == 0;
    if (when == ALWAYS)
        follower->should_follow = true;
    else if (follower->delay == 0)
        time_request(follower, follower->request_at - previous);
    else
        follower->delay--;
}

/*
 * The kernel loses a reply if the connection has ended, which closes every handle, or if
 * daemon/admin/stalled.c has answered the request, which it does only to a slow one.
 */
bool follow_take_reply(const struct iovec *parts, int count)
{
    return is_request_counted && taken->writer &&
           clock_read_ns(CLOCK_MONOTONIC) - taken->request_at < QUICK_NS &&
           idle_writer_post(taken->writer, parts, count);
}

/* The processor on which the caller runs or last ran, or -1. */
static int locate_caller(struct follower *follower)
{
    char text[1024];
    if (follower->caller_stat < 0) {
        /* The process's own file would add up the times of all its threads. */
        snprintf(text, sizeof text, "/proc/%d/task/%d/stat", follower->caller, follower->caller);
        follower->caller_stat = open(text, O_RDONLY | O_CLOEXEC);
    }
    read_text(follower->caller_stat, text, sizeof text);
    /* The second field is a name that the caller chooses. */
    return number_in_field(strrchr(text, ')'), PROCESSOR_FIELD - 2);
}

/* False if that cannot be done, or would not pay. */
static bool join_caller(struct follower *follower)
{
    int processor = locate_caller(follower);
    if (processor < 0)
        return false;
    /* A caller that leaves as soon as it is joined has found an idle processor. */
    bool needs_writer = follower->writer || follower->has_just_moved || when == ALWAYS;
    follower->has_just_moved = processor != follower->processor;
    follower->until_check = follower->has_just_moved ? CHECK_AFTER_MOVE : CHECK_EVERY;
    if (!follower->has_just_moved)
        return true;
    if (needs_writer && !follower->is_trial && !follower->does_writer_pay && when != ALWAYS)
        return false;
    give_writer_back(follower);
    if (!thread_pin(processor))
        return false;
    follower->processor = processor;
    if (needs_writer)
        follower->writer = idle_writer_take(processor, follower->device);
    return follower->writer || !needs_writer;
}

void follow_end_request(void)
{
    if (is_request_counted && taken->should_follow &&
        (taken->until_check == 0 || --taken->until_check == 0) && !join_caller(taken))
        change_way(taken);
    is_request_counted = false;
}

void follow_stop(void)
{
    if (!taken)
        return;
    leave_caller(taken);
    taken->delay = MAX(taken->delay, DELAY_STEP);
    taken->is_taken = false;
    taken = NULL;
}
