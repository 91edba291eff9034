/*
 * Between the sidecar and sbxfs-file, which carries out one file request and exits.
 *
 * Its input is an encoded launch_spec and two wire texts: the absolute path, and the other fields
 * of the request as JSON. Its output is {"result"}, or {"errno", "message", "has_effect"}.
 */
#pragma once

#define FILE_PROGRAM "sbxfs-file"

enum {
    FILE_CONTENT_FD = 3, /* a file in memory: what is to be written, or what was read */
    FILE_ALIVE_FD = 4,   /* a pipe, whose end tells that the program has exited */

    FILE_READ_MAX = 16 << 20,
    FILE_LIST_MAX = 10000,
    FILE_MESSAGE_MAX = 128 << 20, /* bytes in any of these files */
};
