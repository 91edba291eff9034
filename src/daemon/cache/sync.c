#include "daemon/cache/sync.h"

#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/path.h"
#include "daemon/admin/stalled.h"
#include "daemon/cache/watch.h"
#include "daemon/gate/view_tree.h"
#include "daemon/inode/entry.h"
#include "daemon/inode/kept.h"
#include "draft/format.h"

enum {
    CATCH_UP_MS = 60000,
    CHECK_MS = 250,   /* between two checks whether a source has stalled */
    RELEASE_MS = 500, /* the kernel reports a file's last close a moment after it */
};

static int await_invalidation(struct connection *connection, int64_t deadline, struct error *err)
{
    uint64_t posted = invalidate_posted(connection);
    while (!invalidate_wait(connection, posted, clock_monotonic_ms() + CHECK_MS)) {
        if (stalled_check(connection->session, STALLED_ALL, err) < 0)
            return -ETIMEDOUT;
        if (clock_monotonic_ms() > deadline)
            return error_set(err, ETIMEDOUT, "the caches of session %s do not catch up",
                             connection->session->name);
    }
    return 0;
}

int sync_caches(const struct session *session, struct error *err)
{
    autoconnections struct connections list = connection_list(session);
    if (list.failed)
        return error_set(err, ENOMEM, "out of memory");
    int64_t start = clock_monotonic_ms(), deadline = start + CATCH_UP_MS, expiry = 0;
    for (size_t i = 0; i < list.count; i++) {
        int64_t own = entry_unwatched_expiry(list.items[i], start);
        expiry = MAX(expiry, own);
    }
    int result = 0;
    for (size_t i = 0; i < list.count; i++)
        if (await_invalidation(list.items[i], deadline, err) < 0)
            result = -ETIMEDOUT;
    int64_t rest = expiry - clock_monotonic_ms();
    if (rest > 0)
        thread_sleep_us((long)rest * 1000);
    return result;
}

/* 1 if any source has been replaced by another directory. With `reopen` it follows them. */
static int check_sources(struct session *session, bool reopen, struct error *err)
{
    int found = 0;
    const struct rules *rules = session->rules;
    for (size_t i = 0; i < rules->policy->mount_count; i++) {
        struct volume *volume = rules->volumes[i];
        if (volume->is_remote && !rules_may_use(rules, volume))
            continue;
        int result = volume_check(volume, err);
        found |= result > 0;
        if (result > 0 && reopen)
            result = volume_open(volume, &rules->user, err);
        if (result < 0)
            return result;
    }
    return found;
}

/* 1 if a layer has another pin than the one that it was opened with. Thawing sees to a frozen one.
 */
static int check_pins(struct session *session, bool reopen, struct error *err)
{
    const struct rules *rules = session->rules;
    int found = 0;
    for (size_t i = 0; found >= 0 && !session->frozen && i < rules->policy->mount_count; i++) {
        if (volume_has_new_pin(rules->volumes[i]))
            found = (reopen ? volume_open(rules->volumes[i], &rules->user, err) : 0) ?: 1;
    }
    return found;
}

int sync_pins(struct session *session, unsigned sweep, struct error *err)
{
    if (!session_try_lock(session) && stalled_lock_session(session, err) < 0)
        return -ETIMEDOUT;
    int result = check_pins(session, false, err);
    session_unlock(session);
    if (result == 0)
        return result;
    if (stalled_lock_session(session, err) < 0)
        return -ETIMEDOUT;
    result = check_pins(session, true, err);
    session_unlock(session);
    invalidate_session(session, SWEEP_CHECK | SWEEP_ADOPT | sweep);
    return result < 0 ? result : 0;
}

int sync_session(struct session *session, struct error *err)
{
    /* The lock is refused only while a writer has it or waits, as for a request that is stuck. */
    if (stalled_check(session, STALLED_SOURCES, err) < 0 ||
        (!session_try_lock(session) && stalled_lock_session(session, err) < 0))
        return -ETIMEDOUT;
    int result = check_sources(session, false, err);
    session_unlock(session);
    if (result > 0) {
        if (stalled_lock_session(session, err) < 0)
            return -ETIMEDOUT;
        result = check_sources(session, true, err);
        session_unlock(session);
        invalidate_session(session, SWEEP_ALL);
    }
    if (result < 0 || (session->draft && (result = sync_pins(session, 0, err)) < 0))
        return result;
    watch_drain();
    return sync_caches(session, err);
}

int sync_freeze(struct session *session, struct error *err)
{
    for (int64_t deadline = clock_monotonic_ms() + RELEASE_MS;; thread_sleep_us(5000)) {
        if (stalled_lock_session(session, err) < 0)
            return -ETIMEDOUT;
        kept_close_all(session);
        bool was_frozen = session->frozen, is_written = session->draft_writers > 0;
        session->frozen |= !is_written;
        session->freezes += !was_frozen && !is_written;
        session_unlock(session);
        if (was_frozen)
            return error_set(err, EBUSY, "the draft of session %s is being applied or discarded",
                             session->name);
        if (!is_written)
            return 0;
        if (clock_monotonic_ms() > deadline)
            return error_set(err, EBUSY, "session %s has a file of its draft open for writing",
                             session->name);
    }
}

static void put_view_paths(const struct volume *volume, const struct buffer *changed,
                           struct buffer *out)
{
    autofree char *tree = text_format("%s/" FORMAT_TREE, path_name(volume->draft_dir));
    out->failed |= !tree;
    for (size_t at = 0; tree && at < changed->length; at += strlen(changed->data + at) + 1) {
        const char *record = changed->data + at,
                   *path = *record ? path_below(record + 1, tree) : NULL;
        /* A source that is one file has its path, and no directory. */
        if (path && volume->leaf)
            buffer_printf(out, "%c" VIEW_FILES "%s%c", CHANGE_DEEP, volume->path, '\0');
        else if (path)
            buffer_printf(out, "%c" VIEW_FILES "%s%s%s%c", *record,
                          volume->path[1] ? volume->path : "", *path ? "/" : "", path, '\0');
    }
}

int sync_thaw(struct session *session, const struct buffer *changed, struct error *err)
{
    autobuffer struct buffer paths = {0};
    bool sweeps_all = !changed;
    int result = 0;
    session_lock(session, true);
    const struct rules *rules = session->rules;
    for (size_t i = 0; i < rules->policy->mount_count; i++) {
        struct volume *volume = rules->volumes[i];
        if (!volume_copies_on_write(volume) || !volume_is_open(volume))
            continue;
        sweeps_all |= volume_has_new_pin(volume) || volume_check(volume, NULL) != 0;
        if (!sweeps_all)
            put_view_paths(volume, changed, &paths);
        int opened = volume_open(volume, &rules->user, err);
        result = opened < 0 ? opened : result;
    }
    quota_lock(session->disk);
    if (quota_is_active(session->disk))
        quota_recount(session->disk);
    quota_unlock(session->disk);
    session->frozen = false;
    session_unlock(session);
    if (sweeps_all || paths.failed || result < 0)
        invalidate_session(session, SWEEP_ALL);
    else
        invalidate_paths(session, &paths);
    result = result < 0 ? result : sync_caches(session, err);
    session->freezes--;
    return result;
}
