/*
 * A SQLite database, whose tables belong to the modules that use them. A commit survives the death
 * of the process at once, and a loss of power after store_sync(). One thread at a time may use a
 * store.
 *
 * Statements take their parameters as a string of types and then the values:
 *     i int64_t or uint64_t    d int    t text, or NULL    j json_t *, or NULL, stored as text
 *     b a pointer and a size_t
 * Values are not copied, so they must last until the statement ends. `sql` must be a literal: it is
 * prepared once, and known by its address.
 */
#pragma once

#include <sqlite3.h>

#include "base/error.h"
#include "base/json.h"
#include "store/audit.h"

struct store;

/*
 * Makes the file if it is missing. One of a newer format is refused untouched.
 *
 * The database is in WAL mode, and this must be its only connection. Before 3.51.3, SQLite can lose
 * a commit that one connection makes while another starts a checkpoint. So the commit that fills
 * the log makes the checkpoint itself, and waits for the disk.
 */
struct store *store_open(const char *path, struct error *err);
/*
 * The same for a database that several processes use, which therefore has a rollback journal. Each
 * commit waits for the disk. The processes must take turns from here until store_migrate() returns.
 */
struct store *store_open_shared(const char *path, struct error *err);
void store_close(struct store *store); /* accepts NULL */

/*
 * Brings the tables of `module` up to date. steps[N] is the SQL that turns version N into N + 1, so
 * a released step never changes. If the store has a later version, it fails and changes nothing.
 */
must_check int store_migrate(struct store *store, const char *module, const char *const *steps,
                             size_t count, struct error *err);

/* Runs a statement to its end, and returns how many rows it changed. -EEXIST for a constraint. */
must_check int store_run(struct store *store, struct error *err, const char *sql, const char *types,
                         ...);
/* The rowid of the last insert. */
int64_t store_last_id(struct store *store);

/*
 *     autorows sqlite3_stmt *rows = store_query(store, err, "SELECT ... WHERE id = ?", "i", id);
 *     int more;
 *     while ((more = store_next(rows, err)) > 0)
 *         use(sqlite3_column_int64(rows, 0), store_text(rows, 1));
 */
sqlite3_stmt *store_query(struct store *store, struct error *err, const char *sql,
                          const char *types, ...);
/* 1 for a row, 0 at the end, or a negative errno value; a NULL `rows` leaves `err` as it is. */
must_check int store_next(sqlite3_stmt *rows, struct error *err);
/* "" for NULL. It lasts until the next row. */
const char *store_text(sqlite3_stmt *rows, int column);
/* A column written with `j`, for the caller to release; NULL if it is NULL. */
json_t *store_json(sqlite3_stmt *rows, int column);
void store_end(sqlite3_stmt **rows);
#define autorows AUTO(store_end)

/* Transactions nest. store_finish() commits if `result` >= 0 and returns it; else it rolls back. */
must_check int store_begin(struct store *store, struct error *err);
must_check int store_finish(struct store *store, int result, struct error *err);

/*
 * Puts every commit so far on the disk, with the names that lead to the database. It is slow, and
 * any thread may call it at any time.
 */
must_check int store_sync(struct store *store, struct error *err);

/* Moves the WAL into the database and gives its room back to the disk. Not in a transaction. */
must_check int store_checkpoint(struct store *store, struct error *err);
/*
 * If most of the database is unused, gives that room back to the disk. For a moment it needs room
 * for what is used. Not in a transaction.
 */
must_check int store_shrink(struct store *store, struct error *err);
