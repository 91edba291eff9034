#include "daemon/admin/audit.h"

#include <string.h>
#include <utlist.h>

#include "base/clock.h"
#include "base/hash.h"
#include "daemon/kernel/process_parent.h"
#include "daemon/thread.h"

enum {
    PACE_BYTES = 1 << 20,
    PACE_MS = 500,
    QUEUE_BYTES_MAX = 16 << 20, /* past this, records are only counted */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t taken = PTHREAD_COND_INITIALIZER;
static struct audit_queue *pending;

static struct audit_reader reader;

void audit_start(struct audit_reader from)
{
    reader = from;
}

static uint64_t key_of(const struct audit_event *event)
{
    const char *const texts[] = {event->run, event->action, event->path, event->detail};
    uint64_t key = (uint64_t)event->pid << 8 | event->kind;
    for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
        key = texts[i] ? hash_keyed(key, texts[i], strlen(texts[i])) : key + 1;
    return key;
}

/* A loop that repeats one refusal costs one frame. The store merges the other repeats. */
static bool count_repeat(struct audit_queue *queue, uint64_t key)
{
    HOLD(&lock);
    if (queue->frames.length == 0 || queue->last_key != key)
        return false;
    event_stream_count_again(queue->frames.data + queue->last_frame);
    return true;
}

void audit_add(struct audit_queue *queue, const struct audit_event *event)
{
    bool is_refusal = event->kind >= AUDIT_DENIED;
    uint64_t key = is_refusal ? key_of(event) : 0;
    if (is_refusal && count_repeat(queue, key))
        return;
    autobuffer struct buffer data = {0};
    if (event->detail && event->hint)
        buffer_printf(&data, "%s%c%s", event->detail, '\0', event->hint);
    struct event_frame frame = {
        .type = EVENT_AUDIT,
        .session = queue->session,
        .offset = (uint64_t)clock_wall_ms(),
        .size = 1,
        .flags = event->kind,
        .pid = event->pid,
        .run = event->run,
        .name = event->action,
        .path = event->path,
        .data = data.length ? data.data : event->detail,
        .data_length = data.length ?: strlen(event->detail ?: ""),
    };
    if (is_refusal)
        frame.ancestor_count = process_parents(event->pid, frame.ancestors, EVENT_ANCESTORS_MAX);

    HOLD(&lock);
    if (!pending)
        reader.wake();
    if (!queue->prev)
        DL_APPEND(pending, queue);
    size_t start = queue->frames.length;
    if (start < QUEUE_BYTES_MAX && event->path)
        event_stream_encode(&queue->frames, &frame);
    if (queue->frames.failed || queue->frames.length == start) {
        queue->frames.length = start;
        queue->frames.failed = false;
        queue->dropped++;
        return;
    }
    queue->last_frame = start;
    queue->last_key = key;
    queue->bytes = queue->frames.length;
}

void audit_keep_pace(struct audit_queue *queue)
{
    if (queue->bytes < PACE_BYTES || !reader.is_present())
        return;
    HOLD(&lock);
    int64_t deadline = clock_monotonic_ms() + PACE_MS;
    while (queue->bytes >= PACE_BYTES && lock_wait_until(&taken, &lock, deadline))
        continue;
}

static void take(struct audit_queue *queue, struct buffer *out)
{
    if (!queue->prev)
        return;
    if (out)
        buffer_append(out, queue->frames.data, queue->frames.length);
    if (out && queue->dropped)
        event_stream_encode(out,
                            &(struct event_frame){EVENT_AUDIT, .session = queue->session,
                                                  .offset = (uint64_t)clock_wall_ms(),
                                                  .size = queue->dropped, .flags = AUDIT_DROPPED});
    buffer_free(&queue->frames);
    queue->dropped = 0;
    queue->bytes = 0;
    DL_DELETE(pending, queue);
    queue->prev = NULL;
    pthread_cond_broadcast(&taken);
}

void audit_take(struct audit_queue *queue, struct buffer *out)
{
    HOLD(&lock);
    if (queue)
        take(queue, out);
    while (!queue && pending)
        take(pending, out);
}

bool audit_is_pending(void)
{
    HOLD(&lock);
    return pending != NULL;
}
