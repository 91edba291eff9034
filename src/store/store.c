#include "store/store.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/path.h"
#include "base/table.h"
#include "base/traits.h"

enum {
    STORE_FORMAT = 1,
    PATH_BYTES_MAX = 480, /* SQLite takes 512, with the suffixes of its own files */
};

struct statement {
    const char *sql;
    sqlite3_stmt *prepared;
    UT_hash_handle hh;
};

struct store {
    sqlite3 *db;
    char *path;
    int dir;
    /* The database, for store_sync(). Closing it before `db` would drop SQLite's locks. */
    int file;
    bool is_shared;
    struct statement *statements;
    atomic_bool was_synced;
};

static const char *advice_for(int code)
{
    if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB)
        return "; restore it from a backup, or move it away to start afresh";
    if (code == SQLITE_BUSY)
        return "; stop the program that has it open, which may be an older sbxfs, or one on "
               "another machine";
    return "";
}

static int failure(sqlite3 *db, struct error *err)
{
    int code = sqlite3_errcode(db) & 0xff;
    int number = code == SQLITE_CONSTRAINT ? EEXIST
                 : code == SQLITE_FULL     ? ENOSPC
                 : code == SQLITE_NOMEM    ? ENOMEM
                                           : EIO;
    const char *file = db ? sqlite3_db_filename(db, "main") : NULL;
    return error_set(err, number, "cannot use %s: %s%s", file ? file : "the store",
                     sqlite3_errmsg(db), advice_for(code));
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

static int keep_name(sqlite3_vfs *vfs UNUSED, const char *name, int size, char *out)
{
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

static int connect_to(struct store *store)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    const int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX;
    if (strlen(store->path) <= PATH_BYTES_MAX)
        return sqlite3_open_v2(store->path, &store->db, flags, NULL);
    pthread_once(&once, register_literal_vfs);
    autofree char *alias = path_join(file_fd_path(store->dir).text, path_name(store->path));
    return alias ? sqlite3_open_v2(alias, &store->db, flags, "literal") : SQLITE_NOMEM;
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
    /*
     * Connections share the index of a WAL through a mapped file, which a network file system does
     * not keep coherent. One that locks all others out before it reads has the index in its heap.
     */
    int result =
        traits_of(store->dir).remote ? execute(store, "PRAGMA locking_mode = EXCLUSIVE", err) : 0;
    int64_t format;
    if (result < 0 || (result = read_number(store_query(store, err, "PRAGMA user_version", ""),
                                            &format, err)) < 0)
        return result;
    if (format > STORE_FORMAT)
        return refuse_newer(store, err);
    result = 0;
    /* A new database is made without waiting for the disk; the first store_sync() does that. */
    if (format == 0 && !store->is_shared)
        result = execute(store, "PRAGMA synchronous = OFF; PRAGMA journal_mode = WAL", err);
    if (format == 0 && result == 0)
        result = execute(store,
                         "BEGIN;"
                         "CREATE TABLE versions (module TEXT PRIMARY KEY, version INTEGER NOT NULL)"
                         " WITHOUT ROWID; PRAGMA user_version = 1; COMMIT",
                         err);
    if (result < 0)
        return result;
    /* With FULL, a loss of power could bring a deleted rollback journal back, and undo a commit. */
    if (store->is_shared)
        return execute(store, "PRAGMA synchronous = EXTRA", err);
    return execute(store, "PRAGMA synchronous = NORMAL; PRAGMA journal_size_limit = 8388608", err);
}

static int open_files(struct store *store, struct error *err)
{
    autofree char *dir = path_parent(store->path);
    if (!dir || (store->dir = open(dir, O_PATH | O_DIRECTORY | O_CLOEXEC)) < 0)
        return error_system(err, errno, "cannot open %s", store->path);
    if (connect_to(store) != SQLITE_OK)
        return error_set(err, EIO, "cannot open %s: %s", store->path, sqlite3_errmsg(store->db));
    if ((store->file = openat(store->dir, path_name(store->path), O_RDONLY | O_CLOEXEC)) < 0)
        return error_system(err, errno, "cannot open %s", store->path);
    sqlite3_busy_timeout(store->db, 5000);
    /* Starting a log afresh costs a sync; keeping it spares the next start that wait. */
    sqlite3_db_config(store->db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    return prepare_file(store, err);
}

static struct store *open_store(const char *path, bool is_shared, struct error *err)
{
    struct store *store = calloc(1, sizeof *store);
    if (!store || !(store->path = strdup(path))) {
        free(store);
        error_system(err, ENOMEM, "cannot open %s", path);
        return NULL;
    }
    store->dir = store->file = -1;
    store->is_shared = is_shared;
    if (open_files(store, err) == 0)
        return store;
    store_close(store);
    return NULL;
}

struct store *store_open(const char *path, struct error *err)
{
    return open_store(path, false, err);
}

struct store *store_open_shared(const char *path, struct error *err)
{
    return open_store(path, true, err);
}

void store_close(struct store *store)
{
    if (!store)
        return;
    HASH_DRAIN (each, store->statements) {
        sqlite3_finalize(each->prepared);
        free(each);
    }
    sqlite3_close(store->db);
    close_fd(&store->file);
    close_fd(&store->dir);
    free(store->path);
    free(store);
}

/*
 * Takes a store that 0.1.0 wrote out of WAL mode, and lets other processes in. A connection gives
 * up an exclusive lock only when it next reads.
 */
static int begin_sharing(struct store *store, struct error *err)
{
    return execute(
        store, "PRAGMA journal_mode = DELETE; PRAGMA locking_mode = NORMAL; PRAGMA user_version",
        err);
}

int store_migrate(struct store *store, const char *module, const char *const *steps, size_t count,
                  struct error *err)
{
    int64_t version;
    int result = read_number(
        store_query(store, err, "SELECT version FROM versions WHERE module = ?", "t", module),
        &version, err);
    if (result < 0)
        return result;
    if ((uint64_t)version > count)
        return refuse_newer(store, err);
    result = store->is_shared ? begin_sharing(store, err) : 0;
    if (result < 0 || (uint64_t)version == count || (result = store_begin(store, err)) < 0)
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
    return (const char *)sqlite3_column_text(rows, column) ?: "";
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

int store_checkpoint(struct store *store, struct error *err)
{
    return execute(store, "PRAGMA wal_checkpoint(TRUNCATE)", err);
}

int store_shrink(struct store *store, struct error *err)
{
    int64_t worth_it;
    int result = read_number(store_query(store, err,
                                         "SELECT 2 * freelist_count > page_count"
                                         " FROM pragma_freelist_count, pragma_page_count",
                                         ""),
                             &worth_it, err);
    if (result < 0 || !worth_it)
        return result < 0 ? result : 0;
    return execute(store, "VACUUM", err) ?: store_checkpoint(store, err);
}

/* EINVAL comes from a file system that cannot sync a directory, and so has no need to. */
static int sync_directory(const struct store *store, int dir)
{
    autoclose int fd = openat(dir, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0)
        return fsync(fd) == 0 || errno == EINVAL ? 0 : -errno;
    if (errno != EACCES)
        return -errno;
    /* It cannot be read. Unless it can be written, no name in it is of this user's making. */
    return faccessat(dir, ".", W_OK, AT_EACCESS) < 0 || syncfs(store->file) == 0 ? 0 : -errno;
}

/* Any directory on the way may be as new as the store, and made by another process. */
static int sync_path(const struct store *store)
{
    autoclose int dir = fcntl(store->dir, F_DUPFD_CLOEXEC, 0);
    struct stat here, above;
    if (dir < 0 || fstat(dir, &here) < 0)
        return -errno;
    for (;; here = above) {
        int result = sync_directory(store, dir);
        if (result < 0)
            return result;
        int parent = openat(dir, "..", O_PATH | O_DIRECTORY | O_CLOEXEC);
        close_fd(&dir);
        if ((dir = parent) < 0 || fstat(dir, &above) < 0)
            return errno == EACCES ? 0 : -errno;
        if (above.st_dev != here.st_dev || above.st_ino == here.st_ino)
            return 0;
    }
}

static int sync_log(const struct store *store)
{
    autofree char *name = text_format("%s-wal", path_name(store->path));
    autoclose int fd = name ? openat(store->dir, name, O_RDONLY | O_CLOEXEC) : -1;
    return fd < 0 || fdatasync(fd) < 0 ? -errno : 0;
}

/*
 * SQLite throws away the log of an empty database, so the database's first page must be on the disk
 * too. Later pages get there only through checkpoints, which sync them.
 */
int store_sync(struct store *store, struct error *err)
{
    int result = store->is_shared ? 0 : sync_log(store);
    if (result == 0 && !store->was_synced) {
        result = fdatasync(store->file) < 0 ? -errno : sync_path(store);
        store->was_synced = result == 0;
    }
    return result < 0 ? error_system(err, result, "cannot write %s to the disk", store->path) : 0;
}
