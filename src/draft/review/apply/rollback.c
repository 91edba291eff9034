/*
 * Taking back the steps of an `apply`. After a kill, the owner may have done anything to the source
 * and to the temporary files in it, so no file is removed on the strength of the journal alone.
 */
#include <fcntl.h>

#include "base/path.h"
#include "draft/content.h"
#include "draft/review/apply/steps.h"

static bool has_temporary(const struct site *site, const char *name)
{
    struct stat st;
    return site->anchor >= 0 && fstatat(site->anchor, name, &st, AT_SYMLINK_NOFOLLOW) == 0;
}

/* Any other mode than the step's is the owner's choice. */
static int unseal(const struct site *site)
{
    const struct step *step = site->step;
    autoclose int dir = step_is_chmod(step) ? site_open(site, O_PATH | O_DIRECTORY) : -ENOENT;
    struct stat st;
    if (dir < 0 || fstat(dir, &st) < 0)
        return content_is_gone(dir) ? 0 : dir < 0 ? dir : -errno;
    return (st.st_mode ^ step->new_mode) & 01777 ? 0 : steps_set_mode(dir, step->old_mode);
}

static bool is_as_placed(const struct step *step, const struct stat *st)
{
    if (S_ISDIR(step->new_mode))
        return S_ISDIR(st->st_mode);
    return (uint64_t)st->st_size == step->new_size && time_ns(st->st_mtim) == step->new_mtime_ns;
}

static int report_lost(const struct site *site)
{
    report("%s/%s stays as it was applied: its backup was removed from the source",
           site->step->host_dir, site->step->path);
    return 0;
}

/* Whether the step's path has the content of the file `name` in `dir`. */
static bool is_in_place(const struct site *site, int dir, const char *name)
{
    const struct roots roots = {.folders.tree = dir, .host = site->host};
    struct stat st;
    struct side now;
    if (fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) < 0 ||
        side_of_host(&now, &roots, site->step->path) < 0)
        return false;
    const struct side old = side_of_stat(SIDE_TREE, &roots, name, &st);
    return side_same_content(&old, &now) > 0;
}

static int take_back(const struct site *site)
{
    const struct step *step = site->step;
    if (!step->new_mode || step_is_chmod(step) || site->anchor < 0 ||
        has_temporary(site, site->new.text))
        return 0;
    struct stat st;
    autoclose int fd = site_open(site, O_PATH);
    if (fd < 0 || fstat(fd, &st) < 0)
        return content_is_gone(fd) ? 0 : fd < 0 ? fd : -errno;
    bool needs_old = S_ISREG(step->old_mode) || S_ISLNK(step->old_mode);
    bool has_old = has_temporary(site, site->old.text);
    enum backup backup = backup_find(site);
    if (!is_as_placed(step, &st) || (S_ISDIR(step->new_mode) && !content_is_empty(fd))) {
        /* A kill may have come between the backup and the step. */
        if (!step->old_mode || has_old ||
            (backup == BACKUP_KEPT && !is_in_place(site, site->backups, site->backup.text)))
            report("%s/%s was changed after it was applied, and stays as it is", step->host_dir,
                   step->path);
        return 0;
    }
    if (needs_old && !has_old && backup != BACKUP_KEPT)
        return report_lost(site);
    autoclose int parent = site_open_parent(site, O_PATH);
    int result = needs_old && !has_old ? backup_restore(site) : 0;
    return result ?: steps_move(parent, path_name(step->path), site->anchor, site->new.text);
}

/* The step's path is taken, or its directory is gone. */
static int save_old(const struct site *site, int dir, const char *name)
{
    mode_t mode = (mode_t)site->step->old_mode;
    bool has_content = S_ISREG(mode) || S_ISLNK(mode);
    return has_content && !is_in_place(site, dir, name) ? backup_save(site, dir, name) : 0;
}

/* A directory was empty when it was set aside, so a new one does as well. */
static int remake_directory(const struct site *site, int parent)
{
    struct stat st;
    if (fstat(parent, &st) < 0 || mkdirat(parent, path_name(site->step->path), 0700) < 0)
        return -errno;
    autoclose int dir = site_open(site, O_PATH | O_DIRECTORY);
    /* One that is not empty was renamed there just now, and must not be given away. */
    if (dir < 0 || !content_is_empty(dir))
        return dir < 0 ? dir : 0;
    return content_set_owner(dir, st.st_uid, st.st_gid)
               ?: steps_set_mode(dir, site->step->old_mode);
}

static int bring_back(const struct site *site)
{
    const struct step *step = site->step;
    if (!step->old_mode || step_is_chmod(step))
        return 0;
    autoclose int parent = site_open_parent(site, O_PATH);
    autoclose int there = site_open(site, O_PATH);
    if (there < 0 && !content_is_gone(there))
        return there;
    bool is_free = there == -ENOENT && parent >= 0 && site->anchor >= 0;
    if (!has_temporary(site, site->old.text)) {
        enum backup backup = backup_find(site);
        if (S_ISDIR(step->old_mode) && is_free && site->journal->is_recovered)
            return remake_directory(site, parent);
        if (backup != BACKUP_KEPT)
            return backup == BACKUP_NOT_KEPT && there < 0 ? report_lost(site) : 0;
        int result =
            is_free ? backup_restore(site) : save_old(site, site->backups, site->backup.text);
        if (result < 0 || !is_free)
            return result;
    }
    int result = steps_move(site->anchor, site->old.text, parent, path_name(step->path));
    return result == -EEXIST || content_is_gone(result)
               ? save_old(site, site->anchor, site->old.text)
               : result;
}

/* The backups will go, and may lie on another disk, so the old names must be on this one. */
static int sync_names(const struct site *site)
{
    autoclose int parent = site->step->old_mode ? site_open_parent(site, O_RDONLY) : -1;
    return parent >= 0 && fsync(parent) < 0 && (errno == EIO || errno == ENOSPC) ? -errno : 0;
}

int steps_roll_back(const struct journal *journal, struct error *err)
{
    static const struct pass passes[] = {{unseal, false, "restore"},
                                         {take_back, true, "restore"},
                                         {bring_back, false, "restore"},
                                         {sync_names, false, "restore"},
                                         {0}};
    return steps_run(passes, journal, NULL, err);
}

static int check_placed(const struct site *site)
{
    const struct step *step = site->step;
    autoclose int fd = site_open(site, O_PATH);
    struct stat st;
    if (fd < 0)
        return step->new_mode && content_is_gone(fd) ? -ENODATA : 0;
    return step->new_mode && fstat(fd, &st) == 0 && is_as_placed(step, &st) ? 0 : -ENODATA;
}

bool steps_were_disturbed(const struct journal *journal)
{
    static const struct pass passes[] = {{check_placed, false, "find"}, {0}};
    return steps_run(passes, journal, NULL, NULL) == -ENODATA;
}
