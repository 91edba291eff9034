/*
 * The Model Context Protocol server. All of it runs inside a sandbox, so its tools need no checks
 * of their own: they can do what any program of the session can do.
 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "base/json.h"
#include "mcp/limit.h"

/* Serves stdin and stdout until the client leaves. Returns the exit code. */
int mcp_serve(void);

enum mcp_type {
    MCP_STRING,
    MCP_CONTENT, /* a string that may hold NUL */
    MCP_COUNT,   /* an integer from 1 up */
    MCP_AMOUNT,  /* an integer from 0 up */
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
    json_t *image;      /* content to follow the text, which the caller takes over */
    bool failed;        /* the answer describes a failure */
};

/* The most that a tool can do. Clients decide by it when to ask their user. */
enum mcp_effect {
    MCP_DESTROYS,
    MCP_ADDS,
    MCP_READS,
};

struct mcp_tool {
    const char *name;
    const char *description;
    const struct mcp_parameter *parameters;
    int (*call)(struct mcp_call *call, struct error *err);
    enum mcp_effect effect;
    bool open_world; /* it may use the network */
    bool needs_draft;
    bool slow; /* it gets a process of its own, which a cancellation kills */
};

extern const struct mcp_tool mcp_run, mcp_explain, mcp_read, mcp_write, mcp_edit, mcp_list,
    mcp_search, mcp_output, mcp_stop, mcp_read_image, mcp_diff, mcp_checkpoint, mcp_checkpoints;

bool mcp_has_draft(void);
/* Around the server's life. No background command outlasts it. */
must_check int mcp_background_open(struct error *err);
void mcp_background_close(void);

const struct mcp_tool *mcp_find_tool(const char *name);
/* The "tools" of tools/list and the result of tools/call, for the caller to release. */
json_t *mcp_describe_tools(void);
json_t *mcp_call_tool(const struct mcp_tool *tool, json_t *arguments, const char *id);

const char *mcp_string(const struct mcp_call *call, const char *name, const char *fallback);
size_t mcp_count(const struct mcp_call *call, const char *name, size_t fallback);
/* Copies an argument into a request, if it was given. */
void mcp_pass_argument(const struct mcp_call *call, const char *name, json_t *request);
/* The part that the arguments offset, column and limit ask for. It goes into the call's text. */
struct mcp_page mcp_page_of(struct mcp_call *call, size_t default_limit);

#define MCP_PATH_HELP "Absolute, or relative to the working directory."
#define MCP_OFFSET_HELP "The first line to show. Default: 1."
#define MCP_COLUMN_HELP "The byte of that line to start at, for a very long line. Default: 1."

enum {
    MCP_FILE_LIMIT = 16 << 20, /* of a file that is edited or searched */
};

/* Opens a regular file. A failure's message includes the policy's reason, if it gave one. */
must_check int mcp_open(const char *path, int flags, struct error *err);
int mcp_file_error(struct error *err, int number, const char *action, const char *path);
/* Whether a file that starts with these bytes is one for read_image. */
bool mcp_is_image(const char *data, size_t length);
