/* The tools of a session with a draft: diff, checkpoint and checkpoints. */
#include <poll.h>
#include <string.h>

#include "base/clock.h"
#include "base/path.h"
#include "ipc/inside.h"
#include "mcp/command.h"

enum {
    BUSY_MS = 10000,
    BUSY_PAUSE_MS = 200,
    COMMAND_ROOM = 120, /* in the list of checkpoints */
};

static void show_escaped(struct buffer *text, const char *raw)
{
    autofree char *escaped = text_escape(raw ?: "");
    buffer_puts(text, escaped ?: "?");
}

static int show_page(struct mcp_call *call, const struct buffer *whole, const char *name,
                     struct error *err)
{
    struct mcp_page page = mcp_page_of(call, SIZE_MAX / 2);
    mcp_page_add(&page, whole->data ?: "", whole->length);
    call->text.failed |= whole->failed;
    return mcp_page_end(&page, name, err);
}

/* Spelled so that the other tools take it. */
static void show_path(struct buffer *text, const json_t *item, const char *key, const char *cwd)
{
    autofree char *path =
        path_join(json_get_string(item, "mount") ?: "/", json_get_string(item, key) ?: "");
    size_t length = strlen(cwd);
    bool is_below = path && text_starts_with(path, cwd) && path[length] == '/';
    show_escaped(text, is_below ? path + length + 1 : path);
}

static void show_summary(struct buffer *text, const json_t *items)
{
    autofree char *cwd = getcwd(NULL, 0);
    size_t count = json_array_size(items);
    buffer_printf(text, "[%zu change%s; set patch to see the lines]\n", count,
                  count == 1 ? "" : "s");
    for (size_t i = 0; i < count; i++) {
        const json_t *item = json_array_get(items, i);
        buffer_printf(text, "%s\t", json_get_string(item, "status") ?: "?");
        if (json_get_string(item, "from")) {
            show_path(text, item, "from", cwd ?: "/");
            buffer_puts(text, " -> ");
        }
        show_path(text, item, "path", cwd ?: "/");
        if (json_get_bool(item, "binary"))
            buffer_puts(text, "\tbinary");
        else
            buffer_printf(text, "\t+%lld -%lld", json_get_integer(item, "added"),
                          json_get_integer(item, "removed"));
        if (json_get_string(item, "conflict")) {
            buffer_puts(text, "\tconflict: ");
            show_escaped(text, json_get_string(item, "conflict"));
        }
        buffer_puts(text, "\n");
    }
}

/* The encoded content of binary files would fill pages, and tell a model nothing. */
static void show_patch(struct buffer *text, const json_t *result)
{
    autobuffer struct buffer patch = {0};
    mcp_get_bytes(&patch, result, "patch");
    text->failed |= patch.failed;
    bool in_binary = false;
    for (size_t at = 0, size; at < patch.length; at += size) {
        const char *line = patch.data + at, *newline = memchr(line, '\n', patch.length - at);
        size = newline ? (size_t)(newline - line) + 1 : patch.length - at;
        if (text_starts_with(line, "GIT binary patch\n")) {
            buffer_puts(text, "[binary content left out]\n");
            in_binary = true;
        } else if (!in_binary || text_starts_with(line, "diff --git ")) {
            buffer_append(text, line, size);
            in_binary = false;
        }
    }
}

static int pass_paths(const struct mcp_call *call, json_t *request, struct error *err)
{
    const json_t *given = json_object_get(call->arguments, "paths");
    autojson json_t *paths = json_array();
    for (size_t i = 0; i < json_array_size(given); i++) {
        autofree char *joined = path_absolute(json_string_value(json_array_get(given, i)));
        autofree char *path = joined ? path_normalize(joined) : NULL;
        if (!path || json_array_append_new(paths, json_string(path)) < 0)
            return error_set(err, EINVAL, "cannot resolve path %zu of paths", i + 1);
    }
    if (json_array_size(paths) && json_object_set(request, "paths", paths) < 0)
        return error_system(err, ENOMEM, "cannot build the request");
    return 0;
}

/* A session has one diff at a time, and clients make calls that only read side by side. */
static json_t *request_when_free(json_t *request, struct error *err)
{
    for (int64_t deadline = clock_monotonic_ms() + BUSY_MS;; poll(NULL, 0, BUSY_PAUSE_MS)) {
        json_t *result = inside_request(request, err);
        if (result || strcmp(err->code, "draft_busy") != 0 || clock_monotonic_ms() > deadline)
            return result;
    }
}

static int call_diff(struct mcp_call *call, struct error *err)
{
    autojson json_t *request = json_pack("{s:s}", "op", "draft.diff");
    mcp_pass_argument(call, "patch", request);
    mcp_pass_argument(call, "checkpoint", request);
    autojson json_t *result =
        pass_paths(call, request, err) == 0 ? request_when_free(request, err) : NULL;
    if (!result)
        return error_value(err->number);
    autobuffer struct buffer whole = {0};
    const json_t *items = json_object_get(result, "items");
    if (json_array_size(items) == 0)
        buffer_puts(&whole, "[no changes]\n");
    else if (json_get_bool(call->arguments, "patch"))
        show_patch(&whole, result);
    else
        show_summary(&whole, items);
    const json_t *notes = json_object_get(result, "notes");
    for (size_t i = 0; i < json_array_size(notes); i++) {
        buffer_puts(&whole, "[");
        show_escaped(&whole, json_string_value(json_array_get(notes, i)));
        buffer_puts(&whole, "]\n");
    }
    return show_page(call, &whole, "the diff", err);
}

static int call_checkpoint(struct mcp_call *call, struct error *err)
{
    autojson json_t *request = json_pack("{s:s}", "op", "checkpoint.create");
    mcp_pass_argument(call, "name", request);
    autojson json_t *result = inside_request(request, err);
    if (!result)
        return error_value(err->number);
    json_int_t number = json_get_integer(json_object_get(result, "checkpoint"), "number");
    buffer_printf(&call->text,
                  "took checkpoint %lld; the owner can go back to it with: sbxfs rewind %s %lld",
                  number, json_get_string(result, "session") ?: "SESSION", number);
    return 0;
}

static void show_checkpoint(struct buffer *text, const json_t *item)
{
    char when[32] = "-";
    time_t seconds = (time_t)(json_get_integer(item, "time_ms") / 1000);
    struct tm parts;
    if (gmtime_r(&seconds, &parts))
        strftime(when, sizeof when, "%FT%TZ", &parts);
    buffer_printf(text, "%lld%s\t%s\t%s\t%lld\t%s", json_get_integer(item, "number"),
                  json_get_bool(item, "current") ? "*" : "", json_get_string(item, "name") ?: "-",
                  when, json_get_integer(item, "files"), json_get_string(item, "when") ?: "");
    autobuffer struct buffer command = {0};
    const json_t *words = json_object_get(item, "command");
    for (size_t i = 0; i < json_array_size(words); i++) {
        buffer_puts(&command, " ");
        show_escaped(&command, json_string_value(json_array_get(words, i)));
    }
    size_t fit = mcp_fit_head(command.data, command.length, COMMAND_ROOM);
    buffer_printf(text, "%.*s%s\n", (int)fit, command.data ?: "",
                  fit < command.length ? "[...]" : "");
}

static int call_checkpoints(struct mcp_call *call, struct error *err)
{
    autojson json_t *request = json_pack("{s:s}", "op", "checkpoint.list");
    autojson json_t *result = inside_request(request, err);
    if (!result)
        return error_value(err->number);
    const json_t *items = json_object_get(result, "items");
    autobuffer struct buffer whole = {0};
    buffer_puts(&whole, json_array_size(items) ? "NUMBER\tNAME\tTIME\tFILES\tTAKEN\n"
                                               : "[no checkpoints]\n");
    for (size_t i = json_array_size(items); i > 0; i--)
        show_checkpoint(&whole, json_array_get(items, i - 1));
    return show_page(call, &whole, "the list", err);
}

const struct mcp_tool mcp_diff = {
    .name = "diff",
    .description =
        "Show this session's changes. They are in a draft, and reach the real files only when the "
        "owner applies it. You get a line for each changed file, or a patch. Files that git "
        "ignores are left out. A long diff comes in parts.",
    .parameters =
        (const struct mcp_parameter[]){
            {"paths", MCP_STRINGS, false, "Only these files or directories. " MCP_PATH_HELP},
            {"patch", MCP_BOOLEAN, false, "Show the changed lines, as git diff does."},
            {"checkpoint", MCP_STRING, false,
             "Show the draft as it was at the checkpoint with this name or number."},
            {"offset", MCP_COUNT, false, MCP_OFFSET_HELP},
            {"column", MCP_COUNT, false, MCP_COLUMN_HELP},
            {0},
        },
    .call = call_diff,
    .effect = MCP_READS,
    .needs_draft = true,
    .slow = true,
};

const struct mcp_tool mcp_checkpoint = {
    .name = "checkpoint",
    .description =
        "Save the state of the draft, for example before a risky step. Only the owner can rewind "
        "to it. It also pins the draft: the owner's later edits no longer show in it, and "
        "commands that change files get checkpoints by themselves.",
    .parameters =
        (const struct mcp_parameter[]){
            {"name", MCP_STRING, false, "A name for it: " NAME_RULE ", and not a number."},
            {0},
        },
    .call = call_checkpoint,
    .effect = MCP_ADDS,
    .needs_draft = true,
    .slow = true,
};

const struct mcp_tool mcp_checkpoints = {
    .name = "checkpoints",
    .description = "List the draft's checkpoints, newest first, each with how many files had "
                   "changed. A * marks the one that the draft was last equal to.",
    .parameters =
        (const struct mcp_parameter[]){
            {"offset", MCP_COUNT, false, MCP_OFFSET_HELP},
            {0},
        },
    .call = call_checkpoints,
    .effect = MCP_READS,
    .needs_draft = true,
    .slow = true,
};
