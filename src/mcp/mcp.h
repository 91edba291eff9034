/*
 * The Model Context Protocol server. All of it runs inside a sandbox, so its tools need no checks
 * of their own: they can do what any program of the session can do.
 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "base/json.h"

/* Serves stdin and stdout until the client leaves. Returns the exit code. */
int mcp_serve(void);

enum mcp_type {
    MCP_STRING,
    MCP_CONTENT, /* a string that may hold NUL */
    MCP_COUNT,   /* an integer from 1 up */
    MCP_BOOLEAN,
    MCP_STRINGS,
};

struct mcp_parameter {
    const char *name; /* NULL ends a table */
    enum mcp_type type;
    bool required;
    const char *description;
};

struct mcp_call {
    json_t *arguments;  /* already checked against the tool's parameters */
    const char *id;     /* for the exec that the call starts, so that it can be aborted */
    struct buffer text; /* the answer; any bytes */
    bool failed;        /* the answer describes a failure */
};

struct mcp_tool {
    const char *name;
    const char *description;
    const struct mcp_parameter *parameters;
    int (*call)(struct mcp_call *call, struct error *err);
    bool read_only;
    bool slow; /* it gets a process of its own, which a cancellation kills */
};

extern const struct mcp_tool mcp_run, mcp_explain, mcp_read, mcp_write, mcp_edit, mcp_list,
    mcp_search;

const struct mcp_tool *mcp_find_tool(const char *name);
/* The "tools" of tools/list and the result of tools/call, for the caller to release. */
json_t *mcp_describe_tools(void);
json_t *mcp_call_tool(const struct mcp_tool *tool, json_t *arguments, const char *id);

const char *mcp_string(const struct mcp_call *call, const char *name, const char *fallback);
size_t mcp_count(const struct mcp_call *call, const char *name, size_t fallback);

enum {
    MCP_TEXT_LIMIT = 256 << 10, /* of what one call shows to the model */
    MCP_FILE_LIMIT = 16 << 20,  /* of a file that is edited or searched */
};

/* Opens a regular file. A failure's message includes the policy's reason, if it gave one. */
must_check int mcp_open(const char *path, int flags, struct error *err);
int mcp_file_error(struct error *err, int number, const char *action, const char *path);
