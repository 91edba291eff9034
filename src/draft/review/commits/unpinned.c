/*
 * Git in a draft that is not pinned keeps its own index while HEAD follows the host, so a commit
 * that it makes after the host's HEAD has moved reverts what the host did. Such a draft has no note
 * of the commit that it started from, and only the times of files tell.
 */
#include <fcntl.h>
#include <sys/param.h>

#include "base/path.h"
#include "draft/review/commits/branch.h"

/* 0 if there is no such file. */
static uint64_t modified_ns(const char *dir, const char *name)
{
    autofree char *path = path_join(dir, name);
    struct stat st;
    return path && lstat(path, &st) == 0 ? time_ns(st.st_mtim) : 0;
}

/* The latest time at which the host's HEAD can have moved. */
static uint64_t head_moved_ns(const struct repository *host)
{
    uint64_t reftable = MAX(modified_ns(host->common, "reftable/tables.list"),
                            modified_ns(host->dir, "reftable/tables.list"));
    autofree char *ref = NULL;
    if (reftable || GIT_LINE(ON_HOST(host), &ref, NULL, "symbolic-ref", "--quiet", "HEAD") < 0)
        return reftable;
    uint64_t branch =
        ref ? modified_ns(host->common, ref) ?: modified_ns(host->common, "packed-refs") : 0;
    return MAX(branch, modified_ns(host->dir, "HEAD"));
}

/* When the session first changed a file of the repository in a layer that is not pinned. */
static uint64_t first_change_ns(const struct gitdir *gitdir)
{
    uint64_t first = UINT64_MAX;
    EACH_OVERLAY (overlay, gitdir->review) {
        const struct folders *folders = &overlay->roots.folders;
        if (faccessat(folders->top, FORMAT_PIN, F_OK, AT_EACCESS) == 0)
            continue;
        EACH_CHANGE (change, overlay) {
            struct stat st;
            if (change->origin.path && !S_ISDIR(change->origin.mode) && change->repository &&
                gitdir_belongs_to(gitdir, change->repository) &&
                fstatat(folders->base, origin_name(origin_key(change->origin.path)).text, &st,
                        AT_SYMLINK_NOFOLLOW) == 0)
                first = MIN(first, time_ns(st.st_mtim));
        }
    }
    return first;
}

bool branch_has_host_moved(const struct branch *branch)
{
    uint64_t began = first_change_ns(branch->gitdir);
    return began != UINT64_MAX && head_moved_ns(branch->repository) > began;
}
