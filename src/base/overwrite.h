/* Changing the content of a file so that a lack of space loses nothing. */
#pragma once

#include <sys/types.h>

#include "base/cleanup.h"

/*
 * Writes at `offset`, and with `truncates` ends the file after that. It works in place, which keeps
 * links and modes and needs no access to the directory. The part that needs new space goes first,
 * so that a full disk or quota leaves the old content. *is_mixed tells of a failure that did not.
 */
must_check int file_overwrite(int fd, off_t offset, const void *data, size_t length, bool truncates,
                              bool *is_mixed);
