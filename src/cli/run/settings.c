#include "cli/run/settings.h"

#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "base/path.h"
#include "cli/run/rules.h"
#include "cli/run/saved.h"
#include "policy/compose/config.h"
#include "policy/match/need.h"
#include "policy/match/verdict.h"
#include "policy/parse/network.h"
#include "sandbox/caller_variables.h"
#include "sandbox/credentials.h"

#define usage_error(err, ...) error_code(err, "invalid_request", __VA_ARGS__)

/* Takes a relative path from `dir`. */
static char *resolve_from(const char *dir, const char *path)
{
    autofree char *joined = *path == '/' ? strdup(path) : dir ? path_join(dir, path) : NULL;
    return joined ? path_normalize(joined) : NULL;
}

/* Sets *absolute to the path, which lasts as long as the settings. */
static int add_extra(struct run_settings *settings, const struct given_flag *given,
                     const char **absolute, struct error *err)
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
    if (own->failed)
        return 0;
    *absolute = own->extras.items[at];
    settings->extras[at] =
        (struct daemon_extra){own->extras.items[at], settings->sources.items[at],
                              strcmp(flag, "write") == 0 ? ACCESS_WRITE : ACCESS_READ};
    return 0;
}

static int set_network_mode(struct grant *grant, enum network_mode mode, struct error *err)
{
    if (grant->has_network && grant->network.mode != mode)
        return usage_error(err, grant->network.asks
                                    ? "--ask-net goes with hosts, and not with --net none or host"
                                    : "--net takes none, or host, or hosts, but not a mixture");
    grant->network.mode = mode;
    grant->has_network = true;
    return 0;
}

static int add_network(struct run_settings *settings, const char *value, struct error *err)
{
    enum network_mode mode = strcasecmp(value, "none") == 0   ? NETWORK_NONE
                             : strcasecmp(value, "host") == 0 ? NETWORK_HOST
                                                              : NETWORK_LIST;
    int result = set_network_mode(&settings->options.grant, mode, err);
    if (result < 0)
        return result;
    struct host_pattern pattern;
    if (mode == NETWORK_LIST && host_pattern_parse(value, &pattern, err) < 0)
        return usage_error(err, "--net: %s", err->message);
    if (mode == NETWORK_LIST)
        launch_spec_add(&settings->own, &settings->own.hosts, value);
    return 0;
}

static int add_port(struct launch_spec *own, const char *value, struct error *err)
{
    struct port_pair pair;
    if (port_pair_parse(value, &pair, err) < 0)
        return usage_error(err, "--publish: %s", err->message);
    launch_spec_add(own, &own->publish, value);
    return 0;
}

/* Sets *absolute as add_extra() does. The supervisor checks the socket, each time anew. */
static int add_socket(struct launch_spec *own, const char *value, const char **absolute,
                      struct error *err)
{
    if (!*value)
        return usage_error(err, "--socket needs a path");
    autofree char *cwd = getcwd(NULL, 0);
    autofree char *path = resolve_from(cwd, value);
    if (!path)
        return error_system(err, errno, "--socket %s", value);
    launch_spec_add(own, &own->sockets, path);
    if (!own->failed)
        *absolute = own->sockets.items[own->sockets.count - 1];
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

static int set_io(struct client_run_options *options, const char *value, struct error *err)
{
    if (strcasecmp(value, "checked") == 0)
        return usage_error(err, "--io checked is no flag; set io: checked on a mount of a policy");
    if (strcasecmp(value, "direct") != 0 && strcasecmp(value, "cached") != 0)
        return usage_error(err, "--io %s: expected direct or cached", value);
    options->io = strcasecmp(value, "cached") == 0 ? IO_CACHED : IO_DIRECT;
    return 0;
}

/* Sets *resolved to the pattern as the rule has it, which lasts as long as the settings. */
static int add_pattern(struct run_settings *settings, const struct given_flag *given,
                       const struct workspace *workspace, const char **resolved, struct error *err)
{
    const char *flag = given->flag->name;
    struct launch_list *list = strcmp(flag, "hide") == 0 ? &settings->hide : &settings->show;
    autofree char *pattern = run_rules_resolve(workspace, flag, given->value, err);
    if (!pattern)
        return error_value(err->number);
    launch_spec_add(&settings->own, list, pattern);
    if (!settings->own.failed)
        *resolved = list->items[list->count - 1];
    return 0;
}

/* What a policy file has in place of a flag that widens it; or NULL. */
static const char *policy_key_for(const char *flag, const char *value)
{
    if (strcmp(flag, "read") == 0 || strcmp(flag, "write") == 0)
        return "add a mount";
    if (strcmp(flag, "net") == 0 && strcasecmp(value, "none") != 0)
        return "set the profile's `network`";
    if (strcmp(flag, "ask-net") == 0)
        return "set the profile's `ask-net`";
    if (strcmp(flag, "socket") == 0)
        return "add it to the profile's `sockets`";
    if (strcmp(flag, "ssh-agent") == 0)
        return "set the profile's `ssh-agent`";
    if (strcmp(flag, "publish") == 0)
        return "add it to the profile's `publish`";
    return strcmp(flag, "show") == 0 ? "add it to `show`" : NULL;
}

/* Sets *lasting to the value in a form that means the same in any directory. */
static int read_flag(struct run_settings *settings, const struct given_flag *given,
                     const struct workspace *workspace, const char **lasting, struct error *err)
{
    const char *flag = given->flag->name, *value = *lasting = given->value;
    struct launch_spec *own = &settings->own;
    const char *instead = workspace->builtin ? NULL : policy_key_for(flag, value);
    if (instead)
        return usage_error(err, "--%s%s%s cannot widen a policy file; %s there instead", flag,
                           *value ? " " : "", value, instead);
    if (strcmp(flag, "read") == 0 || strcmp(flag, "write") == 0)
        return add_extra(settings, given, lasting, err);
    if (strcmp(flag, "hide") == 0 || strcmp(flag, "show") == 0)
        return add_pattern(settings, given, workspace, lasting, err);
    if (strcmp(flag, "net") == 0)
        return add_network(settings, value, err);
    if (strcmp(flag, "publish") == 0)
        return add_port(own, value, err);
    if (strcmp(flag, "ask-net") == 0) {
        settings->options.grant.network.asks = true;
        return set_network_mode(&settings->options.grant, NETWORK_LIST, err);
    }
    if (strcmp(flag, "socket") == 0)
        return add_socket(own, value, lasting, err);
    if (strcmp(flag, "env") == 0)
        return add_variable(own, value, err);
    if (strcmp(flag, "io") == 0)
        return set_io(&settings->options, value, err);
    if (strcmp(flag, "timeout") == 0 && text_parse_duration(value, &own->timeout_ms) < 0)
        return usage_error(err, "--timeout %s: expected a time such as 90s, 10m or 1h30m", value);
    if (strcmp(flag, "allow") == 0)
        launch_spec_add(own, &settings->allow, value);
    if (strcmp(flag, "with") == 0)
        launch_spec_add(own, &own->presets, value);
    return 0;
}

/* The first `default_count` flags are not the caller's own. */
static int read_flags(struct run_settings *settings, size_t default_count,
                      const struct workspace *workspace, struct error *err)
{
    const struct arguments *args = &settings->args;
    json_t *save = settings->options.save = arguments_get(args, "save") ? json_array() : NULL;
    settings->own.failed |= arguments_get(args, "save") && !save;
    for (size_t i = 0; i < args->flag_count && !settings->own.failed; i++) {
        const char *lasting;
        int result = read_flag(settings, &args->flags[i], workspace, &lasting, err);
        if (result < 0 && i < default_count)
            return error_set(err, err->number,
                             "%s (the session has saved that flag; --save replaces its flags)",
                             err->message);
        if (result == 0 && save && i >= default_count + settings->implied_count)
            result = saved_add(save, args->flags[i].flag->name, lasting, err);
        if (result < 0)
            return result;
    }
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

int run_settings_read(struct run_settings *settings, const struct arguments *given,
                      json_t *defaults, const struct workspace *workspace, struct error *err)
{
    struct launch_spec *own = &settings->own;
    const struct arguments *args = &settings->args;
    settings->options.defaults = json_incref(defaults);
    int result = saved_merge(given, defaults, &settings->args, err);
    if (result < 0)
        return result;
    own->failed = !(settings->extras = calloc(args->flag_count + 1, sizeof *settings->extras));
    if ((result = read_flags(settings, args->flag_count - given->flag_count, workspace, err)) < 0)
        return result;
    for (int i = 0; i < args->operand_count; i++)
        launch_spec_add(own, &own->argv, args->operands[i]);
    if (args->operand_count == 0)
        launch_spec_add(own, &own->argv, default_shell());
    caller_variables_collect(own, &own->caller_variables);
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
    options->grant.presets = launch_list_strings(&own->presets);
    options->grant.publish = launch_list_strings(&own->publish);
    options->grant.sockets = launch_list_strings(&own->sockets);
    options->grant.ssh_agent = arguments_get(args, "ssh-agent");
    options->grant.has_variables = true;
    options->grant.variables = launch_list_strings(&own->caller_variables);
    options->argv = own->argv.items;
    autofree const char **served = calloc(2 * own->extras.count + 1, sizeof *served);
    if (!served)
        return error_system(err, ENOMEM, "cannot read the command line");
    for (size_t i = 0; i < own->extras.count; i++) {
        served[2 * i] = settings->extras[i].path;
        served[2 * i + 1] = settings->extras[i].source;
    }
    const struct overlay_flags flags = {options->grant.presets,
                                        launch_list_strings(&settings->hide),
                                        launch_list_strings(&settings->show),
                                        {served, 2 * own->extras.count}};
    return run_rules_make(workspace, &flags, &options->rules, err);
}

/* The host directory `cwd` as the session has it, through the closest source; else NULL. */
static char *map_directory(const struct plan *plan, const char *cwd)
{
    struct judge *judge = plan_judge(plan);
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

/* The workspace reads the config that the command which started it had. */
static int check_config(const struct policy *policy, struct error *err)
{
    autofree char *own = config_path();
    if (!policy->config || !own || strcmp(own, policy->config) == 0)
        return 0;
    autofree char *real_own = realpath(own, NULL), *real = realpath(policy->config, NULL);
    if (strcmp(real_own ?: "", real ?: "") == 0)
        return 0;
    return error_set(
        err, EBUSY,
        "the workspace was started with the config %s, and yours is %s; run sbxfs stop "
        "first",
        policy->config, own);
}

int run_settings_apply(const struct run_settings *settings, const struct plan *plan,
                       struct launch_spec *spec, struct error *err)
{
    const struct arguments *args = &settings->args;
    if (check_config(plan->policy, err) < 0)
        return -EBUSY;
    const struct launch_spec *own = &settings->own;
    plan_fill_spec(plan, spec);
    if (launch_spec_read_credentials(spec, plan, err) < 0)
        return error_value(err->number);
    launch_spec_add_all(spec, &spec->env, launch_list_strings(&own->env));
    launch_spec_add_all(spec, &spec->argv, launch_list_strings(&own->argv));
    if (arguments_get(args, "timeout"))
        spec->timeout_ms = own->timeout_ms;
    spec->umask = umask(0);
    umask((mode_t)spec->umask);
    spec->keep_children = arguments_get(args, "keep-children") != NULL;
    spec->leaves_ports = own->argv.count == 2 && strcmp(own->argv.items[0], "sbxfs") == 0 &&
                         strcmp(own->argv.items[1], "mcp") == 0;
    choose_directory(plan, arguments_get(args, "directory"), spec);
    return 0;
}

void run_settings_free(struct run_settings *settings)
{
    launch_spec_free(&settings->own);
    launch_list_clear(&settings->allow);
    launch_list_clear(&settings->sources);
    launch_list_clear(&settings->hide);
    launch_list_clear(&settings->show);
    free(settings->extras);
    free(settings->args.flags);
    json_decref(settings->options.defaults);
    json_decref(settings->options.rules);
    json_decref(settings->options.save);
    *settings = (struct run_settings){0};
}
