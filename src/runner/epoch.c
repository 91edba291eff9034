#include "runner/epoch.h"

#include <string.h>
#include <sys/param.h>

#include "http/loop.h"
#include "runner/commands.h"

enum {
    FIRST_BACKOFF_MS = 20,
    LAST_BACKOFF_MS = 5000,
    GOODBYE_MS = 1000,
};

static void drop_epoch(struct runner_state *runner)
{
    runner->connected = false;
    http_transfer_cancel(&runner->poll.transfer);
    commands_reset(runner);
    channels_keep(runner, NULL);
}

void runner_reset(struct runner_state *runner, const char *format, ...)
{
    char message[sizeof runner->last_logged.message / 2];
    text_print_rest(message, format);
    /* Each cause is logged once. Text from the first digit on is ignored, since times vary. */
    size_t stem = strcspn(message, "0123456789");
    if (!runner->last_logged.message[0] || strncmp(message, runner->last_logged.message, stem) != 0)
        report("%s; trying again", message);
    error_set(&runner->last_logged, EIO, "%s", message);
    drop_epoch(runner);
    /* Runners that lost their hub together must not all come back together. */
    uint32_t chance = (uint32_t)random();
    loop_arm(runner->retry, runner->backoff_ms / 2 + chance % (runner->backoff_ms / 2 + 1));
    runner->backoff_ms =
        MIN(MAX(runner->backoff_ms * 2, FIRST_BACKOFF_MS), MIN(runner->poll_ms, LAST_BACKOFF_MS));
}

static void give_up(struct runner_state *runner, const char *why, const char *advice)
{
    error_set(runner->fatal, EACCES, "the hub refuses runner %s: %.200s; %s", runner->config->id,
              why, advice);
    drop_epoch(runner);
    event_base_loopbreak(runner->base);
}

static void on_old_epoch(struct runner_state *runner, const json_t *error)
{
    bool replaced = strcmp(protocol_text(error, "code"), "instance_replaced") == 0;
    const json_t *epoch = json_object_get(json_object_get(error, "details"), "epoch");
    if (replaced && runner->established) {
        /* Its successor may be using the same workspace. */
        runner->started_workspace = false;
        give_up(runner, protocol_text(error, "message"), "enrol each machine under its own name");
        return;
    }
    /* Only a goodbye is sent without a workspace, and a greeting would take it back. */
    if (!runner->sidecar)
        return;
    if (json_is_integer(epoch))
        runner->epoch = json_integer_value(epoch);
    if (runner->connected || runner->backoff_ms) {
        runner_reset(runner, "the hub has ended this epoch");
    } else {
        /* A new process learns the current epoch from this refusal, so it greets again. */
        runner->backoff_ms = FIRST_BACKOFF_MS;
        runner_greet(runner);
    }
}

/* The hub has lost its store, or its owner has removed the runner. */
static void on_unknown_token(struct runner_state *runner, const char *message)
{
    if (!runner->config->join_token_file) {
        give_up(runner, message, "enrol it again with sbxfs hub enrol");
        return;
    }
    runner->must_join = true;
    runner_reset(runner, "the hub does not know this runner, which must join it");
}

static bool is_joining(const struct runner_post *post)
{
    return post->runner->must_join && post == &post->runner->poll;
}

static void on_join_refused(struct runner_state *runner, const char *code, const char *message)
{
    autofree char *remedy = text_format(
        "if that runner was this one and has lost its state directory, run sbxfs hub remove %s on "
        "the hub; otherwise give this one another id",
        runner->config->id);
    if (strcmp(code, "token_invalid") == 0)
        give_up(runner, "the join token is wrong, or the hub takes none",
                "compare join-token-file with the hub's --join-token-file");
    else if (strcmp(code, "name_taken") == 0 && remedy)
        give_up(runner, message, remedy);
    else
        give_up(runner, message, "it cannot join");
}

static bool concerns_the_message(const struct runner_post *post, int status, const char *code)
{
    return post != &post->runner->poll && post != &post->runner->admission && *code &&
           (status == 400 || status == 403 || status == 409 || status == 410 || status == 413 ||
            status == 507);
}

static void on_answer(void *context, const struct http_answer *answer)
{
    struct runner_post *post = context;
    struct runner_state *runner = post->runner;
    autojson json_t *body = protocol_parse(answer->body, answer->length);
    const json_t *error = json_object_get(body, "error");
    const char *code = protocol_text(error, "code"), *message = protocol_text(error, "message");
    if (!answer->status)
        runner_reset(runner, "cannot reach the hub: %s", answer->failure);
    else if (!strcmp(code, "runner_disabled"))
        give_up(runner, message,
                runner->config->token ? "enrol it again with sbxfs hub enrol"
                                      : "sbxfs hub remove lets it join again");
    else if (is_joining(post) && *code && (answer->status == 403 || answer->status == 409))
        on_join_refused(runner, code, message);
    else if (!strcmp(code, "token_invalid"))
        on_unknown_token(runner, message);
    else if (!strcmp(code, "epoch_stale") || !strcmp(code, "instance_replaced"))
        on_old_epoch(runner, error);
    else if ((answer->status == 200 && body) || concerns_the_message(post, answer->status, code))
        post->answered(post->context, answer->status, body);
    else if (answer->status / 100 == 3)
        runner_reset(runner, "the hub's URL redirects, and redirects are never followed");
    else
        runner_reset(runner, "%.200s (HTTP status %d)",
                     *message ? message : "the answer is not a hub's", answer->status);
}

/* A NULL `token` is the runner's own. */
static void post_with(struct runner_post *post, const char *route, struct buffer *body, bool binary,
                      const char *token)
{
    struct runner_state *runner = post->runner;
    char path[512], version[32], instance[64], epoch[48];
    snprintf(path, sizeof path, PROTOCOL_RUNNER_PATH "%s/%s", runner->config->id, route);
    snprintf(version, sizeof version, "X-Runner-Protocol: %d", PROTOCOL_VERSION);
    snprintf(instance, sizeof instance, "X-Runner-Instance: %s", runner->instance);
    snprintf(epoch, sizeof epoch, "X-Runner-Epoch: %lld", (long long)runner->epoch);
    const struct http_request request = {.path = path,
                                         .headers =
                                             (const char *[]){version, instance, epoch, NULL},
                                         .body = body,
                                         .binary = binary,
                                         .token = token,
                                         .timeout_ms = runner->timeout_ms,
                                         .context = post,
                                         .done = on_answer};
    if (http_transfer_start(runner->http, &request, &post->transfer) < 0)
        loop_arm(runner->retry, FIRST_BACKOFF_MS);
}

void runner_post(struct runner_post *post, const char *route, struct buffer *body, bool binary)
{
    post_with(post, route, body, binary, NULL);
}

void runner_post_json(struct runner_post *post, const char *route, json_t *message)
{
    autobuffer struct buffer text = {0};
    json_large_dump(&text, message);
    json_decref(message);
    runner_post(post, route, &text, false);
}

static void on_polled(void *context, int status UNUSED, json_t *body)
{
    struct runner_state *runner = context;
    if (json_get_integer(body, "epoch") != runner->epoch) {
        runner_reset(runner, "the hub answered a poll of another epoch");
        return;
    }
    runner->backoff_ms = runner->dropped_ms = 0;
    channels_keep(runner, json_object_get(body, "channels"));
    commands_take(runner, json_object_get(body, "commands"));
    runner_post_json(&runner->poll, "poll",
                     json_pack("{s:I}", "version", (json_int_t)json_get_integer(body, "version")));
}

static void on_greeted(void *context, int status UNUSED, json_t *body)
{
    struct runner_state *runner = context;
    int64_t poll_ms = json_get_integer(body, "poll_ms");
    int64_t offline_ms = json_get_integer(body, "offline_ms");
    if (json_get_integer(body, "epoch") != runner->epoch + 1 || poll_ms <= 0 ||
        offline_ms <= poll_ms || offline_ms > INT32_MAX) {
        runner_reset(runner, "the answer to the greeting is not a hub's");
        return;
    }
    runner->epoch++;
    runner->connected = runner->established = true;
    runner->poll_ms = poll_ms;
    /* Soon enough to be back before the hub takes the runner for gone. */
    runner->timeout_ms = (poll_ms + offline_ms) / 2;
    runner->last_logged.message[0] = '\0';
    report("runner %s is connected to %s", runner->config->id, runner->config->url);
    loop_arm(runner->report_timer, poll_ms);
    runner->poll.answered = on_polled;
    /* No list of channels has this version, so the hub answers at once. */
    runner_post_json(&runner->poll, "poll", json_pack("{s:i}", "version", -1));
}

static void on_joined(void *context, int status UNUSED, json_t *body UNUSED)
{
    struct runner_state *runner = context;
    runner->must_join = false;
    report("runner %s has joined %s", runner->config->id, runner->config->url);
    runner_greet(runner);
}

/* The file is read each time, since a mounted secret can change while the runner runs. */
static void join(struct runner_state *runner)
{
    struct error err;
    autofree char *join_token = token_read_file(runner->config->join_token_file, &err);
    if (!join_token) {
        *runner->fatal = err;
        event_base_loopbreak(runner->base);
        return;
    }
    autobuffer struct buffer text = {0};
    buffer_printf(&text, "{\"token_sha256\":\"%s\"}", token_digest(runner->token).hex);
    runner->poll.answered = on_joined;
    post_with(&runner->poll, "join", &text, false, join_token);
}

void runner_greet(struct runner_state *runner)
{
    drop_epoch(runner);
    if (runner->must_join) {
        join(runner);
        return;
    }
    runner->report_unsent = false;
    runner->poll.answered = on_greeted;
    runner_post_json(&runner->poll, "poll", json_pack("{s:O}", "hello", runner->report));
}

static void on_goodbye(void *context UNUSED, int status UNUSED, json_t *body UNUSED)
{
}

void runner_leave(struct runner_state *runner)
{
    bool connected = runner->connected;
    sidecar_socket_close(&runner->sidecar);
    drop_epoch(runner);
    event_del(runner->report_timer);
    event_del(runner->retry);
    if (!connected)
        return;
    runner->timeout_ms = GOODBYE_MS;
    runner->poll.answered = on_goodbye;
    runner_post_json(&runner->poll, "poll", json_pack("{s:b}", "goodbye", true));
    while (runner->poll.transfer && event_base_loop(runner->base, EVLOOP_ONCE) == 0)
        continue;
}
