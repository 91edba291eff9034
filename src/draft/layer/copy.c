/* Copying a host file into the tree: made whole in `work`, then moved into place in one step. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "base/file_copy.h"
#include "base/path.h"
#include "draft/layer/internal.h"
#include "draft/owner.h"

struct copy {
    struct layer *layer;
    struct origin origin;
    struct stat st;
    struct buffer content;  /* for the origin */
    struct short_name name; /* in `work`; "" once it has left */
    mode_t mode;
    int64_t charged;
};

static void copy_free(struct copy *copy)
{
    if (*copy->name.text) {
        AS_SELF(copy->layer);
        unlinkat(copy->layer->folders.work, copy->name.text,
                 S_ISDIR(copy->st.st_mode) ? AT_REMOVEDIR : 0);
    }
    if (copy->charged)
        copy->layer->charge(copy->layer->context, -copy->charged);
    buffer_free(&copy->content);
}

#define COPY(name, of) AUTO(copy_free) struct copy name = {.layer = (of)}

static int charge(struct copy *copy, int64_t bytes)
{
    struct layer *layer = copy->layer;
    int result = layer->charge && bytes ? layer->charge(layer->context, bytes) : 0;
    if (result == 0 && layer->charge)
        copy->charged += bytes;
    return result;
}

/* Renaming, linking or removing a file needs no permission to read it. */
static int open_data(struct layer *layer, int fd, const struct stat *st)
{
    int data = open(file_fd_path(fd).text, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (data >= 0 || errno != EACCES)
        return data < 0 ? -errno : data;
    if (!layer->is_root)
        return st->st_uid == layer->uid ? owner_reopen(fd) : -EACCES;
    AS_SELF(layer);
    data = open(file_fd_path(fd).text, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    return data < 0 ? -errno : data;
}

/* Without its content an origin still tells that the host changed the file, so this cannot fail. */
static void keep_content(struct copy *copy, int fd, int data)
{
    int result = -EFBIG;
    if (S_ISLNK(copy->st.st_mode))
        result = content_read_link(fd, &copy->content);
    else if (data >= 0 && copy->origin.size <= FORMAT_CONTENT_MAX && lseek(data, 0, SEEK_SET) == 0)
        result = file_read_all(data, FORMAT_CONTENT_MAX, &copy->content);
    if (result == 0 && charge(copy, (int64_t)copy->content.length) == 0) {
        copy->origin.kept = 1;
        copy->origin.size = copy->content.length;
    } else if (data >= 0) {
        copy->origin.checksum = checksum_file(data);
    }
}

static int begin(struct copy *copy, const struct lookup *found)
{
    copy->st = found->st;
    copy->origin.path = found->host_path;
    copy->origin.serial = atomic_fetch_add(&copy->layer->serial, 1);
    return layer_stamp(copy->layer, found->host_path, found->fd, &copy->origin);
}

static int make_node(struct copy *copy)
{
    int work = copy->layer->folders.work;
    const char *name = (copy->name = origin_name(copy->origin.serial)).text;
    mode_t type = copy->st.st_mode & S_IFMT;
    if (type == S_IFREG)
        return file_open_beneath(work, name, O_RDWR | O_CREAT | O_EXCL, 0600, 0);
    if (type == S_IFCHR || type == S_IFBLK || (type == S_IFLNK && !copy->content.data))
        return -EPERM;
    int result = type == S_IFDIR   ? mkdirat(work, name, 0700)
                 : type == S_IFLNK ? symlinkat(copy->content.data, work, name)
                                   : mknodat(work, name, type | 0600, 0);
    return result < 0 ? -errno : file_open_beneath(work, name, O_PATH, 0, 0);
}

static int set_attributes(struct copy *copy, int host, int fd)
{
    struct layer *layer = copy->layer;
    const struct stat *st = &copy->st;
    bool true_owner = layer->is_root || st->st_uid == layer->uid;
    struct tag tag = {origin_key(copy->origin.path), copy->origin.serial};
    int result;
    if (S_ISREG(st->st_mode) || S_ISDIR(st->st_mode)) {
        result = tag_write(fd, tag);
        int copied = content_copy_xattrs(host, fd, true_owner);
        /* Without its access list, the copy could be open to a user whom the original is not. */
        result = result ?: layer->switches ? copied : 0;
    } else {
        result =
            tag_write_by_inode(layer->folders.links, layer->folders.work, copy->name.text, tag);
    }
    if (result < 0)
        return result;
    /* A directory can only leave `work` while it is writable. */
    mode_t mode = copy->mode | (S_ISDIR(st->st_mode) && !layer->is_root ? S_IWUSR : 0);
    if (!S_ISLNK(st->st_mode) && chmod(file_fd_path(fd).text, mode) < 0)
        return -errno;
    if ((result = content_set_owner(fd, st->st_uid, st->st_gid)) < 0)
        return result;
    struct timespec times[] = {st->st_atim, st->st_mtim};
    return utimensat(layer->folders.work, copy->name.text, times, AT_SYMLINK_NOFOLLOW) < 0 ? -errno
                                                                                           : 0;
}

static int prepare(struct copy *copy, int host, bool with_data)
{
    struct layer *layer = copy->layer;
    const struct stat *st = &copy->st;
    bool has_data = S_ISREG(st->st_mode) && st->st_size > 0;
    autoclose int data = has_data ? open_data(layer, host, st) : -1;
    with_data &= has_data;
    if (with_data && data < 0)
        return data;
    /* Holes count, because filling one is not charged. */
    int result = with_data ? charge(copy, st->st_size) : 0;
    if (result < 0)
        return result;
    copy->mode = content_mode_of_copy(host, st);
    if (!with_data)
        keep_content(copy, host, data);
    copy->origin.kept |= S_ISREG(st->st_mode) && !has_data;
    AS_SELF(layer);
    autoclose int fd = make_node(copy);
    result = fd < 0 ? fd : with_data ? file_copy(data, fd) : 0;
    /* Else a loss of power could leave it empty, and `apply` would take that for a change. */
    result = result ?: with_data ? content_write_out(fd) : 0;
    /* From the copy, so that the two agree even if the host is writing. */
    if (result == 0 && with_data)
        keep_content(copy, host, fd);
    return result < 0 ? result : set_attributes(copy, host, fd);
}

/* Counts one more of a host file's names as covered. */
static int add_tally(struct layer *layer, const struct origin *origin, const char *path)
{
    struct short_name folder = origin_links_name(origin);
    autofree char *name = content_join(folder.text, origin_name(origin_key(origin->path)).text);
    int result = name ? intent_add(layer, INTEND_TALLY, path, name) : -ENOMEM;
    if (result < 0)
        return result;
    change_log_add(layer, CHANGE_DEEP, FORMAT_LINKS, folder.text);
    if (mkdirat(layer->folders.links, folder.text, 0700) < 0 && errno != EEXIST)
        return -errno;
    return mknodat(layer->folders.links, name, S_IFREG | 0600, 0) < 0 && errno != EEXIST ? -errno
                                                                                         : 0;
}

/*
 * Whether an interrupted call has made the shared copy from this very name. A new record would
 * then cut that copy off from its origin.
 */
static bool is_recorded(const struct copy *copy)
{
    struct layer *layer = copy->layer;
    if (!has_other_names(&copy->st))
        return false;
    autofree char *shared = content_join(origin_links_name(&copy->origin).text, FORMAT_LINKS_COPY);
    autoclose int fd = shared ? file_open_beneath(layer->folders.links, shared, O_PATH, 0, 0) : -1;
    struct stat st;
    struct known_origin *known;
    return fd >= 0 && fstat(fd, &st) == 0 && lookup_origin(layer, fd, "", &st, &known) == 0 &&
           known && strcmp(known->origin.path, copy->origin.path) == 0;
}

static int record(struct copy *copy, const char *path)
{
    int result =
        is_recorded(copy) ? 0 : sync_write_origin(copy->layer, &copy->origin, copy->content.data);
    if (result == -ENOSPC && copy->origin.kept) {
        copy->origin.kept = 0;
        result = sync_write_origin(copy->layer, &copy->origin, NULL);
    }
    if (result == 0 && has_other_names(&copy->st))
        result = add_tally(copy->layer, &copy->origin, path);
    return result;
}

/* The session did not ask to change the parent, so neither its mode nor its times may matter. */
static int unlock_parent(struct layer *layer, const char *path, int parent, struct stat *st)
{
    if (fstat(parent, st) < 0)
        return -errno;
    if (layer->is_root || (st->st_mode & S_IWUSR))
        return 0;
    autofree char *dir = content_parent(path);
    return dir ? intent_open_up(layer, dir, parent, st->st_mode, S_IWUSR) : -ENOMEM;
}

/* All names of a host file share one copy. The first to be made is the one. */
static int link_shared(struct copy *copy, int parent, const char *name)
{
    const struct folders *folders = &copy->layer->folders;
    autofree char *shared = content_join(origin_links_name(&copy->origin).text, FORMAT_LINKS_COPY);
    if (!shared)
        return -ENOMEM;
    if (*copy->name.text && file_rename_new(folders->work, copy->name.text, folders->links, shared,
                                            RENAME_BY_LINK) == 0)
        *copy->name.text = '\0';
    return linkat(folders->links, shared, parent, name, 0) < 0 ? -errno : 0;
}

static int move_in(struct copy *copy, const char *path, int parent)
{
    struct layer *layer = copy->layer;
    struct stat st;
    if (*copy->name.text &&
        fstatat(layer->folders.work, copy->name.text, &st, AT_SYMLINK_NOFOLLOW) == 0)
        lookup_note_plain(layer, st.st_ino, false);
    if (has_other_names(&copy->st))
        return link_shared(copy, parent, path_name(path));
    if (S_ISDIR(copy->st.st_mode) && !layer->is_root && !(copy->mode & S_IWUSR)) {
        int result = intent_open_up(layer, path, -1, copy->mode, 0);
        if (result < 0)
            return result;
    }
    if (renameat(layer->folders.work, copy->name.text, parent, path_name(path)) < 0)
        return -errno;
    *copy->name.text = '\0';
    if (S_ISDIR(copy->st.st_mode))
        describe_note_covered(layer, parent);
    return 0;
}

static int install(struct copy *copy, const char *path)
{
    struct layer *layer = copy->layer;
    AS_SELF(layer);
    change_log_add(layer, CHANGE_ONE, FORMAT_TREE, path);
    autoclose int parent = content_open_parent(layer->folders.tree, path);
    struct stat before;
    int result = parent < 0 ? parent : unlock_parent(layer, path, parent, &before);
    result = result ?: record(copy, path) ?: move_in(copy, path, parent);
    if (result == 0) {
        copy->charged = 0;
        utimensat(AT_FDCWD, file_fd_path(parent).text,
                  (struct timespec[]){before.st_atim, before.st_mtim}, 0);
    }
    return intent_finish(layer, result);
}

static int copy_directory(struct layer *layer, const char *path)
{
    LOOKUP(found);
    int result = lookup_find(layer, path, &found);
    if (result < 0 || found.kind == FOUND_TREE)
        return result;
    if (found.kind != FOUND_HOST || !S_ISDIR(found.st.st_mode))
        return found.kind == FOUND_HOST ? -ENOTDIR : -ENOENT;
    COPY(copy, layer);
    return begin(&copy, &found) ?: prepare(&copy, found.fd, false) ?: install(&copy, path);
}

int copy_parents(struct layer *layer, const char *path)
{
    LOOKUP(found);
    int result = lookup_locate(layer, path, &found);
    if (result < 0 || found.parent_in_tree)
        return result;
    autofree char *dirs = strdup(path);
    if (!dirs)
        return -ENOMEM;
    for (char *slash = dirs; result == 0 && (slash = strchr(slash, '/')); *slash++ = '/') {
        *slash = '\0';
        result = copy_directory(layer, dirs);
    }
    return result;
}

int copy_root(struct layer *layer)
{
    LOOKUP(found);
    found.host_path = strdup("");
    found.fd = found.host_path ? source_open(layer->host, "", O_PATH, &found.st) : -ENOMEM;
    COPY(copy, layer);
    int result = found.fd < 0 ? found.fd : begin(&copy, &found);
    result = result ?: prepare(&copy, found.fd, false) ?: record(&copy, "");
    if (result < 0)
        return result;
    if (renameat(layer->folders.work, copy.name.text, layer->folders.top, FORMAT_TREE) < 0)
        return -errno;
    *copy.name.text = '\0';
    return fchmodat(layer->folders.top, FORMAT_TREE, copy.mode, 0) < 0 ? -errno : 0;
}

static void read_origin(struct copy *copy, const struct lookup *found)
{
    autoclose int data =
        S_ISREG(found->st.st_mode) ? open_data(copy->layer, found->fd, &found->st) : -1;
    keep_content(copy, found->fd, data);
}

int copy_origin(struct layer *layer, const struct lookup *found)
{
    COPY(copy, layer);
    int result = begin(&copy, found);
    if (result < 0)
        return result;
    read_origin(&copy, found);
    if (S_ISDIR(found->st.st_mode))
        copy.origin.serial = ORIGIN_REMOVED;
    AS_SELF(layer);
    result = record(&copy, found->path);
    if (result == 0)
        copy.charged = 0;
    return result;
}

/* -EAGAIN if `path` came to mean another file meanwhile. */
static int try_copy_up(struct layer *layer, const char *path, bool with_data)
{
    LOOKUP(found);
    autoclose int shared = -1;
    int result;
    {
        HOLD_LAYER(layer, false);
        result = lookup_find(layer, path, &found);
        struct stat seen = found.st;
        if (result == 0 && found.kind == FOUND_HOST && has_other_names(&seen))
            result = describe_linked(layer, found.host_path, found.fd, &seen, &shared);
    }
    if (result < 0 || found.kind != FOUND_HOST)
        return result < 0 || found.kind == FOUND_TREE ? result : -ENOENT;
    COPY(copy, layer);
    result = begin(&copy, &found);
    if (result == 0 && shared >= 0)
        read_origin(&copy, &found);
    else if (result == 0)
        result = prepare(&copy, found.fd, with_data);
    if (result < 0)
        return result;

    HOLD_LAYER(layer, true);
    LOOKUP(now);
    result = copy_parents(layer, path) ?: lookup_find(layer, path, &now);
    if (result < 0)
        return result;
    if (now.kind != FOUND_HOST || strcmp(now.host_path, found.host_path) != 0)
        return -EAGAIN;
    return install(&copy, path);
}

int copy_up(struct layer *layer, const char *path, bool with_data)
{
    int result;
    while ((result = try_copy_up(layer, path, with_data)) == -EAGAIN)
        continue;
    return result;
}
