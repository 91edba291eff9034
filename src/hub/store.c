#include "hub/store.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>

#include "base/file.h"
#include "base/path.h"
#include "ipc/workspace.h"

static const char *const steps[] = {
    "CREATE TABLE hub (id TEXT NOT NULL);"
    "INSERT INTO hub VALUES (lower(hex(randomblob(8))));"
    "CREATE TABLE members ("
    "  name TEXT PRIMARY KEY, is_runner INTEGER NOT NULL, token_sha256 TEXT NOT NULL,"
    "  granted TEXT NOT NULL, revoked INTEGER NOT NULL DEFAULT 0,"
    "  instance TEXT NOT NULL DEFAULT '', epoch INTEGER NOT NULL DEFAULT 0) WITHOUT ROWID;"
    "CREATE TABLE placements ("
    "  client TEXT NOT NULL, kind TEXT NOT NULL, key_sha256 TEXT NOT NULL, runner TEXT NOT NULL,"
    "  created_ms INTEGER NOT NULL, PRIMARY KEY (client, kind, key_sha256)) WITHOUT ROWID;"
    "CREATE INDEX placements_by_age ON placements (kind, created_ms);"
    "CREATE TABLE artifacts ("
    "  id TEXT PRIMARY KEY, client TEXT NOT NULL, runner TEXT NOT NULL, run TEXT NOT NULL,"
    "  source TEXT NOT NULL, sha256 TEXT NOT NULL, size INTEGER NOT NULL,"
    "  created_ms INTEGER NOT NULL, UNIQUE (client, runner, run, source, sha256)) WITHOUT ROWID;",
};

char *hub_store_locate(struct error *err)
{
    autofree char *root = workspace_state_root(err);
    char *dir = root ? path_join(root, "hub") : NULL;
    if (root && !dir)
        error_system(err, ENOMEM, "cannot name the hub's folder");
    return dir;
}

static int prepare(struct hub_store *store, struct error *err)
{
    if (store_migrate(store->db, "hub", steps, ARRAY_SIZE(steps), err) < 0 ||
        store_sync(store->db, err) < 0)
        return -EIO;
    autorows sqlite3_stmt *rows = store_query(store->db, err, "SELECT id FROM hub", "");
    int found = store_next(rows, err);
    if (found <= 0)
        return found < 0 ? found : error_set(err, EIO, "the hub's store is damaged: it has no id");
    COPY_COLUMN(store->id, rows, 0);
    return 0;
}

/* The server and any number of commands may all find the store missing at the same moment. */
static int lock_directory(const char *dir)
{
    autofree char *path = path_join(dir, "opening.lock");
    int result = path ? file_make_dirs(dir, 0700) : -ENOMEM;
    if (result < 0)
        return result;
    autoclose int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    return fd < 0 || TEMP_FAILURE_RETRY(flock(fd, LOCK_EX)) < 0 ? -errno : steal_fd(&fd);
}

struct hub_store *hub_store_open(const char *dir, struct error *err)
{
    autofree char *path = path_join(dir, "hub.db");
    autofree struct hub_store *store = path ? calloc(1, sizeof *store) : NULL;
    autoclose int lock = store ? lock_directory(dir) : -ENOMEM;
    if (lock < 0) {
        error_system(err, lock, "cannot use %s", dir);
        return NULL;
    }
    store->data_version = -1;
    store->db = store_open_shared(path, err);
    if (store->db && prepare(store, err) == 0)
        return steal_pointer(&store);
    store_close(store->db);
    return NULL;
}

void hub_store_close(struct hub_store *store)
{
    if (store)
        store_close(store->db);
    free(store);
}

bool hub_store_reserves(const char *name)
{
    return strcmp(name, HUB_ANY) == 0 || strcmp(name, HUB_OWNER) == 0;
}

int hub_store_changed(struct hub_store *store, struct error *err)
{
    autorows sqlite3_stmt *rows = store_query(store->db, err, "PRAGMA data_version", "");
    int found = store_next(rows, err);
    if (found < 0)
        return found;
    int64_t before = store->data_version;
    store->data_version = sqlite3_column_int64(rows, 0);
    return store->data_version != before;
}

int hub_store_members(struct hub_store *store, const char *name,
                      int (*each)(void *context, const struct member_record *record), void *context,
                      struct error *err)
{
    autorows sqlite3_stmt *rows =
        store_query(store->db, err,
                    "SELECT name, is_runner, revoked, token_sha256, granted, instance, epoch "
                    "FROM members WHERE ?1 IS NULL OR name = ?1 ORDER BY name",
                    "t", name);
    int more;
    while ((more = store_next(rows, err)) > 0) {
        autojson json_t *grant = store_json(rows, 4);
        struct member_record record = {.name = store_text(rows, 0),
                                       .is_runner = sqlite3_column_int(rows, 1),
                                       .revoked = sqlite3_column_int(rows, 2),
                                       .grant = grant,
                                       .instance = store_text(rows, 5),
                                       .epoch = sqlite3_column_int64(rows, 6)};
        COPY_COLUMN(record.token.hex, rows, 3);
        /* No grant at all would make it the owner. */
        int result = json_is_object(grant) ? each(context, &record) : -EBADMSG;
        if (result < 0)
            return error_system(err, result, "cannot read the grant of %s", record.name);
    }
    return more;
}

int hub_store_save(struct hub_store *store, const struct member_record *record, struct error *err)
{
    int changed = store_run(
        store->db, err,
        "INSERT INTO members (name, is_runner, token_sha256, granted) VALUES (?1, ?2, ?3, ?4) "
        "ON CONFLICT DO UPDATE SET token_sha256 = ?3, granted = ?4, revoked = 0 "
        "WHERE is_runner = ?2",
        "tdtj", record->name, record->is_runner, record->token.hex, record->grant);
    return changed ? changed : error_set(err, EEXIST, "the name %s is taken", record->name);
}

int hub_store_add(struct hub_store *store, const struct member_record *record, struct error *err)
{
    return store_run(
        store->db, err,
        "INSERT INTO members (name, is_runner, token_sha256, granted) VALUES (?, ?, ?, ?)", "tdtj",
        record->name, record->is_runner, record->token.hex, record->grant);
}

int hub_store_set_grant(struct hub_store *store, const char *name, const json_t *grant,
                        struct error *err)
{
    return store_run(store->db, err, "UPDATE members SET granted = ? WHERE name = ?", "jt", grant,
                     name);
}

int hub_store_revoke(struct hub_store *store, const char *name, struct error *err)
{
    int changed =
        store_run(store->db, err, "UPDATE members SET revoked = 1 WHERE name = ?", "t", name);
    return changed ? changed : error_set(err, ENOENT, "the hub has no runner or client %s", name);
}

int hub_store_remove_runner(struct hub_store *store, const char *name, struct error *err)
{
    if (store_begin(store->db, err) < 0)
        return -EIO;
    int result =
        store_run(store->db, err, "DELETE FROM members WHERE name = ? AND is_runner", "t", name);
    if (result == 0)
        result = error_set(err, ENOENT, "the hub has no runner %s", name);
    if (result > 0)
        result = store_run(store->db, err, "DELETE FROM placements WHERE runner = ?", "t", name);
    return store_finish(store->db, result, err);
}
