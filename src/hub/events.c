#include "hub/events.h"

#include <string.h>
#include <utlist.h>

#include "base/clock.h"
#include "hub/channel.h"

enum {
    BACKLOG_FULL = 2 << 20,
    BACKLOG_RESUME = 1 << 20,
    /* More than the socket buffers between hub and follower can hold. */
    RETAINED = 16 << 20,
    WRITE_AHEAD = 128 << 10,
};

struct event_record {
    struct event_record *prev, *next;
    uint64_t id;
    uint64_t offset; /* the bytes of all earlier records */
    int64_t added_ms;
    size_t length;
    char text[];
};

/* A cursor is the next record to send; NULL when there is none yet. */
struct event_follower {
    struct event_follower *prev, *next;
    struct event_log *log;
    struct exchange *exchange;
    struct event_record *cursor;
    int64_t written_ms;
};

struct event_log {
    struct hub_client *client;
    struct event_record *first;
    struct event_record *unsent; /* a cursor: no follower has had it */
    bool lost_unsent;
    bool stalled; /* it has been full, so channels may be paused */
    uint64_t last_id, end;
    struct event_follower *followers;
};

static struct event_log *log_of(struct hub_client *client)
{
    if (!client->events && (client->events = calloc(1, sizeof *client->events))) {
        client->events->client = client;
        /* Ids go on rising across restarts, so a follower from before one is told of the gap. */
        client->events->last_id = (uint64_t)clock_read_ns(CLOCK_REALTIME) / 1000;
    }
    return client->events;
}

static uint64_t backlog(const struct event_log *log)
{
    uint64_t start = log->unsent ? log->unsent->offset : log->end;
    for (const struct event_follower *each = log->followers; each; each = each->next)
        if (each->cursor && each->cursor->offset < start)
            start = each->cursor->offset;
    return log->end - start;
}

bool events_are_full(const struct hub_client *client)
{
    return client->events && client->events->stalled;
}

static void resume_if_caught_up(struct event_log *log)
{
    if (!log->stalled || backlog(log) > BACKLOG_RESUME)
        return;
    log->stalled = false;
    HUB_EACH (struct hub_runner, runner, log->client->member.hub->runners)
        for (struct hub_channel *channel = runner->channels; channel; channel = channel->next)
            if (channel->client == log->client)
                channel_resume(channel);
}

static void forget_follower(struct event_follower *follower)
{
    DL_DELETE(follower->log->followers, follower);
    free(follower);
}

static void drop_first(struct event_log *log)
{
    struct event_record *record = log->first;
    struct event_follower *follower, *next;
    DL_FOREACH_SAFE (log->followers, follower, next) {
        if (follower->cursor == record) {
            exchange_end(follower->exchange);
            forget_follower(follower);
        }
    }
    if (log->unsent == record) {
        log->unsent = record->next;
        log->lost_unsent = true;
    }
    DL_DELETE(log->first, record);
    free(record);
}

void events_add(struct hub_client *client, const json_t *event)
{
    struct event_log *log = event && !client->member.revoked ? log_of(client) : NULL;
    if (!log)
        return;
    autobuffer struct buffer text = {0};
    buffer_printf(&text, "id: %llu\ndata: ", (unsigned long long)log->last_id + 1);
    json_large_dump(&text, event);
    buffer_puts(&text, "\n\n");
    struct event_record *record = text.failed ? NULL : malloc(sizeof *record + text.length);
    if (!record) {
        /* Followers must not go on as if nothing were missing. */
        events_free(client);
        return;
    }
    *record = (struct event_record){.id = ++log->last_id,
                                    .offset = log->end,
                                    .added_ms = clock_monotonic_ms(),
                                    .length = text.length};
    memcpy(record->text, text.data, text.length);
    while (log->first && log->end - log->first->offset > RETAINED)
        drop_first(log);
    DL_APPEND(log->first, record);
    log->end += record->length;
    if (!log->unsent)
        log->unsent = record;
    for (struct event_follower *each = log->followers; each; each = each->next) {
        if (!each->cursor) {
            each->cursor = record;
            exchange_wake(each->exchange);
        }
    }
    log->stalled |= backlog(log) >= BACKLOG_FULL;
    client->member.hub->counters.events++;
}

void events_announce_last(struct hub_client *client, struct exchange *exchange)
{
    if (client->events)
        exchange_add_header(exchange, "X-Last-Event-Id: %llu",
                            (unsigned long long)client->events->last_id);
}

static void on_drained(void *context)
{
    struct event_follower *follower = context;
    struct event_log *log = follower->log;
    for (size_t written = 0; follower->cursor && written < WRITE_AHEAD;) {
        struct event_record *record = follower->cursor;
        exchange_write(follower->exchange, record->text, record->length);
        written += record->length;
        follower->written_ms = clock_monotonic_ms();
        follower->cursor = record->next;
        if (log->unsent && log->unsent->id <= record->id)
            log->unsent = record->next;
    }
    resume_if_caught_up(log);
}

static void on_follower_gone(void *context)
{
    struct event_follower *follower = context;
    struct event_log *log = follower->log;
    forget_follower(follower);
    resume_if_caught_up(log);
}

/* Sets the cursor after the event `id`. False if events since then are lost. */
static bool seek(struct event_follower *follower, uint64_t id)
{
    const struct event_log *log = follower->log;
    bool known = id <= log->last_id && id >= (log->first ? log->first->id - 1 : log->last_id);
    follower->cursor = log->first;
    while (known && follower->cursor && follower->cursor->id <= id)
        follower->cursor = follower->cursor->next;
    return known;
}

void events_serve(const struct hub_call *call)
{
    static const char gap[] = "data: {\"event\":\"gap\"}\n\n";
    const char *resume = http_head_get(exchange_head(call->exchange), "last-event-id");
    uint64_t id = 0;
    if (resume && !http_parse_number(resume, &id)) {
        exchange_refuse(call->exchange, 400, "invalid_request", "Last-Event-ID must be a number");
        return;
    }
    struct event_log *log = log_of(call->client);
    struct event_follower *follower = log ? malloc(sizeof *follower) : NULL;
    if (!follower) {
        exchange_respond_json(call->exchange, 503, NULL);
        return;
    }
    *follower = (struct event_follower){.log = log,
                                        .exchange = call->exchange,
                                        .cursor = log->unsent,
                                        .written_ms = clock_monotonic_ms()};
    DL_APPEND(log->followers, follower);
    bool complete = resume ? seek(follower, id) : !log->lost_unsent;
    log->lost_unsent = false;
    exchange_hold(call->exchange, on_follower_gone, on_drained, follower);
    events_announce_last(call->client, call->exchange);
    exchange_add_header(call->exchange, "X-Accel-Buffering: no");
    exchange_begin(call->exchange, 200, "text/event-stream", -1);
    if (!complete)
        exchange_write(call->exchange, gap, sizeof gap - 1);
}

static bool is_awaited(const struct event_log *log, const struct event_record *record)
{
    const struct event_follower *follower;
    DL_SEARCH_SCALAR(log->followers, follower, cursor, record);
    return follower;
}

void events_tick(struct hub_client *client, int64_t now_ms)
{
    const struct hub_timers *timers = &client->member.hub->options.timers;
    struct event_log *log = client->events;
    if (!log)
        return;
    while (log->first && now_ms - log->first->added_ms >= timers->keep &&
           !is_awaited(log, log->first))
        drop_first(log);
    resume_if_caught_up(log);
    /* A comment keeps proxies from closing a quiet stream, and detects a follower that is gone. */
    for (struct event_follower *each = log->followers; each; each = each->next) {
        if (!each->cursor && now_ms - each->written_ms >= timers->poll) {
            exchange_write(each->exchange, ":\n\n", 3);
            each->written_ms = now_ms;
        }
    }
}

void events_free(struct hub_client *client)
{
    struct event_log *log = steal_pointer(&client->events);
    if (!log)
        return;
    while (log->followers) {
        exchange_end(log->followers->exchange);
        forget_follower(log->followers);
    }
    while (log->first)
        drop_first(log);
    free(log);
}
