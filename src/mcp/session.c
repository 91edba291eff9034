/* The tools that use the control directory: run and explain. */
#include <fcntl.h>
#include <string.h>

#include "base/base64.h"
#include "base/file.h"
#include "base/path.h"
#include "ipc/denial.h"
#include "ipc/inside.h"
#include "mcp/mcp.h"

enum {
    OUTPUT_END_SHOWN = 24 << 10, /* bytes from each end of a long output */
    DENIALS_SHOWN = 20,
};

static void show_output(struct buffer *text, const json_t *result, const char *name)
{
    char key[16];
    snprintf(key, sizeof key, "%s_base64", name);
    const char *plain = json_get_string(result, name);
    const char *encoded = json_get_string(result, key);
    autobuffer struct buffer output = {0};
    if (plain)
        buffer_puts(&output, plain);
    else if (encoded && base64_decode(&output, encoded, strlen(encoded), NULL) < 0)
        text->failed = true;
    if (output.length == 0)
        return;
    if (strcmp(name, "stdout") != 0)
        buffer_printf(text, "[%s]\n", name);
    size_t rest = output.length;
    if (rest > 2 * (size_t)OUTPUT_END_SHOWN) {
        buffer_append(text, output.data, OUTPUT_END_SHOWN);
        buffer_printf(text, "\n[%zu bytes left out]\n", rest - 2 * (size_t)OUTPUT_END_SHOWN);
        rest = OUTPUT_END_SHOWN;
    }
    buffer_append(text, output.data + output.length - rest, rest);
    if (output.data[output.length - 1] != '\n')
        buffer_puts(text, "\n");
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
    for (size_t i = 0; i < ARRAY_SIZE(passed); i++) {
        json_t *value = json_object_get(call->arguments, passed[i]);
        if (value && !json_is_null(value))
            json_object_set(request, passed[i], value);
    }
    return request;
}

static void show_denial(void *text, const char *line)
{
    autofree char *escaped = text_escape(line);
    if (escaped)
        buffer_printf(text, "[%s]\n", escaped);
}

static int call_run(struct mcp_call *call, struct error *err)
{
    autojson json_t *request = exec_request(call);
    if (!request)
        return error_set(err, EINVAL, "cannot run: the working directory's name is not UTF-8");
    autojson json_t *reply = inside_exchange(request, err);
    if (!reply)
        return -err->number;
    const json_t *error = json_object_get(reply, "error");
    const json_t *result = json_object_get(error ? error : reply, error ? "details" : "result");
    show_output(&call->text, result, "stdout");
    show_output(&call->text, result, "stderr");
    json_int_t more = denial_print_all(result, show_denial, &call->text);
    if (more > 0)
        buffer_printf(&call->text, "[and %lld more; the tool explain lists them]\n", more);

    json_int_t code = json_get_integer(result, "exit_code");
    const char *reason = json_get_string(result, "reason");
    if (error)
        buffer_printf(&call->text, "[%s]", json_get_string(error, "message"));
    else if (reason && strcmp(reason, "exited") != 0)
        buffer_printf(&call->text, "[exit code %lld: %s]", code, reason);
    else
        buffer_printf(&call->text, "[exit code %lld]", code);
    call->failed = error || code != 0;
    return 0;
}

static int call_explain(struct mcp_call *call, struct error *err)
{
    autobuffer struct buffer denials = {0};
    int result = file_read(AT_FDCWD, INSIDE_CONTROL "/denials", MCP_FILE_LIMIT, &denials);
    if (result < 0)
        return error_system(err, result, "cannot read " INSIDE_CONTROL "/denials");
    const char *path = mcp_string(call, "path", "");
    autofree char *wanted = text_escape(path + (text_starts_with(path, "./") ? 2 : 0));
    const char *latest[DENIALS_SHOWN];
    size_t count = 0;
    char *rest = denials.data;
    for (const char *line; wanted && (line = strsep(&rest, "\n"));)
        if (*line && strstr(line, wanted))
            latest[count++ % DENIALS_SHOWN] = line;
    buffer_puts(&call->text, count ? "Refused, latest last:\n" : "No such denial is recorded.\n");
    for (size_t i = count > DENIALS_SHOWN ? count - DENIALS_SHOWN : 0; i < count; i++)
        buffer_printf(&call->text, "%s\n", latest[i % DENIALS_SHOWN]);

    buffer_puts(&call->text, "\nOnly the owner of the workspace can widen this session:\n");
    result = file_read(AT_FDCWD, INSIDE_CONTROL "/session", MCP_FILE_LIMIT, &call->text);
    return result < 0 ? error_system(err, result, "cannot read " INSIDE_CONTROL "/session") : 0;
}

const struct mcp_tool mcp_run = {
    .name = "run",
    .description = "Run a shell command in the sandbox, and get its output, its exit code and "
                   "whatever the policy refused it. Files last from call to call; variables, the "
                   "directory and background processes do not.",
    .parameters =
        (const struct mcp_parameter[]){
            {"command", MCP_STRING, true, "The command line, for bash -c."},
            {"cwd", MCP_STRING, false, "Where to run it. Default: the working directory."},
            {"stdin", MCP_STRING, false, "Its input. Default: none."},
            {"timeout_seconds", MCP_COUNT, false,
             "When to kill it. Default: the profile's, or 600."},
            {"credentials", MCP_STRINGS, false, "Names of the session's credentials to give it."},
            {0},
        },
    .call = call_run,
    .slow = true,
};

const struct mcp_tool mcp_explain = {
    .name = "explain",
    .description = "Explain a \"Permission denied\": what the policy has refused lately and why, "
                   "and what this session may use.",
    .parameters =
        (const struct mcp_parameter[]){
            {"path", MCP_STRING, false, "Show only denials that name this path or host."},
            {0},
        },
    .call = call_explain,
    .read_only = true,
};
