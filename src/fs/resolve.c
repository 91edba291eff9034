#include "fs/resolve.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/param.h>

#include "base/file.h"
#include "draft/layer.h"
#include "fs/handle.h"
#include "fs/places.h"

static struct node *parent_of(const struct node *node)
{
    return node->names ? node->names->dir : NULL;
}

/* As much of a directory's spot as judging a name in it takes. */
static struct spot outline(const struct node *dir)
{
    return (struct spot){
        .volume = dir->volume,
        .verdict = dir->directory->verdict,
        .state = dir->directory->state,
        .folds = dir->directory->folds,
    };
}

static int judge_node(const struct call *call, const struct node *node, const struct alias *alias,
                      struct spot *spot)
{
    if (!alias || !alias->dir)
        return spot_judge_name(call, NULL, "", node->is_dir, spot);
    const struct spot dir = outline(alias->dir);
    return spot_judge_name(call, &dir, alias->name, node->is_dir, spot);
}

/* Brings the verdicts of a directory and of those above it up to date. */
static int settle(const struct call *call, struct node *dir)
{
    struct connection *connection = call->connection;
    size_t count = 0;
    const struct node *at = dir;
    for (; at && at->directory->generation != connection->generation; at = parent_of(at)) {
        if (!at->names && at != connection->root)
            return -ESTALE;
        count++;
    }
    if (count == 0)
        return 0;
    autofree struct node **line = calloc(count, sizeof(struct node *));
    if (!line)
        return -ENOMEM;
    for (size_t i = count; i-- > 0; dir = parent_of(dir))
        line[i] = dir;
    for (size_t i = 0; i < count; i++) {
        struct node *node = line[i];
        struct spot spot = {.volume = node->volume, .place = node->place, .is_top = node->is_top};
        int result = judge_node(call, node, node->names, &spot);
        if (result < 0)
            return result;
        node->directory->state = spot.state;
        node->directory->verdict = spot.verdict;
        node->directory->generation = connection->generation;
        node->level = spot.verdict.level;
    }
    return 0;
}

static int build_path(const struct node *node, const struct alias *alias, char **path)
{
    if (node->is_top || !node->volume) {
        *path = strdup(node->volume && node->volume->leaf ? node->volume->leaf : "");
        return *path ? 0 : -ENOMEM;
    }
    size_t length = 0;
    const struct alias *at = alias;
    for (; at && at->dir->volume == node->volume; at = at->dir->names) {
        length += strlen(at->name) + 1;
        if (length > SPOT_PATH_MAX + NAME_MAX + 2)
            return -ENAMETOOLONG;
        if (at->dir->is_top)
            break;
    }
    if (!at || at->dir->volume != node->volume)
        return -ESTALE;
    char *text = *path = malloc(length);
    if (!text)
        return -ENOMEM;
    char end = '\0';
    for (at = alias; length > 0; at = at->dir->names, end = '/') {
        size_t size = strlen(at->name);
        text[--length] = end;
        length -= size;
        memcpy(text + length, at->name, size);
    }
    return 0;
}

/* With the connection's lock. The verdict is complete only after spot_judge_origin(). */
static int follow_alias(const struct call *call, struct node *node, const struct alias *alias,
                        struct spot *spot)
{
    spot_free(spot);
    *spot = (struct spot){
        .volume = node->volume,
        .place = node->place ? strdup(node->place) : NULL,
        .is_top = node->is_top,
        .is_control = node->is_control,
        .is_dir = node->is_dir,
        .verdict.level = VERDICT_HIDE,
        .resolved_at = call->connection->directories_made,
    };
    if (node->place && !spot->place)
        return -ENOMEM;
    if (!alias && (!node->is_dir || node != call->connection->root))
        return -ESTALE;
    int result = build_path(node, alias, &spot->path);
    if (result < 0 || (result = settle(call, node->is_dir ? node : alias->dir)) < 0)
        return result;
    if (!node->is_dir)
        return judge_node(call, node, alias, spot);
    spot->verdict = node->directory->verdict;
    spot->state = node->directory->state;
    spot->folds = node->directory->folds;
    spot->in_folding_dir = alias && alias->dir->directory->folds;
    return 0;
}

int resolve_alias(const struct call *call, struct node *node, const struct alias *alias,
                  struct spot *spot)
{
    return follow_alias(call, node, alias, spot) ?: spot_judge_origin(call, spot);
}

int resolve_spot(const struct call *call, struct node *node, struct spot *spot)
{
    pthread_mutex_lock(&call->connection->lock);
    int result = follow_alias(call, node, node->names, spot);
    pthread_mutex_unlock(&call->connection->lock);
    return result ?: spot_judge_origin(call, spot);
}

/* A node's number is fixed unless it is the root of a volume, which follows the host. */
static bool is_same_file(const struct call *call, struct node *node, const struct stat *st)
{
    HOLD(&call->connection->lock);
    if ((node->mode ^ st->st_mode) & S_IFMT)
        return false;
    if (node->is_top)
        node_adopt(call->connection, node, st);
    return node->dev == st->st_dev && node->ino == st->st_ino;
}

static int watch_source(const struct call *call, struct node *dir, struct spot *spot,
                        enum trust *trust)
{
    const struct volume *volume = spot->volume;
    struct source_file file = {0};
    autoclose int fd = spot_open(call, spot, NEED_STAT, NULL, O_PATH | O_DIRECTORY, 0, &file);
    if (fd < 0)
        return fd == -ENOENT || fd == -ENOTDIR || fd == -ELOOP ? -ESTALE : fd;
    if (!is_same_file(call, dir, &file.st))
        return -ESTALE;
    struct stat host = file.st;
    if (volume->draft_dir) {
        close_fd(&fd);
        fd = volume->source->ops->open_host_dir(volume->source, spot->path);
        /* If the host makes the directory that would show here, the parent's watch reports it. */
        *trust = fd == -ENODATA ? TRUST_WATCHED : TRUST_BRIEF;
        /* Where no one directory can be asked, any that shows may fold. A new one inherits it. */
        spot->folds = volume->traits.folds || spot->in_folding_dir || fd != -ENODATA;
        if (fd < 0 || fstat(fd, &host) < 0)
            return 0;
    }
    struct traits traits = host.st_dev == volume->dev ? volume->traits : traits_of(fd);
    spot->folds = traits.folds || (traits.may_fold && traits_dir_folds(fd)) ||
                  (volume->draft_dir && !spot->is_top && spot->in_folding_dir);
    if (volume->uncached)
        *trust = TRUST_NONE;
    else if (traits.remote)
        *trust = TRUST_REMOTE;
    else if (!spot->folds && watch_add(&dir->directory->watcher, fd, &file.st) == 0)
        *trust = TRUST_WATCHED;
    else
        *trust = TRUST_BRIEF;
    return 0;
}

int resolve_prepare(const struct call *call, struct node *dir, struct spot *spot)
{
    /* Runs come and go without a notice to the kernel; the rest of the frame, only at a reload. */
    bool lasts = spot->place && place_in_workspace(spot->place);
    enum trust trust = lasts ? TRUST_WATCHED : TRUST_NONE;
    if (spot->volume && spot->volume->source) {
        int result = watch_source(call, dir, spot, &trust);
        if (result < 0)
            return result;
    }
    HOLD(&call->connection->lock);
    const struct node *parent = parent_of(dir);
    if (parent && spot->volume && spot->volume->draft_dir && !spot->is_top)
        trust = MIN(trust, parent->directory->trust);
    dir->directory->trust = trust;
    dir->directory->folds = spot->folds;
    dir->directory->is_prepared = true;
    return 0;
}

int resolve_dir(const struct call *call, struct node *dir, struct spot *spot)
{
    pthread_mutex_lock(&call->connection->lock);
    int result = dir->is_dir ? follow_alias(call, dir, dir->names, spot) : -ENOTDIR;
    bool is_prepared = result < 0 || dir->directory->is_prepared;
    pthread_mutex_unlock(&call->connection->lock);
    if (result < 0 || (result = spot_judge_origin(call, spot)) < 0)
        return result;
    return is_prepared || spot->verdict.level == VERDICT_HIDE ? result
                                                              : resolve_prepare(call, dir, spot);
}

void target_free(struct target *target)
{
    spot_free(&target->spot);
    close_fd(&target->fd);
}

int resolve_describe(const struct volume *volume, int fd, struct source_file *file)
{
    if (volume->draft_dir && volume->source && !file->borrowed)
        return draft_describe(volume->source, fd, file);
    return fstat(fd, &file->st) < 0 ? -errno : 0;
}

/* Like follow_alias(). -ENODATA after the last name. */
static int resolve_nth(const struct call *call, struct node *node, unsigned nth, struct spot *spot)
{
    HOLD(&call->connection->lock);
    const struct alias *alias = node->names;
    for (unsigned i = 0; alias && i < nth; i++)
        alias = alias->next;
    if (!alias && (nth > 0 || node != call->connection->root))
        return -ENODATA;
    return follow_alias(call, node, alias, spot);
}

/* A host that saves by rename would otherwise make every open race with it. */
static bool adopt_successor(const struct call *call, struct node *node, const struct stat *st)
{
    HOLD(&call->connection->lock);
    if (!S_ISREG(node->mode) || !S_ISREG(st->st_mode) || node->opened || !node->names ||
        node->names->next || node_by_inode(call->connection, st->st_dev, st->st_ino, NULL))
        return false;
    node_adopt(call->connection, node, st);
    return true;
}

static int open_by_name(const struct call *call, struct node *node, enum need need,
                        const char *action, int flags, struct target *target)
{
    struct spot *spot = &target->spot;
    if (spot->place && !(spot->volume && spot->volume->source)) {
        int result = spot_permit(call, spot, need, action);
        return result < 0 ? result : spot_look(call, spot, NULL, &target->file.st);
    }
    autoclose int fd = spot_open(call, spot, need, action, flags, 0, &target->file);
    bool is_gone = fd == -ENOENT || fd == -ENOTDIR || fd == -ELOOP || fd == -EISDIR || fd == -ENXIO;
    if (fd < 0)
        return is_gone && spot->verdict.level != VERDICT_HIDE && !spot->is_top ? -ESTALE : fd;
    if (!is_same_file(call, node, &target->file.st) &&
        !adopt_successor(call, node, &target->file.st))
        return -ESTALE;
    /* It was removed while the open waited for a lease, so what is written would be lost. */
    if (target->file.st.st_nlink == 0 && !node->is_dir && !spot->volume->traits.remote)
        return -ESTALE;
    target->fd = steal_fd(&fd);
    return 0;
}

static int open_by_handle(const struct call *call, struct node *node, enum need need,
                          const char *action, int flags, struct target *target)
{
    /*
     * After the host has replaced a file, an open may still come by the old name. What is written
     * then must not vanish into the old file.
     */
    autoclose int fd = handle_lend(call, node, !(flags & O_PATH), &target->spot, &target->file);
    if (fd < 0)
        return fd;
    int result = spot_permit(call, &target->spot, need, action);
    if (result < 0)
        return result;
    if (need == NEED_WRITE && target->file.borrowed)
        return -ESTALE;
    if ((result = resolve_describe(target->spot.volume, fd, &target->file)) < 0)
        return result;
    target->fd = flags & O_PATH ? steal_fd(&fd)
                                : open(file_fd_path(fd).text, (flags & ~O_TRUNC) | O_CLOEXEC);
    return target->fd < 0 ? -errno : 0;
}

int resolve_open(const struct call *call, struct node *node, enum need need, const char *action,
                 int flags, struct target *target)
{
    /* One name may lie in a directory that the user cannot search, and another not. */
    bool is_barred = false;
    int result = -ESTALE;
    for (unsigned nth = 0; result == -ESTALE; nth++) {
        result = resolve_nth(call, node, nth, &target->spot);
        if (result == -ENODATA) {
            result = open_by_handle(call, node, need, action, flags, target);
            return result == -ESTALE && is_barred ? -EACCES : result;
        }
        if (result == 0)
            result = spot_judge_origin(call, &target->spot)
                         ?: open_by_name(call, node, need, action, flags, target);
        if (result == -EACCES && spot_permit(call, &target->spot, need, NULL) == 0) {
            is_barred = true;
            result = -ESTALE;
        }
    }
    if (result == 0 && need == NEED_WRITE && target->spot.volume && target->spot.volume->draft_dir)
        handle_follow_copy(call->connection, node, target->fd);
    return result;
}
