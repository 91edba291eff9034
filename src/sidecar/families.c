/* The families of operations, in the order in which they start. */
#include "sidecar/sidecar.h"

extern const struct family workspace_family;
extern const struct family log_family;

extern const struct family session_family;

extern const struct family run_family;

const struct family *const families[] = {
    &workspace_family, &log_family, &session_family, &run_family, NULL,
};
