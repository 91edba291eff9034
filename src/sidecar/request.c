
#include "sidecar/request.h"

#include "sidecar/daemon_events.h"
#include "sidecar/journal/journal.h"
#include "sidecar/lifetime.h"
#include "sidecar/reload/reload.h"
#include "sidecar/session/session.h"
#include <ctype.h>
#include <string.h>
#include <utlist.h>

struct caller *caller_new(enum caller_kind kind, const struct transport *transport, void *context)
{
    struct caller *caller = malloc(sizeof *caller);
    if (caller)
        *caller = (struct caller){.kind = kind, .transport = transport, .context = context};
    return caller;
}

void caller_close(struct caller *caller)
{
    while (caller->requests) {
        struct request *request = caller->requests;
        DL_DELETE(caller->requests, request);
        request->caller = NULL;
        if (request->on_cancel)
            request->on_cancel(request);
    }
    OP_GROUPS_NOTIFY(caller_closed, caller);
    session_unref(caller->session);
    json_decref(caller->profiles);
    json_decref(caller->artifact_roots);
    free(caller);
}

void caller_send(struct caller *caller, json_t *event)
{
    if (event)
        caller->transport->send(caller, event);
    json_decref(event);
}

size_t caller_backlog(const struct caller *caller)
{
    return caller && caller->transport->backlog ? caller->transport->backlog(caller) : 0;
}

void caller_drained(struct caller *caller)
{
    for (struct request *request = caller->requests, *next; request; request = next) {
        next = request->next;
        if (request->on_drain)
            request->on_drain(request);
    }
}

bool caller_may_use_profile(const struct caller *caller, const char *profile)
{
    if (caller->kind == CALLER_SESSION)
        return strcmp(caller->session->profile, profile) == 0;
    for (size_t i = 0; i < json_array_size(caller->profiles); i++)
        if (strcmp(json_string_value(json_array_get(caller->profiles, i)), profile) == 0)
            return true;
    return caller->kind == CALLER_OWNER;
}

struct request *caller_find_request(const struct caller *caller, const char *id)
{
    for (struct request *request = caller->requests; request; request = request->next)
        if (request->id && strcmp(request->id, id) == 0)
            return request;
    return NULL;
}

void request_enqueue(struct request **queue, struct request *request)
{
    DL_APPEND2(*queue, request, queue_prev, queue_next);
}

struct request *request_dequeue(struct request **queue)
{
    struct request *first = *queue;
    DL_DELETE2(*queue, first, queue_prev, queue_next);
    return first;
}

json_t *request_get(const struct request *request, const char *name)
{
    return json_object_get(request->body, name);
}

const char *request_string(const struct request *request, const char *name)
{
    return json_string_value(request_get(request, name));
}

bool request_bool(const struct request *request, const char *name)
{
    return json_is_true(request_get(request, name));
}

json_int_t request_integer(const struct request *request, const char *name, json_int_t fallback)
{
    const json_t *value = request_get(request, name);
    return json_is_integer(value) ? json_integer_value(value) : fallback;
}

int request_over_limit(struct request *request, uint64_t limit, uint64_t actual, uint64_t remaining,
                       struct error *err, const char *format, ...)
{
    autofree char *message = text_format_rest(format);
    json_decref(request->details);
    request->details = json_pack("{sI sI sI}", "limit", (json_int_t)limit, "actual",
                                 (json_int_t)actual, "remaining", (json_int_t)remaining);
    return message ? error_code(err, "limit_exceeded", "%s", message) : out_of_memory(err);
}

int request_charge(struct request *request, struct session *session, struct error *err)
{
    if (request->charged || (request->operation->flags & OPERATION_UNCOUNTED))
        return 0;
    if (session->requests >= REQUESTS_IN_FLIGHT_MAX)
        return request_over_limit(request, REQUESTS_IN_FLIGHT_MAX, session->requests + 1, 0, err,
                                  "session %s has %d requests in flight already; wait for a reply",
                                  session->name, REQUESTS_IN_FLIGHT_MAX);
    session->requests++;
    request->charged = session_ref(session);
    return 0;
}

/* Sends the members of `first` and `rest`, which it takes over, after the request's id. */
static void send_message(struct caller *caller, const struct request *request, json_t *first,
                         json_t *rest)
{
    autojson json_t *message = json_pack("{sO*}", "id", request_get(request, "id"));
    if (caller && message && json_object_update(message, first) == 0 &&
        (!rest || json_object_update(message, rest) == 0))
        caller->transport->send(caller, message);
    json_decref(first);
    json_decref(rest);
}

void request_event(struct request *request, const char *name, json_t *fields)
{
    send_message(request->caller, request, json_pack("{ss}", "event", name), fields);
}

void request_deliver(struct request *request, json_t *reply)
{
    if (request->caller)
        DL_DELETE(request->caller->requests, request);
    if (request->charged)
        request->charged->requests--;
    send_message(request->caller, request, reply, NULL);
    session_unref(request->charged);
    close_fd(&request->fd);
    json_decref(request->details);
    json_decref(request->body);
    free(request);
}

static void finish(struct request *request, json_t *reply, bool refused)
{
    request->on_cancel = request->on_drain = NULL;
    if (request->intercept)
        request->intercept(request, reply, refused);
    else
        request_deliver(request, reply);
}

json_t *reply_from_error(const struct error *err, json_t *details)
{
    return json_pack("{sb s{ss so so}}", "ok", false, "error", "code",
                     err->code[0] ? err->code : "unavailable", "message", json_text(err->message),
                     "details", details ? details : json_object());
}

void request_reply(struct request *request, json_t *result)
{
    json_t *reply = json_pack("{sb so}", "ok", true, "result", result);
    if (!reply) {
        struct error err;
        out_of_memory(&err);
        reply = reply_from_error(&err, NULL);
    }
    finish(request, reply, false);
}

/* The slashes of "Input/output error" and of a URL start no path. */
static bool names_path(const char *text)
{
    for (const char *at = text; (at = strchr(at, '/')); at += strspn(at, "/"))
        if (at == text || !(isalnum((unsigned char)at[-1]) || text_starts_with(at - 1, "://")))
            return true;
    return false;
}

void error_hide_host_paths(struct error *err, struct session *session, const char *action)
{
    if (*err->code || !names_path(err->message))
        return;
    bool has_log = session && !session->closing;
    if (has_log)
        session_note(session, action, err->message);
    else
        report("%s: %s", action, err->message);
    error_fill(err, err->number, "unavailable",
               "sbxfs has failed, or its policy is invalid; the owner finds the cause in %s",
               has_log ? "the session's log" : "the workspace's keeper.log");
}

static void finish_with_error(struct request *request, const struct error *cause, json_t *details,
                              bool refused)
{
    struct error err = *cause;
    if (request->is_from_hub)
        error_hide_host_paths(&err, request->charged,
                              request->operation ? request->operation->name : "request");
    finish(request, reply_from_error(&err, details), refused);
}

void request_fail(struct request *request, const struct error *err, json_t *details)
{
    finish_with_error(request, err, details, false);
}

void request_refuse(struct request *request, const struct error *err)
{
    /* `stopping` tells the caller that it may try again with the next sidecar. */
    if (!request->details && (!err->code[0] || strcmp(err->code, "unavailable") == 0) &&
        lifetime_is_ending())
        request->details = json_pack("{sb}", "stopping", true);
    finish_with_error(request, err, steal_pointer(&request->details), true);
}

void request_complete(void *request, const struct error *err)
{
    if (err)
        request_fail(request, err, NULL);
    else
        request_reply(request, json_object());
}

static void call_handler(void *context)
{
    struct request *request = context;
    struct error err = {0};
    struct caller *caller = request->caller;
    /* A hub's caller outlasts the handler: its connection is only ever closed from the loop. */
    bool allows_revoked_profile = caller && caller->kind == CALLER_HUB &&
                                  (request->operation->flags & OPERATION_WHEN_REVOKED);
    if (allows_revoked_profile)
        caller->allows_revoked_profile = true;
    int result = request->operation->handle(request, &err);
    if (allows_revoked_profile)
        caller->allows_revoked_profile = false;
    if (result < 0)
        request_refuse(request, &err);
}

void request_execute(struct request *request)
{
    if (!request->caller)
        request_refuse(request, &(struct error){EINVAL, "unavailable",
                                                "the caller left before the request began"});
    else if (request->operation->flags & OPERATION_AFTER_RELOAD)
        request_after_reload(request, request->operation->handle);
    else if (request->operation->flags & OPERATION_AFTER_FLUSH)
        daemon_events_after_flush(call_handler, request);
    else
        call_handler(request);
}

static int find_operation(struct request *request, struct error *err)
{
    const char *name = request_string(request, "op"), *nearest = NULL;
    if (!name)
        return error_code(err, "invalid_request", "a request needs \"op\", a string");
    for (const struct op_group *const *group = op_groups; *group; group++)
        for (const struct operation *each = (*group)->operations; each && each->name; each++)
            if (strcmp(each->name, name) == 0 && (each->callers & request->caller->kind)) {
                request->operation = each;
                return 0;
            }
    for (const struct op_group *const *group = op_groups; *group; group++) {
        for (const struct operation *each = (*group)->operations; each && each->name; each++) {
            if (strcmp(each->name, name) == 0)
                return error_code(err, "op_forbidden", "%s may not use the operation %s",
                                  request->caller->kind == CALLER_SESSION ? "a session"
                                  : request->caller->kind == CALLER_HUB   ? "a hub's client"
                                                                          : "the owner",
                                  name);
            if ((each->callers & request->caller->kind) && !(each->flags & OPERATION_INTERNAL) &&
                strlen(name) <= NAME_LIMIT && text_distance(name, each->name) <= 2)
                nearest = each->name;
        }
    }
    if (nearest)
        return error_code(err, "op_forbidden", "there is no operation \"%s\"; did you mean \"%s\"?",
                          name, nearest);
    return error_code(err, "op_forbidden", "there is no operation \"%.64s\"", name);
}

static int admit(struct request *request, struct error *err)
{
    struct caller *caller = request->caller;
    const struct field common[] = {
        {"id", FIELD_NAME, caller->kind != CALLER_OWNER},
        {"op", FIELD_STRING, true},
        {"idempotency_key", FIELD_STRING},
        {NULL},
    };
    int result = find_operation(request, err)
                     ?: fields_check(request->body, common, request->operation->fields,
                                     request->operation->name, err);
    if (result < 0)
        return result;
    unsigned exempt =
        OPERATION_INTERNAL | (caller->kind == CALLER_OWNER ? OPERATION_WHEN_STOPPING : 0);
    if (lifetime.stopping && !(request->operation->flags & exempt))
        return error_code(err, "unavailable", "the workspace is stopping");
    if (caller->session && caller->session->closing)
        return error_code(err, "session_not_ready", "session %s is closing", caller->session->name);
    return caller->session ? request_charge(request, caller->session, err) : 0;
}

void request_dispatch(struct caller *caller, json_t *body, int fd)
{
    struct error err = {0};
    struct request *request = malloc(sizeof *request);
    if (!request) {
        out_of_memory(&err);
        send_message(caller, &(struct request){.body = body}, reply_from_error(&err, NULL), NULL);
        json_decref(body);
        close_fd(&fd);
        return;
    }
    *request = (struct request){
        .caller = caller, .is_from_hub = caller->kind == CALLER_HUB, .body = body, .fd = fd};
    request->id = request_string(request, "id");
    memcpy(request->client_id, caller->client_id, sizeof request->client_id);
    DL_APPEND(caller->requests, request);
    int result = admit(request, &err);
    if (result == 0 && !request_get(request, "idempotency_key"))
        request_execute(request);
    else if (result < 0 || journal_execute(request, &err) < 0)
        request_refuse(request, &err);
}
