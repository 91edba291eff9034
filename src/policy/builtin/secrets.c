#include "policy/builtin/secrets.h"

#include <string.h>

#include "base/path.h"
#include "policy/match/hidden.h"

#define SECRET "the built-in policy keeps secrets from sessions"

/* Each name that these can match starts as secrets_may_match() expects. */
static const char *const secrets[] = {
    ".env",
    ".env.*",
    "!.env.example",
    "!.env.sample",
    "!.env.template",
    ".ssh/",
    ".aws/",
    ".gnupg/",
    ".netrc",
    ".git-credentials",
    "id_rsa",
    "id_dsa",
    "id_ecdsa",
    "id_ecdsa_sk",
    "id_ed25519",
    "id_ed25519_sk",
    "ssh_host_*_key",
    "!node_modules/**",
    "!site-packages/**",
};

bool secrets_may_match(const char *path, size_t length)
{
    for (const char *name = path; name; name = memchr(name, '/', length - (size_t)(name - path))) {
        name += *name == '/';
        if (*name == '.' || (name[0] == 'i' && name[1] == 'd' && name[2] == '_') ||
            (name[0] == 's' && name[1] == 's' && name[2] == 'h'))
            return true;
    }
    return false;
}

void secrets_add_rules(struct loader *loader, unsigned list, const char *dir)
{
    for (size_t i = 0; i < ARRAY_SIZE(secrets); i++) {
        const struct policy_rule rule = {secrets[i], SECRET, VERDICT_HIDE, list, .showable = true};
        bool negated = *secrets[i] == '!';
        if (dir)
            loader_add_rule(loader, rule, negated, dir,
                            loader_format(loader, "/**/%s", secrets[i] + negated));
        else
            buffer_append(&loader->data->rules, &rule, sizeof rule);
    }
}

/*
 * The owner's own rules do not count here. If one hides git's config, what that names still has to
 * be protected.
 */
static bool is_secret(struct loader *loader, const char *path, bool is_dir)
{
    const struct secret_filter *filter = loader->context;
    size_t count;
    const struct protection *protections = policy_protections(loader->data, &count);
    for (size_t i = 0; i < filter->protection_count; i++)
        if (protections[i].level == VERDICT_HIDE && protection_covers(&protections[i], path))
            return true;
    const struct policy *policy = &loader->data->public;
    const char *rest = NULL;
    for (size_t i = 0; i < policy->mount_count; i++) {
        const struct policy_mount *mount = &policy->mounts[i];
        const char *below = mount->type == MOUNT_DIR ? path_below(path, mount->source) : NULL;
        if (below && (!rest || below > rest))
            rest = below;
    }
    /* The source may ignore letter case. */
    ssize_t length =
        rest ? hidden_part(filter->automaton, rest, 0, JUDGE_FOLD | (is_dir ? JUDGE_DIR : 0)) : 0;
    loader->arena.failed |= length < 0;
    return length > 0;
}

int secrets_avoid(struct secret_filter *filter, struct loader *loader)
{
    _Static_assert(ARRAY_SIZE(filter->rules) >= ARRAY_SIZE(secrets), "no room for the rules");
    *filter = (struct secret_filter){loader};
    for (size_t i = 0; i < ARRAY_SIZE(secrets); i++)
        filter->rules[i] = (struct policy_rule){secrets[i], .level = VERDICT_HIDE};
    policy_protections(loader->data, &filter->protection_count);
    if (!(filter->automaton = automaton_new(filter->rules, ARRAY_SIZE(secrets), 1))) {
        loader->arena.failed = true;
        return -ENOMEM;
    }
    loader->hides = is_secret;
    loader->context = filter;
    return 0;
}

void secrets_avoid_end(struct secret_filter *filter)
{
    filter->loader->hides = NULL;
    filter->loader->context = NULL;
    automaton_free(filter->automaton);
}
