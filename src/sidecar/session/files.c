/* The content of .sbx/session, .sbx/history and .sbx/denials. */
#include <inttypes.h>
#include <string.h>
#include <utlist.h>

#include "base/path.h"
#include "policy/parse/allow.h"
#include "sidecar/daemon_events.h"
#include "sidecar/run/run.h"
#include "sidecar/worker.h"

enum {
    LINES_MAX = 1000,
    CONTENT_BYTES_MAX = 1 << 20,
};

static json_t *describe_allow(const struct policy_profile *profile)
{
    json_t *allow = json_object();
    for (size_t i = 0; profile && profile->allows_all && i < sidecar.policy->mount_count; i++) {
        const struct policy_mount *mount = &sidecar.policy->mounts[i];
        autofree char *path = text_escape(mount->path);
        json_object_set_new(allow, path, json_string(access_name(mount->access)));
    }
    for (size_t i = 0; profile && i < profile->allow_count; i++) {
        const struct policy_allow *entry = &profile->allow[i];
        const struct policy_mount *mount = policy_find_mount(sidecar.policy, entry->path);
        enum access access = mount && mount->access < entry->access ? mount->access : entry->access;
        autofree char *path = text_escape(entry->path);
        json_object_set_new(allow, path, json_string(access_name(access)));
    }
    return allow;
}

static enum access deepest(json_t *list, const char *path)
{
    const char *best = NULL, *access = NULL;
    for (void *at = json_object_iter(list); at; at = json_object_iter_next(list, at)) {
        const char *entry = json_object_iter_key(at);
        if (path_below(path, entry) && (!best || path_below(entry, best))) {
            best = entry;
            access = json_string_value(json_object_iter_value(at));
        }
    }
    if (!access || strcmp(access, access_name(ACCESS_NONE)) == 0)
        return ACCESS_NONE;
    return strcmp(access, access_name(ACCESS_WRITE)) == 0 ? ACCESS_WRITE : ACCESS_READ;
}

/* Adds each path of `paths` that both lists allow, with the lesser access. */
static void intersect(json_t *out, json_t *paths, json_t *other)
{
    for (void *at = json_object_iter(paths); at; at = json_object_iter_next(paths, at)) {
        const char *path = json_object_iter_key(at);
        enum access a = deepest(paths, path), b = deepest(other, path);
        if (a != ACCESS_NONE && b != ACCESS_NONE)
            json_object_set_new(out, path, json_string(access_name(a < b ? a : b)));
    }
}

static json_t *effective_allow(const struct session *session, const struct policy_profile *profile)
{
    autojson json_t *allowed = describe_allow(profile);
    if (!session->allow)
        return json_incref(allowed);
    json_t *both = json_object();
    intersect(both, session->allow, allowed);
    intersect(both, allowed, session->allow);
    return both;
}

static json_t *amount(uint64_t number)
{
    return number ? json_integer((json_int_t)number) : json_null();
}

json_t *session_describe(const struct session *session)
{
    const struct policy_profile *profile = session_profile(session, NULL);
    struct policy_limits limits = run_limits(profile);
    json_t *timeout = limits.timeout_ms % 1000 ? json_real((double)limits.timeout_ms / 1000)
                                               : amount(limits.timeout_ms / 1000);
    return json_pack("{ss ss sb sb so s{so so so so so so so so so}}", "name", session->name,
                     "profile", session->profile, "draft", session->draft, "exec",
                     profile && profile->exec, "allow", effective_allow(session, profile), "limits",
                     "timeout_seconds", timeout, "memory", amount(limits.memory), "processes",
                     amount(limits.processes), "disk", amount(limits.disk), "output",
                     amount(limits.output), "file_size", amount(limits.file_size), "run_files",
                     amount(limits.run_files), "run_size", amount(limits.run_size), "audit",
                     amount(limits.audit));
}

struct file_reader {
    void (*done)(void *context, struct buffer *content);
    void *context;
    struct file_reader *prev, *next;
};

/* One file of one session is read by one worker at a time, however many open it. */
struct shared_read {
    uint64_t session;
    enum session_file file;
    struct file_reader *served; /* by the read under way */
    struct file_reader *later;  /* they came after it began, and share the next */
    struct buffer content;
    int result;
    struct shared_read *next;
};

static struct shared_read *readings;

static int add_line(void *context, const struct audit_record *record)
{
    struct buffer *content = context;
    if (record->kind == LOG_EXIT) {
        buffer_printf(content, "%s\n", record->detail);
        return 0;
    }
    autofree char *raw = text_format("%s %s: %s", record->action, record->path, record->detail);
    autofree char *line = raw ? text_escape(raw) : NULL;
    if (!line)
        return -ENOMEM;
    buffer_puts(content, line);
    if (record->count > 1)
        buffer_printf(content, " (%" PRIu64 " times)", record->count);
    buffer_puts(content, "\n");
    return 0;
}

static void read_records(void *context)
{
    struct shared_read *reading = context;
    unsigned kinds = reading->file == SESSION_HISTORY ? LOG_BIT(LOG_EXIT)
                                                      : LOG_BIT(LOG_DENIED) | LOG_BIT(LOG_ASKED);
    struct audit_filter filter = {
        .session = reading->session, .kinds = kinds, .limit = LINES_MAX, .latest = true};
    struct buffer *content = &reading->content;
    reading->result = audit_each(sidecar.audit, &filter, add_line, content, NULL);
    if (content->length <= CONTENT_BYTES_MAX)
        return;
    const char *end = strchr(content->data + content->length - CONTENT_BYTES_MAX - 1, '\n');
    buffer_consume(content, end ? (size_t)(end + 1 - content->data) : content->length);
}

static void after_flush(void *context);

static void give_to_readers(void *context)
{
    struct shared_read *reading = context;
    for (struct file_reader *reader = steal_pointer(&reading->served), *next; reader;
         reader = next) {
        next = reader->next;
        autobuffer struct buffer copy = {0};
        if (reading->content.length)
            buffer_append(&copy, reading->content.data, reading->content.length);
        bool failed = reading->result < 0 || reading->content.failed || copy.failed;
        reader->done(reader->context, failed ? NULL : &copy);
        free(reader);
    }
    buffer_free(&reading->content);
    if (!(reading->served = steal_pointer(&reading->later))) {
        LL_DELETE(readings, reading);
        free(reading);
    } else {
        daemon_events_after_flush(after_flush, reading);
    }
}

static void after_flush(void *context)
{
    worker_submit(read_records, give_to_readers, context);
}

int session_read(struct session *session, enum session_file file,
                 void (*done)(void *context, struct buffer *content), void *context)
{
    struct file_reader *reader = malloc(sizeof *reader);
    if (!reader)
        return -ENOMEM;
    *reader = (struct file_reader){done, context};
    struct shared_read *reading = readings;
    while (reading && (reading->session != session->id || reading->file != file))
        reading = reading->next;
    if (reading) {
        DL_APPEND(reading->later, reader);
        return 0;
    }
    int result =
        (reading = malloc(sizeof *reading)) ? daemon_events_flush(after_flush, reading) : -ENOMEM;
    if (result < 0) {
        free(reader);
        free(reading);
        return result;
    }
    *reading = (struct shared_read){session->id, file};
    DL_APPEND(reading->served, reader);
    LL_PREPEND(readings, reading);
    return 0;
}
