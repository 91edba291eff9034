
#include "sidecar/box/sanitize.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/dir.h"
#include "base/file.h"
#include "sidecar/box/names.h"

enum {
    DEPTH_MAX = 256 /* each level costs two descriptors */
};

static void rename_if_reserved(int dir, const char *name)
{
    for (unsigned number = 2; name_is_reserved(name); number++) {
        autofree char *numbered = name_numbered(name, number);
        if (!numbered || file_rename_new(dir, name, dir, numbered, RENAME_AFTER_CHECK) != -EEXIST)
            return;
    }
}

static void sanitize_entry(int dir, const char *name, unsigned depth);

static void sanitize_directory(int fd, unsigned depth)
{
    /* Below a directory that nobody may enter, nothing runs by accident. */
    chmod(file_fd_path(fd).text, depth < DEPTH_MAX ? 0700 : 0);
    if (depth >= DEPTH_MAX)
        return;
    autodir struct dir listing = dir_open(fd, "");
    EACH_DIR_ENTRY (entry, &listing)
        sanitize_entry(fd, entry->d_name, depth + 1);
}

static void sanitize_entry(int dir, const char *name, unsigned depth)
{
    struct stat st;
    autoclose int fd = file_open_beneath(dir, name, O_PATH, 0, 0);
    if (fd < 0 || fstat(fd, &st) < 0)
        return;
    if (S_ISREG(st.st_mode)) {
        chmod(file_fd_path(fd).text, 0600);
    } else if (S_ISDIR(st.st_mode)) {
        sanitize_directory(fd, depth);
        unlinkat(dir, name, AT_REMOVEDIR);
    } else {
        unlinkat(dir, name, 0);
    }
    rename_if_reserved(dir, name);
}

void sanitize_tree(const char *path)
{
    autoclose int fd = open(path, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd >= 0)
        sanitize_directory(fd, 0);
}
