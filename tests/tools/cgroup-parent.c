/*
 * Prints the version 2 group in which sbxfs would make a sandbox's, and then its own. It needs no
 * controller, so it also works where version 1 has them all.
 */
#include <stdio.h>

#include "sandbox/cgroup_parent.h"

int main(void)
{
    struct error err;
    autofree char *parent = cgroup_prepare_parent(&err);
    if (!parent) {
        report("%s", err.message);
        return 1;
    }
    bool unified;
    autofree char *own = cgroup_find_own(NULL, &unified);
    printf("%s %s\n", parent, own ?: "");
    return 0;
}
