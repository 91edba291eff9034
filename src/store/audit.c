/* Queueing records, and writing them in batches. */
#include "store/audit_private.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"

enum {
    BATCH_MS = 100,
    RETRY_MS = 1000,
    REPEAT_MS = 60 * 1000,
    ROW_OVERHEAD = 48,
    QUEUE_BYTES_MAX = 32 << 20, /* for each session, so that a flood loses only its own records */
};

static const char *const schema[] = {
    "CREATE TABLE sessions (id INTEGER PRIMARY KEY, name TEXT NOT NULL, bytes INTEGER NOT NULL,"
    " closed INTEGER);"
    "CREATE TABLE records (id INTEGER PRIMARY KEY AUTOINCREMENT, session INTEGER NOT NULL,"
    " run TEXT NOT NULL, kind INTEGER NOT NULL, time INTEGER NOT NULL, last INTEGER NOT NULL,"
    " count INTEGER NOT NULL, pid INTEGER NOT NULL, action TEXT NOT NULL, path TEXT NOT NULL,"
    " detail TEXT NOT NULL);"
    /* Changes and reads are the bulk, and cost no index entry. */
    "CREATE INDEX notable ON records (session) WHERE kind > 1",
    "ALTER TABLE records ADD COLUMN hint TEXT NOT NULL DEFAULT ''",
};

struct queued_record {
    struct queued_record *next;
    struct account *account;
    struct audit_record record;
    int64_t last_ms;
    uint64_t hash; /* 0 for a kind that is never merged */
    size_t size;
    bool over_limit;
    char text[];
};

struct account *audit_account(struct audit *audit, uint64_t session, bool make)
{
    struct account *account;
    HASH_FIND(hh, audit->accounts, &session, sizeof session, account);
    if (account || !make || !(account = calloc(1, sizeof *account)))
        return account;
    account->session = session;
    HASH_ADD(hh, audit->accounts, session, sizeof session, account);
    if (account->hh.tbl)
        return account;
    free(account);
    return NULL;
}

static uint64_t used_by(const struct account *account)
{
    return account->stored + account->queued + account->charged;
}

static struct queued_record *entry_new(struct account *account, const struct audit_record *record)
{
    struct audit_record copy = *record;
    const char **texts[] = {&copy.run, &copy.action, &copy.path, &copy.detail, &copy.hint};
    size_t length = 0;
    for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
        length += (*texts[i] ? strlen(*texts[i]) : 0) + 1;
    struct queued_record *entry = malloc(sizeof *entry + length);
    if (!entry)
        return NULL;
    *entry = (struct queued_record){.account = account, .last_ms = copy.time_ms};
    char *at = entry->text;
    for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
        const char *text = *texts[i] ? *texts[i] : "";
        *texts[i] = at;
        at = stpcpy(at, text) + 1;
    }
    entry->record = copy;
    entry->size = length + ROW_OVERHEAD;
    if (copy.kind <= LOG_DROPPED)
        entry->hash = hash_keyed(copy.session << 4 | copy.kind, entry->text, length) | 1ULL << 63;
    return entry;
}

/* Adds to the count of an equal recent row. Returns whether there was one. */
static int count_repeat(struct audit *audit, const struct queued_record *entry,
                        const struct recent_row *slot, struct error *err)
{
    if (!entry->hash || slot->hash != entry->hash || entry->last_ms - slot->time_ms > REPEAT_MS)
        return 0;
    return store_run(audit->store, err,
                     "UPDATE records SET count = count + ?, last = ? WHERE id = ?", "iii",
                     entry->record.count, entry->last_ms, slot->id);
}

static int insert(struct audit *audit, const struct queued_record *entry, struct recent_row *slot,
                  struct error *err)
{
    const struct audit_record *record = &entry->record;
    int result = store_run(audit->store, err,
                           "INSERT INTO records VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                           "itdiiidtttt", record->session, record->run, (int)record->kind,
                           record->time_ms, entry->last_ms, record->count, record->pid,
                           record->action, record->path, record->detail, record->hint);
    if (result < 0)
        return result;
    if (entry->hash)
        *slot = (struct recent_row){entry->hash, store_last_id(audit->store), record->time_ms};
    entry->account->added += entry->size;
    entry->account->touched = true;
    return 0;
}

static struct queued_record *loss_entry(struct account *account, uint64_t count, const char *why)
{
    struct audit_record record = {.session = account->session,
                                  .kind = LOG_DROPPED,
                                  .time_ms = clock_wall_ms(),
                                  .count = count,
                                  .action = "dropped",
                                  .detail = why};
    return entry_new(account, &record);
}

static int write_entry(struct audit *audit, const struct queued_record *entry, struct error *err)
{
    struct recent_row *slot = &audit->written[entry->hash % REPEAT_SLOTS];
    int result = count_repeat(audit, entry, slot, err);
    if (result != 0 || !entry->over_limit)
        return result ?: insert(audit, entry, slot, err);
    autofree struct queued_record *loss =
        loss_entry(entry->account, entry->record.count, "the session's audit log is full");
    if (!loss)
        return error_system(err, ENOMEM, "cannot write the audit log");
    slot = &entry->account->full_row;
    return count_repeat(audit, loss, slot, err) ?: insert(audit, loss, slot, err);
}

static int write_batch(struct audit *audit, const struct queued_record *batch, struct error *err)
{
    int result = store_begin(audit->store, err);
    if (result < 0)
        return result;
    for (const struct queued_record *entry = batch; entry && result >= 0; entry = entry->next)
        result = write_entry(audit, entry, err);
    for (const struct queued_record *entry = batch; entry && result >= 0; entry = entry->next) {
        struct account *account = entry->account;
        if (account->touched)
            result = store_run(audit->store, err,
                               "INSERT INTO sessions VALUES (?1, ?2, ?3, NULL)"
                               " ON CONFLICT DO UPDATE SET bytes = bytes + ?3",
                               "iti", account->session, account->name, account->added);
        account->touched = false;
    }
    return store_finish(audit->store, result, err);
}

static void enqueue(struct audit *audit, struct queued_record *entry)
{
    struct account *account = entry->account;
    /* The end of a command is always kept: a full log lets no new one begin. */
    entry->over_limit = entry->record.kind != LOG_EXIT && entry->record.kind != LOG_DROPPED &&
                        !entry->record.passes_limit && used_by(account) >= account->limit;
    account->queued += entry->size;
    *audit->tail = entry;
    audit->tail = &entry->next;
}

static struct queued_record *take_queue(struct audit *audit)
{
    HOLD(&audit->queue_lock);
    for (struct account *account = audit->accounts; account; account = account->hh.next) {
        struct queued_record *loss = NULL;
        if (account->lost && !audit->failure.number)
            loss = loss_entry(account, account->lost, "they came faster than they could be stored");
        if (loss) {
            enqueue(audit, loss);
            account->lost = 0;
        }
    }
    struct queued_record *batch = audit->head;
    audit->head = NULL;
    audit->tail = &audit->head;
    if (batch)
        memset(audit->queued, 0, sizeof audit->queued);
    return batch;
}

/* Frees a batch that was written, or puts one that was not back in front of the queue. */
static void finish_batch(struct audit *audit, struct queued_record *batch,
                         const struct error *failure)
{
    pthread_mutex_lock(&audit->queue_lock);
    struct queued_record *last = NULL;
    for (struct queued_record *entry = batch; entry; last = entry, entry = entry->next) {
        struct account *account = entry->account;
        if (!failure) {
            account->stored += account->added;
            account->queued -= entry->size;
        } else {
            account->full_row.hash = 0;
        }
        account->added = 0;
        account->touched = false;
    }
    audit->failure.number = 0;
    if (failure) {
        audit->failure = *failure;
        memset(audit->written, 0, sizeof audit->written);
        if (!audit->head)
            audit->tail = &last->next;
        last->next = audit->head;
        audit->head = steal_pointer(&batch);
    }
    pthread_mutex_unlock(&audit->queue_lock);
    for (struct queued_record *next; batch; batch = next) {
        next = batch->next;
        free(batch);
    }
}

int audit_flush_locked(struct audit *audit, struct error *err)
{
    struct queued_record *batch = take_queue(audit);
    if (!batch)
        return 0;
    struct error failure;
    int result = write_batch(audit, batch, &failure);
    finish_batch(audit, batch, result < 0 ? &failure : NULL);
    return result < 0 ? error_set(err, result, "%s", failure.message) : 0;
}

int audit_flush(struct audit *audit, struct error *err)
{
    HOLD(&audit->write_lock);
    return audit_flush_locked(audit, err);
}

static void *write_batches(void *context)
{
    struct audit *audit = context;
    HOLD(&audit->queue_lock);
    while (!audit->stopping) {
        if (!audit->head) {
            pthread_cond_wait(&audit->wake, &audit->queue_lock);
            continue;
        }
        bool failed = audit->failure.number != 0;
        int64_t due = clock_monotonic_ms() + (failed ? RETRY_MS : BATCH_MS);
        while (!audit->stopping && lock_wait_until(&audit->wake, &audit->queue_lock, due))
            continue;
        pthread_mutex_unlock(&audit->queue_lock);
        struct error err;
        if (audit_flush(audit, &err) < 0 && !failed)
            report("%s", err.message);
        pthread_mutex_lock(&audit->queue_lock);
    }
    return NULL;
}

void audit_add(struct audit *audit, const struct audit_record *record, uint64_t limit)
{
    autofree struct queued_record *entry = entry_new(NULL, record);
    HOLD(&audit->queue_lock);
    struct account *account = audit_account(audit, record->session, true);
    struct queued_record **slot = &audit->queued[entry ? entry->hash % REPEAT_SLOTS : 0];
    if (account && !account->name[0])
        snprintf(account->name, sizeof account->name, "%s", record->session_name);
    if (entry && entry->hash && *slot && (*slot)->hash == entry->hash) {
        (*slot)->record.count += record->count;
        (*slot)->last_ms = record->time_ms;
    } else if (entry && account &&
               (account->queued < QUEUE_BYTES_MAX || record->kind == LOG_EXIT ||
                record->passes_limit)) {
        if (!audit->head)
            pthread_cond_signal(&audit->wake);
        account->limit = limit;
        entry->account = account;
        *slot = entry;
        enqueue(audit, steal_pointer(&entry));
    } else if (account) {
        account->lost += record->count;
    }
}

void audit_explain_full(const char *name, uint64_t limit, uint64_t charged, struct error *err)
{
    error_fill(err, EDQUOT, "limit_exceeded",
               "the audit log of session %s is full (%" PRIu64 " bytes)", name, limit);
    if (charged)
        error_fill(err, EDQUOT, "limit_exceeded",
                   "%s, of which the journal of its idempotency keys takes %" PRIu64
                   " until they expire",
                   err->message, charged);
    if (charged < limit)
        error_fill(err, EDQUOT, "limit_exceeded",
                   "%s; empty it with \"sbxfs log --clear -s %s\", or raise limits.audit",
                   err->message, name);
    else
        error_fill(err, EDQUOT, "limit_exceeded",
                   "%s; wait, use a new session, or raise limits.audit", err->message);
}

/* The owner may have made room a moment ago, and the writer tries only once a second. */
static void retry_failed_write(struct audit *audit)
{
    pthread_mutex_lock(&audit->queue_lock);
    bool failed = audit->failure.number != 0;
    pthread_mutex_unlock(&audit->queue_lock);
    if (failed) {
        HOLD(&audit->write_lock);
        audit_flush_locked(audit, NULL);
    }
}

int audit_check(struct audit *audit, uint64_t session, const char *name, uint64_t limit,
                struct error *err)
{
    retry_failed_write(audit);
    HOLD(&audit->queue_lock);
    const struct account *account = audit_account(audit, session, false);
    if (audit->failure.number)
        return ERROR_WITH(err, audit->failure.number, "unavailable",
                          "no new work starts while the audit log cannot be written: %s",
                          audit->failure.message);
    if (!account || used_by(account) < limit)
        return 0;
    audit_explain_full(name, limit, account->charged, err);
    return -EDQUOT;
}

void audit_charge(struct audit *audit, uint64_t session, uint64_t bytes)
{
    HOLD(&audit->queue_lock);
    struct account *account = audit_account(audit, session, bytes > 0);
    if (account)
        account->charged = bytes;
}

uint64_t audit_bytes(struct audit *audit, uint64_t session)
{
    HOLD(&audit->queue_lock);
    const struct account *account = audit_account(audit, session, false);
    return account ? account->stored + account->queued : 0;
}

static int load_accounts(struct audit *audit, struct error *err)
{
    autorows sqlite3_stmt *rows = store_query(
        audit->store, err, "SELECT id, name, bytes FROM sessions WHERE closed IS NULL", "");
    int more;
    while ((more = store_next(rows, err)) > 0) {
        struct account *account =
            audit_account(audit, (uint64_t)sqlite3_column_int64(rows, 0), true);
        if (!account)
            return error_system(err, ENOMEM, "cannot open the audit log");
        snprintf(account->name, sizeof account->name, "%s", store_text(rows, 1));
        account->stored = (uint64_t)sqlite3_column_int64(rows, 2);
    }
    return more;
}

struct audit *audit_open(const char *path, struct error *err)
{
    struct audit *audit = calloc(1, sizeof *audit);
    if (!audit) {
        error_system(err, ENOMEM, "cannot open %s", path);
        return NULL;
    }
    pthread_mutex_init(&audit->queue_lock, NULL);
    pthread_mutex_init(&audit->write_lock, NULL);
    pthread_cond_init(&audit->wake, NULL);
    audit->tail = &audit->head;
    if ((audit->store = store_open(path, err)) &&
        store_migrate(audit->store, "audit", schema, ARRAY_SIZE(schema), err) == 0 &&
        load_accounts(audit, err) == 0) {
        int failed = pthread_create(&audit->writer, NULL, write_batches, audit);
        audit->has_writer = !failed;
        if (!failed)
            return audit;
        error_system(err, failed, "cannot start writing %s", path);
    }
    audit_close(audit);
    return NULL;
}

void audit_close(struct audit *audit)
{
    if (!audit)
        return;
    if (audit->has_writer) {
        pthread_mutex_lock(&audit->queue_lock);
        audit->stopping = true;
        pthread_cond_signal(&audit->wake);
        pthread_mutex_unlock(&audit->queue_lock);
        pthread_join(audit->writer, NULL);
        audit_flush_locked(audit, NULL);
    }
    finish_batch(audit, take_queue(audit), NULL);
    HASH_DRAIN (account, audit->accounts)
        free(account);
    store_close(audit->store);
    free(audit);
}
