/* Sends the artifacts of a take to the hub in chunks, and puts URLs in place of paths. */
#include <fcntl.h>
#include <string.h>
#include <sys/param.h>

#include "runner/commands.h"

static json_t *current_item(const struct upload_state *upload)
{
    const json_t *result = json_object_get(upload->command->taken, "result");
    return json_array_get(json_object_get(result, "items"), upload->item);
}

void upload_cancel(struct runner_command *command)
{
    struct upload_state *upload = &command->runner->upload;
    if (upload->command != command)
        return;
    http_transfer_cancel(&upload->post.transfer);
    close_fd(&upload->fd);
    upload->command = NULL;
}

/* Takes `reply`. Without one, the command is dropped: the hub has ended it or delivers it again. */
static void end(struct runner_state *runner, json_t *reply)
{
    struct runner_command *command = runner->upload.command;
    upload_cancel(command);
    json_decref(steal_pointer(&command->taken));
    if (reply)
        commands_finish(command, reply);
    else
        commands_remove(command);
    upload_next(runner);
}

/*
 * The client gets no item of a take that fails, so all of them go on offer again. The sidecar gets
 * this before the client can know of the failure.
 */
static void return_artifacts(const struct runner_command *command)
{
    const struct runner_state *runner = command->runner;
    const json_t *items = json_object_get(json_object_get(command->taken, "result"), "items");
    json_t *ids = json_array();
    for (size_t i = 0; i < json_array_size(items); i++)
        json_array_append(ids, json_object_get(json_array_get(items, i), "id"));
    json_t *request = json_pack("{s:s,s:s,s:s,s:o}", "id", RETURN_ID, "op", "artifact.return",
                                "run", protocol_text(command->request, "run"), "ids", ids);
    sidecar_socket_send(runner->sidecar,
                        commands_wrap_request(runner, command->client,
                                              json_incref(runner->config->profiles), request));
}

static void fail_to_read(struct runner_state *runner, int number)
{
    if (number != ENOENT)
        return_artifacts(runner->upload.command);
    end(runner, protocol_failure(number == ENOENT ? "artifact_unknown" : "unavailable",
                                 "cannot read artifact %s on the runner: %s",
                                 protocol_text(current_item(&runner->upload), "id"),
                                 number == ENOENT ? "its run was closed" : strerror(number)));
}

static void post_step(struct upload_state *upload, const char *step, struct buffer *body)
{
    char route[320];
    snprintf(
        route, sizeof route, "artifact?step=%s&command=%s&channel=%lld&artifact=%.64s&index=%lld",
        step, upload->command->id, (long long)upload->command->channel_number,
        protocol_text(current_item(upload), "id"), (long long)(upload->offset / PROTOCOL_CHUNK));
    runner_post(&upload->post, route, body, strcmp(step, "append") == 0);
}

static void post_summary(struct upload_state *upload, const char *step)
{
    const json_t *item = current_item(upload);
    autojson json_t *summary = json_pack("{s:O,s:O}", "size", json_object_get(item, "size"),
                                         "sha256", json_object_get(item, "sha256"));
    autobuffer struct buffer text = {0};
    json_large_dump(&text, summary);
    post_step(upload, step, &text);
}

static void begin_item(struct runner_state *runner)
{
    struct upload_state *upload = &runner->upload;
    const json_t *item = current_item(upload);
    close_fd(&upload->fd);
    upload->offset = 0;
    if (!item)
        end(runner, json_incref(upload->command->taken));
    else if ((upload->fd = open(protocol_text(item, "path"), O_RDONLY | O_CLOEXEC | O_NOFOLLOW)) <
             0)
        fail_to_read(runner, errno);
    else
        post_summary(upload, "begin");
}

static void send_more(struct runner_state *runner)
{
    struct upload_state *upload = &runner->upload;
    int64_t rest = json_get_integer(current_item(upload), "size") - upload->offset;
    if (rest <= 0) {
        post_summary(upload, "finish");
        return;
    }
    autobuffer struct buffer chunk = {0};
    size_t length = (size_t)MIN(rest, PROTOCOL_CHUNK);
    char *room = buffer_reserve(&chunk, length);
    ssize_t got = room ? pread(upload->fd, room, length, upload->offset) : -1;
    if (got != (ssize_t)length) {
        fail_to_read(runner, got < 0 ? errno : EIO);
        return;
    }
    chunk.length = length;
    post_step(upload, "append", &chunk);
    upload->offset += got;
}

static void fail_to_upload(struct runner_state *runner, int status, const json_t *error)
{
    json_t *reply = protocol_failure(
        status == 413 ? "limit_exceeded" : "unavailable", "cannot upload artifact %s: %s",
        protocol_text(current_item(&runner->upload), "id"), protocol_text(error, "message"));
    json_t *details = json_object_get(error, "details");
    if (json_is_object(details))
        json_object_set(json_object_get(reply, "error"), "details", details);
    return_artifacts(runner->upload.command);
    end(runner, reply);
}

static void on_step_done(void *context, int status, json_t *body)
{
    struct runner_state *runner = context;
    struct upload_state *upload = &runner->upload;
    const json_t *error = json_object_get(body, "error");
    json_t *url = json_object_get(body, "url");
    if (status == 403) {
        end(runner, NULL);
    } else if (status != 200) {
        fail_to_upload(runner, status, error);
    } else if (url) {
        json_object_del(current_item(upload), "path");
        json_object_set(current_item(upload), "url", url);
        upload->item++;
        begin_item(runner);
    } else {
        send_more(runner);
    }
}

void upload_next(struct runner_state *runner)
{
    struct runner_command *command = runner->commands;
    while (command && !command->taken)
        command = command->next;
    if (!command || runner->upload.command)
        return;
    runner->upload = (struct upload_state){command, {NULL, runner, runner, on_step_done}, 0, -1, 0};
    begin_item(runner);
}
