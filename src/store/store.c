#include "store/store.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <string.h>

#include "base/file.h"
#include "base/path.h"
#include "base/table.h"

enum {
    STORE_FORMAT = 1,
    PATH_BYTES_MAX = 480, /* SQLite takes 512, with the suffixes of its own files */
    CHECKPOINT_PAGES = 1000,
    /* Writers that never pause keep the log from starting over, so past this they must wait. */
    CHECKPOINT_PAGES_URGENT = 16000,
};

struct statement {
    const char *sql;
    sqlite3_stmt *prepared;
    UT_hash_handle hh;
};

struct store {
    sqlite3 *db;
    char *path;
    int dir; /* open only if the path is too long for SQLite */
    struct statement *statements;
    atomic_bool named; /* the files' names are on the disk */

    pthread_t checkpointer;
    bool has_checkpointer;
    atomic_bool checkpointing;
};

static int failure(sqlite3 *db, struct error *err)
{
    int code = sqlite3_errcode(db) & 0xff;
    int number = code == SQLITE_CONSTRAINT ? EEXIST
                 : code == SQLITE_FULL     ? ENOSPC
                 : code == SQLITE_NOMEM    ? ENOMEM
                                           : EIO;
    const char *file = db ? sqlite3_db_filename(db, "main") : NULL;
    const char *advice = code == SQLITE_CORRUPT || code == SQLITE_NOTADB
                             ? "; restore it from a backup, or move it away to start afresh"
                             : "";
    return error_set(err, number, "cannot use %s: %s%s", file ? file : "the store",
                     sqlite3_errmsg(db), advice);
}

static int execute(struct store *store, const char *sql, struct error *err)
{
    if (sqlite3_exec(store->db, sql, NULL, NULL, NULL) != SQLITE_OK)
        return failure(store->db, err);
    return 0;
}

static int refuse_newer(const struct store *store, struct error *err)
{
    return error_set(err, ENOTSUP,
                     "%s was written by a newer sbxfs; upgrade, or use another state directory",
                     store->path);
}

static int keep_name(sqlite3_vfs *vfs, const char *name, int size, char *out)
{
    (void)vfs;
    return snprintf(out, (size_t)size, "%s", name) < size ? SQLITE_OK : SQLITE_CANTOPEN;
}

/* The usual one would resolve a descriptor's name to the long path again. */
static void register_literal_vfs(void)
{
    static sqlite3_vfs vfs;
    vfs = *sqlite3_vfs_find(NULL);
    vfs.zName = "literal";
    vfs.xFullPathname = keep_name;
    sqlite3_vfs_register(&vfs, 0);
}

static int connect_to(const struct store *store, int flags, sqlite3 **db)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    flags |= SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX;
    if (store->dir < 0)
        return sqlite3_open_v2(store->path, db, flags, NULL);
    pthread_once(&once, register_literal_vfs);
    autofree char *alias = path_join(file_fd_path(store->dir).text, path_name(store->path));
    return alias ? sqlite3_open_v2(alias, db, flags, "literal") : SQLITE_NOMEM;
}

static void *checkpoint(void *context)
{
    struct store *store = context;
    sqlite3 *db = NULL;
    if (connect_to(store, 0, &db) == SQLITE_OK)
        sqlite3_exec(db, "PRAGMA wal_checkpoint(PASSIVE)", NULL, NULL, NULL);
    sqlite3_close(db);
    store->checkpointing = false;
    return NULL;
}

static void join_checkpointer(struct store *store)
{
    if (store->has_checkpointer)
        pthread_join(store->checkpointer, NULL);
    store->has_checkpointer = false;
}

/* A checkpoint syncs twice, which the thread that commits should not wait for. */
static int after_commit(void *context, sqlite3 *db, const char *name, int pages)
{
    struct store *store = context;
    if (pages >= CHECKPOINT_PAGES_URGENT) {
        join_checkpointer(store);
        sqlite3_wal_checkpoint(db, name);
    } else if (pages >= CHECKPOINT_PAGES && !store->checkpointing) {
        join_checkpointer(store);
        store->checkpointing = true;
        store->has_checkpointer = !pthread_create(&store->checkpointer, NULL, checkpoint, store);
        if (!store->has_checkpointer)
            store->checkpointing = false;
    }
    return SQLITE_OK;
}

static int read_number(sqlite3_stmt *query, int64_t *number, struct error *err)
{
    autorows sqlite3_stmt *rows = query;
    int found = store_next(rows, err);
    *number = found > 0 ? sqlite3_column_int64(rows, 0) : 0;
    return found;
}

static int prepare_file(struct store *store, struct error *err)
{
    int64_t format;
    int result = read_number(store_query(store, err, "PRAGMA user_version", ""), &format, err);
    if (result < 0)
        return result;
    if (format > STORE_FORMAT)
        return refuse_newer(store, err);
    /* An empty database has nothing to lose, so it is made without waiting for the disk. */
    if (format == 0)
        result = execute(store,
                         "PRAGMA synchronous = OFF; PRAGMA journal_mode = WAL; BEGIN;"
                         "CREATE TABLE versions (module TEXT PRIMARY KEY, version INTEGER NOT NULL)"
                         " WITHOUT ROWID; PRAGMA user_version = 1; COMMIT",
                         err);
    if (result < 0)
        return result;
    sqlite3_wal_hook(store->db, after_commit, store);
    return execute(store, "PRAGMA synchronous = NORMAL; PRAGMA journal_size_limit = 8388608", err);
}

struct store *store_open(const char *path, struct error *err)
{
    struct store *store = calloc(1, sizeof *store);
    if (!store || !(store->path = strdup(path))) {
        free(store);
        error_system(err, ENOMEM, "cannot open %s", path);
        return NULL;
    }
    autofree char *dir = strlen(path) > PATH_BYTES_MAX ? path_parent(path) : NULL;
    store->dir = dir ? open(dir, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    if (connect_to(store, SQLITE_OPEN_CREATE, &store->db) != SQLITE_OK) {
        error_set(err, EIO, "cannot open %s: %s", path, sqlite3_errmsg(store->db));
        store_close(store);
        return NULL;
    }
    sqlite3_busy_timeout(store->db, 5000);
    /* Starting a log afresh costs a sync; keeping it spares the next start that wait. */
    sqlite3_db_config(store->db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    if (prepare_file(store, err) < 0) {
        store_close(store);
        return NULL;
    }
    return store;
}

void store_close(struct store *store)
{
    if (!store)
        return;
    join_checkpointer(store);
    struct statement *each = store->statements;
    HASH_CLEAR(hh, store->statements);
    for (struct statement *next; each; each = next) {
        next = each->hh.next;
        sqlite3_finalize(each->prepared);
        free(each);
    }
    sqlite3_close(store->db);
    close_fd(&store->dir);
    free(store->path);
    free(store);
}

int store_migrate(struct store *store, const char *module, const char *const *steps, size_t count,
                  struct error *err)
{
    int64_t version;
    int result = read_number(
        store_query(store, err, "SELECT version FROM versions WHERE module = ?", "t", module),
        &version, err);
    if (result < 0 || (uint64_t)version == count)
        return result < 0 ? result : 0;
    if ((uint64_t)version > count)
        return refuse_newer(store, err);
    if ((result = store_begin(store, err)) < 0)
        return result;
    for (size_t i = (size_t)version; i < count && result >= 0; i++)
        result = execute(store, steps[i], err);
    if (result >= 0)
        result = store_run(store, err, "REPLACE INTO versions VALUES (?, ?)", "ti", module,
                           (int64_t)count);
    return store_finish(store, result < 0 ? result : 0, err);
}

static sqlite3_stmt *prepare(struct store *store, const char *sql, struct error *err)
{
    struct statement *statement;
    HASH_FIND_PTR(store->statements, &sql, statement);
    if (statement)
        return statement->prepared;
    sqlite3_stmt *prepared;
    if (sqlite3_prepare_v3(store->db, sql, -1, SQLITE_PREPARE_PERSISTENT, &prepared, NULL)) {
        failure(store->db, err);
        return NULL;
    }
    if ((statement = malloc(sizeof *statement))) {
        *statement = (struct statement){.sql = sql, .prepared = prepared};
        HASH_ADD_PTR(store->statements, sql, statement);
        if (statement->hh.tbl)
            return prepared;
    }
    free(statement);
    sqlite3_finalize(prepared);
    error_system(err, ENOMEM, "cannot use %s", store->path);
    return NULL;
}

static int bind_value(sqlite3_stmt *statement, int at, char type, va_list *values)
{
    switch (type) {
    case 'i':
        return sqlite3_bind_int64(statement, at, va_arg(*values, int64_t));
    case 'd':
        return sqlite3_bind_int(statement, at, va_arg(*values, int));
    case 't':
        return sqlite3_bind_text(statement, at, va_arg(*values, const char *), -1, SQLITE_STATIC);
    case 'b': {
        const void *data = va_arg(*values, const void *);
        return sqlite3_bind_blob64(statement, at, data, va_arg(*values, size_t), SQLITE_STATIC);
    }
    case 'j': {
        const json_t *value = va_arg(*values, const json_t *);
        if (!value)
            return sqlite3_bind_null(statement, at);
        char *text = json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY);
        return text ? sqlite3_bind_text(statement, at, text, -1, free) : SQLITE_NOMEM;
    }
    default:
        return SQLITE_MISUSE;
    }
}

static sqlite3_stmt *start(struct store *store, struct error *err, const char *sql,
                           const char *types, va_list *values)
{
    sqlite3_stmt *statement = prepare(store, sql, err);
    for (int at = 0; statement && types[at]; at++) {
        int code = bind_value(statement, at + 1, types[at], values);
        if (code != SQLITE_OK) {
            error_set(err, EIO, "cannot use %s: %s", store->path, sqlite3_errstr(code));
            store_end(&statement);
        }
    }
    return statement;
}

sqlite3_stmt *store_query(struct store *store, struct error *err, const char *sql,
                          const char *types, ...)
{
    va_list values;
    va_start(values, types);
    sqlite3_stmt *rows = start(store, err, sql, types, &values);
    va_end(values);
    return rows;
}

int store_run(struct store *store, struct error *err, const char *sql, const char *types, ...)
{
    va_list values;
    va_start(values, types);
    autorows sqlite3_stmt *rows = start(store, err, sql, types, &values);
    va_end(values);
    int more;
    while ((more = store_next(rows, err)) > 0)
        continue;
    return more < 0 ? more : sqlite3_changes(store->db);
}

int64_t store_last_id(struct store *store)
{
    return sqlite3_last_insert_rowid(store->db);
}

int store_next(sqlite3_stmt *rows, struct error *err)
{
    if (!rows)
        return -EIO;
    int code = sqlite3_step(rows);
    if (code == SQLITE_ROW || code == SQLITE_DONE)
        return code == SQLITE_ROW;
    return failure(sqlite3_db_handle(rows), err);
}

const char *store_text(sqlite3_stmt *rows, int column)
{
    const char *text = (const char *)sqlite3_column_text(rows, column);
    return text ? text : "";
}

json_t *store_json(sqlite3_stmt *rows, int column)
{
    const char *text = (const char *)sqlite3_column_text(rows, column);
    return text ? json_loads(text, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL) : NULL;
}

void store_end(sqlite3_stmt **rows)
{
    if (*rows) {
        sqlite3_reset(*rows);
        sqlite3_clear_bindings(*rows);
    }
    *rows = NULL;
}

int store_begin(struct store *store, struct error *err)
{
    int result = store_run(store, err, "SAVEPOINT step", "");
    return result < 0 ? result : 0;
}

int store_finish(struct store *store, int result, struct error *err)
{
    int committed = result < 0 ? result : store_run(store, err, "RELEASE step", "");
    if (committed >= 0)
        return result;
    /* After some errors SQLite has rolled everything back by itself. */
    if (!sqlite3_get_autocommit(store->db))
        execute(store, "ROLLBACK TO step; RELEASE step", NULL);
    return committed;
}

static int sync_file(const char *path)
{
    autoclose int fd = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    return fd < 0 || fdatasync(fd) < 0 ? -errno : 0;
}

/*
 * The database itself is never opened here: closing it would drop SQLite's locks. What a checkpoint
 * has moved there was synced by the checkpoint.
 */
int store_sync(struct store *store, struct error *err)
{
    autofree char *log = text_format("%s-wal", store->path);
    int result = sync_file(log);
    if (result == 0 && !store->named) {
        autofree char *dir = path_parent(store->path);
        result = sync_file(dir);
        store->named = result == 0;
    }
    return result < 0 ? error_system(err, result, "cannot write %s to the disk", store->path) : 0;
}
