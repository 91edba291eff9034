/* The families of operations, in the order in which they start. */
#include "sidecar/sidecar.h"

extern const struct family workspace_family;
extern const struct family log_family;
extern const struct family approval_family;
extern const struct family session_family;
extern const struct family run_family;
extern const struct family journal_family;
extern const struct family control_family;
extern const struct family exec_family;
extern const struct family lease_family;
extern const struct family box_family;

const struct family *const families[] = {
    &workspace_family,
    &log_family,
    /* Before the daemon hears of any session. */
    &approval_family,
    &session_family,
    &run_family,
    &journal_family,
    &control_family,
    &exec_family,
    &lease_family,
    &box_family,
    NULL,
};
