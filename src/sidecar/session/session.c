/* The table of sessions, in memory and in the store, and what the daemon is told of them. */

#include "sidecar/session/session.h"

#include <string.h>

#include "base/base64.h"
#include "base/clock.h"
#include "base/file.h"
#include "ipc/layout.h"
#include "ipc/session_judge.h"
#include "policy/match/need.h"
#include "policy/match/verdict.h"
#include "sidecar/approval/questions.h"
#include "sidecar/lifetime.h"
#include "sidecar/run/job.h"
#include "sidecar/session/flags.h"
#include "sidecar/worker.h"

static const char *const schema[] = {
    "CREATE TABLE sessions (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL UNIQUE,"
    " profile TEXT NOT NULL, client TEXT NOT NULL, allow TEXT, draft INTEGER NOT NULL,"
    " fresh INTEGER NOT NULL, audit_reads INTEGER NOT NULL, closing INTEGER NOT NULL,"
    " created INTEGER NOT NULL)",
    "ALTER TABLE sessions ADD COLUMN saved_flags TEXT;"
    "ALTER TABLE sessions ADD COLUMN saved_rules TEXT;"
    "ALTER TABLE sessions ADD COLUMN rules TEXT",
    "ALTER TABLE sessions ADD COLUMN cached_parts TEXT",
};

static struct session *by_name, *by_id;

struct session *session_ref(struct session *session)
{
    session->references++;
    return session;
}

void session_unref(struct session *session)
{
    if (!session || --session->references > 0)
        return;
    if (session->idle_timer)
        event_free(session->idle_timer);
    json_decref(session->allow);
    json_decref(session->saved_flags);
    json_decref(session->saved_rules);
    json_decref(session->rules);
    json_decref(session->cached_parts);
    free(session->first_path);
    free(session);
}

struct session *session_by_id(uint64_t id)
{
    struct session *session;
    HASH_FIND(by_id, by_id, &id, sizeof id, session);
    return session;
}

struct session *session_by_name(const char *name)
{
    struct session *session;
    HASH_FIND_STR(by_name, name, session);
    return session;
}

struct session *session_next(const struct session *session)
{
    return session ? session->hh.next : by_name;
}

size_t session_count(void)
{
    return HASH_COUNT(by_name);
}

static struct session *add(const struct session *settings)
{
    struct session *session = malloc(sizeof *session);
    if (!session)
        return NULL;
    *session = *settings;
    session->references = 1;
    json_incref(session->allow);
    json_incref(session->saved_flags);
    json_incref(session->saved_rules);
    json_incref(session->rules);
    json_incref(session->cached_parts);
    HASH_ADD_STR(by_name, name, session);
    if (session->hh.tbl) {
        HASH_ADD(by_id, by_id, id, sizeof session->id, session);
        if (session->by_id.tbl)
            return session;
        HASH_DELETE(hh, by_name, session);
    }
    session_unref(session);
    return NULL;
}

static int delete_row(uint64_t id, struct error *err)
{
    return store_run(sidecar.store, err, "DELETE FROM sessions WHERE id = ?", "i", id);
}

void session_forget(struct session *session)
{
    struct error err;
    if (delete_row(session->id, &err) < 0)
        report("%s", err.message);
    HASH_DELETE(hh, by_name, session);
    HASH_DELETE(by_id, by_id, session);
    session_unref(session);
}

/*
 * A loss of power can undo a row and leave its folder. That id is passed over, so that the new
 * session inherits nothing.
 */
static int insert_row(struct session *session, struct error *err)
{
    for (;;) {
        int result = store_run(
            sidecar.store, err,
            "INSERT INTO sessions VALUES (NULL, ?, ?, ?, ?, ?, ?, 0, 0, ?, ?, ?, ?, NULL)",
            "tttjddijjj", session->name, session->profile, session->client, session->allow,
            session->draft, session->transient, session->created_ms, session->saved_flags,
            session->saved_rules, session->rules);
        if (result < 0)
            return result;
        session->id = (uint64_t)store_last_id(sidecar.store);
        autofree char *dir = layout_session(sidecar.workspace.dir, session->id, "");
        if (!dir || access(dir, F_OK) < 0)
            return 0;
        if ((result = delete_row(session->id, err)) < 0)
            return result;
    }
}

static void sync_store(void *context UNUSED)
{
    struct error err;
    if (store_sync(sidecar.store, &err) < 0)
        report("%s", err.message);
}

struct session *session_create(const struct session *settings, struct error *err)
{
    struct session copy = *settings;
    copy.created_ms = clock_wall_ms();
    if (insert_row(&copy, err) < 0)
        return NULL;
    struct session *session = add(&copy);
    if (!session) {
        delete_row(copy.id, NULL);
        out_of_memory(err);
        return NULL;
    }
    if (session->draft || session->client[0])
        worker_submit(sync_store, NULL, NULL);
    session_note(session, "open", session->profile);
    return session;
}

int session_save(const struct session *session, struct error *err)
{
    return store_run(sidecar.store, err,
                     "UPDATE sessions SET fresh = ?, audit_reads = ?, closing = ?, saved_flags = ?,"
                     " saved_rules = ?, rules = ?, cached_parts = ? WHERE id = ?",
                     "dddjjjji", session->transient, session->audit_reads, session->closing,
                     session->saved_flags, session->saved_rules, session->rules,
                     session->cached_parts, session->id);
}

int sessions_schema_version(void)
{
    return ARRAY_SIZE(schema);
}

int sessions_load(struct error *err)
{
    int more = store_migrate(sidecar.store, "sessions", schema, ARRAY_SIZE(schema), err);
    if (more < 0)
        return more;
    autorows sqlite3_stmt *rows =
        store_query(sidecar.store, err, "SELECT * FROM sessions ORDER BY id", "");
    while ((more = store_next(rows, err)) > 0) {
        autojson json_t *allow = store_json(rows, 4), *saved_flags = store_json(rows, 10);
        autojson json_t *saved_rules = store_json(rows, 11), *rules = store_json(rows, 12);
        autojson json_t *cached_parts = store_json(rows, 13);
        struct session settings = {.id = (uint64_t)sqlite3_column_int64(rows, 0),
                                   .allow = allow,
                                   .saved_flags = saved_flags,
                                   .saved_rules = saved_rules,
                                   /* Commands outlive a sidecar, and no daemon. */
                                   .rules = lifetime.takeover ? rules : saved_rules,
                                   .cached_parts = cached_parts,
                                   .draft = sqlite3_column_int(rows, 5),
                                   .transient = sqlite3_column_int(rows, 6),
                                   .audit_reads = sqlite3_column_int(rows, 7),
                                   .closing = sqlite3_column_int(rows, 8),
                                   .created_ms = sqlite3_column_int64(rows, 9)};
        snprintf(settings.name, sizeof settings.name, "%s", store_text(rows, 1));
        snprintf(settings.profile, sizeof settings.profile, "%s", store_text(rows, 2));
        snprintf(settings.client, sizeof settings.client, "%s", store_text(rows, 3));
        /* A box is pinned only at its first command, which may come after a restart. */
        const struct policy_profile *profile = session_profile(&settings, NULL);
        settings.wants_pin = settings.draft && profile && profile->pin;
        if (*store_text(rows, 4) && !json_is_object(allow))
            return error_set(err, EIO, "cannot read the allowlist of session %s", settings.name);
        if ((*store_text(rows, 11) && !saved_rules) || (*store_text(rows, 12) && !rules))
            return error_set(err, EIO, "cannot read the rules of session %s", settings.name);
        if (!add(&settings))
            return out_of_memory(err);
    }
    return more;
}

const struct policy_profile *session_profile(const struct session *session, struct error *err)
{
    const struct policy_profile *profile = policy_find_profile(sidecar.policy, session->profile);
    if (!profile)
        error_code(err, "session_not_ready",
                   "the policy no longer has the profile %s of session %s; restore the profile, or "
                   "close the session",
                   session->profile, session->name);
    return profile;
}

/* The caller frees description->allow. */
static int describe(const struct session *session, struct daemon_session *description,
                    struct error *err)
{
    struct policy_allow *allow = plan_decode_allow(session->allow);
    *description = (struct daemon_session){.id = session->id,
                                           .name = session->name,
                                           .profile = session->profile,
                                           .narrowed = session->allow != NULL,
                                           .allow = allow,
                                           .allow_count = json_object_size(session->allow),
                                           .draft = session->draft,
                                           .audit_reads = session->audit_reads,
                                           .approved = questions_approved(session)};
    return allow ? 0 : out_of_memory(err);
}

struct judge *session_judge(const struct session *session, struct error *err)
{
    struct daemon_session description;
    if (!session_profile(session, err) || describe(session, &description, err) < 0)
        return NULL;
    autofree void *allow = (void *)description.allow;
    struct judge_settings settings = {.session = session->name,
                                      .profile = session->profile,
                                      .narrowed = description.narrowed,
                                      .allow = description.allow,
                                      .allow_count = description.allow_count,
                                      .approved = description.approved};
    autopolicy struct policy *policy =
        session_policy_new(sidecar.policy, session_overlay(session), err);
    return policy ? judge_new(policy, &settings, err) : NULL;
}

json_t *session_identify(const struct session *session)
{
    return json_pack("{sI ss ss sO? sO*}", "id", (json_int_t)session->id, "session", session->name,
                     "profile", session->profile, "allow", session->allow, "overlay",
                     session_overlay(session));
}

static int make_home(const struct session *session, const struct policy_profile *profile,
                     struct error *err)
{
    autofree char *home = layout_session(sidecar.workspace.dir, session->id, "home");
    int result = home ? file_make_dirs(home, 0700) : -ENOMEM;
    if (result == 0 && profile->user && lchown(home, profile->uid, profile->gid) < 0)
        result = -errno;
    return result < 0
               ? error_system(err, result, "cannot make the home of session %s", session->name)
               : 0;
}

int session_register(struct session *session, struct error *err)
{
    const struct policy_profile *profile = session_profile(session, err);
    struct daemon_session description;
    int result = profile ? make_home(session, profile, err) : -EINVAL;
    result = result ?: daemon_put_groups(sidecar.daemon, profile, err);
    if (result < 0 || (result = describe(session, &description, err)) < 0)
        return result;
    autofree void *allow = (void *)description.allow;
    const json_t *encoded = session_overlay(session);
    autobuffer struct buffer overlay = {0};
    if (encoded && (result = base64_decode(&overlay, json_string_value(encoded),
                                           json_string_length(encoded), err)) < 0)
        return result;
    description.overlay = overlay.data;
    description.overlay_length = overlay.length;
    if ((result = daemon_put_session(sidecar.daemon, &description, err)) < 0)
        return result;
    session->is_outdated = false;
    if (session->registered)
        return 0;
    session->registered = true;
    for (struct run *run = session->runs; run && result >= 0; run = run->session_next)
        result = run->closing ? 0 : run_register(run, err);
    session->registered = result >= 0;
    return result;
}

/* Telling the daemon of a session only when it is used keeps a start short however many exist. */
int session_ensure_registered(struct session *session, struct error *err)
{
    return session->registered && !session->is_outdated ? 0 : session_register(session, err);
}

static bool is_usable(struct judge *judge, const char *path)
{
    const struct policy_mount *mount = policy_find_mount(sidecar.policy, path);
    return mount && !mount->source_is_file &&
           verdict_allows(judge_path(judge, path, JUDGE_DIR).level, NEED_CONTENT);
}

static const char *find_first_path(const struct session *session, struct judge *judge)
{
    /* The policy's own order, which its lines still tell. */
    const struct policy_mount *first = NULL, *mounts = sidecar.policy->mounts;
    for (size_t i = 0; i < sidecar.policy->mount_count; i++)
        if ((!first || mounts[i].line < first->line) && is_usable(judge, mounts[i].path))
            first = &mounts[i];
    if (first)
        return first->path;
    for (void *at = json_object_iter(session->allow); at;
         at = json_object_iter_next(session->allow, at))
        if (is_usable(judge, json_object_iter_key(at)))
            return json_object_iter_key(at);
    const struct policy_profile *profile = session_profile(session, NULL);
    for (size_t i = 0; i < profile->allow_count; i++)
        if (is_usable(judge, profile->allow[i].path))
            return profile->allow[i].path;
    return NULL;
}

const char *session_first_path(struct session *session)
{
    struct error err;
    struct judge *judge = session->knows_first_path ? NULL : session_judge(session, &err);
    if (judge) {
        const char *path = find_first_path(session, judge);
        free(session->first_path);
        session->first_path = path ? strdup(path) : NULL;
        session->knows_first_path = true;
        judge_free(judge);
    }
    return session->first_path;
}

uint64_t session_audit_limit(const struct session *session)
{
    return run_limits(session_profile(session, NULL)).audit;
}

void session_record_for(struct session *session, struct job *job, const struct audit_record *record)
{
    struct audit_record full = *record;
    full.session = session->id;
    full.session_name = session->name;
    full.time_ms = record->time_ms ? record->time_ms : clock_wall_ms();
    full.count = record->count ? record->count : 1;
    full.run = job ? job->run->name : record->run;
    const char **texts[] = {&full.run, &full.action, &full.path, &full.detail, &full.hint};
    for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
        *texts[i] = *texts[i] ? *texts[i] : "";
    audit_add(sidecar.audit, &full, session_audit_limit(session));
    if (full.kind == LOG_DENIED || full.kind == LOG_ASKED)
        for (struct job *each = session->jobs; each; each = each->next)
            if (job ? each == job : strcmp(each->run->name, full.run) == 0)
                denials_add(each->denials, &full);
    OP_GROUPS_NOTIFY(recorded, session, &full);
}

void session_record(struct session *session, const struct audit_record *record)
{
    session_record_for(session, NULL, record);
}

void session_note(struct session *session, const char *action, const char *detail)
{
    session_record(session,
                   &(struct audit_record){.kind = LOG_NOTE, .action = action, .detail = detail});
}
