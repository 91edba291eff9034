#include "sandbox/paths.h"

#include <pwd.h>
#include <string.h>
#include <sys/stat.h>

#include "base/path.h"
#include "sandbox/protocol.h"

const char *const paths_system_dirs[] = {"/usr",   "/bin",   "/sbin",   "/lib",
                                         "/lib32", "/lib64", "/libx32", NULL};

const char *paths_find_reserved(const char *path)
{
    static const char *const reserved[] = {"/proc", "/dev", "/.sbx", INSIDE_DIR};
    for (size_t i = 0; i < ARRAY_SIZE(reserved); i++)
        if (path_below(path, reserved[i]) || path_below(reserved[i], path))
            return reserved[i];
    return NULL;
}

/* What sbxfs adds must not hide what was asked for, nor need a mount point in a source. */
bool paths_is_taken(const struct launch_spec *spec, const char *path)
{
    const struct launch_list *lists[] = {&spec->mounts, &spec->extras};
    for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
        for (size_t j = 0; j < lists[i]->count; j++)
            if (path_below(path, lists[i]->items[j]))
                return true;
    return false;
}

/* Service accounts have homes such as /bin and /usr/sbin. A person's may be /usr/home/NAME. */
bool paths_is_the_systems(const char *path)
{
    bool inside = path_below(path, "/etc");
    for (size_t i = 0; paths_system_dirs[i]; i++)
        inside |= path_below(path, paths_system_dirs[i]) != NULL;
    struct stat st;
    return inside && (!path_below(path, "/usr") || stat(path, &st) < 0 || st.st_uid == 0);
}

char *paths_choose_home(const struct launch_spec *spec)
{
    const char *wanted = getenv("HOME");
    if (!wanted || *wanted != '/') {
        const struct passwd *account = getpwuid((uid_t)spec->uid);
        wanted = account ? account->pw_dir : NULL;
    }
    autofree char *home = wanted ? path_normalize(wanted) : NULL;
    bool fits = home && !paths_find_reserved(home) && !paths_is_taken(spec, home) &&
                strcmp(home, "/tmp") != 0 && !paths_is_the_systems(home);
    return fits ? steal_pointer(&home) : strdup(INSIDE_DIR "/home");
}
