#include "runner/runner.h"

#include <string.h>

#include "base/clock.h"
#include "http/loop.h"
#include "ipc/keeper_client.h"
#include "runner/commands.h"
#include "runner/drain.h"
#include "runner/identity.h"
#include "runner/probe.h"

/* Until the hub has named its own timers. */
enum {
    FIRST_POLL_MS = 15000,
    FIRST_TIMEOUT_MS = 10000,
};

static void log_failed_return(const json_t *reply)
{
    if (!json_get_bool(reply, "ok"))
        report("cannot offer the artifacts of a failed upload again: %s",
               protocol_text(json_object_get(reply, "error"), "message"));
}

static void on_message(void *context, json_t *message, const char *line UNUSED,
                       size_t length UNUSED)
{
    struct runner_state *runner = context;
    const char *id = protocol_text(message, "id");
    struct runner_command *command = commands_find(runner, id);
    if (strcmp(id, DRAIN_ID) == 0)
        drain_take_status(runner, message);
    else if (strcmp(id, RETURN_ID) == 0)
        log_failed_return(message);
    else if (text_starts_with(id, OWN_ID))
        report_take(runner, message);
    else if (command && command->in_sidecar && json_object_get(message, "ok"))
        commands_take_reply(command, message);
}

static void on_ended(void *context)
{
    struct runner_state *runner = context;
    sidecar_socket_close(&runner->sidecar);
    runner->drain.asking = false;
    /* A pause, so that a workspace that is being stopped is gone before it is started again. */
    runner->backoff_ms = runner->poll_ms < 1000 ? runner->poll_ms : 1000;
    runner_reset(runner, "the connection to the workspace was lost");
}

static int connect_workspace(struct runner_state *runner, struct error *err)
{
    const struct sidecar_socket_handler handler = {runner, on_message, on_ended};
    if (!runner->sidecar && runner->config->drain_ms)
        runner->sidecar =
            sidecar_socket_open(runner->base, runner->workspace, false, &handler, err);
    if (!runner->sidecar) {
        runner->sidecar = sidecar_socket_open(runner->base, runner->workspace, true, &handler, err);
        if (!runner->sidecar)
            return -EIO;
        runner->started_workspace = runner->config->drain_ms != 0;
        runner->keeper_pid = 0;
    }
    report_request(runner);
    return 0;
}

static void on_retry(int fd UNUSED, short what UNUSED, void *context)
{
    struct runner_state *runner = context;
    struct error err;
    if (runner->connected)
        runner_reset(runner, "a message to the hub could not be sent");
    else if (runner->sidecar && runner->report)
        runner_greet(runner);
    else if (connect_workspace(runner, &err) < 0)
        runner_reset(runner, "%s", err.message);
}

static void on_report_timer(int fd UNUSED, short what UNUSED, void *context)
{
    struct runner_state *runner = context;
    if (runner->connected)
        report_request(runner);
}

static int find_token(struct runner_state *runner, struct error *err)
{
    const struct runner_config *config = runner->config;
    if (config->token) {
        snprintf(runner->token, sizeof runner->token, "%s", config->token);
        return 0;
    }
    int result = identity_load(config->id, runner->token, err);
    runner->must_join = result > 0;
    return result;
}

/* A signal breaks the loop, so a second one ends the draining. */
static int run(struct runner_state *runner, struct loop *loop, struct error *err)
{
    err->number = 0;
    if (loop_run(loop, err) < 0 || err->number)
        return -EIO;
    if (!runner->config->drain_ms)
        return 0;
    return drain_begin(runner, err) < 0 || loop_run(loop, err) < 0 || err->number ? -EIO : 0;
}

/* In a container, the runner's exit would kill the workspace in the middle of whatever it does. */
static int stop_workspace(const struct runner_state *runner, int result, struct error *err)
{
    struct error cause;
    if (!runner->started_workspace || keeper_stop(runner->workspace, &cause) == 0)
        return result;
    if (result < 0)
        report("%s", err->message);
    *err = cause;
    return -EIO;
}

static int serve(struct runner_state *runner, struct loop *loop, struct error *err)
{
    const struct runner_config *config = runner->config;
    if (config->ca && access(config->ca, R_OK) < 0)
        return error_system(err, errno, "cannot read the CA certificate %s", config->ca);
    if (find_token(runner, err) < 0 || loop_open(loop, err) < 0)
        return -EIO;
    runner->base = loop->base;
    if (!(runner->retry = evtimer_new(runner->base, on_retry, runner)) ||
        !(runner->report_timer = evtimer_new(runner->base, on_report_timer, runner)))
        return error_system(err, errno, "cannot make an event loop");
    if (probe_open(runner, err) < 0)
        return -EIO;
    runner->http = http_client_new(
        runner->base, &(struct http_target){config->url, runner->token, config->ca}, err);
    if (!runner->http || token_random(runner->instance, RANDOM_NAME_LENGTH, err) < 0 ||
        connect_workspace(runner, err) < 0)
        return -EIO;
    srandom((unsigned)clock_read_ns(CLOCK_REALTIME));
    int result = run(runner, loop, err);
    probe_close(runner);
    if (runner->drain.timer)
        event_del(runner->drain.timer);
    runner_leave(runner);
    return stop_workspace(runner, result, err);
}

int runner_serve(const struct runner_config *config, const struct workspace *workspace,
                 struct error *err)
{
    struct runner_state runner = {.config = config,
                                  .workspace = workspace,
                                  .poll_ms = FIRST_POLL_MS,
                                  .timeout_ms = FIRST_TIMEOUT_MS,
                                  .poll = {.runner = &runner, .context = &runner},
                                  .fatal = err,
                                  .upload.fd = -1};
    autoloop struct loop loop = {0};
    int result = serve(&runner, &loop, err);
    sidecar_socket_close(&runner.sidecar);
    http_client_free(runner.http);
    json_decref(runner.status);
    json_decref(runner.report);
    probe_close(&runner);
    loop_drop(&runner.drain.timer);
    loop_drop(&runner.retry);
    loop_drop(&runner.report_timer);
    return result;
}
