/* sbxfs sessions and close. */
#include <string.h>

#include "base/program.h"
#include "cli/workspace/commands.h"
#include "cli/workspace/output.h"
#include "ipc/review_program.h"
#include "sidecar/session/stored.h"

static const struct query count_query = {DRAFT_REVIEW_PROGRAM, DRAFT_COUNT_QUERY, 5};
/* It may have to wait for a workspace that is ending. */
static const struct query stored_query = {"sbxfs-sidecar", STORED_SESSIONS_QUERY, 40};

/* A draft that cannot be counted is still listed: the list is how one finds it to close it. */
static void add_counts(const struct workspace *workspace, const json_t *items)
{
    for (size_t i = 0; i < json_array_size(items); i++) {
        json_t *item = json_array_get(items, i);
        struct error err = {0};
        autojson json_t *counts =
            json_get_bool(item, "draft") ? query_ask(&count_query, workspace, item, &err) : NULL;
        const char *problem = json_get_string(counts, "problem") ?: err.message;
        if (*problem)
            report("cannot count the %s of session %s: %s", counts ? "commits" : "changes",
                   output_text(item, "session"), problem);
        json_object_set(item, "changes", json_object_get(counts, "changes") ?: json_null());
        json_object_set(item, "commits", json_object_get(counts, "commits") ?: json_null());
    }
}

static void note_count(struct buffer *notes, const json_t *item, const char *key)
{
    if (json_is_null(json_object_get(item, key)))
        buffer_printf(notes, "  %s=?", key);
    else if (json_get_integer(item, key) > 0)
        buffer_printf(notes, "  %s=%lld", key, json_get_integer(item, key));
}

static void add_notes(struct buffer *notes, const json_t *item)
{
    if (json_get_bool(item, "draft")) {
        note_count(notes, item, "changes");
        note_count(notes, item, "commits");
        buffer_puts(notes, "  draft");
    }
    if (json_get_integer(item, "mounts") > 0)
        buffer_puts(notes, "  mounted");
    if (*output_text(item, "client"))
        buffer_printf(notes, "  client=%s", output_text(item, "client"));
    json_t *allow = json_object_get(item, "allow");
    if (json_is_object(allow))
        buffer_puts(notes, "  allow=");
    const char *path, *separator = "";
    json_t *access;
    json_object_foreach (allow, path, access) {
        bool reads = strcmp(json_string_value(access), "read") == 0;
        buffer_printf(notes, "%s%s%s", separator, path, reads ? "=read" : "");
        separator = ":";
    }
    const json_t *saved = json_object_get(item, "saved");
    for (size_t i = 0; i < json_array_size(saved); i++)
        buffer_printf(notes, "%s%s",
                      i ? " " : "  saved: ", json_string_value(json_array_get(saved, i)));
}

static void print_table(const json_t *items)
{
    int names = output_width(items, "session"), profiles = output_width(items, "profile");
    output_line("%-*s  %-*s  %-8s  %s", names, "SESSION", profiles, "PROFILE", "STATE", "CREATED");
    for (size_t i = 0; i < json_array_size(items); i++) {
        const json_t *item = json_array_get(items, i);
        autobuffer struct buffer notes = {0};
        add_notes(&notes, item);
        output_line("%-*s  %-*s  %-8s  %s%s", names, output_text(item, "session"), profiles,
                    output_text(item, "profile"), output_text(item, "state"),
                    output_local_time(json_get_integer(item, "created_ms")).text,
                    notes.length ? notes.data : "");
    }
}

/* It starts nothing. Sets *running also when it fails. */
static json_t *list_as_it_is(const struct workspace *workspace, bool *running, struct error *err)
{
    for (;;) {
        autoclient struct client *client = client_open_running(workspace, err);
        if ((*running = client || err->number != ESRCH))
            return client ? client_call(client, json_pack("{ss}", "op", "session.list"), err)
                          : NULL;
        json_t *list = query_ask(&stored_query, workspace, NULL, err);
        if (!json_get_bool(list, "running"))
            return list;
        json_decref(list);
    }
}

struct listing {
    json_t *workspaces;
    bool json, failed;
};

static void print_workspace(const struct workspace *workspace, bool running, const json_t *items)
{
    output_line("%s%s (%s)", *workspace->origin ? "" : "the workspace in ",
                *workspace->origin ? workspace->origin : workspace->dir,
                running ? "running" : "not running");
    if (json_array_size(items))
        print_table(items);
    else
        puts(items ? "no sessions" : "its sessions cannot be listed");
}

static int add_workspace(void *context, const struct workspace *workspace, struct error *err)
{
    struct listing *listing = context;
    bool running;
    struct error problem;
    autojson json_t *list = list_as_it_is(workspace, &running, &problem);
    if (!list)
        report("cannot list the sessions in %s: %s", workspace->dir, problem.message);
    listing->failed |= !list;
    json_t *items = json_object_get(list, "items");
    add_counts(workspace, items);
    if (!listing->json) {
        fputs(json_array_size(listing->workspaces) ? "\n" : "", stdout);
        print_workspace(workspace, running, items);
    }
    json_t *entry = json_pack("{so sb so sb sO?}", "policy",
                              json_text(*workspace->origin ? workspace->origin : NULL), "builtin",
                              workspace->builtin, "state", json_text(workspace->dir), "running",
                              running, "items", items);
    return json_array_append_new(listing->workspaces, entry) < 0
               ? error_system(err, ENOMEM, "cannot list the workspaces")
               : 0;
}

static int list_all(const struct arguments *args)
{
    if (arguments_get(args, "policy"))
        return command_usage_error(args, "--all lists every workspace, so it takes no -p");
    struct error err;
    autojson json_t *top = json_pack("{s[]}", "workspaces");
    struct listing listing = {json_object_get(top, "workspaces"), arguments_get(args, "json")};
    if (workspace_each(add_workspace, &listing, &err) < 0)
        return command_fail(&err);
    if (listing.json)
        output_json(top);
    return listing.failed ? EXIT_REFUSED : 0;
}

static int sessions_main(const struct arguments *args)
{
    if (arguments_get(args, "all"))
        return list_all(args);
    struct error err;
    autoworkspace struct workspace workspace = {0};
    autoclient struct client *client = NULL;
    autojson json_t *list = NULL;
    if (workspace_reach(args, REACH_USED, &workspace, &client, &err) < 0 ||
        (client &&
         !(list = client_call_afresh(client, json_pack("{ss}", "op", "session.list"), &err))))
        return command_fail(&err);
    add_counts(&workspace, json_object_get(list, "items"));
    if (!arguments_get(args, "json"))
        print_table(json_object_get(list, "items"));
    else if (list)
        output_json(list);
    else
        puts("{\"items\":[]}");
    return 0;
}

/* The sidecar only knows that the draft holds something. Returns only on failure. */
static void name_untaken_commits(const struct arguments *args, struct error *err)
{
    const char *policy = arguments_get(args, "policy");
    const char *argv[] = {
        args->argv[0], DRAFT_UNTAKEN_COMMAND, args->operands[0], policy ? "--policy" : NULL, policy,
        NULL};
    program_exec(DRAFT_REVIEW_PROGRAM, (char *const *)argv, err);
}

static int close_main(const struct arguments *args)
{
    const char *name = args->operands[0];
    if (!text_is_name(name))
        return command_usage_error(args, "a session's name is " NAME_RULE ", unlike \"%s\"", name);
    struct error err;
    autoclient struct client *client = client_open_policy(arguments_get(args, "policy"), &err);
    if (!client)
        return command_fail(&err);
    json_t *request = json_pack("{ss ss sb}", "op", "session.close", "session", name, "force",
                                arguments_get(args, "force") != NULL);
    autojson json_t *result = client_call_afresh(client, request, &err);
    if (!result && strcmp(err.code, "session_conflict") == 0) {
        command_fail(&err);
        name_untaken_commits(args, &err);
    }
    return result ? 0 : command_fail(&err);
}

const struct command sessions_command = {
    .name = "sessions",
    .summary = "list the sessions of a workspace, and count what their drafts hold",
    .flags = (const struct flag[]){FLAG_POLICY,
                                   {"all", 'a', NULL, "list every workspace, and start none"},
                                   FLAG_JSON,
                                   {NULL}},
    .main = sessions_main,
};

const struct command close_command = {
    .name = "close",
    .operands = "SESSION",
    .summary = "end a session and remove what it stores",
    .details = "Its commands are killed, and its mounts, home directory and private files go.\n"
               "Its audit log is kept for thirty days.",
    .flags = (const struct flag[]){FLAG_POLICY,
                                   {"force", 'f', NULL, "also drop a draft that was not applied"},
                                   {NULL}},
    .min_operands = 1,
    .max_operands = 1,
    .main = close_main,
};
