/*
 * Which changes a confined requester is not shown. The session could read each file when it changed
 * it, but the rules or the host's permissions may have changed since, and a renamed directory
 * takes hidden files along.
 */
#include <fcntl.h>
#include <grp.h>
#include <sys/fsuid.h>
#include <sys/syscall.h>
#include <sys/xattr.h>

#include "base/file.h"
#include "base/path.h"
#include "draft/review/requester.h"
#include "draft/review/review.h"

static bool is_in_groups(gid_t gid)
{
    const json_t *groups = json_object_get(requester.user, "groups");
    for (size_t i = 0; i < json_array_size(groups); i++) {
        if (json_integer_value(json_array_get(groups, i)) == gid)
            return true;
    }
    return false;
}

/* Only the kernel knows what an access control list allows. This process has one thread. */
static bool kernel_allows(int fd, int right)
{
    const json_t *list = json_object_get(requester.user, "groups");
    size_t count = json_array_size(list);
    int own_count = getgroups(0, NULL);
    autofree gid_t *groups = own_count < 0 ? NULL : calloc(count + own_count + 1, sizeof *groups);
    if (!groups || getgroups(own_count, groups + count) < 0)
        return false;
    for (size_t i = 0; i < count; i++)
        groups[i] = (gid_t)json_integer_value(json_array_get(list, i));
    if (setgroups(count, groups) < 0)
        return false;
    setfsgid((gid_t)json_get_integer(requester.user, "gid"));
    setfsuid((uid_t)json_get_integer(requester.user, "uid"));
    /* Where the kernel lacks this call, faccessat() would go by the mode and the effective user. */
    bool allows = syscall(SYS_faccessat2, fd, "", right, AT_EACCESS | AT_EMPTY_PATH) == 0;
    setfsuid(geteuid());
    setfsgid(getegid());
    return setgroups((size_t)own_count, groups + count) == 0 && allows;
}

/* `right` is R_OK or X_OK, which equal the bits for others. An owner could change the mode. */
static bool user_may(const struct side *side, int right)
{
    uid_t uid = (uid_t)json_get_integer(requester.user, "uid");
    if (uid == 0 || uid == side->uid)
        return true;
    if (side->where == SIDE_HOST || side->where == SIDE_TREE) {
        autoclose int fd = side_open(side, O_PATH);
        if (fd < 0)
            return false;
        if (getxattr(file_fd_path(fd).text, "system.posix_acl_access", NULL, 0) > 0)
            return kernel_allows(fd, right);
    }
    return side->mode & (mode_t)(is_in_groups(side->gid) ? right << 3 : right);
}

/* A user can remove or rename a file that it cannot read, so each version counts. */
static bool permissions_let_read(const struct change *change)
{
    const struct change *parent = change->parent;
    if (parent && side_is_dir(&parent->host) && !user_may(&parent->host, X_OK))
        return false;
    /* Without an origin, the session has not named it: it went along with a renamed directory. */
    if (parent && side_is_dir(&parent->host) && !change->origin.path && !change->covered &&
        !change->shows_host && !user_may(&parent->host, R_OK))
        return false;
    struct side base = change->base;
    if (base.where == SIDE_RECORD || base.where == SIDE_LOST) {
        base.uid = (uid_t)change->origin.uid;
        base.gid = (gid_t)change->origin.gid;
    }
    const struct side *sides[] = {&base, &change->draft, &change->host};
    for (size_t i = 0; i < ARRAY_SIZE(sides); i++) {
        if (S_ISREG(sides[i]->mode) && !user_may(sides[i], R_OK))
            return false;
    }
    return true;
}

static bool rules_let_read(const struct change *change, struct judge *judge, unsigned fold)
{
    autofree char *path = path_join(change->overlay->manifest.mount_path, change->path);
    const struct side *sides[] = {&change->base, &change->draft, &change->host};
    for (size_t i = 0; path && i < ARRAY_SIZE(sides); i++) {
        bool is_dir = side_is_dir(sides[i]);
        if (side_exists(sides[i]) &&
            judge_path(judge, path, fold | (is_dir ? JUDGE_DIR : 0)).level <
                (is_dir ? VERDICT_PASSAGE : VERDICT_READ))
            return false;
    }
    return path && requester_mount_serves(change->overlay->manifest.mount_path, path);
}

/* The policy may have given the mount's path to another source. */
static bool is_mounted(const struct manifest *manifest)
{
    const char *source = json_get_string(requester.mounts, manifest->mount_path);
    return source && strcmp(source, manifest->host_dir) == 0;
}

static void mark_overlay(struct overlay *overlay, struct judge *judge)
{
    unsigned fold = scan_find_fold(overlay->roots.host, "");
    EACH_CHANGE (change, overlay) {
        change->is_withheld =
            (change->parent ? change->parent->is_withheld : !is_mounted(&overlay->manifest)) ||
            !permissions_let_read(change) || !rules_let_read(change, judge, fold);
    }
    /* A rename shows, and merges, what the host has under the old name. */
    EACH_CHANGE (change, overlay) {
        const struct change *origin = change->from ?: change_source(change);
        change->is_withheld |= origin && origin->is_withheld;
        if (change->from)
            change->from->is_withheld = change->is_withheld;
    }
}

bool withheld_hides(struct judge *judge, const char *mount, const char *path)
{
    if (!requester.is_confined)
        return false;
    autofree char *shown = judge && *mount ? path_join(mount, path) : NULL;
    for (unsigned flags = 0; shown && flags <= (JUDGE_DIR | JUDGE_FOLD); flags++) {
        if (judge_path(judge, shown, flags).level == VERDICT_HIDE)
            return true;
    }
    return !shown || !requester_mount_serves(mount, shown);
}

int withheld_mark(struct review *review, struct error *err)
{
    if (!requester.is_confined || !review->overlays)
        return 0;
    struct judge *judge = review->find_judge(review, err);
    if (!judge)
        return error_set(err, EINVAL, "%s", err->message);
    EACH_OVERLAY (overlay, review)
        mark_overlay(overlay, judge);
    return 0;
}
