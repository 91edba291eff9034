#include "cli/run/settings.h"

#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "base/path.h"
#include "policy/credential.h"
#include "policy/match/need.h"
#include "policy/match/verdict.h"
#include "policy/parse/network.h"

#define usage_error(err, ...) error_code(err, "invalid_request", __VA_ARGS__)

/* Takes a relative path from `dir`. */
static char *resolve_from(const char *dir, const char *path)
{
    autofree char *joined = *path == '/' ? strdup(path) : dir ? path_join(dir, path) : NULL;
    return joined ? path_normalize(joined) : NULL;
}

static int add_extra(struct run_settings *settings, const struct given_flag *given,
                     struct error *err)
{
    const char *flag = given->flag->name;
    autofree char *cwd = getcwd(NULL, 0);
    autofree char *path = resolve_from(cwd, given->value);
    autofree char *source = path ? realpath(given->value, NULL) : NULL;
    struct stat st;
    if (!source || stat(source, &st) < 0)
        return error_system(err, errno, "--%s %s", flag, given->value);
    if (!S_ISDIR(st.st_mode) && !S_ISREG(st.st_mode))
        return error_set(err, EINVAL, "--%s %s: it is neither a file nor a directory", flag,
                         given->value);
    if (strcmp(source, "/") == 0)
        return usage_error(err, "--%s %s: name the directories that the command needs", flag,
                           given->value);
    struct launch_spec *own = &settings->own;
    size_t at = 0;
    while (at < own->extras.count && strcmp(own->extras.items[at], path) != 0)
        at++;
    if (at == own->extras.count) {
        launch_spec_add(own, &own->extras, path);
        launch_spec_add(own, &settings->sources, source);
    }
    if (!own->failed)
        settings->extras[at] =
            (struct daemon_extra){own->extras.items[at], settings->sources.items[at],
                                  strcmp(flag, "write") == 0 ? ACCESS_WRITE : ACCESS_READ};
    return 0;
}

static int add_network(struct run_settings *settings, const char *value, struct error *err)
{
    enum network_mode mode = strcasecmp(value, "none") == 0   ? NETWORK_NONE
                             : strcasecmp(value, "host") == 0 ? NETWORK_HOST
                                                              : NETWORK_LIST;
    struct grant *grant = &settings->options.grant;
    if (grant->has_network && grant->network.mode != mode)
        return usage_error(err, "--net takes none, or host, or hosts, but not a mixture");
    grant->network.mode = mode;
    grant->has_network = true;
    struct host_pattern pattern;
    if (mode == NETWORK_LIST && host_pattern_parse(value, &pattern, err) < 0)
        return usage_error(err, "--net: %s", err->message);
    if (mode == NETWORK_LIST)
        launch_spec_add(&settings->own, &settings->own.hosts, value);
    return 0;
}

static int add_variable(struct launch_spec *own, const char *value, struct error *err)
{
    if (!*value || *value == '=')
        return usage_error(err, "--env needs NAME or NAME=VALUE");
    if (strchr(value, '='))
        launch_spec_add(own, &own->env, value);
    else if (getenv(value))
        launch_spec_printf(own, &own->env, "%s=%s", value, getenv(value));
    return 0;
}

static int read_flag(struct run_settings *settings, const struct given_flag *given, bool builtin,
                     struct error *err)
{
    const char *flag = given->flag->name, *value = given->value;
    struct launch_spec *own = &settings->own;
    bool is_extra = strcmp(flag, "read") == 0 || strcmp(flag, "write") == 0;
    bool is_net = strcmp(flag, "net") == 0;
    if (!builtin && (is_extra || (is_net && strcasecmp(value, "none") != 0)))
        return usage_error(err, "--%s %s cannot widen a policy file; %s there instead", flag, value,
                           is_net ? "set the profile's `network`" : "add a mount");
    if (is_extra)
        return add_extra(settings, given, err);
    if (is_net)
        return add_network(settings, value, err);
    if (strcmp(flag, "env") == 0)
        return add_variable(own, value, err);
    if (strcmp(flag, "timeout") == 0 && text_parse_duration(value, &own->timeout_ms) < 0)
        return usage_error(err, "--timeout %s: expected a time such as 90s, 10m or 1h30m", value);
    if (strcmp(flag, "allow") == 0)
        launch_spec_add(own, &settings->allow, value);
    return 0;
}

/* The user's own shell, if the sandbox has it. */
static const char *default_shell(void)
{
    const char *shell = getenv("SHELL");
    bool fits = shell && (text_starts_with(shell, "/usr/") || text_starts_with(shell, "/bin/"));
    return fits && access(shell, X_OK) == 0 && !text_ends_with(shell, "/nologin") ? shell
                                                                                  : "/bin/sh";
}

int run_settings_read(struct run_settings *settings, const struct arguments *args, bool builtin,
                      struct error *err)
{
    struct launch_spec *own = &settings->own;
    own->failed = !(settings->extras = calloc(args->flag_count + 1, sizeof *settings->extras));
    for (size_t i = 0; i < args->flag_count && !own->failed; i++) {
        int result = read_flag(settings, &args->flags[i], builtin, err);
        if (result < 0)
            return result;
    }
    for (int i = 0; i < args->operand_count; i++)
        launch_spec_add(own, &own->argv, args->operands[i]);
    if (args->operand_count == 0)
        launch_spec_add(own, &own->argv, default_shell());
    if (own->failed)
        return error_system(err, ENOMEM, "cannot read the command line");

    struct client_run_options *options = &settings->options;
    options->grant.network.hosts = launch_list_strings(&own->hosts);
    options->session = arguments_get(args, "session");
    options->profile = arguments_get(args, "profile");
    options->allow = launch_list_strings(&settings->allow);
    options->draft = arguments_get(args, "draft");
    options->pin = arguments_get(args, "pin");
    options->learn = arguments_get(args, "learn");
    options->grant.extras = settings->extras;
    options->grant.extra_count = own->extras.count;
    options->argv = own->argv.items;
    return 0;
}

/* The host directory `cwd` as the session has it, through the closest source; else NULL. */
static char *map_directory(const struct plan *plan, const char *cwd)
{
    struct error ignored;
    struct judge_settings who = {.session = plan->session,
                                 .profile = plan->profile->name,
                                 .narrowed = plan->narrowed,
                                 .allow = plan->allow,
                                 .allow_count = plan->allow_count};
    struct judge *judge = judge_new(plan->policy, &who, &ignored);
    char *best = NULL;
    size_t longest = 0;
    for (size_t i = 0; judge && i < plan->policy->mount_count; i++) {
        const struct policy_mount *mount = &plan->policy->mounts[i];
        const char *rest = mount->type == MOUNT_DIR ? path_below(cwd, mount->source) : NULL;
        autofree char *path = rest ? path_join(mount->path, rest) : NULL;
        if (!path || strlen(mount->source) <= longest ||
            policy_find_mount(plan->policy, path) != mount ||
            !verdict_allows(judge_path(judge, path, JUDGE_DIR).level, NEED_READ))
            continue;
        free(best);
        best = steal_pointer(&path);
        longest = strlen(mount->source);
    }
    judge_free(judge);
    return best;
}

static void choose_directory(const struct plan *plan, const char *given, struct launch_spec *spec)
{
    autofree char *cwd = getcwd(NULL, 0);
    autofree char *mapped = cwd ? map_directory(plan, cwd) : NULL;
    const char *usual = mapped ?: plan->first_mount;
    autofree char *chosen = given ? resolve_from(usual ?: "/", given) : NULL;
    spec->failed |= given && !chosen;
    launch_spec_set(spec, &spec->cwd, chosen ?: usual);
}

int run_settings_apply(const struct run_settings *settings, const struct arguments *args,
                       const struct plan *plan, struct launch_spec *spec, struct error *err)
{
    const struct launch_spec *own = &settings->own;
    plan_fill_spec(plan, spec);
    for (size_t i = 0; i < plan->profile->credentials.count; i++) {
        const struct policy_credential *credential =
            credential_find(plan->policy, plan->profile, plan->profile->credentials.items[i], err);
        autofree char *value = credential ? credential_read(credential, err) : NULL;
        if (!value)
            return error_value(err->number);
        launch_spec_printf(spec, &spec->env, "%s=%s", credential->env, value);
    }
    launch_spec_add_all(spec, &spec->env, launch_list_strings(&own->env));
    launch_spec_add_all(spec, &spec->argv, launch_list_strings(&own->argv));
    if (arguments_get(args, "timeout"))
        spec->timeout_ms = own->timeout_ms;
    spec->umask = umask(0);
    umask((mode_t)spec->umask);
    spec->keep_children = arguments_get(args, "keep-children") != NULL;
    choose_directory(plan, arguments_get(args, "directory"), spec);
    return 0;
}

void run_settings_free(struct run_settings *settings)
{
    launch_spec_free(&settings->own);
    launch_list_clear(&settings->allow);
    launch_list_clear(&settings->sources);
    free(settings->extras);
}
