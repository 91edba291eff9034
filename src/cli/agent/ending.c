/* What the owner is told and offered when the agent has ended. */
#include <signal.h>
#include <string.h>
#include <termios.h>

#include "base/path.h"
#include "base/shell.h"
#include "base/spawn.h"
#include "cli/agent/agent.h"
#include "ipc/query.h"
#include "ipc/review_program.h"

enum {
    PATHS_LISTED = 20
};

json_t *agent_describe_session(struct client *client, const char *session, struct error *err)
{
    json_t *request = json_pack("{ss ss}", "op", "session.list", "session", session);
    autojson json_t *list = client_call_afresh(client, request, err);
    if (list)
        return json_incref(json_array_get(json_object_get(list, "items"), 0)) ?: json_null();
    return strcmp(err->code, "session_not_found") == 0 ? json_null() : NULL;
}

/* Runs a command of sbxfs on the session. `output` keeps the agent's own output apart. */
static void run_sbxfs(const struct agent *self, const char *command, const char *flag, int output)
{
    const char *policy = arguments_get(self->args, "policy");
    const char *argv[7] = {"sbxfs", command, self->session}, **next = argv + 3;
    if (policy) {
        *next++ = "--policy";
        *next++ = policy;
    }
    *next = flag;
    int status = spawn_wait(spawn_start(&(struct spawn){
                                (char *const *)argv, .program = "/proc/self/exe", .may_mount = true,
                                SPAWN_FDS(SPAWN_INHERIT, output, SPAWN_INHERIT)}),
                            0);
    if (status < 0)
        report("cannot run sbxfs %s: %s", command, strerror(-status));
}

/* What a command that the owner types needs, to mean this workspace. */
static const char *policy_flag(struct agent *self)
{
    const char *policy = arguments_get(self->args, "policy");
    autobuffer struct buffer quoted = {0};
    if (policy)
        shell_quote(&quoted, policy);
    return loader_format(&self->loader, "%s%s", policy ? " -p " : "", quoted.data ?: "");
}

static bool wants_review(void)
{
    if (!isatty(STDERR_FILENO) || !isatty(STDOUT_FILENO) || tcgetpgrp(STDIN_FILENO) != getpgrp())
        return false;
    /* Keys that were meant for the agent, and a terminal's answers to it, are no answer. */
    tcflush(STDIN_FILENO, TCIFLUSH);
    fputs("Review the changes now? [Y/n] ", stderr);
    char answer[256];
    ssize_t length = read(STDIN_FILENO, answer, sizeof answer);
    if (length <= 0)
        fputc('\n', stderr);
    return length > 0 && strchr("yY\r\n", *answer);
}

struct changed_paths {
    json_t *paths;
    const char *login;
};

static int note_change(void *context, const json_t *event, struct error *err UNUSED)
{
    const struct changed_paths *changed = context;
    const json_t *record = json_object_get(event, "record");
    const char *path = json_get_string(record, "to") ?: json_get_string(record, "path");
    if (path && strcmp(json_get_string(record, "kind") ?: "", "change") == 0 &&
        strcmp(path, changed->login) != 0) {
        const char *git = strstr(path, "/.git/");
        json_object_setn_new(changed->paths, path,
                             git ? (size_t)(git - path) + strlen("/.git") : strlen(path),
                             json_true());
    }
    return 0;
}

/* Returns whether anything may have changed. */
static bool report_direct(struct agent *self, struct client *client)
{
    autojson json_t *paths = json_object();
    struct changed_paths changed = {paths, self->login ?: ""};
    json_t *request = json_pack("{ss ss sI}", "op", "log.read", "session", self->session,
                                "since_ms", (json_int_t)self->began_ms);
    struct error err;
    autojson json_t *result = client_call_with(
        client, request, &(struct client_options){.on_event = note_change, .context = &changed},
        &err);
    if (!result)
        report("cannot tell what has changed: %s", err.message);
    size_t count = json_object_size(paths), listed = 0;
    if (count)
        report("%s has changed %zu path%s; see sbxfs log%s -s %s", self->preset->name, count,
               count == 1 ? "" : "s", policy_flag(self), self->session);
    for (void *at = json_object_iter(paths); at && listed++ < PATHS_LISTED;
         at = json_object_iter_next(paths, at)) {
        const char *path = json_object_iter_key(at);
        report("  %s", path_below(path, self->workspace->origin) ?: path);
    }
    return count || !result;
}

static bool report_draft(struct agent *self, const json_t *item, bool *has_files)
{
    static const struct query count = {DRAFT_REVIEW_PROGRAM, DRAFT_COUNT_QUERY, 60};
    struct error err;
    autojson json_t *counts = query_ask(&count, self->workspace, item, &err);
    *has_files = !counts || json_get_integer(counts, "changes") > 0;
    if (!*has_files && json_get_integer(counts, "commits") == 0)
        return false;
    /* It also tells how to take the commits. */
    const char *given = getenv("PAGER");
    autofree char *pager = given ? strdup(given) : NULL;
    setenv("PAGER", "", 1);
    run_sbxfs(self, "diff", "--stat", STDERR_FILENO);
    (void)(pager ? setenv("PAGER", pager, 1) : unsetenv("PAGER"));
    if (*has_files)
        report("to choose what to keep: sbxfs review%s %s", policy_flag(self), self->session);
    return true;
}

/* Without `history`, the preset does not tell where a conversation would be. */
static bool may_have_history(struct agent *self)
{
    return (self->has_begun && !self->how->history.count) ||
           (self->home >= 0 && agent_has_history(self, self->home));
}

/* The sidecar refuses if the draft holds anything, such as ignored files. */
static bool close_unused(struct agent *self, struct client *client)
{
    struct error err;
    autojson json_t *questions = client_call(
        client, json_pack("{ss ss}", "op", "approval.list", "session", self->session), &err);
    if (!questions || json_array_size(json_object_get(questions, "items")))
        return false;
    autojson json_t *closed = client_call(
        client, json_pack("{ss ss}", "op", "session.close", "session", self->session), &err);
    return closed;
}

void agent_end(struct agent *self)
{
    bool has_login = self->home >= 0 && agent_return_login(self);
    struct error err;
    autoclient struct client *client = client_open_running(self->workspace, &err);
    autojson json_t *item = client ? agent_describe_session(client, self->session, &err) : NULL;
    if (!json_is_object(item))
        return;
    bool has_files = false;
    bool has_changes = self->has_begun && (self->is_direct ? report_direct(self, client)
                                                           : report_draft(self, item, &has_files));
    if (!has_changes && !has_login && !arguments_get(self->args, "session") &&
        !arguments_get(self->args, "save") && !arguments_get(self->args, "keep-children") &&
        !may_have_history(self) && close_unused(self, client)) {
        if (self->has_begun)
            agent_say(self, "nothing has changed, so session %s is closed", self->session);
        return;
    }
    if (!self->has_begun)
        return;
    if (has_login)
        agent_say(self,
                  "the login that was made inside stays in session %s; for all sessions, log in "
                  "to %s outside",
                  self->session, self->preset->name);
    report("%sto go on: sbxfs agent %s%s%s -s %s", has_changes ? "" : "nothing has changed; ",
           self->preset->name, policy_flag(self), self->is_direct ? " --direct" : "",
           self->session);
    if (has_files && !arguments_get(self->args, "quiet") && wants_review())
        run_sbxfs(self, "review", NULL, STDOUT_FILENO);
}
