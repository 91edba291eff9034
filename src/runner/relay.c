#include "runner/relay.h"

#include <stdarg.h>
#include <string.h>
#include <sys/param.h>

#include "http/loop.h"
#include "runner/lane.h"
#include "runner/task.h"

enum {
    FIRST_BACKOFF_MS = 20,
    LAST_BACKOFF_MS = 5000,
    FAREWELL_MS = 1000,
};

static void drop_epoch(struct relay *relay)
{
    relay->connected = false;
    transfer_cancel(&relay->poll.transfer);
    tasks_reset(relay);
    lanes_keep(relay, NULL);
}

void relay_reset(struct relay *relay, const char *format, ...)
{
    char message[sizeof relay->complaint.message / 2];
    va_list list;
    va_start(list, format);
    vsnprintf(message, sizeof message, format, list);
    va_end(list);
    /* While the trouble lasts, once for each cause. Causes differ in their numbers of ms. */
    size_t stem = strcspn(message, "0123456789");
    if (!relay->complaint.message[0] || strncmp(message, relay->complaint.message, stem) != 0)
        report("%s; trying again", message);
    error_set(&relay->complaint, EIO, "%s", message);
    drop_epoch(relay);
    /* Runners that lost their hub together must not all come back together. */
    uint32_t chance = (uint32_t)random();
    loop_arm(relay->retry, relay->backoff_ms / 2 + chance % (relay->backoff_ms / 2 + 1));
    relay->backoff_ms =
        MIN(MAX(relay->backoff_ms * 2, FIRST_BACKOFF_MS), MIN(relay->poll_ms, LAST_BACKOFF_MS));
}

static void give_up(struct relay *relay, const char *why, const char *advice)
{
    error_set(relay->fatal, EACCES, "the hub refuses runner %s: %.200s; %s", relay->config->id, why,
              advice);
    drop_epoch(relay);
    event_base_loopbreak(relay->base);
}

static void take_fence(struct relay *relay, const json_t *error)
{
    bool replaced = strcmp(protocol_text(error, "code"), "instance_replaced") == 0;
    const json_t *epoch = json_object_get(json_object_get(error, "details"), "epoch");
    if (replaced && relay->established) {
        give_up(relay, protocol_text(error, "message"), "enrol each machine under its own name");
        return;
    }
    if (json_is_integer(epoch))
        relay->epoch = json_integer_value(epoch);
    if (relay->connected || relay->backoff_ms) {
        relay_reset(relay, "the hub has ended this epoch");
    } else {
        /* That is how a new process learns which epoch to succeed. */
        relay->backoff_ms = FIRST_BACKOFF_MS;
        relay_greet(relay);
    }
}

static bool concerns_the_message(const struct post *post, int status, const char *code)
{
    return post != &post->relay->poll && post != &post->relay->admission && *code &&
           (status == 400 || status == 403 || status == 409 || status == 410 || status == 413 ||
            status == 507);
}

static void on_answer(void *context, const struct http_answer *answer)
{
    struct post *post = context;
    struct relay *relay = post->relay;
    autojson json_t *body = protocol_parse(answer->body, answer->length);
    const json_t *error = json_object_get(body, "error");
    const char *code = protocol_text(error, "code"), *message = protocol_text(error, "message");
    if (!answer->status)
        relay_reset(relay, "cannot reach the hub: %s", answer->failure);
    else if (!strcmp(code, "token_invalid") || !strcmp(code, "runner_disabled"))
        give_up(relay, message, "enrol it again with sbxfs hub enrol");
    else if (!strcmp(code, "epoch_stale") || !strcmp(code, "instance_replaced"))
        take_fence(relay, error);
    else if ((answer->status == 200 && body) || concerns_the_message(post, answer->status, code))
        post->answered(post->context, answer->status, body);
    else if (answer->status / 100 == 3)
        relay_reset(relay, "the hub's URL redirects, and redirects are never followed");
    else
        relay_reset(relay, "%.200s (HTTP status %d)",
                    *message ? message : "the answer is not a hub's", answer->status);
}

void relay_post(struct post *post, const char *route, struct buffer *body, bool binary)
{
    struct relay *relay = post->relay;
    char path[512], version[32], instance[64], epoch[48];
    snprintf(path, sizeof path, PROTOCOL_RUNNER_PATH "%s/%s", relay->config->id, route);
    snprintf(version, sizeof version, "X-Runner-Protocol: %d", PROTOCOL_VERSION);
    snprintf(instance, sizeof instance, "X-Runner-Instance: %s", relay->instance);
    snprintf(epoch, sizeof epoch, "X-Runner-Epoch: %lld", (long long)relay->epoch);
    const struct http_request request = {.path = path,
                                         .headers =
                                             (const char *[]){version, instance, epoch, NULL},
                                         .body = body,
                                         .binary = binary,
                                         .patience_ms = relay->patience_ms,
                                         .context = post,
                                         .done = on_answer};
    if (transfer_start(relay->http, &request, &post->transfer) < 0)
        loop_arm(relay->retry, FIRST_BACKOFF_MS);
}

void relay_post_json(struct post *post, const char *route, json_t *message)
{
    autobuffer struct buffer text = {0};
    json_large_dump(&text, message);
    json_decref(message);
    relay_post(post, route, &text, false);
}

static void on_polled(void *context, int status, json_t *body)
{
    (void)status;
    struct relay *relay = context;
    if (protocol_number(body, "epoch") != relay->epoch) {
        relay_reset(relay, "the hub answered a poll of another epoch");
        return;
    }
    relay->backoff_ms = 0;
    lanes_keep(relay, json_object_get(body, "channels"));
    tasks_take(relay, json_object_get(body, "commands"));
    relay_post_json(&relay->poll, "poll",
                    json_pack("{s:I}", "version", (json_int_t)protocol_number(body, "version")));
}

static void on_greeted(void *context, int status, json_t *body)
{
    (void)status;
    struct relay *relay = context;
    int64_t poll_ms = protocol_number(body, "poll_ms");
    int64_t offline_ms = protocol_number(body, "offline_ms");
    if (protocol_number(body, "epoch") != relay->epoch + 1 || poll_ms <= 0 ||
        offline_ms <= poll_ms || offline_ms > INT32_MAX) {
        relay_reset(relay, "the answer to the greeting is not a hub's");
        return;
    }
    relay->epoch++;
    relay->connected = relay->established = true;
    relay->poll_ms = poll_ms;
    /* Soon enough to be back before the hub takes the runner for gone. */
    relay->patience_ms = (poll_ms + offline_ms) / 2;
    relay->complaint.message[0] = '\0';
    report("runner %s is connected to %s", relay->config->id, relay->config->url);
    loop_arm(relay->review, poll_ms);
    relay->poll.answered = on_polled;
    /* No list of channels has this version, so the answer comes at once and proves the link. */
    relay_post_json(&relay->poll, "poll", json_pack("{s:i}", "version", -1));
}

void relay_greet(struct relay *relay)
{
    drop_epoch(relay);
    relay->report_owed = false;
    relay->poll.answered = on_greeted;
    relay_post_json(&relay->poll, "poll", json_pack("{s:O}", "hello", relay->report));
}

static void on_farewell(void *context, int status, json_t *body)
{
    (void)context, (void)status, (void)body;
}

void relay_leave(struct relay *relay)
{
    bool connected = relay->connected;
    pipe_close(&relay->pipe);
    drop_epoch(relay);
    event_del(relay->review);
    event_del(relay->retry);
    if (!connected)
        return;
    relay->patience_ms = FAREWELL_MS;
    relay->poll.answered = on_farewell;
    relay_post_json(&relay->poll, "poll", json_pack("{s:b}", "goodbye", true));
    while (relay->poll.transfer && event_base_loop(relay->base, EVLOOP_ONCE) == 0)
        continue;
}
