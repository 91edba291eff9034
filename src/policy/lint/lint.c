#include "policy/lint/lint.h"

#include <string.h>

#include "base/path.h"
#include "policy/io.h"
#include "policy/parse/allow.h"
#include "policy/parse/pattern.h"
#include "policy/private.h"

void lint_warn(struct lint *lint, unsigned line, const char *format, ...)
{
    autofree char *raw = text_format_rest(format);
    autofree char *message = raw ? text_escape(raw) : NULL;
    lint->failed |=
        !message || json_object_set_new(lint->warnings, message, json_integer(line)) < 0;
}

unsigned lint_line(const struct lint *lint, const struct policy_rule *rule)
{
    const char *file = lint->policy->builtin ? lint->policy->config : NULL;
    return rule && strcmp(rule->origin ?: "", file ?: "") == 0 ? rule->line : 0;
}

/* `inner` shows a part of `outer` again, unless it lies just where `outer` has that part. */
static void check_exposure(struct lint *lint, const struct policy_mount *outer,
                           const struct policy_mount *inner)
{
    autofree char *shown = mount_shows(outer, inner->source);
    if (shown && policy_find_mount(lint->policy, shown) == outer)
        lint_warn(lint, inner->line,
                  "mount %s exposes the same source as %s; access and rules for one path do not "
                  "hold for the other",
                  inner->path, shown);
}

static void check_sources(struct lint *lint)
{
    const struct policy *policy = lint->policy;
    const struct policy_mount *end = policy->mounts + policy->mount_count;
    for (const struct policy_mount *outer = policy->mounts; outer < end; outer++) {
        if (outer->type != MOUNT_DIR)
            continue;
        for (const struct policy_mount *inner = policy->mounts; inner < end; inner++)
            if (inner->type == MOUNT_DIR &&
                (inner > outer || strcmp(inner->source, outer->source) != 0))
                check_exposure(lint, outer, inner);
    }
}

/* Whether it exists, or else a directory for it other than the root. */
static bool is_host_path(const char *path)
{
    autofree char *dir = path_parent(path);
    return access(path, F_OK) == 0 || (dir && dir[1] && access(dir, F_OK) == 0);
}

/* A common mistake, because in gitignore, a leading slash means the top of the project. */
static void check_rules(struct lint *lint)
{
    size_t count;
    const struct policy_rule *rule = policy_rules(policy_data(lint->policy), &count);
    for (; count--; rule++) {
        if (rule->list == LIST_FIXED || !lint_line(lint, rule) ||
            rule->pattern[*rule->pattern == '!'] != '/')
            continue;
        autobuffer struct buffer path = {0};
        pattern_literal_start(rule->pattern, &path);
        lint->failed |= path.failed;
        /* The config serves other projects too, and --read paths. */
        if (path.length && !(rule->origin && is_host_path(path.data)) &&
            allow_check(lint->policy, &(struct policy_allow){path.data}, 1, NULL) < 0)
            lint_warn(lint, rule->line,
                      "the rule \"%s\" matches nothing, as %s is in no mount; a pattern that "
                      "starts with / is a whole workspace path",
                      rule->pattern, path.data);
    }
}

static void check_credentials(struct lint *lint)
{
    for (size_t i = 0; i < lint->policy->credential_count; i++) {
        const struct policy_credential *credential = &lint->policy->credentials[i];
        if (credential->from_env && !getenv(credential->from_env))
            lint_warn(lint, 0, "credential %s: the variable %s is not set", credential->name,
                      credential->from_env);
        if (credential->file && access(credential->file, R_OK) < 0)
            lint_warn(lint, 0, "credential %s: cannot read %s: %s", credential->name,
                      credential->file, strerror(errno));
    }
}

static bool has_only_drafts(const struct policy *policy)
{
    for (size_t i = 0; i < policy->profile_count; i++)
        if (!policy->profiles[i].draft)
            return false;
    return true;
}

static void check_cached(struct lint *lint, const struct policy_mount *mount)
{
    const struct policy *policy = lint->policy;
    const struct policy_mount *outer = io_outermost(policy, mount);
    const struct policy_mount *obstacle = io_find_obstacle(policy, outer, true);
    if (policy->audit_reads)
        lint_warn(lint, mount->line, "io: cached on %s has no effect, as audit.reads is on",
                  mount->path);
    else if (!outer->cached)
        lint_warn(lint, mount->line,
                  "io: cached on %s has no effect, as it lies in %s; set it on that mount",
                  mount->path, outer->path);
    else if (obstacle)
        lint_warn(lint, mount->line, "io: cached on %s has no effect, as %s %s", mount->path,
                  obstacle->path, io_describe_obstacle(obstacle));
    else if (!has_only_drafts(policy) && (obstacle = io_find_obstacle(policy, outer, false)))
        lint_warn(lint, mount->line,
                  "io: cached on %s takes effect only in sessions with a draft, as %s is writable",
                  mount->path, obstacle == mount ? "it" : obstacle->path);
}

json_t *policy_lint(struct policy *policy)
{
    autojson json_t *warnings = json_object();
    struct lint lint = {policy, warnings};
    check_sources(&lint);
    check_rules(&lint);
    check_credentials(&lint);
    /* The config's `io` is meant for drafts, since the built-in policy has no other use for it. */
    for (size_t i = 0; i < policy->mount_count && !policy->builtin; i++)
        if (policy->mounts[i].cached)
            check_cached(&lint, &policy->mounts[i]);
    lint_files(&lint);
    return lint.failed ? NULL : json_incref(warnings);
}
