#include "sidecar/session/cached.h"

#include "sidecar/session/view.h"

static bool has_commands(const struct session *session)
{
    for (const struct job *job = session->jobs; job; job = job->next)
        if (job->follows_io && job_is_live(job))
            return true;
    return false;
}

bool cached_is_in_use(const struct session *session)
{
    return session->cached_parts && has_commands(session);
}

static bool audits_reads(const struct session *session)
{
    return session->audit_reads || sidecar.policy->audit_reads;
}

static bool has_read_path(const json_t *grant)
{
    const json_t *extras = json_object_get(grant, "extras");
    for (size_t i = 0; i < json_array_size(extras); i++)
        if (!json_get_bool(json_array_get(extras, i), "write"))
            return true;
    return false;
}

/* Why no mount can be cached, and what to do; or NULL if one can. The caller frees it. */
static char *explain_no_mount(bool has_draft, bool is_new)
{
    const struct policy *policy = sidecar.policy;
    const struct policy_mount *obstacle = NULL;
    bool needs_draft = false;
    for (size_t i = 0; i < policy->mount_count; i++) {
        const struct policy_mount *mount = &policy->mounts[i];
        if (io_is_cached(policy, mount, IO_CACHED, has_draft))
            return NULL;
        if (needs_draft || io_outermost(policy, mount) != mount)
            continue;
        needs_draft = !io_find_obstacle(policy, mount, true);
        if (needs_draft || !obstacle)
            obstacle = io_find_obstacle(policy, mount, has_draft);
    }
    if (!obstacle)
        return NULL;
    return text_format("%s %s; %s", obstacle->path, io_describe_obstacle(obstacle),
                       !needs_draft ? "change the policy, or use --io direct"
                       : is_new     ? "add --draft, or use --io direct"
                                    : "give --draft to a new session, or use --io direct");
}

static bool would_have_draft(const struct request *request, const struct session *session)
{
    if (request_bool(request, "draft") || request_bool(request, "pin"))
        return true;
    if (session)
        return session->draft;
    struct error ignored;
    const struct policy_profile *profile =
        policy_choose_profile(sidecar.policy, request_string(request, "profile"),
                              request_string(request, "session"), &ignored);
    /* Without a profile the run fails anyway, and for a better reason. */
    return !profile || profile->draft;
}

static int refuse_joining(const struct session *session, const char *what, struct error *err)
{
    return error_code(
        err, "session_conflict",
        "session %s is running a command with cached I/O, which %s; wait until it has "
        "ended, or start it with --io direct",
        session->name, what);
}

int cached_check_run(const struct request *request, enum io_request io,
                     const struct session *session, struct error *err)
{
    if (session && request_bool(request, "learn") && cached_is_in_use(session))
        return refuse_joining(session, "hides reads from --learn", err);
    if (io != IO_CACHED || has_read_path(request_get(request, "grant")))
        return 0;
    autofree char *why = explain_no_mount(would_have_draft(request, session),
                                          !session || !request_string(request, "session"));
    return why ? error_code(err, "invalid_request",
                            "--io cached is for drafts and read-only mounts, but %s", why)
               : 0;
}

/* With `among`, only its mounts are looked at. *parts becomes NULL if nothing is cached. */
static int list_parts(const struct session *session, enum io_request io, const json_t *among,
                      bool read_paths, json_t **parts)
{
    const struct policy *policy = sidecar.policy;
    autojson json_t *mounts = json_array();
    for (size_t i = 0; i < policy->mount_count; i++) {
        const struct policy_mount *mount = &policy->mounts[i];
        if (io_is_cached(policy, mount, io, session->draft) &&
            (!among || views_cover(among, mount->path)) &&
            json_array_append_new(mounts, grant_encode_path(mount->path)) < 0)
            return -ENOMEM;
    }
    if (!json_array_size(mounts) && !read_paths)
        return 0;
    *parts = json_pack("{sO sb}", "mounts", mounts, "read_paths", read_paths);
    return *parts ? 0 : -ENOMEM;
}

static bool are_same_parts(const json_t *a, const json_t *b)
{
    return a && b ? json_equal(a, b) : a == b;
}

static int set_parts(struct session *session, json_t *parts, struct error *err)
{
    if (are_same_parts(session->cached_parts, parts))
        return 0;
    autojson json_t *old = session->cached_parts;
    session->cached_parts = json_incref(parts);
    session->has_outdated_views = true;
    int result = session_save(session, err);
    if (result < 0 && parts) {
        json_decref(parts);
        session->cached_parts = steal_pointer(&old);
    }
    return result;
}

static const char *find_reason_against(const struct job *job)
{
    bool is_mounted = views_count_bare(job->session) || job->session->pending_mounts;
    return audits_reads(job->session) ? "its reads are recorded"
           : is_mounted               ? "it is also mounted on the host"
           : job->foreign             ? "the workspace runs in another mount namespace"
                                      : NULL;
}

static int join(struct job *job, struct error *err)
{
    const struct session *session = job->session;
    enum io_request io = job->options.io;
    if (session->cached_parts && job->foreign)
        return refuse_joining(session, "a command from another mount namespace cannot share", err);
    if (session->cached_parts ? io == IO_DIRECT : io == IO_CACHED)
        job->io_notice =
            text_format("session %s is running a command with %s I/O, so this one has that too",
                        session->name, session->cached_parts ? "cached" : "direct");
    return 0;
}

static int choose_first(struct job *job, struct error *err)
{
    struct session *session = job->session;
    enum io_request io = job->options.io;
    autojson json_t *parts = NULL;
    if (list_parts(session, io, NULL, false, &parts) < 0)
        return out_of_memory(err);
    bool has_mount = parts != NULL;
    if (io == IO_CACHED || (io == IO_PREFER_CACHED && has_mount)) {
        json_decref(steal_pointer(&parts));
        if (list_parts(session, io, NULL, true, &parts) < 0)
            return out_of_memory(err);
    }
    const char *against = parts ? find_reason_against(job) : NULL;
    if (against && io == IO_CACHED) {
        job->io_notice = text_format("session %s has direct I/O, since %s", session->name, against);
    } else if (!has_mount && io == IO_CACHED) {
        autofree char *why = explain_no_mount(session->draft, !session->draft);
        job->io_notice =
            why ? text_format("only the --read paths are cached, since %s", why) : NULL;
    }
    int result = set_parts(session, against ? NULL : parts, err);
    if (result >= 0)
        views_drop_outdated(session);
    return result;
}

int cached_choose(struct job *job, struct error *err)
{
    int result = has_commands(job->session) ? join(job, err) : choose_first(job, err);
    job->follows_io = result >= 0;
    return result;
}

static bool must_see_reads(const struct session *session)
{
    const struct policy *policy = sidecar.policy;
    for (size_t i = 0; i < policy->mount_count; i++)
        if (views_cover(session->cached_parts, policy->mounts[i].path) &&
            io_find_checked(policy, &policy->mounts[i]))
            return true;
    return audits_reads(session);
}

void cached_follow_policy(struct session *session)
{
    if (!session->cached_parts)
        return;
    bool stops = must_see_reads(session);
    autojson json_t *parts = NULL;
    struct error err;
    if (!stops && list_parts(session, IO_CACHED, session->cached_parts,
                             json_get_bool(session->cached_parts, "read_paths"), &parts) < 0)
        stops = true;
    if (set_parts(session, parts, &err) < 0)
        report("%s", err.message);
    if (stops)
        jobs_stop(session, NULL, "it has cached I/O, which the new policy does not allow");
}
