
#include "sidecar/approval/asking.h"

#include <limits.h>
#include <string.h>
#include <utlist.h>

#include "base/path.h"
#include "policy/match/need.h"
#include "policy/match/verdict.h"

/* For each session. A tool that tries many names leaves room for the question that matters. */
enum {
    ATTEMPTED_MAX = 50,
    PENDING_MAX = 100,
    WAITING_MAX = 32,
};

/* The context of each is the question that it waits for, or NULL for a follower. */
static struct request *waiters;

static struct request *stop_waiting(struct request *request)
{
    DL_DELETE2(waiters, request, queue_prev, queue_next);
    return request;
}

static bool waits_in(const struct request *request, const struct session *session)
{
    const struct question *question = request->context;
    return question && question->session == session;
}

static void refuse_waiter(struct request *request, const char *code, const char *why)
{
    struct error err;
    error_code(&err, code, "%s", why);
    request_refuse(stop_waiting(request), &err);
}

static void on_cancel(struct request *request)
{
    refuse_waiter(request, "unavailable", "the caller has left");
}

static void start_waiting(struct request *request, struct question *question)
{
    request->context = question;
    request->on_cancel = on_cancel;
    request_enqueue(&waiters, request);
}

static void tell_followers(void)
{
    for (struct request *each = waiters; each; each = each->queue_next)
        if (!each->context)
            request_event(each, "changed", NULL);
}

int asking_follow(struct request *request, struct error *err UNUSED)
{
    start_waiting(request, NULL);
    request_event(request, "changed", NULL);
    return 0;
}

/* The path may not exist yet, so a rule for directories counts as well as one for files. */
static enum verdict_level level_of(struct judge *judge, const char *path)
{
    enum verdict_level as_dir = judge_path(judge, path, JUDGE_DIR).level;
    return as_dir == VERDICT_ASK ? as_dir : judge_path(judge, path, 0).level;
}

void asking_recorded(struct session *session, const struct audit_record *record)
{
    /* A record may arrive after the approval of a directory above its path. */
    if (record->kind != LOG_ASKED || session->closing ||
        question_approved_above(session, record->path))
        return;
    struct question *question = question_about(session, record->path);
    struct error err;
    if (question)
        question_repeat(question, record->count);
    else if (questions_pending(session) >= ATTEMPTED_MAX)
        return;
    else if (question_add(session, record->path, record->action, record->count, &err))
        tell_followers();
    else
        report("%s", err.message);
}

/* It names no rule, which might tell of a hidden path. */
static int refuse_path(const char *path, struct error *err)
{
    return error_code(err, "op_forbidden",
                      "%.1024s cannot be approved: the policy does not let the session change it, "
                      "with or without asking",
                      path);
}

static void reply(struct request *request, const char *path, bool approved,
                  const struct question *question)
{
    json_t *id = question ? json_integer(question->id) : json_null();
    request_reply(request, json_pack("{sb so so}", "approved", approved, "path", json_text(path),
                                     "question", id));
}

/*
 * An interrupted reader leaves its request waiting. Such requests must not use up the session's
 * limit on requests in flight.
 */
static void limit_waiters(const struct session *session)
{
    struct request *oldest = NULL;
    size_t count = 0;
    for (struct request *each = waiters; each; each = each->queue_next)
        if (waits_in(each, session) && count++ == 0)
            oldest = each;
    if (oldest && count >= WAITING_MAX)
        refuse_waiter(
            oldest, "limit_exceeded",
            "too many requests of the session wait for the owner; the question stays open");
}

static struct question *raise_question(struct request *request, const char *path, struct error *err)
{
    struct session *session = request->caller->session;
    size_t pending = questions_pending(session);
    if (pending >= PENDING_MAX) {
        request_over_limit(request, PENDING_MAX, pending + 1, 0, err,
                           "session %s has %d open questions; the owner must answer some first",
                           session->name, PENDING_MAX);
        return NULL;
    }
    struct question *question = question_add(session, path, "request", 1, err);
    if (!question)
        return NULL;
    session_record(session,
                   &(struct audit_record){.kind = LOG_NOTE, .action = "request", .path = path});
    tell_followers();
    return question;
}

int asking_request(struct request *request, struct error *err)
{
    struct session *session = request->caller->session;
    const char *given = request_string(request, "path");
    if (*given != '/' || strlen(given) >= PATH_MAX)
        return error_code(err, "invalid_request",
                          "\"path\" must be an absolute path in the workspace, of under %d bytes",
                          PATH_MAX);
    autofree char *path = path_normalize(given);
    if (!path)
        return error_system(err, ENOMEM, "cannot take the request");
    struct judge *judge = session_judge(session, err);
    if (!judge)
        return error_value(err->number);
    enum verdict_level level = level_of(judge, path);
    judge_free(judge);
    if (verdict_is_stricter(level, VERDICT_ASK))
        return refuse_path(path, err);
    /*
     * A sidecar that died between storing an approval and passing it on left the daemon without it.
     */
    if (level == VERDICT_WRITE && session_register(session, err) < 0)
        return error_value(err->number);

    struct question *question = question_about(session, path);
    if (level == VERDICT_WRITE || (question && question->state == QUESTION_REJECTED)) {
        reply(request, path, level == VERDICT_WRITE, question);
        return 0;
    }
    if (question)
        question_repeat(question, 1);
    else if (!(question = raise_question(request, path, err)))
        return error_value(err->number);
    limit_waiters(session);
    start_waiting(request, question);
    return 0;
}

static void reply_to_all(const struct question *question, enum verdict_level level)
{
    struct error err;
    refuse_path(question->path, &err);
    struct request *each, *next;
    DL_FOREACH_SAFE2 (waiters, each, next, queue_next) {
        if (each->context != question)
            continue;
        if (verdict_is_stricter(level, VERDICT_ASK))
            request_refuse(stop_waiting(each), &err);
        else
            reply(stop_waiting(each), question->path, level == VERDICT_WRITE, question);
    }
}

void asking_review(struct session *session)
{
    if (!session->questions.first)
        return;
    /* A session whose profile is gone keeps its questions, for the profile may come back. */
    struct error err;
    struct judge *judge = session_judge(session, &err);
    for (struct question *each = session->questions.first, *next; each; each = next) {
        next = each->next;
        enum verdict_level level = judge ? level_of(judge, each->path) : VERDICT_DENY;
        if (each->state == QUESTION_PENDING && level == VERDICT_ASK)
            continue;
        reply_to_all(each, level);
        if (judge && each->state == QUESTION_PENDING)
            question_drop(each);
    }
    judge_free(judge);
    tell_followers();
}

void asking_session_closed(struct session *session)
{
    struct request *each, *next;
    DL_FOREACH_SAFE2 (waiters, each, next, queue_next)
        if (waits_in(each, session))
            refuse_waiter(each, "session_not_ready", "the session was closed");
    bool had_any = session->questions.first;
    questions_drop_session(session);
    if (had_any)
        tell_followers();
}
