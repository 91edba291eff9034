/* Copying the files that no earlier snapshot has. The host may be changing them. */
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/file_copy.h"
#include "base/parallel.h"
#include "draft/content.h"
#include "draft/pin/scan.h"

enum {
    TRIES_MAX = 3,
    TICK_NS = 20000000, /* the kernel's clock for files moves at least this often */
    COARSE_TICK_NS = 2000000000,
    AHEAD_BYTES = 128 << 10, /* of each file; the kernel reads ahead within a longer one */
};

struct copying {
    struct scan *scan;
    struct builder *builder;
    const struct pending_copy *items;
    size_t count;
    struct batch_ref first;
    atomic_size_t done;
    const struct pending_copy *_Atomic failed;
};

static char *path_of(const struct pending_copy *item)
{
    const struct scanned_dir *dir = item->dir;
    return content_join(dir->path, item->file ? new_dir_name(dir->file->dir, item->file) : "");
}

/* A change within the same tick of the file system's clock would leave the ctime as it is. */
static bool is_racy(const struct stat *st)
{
    int64_t age = clock_read_ns(CLOCK_REALTIME) - (int64_t)time_ns(st->st_ctim);
    return age < (st->st_ctim.tv_nsec ? TICK_NS : COARSE_TICK_NS);
}

/* 1 if the file has changed during the copy, else 0. */
static int copy_once(const struct copying *copying, const char *path, bool is_object,
                     struct stored_file *stored)
{
    const struct scan *scan = copying->scan;
    mode_t type = stored->mode & S_IFMT;
    struct stat st, after;
    autoclose int fd = source_open(
        scan->host, path, type == S_IFLNK ? O_PATH : O_RDONLY | O_NONBLOCK | O_NOCTTY, &st);
    if (fd < 0 || (st.st_mode & S_IFMT) != type)
        return fd < 0 ? fd : -ENOENT;
    /* A directory's times go with the names that the scan has found. */
    if (type != S_IFDIR)
        stored_set_stat(stored, &st, scan->root_dev);
    if (is_object && type == S_IFREG) {
        stored->nlink = 1;
        if (builder_link(copying->builder, fd, stored) == 0)
            return 0;
    }
    struct origin stamp = {0};
    int result = st.st_nlink > 1 ? origin_stamp(&stamp, fd, scan->root_dev) : 0;
    stored->birth_ns = stamp.birth_ns;
    stored->flags |= is_racy(&st) ? STORED_RACY : 0;
    result = result ?: builder_copy(copying->builder, fd, &st, stored);
    if (result < 0 || type != S_IFREG || is_object)
        return result;
    return fstat(fd, &after) < 0 ? -errno : time_ns(after.st_ctim) != time_ns(st.st_ctim);
}

static int copy_file(const struct copying *copying, const struct pending_copy *item,
                     struct new_file *file)
{
    autofree char *path = path_of(item);
    int result = path ? copy_once(copying, path, item->is_object, &file->stored) : -ENOMEM;
    for (int tries = 1; result > 0 && tries < TRIES_MAX; tries++) {
        unlinkat(copying->builder->batches->dir, batch_copy_path(file->stored.copy).text, 0);
        result = copy_once(copying, path, item->is_object, &file->stored);
    }
    if (result >= 0 || !item->file)
        return result < 0 ? result : 0;
    if (result == -EACCES)
        file->stored = (struct stored_file){.name = file->stored.name, .flags = STORED_LIVE};
    else if (content_is_gone(result) && item->dir->area == AREA_FILES)
        file->is_dropped = true;
    else
        return content_is_gone(result) ? -EAGAIN : result;
    return 0;
}

/* Whether a copy of `fd` would wait for the disk. A reflink reads no content. */
static bool is_cold(const struct copying *copying, int fd)
{
    void *page = mmap(NULL, 1, PROT_READ, MAP_SHARED, fd, 0);
    if (page == MAP_FAILED)
        return false;
    unsigned char state;
    bool is_cached = mincore(page, 1, &state) < 0 || (state & 1);
    munmap(page, 1);
    return !is_cached && !file_can_reflink(fd, copying->builder->batches->dir);
}

/* Starts the reads of a folder's files together, unless the first of them needs none. */
static void read_ahead(const struct copying *copying, size_t first)
{
    bool is_first = true;
    for (size_t i = first; i < MIN(first + BATCH_FOLDER_FILES, copying->count); i++) {
        const struct pending_copy *item = &copying->items[i];
        if (!item->file || item->is_object || !S_ISREG(item->file->stored.mode) ||
            item->file->stored.size == 0)
            continue;
        autofree char *path = path_of(item);
        struct stat st;
        autoclose int fd =
            path ? source_open(copying->scan->host, path, O_RDONLY | O_NONBLOCK | O_NOCTTY, &st)
                 : -1;
        if (fd < 0 || !S_ISREG(st.st_mode) || (is_first && !is_cold(copying, fd)))
            return;
        is_first = false;
        posix_fadvise(fd, 0, AHEAD_BYTES, POSIX_FADV_WILLNEED);
    }
}

static int copy_nth(void *context, size_t index)
{
    struct copying *copying = context;
    const struct pending_copy *item = &copying->items[index];
    struct new_file *file = item->file ?: item->dir->file;
    if (index % BATCH_FOLDER_FILES == 0)
        read_ahead(copying, index);
    if (file->stored.flags & STORED_LIVE)
        return 0;
    file->stored.copy = copying->first;
    file->stored.copy.number += (uint32_t)index;
    int result = copy_file(copying, item, file);
    if (result < 0)
        copying->failed = item;
    size_t done = ++copying->done;
    if (copying->scan->pinner->progress)
        copying->scan->pinner->progress(done, copying->count);
    return result;
}

/* With the time of the host's edit, which may precede the session's last build, make would miss it.
 */
static void touch(struct stored_file *file, const struct stored_file *old, struct timespec now)
{
    bool is_as_it_was = file->ino == old->ino && stored_same_ctime(file, old);
    if (is_as_it_was)
        now = (struct timespec){old->mtime, old->mtime_ns};
    if (is_as_it_was ? !(old->flags & STORED_TOUCHED)
                     : file->size == old->size && stored_same_mtime(file, old))
        return;
    file->mtime = now.tv_sec;
    file->mtime_ns = (uint32_t)now.tv_nsec;
    file->flags |= STORED_TOUCHED;
}

static void touch_replaced(const struct scan *scan)
{
    EACH_SCANNED_DIR (dir, scan) {
        const struct replaced_file *items = (struct replaced_file *)dir->replaced.data;
        for (size_t i = 0; i < dir->replaced.length / sizeof *items; i++) {
            if (!(items[i].file->stored.flags & STORED_LIVE))
                touch(&items[i].file->stored, items[i].old, scan->pinner->began);
        }
    }
}

int copy_scanned(struct scan *scan, struct builder *builder, struct error *err)
{
    autobuffer struct buffer items = {0};
    EACH_SCANNED_DIR (dir, scan) {
        if (dir->copies.length)
            buffer_append(&items, dir->copies.data, dir->copies.length);
    }
    struct copying copying = {scan, builder, (struct pending_copy *)items.data,
                              items.length / sizeof *copying.items};
    int result = items.failed ? -ENOMEM : builder_reserve(builder, copying.count, &copying.first);
    /* Each thread has a folder of the batch to itself. */
    result = result ?: parallel_for(copying.count, BATCH_FOLDER_FILES, copy_nth, &copying);
    if (result == 0) {
        touch_replaced(scan);
        return 0;
    }
    autofree char *path = copying.failed ? path_of(copying.failed) : NULL;
    return error_system(err, result, "cannot copy %s/%s into a snapshot in %s",
                        scan->capture->manifest->host_dir, path ?: "", scan->pinner->workspace);
}
