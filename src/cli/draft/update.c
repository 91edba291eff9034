/* sbxfs update. */
#include "draft/update/update.h"

#include <inttypes.h>

#include "base/lock.h"
#include "cli/box/progress.h"
#include "cli/draft/actions.h"
#include "cli/draft/commands.h"
#include "draft/review/digest.h"
#include "draft/review/requester.h"
#include "draft/review/show/entry.h"
#include "git/replay/record.h"
#include "sandbox/tool.h"

enum {
    COPIES_PER_LINE = 256
};

static int run_replay(const struct pinner *session, const char *objects,
                      const struct buffer *request, struct buffer *answer, struct error *err)
{
    struct tool tool = {session->policy, session->profile, session->workspace, REPLAY_PROGRAM,
                        objects};
    return tool_run(&tool, request, answer, err);
}

static void show_step(const char *step)
{
    progress_show("%s", step);
}

static void show_copies(size_t done, size_t total)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static size_t shown;
    HOLD(&lock);
    if (done / COPIES_PER_LINE != shown / COPIES_PER_LINE)
        progress_show("taking a snapshot: %zu of %zu files", done, total);
    shown = done;
}

static json_t *describe(const char *session, const struct update_report *report, bool has_failed)
{
    bool is_done = !has_failed && report->outcome == UPDATE_DONE;
    return json_pack("{ss sb sb sI sI sI so? sO}", "session", session, "pinned",
                     report->outcome != UPDATE_NOT_PINNED, "updated", is_done, "merged",
                     (json_int_t)(is_done ? report->merged : 0), "replayed",
                     (json_int_t)(is_done ? report->replayed : 0), "dropped",
                     (json_int_t)(is_done ? report->dropped : 0), "previous",
                     is_done ? json_integer(report->checkpoint) : NULL, "conflicts",
                     report->conflicts);
}

static void print_outcome(const char *session, const struct update_report *report)
{
    if (report->outcome == UPDATE_NOT_PINNED) {
        printf(
            "nothing to update: the draft of session %s is not pinned, so it shows the source as "
            "it is\n",
            session);
        return;
    }
    if (report->outcome == UPDATE_CURRENT) {
        printf("the draft of session %s is up to date\n", session);
        return;
    }
    printf("updated the draft of session %s", session);
    if (report->merged)
        printf("; merged %" PRIu64 " file%s", report->merged, plural(report->merged));
    if (report->replayed)
        printf("; replayed %" PRIu64 " commit%s", report->replayed, plural(report->replayed));
    if (report->dropped)
        printf("; dropped %" PRIu64 " commit%s that the host has", report->dropped,
               plural(report->dropped));
    printf("\nto take that back, run: sbxfs rewind %s %" JSON_INTEGER_FORMAT "\n", session,
           report->checkpoint);
}

int update_action(const char *policy, char *const *operands, const char *digest, json_t **object,
                  struct error *err)
{
    autojson json_t *conflicts = json_array();
    struct update_report outcome = {.conflicts = conflicts};
    const struct update_options options = {run_replay, show_step, show_copies};
    DRAFT_SESSION(session);
    int result = draft_session_open(&session, policy, operands, true, err)
                     ?: digest_check(&session, digest, false, err);
    result = result ?: update_draft(&session, &options, &outcome, err);
    progress_clear();
    for (size_t i = 0; i < json_array_size(conflicts); i++) {
        const json_t *item = json_array_get(conflicts, i);
        requester_note("conflict: %s: %s", json_get_string(item, "path") ?: "",
                       json_get_string(item, "reason") ?: "");
    }
    if (object && (result == 0 || result == -ECANCELED))
        *object = describe(session.review.session, &outcome, result < 0);
    else if (result == 0)
        print_outcome(session.review.session, &outcome);
    return result;
}

int update_main(const struct arguments *args)
{
    autojson json_t *object = NULL;
    struct error err;
    int result = update_action(arguments_get(args, "policy"), args->operands, NULL,
                               arguments_get(args, "json") ? &object : NULL, &err);
    return action_finish(result, object, &err);
}
