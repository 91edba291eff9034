/* Making the new files of an `apply`, under their temporary names. */
#include <fcntl.h>
#include <string.h>
#include <sys/xattr.h>

#include "base/file.h"
#include "base/file_copy.h"
#include "draft/content.h"
#include "draft/review/apply/steps.h"

static void add_step(struct journal *journal, const struct change *change)
{
    const struct change *anchor = change->parent;
    while (anchor && !(side_is_dir(&anchor->host) && side_is_dir(&anchor->result)))
        anchor = anchor->parent;
    struct step step = {.anchor = anchor ? strlen(anchor->path) : 0,
                        .old_mode = change->host.mode,
                        .old_ctime_ns = change->host.ctime_ns,
                        .new_mode = change->result.mode,
                        .layer = change->overlay->name,
                        .host_dir = change->overlay->manifest.host_dir,
                        .path = change->path};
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

static int stage_one(const struct site *site, struct step *step, struct change *change)
{
    if (site->anchor < 0)
        return site->anchor;
    bool linked = link_moved(site, change);
    autoclose int fd = linked ? open_made(site, S_IFREG) : make_node(site, change);
    int result = fd < 0 ? fd : linked ? 0 : set_attributes(change, fd);
    struct stat st;
    if (result < 0 || fstat(fd, &st) < 0)
        return result ?: -errno;
    change->staged_ino = st.st_ino;
    step->new_size = (uint64_t)st.st_size;
    step->new_mtime_ns = time_ns(st.st_mtim);
    return 0;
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
    int result = journal_save(journal, STAGE_PREPARING, err);
    if (result < 0)
        return result;
    autoclose int backups = backups_open(journal, true);
    if (backups < 0)
        return error_system(err, backups, "cannot make a folder in %s", journal->workspace);
    size_t index = 0;
    SITE(site);
    EACH_OVERLAY (overlay, review) {
        EACH_CHANGE (change, overlay) {
            struct step *step = change->acts ? journal_step(journal, index++) : NULL;
            if (!step || !step->new_mode || step_is_chmod(step))
                continue;
            result = site_enter(&site, journal, index - 1) ?: stage_one(&site, step, change);
            if (result < 0)
                return change_fail(change, result, "write", err);
        }
    }
    return steps_sync(journal, review, err);
}
