#include "sidecar/session/pins.h"

#include <fcntl.h>
#include <string.h>

#include "base/file.h"
#include "base/program.h"
#include "base/spawn.h"
#include "draft/status.h"
#include "ipc/layout.h"
#include "ipc/review_program.h"
#include "sidecar/daemon_events.h"
#include "sidecar/run/job.h"
#include "sidecar/worker.h"

struct pinning {
    struct session *session;
    enum pin_mode mode;
    void (*finish)(struct pinning *pinning, const struct pin_report *last);
    struct request *request;
    pins_done_fn *done;
    void *context;
    uint64_t tag;     /* of the daemon's question */
    char *mount_path; /* from that too */

    pid_t pid;
    int pipe;
    struct event *readable;
};

static void wait_for_child(void *context)
{
    const struct pinning *pinning = context;
    if (pinning->pid > 0)
        spawn_wait(pinning->pid, 0);
}

/* The child goes on cleaning up after its last report. */
static void end(struct pinning *pinning, const struct pin_report *last)
{
    if (pinning->readable)
        event_free(pinning->readable);
    close_fd(&pinning->pipe);
    pinning->finish(pinning, last);
    session_unref(pinning->session);
    free(pinning->mount_path);
    worker_submit(wait_for_child, free, pinning);
}

static void on_readable(evutil_socket_t fd, short what UNUSED, void *context)
{
    _Static_assert(sizeof(struct pin_report) <= PIPE_BUF, "a report comes in one piece");
    struct pinning *pinning = context;
    struct pin_report message;
    if (TEMP_FAILURE_RETRY(read(fd, &message, sizeof message)) != sizeof message) {
        message = (struct pin_report){.is_last = true};
        error_fill(&message.err, EIO, "", DRAFT_REVIEW_PROGRAM " ended while it pinned the draft");
    }
    if (message.is_last)
        end(pinning, &message);
    else if (pinning->request)
        request_event(pinning->request, "progress",
                      json_pack("{sI sI}", "done", (json_int_t)message.done, "total",
                                (json_int_t)message.total));
}

static int write_session(const struct session *session)
{
    autojson json_t *item = session_identify(session);
    autofree char *text = json_dumps(item, JSON_COMPACT);
    return text ? file_in_memory(&(struct buffer){text, strlen(text)}) : -ENOMEM;
}

static int start_child(struct pinning *pinning, struct error *err)
{
    autofree char *program = program_find(DRAFT_REVIEW_PROGRAM, err);
    if (!program)
        return -ENOENT;
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_system(err, errno, "cannot start %s", program);
    pinning->pipe = ends[0];
    autoclose int output = ends[1], input = write_session(pinning->session);
    char mode[] = {(char)('0' + pinning->mode), '\0'};
    char *argv[] = {program, DRAFT_PIN_COMMAND,   sidecar.workspace.dir,
                    mode,    pinning->mount_path, NULL};
    pinning->readable =
        event_new(sidecar.loop, pinning->pipe, EV_READ | EV_PERSIST, on_readable, pinning);
    pinning->pid =
        !pinning->readable || event_add(pinning->readable, NULL) < 0
            ? -ENOMEM
            : spawn_start(&(struct spawn){argv, SPAWN_FDS(input, output, SPAWN_INHERIT)});
    return pinning->pid < 0 ? error_system(err, pinning->pid, "cannot start %s", program) : 0;
}

static void start(struct pinning settings)
{
    struct pin_report failure = {0};
    struct pinning *pinning = malloc(sizeof *pinning);
    if (!pinning) {
        out_of_memory(&failure.err);
        settings.finish(&settings, &failure);
        free(settings.mount_path);
        return;
    }
    *pinning = settings;
    pinning->pipe = -1;
    session_ref(pinning->session);
    if (start_child(pinning, &failure.err) < 0)
        end(pinning, &failure);
}

/* A command can run on the old snapshot, but not without one that was asked for. */
static void finish_preparing(struct pinning *pinning, const struct pin_report *last)
{
    const char *name = pinning->session->name;
    autofree char *notice = NULL;
    bool has_failed = last->err.number != 0;
    if (pinning->mode == PIN_FOLLOW && has_failed)
        notice = text_format("session %s does not show the host's latest edits: %s", name,
                             last->err.message);
    else if (last->has_moved)
        notice = text_format("the host's HEAD has moved since session %s was pinned; to bring its "
                             "changes in, run: sbxfs update %s",
                             name, name);
    /* A request that has failed binds no later one, but a profile does. */
    const struct policy_profile *profile = session_profile(pinning->session, NULL);
    if (pinning->mode == PIN_FIXED)
        pinning->session->wants_pin = has_failed && profile && profile->pin;
    pinning->done(pinning->context, notice,
                  has_failed && pinning->mode != PIN_FOLLOW ? &last->err : NULL);
}

void pins_prepare(struct session *session, bool pin, struct request *request, pins_done_fn *done,
                  void *context)
{
    autofree char *dir =
        session->draft ? layout_session(sidecar.workspace.dir, session->id, "draft") : NULL;
    if (pin || (dir && draft_follows_host(dir)))
        start((struct pinning){session, pin ? PIN_FIXED : PIN_FOLLOW, finish_preparing, request,
                               done, context});
    else
        done(context, NULL, NULL);
}

static void answer_daemon(struct pinning *pinning, const struct pin_report *last)
{
    struct session *session = pinning->session;
    const struct error *err = &last->err;
    autofree char *reason =
        err->number ? text_format("the draft must be pinned before git's state changes: %s",
                                  strerror(err->number))
                    : NULL;
    const struct audit_record record = {
        .kind = LOG_DENIED, .action = "pin", .path = pinning->mount_path, .detail = reason};
    /* The message may name paths of the host, so only the owner's log gets it. */
    if (!session->closing)
        session_note(session, "pin", err->number ? err->message : "before a change to git's state");
    if (!session->closing && err->number)
        session_record_for(session, session->jobs && !session->jobs->next ? session->jobs : NULL,
                           &record);
    daemon_events_send(&(struct event_frame){EVENT_ANSWER, pinning->tag, .size = last->merged,
                                             .error = err->number});
}

void pins_take_frame(const struct event_frame *frame)
{
    struct session *session = session_by_id(frame->session);
    char *mount_path = session ? strdup(frame->path) : NULL;
    if (mount_path)
        start((struct pinning){session, PIN_FOR_GIT, answer_daemon, .tag = frame->tag,
                               .mount_path = mount_path});
    else
        daemon_events_send(&(struct event_frame){EVENT_ANSWER, frame->tag, .error = ESTALE});
}
