/* Making the new files of an `apply`, under their temporary names. */
#include <fcntl.h>
#include <string.h>
#include <sys/xattr.h>

#include "base/file.h"
#include "base/file_copy.h"
#include "draft/content.h"
#include "draft/review/apply/steps.h"
#include "draft/review/progress.h"

static void add_step(struct journal *journal, struct change *change)
{
    change->step = journal_count(journal);
    const struct change *anchor = change->parent;
    while (anchor && !(side_is_dir(&anchor->host) && side_is_dir(&anchor->result)))
        anchor = anchor->parent;
    struct step step = {.anchor = anchor ? strlen(anchor->path) : 0,
                        .old_mode = change->host.mode,
                        .old_ctime_ns = change->host.ctime_ns,
                        .new_mode = change->result.mode,
                        .layer = change->overlay->name,
                        .host_dir = change->overlay->manifest.host_dir,
                        .path = change->path,
                        .old_ino = change->host.ino,
                        .old_size = change->host.size,
                        .old_mtime_ns = change->host.mtime_ns};
    buffer_append(&journal->steps, &step, sizeof step);
}

/* A file that was only moved stays the same file, and costs no copy. */
static bool link_moved(const struct site *site, const struct change *change)
{
    const struct side *result = &change->result;
    const struct change *from = change->from;
    if (!from || result->where != SIDE_HOST || strcmp(result->path, from->path) != 0 ||
        result->mode != from->host.mode || !S_ISREG(result->mode))
        return false;
    autoclose int fd = side_open(result, O_PATH);
    return fd >= 0 && linkat(AT_FDCWD, file_fd_path(fd).text, site->anchor, site->new.text,
                             AT_SYMLINK_FOLLOW) == 0;
}

/* Returns the descriptor that made the file. */
static int make_file(const struct site *site, const struct change *change)
{
    const struct side *result = &change->result;
    autoclose int fd =
        file_open_beneath(site->anchor, site->new.text, O_WRONLY | O_CREAT | O_EXCL, 0600, 0);
    if (fd < 0)
        return fd;
    autoclose int from = result->data ? -1 : side_open(result, O_RDONLY);
    int done = result->data ? file_write_all(fd, result->data, result->size)
               : from < 0   ? from
                            : file_copy(from, fd);
    return done < 0 ? done : site->sync_each && fdatasync(fd) < 0 ? -errno : steal_fd(&fd);
}

/*
 * Whoever can write the directory can put another file under the temporary name, and root must not
 * give that one away. A symlink and an empty directory hold nothing to give.
 */
static int open_made(const struct site *site, mode_t mode)
{
    autoclose int fd = file_open_beneath(site->anchor, site->new.text, O_PATH, 0, 0);
    struct stat st;
    if (fd < 0 || fstat(fd, &st) < 0)
        return fd < 0 ? fd : -errno;
    if ((st.st_mode & S_IFMT) != (mode & S_IFMT) || (S_ISDIR(mode) && !content_is_empty(fd)))
        return -ESTALE;
    return steal_fd(&fd);
}

/* Returns a descriptor of what it made. */
static int make_node(const struct site *site, const struct change *change)
{
    const struct side *result = &change->result;
    if (S_ISREG(result->mode))
        return make_file(site, change);
    autobuffer struct buffer target = {0};
    int read = S_ISDIR(result->mode) ? 0 : side_read(result, &target);
    if (read < 0)
        return read;
    int made = S_ISDIR(result->mode) ? mkdirat(site->anchor, site->new.text, 0700)
                                     : symlinkat(target.data, site->anchor, site->new.text);
    return made < 0 ? -errno : open_made(site, result->mode);
}

/* A directory gets its mode later, once it is filled. */
static int set_attributes(const struct change *change, int fd)
{
    const struct side *result = &change->result;
    const struct side *owner = change_owner(change);
    int owned = content_set_owner(fd, owner->uid, owner->gid);
    if (owned < 0 || S_ISLNK(result->mode))
        return owned;
    /* `diff` shows no access list, so only the host's counts. */
    const struct side *old = change->from ? &change->from->host : &change->host;
    bool was_there = side_same_type(old, result);
    autoclose int host = was_there ? side_open(old, O_PATH) : -1;
    autoclose int draft = side_open(&change->draft, O_PATH);
    if (host >= 0) {
        /* The new file has inherited the directory's default list, which the old one may lack. */
        removexattr(file_fd_path(fd).text, "system.posix_acl_access");
        int copied = content_copy_xattrs(host, fd, true);
        if (copied < 0)
            return copied; /* the list's mask would become the access of the file's group */
    }
    if (draft >= 0)
        content_copy_xattrs(draft, fd, false);
    mode_t mode = S_ISDIR(result->mode) ? (result->mode & S_ISGID) | 0700 : result->mode & 07777;
    return chmod(file_fd_path(fd).text, mode) < 0 ? -errno : 0;
}

struct checksum steps_checksum(int fd, mode_t mode)
{
    autobuffer struct buffer target = {0};
    autoclose int content = S_ISREG(mode) ? open(file_fd_path(fd).text, O_RDONLY | O_CLOEXEC)
                            : S_ISLNK(mode) && content_read_link(fd, &target) == 0
                                ? file_in_memory(&target)
                                : -1;
    return content < 0 ? (struct checksum){0} : checksum_file(content);
}

static int note_staged(struct step *step, int fd)
{
    struct stat st;
    if (fstat(fd, &st) < 0)
        return -errno;
    step->new_ino = st.st_ino;
    step->new_size = (uint64_t)st.st_size;
    step->new_mtime_ns = time_ns(st.st_mtim);
    return 0;
}

static int stage_one(const struct site *site, struct change *change)
{
    if (site->anchor < 0)
        return site->anchor;
    bool linked = link_moved(site, change);
    autoclose int fd = linked ? open_made(site, S_IFREG) : make_node(site, change);
    int result = fd < 0 ? fd : linked ? 0 : set_attributes(change, fd);
    if (result < 0)
        return result;
    if (linked && change->from->acts)
        journal_step(site->journal, change->from->step)->moved_to = change->step + 1;
    site->step->new_checksum = steps_checksum(fd, change->result.mode);
    result = note_staged(site->step, fd);
    change->staged_ino = site->step->new_ino;
    return result;
}

static int copy_directory_attributes(int dir, const char *name, int to)
{
    autoclose int model = file_open_beneath(dir, name, O_PATH | O_DIRECTORY, 0, 0);
    struct stat st;
    if (model < 0 || fstat(model, &st) < 0)
        return model < 0 ? model : -errno;
    /* It has inherited its parent's lists, which the old one may have lacked. */
    removexattr(file_fd_path(to).text, "system.posix_acl_access");
    removexattr(file_fd_path(to).text, "system.posix_acl_default");
    return content_set_owner(to, st.st_uid, st.st_gid) ?: content_copy_xattrs(model, to, true) ?: steps_set_mode(to, 0700);
}

int steps_stage_kept(const struct site *site, int dir, const char *name)
{
    mode_t mode = (mode_t)site->step->new_mode;
    const char *new = site->new.text;
    int result = site->anchor < 0 ? site->anchor
                 : S_ISDIR(mode)
                     ? (mkdirat(site->anchor, new, 0700) < 0 ? -errno : 0)
                     : backup_link_or_copy(dir, name, site->anchor, new, site->sync_each);
    autoclose int fd = result < 0 ? result : open_made(site, mode);
    result = fd < 0 ? fd : S_ISDIR(mode) ? copy_directory_attributes(dir, name, fd) : 0;
    return result ?: note_staged(site->step, fd);
}

static void mark_carried(const struct change *change)
{
    const struct side *result = &change->result;
    struct change *from = change->from;
    if (result->where == SIDE_HOST)
        from = overlay_find(change->overlay, result->path);
    if (from && from != change && (result->where == SIDE_HOST || change->is_merged))
        from->is_carried = true;
}

int steps_begin(struct journal *journal, struct error *err)
{
    int result = journal_save(journal, STAGE_PREPARING, err);
    if (result < 0)
        return result;
    autoclose int backups = backups_open(journal, true);
    return backups < 0
               ? error_system(err, backups, "cannot make a folder in %s", journal->workspace)
               : 0;
}

int steps_stage(struct journal *journal, const struct review *review, struct error *err)
{
    EACH_OVERLAY (overlay, review) {
        EACH_CHANGE (change, overlay) {
            if (!change->acts)
                continue;
            add_step(journal, change);
            mark_carried(change);
        }
    }
    int result = steps_begin(journal, err);
    if (result < 0)
        return result;
    SITE(site);
    EACH_OVERLAY (overlay, review) {
        EACH_CHANGE (change, overlay) {
            if (!change->acts)
                continue;
            struct step *step = journal_step(journal, change->step);
            review_progress("writing files", change->step, journal_count(journal));
            step->is_carried = change->is_carried;
            if (!step->new_mode || step_is_chmod(step))
                continue;
            result = site_enter(&site, journal, change->step) ?: stage_one(&site, change);
            if (result < 0)
                return change_fail(change, result, "write", err);
        }
    }
    return steps_sync(journal, err);
}
