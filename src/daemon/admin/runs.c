#include "daemon/admin/runs.h"

#include <string.h>
#include <utlist.h>

#include "base/stall.h"
#include "base/text.h"
#include "daemon/admin/rules.h"
#include "daemon/admin/stalled.h"
#include "ipc/layout.h"

void session_remove(struct session *session)
{
    session_unregister(session);
    /*
     * The caller may remove the session's folders next, so no request may still be in them. Those
     * that wait for a stalled source are left to it, and the last reference closes the volumes.
     */
    if (stalled_lock_session(session, NULL) == 0) {
        for (size_t i = 0; i < session->rules->policy->mount_count; i++)
            volume_close(session->rules->volumes[i]);
        session_unlock(session);
    }
    session_unref(session);
}

static int open_box(struct session *session, const char *run, const struct volume_class *class,
                    struct volume **slot, struct error *err)
{
    const char *box = class == &volume_inbox ? "inbox" : "outbox";
    autofree char *part = text_format("runs/%s/%s", run, box);
    autofree char *dir = part ? layout_session(session_workspace(), session->id, part) : NULL;
    autofree char *path = text_format("/.sbx/%s/%s", box, run);
    struct volume *volume = volume_new(class, path, run, dir, false);
    if (volume) {
        volume->is_stored = volume->uncached = volume->checked = true;
        volume->size = class == &volume_outbox ? quota_get(dir) : NULL;
        if (class == &volume_outbox && !volume->size)
            volume_unref(steal_pointer(&volume));
    }
    return session_open_volume(session, volume, slot, err);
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
        volume_new(&volume_extra, extra->path, run, extra->source, S_ISREG(st.st_mode));
    int result = session_open_volume(session, volume, slot, err);
    if (result < 0)
        return result;
    (*slot)->access = extra->access;
    return rules_judge_extra(session->rules, &session->definition, *slot, &(*slot)->judge, err);
}

static int open_run(struct session *session, struct served_run *run,
                    const struct daemon_run *settings, struct error *err)
{
    run->name = strdup(settings->name);
    run->extras = calloc(settings->extra_count + 1, sizeof(struct volume *));
    if (!run->name || !run->extras)
        return error_set(err, ENOMEM, "out of memory");
    run->extra_count = settings->extra_count;
    int result = open_box(session, run->name, &volume_inbox, &run->inbox, err)
                     ?: open_box(session, run->name, &volume_outbox, &run->outbox, err);
    for (size_t i = 0; result == 0 && i < run->extra_count; i++)
        result = open_extra(session, run->name, &settings->extras[i], &run->extras[i], err);
    return result;
}

static struct served_run *find_run(const struct session *session, const char *name)
{
    struct served_run *run = session->runs;
    while (run && (run->is_dropped || strcmp(run->name, name) != 0))
        run = run->next;
    return run;
}

static int update_run(struct session *session, struct served_run *run,
                      const struct daemon_run *settings, struct error *err)
{
    const struct quota_limits limits = {
        .bytes = settings->outbox_size,
        .file_size = settings->outbox_file_size,
        .files = settings->outbox_files,
        .names = settings->outbox_files * 10,
        .per_name = true,
        .error = EDQUOT,
    };
    quota_set_limits(run->outbox->size, &limits);

    if (!settings->tmp || !session->rules->disk_limit)
        return 0;
    if (run->tmp && strcmp(run->tmp->host_dir, settings->tmp) == 0 &&
        volume_check(run->tmp, NULL) == 0)
        return 0;
    volume_end(steal_pointer(&run->tmp));
    struct volume *tmp = volume_new(&volume_own, "/tmp", run->name, settings->tmp, false);
    return session_open_volume(session, tmp, &run->tmp, err);
}

/* With the session's lock for writing. Returns whether any of them had a /tmp. */
static bool free_dropped_runs(struct session *session)
{
    HOLD(&session->volumes_lock);
    bool had_tmp = false;
    for (struct served_run **link = &session->runs, *run; (run = *link);) {
        if (!run->is_dropped) {
            link = &run->next;
            continue;
        }
        *link = run->next;
        had_tmp |= run->tmp != NULL;
        run_free(run);
    }
    return had_tmp;
}

int session_put_run(struct session *session, const struct daemon_run *settings, struct error *err)
{
    if (!text_is_name(settings->name))
        return error_code(err, "invalid_request", "a run's name is " NAME_RULE);
    struct served_run *known = find_run(session, settings->name);
    struct served_run *run = known ? known : calloc(1, sizeof *run);
    if (!run)
        return error_set(err, ENOMEM, "out of memory");
    int result = known ? 0 : open_run(session, run, settings, err);
    if (result != 0 || (result = stalled_lock_session(session, err)) < 0) {
        if (!known)
            run_free(run);
        return result;
    }
    free_dropped_runs(session);
    if (!known) {
        HOLD(&session->volumes_lock);
        LL_PREPEND(session->runs, run);
    }
    result = update_run(session, run, settings, err);
    session_unlock(session);
    return result;
}

void session_drop_run(struct session *session, const char *name)
{
    struct served_run *run = find_run(session, name);
    if (!run)
        return;
    run->is_dropped = true;
    if (stalled_lock_session(session, NULL) < 0)
        return;
    /* What /tmp held goes with the run. Growth in host directories is counted while runs last. */
    bool recount = free_dropped_runs(session) && !session->runs;
    session_unlock(session);
    if (recount)
        quota_recount(session->disk);
}

static int add_save_dir(struct session *session, struct served_run *run, const char *path,
                        const char *storage, struct error *err)
{
    size_t count = run->save_dir_count;
    struct volume **dirs = reallocarray(run->save_dirs, count + 1, sizeof(struct volume *));
    if (!dirs)
        return error_set(err, ENOMEM, "out of memory");
    run->save_dirs = dirs;
    struct volume *dir = volume_new(&volume_save_dir, path, run->name, storage, false);
    /* A file that is renamed while it is open must be able to follow its content to the host. */
    if (dir)
        dir->refuses_passthrough = true;
    return session_open_volume(session, dir, &dirs[count], err) ?: (int)run->save_dir_count++;
}

int session_put_save_dir(struct session *session, const char *name, const char *path,
                         const char *storage, struct error *err)
{
    struct served_run *run = find_run(session, name);
    if (!run)
        return error_set(err, ENOENT, "the daemon has no run %s", name);
    for (size_t i = 0; i < run->save_dir_count; i++) {
        const struct volume *dir = run->save_dirs[i];
        if (strcmp(dir->path, path) == 0 && strcmp(dir->host_dir, storage) == 0 &&
            volume_check(dir, NULL) == 0)
            return (int)i;
    }
    int result = stalled_lock_session(session, err);
    if (result < 0)
        return result;
    result = add_save_dir(session, run, path, storage, err);
    session_unlock(session);
    return result;
}

void session_record_absent(struct session *session, const char *name)
{
    const struct served_run *run = find_run(session, name);
    for (size_t i = 0; run && i < run->extra_count; i++) {
        const struct audit_event event = {
            .kind = AUDIT_DENIED,
            .run = run->name,
            .action = "remove",
            .path = run->extras[i]->path,
            .detail = "not allowed: --write lets a file be replaced but not removed, so the host "
                      "still has it; to allow that, name its directory with --write",
        };
        if (run->extras[i]->is_absent)
            audit_add(&session->audit, &event);
    }
}
