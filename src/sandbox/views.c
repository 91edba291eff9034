#include "sandbox/views.h"

#include <fcntl.h>

#include "base/file.h"
#include "base/path.h"
#include "ipc/grant.h"
#include "ipc/mounts.h"

int views_fill(struct views *views, const char *workspace, const char *plain, const char *cached,
               json_t *parts)
{
    *views = (struct views){mounts_view_dir(workspace, plain),
                            cached ? mounts_view_dir(workspace, cached) : NULL, json_incref(parts)};
    return !views->plain || (parts && !views->cached) ? -ENOMEM : 0;
}

void views_clear(struct views *views)
{
    free(views->plain);
    free(views->cached);
    json_decref(views->cached_parts);
    *views = (struct views){0};
}

bool views_cover(const json_t *parts, const char *path)
{
    const json_t *mounts = json_object_get(parts, "mounts");
    for (size_t i = 0; i < json_array_size(mounts); i++) {
        autofree char *mount = grant_decode_path(json_array_get(mounts, i));
        if (mount && path_below(path, mount))
            return true;
    }
    return false;
}

int views_open_files(const struct views *views, const char *path)
{
    autofree char *files =
        path_join(views_cover(views->cached_parts, path) ? views->cached : views->plain, "files");
    if (!files)
        return -ENOMEM;
    int fd = open(files, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

/* No read reaches an empty file. */
int views_check_readable(int fd, const struct stat *st)
{
    char byte;
    if (st->st_size ? pread(fd, &byte, 1, 0) < 0 : access(file_fd_path(fd).text, R_OK) < 0)
        return errno == EACCES ? -EACCES : 0;
    return 0;
}
