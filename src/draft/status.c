#include "draft/status.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>

#include "base/file.h"
#include "draft/content.h"
#include "draft/format.h"
#include "draft/snapshot/pin_file.h"

enum {
    CHANGED = 1,
    DEPTH_MAX = 64 /* any deeper counts as a change */
};

/* A branch may be called "index" too. */
bool draft_is_git_index(const char *dir, const char *name)
{
    return strcmp(name, "index") == 0 && !strstr(dir, "/refs") &&
           fnmatch("?(*/).git?(/@(modules|worktrees)/*)", dir, FNM_EXTMATCH) == 0;
}

/*
 * A directory that was copied only to hold something, since removed, is no change. Nor is git's
 * index alone, which `git status` rewrites.
 */
static bool has_change(int base, int parent, const char *parent_path, unsigned depth)
{
    autodir struct dir list = dir_open(parent, "");
    EACH_DIR_ENTRY (entry, &list) {
        if (draft_is_git_index(parent_path, entry->d_name))
            continue;
        autoclose int dir = file_open_beneath(parent, entry->d_name, O_PATH | O_DIRECTORY, 0, 0);
        autofree char *path = content_join(parent_path, entry->d_name);
        struct tag tag;
        struct stat st;
        struct origin origin;
        if (dir < 0 || !path || depth == DEPTH_MAX || fstat(dir, &st) < 0 ||
            tag_read(dir, "", &tag) < 0 || tag.key != origin_key(path) ||
            origin_read(base, tag.key, &origin, NULL) < 0)
            return true;
        free(origin.path);
        bool has_new_mode = st.st_uid == origin.uid && st.st_mode != origin.mode;
        if (has_new_mode || has_change(base, dir, path, depth + 1))
            return true;
    }
    return list.error != 0;
}

static int check_layer(int dir, const char *name)
{
    int top = file_open_beneath(dir, name, O_PATH | O_DIRECTORY, 0, 0);
    if (top < 0)
        return top == -ENOTDIR ? 0 : top;
    AUTO(folders_close) struct folders folders;
    int result = folders_open(top, &folders, false);
    AUTO(manifest_free) struct manifest manifest = {0};
    int readable = manifest_read(top, name, &manifest, NULL);
    if (readable < 0)
        return readable == -ENOENT ? 0 : CHANGED;
    if (faccessat(top, FORMAT_CHANGED, F_OK, AT_EACCESS) < 0)
        return errno == ENOENT ? 0 : -errno;
    return result < 0 || has_change(folders.base, folders.tree, "", 0) ? CHANGED : 0;
}

static int check_layers(int dir)
{
    autodir struct dir list = dir_open(dir, "");
    EACH_DIR_ENTRY (entry, &list) {
        int result = check_layer(dir, entry->d_name);
        if (result != 0)
            return result;
    }
    return list.error;
}

int draft_is_empty(const char *dir, struct error *err)
{
    autoclose int fd = open(dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return errno == ENOENT ? 1 : error_system(err, errno, "cannot open %s", dir);
    bool is_layer = faccessat(fd, FORMAT_MANIFEST, F_OK, AT_EACCESS) == 0;
    int result = is_layer ? check_layer(fd, "") : check_layers(fd);
    return result < 0 ? error_system(err, result, "cannot read the draft in %s", dir) : !result;
}

bool draft_follows_host(const char *dir)
{
    autodir struct dir list = dir_open(AT_FDCWD, dir);
    EACH_DIR_ENTRY (entry, &list) {
        autoclose int top = file_open_beneath(list.fd, entry->d_name, O_PATH | O_DIRECTORY, 0, 0);
        PIN(pin);
        if ((pin_read(top, FORMAT_PIN, &pin) == 0 && !pin.is_fixed) ||
            faccessat(top, FORMAT_PIN_NEXT, F_OK, AT_EACCESS) == 0)
            return true;
    }
    return false;
}

bool draft_is_pinned(const char *dir)
{
    autodir struct dir list = dir_open(AT_FDCWD, dir);
    EACH_DIR_ENTRY (entry, &list) {
        autofree char *pin = content_join(entry->d_name, FORMAT_PIN);
        if (pin && faccessat(list.fd, pin, F_OK, AT_EACCESS) == 0)
            return true;
    }
    return false;
}
