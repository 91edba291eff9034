#include "draft/review/apply/steps.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "base/path.h"
#include "base/traits.h"
#include "draft/content.h"
#include "draft/review/progress.h"

void site_free(struct site *site)
{
    close_fd(&site->anchor);
    close_fd(&site->parent);
    close_fd(&site->all_backups);
    close_fd(&site->backups);
    source_free(steal_pointer(&site->host));
}

static int open_host(const struct site *site, size_t length, int flags)
{
    autofree char *path = strndup(site->step->path, length);
    return path ? source_open(site->host, path, flags, NULL) : -ENOMEM;
}

int site_open(const struct site *site, int flags)
{
    return open_host(site, strlen(site->step->path), flags);
}

static size_t parent_length(const struct step *step)
{
    const char *slash = strrchr(step->path, '/');
    return slash ? (size_t)(slash - step->path) : 0;
}

int site_open_parent(const struct site *site, int flags)
{
    return open_host(site, parent_length(site->step), flags | O_DIRECTORY);
}

static bool are_neighbours(const struct step *a, const struct step *b)
{
    size_t length = parent_length(a);
    return a->host_dir == b->host_dir && a->anchor == b->anchor && length == parent_length(b) &&
           memcmp(a->path, b->path, length) == 0;
}

/* Every pass names each step's files, and printf() for that would show in the profile. */
static void name_files(struct site *site, size_t index)
{
    if (!*site->prefix.text)
        snprintf(site->prefix.text, sizeof site->prefix.text, REVIEW_TEMPORARY "%016" PRIx64 "-",
                 site->journal->token);
    char digits[21] = "", *number = digits + 20;
    for (size_t rest = index; rest || !*number; rest /= 10)
        *--number = (char)('0' + rest % 10);
    stpcpy(site->backup.text, number);
    stpcpy(stpcpy(stpcpy(site->new.text, site->prefix.text), number), ".new");
    stpcpy(stpcpy(stpcpy(site->old.text, site->prefix.text), number), ".old");
}

static int enter_group(struct site *site, size_t index)
{
    if (site->all_backups < 0 || (site->backups >= 0 && site->group == index / BACKUP_GROUP))
        return 0;
    close_fd(&site->backups);
    site->group = index / BACKUP_GROUP;
    site->backups = file_open_beneath(site->all_backups, backups_folder(index).text,
                                      O_PATH | O_DIRECTORY, 0, 0);
    return site->backups >= 0 || site->backups == -ENOENT ? 0 : site->backups;
}

int site_enter(struct site *site, const struct journal *journal, size_t index)
{
    const struct step *last = site->step, *step = site->step = journal_step(journal, index);
    site->journal = journal;
    site->sync_each = !journal_is_large(journal);
    name_files(site, index);
    if (journal_is_large(journal) && site->anchor >= 0 && last && are_neighbours(last, step))
        return enter_group(site, index);
    close_fd(&site->anchor);
    close_fd(&site->parent);
    if (!site->host || strcmp(site->host_dir, step->host_dir) != 0) {
        site_free(site);
        if (!(site->host = source_open_directory(site->host_dir = step->host_dir)))
            return -errno;
        site->all_backups = backups_open(journal, false);
        if (site->all_backups < 0 && site->all_backups != -ENOENT)
            return site->all_backups;
    }
    site->anchor = open_host(site, step->anchor, O_PATH | O_DIRECTORY);
    site->parent = site_open_parent(site, O_PATH);
    return site->anchor >= 0 || content_is_gone(site->anchor) ? enter_group(site, index)
                                                              : site->anchor;
}

static int site_fail(const struct site *site, int number, const char *verb, struct error *err)
{
    const struct step *step = site->step;
    if (number == -ESTALE || number == -EEXIST)
        return error_set(err, number, "%s/%s changed during the apply; try again", step->host_dir,
                         step->path);
    return error_system(err, number, "cannot %s %s/%s", verb, step->host_dir, step->path);
}

int steps_move(int from_dir, const char *from, int to_dir, const char *to)
{
    if (from_dir < 0 || to_dir < 0)
        return from_dir < 0 ? from_dir : to_dir;
    return file_rename_new(from_dir, from, to_dir, to, RENAME_AFTER_CHECK);
}

static bool is_replacement(const struct step *step)
{
    return step->old_mode && step->new_mode && !S_ISDIR(step->old_mode) && !S_ISDIR(step->new_mode);
}

/* Whether the file is still what was planned for. A new link moves the ctime, so ignore that. */
static int check_unchanged(const struct site *site)
{
    const struct step *step = site->step;
    struct stat st;
    if (site->parent < 0 ||
        fstatat(site->parent, path_name(step->path), &st, AT_SYMLINK_NOFOLLOW) < 0) {
        int result = site->parent < 0 ? site->parent : -errno;
        return content_is_gone(result) ? -ESTALE : result;
    }
    struct side now = side_of_stat(SIDE_HOST, NULL, step->path, &st);
    if (now.mode != step->old_mode || now.ino != step->old_ino)
        return -ESTALE;
    if (!side_is_dir(&now))
        return now.size == step->old_size && now.mtime_ns == step->old_mtime_ns ? 0 : -ESTALE;
    autoclose int dir = site_open(site, O_PATH);
    return dir >= 0 && content_is_empty(dir) ? 0 : -ESTALE;
}

static bool has_old_content(const struct step *step)
{
    return S_ISREG(step->old_mode) || S_ISLNK(step->old_mode);
}

/* The check comes last, since making a backup can take long. */
static int back_up_if_unchanged(const struct site *site)
{
    const struct step *step = site->step;
    int made = has_old_content(step) ? backup_make(site, site->parent, step->is_carried) : 0;
    int result = check_unchanged(site) ?: made;
    if (result < 0)
        backup_drop(site);
    return result;
}

static int set_aside(const struct site *site)
{
    const struct step *step = site->step;
    if (!step->old_mode || step_is_chmod(step) || is_replacement(step))
        return 0;
    if (journal_is_large(site->journal) && has_old_content(step)) {
        int result = check_unchanged(site);
        if (result < 0 || backup_move(site, site->parent))
            return result;
    }
    return back_up_if_unchanged(site)
               ?: steps_move(site->parent, path_name(step->path), site->anchor, site->old.text);
}

static int put(const struct site *site)
{
    const struct step *step = site->step;
    if (!step->new_mode || step_is_chmod(step))
        return 0;
    int parent = site->parent;
    const char *name = path_name(step->path);
    int result = is_replacement(step) ? back_up_if_unchanged(site) : 0;
    if (result == 0 && is_replacement(step)) {
        /* With a link as the backup, no reader finds the name missing. */
        if (linkat(parent, name, site->anchor, site->old.text, 0) == 0)
            return renameat(site->anchor, site->new.text, parent, name) < 0 ? -errno : 0;
        result = steps_move(parent, name, site->anchor, site->old.text);
    }
    return result ?: steps_move(site->anchor, site->new.text, parent, name);
}

int steps_set_mode(int fd, uint64_t mode)
{
    return fd < 0 ? fd : chmod(file_fd_path(fd).text, mode & 07777) < 0 ? -errno : 0;
}

/*
 * Another directory may have been renamed to the path, and must not be opened up. A remote file
 * system may number a directory anew at any time.
 */
static int set_directory_mode(const struct site *site)
{
    autoclose int dir = site_open(site, O_PATH | O_DIRECTORY);
    struct stat st;
    if (dir < 0 || fstat(dir, &st) < 0)
        return dir < 0 ? dir : -errno;
    uint64_t expected = step_is_chmod(site->step) ? site->step->old_ino : site->step->new_ino;
    if (st.st_ino != expected && !traits_of(dir).remote)
        return -ESTALE;
    return steps_set_mode(dir, site->step->new_mode);
}

/* The draft is about to go, so the new names must be on disk. */
static int seal(const struct site *site)
{
    const struct step *step = site->step;
    autoclose int parent = site->sync_each ? site_open_parent(site, O_RDONLY) : -1;
    if (parent >= 0 && fsync(parent) < 0 && errno != EINVAL && errno != ENOSYS)
        return -errno;
    return S_ISDIR(step->new_mode) ? set_directory_mode(site) : 0;
}

/*
 * A program that had the old file or directory open writes to it under its temporary name, which is
 * about to be removed. A remote file system may give a renamed file another time.
 */
static int check_old(const struct site *site)
{
    if (!site->step->old_mode || step_is_chmod(site->step))
        return 0;
    struct stat st;
    if (fstatat(site_old_dir(site), site_old_name(site), &st, AT_SYMLINK_NOFOLLOW) < 0)
        return -ESTALE;
    bool is_same_size = (uint64_t)st.st_size == site->step->old_size;
    if (!S_ISDIR(st.st_mode) && is_same_size && time_ns(st.st_mtim) == site->step->old_mtime_ns)
        return 0;
    autoclose int fd = file_open_beneath(site_old_dir(site), site_old_name(site), O_PATH, 0, 0);
    return fd >= 0 && (S_ISDIR(st.st_mode) ? content_is_empty(fd)
                                           : is_same_size && traits_of(fd).remote)
               ? 0
               : -ESTALE;
}

static int remove_temporary(const struct site *site, const char *name, uint64_t mode)
{
    const struct step *step = site->step;
    int anchor = site->anchor;
    if (!mode || anchor < 0 || unlinkat(anchor, name, S_ISDIR(mode) ? AT_REMOVEDIR : 0) == 0)
        return 0;
    /* Someone has put a file there. A failure would hold up every later apply in the workspace. */
    if (errno == ENOTEMPTY) {
        report("%s/%.*s%s%s, which stood for %s, is not empty, and stays", step->host_dir,
               (int)step->anchor, step->path, step->anchor ? "/" : "", name, step->path);
        return 0;
    }
    /* A read-only file system says so even of a name that it does not have. */
    int number = errno;
    struct stat st;
    return fstatat(anchor, name, &st, AT_SYMLINK_NOFOLLOW) < 0 && errno == ENOENT ? 0 : -number;
}

static int clean(const struct site *site)
{
    const struct step *step = site->step;
    return remove_temporary(site, site->new.text, step->new_mode)
               ?: remove_temporary(site, site->old.text, step->is_in_backups ? 0 : step->old_mode);
}

int steps_run(const struct pass *passes, const struct journal *journal, void *context,
              struct error *err)
{
    SITE(site);
    site.context = context;
    size_t count = journal_count(journal);
    for (const struct pass *pass = passes; pass->act; pass++) {
        site.step = NULL;
        for (size_t i = 0; i < count; i++) {
            size_t index = pass->backwards ? count - 1 - i : i;
            review_progress(pass->progress ?: "checking files", i, count);
            const char *only = journal->only_layer;
            if (only && strcmp(journal_step(journal, index)->layer, only) != 0)
                continue;
            int result = site_enter(&site, journal, index) ?: pass->act(&site);
            if (result < 0)
                return site_fail(&site, result, pass->verb, err);
        }
    }
    return 0;
}

int steps_sync(const struct journal *journal, struct error *err)
{
    const char *synced = "";
    for (size_t i = 0; journal_is_large(journal) && i < journal_count(journal); i++) {
        const char *dir = journal_step(journal, i)->host_dir;
        if (strcmp(dir, synced) == 0)
            continue;
        autoclose int root = open(synced = dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (root >= 0 && syncfs(root) < 0)
            return error_system(err, errno, "cannot write to %s", dir);
    }
    return 0;
}

int steps_place(const struct journal *journal, struct error *err)
{
    static const struct pass passes[] = {{set_aside, true, "remove", "removing files"},
                                         {put, false, "write", "placing files"},
                                         {seal, true, "write"},
                                         {0}};
    return steps_run(passes, journal, NULL, err) ?: steps_sync(journal, err);
}

int steps_check_old(const struct journal *journal, struct error *err)
{
    static const struct pass passes[] = {{check_old, false, "replace"}, {0}};
    return steps_run(passes, journal, NULL, err);
}

int steps_clean(const struct journal *journal, struct error *err)
{
    static const struct pass passes[] = {{clean, false, "remove the temporary files of"}, {0}};
    return steps_run(passes, journal, NULL, err);
}
