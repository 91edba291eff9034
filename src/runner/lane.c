#include "runner/lane.h"

#include <string.h>
#include <utlist.h>

#include "runner/task.h"

struct entry {
    struct entry *prev, *next;
    char lease[NAME_LIMIT + 1]; /* set for a tool call, which travels alone */
    size_t length;
    char text[];
};

struct lane {
    struct lane *prev, *next;
    struct relay *relay;
    int64_t channel;
    json_t *client;
    struct pipe *pipe; /* NULL once the sidecar has closed it */

    struct entry *entries;
    size_t bytes;
    struct post post;
    /* The message that the hub has yet to accept. It must not change between attempts. */
    int64_t sequence;
    size_t count;
    bool sealed, is_last;
};

struct pipe *lane_pipe(const struct lane *lane)
{
    return lane->pipe;
}

static void drop_entry(struct lane *lane)
{
    struct entry *entry = lane->entries;
    DL_DELETE(lane->entries, entry);
    lane->bytes -= entry->length;
    free(entry);
}

/* A stream's end must not overtake its events: the hub gives it when it closes the channel. */
static void disconnect(struct lane *lane)
{
    pipe_close(&lane->pipe);
    struct task *task, *next;
    DL_FOREACH_SAFE (lane->relay->tasks, task, next) {
        if (task->lane == lane && task->is_stream)
            task_free(task);
        else if (task->lane == lane)
            task_conclude(task, protocol_failure("channel_closed", "the channel was closed"));
    }
}

static void free_lane(struct lane *lane)
{
    disconnect(lane);
    transfer_cancel(&lane->post.transfer);
    while (lane->entries)
        drop_entry(lane);
    DL_DELETE(lane->relay->lanes, lane);
    json_decref(lane->client);
    free(lane);
}

static void seal(struct lane *lane)
{
    size_t bytes = 0;
    const struct entry *entry = lane->entries;
    bool is_call = entry && entry->lease[0];
    for (lane->count = is_call; !is_call && entry && !entry->lease[0] && bytes < PROTOCOL_BATCH;
         entry = entry->next) {
        bytes += entry->length;
        lane->count++;
    }
    lane->is_last = !lane->pipe && !entry;
    lane->sequence++;
    lane->sealed = true;
}

static void flush(struct lane *lane)
{
    if (lane->post.transfer || (!lane->entries && lane->pipe))
        return;
    if (!lane->sealed)
        seal(lane);
    autobuffer struct buffer text = {0};
    buffer_printf(&text, "{\"channel\":%lld,\"sequence\":%lld,%s\"events\":[",
                  (long long)lane->channel, (long long)lane->sequence,
                  lane->is_last ? "\"closed\":true," : "");
    const struct entry *entry = lane->entries;
    for (size_t i = 0; entry && i < lane->count; i++, entry = entry->next) {
        buffer_puts(&text, i ? "," : "");
        buffer_append(&text, entry->text, entry->length);
    }
    buffer_puts(&text, "]}");
    relay_post(&lane->post, lane->entries && lane->entries->lease[0] ? "tool" : "event", &text,
               false);
}

/* The hub no longer knows the lease, so the call must fail instead of waiting. */
static void revoke_lease(struct lane *lane, const char *lease)
{
    if (lane->pipe)
        pipe_send(lane->pipe, task_wrap(lane->relay, lane->client, json_array(),
                                        json_pack("{s:s,s:s,s:s}", "id", OWN_ID "revoke", "op",
                                                  "lease.revoke", "lease", lease)));
}

static void on_posted(void *context, int status, json_t *body)
{
    struct lane *lane = context;
    const json_t *error = json_object_get(body, "error");
    const char *code = protocol_text(error, "code");
    bool revoked = strcmp(code, "lease_revoked") == 0 && lane->entries;
    if (strcmp(code, "channel_closed") == 0 ||
        (lane->is_last && protocol_is_true(body, "accepted"))) {
        free_lane(lane);
        return;
    }
    if (status != 200 && !revoked) {
        relay_reset(lane->relay, "the hub refused events: %.200s", protocol_text(error, "message"));
        return;
    }
    if (revoked)
        revoke_lease(lane, lane->entries->lease);
    if (revoked || protocol_is_true(body, "accepted")) {
        for (; lane->count && lane->entries; lane->count--)
            drop_entry(lane);
        lane->sealed = false;
    }
    if (lane->pipe)
        pipe_pause(lane->pipe, lane->bytes >= 2 * PROTOCOL_BATCH);
    flush(lane);
}

static void on_ended(void *context)
{
    disconnect(context);
    flush(context);
}

static void enqueue(struct lane *lane, const json_t *message, const char *line, size_t length)
{
    struct entry *entry = malloc(sizeof *entry + length);
    if (!entry) {
        on_ended(lane);
        return;
    }
    bool is_call = strcmp(protocol_text(message, "event"), "tool.call") == 0;
    snprintf(entry->lease, sizeof entry->lease, "%s",
             is_call ? protocol_text(message, "lease") : "");
    entry->length = length;
    memcpy(entry->text, line, length);
    DL_APPEND(lane->entries, entry);
    lane->bytes += length;
    if (lane->bytes >= 2 * PROTOCOL_BATCH)
        pipe_pause(lane->pipe, true);
    flush(lane);
}

static void on_message(void *context, json_t *message, const char *line, size_t length)
{
    struct lane *lane = context;
    struct task *task = task_find(lane->relay, protocol_text(message, "id"));
    bool is_reply = json_object_get(message, "ok");
    if (is_reply && (!task || task->lane != lane))
        return;
    if (is_reply && !task->is_stream) {
        task_answered(task, message);
        return;
    }
    if (is_reply)
        task_free(task);
    enqueue(lane, message, line, length);
}

static bool is_open(const struct relay *relay, int64_t channel)
{
    for (size_t i = 0; i < json_array_size(relay->channels); i++)
        if (json_integer_value(json_array_get(relay->channels, i)) == channel)
            return true;
    return false;
}

struct lane *lane_connect(struct relay *relay, int64_t channel, json_t *client, struct error *err)
{
    struct lane *known;
    DL_SEARCH_SCALAR(relay->lanes, known, channel, channel);
    if (!is_open(relay, channel) || (known && !known->pipe)) {
        error_code(err, "channel_closed", "the channel was closed");
        return NULL;
    }
    if (known)
        return known;
    autofree struct lane *lane = malloc(sizeof *lane);
    if (!lane) {
        error_code(err, "unavailable", "out of memory");
        return NULL;
    }
    *lane =
        (struct lane){.relay = relay, .channel = channel, .post = {NULL, relay, lane, on_posted}};
    lane->pipe = pipe_open(relay->base, relay->workspace, false,
                           &(struct pipe_handler){lane, on_message, on_ended}, err);
    if (!lane->pipe)
        return NULL;
    lane->client = json_incref(client);
    DL_APPEND(relay->lanes, lane);
    return steal_pointer(&lane);
}

void lanes_keep(struct relay *relay, json_t *channels)
{
    json_decref(relay->channels);
    relay->channels = json_incref(channels);
    struct lane *lane, *next;
    DL_FOREACH_SAFE (relay->lanes, lane, next)
        if (!is_open(relay, lane->channel))
            free_lane(lane);
}
