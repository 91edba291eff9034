#include "draft/review/apply/steps.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "base/path.h"
#include "draft/content.h"

#define TEMPORARY ".sbxfs-apply-%016" PRIx64 "-%zu.%s"

enum {
    SYNC_EACH_MAX = 64
};

void site_free(struct site *site)
{
    close_fd(&site->anchor);
    close_fd(&site->backups);
    if (site->host)
        site->host->ops->free(site->host);
    site->host = NULL;
}

static int open_host(const struct site *site, size_t length, int flags)
{
    struct source_file file;
    autofree char *path = strndup(site->step->path, length);
    return path ? site->host->ops->open(site->host, path, flags, 0, false, &file) : -ENOMEM;
}

int site_open(const struct site *site, int flags)
{
    return open_host(site, strlen(site->step->path), flags);
}

int site_open_parent(const struct site *site, int flags)
{
    const char *path = site->step->path, *slash = strrchr(path, '/');
    return open_host(site, slash ? (size_t)(slash - path) : 0, flags | O_DIRECTORY);
}

int site_enter(struct site *site, const struct journal *journal, size_t index)
{
    const struct step *step = site->step = journal_step(journal, index);
    site->sync_each = journal_count(journal) <= SYNC_EACH_MAX;
    close_fd(&site->anchor);
    if (!site->host || strcmp(site->host_dir, step->host_dir) != 0) {
        site_free(site);
        if (!(site->host = source_open_directory(site->host_dir = step->host_dir)))
            return -errno;
        site->backups = backups_open(journal, false);
        if (site->backups < 0 && site->backups != -ENOENT)
            return site->backups;
    }
    site->journal = journal;
    snprintf(site->backup.text, sizeof site->backup.text, "%zu", index);
    snprintf(site->new.text, sizeof site->new.text, TEMPORARY, journal->token, index, "new");
    snprintf(site->old.text, sizeof site->old.text, TEMPORARY, journal->token, index, "old");
    site->anchor = open_host(site, step->anchor, O_PATH | O_DIRECTORY);
    return site->anchor >= 0 || content_is_gone(site->anchor) ? 0 : site->anchor;
}

int site_fail(const struct site *site, int number, const char *verb, struct error *err)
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
    if (renameat2(from_dir, from, to_dir, to, RENAME_NOREPLACE) == 0)
        return 0;
    if (errno != EINVAL)
        return -errno;
    struct stat st;
    if (fstatat(to_dir, to, &st, AT_SYMLINK_NOFOLLOW) == 0)
        return -EEXIST;
    return renameat(from_dir, from, to_dir, to) < 0 ? -errno : 0;
}

static bool is_replacement(const struct step *step)
{
    return step->old_mode && step->new_mode && !S_ISDIR(step->old_mode) && !S_ISDIR(step->new_mode);
}

/* Whether the file is still what the scan saw. A second link moves the ctime, so that is no sign.
 */
static int check_unchanged(const struct change *change)
{
    const struct side *seen = &change->host;
    struct side now;
    int result = side_of_host(&now, &change->overlay->roots, change->path);
    if (result < 0 || now.mode != seen->mode || now.ino != seen->ino)
        return result ?: -ESTALE;
    if (!side_is_dir(&now))
        return now.size == seen->size && now.mtime_ns == seen->mtime_ns ? 0 : -ESTALE;
    autoclose int dir = side_open(&now, O_PATH);
    return dir < 0 ? dir : content_is_empty(dir) ? 0 : -ESTALE;
}

/* The check comes last, since making a backup can take long. */
static int back_up_if_unchanged(const struct site *site, const struct review *review, int parent)
{
    const struct step *step = site->step;
    const struct overlay *overlay = review->overlays;
    while (overlay->name != step->layer)
        overlay = overlay->next;
    const struct change *change = overlay_find(overlay, step->path, strlen(step->path));
    int made = side_is_blob(&change->host) ? backup_make(site, parent, change->is_carried) : 0;
    int result = check_unchanged(change) ?: made;
    if (result < 0)
        backup_drop(site);
    return result;
}

static int set_aside(const struct site *site, const struct review *review)
{
    const struct step *step = site->step;
    if (!step->old_mode || step_is_chmod(step) || is_replacement(step))
        return 0;
    autoclose int parent = site_open_parent(site, O_PATH);
    return back_up_if_unchanged(site, review, parent)
               ?: steps_move(parent, path_name(step->path), site->anchor, site->old.text);
}

static int put(const struct site *site, const struct review *review)
{
    const struct step *step = site->step;
    if (!step->new_mode || step_is_chmod(step))
        return 0;
    autoclose int parent = site_open_parent(site, O_PATH);
    const char *name = path_name(step->path);
    int result = is_replacement(step) ? back_up_if_unchanged(site, review, parent) : 0;
    if (result == 0 && is_replacement(step)) {
        /* With a link as the backup, no reader finds the name missing. */
        if (linkat(parent, name, site->anchor, site->old.text, 0) == 0)
            return renameat(site->anchor, site->new.text, parent, name) < 0 ? -errno : 0;
        result = steps_move(parent, name, site->anchor, site->old.text);
    }
    return result ?: steps_move(site->anchor, site->new.text, parent, name);
}

int site_set_directory_mode(const struct site *site, uint64_t mode)
{
    autoclose int dir = site_open(site, O_PATH | O_DIRECTORY);
    return dir < 0 ? dir : chmod(file_fd_path(dir).text, mode & 07777) < 0 ? -errno : 0;
}

/* The draft is about to go, so the new names must be on disk. */
static int seal(const struct site *site, const struct review *review)
{
    (void)review;
    const struct step *step = site->step;
    autoclose int parent = site->sync_each ? site_open_parent(site, O_RDONLY) : -1;
    if (parent >= 0 && fsync(parent) < 0 && errno != EINVAL && errno != ENOSYS)
        return -errno;
    return S_ISDIR(step->new_mode) ? site_set_directory_mode(site, step->new_mode) : 0;
}

static int remove_temporary(int anchor, const char *name, uint64_t mode)
{
    if (!mode || anchor < 0 || unlinkat(anchor, name, S_ISDIR(mode) ? AT_REMOVEDIR : 0) == 0)
        return 0;
    /* A read-only file system says so even of a name that it does not have. */
    int number = errno;
    struct stat st;
    return fstatat(anchor, name, &st, AT_SYMLINK_NOFOLLOW) < 0 && errno == ENOENT ? 0 : -number;
}

static int clean(const struct site *site, const struct review *review)
{
    (void)review;
    return remove_temporary(site->anchor, site->new.text, site->step->new_mode)
               ?: remove_temporary(site->anchor, site->old.text, site->step->old_mode);
}

int steps_run(const struct pass *passes, const struct journal *journal, const struct review *review,
              struct error *err)
{
    SITE(site);
    size_t count = journal_count(journal);
    for (const struct pass *pass = passes; pass->act; pass++) {
        for (size_t i = 0; i < count; i++) {
            int result = site_enter(&site, journal, pass->backwards ? count - 1 - i : i)
                             ?: pass->act(&site, review);
            if (result < 0)
                return site_fail(&site, result, pass->verb, err);
        }
    }
    return 0;
}

int steps_sync(const struct journal *journal, const struct review *review, struct error *err)
{
    if (journal_count(journal) <= SYNC_EACH_MAX)
        return 0;
    EACH_OVERLAY (overlay, review) {
        autoclose int root = open(overlay->manifest.host_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (root >= 0 && syncfs(root) < 0)
            return change_fail(overlay->changes, errno, "write to", err);
    }
    return 0;
}

int steps_place(const struct journal *journal, const struct review *review, struct error *err)
{
    static const struct pass passes[] = {
        {set_aside, true, "remove"}, {put, false, "write"}, {seal, true, "write"}, {0}};
    return steps_run(passes, journal, review, err) ?: steps_sync(journal, review, err);
}

int steps_clean(const struct journal *journal, struct error *err)
{
    static const struct pass passes[] = {{clean, false, "remove the temporary files of"}, {0}};
    return steps_run(passes, journal, NULL, err);
}
