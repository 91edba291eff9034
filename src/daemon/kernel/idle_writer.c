#include "daemon/kernel/idle_writer.h"

#include <fcntl.h>
#include <linux/fuse.h>
#include <sched.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <utlist.h>

#include "base/clock.h"
#include "daemon/thread.h"

enum {
    REPLY_MAX = sizeof(struct fuse_out_header) + IDLE_WRITER_DATA_MAX,
    SLOTS = 2,
    LATE_NS = 1000000,
    SLICE_NS = 100000, /* the shortest that Linux grants */
};

enum slot_state {
    SLOT_EMPTY,
    SLOT_POSTED,
    SLOT_WRITING, /* only the writer ends this state */
};

struct slot {
    _Atomic enum slot_state state;
    int64_t posted_at;
    size_t length;
    char bytes[REPLY_MAX];
};

struct idle_writer {
    struct idle_writer *next;
    int processor;
    /*
     * The borrower's device, or else `no_device`. The number is never closed, so a write that comes
     * late cannot reach another file.
     */
    int fd;
    bool is_lent;
    atomic_bool is_refused, was_late;
    sem_t posted;
    pthread_mutex_t lock; /* keeps a slot from being refilled while it is rescued */
    /* The woken caller often preempts the writer before that has emptied its slot. */
    struct slot slots[SLOTS];
};

/* Guards the list and `is_lent`, and comes before a writer's lock. */
static pthread_mutex_t list_lock = PTHREAD_MUTEX_INITIALIZER;
static struct idle_writer *writers;
static int no_device = -1;

static bool change_state(struct slot *slot, enum slot_state from, enum slot_state to)
{
    return atomic_compare_exchange_strong(&slot->state, &from, to);
}

static bool is_late(const struct slot *slot)
{
    return clock_read_ns(CLOCK_MONOTONIC) - slot->posted_at > LATE_NS;
}

static bool send_reply(const struct idle_writer *writer, const struct slot *slot)
{
    return write(writer->fd, slot->bytes, slot->length) > 0;
}

/* Since Linux 6.12 a short slice brings a starved thread's turn sooner, also for it to exit. */
static bool become_idle(void)
{
    const struct {
        uint32_t size, policy;
        uint64_t flags;
        uint32_t nice, priority;
        uint64_t runtime, deadline, period;
    } attributes = {sizeof attributes, SCHED_IDLE, .runtime = SLICE_NS};
    return syscall(SYS_sched_setattr, 0, &attributes, 0) == 0;
}

static void *write_replies(void *argument)
{
    struct idle_writer *writer = argument;
    writer->is_refused = !thread_pin(writer->processor) || !become_idle();
    for (;;) {
        sem_wait(&writer->posted);
        /*
         * Since Linux 6.12 the thread that has just gone to sleep can stay on the run queue until
         * the scheduler next chooses, and until then the processor does not count as idle.
         */
        sched_yield();
        for (struct slot *slot = writer->slots; slot < writer->slots + SLOTS; slot++) {
            if (!change_state(slot, SLOT_POSTED, SLOT_WRITING))
                continue;
            if (is_late(slot))
                writer->was_late = true;
            send_reply(writer, slot);
            slot->state = SLOT_EMPTY;
        }
    }
    return NULL;
}

/* With the list's lock. */
static struct idle_writer *add_writer(int processor)
{
    if (no_device < 0 && (no_device = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0)
        return NULL;
    struct idle_writer *writer = calloc(1, sizeof *writer);
    if (!writer)
        return NULL;
    writer->processor = processor;
    writer->fd = fcntl(no_device, F_DUPFD_CLOEXEC, 0);
    sem_init(&writer->posted, 0, 0);
    pthread_mutex_init(&writer->lock, NULL);
    if (writer->fd < 0 || thread_start("reply", write_replies, writer) < 0) {
        if (writer->fd >= 0)
            close(writer->fd);
        free(writer);
        return NULL;
    }
    LL_PREPEND(writers, writer);
    return writer;
}

struct idle_writer *idle_writer_take(int processor, int device)
{
    HOLD(&list_lock);
    struct idle_writer *writer;
    LL_SEARCH_SCALAR(writers, writer, processor, processor);
    if ((!writer && !(writer = add_writer(processor))) || writer->is_lent || writer->is_refused)
        return NULL;
    /* A reply that it still has belongs to another connection. */
    for (struct slot *slot = writer->slots; slot < writer->slots + SLOTS; slot++)
        if (slot->state != SLOT_EMPTY)
            return NULL;
    if (dup3(device, writer->fd, O_CLOEXEC) < 0)
        return NULL;
    writer->is_lent = true;
    writer->was_late = false;
    return writer;
}

/*
 * A slot that is being written is sent as well, since the writer may have been preempted just
 * before its write. The kernel takes the first reply to a request, and refuses the second.
 */
static void send_remaining(struct idle_writer *writer, bool only_late)
{
    HOLD(&writer->lock);
    for (struct slot *slot = writer->slots; slot < writer->slots + SLOTS; slot++) {
        if (slot->state == SLOT_EMPTY || (only_late && !is_late(slot)))
            continue;
        change_state(slot, SLOT_POSTED, SLOT_EMPTY);
        if (send_reply(writer, slot))
            writer->was_late = true;
    }
}

void idle_writer_give_back(struct idle_writer *writer)
{
    send_remaining(writer, false);
    HOLD(&list_lock);
    /* A connection lasts as long as any descriptor of its device. */
    if (dup3(no_device, writer->fd, O_CLOEXEC) < 0)
        writer->is_refused = true;
    writer->is_lent = false;
}

static bool fill_slot(struct idle_writer *writer, const struct iovec *parts, int count)
{
    HOLD(&writer->lock);
    for (struct slot *slot = writer->slots; slot < writer->slots + SLOTS; slot++) {
        if (slot->state != SLOT_EMPTY)
            continue;
        slot->length = 0;
        for (int i = 0; i < count; i++) {
            if (parts[i].iov_len > REPLY_MAX - slot->length)
                return false;
            if (parts[i].iov_len)
                memcpy(slot->bytes + slot->length, parts[i].iov_base, parts[i].iov_len);
            slot->length += parts[i].iov_len;
        }
        slot->posted_at = clock_read_ns(CLOCK_MONOTONIC);
        slot->state = SLOT_POSTED;
        return true;
    }
    return false;
}

bool idle_writer_post(struct idle_writer *writer, const struct iovec *parts, int count)
{
    if (!fill_slot(writer, parts, count))
        return false;
    sem_post(&writer->posted);
    return true;
}

bool idle_writer_was_late(const struct idle_writer *writer)
{
    return writer->was_late;
}

void idle_writer_rescue(void)
{
    HOLD(&list_lock);
    for (struct idle_writer *writer = writers; writer; writer = writer->next)
        if (writer->is_lent)
            send_remaining(writer, true);
}
