#include "draft/snapshot/batch.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>

#include "base/file.h"
#include "base/lock.h"
#include "base/path.h"
#include "base/table.h"
#include <limits.h>

struct mapped_batch {
    UT_hash_handle hh;
    uint32_t id;
    const char *data;
    size_t size;
    unsigned char checked[]; /* a bit for each possible offset: the listing there is sound */
};

void stored_set_stat(struct stored_file *file, const struct stat *st, dev_t root_dev)
{
    file->dev = st->st_dev == root_dev ? 0 : st->st_dev;
    file->ino = st->st_ino;
    file->size = (uint64_t)st->st_size;
    file->blocks = (uint64_t)st->st_blocks;
    file->mtime = st->st_mtim.tv_sec;
    file->mtime_ns = (uint32_t)st->st_mtim.tv_nsec;
    file->ctime = st->st_ctim.tv_sec;
    file->ctime_ns = (uint32_t)st->st_ctim.tv_nsec;
    file->mode = st->st_mode;
    file->uid = st->st_uid;
    file->gid = st->st_gid;
    file->nlink = (uint32_t)st->st_nlink;
}

const struct stored_file *stored_find(const struct stored_listing *listing, const char *name,
                                      size_t length)
{
    for (size_t low = 0, high = listing ? listing->count : 0; low < high;) {
        const struct stored_file *middle = &listing->files[low + (high - low) / 2];
        const char *other = stored_name(listing, middle);
        int order = strncmp(name, other, length) ?: -(other[length] != '\0');
        if (order == 0)
            return middle;
        if (order < 0)
            high = (size_t)(middle - listing->files);
        else
            low = (size_t)(middle - listing->files) + 1;
    }
    return NULL;
}

int batches_open(struct batches *batches, const char *workspace, bool make)
{
    *batches = (struct batches){-1, PTHREAD_MUTEX_INITIALIZER};
    autofree char *path = path_join(workspace, SNAPSHOTS_FOLDER);
    if (!path)
        return -ENOMEM;
    /* The workspace's folder keeps others out. A profile's user comes in by this descriptor. */
    if (make && ((mkdir(path, 0711) < 0 && errno != EEXIST) || chmod(path, 0711) < 0))
        return -errno;
    batches->dir = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return batches->dir < 0 ? -errno : 0;
}

void batches_close(struct batches *batches)
{
    HASH_DRAIN (batch, batches->mapped) {
        munmap((void *)batch->data, batch->size);
        free(batch);
    }
    close_fd(&batches->dir);
}

int batches_lock(const struct batches *batches)
{
    autoclose int fd = openat(batches->dir, SNAPSHOTS_LOCK, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    return fd < 0 || TEMP_FAILURE_RETRY(flock(fd, LOCK_EX)) < 0 ? -errno : steal_fd(&fd);
}

struct short_name batch_path(uint32_t batch, const char *name)
{
    struct short_name path;
    snprintf(path.text, sizeof path.text, "%08x%s%s", batch, *name ? "/" : "", name);
    return path;
}

struct short_name batch_copy_path(struct batch_ref copy)
{
    struct short_name path;
    snprintf(path.text, sizeof path.text, "%08x/%x/%x", copy.batch,
             copy.number / BATCH_FOLDER_FILES, copy.number);
    return path;
}

static int map_batch(struct batches *batches, uint32_t id, struct mapped_batch **out)
{
    autoclose int fd =
        openat(batches->dir, batch_path(id, BATCH_LISTINGS).text, O_RDONLY | O_CLOEXEC);
    struct stat st;
    if (fd < 0 || fstat(fd, &st) < 0)
        return errno == ENOENT ? -EIO : -errno;
    size_t size = (size_t)st.st_size;
    autofree struct mapped_batch *batch = calloc(1, sizeof *batch + size / 64 + 1);
    void *data = batch ? mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0) : MAP_FAILED;
    if (data == MAP_FAILED)
        return size ? -ENOMEM : -EIO;
    *batch = (struct mapped_batch){.id = id, .data = data, .size = size};
    HASH_ADD(hh, batches->mapped, id, sizeof id, batch);
    if (!batch->hh.tbl) {
        munmap(data, size);
        return -ENOMEM;
    }
    *out = steal_pointer(&batch);
    return 0;
}

static bool is_sound(const struct stored_listing *listing, size_t room)
{
    size_t head = sizeof *listing + (size_t)listing->count * sizeof *listing->files;
    if (listing->size > room || listing->size <= head || ((const char *)listing)[listing->size - 1])
        return false;
    for (size_t i = 0; i < listing->count; i++) {
        if (listing->files[i].name >= listing->size - head)
            return false;
    }
    return true;
}

int batches_listing(struct batches *batches, struct batch_ref ref,
                    const struct stored_listing **listing)
{
    HOLD(&batches->lock);
    struct mapped_batch *batch;
    HASH_FIND(hh, batches->mapped, &ref.batch, sizeof ref.batch, batch);
    int result = batch ? 0 : map_batch(batches, ref.batch, &batch);
    size_t offset = (size_t)ref.number * 8;
    if (result < 0 || !batch || offset + sizeof **listing > batch->size)
        return error_value(result);
    const struct stored_listing *found = (const void *)(batch->data + offset);
    unsigned char *checked = &batch->checked[ref.number / 8], bit = 1 << ref.number % 8;
    if (!(*checked & bit) && !is_sound(found, batch->size - offset))
        return -EIO;
    *checked |= bit;
    *listing = found;
    return 0;
}

int batches_root(struct batches *batches, struct batch_ref ref, const struct stored_file **root)
{
    const struct stored_listing *listing;
    int result = batches_listing(batches, ref, &listing);
    if (result < 0 || listing->count != 1 || !stored_is_dir(listing->files))
        return error_value(result);
    *root = listing->files;
    return 0;
}

int batches_find(struct batches *batches, const struct stored_file *root, const char *path,
                 const struct stored_file **file)
{
    for (*file = root; *path && !((*file)->flags & STORED_LIVE);) {
        if (!S_ISDIR((*file)->mode))
            return S_ISLNK((*file)->mode) ? -ELOOP : -ENOTDIR;
        const struct stored_listing *listing;
        int result = batches_listing(batches, (*file)->listing, &listing);
        size_t length = strcspn(path, "/");
        if (result < 0 || length > NAME_MAX)
            return result ?: -ENAMETOOLONG;
        if (!(*file = stored_find(listing, path, length)))
            return -ENOENT;
        path += length + (path[length] == '/');
    }
    return 0;
}

int batches_sync(const struct batches *batches, uint32_t batch)
{
    struct short_name mark = batch_path(batch, BATCH_SYNCED);
    if (faccessat(batches->dir, mark.text, F_OK, AT_EACCESS) == 0)
        return 0;
    if (syncfs(batches->dir) < 0)
        return -errno;
    /* Without the mark, the next call only syncs again. */
    mknodat(batches->dir, mark.text, S_IFREG | 0600, 0);
    return 0;
}
