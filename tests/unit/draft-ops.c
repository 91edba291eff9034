#include "unit/draft-ops.h"

#include <check.h>
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/xattr.h>

#include "base/file.h"
#include "draft/content.h"

enum {
    STRANGER = 4242,
    OLD_TIME = 1000000000
};

static const mode_t file_modes[] = {0644, 0644, 0755, 0444, 0666, 0600, 0200, 0};
static const mode_t dir_modes[] = {0755, 0755, 0755, 0777, 01777, 0555, 0700, 0500};

static void random_path(char *out, unsigned *seed)
{
    int depth = 1 + rand_r(seed) % 3;
    for (int i = 0; i < depth; i++)
        out += sprintf(out, "%s%c", i ? "/" : "", 'a' + rand_r(seed) % 4);
}

static void populate_one(int root, const char *path, unsigned *seed, uid_t owner)
{
    char other[32];
    random_path(other, seed);
    int kind = rand_r(seed) % 12;
    bool foreign = rand_r(seed) % 6 == 0;
    mode_t mode = kind < 5 ? dir_modes[rand_r(seed) % 8] : file_modes[rand_r(seed) % 8];
    /* What the user cannot read on the host, a draft cannot copy. */
    mode |= !foreign ? 0 : kind < 5 ? 05 : 04;
    if (kind >= 10) {
        if (kind == 11 && symlinkat("nowhere", root, path) < 0)
            return;
        for (int i = 0; kind == 10 && i < 8 && linkat(root, other, root, path, 0) < 0; i++)
            random_path(other, seed);
        if (kind == 10)
            return;
    } else if (kind < 5 ? mkdirat(root, path, mode)
                        : mknodat(root, path, (kind == 9 ? S_IFIFO : S_IFREG) | mode, 0)) {
        return;
    } else if (kind >= 5 && kind < 9) {
        autoclose int fd = openat(root, path, O_WRONLY);
        ck_assert_int_eq(file_write_all(fd, path, strlen(path)), 0);
        if (mode & S_IRUSR)
            ck_assert_int_eq(fsetxattr(fd, "user.note", path, strlen(path), 0), 0);
    }
    uid_t uid = foreign ? STRANGER : owner;
    ck_assert_int_eq(fchownat(root, path, uid, uid, AT_SYMLINK_NOFOLLOW), 0);
    struct timespec times[] = {{OLD_TIME, 0}, {OLD_TIME - rand_r(seed) % 1000, 0}};
    ck_assert_int_eq(utimensat(root, path, times, AT_SYMLINK_NOFOLLOW), 0);
}

void ops_populate(const char *dir, unsigned seed, uid_t owner)
{
    autoclose int root = open(dir, O_PATH);
    ck_assert_int_eq(chown(dir, owner, owner), 0);
    for (int i = 0; i < 120; i++) {
        char path[32];
        random_path(path, &seed);
        populate_one(root, path, &seed, owner);
    }
}

static int open_path(struct source *source, const char *path, int flags, struct stat *st)
{
    struct source_file file;
    int fd = source->ops->open(source, path, flags, 0, false, &file);
    if (fd >= 0)
        *st = file.st;
    return fd;
}

ino_t ops_inode(struct source *source, const char *path)
{
    struct stat st;
    autoclose int fd = open_path(source, path, O_PATH, &st);
    return fd < 0 ? 0 : st.st_ino;
}

/* As the daemon does, it leaves attributes to a file's owner. */
static int open_owned(struct source *source, const char *path, uid_t user, struct stat *st)
{
    struct source_file file;
    autoclose int fd = source->ops->open(source, path, O_PATH, 0, true, &file);
    if (fd < 0)
        return fd;
    *st = file.st;
    return S_ISLNK(st->st_mode) || st->st_uid != user ? -EPERM : steal_fd(&fd);
}

static uid_t acting_user(void)
{
    struct stat st;
    int ends[2];
    ck_assert(pipe(ends) == 0 && fstat(ends[0], &st) == 0);
    close(ends[0]);
    close(ends[1]);
    return st.st_uid;
}

static int do_create(struct source *source, const struct operation *op)
{
    struct source_file file;
    autoclose int fd = source->ops->open(source, op->path, O_WRONLY | O_CREAT | O_EXCL,
                                         file_modes[op->number % 8], true, &file);
    return fd < 0 ? fd : 0;
}

static int do_write(struct source *source, const struct operation *op)
{
    struct stat st;
    autoclose int found = open_path(source, op->path, O_PATH, &st);
    if (found >= 0 && S_ISFIFO(st.st_mode))
        return 0;
    bool empty = op->number % 4 == 0;
    struct source_file file;
    autoclose int fd =
        source->ops->open(source, op->path, O_WRONLY | (empty ? O_TRUNC : 0), 0, true, &file);
    if (fd < 0)
        return fd;
    return (empty ? ftruncate(fd, 0) : pwrite(fd, op->other, 1, op->number % 9)) < 0 ? -errno : 0;
}

static int do_chmod(struct source *source, const struct operation *op)
{
    struct stat st;
    autoclose int fd = open_owned(source, op->path, acting_user(), &st);
    if (fd < 0)
        return fd;
    mode_t mode = (S_ISDIR(st.st_mode) ? dir_modes : file_modes)[op->number % 8];
    if (S_ISDIR(st.st_mode) && op->number % 31 == 0)
        mode = op->number % 2 ? 0300 : 0;
    return chmod(file_fd_path(fd).text, mode) < 0 ? -errno : 0;
}

static int do_make(struct source *source, const struct operation *op)
{
    mode_t modes[] = {S_IFLNK, S_IFIFO | 0644, S_IFDIR | 0755, S_IFDIR | 0755, S_IFDIR | 0555};
    return source->ops->make(source, op->path, modes[op->number % 5], "nowhere");
}

static int do_link(struct source *source, const struct operation *op)
{
    struct stat st;
    autoclose int fd = open_owned(source, op->path, acting_user(), &st);
    return fd < 0 || S_ISDIR(st.st_mode) ? -EPERM : source->ops->link(source, fd, op->other);
}

static int do_remove(struct source *source, const struct operation *op)
{
    return source->ops->remove(source, op->path, op->number % 3 == 0);
}

static int do_rename(struct source *source, const struct operation *op)
{
    unsigned flags[] = {0, 0, 0, RENAME_NOREPLACE, RENAME_EXCHANGE};
    return source->ops->rename(source, op->path, op->other, flags[op->number % 5]);
}

static const struct {
    const char *name;
    int (*perform)(struct source *, const struct operation *);
    bool makes;
} kinds[] = {
    {"create", do_create, true}, {"make", do_make, true}, {"write", do_write},
    {"chmod", do_chmod},         {"link", do_link},       {"remove", do_remove},
    {"remove", do_remove},       {"rename", do_rename},   {"rename", do_rename},
};

struct operation ops_pick(struct source *source, unsigned *seed)
{
    struct operation op = {rand_r(seed) % ARRAY_SIZE(kinds), rand_r(seed)};
    int tries = kinds[op.kind].makes ? 1 : 6;
    do
        random_path(op.path, seed);
    while (--tries && !ops_inode(source, op.path));
    random_path(op.other, seed);
    return op;
}

int ops_perform(struct source *source, const struct operation *op)
{
    int result = kinds[op->kind].perform(source, op);
    /* For a symlink on the way, either is right. */
    return result == -ELOOP ? -ENOTDIR : result;
}

const char *ops_name(const struct operation *op)
{
    return kinds[op->kind].name;
}

struct snapshot {
    struct source *source;
    struct buffer text;
    ino_t inodes[1024];
    size_t inode_count;
};

struct entry {
    unsigned char type;
    ino_t ino;
};

static int note_entry(void *context, const char *name, unsigned char type, ino_t ino)
{
    struct entry *entry = (struct entry *)context + (name[0] - 'a');
    ck_assert_msg(name[0] >= 'a' && name[0] <= 'd' && !name[1] && !entry->ino, "listed %s", name);
    *entry = (struct entry){type, ino};
    return 0;
}

static void snapshot_file(struct snapshot *shot, const char *path, const struct stat *st)
{
    size_t index = 0;
    while (index < shot->inode_count && shot->inodes[index] != st->st_ino)
        index++;
    ck_assert_uint_lt(index, ARRAY_SIZE(shot->inodes));
    if (index == shot->inode_count)
        shot->inodes[shot->inode_count++] = st->st_ino;
    /* An ordinary user's draft cannot count subdirectories that it cannot list, and then says 1. */
    bool is_uncounted = S_ISDIR(st->st_mode) && !(st->st_mode & S_IRUSR) && geteuid() != 0;
    buffer_printf(&shot->text, "\n%s #%zu %o %u:%u links=%lu", path, index, st->st_mode, st->st_uid,
                  st->st_gid, is_uncounted ? 1 : (unsigned long)st->st_nlink);
    if (!S_ISREG(st->st_mode))
        return;
    struct stat opened;
    autoclose int fd = open_path(shot->source, path, O_RDONLY, &opened);
    char data[64] = {0}, note[64] = {0};
    ssize_t length = fd < 0 ? fd : read(fd, data, sizeof data - 1);
    if (fd >= 0 && (opened.st_ino != st->st_ino || opened.st_nlink != st->st_nlink))
        ck_abort_msg("%s looks different once it is open", path);
    for (ssize_t i = 0; i < length; i++)
        data[i] = data[i] ?: '_';
    if (fd >= 0)
        fgetxattr(fd, "user.note", note, sizeof note - 1);
    buffer_printf(&shot->text, " %zd '%s' %ld", length, data,
                  st->st_mtime <= OLD_TIME && st->st_size ? (long)st->st_mtime : 0);
    buffer_printf(&shot->text, " '%s'", note);
}

static void snapshot_dir(struct snapshot *shot, const char *path)
{
    const struct source_ops *ops = shot->source->ops;
    struct source_dir *dir;
    struct entry entries[4] = {0};
    int result = ops->dir_open(shot->source, path, &dir);
    ck_assert_msg(result == 0, "cannot open %s: %s", path, strerror(-result));
    buffer_printf(&shot->text, " list=%d", ops->dir_list(dir, note_entry, entries));
    for (char name[] = "a"; name[0] <= 'd'; name[0]++) {
        const struct entry *entry = &entries[name[0] - 'a'];
        struct source_file file;
        autofree char *child = content_join(path, name);
        result = ops->dir_stat(dir, name, &file);
        if (result != -ENOENT || entry->ino)
            buffer_printf(&shot->text, "\n%s stat=%d listed=%d", child, result, entry->type);
        if (result < 0)
            continue;
        if (entry->ino && entry->ino != file.st.st_ino)
            ck_abort_msg("%s is listed with another inode number", child);
        snapshot_file(shot, child, &file.st);
        if (S_ISDIR(file.st.st_mode))
            snapshot_dir(shot, child);
    }
    ops->dir_close(dir);
}

char *ops_snapshot(struct source *source)
{
    struct snapshot shot = {source};
    snapshot_dir(&shot, "");
    return buffer_steal(&shot.text);
}
