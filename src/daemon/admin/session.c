#include "daemon/admin/session.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <utlist.h>

#include "ipc/layout.h"

static pthread_mutex_t registry_lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_int descriptors_in_all;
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

void session_lock_registry(void)
{
    lock_order_take(LOCK_REGISTRY);
    pthread_mutex_lock(&registry_lock);
}

void session_unlock_registry(void)
{
    pthread_mutex_unlock(&registry_lock);
    lock_order_release(LOCK_REGISTRY);
}

struct session *session_all(void)
{
    ASSERT_LOCKED(LOCK_REGISTRY);
    return sessions;
}

struct session *session_find(uint64_t id, struct error *err)
{
    ASSERT_LOCKED(LOCK_REGISTRY);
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
        .pin_question = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER},
        .pin_lock = PTHREAD_MUTEX_INITIALIZER,
        .config_locks = {PTHREAD_MUTEX_INITIALIZER},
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

void session_unregister(struct session *session)
{
    ASSERT_LOCKED(LOCK_REGISTRY);
    if (sessions)
        LL_DELETE(sessions, session);
}

struct session *session_ref(struct session *session)
{
    session->references++;
    return session;
}

void run_free(struct served_run *run)
{
    volume_end(run->inbox);
    volume_end(run->outbox);
    volume_end(run->tmp);
    for (size_t i = 0; i < run->extra_count; i++)
        volume_end(run->extras[i]);
    free(run->extras);
    for (size_t i = 0; i < run->save_dir_count; i++)
        volume_end(run->save_dirs[i]);
    free(run->save_dirs);
    free(run->name);
    free(run);
}

void rules_free(struct rules *rules)
{
    if (!rules)
        return;
    for (size_t i = 0; rules->volumes && i < rules->policy->mount_count; i++)
        volume_unref(rules->volumes[i]);
    free(rules->volumes);
    judge_free(rules->judge);
    policy_unref(rules->policy);
    free(rules);
}

bool rules_may_use(const struct rules *rules, const struct volume *volume)
{
    unsigned flags = volume->leaf ? 0 : JUDGE_DIR;
    return rules->judge &&
           verdict_allows(judge_path(rules->judge, volume->path, flags).level, NEED_READ);
}

struct judge *session_judge_for(const struct session *session, const struct volume *volume)
{
    return volume && volume->class == &volume_extra ? volume->judge : session->rules->judge;
}

void session_count_descriptors(struct session *session, int change)
{
    session->descriptors += (unsigned)change;
    descriptors_in_all += change;
}

long session_spare_descriptors(void)
{
    static atomic_long usable;
    struct rlimit limit;
    if (!usable && getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        long all = (long)MIN(limit.rlim_cur, 1U << 30);
        usable = all - MAX(all / 8, 32);
    }
    return usable - descriptors_in_all;
}

/* A session may take three quarters of what the others have left, so some always remain. */
bool session_may_open_more(const struct session *session)
{
    return (long)session->descriptors < 3 * session_spare_descriptors();
}

void session_unref(struct session *session)
{
    if (--session->references > 0)
        return;
    for (struct served_run *run = session->runs, *next; run; run = next) {
        next = run->next;
        run_free(run);
    }
    volume_end(session->home);
    rules_free(session->rules);
    quota_put(session->disk);
    audit_take(&session->audit, NULL);
    buffer_free(&session->definition);
    struct buffer *locks = &session->config_locks.fds;
    for (size_t i = 0; i < locks->length / sizeof(int); i++)
        close(((int *)(void *)locks->data)[i]);
    buffer_free(locks);
    pthread_rwlock_destroy(&session->lock);
    free(session->name);
    free(session);
}

int session_open_volume(struct session *session, struct volume *volume, struct volume **slot,
                        struct error *err)
{
    if (!volume)
        return error_set(err, ENOMEM, "out of memory");
    if (volume->class != &volume_inbox && volume->class != &volume_outbox)
        volume->disk = session->disk;
    int result = volume_open(volume, &session->rules->user, err);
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
    struct volume *home = volume_new(&volume_own, "~", NULL, dir, false);
    if (home)
        home->is_stored = true;
    return session_open_volume(session, home, &session->home, err);
}
