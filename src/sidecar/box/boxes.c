
#include "sidecar/box/boxes.h"

#include <inttypes.h>
#include <sys/param.h>
#include <utlist.h>

#include "base/clock.h"
#include "http/loop.h"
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

static struct session *running;
static struct event *timer;

static void mark_running(struct session *box, int64_t used_ms)
{
    if (!box->box_prev)
        DL_APPEND2(running, box, box_prev, box_next);
    box->box_used_ms = used_ms;
}

static void mark_stopped(struct session *box)
{
    if (box->box_prev)
        DL_DELETE2(running, box, box_prev, box_next);
    box->box_prev = NULL;
}

static void check_idle_in(int64_t ms)
{
    loop_arm(timer, MAX(ms, IDLE_CHECK_MIN_MS));
}

static int touch(struct session *session, struct error *err)
{
    int64_t now = clock_wall_ms();
    if (!evtimer_pending(timer, NULL))
        check_idle_in((int64_t)sidecar.policy->boxes.idle_ms);
    int result = store_run(sidecar.store, err, "UPDATE boxes SET used_ms = ? WHERE session = ?",
                           "ii", now, session->id);
    if (result > 0)
        mark_running(session, now);
    return MIN(result, 0);
}

static void stop_box(struct session *box)
{
    STORE_OR_REPORT("UPDATE boxes SET used_ms = NULL WHERE session = ?", "i", box->id);
    mark_stopped(box);
    if (box->closing)
        return;
    session_drop_unused_views(box);
    session_note(box, "stop", "idle");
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
    struct session *box, *next;
    DL_FOREACH_SAFE2 (running, box, next, box_next) {
        if (has_open_run(box))
            continue; /* the end of its last run sets the timer */
        int64_t left = MIN(box->box_used_ms, now) + idle - now;
        if (left <= 0)
            stop_box(box);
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

static uint64_t count_running(void)
{
    boxes_stop_idle();
    uint64_t count;
    const struct session *box;
    DL_COUNT2(running, box, count, box_next);
    return count;
}

static int check_limits(struct request *request, struct error *err)
{
    uint64_t limit = sidecar.policy->boxes.max, count = count_running();
    if (count < limit)
        return 0;
    return request_over_limit(request, limit, count + 1, 0, err,
                              "the workspace runs at most %" PRIu64 " boxes; close one with "
                              "session.close, or wait until one is idle",
                              limit);
}

int boxes_wake(struct request *request, struct session *session, struct error *err)
{
    if (!session->box_prev) {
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
    mark_stopped(session);
    STORE_OR_REPORT("DELETE FROM boxes WHERE session = ?", "i", session->id);
}

void boxes_status(json_t *result)
{
    uint64_t limit = sidecar.policy->boxes.max, count = count_running();
    json_object_set_new(result, "limit", json_integer((json_int_t)limit));
    json_object_set_new(result, "remaining", json_integer((json_int_t)(limit - MIN(count, limit))));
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
    while ((result = store_next(rows, err)) > 0) {
        struct session *box = session_by_id((uint64_t)sqlite3_column_int64(rows, 0));
        if (box)
            mark_running(box, sqlite3_column_int64(rows, 1));
    }
    if (running)
        check_idle_in(0);
    return result;
}
