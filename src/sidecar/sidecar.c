
#include "sidecar/sidecar.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/hash.h"

struct sidecar sidecar;

extern const struct op_group workspace_op_group;
extern const struct op_group log_op_group;
extern const struct op_group approval_op_group;
extern const struct op_group session_op_group;
extern const struct op_group open_files_op_group;
extern const struct op_group run_op_group;
extern const struct op_group journal_op_group;
extern const struct op_group control_op_group;
extern const struct op_group exec_op_group;
extern const struct op_group lease_op_group;
extern const struct op_group box_op_group;
extern const struct op_group file_op_group;
extern const struct op_group draft_op_group;
extern const struct op_group checkpoint_op_group;

/* In the order in which they start. */
const struct op_group *const op_groups[] = {
    &workspace_op_group,
    &log_op_group,
    &session_op_group,
    /* Approvals must be loaded before any session is registered with the daemon. */
    &approval_op_group,
    &run_op_group,
    &journal_op_group,
    &control_op_group,
    &exec_op_group,
    &lease_op_group,
    &box_op_group,
    &file_op_group,
    &draft_op_group,
    &checkpoint_op_group,
    &open_files_op_group,
    NULL,
};

int out_of_memory(struct error *err)
{
    return ERROR_WITH(err, ENOMEM, "unavailable", "the sidecar is out of memory");
}

void random_name(char name[NAME_LIMIT + 1], const char *prefix, int digits)
{
    int64_t now = clock_read_ns(CLOCK_REALTIME);
    static uint64_t counter;
    uint64_t bits = hash_keyed(++counter, &now, sizeof now);
    snprintf(name, NAME_LIMIT + 1, "%.47s-%0*llx", prefix, digits,
             (unsigned long long)(bits >> (64 - 4 * digits)));
}
