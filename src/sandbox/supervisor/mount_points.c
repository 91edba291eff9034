#include "sandbox/supervisor/mount_points.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/dir.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/path.h"

/*
 * A record is named DEPTH-HASH after its path, so that the reverse order of names puts a directory
 * after its content. It holds three strings, each ended by NUL: the path, the name to which the
 * session's own entry was moved (or ""), and the mount point's identity. The first two are written
 * before the home changes, so a run that is killed at any step leaves nothing unrecorded.
 *
 * The number in the directory's name is the version of this format.
 */
static const char RECORDS[] = "../mount-points.1";
static const char TAKEN[] = ".taken"; /* among the records: a file that is about to be removed */

struct held_record {
    int fd;
    char name[32];
};

struct mount_points {
    int dir;
    int records; /* -1 if none are kept; locked while the home or a record changes */
    uid_t uid;
    gid_t gid;
    struct held_record *held; /* the records that this run has locked */
    size_t held_count;
};

/* What is to be at a path. */
struct wanted {
    mode_t type;
    const char *target; /* of a symlink */
};

struct file_identity {
    char text[96];
};

/*
 * The time of birth tells a file from a later one with its inode number. A file's time of change
 * shows that the session has written to it or touched it; a directory's says nothing, since other
 * mount points come and go in it. Empty for what cannot be a mount point of ours.
 */
static struct file_identity identify(int dir, const char *name)
{
    struct file_identity identity = {""};
    struct statx st = {0};
    if (statx(dir, name, AT_SYMLINK_NOFOLLOW, STATX_BASIC_STATS | STATX_BTIME, &st) < 0)
        return identity;
    bool is_dir = S_ISDIR(st.stx_mode);
    if (is_dir)
        st.stx_mtime = (struct statx_timestamp){0};
    if (is_dir || S_ISLNK(st.stx_mode) || (S_ISREG(st.stx_mode) && st.stx_size == 0))
        snprintf(identity.text, sizeof identity.text, "%c %llu %lld.%u %lld.%u", is_dir ? 'd' : 'f',
                 st.stx_ino, st.stx_btime.tv_sec, st.stx_btime.tv_nsec, st.stx_mtime.tv_sec,
                 st.stx_mtime.tv_nsec);
    return identity;
}

/* Another run of the session may be writing to this file, or renaming its own over it. */
static int remove_file(const struct mount_points *points, int parent, const char *name,
                       const struct file_identity *identity)
{
    autoclose int fd = openat(parent, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd >= 0 && fcntl(fd, F_SETLEASE, F_RDLCK) < 0 && errno == EAGAIN)
        return -EBUSY;
    if (renameat(parent, name, points->records, TAKEN) < 0)
        return -errno;
    if (strcmp(identify(points->records, TAKEN).text, identity->text) != 0)
        file_rename_new(points->records, TAKEN, parent, name, RENAME_BY_LINK);
    unlinkat(points->records, TAKEN, 0);
    return 0;
}

/* Undoes what a record describes. After a failure the record is still needed. */
static int undo(const struct mount_points *points, const char *path, const char *aside,
                const char *recorded)
{
    autofree char *above = strchr(path, '/') ? path_parent(path) : strdup("");
    autoclose int parent =
        above ? file_open_beneath(points->dir, above, O_PATH | O_DIRECTORY, 0, 0) : -ENOMEM;
    if (parent < 0)
        return parent == -ENOENT || parent == -ENOTDIR || parent == -ELOOP ? 0 : parent;
    const char *name = path_name(path);
    /* Without an identity its run was killed, perhaps even before it moved the session's entry. */
    if (!*recorded && *aside && faccessat(parent, aside, F_OK, AT_SYMLINK_NOFOLLOW) < 0)
        return 0;
    struct file_identity found = identify(parent, name);
    bool is_ours = *found.text && (!*recorded || strcmp(found.text, recorded) == 0);
    int result = 0;
    if (is_ours && *found.text == 'f')
        result = remove_file(points, parent, name, &found);
    else if (is_ours && unlinkat(parent, name, AT_REMOVEDIR) < 0 && errno != ENOTEMPTY)
        result = -errno;
    if (result == 0 && *aside)
        file_rename_new(parent, aside, parent, name, RENAME_BY_LINK);
    return result;
}

/* Removes a record and its mount point, unless a run uses it. */
static int release(const struct mount_points *points, const char *record)
{
    autoclose int fd = openat(points->records, record, O_RDWR | O_CLOEXEC);
    if (fd < 0)
        return errno == ENOENT ? 0 : -errno;
    if (flock(fd, LOCK_EX | LOCK_NB) < 0)
        return -EBUSY;
    /* The spare bytes make empty strings of the fields that were never written. */
    char text[2 * PATH_MAX] = "";
    if (read(fd, text, sizeof text - 3) < 0)
        return -errno;
    const char *aside = text + strlen(text) + 1, *identity = aside + strlen(aside) + 1;
    int result = *text ? undo(points, text, aside, identity) : 0;
    if (result == 0)
        unlinkat(points->records, record, 0);
    return result;
}

/* Takes a shared lock on a record. The descriptor that it returns stays with `points`. */
static int hold(struct mount_points *points, const char *record, int flags)
{
    struct held_record *held = reallocarray(points->held, points->held_count + 1, sizeof *held);
    if (!held)
        return -ENOMEM;
    points->held = held;
    autoclose int fd = openat(points->records, record, O_RDWR | O_CLOEXEC | flags, 0600);
    if (fd < 0 || flock(fd, LOCK_SH) < 0)
        return -errno;
    held += points->held_count++;
    snprintf(held->name, sizeof held->name, "%s", record);
    return held->fd = steal_fd(&fd);
}

static bool is_held(const struct mount_points *points, const char *record)
{
    for (size_t i = 0; i < points->held_count; i++)
        if (strcmp(points->held[i].name, record) == 0)
            return true;
    return false;
}

static int append(int record, const char *text)
{
    return record < 0 ? 0 : file_write_all(record, text, strlen(text) + 1);
}

static int make_entry(int parent, const char *name, struct wanted wanted)
{
    if (wanted.type == S_IFLNK)
        return symlinkat(wanted.target, parent, name);
    return wanted.type == S_IFDIR ? mkdirat(parent, name, 0755)
                                  : mknodat(parent, name, S_IFREG | 0600, 0);
}

static bool fits(int parent, const char *name, const struct stat *st, struct wanted wanted)
{
    char target[PATH_MAX] = "";
    return (st->st_mode & S_IFMT) == wanted.type &&
           (wanted.type != S_IFLNK || (readlinkat(parent, name, target, sizeof target - 1) > 0 &&
                                       strcmp(target, wanted.target) == 0));
}

/* `record` is NULL if none are kept. `obstacle` is what the session has there, or NULL. */
static int create(struct mount_points *points, int parent, const char *path, struct wanted wanted,
                  const char *record, const struct stat *obstacle)
{
    const char *name = path_name(path);
    char aside[NAME_MAX + 1] = "";
    if (obstacle)
        snprintf(aside, sizeof aside, "%.200s.moved-%ju", name, (uintmax_t)obstacle->st_ino);
    int fd = record ? hold(points, record, O_CREAT | O_TRUNC) : -1;
    int result = record && fd < 0 ? fd : append(fd, path) ?: append(fd, aside);
    if (result < 0)
        return result;
    if (obstacle && renameat(parent, name, parent, aside) < 0 && errno != ENOENT)
        return -errno;
    if (make_entry(parent, name, wanted) < 0)
        return errno == EEXIST ? append(fd, "the session's") : -errno;
    if (points->uid != (uid_t)-1 &&
        fchownat(parent, name, points->uid, points->gid, AT_SYMLINK_NOFOLLOW) < 0)
        return -errno;
    return append(fd, identify(parent, name).text);
}

/* Provides the last component of `path`, which lies in `parent`. */
static int provide(struct mount_points *points, int parent, const char *path, unsigned depth,
                   struct wanted wanted)
{
    const char *name = path_name(path);
    char text[32];
    snprintf(text, sizeof text, "%04u-%016" PRIx64, depth, hash_stable(path, strlen(path)));
    const char *record = points->records < 0 ? NULL : text;
    struct stat st;
    bool exists = fstatat(parent, name, &st, AT_SYMLINK_NOFOLLOW) == 0;
    if (record && (!exists || !fits(parent, name, &st, wanted))) {
        /* An earlier mount point of the other type must not be taken for the session's own. */
        int result = release(points, record);
        if (result < 0 && exists)
            return result;
        exists = fstatat(parent, name, &st, AT_SYMLINK_NOFOLLOW) == 0;
    }
    if (!exists || !fits(parent, name, &st, wanted))
        return create(points, parent, path, wanted, record, exists ? &st : NULL);
    if (wanted.type == S_IFDIR && ~st.st_mode & S_IRWXU &&
        fchmodat(parent, name, st.st_mode | S_IRWXU, AT_SYMLINK_NOFOLLOW) < 0)
        return -errno;
    int fd = record && !is_held(points, record) ? hold(points, record, 0) : -ENOENT;
    return fd < 0 && fd != -ENOENT ? fd : 0;
}

static int provide_path(struct mount_points *points, const char *path, struct wanted last)
{
    autoclose int dir = fcntl(points->dir, F_DUPFD_CLOEXEC, 0);
    unsigned depth = 0;
    for (const char *end = path; dir >= 0 && *end;) {
        end = strchrnul(end + 1, '/');
        autofree char *part = strndup(path, (size_t)(end - path));
        autoclose int parent = steal_fd(&dir);
        struct wanted wanted = *end ? (struct wanted){S_IFDIR} : last;
        int result = part ? provide(points, parent, part, depth++, wanted) : -ENOMEM;
        if (result < 0)
            return result;
        dir = openat(parent, path_name(part), O_PATH | O_NOFOLLOW | O_CLOEXEC);
    }
    return dir < 0 ? -errno : 0;
}

int mount_points_make(struct mount_points *points, const char *path, bool directory)
{
    return provide_path(points, path, (struct wanted){directory ? S_IFDIR : S_IFREG});
}

int mount_points_link(struct mount_points *points, const char *path, const char *target)
{
    return provide_path(points, path, (struct wanted){S_IFLNK, target});
}

static int lock_records(struct mount_points *points)
{
    if (mkdirat(points->dir, RECORDS, 0700) < 0 && errno != EEXIST)
        return -1;
    points->records = openat(points->dir, RECORDS, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return points->records < 0 ? -1 : flock(points->records, LOCK_EX);
}

struct mount_points *mount_points_open(const char *dir, bool lasting, uid_t uid, gid_t gid,
                                       struct error *err)
{
    struct mount_points *points = malloc(sizeof *points);
    if (points)
        *points = (struct mount_points){open(dir, O_PATH | O_DIRECTORY | O_CLOEXEC), -1, uid, gid};
    if (points && points->dir >= 0 && (!lasting || lock_records(points) == 0))
        return points;
    error_system(err, errno, "cannot prepare %s", dir);
    mount_points_close(points, false);
    return NULL;
}

void mount_points_sweep(struct mount_points *points)
{
    if (!points || points->records < 0)
        return;
    autodir struct dir records = dir_open_sorted(points->records, "");
    dir_reverse(&records);
    /* What cannot be removed now is left to a later run. */
    EACH_DIR_ENTRY (entry, &records)
        if (*entry->d_name != '.')
            release(points, entry->d_name);
    flock(points->records, LOCK_UN);
}

void mount_points_close(struct mount_points *points, bool sweep)
{
    if (!points)
        return;
    while (points->held_count)
        close(points->held[--points->held_count].fd);
    if (sweep && points->records >= 0 && flock(points->records, LOCK_EX) == 0)
        mount_points_sweep(points);
    close_fd(&points->records);
    close_fd(&points->dir);
    free(points->held);
    free(points);
}
