/* The table of the commands about checkpoints, and those that only send a request. */
#include "cli/draft/checkpoints.h"

#include <string.h>

#include "base/shell.h"
#include "cli/draft/commands.h"
#include "cli/workspace/output.h"
#include "ipc/client.h"
#include "ipc/inside.h"

#define CHECKPOINT "A CHECKPOINT is a number or a name from `sbxfs checkpoints`."

enum {
    COMMAND_WIDTH = 100
};

void checkpoint_print_taken(const json_t *result)
{
    printf("took checkpoint %" JSON_INTEGER_FORMAT "\n",
           json_get_integer(json_object_get(result, "checkpoint"), "number"));
}

static void put_command(struct buffer *out, const json_t *item)
{
    const json_t *words = json_object_get(item, "command");
    const char *when = output_text(item, "when");
    if (json_array_size(words) && strcmp(when, "after") != 0)
        buffer_printf(out, "(%s) ", when);
    for (size_t i = 0; i < json_array_size(words); i++) {
        buffer_puts(out, i ? " " : "");
        shell_quote(out, json_string_value(json_array_get(words, i)) ?: "");
    }
    size_t length = COMMAND_WIDTH;
    if (out->length <= length)
        return;
    while ((out->data[length] & 0xc0) == 0x80)
        length--;
    buffer_truncate(out, length);
    buffer_puts(out, "...");
}

static void print_list(const json_t *result)
{
    const json_t *items = json_object_get(result, "items"), *item;
    int width = output_width(items, "name");
    size_t index;
    if (json_array_size(items))
        printf("NUMBER  %-*s  %-19s  %6s  COMMAND\n", width, "NAME", "TIME", "FILES");
    json_array_foreach (items, index, item) {
        autobuffer struct buffer command = {0};
        put_command(&command, item);
        output_line("%c%5" JSON_INTEGER_FORMAT "  %-*s  %s  %6" JSON_INTEGER_FORMAT "  %s",
                    json_get_bool(item, "current") ? '*' : ' ', json_get_integer(item, "number"),
                    width, json_get_string(item, "name") ?: "-",
                    output_local_time(json_get_integer(item, "time_ms")).text,
                    json_get_integer(item, "files"), command.length ? command.data : "-");
    }
}

/* Takes over `request`. */
static int call(const struct arguments *args, json_t *request, void (*print)(const json_t *result))
{
    struct error err;
    autojson json_t *owned = request;
    bool is_inside = inside_sandbox();
    autoclient struct client *client =
        is_inside ? NULL : client_open_policy(arguments_get(args, "policy"), &err);
    autojson json_t *result = is_inside ? inside_request(owned, &err)
                              : client  ? client_call_afresh(client, json_incref(owned), &err)
                                        : NULL;
    if (!result)
        return command_fail(&err);
    (arguments_get(args, "json") ? output_json : print)(result);
    return 0;
}

static int start_checkpoint(const struct arguments *args)
{
    if (!inside_sandbox())
        return args->operand_count ? start_review(args)
                                   : command_usage_error(args, "outside a sandbox, name a SESSION");
    if (args->operand_count > 1)
        return command_usage_error(args, "inside a sandbox, give only a NAME");
    return call(
        args, json_pack("{ss so}", "op", "checkpoint.create", "name", json_text(args->operands[0])),
        checkpoint_print_taken);
}

static int start_checkpoints(const struct arguments *args)
{
    if (!args->operand_count && !inside_sandbox())
        return command_usage_error(args, "outside a sandbox, name a SESSION");
    if (arguments_get(args, "remove"))
        return start_review(args);
    return call(
        args,
        json_pack("{ss so}", "op", "checkpoint.list", "session", json_text(args->operands[0])),
        print_list);
}

const struct command checkpoint_command = {
    .name = "checkpoint",
    .operands = "[SESSION] [NAME]",
    .summary = "save a draft as it is now",
    .details = "A checkpoint holds the whole draft: commits, uncommitted and ignored files. The\n"
               "first one pins the draft. Inside a sandbox, leave SESSION out.",
    .flags = (const struct flag[]){FLAG_POLICY, FLAG_JSON, {0}},
    .max_operands = 2,
    .main = start_checkpoint,
};

const struct command checkpoints_command = {
    .name = "checkpoints",
    .operands = "[SESSION]",
    .summary = "list a draft's checkpoints",
    .details =
        "FILES counts those that differed from the checkpoint that the draft came from, which\n"
        "has a star. Inside a sandbox, leave SESSION out.",
    .flags =
        (const struct flag[]){
            FLAG_POLICY,
            {"remove", 0, "CHECKPOINT", "instead, remove this one"},
            FLAG_JSON,
            {0},
        },
    .max_operands = 1,
    .main = start_checkpoints,
};

const struct command rewind_command = {
    .name = "rewind",
    .operands = "SESSION CHECKPOINT",
    .summary = "put a draft back as it was at a checkpoint",
    .details = "It takes a checkpoint first, so another rewind can take it back.\n" CHECKPOINT,
    .flags = (const struct flag[]){FLAG_POLICY, FLAG_JSON, {0}},
    .min_operands = 2,
    .max_operands = 2,
    .main = start_review,
};

const struct command fork_command = {
    .name = "fork",
    .operands = "SESSION[@CHECKPOINT] NEW",
    .summary = "make a session whose draft starts as a copy of another",
    .details = "The new session has the same profile and allowlist.\n" CHECKPOINT,
    .flags = (const struct flag[]){FLAG_POLICY, FLAG_JSON, {0}},
    .min_operands = 2,
    .max_operands = 2,
    .main = start_review,
};
