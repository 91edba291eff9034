/*
 * A file request, from its job to its reply. A child, sbxfs-file, makes the calls: one that waits
 * for a stalled source can be killed, and a file of a view that the sidecar itself had open would
 * make each spawn wait for the daemon.
 */
#pragma once

#include "sidecar/session/session.h"

enum file_action {
    FILE_READ,
    FILE_LIST,
    FILE_WRITE,
    FILE_REMOVE,
};

/* Returns as a handler does. It takes over `content`, which becomes FILE_CONTENT_FD. */
must_check int file_task_start(struct request *request, struct session *session,
                               enum file_action action, int content, struct error *err);
