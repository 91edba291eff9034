/* sbxfs pending, approve and reject. */
#include "cli/commands.h"

#include <string.h>

#include "base/clock.h"
#include "base/number.h"
#include "cli/approval/approval.h"
#include "ipc/holders.h"
#include "ipc/inside.h"

bool approval_refuse_inside(const struct arguments *args)
{
    if (!inside_sandbox())
        return false;
    report("%s is for the workspace's owner, outside the sandbox; a session asks with "
           "`sbxfs request PATH`",
           args->command->name);
    return true;
}

char *approval_subject(const json_t *question)
{
    const char *host = json_get_string(question, "host"),
               *scope = json_get_string(question, "scope");
    const char *address = json_get_string(question, "address");
    struct buffer text = {0};
    buffer_puts(&text, output_text(question, "path"));
    if (host && !json_get_integer(question, "port"))
        buffer_puts(&text, " on any port");
    if (host && scope && address && strcmp(address, host) != 0)
        buffer_printf(&text, ", at the %s address %s", scope, address);
    else if (host && scope)
        buffer_printf(&text, ", a %s address", scope);
    return buffer_steal(&text);
}

const char *approval_verb(const json_t *question)
{
    return json_object_get(question, "host") ? "connect to" : "change";
}

json_t *approval_answer(struct client *client, json_int_t question, bool approve, struct error *err)
{
    const char *operation = approve ? "approval.approve" : "approval.reject";
    json_t *result =
        client_call(client, json_pack("{ss sI}", "op", operation, "question", question), err);
    holders_add_pids(json_object_get(result, "holders"));
    return result;
}

/* Reports its failure. */
static struct client *connect_as_owner(const struct arguments *args)
{
    if (approval_refuse_inside(args))
        return NULL;
    struct error err;
    struct client *client = client_open_policy(arguments_get(args, "policy"), &err);
    if (!client)
        command_fail(&err);
    return client;
}

static void print_age(json_int_t since_ms)
{
    static const struct {
        json_int_t seconds;
        char letter;
    } units[] = {{86400, 'd'}, {3600, 'h'}, {60, 'm'}, {1, 's'}};
    json_int_t seconds = (clock_wall_ms() - since_ms) / 1000;
    size_t unit = 0;
    while (unit + 1 < ARRAY_SIZE(units) && seconds < units[unit].seconds)
        unit++;
    printf("%3lld%c", seconds < 0 ? 0 : seconds / units[unit].seconds, units[unit].letter);
}

static void print_questions(const json_t *items)
{
    int width = output_width(items, "session");
    printf("%-5s %-*s  %-8s  %4s  %5s  %-8s PATH\n", "ID", width, "SESSION", "STATE", "AGE",
           "TIMES", "ACTION");
    for (size_t i = 0; i < json_array_size(items); i++) {
        const json_t *item = json_array_get(items, i);
        printf("%-5lld %-*s  %-8s  ", json_get_integer(item, "question"), width,
               output_text(item, "session"), output_text(item, "state"));
        print_age(json_get_integer(item, "asked_ms"));
        autofree char *subject = approval_subject(item);
        output_line("  %5lld  %-8s %s", json_get_integer(item, "count"),
                    output_text(item, "action"), subject ?: "?");
    }
}

static int pending_main(const struct arguments *args)
{
    autoclient struct client *client = connect_as_owner(args);
    if (!client)
        return EXIT_REFUSED;
    struct error err;
    json_t *request =
        json_pack("{ss ss* sb}", "op", "approval.list", "session", arguments_get(args, "session"),
                  "all", !!arguments_get(args, "all"));
    autojson json_t *result = client_call_afresh(client, request, &err);
    if (!result)
        return command_fail(&err);
    const json_t *items = json_object_get(result, "items");
    if (arguments_get(args, "json"))
        output_json(result);
    else if (json_array_size(items))
        print_questions(items);
    else if (isatty(STDOUT_FILENO))
        puts("No session has a question.");
    return 0;
}

static json_int_t parse_id(const char *text)
{
    uint64_t id;
    return number_parse(text, 10, INT64_MAX, &id) < 0 ? -1 : (json_int_t)id;
}

static int answer_one(struct client *client, const char *id, bool approve)
{
    struct error err;
    autojson json_t *question = approval_answer(client, parse_id(id), approve, &err);
    if (!question)
        return command_fail(&err);
    autofree char *subject = approval_subject(question);
    output_line("session %s may %s %s %s", output_text(question, "session"),
                approve ? "now" : "not", approval_verb(question), subject ?: "?");
    fflush(stdout);
    holders_report(json_object_get(question, "holders"));
    return 0;
}

static int answer_main(const struct arguments *args)
{
    for (char **id = args->operands; *id; id++)
        if (parse_id(*id) < 0)
            return command_usage_error(args, "\"%s\" is not an ID; `sbxfs pending` lists them",
                                       *id);
    autoclient struct client *client = connect_as_owner(args);
    if (!client)
        return EXIT_REFUSED;
    int code = 0;
    for (char **id = args->operands; *id; id++)
        code |= answer_one(client, *id, strcmp(args->command->name, "approve") == 0);
    return code;
}

static const struct command pending_command = {
    .name = "pending",
    .summary = "list the questions that wait for an answer",
    .details = "A change under an `ask` rule is refused, and becomes a question for the owner.\n"
               "So does an unlisted host under --ask-net. See sbxfs-approvals(7).",
    .flags = (const struct flag[]){FLAG_POLICY,
                                   {"session", 's', "SESSION", "only this session's"},
                                   {"all", 0, NULL, "also those that have been answered"},
                                   FLAG_JSON,
                                   {NULL}},
    .main = pending_main,
};

static const struct command approve_command = {
    .name = "approve",
    .operands = "ID...",
    .summary = "give a session the path or host that it asked about",
    .details = "This holds until the session is closed, and covers all that is below a directory.",
    .flags = (const struct flag[]){FLAG_POLICY, {NULL}},
    .min_operands = 1,
    .max_operands = -1,
    .main = answer_main,
};

static const struct command reject_command = {
    .name = "reject",
    .operands = "ID...",
    .summary = "refuse a question, or take an approval back",
    .details = "The session cannot ask about it again, but `sbxfs approve` still works.",
    .flags = (const struct flag[]){FLAG_POLICY, {NULL}},
    .min_operands = 1,
    .max_operands = -1,
    .main = answer_main,
};

const struct command *const approval_commands[] = {
    &watch_command,
    &pending_command,
    &approve_command,
    &reject_command,
    &request_command,
    &reload_command,
    NULL,
};
