#include "policy/parse/protect.h"

#include <string.h>

#include "base/path.h"
#include "policy/parse/pattern.h"

#define STATE "the state of sbxfs"

static void protect_state(struct survey *survey)
{
    struct policy_data *data = survey->data;
    const char *home = policy_home(), *xdg = getenv("XDG_STATE_HOME");
    if (*data->state_root)
        survey_guard(survey, data->state_root, VERDICT_HIDE, STATE);
    /* Other workspaces keep theirs in the usual places. */
    survey_guard(survey, "/var/lib/sbxfs", VERDICT_HIDE, STATE);
    if (home)
        survey_guard(survey, survey_join(survey, home, ".local/state/sbxfs"), VERDICT_HIDE, STATE);
    if (xdg && *xdg == '/')
        survey_guard(survey, survey_join(survey, xdg, "sbxfs"), VERDICT_HIDE, STATE);

    const char *shm = arena_text(&data->arena, survey_real_path(survey, "/dev/shm"));
    struct guard memory = {shm, VERDICT_HIDE, STATE, "sbxfs-"};
    buffer_append(&data->guards, &memory, sizeof memory);
}

void protect_own_files(struct survey *survey)
{
    const struct policy *policy = &survey->data->public;
    struct rule staging = {".sbxfs-apply-*", "`sbxfs apply` keeps files there while it works",
                           VERDICT_HIDE, LIST_FIXED};
    buffer_append(&survey->data->rules, &staging, sizeof staging);
    protect_state(survey);
    for (size_t i = 0; i < policy->credential_count; i++)
        survey_guard(survey, policy->credentials[i].file, VERDICT_HIDE, "a credential");
}

static void cover(struct survey *survey, const struct rule *rule, const char *path,
                  const char *rest)
{
    struct rule target = *rule;
    target.list = LIST_FIXED;
    target.note = arena_text(
        &survey->data->arena,
        survey_format(survey, "the rule \"%s\" leads here through a symlink", rule->pattern));
    survey_add_rule(survey, target, false, strcmp(path, "/") == 0 ? "" : path, rest);
}

/* A link means one thing on the host and another in a sandbox. Both targets are covered. */
static void follow_rule(struct survey *survey, const struct rule *rule, const char *path,
                        const char *rest)
{
    const struct policy *policy = &survey->data->public;
    struct route route;
    survey_resolve(survey, path, true, &route);
    const char *host = route.link_count ? survey_host_path(survey, path) : NULL;
    if (!host)
        return;
    /* Without the link, the next load would not find the target. */
    survey_pin_links(survey, &route, "a path that a rule names");
    cover(survey, rule, route.end, rest);
    if (strcmp(rest, "/") == 0)
        cover(survey, rule, path, "");

    survey_resolve(survey, host, false, &route);
    survey_pin_links(survey, &route, "a path that a rule names");
    for (size_t i = 0; i < policy->mount_count; i++) {
        const struct policy_mount *mount = &policy->mounts[i];
        if (mount->type != MOUNT_DIR || !path_below(route.end, mount->source))
            continue;
        autofree char *shown = mount_shows(mount, route.end);
        survey->arena.failed |= !shown;
        if (shown)
            cover(survey, rule, shown, rest);
    }
}

void protect_link_targets(struct survey *survey)
{
    size_t count, grown;
    policy_rules(survey->data, &count);
    for (size_t i = 0; i < count; i++) {
        struct rule rule = policy_rules(survey->data, &grown)[i];
        if (*rule.pattern != '/')
            continue;
        autobuffer struct buffer path = {0};
        const char *rest = pattern_literal_start(rule.pattern, &path);
        survey->arena.failed |= path.failed;
        if (path.length)
            follow_rule(survey, &rule, path.data, rest);
    }
}
