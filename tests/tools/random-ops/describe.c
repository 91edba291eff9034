/* Turns what a directory shows into text that is equal wherever the directory is faithful. */
#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/xattr.h>

#include "base/hash.h"
#include "random-ops.h"

enum {
    MAX_NAMES = 64,
    MAX_LINKED = 1024,
};

struct entry {
    char name[256];
    unsigned char type;
    ino_t ino;
};

/* The inodes met so far: a hard link shows as the position of the first name of its file. */
struct inodes {
    ino_t numbers[MAX_LINKED];
    size_t count;
};

struct long_path path_through(int dir, const char *path)
{
    struct long_path result;
    snprintf(result.text, sizeof result.text, "/proc/self/fd/%d/%.480s", dir, path);
    return result;
}

void describe_stat(const struct stat *status, struct buffer *seen)
{
    buffer_printf(seen, " mode=%o owner=%u:%u", status->st_mode, status->st_uid, status->st_gid);
    if (!S_ISDIR(status->st_mode))
        buffer_printf(seen, " links=%ju size=%jd", (uintmax_t)status->st_nlink,
                      (intmax_t)status->st_size);
    if (status->st_mtime < RECENT)
        buffer_printf(seen, " mtime=%jd.%09ld", (intmax_t)status->st_mtime,
                      status->st_mtim.tv_nsec);
}

void describe_bytes(const void *data, size_t length, struct buffer *seen)
{
    buffer_printf(seen, " bytes=%zu:%016" PRIx64, length, hash_stable(length ? data : "", length));
}

static int by_name(const void *a, const void *b)
{
    return strcmp(((const struct entry *)a)->name, ((const struct entry *)b)->name);
}

/* Reads a few entries at a time, so that the listing has to be resumed. Returns their count. */
static long read_entries(int dir, struct entry entries[MAX_NAMES])
{
    if (lseek(dir, 0, SEEK_SET) < 0)
        return -1;
    long count = 0;
    _Alignas(struct dirent64) char records[sizeof(struct dirent64)];
    for (ssize_t length; (length = getdents64(dir, records, 80)) != 0;) {
        if (length < 0)
            return -1;
        for (ssize_t at = 0; at < length && count < MAX_NAMES; count++) {
            const struct dirent64 *record = (const void *)(records + at);
            entries[count] = (struct entry){.type = record->d_type, .ino = record->d_ino};
            snprintf(entries[count].name, sizeof entries[count].name, "%s", record->d_name);
            at += record->d_reclen;
        }
    }
    qsort(entries, (size_t)count, sizeof *entries, by_name);
    return count;
}

long describe_listing(int dir, struct buffer *seen)
{
    struct entry entries[MAX_NAMES];
    long count = read_entries(dir, entries);
    for (long i = 0; i < count; i++)
        buffer_printf(seen, " %s:%u", entries[i].name, entries[i].type);
    return count;
}

long describe_xattrs(const char *path, struct buffer *seen)
{
    char list[1024];
    ssize_t length = llistxattr(path, list, sizeof list);
    struct entry entries[MAX_NAMES];
    size_t count = 0;
    for (ssize_t at = 0; at < length && count < MAX_NAMES; at += strlen(list + at) + 1)
        if (strncmp(list + at, "security.", 9) != 0)
            snprintf(entries[count++].name, sizeof entries->name, "%.255s", list + at);
    qsort(entries, count, sizeof *entries, by_name);
    for (size_t i = 0; i < count; i++) {
        char value[256];
        ssize_t size = lgetxattr(path, entries[i].name, value, sizeof value);
        buffer_printf(seen, " %s", entries[i].name);
        if (size < 0)
            buffer_printf(seen, "=%s", strerrorname_np(errno));
        else
            describe_bytes(value, (size_t)size, seen);
    }
    return length < 0 ? -1 : (long)count;
}

static void describe_content(int dir, const char *name, mode_t mode, struct buffer *seen)
{
    if (S_ISLNK(mode)) {
        char target[256];
        ssize_t length = readlinkat(dir, name, target, sizeof target);
        buffer_printf(seen, " -> %.*s", length < 0 ? 0 : (int)length, target);
    }
    if (!S_ISREG(mode))
        return;
    autoclose int fd = openat(dir, name, O_RDONLY);
    static char content[8 * MAX_LENGTH];
    ssize_t length = fd < 0 ? -1 : read(fd, content, sizeof content);
    if (length < 0)
        buffer_printf(seen, " read=%s", strerrorname_np(errno));
    else
        describe_bytes(content, (size_t)length, seen);
}

static size_t position_of(struct inodes *inodes, ino_t ino)
{
    for (size_t i = 0; i < inodes->count; i++)
        if (inodes->numbers[i] == ino)
            return i;
    if (inodes->count == MAX_LINKED)
        return MAX_LINKED;
    inodes->numbers[inodes->count] = ino;
    return inodes->count++;
}

static void describe_directory(int parent, const char *name, const char *path,
                               struct inodes *inodes, struct buffer *seen)
{
    autoclose int dir = openat(parent, name, O_RDONLY | O_DIRECTORY);
    struct entry entries[MAX_NAMES];
    long count = dir < 0 ? -1 : read_entries(dir, entries);
    if (count < 0)
        buffer_printf(seen, "%s list=%s\n", path, strerrorname_np(errno));
    for (const struct entry *entry = entries; entry < entries + (count < 0 ? 0 : count); entry++) {
        char below[4096];
        snprintf(below, sizeof below, "%.3800s/%.255s", path, entry->name);
        buffer_printf(seen, "%s type=%u", below, entry->type);
        struct stat status = {0};
        if (entry->name[0] == '.') {
            buffer_puts(seen, "\n");
        } else if (fstatat(dir, entry->name, &status, AT_SYMLINK_NOFOLLOW) != 0) {
            buffer_printf(seen, " stat=%s\n", strerrorname_np(errno));
        } else {
            describe_stat(&status, seen);
            describe_content(dir, entry->name, status.st_mode, seen);
            describe_xattrs(path_through(dir, entry->name).text, seen);
            buffer_printf(seen, " inode=#%zu%s\n", position_of(inodes, status.st_ino),
                          status.st_ino == entry->ino ? "" : ", but listed with another");
        }
        if (S_ISDIR(status.st_mode))
            describe_directory(dir, entry->name, below, inodes, seen);
    }
}

void describe_tree(int root, struct buffer *seen)
{
    struct inodes inodes = {0};
    describe_directory(root, ".", ".", &inodes, seen);
}
