
#include "sidecar/journal/journal.h"

#include <inttypes.h>
#include <string.h>
#include <utlist.h>

#include "base/clock.h"
#include "sidecar/journal/rows.h"
#include "sidecar/run/run.h"
#include "sidecar/worker.h"

enum {
    KEY_LIMIT = 1024,
    SHARED_LIMIT = 256 << 20, /* bytes for a caller's requests that name no session */
};

struct label {
    char text[CLIENT_LIMIT + 16];
};

/* A key that is under way in this process. */
struct active_key {
    struct label scope;
    const char *key; /* in `name` */
    struct request *request;
    uint64_t payer; /* a session, or 0 */
    int64_t began_ms;
    bool on_disk;
    struct request *repeats;   /* the same request, sent again meanwhile */
    struct request *followers; /* see journal_follow() */
    struct active_key *prev, *next;
    UT_hash_handle hh;
    char name[]; /* scope, newline, key */
};

static struct {
    struct active_key *entries; /* the oldest first */
    /* One sync serves all keys that came while the last one ran, and they start in order. */
    struct active_key *waiting, *syncing;
    bool sync_running;
    int sync_result;
    struct error sync_error;
    struct event *cleanup;
    bool cleanup_is_near;
} journal;

static struct label numbered(const char *kind, uint64_t id)
{
    struct label label;
    snprintf(label.text, sizeof label.text, "%s:%" PRIu64, kind, id);
    return label;
}

/*
 * Runs that share a box must not get each other's replies. A run that was made for one command has
 * its session's keys, since a repeat after a crash comes from another such run.
 */
static struct label scope_of(const struct caller *caller)
{
    if (caller->kind == CALLER_SESSION) {
        const struct run *run = run_in_session(caller->session, caller->run);
        return run && !run->transient ? numbered("run", run->id)
                                      : numbered("session", caller->session->id);
    }
    struct label label = {"owner"};
    if (caller->kind == CALLER_HUB)
        snprintf(label.text, sizeof label.text, "client:%s", caller->client);
    return label;
}

static int add_to_hash(const char *text, size_t length, void *hash)
{
    sha256_add(hash, text, length);
    return 0;
}

static int digest_of(const struct request *request, struct sha256_digest *digest, struct error *err)
{
    struct sha256 *hash = sha256_begin(err);
    if (!hash)
        return error_value(err->number);
    autojson json_t *content = json_copy(request->body);
    json_object_del(content, "id");
    if (content &&
        json_dump_callback(content, add_to_hash, hash, JSON_COMPACT | JSON_SORT_KEYS) == 0)
        return sha256_end(hash, digest, err);
    sha256_end(hash, NULL, NULL);
    return error_system(err, ENOMEM, "cannot read the request");
}

static void log_failure(int result, const struct error *err)
{
    if (result < 0)
        report("journal: %s", err->message);
}

/* Steady traffic must not put it off for ever. */
static void schedule_cleanup(long seconds)
{
    if (!journal.cleanup_is_near)
        event_add(journal.cleanup, &(struct timeval){seconds, 0});
    journal.cleanup_is_near |= seconds <= 1;
}

/* Tells the audit log, which shares the session's limit, what its rows take. Accepts NULL. */
static void charge(const struct session *session)
{
    if (!session)
        return;
    struct error err;
    int64_t used = journal_rows_usage(numbered("session", session->id).text, &err);
    if (used < 0)
        log_failure((int)used, &err);
    else
        audit_charge(sidecar.audit, session->id, (uint64_t)used);
}

static void charge_all(void)
{
    for (struct session *each = session_next(NULL); each; each = session_next(each))
        charge(each);
}

static void on_reply(struct request *request, json_t *reply, bool refused)
{
    autofree struct active_key *entry = request->intercept_context;
    HASH_DEL(journal.entries, entry);
    /* If either fails the key stays as started, which is the safe side: it is then uncertain. */
    struct error err;
    if (refused)
        log_failure(journal_rows_remove(entry->scope.text, entry->key, &err), &err);
    else
        log_failure(journal_rows_answer(entry->scope.text, entry->key, reply, &err), &err);
    charge(session_by_id(entry->payer));
    schedule_cleanup(1);
    while (entry->repeats)
        request_deliver(request_dequeue(&entry->repeats), json_copy(reply));
    request_deliver(request, reply);
}

static void begin(struct active_key *entry)
{
    /* A handler needs a caller. If the first has gone, one who repeated it takes its place. */
    while (!entry->request->caller && entry->repeats) {
        struct request *gone = entry->request;
        entry->request = request_dequeue(&entry->repeats);
        entry->request->intercept = on_reply;
        entry->request->intercept_context = entry;
        request_deliver(gone, json_object());
    }
    entry->on_disk = true;
    struct request *followers = steal_pointer(&entry->followers);
    if (journal.sync_result < 0)
        request_refuse(entry->request, &journal.sync_error);
    else
        request_execute(entry->request);
    while (followers) {
        struct request *follower = request_dequeue(&followers);
        if (follower->caller)
            request_execute(follower);
        else
            request_refuse(follower, &(struct error){EPIPE, "unavailable", "the caller left"});
    }
}

static void sync_store(void *context UNUSED)
{
    journal.sync_result = store_sync(sidecar.store, &journal.sync_error);
}

static void start_sync(void);

static void on_synced(void *context UNUSED)
{
    while (journal.syncing) {
        struct active_key *entry = journal.syncing;
        DL_DELETE(journal.syncing, entry);
        begin(entry);
    }
    journal.sync_running = false;
    if (journal.waiting)
        start_sync();
}

static void start_sync(void)
{
    if (journal.sync_running)
        return;
    journal.sync_running = true;
    journal.syncing = steal_pointer(&journal.waiting);
    worker_submit(sync_store, on_synced, NULL);
}

bool journal_follow(const struct request *earlier, struct request *request)
{
    struct active_key *entry = earlier->intercept_context;
    if (!entry || entry->on_disk)
        return false;
    request_enqueue(&entry->followers, request);
    return true;
}

/* The session whose limit the request counts towards, so that no session can use up another's. */
static const struct session *payer(const struct request *request)
{
    const struct caller *caller = request->caller;
    const char *session = request_string(request, "session"), *run = request_string(request, "run");
    struct error ignored;
    if (caller->kind == CALLER_SESSION)
        return caller->session;
    if (session)
        return session_for(caller, session, &ignored);
    const struct run *found = run ? run_for(caller, run, &ignored) : NULL;
    return found ? found->session : NULL;
}

static int check_limit(struct request *request, const struct session *session,
                       struct label *account, struct error *err)
{
    const struct policy_profile *profile = session ? session_profile(session, err) : NULL;
    uint64_t limit = profile ? run_limits(profile).audit : SHARED_LIMIT;
    *account = session ? numbered("session", session->id) : scope_of(request->caller);
    int64_t used = journal_rows_usage(account->text, err);
    if (used < 0)
        return (int)used;
    uint64_t logged = session ? audit_bytes(sidecar.audit, session->id) : 0;
    /* Those in charge of a session can always stop and close it. */
    bool stops_work = request->caller->kind != CALLER_SESSION &&
                      request->operation->flags & (OPERATION_WHEN_REVOKED | OPERATION_UNCOUNTED);
    if ((uint64_t)used + logged < limit || stops_work)
        return 0;
    if (!session)
        return request_over_limit(request, limit, (uint64_t)used, 0, err,
                                  "the journal is full: the limit is %" PRIu64
                                  " bytes, and an answer is kept for %d hours",
                                  limit, JOURNAL_ANSWER_HOURS);
    audit_explain_full(session->name, limit, (uint64_t)used, err);
    return request_over_limit(request, limit, (uint64_t)used + logged, 0, err, "%s", err->message);
}

/* Takes over `fresh` if it succeeds. */
static int admit(struct active_key **fresh, const struct sha256_digest *digest, struct error *err)
{
    struct active_key *entry = *fresh;
    struct label account;
    const struct session *session = payer(entry->request);
    int result = check_limit(entry->request, session, &account, err);
    if (result < 0)
        return result;
    HASH_ADD_KEYPTR(hh, journal.entries, entry->name, strlen(entry->name), entry);
    if (!entry->hh.tbl)
        return error_system(err, ENOMEM, "cannot record the key");
    result = journal_rows_add(entry->scope.text, entry->key, account.text, digest, err);
    if (result < 0) {
        HASH_DEL(journal.entries, entry);
        return result;
    }
    *fresh = NULL;
    entry->payer = session ? session->id : 0;
    charge(session);
    entry->request->intercept = on_reply;
    entry->request->intercept_context = entry;
    DL_APPEND(journal.waiting, entry);
    start_sync();
    return 0;
}

static struct active_key *entry_new(struct request *request, const char *key)
{
    struct label scope = scope_of(request->caller);
    size_t size = strlen(scope.text) + strlen(key) + 2;
    struct active_key *entry = calloc(1, sizeof *entry + size);
    if (!entry)
        return NULL;
    snprintf(entry->name, size, "%s\n%s", scope.text, key);
    entry->scope = scope;
    entry->key = entry->name + strlen(scope.text) + 1;
    entry->request = request;
    entry->began_ms = clock_wall_ms();
    return entry;
}

int journal_execute(struct request *request, struct error *err)
{
    const char *key = request_string(request, "idempotency_key");
    if (!*key || strlen(key) > KEY_LIMIT)
        return error_code(err, "invalid_request", "\"idempotency_key\" must have 1 to %d bytes",
                          KEY_LIMIT);
    autofree struct active_key *fresh = entry_new(request, key);
    if (!fresh)
        return error_system(err, ENOMEM, "cannot record the key");
    struct sha256_digest digest;
    struct journal_row row = {JOURNAL_UNKNOWN};
    int result =
        digest_of(request, &digest, err) ?: journal_rows_find(fresh->scope.text, key, &row, err);
    if (result < 0)
        return result;
    if (row.state == JOURNAL_UNKNOWN)
        return admit(&fresh, &digest, err);

    autojson json_t *reply = row.reply;
    struct active_key *running;
    HASH_FIND_STR(journal.entries, fresh->name, running);
    if (row.state == JOURNAL_EXPIRED && !running)
        return error_code(err, "command_expired",
                          "this key was used more than %d hours ago, and its answer is gone",
                          JOURNAL_ANSWER_HOURS);
    if (strcmp(row.digest.hex, digest.hex) != 0)
        return error_code(err, "idempotency_conflict",
                          "this key was used for a request with other content; choose a new key");
    if (running) {
        request_enqueue(&running->repeats, request);
        return 0;
    }
    if (!reply)
        return error_code(err, "command_uncertain",
                          "the request with this key was under way when the sidecar stopped; it "
                          "will not run again, so check its effect before you use a new key");
    request_deliver(request, json_incref(reply));
    return 0;
}

/* Soon after an answer, and at the start: drops what is old and puts new answers on the disk. */
static void on_cleanup(evutil_socket_t fd UNUSED, short what UNUSED, void *context UNUSED)
{
    struct error err;
    int expired =
        journal_rows_expire(journal.entries ? journal.entries->began_ms : INT64_MAX, &err);
    log_failure(expired, &err);
    if (expired > 0)
        charge_all();
    journal.cleanup_is_near = false;
    schedule_cleanup(expired > 0 ? 0 : 3600);
    if (expired <= 0)
        start_sync();
}

static int start(struct error *err)
{
    journal.cleanup = evtimer_new(sidecar.loop, on_cleanup, NULL);
    if (!journal.cleanup)
        return error_system(err, ENOMEM, "cannot start the journal");
    schedule_cleanup(1);
    int result = journal_rows_open(err);
    if (result == 0)
        charge_all();
    return result;
}

static void on_session_closed(struct session *session)
{
    struct error err;
    log_failure(journal_rows_remove(numbered("session", session->id).text, NULL, &err), &err);
}

static void on_run_closed(struct run *run)
{
    struct error err;
    if (run->transient)
        return;
    log_failure(journal_rows_remove(numbered("run", run->id).text, NULL, &err), &err);
    charge(run->session);
}

const struct op_group journal_op_group = {
    .start = start,
    .session_closed = on_session_closed,
    .run_closed = on_run_closed,
};
