#include "sandbox/user.h"

#include <grp.h>

#include "base/userns.h"

int privilege_become(uid_t uid, gid_t gid, struct error *err)
{
    if (setgroups(0, NULL) < 0 || setresgid(gid, gid, gid) < 0 || setresuid(uid, uid, uid) < 0)
        return error_system(err, errno, "cannot become user %u", (unsigned)uid);
    return 0;
}

int privilege_drop_to(uid_t uid, gid_t gid, struct error *err)
{
    if (uid != geteuid() && privilege_become(uid, gid, err) < 0)
        return error_value(err->number);
    if (setgroups(0, NULL) < 0 && errno != EPERM)
        return error_system(err, errno, "cannot drop the supplementary groups");
    int result = userns_drop_capabilities();
    return result < 0 ? error_system(err, result, "cannot drop the capabilities") : 0;
}
