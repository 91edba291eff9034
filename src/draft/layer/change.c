/* Making, removing and renaming names. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "base/path.h"
#include "draft/layer/internal.h"

/* Logs a name that a call has made, moved or removed, or has tried to. Returns `result`. */
static int logged(struct layer *layer, const char *path, int result)
{
    bool is_refused = result == -EEXIST || result == -ENOTEMPTY;
    change_log_add(layer, is_refused ? CHANGE_ONE : CHANGE_DEEP, FORMAT_TREE, path);
    return result;
}

/* A new name: a file to open, a link to `fd`, or what `mode` says. */
struct making {
    int flags;
    mode_t mode;
    const char *target;
    int fd;
};

static int make_in_tree(struct layer *layer, const char *path, const struct making *what)
{
    if (what->flags)
        return file_open_beneath(layer->folders.tree, path, what->flags, what->mode, 0);
    autoclose int parent = content_open_parent(layer->folders.tree, path);
    if (parent < 0)
        return parent;
    const char *name = path_name(path);
    int result;
    if (what->fd >= 0)
        result = linkat(AT_FDCWD, file_fd_path(what->fd).text, parent, name, AT_SYMLINK_FOLLOW);
    else if (S_ISDIR(what->mode))
        result = mkdirat(parent, name, what->mode & 07777);
    else if (what->target && S_ISLNK(what->mode))
        result = symlinkat(what->target, parent, name);
    else
        result = mknodat(parent, name, what->mode & ~S_ISUID, 0);
    return result < 0 ? -errno : 0;
}

/* Takes a whiteout away for the next step. It comes back unless that step fills the name. */
static int lift_whiteout(struct layer *layer, const char *path)
{
    int result = intent_add(layer, INTEND_WHITEOUT, path, NULL);
    if (result < 0)
        return result;
    AS_SELF(layer);
    autoclose int parent = content_open_parent(layer->folders.tree, path);
    return parent < 0 ? parent : unlinkat(parent, path_name(path), 0) < 0 ? -errno : 0;
}

/* The usual case, in one step. -EAGAIN if it takes more. */
static int make_quickly(struct layer *layer, const char *path, const struct making *what)
{
    HOLD_LAYER(layer, false);
    LOOKUP(found);
    int result = lookup_locate(layer, path, &found);
    if (result < 0 || !found.parent_in_tree)
        return result < 0 ? result : -EAGAIN;
    struct origin record;
    if (S_ISDIR(what->mode) && found.host_path &&
        lookup_directory_record(layer, found.host_path, &record) != 0)
        return -EAGAIN;
    struct stat st;
    int host = found.host_path ? lookup_stat_host(layer, found.host_path, &st) : -ENOENT;
    result = host == -ENOENT ? make_in_tree(layer, path, what) : -EAGAIN;
    layer->additions += result >= 0;
    return result == -EEXIST ? -EAGAIN : result;
}

static int try_make(struct layer *layer, const char *path, const struct making *what)
{
    int result = make_quickly(layer, path, what);
    if (result != -EAGAIN)
        return result;
    HOLD_LAYER(layer, true);
    LOOKUP(found);
    result = lookup_find(layer, path, &found);
    if (result < 0 || lookup_exists(&found))
        return result < 0 ? result : -EEXIST;
    result = found.kind == FOUND_WHITEOUT ? lift_whiteout(layer, path) : copy_parents(layer, path);
    int made = result < 0 ? result : make_in_tree(layer, path, what);
    result = intent_finish(layer, made);
    if (result < 0 && made >= 0 && what->flags)
        close(made);
    if (result == 0 && S_ISDIR(what->mode))
        tie_to_removed(layer, path);
    return result;
}

static int make(struct layer *layer, const char *path, const struct making *what)
{
    return layer_begin_change(layer) ?: logged(layer, path, try_make(layer, path, what));
}

int change_create(struct layer *layer, const char *path, int flags, mode_t mode)
{
    return make(layer, path, &(struct making){flags, mode, NULL, -1});
}

int change_make(struct source *source, const char *path, mode_t mode, const char *target)
{
    return make((struct layer *)source, path, &(struct making){0, mode, target, -1});
}

int change_link(struct source *source, int fd, const char *path)
{
    return make((struct layer *)source, path, &(struct making){.fd = fd});
}

/*
 * Opens the parent of found->path, if the session may remove or replace that name. The kernel
 * cannot be left to decide: the name may be the host's, and owners in the tree may differ.
 */
static int open_for_removal(struct layer *layer, const struct lookup *found)
{
    autoclose int parent = content_open_parent(layer->folders.tree, found->path);
    if (parent < 0)
        return parent;
    struct stat dir;
    if (faccessat(parent, ".", W_OK | X_OK, AT_EACCESS) < 0 || fstat(parent, &dir) < 0)
        return -errno;
    if (!(dir.st_mode & S_ISVTX) || layer->uid == 0 || !lookup_exists(found))
        return steal_fd(&parent);
    struct stat file = found->st;
    int result = describe_copy(layer, parent, "", &dir);
    if (result == 0 && found->kind == FOUND_TREE)
        result = describe_copy(layer, found->fd, "", &file);
    if (result < 0)
        return result;
    return dir.st_uid == layer->uid || file.st_uid == layer->uid ? steal_fd(&parent) : -EPERM;
}

/* Whether what was found may give way to a directory, or to anything else. */
static int check_replaceable(struct layer *layer, const struct lookup *found, bool by_dir)
{
    if (S_ISDIR(found->st.st_mode) != by_dir)
        return by_dir ? -ENOTDIR : -EISDIR;
    return by_dir ? listing_check_empty(layer, found) : 0;
}

/* In a directory that the session made, the tree is usually all there is. Otherwise, -EAGAIN. */
static int remove_quickly(struct layer *layer, const char *path)
{
    HOLD_LAYER(layer, false);
    LOOKUP(found);
    int result = lookup_locate(layer, path, &found);
    if (result < 0 || !found.parent_is_made)
        return result < 0 ? result : -EAGAIN;
    autoclose int parent = content_open_parent(layer->folders.tree, path);
    struct stat st;
    int host = found.host_path ? lookup_stat_host(layer, found.host_path, &st) : -ENOENT;
    if (parent < 0 || host != -ENOENT ||
        fstatat(parent, path_name(path), &st, AT_SYMLINK_NOFOLLOW) < 0 ||
        format_is_whiteout(st.st_mode))
        return -EAGAIN;
    return unlinkat(parent, path_name(path), 0) < 0 ? -errno : 0;
}

static int remove_place(struct layer *layer, const struct lookup *found, int parent)
{
    const char *name = path_name(found->path);
    bool is_dir = S_ISDIR(found->st.st_mode);
    if (found->kind == FOUND_HOST) {
        int result = copy_origin(layer, found);
        if (result == 0 && mknodat(parent, name, WHITEOUT_MODE, 0) < 0)
            return -errno;
        if (result == 0 && is_dir)
            describe_note_covered(layer, parent);
        return result;
    }
    if (lookup_covers_host(layer, found)) {
        int result = intent_add(layer, INTEND_WHITEOUT, found->path, NULL);
        if (result < 0)
            return result;
    }
    if (is_dir)
        lookup_forget_dir(layer, found->path);
    if (unlinkat(parent, name, is_dir ? AT_REMOVEDIR : 0) == 0)
        return 0;
    return errno == ENOTEMPTY ? intent_add(layer, INTEND_RMDIR, found->path, NULL) : -errno;
}

static int try_remove(struct layer *layer, const char *path, bool is_dir)
{
    int result = is_dir ? -EAGAIN : remove_quickly(layer, path);
    if (result != -EAGAIN)
        return result;
    /* Closed after the lock is released: freeing a large file takes a while. */
    LOOKUP(found);
    HOLD_LAYER(layer, true);
    result = lookup_find(layer, path, &found);
    if (result < 0 || !lookup_exists(&found))
        return result < 0 ? result : -ENOENT;
    result = copy_parents(layer, path);
    autoclose int parent = result < 0 ? result : open_for_removal(layer, &found);
    result = parent < 0 ? parent : check_replaceable(layer, &found, is_dir);
    const struct origin *origin = NULL;
    if (result < 0 || (is_dir && (result = tie_before_removal(layer, &found, &origin)) < 0))
        return result;
    result = intent_finish(layer, remove_place(layer, &found, parent));
    if (result == 0)
        tie_after_removal(layer, origin);
    return result;
}

int change_remove(struct source *source, const char *path, bool is_dir)
{
    struct layer *layer = (struct layer *)source;
    int result = *path ? layer_begin_change(layer) : -EBUSY;
    return result ?: logged(layer, path, try_remove(layer, path, is_dir));
}

struct renaming {
    struct lookup from, to;
    int from_parent, to_parent;
    unsigned flags;
    const char *to_copy; /* must be in the tree before the next try */
};

static void renaming_free(struct renaming *r)
{
    lookup_free(&r->from);
    lookup_free(&r->to);
    close_fd(&r->from_parent);
    close_fd(&r->to_parent);
}

static bool lies_in(const char *path, const char *dir)
{
    size_t length = strlen(dir);
    return strncmp(path, dir, length) == 0 && path[length] == '/';
}

static int identify(struct layer *layer, const struct lookup *found, struct stat *st)
{
    autoclose int copy = -1;
    *st = found->st;
    return found->kind == FOUND_TREE ? describe_copy(layer, found->fd, "", st)
           : has_other_names(st) ? describe_linked(layer, found->host_path, found->fd, st, &copy)
                                 : 0;
}

static bool is_same_file(struct layer *layer, const struct renaming *r)
{
    struct stat a, b;
    return lookup_exists(&r->to) && identify(layer, &r->from, &a) == 0 &&
           identify(layer, &r->to, &b) == 0 && a.st_ino == b.st_ino && a.st_dev == b.st_dev;
}

/* A directory that gets another parent has its ".." rewritten. */
static int check_movable(const struct renaming *r, const struct lookup *found)
{
    size_t length = (size_t)(path_name(r->from.path) - r->from.path);
    bool same_parent = path_name(r->to.path) == r->to.path + length &&
                       strncmp(r->from.path, r->to.path, length) == 0;
    if (same_parent || !S_ISDIR(found->st.st_mode))
        return 0;
    bool allowed = faccessat(AT_FDCWD, file_fd_path(found->fd).text, W_OK, AT_EACCESS) == 0;
    return allowed || errno == EROFS ? 0 : -errno;
}

/* The kernel's checks, in its order. 1 if there is nothing to do. */
static int check_rename(struct layer *layer, struct renaming *r, const char *from, const char *to)
{
    bool exchange = r->flags & RENAME_EXCHANGE;
    int result = copy_parents(layer, from) ?: copy_parents(layer, to);
    result = result ?: lookup_find(layer, from, &r->from) ?: lookup_find(layer, to, &r->to);
    if (result < 0)
        return result;
    if (!lookup_exists(&r->from) || (exchange && !lookup_exists(&r->to)))
        return -ENOENT;
    if ((r->flags & RENAME_NOREPLACE) && lookup_exists(&r->to))
        return -EEXIST;
    if (lies_in(to, from) || lies_in(from, to))
        return exchange || lies_in(to, from) ? -EINVAL : -ENOTEMPTY;
    if (is_same_file(layer, r))
        return 1;
    if ((r->from_parent = open_for_removal(layer, &r->from)) < 0)
        return r->from_parent;
    if ((r->to_parent = open_for_removal(layer, &r->to)) < 0)
        return r->to_parent;
    bool is_dir = S_ISDIR(r->from.st.st_mode);
    if (!exchange && lookup_exists(&r->to) && S_ISDIR(r->to.st.st_mode) != is_dir)
        return is_dir ? -ENOTDIR : -EISDIR;
    result = check_movable(r, &r->from);
    if (result < 0 || !lookup_exists(&r->to))
        return result;
    return exchange ? check_movable(r, &r->to) : check_replaceable(layer, &r->to, is_dir);
}

static int move(struct layer *layer, const struct renaming *r)
{
    bool exchange = r->flags & RENAME_EXCHANGE;
    bool is_dir = S_ISDIR(r->from.st.st_mode);
    int result = 0;
    if (is_dir || (exchange && S_ISDIR(r->to.st.st_mode)))
        lookup_forget_dir(layer, NULL);
    if (!exchange && lookup_covers_host(layer, &r->from))
        result = intent_add(layer, INTEND_WHITEOUT, r->from.path, NULL);
    if (result == 0 && r->to.kind == FOUND_HOST)
        result = copy_origin(layer, &r->to);
    if (result == 0 && r->to.kind == FOUND_WHITEOUT)
        result = lift_whiteout(layer, r->to.path);
    if (result < 0)
        return result;
    if (renameat2(r->from_parent, path_name(r->from.path), r->to_parent, path_name(r->to.path),
                  r->flags) < 0)
        return errno == ENOTEMPTY ? intent_add(layer, INTEND_MOVE, r->from.path, r->to.path)
                                  : -errno;
    if (is_dir && r->to.kind == FOUND_HOST)
        describe_note_covered(layer, r->to_parent);
    return 0;
}

static int move_and_tie(struct layer *layer, const struct renaming *r)
{
    bool exchange = r->flags & RENAME_EXCHANGE;
    bool from_dir = S_ISDIR(r->from.st.st_mode);
    bool to_dir = lookup_exists(&r->to) && S_ISDIR(r->to.st.st_mode);
    const struct origin *replaced = NULL;
    int result = from_dir ? tie_before_move(layer, &r->from) : 0;
    if (result == 0 && to_dir)
        result = exchange ? tie_before_move(layer, &r->to)
                          : tie_before_removal(layer, &r->to, &replaced);
    if (result < 0 || (result = intent_finish(layer, move(layer, r))) < 0)
        return result;
    tie_after_removal(layer, replaced);
    if (from_dir && tie_to_removed(layer, r->to.path))
        layer->is_rearranged = true;
    if (to_dir && exchange && tie_to_removed(layer, r->from.path))
        layer->is_rearranged = true;
    return 0;
}

static int try_rename(struct layer *layer, struct renaming *r, const char *from, const char *to)
{
    HOLD_LAYER(layer, true);
    int result = check_rename(layer, r, from, to);
    if (result != 0)
        return result < 0 ? result : 0;
    if (r->from.kind == FOUND_HOST)
        r->to_copy = from;
    else if (r->to.kind == FOUND_HOST && (r->flags & RENAME_EXCHANGE))
        r->to_copy = to;
    return r->to_copy ? 0 : move_and_tie(layer, r);
}

int change_rename(struct source *source, const char *from, const char *to, unsigned flags)
{
    struct layer *layer = (struct layer *)source;
    if (flags != 0 && flags != RENAME_NOREPLACE && flags != RENAME_EXCHANGE)
        return -EINVAL;
    int result = *from && *to ? layer_begin_change(layer) : -EBUSY;
    if (result < 0)
        return result;
    while (result == 0) {
        AUTO(renaming_free)
        struct renaming r = {
            .from.fd = -1, .to.fd = -1, .from_parent = -1, .to_parent = -1, .flags = flags};
        result = try_rename(layer, &r, from, to);
        if (!r.to_copy)
            break;
        result = copy_up(layer, r.to_copy, true);
    }
    return logged(layer, to, logged(layer, from, result));
}
