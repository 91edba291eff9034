
#include "sidecar/box/quota.h"

#include <inttypes.h>
#include <sys/param.h>

struct box_quota quota_of(const struct policy_limits *limits)
{
    return (struct box_quota){
        .file_size = limits->file_size ? limits->file_size : 25 << 20,
        .files = limits->run_files ? limits->run_files : 100,
        .size = limits->run_size ? limits->run_size : 50 << 20,
    };
}

/* A sparse file may claim nearly 2^63 bytes, and JSON's integers end there. */
static uint64_t add(uint64_t a, uint64_t b)
{
    return MIN(MIN(a, INT64_MAX) + MIN(b, INT64_MAX), INT64_MAX);
}

static uint64_t left(uint64_t limit, uint64_t used)
{
    return limit > used ? limit - used : 0;
}

void usage_add(struct box_usage *usage, uint64_t size)
{
    usage->files++;
    usage->size = add(usage->size, size);
}

int quota_check_file(const struct box_quota *quota, const struct box_usage *used, const char *name,
                     uint64_t size, struct refusal *refusal)
{
    if (size <= quota->file_size)
        return 0;
    refusal->limit = quota->file_size;
    refusal->actual = size;
    refusal->remaining = MIN(quota->file_size, left(quota->size, used->size));
    return error_code(&refusal->error, "limit_exceeded",
                      "%s has %" PRIu64 " bytes; the limit for one file is %" PRIu64, name, size,
                      quota->file_size);
}

static int check(uint64_t limit, uint64_t used, uint64_t added, const char *box, const char *unit,
                 struct refusal *refusal)
{
    if (added <= left(limit, used))
        return 0;
    refusal->limit = limit;
    refusal->actual = add(used, added);
    refusal->remaining = left(limit, used);
    return error_code(&refusal->error, "limit_exceeded",
                      "the run's %s would come to %" PRIu64 " %s; the limit is %" PRIu64
                      ", of which %" PRIu64 " remain",
                      box, refusal->actual, unit, limit, refusal->remaining);
}

int quota_check_total(const struct box_quota *quota, const struct box_usage *used,
                      const struct box_usage *added, const char *box, struct refusal *refusal)
{
    return check(quota->files, used->files, added->files, box, "files", refusal)
               ?: check(quota->size, used->size, added->size, box, "bytes", refusal);
}
