#include "policy/learn/learn.h"

#include <string.h>

#include "policy/learn/unparse.h"
#include "policy/match/judge.h"
#include "policy/parse/network.h"

int learner_init(struct learner *learner, struct judge *judge, const struct allow_list *narrowed)
{
    *learner = (struct learner){judge, needs_new(judge, narrowed), json_object()};
    return learner->needs && learner->hosts ? 0 : -ENOMEM;
}

void learner_clear(struct learner *learner)
{
    needs_free(learner->needs);
    json_decref(learner->hosts);
}

static bool has(const json_t *record, const char *key, const char *value)
{
    return strcmp(json_get_string(record, key) ?: "", value) == 0;
}

int learner_add(struct learner *learner, const json_t *record)
{
    const char *path = json_get_string(record, "path");
    if (has(record, "kind", "dropped"))
        learner->dropped += json_get_integer(record, "count");
    else if (has(record, "kind", "command"))
        learner->used_exec |= has(record, "action", "exec");
    else if (has(record, "kind", "read") && has(record, "action", "connect"))
        return json_object_set_new(learner->hosts, path, json_null()) < 0 ? -ENOMEM : 0;
    else if (path && (has(record, "kind", "read") || has(record, "kind", "change")))
        learner->left_mounts |=
            !needs_add(learner->needs, record) && !text_starts_with(path, "/.sbx");
    return 0;
}

/* The hosts that the session reached. Listed addresses stay: a name may only resolve to one of
 * those. */
static json_t *network_of(const struct learner *learner)
{
    const struct policy_network *own = &learner->judge->profile->network;
    if (own->mode == NETWORK_HOST || json_object_size(learner->hosts) == 0)
        return json_string(own->mode == NETWORK_HOST ? "host" : "none");
    autojson json_t *hosts = json_array();
    bool good = true, by_name = false;
    struct host_pattern pattern;
    for (void *at = json_object_iter(learner->hosts); at;
         at = json_object_iter_next(learner->hosts, at)) {
        const char *host = json_object_iter_key(at);
        by_name |= host_pattern_parse(host, &pattern, NULL) == 0 && !pattern.is_address;
        good &= json_array_append_new(hosts, json_string(host)) == 0;
    }
    for (size_t i = 0; by_name && i < own->hosts.count; i++) {
        const char *entry = own->hosts.items[i];
        if (host_pattern_parse(entry, &pattern, NULL) == 0 && pattern.is_address &&
            !json_object_get(learner->hosts, entry))
            good &= json_array_append_new(hosts, json_string(entry)) == 0;
    }
    return good ? json_incref(hosts) : NULL;
}

json_t *learner_result(struct learner *learner)
{
    const struct policy *policy = &learner->judge->policy->public;
    const struct policy_profile *own = learner->judge->profile;
    autojson json_t *profile =
        json_pack("{so sb so}", "allow", needs_allowlist(learner->needs, &learner->coarsened),
                  "exec", learner->used_exec && own->exec, "network", network_of(learner));
    autojson json_t *document = policy->builtin ? unparse_builtin(policy) : json_object();
    bool good =
        json_object_update_new(profile, unparse_profile(policy, own)) == 0 &&
        json_object_set_new(document, "profiles", json_pack("{sO}", own->name, profile)) == 0;
    return good ? json_incref(document) : NULL;
}
