#include "draft/snapshot/snapshot.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/param.h>

#include "base/file.h"
#include "base/lock.h"
#include "draft/content.h"

/* Devices that the kernel gives to no file system. */
enum {
    DEV_APART = 0xfffffe01,
    DEV_RENUMBERED = 0xfffffe02,
};

/* An open hash table. */
struct key_set {
    uint64_t *slots;
    size_t size;
};

struct snapshot {
    struct source source;
    struct source *host;
    struct batches batches;
    const struct stored_file *root;
    uint32_t batch; /* the newest that it uses */
    atomic_bool is_synced;
    dev_t host_dev;
    blksize_t block_size;

    /* The index, which is made when it is first needed. */
    pthread_mutex_t index_lock;
    atomic_bool has_index;
    struct key_set inodes;    /* of the stored files */
    struct key_set near_live; /* the listings that have a live name, or lead to one */
};

struct snapshot_dir {
    struct source_dir dir;
    struct snapshot *snapshot;
    const struct stored_listing *listing; /* NULL for a live directory */
    const struct stored_file *stored;
    struct source_dir *host; /* opened for the first live name */
    char path[];
};

static const struct source_ops snapshot_ops;

static struct snapshot *snapshot_of(struct source *source)
{
    return source->ops == &snapshot_ops ? (struct snapshot *)source : NULL;
}

static dev_t device_of(const struct snapshot *snapshot, const struct stored_file *file)
{
    return file->flags & STORED_RENUMBERED ? DEV_RENUMBERED : file->dev ?: snapshot->host_dev;
}

static struct source_file describe(const struct snapshot *snapshot, const struct stored_file *file)
{
    return (struct source_file){{
        .st_dev = device_of(snapshot, file),
        .st_ino = file->ino,
        .st_mode = file->mode,
        .st_nlink = file->nlink,
        .st_uid = file->uid,
        .st_gid = file->gid,
        .st_size = (off_t)file->size,
        .st_blksize = snapshot->block_size,
        .st_blocks = (blkcnt_t)file->blocks,
        .st_atim = {file->mtime, file->mtime_ns},
        .st_mtim = {file->mtime, file->mtime_ns},
        .st_ctim = {file->ctime, file->ctime_ns},
    }};
}

static uint64_t key_of(uint64_t high, uint64_t low)
{
    return (low ^ high << 32) * 0x9e3779b97f4a7c15 | 1;
}

static uint64_t *key_slot(const struct key_set *set, uint64_t key)
{
    size_t at = (key >> 16) % set->size;
    while (set->slots[at] && set->slots[at] != key)
        at = (at + 1) % set->size;
    return &set->slots[at];
}

static bool key_set_fill(struct key_set *set, const struct buffer *keys)
{
    size_t count = keys->length / sizeof(uint64_t);
    free(set->slots);
    set->size = 2 * count + 1;
    set->slots = keys->failed ? NULL : calloc(set->size, sizeof *set->slots);
    for (const uint64_t *key = (uint64_t *)keys->data; set->slots && count > 0; count--, key++)
        *key_slot(set, *key) = *key;
    return set->slots != NULL;
}

struct queued_dir {
    struct batch_ref listing;
    size_t parent; /* its place in the queue; the root is its own */
    bool is_near_live;
};

static void note_live(struct queued_dir *queue, size_t at, struct buffer *keys)
{
    for (; !queue[at].is_near_live; at = queue[at].parent) {
        queue[at].is_near_live = true;
        uint64_t key = key_of(queue[at].listing.batch, queue[at].listing.number);
        buffer_append(keys, &key, sizeof key);
    }
}

/* False for want of memory. */
static bool load_index(struct snapshot *snapshot)
{
    if (snapshot->has_index)
        return true;
    HOLD(&snapshot->index_lock);
    if (snapshot->has_index)
        return true;
    autobuffer struct buffer queue = {0}, inodes = {0}, near_live = {0};
    struct queued_dir next = {snapshot->root->listing};
    buffer_append(&queue, &next, sizeof next);
    for (size_t at = 0; at < queue.length / sizeof next; at++) {
        const struct stored_listing *listing;
        struct batch_ref ref = ((struct queued_dir *)queue.data)[at].listing;
        bool is_read = batches_listing(&snapshot->batches, ref, &listing) == 0, has_live = !is_read;
        for (size_t i = 0; is_read && i < listing->count; i++) {
            const struct stored_file *file = &listing->files[i];
            uint64_t key = key_of(device_of(snapshot, file), file->ino);
            if (file->flags & STORED_LIVE)
                has_live = true;
            else
                buffer_append(&inodes, &key, sizeof key);
            next = (struct queued_dir){file->listing, at};
            if (stored_is_dir(file))
                buffer_append(&queue, &next, sizeof next);
        }
        if (has_live)
            note_live((struct queued_dir *)queue.data, at, &near_live);
    }
    snapshot->has_index = !queue.failed && key_set_fill(&snapshot->inodes, &inodes) &&
                          key_set_fill(&snapshot->near_live, &near_live);
    return snapshot->has_index;
}

bool snapshot_has_inode(struct source *source, const struct stat *st)
{
    struct snapshot *snapshot = snapshot_of(source);
    return snapshot && load_index(snapshot) &&
           *key_slot(&snapshot->inodes, key_of(st->st_dev, st->st_ino));
}

void snapshot_keep_apart(struct source *source, struct stat *st)
{
    if (snapshot_has_inode(source, st))
        st->st_dev = DEV_APART;
}

static int find(struct snapshot *snapshot, const char *path, const struct stored_file **file)
{
    return batches_find(&snapshot->batches, snapshot->root, path, file);
}

bool snapshot_is_live(struct source *source, const char *path)
{
    struct snapshot *snapshot = snapshot_of(source);
    const struct stored_file *file;
    return !snapshot || (find(snapshot, path, &file) == 0 && (file->flags & STORED_LIVE));
}

int snapshot_stat(struct source *source, const char *path, struct stat *st)
{
    struct snapshot *snapshot = snapshot_of(source);
    const struct stored_file *file = NULL;
    int result = snapshot ? find(snapshot, path, &file) : 0;
    if (result < 0 || !file || (file->flags & STORED_LIVE))
        return result ?: -EREMOTE;
    *st = describe(snapshot, file).st;
    return 0;
}

int snapshot_stamp(struct source *source, const char *path, int fd, dev_t root_dev,
                   struct origin *origin)
{
    struct snapshot *snapshot = snapshot_of(source);
    const struct stored_file *file = NULL;
    int result = snapshot ? find(snapshot, path, &file) : 0;
    if (result < 0 || !file || (file->flags & STORED_LIVE)) {
        result = result ?: origin_stamp(origin, fd, root_dev);
        if (result == 0 &&
            snapshot_has_inode(
                source, &(struct stat){.st_dev = origin->dev ?: root_dev, .st_ino = origin->ino}))
            origin->dev = DEV_APART;
        return result;
    }
    const struct stat st = describe(snapshot, file).st;
    origin->mode = st.st_mode;
    origin->uid = st.st_uid;
    origin->gid = st.st_gid;
    origin->nlink = st.st_nlink;
    origin->dev = st.st_dev == root_dev ? 0 : st.st_dev;
    origin->ino = st.st_ino;
    origin->birth_ns = file->birth_ns;
    origin->size = file->size;
    origin->mtime_ns = time_ns(st.st_mtim);
    origin->ctime_ns = time_ns(st.st_ctim);
    return 0;
}

static int live_result(struct snapshot *snapshot, int result, struct source_file *file)
{
    if (result >= 0)
        snapshot_keep_apart(&snapshot->source, &file->st);
    return result;
}

/* The host may have put a file or a symlink in the place of the directory that has a live name. */
static bool has_lost_parent(struct snapshot *snapshot, const char *path, int result)
{
    autofree char *parent = result == -ENOTDIR || result == -ELOOP ? content_parent(path) : NULL;
    const struct stored_file *stored;
    if (!parent || find(snapshot, parent, &stored) < 0 || !stored_is_dir(stored))
        return false;
    autoclose int fd = snapshot->host->ops->open_host_dir(snapshot->host, parent);
    return content_is_gone(fd);
}

static int open_copy(struct snapshot *snapshot, const struct stored_file *file, int flags)
{
    autoclose int fd = file_open_beneath(snapshot->batches.dir, batch_copy_path(file->copy).text,
                                         flags & ~O_NOATIME, 0, 0);
    /* A loss of power can leave a copy short. */
    struct stat st;
    if (fd == -ENOENT || (fd >= 0 && S_ISREG(file->mode) &&
                          (fstat(fd, &st) < 0 || (uint64_t)st.st_size != file->size)))
        return -EIO;
    return steal_fd(&fd);
}

static int snapshot_open_file(struct source *source, const char *path, int flags,
                              mode_t mode UNUSED, bool change, struct source_file *file)
{
    struct snapshot *snapshot = (struct snapshot *)source;
    if (change || (flags & O_CREAT) || (!(flags & O_PATH) && (flags & O_ACCMODE) != O_RDONLY))
        return -EROFS;
    const struct stored_file *stored;
    int result = find(snapshot, path, &stored);
    if (result < 0)
        return result;
    if (stored->flags & STORED_LIVE) {
        int fd = snapshot->host->ops->open(snapshot->host, path, flags, 0, false, file);
        return has_lost_parent(snapshot, path, fd) ? -ENOENT : live_result(snapshot, fd, file);
    }
    *file = describe(snapshot, stored);
    return open_copy(snapshot, stored, flags);
}

static int snapshot_open_host_dir(struct source *source, const char *path)
{
    struct snapshot *snapshot = (struct snapshot *)source;
    const struct stored_file *stored;
    int result = find(snapshot, path, &stored);
    bool is_live = result == 0 && (stored->flags & STORED_LIVE);
    if (!is_live && (result < 0 || !S_ISDIR(stored->mode)))
        return result ?: -ENOTDIR;
    int fd = snapshot->host->ops->open_host_dir(snapshot->host, path);
    return !is_live && content_is_gone(fd) ? -ENODATA : fd;
}

/* The host can also rename or replace a directory on the way to a live name. */
static bool snapshot_follows_host(struct source *source, const char *path)
{
    struct snapshot *snapshot = (struct snapshot *)source;
    const struct stored_file *stored;
    int result = find(snapshot, path, &stored);
    if (result < 0)
        return !content_is_gone(result);
    if (!stored_is_dir(stored))
        return stored->flags & STORED_LIVE;
    return !load_index(snapshot) ||
           *key_slot(&snapshot->near_live, key_of(stored->listing.batch, stored->listing.number));
}

static int open_host_side(struct snapshot_dir *dir)
{
    struct source *host = dir->snapshot->host;
    return dir->host ? 0 : host->ops->dir_open(host, dir->path, &dir->host);
}

static int snapshot_dir_open(struct source *source, const char *path, struct source_dir **out)
{
    struct snapshot *snapshot = (struct snapshot *)source;
    autofree struct snapshot_dir *dir = malloc(sizeof *dir + strlen(path) + 1);
    if (!dir)
        return -ENOMEM;
    *dir = (struct snapshot_dir){{&snapshot_ops}, snapshot};
    stpcpy(dir->path, path);
    int result = find(snapshot, path, &dir->stored);
    if (result == 0)
        result = dir->stored->flags & STORED_LIVE ? open_host_side(dir)
                 : !S_ISDIR(dir->stored->mode)
                     ? -ENOTDIR
                     : batches_listing(&snapshot->batches, dir->stored->listing, &dir->listing);
    if (result == 0)
        *out = steal_pointer(&dir);
    return result;
}

static int snapshot_dir_stat(struct source_dir *base, const char *name, struct source_file *file)
{
    struct snapshot_dir *dir = (struct snapshot_dir *)base;
    const struct stored_file *stored = stored_find(dir->listing, name, strlen(name));
    if (dir->listing && !stored)
        return -ENOENT;
    if (stored && !(stored->flags & STORED_LIVE)) {
        *file = describe(dir->snapshot, stored);
        return 0;
    }
    int result = open_host_side(dir) ?: dir->host->ops->dir_stat(dir->host, name, file);
    return content_is_gone(result) ? -ENOENT : live_result(dir->snapshot, result, file);
}

static int snapshot_dir_list(struct source_dir *base, source_entry_fn *each, void *context)
{
    struct snapshot_dir *dir = (struct snapshot_dir *)base;
    if (!dir->listing)
        return dir->host->ops->dir_list(dir->host, each, context);
    int result = 0;
    for (size_t i = 0; result == 0 && i < dir->listing->count; i++) {
        const struct stored_file *stored = &dir->listing->files[i];
        const char *name = stored_name(dir->listing, stored);
        struct source_file file = {{.st_ino = stored->ino, .st_mode = stored->mode}};
        if (!(stored->flags & STORED_LIVE) || snapshot_dir_stat(base, name, &file) == 0)
            result = each(context, name, IFTODT(file.st.st_mode), file.st.st_ino);
    }
    return result;
}

static void snapshot_dir_close(struct source_dir *base)
{
    struct snapshot_dir *dir = (struct snapshot_dir *)base;
    if (dir->host)
        dir->host->ops->dir_close(dir->host);
    free(dir);
}

static int snapshot_sync(struct source *source)
{
    struct snapshot *snapshot = (struct snapshot *)source;
    int result = snapshot->is_synced ? 0 : batches_sync(&snapshot->batches, snapshot->batch);
    snapshot->is_synced = result == 0;
    return result;
}

static void snapshot_free(struct source *source)
{
    struct snapshot *snapshot = (struct snapshot *)source;
    source_free(snapshot->host);
    batches_close(&snapshot->batches);
    free(snapshot->inodes.slots);
    free(snapshot->near_live.slots);
    free(snapshot);
}

static const struct source_ops snapshot_ops = {
    .open = snapshot_open_file,
    .open_host_dir = snapshot_open_host_dir,
    .dir_open = snapshot_dir_open,
    .dir_list = snapshot_dir_list,
    .dir_stat = snapshot_dir_stat,
    .dir_close = snapshot_dir_close,
    .free = snapshot_free,
    .sync = snapshot_sync,
    .follows_host = snapshot_follows_host,
};

struct source *snapshot_open(const char *workspace, const struct pin *pin, struct source *host)
{
    struct snapshot *snapshot = host ? malloc(sizeof *snapshot) : NULL;
    if (!snapshot) {
        source_free(host);
        return NULL;
    }
    *snapshot = (struct snapshot){{&snapshot_ops},
                                  host,
                                  {.dir = -1},
                                  .batch = pin->root.batch,
                                  .index_lock = PTHREAD_MUTEX_INITIALIZER};
    struct stat st = {0};
    autoclose int root = source_open(host, "", O_PATH, &st);
    snapshot->host_dev = st.st_dev;
    snapshot->block_size = st.st_blksize;
    int result = MIN(root, 0) ?: batches_open(&snapshot->batches, workspace, false)
                     ?: batches_root(&snapshot->batches, pin->root, &snapshot->root);
    if (result == 0)
        return &snapshot->source;
    snapshot_free(&snapshot->source);
    errno = -result;
    return NULL;
}
