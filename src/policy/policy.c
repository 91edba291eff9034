#include <limits.h>
#include <pwd.h>
#include <string.h>
#include <sys/param.h>

#include "base/path.h"
#include "base/text.h"
#include "policy/builtin/repositories.h"
#include "policy/parse/document.h"
#include "policy/parse/loader.h"
#include "policy/parse/pattern.h"

enum {
    DEFAULT_BOXES = 64,
    DEFAULT_BOX_IDLE_MS = 5 * 60 * 1000,
};

struct policy_data *policy_data_new(void)
{
    struct policy_data *data = calloc(1, sizeof *data);
    if (!data)
        return NULL;
    data->references = 1;
    data->public.boxes = (struct policy_boxes){DEFAULT_BOXES, DEFAULT_BOX_IDLE_MS};
    pthread_mutex_init(&data->lock, NULL);
    return data;
}

bool policy_data_failed(const struct policy_data *data)
{
    return data->arena.failed || data->rules.failed || data->protections.failed ||
           data->settings.failed || data->stamps.failed;
}

void policy_add_default_profile(struct policy_data *data)
{
    static const char *const names[] = {"default"};
    struct policy_profile *profile = arena_array(&data->arena, 1, sizeof *profile);
    if (!profile)
        return;
    *profile = (struct policy_profile){
        .name = names[0], .allows_all = true, .exec = true, .uid = geteuid(), .gid = getegid()};
    data->public.profiles = profile;
    data->public.profile_count = 1;
    data->public.boxes.profiles = (struct policy_strings){names, 1};
}

bool policy_strings_have(struct policy_strings strings, const char *text)
{
    for (size_t i = 0; i < strings.count; i++)
        if (strcmp(strings.items[i], text) == 0)
            return true;
    return false;
}

void policy_strings_append(struct arena *arena, struct policy_strings *strings,
                           struct policy_strings more)
{
    size_t count = strings->count + more.count;
    const char **items = arena_array(arena, count, sizeof *items);
    for (size_t i = 0; items && i < count; i++)
        items[i] = i < strings->count ? strings->items[i] : more.items[i - strings->count];
    if (items)
        *strings = (struct policy_strings){items, count};
}

unsigned policy_new_list(const struct policy_data *data)
{
    size_t count;
    unsigned list = LIST_ADDED;
    for (const struct policy_rule *rule = policy_rules(data, &count); count--; rule++)
        list = MAX(list, rule->list + 1);
    return list;
}

const char *rule_problem(const char *pattern, unsigned list)
{
    if (list != LIST_SHOWN)
        return pattern_problem(pattern);
    if (*pattern == '!')
        return "what is shown takes no exception; hide that with a rule of your own";
    return strlen(pattern) + 1 < PATH_MAX ? pattern_problem(pattern) : "it is longer than any path";
}

void policy_add_rule(struct policy_data *data, struct policy_rule rule, const char *pattern)
{
    rule.pattern =
        arena_take(&data->arena, text_format("%s%s", rule.list == LIST_SHOWN ? "!" : "", pattern));
    if (rule.pattern)
        buffer_append(&data->rules, &rule, sizeof rule);
}

struct policy *policy_ref(struct policy *policy)
{
    policy_data(policy)->references++;
    return policy;
}

void policy_unref(struct policy *policy)
{
    struct policy_data *data = policy_data(policy);
    if (!data || --data->references)
        return;
    automaton_free(data->automaton);
    buffer_free(&data->rules);
    buffer_free(&data->protections);
    buffer_free(&data->settings);
    buffer_free(&data->stamps);
    free(data->index_cache);
    arena_free(&data->arena);
    pthread_mutex_destroy(&data->lock);
    free(data);
}

const struct automaton *policy_automaton(struct policy_data *data)
{
    size_t count;
    const struct policy_rule *rules = policy_rules(data, &count);
    pthread_mutex_lock(&data->lock);
    if (!data->automaton)
        data->automaton = automaton_new(rules, count, 1 + data->public.profile_count);
    const struct automaton *automaton = data->automaton;
    pthread_mutex_unlock(&data->lock);
    return automaton;
}

static int load(struct loader *loader, const char *file, struct error *err)
{
    struct policy_data *data = loader->data;
    autobuffer struct buffer text = {0};
    int result = loader_read(loader, data->given, DOCUMENT_SIZE_MAX, &text);
    if (result == -ESPIPE)
        return error_set(err, EINVAL, "cannot read the policy %s: it is not a regular file", file);
    if (result < 0 && result != -EFBIG)
        return error_system(err, result, "cannot read the policy %s", file);
    data->public.origin = arena_text(
        &data->arena, loader_protect(loader, data->given, VERDICT_READ, "the policy file"));
    if (!data->public.origin)
        return -ENOMEM;
    protect_own_files(loader);
    if ((result = policy_parse(loader, file, text.data, text.length, err)) < 0)
        return result;
    protect_link_targets(loader, 0);
    return repositories_protect(loader, err);
}

struct policy *policy_load(const char *file, const char *state_root, struct error *err)
{
    struct loader loader;
    int result = loader_begin(&loader, file, state_root, err);
    return loader_end(&loader, result < 0 ? result : load(&loader, file, err), err);
}

static bool mean_the_same(const struct policy_data *a, const struct policy_data *b)
{
    autobuffer struct buffer left = {0}, right = {0};
    policy_encode(a, &left);
    policy_encode(b, &right);
    return !left.failed && !right.failed && left.length == right.length &&
           memcmp(left.data, right.data, left.length) == 0;
}

bool policy_is_current(const struct policy *policy)
{
    struct policy_data *data = policy_data(policy);
    pthread_mutex_lock(&data->lock);
    /* Under a policy file, there can be sessions that have no use for a source that stalls. */
    bool current = !stamps_are_stale(&data->stamps, !policy->builtin);
    pthread_mutex_unlock(&data->lock);
    if (current)
        return true;

    struct policy *again =
        (policy->builtin ? policy_builtin : policy_load)(data->given, data->state_root, NULL);
    if (again && (current = mean_the_same(data, policy_data(again)))) {
        pthread_mutex_lock(&data->lock);
        struct buffer old = data->stamps;
        data->stamps = policy_data(again)->stamps;
        policy_data(again)->stamps = old;
        pthread_mutex_unlock(&data->lock);
    }
    policy_unref(again);
    return current;
}

const struct policy_profile *policy_find_profile(const struct policy *policy, const char *name)
{
    for (size_t i = 0; name && i < policy->profile_count; i++)
        if (strcmp(policy->profiles[i].name, name) == 0)
            return &policy->profiles[i];
    return NULL;
}

const struct policy_profile *policy_choose_profile(const struct policy *policy, const char *name,
                                                   const char *session, struct error *err)
{
    const struct policy_profile *profile = policy_find_profile(policy, name ? name : session);
    if (profile || (!name && (profile = policy_find_profile(policy, "default"))))
        return profile;
    autobuffer struct buffer names = {0};
    for (size_t i = 0; i < policy->profile_count; i++)
        buffer_printf(&names, "%s%s", i ? ", " : "", policy->profiles[i].name);
    const char *missing = name ? name : session ? session : "default";
    error_fill(err, ENOENT, "profile_forbidden",
               "the policy has no profile \"%s\"; choose one with --profile: %s", missing,
               names.data ? names.data : "");
    return NULL;
}

const struct policy_mount *policy_find_mount(const struct policy *policy, const char *path)
{
    for (size_t i = policy->mount_count; i--;)
        if (path_below(path, policy->mounts[i].path))
            return &policy->mounts[i];
    return NULL;
}

char *mount_shows(const struct policy_mount *mount, const char *host_path)
{
    const char *rest = mount->type == MOUNT_DIR ? path_below(host_path, mount->source) : NULL;
    return rest ? path_join(mount->path, rest) : NULL;
}

bool protection_covers(const struct protection *protection, const char *host_path)
{
    const char *rest = path_below(host_path, protection->path);
    return rest && text_starts_with(rest, protection->prefix ?: "");
}

const char *rule_level_name(enum verdict_level level)
{
    static const char *const names[] = {"hide", "deny", "passage", "read-only", "ask", "write"};
    return names[level];
}

static char *listed_home;

static void look_up_home(void)
{
    struct passwd entry, *found = NULL;
    char room[4096];
    if (getpwuid_r(geteuid(), &entry, room, sizeof room, &found) == 0 && found)
        listed_home = strdup(found->pw_dir);
}

const char *policy_home(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    const char *home = getenv("HOME");
    if (home && *home == '/')
        return home;
    pthread_once(&once, look_up_home);
    return listed_home && *listed_home == '/' ? listed_home : NULL;
}
