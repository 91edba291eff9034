#include "sidecar/lifetime.h"

#include <poll.h>
#include <signal.h>

#include "base/clock.h"
#include "http/loop.h"
#include "sidecar/box/task.h"
#include "sidecar/daemon_events.h"
#include "sidecar/draft/tasks.h"
#include "sidecar/run/job.h"
#include "sidecar/server.h"
#include "sidecar/worker.h"

enum {
    IDLE_MS = 60 * 1000,
    STOP_GRACE_MS = 5000,
    STOP_CHECK_MS = 2,
};

struct lifetime lifetime;

static struct event *timer, *signals[2];
static uint64_t idle_ms; /* 0 for never */
static int64_t stop_deadline;

void lifetime_touch(void)
{
    if (idle_ms && !lifetime.stopping)
        loop_arm(timer, (int64_t)idle_ms);
}

static bool any_job(void)
{
    for (struct session *each = session_next(NULL); each; each = session_next(each))
        if (each->jobs)
            return true;
    return false;
}

static bool is_busy(void)
{
    if (server_is_busy() || workers_busy() || any_job() || box_tasks_busy())
        return true;
    struct daemon_status status;
    if (daemon_status(sidecar.daemon, &status, NULL) < 0)
        return true;
    bool busy = status.memory_in_use;
    for (size_t i = 0; i < status.connection_count; i++)
        busy |= status.connections[i].view != DAEMON_VIEW_SANDBOX;
    free(status.connections);
    return busy;
}

static void begin_stop(const char *why)
{
    if (lifetime.stopping)
        return;
    lifetime.stopping = true;
    server_stop_accepting();
    for (struct session *each = session_next(NULL); each; each = session_next(each))
        jobs_stop(each, NULL, why);
    stop_deadline = clock_monotonic_ms() + STOP_GRACE_MS;
    loop_arm(timer, 0);
}

static void leave_loop(void *context UNUSED)
{
    event_base_loopbreak(sidecar.loop);
}

static void on_timer(evutil_socket_t fd UNUSED, short what UNUSED, void *context UNUSED)
{
    if (!lifetime.stopping && is_busy())
        lifetime_touch();
    else if (!lifetime.stopping)
        begin_stop("the workspace is idle");
    else if (draft_task_is_running() ||
             ((any_job() || workers_busy()) && clock_monotonic_ms() < stop_deadline))
        loop_arm(timer, STOP_CHECK_MS);
    else if (lifetime.lost_daemon || daemon_events_flush(leave_loop, NULL) < 0)
        leave_loop(NULL);
}

static void on_signal(evutil_socket_t number UNUSED, short what UNUSED, void *context UNUSED)
{
    begin_stop("the workspace is stopping");
}

void lifetime_lose_daemon(void)
{
    lifetime.lost_daemon = true;
    begin_stop("the workspace's daemon died");
}

bool lifetime_is_ending(void)
{
    struct pollfd daemon = {.fd = daemon_client_fd(sidecar.daemon), .events = POLLIN};
    return lifetime.stopping || poll(&daemon, 1, 0) > 0;
}

int lifetime_start(bool may_idle, struct error *err)
{
    const char *chosen = getenv("SBXFS_IDLE_TIMEOUT");
    idle_ms = IDLE_MS;
    if (chosen && *chosen && text_parse_duration(chosen, &idle_ms) < 0)
        return error_set(err, EINVAL, "SBXFS_IDLE_TIMEOUT is \"%s\", not a time such as 90s or 5m",
                         chosen);
    if (!may_idle)
        idle_ms = 0;
    if (!(timer = evtimer_new(sidecar.loop, on_timer, NULL)))
        return out_of_memory(err);
    for (size_t i = 0; i < ARRAY_SIZE(signals); i++)
        if (!(signals[i] = evsignal_new(sidecar.loop, i ? SIGINT : SIGTERM, on_signal, NULL)) ||
            evsignal_add(signals[i], NULL) < 0)
            return out_of_memory(err);
    lifetime_touch();
    return 0;
}
