#include "draft/status.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>

#include "base/file.h"
#include "base/path.h"
#include "draft/content.h"
#include "draft/format.h"

enum {
    CHANGED = 1,
    DEPTH_MAX = 64 /* any deeper counts as a change */
};

struct change_search {
    int base;
    int dir;
    const char *path;
    unsigned depth;
};

/* That of a repository, a submodule or a linked worktree. A branch may be called "index" too. */
static bool is_git_index(const char *dir, const char *name)
{
    return strcmp(name, "index") == 0 && !strstr(dir, "/refs") &&
           fnmatch("?(*/).git?(/@(modules|worktrees)/*)", dir, FNM_EXTMATCH) == 0;
}

/*
 * A directory that was copied only to hold something, since removed, is no change. Nor is git's
 * index alone, which `git status` rewrites.
 */
static int find_change(void *context, const char *name, unsigned char type, ino_t ino)
{
    (void)type, (void)ino;
    const struct change_search *outer = context;
    if (is_git_index(outer->path, name))
        return 0;
    autoclose int dir = file_open_beneath(outer->dir, name, O_PATH | O_DIRECTORY, 0, 0);
    autofree char *path = content_join(outer->path, name);
    struct tag tag;
    struct stat st;
    struct origin origin;
    if (dir < 0 || !path || outer->depth == DEPTH_MAX || fstat(dir, &st) < 0 ||
        tag_read(dir, "", &tag) < 0 || tag.key != origin_key(path) ||
        origin_read(outer->base, tag.key, &origin, NULL) < 0)
        return CHANGED;
    free(origin.path);
    if (st.st_uid == origin.uid && st.st_mode != origin.mode)
        return CHANGED;
    struct change_search inner = {outer->base, dir, path, outer->depth + 1};
    return content_list(dir, "", find_change, &inner) ? CHANGED : 0;
}

static int check_layer(void *context, const char *name, unsigned char type, ino_t ino)
{
    (void)type, (void)ino;
    int top = file_open_beneath(*(int *)context, name, O_PATH | O_DIRECTORY, 0, 0);
    if (top < 0)
        return top == -ENOTDIR ? 0 : top;
    __attribute__((cleanup(folders_close))) struct folders folders;
    int result = folders_open(top, &folders);
    __attribute__((cleanup(manifest_free))) struct manifest manifest = {0};
    int readable = manifest_read(top, name, &manifest, NULL);
    if (readable < 0)
        return readable == -ENOENT ? 0 : CHANGED;
    if (faccessat(top, FORMAT_CHANGED, F_OK, AT_EACCESS) < 0)
        return errno == ENOENT ? 0 : -errno;
    struct change_search search = {folders.base, folders.tree, "", 0};
    return result < 0 || content_list(folders.tree, "", find_change, &search) ? CHANGED : 0;
}

int draft_is_empty(const char *dir, struct error *err)
{
    autoclose int fd = open(dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return errno == ENOENT ? 1 : error_system(err, errno, "cannot open %s", dir);
    int result = faccessat(fd, FORMAT_MANIFEST, F_OK, AT_EACCESS) == 0
                     ? check_layer(&fd, "", DT_DIR, 0)
                     : content_list(fd, "", check_layer, &fd);
    return result < 0 ? error_system(err, result, "cannot read the draft in %s", dir) : !result;
}
