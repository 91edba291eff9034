/* Making a copy look like the file it stands for: its inode number, link count and owner. */
#include <fcntl.h>
#include <string.h>

#include "base/file.h"
#include "draft/checkpoint/restore.h"
#include "draft/layer/internal.h"

struct tally {
    nlink_t covered; /* host names of the file that the tree covers */
    bool copied;
};

static int read_tally(struct layer *layer, const struct origin *origin, struct tally *tally)
{
    AS_SELF(layer);
    autodir struct dir list =
        content_open_dir(layer->folders.links, origin_links_name(origin).text);
    EACH_DIR_ENTRY (entry, &list) {
        if (strcmp(entry->d_name, FORMAT_LINKS_COPY) == 0)
            tally->copied = true;
        else
            tally->covered++;
    }
    return list.error == -ENOENT ? 0 : list.error;
}

static nlink_t minus(nlink_t count, nlink_t less)
{
    return count > less ? count - less : 0;
}

/* How many subdirectories of the host's `path` have a name in the tree's directory. */
static long count_covered(struct layer *layer, int fd, const char *name, const char *path)
{
    AS_SELF(layer);
    struct source_dir *host;
    int result = layer->host->ops->dir_open(layer->host, path, &host);
    if (result < 0)
        return result;
    long count = 0;
    autodir struct dir list = content_open_dir(fd, name);
    EACH_DIR_ENTRY (entry, &list) {
        struct source_file file;
        count += host->ops->dir_stat(host, entry->d_name, &file) == 0 && S_ISDIR(file.st.st_mode);
    }
    host->ops->dir_close(host);
    return list.error ?: count;
}

/* 1 is what file systems say when they do not count subdirectories. */
static nlink_t count_directory(struct layer *layer, int fd, const char *name,
                               struct known_origin *known, nlink_t own, const struct stat *host)
{
    if (own < 2 || host->st_nlink < 2)
        return own ? 1 : 0;
    if (host->st_nlink == 2)
        return own;
    uint64_t version = time_ns(host->st_ctim) + host->st_nlink;
    pthread_mutex_lock(&layer->tables);
    nlink_t covered = known->covered;
    bool current = known->counted_at == version;
    pthread_mutex_unlock(&layer->tables);
    if (!current) {
        long count = count_covered(layer, fd, name, known->origin.path);
        if (count < 0)
            return 1;
        pthread_mutex_lock(&layer->tables);
        known->covered = covered = (nlink_t)count;
        known->counted_at = version;
        pthread_mutex_unlock(&layer->tables);
    }
    return own + minus(host->st_nlink - 2, covered);
}

void describe_note_covered(struct layer *layer, int fd)
{
    struct stat st;
    struct known_origin *known;
    if (fstat(fd, &st) == 0 && lookup_origin(layer, fd, "", &st, &known) == 0 && known)
        known->covered++;
}

/* The host's changes to a directory must show in its time, or caches of its listing go stale. */
static void merge_times(struct stat *st, const struct stat *host)
{
    if (time_ns(host->st_mtim) > time_ns(st->st_mtim))
        st->st_mtim = host->st_mtim;
    if (time_ns(host->st_ctim) > time_ns(st->st_ctim))
        st->st_ctim = host->st_ctim;
}

void describe_shown(struct layer *layer, const char *path, struct stat *st)
{
    struct shown shown;
    if (shown_in_tree(layer, path, &shown) < 0)
        return;
    for (size_t i = shown.origin ? 1 : 0; i < shown.count; i++) {
        struct stat host;
        if (lookup_stat_host(layer, shown.paths[i], &host) < 0 || !S_ISDIR(host.st_mode))
            continue;
        merge_times(st, &host);
        /* 1 says that subdirectories are not counted. */
        st->st_nlink = host.st_nlink == 2 ? st->st_nlink : 1;
    }
}

static bool is_deferred(int fd, const char *name)
{
    autoclose int dir = *name ? file_open_beneath(fd, name, O_PATH, 0, 0) : -1;
    return dir >= 0 && deferred_read(dir, &(struct saved){0}) > 0;
}

int describe_copy(struct layer *layer, int fd, const char *name, struct stat *st)
{
    struct known_origin *known;
    int result = lookup_origin(layer, fd, name, st, &known);
    snapshot_keep_apart(layer->host, st);
    /* 1 says that subdirectories are not counted. */
    if (layer->has_deferred && S_ISDIR(st->st_mode) && is_deferred(fd, name))
        st->st_nlink = 1;
    if (result < 0 || !known)
        return result;
    const struct origin *origin = &known->origin;
    struct stat host;
    int looked = lookup_stat_host(layer, origin->path, &host);
    dev_t dev = origin->dev ? origin->dev : layer->host_dev;
    /* Once the host lets go of its file, that number may be given to any other. */
    bool is_there = looked == 0 && host.st_ino == origin->ino && host.st_dev == dev;
    if (origin->ino && (is_there || looked == -EACCES)) {
        st->st_dev = dev;
        st->st_ino = origin->ino;
    }
    if (!layer->is_root && origin->uid != layer->uid) {
        st->st_uid = origin->uid;
        st->st_gid = origin->gid;
        st->st_mode = (st->st_mode & ~S_IRWXU) | (origin->mode & S_IRWXU);
    }
    if (S_ISDIR(st->st_mode)) {
        if (looked == 0 && S_ISDIR(host.st_mode)) {
            st->st_nlink = count_directory(layer, fd, name, known, st->st_nlink, &host);
            if (time_ns(host.st_mtim) != origin->mtime_ns)
                merge_times(st, &host);
        }
        return 0;
    }
    struct tally tally = {0};
    if (origin->nlink > 1)
        result = read_tally(layer, origin, &tally);
    st->st_nlink = minus(st->st_nlink, !S_ISREG(st->st_mode) + tally.copied);
    if (tally.copied)
        st->st_nlink += minus(origin->nlink, tally.covered);
    return result;
}

int describe_linked(struct layer *layer, const char *host_path, int fd, struct stat *st, int *copy)
{
    struct origin origin;
    struct tally tally = {0};
    int result = layer_stamp(layer, host_path, fd, &origin) ?: read_tally(layer, &origin, &tally);
    if (result < 0 || !tally.copied) {
        st->st_nlink = minus(st->st_nlink, tally.covered) ?: 1;
        return result;
    }
    autofree char *path = content_join(origin_links_name(&origin).text, FORMAT_LINKS_COPY);
    AS_SELF(layer);
    autoclose int opened =
        path ? file_open_beneath(layer->folders.links, path, O_PATH, 0, 0) : -ENOMEM;
    if (opened < 0)
        return opened;
    result = fstat(opened, st) < 0 ? -errno : describe_copy(layer, opened, "", st);
    if (result == 0)
        *copy = steal_fd(&opened);
    return result;
}

int describe_file(struct source *draft, int fd, struct source_file *file)
{
    struct layer *layer = (struct layer *)draft;
    HOLD_LAYER(layer, false);
    file->borrowed = false;
    return fstat(fd, &file->st) < 0 ? -errno : describe_copy(layer, fd, "", &file->st);
}
