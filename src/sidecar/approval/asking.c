
#include "sidecar/approval/asking.h"

#include <limits.h>
#include <string.h>
#include <utlist.h>

#include "base/path.h"
#include "policy/match/need.h"
#include "policy/match/verdict.h"
#include "sidecar/approval/host_lists.h"
#include "sidecar/approval/hosts.h"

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
    struct host_request wanted;
    struct host_text host;
    const char *path = record->path;
    if (*path != '/' && host_request_parse(path, &wanted)) {
        hosts_add_known_address(&wanted);
        host = host_request_text(&wanted);
        path = host.text;
    }
    struct question *question = question_about(session, path);
    struct error err;
    if (question)
        question_repeat(question, record->count);
    else if (questions_pending(session) >= ATTEMPTED_MAX)
        return;
    else if (question_add(session, path, record->action, record->count, &err))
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

static int refuse_host(const char *host, enum host_verdict verdict, struct error *err)
{
    return error_code(err, "op_forbidden", "%s cannot be approved: %s", host,
                      verdict == HOST_QUIET
                          ? "`quiet-hosts` has it"
                          : "only a sandbox with --ask-net or `ask-net` can ask for a host");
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
    const char *action = *path == '/' ? "request" : "connect";
    struct question *question = question_add(session, path, action, 1, err);
    if (!question)
        return NULL;
    session_record(session,
                   &(struct audit_record){.kind = LOG_NOTE, .action = "request", .path = path});
    tell_followers();
    return question;
}

/* Raises the question about `path`, unless that is given. */
static int await_answer(struct request *request, struct question *question, const char *path,
                        struct error *err)
{
    if (question)
        question_repeat(question, 1);
    else if (!(question = raise_question(request, path, err)))
        return error_value(err->number);
    limit_waiters(request->caller->session);
    start_waiting(request, question);
    return 0;
}

static int request_host(struct request *request, const char *given, struct error *err)
{
    struct session *session = request->caller->session;
    struct host_request wanted = {0};
    if (host_pattern_parse(given, &wanted.to, err) < 0)
        return error_code(err, "invalid_request", "%s", err->message);
    if (wanted.to.subdomains)
        return error_code(err, "invalid_request", "ask for one host, and not for all of %s", given);
    struct host_text entry = host_request_text(&wanted);
    hosts_add_known_address(&wanted);
    const struct run *run = run_in_session(session, request->caller->run);
    enum host_verdict verdict = run ? host_lists_judge(run, &wanted) : HOST_UNLISTED;
    if (verdict == HOST_UNLISTED || verdict == HOST_QUIET)
        return refuse_host(entry.text, verdict, err);
    struct question *question = hosts_find_question(session, &wanted);
    /* An admitted name may still wait for its address. */
    struct host_request asked;
    if (question && question_host(question, &asked))
        verdict = host_lists_judge(run, &asked);
    if (verdict == HOST_ASK && (!question || question->state == QUESTION_PENDING))
        return await_answer(request, question, host_request_text(&wanted).text, err);
    reply(request, entry.text, verdict == HOST_ADMITTED, question);
    return 0;
}

int asking_request(struct request *request, struct error *err)
{
    struct session *session = request->caller->session;
    const char *given = request_string(request, "path"), *host = request_string(request, "host");
    if (!given == !host)
        return error_code(err, "invalid_request", "give either \"path\" or \"host\"");
    if (host)
        return request_host(request, host, err);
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
    return await_answer(request, question, path, err);
}

/* With a `refusal`, the requests fail. */
static void reply_to_all(const struct question *question, const char *path, bool approved,
                         const struct error *refusal)
{
    struct request *each, *next;
    DL_FOREACH_SAFE2 (waiters, each, next, queue_next) {
        if (each->context != question)
            continue;
        if (refusal)
            request_refuse(stop_waiting(each), refusal);
        else
            reply(stop_waiting(each), path, approved, question);
    }
}

/* These two return whether the question needs no answer any more. */
static bool review_path(const struct question *question, struct judge *judge)
{
    enum verdict_level level = judge ? level_of(judge, question->path) : VERDICT_DENY;
    if (question->state == QUESTION_PENDING && level == VERDICT_ASK)
        return false;
    struct error err;
    refuse_path(question->path, &err);
    reply_to_all(question, question->path, level == VERDICT_WRITE,
                 verdict_is_stricter(level, VERDICT_ASK) ? &err : NULL);
    return true;
}

static bool is_awaited(const struct question *question)
{
    const struct request *each = waiters;
    while (each && each->context != question)
        each = each->queue_next;
    return each;
}

static bool review_host(const struct question *question, const struct host_request *asked)
{
    if (question->state != QUESTION_PENDING && !is_awaited(question))
        return true;
    enum host_verdict verdict = host_lists_judge_session(question->session, asked);
    if (question->state == QUESTION_PENDING && verdict == HOST_ASK)
        return false;
    struct host_text entry = host_entry(asked->to.host, asked->to.port);
    struct error err;
    refuse_host(entry.text, verdict, &err);
    reply_to_all(question, entry.text, verdict == HOST_ADMITTED,
                 verdict == HOST_UNLISTED || verdict == HOST_QUIET ? &err : NULL);
    return true;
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
        struct host_request asked;
        bool is_over =
            question_host(each, &asked) ? review_host(each, &asked) : review_path(each, judge);
        if (is_over && judge && each->state == QUESTION_PENDING)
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
