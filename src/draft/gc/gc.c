#include "draft/gc/gc.h"

#include <stdio.h>

#include "base/dir.h"
#include "base/path.h"
#include "base/tree.h"
#include "draft/checkpoint/expire.h"
#include "draft/review/draft_session.h"
#include "draft/review/undo/record.h"
#include "draft/snapshot/collect.h"
#include "ipc/keeper_client.h"
#include "ipc/layout.h"
#include "store/store.h"

/* In the state directory: where a workspace lies while it is being removed. */
#define REMOVED_PREFIX ".removed-"

enum {
    SPARE_SNAPSHOT_DAYS = 7
};

int gc_finish_removals(const char *root, struct error *err)
{
    autodir struct dir list = dir_open(AT_FDCWD, root);
    EACH_DIR_ENTRY (entry, &list) {
        int result = text_starts_with(entry->d_name, REMOVED_PREFIX)
                         ? tree_remove(list.fd, entry->d_name)
                         : 0;
        if (result < 0)
            return error_system(err, result, "cannot remove %s/%s", root, entry->d_name);
    }
    return 0;
}

/* A newer sbxfs may keep work in places that this one does not know. It must not be running. */
static int check_format(const struct workspace *workspace, struct error *err)
{
    autofree char *path = path_join(workspace->dir, LAYOUT_STORE);
    if (!path)
        return error_system(err, ENOMEM, "cannot remove %s", workspace->dir);
    struct store *store = store_open(path, err);
    int result = !store && err->number == ENOTSUP ? -ENOTSUP : 0;
    store_close(store);
    return result;
}

/* One rename takes all of it out of use. A command may have come in since it was last looked at. */
static int remove_workspace(const struct workspace *workspace, struct collected *collected,
                            struct error *err)
{
    int result = keeper_stop(workspace, err);
    autoclose int stopped = result < 0 ? result : keeper_lock_stopped(workspace, err);
    if (stopped == -EALREADY) {
        collected->kept_because = "it is in use";
        return 0;
    }
    autoclose int lock = stopped < 0 ? stopped : check_format(workspace, err) ?: journal_lock(workspace->dir, err);
    if (lock < 0 || (collected->kept_because = abandoned_find_work(workspace)))
        return lock < 0 ? lock : 0;
    uint64_t bytes = tree_count_bytes(workspace->dir, NULL);
    autofree char *away =
        text_format("%s/" REMOVED_PREFIX "%s", workspace->root, path_name(workspace->dir));
    if (!away || rename(workspace->dir, away) < 0)
        return error_system(err, errno, "cannot remove %s", workspace->dir);
    collected->is_removed = true;
    collected->bytes = bytes;
    return gc_finish_removals(workspace->root, err);
}

static int collect_inside(const char *workspace, bool dry_run, struct collected *collected,
                          struct error *err)
{
    autoclose int lock = journal_lock(workspace, err);
    int result = lock < 0 ? lock : dry_run ? 0 : draft_session_recover(workspace, err);
    if (result < 0)
        return result;
    struct expired_checkpoints checkpoints = {0};
    if ((result = checkpoints_expire(workspace, dry_run, &checkpoints, err)) < 0)
        return result;
    collected->checkpoints = checkpoints.count;
    collected->bytes += checkpoints.bytes;

    struct records_removed records = {0};
    records_trim(workspace, dry_run, &records);
    if (!dry_run)
        records_sweep(workspace);
    collected->undo_records = records.count;
    collected->bytes += records.bytes;

    struct snapshot_collection snapshots = {dry_run, SPARE_SNAPSHOT_DAYS * 86400L};
    result = snapshot_collect(workspace, &snapshots, err);
    collected->snapshot_files = snapshots.files;
    collected->bytes += snapshots.bytes;
    return result;
}

int gc_workspace(const struct workspace *workspace, bool dry_run, struct collected *collected,
                 struct error *err)
{
    *collected = (struct collected){.is_source_gone = abandoned_source_is_gone(workspace)};
    if (collected->is_source_gone)
        collected->kept_because = abandoned_find_work(workspace)
                                      ?: abandoned_is_in_use(workspace) ? "it is in use"
                                                                        : NULL;
    if (!collected->is_source_gone || collected->kept_because)
        return collect_inside(workspace->dir, dry_run, collected, err);
    if (!dry_run)
        return remove_workspace(workspace, collected, err);
    collected->is_removed = true;
    collected->bytes = tree_count_bytes(workspace->dir, NULL);
    return 0;
}
