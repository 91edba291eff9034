/* The directories that a preset need not show, and those that it must not. */
#include <string.h>

#include "base/path.h"
#include "policy/preset/resolve.h"
#include "policy/private.h"

bool preset_path_is_system(const char *path)
{
    static const char *const roots[] = {"/usr",   "/bin",   "/sbin",   "/lib",
                                        "/lib32", "/lib64", "/libx32", "/etc/alternatives"};
    /* A home such as /usr/home/NAME is covered by the session's own. */
    const char *home = policy_home();
    if (home && path_below(home, "/usr") && path_below(path, home))
        return false;
    for (size_t i = 0; i < ARRAY_SIZE(roots); i++)
        if (path_below(path, roots[i]))
            return true;
    return false;
}

static bool is_wide_part_of(const char *path, const char *home)
{
    static const char *const parts[] = {".cache", ".config", ".local", ".local/share",
                                        ".local/state"};
    const char *rest = path_below(path, home);
    for (size_t i = 0; rest && i < ARRAY_SIZE(parts); i++)
        if (strcmp(rest, parts[i]) == 0)
            return true;
    return path_below(home, path);
}

bool preset_path_is_too_wide(const char *path)
{
    static const char *const shared[] = {"/",    "/etc", "/home", "/media", "/mnt",     "/opt",
                                         "/run", "/srv", "/tmp",  "/var",   "/var/tmp", "/root"};
    static const char *const kernel[] = {"/dev", "/proc", "/sys"};
    for (size_t i = 0; i < ARRAY_SIZE(shared); i++)
        if (strcmp(path, shared[i]) == 0)
            return true;
    for (size_t i = 0; i < ARRAY_SIZE(kernel); i++)
        if (path_below(path, kernel[i]))
            return true;
    const char *home = policy_home();
    autofree char *named = home ? path_normalize(home) : NULL;
    autofree char *real = home ? realpath(home, NULL) : NULL;
    return (named && is_wide_part_of(path, named)) || (real && is_wide_part_of(path, real));
}
