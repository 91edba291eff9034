
#include "sidecar/approval/questions.h"

#include <string.h>
#include <utlist.h>

#include "base/clock.h"
#include "base/path.h"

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

/* One session's questions. */
struct question_list {
    uint64_t session;
    struct question *questions;
    size_t count;
    const char **approved; /* room for `count`, so that listing them cannot fail */
    bool unsaved;          /* some counts are ahead of the store's */
    UT_hash_handle hh;
};

static struct question_list *lists;

static struct question_list *find_list(uint64_t session)
{
    struct question_list *list;
    HASH_FIND(hh, lists, &session, sizeof session, list);
    return list;
}

static struct question_list *get_list(uint64_t session)
{
    struct question_list *list = find_list(session);
    if (list || !(list = calloc(1, sizeof *list)))
        return list;
    list->session = session;
    HASH_ADD(hh, lists, session, sizeof list->session, list);
    if (list->hh.tbl)
        return list;
    free(list);
    return NULL;
}

static struct question *remember(uint64_t session, const char *path, const char *action,
                                 struct error *err)
{
    struct question_list *list = get_list(session);
    const char **approved =
        list ? reallocarray((void *)list->approved, list->count + 1, sizeof *approved) : NULL;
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
    DL_APPEND(list->questions, question);
    list->count++;
    return question;
}

static void forget(struct question *question)
{
    struct question_list *list = find_list(question->session);
    DL_DELETE(list->questions, question);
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
        struct question *question = remember((uint64_t)sqlite3_column_int64(rows, 1),
                                             store_text(rows, 2), store_text(rows, 3), err);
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
    for (const struct question_list *list = lists; list; list = list->hh.next)
        for (const struct question *each = list->questions; each && list->unsaved;
             each = each->next)
            save(each, NULL);
}

struct question *questions_of(uint64_t session)
{
    const struct question_list *list = find_list(session);
    return list ? list->questions : NULL;
}

struct question *question_by_id(int64_t id)
{
    for (const struct question_list *list = lists; list; list = list->hh.next)
        for (struct question *each = list->questions; each; each = each->next)
            if (each->id == id)
                return each;
    return NULL;
}

struct question *question_about(uint64_t session, const char *path)
{
    struct question *question = questions_of(session);
    while (question && strcmp(question->path, path) != 0)
        question = question->next;
    return question;
}

const struct question *question_approved_above(uint64_t session, const char *path)
{
    for (const struct question *each = questions_of(session); each; each = each->next) {
        const char *rest = each->state == QUESTION_APPROVED ? path_below(path, each->path) : NULL;
        if (rest && *rest)
            return each;
    }
    return NULL;
}

size_t questions_pending(uint64_t session)
{
    size_t count = 0;
    for (const struct question *each = questions_of(session); each; each = each->next)
        count += each->state == QUESTION_PENDING;
    return count;
}

struct policy_strings questions_approved(uint64_t session)
{
    const struct question_list *list = find_list(session);
    if (!list)
        return (struct policy_strings){0};
    size_t count = 0;
    for (const struct question *each = list->questions; each; each = each->next)
        if (each->state == QUESTION_APPROVED)
            list->approved[count++] = each->path;
    return (struct policy_strings){list->approved, count};
}

struct question *question_add(uint64_t session, const char *path, const char *action,
                              uint64_t count, struct error *err)
{
    struct question *question = remember(session, path, action, err);
    if (!question)
        return NULL;
    question->count = count;
    question->asked_ms = clock_wall_ms();
    if (store_run(sidecar.store, err, "INSERT INTO questions VALUES (NULL, ?, ?, ?, 0, ?, ?)",
                  "ittii", session, path, question->action, count, question->asked_ms) < 0) {
        forget(question);
        return NULL;
    }
    question->id = store_last_id(sidecar.store);
    return question;
}

void question_repeat(struct question *question, uint64_t count)
{
    question->count += count;
    find_list(question->session)->unsaved = true;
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

void questions_drop_session(uint64_t session)
{
    struct question_list *list = find_list(session);
    if (!list)
        return;
    STORE_OR_REPORT("DELETE FROM questions WHERE session = ?", "i", session);
    HASH_DEL(lists, list);
    for (struct question *each = list->questions, *next; each; each = next) {
        next = each->next;
        free(each);
    }
    free((void *)list->approved);
    free(list);
}

json_t *question_describe(const struct question *question, const struct session *session)
{
    static const char *const states[] = {
        [QUESTION_PENDING] = "pending",
        [QUESTION_APPROVED] = "approved",
        [QUESTION_REJECTED] = "rejected",
    };
    return json_pack("{sI ss so so sI sI ss}", "question", (json_int_t)question->id, "session",
                     session->name, "path", json_text(question->path), "action",
                     json_text(question->action), "count", (json_int_t)question->count, "asked_ms",
                     (json_int_t)question->asked_ms, "state", states[question->state]);
}
