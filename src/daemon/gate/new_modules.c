/*
 * A policy learns of a submodule only when the next command starts. Until then this list keeps the
 * .git file of each new one read-only, and the directories above it in place, for all sessions.
 */
#include <string.h>

#include "base/path.h"
#include "daemon/gate/guard_internal.h"
#include "policy/builtin/git_facts.h"
#include "policy/match/fold.h"

enum {
    NEW_MODULES_MAX = 1024
};

/* No other lock is taken under this one. */
static pthread_rwlock_t lock = PTHREAD_RWLOCK_INITIALIZER;
static char *pointers[NEW_MODULES_MAX];
static atomic_size_t count;

int new_modules_add(const char *pointer)
{
    pthread_rwlock_wrlock(&lock);
    size_t at = 0;
    while (at < count && strcmp(pointers[at], pointer) != 0)
        at++;
    if (at == count && at < NEW_MODULES_MAX && (pointers[at] = strdup(pointer)))
        count++;
    int result = at < count ? 0 : -ENOSPC;
    pthread_rwlock_unlock(&lock);
    return result;
}

/* Like path_below(), where the two may be spelt in different ways. Without memory they match. */
static const char *below_in_any_case(const char *path, const char *dir)
{
    const char *end = strchrnul(path, '/');
    for (const char *slash = dir; (slash = strchr(slash, '/')); slash++) {
        if (!*end)
            return NULL;
        end = strchrnul(end + 1, '/');
    }
    autofree char *start = strndup(path, (size_t)(end - path));
    return !start || fold_equal(start, dir) ? end : NULL;
}

void new_modules_judge(struct judged_path *judged)
{
    const struct volume *volume = judged->volume;
    if (count == 0 || !volume || !volume->class->is_shared || !judged->path || !*judged->path)
        return;
    bool folds = volume->traits.folds || volume->traits.may_fold;
    pthread_rwlock_rdlock(&lock);
    for (size_t i = 0; i < count; i++) {
        const char *path = path_below(pointers[i], volume->host_dir);
        const char *rest =
            path ? (folds ? below_in_any_case : path_below)(path, judged->path) : NULL;
        judged->verdict.immovable |= rest != NULL;
        if (rest && !*rest) {
            judged->verdict.level = verdict_stricter(judged->verdict.level, VERDICT_READ);
            judged->verdict.guard = GUARD_NONE;
        }
    }
    pthread_rwlock_unlock(&lock);
}

void new_modules_forget_known(const struct session *session)
{
    pthread_rwlock_wrlock(&lock);
    for (size_t i = count; i-- > 0;) {
        if (!git_protects_pointer(session->rules->policy, pointers[i]))
            continue;
        free(pointers[i]);
        pointers[i] = pointers[--count];
    }
    pthread_rwlock_unlock(&lock);
}
