/* Copies of a source's old files outside that source, while an `apply` is under way and after. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/file.h"
#include "base/file_copy.h"
#include "base/path.h"
#include "base/tree.h"
#include "draft/content.h"
#include "draft/review/apply/steps.h"
#include "ipc/layout.h"

/* Not in the session's folder, which `close --force` removes even if a recovery has failed. */
static char *backups_path(const struct journal *journal)
{
    return text_format("%s/review.backups.%016" PRIx64, journal->workspace, journal->token);
}

int backups_open(const struct journal *journal, bool make)
{
    autofree char *path = backups_path(journal);
    if (!path || (make && mkdir(path, 0700) < 0))
        return -errno;
    int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

int backups_remove(const struct journal *journal)
{
    autofree char *path = backups_path(journal);
    return path ? tree_remove(AT_FDCWD, path) : -ENOMEM;
}

static int copy_regular(int fd, const struct stat *st, int dir, const char *name)
{
    autoclose int from = open(file_fd_path(fd).text, O_RDONLY | O_CLOEXEC);
    if (from < 0)
        return -errno;
    autoclose int to = file_open_beneath(dir, name, O_WRONLY | O_CREAT | O_EXCL, 0600, 0);
    int result = to < 0 ? to : file_copy(from, to) ?: content_set_owner(to, st->st_uid, st->st_gid);
    if (result < 0)
        return result;
    content_copy_xattrs(from, to, true);
    struct timespec times[] = {st->st_atim, st->st_mtim};
    return fchmod(to, st->st_mode & 0777) < 0 || futimens(to, times) < 0 || fdatasync(to) < 0
               ? -errno
               : 0;
}

static int copy_link(int fd, int dir, const char *name)
{
    autobuffer struct buffer target = {0};
    return content_read_link(fd, &target) ?: symlinkat(target.data, dir, name) < 0 ? -errno : 0;
}

/* The name `to` appears only when the file is whole. */
static int link_or_copy(int from_dir, const char *from, int to_dir, const char *to)
{
    if (from_dir < 0 || to_dir < 0)
        return from_dir < 0 ? from_dir : to_dir;
    if (linkat(from_dir, from, to_dir, to, 0) == 0)
        return 0;
    autoclose int fd = file_open_beneath(from_dir, from, O_PATH, 0, 0);
    autofree char *part = text_format("%.200s.part", to);
    struct stat st;
    if (fd < 0 || !part || fstat(fd, &st) < 0)
        return fd < 0 ? fd : -errno;
    unlinkat(to_dir, part, 0);
    int result = S_ISREG(st.st_mode)   ? copy_regular(fd, &st, to_dir, part)
                 : S_ISLNK(st.st_mode) ? copy_link(fd, to_dir, part)
                                       : -ESTALE;
    if (result == 0 && renameat(to_dir, part, to_dir, to) < 0)
        result = -errno;
    if (result < 0)
        unlinkat(to_dir, part, 0);
    return result;
}

int backup_make(const struct site *site, int parent, bool is_needed)
{
    const char *name = path_name(site->step->path);
    if (is_needed)
        return link_or_copy(parent, name, site->backups, site->backup.text);
    if (linkat(parent, name, site->backups, site->backup.text, 0) < 0)
        mknodat(site->backups, site->backup.text, S_IFIFO | 0600, 0);
    return 0;
}

void backup_drop(const struct site *site)
{
    unlinkat(site->backups, site->backup.text, 0);
}

enum backup backup_find(const struct site *site)
{
    struct stat st;
    if (fstatat(site->backups, site->backup.text, &st, AT_SYMLINK_NOFOLLOW) < 0)
        return BACKUP_NONE;
    return S_ISFIFO(st.st_mode) ? BACKUP_NOT_KEPT : BACKUP_KEPT;
}

int backup_restore(const struct site *site)
{
    return link_or_copy(site->backups, site->backup.text, site->anchor, site->old.text);
}

int backup_save(const struct site *site, int dir, const char *name)
{
    const struct journal *journal = site->journal;
    const struct step *step = site->step;
    /* The step's number keeps equal names apart, and no name can be too long or in the way. */
    autofree char *folder = text_format("%s/" LAYOUT_RECOVERED "/%016" PRIx64 "-%s",
                                        journal->workspace, journal->token, site->backup.text);
    int result = folder ? file_make_dirs(folder, 0700) : -ENOMEM;
    autoclose int to = result < 0 ? -1 : open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (to < 0)
        return result ?: -errno;
    if ((result = link_or_copy(dir, name, to, path_name(step->path))) == 0)
        report("what %s/%s was before the apply is saved as %s/%s", step->host_dir, step->path,
               folder, path_name(step->path));
    return result;
}
