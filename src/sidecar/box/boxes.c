
#include "sidecar/box/boxes.h"

#include <inttypes.h>
#include <sys/param.h>

#include "base/clock.h"
#include "sidecar/box/operations.h"
#include "sidecar/session/close.h"
#include "sidecar/session/view.h"

#define SHARED_KEY "global"

enum {
    KEY_CHARACTERS_MAX = 1024,
    IDLE_CHECK_MIN_MS = 20,
};

static const char *const schema[] = {
    "CREATE TABLE boxes ("
    "  session INTEGER PRIMARY KEY,"
    "  client TEXT NOT NULL,"
    "  reuse_key TEXT NOT NULL,"
    "  used_ms INTEGER," /* NULL once it has stopped */
    "  UNIQUE (client, reuse_key))",
};

/* Only running boxes are in memory. */
struct box {
    uint64_t session;
    int64_t used_ms;
    UT_hash_handle hh;
};

static struct box *running;
static struct event *timer;

static struct box *find_running(uint64_t session)
{
    struct box *box;
    HASH_FIND(hh, running, &session, sizeof session, box);
    return box;
}

static int mark_running(uint64_t session, int64_t used_ms, struct error *err)
{
    struct box *box = find_running(session);
    if (!box && (box = calloc(1, sizeof *box))) {
        box->session = session;
        HASH_ADD(hh, running, session, sizeof box->session, box);
    }
    if (!box || !box->hh.tbl) {
        free(box);
        return error_system(err, ENOMEM, "cannot start the box");
    }
    box->used_ms = used_ms;
    return 0;
}

static void forget(struct box *box)
{
    HASH_DEL(running, box);
    free(box);
}

static void check_idle_in(int64_t ms)
{
    ms = MAX(ms, IDLE_CHECK_MIN_MS);
    evtimer_add(timer, (&(struct timeval){ms / 1000, ms % 1000 * 1000}));
}

static int touch(const struct session *session, struct error *err)
{
    int64_t now = clock_wall_ms();
    if (!evtimer_pending(timer, NULL))
        check_idle_in((int64_t)sidecar.policy->boxes.idle_ms);
    int result = store_run(sidecar.store, err, "UPDATE boxes SET used_ms = ? WHERE session = ?",
                           "ii", now, session->id);
    return result <= 0 ? result : mark_running(session->id, now, err);
}

static void stop_box(struct box *box, struct session *session)
{
    STORE_OR_REPORT("UPDATE boxes SET used_ms = NULL WHERE session = ?", "i", box->session);
    forget(box);
    if (!session || session->closing)
        return;
    session_drop_unused_views(session);
    session_record(session,
                   &(struct audit_record){.kind = LOG_NOTE, .action = "stop", .detail = "idle"});
}

static bool has_open_run(const struct session *session)
{
    const struct run *run = session->runs;
    while (run && run->closing && run->jobs == 0)
        run = run->session_next;
    return run;
}

void boxes_stop_idle(void)
{
    int64_t now = clock_wall_ms(), idle = (int64_t)sidecar.policy->boxes.idle_ms, soonest = -1;
    struct box *box, *next;
    HASH_ITER (hh, running, box, next) {
        struct session *session = session_by_id(box->session);
        if (session && has_open_run(session))
            continue; /* the end of its last run sets the timer */
        int64_t left = session ? MIN(box->used_ms, now) + idle - now : 0;
        if (left <= 0)
            stop_box(box, session);
        else if (soonest < 0 || left < soonest)
            soonest = left;
    }
    if (soonest >= 0)
        check_idle_in(soonest);
}

static void on_timer(evutil_socket_t fd UNUSED, short what UNUSED, void *context UNUSED)
{
    boxes_stop_idle();
}

static uint64_t remaining(void)
{
    boxes_stop_idle();
    uint64_t limit = sidecar.policy->boxes.max, count = HASH_COUNT(running);
    return limit > count ? limit - count : 0;
}

static int check_limits(struct request *request, struct error *err)
{
    uint64_t limit = sidecar.policy->boxes.max;
    if (remaining() > 0)
        return 0;
    return request_over_limit(request, limit, HASH_COUNT(running) + 1, 0, err,
                              "the workspace runs at most %" PRIu64 " boxes; close one with "
                              "session.close, or wait until one is idle",
                              limit);
}

int boxes_wake(struct request *request, struct session *session, struct error *err)
{
    if (!find_running(session->id)) {
        autorows sqlite3_stmt *rows = store_query(
            sidecar.store, err, "SELECT 1 FROM boxes WHERE session = ?", "i", session->id);
        int is_box = store_next(rows, err);
        if (is_box <= 0)
            return is_box;
        if (check_limits(request, err) < 0)
            return error_value(err->number);
    }
    return touch(session, err);
}

void boxes_used(struct session *session)
{
    struct error err;
    if (session && !session->closing && text_starts_with(session->name, "box-") &&
        touch(session, &err) < 0)
        report("%s", err.message);
}

static int check_key(const char *key, struct error *err)
{
    size_t characters = 0;
    for (const char *byte = key; *byte; byte++)
        characters += (*byte & 0xc0) != 0x80;
    if (characters == 0 || characters > KEY_CHARACTERS_MAX)
        return error_code(err, "invalid_request",
                          "\"reuse_key\" has %zu characters; it must have 1 to %d", characters,
                          KEY_CHARACTERS_MAX);
    if (sidecar.policy->boxes.shared_only && strcmp(key, SHARED_KEY) != 0)
        return error_code(err, "invalid_request",
                          "the policy sets boxes.shared-only, so \"reuse_key\" must be "
                          "\"" SHARED_KEY "\"");
    return 0;
}

/* `wanted`, if the caller may have a box of it. For NULL, the only such profile, or "default". */
static const char *choose_profile(const struct caller *caller, const char *wanted,
                                  struct error *err)
{
    const struct policy_strings *offered = &sidecar.policy->boxes.profiles;
    autobuffer struct buffer list = {0};
    const char *last = NULL;
    size_t count = 0;
    for (size_t i = 0; i < offered->count; i++) {
        if (!caller_may_use_profile(caller, offered->items[i]))
            continue;
        last = offered->items[i];
        if (strcmp(last, wanted ? wanted : "default") == 0)
            return last;
        buffer_printf(&list, "%s%s", count++ ? ", " : "", last);
    }
    if (!wanted && count == 1)
        return last;
    if (!list.data)
        error_code(err, "profile_forbidden", "no profile is offered to this caller for boxes");
    else if (wanted)
        error_code(err, "profile_forbidden", "profile %s is not offered for boxes; these are: %s",
                   wanted, list.data);
    else
        error_code(err, "invalid_request", "name the box's \"profile\": one of %s", list.data);
    return NULL;
}

static int find_box(const struct caller *caller, const char *key, struct session **session,
                    struct error *err)
{
    autorows sqlite3_stmt *rows = store_query(
        sidecar.store, err, "SELECT session FROM boxes WHERE client = ? AND reuse_key = ?", "tt",
        caller->client, key);
    int found = store_next(rows, err);
    *session = found > 0 ? session_by_id((uint64_t)sqlite3_column_int64(rows, 0)) : NULL;
    return found;
}

static int reuse_box(struct request *request, struct session *session, struct error *err)
{
    const char *wanted = request_string(request, "profile");
    if (!session_for(request->caller, session->name, err) ||
        !choose_profile(request->caller, wanted ? wanted : session->profile, err))
        return error_value(err->number);
    if (wanted && strcmp(wanted, session->profile) != 0)
        return error_code(err, "session_conflict",
                          "the box of this reuse key has profile %s, which cannot change",
                          session->profile);
    return boxes_wake(request, session, err);
}

static struct session *create_box(struct request *request, const char *key, struct error *err)
{
    const struct caller *caller = request->caller;
    const struct session_choice choice = {
        .profile = choose_profile(caller, request_string(request, "profile"), err),
        .prefix = "box",
    };
    /* One transaction, so that a crash leaves no session that no key leads to. */
    if (!choice.profile || check_limits(request, err) < 0 || store_begin(sidecar.store, err) < 0)
        return NULL;
    struct session *session = session_open(caller, &choice, err);
    int result = session ? store_run(sidecar.store, err,
                                     "INSERT OR REPLACE INTO boxes VALUES (?, ?, ?, NULL)", "itt",
                                     session->id, caller->client, key)
                         : error_value(err->number);
    if (session && result >= 0)
        result = touch(session, err);
    if (store_finish(sidecar.store, result, err) >= 0)
        return session;
    if (session)
        session_close(session, true, NULL, NULL);
    return NULL;
}

int box_acquire(struct request *request, struct error *err)
{
    const char *key = request_string(request, "reuse_key");
    struct session *session;
    if (check_key(key, err) < 0 || find_box(request->caller, key, &session, err) < 0)
        return error_value(err->number);
    bool reused = session && !session->closing;
    if (reused ? reuse_box(request, session, err) < 0 : !(session = create_box(request, key, err)))
        return error_value(err->number);
    request_reply(request, json_pack("{s:s, s:s, s:b}", "session", session->name, "profile",
                                     session->profile, "reused", reused));
    return 0;
}

void boxes_session_closed(struct session *session)
{
    struct box *box = find_running(session->id);
    if (box)
        forget(box);
    STORE_OR_REPORT("DELETE FROM boxes WHERE session = ?", "i", session->id);
}

void boxes_status(json_t *result)
{
    json_object_set_new(result, "limit", json_integer((json_int_t)sidecar.policy->boxes.max));
    json_object_set_new(result, "remaining", json_integer((json_int_t)remaining()));
}

int boxes_start(struct error *err)
{
    timer = evtimer_new(sidecar.loop, on_timer, NULL);
    if (!timer)
        return error_system(err, ENOMEM, "cannot start the boxes");
    int result = store_migrate(sidecar.store, "boxes", schema, ARRAY_SIZE(schema), err);
    if (result < 0)
        return result;
    autorows sqlite3_stmt *rows = store_query(
        sidecar.store, err, "SELECT session, used_ms FROM boxes WHERE used_ms NOT NULL", "");
    while (result >= 0 && (result = store_next(rows, err)) > 0)
        result = mark_running((uint64_t)sqlite3_column_int64(rows, 0),
                              sqlite3_column_int64(rows, 1), err);
    if (running)
        check_idle_in(0);
    return result;
}
