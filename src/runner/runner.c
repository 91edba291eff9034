#include "runner/runner.h"

#include "base/clock.h"
#include "http/loop.h"
#include "runner/relay.h"
#include "runner/task.h"

/* Until the hub has named its own timers. */
enum {
    FIRST_POLL_MS = 15000,
    FIRST_PATIENCE_MS = 10000,
};

static void on_message(void *context, json_t *message, const char *line, size_t length)
{
    (void)line, (void)length;
    struct relay *relay = context;
    const char *id = protocol_text(message, "id");
    struct task *task = task_find(relay, id);
    if (text_starts_with(id, OWN_ID))
        report_take(relay, message);
    else if (task && task->in_sidecar && json_object_get(message, "ok"))
        task_answered(task, message);
}

static void on_ended(void *context)
{
    struct relay *relay = context;
    pipe_close(&relay->pipe);
    /* A pause, so that a workspace that is being stopped is gone before it is started again. */
    relay->backoff_ms = relay->poll_ms < 1000 ? relay->poll_ms : 1000;
    relay_reset(relay, "the connection to the workspace was lost");
}

static int connect_workspace(struct relay *relay, struct error *err)
{
    const struct pipe_handler handler = {relay, on_message, on_ended};
    if (!relay->pipe &&
        !(relay->pipe = pipe_open(relay->base, relay->workspace, true, &handler, err)))
        return -EIO;
    report_request(relay);
    return 0;
}

static void on_retry(int fd, short what, void *context)
{
    (void)fd, (void)what;
    struct relay *relay = context;
    struct error err;
    if (relay->connected)
        relay_reset(relay, "a message to the hub could not be sent");
    else if (relay->pipe && relay->report)
        relay_greet(relay);
    else if (connect_workspace(relay, &err) < 0)
        relay_reset(relay, "%s", err.message);
}

static void on_review(int fd, short what, void *context)
{
    (void)fd, (void)what;
    struct relay *relay = context;
    if (relay->connected)
        report_request(relay);
}

static int serve(struct relay *relay, struct loop *loop, struct error *err)
{
    const struct runner_config *config = relay->config;
    if (config->ca && access(config->ca, R_OK) < 0)
        return error_system(err, errno, "cannot read the CA certificate %s", config->ca);
    if (loop_open(loop, err) < 0)
        return -EIO;
    relay->base = loop->base;
    if (!(relay->retry = evtimer_new(relay->base, on_retry, relay)) ||
        !(relay->review = evtimer_new(relay->base, on_review, relay)))
        return error_system(err, errno, "cannot make an event loop");
    relay->http = http_client_new(
        relay->base, &(struct http_target){config->url, config->token, config->ca}, err);
    if (!relay->http || token_random(relay->instance, RANDOM_NAME_LENGTH, err) < 0 ||
        connect_workspace(relay, err) < 0)
        return -EIO;
    srandom((unsigned)clock_read_ns(CLOCK_REALTIME));
    err->number = 0;
    int result = loop_run(loop, err) < 0 || err->number ? -EIO : 0;
    relay_leave(relay);
    return result;
}

int runner_serve(const struct runner_config *config, const struct workspace *workspace,
                 struct error *err)
{
    struct relay relay = {.config = config,
                          .workspace = workspace,
                          .poll_ms = FIRST_POLL_MS,
                          .patience_ms = FIRST_PATIENCE_MS,
                          .poll = {.relay = &relay, .context = &relay},
                          .fatal = err,
                          .upload.fd = -1};
    autoloop struct loop loop = {0};
    int result = serve(&relay, &loop, err);
    pipe_close(&relay.pipe);
    http_client_free(relay.http);
    json_decref(relay.status);
    json_decref(relay.report);
    loop_drop(&relay.retry);
    loop_drop(&relay.review);
    return result;
}
