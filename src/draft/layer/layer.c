/* Opening a layer, and opening files in it. */
#include <fcntl.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "base/tree.h"
#include "draft/checkpoint/restore.h"
#include "draft/layer/internal.h"

struct layer *layer_lock(struct layer *layer, bool write)
{
    if (lookup_knows_too_many(layer)) {
        pthread_rwlock_wrlock(&layer->lock);
        lookup_forget_dir(layer, NULL);
        pthread_rwlock_unlock(&layer->lock);
    }
    if (write)
        pthread_rwlock_wrlock(&layer->lock);
    else
        pthread_rwlock_rdlock(&layer->lock);
    if (write)
        layer->is_writing = true;
    return layer;
}

void layer_unlock(struct layer **layer)
{
    if ((*layer)->is_writing) {
        (*layer)->is_writing = false;
        (*layer)->additions++;
    }
    pthread_rwlock_unlock(&(*layer)->lock);
}

int layer_become_self(struct layer *layer)
{
    return layer->switches ? setfsuid(0) : 0;
}

void layer_become_user(const int *uid)
{
    if (*uid != 0)
        setfsuid((uid_t)*uid);
}

int layer_begin_change(struct layer *layer)
{
    if (layer->held)
        return -EBUSY;
    int result = change_log_begin(layer);
    if (result < 0 || layer->changed)
        return result;
    AS_SELF(layer);
    int top = layer->folders.top;
    result = faccessat(top, FORMAT_CHANGED, F_OK, AT_EACCESS) < 0 ? sync_manifest(layer) : 0;
    if (result < 0)
        return result;
    if (mknodat(top, FORMAT_CHANGED, S_IFREG | 0600, 0) < 0 && errno != EEXIST)
        return -errno;
    layer->changed = true;
    return 0;
}

int layer_fill(struct layer *layer, int fd)
{
    if (!layer->has_deferred)
        return 0;
    AS_SELF(layer);
    return deferred_fill(layer->folders.top, fd);
}

/* Hands over the O_PATH descriptor *fd, or opens its file as `flags` say. */
static int open_as(int *fd, const struct stat *st, int flags)
{
    if ((flags & O_DIRECTORY) && !S_ISDIR(st->st_mode))
        return -ENOTDIR;
    if (flags & O_PATH)
        return steal_fd(fd);
    if (S_ISLNK(st->st_mode))
        return -ELOOP;
    int opened = open(file_fd_path(*fd).text, (flags & ~O_NOFOLLOW) | O_CLOEXEC | O_NOCTTY);
    return opened < 0 ? -errno : opened;
}

/* Fills in `file` as the session sees it, and leaves the descriptor to use in found->fd. */
static int see(struct layer *layer, struct lookup *found, struct source_file *file)
{
    *file = (struct source_file){found->st, found->kind == FOUND_HOST};
    if (found->kind != FOUND_HOST) {
        int result =
            found->kind == FOUND_TREE ? describe_copy(layer, found->fd, "", &file->st) : -ENOENT;
        if (result == 0 && S_ISDIR(file->st.st_mode))
            describe_shown(layer, found->path, &file->st);
        return result;
    }
    int copy = -1;
    int result = has_other_names(&file->st)
                     ? describe_linked(layer, found->host_path, found->fd, &file->st, &copy)
                     : 0;
    if (copy >= 0) {
        close_fd(&found->fd);
        found->fd = copy;
        file->is_copied_elsewhere = true;
        file->borrowed = false;
    }
    return result;
}

/* What the open would fail with after the copy, so that none is made in vain. */
static int check_access(const struct lookup *found, int flags)
{
    if ((flags & O_DIRECTORY) && !S_ISDIR(found->st.st_mode))
        return -ENOTDIR;
    if (flags & O_PATH)
        return 0;
    int mode = flags & O_ACCMODE;
    if (S_ISLNK(found->st.st_mode) || (S_ISDIR(found->st.st_mode) && mode != O_RDONLY))
        return S_ISLNK(found->st.st_mode) ? -ELOOP : -EISDIR;
    int rights = mode == O_RDONLY ? R_OK : mode == O_WRONLY ? W_OK : R_OK | W_OK;
    bool allowed = faccessat(AT_FDCWD, file_fd_path(found->fd).text, rights, AT_EACCESS) == 0;
    return allowed || errno == EROFS ? 0 : -errno;
}

/*
 * Opens a regular file of the tree in one step. -ENOENT if the tree has nothing there, and -EAGAIN
 * for all else. Under the lock, an open must not wait for a FIFO or a lease.
 */
static int open_in_tree(struct layer *layer, const char *path, int flags, struct source_file *file)
{
    bool may_wait = !(flags & O_NONBLOCK);
    autoclose int fd =
        file_open_beneath(layer->folders.tree, path, may_wait ? O_PATH : flags, 0, 0);
    *file = (struct source_file){0};
    if (fd < 0 || may_wait || fstat(fd, &file->st) < 0 || !S_ISREG(file->st.st_mode))
        return fd == -ENOENT ? fd : -EAGAIN;
    return describe_copy(layer, fd, "", &file->st) ?: steal_fd(&fd);
}

/* The common cases: a file of the tree, or reading an untouched one. Otherwise, -EAGAIN. */
static int open_quickly(struct layer *layer, const char *path, int flags, bool change,
                        struct source_file *file)
{
    LOOKUP(found);
    {
        HOLD_LAYER(layer, false);
        int result = lookup_locate(layer, path, &found);
        if (result < 0)
            return result;
        result = found.parent_in_tree ? open_in_tree(layer, path, flags, file) : -ENOENT;
        if (result != -ENOENT || change || !found.host_path)
            return result != -ENOENT ? result : -EAGAIN;
    }
    autoclose int fd = source_open(layer->host, found.host_path, flags, &file->st);
    file->borrowed = true;
    /* A copy under another name may have other permissions, and other failures a closer cause. */
    return (fd < 0 ? fd != -ENOENT : has_other_names(&file->st)) ? -EAGAIN : steal_fd(&fd);
}

static int open_existing(struct layer *layer, const char *path, int flags, bool change,
                         bool with_data, struct source_file *file)
{
    int result = flags & O_PATH ? -EAGAIN : open_quickly(layer, path, flags, change, file);
    while (result == -EAGAIN) {
        LOOKUP(found);
        {
            HOLD_LAYER(layer, false);
            result = lookup_find(layer, path, &found) ?: see(layer, &found, file);
        }
        if (result < 0 || !change || found.kind == FOUND_TREE)
            return result < 0 ? result : open_as(&found.fd, &found.st, flags);
        result = check_access(&found, flags) ?: copy_up(layer, path, with_data) ?: -EAGAIN;
    }
    return result;
}

static int open_new(struct layer *layer, const char *path, int flags, mode_t mode)
{
    if (flags & O_CREAT)
        return change_create(layer, path, flags, mode);
    struct source_file dir;
    autoclose int fd = open_existing(layer, path, O_PATH | O_DIRECTORY, true, true, &dir);
    return fd < 0 ? fd : file_open_beneath(fd, "", flags, mode, 0);
}

static int layer_open(struct source *source, const char *path, int flags, mode_t mode, bool change,
                      struct source_file *file)
{
    struct layer *layer = (struct layer *)source;
    bool creates = (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE;
    change |= creates || (!(flags & O_PATH) && (flags & O_ACCMODE) != O_RDONLY);
    int result = change ? layer_begin_change(layer) : 0;
    if (result < 0)
        return result;
    if (change && !(flags & O_CREAT))
        change_log_add(layer, CHANGE_ONE, FORMAT_TREE, path);
    if (!creates)
        return open_existing(layer, path, flags & ~O_TRUNC, change, !(flags & O_TRUNC), file);
    autoclose int fd = open_new(layer, path, flags & ~O_TRUNC, mode);
    if (fd < 0)
        return fd;
    file->borrowed = false;
    if (fstat(fd, &file->st) < 0)
        return -errno;
    lookup_note_plain(layer, file->st.st_ino, true);
    snapshot_keep_apart(layer->host, &file->st);
    return steal_fd(&fd);
}

static int layer_stat(struct source *source, const char *path, struct source_file *file)
{
    struct layer *layer = (struct layer *)source;
    LOOKUP(found);
    HOLD_LAYER(layer, false);
    return lookup_stat(layer, path, &found) ?: see(layer, &found, file);
}

static bool layer_reserves_xattr(const char *name)
{
    return text_starts_with(name, FORMAT_XATTR_PREFIX);
}

static bool layer_has_moved_directory(struct source *draft)
{
    return ((struct layer *)draft)->has_moved_directory;
}

static bool layer_was_rearranged(struct source *draft)
{
    return atomic_exchange(&((struct layer *)draft)->is_rearranged, false);
}

static int layer_statfs(struct source *source, struct statvfs *space)
{
    return fstatvfs(((struct layer *)source)->folders.top, space) < 0 ? -errno : 0;
}

static void layer_free(struct source *source)
{
    struct layer *layer = (struct layer *)source;
    lookup_forget_all(layer);
    folders_close(&layer->folders);
    close_fd(&layer->intent);
    source_free(layer->host);
    pthread_rwlock_destroy(&layer->lock);
    pthread_mutex_destroy(&layer->tables);
    pthread_mutex_destroy(&layer->log.lock);
    buffer_free(&layer->log.records);
    munmap((void *)layer->plain, PLAIN_SLOTS * sizeof *layer->plain);
    free(layer);
}

const struct source_ops layer_ops = {
    .open = layer_open,
    .make = change_make,
    .link = change_link,
    .remove = change_remove,
    .rename = change_rename,
    .reserves_xattr = layer_reserves_xattr,
    .open_host_dir = listing_open_host_dir,
    .dir_open = listing_open,
    .dir_list = listing_list,
    .dir_stat = listing_stat,
    .dir_close = listing_close,
    .statfs = layer_statfs,
    .free = layer_free,
    .sync = sync_records,
    .stat = layer_stat,
    .describe = describe_file,
    .path_before_move = lookup_path_before_move,
    .has_moved_directory = layer_has_moved_directory,
    .was_rearranged = layer_was_rearranged,
    .follows_host = listing_follows_host,
};

static int clear(const struct layer *layer)
{
    autodir struct dir list = dir_open(layer->folders.top, "");
    int result = 0;
    EACH_DIR_ENTRY (entry, &list) {
        if (!layer->pinned_at.batch || strcmp(entry->d_name, FORMAT_PIN) != 0)
            result = result ?: tree_remove(layer->folders.top, entry->d_name);
    }
    return result ?: list.error;
}

/* Until the manifest is written, nothing in the folder counts but a pin. */
static int create(struct layer *layer, const struct draft_options *options, struct error *err)
{
    struct folders *folders = &layer->folders;
    int result = clear(layer) ?: folders_open(folders->top, folders, true) ?: copy_root(layer);
    int top = steal_fd(&folders->top);
    folders_close(folders);
    folders->top = top;
    if (result == -EOPNOTSUPP)
        return error_set(err, result,
                         "cannot keep a draft in %s: its file system has no user extended "
                         "attributes; set SBXFS_STATE_DIR to a directory on ext4, XFS or Btrfs",
                         options->dir);
    result = result ?: manifest_write(top, options->mount_path, options->host_dir);
    return result < 0 ? error_system(err, result, "cannot make a draft in %s", options->dir) : 0;
}

static int check_or_create(struct layer *layer, const struct draft_options *options,
                           struct error *err)
{
    int result = file_make_dirs(options->dir, 0700);
    if (result < 0)
        return error_system(err, result, "cannot make %s", options->dir);
    layer->folders.top = open(options->dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (layer->folders.top < 0)
        return error_system(err, errno, "cannot open %s", options->dir);
    AUTO(manifest_free) struct manifest manifest = {0};
    result = manifest_read(layer->folders.top, options->dir, &manifest, err);
    bool is_new = result == -ENOENT;
    if ((result < 0 && !is_new) || (result = pinned_open(layer, options, err)) < 0)
        return result;
    layer->may_pin = true;
    if (is_new)
        return create(layer, options, err);
    if (strcmp(manifest.host_dir, options->host_dir) == 0) {
        layer->may_pin = manifest.version >= FORMAT_VERSION_PINS;
        return 0;
    }
    if (faccessat(layer->folders.top, FORMAT_CHANGED, F_OK, AT_EACCESS) < 0 && errno == ENOENT &&
        unlinkat(layer->folders.top, FORMAT_MANIFEST, 0) == 0)
        return create(layer, options, err);
    return error_set(err, EINVAL,
                     "the session has a draft of %s, but the source of %s is now %s; change that "
                     "back to apply the draft, or drop it with `sbxfs close --force`",
                     manifest.host_dir, options->mount_path, options->host_dir);
}

static int start(struct layer *layer, const struct draft_options *options, struct error *err)
{
    AS_SELF(layer);
    struct stat root;
    autoclose int host = source_open(layer->host, "", O_PATH, &root);
    if (host < 0)
        return error_system(err, host, "cannot open %s", options->host_dir);
    layer->host_dev = root.st_dev;
    int result = check_or_create(layer, options, err);
    if (result < 0)
        return result;
    struct folders *folders = &layer->folders;
    result = folders_open(folders->top, folders, false);
    if (result == 0)
        layer->intent = file_open_beneath(folders->top, FORMAT_INTENT, O_RDWR | O_CREAT, 0600, 0);
    if (result == 0)
        result = layer->intent < 0 ? layer->intent : intent_recover(layer);
    result = result ?: content_clear(folders->work);
    change_log_open(layer);
    layer->has_deferred = faccessat(folders->top, FORMAT_PACKS, F_OK, AT_EACCESS) == 0;
    layer->held =
        !options->is_holder && faccessat(folders->top, FORMAT_HELD, F_OK, AT_EACCESS) == 0;
    return result < 0 ? error_system(err, result, "cannot open the draft in %s", options->dir) : 0;
}

struct source *draft_open(struct source *host, const struct draft_options *options,
                          struct error *err)
{
    struct layer *layer = calloc(1, sizeof *layer);
    void *plain = layer ? mmap(NULL, PLAIN_SLOTS * sizeof *layer->plain, PROT_READ | PROT_WRITE,
                               MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
                        : MAP_FAILED;
    if (plain == MAP_FAILED) {
        free(layer);
        source_free(host);
        error_system(err, ENOMEM, "cannot open the draft in %s", options->dir);
        return NULL;
    }
    layer->source.ops = &layer_ops;
    layer->host = host;
    layer->plain = plain;
    layer->folders = (struct folders){-1, -1, -1, -1, -1};
    layer->intent = -1;
    layer->is_root = geteuid() == 0;
    layer->switches = layer->is_root && options->uid != 0;
    layer->uid = options->uid;
    layer->charge = options->charge;
    layer->context = options->context;
    layer->serial = (uint64_t)clock_read_ns(CLOCK_REALTIME);
    layer->lock = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
    layer->tables = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    layer->log.lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    if (start(layer, options, err) == 0)
        return &layer->source;
    layer_free(&layer->source);
    return NULL;
}
