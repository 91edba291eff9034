/*
 * Keeping a result within what clients accept. A "size" or "room" here counts the bytes of a text
 * as it is sent, where a NUL or a byte that is not UTF-8 has become the three bytes of U+FFFD.
 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "base/json.h"

enum {
    /*
     * Claude Code accepts 25,000 tokens. How many characters make a token depends on the text, but
     * a token stands for a byte at least, so a limit in bytes holds for dense text as for prose.
     */
    MCP_TEXT_LIMIT = 24000,
    /* What is left of it beside a tool's notes on where it stopped. */
    MCP_TEXT_ROOM = MCP_TEXT_LIMIT - 300,
    /* In base64 this stays below the 1 MiB that Claude Desktop accepts for a result. */
    MCP_IMAGE_LIMIT = 750000,
    /* Anthropic's API refuses a conversation that holds a wider or higher image. */
    MCP_IMAGE_PIXELS = 8000,
};

size_t mcp_text_size(const char *data, size_t length);
/* How many bytes from the start, or from the end, fit into `room` as whole characters. */
size_t mcp_fit_head(const char *data, size_t length, size_t room);
size_t mcp_fit_tail(const char *data, size_t length, size_t room);

/* A text from which `omitted` bytes may be missing already, at the offset `gap`. */
struct mcp_excerpt {
    const char *data;
    size_t length, gap, omitted;
};
/* Appends all of it if that fits into `room`, and else both ends and a count of the rest. */
void mcp_append_ends(struct buffer *out, struct mcp_excerpt text, size_t room);

/* The JSON string of a result, for the caller to release. It never exceeds MCP_TEXT_LIMIT. */
json_t *mcp_result_text(const char *data, size_t length);

/* One part of a long text. The caller sets the first four members, and adds the text in pieces. */
struct mcp_page {
    struct buffer *out;    /* empty at first */
    size_t offset, column; /* where the part starts: a line and a byte of it, each from 1 */
    size_t limit;          /* of lines */
    size_t lines_passed, bytes_passed;
    bool has_more, misses_column;
};
/* Returns whether more of the text is wanted. */
bool mcp_page_add(struct mcp_page *page, const char *data, size_t length);
/* Cuts the part to size and says how to go on. It fails if `name` ends before the part starts. */
must_check int mcp_page_end(struct mcp_page *page, const char *name, struct error *err);
