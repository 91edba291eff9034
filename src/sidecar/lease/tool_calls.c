#include <string.h>
#include <utlist.h>

#include "sidecar/lease/lease.h"

struct tool_call {
    struct lease_token name;
    struct lease *lease;
    struct request *request;
    struct tool_call *prev, *next;
};

/* Frees the call, and returns its request for the caller to end. */
static struct request *take_call(struct tool_call *call)
{
    struct request *request = call->request;
    DL_DELETE(call->lease->calls, call);
    free(call);
    request->on_cancel = NULL;
    return request;
}

void lease_fail_calls(struct lease *lease, const struct error *err)
{
    while (lease->calls)
        request_fail(take_call(lease->calls), err, NULL);
}

int lease_check_size(struct request *request, const json_t *value, const char *what,
                     struct error *err)
{
    size_t size = json_dumpb(value, NULL, 0, JSON_COMPACT | JSON_ENCODE_ANY);
    if (size <= LEASE_CALL_BYTES_MAX)
        return 0;
    return request_over_limit(request, LEASE_CALL_BYTES_MAX, size, 0, err,
                              "%s is too large: %zu bytes, and the limit is %d", what, size,
                              LEASE_CALL_BYTES_MAX);
}

int lease_handle_list(struct request *request, struct error *err)
{
    (void)err;
    json_t *items = json_array();
    for (const struct lease *lease = leases; lease; lease = lease->next) {
        if (lease->session != request->caller->session)
            continue;
        const char *name;
        json_t *tool;
        json_object_foreach (lease->tools, name, tool) {
            json_t *item = json_copy(tool);
            json_object_update_new(
                item, json_pack("{s:s,s:O*}", "lease", lease->name, "flags", lease->flags));
            json_array_append_new(items, item);
        }
    }
    request_reply(request, json_pack("{s:o}", "items", items));
    return 0;
}

static void on_cancel(struct request *request)
{
    struct error err = {EPIPE, "unavailable", "the caller left before the holder answered"};
    request_fail(take_call(request->context), &err, NULL);
}

int lease_handle_call(struct request *request, struct error *err)
{
    struct session *session = request->caller->session;
    const char *tool = request_string(request, "tool");
    struct lease *lease = lease_offering(session, tool);
    if (!lease || session->closing)
        return error_code(err, "lease_revoked",
                          "session %s has no tool called %s: it was never leased, or its lease "
                          "has ended; tool.list shows what there is",
                          session->name, tool);
    if (lease->calls_made >= LEASE_CALLS_MAX)
        return request_over_limit(request, LEASE_CALLS_MAX, lease->calls_made + 1, 0, err,
                                  "lease %s is used up: the limit is %d calls", lease->name,
                                  LEASE_CALLS_MAX);
    json_t *given = request_get(request, "arguments");
    autojson json_t *arguments = given ? json_incref(given) : json_object();
    int result = lease_check_size(request, arguments, "\"arguments\"", err);
    if (result < 0)
        return result;

    struct lease_token name = lease_new_token();
    const char *run = request->caller->run;
    json_t *event =
        json_pack("{s:s,s:s,s:s,s:s,s:s*,s:s,s:O,s:O*}", "event", "tool.call", "lease", lease->name,
                  "call", name.text, "session", session->name, "run", *run ? run : NULL, "tool",
                  tool, "arguments", arguments, "flags", lease->flags);
    struct tool_call *call = event ? malloc(sizeof *call) : NULL;
    if (!call) {
        json_decref(event);
        return error_system(err, ENOMEM, "cannot call %s", tool);
    }
    *call = (struct tool_call){name, lease, request};
    DL_APPEND(lease->calls, call);
    lease->calls_made++;
    request->context = call;
    /* A keyed call waits on without its caller: the answer is kept for a repeat. */
    request->on_cancel = request->intercept ? NULL : on_cancel;
    session_record(session, &(struct audit_record){
                                .kind = LOG_NOTE, .run = run, .action = "tool.call", .path = tool});
    caller_send(lease->holder, event);
    return 0;
}

static struct tool_call *find_call(const struct caller *caller, const char *name)
{
    for (const struct lease *lease = leases; lease; lease = lease->next)
        for (struct tool_call *call = lease->calls; call; call = call->next)
            if (strcmp(call->name.text, name) == 0 &&
                strcmp(lease->holder->client, caller->client) == 0 &&
                caller_may_use_profile(caller, lease->session->profile))
                return call;
    return NULL;
}

/* The holder's own error code goes in the details: the protocol's codes keep their meaning. */
static void pass_error(struct request *request, json_t *error)
{
    const char *message =
        json_string_value(json_is_object(error) ? json_object_get(error, "message") : error);
    struct error err;
    error_fill(&err, EINVAL, "tool_failed", "%s", message ? message : "the tool failed");
    request_fail(request, &err, json_pack("{s:O}", "error", error));
}

int lease_handle_result(struct request *request, struct error *err)
{
    json_t *result = request_get(request, "result"), *error = request_get(request, "error");
    error = json_is_null(error) ? NULL : error;
    if (error ? result && !json_is_null(result) : !result)
        return error_code(err, "invalid_request",
                          "tool.result needs either \"result\" or \"error\"");
    const char *name = request_string(request, "call");
    struct tool_call *call = find_call(request->caller, name);
    if (!call)
        return error_code(err, "lease_revoked",
                          "call %s is not waiting: it was answered, or its lease or caller is gone",
                          name);
    int checked = lease_check_size(request, error ? error : result, "the answer", err);
    if (checked < 0)
        return checked;
    if (error)
        pass_error(take_call(call), error);
    else
        request_reply(take_call(call), json_incref(result));
    request_reply(request, json_object());
    return 0;
}
