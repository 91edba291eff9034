#include "cli/run/run.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>

#include "base/clock.h"
#include "cli/box/progress.h"
#include "cli/box/roundtrip.h"
#include "cli/run/denials.h"
#include "cli/run/git_notes.h"
#include "cli/run/hooks.h"
#include "cli/run/saved.h"
#include "cli/run/settings.h"
#include "sandbox/caller/foreground.h"
#include "sandbox/caller/host_path.h"
#include "sandbox/git_index.h"
#include "sandbox/protocol.h"
#include "sandbox/tmpdir.h"
#include "sandbox/toolchain.h"

struct running {
    const struct arguments *args;
    const struct run_hooks *hooks; /* or NULL */
    struct workspace workspace;
    struct run_settings settings;
    struct roundtrip *trip;
    struct client *client;
    struct client_run *run;
    char *tmp;
    int tmp_lock;
    int64_t began_ms;
    struct launch_event ending;
    bool has_usage_error;
};

static void running_free(struct running *self)
{
    client_run_free(self->run);
    client_close(self->client);
    roundtrip_free(self->trip);
    run_settings_free(&self->settings);
    workspace_clear(&self->workspace);
    close_fd(&self->tmp_lock);
    free(self->tmp);
}

static void show_pin_progress(uint64_t done, uint64_t total)
{
    progress_show("pinning the draft: %ju of %ju files", (uintmax_t)done, (uintmax_t)total);
}

static void show_checkpoint_progress(uint64_t waited_ms)
{
    progress_show("taking a checkpoint: %.1f s", (double)waited_ms / 1000);
}

static int check_links(const struct running *self, bool quiet, struct error *err)
{
    const struct grant *grant = &self->settings.options.grant;
    return host_path_check_links(grant->extras, grant->extra_count, self->workspace.origin, quiet,
                                 err);
}

static int read_settings(struct running *self, json_t *defaults, struct error *err)
{
    run_settings_free(&self->settings);
    int result =
        self->hooks
            ? self->hooks->read_settings(self->hooks->context, &self->settings, defaults, err)
            : run_settings_read(&self->settings, self->args, defaults, &self->workspace, err);
    self->has_usage_error = result < 0 && strcmp(err->code, "invalid_request") == 0;
    return result;
}

/* Only the workspace knows the default flags, and most runs have none. So this guesses that. */
static int guess_settings(struct running *self, struct error *err)
{
    autojson json_t *none = json_array();
    int result = read_settings(self, none, err);
    if (result == 0 || !self->settings.options.argv)
        return result;
    /* A pattern may need a default flag. No session has this one, so the workspace names them. */
    self->has_usage_error = false;
    return json_array_append_new(none, json_string("--")) < 0 ? result : 0;
}

static int open_run(struct running *self, struct error *err)
{
    bool quiet = arguments_get(self->args, "quiet");
    for (int tries = 0; tries < 4; tries++) {
        struct client_run_options *options = &self->settings.options;
        options->grant.tmp = self->tmp;
        options->progress = quiet ? NULL : show_pin_progress;
        options->checkpoint_progress = quiet ? NULL : show_checkpoint_progress;
        autojson json_t *defaults = NULL;
        self->run = client_run_begin(self->client, options, &defaults, err);
        progress_clear();
        if (!defaults)
            return self->run ? 0 : -EIO;
        if (read_settings(self, defaults, err) < 0 || check_links(self, true, err) < 0)
            return -EIO;
    }
    return error_set(err, EAGAIN, "the session's saved flags keep changing");
}

static int begin(struct running *self, struct error *err)
{
    const struct arguments *args = self->args;
    bool quiet = arguments_get(args, "quiet");
    if (check_links(self, true, err) < 0 || !(self->trip = roundtrip_prepare(args, err)) ||
        !(self->client = client_open(&self->workspace, err)) ||
        (self->tmp_lock = tmpdir_create(self->workspace.dir, &self->tmp, err)) < 0 ||
        open_run(self, err) < 0 || (!quiet && check_links(self, false, err) < 0))
        return -EIO;
    const struct client_run_options *options = &self->settings.options;
    const struct plan *plan = client_run_plan(self->run);
    if (client_run_notice(self->run) && !quiet)
        report("%s", client_run_notice(self->run));
    if (client_run_io_notice(self->run) && !quiet)
        report("%s", client_run_io_notice(self->run));
    if (options->save)
        saved_report(args, options->save, plan->session);
    bool is_fresh = options->allow.count || options->draft || options->pin || plan->profile->draft;
    if (!quiet && !options->session && !is_fresh && strcmp(plan->session, plan->profile->name) != 0)
        report("session %s is in use with other rules, so this command has a fresh one, with an "
               "empty home",
               plan->profile->name);
    return 0;
}

static void report_missing(const struct plan *plan, const struct launch_spec *spec)
{
    git_notes_report_missing(plan);
    toolchain_warn(spec);
}

static int run_in_sandbox(struct running *self, struct error *err)
{
    const struct plan *plan = client_run_plan(self->run);
    git_index_prepare(plan);
    self->began_ms = clock_wall_ms();
    autospec struct launch_spec spec = {0};
    if (host_path_check_rules(plan, err) < 0 ||
        run_settings_apply(&self->settings, plan, &spec, err) < 0 ||
        (self->hooks && self->hooks->prepare(self->hooks->context, plan, &spec, err) < 0) ||
        roundtrip_import(self->trip, plan, err) < 0)
        return -EIO;
    if (foreground_run(&spec, self->run, arguments_get(self->args, "quiet") ? NULL : report_missing,
                       &self->ending, err) < 0)
        return -EIO;
    close_fd(&self->tmp_lock);
    if (self->ending.outcome == LAUNCH_TIMED_OUT)
        report("the command was stopped at its timeout of %g s; %s", (double)spec.timeout_ms / 1000,
               arguments_get(&self->settings.args, "timeout")
                   ? "give a longer --timeout, or 0 for none"
                   : "give --timeout, or raise limits.timeout in its profile");
    if (*self->ending.message)
        report("%s", self->ending.message);
    if (self->ending.outcome == LAUNCH_EXITED && self->ending.exit_code == EXIT_NOT_FOUND &&
        !arguments_get(self->args, "quiet"))
        toolchain_report_missing(&spec);
    /* The command's own failure says more than this one. */
    if (roundtrip_export(self->trip, plan, err) < 0) {
        report("%s", err->message);
        self->ending.exit_code = self->ending.exit_code ?: EXIT_LAUNCH_FAILED;
    }
    return 0;
}

static void finish(struct running *self)
{
    static const char *const reasons[] = {
        [LAUNCH_EXITED] = "exited",      [LAUNCH_SIGNALED] = "signaled",
        [LAUNCH_TIMED_OUT] = "timeout",  [LAUNCH_KILLED] = "signaled",
        [LAUNCH_NOT_STARTED] = "exited", [LAUNCH_FAILED] = "failed",
    };
    const struct launch_event *ending = &self->ending;
    struct error err;
    autojson json_t *result = client_run_finish(
        self->run, ending->exit_code, reasons[ending->outcome], ending->children_remain, &err);
    progress_clear();
    if (!result && ending->outcome != LAUNCH_FAILED)
        report("cannot tell what the command was denied: %s", err.message);
    const char *stopped = json_get_string(result, "stopped");
    const char *draft = json_get_string(result, "draft");
    if (stopped)
        report("the command was stopped: %s", stopped);
    if (!arguments_get(self->args, "quiet"))
        denials_report(result, client_run_plan(self->run)->session);
    if (!arguments_get(self->args, "quiet"))
        git_notes_report(self->client, client_run_plan(self->run), self->began_ms, ending);
    if (json_get_string(result, "checkpoint_error"))
        report("no checkpoint was taken after the command: %s",
               json_get_string(result, "checkpoint_error"));
    if (draft)
        report("the changes are kept in session %s; see sbxfs diff %s, then apply or discard them",
               draft, draft);
}

int run_with_hooks(const struct arguments *args, const struct run_hooks *hooks)
{
    /* A standard stream that is closed would otherwise become one of this process's own files. */
    for (int fd = 0; fd < 3; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
            return EXIT_LAUNCH_FAILED;
    signal(SIGPIPE, SIG_IGN);
    signal(SIGCHLD, SIG_DFL);

    AUTO(running_free) struct running self = {.args = args, .hooks = hooks, .tmp_lock = -1};
    if (access(INSIDE_INIT, F_OK) == 0) {
        report("this is a sandbox already, and they do not nest; run the command directly");
        return EXIT_LAUNCH_FAILED;
    }
    struct error err;
    int result = workspace_locate(&self.workspace, arguments_get(args, "policy"), NULL, &err);
    self.has_usage_error = result < 0 && strcmp(err.code, "invalid_request") == 0;
    if (result == 0 && hooks)
        result = hooks->begin(hooks->context, &self.workspace, &err);
    if (result < 0 || guess_settings(&self, &err) < 0 || begin(&self, &err) < 0 ||
        run_in_sandbox(&self, &err) < 0) {
        self.ending =
            (struct launch_event){.outcome = LAUNCH_FAILED, .exit_code = EXIT_LAUNCH_FAILED};
        if (self.has_usage_error)
            self.ending.exit_code = command_usage_error(args, "%s", err.message);
        else
            report("%s", err.message);
        if (self.tmp)
            tmpdir_remove(self.tmp);
    }
    if (self.run)
        finish(&self);
    if (self.run && hooks) {
        client_run_free(steal_pointer(&self.run));
        client_close(steal_pointer(&self.client));
        hooks->end(hooks->context);
    }
    return self.ending.exit_code;
}

static int run_main(const struct arguments *args)
{
    return run_with_hooks(args, NULL);
}

const struct command run_command = {
    .name = "run",
    .operands = "[--] [COMMAND [ARG]...]",
    .summary = "run a command, or a shell, in a sandbox",
    .details = "--allow, --with, --hide, --show, --read, --write, --net, --publish, --socket,\n"
               "--env and --in may be repeated. sbxfs-config(5) tells how to set them for\n"
               "every run.\n"
               "It exits with the command's code, 128+N on signal N, 124 on timeout, 125 if sbxfs\n"
               "failed, 126 if the command cannot be run, and 127 if it is not found.\n"
               "See sbxfs-sandbox(7).",
    .flags = (const struct flag[]){RUN_FLAGS, {NULL}},
    .max_operands = -1,
    .operands_end_flags = true,
    .main = run_main,
};
