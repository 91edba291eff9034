#include "draft/review/decide/remainder.h"

#include <fcntl.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/path.h"
#include "draft/content.h"

void remainder_free(struct remainder *remainder)
{
    if (!remainder)
        return;
    buffer_free(&remainder->draft);
    buffer_free(&remainder->base);
    free(remainder);
}

/* An old record keeps its serial, so the file stays tied to it. */
static int store_base(const struct remainder *remainder, int records)
{
    const struct change *change = remainder->base_of;
    struct origin origin = change->origin;
    if (!origin.path || !S_ISREG(origin.mode))
        origin = (struct origin){.serial = (uint64_t)clock_read_ns(CLOCK_REALTIME),
                                 .uid = change_owner(change)->uid,
                                 .gid = change_owner(change)->gid,
                                 .nlink = 1,
                                 .ino = change->staged_ino,
                                 .path = (char *)change->path};
    origin.mode = remainder->base_mode;
    origin.size = remainder->base.length;
    origin.kept = 1;
    return origin_write(records, &origin, remainder->base.data);
}

static int copy_attributes(const struct change *change, int old, int fd, mode_t mode)
{
    int result = content_copy_xattrs(old, fd, true)
                     ?: content_set_owner(fd, change->draft.uid, change->draft.gid);
    return result ?: fchmod(fd, mode & 07777) < 0 ? -errno : 0;
}

int remainder_open_base(const struct change *change)
{
    autoclose int old = side_open(&change->draft, O_PATH);
    autoclose int fd = old < 0 ? old : file_in_memory(&change->remainder->base);
    int result = fd < 0 ? fd : copy_attributes(change, old, fd, change->remainder->base_mode);
    return result ?: steal_fd(&fd);
}

static int rewrite_file(const struct change *change, const struct side *content, int parent)
{
    const char *name = path_name(change->path);
    autoclose int old = side_open(&change->draft, O_PATH);
    if (old < 0 || unlinkat(parent, name, 0) < 0)
        return old < 0 ? old : -errno;
    autoclose int fd = file_open_beneath(parent, name, O_WRONLY | O_CREAT | O_EXCL, 0600, 0);
    if (fd < 0)
        return fd;
    struct tag tag;
    int result = file_write_all(fd, content->data, content->size);
    if (result == 0 && tag_read(old, "", &tag) == 0)
        result = tag_write(fd, tag);
    return result ?: copy_attributes(change, old, fd, content->mode);
}

int remainder_store(const struct change *change, const struct folders *next, int parent)
{
    const struct remainder *remainder = change->remainder;
    struct side content = {SIDE_MEMORY, .data = remainder->draft.data,
                           .size = remainder->draft.length, .mode = remainder->draft_mode};
    int same = side_same(&content, &change->draft);
    int result = same < 0 ? same : same ? 0 : rewrite_file(change, &content, parent);
    return result ?: remainder->base_of ? store_base(remainder, next->base) : 0;
}
