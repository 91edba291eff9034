#include "sidecar/file/program/resolve.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <string.h>

#include "base/file.h"
#include "base/path.h"
#include "sandbox/paths.h"

enum {
    LINKS_MAX = 40 /* as in the kernel */
};

/* Takes over `path`. The message names no directory of the host. */
static int add_root(struct roots *roots, char *path, const char *dir, size_t dir_length,
                    struct error *err)
{
    int fd = path && dir ? open(dir, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC) : -1;
    roots->items[roots->count++] = (struct root){path, fd, dir_length};
    return fd < 0 ? error_set(err, EIO, "cannot open the session's files: %s", strerror(errno)) : 0;
}

int roots_open(struct roots *roots, const struct launch_spec *spec, struct error *err)
{
    *roots = (struct roots){calloc(spec->mounts.count + 1, sizeof *roots->items)};
    if (!roots->items)
        return error_system(err, ENOMEM, "cannot open the session's files");
    for (size_t i = 0; i < spec->mounts.count; i++) {
        const char *mount = spec->mounts.items[i];
        autofree char *part = text_format("files%s", mount);
        const char *view =
            part && launch_spec_is_cached(spec, part) ? spec->cached_view : spec->view;
        autofree char *dir = part ? path_join(view, "files") : NULL;
        int result = add_root(roots, strdup(mount), dir, 0, err);
        if (result < 0)
            return result;
    }
    /* As in a sandbox, the daemon serves the home only where it has to count what is in it. */
    autofree char *dir = spec->disk ? path_join(spec->view, "home") : strdup(spec->home);
    char *home = paths_choose_home(spec);
    roots->home = home;
    return add_root(roots, home, dir, home ? strlen(home) : 0, err);
}

void roots_close(struct roots *roots)
{
    for (size_t i = 0; i < roots->count; i++) {
        free(roots->items[i].path);
        close_fd(&roots->items[i].dir);
    }
    free(roots->items);
}

static void find_root(struct place *place, const struct roots *roots)
{
    place->root = NULL;
    place->holds_root = false;
    if (path_below(place->path, "/.sbx"))
        return;
    for (const struct root *root = roots->items; root < roots->items + roots->count; root++) {
        if (!path_below(place->path, root->path))
            place->holds_root |= path_below(root->path, place->path) != NULL;
        else if (!place->root || strlen(root->path) > strlen(place->root->path))
            place->root = root;
    }
}

void place_set(struct place *place, const struct roots *roots, const char *path)
{
    snprintf(place->path, sizeof place->path, "%s", path);
    place->is_directory = false;
    find_root(place, roots);
}

int place_open(const struct place *place, int flags, mode_t mode)
{
    if (!place->root)
        return -ENOENT;
    const char *rest = place->path + place->root->dir_length;
    return file_open_beneath(place->root->dir, rest + (*rest == '/'), flags, mode, RESOLVE_NO_XDEV);
}

int place_stat(const struct place *place, struct stat *st)
{
    autoclose int fd = place_open(place, O_PATH, 0);
    int result = fd < 0 ? fd : fstat(fd, st) < 0 ? -errno : 0;
    if (!place->holds_root || (result == 0 && S_ISDIR(st->st_mode)))
        return result;
    *st = (struct stat){.st_mode = S_IFDIR | 0755};
    return 0;
}

static int check_regular(const struct stat *st)
{
    return S_ISREG(st->st_mode) ? 0 : S_ISDIR(st->st_mode) ? -EISDIR : -EINVAL;
}

int place_open_regular(const struct place *place, int flags, struct stat *st)
{
    int result = place_stat(place, st) ?: check_regular(st);
    if (result < 0)
        return result;
    /* It may have become a FIFO by now, and opening one would wait. */
    autoclose int fd = place_open(place, flags | O_NONBLOCK, 0);
    if (fd < 0)
        return fd == -ENXIO ? -EINVAL : fd;
    return (fstat(fd, st) < 0 ? -errno : check_regular(st)) ?: steal_fd(&fd);
}

int place_read_link(const struct place *place, char target[PATH_MAX])
{
    autoclose int fd = place_open(place, O_PATH, 0);
    if (fd < 0)
        return fd;
    ssize_t length = readlinkat(fd, "", target, PATH_MAX - 1);
    if (length < 0)
        return -errno;
    target[length] = '\0';
    return 0;
}

static void leave(struct place *place, const struct roots *roots)
{
    char *slash = strrchr(place->path, '/');
    slash[slash == place->path] = '\0';
    find_root(place, roots);
}

static int enter(struct place *place, const struct roots *roots, const char *name, size_t length)
{
    size_t at = place->path[1] ? strlen(place->path) : 0;
    if (at + 1 + length >= sizeof place->path)
        return -ENAMETOOLONG;
    snprintf(place->path + at, sizeof place->path - at, "/%.*s", (int)length, name);
    find_root(place, roots);
    return place->root || place->holds_root ? 0 : -EXDEV;
}

/* Puts the content of the symlink at `place` in front of `rest`, which points into *pending. */
static int follow(struct place *place, const struct roots *roots, const char *rest, char **pending)
{
    char target[PATH_MAX];
    int result = place_read_link(place, target);
    if (result < 0)
        return result;
    char *joined = text_format("%s%s", target, rest);
    if (!joined)
        return -ENOMEM;
    free(*pending);
    *pending = joined;
    if (*joined == '/')
        place_set(place, roots, "/");
    else
        leave(place, roots);
    return 0;
}

int place_find(struct place *place, const struct roots *roots, const char *path, bool follows_last)
{
    place_set(place, roots, "/");
    autofree char *pending = strdup(path);
    if (!pending)
        return -ENOMEM;
    bool exists = true;
    unsigned links = 0;
    for (const char *rest = pending; *rest;) {
        const char *name = rest + strspn(rest, "/");
        size_t length = strcspn(name, "/");
        rest = name + length;
        place->is_directory = length <= 2 && strspn(name, ".") == length;
        if (place->is_directory && length == 2 && !exists)
            return -ENOENT;
        if (place->is_directory && length == 2)
            leave(place, roots);
        if (place->is_directory)
            continue;

        struct stat st;
        int result = enter(place, roots, name, length) ?: exists ? place_stat(place, &st) : -ENOENT;
        exists = result != -ENOENT;
        if (!exists)
            continue;
        if (result < 0)
            return result;
        if (S_ISLNK(st.st_mode) && (follows_last || rest[strspn(rest, "/")])) {
            if ((result = ++links > LINKS_MAX ? -ELOOP : follow(place, roots, rest, &pending)) < 0)
                return result;
            rest = pending;
        } else if (*rest && !S_ISDIR(st.st_mode)) {
            return -ENOTDIR;
        }
    }
    return 0;
}
