#include "draft/pin/stale.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "base/number.h"
#include "base/path.h"
#include "draft/content.h"
#include "draft/review/text_merge.h"
#include "draft/snapshot/snapshot.h"

#define MERGED "merged.new" /* in the layer's top folder */

struct stale_file {
    const struct folders *folders;
    struct origin origin, now;
    struct buffer base, host, draft, merged;
    int parent, copy;
    struct stat st; /* of the copy */
};

static void stale_file_free(struct stale_file *file)
{
    free(file->origin.path);
    buffer_free(&file->base);
    buffer_free(&file->host);
    buffer_free(&file->draft);
    buffer_free(&file->merged);
    close_fd(&file->parent);
    close_fd(&file->copy);
}

static bool read_text(int fd, struct buffer *text)
{
    buffer_puts(text, "");
    return file_read_all(fd, FORMAT_CONTENT_MAX, text) == 0 && strlen(text->data) == text->length;
}

/* A live file is ignored, or the session may not read it. */
static bool read_host(struct stale_file *file, struct source *snapshot, dev_t root_dev)
{
    const struct origin *origin = &file->origin;
    if (snapshot_is_live(snapshot, origin->path))
        return false;
    struct stat st;
    autoclose int found = source_open(snapshot, origin->path, O_PATH, &st);
    if (found < 0 || !S_ISREG(st.st_mode) || st.st_nlink > 1 ||
        (st.st_ino == origin->ino && time_ns(st.st_ctim) == origin->ctime_ns))
        return false;
    file->now = *origin;
    autoclose int fd = open(file_fd_path(found).text, O_RDONLY | O_CLOEXEC);
    return fd >= 0 && snapshot_stamp(snapshot, origin->path, fd, root_dev, &file->now) == 0 &&
           read_text(fd, &file->host) && file->host.length == file->now.size;
}

/* The lease is refused while anybody has the copy open for writing, and makes the next one wait. */
static bool read_copy(struct stale_file *file)
{
    file->parent = content_open_parent(file->folders->tree, file->origin.path);
    autoclose int found =
        file_open_beneath(file->parent, path_name(file->origin.path), O_PATH, 0, 0);
    if (found < 0 || fstat(found, &file->st) < 0 || !S_ISREG(file->st.st_mode) ||
        file->st.st_nlink > 1)
        return false;
    file->copy = open(file_fd_path(found).text, O_RDONLY | O_CLOEXEC);
    return file->copy >= 0 && fcntl(file->copy, F_SETSIG, SIGURG) == 0 &&
           fcntl(file->copy, F_SETLEASE, F_RDLCK) == 0 && read_text(file->copy, &file->draft);
}

static bool write_merged(const struct stale_file *file)
{
    unlinkat(file->folders->top, MERGED, 0);
    autoclose int fd =
        openat(file->folders->top, MERGED, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    struct tag tag;
    mode_t by_host = (mode_t)(file->origin.mode ^ file->now.mode);
    mode_t mode = ((file->st.st_mode & ~by_host) | (file->now.mode & by_host)) & 0777;
    return fd >= 0 && file_write_all(fd, file->merged.data, file->merged.length) == 0 &&
           (tag_read(file->copy, "", &tag) < 0 || tag_write(fd, tag) == 0) &&
           content_copy_xattrs(file->copy, fd, true) == 0 && fchmod(fd, mode) == 0 &&
           content_set_owner(fd, file->st.st_uid, file->st.st_gid) == 0 && fdatasync(fd) == 0;
}

/* Meanwhile the session may have put another file under the name, or begun to open the copy. */
static bool exchange(const struct stale_file *file)
{
    int top = file->folders->top;
    const char *name = path_name(file->origin.path);
    struct stat st;
    if (renameat2(top, MERGED, file->parent, name, RENAME_EXCHANGE) < 0)
        return false;
    if (fstatat(top, MERGED, &st, AT_SYMLINK_NOFOLLOW) == 0 && st.st_ino == file->st.st_ino &&
        st.st_nlink == 1 && fcntl(file->copy, F_GETLEASE) == F_RDLCK)
        return true;
    renameat2(top, MERGED, file->parent, name, RENAME_EXCHANGE);
    return false;
}

/* If the record is not replaced, both sides have made the same change, which merges. */
static bool merge_file(const struct folders *folders, uint64_t key, struct source *snapshot,
                       dev_t root_dev)
{
    AUTO(stale_file_free) struct stale_file file = {folders, .parent = -1, .copy = -1};
    buffer_puts(&file.base, "");
    if (origin_read(folders->base, key, &file.origin, &file.base) < 0 || !file.origin.kept ||
        !S_ISREG(file.origin.mode) || file.origin.nlink > 1 ||
        !read_host(&file, snapshot, root_dev))
        return false;
    bool is_unchanged = file.origin.mode == file.now.mode && file.base.length == file.host.length &&
                        memcmp(file.base.data, file.host.data, file.base.length) == 0;
    if (is_unchanged || strlen(file.base.data) != file.base.length || !read_copy(&file) ||
        text_merge(&file.base, &file.host, &file.draft, &file.merged) <= 0)
        return false;
    bool is_merged = write_merged(&file) && exchange(&file);
    unlinkat(folders->top, MERGED, 0);
    if (is_merged && origin_write(folders->base, &file.now, file.host.data) < 0)
        report("the host's change of %s will show as the draft's", file.origin.path);
    return is_merged;
}

size_t stale_merge(const char *workspace, const struct folders *folders, const struct pin *pin)
{
    struct source *snapshot = snapshot_open(workspace, pin, source_open_directory(pin->host_dir));
    struct stat root;
    autoclose int fd = snapshot ? source_open(snapshot, "", O_PATH, &root) : -1;
    size_t count = 0;
    autodir struct dir list = dir_open_sorted(folders->base, "");
    EACH_DIR_ENTRY (entry, &list) {
        uint64_t key;
        if (fd >= 0 && number_parse(entry->d_name, 16, UINT64_MAX, &key) == 0)
            count += merge_file(folders, key, snapshot, root.st_dev);
    }
    source_free(snapshot);
    return count;
}
