/* Leases: tools that a holder outside lends to a session, for as long as it stays connected. */

#include <inttypes.h>
#include <string.h>
#include <utlist.h>

#include "base/clock.h"
#include "sidecar/session/session.h"

enum {
    LEASES_MAX = 64,
    LEASE_SECONDS = 30 * 60,
    LEASE_CALLS_MAX = 128,
    LEASE_CALL_BYTES_MAX = 256 << 10,
};

/* It ends before its holder and its session do. */
struct lease {
    char name[NAME_LIMIT + 1]; /* unique among the leases of its holder's client */
    struct caller *holder;
    struct session *session;
    json_t *tools; /* by name */
    json_t *flags; /* NULL if none were given */
    unsigned calls_made;
    struct tool_call *calls; /* not answered yet */
    struct event *expiry;
    struct lease *prev, *next;
};

static struct lease *leases;

/* A name that no earlier sidecar has used either, so a late answer cannot match a new call. */
struct lease_token {
    char text[24];
};

/* A name that was revoked, so that a lease.create which comes late cannot create it again. */
struct revoked_name {
    char name[NAME_LIMIT + 1];
    char client[CLIENT_LIMIT + 1];
    int64_t until_ms;
    struct revoked_name *prev, *next;
};

static struct revoked_name *revoked_names;

enum {
    REVOKED_NAMES_MAX = 1024, /* for each client */
};

static struct lease_token new_token(void)
{
    static uint64_t counter;
    struct lease_token token;
    snprintf(token.text, sizeof token.text, "%016" PRIx64, hash_keyed(++counter, "", 0));
    return token;
}

static void drop_revoked(struct revoked_name *revoked)
{
    DL_DELETE(revoked_names, revoked);
    free(revoked);
}

static bool is_revoked(const char *client, const char *name)
{
    while (revoked_names && revoked_names->until_ms <= clock_monotonic_ms())
        drop_revoked(revoked_names);
    for (const struct revoked_name *each = revoked_names; each; each = each->next)
        if (strcmp(each->name, name) == 0 && strcmp(each->client, client) == 0)
            return true;
    return false;
}

static int add_revoked(const char *client, const char *name)
{
    if (is_revoked(client, name))
        return 0;
    struct revoked_name *oldest = NULL;
    size_t count = 0;
    for (struct revoked_name *each = revoked_names; each; each = each->next)
        if (strcmp(each->client, client) == 0 && count++ == 0)
            oldest = each;
    if (count >= REVOKED_NAMES_MAX)
        drop_revoked(oldest);
    struct revoked_name *revoked = calloc(1, sizeof *revoked);
    if (!revoked)
        return -ENOMEM;
    snprintf(revoked->name, sizeof revoked->name, "%s", name);
    snprintf(revoked->client, sizeof revoked->client, "%s", client);
    revoked->until_ms = clock_monotonic_ms() + LEASE_SECONDS * 1000L;
    DL_APPEND(revoked_names, revoked);
    return 0;
}

static struct lease *find_lease(const char *client, const char *name)
{
    for (struct lease *each = leases; each; each = each->next)
        if (strcmp(each->name, name) == 0 && strcmp(each->holder->client, client) == 0)
            return each;
    return NULL;
}

static struct lease *lease_offering(const struct session *session, const char *tool)
{
    for (struct lease *each = leases; each; each = each->next)
        if (each->session == session && json_object_get(each->tools, tool))
            return each;
    return NULL;
}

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

static void fail_calls(struct lease *lease, const struct error *err)
{
    while (lease->calls)
        request_fail(take_call(lease->calls), err, NULL);
}

static int check_size(struct request *request, const json_t *value, const char *what,
                      struct error *err)
{
    size_t size = json_dumpb(value, NULL, 0, JSON_COMPACT | JSON_ENCODE_ANY);
    if (size <= LEASE_CALL_BYTES_MAX)
        return 0;
    return request_over_limit(request, LEASE_CALL_BYTES_MAX, size, 0, err,
                              "%s is too large: %zu bytes, and the limit is %d", what, size,
                              LEASE_CALL_BYTES_MAX);
}

static void end_lease(struct lease *lease, const char *why)
{
    DL_DELETE(leases, lease);
    struct error err;
    error_fill(&err, EINVAL, "lease_revoked", "lease %s ended before the holder answered: %s",
               lease->name, why);
    fail_calls(lease, &err);
    event_free(lease->expiry);
    json_decref(lease->tools);
    json_decref(lease->flags);
    free(lease);
}

/* For an end that the holder did not ask for. */
static void end_and_notify(struct lease *lease, const char *why)
{
    caller_send(lease->holder, json_pack("{s:s,s:s,s:s}", "event", "lease.ended", "lease",
                                         lease->name, "reason", why));
    end_lease(lease, why);
}

static void on_expiry(evutil_socket_t fd UNUSED, short what UNUSED, void *lease)
{
    end_and_notify(lease, "it expired");
}

/* The tools by name. Each is a name, or an object with a name and whatever else describes it. */
static json_t *read_tools(const struct session *session, const json_t *list, struct error *err)
{
    autojson json_t *tools = json_object();
    for (size_t i = 0; i < json_array_size(list); i++) {
        json_t *tool = json_array_get(list, i);
        const char *name =
            json_string_value(json_is_object(tool) ? json_object_get(tool, "name") : tool);
        const struct lease *other = name ? lease_offering(session, name) : NULL;
        if (!name || !text_is_name(name))
            error_fill(err, EINVAL, "invalid_request",
                       "tools[%zu] must be a name, or an object with a \"name\": " NAME_RULE, i);
        else if (other || json_object_get(tools, name))
            error_fill(err, EINVAL, "invalid_request", "session %s has a tool called %s already",
                       session->name, name);
        else if (json_object_set_new(tools, name,
                                     json_is_object(tool) ? json_incref(tool)
                                                          : json_pack("{s:s}", "name", name)) < 0)
            error_fill_system(err, ENOMEM, "cannot create the lease");
        else
            continue;
        return NULL;
    }
    if (json_object_size(tools) > 0)
        return json_incref(tools);
    error_fill(err, EINVAL, "invalid_request", "\"tools\" is empty");
    return NULL;
}

static int check_limits(struct request *request, const char *name, struct error *err)
{
    const char *client = request->caller->client;
    if (is_revoked(client, name))
        return error_code(err, "lease_revoked", "lease %s was revoked; choose a new name", name);
    if (find_lease(client, name))
        return error_code(err, "invalid_request", "there is a lease called %s already", name);
    size_t count;
    const struct lease *each;
    DL_COUNT(leases, each, count);
    if (count >= LEASES_MAX)
        return request_over_limit(request, LEASES_MAX, count + 1, 0, err,
                                  "too many leases: the limit is %d", LEASES_MAX);
    return check_size(request, request->body, "the lease", err);
}

static int handle_create(struct request *request, struct error *err)
{
    struct session *session = session_for(request->caller, request_string(request, "session"), err);
    if (!session)
        return error_value(err->number);
    struct lease_token token = new_token();
    const char *name = request_string(request, "lease") ?: token.text;
    int result = check_limits(request, name, err);
    if (result < 0)
        return result;
    autojson json_t *tools = read_tools(session, request_get(request, "tools"), err);
    if (!tools)
        return error_value(err->number);
    struct lease *lease = calloc(1, sizeof *lease);
    struct event *expiry = lease ? evtimer_new(sidecar.loop, on_expiry, lease) : NULL;
    if (!expiry) {
        free(lease);
        return error_system(err, ENOMEM, "cannot create the lease");
    }
    *lease = (struct lease){.holder = request->caller,
                            .session = session,
                            .tools = json_incref(tools),
                            .flags = json_incref(request_get(request, "flags")),
                            .expiry = expiry};
    snprintf(lease->name, sizeof lease->name, "%s", name);
    event_add(expiry, &(struct timeval){LEASE_SECONDS, 0});
    DL_APPEND(leases, lease);
    request_reply(request, json_pack("{s:s,s:s,s:i,s:i}", "lease", name, "session", session->name,
                                     "seconds", LEASE_SECONDS, "calls", LEASE_CALLS_MAX));
    return 0;
}

static int handle_revoke(struct request *request, struct error *err)
{
    const char *name = request_string(request, "lease"), *client = request->caller->client;
    if (add_revoked(client, name) < 0)
        return error_system(err, ENOMEM, "cannot revoke lease %s", name);
    struct lease *lease = find_lease(client, name);
    if (lease && lease->holder == request->caller)
        end_lease(lease, "it was revoked");
    else if (lease)
        end_and_notify(lease, "it was revoked");
    request_reply(request, json_object());
    return 0;
}

static int handle_list(struct request *request, struct error *err UNUSED)
{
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

static int handle_call(struct request *request, struct error *err)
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
    int result = check_size(request, arguments, "\"arguments\"", err);
    if (result < 0)
        return result;

    struct lease_token name = new_token();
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

static int handle_result(struct request *request, struct error *err)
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
    int checked = check_size(request, error ? error : result, "the answer", err);
    if (checked < 0)
        return checked;
    if (error)
        pass_error(take_call(call), error);
    else
        request_reply(take_call(call), json_incref(result));
    request_reply(request, json_object());
    return 0;
}

static void on_caller_closed(struct caller *caller)
{
    struct lease *lease, *next;
    DL_FOREACH_SAFE (leases, lease, next)
        if (lease->holder == caller)
            end_lease(lease, "its holder left");
}

static void on_session_interrupted(struct session *session)
{
    struct error err = {EINTR, "unavailable",
                        "the session was interrupted before the holder answered"};
    for (struct lease *lease = leases; lease; lease = lease->next)
        if (lease->session == session)
            fail_calls(lease, &err);
}

static void on_session_closed(struct session *session)
{
    struct lease *lease, *next;
    DL_FOREACH_SAFE (leases, lease, next)
        if (lease->session == session)
            end_and_notify(lease, "its session was closed");
}

static const struct operation operations[] = {
    {"lease.create", CALLER_OUTSIDE,
     (const struct field[]){
         {"lease", FIELD_NAME},
         {"session", FIELD_NAME, true},
         {"tools", FIELD_ARRAY, true},
         {"flags", FIELD_ANY},
         {0},
     },
     handle_create},
    {"lease.revoke", CALLER_OUTSIDE,
     (const struct field[]){{"lease", FIELD_NAME, true}, {"session", FIELD_NAME}, {0}},
     handle_revoke, OPERATION_UNCOUNTED},
    {"tool.list", CALLER_SESSION, NULL, handle_list},
    {"tool.call", CALLER_SESSION,
     (const struct field[]){{"tool", FIELD_NAME, true}, {"arguments", FIELD_ANY}, {0}},
     handle_call},
    {"tool.result", CALLER_OUTSIDE,
     (const struct field[]){
         {"call", FIELD_NAME, true}, {"result", FIELD_ANY}, {"error", FIELD_ANY}, {0}},
     handle_result},
    {0},
};

const struct op_group lease_op_group = {
    .operations = operations,
    .features = (const char *const[]){"leases", NULL},
    .caller_closed = on_caller_closed,
    .session_interrupted = on_session_interrupted,
    .session_closed = on_session_closed,
};
