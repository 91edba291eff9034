/*
 * log.read, log.clear and log.note. A read sends each record as an event, a page at a time and no
 * faster than the caller takes them. With `follow` it never ends.
 */
#include <utlist.h>

#include "sidecar/daemon_events.h"
#include "sidecar/draft/tasks.h"
#include "sidecar/session/session.h"
#include "sidecar/worker.h"

enum {
    PAGE = 1000,
    BACKLOG_MAX = 1 << 20,
    FOLLOW_DELAY_MS = 50,
};

struct log_reader {
    struct request *request;
    struct audit_filter filter;
    struct event *timer;
    bool reading; /* it waits for daemon_events_flush() or a worker */
    bool behind;  /* there may be records that it has not read */
    json_t *page;
    int result;
    struct error err;
    struct log_reader *prev, *next;
};

static struct log_reader *readers;

static json_t *describe(const struct audit_record *record)
{
    static const char *const kinds[] = {
        [LOG_CHANGE] = "change",   [LOG_READ] = "read",     [LOG_DENIED] = "denied",
        [LOG_ASKED] = "asked",     [LOG_HIDDEN] = "hidden", [LOG_DROPPED] = "dropped",
        [LOG_COMMAND] = "command", [LOG_EXIT] = "exit",     [LOG_NOTE] = "note",
    };
    const char *kind = record->kind < ARRAY_SIZE(kinds) ? kinds[record->kind] : "note";
    json_t *item = json_pack("{sI sI ss ss? ss so sI}", "id", (json_int_t)record->id, "time_ms",
                             (json_int_t)record->time_ms, "session", record->session_name, "run",
                             *record->run ? record->run : NULL, "kind", kind, "action",
                             json_text(record->action), "count", (json_int_t)record->count);
    if (record->pid)
        json_object_set_new(item, "pid", json_integer(record->pid));
    if (*record->path)
        json_object_set_new(item, "path", json_text(record->path));
    if (record->kind == LOG_COMMAND || record->kind == LOG_EXIT) {
        autojson json_t *command = json_loads(record->detail, 0, NULL);
        json_object_del(command, "id");
        json_object_update_missing(item, command);
    } else if (*record->detail) {
        const char *key = record->kind == LOG_CHANGE ? "to"
                          : record->kind == LOG_NOTE ? "detail"
                                                     : "reason";
        json_object_set_new(item, key, json_text(record->detail));
    }
    if (*record->hint)
        json_object_set_new(item, "hint", json_text(record->hint));
    return item;
}

static int add_record(void *context, const struct audit_record *record)
{
    struct log_reader *reader = context;
    reader->filter.after = record->id;
    if (json_array_append_new(reader->page, describe(record)) < 0)
        return out_of_memory(&reader->err);
    return 0;
}

static void read_page(void *context)
{
    struct log_reader *reader = context;
    struct audit_filter filter = reader->filter;
    reader->page = json_array();
    reader->result = audit_each(sidecar.audit, &filter, add_record, reader, &reader->err);
}

static void after_wait(void *context);

static void continue_reading(struct log_reader *reader)
{
    struct request *request = reader->request;
    if (reader->reading)
        return;
    if (!request->caller || reader->result < 0 ||
        !(reader->behind || request_bool(request, "follow"))) {
        DL_DELETE(readers, reader);
        event_free(reader->timer);
        request_complete(request, reader->result < 0 ? &reader->err : NULL);
        free(reader);
    } else if (reader->behind && caller_backlog(request->caller) < BACKLOG_MAX) {
        reader->behind = false;
        reader->reading = true;
        worker_submit(read_page, after_wait, reader);
    }
}

/* After the flush that comes first, there is no page yet. */
static void after_wait(void *context)
{
    struct log_reader *reader = context;
    autojson json_t *page = steal_pointer(&reader->page);
    for (size_t i = 0; i < json_array_size(page); i++)
        request_event(reader->request, "record",
                      json_pack("{sO}", "record", json_array_get(page, i)));
    reader->behind |= json_array_size(page) == PAGE;
    reader->reading = false;
    continue_reading(reader);
}

static void on_caller(struct request *request)
{
    continue_reading(request->context);
}

static void on_timer(evutil_socket_t fd UNUSED, short what UNUSED, void *context)
{
    struct log_reader *reader = context;
    reader->behind = true;
    continue_reading(reader);
}

static void on_recorded(struct session *session UNUSED, const struct audit_record *record UNUSED)
{
    for (struct log_reader *reader = readers; reader; reader = reader->next)
        if (request_bool(reader->request, "follow") && !evtimer_pending(reader->timer, NULL))
            evtimer_add(reader->timer, &(struct timeval){.tv_usec = FOLLOW_DELAY_MS * 1000});
}

static int handle_read(struct request *request, struct error *err)
{
    struct log_reader *reader = calloc(1, sizeof *reader);
    if (!reader || !(reader->timer = evtimer_new(sidecar.loop, on_timer, reader))) {
        free(reader);
        return out_of_memory(err);
    }
    reader->request = request;
    reader->filter = (struct audit_filter){
        .session_name = request_string(request, "session"),
        .kinds = request_bool(request, "denied") ? LOG_REFUSALS | LOG_BIT(LOG_DROPPED) : 0,
        .since_ms = request_integer(request, "since_ms", 0),
        .after = (uint64_t)request_integer(request, "after", 0),
        .limit = PAGE,
    };
    reader->reading = reader->behind = true;
    request->context = reader;
    request->on_cancel = request->on_drain = on_caller;
    DL_APPEND(readers, reader);
    daemon_events_after_flush(after_wait, reader);
    return 0;
}

struct clearing {
    struct request *request;
    const char *name;
    int result;
    struct error err;
};

static void clear(void *context)
{
    struct clearing *clearing = context;
    clearing->result = audit_clear(sidecar.audit, clearing->name, &clearing->err);
}

static void after_clear(void *context)
{
    autofree struct clearing *clearing = context;
    struct session *session = session_by_name(clearing->name);
    if (session && clearing->result >= 0)
        session_note(session, "clear", "the owner emptied the log");
    request_complete(clearing->request, clearing->result < 0 ? &clearing->err : NULL);
}

static int handle_clear(struct request *request, struct error *err)
{
    struct clearing *clearing = malloc(sizeof *clearing);
    if (!clearing)
        return out_of_memory(err);
    *clearing = (struct clearing){request, request_string(request, "session")};
    worker_submit(clear, after_clear, clearing);
    return 0;
}

/* For what the owner's commands do without the sidecar. Each of `paths` gets its own record. */
static int handle_note(struct request *request, struct error *err)
{
    const char *name = request_string(request, "session");
    struct session *session = session_by_name(name);
    /* A close waits for an apply that is under way, whose end belongs in the log. */
    if (!draft_task_uses(session) && !(session = session_for(request->caller, name, err)))
        return -EINVAL;
    struct audit_record record = {.kind = LOG_NOTE,
                                  .action = request_string(request, "action"),
                                  .detail = request_string(request, "detail"),
                                  .passes_limit = true};
    session_record(session, &record);
    const json_t *paths = request_get(request, "paths");
    record.detail = NULL;
    for (size_t i = 0; i < json_array_size(paths); i++) {
        record.path = json_string_value(json_array_get(paths, i));
        session_record(session, &record);
    }
    request_complete(request, NULL);
    return 0;
}

static const struct field note_fields[] = {
    {"session", FIELD_NAME, true},
    {"action", FIELD_NAME, true},
    {"detail", FIELD_STRING, true},
    {"paths", FIELD_STRINGS},
    {NULL},
};
static const struct field read_fields[] = {
    {"session", FIELD_NAME},  {"denied", FIELD_BOOL}, {"since_ms", FIELD_INTEGER},
    {"after", FIELD_INTEGER}, {"follow", FIELD_BOOL}, {NULL},
};
static const struct field clear_fields[] = {{"session", FIELD_NAME, true}, {NULL}};

static const struct operation operations[] = {
    {"log.read", CALLER_OWNER, read_fields, handle_read, OPERATION_INTERNAL},
    {"log.clear", CALLER_OWNER, clear_fields, handle_clear,
     OPERATION_INTERNAL | OPERATION_AFTER_FLUSH},
    {"log.note", CALLER_OWNER, note_fields, handle_note, OPERATION_INTERNAL},
    {NULL},
};

const struct op_group log_op_group = {.operations = operations, .recorded = on_recorded};
