/* sbxfs sessions and close. */
#include <string.h>

#include "base/program.h"
#include "cli/workspace/commands.h"
#include "cli/workspace/output.h"
#include "ipc/review_program.h"

static void add_notes(struct buffer *notes, const json_t *item)
{
    if (json_get_bool(item, "draft"))
        buffer_puts(notes, "  draft");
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

static int sessions_main(const struct arguments *args)
{
    struct error err;
    autoworkspace struct workspace workspace = {0};
    autoclient struct client *client = NULL;
    autojson json_t *list = NULL;
    if (workspace_reach(args, REACH_USED, &workspace, &client, &err) < 0 ||
        (client &&
         !(list = client_call_afresh(client, json_pack("{ss}", "op", "session.list"), &err))))
        return command_fail(&err);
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
    .summary = "list the sessions of a workspace",
    .flags = (const struct flag[]){FLAG_POLICY, FLAG_JSON, {NULL}},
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
