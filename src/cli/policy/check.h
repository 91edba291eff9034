/* Warnings about a valid policy: what its rules cannot do, or do not mean. */
#pragma once

#include "base/json.h"
#include "policy/private.h"

struct check {
    struct policy *policy;
    json_t *warnings; /* by message, so that each is given once: its policy line, or 0 */
    bool failed;      /* out of memory */
};

void check_warn(struct check *check, unsigned line, const char *format, ...) printf_like(3, 4);
/* Looks through the sources for protected files that have a second way in. */
void check_files(struct check *check);
