#include "sandbox/supervisor/ending.h"

#include <string.h>

#include "sandbox/supervisor/streams.h"

bool ending_decide(struct command_ending *ending, enum launch_outcome outcome, int exit_code,
                   const char *message)
{
    if (ending->decided)
        return false;
    ending->decided = true;
    struct launch_event *event = &ending->event;
    *event = (struct launch_event){
        .type = LAUNCH_ENDED, .outcome = outcome, .exit_code = exit_code, .git = event->git};
    if (outcome == LAUNCH_SIGNALED || outcome == LAUNCH_KILLED)
        event->signal = exit_code - EXIT_SIGNAL_BASE;
    snprintf(event->message, sizeof event->message, "%s", message);
    return true;
}

static void append_message(struct launch_event *event, const char *text)
{
    size_t used = strlen(event->message);
    snprintf(event->message + used, sizeof event->message - used, "%s%.1000s", used ? "; " : "",
             text);
}

void ending_note_limits(struct command_ending *ending, const struct cgroup *cgroup)
{
    if (!cgroup || ending->reporting)
        return;
    if (cgroup_was_hit(cgroup, CGROUP_MEMORY))
        append_message(&ending->event, "a process was killed at the profile's `memory` limit");
    if (cgroup_was_hit(cgroup, CGROUP_PIDS))
        append_message(&ending->event,
                       "a new process was refused at the profile's `processes` limit");
}

static void deliver(const struct command_ending *ending, int caller)
{
    struct launch_event event = ending->event;
    struct error err;
    if (streams_flush(&err) < 0) {
        append_message(&event, err.message);
        event.exit_code = event.exit_code ?: EXIT_LAUNCH_FAILED;
    }
    if (launch_command_failed(&event))
        event.symptoms = ending->symptoms | streams_symptoms();
    if (caller >= 0)
        send(caller, &event, sizeof event, MSG_NOSIGNAL);
    close_fd(&caller);
}

void ending_report(struct command_ending *ending, int caller)
{
    if (ending->reporting)
        pthread_join(ending->reporter, NULL);
    deliver(ending, caller);
}

static void *deliver_on_thread(void *context)
{
    const struct command_ending *ending = context;
    deliver(ending, ending->caller);
    return NULL;
}

void ending_report_early(struct command_ending *ending, int caller)
{
    ending->event.children_remain = true;
    ending->caller = caller;
    ending->reporting = pthread_create(&ending->reporter, NULL, deliver_on_thread, ending) == 0;
    if (!ending->reporting)
        deliver(ending, caller);
}
