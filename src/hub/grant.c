/* The decisions of members.h. They are made when a request arrives, and again at its admission. */

#include "hub/members.h"

#include <string.h>

bool members_list_covers(const json_t *list, const char *name)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *item = json_string_value(json_array_get(list, i));
        if (item && (text_ends_with(item, "*") ? strncmp(name, item, strlen(item) - 1)
                                               : strcmp(name, item)) == 0)
            return true;
    }
    return false;
}

bool members_has_grant(const struct hub_member *member, const char *list, const char *name)
{
    return !member->grant || members_list_covers(json_object_get(member->grant, list), name);
}

json_t *members_allowed_profiles(const struct hub_runner *runner, const struct hub_client *client)
{
    bool confine = runner->member.hub->options.require_confinement;
    const json_t *offered = json_object_get(runner->report, confine ? "confined" : "profiles");
    json_t *profiles = json_array();
    for (size_t i = 0; !client->member.revoked && i < json_array_size(offered); i++) {
        const char *name = json_string_value(json_array_get(offered, i));
        if (name && members_has_grant(&runner->member, "profiles", name) &&
            members_has_grant(&client->member, "profiles", name))
            json_array_append_new(profiles, json_string(name));
    }
    return profiles;
}

bool members_is_draining(const struct hub_runner *runner)
{
    return json_get_bool(runner->report, "draining");
}

const char *members_runner_state(const struct hub_runner *runner)
{
    if (runner->member.revoked)
        return "revoked";
    if (members_is_draining(runner))
        return "draining";
    return runner->report ? "online" : runner->outdated ? "outdated" : "offline";
}

int members_check_runner(const struct hub_runner *runner, struct error *err)
{
    const char *name = runner->member.name;
    if (runner->member.revoked)
        return error_code(err, "runner_disabled", "runner %s was revoked", name);
    if (runner->report)
        return 0;
    if (runner->outdated)
        return error_code(err, "runner_upgrade_required",
                          "runner %s does not speak version %d of the protocol; upgrade it", name,
                          PROTOCOL_VERSION);
    return error_code(err, "runner_offline", "runner %s is offline", name);
}

/* A runner names every feature that it knows of, so one that it leaves out is newer than it is. */
static int check_feature(const struct hub_runner *runner, const char *feature, struct error *err)
{
    const char *name = runner->member.name;
    const json_t *state = json_object_get(json_object_get(runner->report, "features"), feature);
    if (!state)
        return error_code(err, "runner_upgrade_required",
                          "runner %s is too old for the feature %s; upgrade it", name, feature);
    if (json_is_true(state))
        return 0;
    const char *cause = protocol_text(json_object_get(runner->report, "causes"), feature);
    return error_code(err, "feature_disabled", "the feature %s is off on runner %s%s%s", feature,
                      name, *cause ? ": " : "", cause);
}

static int check_features(const struct hub_runner *runner, const json_t *request, struct error *err)
{
    struct protocol_needs needs = protocol_needs_of(request);
    for (size_t i = 0; i < ARRAY_SIZE(needs.features); i++)
        if (needs.features[i] && check_feature(runner, needs.features[i], err) < 0)
            return -EINVAL;
    if (runner->member.hub->options.require_confinement && !(protocol_flags(request) & OP_STOPS))
        return check_feature(runner, FEATURE_CONFINEMENT, err);
    return 0;
}

static int check_credentials(const struct hub_client *client, const json_t *request,
                             struct error *err)
{
    const json_t *names = json_object_get(request, "credentials");
    if (names && !json_is_array(names) && !json_is_null(names))
        return error_code(err, "invalid_request", "\"credentials\" must be a list of names");
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        if (!name)
            return error_code(err, "invalid_request", "\"credentials\" must be a list of names");
        if (!members_has_grant(&client->member, "credentials", name))
            return error_code(err, "credential_forbidden",
                              "client %s was not granted the credential %.64s", client->member.name,
                              name);
    }
    return 0;
}

static int check_apply(const struct hub_client *client, const json_t *request, struct error *err)
{
    const struct remote_operation *operation = protocol_operation(protocol_text(request, "op"));
    if (!operation || strcmp(operation->feature ?: "", FEATURE_APPLY) != 0 ||
        members_has_grant(&client->member, "features", FEATURE_APPLY))
        return 0;
    return error_code(err, "op_forbidden",
                      "client %s may not use %s; the hub's owner allows it with "
                      "sbxfs hub client --apply",
                      client->member.name, operation->name);
}

int members_check_request(const struct hub_runner *runner, const struct hub_client *client,
                          const json_t *request, struct error *err)
{
    if (check_apply(client, request, err) < 0 || members_check_runner(runner, err) < 0 ||
        check_features(runner, request, err) < 0 || check_credentials(client, request, err) < 0)
        return -EINVAL;
    const char *profile = protocol_text(request, "profile");
    autojson json_t *profiles = *profile ? members_allowed_profiles(runner, client) : NULL;
    if (*profile && !protocol_lists(profiles, profile))
        return error_code(err, "profile_forbidden",
                          "client %s may not use the profile %.64s on runner %s; "
                          "profile.list names those that it may",
                          client->member.name, profile, runner->member.name);
    return 0;
}

int members_check_new_request(const struct hub_runner *runner, const struct hub_client *client,
                              const json_t *request, struct error *err)
{
    if (members_check_request(runner, client, request, err) < 0)
        return -EINVAL;
    if (members_is_draining(runner) && !(protocol_flags(request) & (OP_STOPS | OP_SERVES)))
        return error_code(err, "runner_offline", "runner %s is draining, and starts no new work",
                          runner->member.name);
    return 0;
}
