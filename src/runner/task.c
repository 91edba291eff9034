#include "runner/task.h"

#include <string.h>
#include <utlist.h>

#include "runner/lane.h"

enum {
    ADMISSIONS_AT_ONCE = 256
};

struct task *task_find(const struct relay *relay, const char *id)
{
    struct task *task = relay->tasks;
    while (task && strcmp(task->id, id) != 0)
        task = task->next;
    return task;
}

void task_free(struct task *task)
{
    upload_cancel(task);
    DL_DELETE(task->relay->tasks, task);
    json_decref(task->client);
    json_decref(task->request);
    json_decref(task->taken);
    json_decref(task->reply);
    free(task);
}

void tasks_reset(struct relay *relay)
{
    transfer_cancel(&relay->admission.transfer);
    transfer_cancel(&relay->results.transfer);
    struct task *task, *next;
    DL_FOREACH_SAFE (relay->tasks, task, next) {
        task->admission = ADMISSION_NONE;
        if (!task->in_sidecar || task->lane || !relay->pipe)
            task_free(task);
    }
}

static void on_results_taken(void *context, int status, json_t *body)
{
    struct relay *relay = context;
    struct task *task, *next;
    DL_FOREACH_SAFE (relay->tasks, task, next) {
        if (task->posted && status == 200) {
            task_free(task);
        } else if (task->posted) {
            json_decref(task->reply);
            task->reply =
                protocol_failure("command_uncertain", "the hub refused the command's reply: %s",
                                 protocol_text(json_object_get(body, "error"), "message"));
            json_object_set_new(task->reply, "id", json_string(task->id));
            task->posted = false;
        }
    }
    if (status == 200 || status == 413)
        tasks_send_results(relay);
    else
        relay_reset(relay, "the hub refused a result (HTTP status %d)", status);
}

void tasks_send_results(struct relay *relay)
{
    if (!relay->connected || relay->results.transfer)
        return;
    autobuffer struct buffer text = {0};
    bool any = false;
    buffer_puts(&text, "{\"replies\":[");
    for (struct task *task = relay->tasks; task && text.length < PROTOCOL_BATCH;
         task = task->next) {
        if (!task->reply)
            continue;
        buffer_puts(&text, any ? "," : "");
        json_large_dump(&text, task->reply);
        any = task->posted = true;
    }
    buffer_puts(&text, "]");
    if (relay->report_owed) {
        buffer_puts(&text, ",\"report\":");
        json_large_dump(&text, relay->report);
    } else if (!any) {
        return;
    }
    buffer_puts(&text, "}");
    relay->report_owed = false;
    relay->results = (struct post){NULL, relay, relay, on_results_taken};
    relay_post(&relay->results, "result", &text, false);
}

void task_conclude(struct task *task, json_t *reply)
{
    struct relay *relay = task->relay;
    task->in_sidecar = false;
    task->lane = NULL;
    task->reply = reply;
    if (!relay->connected || json_object_set_new(reply, "id", json_string(task->id)) < 0)
        task_free(task);
    tasks_send_results(relay);
}

void task_answered(struct task *task, json_t *reply)
{
    if (task->is_status)
        json_object_set_new(json_object_get(reply, "result"), "features",
                            protocol_features_on(task->relay->report));
    if (!(task->flags & OP_UPLOADS) || !protocol_is_true(reply, "ok")) {
        task_conclude(task, json_incref(reply));
        return;
    }
    /* Only an admitted take may upload. Otherwise the journal gives this reply again later. */
    task->in_sidecar = false;
    if (task->admission == ADMISSION_GIVEN) {
        task->taken = json_incref(reply);
        upload_next(task->relay);
    } else if (task->admission == ADMISSION_NONE) {
        task_free(task);
    }
}

json_t *task_wrap(const struct relay *relay, json_t *client, json_t *profiles, json_t *request)
{
    json_t *roots = relay->config->artifact_roots;
    return json_pack("{s:{s:O,s:o,s:o},s:o}", "as", "client", client, "profiles", profiles,
                     "artifact_roots", roots ? json_incref(roots) : json_array(), "request",
                     request);
}

/* The hub has checked all this. The runner's config must hold even against a hub that has not. */
static json_t *refusal_of(const struct task *task)
{
    if (!protocol_operation(protocol_text(task->request, "op")))
        return protocol_failure("op_forbidden", "a hub's client has no such operation");
    struct protocol_needs needs = protocol_needs_of(task->request);
    for (size_t i = 0; i < ARRAY_SIZE(needs.features); i++)
        if (needs.features[i] && protocol_lists(task->relay->config->disable, needs.features[i]))
            return protocol_failure("feature_disabled", "the runner's config disables %s",
                                    needs.features[i]);
    return NULL;
}

static json_t *allowed_profiles(const struct relay *relay, const json_t *admitted)
{
    json_t *allowed = json_array();
    for (size_t i = 0; i < json_array_size(relay->config->profiles); i++) {
        json_t *name = json_array_get(relay->config->profiles, i);
        if (protocol_lists(admitted, json_string_value(name)))
            json_array_append(allowed, name);
    }
    return allowed;
}

/* The client's running exec with the id that `task` names; the one on its channel, if several. */
static struct task *find_exec(const struct task *task)
{
    struct task *found = NULL;
    for (struct task *each = task->relay->tasks; each; each = each->next)
        if (each->is_exec && each->in_sidecar && each->client_id[0] &&
            json_equal(each->client, task->client) &&
            strcmp(each->client_id, protocol_text(task->request, "exec")) == 0 &&
            (!found || found->channel != task->channel))
            found = each;
    return found;
}

/* Chooses the way to the sidecar. Returns NULL, or the reply if there is none. */
static json_t *route(struct task *task)
{
    if (task->flags & OP_NAMES_EXEC) {
        const struct task *exec = find_exec(task);
        if (!exec)
            return protocol_failure("exec_invalid",
                                    "\"exec\": no exec with the id \"%.64s\" is running",
                                    protocol_text(task->request, "exec"));
        json_object_set_new(task->request, "exec", json_string(exec->id));
        task->lane = exec->lane;
    } else if (task->flags & OP_CHANNEL) {
        struct error err;
        if (!(task->lane = lane_connect(task->relay, task->channel, task->client, &err)))
            return protocol_failure(err.code[0] ? err.code : "unavailable", "%s", err.message);
    }
    return NULL;
}

static void start(struct task *task, const json_t *profiles)
{
    struct relay *relay = task->relay;
    json_t *refusal = refusal_of(task);
    if (refusal || (refusal = route(task))) {
        task_conclude(task, refusal);
        return;
    }
    /* A take may have to be sent again. Any other request could be 96 MiB, and is let go. */
    json_t *request =
        task->flags & OP_UPLOADS ? json_incref(task->request) : steal_pointer(&task->request);
    struct error err;
    if (pipe_submit(task->lane ? lane_pipe(task->lane) : relay->pipe,
                    task_wrap(relay, task->client, allowed_profiles(relay, profiles), request),
                    &err) == 0)
        task->in_sidecar = true;
    else
        task_conclude(task, protocol_failure(err.code, "with what the hub and the runner add, %s",
                                             err.message));
}

static bool has_begun(const struct task *task)
{
    return task->in_sidecar || task->reply || task->taken;
}

static void ask_admission(struct relay *relay);

static void on_admission(void *context, int status, json_t *body)
{
    (void)status;
    struct relay *relay = context;
    struct task *task, *next;
    DL_FOREACH_SAFE (relay->tasks, task, next) {
        if (task->admission != ADMISSION_ASKED)
            continue;
        const json_t *admitted = json_object_get(json_object_get(body, "admitted"), task->id);
        task->admission = admitted ? ADMISSION_GIVEN : ADMISSION_NONE;
        if (has_begun(task))
            continue;
        if (admitted)
            start(task, json_object_get(admitted, "profiles"));
        else
            task_free(task);
    }
    ask_admission(relay);
}

/* One question at a time, so that commands start in the order of their delivery. */
static void ask_admission(struct relay *relay)
{
    if (relay->admission.transfer)
        return;
    autojson json_t *ids = json_array();
    for (struct task *task = relay->tasks; task; task = task->next)
        if (task->admission == ADMISSION_WANTED && json_array_size(ids) < ADMISSIONS_AT_ONCE &&
            json_array_append_new(ids, json_string(task->id)) == 0)
            task->admission = ADMISSION_ASKED;
    if (json_array_size(ids) == 0)
        return;
    relay->admission = (struct post){NULL, relay, relay, on_admission};
    relay_post_json(&relay->admission, "admit", json_pack("{s:O}", "commands", ids));
}

static struct task *new_task(struct relay *relay, const json_t *command)
{
    const char *id = protocol_text(command, "id");
    json_t *request = json_object_get(command, "request");
    /* To the sidecar, a client without a name is the owner. */
    bool sound = text_is_name(id) && !text_starts_with(id, OWN_ID) && json_is_object(request) &&
                 *protocol_text(command, "client");
    autofree struct task *task = sound ? calloc(1, sizeof *task) : NULL;
    if (!task)
        return NULL;
    snprintf(task->id, sizeof task->id, "%s", id);
    snprintf(task->client_id, sizeof task->client_id, "%s", protocol_text(request, "id"));
    if (json_object_set_new(request, "id", json_string(id)) < 0)
        return NULL;
    task->relay = relay;
    task->client = json_incref(json_object_get(command, "client"));
    task->request = json_incref(request);
    task->flags = protocol_flags(request);
    task->is_exec = strcmp(protocol_text(request, "op"), "exec") == 0;
    task->is_status = strcmp(protocol_text(request, "op"), "status") == 0;
    task->is_stream = protocol_is_true(request, "stream");
    DL_APPEND(relay->tasks, task);
    return steal_pointer(&task);
}

void tasks_take(struct relay *relay, const json_t *commands)
{
    for (size_t i = 0; i < json_array_size(commands); i++) {
        const json_t *command = json_array_get(commands, i);
        int64_t channel = protocol_number(command, "channel");
        struct task *task = task_find(relay, protocol_text(command, "id"));
        if (!task && !(task = new_task(relay, command)))
            continue; /* the hub delivers it again, or lets it expire */
        if (task->admission == ADMISSION_NONE || task->channel != channel) {
            upload_cancel(task);
            json_decref(steal_pointer(&task->taken));
            task->admission = ADMISSION_WANTED;
            task->channel = channel;
        }
    }
    ask_admission(relay);
    upload_next(relay);
}
