/* The limits of a run's inbox, and of its outbox. The CLI applies the same ones to --in. */
#pragma once

#include "base/error.h"
#include "policy/policy.h"

struct box_quota {
    uint64_t file_size;
    uint64_t files;
    uint64_t size;
};

struct box_usage {
    uint64_t files;
    uint64_t size;
};

/* A failure, with the figures of `limit_exceeded` when that is its code. */
struct refusal {
    struct error error;
    uint64_t limit, actual, remaining;
};

/* The profile's limits, or the defaults where it sets none. */
struct box_quota quota_of(const struct policy_limits *limits);

void usage_add(struct box_usage *usage, uint64_t size);

must_check int quota_check_file(const struct box_quota *quota, const struct box_usage *used,
                                const char *name, uint64_t size, struct refusal *refusal);
/* Whether `added` fits beside `used`. `box` is "inbox" or "outbox". */
must_check int quota_check_total(const struct box_quota *quota, const struct box_usage *used,
                                 const struct box_usage *added, const char *box,
                                 struct refusal *refusal);
