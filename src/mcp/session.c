/* What the control directory says about the session, and the tool explain. */
#include <fcntl.h>
#include <string.h>

#include "base/file.h"
#include "ipc/inside.h"
#include "mcp/mcp.h"

enum {
    DENIALS_SHOWN = 20,
    DENIAL_ROOM = 1000,
};

bool mcp_has_draft(void)
{
    autobuffer struct buffer text = {0};
    if (file_read(AT_FDCWD, INSIDE_CONTROL "/session", MCP_FILE_LIMIT, &text) < 0)
        return false;
    autojson json_t *session = json_loadb(text.data, text.length, 0, NULL);
    return json_get_bool(session, "draft");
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
    for (size_t i = count > DENIALS_SHOWN ? count - DENIALS_SHOWN : 0; i < count; i++) {
        const char *line = latest[i % DENIALS_SHOWN];
        mcp_append_ends(&call->text, (struct mcp_excerpt){line, strlen(line)}, DENIAL_ROOM);
        buffer_puts(&call->text, "\n");
    }

    buffer_puts(&call->text, "\nOnly the owner of the workspace can widen this session:\n");
    result = file_read(AT_FDCWD, INSIDE_CONTROL "/session", MCP_FILE_LIMIT, &call->text);
    return result < 0 ? error_system(err, result, "cannot read " INSIDE_CONTROL "/session") : 0;
}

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
    .effect = MCP_READS,
};
