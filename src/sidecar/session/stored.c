#include "sidecar/session/stored.h"

#include "base/path.h"
#include "ipc/keeper_client.h"
#include "ipc/layout.h"
#include "sidecar/approval/questions.h"
#include "sidecar/session/session.h"

/* 0 if the module has no tables, as after a start that failed. */
static int version_of(struct store *store, const char *module, struct error *err)
{
    autorows sqlite3_stmt *rows =
        store_query(store, err, "SELECT version FROM versions WHERE module = ?", "t", module);
    int found = store_next(rows, err);
    return found > 0 ? sqlite3_column_int(rows, 0) : found;
}

static int add_approved(struct store *store, json_t *item, struct error *err)
{
    autorows sqlite3_stmt *rows = store_query(
        store, err, "SELECT path FROM questions WHERE session = ? AND state = ? ORDER BY id", "id",
        (int64_t)json_get_integer(item, "id"), QUESTION_APPROVED);
    int more;
    while ((more = store_next(rows, err)) > 0)
        json_array_append_new(json_object_get(item, "approved"), json_text(store_text(rows, 0)));
    return more;
}

static json_t *describe(sqlite3_stmt *row)
{
    const char *client = store_text(row, 3);
    json_t *saved = sqlite3_column_count(row) > 10 ? store_json(row, 10) : NULL;
    return json_pack("{ss ss ss so? sb si si sI sI ss? si sb s[] so*}", "session",
                     store_text(row, 1), "state", "stopped", "profile", store_text(row, 2), "allow",
                     store_json(row, 4), "draft", sqlite3_column_int(row, 5), "jobs", 0, "runs", 0,
                     "created_ms", (json_int_t)sqlite3_column_int64(row, 9), "id",
                     (json_int_t)sqlite3_column_int64(row, 0), "client", *client ? client : NULL,
                     "mounts", 0, "learning", sqlite3_column_int(row, 7), "approved", "saved",
                     saved);
}

static int read_items(struct store *store, json_t *items, struct error *err)
{
    int version = version_of(store, "sessions", err), more;
    if (version <= 0)
        return version;
    if (version > sessions_schema_version())
        return error_set(err, ENOTSUP, "its store was written by a newer sbxfs; upgrade");
    int has_questions = version_of(store, "questions", err);
    if (has_questions < 0)
        return has_questions;
    autorows sqlite3_stmt *rows =
        store_query(store, err, "SELECT * FROM sessions WHERE NOT closing ORDER BY id", "");
    while ((more = store_next(rows, err)) > 0) {
        json_t *item = describe(rows);
        if (json_array_append_new(items, item) < 0)
            return out_of_memory(err);
        if (has_questions && (more = add_approved(store, item, err)) < 0)
            break;
    }
    return more;
}

json_t *stored_sessions(const struct workspace *workspace, json_t *input UNUSED, struct error *err)
{
    /* The store must never have two connections. */
    autoclose int lock = keeper_lock_stopped(workspace, err);
    if (lock < 0)
        return lock == -EALREADY ? json_pack("{sb}", "running", true) : NULL;
    autofree char *path = path_join(workspace->dir, LAYOUT_STORE);
    autojson json_t *items = json_array();
    if (!path || !items)
        return NULL;
    if (access(path, F_OK) == 0) {
        struct store *store = store_open(path, err);
        int result = store ? read_items(store, items, err) : -EIO;
        store_close(store);
        if (result < 0)
            return NULL;
    }
    return json_pack("{sO}", "items", items);
}
