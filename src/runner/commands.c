#include "runner/commands.h"

#include <string.h>
#include <utlist.h>

#include "base/clock.h"

enum {
    ADMISSIONS_AT_ONCE = 256
};

struct runner_command *commands_find(const struct runner_state *runner, const char *id)
{
    struct runner_command *command = runner->commands;
    while (command && strcmp(command->id, id) != 0)
        command = command->next;
    return command;
}

void commands_remove(struct runner_command *command)
{
    if (!command->runner->connected)
        command->runner->dropped_ms = clock_monotonic_ms();
    upload_cancel(command);
    DL_DELETE(command->runner->commands, command);
    json_decref(command->client);
    json_decref(command->request);
    json_decref(command->taken);
    json_decref(command->reply);
    free(command);
}

void commands_reset(struct runner_state *runner)
{
    http_transfer_cancel(&runner->admission.transfer);
    http_transfer_cancel(&runner->results.transfer);
    struct runner_command *command, *next;
    DL_FOREACH_SAFE (runner->commands, command, next) {
        command->admission = ADMISSION_NONE;
        if (!command->in_sidecar || command->channel || !runner->sidecar)
            commands_remove(command);
    }
}

static void on_results_taken(void *context, int status, json_t *body)
{
    struct runner_state *runner = context;
    struct runner_command *command, *next;
    DL_FOREACH_SAFE (runner->commands, command, next) {
        if (command->posted && status == 200) {
            commands_remove(command);
        } else if (command->posted) {
            json_decref(command->reply);
            command->reply =
                protocol_failure("command_uncertain", "the hub refused the command's reply: %s",
                                 protocol_text(json_object_get(body, "error"), "message"));
            json_object_set_new(command->reply, "id", json_string(command->id));
            command->posted = false;
        }
    }
    if (status == 200 || status == 413)
        commands_send_results(runner);
    else
        runner_reset(runner, "the hub refused a result (HTTP status %d)", status);
}

void commands_send_results(struct runner_state *runner)
{
    if (!runner->connected || runner->results.transfer)
        return;
    autobuffer struct buffer text = {0};
    bool any = false;
    buffer_puts(&text, "{\"replies\":[");
    for (struct runner_command *command = runner->commands; command && text.length < PROTOCOL_BATCH;
         command = command->next) {
        if (!command->reply)
            continue;
        buffer_puts(&text, any ? "," : "");
        json_large_dump(&text, command->reply);
        any = command->posted = true;
    }
    buffer_puts(&text, "]");
    if (runner->report_unsent) {
        buffer_puts(&text, ",\"report\":");
        json_large_dump(&text, runner->report);
    } else if (!any) {
        return;
    }
    buffer_puts(&text, "}");
    runner->report_unsent = false;
    runner->results = (struct runner_post){NULL, runner, runner, on_results_taken};
    runner_post(&runner->results, "result", &text, false);
}

void commands_finish(struct runner_command *command, json_t *reply)
{
    struct runner_state *runner = command->runner;
    command->in_sidecar = false;
    command->channel = NULL;
    command->reply = reply;
    if (!runner->connected || json_object_set_new(reply, "id", json_string(command->id)) < 0)
        commands_remove(command);
    commands_send_results(runner);
}

void commands_take_reply(struct runner_command *command, json_t *reply)
{
    if (command->is_status)
        json_object_set_new(json_object_get(reply, "result"), "features",
                            protocol_features_on(command->runner->report));
    if (!(command->flags & OP_UPLOADS) || !json_get_bool(reply, "ok")) {
        commands_finish(command, json_incref(reply));
        return;
    }
    /* Only an admitted artifact.take may upload. Otherwise the journal gives this reply again
     * later. */
    command->in_sidecar = false;
    if (command->admission == ADMISSION_GIVEN) {
        command->taken = json_incref(reply);
        upload_next(command->runner);
    } else if (command->admission == ADMISSION_NONE) {
        commands_remove(command);
    }
}

json_t *commands_wrap_request(const struct runner_state *runner, json_t *client, json_t *profiles,
                              json_t *request)
{
    json_t *roots = runner->config->artifact_roots;
    return json_pack("{s:{s:O,s:o,s:o},s:o}", "as", "client", client, "profiles", profiles,
                     "artifact_roots", roots ? json_incref(roots) : json_array(), "request",
                     request);
}

/* The hub has checked all this. The runner's config must hold even against a hub that has not. */
static json_t *refusal_of(const struct runner_command *command)
{
    if (!protocol_operation(protocol_text(command->request, "op")))
        return protocol_failure("op_forbidden", "a hub's client has no such operation");
    struct protocol_needs needs = protocol_needs_of(command->request);
    for (size_t i = 0; i < ARRAY_SIZE(needs.features); i++) {
        const char *feature = needs.features[i];
        const char *why = feature ? runner_config_why_off(command->runner->config, feature) : NULL;
        if (why)
            return protocol_failure("feature_disabled", "the feature %s is off on the runner: %s",
                                    feature, why);
    }
    return NULL;
}

static json_t *allowed_profiles(const struct runner_state *runner, const json_t *admitted)
{
    json_t *allowed = json_array();
    for (size_t i = 0; i < json_array_size(runner->config->profiles); i++) {
        json_t *name = json_array_get(runner->config->profiles, i);
        if (protocol_lists(admitted, json_string_value(name)))
            json_array_append(allowed, name);
    }
    return allowed;
}

/*
 * The client's running exec with the id in `command`. Of several, it is the one on the command's
 * channel, or else the oldest: a later one may be a repeat that only waits for the first one's
 * reply.
 */
static struct runner_command *find_exec(const struct runner_command *command)
{
    struct runner_command *found = NULL;
    for (struct runner_command *each = command->runner->commands; each; each = each->next)
        if (each->is_exec && each->in_sidecar && each->client_id[0] &&
            json_equal(each->client, command->client) &&
            strcmp(each->client_id, protocol_text(command->request, "exec")) == 0 &&
            (!found || (found->channel_number != command->channel_number &&
                        each->channel_number == command->channel_number)))
            found = each;
    return found;
}

/* Sets command->channel if the command needs one. Returns NULL, or else an error reply. */
static json_t *choose_socket(struct runner_command *command)
{
    if (command->flags & OP_NAMES_EXEC) {
        const struct runner_command *exec = find_exec(command);
        /* A background command has had its reply, so only the sidecar knows it. */
        if (!exec)
            return NULL;
        json_object_set_new(command->request, "exec", json_string(exec->id));
        command->channel = exec->channel;
    } else if (command->flags & OP_CHANNEL) {
        struct error err;
        if (!(command->channel = channels_connect(command->runner, command->channel_number,
                                                  command->client, &err)))
            return protocol_failure(err.code[0] ? err.code : "unavailable", "%s", err.message);
    }
    return NULL;
}

static void start(struct runner_command *command, const json_t *profiles)
{
    struct runner_state *runner = command->runner;
    json_t *refusal = refusal_of(command) ?: choose_socket(command);
    if (refusal) {
        commands_finish(command, refusal);
        return;
    }
    /* An artifact.take may have to be sent again. Others can be 96 MiB, and are freed. */
    json_t *request = command->flags & OP_UPLOADS ? json_incref(command->request)
                                                  : steal_pointer(&command->request);
    json_t *message =
        commands_wrap_request(runner, command->client, allowed_profiles(runner, profiles), request);
    if (command->is_exec && command->client_id[0])
        json_object_set_new(json_object_get(message, "as"), "id", json_string(command->client_id));
    struct error err;
    if (sidecar_socket_submit(command->channel ? channels_socket(command->channel)
                                               : runner->sidecar,
                              message, &err) == 0)
        command->in_sidecar = true;
    else
        commands_finish(
            command,
            protocol_failure(err.code, "with what the hub and the runner add, %s", err.message));
}

static bool has_begun(const struct runner_command *command)
{
    return command->in_sidecar || command->reply || command->taken;
}

static void ask_admission(struct runner_state *runner);

static void on_admission(void *context, int status UNUSED, json_t *body)
{
    struct runner_state *runner = context;
    struct runner_command *command, *next;
    DL_FOREACH_SAFE (runner->commands, command, next) {
        if (command->admission != ADMISSION_ASKED)
            continue;
        const json_t *admitted = json_object_get(json_object_get(body, "admitted"), command->id);
        command->admission = admitted ? ADMISSION_GIVEN : ADMISSION_NONE;
        if (has_begun(command))
            continue;
        if (admitted)
            start(command, json_object_get(admitted, "profiles"));
        else
            commands_remove(command);
    }
    ask_admission(runner);
}

/* One post at a time, so that commands start in the order of their delivery. */
static void ask_admission(struct runner_state *runner)
{
    if (runner->admission.transfer)
        return;
    autojson json_t *ids = json_array();
    for (struct runner_command *command = runner->commands; command; command = command->next)
        if (command->admission == ADMISSION_WANTED && json_array_size(ids) < ADMISSIONS_AT_ONCE &&
            json_array_append_new(ids, json_string(command->id)) == 0)
            command->admission = ADMISSION_ASKED;
    if (json_array_size(ids) == 0)
        return;
    runner->admission = (struct runner_post){NULL, runner, runner, on_admission};
    runner_post_json(&runner->admission, "admit", json_pack("{s:O}", "commands", ids));
}

static struct runner_command *new_command(struct runner_state *runner, const json_t *item)
{
    const char *id = protocol_text(item, "id");
    json_t *request = json_object_get(item, "request");
    /* To the sidecar, a client without a name is the owner. */
    bool valid = text_is_name(id) && !text_starts_with(id, OWN_ID) && json_is_object(request) &&
                 *protocol_text(item, "client");
    autofree struct runner_command *command = valid ? calloc(1, sizeof *command) : NULL;
    if (!command)
        return NULL;
    snprintf(command->id, sizeof command->id, "%s", id);
    snprintf(command->client_id, sizeof command->client_id, "%s", protocol_text(request, "id"));
    if (json_object_set_new(request, "id", json_string(id)) < 0)
        return NULL;
    command->runner = runner;
    command->client = json_incref(json_object_get(item, "client"));
    command->request = json_incref(request);
    command->flags = protocol_flags(request);
    command->is_exec = strcmp(protocol_text(request, "op"), "exec") == 0;
    command->is_status = strcmp(protocol_text(request, "op"), "status") == 0;
    command->is_stream = json_get_bool(request, "stream");
    DL_APPEND(runner->commands, command);
    return steal_pointer(&command);
}

void commands_take(struct runner_state *runner, const json_t *items)
{
    for (size_t i = 0; i < json_array_size(items); i++) {
        const json_t *item = json_array_get(items, i);
        int64_t channel = json_get_integer(item, "channel");
        struct runner_command *command = commands_find(runner, protocol_text(item, "id"));
        if (!command && !(command = new_command(runner, item)))
            continue; /* the hub delivers it again, or lets it expire */
        if (command->admission == ADMISSION_NONE || command->channel_number != channel) {
            upload_cancel(command);
            json_decref(steal_pointer(&command->taken));
            command->admission = ADMISSION_WANTED;
            command->channel_number = channel;
        }
    }
    ask_admission(runner);
    upload_next(runner);
}
