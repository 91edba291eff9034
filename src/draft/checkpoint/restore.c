#include "draft/checkpoint/restore.h"

#include <endian.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/file.h>
#include <sys/xattr.h>

#include "base/file.h"
#include "base/text.h"
#include "draft/content.h"

static bool has_xattr(const struct saved *saved, const char *name)
{
    struct saved_xattr xattr;
    for (size_t at = 0; saved_next_xattr(saved, &at, &xattr);) {
        if (strcmp(xattr.name, name) == 0)
            return true;
    }
    return false;
}

static int remove_other_xattrs(const char *path, const struct saved *saved)
{
    if (listxattr(path, NULL, 0) <= 0)
        return 0;
    autofree char *names = malloc(XATTR_LIST_MAX);
    ssize_t length = names ? listxattr(path, names, XATTR_LIST_MAX) : -1;
    for (ssize_t at = 0; at < length; at += (ssize_t)strlen(names + at) + 1) {
        const char *name = names + at;
        if (saved_keeps_xattr(name) && strcmp(name, DEFERRED_XATTR) != 0 &&
            !has_xattr(saved, name) && removexattr(path, name) < 0)
            return -errno;
    }
    return length < 0 ? -errno : 0;
}

static int set_xattrs(const char *path, const struct saved *saved, const char *prefix)
{
    struct saved_xattr xattr;
    for (size_t at = 0; saved_next_xattr(saved, &at, &xattr);) {
        if (text_starts_with(xattr.name, prefix) &&
            setxattr(path, xattr.name, xattr.value, xattr.length, 0) < 0)
            return -errno;
    }
    return 0;
}

static int set_time(int fd, struct timespec mtime)
{
    const struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, mtime};
    return utimensat(fd, "", times, AT_EMPTY_PATH) < 0 ? -errno : 0;
}

int restore_attributes(int fd, const struct saved *saved)
{
    struct fd_path path = file_fd_path(fd);
    int result = content_set_owner(fd, (uid_t)saved->uid, (gid_t)saved->gid);
    if (result == 0 && !S_ISLNK(saved->mode)) {
        /* An access list sets the mode, which may then forbid the others. */
        result = remove_other_xattrs(path.text, saved) ?: set_xattrs(path.text, saved, "user.")
                     ?: set_xattrs(path.text, saved, "system.");
        if (result == 0 && chmod(path.text, saved->mode & 07777) < 0)
            return -errno;
    }
    return result ?: set_time(fd, (struct timespec){(time_t)saved->mtime_s, (long)saved->mtime_ns});
}

int restore_finish(struct restore *restore, int result)
{
    while (restore->unsynced_count > 0) {
        autoclose int fd = restore->unsynced[--restore->unsynced_count];
        result = result ?: content_write_out(fd);
    }
    return result;
}

static int make_regular(struct restore *restore, int dir, const char *name,
                        const struct saved *saved)
{
    autoclose int fd = openat(dir, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return -errno;
    int result =
        packs_read_file(restore->packs, saved->content, fd) ?: restore_attributes(fd, saved);
    if (result < 0 || restore->is_temporary || !saved->content.length)
        return result;
    /* The disk works on many files at once, and is waited for only after the last of them. */
    sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE);
    restore->unsynced[restore->unsynced_count++] = steal_fd(&fd);
    return restore->unsynced_count == RESTORE_UNSYNCED_MAX ? restore_finish(restore, 0) : 0;
}

static int make_special(struct restore *restore, int dir, const char *name,
                        const struct saved *saved)
{
    autobuffer struct buffer target = {0};
    int result = packs_read(restore->packs, PACK_CONTENT, saved->content, &target);
    if (result < 0)
        return result;
    if (!S_ISFIFO(saved->mode) && !S_ISSOCK(saved->mode) && !(S_ISLNK(saved->mode) && target.data))
        return -EIO;
    result = S_ISLNK(saved->mode) ? symlinkat(target.data, dir, name)
                                  : mknodat(dir, name, (saved->mode & S_IFMT) | 0600, 0);
    autoclose int fd = result < 0 ? -errno : file_open_beneath(dir, name, O_PATH, 0, 0);
    result = fd < 0 ? fd : restore_attributes(fd, saved);
    return result == 0 && saved->tag.serial
               ? tag_write_by_inode(restore->links, dir, name, saved->tag)
               : result;
}

static int make_file(struct restore *restore, int dir, const char *name, const struct saved *saved)
{
    bool is_linked = saved->flags & SAVED_LINKED;
    struct pack_name shared = pack_name(saved->ino);
    restore->made++;
    if (restore->progress)
        restore->progress(restore->made, saved->content.length);
    if (is_linked && linkat(restore->shared, shared.text, dir, name, 0) == 0)
        return 0;
    if (is_linked && errno != ENOENT)
        return -errno;
    int result = (S_ISREG(saved->mode) ? make_regular : make_special)(restore, dir, name, saved);
    if (result == 0 && is_linked && linkat(dir, name, restore->shared, shared.text, 0) < 0)
        return -errno;
    return result;
}

static int make_entries(struct restore *restore, int fd, const struct saved *dir)
{
    SAVED_DIR(listing);
    int result = saved_dir_read(restore->packs, dir, &listing);
    for (size_t i = 0; result == 0 && i < listing.count; i++)
        result = restore_make(restore, fd, listing.items[i].name, &listing.items[i]);
    return result;
}

/* All below such a directory can be deferred too, so filling one never goes deeper than a level. */
static bool may_defer(const struct restore *restore, const struct saved *dir)
{
    return restore->defer_from && dir->files + 1 >= restore->defer_from && dir->content.length &&
           !dir->flags;
}

static int defer(int fd, const struct saved *dir)
{
    const uint64_t value[] = {htole64(dir->content.pack), htole64(dir->content.offset),
                              htole64(dir->content.length), htole64(dir->files)};
    return setxattr(file_fd_path(fd).text, DEFERRED_XATTR, value, sizeof value, 0) < 0 ? -errno : 0;
}

int restore_make(struct restore *restore, int dir, const char *name, const struct saved *saved)
{
    if (!saved_is_dir(saved))
        return make_file(restore, dir, name, saved);
    autoclose int fd = content_make_dir(dir, name);
    if (fd < 0)
        return fd;
    bool defers = may_defer(restore, saved);
    restore->deferred += defers;
    /* The review reads a repository's files straight from the tree. */
    uint64_t defer_from = restore->defer_from;
    if (strcmp(saved->name, ".git") == 0)
        restore->defer_from = 0;
    int result = defers ? defer(fd, saved) : make_entries(restore, fd, saved);
    restore->defer_from = defer_from;
    return result ?: restore_attributes(fd, saved);
}

int restore_layer(struct restore *restore, int dir, const char *name, const struct saved *layer)
{
    SAVED_DIR(listing);
    autoclose int top = content_make_dir(dir, name);
    int result = top < 0 ? top : saved_dir_read(restore->packs, layer, &listing);
    const struct saved *links = saved_dir_find(&listing, FORMAT_LINKS);
    autoclose int links_fd = result == 0 && links ? content_make_dir(top, FORMAT_LINKS) : -EIO;
    uint64_t defer_from = restore->defer_from;
    /* Release 0.1.0 can open a layer without a pin, and would find such directories empty. */
    bool may_defer_any = saved_dir_find(&listing, FORMAT_PIN);
    restore->links = links_fd;
    for (size_t i = 0; result == 0 && i < listing.count; i++) {
        const struct saved *item = &listing.items[i];
        restore->defer_from =
            may_defer_any && strcmp(item->name, FORMAT_TREE) == 0 ? defer_from : 0;
        result = item != links  ? restore_make(restore, top, item->name, item)
                 : links_fd < 0 ? links_fd
                                : make_entries(restore, links_fd, item);
    }
    restore->defer_from = defer_from;
    restore->links = -1;
    return result;
}

int deferred_read(int fd, struct saved *dir)
{
    uint64_t value[4];
    ssize_t length = getxattr(file_fd_path(fd).text, DEFERRED_XATTR, value, sizeof value);
    /* A directory is filled before its permissions can change. */
    if (length < 0)
        return errno == ENODATA || errno == EACCES ? 0 : -errno;
    if (length != sizeof value)
        return -EIO;
    dir->content = (struct extent){le64toh(value[0]), le64toh(value[1]), le64toh(value[2])};
    dir->files = le64toh(value[3]);
    return 1;
}

int deferred_fill(int top, int fd)
{
    struct saved dir = {.mode = S_IFDIR};
    int result = deferred_read(fd, &dir);
    if (result <= 0)
        return result;
    autoclose int lock = open(file_fd_path(fd).text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct stat st;
    if (lock < 0 || TEMP_FAILURE_RETRY(flock(lock, LOCK_EX)) < 0 || fstat(lock, &st) < 0)
        return -errno;
    if ((result = deferred_read(fd, &dir)) <= 0)
        return result;
    PACKS(packs);
    struct restore restore = {&packs, .links = -1, .shared = -1, .defer_from = 1};
    /* What is in it comes from an attempt that failed or was killed. */
    result = packs_open(&packs, top, FORMAT_PACKS) ?: content_clear(fd)
                 ?: restore_finish(&restore, make_entries(&restore, fd, &dir));
    int timed = set_time(fd, st.st_mtim);
    if (result < 0 || timed < 0)
        return result == -ENOENT ? -EIO : result ?: timed;
    return fremovexattr(lock, DEFERRED_XATTR) < 0 ? -errno : 0;
}
