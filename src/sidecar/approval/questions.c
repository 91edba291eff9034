
#include "sidecar/approval/questions.h"

#include <string.h>
#include <utlist.h>

#include "base/clock.h"
#include "base/path.h"
#include "proxy/route.h"

static const char *const schema[] = {
    "CREATE TABLE questions ("
    "  id INTEGER PRIMARY KEY AUTOINCREMENT,"
    "  session INTEGER NOT NULL,"
    "  path TEXT NOT NULL,"
    "  action TEXT NOT NULL,"
    "  state INTEGER NOT NULL,"
    "  count INTEGER NOT NULL,"
    "  asked_ms INTEGER NOT NULL,"
    "  UNIQUE (session, path))",
};

static struct question *remember(struct session *session, const char *path, const char *action,
                                 struct error *err)
{
    struct question_list *list = &session->questions;
    const char **approved = reallocarray((void *)list->approved, list->count + 1, sizeof *approved);
    if (approved)
        list->approved = approved;
    size_t size = strlen(path) + 1;
    struct question *question = approved ? calloc(1, sizeof *question + size) : NULL;
    if (!question) {
        error_system(err, ENOMEM, "cannot keep a question");
        return NULL;
    }
    question->session = session;
    memcpy(question->path, path, size);
    snprintf(question->action, sizeof question->action, "%s", action);
    DL_APPEND(list->first, question);
    list->count++;
    return question;
}

static void forget(struct question *question)
{
    struct question_list *list = &question->session->questions;
    DL_DELETE(list->first, question);
    list->count--;
    free(question);
}

static int save(const struct question *question, struct error *err)
{
    return store_run(sidecar.store, err, "UPDATE questions SET state = ?, count = ? WHERE id = ?",
                     "dii", (int)question->state, question->count, question->id);
}

int questions_load(struct error *err)
{
    int more = store_migrate(sidecar.store, "questions", schema, ARRAY_SIZE(schema), err);
    if (more < 0)
        return more;
    autorows sqlite3_stmt *rows =
        store_query(sidecar.store, err, "SELECT * FROM questions ORDER BY id", "");
    while ((more = store_next(rows, err)) > 0) {
        struct session *session = session_by_id((uint64_t)sqlite3_column_int64(rows, 1));
        if (!session)
            continue;
        struct question *question =
            remember(session, store_text(rows, 2), store_text(rows, 3), err);
        if (!question)
            return -ENOMEM;
        int state = sqlite3_column_int(rows, 4);
        question->id = sqlite3_column_int64(rows, 0);
        question->state = state == QUESTION_PENDING || state == QUESTION_APPROVED
                              ? (enum question_state)state
                              : QUESTION_REJECTED;
        question->count = (uint64_t)sqlite3_column_int64(rows, 5);
        question->asked_ms = sqlite3_column_int64(rows, 6);
    }
    return more;
}

void questions_save_counts(void)
{
    for (struct session *session = session_next(NULL); session; session = session_next(session))
        for (const struct question *each = session->questions.first;
             each && session->questions.unsaved; each = each->next)
            save(each, NULL);
}

bool question_host(const struct question *question, struct host_request *request)
{
    return *question->path != '/' && host_request_parse(question->path, request);
}

struct question *question_by_id(int64_t id)
{
    for (struct session *session = session_next(NULL); session; session = session_next(session))
        for (struct question *each = session->questions.first; each; each = each->next)
            if (each->id == id)
                return each;
    return NULL;
}

struct question *question_about(const struct session *session, const char *path)
{
    struct question *question = session->questions.first;
    while (question && strcmp(question->path, path) != 0)
        question = question->next;
    return question;
}

const struct question *question_approved_above(const struct session *session, const char *path)
{
    for (const struct question *each = session->questions.first; each; each = each->next) {
        bool is_approved = each->state == QUESTION_APPROVED && *each->path == '/' && *path == '/';
        const char *rest = is_approved ? path_below(path, each->path) : NULL;
        if (rest && *rest)
            return each;
    }
    return NULL;
}

size_t questions_pending(const struct session *session)
{
    size_t count = 0;
    for (const struct question *each = session->questions.first; each; each = each->next)
        count += each->state == QUESTION_PENDING;
    return count;
}

struct policy_strings questions_approved(const struct session *session)
{
    const struct question_list *list = &session->questions;
    size_t count = 0;
    for (const struct question *each = list->first; each; each = each->next)
        if (each->state == QUESTION_APPROVED && *each->path == '/')
            list->approved[count++] = each->path;
    return (struct policy_strings){list->approved, count};
}

struct question *question_add(struct session *session, const char *path, const char *action,
                              uint64_t count, struct error *err)
{
    struct question *question = remember(session, path, action, err);
    if (!question)
        return NULL;
    question->count = count;
    question->asked_ms = clock_wall_ms();
    if (store_run(sidecar.store, err, "INSERT INTO questions VALUES (NULL, ?, ?, ?, 0, ?, ?)",
                  "ittii", session->id, path, question->action, count, question->asked_ms) < 0) {
        forget(question);
        return NULL;
    }
    question->id = store_last_id(sidecar.store);
    return question;
}

void question_repeat(struct question *question, uint64_t count)
{
    question->count += count;
    question->session->questions.unsaved = true;
}

int question_set_state(struct question *question, enum question_state state, struct error *err)
{
    enum question_state before = question->state;
    question->state = state;
    int result = save(question, err);
    if (result < 0)
        question->state = before;
    return result < 0 ? result : 0;
}

void question_drop(struct question *question)
{
    STORE_OR_REPORT("DELETE FROM questions WHERE id = ?", "i", question->id);
    forget(question);
}

void questions_drop_session(struct session *session)
{
    if (session->questions.first)
        STORE_OR_REPORT("DELETE FROM questions WHERE session = ?", "i", session->id);
    struct question *each, *next;
    DL_FOREACH_SAFE (session->questions.first, each, next)
        free(each);
    free((void *)session->questions.approved);
    session->questions = (struct question_list){0};
}

static json_t *describe_host(const struct host_request *request)
{
    const char *host = request->to.host;
    const char *address = request->to.is_address ? host : request->address;
    const char *scope = strcmp(host, "localhost") == 0 ? "loopback" : route_scope(address);
    return json_pack("{ss ss so ss? ss?}", "path", host_entry(host, request->to.port).text, "host",
                     host, "port", request->to.port ? json_integer(request->to.port) : json_null(),
                     "address", *address ? address : NULL, "scope", scope);
}

json_t *question_describe(const struct question *question)
{
    static const char *const states[] = {
        [QUESTION_PENDING] = "pending",
        [QUESTION_APPROVED] = "approved",
        [QUESTION_REJECTED] = "rejected",
    };
    autojson json_t *item =
        json_pack("{sI ss so so sI sI ss}", "question", (json_int_t)question->id, "session",
                  question->session->name, "path", json_text(question->path), "action",
                  json_text(question->action), "count", (json_int_t)question->count, "asked_ms",
                  (json_int_t)question->asked_ms, "state", states[question->state]);
    struct host_request request;
    if (question_host(question, &request) &&
        json_object_update_new(item, describe_host(&request)) < 0)
        return NULL;
    return json_incref(item);
}
