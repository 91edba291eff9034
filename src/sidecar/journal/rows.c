
#include "sidecar/journal/rows.h"

#include <string.h>
#include <sys/param.h>

#include "base/clock.h"

static const char *const steps[] = {
    "CREATE TABLE journal (scope TEXT NOT NULL, key TEXT NOT NULL, digest TEXT NOT NULL,"
    " account TEXT NOT NULL, size INTEGER NOT NULL, time_ms INTEGER NOT NULL, reply TEXT,"
    " UNIQUE (scope, key));"
    "CREATE INDEX journal_answers ON journal (time_ms) WHERE reply IS NOT NULL;"
    "CREATE TABLE journal_usage (account TEXT PRIMARY KEY, size INTEGER NOT NULL) WITHOUT ROWID;"
    "CREATE TRIGGER journal_added AFTER INSERT ON journal BEGIN"
    " INSERT INTO journal_usage VALUES (new.account, new.size)"
    " ON CONFLICT (account) DO UPDATE SET size = size + new.size; END;"
    "CREATE TRIGGER journal_changed AFTER UPDATE OF size ON journal BEGIN"
    " UPDATE journal_usage SET size = size + new.size - old.size WHERE account = new.account; END;"
    "CREATE TRIGGER journal_removed AFTER DELETE ON journal BEGIN"
    " UPDATE journal_usage SET size = size - old.size WHERE account = old.account; END;",

    /* 0.1.0 kept keys for ever, so one that has expired gets its days from the upgrade on. */
    "UPDATE journal SET time_ms = (strftime('%s', 'now') - 25 * 3600) * 1000"
    " WHERE time_ms < (strftime('%s', 'now') - 25 * 3600) * 1000;"
    "CREATE INDEX journal_keys ON journal (time_ms) WHERE reply IS NULL",
};

enum {
    ROW_OVERHEAD = 160, /* bytes, besides the key (stored twice) and the reply */
};

/* An answer's age counts from when it was given. */
static int64_t oldest_answer(void)
{
    return clock_wall_ms() - (int64_t)JOURNAL_ANSWER_HOURS * 3600 * 1000;
}

int journal_rows_open(struct error *err)
{
    return store_migrate(sidecar.store, "journal", steps, ARRAY_SIZE(steps), err);
}

int journal_rows_find(const char *scope, const char *key, struct journal_row *row,
                      struct error *err)
{
    *row = (struct journal_row){JOURNAL_UNKNOWN};
    autorows sqlite3_stmt *rows = store_query(
        sidecar.store, err,
        "SELECT digest, time_ms, reply FROM journal WHERE scope = ? AND key = ?", "tt", scope, key);
    int found = store_next(rows, err);
    if (found <= 0)
        return found;
    snprintf(row->digest.hex, sizeof row->digest.hex, "%s", store_text(rows, 0));
    if (sqlite3_column_int64(rows, 1) < oldest_answer()) {
        row->state = JOURNAL_EXPIRED;
        return 0;
    }
    row->reply = store_json(rows, 2);
    row->state = JOURNAL_KNOWN;
    return 0;
}

int journal_rows_add(const char *scope, const char *key, const char *account,
                     const struct sha256_digest *digest, struct error *err)
{
    return store_run(sidecar.store, err, "INSERT INTO journal VALUES (?, ?, ?, ?, ?, ?, NULL)",
                     "ttttii", scope, key, digest->hex, account,
                     (int64_t)(ROW_OVERHEAD + 2 * strlen(key)), clock_wall_ms());
}

int journal_rows_answer(const char *scope, const char *key, json_t *reply, struct error *err)
{
    return store_run(sidecar.store, err,
                     "UPDATE journal SET reply = ?1, size = size + length(CAST(?1 AS BLOB)),"
                     " time_ms = ?2 WHERE scope = ?3 AND key = ?4",
                     "jitt", reply, clock_wall_ms(), scope, key);
}

int journal_rows_remove(const char *scope, const char *key, struct error *err)
{
    if (key)
        return store_run(sidecar.store, err, "DELETE FROM journal WHERE scope = ? AND key = ?",
                         "tt", scope, key);
    int result = store_run(sidecar.store, err, "DELETE FROM journal WHERE scope = ?", "t", scope);
    if (result < 0)
        return result;
    return store_run(sidecar.store, err, "DELETE FROM journal_usage WHERE account = ?", "t", scope);
}

int64_t journal_rows_usage(const char *account, struct error *err)
{
    autorows sqlite3_stmt *rows = store_query(
        sidecar.store, err, "SELECT size FROM journal_usage WHERE account = ?", "t", account);
    int found = store_next(rows, err);
    return found <= 0 ? found : sqlite3_column_int64(rows, 0);
}

static int drop_answers(struct error *err)
{
    /*
     * A session is still charged for keys whose answers are gone, which bounds them. The owner and
     * the hub's clients are not: they cannot start afresh, as one can with a new session.
     */
    return store_run(sidecar.store, err,
                     "UPDATE journal SET reply = NULL, size = iif(scope LIKE 'session:%' OR"
                     " scope LIKE 'run:%',"
                     " size - length(CAST(reply AS BLOB)), 0) WHERE rowid IN (SELECT rowid"
                     " FROM journal WHERE reply IS NOT NULL AND time_ms < ? LIMIT 64)",
                     "i", oldest_answer());
}

static int drop_keys(int64_t before_ms, struct error *err)
{
    int dropped = store_run(sidecar.store, err,
                            "DELETE FROM journal WHERE rowid IN (SELECT rowid FROM journal"
                            " WHERE reply IS NULL AND time_ms < ? LIMIT 256)",
                            "i", before_ms);
    if (dropped <= 0)
        return dropped;
    int result = store_run(sidecar.store, err, "DELETE FROM journal_usage WHERE size = 0", "");
    return result < 0 ? result : dropped;
}

int journal_rows_expire(int64_t running_since_ms, struct error *err)
{
    int64_t oldest_key = clock_wall_ms() - (int64_t)JOURNAL_KEY_DAYS * 24 * 3600 * 1000;
    return drop_answers(err) ?: drop_keys(MIN(oldest_key, running_since_ms), err);
}
