#include "daemon/admin/session.h"

#include <inttypes.h>
#include <string.h>
#include <utlist.h>

#include "base/stall.h"
#include "base/text.h"
#include "daemon/admin/rules.h"
#include "daemon/admin/stalled.h"
#include "ipc/layout.h"

pthread_mutex_t session_registry_lock = PTHREAD_MUTEX_INITIALIZER;
static struct session *sessions;
static const char *workspace_dir;

void session_init(const char *workspace)
{
    workspace_dir = workspace;
}

const char *session_workspace(void)
{
    return workspace_dir;
}

struct session *session_all(void)
{
    return sessions;
}

struct session *session_find(uint64_t id, struct error *err)
{
    struct session *session;
    LL_SEARCH_SCALAR(sessions, session, id, id);
    if (!session)
        error_fill(err, ENOENT, "session_not_found", "the daemon has no session %" PRIu64, id);
    return session;
}

struct session *session_new(const struct daemon_session *settings)
{
    struct session *session = malloc(sizeof *session);
    if (!session)
        return NULL;
    autofree char *dir = layout_session(workspace_dir, settings->id, "");
    *session = (struct session){
        .references = 1,
        .id = settings->id,
        .name = strdup(settings->name),
        .draft = settings->draft,
        .since = time(NULL),
        .lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP,
        .volumes_lock = PTHREAD_MUTEX_INITIALIZER,
        .disk = dir ? quota_get(dir) : NULL,
        .audit.session = settings->id,
    };
    if (!session->name || !session->disk) {
        session_unref(session);
        return NULL;
    }
    return session;
}

void session_register(struct session *session)
{
    LL_PREPEND(sessions, session);
}

struct session *session_ref(struct session *session)
{
    session->references++;
    return session;
}

/* Nodes may keep a volume for as long as the kernel likes, but not its descriptors. */
static void end_volume(struct volume *volume)
{
    if (volume)
        volume_close(volume);
    volume_unref(volume);
}

static void free_run(struct run *run)
{
    end_volume(run->inbox);
    end_volume(run->outbox);
    end_volume(run->tmp);
    for (size_t i = 0; i < run->extra_count; i++)
        end_volume(run->extras[i]);
    free(run->extras);
    free(run->name);
    free(run);
}

void session_unref(struct session *session)
{
    if (--session->references > 0)
        return;
    for (struct run *run = session->runs, *next; run; run = next) {
        next = run->next;
        free_run(run);
    }
    end_volume(session->home);
    rules_free(session->rules);
    quota_put(session->disk);
    audit_end(&session->audit);
    buffer_free(&session->definition);
    pthread_rwlock_destroy(&session->lock);
    free(session->name);
    free(session);
}

void session_remove(struct session *session)
{
    if (sessions)
        LL_DELETE(sessions, session);
    /*
     * The caller may remove the session's folders next, so no request may still be in them. Those
     * that wait for a stalled source are left to it, and the last reference closes the volumes.
     */
    if (stalled_lock_session(session, NULL) == 0) {
        for (size_t i = 0; i < session->rules->policy->mount_count; i++)
            volume_close(session->rules->volumes[i]);
        pthread_rwlock_unlock(&session->lock);
    }
    session_unref(session);
}

/* Takes over `volume`, which may be NULL, and puts it in *slot if it opens. */
static int open_into(struct session *session, struct volume *volume, struct volume **slot,
                     struct error *err)
{
    autofree char *dir = layout_session(workspace_dir, session->id, "");
    bool on_disk = volume && volume->kind != VOLUME_INBOX && volume->kind != VOLUME_OUTBOX;
    if (on_disk && dir)
        volume->disk = quota_get(dir);
    int result = !volume || (on_disk && !volume->disk)
                     ? error_set(err, ENOMEM, "out of memory")
                     : volume_open(volume, &session->rules->user, err);
    if (result < 0)
        volume_unref(volume);
    else
        *slot = volume;
    return result;
}

int session_open_home(struct session *session, struct error *err)
{
    if (session->home || !session->rules->disk_limit)
        return 0;
    autofree char *dir = layout_session(workspace_dir, session->id, "home");
    struct volume *home = volume_new(VOLUME_OWN, "~", NULL, dir, false);
    if (home)
        home->is_stored = true;
    return open_into(session, home, &session->home, err);
}

static int open_box(struct session *session, const char *run, enum volume_kind kind,
                    struct volume **slot, struct error *err)
{
    const char *box = kind == VOLUME_INBOX ? "inbox" : "outbox";
    autofree char *part = text_format("runs/%s/%s", run, box);
    autofree char *dir = part ? layout_session(workspace_dir, session->id, part) : NULL;
    autofree char *path = text_format("/.sbx/%s/%s", box, run);
    struct volume *volume = volume_new(kind, path, run, dir, false);
    if (volume) {
        volume->is_stored = volume->uncached = volume->checked = true;
        volume->size = kind == VOLUME_OUTBOX ? quota_get(dir) : NULL;
        if (kind == VOLUME_OUTBOX && !volume->size)
            volume_unref(steal_pointer(&volume));
    }
    return open_into(session, volume, slot, err);
}

static int open_extra(struct session *session, const char *run, const struct daemon_extra *extra,
                      struct volume **slot, struct error *err)
{
    struct stat st;
    if (stall_probe(extra->source) == -ETIMEDOUT)
        return error_set(err, ETIMEDOUT, "cannot add %s: it does not answer", extra->source);
    if (stat(extra->source, &st) < 0)
        return error_system(err, errno, "cannot add %s", extra->source);
    if (!S_ISDIR(st.st_mode) && !S_ISREG(st.st_mode))
        return error_set(err, EINVAL, "cannot add %s: it is no directory or regular file",
                         extra->source);
    struct volume *volume =
        volume_new(VOLUME_EXTRA, extra->path, run, extra->source, S_ISREG(st.st_mode));
    int result = open_into(session, volume, slot, err);
    if (result < 0)
        return result;
    (*slot)->access = extra->access;
    return rules_judge_extra(session->rules, &session->definition, *slot, &(*slot)->judge, err);
}

static int open_run(struct session *session, struct run *run, const struct daemon_run *settings,
                    struct error *err)
{
    run->name = strdup(settings->name);
    run->extras = calloc(settings->extra_count + 1, sizeof(struct volume *));
    if (!run->name || !run->extras)
        return error_set(err, ENOMEM, "out of memory");
    run->extra_count = settings->extra_count;
    int result = open_box(session, run->name, VOLUME_INBOX, &run->inbox, err);
    if (result == 0)
        result = open_box(session, run->name, VOLUME_OUTBOX, &run->outbox, err);
    for (size_t i = 0; result == 0 && i < run->extra_count; i++)
        result = open_extra(session, run->name, &settings->extras[i], &run->extras[i], err);
    return result;
}

static struct run *find_run(const struct session *session, const char *name)
{
    struct run *run = session->runs;
    while (run && (run->is_dropped || strcmp(run->name, name) != 0))
        run = run->next;
    return run;
}

static int update_run(struct session *session, struct run *run, const struct daemon_run *settings,
                      struct error *err)
{
    const struct quota_limits limits = {
        .bytes = settings->outbox_size,
        .file_size = settings->outbox_file_size,
        .files = settings->outbox_files,
        .names = settings->outbox_files * 10,
        .per_name = true,
        .error = EDQUOT,
    };
    quota_lock(run->outbox->size);
    quota_set_limits(run->outbox->size, &limits);
    quota_unlock(run->outbox->size);

    if (!settings->tmp || !session->rules->disk_limit)
        return 0;
    if (run->tmp && strcmp(run->tmp->host_dir, settings->tmp) == 0 &&
        volume_check(run->tmp, NULL) == 0)
        return 0;
    end_volume(steal_pointer(&run->tmp));
    struct volume *tmp = volume_new(VOLUME_OWN, "/tmp", run->name, settings->tmp, false);
    return open_into(session, tmp, &run->tmp, err);
}

/* With the session's lock for writing. Returns whether any of them had a /tmp. */
static bool free_dropped_runs(struct session *session)
{
    HOLD(&session->volumes_lock);
    bool had_tmp = false;
    for (struct run **link = &session->runs, *run; (run = *link);) {
        if (!run->is_dropped) {
            link = &run->next;
            continue;
        }
        *link = run->next;
        had_tmp |= run->tmp != NULL;
        free_run(run);
    }
    return had_tmp;
}

int session_put_run(struct session *session, const struct daemon_run *settings, struct error *err)
{
    if (!text_is_name(settings->name))
        return error_code(err, "invalid_request", "a run's name is " NAME_RULE);
    struct run *known = find_run(session, settings->name);
    struct run *run = known ? known : calloc(1, sizeof *run);
    if (!run)
        return error_set(err, ENOMEM, "out of memory");
    int result = known ? 0 : open_run(session, run, settings, err);
    if (!known && (result < 0 || !run->outbox)) {
        free_run(run);
        return error_value(result);
    }
    if ((result = stalled_lock_session(session, err)) < 0) {
        if (!known)
            free_run(run);
        return result;
    }
    free_dropped_runs(session);
    if (!known) {
        HOLD(&session->volumes_lock);
        LL_PREPEND(session->runs, run);
    }
    result = update_run(session, run, settings, err);
    pthread_rwlock_unlock(&session->lock);
    return result;
}

void session_drop_run(struct session *session, const char *name)
{
    struct run *run = find_run(session, name);
    if (!run)
        return;
    run->is_dropped = true;
    if (stalled_lock_session(session, NULL) < 0)
        return;
    /* What /tmp held goes with the run. Growth in host directories is counted while runs last. */
    bool recount = free_dropped_runs(session) && !session->runs;
    pthread_rwlock_unlock(&session->lock);
    if (recount) {
        quota_lock(session->disk);
        quota_recount(session->disk);
        quota_unlock(session->disk);
    }
}
