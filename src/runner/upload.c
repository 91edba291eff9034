/* Sends the artifacts of a take to the hub, one chunk at a time, and puts URLs in place of paths.
 */
#include <fcntl.h>
#include <string.h>
#include <sys/param.h>

#include "runner/task.h"

static json_t *current_item(const struct upload_state *upload)
{
    const json_t *result = json_object_get(upload->task->taken, "result");
    return json_array_get(json_object_get(result, "items"), upload->item);
}

void upload_cancel(struct task *task)
{
    struct upload_state *upload = &task->relay->upload;
    if (upload->task != task)
        return;
    transfer_cancel(&upload->post.transfer);
    close_fd(&upload->fd);
    upload->task = NULL;
}

/* Takes `reply`. Without one, the task is dropped: the hub has ended it or delivers it again. */
static void end(struct relay *relay, json_t *reply)
{
    struct task *task = relay->upload.task;
    upload_cancel(task);
    json_decref(steal_pointer(&task->taken));
    if (reply)
        task_conclude(task, reply);
    else
        task_free(task);
    upload_next(relay);
}

static void fail_to_read(struct relay *relay, int number)
{
    end(relay, protocol_failure(number == ENOENT ? "artifact_unknown" : "unavailable",
                                "cannot read artifact %s on the runner: %s",
                                protocol_text(current_item(&relay->upload), "id"),
                                number == ENOENT ? "its run was closed" : strerror(number)));
}

static void post_step(struct upload_state *upload, const char *step, struct buffer *body)
{
    char route[320];
    snprintf(
        route, sizeof route, "artifact?step=%s&command=%s&channel=%lld&artifact=%.64s&index=%lld",
        step, upload->task->id, (long long)upload->task->channel,
        protocol_text(current_item(upload), "id"), (long long)(upload->offset / PROTOCOL_CHUNK));
    relay_post(&upload->post, route, body, strcmp(step, "append") == 0);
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

static void begin_item(struct relay *relay)
{
    struct upload_state *upload = &relay->upload;
    const json_t *item = current_item(upload);
    close_fd(&upload->fd);
    upload->offset = 0;
    if (!item)
        end(relay, json_incref(upload->task->taken));
    else if ((upload->fd = open(protocol_text(item, "path"), O_RDONLY | O_CLOEXEC | O_NOFOLLOW)) <
             0)
        fail_to_read(relay, errno);
    else
        post_summary(upload, "begin");
}

static void send_more(struct relay *relay)
{
    struct upload_state *upload = &relay->upload;
    int64_t rest = protocol_number(current_item(upload), "size") - upload->offset;
    if (rest <= 0) {
        post_summary(upload, "finish");
        return;
    }
    autobuffer struct buffer chunk = {0};
    size_t length = (size_t)MIN(rest, PROTOCOL_CHUNK);
    char *room = buffer_reserve(&chunk, length);
    ssize_t got = room ? pread(upload->fd, room, length, upload->offset) : -1;
    if (got != (ssize_t)length) {
        fail_to_read(relay, got < 0 ? errno : EIO);
        return;
    }
    chunk.length = length;
    post_step(upload, "append", &chunk);
    upload->offset += got;
}

static void on_step_done(void *context, int status, json_t *body)
{
    struct relay *relay = context;
    struct upload_state *upload = &relay->upload;
    const json_t *error = json_object_get(body, "error");
    json_t *url = json_object_get(body, "url");
    if (status == 403) {
        end(relay, NULL);
    } else if (status != 200) {
        end(relay, protocol_failure(status == 413 ? "limit_exceeded" : "unavailable",
                                    "cannot upload artifact %s: %s",
                                    protocol_text(current_item(upload), "id"),
                                    protocol_text(error, "message")));
    } else if (url) {
        json_object_del(current_item(upload), "path");
        json_object_set(current_item(upload), "url", url);
        upload->item++;
        begin_item(relay);
    } else {
        send_more(relay);
    }
}

void upload_next(struct relay *relay)
{
    struct task *task = relay->tasks;
    while (task && !task->taken)
        task = task->next;
    if (!task || relay->upload.task)
        return;
    relay->upload = (struct upload_state){task, {NULL, relay, relay, on_step_done}, 0, -1, 0};
    begin_item(relay);
}
