/* Which processes have which files mapped. Looking sends no request to any mount. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct mapping {
    pid_t pid;
    dev_t device;
    uint64_t inode;
    bool shared;
};

/* Calls `each` for every mapping of a file that the caller may see, one process after another. */
void mappings_each(void (*each)(void *context, const struct mapping *mapping), void *context);
