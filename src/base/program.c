#include "base/program.h"

#include <limits.h>
#include <string.h>

#include "base/path.h"
#include "base/text.h"

char *program_own_dir(void)
{
    char path[PATH_MAX] = "";
    return readlink("/proc/self/exe", path, sizeof path - 1) > 0 ? path_parent(path) : NULL;
}

char *program_find(const char *name, struct error *err)
{
    /* Relative places come first, so that a build tree or a moved prefix uses its own programs. */
    static const char *const places[] = {
        ".", "../libexec/sbxfs", "../bin", "../../bin", PKGLIBEXECDIR, BINDIR,
    };
    autofree char *dir = program_own_dir();
    for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
        bool relative = places[i][0] != '/';
        if (relative && !dir)
            continue;
        autofree char *path = text_format("%s/%s/%s", relative ? dir : "", places[i], name);
        char *found = path && access(path, X_OK) == 0 ? realpath(path, NULL) : NULL;
        if (found)
            return found;
    }
    error_set(err, ENOENT, "cannot find %s beside this program or in %s; install sbxfs again", name,
              PKGLIBEXECDIR);
    return NULL;
}

static char *search(const char *name, const char *first, const char *then)
{
    autofree char *dirs = text_format("%s:%s", first ?: "", then ?: "");
    for (char *rest = dirs, *dir; (dir = strsep(&rest, ":"));) {
        autofree char *path = *dir == '/' ? path_join(dir, name) : NULL;
        if (path && access(path, X_OK) == 0)
            return steal_pointer(&path);
    }
    return NULL;
}

char *program_find_host(const char *name)
{
    return search(name, "/usr/local/bin:/usr/bin:/bin", getenv("PATH"));
}

char *program_find_on_path(const char *name)
{
    return search(name, getenv("PATH") ?: "/usr/bin:/bin", NULL);
}

int program_exec(const char *name, char *const argv[], struct error *err)
{
    autofree char *path = program_find(name, err);
    if (!path)
        return -ENOENT;
    execv(path, argv);
    return error_system(err, errno, "cannot start %s", path);
}
