/* The source's half of an `undo`: an apply of its own, whose new files come from the record. */
#include "base/file.h"
#include "base/path.h"
#include "draft/content.h"
#include "draft/review/apply/steps.h"
#include "draft/review/apply/transaction.h"
#include "draft/review/undo/internal.h"

struct planning {
    const struct step *applied; /* the record's steps */
    struct marks paths;         /* of those */
    json_t *refusals;
};

/* The record's step that the site's step reverses. */
static const struct step *applied_step(const struct site *site, const struct step *applied)
{
    return applied + site_index(site);
}

static int refuse(const struct site *site, const char *path, const char *why)
{
    const struct planning *planning = site->context;
    return undo_refuse(planning->refusals, site->step->host_dir, path, why);
}

/* Times count only for a file too large to read, as an editor or git may have rewritten it as it
 * was. */
static bool has_applied_content(const struct step *applied, int fd, const struct side *now)
{
    if (now->size != applied->new_size)
        return false;
    struct checksum sum =
        applied->new_checksum.is_known ? steps_checksum(fd, now->mode) : (struct checksum){0};
    return sum.is_known ? memcmp(sum.bytes, applied->new_checksum.bytes, sizeof sum.bytes) == 0
                        : now->mtime_ns == applied->new_mtime_ns;
}

/* A directory that the apply made goes only if all in it does. */
static int check_entries(const struct site *site, int fd)
{
    const struct planning *planning = site->context;
    autodir struct dir list = dir_open(fd, "");
    EACH_DIR_ENTRY (entry, &list) {
        autofree char *path = content_join(site->step->path, entry->d_name);
        int result = !path ? -ENOMEM
                     : marks_have(&planning->paths, "", site->step->layer, path)
                         ? 0
                         : refuse(site, path, "made on the host since");
        if (result < 0)
            return result;
    }
    return list.error;
}

static int check(const struct site *site)
{
    const struct planning *planning = site->context;
    const struct step *applied = applied_step(site, planning->applied);
    struct step *step = site->step;
    struct stat st;
    autoclose int fd = source_open(site->host, step->path, O_PATH, &st);
    if (fd < 0 && !content_is_gone(fd))
        return fd;
    if (fd < 0)
        return applied->new_mode ? refuse(site, step->path, "removed on the host since")
               : site->anchor < 0
                   ? refuse(site, step->path, "its directory was removed on the host since")
                   : 0;
    if (!applied->new_mode)
        return refuse(site, step->path, "made on the host since");
    struct side now = side_of_stat(SIDE_HOST, NULL, step->path, &st);
    /* The kernel decides whether a directory keeps its set-group-id bit. */
    bool has_mode = !((now.mode ^ applied->new_mode) & ~S_ISGID);
    if (!has_mode || (!side_is_dir(&now) && !has_applied_content(applied, fd, &now)))
        return refuse(site, step->path, "changed on the host since");
    step->old_mode = now.mode;
    step->old_ino = now.ino;
    step->old_nlink = st.st_nlink;
    step->old_size = now.size;
    step->old_mtime_ns = now.mtime_ns;
    step->old_ctime_ns = now.ctime_ns;
    return side_is_dir(&now) && !step_is_chmod(step) ? check_entries(site, fd) : 0;
}

int source_plan(struct journal *journal, const struct record *record, json_t *refusals,
                struct error *err)
{
    static const struct pass passes[] = {{check, false, "look at"}, {0}};
    autobuffer struct buffer paths = {0};
    EACH_ELEMENT (const struct step, applied, &record->steps) {
        struct step step = {.anchor = applied->anchor,
                            .old_mode = applied->new_mode,
                            .new_mode = applied->old_mode,
                            .layer = applied->layer,
                            .host_dir = applied->host_dir,
                            .path = applied->path};
        buffer_append(&journal->steps, &step, sizeof step);
        mark_add(&paths, "", step.layer, step.path);
    }
    struct planning planning = {(const struct step *)record->steps.data, .refusals = refusals};
    int result = marks_sort(&planning.paths, &paths);
    result = result < 0 || journal->steps.failed
                 ? error_system(err, ENOMEM, "cannot read the undo record")
                 : steps_run(passes, journal, &planning, err);
    marks_free(&planning.paths);
    return result;
}

struct staging {
    const struct step *applied;
    int files;
};

static int stage_moved(const struct site *site, struct step *holder)
{
    autofree char *dir = content_parent(holder->path);
    autoclose int parent = dir ? source_open(site->host, dir, O_PATH | O_DIRECTORY, NULL) : -ENOMEM;
    holder->is_carried = true;
    return steps_stage_kept(site, parent, path_name(holder->path));
}

static int stage(const struct site *site)
{
    const struct staging *staging = site->context;
    const struct step *applied = applied_step(site, staging->applied);
    if (!site->step->new_mode || step_is_chmod(site->step))
        return 0;
    if (applied->moved_to)
        return stage_moved(site, journal_step(site->journal, applied->moved_to - 1));
    autoclose int dir =
        openat(staging->files, backups_folder(site_index(site)).text, O_PATH | O_CLOEXEC);
    struct stat st;
    if (dir < 0 || fstatat(dir, site->backup.text, &st, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT ? -EUCLEAN : -errno;
    if (S_ISREG(st.st_mode) && ((uint64_t)st.st_size != applied->old_size ||
                                st.st_mtime != (time_t)(applied->old_mtime_ns / 1000000000)))
        return -EUCLEAN;
    return steps_stage_kept(site, dir, site->backup.text);
}

/* The context is the record. */
static int open_origins(const struct site *site)
{
    const struct record *record = site->context;
    autofree char *dir =
        text_format("%s/" RECORD_LAYERS "/%s/" FORMAT_BASE, record->dir, site->step->layer);
    return dir ? open(dir, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
}

/*
 * An origin knows a directory, and a file too large for a checksum, by its inode and times. It
 * would take the restored one for the host's own change.
 */
static int renew_origin(const struct site *site)
{
    const struct step *step = site->step;
    bool is_large = S_ISREG(step->new_mode) && step->new_size > FORMAT_CONTENT_MAX;
    if (!is_large && (!S_ISDIR(step->new_mode) || step_is_chmod(step)))
        return 0;
    autoclose int base = open_origins(site);
    struct origin origin;
    /* The origins of a pinned layer describe its snapshot. */
    if (base < 0 || faccessat(base, "../" FORMAT_PIN, F_OK, AT_EACCESS) == 0 ||
        origin_read(base, origin_key(step->path), &origin, NULL) < 0)
        return 0;
    autofree char *path = origin.path;
    if (origin.kept || !origin.ino || (origin.mode & S_IFMT) != (step->new_mode & S_IFMT) ||
        (is_large && (origin.size != step->new_size || origin.mtime_ns != step->new_mtime_ns)))
        return 0;
    autoclose int fd = source_open(site->host, path, O_PATH, NULL);
    struct origin now;
    int result = fd < 0 ? fd : origin_stamp(&now, fd, 0);
    if (result < 0)
        return result;
    origin.ino = now.ino;
    origin.birth_ns = now.birth_ns;
    origin.ctime_ns = now.ctime_ns;
    return origin_write(base, &origin, NULL);
}

static int recount_links(const struct site *site)
{
    const struct record *record = site->context;
    const struct step *step = site->step,
                      *applied = applied_step(site, (const struct step *)record->steps.data);
    uint64_t links =
        applied->moved_to ? journal_step(site->journal, applied->moved_to - 1)->old_nlink : 1;
    autoclose int base = applied->moved_to || S_ISLNK(step->new_mode) ? open_origins(site) : -1;
    autobuffer struct buffer content = {0};
    struct origin origin;
    if (base < 0 || origin_read(base, origin_key(step->path), &origin, &content) < 0)
        return 0;
    bool counts_more = origin.ino == step->new_ino && origin.nlink > links;
    origin.nlink = links;
    int result = counts_more ? origin_write(base, &origin, content.data) : 0;
    free(origin.path);
    return result;
}

int source_recount_links(const struct journal *journal, const struct record *record,
                         struct error *err)
{
    static const struct pass passes[] = {{recount_links, false, "restore the origin of"}, {0}};
    return steps_run(passes, journal, (void *)record, err);
}

int source_restore(struct journal *journal, const struct record *record, struct error *err)
{
    static const struct pass staging_passes[] = {{stage, false, "restore", "restoring files"}, {0}};
    static const struct pass last_passes[] = {{renew_origin, false, "restore the origin of"}, {0}};
    if (!journal_count(journal))
        return 0;
    autofree char *dir = path_join(record->dir, RECORD_FILES);
    autoclose int files = dir ? open(dir, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    if (files < 0)
        return error_system(err, errno, "cannot open the undo record %s", record->dir);
    struct staging staging = {(const struct step *)record->steps.data, files};
    int result = steps_begin(journal, err) ?: steps_run(staging_passes, journal, &staging, err);
    if (result == -EUCLEAN)
        return error_set(
            err, result,
            "an old file that is kept in %s was changed or removed, so nothing was undone", dir);
    result = result ?: steps_sync(journal, err) ?: transaction_place(journal, err);
    result = result ?: steps_run(last_passes, journal, (void *)record, err);
    /* An earlier try may have ended between making origins and this. */
    return result ?: source_recount_links(journal, record, err);
}

static int touch(const struct site *site)
{
    const struct step *step = site->step;
    if (!S_ISREG(step->new_mode) || !step->old_mode || step->new_size > CHECKSUM_DATA_MAX)
        return 0;
    struct stat st;
    autoclose int fd = source_open(site->host, step->path, O_PATH, &st);
    if (fd >= 0 && S_ISREG(st.st_mode) && st.st_ino == step->new_ino)
        utimensat(AT_FDCWD, file_fd_path(fd).text, NULL, 0);
    return 0;
}

void source_touch(const struct journal *journal)
{
    static const struct pass passes[] = {{touch, false, "set the time of"}, {0}};
    struct error err;
    if (steps_run(passes, journal, NULL, &err) < 0)
        report("%s", err.message);
}
