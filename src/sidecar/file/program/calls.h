/* What sbxfs-file does for each request. */
#pragma once

#include "base/json.h"
#include "sidecar/file/program/resolve.h"

struct file_call {
    const struct roots *roots;
    const json_t *request;
    struct place place; /* of its path */
    json_t *result;     /* to add to */

    /* About a failure. */
    const char *why;     /* in place of the system's text, or NULL */
    const char *outcome; /* what was changed nevertheless; NULL if nothing was */
};

/* Each returns a negative errno value on failure. */
must_check int call_read(struct file_call *call);
must_check int call_list(struct file_call *call);
must_check int call_write(struct file_call *call);
must_check int call_remove(struct file_call *call);

/* place_open_regular() for the call's place. */
must_check int call_open_regular(struct file_call *call, int flags, struct stat *st);
