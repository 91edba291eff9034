#include "base/tree.h"

#include <fcntl.h>
#include <fts.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/stat.h>

#include "base/dir.h"
#include "base/file.h"
#include "base/path.h"

/* A directory on the way down. Only the deepest is open; the way back is "..", checked. */
struct level {
    struct level *parent;
    dev_t dev;
    ino_t ino;
    struct buffer subdirs; /* names, each ended by NUL */
    size_t next;           /* the offset of the one being removed */
};

struct removal {
    struct level *level;
    int fd;
    int error;
};

static void note(struct removal *removal, int error)
{
    if (!removal->error && error != -ENOENT)
        removal->error = error;
}

static int open_for_removal(int dir, const char *name, struct stat *st)
{
    autoclose int place = file_open_beneath(dir, name, O_PATH | O_DIRECTORY, 0, RESOLVE_NO_XDEV);
    if (place < 0)
        return place;
    if (fstat(place, st) < 0)
        return -errno;
    /* If this fails, so does what needed it. */
    if ((st->st_mode & S_IRWXU) != S_IRWXU)
        chmod(file_fd_path(place).text, S_IRWXU);
    int fd = openat(place, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

static void remove_files(struct removal *removal)
{
    struct buffer *subdirs = &removal->level->subdirs;
    autodir struct dir dir = dir_adopt(removal->fd);
    EACH_DIR_ENTRY (entry, &dir) {
        if (unlinkat(dir.fd, entry->d_name, 0) == 0)
            continue;
        if (errno == EISDIR)
            buffer_append(subdirs, entry->d_name, strlen(entry->d_name) + 1);
        else
            note(removal, -errno);
    }
    removal->fd = steal_fd(&dir.fd);
    note(removal, subdirs->failed ? -ENOMEM : dir.error);
}

static bool descend(struct removal *removal, const char *name)
{
    struct stat st = {0};
    autoclose int fd = open_for_removal(removal->fd, name, &st);
    struct level *level = fd < 0 ? NULL : calloc(1, sizeof *level);
    if (!level) {
        note(removal, fd < 0 ? fd : -ENOMEM);
        return false;
    }
    *level = (struct level){.parent = removal->level, .dev = st.st_dev, .ino = st.st_ino};
    removal->level = level;
    close_fd(&removal->fd);
    removal->fd = steal_fd(&fd);
    remove_files(removal);
    return true;
}

static void pop(struct removal *removal)
{
    struct level *level = removal->level;
    removal->level = level->parent;
    buffer_free(&level->subdirs);
    free(level);
}

/* Fails if the directory was moved meanwhile, since ".." may then lie outside the tree. */
static bool ascend(struct removal *removal)
{
    pop(removal);
    if (!removal->level)
        return false;
    int fd = openat(removal->fd, "..", O_PATH | O_DIRECTORY | O_CLOEXEC);
    close_fd(&removal->fd);
    removal->fd = fd;
    struct stat st;
    if (fd >= 0 && fstat(fd, &st) == 0 && st.st_dev == removal->level->dev &&
        st.st_ino == removal->level->ino)
        return true;
    note(removal, -ESTALE);
    return false;
}

static void empty(struct removal *removal)
{
    for (;;) {
        struct level *level = removal->level;
        if (level->next < level->subdirs.length) {
            if (descend(removal, level->subdirs.data + level->next))
                continue;
        } else if (!ascend(removal)) {
            break;
        }
        level = removal->level;
        const char *name = level->subdirs.data + level->next;
        if (unlinkat(removal->fd, name, AT_REMOVEDIR) < 0)
            note(removal, -errno);
        level->next += strlen(name) + 1;
    }
    while (removal->level)
        pop(removal);
}

int tree_remove(int dir, const char *path)
{
    if (unlinkat(dir, path, 0) == 0 || errno == ENOENT)
        return 0;
    if (errno != EISDIR)
        return -errno;
    autofree char *whole = strdup(path);
    for (size_t end = whole ? strlen(whole) : 0; end > 1 && whole[end - 1] == '/'; end--)
        whole[end - 1] = '\0';
    autofree char *parent = whole ? path_parent(whole) : NULL;
    if (!parent)
        return -ENOMEM;
    if (!*path_name(whole) || path_is_dot(path_name(whole)))
        return -EINVAL;
    struct removal removal = {.fd = openat(dir, parent, O_PATH | O_DIRECTORY | O_CLOEXEC)};
    if (removal.fd < 0)
        return -errno;
    if (descend(&removal, path_name(whole)))
        empty(&removal);
    close_fd(&removal.fd);
    if (unlinkat(dir, whole, AT_REMOVEDIR) < 0)
        note(&removal, -errno);
    return removal.error;
}

uint64_t tree_count_bytes(const char *path, bool *is_whole)
{
    FTS *walk =
        fts_open((char *[]){(char *)path, NULL}, FTS_PHYSICAL | FTS_NOCHDIR | FTS_XDEV, NULL);
    uint64_t bytes = 0;
    bool has_failed = !walk;
    for (const FTSENT *entry; walk && (entry = fts_read(walk));) {
        int info = entry->fts_info;
        if (info == FTS_DNR || info == FTS_NS || info == FTS_ERR)
            has_failed = true;
        else if (info != FTS_DP)
            bytes += (uint64_t)entry->fts_statp->st_blocks * 512;
    }
    if (walk)
        fts_close(walk);
    if (is_whole)
        *is_whole = !has_failed;
    return bytes;
}
