/* The tool run, and how a command's output and end are shown. */
#include "mcp/command.h"

#include <string.h>
#include <sys/param.h>

#include "base/base64.h"
#include "base/path.h"
#include "ipc/denial.h"
#include "ipc/inside.h"

enum {
    DENIALS_ROOM = MCP_TEXT_ROOM / 4,
    LINE_ROOM = 1000, /* of one denial or message */
};

void mcp_get_bytes(struct buffer *out, const json_t *result, const char *name)
{
    char key[32];
    snprintf(key, sizeof key, "%s_base64", name);
    const char *plain = json_get_string(result, name);
    const char *encoded = json_get_string(result, key);
    if (plain)
        buffer_puts(out, plain);
    else if (encoded && base64_decode(out, encoded, strlen(encoded), NULL) < 0)
        out->failed = true;
}

void mcp_show_output(struct buffer *text, struct mcp_excerpt output, size_t room)
{
    if (output.length == 0 && output.omitted == 0)
        return;
    mcp_append_ends(text, output, room);
    if (text->length && text->data[text->length - 1] != '\n')
        buffer_puts(text, "\n");
}

static void show_note(struct buffer *text, const char *note)
{
    buffer_puts(text, "[");
    mcp_append_ends(text, (struct mcp_excerpt){note, strlen(note)}, LINE_ROOM);
    buffer_puts(text, "]");
}

static void show_denial(void *text, const char *line)
{
    autofree char *escaped = text_escape(line);
    show_note(text, escaped ?: "?");
    buffer_puts(text, "\n");
}

void mcp_show_end(struct buffer *text, const json_t *result, const char *failure)
{
    autobuffer struct buffer denials = {0};
    json_int_t more = denial_print_all(result, show_denial, &denials);
    if (more > 0)
        buffer_printf(&denials, "[and %lld more; the tool explain lists them]\n", more);
    mcp_show_output(text, (struct mcp_excerpt){denials.data, denials.length}, DENIALS_ROOM);
    text->failed |= denials.failed;
    const char *unsaved = json_get_string(result, "checkpoint_error");
    autofree char *note = unsaved ? text_format("no checkpoint was taken: %s", unsaved) : NULL;
    if (note)
        show_denial(text, note);

    json_int_t code = json_get_integer(result, "exit_code");
    const char *reason = json_get_string(result, "reason");
    if (failure)
        show_note(text, failure);
    else if (reason && strcmp(reason, "exited") != 0)
        buffer_printf(text, "[exit code %lld: %s]", code, reason);
    else
        buffer_printf(text, "[exit code %lld]", code);
}

/* The excerpt points into `bytes`. */
static struct mcp_excerpt get_output(struct buffer *bytes, const json_t *result, const char *name)
{
    char tail[16], omitted[16];
    snprintf(tail, sizeof tail, "%s_tail", name);
    snprintf(omitted, sizeof omitted, "%s_omitted", name);
    mcp_get_bytes(bytes, result, name);
    size_t gap = bytes->length;
    mcp_get_bytes(bytes, result, tail);
    return (struct mcp_excerpt){bytes->data, bytes->length, gap,
                                (size_t)json_get_integer(result, omitted)};
}

/* Each output gets half of the room, and what the other does not need. */
static void show_outputs(struct buffer *text, const json_t *result, size_t room)
{
    autobuffer struct buffer out_bytes = {0}, err_bytes = {0};
    struct mcp_excerpt out = get_output(&out_bytes, result, "stdout");
    struct mcp_excerpt errors = get_output(&err_bytes, result, "stderr");
    size_t wanted = mcp_text_size(errors.data, MIN(errors.length, room));
    mcp_show_output(text, out, room - (errors.omitted ? room / 2 : MIN(wanted, room / 2)));
    room -= MIN(room, mcp_text_size(text->data, text->length));
    if (errors.length || errors.omitted)
        buffer_puts(text, "[stderr]\n");
    mcp_show_output(text, errors, room + 1);
    text->failed |= out_bytes.failed || err_bytes.failed;
}

static json_t *exec_request(const struct mcp_call *call)
{
    const char *shell = access("/bin/bash", X_OK) == 0 ? "/bin/bash" : "/bin/sh";
    const char *cwd = mcp_string(call, "cwd", "");
    autofree char *absolute = path_absolute(cwd);
    json_t *request =
        json_pack("{s:s,s:s,s:[s,s,s],s:s}", "id", call->id, "op", "exec", "argv", shell, "-c",
                  mcp_string(call, "command", ""), "cwd", absolute ?: cwd);
    static const char *const passed[] = {"stdin", "timeout_seconds", "credentials"};
    for (size_t i = 0; i < ARRAY_SIZE(passed); i++)
        mcp_pass_argument(call, passed[i], request);
    return request;
}

static int run_to_end(struct mcp_call *call, json_t *request, struct error *err)
{
    json_object_set_new(request, "truncate", json_true());
    autojson json_t *reply = inside_exchange(request, err);
    if (!reply)
        return -err->number;
    const json_t *error = json_object_get(reply, "error");
    const json_t *result = json_object_get(error ?: reply, error ? "details" : "result");
    autobuffer struct buffer end = {0};
    mcp_show_end(&end, result, json_get_string(error, "message"));
    show_outputs(&call->text, result, MCP_TEXT_ROOM - mcp_text_size(end.data, end.length));
    buffer_puts(&call->text, end.data ?: "");
    call->text.failed |= end.failed;
    call->failed = error || json_get_integer(result, "exit_code") != 0;
    return 0;
}

static bool ends_in_ampersand(const char *command)
{
    const char *last = strrchr(command, '&');
    return last && last > command && !strchr("&\\", last[-1]) &&
           last[1 + strspn(last + 1, " \t\n")] == '\0';
}

static int call_run(struct mcp_call *call, struct error *err)
{
    autojson json_t *request = exec_request(call);
    if (!request)
        return error_set(err, EINVAL, "cannot run: the working directory's name is not UTF-8");
    int result = json_get_bool(call->arguments, "background")
                     ? mcp_background_start(call, request, err)
                     : run_to_end(call, request, err);
    if (ends_in_ampersand(mcp_string(call, "command", "")))
        buffer_puts(&call->text, "\n[what & starts is killed when the shell ends; to keep it "
                                 "running, leave out the & and set background]");
    return result;
}

const struct mcp_tool mcp_run = {
    .name = "run",
    .description =
        "Run a shell command in the sandbox, and get its output, its exit code and whatever the "
        "policy refused it. Of a long output you get the start and the end; redirect it to a file "
        "to read it all. Files last from call to call; variables and the directory do not. When "
        "the shell ends, all that it started is killed, even with &, nohup or setsid. For a "
        "server or a long job, set background and use no &: later commands then reach it at "
        "localhost.",
    .parameters =
        (const struct mcp_parameter[]){
            {"command", MCP_STRING, true, "The command line, for bash -c."},
            {"cwd", MCP_STRING, false, "Where to run it. Default: the working directory."},
            {"stdin", MCP_STRING, false, "Its input. Default: none."},
            {"background", MCP_BOOLEAN, false,
             "Leave it running. After two seconds you get its output so far, and an id for the "
             "tools output and stop."},
            {"timeout_seconds", MCP_COUNT, false,
             "When to kill it. Default: the profile's, or else 600, or a day in the background."},
            {"credentials", MCP_STRINGS, false, "Names of the session's credentials to give it."},
            {0},
        },
    .call = call_run,
    .open_world = true,
    .slow = true,
};
