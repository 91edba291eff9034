/* The operations on approvals, and the handlers of those that are the owner's. */
#include "sidecar/approval/asking.h"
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
    const struct question *above = question_approved_above(session, question->path);
    if (above && state == QUESTION_REJECTED)
        return error_code(err, "invalid_request",
                          "it lies in %.1024s, which is approved; reject question %lld first",
                          above->path, (json_int_t)above->id);
    autofree struct pending_answer *answer = calloc(1, sizeof *answer);
    if (!answer)
        return error_system(err, ENOMEM, "cannot take the answer");
    enum question_state before = question->state;
    int result = question_set_state(question, state, err);
    if (result < 0)
        return result;
    /* A session whose profile is gone is refused everything, so the daemon need not hear of it. */
    bool must_tell = state == QUESTION_APPROVED ||
                     (before == QUESTION_APPROVED && session_profile(session, NULL));
    if (must_tell && session_register(session, err) < 0) {
        struct error second;
        if (question_set_state(question, before, &second) < 0)
            report("%s", second.message);
        return error_value(err->number);
    }
    const struct audit_record note = {
        .kind = LOG_NOTE,
        .action = state == QUESTION_APPROVED ? "approve" : "reject",
        .path = question->path,
    };
    session_record(session, &note);
    answer->request = request;
    answer->result = question_describe(question);
    answer->taken_back = before == QUESTION_APPROVED && state != before;
    asking_review(session);
    worker_submit(make_durable, after_sync, steal_pointer(&answer));
    return 0;
}

static void on_policy_reloaded(void)
{
    for (struct session *each = session_next(NULL); each; each = session_next(each))
        asking_review(each);
}

static const struct field request_fields[] = {{"path", FIELD_STRING, true}, {NULL}};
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
    .start = questions_load,
    .stop = questions_save_counts,
    .session_closed = asking_session_closed,
    .policy_reloaded = on_policy_reloaded,
    .recorded = asking_recorded,
};
