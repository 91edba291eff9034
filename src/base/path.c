#include "base/path.h"

#include <string.h>

#include "base/text.h"

char *path_join(const char *dir, const char *name)
{
    name += strspn(name, "/");
    /* The daemon does this twice for each name in a listing, where printf would show. */
    const char *slash = !*name || text_ends_with(dir, "/") ? "" : "/";
    char *path = malloc(strlen(dir) + strlen(name) + 2);
    if (path)
        stpcpy(stpcpy(stpcpy(path, dir), slash), name);
    return path;
}

char *path_absolute(const char *path)
{
    if (path[0] == '/')
        return strdup(path);
    autofree char *cwd = getcwd(NULL, 0);
    return cwd ? path_join(cwd, path) : NULL;
}

char *path_normalize(const char *path)
{
    char *out = malloc(strlen(path) + 2);
    if (!out)
        return NULL;
    size_t used = 0;
    for (size_t length; *(path += strspn(path, "/")); path += length) {
        length = strcspn(path, "/");
        if (length == 2 && path[0] == '.' && path[1] == '.') {
            while (used && out[--used] != '/')
                continue;
        } else if (length != 1 || path[0] != '.') {
            out[used++] = '/';
            memcpy(out + used, path, length);
            used += length;
        }
    }
    if (used == 0)
        out[used++] = '/';
    out[used] = '\0';
    return out;
}

const char *path_below(const char *path, const char *dir)
{
    size_t length = strcmp(dir, "/") == 0 ? 0 : strlen(dir);
    if (strncmp(path, dir, length) != 0)
        return NULL;
    return path[length] == '/' ? path + length + 1 : path[length] ? NULL : path + length;
}

const char *path_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

char *path_parent(const char *path)
{
    const char *slash = strrchr(path, '/');
    if (!slash)
        return strdup(".");
    return strndup(path, slash == path ? 1 : (size_t)(slash - path));
}

bool path_is_dot(const char *name)
{
    return strcmp(name, ".") == 0 || strcmp(name, "..") == 0;
}
