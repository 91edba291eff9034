/* sbxfs agent: `run`, with the flags, keys and settings that an agent's preset calls for. */
#include <fcntl.h>
#include <string.h>
#include <strings.h>
#include <sys/random.h>

#include "base/clock.h"
#include "cli/agent/agent.h"
#include "cli/commands.h"
#include "cli/run/hooks.h"
#include "ipc/layout.h"
#include "sandbox/protocol.h"

void agent_say(const struct agent *self, const char *format, ...)
{
    autofree char *line = text_format_rest(format);
    if (line && !arguments_get(self->args, "quiet"))
        report("%s", line);
}

static void agent_free(struct agent *self)
{
    if (self->loader.data) {
        struct policy *policy = &self->loader.data->public;
        loader_clear(&self->loader);
        policy_unref(policy);
    }
    json_decref(self->lent);
    close_fd(&self->home);
    preset_free(self->preset);
}

static int refuse_name(const struct arguments *args)
{
    AUTO(arena_free) struct arena arena = {0};
    struct policy_strings names = preset_names(&arena);
    autobuffer struct buffer all = {0};
    for (size_t i = 0; i < names.count; i++) {
        struct error ignored;
        autopreset struct preset *preset = preset_load(names.items[i], &ignored);
        if (preset && preset->agent)
            buffer_printf(&all, "%s%s", all.length ? ", " : "", preset->name);
    }
    return command_usage_error(args, "unknown agent \"%.200s\"; the agents are %s",
                               args->operands[0], all.data ?: "not installed");
}

/* The session's item of session.list, or JSON's null for a new session. */
static json_t *choose_session(struct agent *self, struct error *err)
{
    autoclient struct client *client = client_open(self->workspace, err);
    if (!client)
        return NULL;
    if ((self->session = arguments_get(self->args, "session")))
        return agent_describe_session(client, self->session, err);
    for (;;) {
        uint16_t number;
        if (getrandom(&number, sizeof number, 0) < 0) {
            error_system(err, errno, "cannot name the session");
            return NULL;
        }
        self->session = loader_format(&self->loader, "%.40s-%04x", self->preset->name, number);
        json_t *item = agent_describe_session(client, self->session, err);
        if (!json_is_object(item))
            return item;
        json_decref(item);
    }
}

static int check_session(struct agent *self, const json_t *item, struct error *err)
{
    const struct policy *policy = &self->loader.data->public;
    const char *name =
        arguments_get(self->args, "profile") ?: json_get_string(item, "profile") ?: "default";
    if (!(self->profile = policy_find_profile(policy, name)))
        return error_set(err, ENOENT, "the policy has no profile %s; choose one with --profile",
                         name);
    if (self->is_direct && self->profile->draft)
        return error_set(err, EINVAL, "every session of profile %s has a draft; leave out --direct",
                         name);
    if ((self->is_new = !json_is_object(item)))
        return 0;
    if (json_get_bool(item, "draft") == self->is_direct)
        return error_set(err, EINVAL, "session %s %s, or name another session", self->session,
                         self->is_direct ? "has a draft; leave out --direct"
                                         : "works on the real files; add --direct");
    autofree char *path =
        layout_session(self->workspace->dir, (uint64_t)json_get_integer(item, "id"), "home");
    autoclose int home = path ? open(path, O_PATH | O_CLOEXEC) : -1;
    self->is_resumed = home >= 0 && agent_has_history(self, home);
    return 0;
}

static int begin(void *context, const struct workspace *workspace, struct error *err)
{
    struct agent *self = context;
    if (!policy_home())
        return error_set(err, EINVAL, "HOME must be an absolute path");
    struct policy *policy = workspace_load_policy(workspace, err);
    if (!policy)
        return -EIO;
    self->workspace = workspace;
    self->loader.data = policy_data(policy);
    if (agent_find_program(self, err) < 0 || agent_choose_presets(self, err) < 0)
        return -EIO;
    autojson json_t *item = choose_session(self, err);
    if (!item || check_session(self, item, err) < 0 || agent_find_keys(self, err) < 0)
        return -EIO;
    agent_find_login(self);
    return 0;
}

/* Whether the owner has chosen no network or the host's, by a flag, a saved one or the config. */
static bool has_other_network(const struct agent *self, const json_t *defaults)
{
    const char *given = arguments_get(self->args, "net");
    for (size_t i = 0; !given && i < json_array_size(defaults); i++) {
        const char *flag = json_string_value(json_array_get(defaults, i)) ?: "";
        given = text_starts_with(flag, "--net=") ? strchr(flag, '=') + 1 : NULL;
    }
    if (given)
        return strcasecmp(given, "none") == 0 || strcasecmp(given, "host") == 0;
    return self->profile->network.mode == NETWORK_HOST;
}

static void imply(struct arguments *args, const char *name, const char *value)
{
    const struct flag *flag = args->command->flags;
    while (strcmp(flag->name, name) != 0)
        flag++;
    args->flags[args->flag_count++] = (struct given_flag){flag, value};
}

static void imply_flags(struct agent *self, const json_t *defaults, struct arguments *args)
{
    imply(args, "session", self->session);
    if (!self->is_direct)
        imply(args, "pin", "");
    for (size_t i = 0; i < self->presets.count; i++)
        imply(args, "with", self->presets.items[i]);
    if (agent_shares_login(self))
        imply(args, "write", self->login);
    if (self->workspace->builtin && !has_other_network(self, defaults))
        imply(args, "ask-net", "");
}

static int read_settings(void *context, struct run_settings *settings, json_t *defaults,
                         struct error *err)
{
    struct agent *self = context;
    const struct arguments *given = self->args;
    struct policy_strings words = {(const char *const *)given->operands + 1,
                                   (size_t)given->operand_count - 1};
    if (self->is_resumed && !words.count)
        words = self->how->resume;
    struct arena *arena = &self->loader.arena;
    struct arguments args = {
        .command = given->command,
        .argv = given->argv,
        .flags =
            arena_array(arena, given->flag_count + self->presets.count + 4, sizeof *args.flags),
        .operands = arena_array(arena, words.count + 2, sizeof *args.operands)};
    if (arena->failed)
        return error_system(err, ENOMEM, "cannot prepare the agent");
    imply_flags(self, defaults, &args);
    settings->implied_count = args.flag_count;
    for (size_t i = 0; i < given->flag_count; i++)
        args.flags[args.flag_count++] = given->flags[i];
    args.operands[args.operand_count++] = (char *)self->preset->programs.items[0];
    for (size_t i = 0; i < words.count; i++)
        args.operands[args.operand_count++] = (char *)words.items[i];
    int result = run_settings_read(settings, &args, defaults, self->workspace, err);
    /* It is no implied flag, which would overrule a saved one, and fail where nothing is cached. */
    if (!self->is_direct && settings->options.io == IO_BY_POLICY)
        settings->options.io = IO_PREFER_CACHED;
    return result;
}

static void report_start(struct agent *self, const struct plan *plan,
                         const struct launch_spec *spec)
{
    autobuffer struct buffer presets = {0};
    for (size_t i = 0; i < spec->presets.count; i++)
        buffer_printf(&presets, "%s%s", i ? ", " : "", spec->presets.items[i]);
    agent_say(self, "%s session %s, %s, runs %s", self->is_new ? "the new" : "the resumed",
              self->session, self->is_direct ? "on the real files" : "a pinned draft",
              self->program);
    const char *network = plan->network.mode == NETWORK_NONE   ? "no network"
                          : plan->network.mode == NETWORK_HOST ? "the host's network"
                          : plan->network.asks
                              ? "their hosts; any other host becomes a question in sbxfs watch"
                              : "their hosts";
    agent_say(self, "it has the presets %s, and %s", presets.data ?: "", network);
}

/* The script runs inside, where it can read the addresses and placeholders of the keys. */
static void wrap_command(const struct agent *self, struct launch_spec *spec)
{
    struct launch_list words = spec->argv;
    spec->argv = (struct launch_list){0};
    const char *shell[] = {"/bin/sh", "-c", self->how->start};
    launch_spec_add_all(spec, &spec->argv, (struct policy_strings){shell, ARRAY_SIZE(shell)});
    launch_spec_add_all(spec, &spec->argv, launch_list_strings(&words));
    launch_list_clear(&words);
}

static int prepare(void *context, const struct plan *plan, struct launch_spec *spec,
                   struct error *err)
{
    struct agent *self = context;
    if ((self->home = open(spec->home ?: "", O_PATH | O_DIRECTORY | O_CLOEXEC)) < 0)
        return error_system(err, errno, "cannot open the home of session %s", plan->session);
    self->uid = plan->profile->user ? plan->profile->uid : (uid_t)-1;
    self->gid = plan->profile->user ? plan->profile->gid : (gid_t)-1;
    report_start(self, plan, spec);
    if (agent_give_keys(self, plan, spec, err) < 0 ||
        agent_copy_settings(self, plan->first_mount ?: "", err) < 0 ||
        agent_lend_login(self, err) < 0)
        return -EIO;
    if (self->is_new && self->how->keys.count && !self->key_count && !self->login)
        agent_say(self, "no key or login was found; a login that you make inside stays in this "
                        "session");
    agent_pass_moves(self, spec);
    if (self->how->start)
        wrap_command(self, spec);
    if (self->loader.arena.failed)
        return error_system(err, ENOMEM, "cannot prepare the agent");
    self->has_begun = true;
    self->began_ms = clock_wall_ms();
    return 0;
}

static void end(void *context)
{
    agent_end(context);
}

static int agent_main(const struct arguments *args)
{
    const char *session = arguments_get(args, "session"), *policy = arguments_get(args, "policy");
    AUTO(agent_free)
    struct agent self = {.args = args, .is_direct = arguments_get(args, "direct"), .home = -1};
    if (self.is_direct && (arguments_get(args, "draft") || arguments_get(args, "pin")))
        return command_usage_error(args, "--direct means that there is no draft to keep or pin");
    if (session && !text_is_name(session))
        return command_usage_error(args, "a session's name is " NAME_RULE ", unlike \"%s\"",
                                   session);
    if (policy && access(policy, F_OK) < 0 && errno != EACCES)
        return command_usage_error(
            args, "there is no policy \"%.200s\"; the agent's own options go after --", policy);
    struct error err;
    if (!(self.preset = preset_load(args->operands[0], &err)) && err.number != ENOENT) {
        report("%s", err.message);
        return EXIT_LAUNCH_FAILED;
    }
    if (!self.preset || !(self.how = self.preset->agent))
        return refuse_name(args);
    return run_with_hooks(args, &(struct run_hooks){begin, read_settings, prepare, end, &self});
}

const struct command agent_command = {
    .name = "agent",
    .operands = "NAME [-- ARGUMENT...]",
    .summary = "run a coding agent in a draft, with its key kept outside",
    .details = "NAME is claude, codex, gemini, opencode, aider, or a preset of your own. The\n"
               "arguments after -- are the agent's. -s resumes an earlier session.\n"
               "It exits as sbxfs run does. See sbxfs-agents(7).",
    .flags = (const struct flag[]){{"direct", 0, NULL, "work on the real files, without a draft"},
                                   RUN_FLAGS,
                                   {NULL}},
    .min_operands = 1,
    .max_operands = -1,
    .main = agent_main,
};
