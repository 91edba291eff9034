/* The groups of operations, in the order in which they start. */
#include "sidecar/sidecar.h"

extern const struct op_group workspace_op_group;
extern const struct op_group log_op_group;
extern const struct op_group approval_op_group;
extern const struct op_group session_op_group;
extern const struct op_group run_op_group;
extern const struct op_group journal_op_group;
extern const struct op_group control_op_group;
extern const struct op_group exec_op_group;
extern const struct op_group lease_op_group;
extern const struct op_group box_op_group;

const struct op_group *const op_groups[] = {
    &workspace_op_group,
    &log_op_group,
    /* Approvals must be loaded before any session is registered with the daemon. */
    &approval_op_group,
    &session_op_group,
    &run_op_group,
    &journal_op_group,
    &control_op_group,
    &exec_op_group,
    &lease_op_group,
    &box_op_group,
    NULL,
};
