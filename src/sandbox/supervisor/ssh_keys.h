/* Public SSH keys from the host's files. Whatever else such a file holds stays outside. */
#pragma once

#include "sandbox/supervisor/sandbox.h"

/* The length of a line up to the end of its public key, "[FIELD]... TYPE KEY"; 0 if it has none. */
size_t ssh_keys_line_length(const char *line);
/*
 * Appends that much of each such line of the file at the absolute `path`, and a newline. This fits
 * a .pub file, known_hosts and a list of allowed signers. It fails as host_file_read() does.
 */
must_check int ssh_keys_read(const struct sandbox *box, const char *path, struct buffer *out);
