#include "fs/settle.h"

#include "base/clock.h"
#include "fs/connection.h"
#include "fs/watch.h"

enum {
    CATCH_UP_MS = 60000,
    RELEASE_MS = 500, /* the kernel reports a file's last close a moment after it */
    SWEEP_ALL = SWEEP_CHECK | SWEEP_CONTENT | SWEEP_EXPIRE | SWEEP_ADOPT,
};

void settle_sweep(const struct session *session, unsigned sweep)
{
    autoconnections struct connections list = connection_list(session);
    for (size_t i = 0; i < list.count; i++)
        refresh_sweep(list.items[i], sweep);
}

int settle_caches(const struct session *session, struct error *err)
{
    autoconnections struct connections list = connection_list(session);
    if (list.failed)
        return error_set(err, ENOMEM, "out of memory");
    int64_t deadline = clock_monotonic_ms() + CATCH_UP_MS, expiry = 0;
    for (size_t i = 0; i < list.count; i++)
        if (list.items[i]->unwatched_until > expiry)
            expiry = list.items[i]->unwatched_until;
    for (size_t i = 0; i < list.count; i++)
        if (!refresh_wait(list.items[i], deadline))
            return error_set(err, ETIMEDOUT, "the caches of session %s do not catch up",
                             list.items[i]->session->name);
    int64_t rest = expiry - clock_monotonic_ms();
    if (rest > 0)
        thread_sleep_us((long)rest * 1000);
    return 0;
}

/* 1 if any source has been replaced by another directory. With `reopen` it follows them. */
static int check_sources(struct session *session, bool reopen, struct error *err)
{
    int found = 0;
    const struct rules *rules = session->rules;
    for (size_t i = 0; i < rules->policy->mount_count; i++) {
        int result = volume_check(rules->volumes[i], err);
        found |= result > 0;
        if (result > 0 && reopen)
            result = volume_open(rules->volumes[i], &rules->user, err);
        if (result < 0)
            return result;
    }
    return found;
}

int settle_sync(struct session *session, struct error *err)
{
    pthread_rwlock_rdlock(&session->lock);
    int result = check_sources(session, false, err);
    pthread_rwlock_unlock(&session->lock);
    if (result > 0) {
        pthread_rwlock_wrlock(&session->lock);
        result = check_sources(session, true, err);
        pthread_rwlock_unlock(&session->lock);
        settle_sweep(session, SWEEP_ALL);
    }
    if (result < 0)
        return result;
    watch_drain();
    return settle_caches(session, err);
}

int settle_freeze(struct session *session, struct error *err)
{
    for (int64_t deadline = clock_monotonic_ms() + RELEASE_MS;; thread_sleep_us(5000)) {
        pthread_rwlock_wrlock(&session->lock);
        bool was_frozen = session->frozen, is_written = session->draft_writers > 0;
        session->frozen |= !is_written;
        pthread_rwlock_unlock(&session->lock);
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

int settle_thaw(struct session *session, struct error *err)
{
    int result = 0;
    pthread_rwlock_wrlock(&session->lock);
    const struct rules *rules = session->rules;
    for (size_t i = 0; i < rules->policy->mount_count; i++) {
        struct volume *volume = rules->volumes[i];
        int opened =
            volume->draft_dir && volume->source ? volume_open(volume, &rules->user, err) : 0;
        result = opened < 0 ? opened : result;
    }
    quota_lock(session->disk);
    if (quota_is_active(session->disk))
        quota_recount(session->disk);
    quota_unlock(session->disk);
    session->frozen = false;
    pthread_rwlock_unlock(&session->lock);
    settle_sweep(session, SWEEP_ALL);
    return result < 0 ? result : settle_caches(session, err);
}
