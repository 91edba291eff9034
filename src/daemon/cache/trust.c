#include "daemon/cache/trust.h"

#include <fcntl.h>
#include <sys/param.h>

#include "daemon/gate/view_tree.h"

static int watch_source(const struct call *call, struct node *dir, struct judged_path *judged,
                        bool follows_host, enum trust *trust)
{
    const struct volume *volume = judged->volume;
    struct source_file file = {0};
    autoclose int fd = gate_open(call, judged, NEED_STAT, NULL, O_PATH | O_DIRECTORY, 0, &file);
    if (fd < 0)
        return fd == -ENOENT || fd == -ENOTDIR || fd == -ELOOP ? -ESTALE : fd;
    if (!resolve_is_same_file(call, dir, &file.st))
        return -ESTALE;
    struct stat host = file.st;
    gate_find_host_dir(judged, &fd);
    /* If the host makes the directory that would show here, the parent's watch reports it. */
    *trust = fd == -ENODATA ? TRUST_WATCHED : TRUST_BRIEF;
    /* Where no one directory can be asked, any that shows may fold. A new one inherits it. */
    judged->folds = volume->traits.folds || judged->in_folding_dir || fd != -ENODATA;
    if (fd < 0 || (volume_copies_on_write(volume) && fstat(fd, &host) < 0))
        return 0;
    struct traits traits = host.st_dev == volume->dev ? volume->traits : traits_of(fd);
    judged->folds = traits.folds || (traits.may_fold && traits_dir_folds(fd)) ||
                    (volume_copies_on_write(volume) && !judged->is_top && judged->in_folding_dir);
    if (!follows_host)
        watch_remove(&dir->directory->watcher);
    if (volume->uncached)
        *trust = TRUST_NONE;
    else if (traits.remote && (follows_host || judged->folds))
        *trust = TRUST_REMOTE;
    else if (!judged->folds &&
             (!follows_host || watch_add(&dir->directory->watcher, fd, &file.st) == 0))
        *trust = TRUST_WATCHED;
    else
        *trust = TRUST_BRIEF;
    return 0;
}

int trust_prepare(const struct call *call, struct node *dir, struct judged_path *judged)
{
    /* Runs come and go without a notice. The rest of the view tree changes only at a reload. */
    bool lasts = judged->view_path && view_path_in_workspace(judged->view_path);
    enum trust trust = lasts ? TRUST_WATCHED : TRUST_NONE;
    bool follows_host = gate_follows_host(judged);
    if (volume_is_open(judged->volume)) {
        int result = watch_source(call, dir, judged, follows_host, &trust);
        if (result < 0)
            return result;
    }
    HOLD_CONNECTION(call->connection);
    const struct node *parent = dir->names ? dir->names->dir : NULL;
    if (parent && volume_copies_on_write(judged->volume) && !judged->is_top)
        trust = MIN(trust, parent->directory->trust);
    dir->directory->trust = trust;
    dir->directory->folds = judged->folds;
    dir->directory->follows_host = follows_host;
    dir->directory->is_prepared = true;
    return 0;
}

int trust_resolve_dir(const struct call *call, struct node *dir, struct judged_path *judged)
{
    int result = dir->is_dir ? resolve_node(call, dir, judged) : -ENOTDIR;
    if (result < 0 || judged->is_prepared || !judged_path_allows(judged, NEED_STAT))
        return result;
    return trust_prepare(call, dir, judged);
}
