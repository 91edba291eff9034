/* What the tools for foreground and background commands share. */
#pragma once

#include "mcp/mcp.h"

/* Appends the member `name` or NAME_base64 of a request's result. */
void mcp_get_bytes(struct buffer *out, const json_t *result, const char *name);
/* Appends an output as whole lines that fit into `room`, or nothing if it is empty. */
void mcp_show_output(struct buffer *text, struct mcp_excerpt output, size_t room);
/* Appends the denials of an exec's result, and last how it ended, or `failure` if that is set. */
void mcp_show_end(struct buffer *text, const json_t *result, const char *failure);

/* Sends the request for an exec as a background command, and reports on its first moments. */
must_check int mcp_background_start(struct mcp_call *call, json_t *request, struct error *err);
