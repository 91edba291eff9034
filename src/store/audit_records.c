/* Reading and deleting the audit log's stored records. */
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "store/audit_private.h"

enum {
    KEEP_DAYS = 30
};

#define SELECT_RECORDS                                                                             \
    "SELECT r.id, session, name, run, kind, time, count, pid, action, path, detail, hint, last"    \
    " FROM records r CROSS JOIN sessions s ON s.id = session"                                      \
    " WHERE (?1 = 0 OR session = ?1) AND (?2 IS NULL OR name = ?2) AND (?3 IS NULL OR run = ?3)"   \
    " AND (?4 >> kind) & 1 AND last >= ?5 AND r.id > ?6"
#define LATEST(query) "SELECT * FROM (" query " ORDER BY r.id DESC LIMIT ?7) ORDER BY last, id"

static sqlite3_stmt *select_records(struct audit *audit, const struct audit_filter *filter,
                                    struct error *err)
{
    unsigned kinds = filter->kinds ? filter->kinds : UINT16_MAX;
    bool indexed = filter->session && !(kinds & (LOG_BIT(LOG_CHANGE) | LOG_BIT(LOG_READ)));
    const char *sql = !filter->latest ? SELECT_RECORDS " ORDER BY r.id LIMIT ?7"
                      : indexed       ? LATEST(SELECT_RECORDS " AND session = ?1 AND kind > 1")
                                      : LATEST(SELECT_RECORDS);
    return store_query(audit->store, err, sql, "ittdiii", filter->session, filter->session_name,
                       filter->run, (int)kinds, filter->since_ms, filter->after,
                       filter->limit ? filter->limit : (uint64_t)INT64_MAX);
}

int audit_each(struct audit *audit, const struct audit_filter *filter,
               int (*each)(void *context, const struct audit_record *record), void *context,
               struct error *err)
{
    HOLD(&audit->write_lock);
    /* What is stored stays readable on a full disk; audit_check() reports the failure. */
    audit_flush_locked(audit, NULL);
    autorows sqlite3_stmt *rows = select_records(audit, filter, err);
    int result;
    while ((result = store_next(rows, err)) > 0) {
        struct audit_record record = {
            .id = (uint64_t)sqlite3_column_int64(rows, 0),
            .session = (uint64_t)sqlite3_column_int64(rows, 1),
            .session_name = store_text(rows, 2),
            .run = store_text(rows, 3),
            .kind = (enum log_kind)sqlite3_column_int(rows, 4),
            .time_ms = sqlite3_column_int64(rows, 5),
            .count = (uint64_t)sqlite3_column_int64(rows, 6),
            .pid = sqlite3_column_int(rows, 7),
            .action = store_text(rows, 8),
            .path = store_text(rows, 9),
            .detail = store_text(rows, 10),
            .hint = store_text(rows, 11),
        };
        if ((result = each(context, &record)) != 0)
            break;
    }
    return result;
}

/* Deletes the next few chosen records after *id, and moves that on. Returns how many. */
static int delete_some(struct audit *audit, const char *name, int64_t before, int64_t *id,
                       struct error *err)
{
    autorows sqlite3_stmt *rows = store_query(
        audit->store, err,
        "DELETE FROM records WHERE id IN (SELECT id FROM records WHERE id > ? AND +session IN"
        " (SELECT id FROM sessions WHERE name = ? OR closed < ?) ORDER BY id LIMIT 256)"
        " RETURNING id",
        "iti", *id, name, before);
    int64_t last = *id;
    int more, count = 0;
    for (; (more = store_next(rows, err)) > 0; count++)
        last = MAX(last, sqlite3_column_int64(rows, 0));
    if (more < 0)
        return more;
    *id = last;
    return count;
}

/*
 * Deletes the records of the sessions with this name, and of those closed before this time. One
 * transaction would need as much room in the WAL as the records take, and the disk may be full.
 */
static int delete_records(struct audit *audit, const char *name, int64_t before, struct error *err)
{
    int64_t id = 0;
    int result;
    do {
        result = delete_some(audit, name, before, &id, err);
        if (result == -ENOSPC && store_checkpoint(audit->store, err) == 0)
            result = delete_some(audit, name, before, &id, err);
    } while (result > 0);
    if (result == 0)
        result = store_run(audit->store, err, "DELETE FROM sessions WHERE name = ? OR closed < ?",
                           "ti", name, before);
    return result < 0 ? result : 0;
}

int audit_clear(struct audit *audit, const char *name, struct error *err)
{
    HOLD(&audit->write_lock);
    audit_flush_locked(audit, NULL);
    int result = delete_records(audit, name, 0, err);
    /* If this fails, later records use the room. */
    struct error trouble;
    if (result == 0 && store_shrink(audit->store, &trouble) < 0)
        report("%s", trouble.message);
    HOLD(&audit->queue_lock);
    for (struct account *account = audit->accounts; account; account = account->hh.next)
        if (result == 0 && strcmp(account->name, name) == 0)
            account->stored = 0;
    return result;
}

/* Deleting reads the whole table, so it waits until a day's worth is due. */
static int delete_expired(struct audit *audit, int64_t now, struct error *err)
{
    const int64_t day = 24 * 60 * 60 * 1000;
    sqlite3_stmt *rows = store_query(audit->store, err, "SELECT 1 FROM sessions WHERE closed < ?",
                                     "i", now - (KEEP_DAYS + 1) * day);
    int due = store_next(rows, err);
    store_end(&rows);
    return due > 0 ? delete_records(audit, NULL, now - KEEP_DAYS * day, err) : due;
}

int audit_retire(struct audit *audit, uint64_t session, struct error *err)
{
    int64_t now = clock_wall_ms();
    HOLD(&audit->write_lock);
    int result = audit_flush_locked(audit, err);
    if (result >= 0)
        result = store_run(audit->store, err, "UPDATE sessions SET closed = ? WHERE id = ?", "ii",
                           now, session);
    if (result >= 0)
        result = delete_expired(audit, now, err);
    HOLD(&audit->queue_lock);
    struct account *account = audit_account(audit, session, false);
    if (account && !account->queued) {
        HASH_DEL(audit->accounts, account);
        free(account);
    }
    return result;
}
