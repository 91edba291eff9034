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
    for (size_t i = BACKUP_GROUP; fd >= 0 && make && i < journal_count(journal);
         i += BACKUP_GROUP) {
        if (mkdirat(fd, backups_folder(i).text, 0700) < 0)
            close_fd(&fd);
    }
    return fd < 0 ? -errno : fd;
}

struct short_name backups_folder(size_t index)
{
    struct short_name name = {"."};
    if (index >= BACKUP_GROUP)
        snprintf(name.text, sizeof name.text, "from-%zu", index - index % BACKUP_GROUP);
    return name;
}

int backups_move(const struct journal *journal, int dir, const char *name)
{
    autofree char *path = backups_path(journal);
    return path && (renameat(AT_FDCWD, path, dir, name) == 0 || errno == ENOENT) ? 0 : -errno;
}

int backups_remove(const struct journal *journal)
{
    autofree char *path = backups_path(journal);
    return path ? tree_remove(AT_FDCWD, path) : -ENOMEM;
}

static int copy_regular(int fd, const struct stat *st, int dir, const char *name, bool sync)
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
    return fchmod(to, st->st_mode & 0777) < 0 || futimens(to, times) < 0 ||
                   (sync && fdatasync(to) < 0)
               ? -errno
               : 0;
}

static int copy_link(int fd, const struct stat *st, int dir, const char *name)
{
    autobuffer struct buffer target = {0};
    int result = content_read_link(fd, &target);
    if (result < 0 || symlinkat(target.data, dir, name) < 0)
        return result ?: -errno;
    autoclose int made = file_open_beneath(dir, name, O_PATH, 0, 0);
    struct stat now;
    if (made < 0 || fstat(made, &now) < 0 || !S_ISLNK(now.st_mode))
        return made < 0 ? made : -ESTALE;
    return content_set_owner(made, st->st_uid, st->st_gid);
}

int backup_copy(int from_dir, const char *from, int to_dir, const char *to, bool sync)
{
    autoclose int fd = file_open_beneath(from_dir, from, O_PATH, 0, 0);
    autofree char *part = text_format("%.200s.part", to);
    struct stat st;
    if (fd < 0 || !part || fstat(fd, &st) < 0)
        return fd < 0 ? fd : -errno;
    unlinkat(to_dir, part, 0);
    int result = S_ISREG(st.st_mode)   ? copy_regular(fd, &st, to_dir, part, sync)
                 : S_ISLNK(st.st_mode) ? copy_link(fd, &st, to_dir, part)
                                       : -ESTALE;
    if (result == 0 && renameat(to_dir, part, to_dir, to) < 0)
        result = -errno;
    if (result < 0)
        unlinkat(to_dir, part, 0);
    return result;
}

int backup_link_or_copy(int from_dir, const char *from, int to_dir, const char *to, bool sync)
{
    if (from_dir < 0 || to_dir < 0)
        return from_dir < 0 ? from_dir : to_dir;
    return linkat(from_dir, from, to_dir, to, 0) == 0
               ? 0
               : backup_copy(from_dir, from, to_dir, to, sync);
}

int backup_make(const struct site *site, int parent, bool is_needed)
{
    const char *name = path_name(site->step->path);
    if (is_needed)
        return backup_link_or_copy(parent, name, site->backups, site->backup.text, true);
    if (linkat(parent, name, site->backups, site->backup.text, 0) < 0)
        mknodat(site->backups, site->backup.text, S_IFIFO | 0600, 0);
    return 0;
}

bool backup_move(const struct site *site, int parent)
{
    const char *name = path_name(site->step->path);
    site->step->is_in_backups = renameat(parent, name, site->backups, site->backup.text) == 0;
    return site->step->is_in_backups;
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
    const char *name = site->backup.text, *old = site->old.text;
    /* Another user's file may be one that can be moved, but neither linked nor copied as it is. */
    if (linkat(site->backups, name, site->anchor, old, 0) == 0 ||
        steps_move(site->backups, name, site->anchor, old) == 0)
        return 0;
    return backup_link_or_copy(site->backups, name, site->anchor, old, true);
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
    if ((result = backup_link_or_copy(dir, name, to, path_name(step->path), true)) == 0)
        report("what %s/%s was before the apply is saved as %s/%s", step->host_dir, step->path,
               folder, path_name(step->path));
    return result;
}
