/* The operations on approvals, and the handlers of those that are the owner's. */
#include "sidecar/approval/asking.h"
#include "sidecar/approval/host_lists.h"
#include "sidecar/approval/hosts.h"
#include "sidecar/reload/reload.h"
#include "sidecar/worker.h"

static int by_id(const void *left, const void *right)
{
    int64_t a = (*(struct question *const *)left)->id, b = (*(struct question *const *)right)->id;
    return (a > b) - (a < b);
}

/* `found` holds pointers to questions. */
static json_t *describe_in_order(struct buffer *found)
{
    const struct question **all = (void *)found->data;
    size_t count = found->length / sizeof(void *);
    if (count)
        qsort((void *)all, count, sizeof(void *), by_id);
    json_t *items = found->failed ? NULL : json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(items, question_describe(all[i]));
    return items;
}

/* A change that was refused just now must have its question by then, so this follows a flush. */
static int handle_list(struct request *request, struct error *err)
{
    const char *name = request_string(request, "session");
    if (name && request->caller && !session_for(request->caller, name, err))
        return error_value(err->number);
    autobuffer struct buffer found = {0};
    for (const struct session *session = session_next(NULL); session;
         session = session_next(session)) {
        if (session->closing || (name && strcmp(session->name, name) != 0))
            continue;
        for (const struct question *each = session->questions.first; each; each = each->next)
            if (each->state == QUESTION_PENDING || request_bool(request, "all"))
                buffer_append(&found, (const void *)&each, sizeof(void *));
    }
    request_reply(request, json_pack("{so}", "items", describe_in_order(&found)));
    return 0;
}

/* An answer on its way to the disk. */
struct pending_answer {
    struct request *request;
    json_t *result;
    bool taken_back;
    int status;
    struct error err;
};

static void finish_answer(void *context, json_t *holders, const struct error *err)
{
    autofree struct pending_answer *answer = context;
    if (err) {
        json_decref(answer->result);
        error_set(&answer->err, err->number, "%s: %s",
                  answer->status < 0 ? "the answer holds, but may not outlast a loss of power"
                                     : "the answer holds, but open files may still be written",
                  err->message);
        request_fail(answer->request, &answer->err, NULL);
        return;
    }
    if (holders)
        json_object_set(answer->result, "holders", holders);
    request_reply(answer->request, answer->result);
}

static void make_durable(void *context)
{
    struct pending_answer *answer = context;
    answer->status = store_sync(sidecar.store, &answer->err);
}

/* A reload is what finds the files that were opened under an approval, and stops their holders. */
static void after_sync(void *context)
{
    struct pending_answer *answer = context;
    if (answer->taken_back)
        reload_policy(false, finish_answer, answer);
    else
        finish_answer(answer, NULL, answer->status < 0 ? &answer->err : NULL);
}

static int answer_path(struct question *question, enum question_state state, struct error *err)
{
    struct session *session = question->session;
    const struct question *above = question_approved_above(session, question->path);
    if (above && state == QUESTION_REJECTED)
        return error_code(err, "invalid_request",
                          "it lies in %.1024s, which is approved; reject question %lld first",
                          above->path, (json_int_t)above->id);
    enum question_state before = question->state;
    int result = question_set_state(question, state, err);
    if (result < 0)
        return result;
    /* A session whose profile is gone is refused everything, so the daemon need not hear of it. */
    bool must_tell = state == QUESTION_APPROVED ||
                     (before == QUESTION_APPROVED && session_profile(session, NULL));
    if (!must_tell || session_register(session, err) >= 0)
        return 0;
    struct error second;
    if (question_set_state(question, before, &second) < 0)
        report("%s", second.message);
    return error_value(err->number);
}

static int answer_host(struct question *question, enum question_state state, struct error *err)
{
    const struct question *wider = hosts_approved_wider(question);
    if (wider && state == QUESTION_REJECTED)
        return error_code(err, "invalid_request", "%s is approved; reject question %lld first",
                          wider->path, (json_int_t)wider->id);
    if (state == QUESTION_APPROVED && !host_lists_take_answers(question->session))
        return error_code(err, "op_forbidden",
                          "the session's profile has no `ask-net`, so no host can be approved");
    int result = state == QUESTION_REJECTED ? hosts_reject_narrower(question, err) : 0;
    result = result ?: question_set_state(question, state, err);
    struct error cause;
    if (host_lists_update(question->session, &cause) < 0 && result == 0) {
        asking_review(question->session);
        return error_set(err, cause.number,
                         "the answer holds, but a running sandbox has lost hosts: %s",
                         cause.message);
    }
    return result;
}

static int handle_answer(struct request *request, struct error *err)
{
    bool approves = strcmp(request->operation->name, "approval.approve") == 0;
    enum question_state state = approves ? QUESTION_APPROVED : QUESTION_REJECTED;
    json_int_t id = request_integer(request, "question", 0);
    struct question *question = question_by_id(id);
    struct session *session = question ? question->session : NULL;
    if (!session || session->closing)
        return error_code(err, "invalid_request",
                          "there is no question %lld; `sbxfs pending` lists the open ones", id);
    autofree struct pending_answer *answer = calloc(1, sizeof *answer);
    if (!answer)
        return error_system(err, ENOMEM, "cannot take the answer");
    enum question_state before = question->state;
    bool is_path = *question->path == '/';
    int result = is_path ? answer_path(question, state, err) : answer_host(question, state, err);
    if (result < 0)
        return result;
    const struct audit_record note = {
        .kind = LOG_NOTE,
        .action = state == QUESTION_APPROVED ? "approve" : "reject",
        .path = question->path,
    };
    session_record(session, &note);
    answer->request = request;
    answer->result = question_describe(question);
    answer->taken_back = is_path && before == QUESTION_APPROVED && state != before;
    asking_review(session);
    worker_submit(make_durable, after_sync, steal_pointer(&answer));
    return 0;
}

static void on_policy_reloaded(void)
{
    struct error err;
    for (struct session *each = session_next(NULL); each; each = session_next(each)) {
        if (host_lists_update(each, &err) < 0)
            report("%s", err.message);
        asking_review(each);
    }
}

/* The last sidecar may have died between storing an answer and passing it on. */
static void catch_up(evutil_socket_t fd UNUSED, short what UNUSED, void *context UNUSED)
{
    struct error err;
    for (struct session *each = session_next(NULL); each; each = session_next(each))
        if (host_lists_update(each, &err) < 0)
            report("%s", err.message);
}

static int start(struct error *err)
{
    int result = questions_load(err);
    if (result >= 0 && event_base_once(sidecar.loop, -1, EV_TIMEOUT, catch_up, NULL, NULL) < 0)
        return out_of_memory(err);
    return result;
}

static const struct field request_fields[] = {
    {"path", FIELD_STRING}, {"host", FIELD_STRING}, {NULL}};
static const struct field list_fields[] = {{"session", FIELD_NAME}, {"all", FIELD_BOOL}, {NULL}};
static const struct field answer_fields[] = {{"question", FIELD_INTEGER, true}, {NULL}};

static const struct operation operations[] = {
    {"approval.request", CALLER_SESSION, request_fields, asking_request},
    {"approval.list", CALLER_OWNER, list_fields, handle_list, OPERATION_AFTER_FLUSH},
    {"approval.approve", CALLER_OWNER, answer_fields, handle_answer, OPERATION_AFTER_FLUSH},
    {"approval.reject", CALLER_OWNER, answer_fields, handle_answer, OPERATION_AFTER_FLUSH},
    {"approval.follow", CALLER_OWNER, NULL, asking_follow, OPERATION_INTERNAL},
    {NULL},
};

const struct op_group approval_op_group = {
    .operations = operations,
    .features = (const char *const[]){"approvals", NULL},
    .start = start,
    .stop = questions_save_counts,
    .session_closed = asking_session_closed,
    .policy_reloaded = on_policy_reloaded,
    .recorded = asking_recorded,
};
