#include "daemon/gate/resolve.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "base/file.h"
#include "daemon/gate/internal.h"
#include "daemon/inode/handle.h"

static struct node *parent_of(const struct node *node)
{
    return node->names ? node->names->dir : NULL;
}

/* As much of a directory's judged path as judging a name in it takes. */
static struct judged_path outline(const struct node *dir)
{
    return (struct judged_path){
        .volume = dir->volume,
        .verdict = dir->directory->verdict,
        .state = dir->directory->state,
        .folds = dir->directory->folds,
    };
}

static int judge_node(const struct call *call, const struct node *node, const struct alias *alias,
                      struct judged_path *judged)
{
    if (!alias || !alias->dir)
        return gate_judge_name(call, NULL, "", node->is_dir, judged);
    const struct judged_path dir = outline(alias->dir);
    return gate_judge_name(call, &dir, alias->name, node->is_dir, judged);
}

/* Brings the verdicts of a directory and of those above it up to date. */
static int update_verdicts(const struct call *call, struct node *dir)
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
        struct judged_path judged = {
            .volume = node->volume, .view_path = node->view_path, .is_top = node->is_top};
        int result = judge_node(call, node, node->names, &judged);
        if (result < 0)
            return result;
        node->directory->state = judged.state;
        node->directory->verdict = judged.verdict;
        node->directory->generation = connection->generation;
        node->level = judged.verdict.level;
    }
    return 0;
}

int resolve_path(const struct node *node, const struct alias *alias, char **path)
{
    if (node->is_top || !node->volume) {
        *path = strdup(node->volume && node->volume->leaf ? node->volume->leaf : "");
        return *path ? 0 : -ENOMEM;
    }
    size_t length = 0;
    const struct alias *at = alias;
    for (; at && at->dir->volume == node->volume; at = at->dir->names) {
        length += strlen(at->name) + 1;
        if (length > JUDGED_PATH_MAX + NAME_MAX + 2)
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

/* With the connection's lock. The verdict is complete only after gate_judge_origin(). */
static int follow_alias(const struct call *call, struct node *node, const struct alias *alias,
                        struct judged_path *judged)
{
    judged_path_free(judged);
    *judged = (struct judged_path){
        .volume = node->volume,
        .view_path = node->view_path ? strdup(node->view_path) : NULL,
        .is_top = node->is_top,
        .is_control = node->is_control,
        .is_dir = node->is_dir,
        .verdict.level = VERDICT_HIDE,
        .resolved_at = call->connection->directories_made,
    };
    if (node->view_path && !judged->view_path)
        return -ENOMEM;
    if (!alias && (!node->is_dir || node != call->connection->root))
        return -ESTALE;
    int result = resolve_path(node, alias, &judged->path);
    if (result < 0 || (result = update_verdicts(call, node->is_dir ? node : alias->dir)) < 0)
        return result;
    if (!node->is_dir)
        return judge_node(call, node, alias, judged);
    judged->verdict = node->directory->verdict;
    judged->state = node->directory->state;
    judged->folds = node->directory->folds;
    judged->is_prepared = node->directory->is_prepared;
    judged->in_folding_dir = alias && alias->dir->directory->folds;
    return 0;
}

int resolve_alias(const struct call *call, struct node *node, const struct alias *alias,
                  struct judged_path *judged)
{
    return follow_alias(call, node, alias, judged) ?: gate_judge_origin(call, judged);
}

int resolve_node(const struct call *call, struct node *node, struct judged_path *judged)
{
    connection_lock(call->connection);
    int result = follow_alias(call, node, node->names, judged);
    connection_unlock(call->connection);
    return result ?: gate_judge_origin(call, judged);
}

bool resolve_is_same_file(const struct call *call, struct node *node, const struct stat *st)
{
    HOLD_CONNECTION(call->connection);
    if ((node->mode ^ st->st_mode) & S_IFMT)
        return false;
    if (node->is_top)
        node_adopt(call->connection, node, st);
    return node->dev == st->st_dev && node->ino == st->st_ino;
}

void node_file_free(struct node_file *target)
{
    judged_path_free(&target->judged);
    close_fd(&target->fd);
}

/* Like follow_alias(). -ENODATA after the last name. */
static int resolve_nth(const struct call *call, struct node *node, unsigned nth,
                       struct judged_path *judged)
{
    HOLD_CONNECTION(call->connection);
    const struct alias *alias = node->names;
    for (unsigned i = 0; alias && i < nth; i++)
        alias = alias->next;
    if (!alias && (nth > 0 || node != call->connection->root))
        return -ENODATA;
    return follow_alias(call, node, alias, judged);
}

/* A host that saves by rename would otherwise make every open race with it. */
static bool adopt_successor(const struct call *call, struct node *node,
                            const struct source_file *file)
{
    const struct stat *st = &file->st;
    HOLD_CONNECTION(call->connection);
    if (node_follow_draft(call->connection, node, file->borrowed, st))
        return true;
    if (!S_ISREG(node->mode) || !S_ISREG(st->st_mode) || node->opened || !node->names ||
        (call->connection->is_cached && node->cached) || node->names->next ||
        node_by_inode(call->connection, st->st_dev, st->st_ino, NULL))
        return false;
    node_adopt(call->connection, node, st);
    return true;
}

static int open_by_name(const struct call *call, struct node *node, enum need need,
                        const char *action, int flags, struct node_file *target)
{
    struct judged_path *judged = &target->judged;
    if (judged->view_path && !volume_is_open(judged->volume)) {
        int result = gate_check(call, judged, need, action);
        return result < 0 ? result : gate_stat(call, judged, NULL, &target->file.st);
    }
    autoclose int fd = gate_open(call, judged, need, action, flags, 0, &target->file);
    bool is_gone = fd == -ENOENT || fd == -ENOTDIR || fd == -ELOOP || fd == -EISDIR || fd == -ENXIO;
    if (fd < 0)
        return is_gone && judged_path_allows(judged, NEED_STAT) && !judged->is_top ? -ESTALE : fd;
    if (!resolve_is_same_file(call, node, &target->file.st) &&
        !adopt_successor(call, node, &target->file))
        return -ESTALE;
    /* It was removed while the open waited for a lease, so what is written would be lost. */
    if (target->file.st.st_nlink == 0 && !node->is_dir && !judged->volume->traits.remote)
        return -ESTALE;
    target->fd = steal_fd(&fd);
    return 0;
}

static int open_by_handle(const struct call *call, struct node *node, enum need need,
                          const char *action, int flags, bool is_barred, struct node_file *target)
{
    /*
     * After the host has replaced a file, an open may still come by the old name. What is written
     * then must not vanish into the old file. On a cached connection, a reader has it open already.
     */
    bool takes_any =
        (flags & O_PATH) || (call->connection->is_cached && need == NEED_READ && !is_barred);
    autoclose int fd = handle_lend(call, node, !takes_any, &target->judged, &target->file);
    if (fd < 0)
        return fd;
    int result = gate_admit(call, &target->judged, need, action);
    if (result < 0)
        return result;
    if (need == NEED_WRITE && target->file.borrowed)
        return -ESTALE;
    if ((result = gate_describe(target->judged.volume, fd, &target->file)) < 0)
        return result;
    target->fd = flags & O_PATH ? steal_fd(&fd)
                                : open(file_fd_path(fd).text, (flags & ~O_TRUNC) | O_CLOEXEC);
    return target->fd < 0 ? -errno : 0;
}

int resolve_open(const struct call *call, struct node *node, enum need need, const char *action,
                 int flags, struct node_file *target)
{
    /* One name may lie in a directory that the user cannot search, and another not. */
    bool is_barred = false;
    int result = -ESTALE;
    for (unsigned nth = 0; result == -ESTALE; nth++) {
        result = resolve_nth(call, node, nth, &target->judged);
        if (result == -ENODATA) {
            result = open_by_handle(call, node, need, action, flags, is_barred, target);
            return result == -ESTALE && is_barred ? -EACCES : result;
        }
        if (result == 0)
            result = gate_judge_origin(call, &target->judged)
                         ?: open_by_name(call, node, need, action, flags, target);
        if (result == -EACCES && gate_check(call, &target->judged, need, NULL) == 0) {
            is_barred = true;
            result = -ESTALE;
        }
    }
    if (result == 0 && need == NEED_WRITE && volume_copies_on_write(target->judged.volume))
        handle_follow_copy(call->connection, node, target->fd);
    return result;
}
