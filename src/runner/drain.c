#include "runner/drain.h"

#include "base/clock.h"
#include "http/loop.h"
#include "runner/commands.h"

enum {
    CHECK_MS = 100
};

static bool owes_the_hub(const struct runner_state *runner)
{
    /* After twice the timeout, the hub has taken the runner for gone and failed its commands. */
    bool awaits_redelivery =
        runner->dropped_ms && clock_monotonic_ms() - runner->dropped_ms < 2 * runner->timeout_ms;
    return runner->commands || channels_have_events(runner) || awaits_redelivery;
}

void drain_take_status(struct runner_state *runner, const json_t *reply)
{
    runner->drain.asking = false;
    if (!owes_the_hub(runner) && json_get_integer(json_object_get(reply, "result"), "jobs") == 0)
        event_base_loopbreak(runner->base);
}

static void on_check(int fd UNUSED, short what UNUSED, void *context)
{
    struct runner_state *runner = context;
    commands_send_results(runner);
    if (clock_monotonic_ms() >= runner->drain.deadline_ms) {
        report("the time to drain is over, and work is still under way");
        event_base_loopbreak(runner->base);
    } else if (!runner->sidecar && !owes_the_hub(runner)) {
        event_base_loopbreak(runner->base);
    } else if (runner->sidecar && !owes_the_hub(runner) && !runner->drain.asking) {
        /* A background command has had its reply, so only the sidecar knows that it runs. */
        runner->drain.asking = true;
        sidecar_socket_send(runner->sidecar,
                            json_pack("{s:s,s:s}", "id", DRAIN_ID, "op", "status"));
    }
    loop_arm(runner->drain.timer, CHECK_MS);
}

int drain_begin(struct runner_state *runner, struct error *err)
{
    if (!(runner->drain.timer = evtimer_new(runner->base, on_check, runner)) ||
        (runner->report && json_object_set_new(runner->report, "draining", json_true()) < 0))
        return error_system(err, ENOMEM, "cannot drain");
    report("runner %s is draining, for at most %g s", runner->config->id,
           (double)runner->config->drain_ms / 1000);
    runner->drain.deadline_ms = clock_monotonic_ms() + (int64_t)runner->config->drain_ms;
    runner->report_unsent = true;
    loop_arm(runner->drain.timer, 0);
    return 0;
}
