#include "daemon/admin/rules.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>

#include "base/file.h"
#include "base/path.h"
#include "daemon/admin/stalled.h"
#include "daemon/gate/revoke.h"
#include "ipc/admin_rpc.h"
#include "ipc/layout.h"
#include "policy/compose/overlay.h"

static struct policy *current_policy;

/* New rules for one session, complete but not yet in force. */
struct new_rules {
    struct session *session;
    struct buffer definition;
    struct rules *rules;
    struct judge **extra_judges; /* for each extra of each run, in their order */
    size_t extra_count;
};

static struct policy *load_snapshot(struct error *err)
{
    autofree char *path = path_join(session_workspace(), LAYOUT_POLICY_SNAPSHOT);
    autobuffer struct buffer bytes = {0};
    int result = path ? file_read(AT_FDCWD, path, 1U << 30, &bytes) : -ENOMEM;
    if (result < 0) {
        error_fill_system(err, result, "cannot read the policy in force");
        return NULL;
    }
    return policy_restore(bytes.data, bytes.length, err);
}

static int new_judge(struct policy *policy, const struct buffer *definition,
                     const struct policy_mount *extra, struct judge **judge, struct error *err)
{
    struct wire in = {definition->data, definition->length, false};
    autosettings struct daemon_session session = admin_rpc_get_session(&in);
    if (in.failed)
        return error_set(err, EPROTO, "cannot read the session's settings");
    *judge = NULL;
    if (!policy_find_profile(policy, session.profile))
        return 0;
    const struct judge_settings settings = {
        .session = session.name,
        .profile = session.profile,
        .narrowed = session.narrowed,
        .allow = session.allow,
        .allow_count = session.allow_count,
        .approved = session.approved,
        .extra = extra,
    };
    *judge = judge_new(policy, &settings, err);
    return *judge ? 0 : -EINVAL;
}

int rules_judge_extra(const struct rules *rules, const struct buffer *definition,
                      const struct volume *extra, struct judge **judge, struct error *err)
{
    autofree char *source = path_join(extra->host_dir, extra->leaf ? extra->leaf : "");
    if (!source)
        return error_set(err, ENOMEM, "out of memory");
    const struct policy_mount mount = {
        .path = extra->path,
        .type = MOUNT_DIR,
        .source = source,
        .source_is_file = extra->leaf != NULL,
        .access = extra->access,
    };
    return new_judge(rules->policy, definition, &mount, judge, err);
}

static struct volume *describe_mount(const struct session *session,
                                     const struct policy_mount *mount)
{
    const char *workspace = session_workspace();
    autofree char *host = mount->type == MOUNT_DIR ? strdup(mount->source)
                          : mount->type == MOUNT_MEMORY
                              ? layout_memory_mount(workspace, mount->path)
                              : layout_private(workspace, session->id, mount->path);
    bool is_draft = mount->type == MOUNT_DIR && session->draft && mount->draft;
    bool is_file = mount->type == MOUNT_DIR && mount->source_is_file;
    struct volume *volume =
        volume_new(is_draft ? &volume_draft : &volume_mount, mount->path, NULL, host, is_file);
    if (!volume)
        return NULL;
    volume->is_stored = mount->type != MOUNT_DIR;
    volume->is_private = mount->type == MOUNT_PRIVATE;
    volume->size = volume->is_stored ? quota_get(host) : NULL;
    volume->disk = mount->type != MOUNT_MEMORY ? session->disk : NULL;
    volume->workspace = workspace;
    volume->draft_dir = is_draft ? layout_draft(workspace, session->id, mount->path) : NULL;
    if ((volume->is_stored && !volume->size) || (is_draft && !volume->draft_dir))
        volume_unref(steal_pointer(&volume));
    return volume;
}

static bool same_text(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

/* The volume in force that `fresh` describes, so that its nodes and open files stay valid. */
static struct volume *find_same(const struct rules *rules, const struct volume *fresh)
{
    for (size_t i = 0; rules && i < rules->policy->mount_count; i++) {
        struct volume *old = rules->volumes[i];
        if (volume_is_open(old) && same_text(old->path, fresh->path) &&
            same_text(old->host_dir, fresh->host_dir) && same_text(old->leaf, fresh->leaf) &&
            same_text(old->draft_dir, fresh->draft_dir))
            return old;
    }
    return NULL;
}

static int plan_volume(struct new_rules *plan, const struct policy_mount *mount,
                       struct volume **slot, struct error *err)
{
    struct rules *rules = plan->rules;
    *slot = describe_mount(plan->session, mount);
    if (!*slot)
        return error_set(err, ENOMEM, "out of memory");
    struct volume *same = find_same(plan->session->rules, *slot);
    if (same) {
        volume_unref(*slot);
        *slot = volume_ref(same);
        return 0;
    }
    if (!rules_may_use(rules, *slot))
        return 0;
    int result = mount->type == MOUNT_MEMORY ? volume_prepare_memory(session_workspace(), err)
                                             : stalled_check_volume(*slot, err);
    return result < 0 ? result : volume_open(*slot, &rules->user, err);
}

static int plan_extras(struct new_rules *plan, struct error *err)
{
    size_t count = 0;
    for (const struct served_run *run = plan->session->runs; run; run = run->next)
        count += run->extra_count;
    plan->extra_judges = calloc(count + 1, sizeof(struct judge *));
    int result = plan->extra_judges ? 0 : error_set(err, ENOMEM, "out of memory");
    for (const struct served_run *run = plan->session->runs; run; run = run->next)
        for (size_t i = 0; result == 0 && i < run->extra_count; i++)
            result = rules_judge_extra(plan->rules, &plan->definition, run->extras[i],
                                       &plan->extra_judges[plan->extra_count++], err);
    return result;
}

static int make_plan(struct new_rules *plan, struct policy *shared, const char *definition,
                     size_t length, struct error *err)
{
    struct wire in = {definition, length, false};
    autosettings struct daemon_session settings = admin_rpc_get_session(&in);
    buffer_append(&plan->definition, definition, length);
    autopolicy struct policy *policy =
        overlay_apply(shared, settings.overlay, settings.overlay_length, err);
    if (!policy)
        return -EINVAL;
    struct rules *rules = plan->rules = calloc(1, sizeof *rules);
    if (rules) {
        rules->policy = policy_ref(policy);
        rules->volumes = calloc(policy->mount_count + 1, sizeof(struct volume *));
    }
    if (!rules || !rules->volumes || in.failed || plan->definition.failed)
        return error_set(err, ENOMEM, "out of memory");
    const struct policy_profile *profile = policy_find_profile(policy, settings.profile);
    rules->disk_limit = profile ? profile->limits.disk : 0;
    rules->audit_reads = policy->audit_reads || settings.audit_reads;
    int result = identity_load(&rules->user, profile, err)
                     ?: new_judge(policy, &plan->definition, NULL, &rules->judge, err);
    for (size_t i = 0; result == 0 && i < policy->mount_count; i++)
        result = plan_volume(plan, &policy->mounts[i], &rules->volumes[i], err);
    return result < 0 ? result : plan_extras(plan, err);
}

static void free_plan(struct new_rules *plan)
{
    for (size_t i = 0; i < plan->extra_count; i++)
        judge_free(plan->extra_judges[i]);
    free(plan->extra_judges);
    rules_free(plan->rules);
    buffer_free(&plan->definition);
}

/* An empty file costs memory or an inode too, so a size also bounds the number of names. */
static void limit(struct quota *quota, uint64_t bytes, int error, bool is_disk)
{
    const struct quota_limits limits = {
        .bytes = bytes,
        .names = bytes ? MAX(bytes / 1024, 1024) : 0,
        .error = error,
        .keeps_count = is_disk,
        /* Automatic checkpoints give way to the session's files: see draft/checkpoint/thin.h. */
        .uncounted = is_disk ? LAYOUT_CHECKPOINTS : NULL,
    };
    quota_set_limits(quota, &limits);
}

#define SWAP(a, b)                                                                                 \
    do {                                                                                           \
        __typeof__(a) swapped = (a);                                                               \
        (a) = (b);                                                                                 \
        (b) = swapped;                                                                             \
    } while (0)

/*
 * Needs the session's lock for writing, and gives it up. It cannot fail. The plan is left with what
 * was in force before.
 */
static void put_in_force(struct new_rules *plan, struct buffer *holders)
{
    struct session *session = plan->session;
    pthread_mutex_lock(&session->volumes_lock);
    SWAP(session->rules, plan->rules);
    pthread_mutex_unlock(&session->volumes_lock);
    SWAP(session->definition, plan->definition);
    size_t at = 0;
    for (const struct served_run *run = session->runs; run; run = run->next)
        for (size_t i = 0; i < run->extra_count; i++, at++)
            SWAP(run->extras[i]->judge, plan->extra_judges[at]);

    const struct rules *rules = session->rules;
    for (size_t i = 0; i < rules->policy->mount_count; i++) {
        const struct policy_mount *mount = &rules->policy->mounts[i];
        struct volume *volume = rules->volumes[i];
        volume->checked = mount->checked;
        volume->uncached = mount->uncached;
        if (volume->size && volume_is_open(volume))
            limit(volume->size, mount->size, ENOSPC, false);
        if (!plan->rules && !session->first_device && !volume->is_stored)
            session->first_device = volume->dev;
    }
    for (size_t i = 0; plan->rules && i < plan->rules->policy->mount_count; i++)
        if (find_same(rules, plan->rules->volumes[i]) != plan->rules->volumes[i])
            volume_close(plan->rules->volumes[i]);
    limit(session->disk, rules->disk_limit, EDQUOT, true);
    struct error err;
    if (session_open_home(session, &err) < 0)
        report("%s", err.message);
    revoke_access(session, holders);
    session_unlock(session);
}

int rules_put_session(const char *definition, size_t length, struct error *err)
{
    struct wire in = {definition, length, false};
    autosettings struct daemon_session settings = admin_rpc_get_session(&in);
    if (in.failed)
        return error_set(err, EPROTO, "cannot read the session's settings");
    if (!current_policy && !(current_policy = load_snapshot(err)))
        return -EINVAL;
    struct session *known = session_find(settings.id, NULL);
    if (known && known->definition.length == length &&
        memcmp(known->definition.data, definition, length) == 0)
        return 0;
    struct new_rules plan = {.session = known ? known : session_new(&settings)};
    if (!plan.session)
        return error_set(err, ENOMEM, "out of memory");
    int result = make_plan(&plan, current_policy, definition, length, err);
    if (result == 0 && (result = stalled_lock_session(plan.session, err)) == 0)
        put_in_force(&plan, NULL);
    free_plan(&plan);
    if (!known && result == 0)
        session_register(plan.session);
    else if (!known)
        session_unref(plan.session);
    return result;
}

int rules_reload(struct buffer *holders, struct error *err)
{
    size_t count = 0, planned = 0;
    for (const struct session *session = session_all(); session; session = session->next)
        count++;
    autofree struct new_rules *plans = calloc(count + 1, sizeof *plans);
    if (!plans)
        return error_set(err, ENOMEM, "out of memory");
    struct policy *policy = load_snapshot(err);
    int result = policy ? 0 : -EINVAL;
    for (struct session *session = session_all(); result == 0 && session; session = session->next) {
        plans[planned].session = session;
        result = make_plan(&plans[planned++], policy, session->definition.data,
                           session->definition.length, err);
    }
    /* The rules change in all sessions or in none, so a session that is stuck is found first. */
    for (size_t i = 0; result == 0 && i < planned; i++)
        if ((result = stalled_lock_session(plans[i].session, err)) == 0)
            session_unlock(plans[i].session);
    for (size_t i = 0; i < planned; i++) {
        if (result == 0) {
            session_lock(plans[i].session, true);
            put_in_force(&plans[i], holders);
        }
        free_plan(&plans[i]);
    }
    if (result == 0)
        SWAP(current_policy, policy);
    policy_unref(policy);
    return result;
}
