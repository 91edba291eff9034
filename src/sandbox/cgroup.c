#include "sandbox/cgroup.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>

#include "base/dir.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "sandbox/cgroup_parent.h"

#define PREFIX "sbxfs-run-"

enum {
    TEXT_MAX = 65536
};

/* File names are for version 1, then version 2. */
static const struct controller {
    const char *name, *policy_key;
    const char *limit[2], *events[2], *event;
} controllers[CGROUP_CONTROLLERS] = {
    [CGROUP_MEMORY] = {"memory",
                       "memory",
                       {"memory.limit_in_bytes", "memory.max"},
                       {"memory.oom_control", "memory.events"},
                       "oom_kill"},
    [CGROUP_PIDS] =
        {"pids", "processes", {"pids.max", "pids.max"}, {"pids.events", "pids.events"}, "max"},
};

struct group {
    char *path; /* NULL if there is no limit */
    int dir;    /* locked for as long as the group is in use */
    bool unified;
};

struct cgroup {
    struct group groups[CGROUP_CONTROLLERS];
};

static int open_locked(int dir, const char *path)
{
    autoclose int fd = openat(dir, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 || flock(fd, LOCK_EX | LOCK_NB) < 0 ? -errno : steal_fd(&fd);
}

static void sweep(struct dir *parent)
{
    EACH_DIR_ENTRY (entry, parent) {
        if (!text_starts_with(entry->d_name, PREFIX))
            continue;
        autoclose int lock = open_locked(parent->fd, entry->d_name);
        if (lock >= 0)
            unlinkat(parent->fd, entry->d_name, AT_REMOVEDIR);
    }
}

static int make_group(struct group *group, const char *parent)
{
    autofree char *path = path_join(parent, PREFIX "XXXXXX");
    autodir struct dir listing = dir_open(AT_FDCWD, path ? parent : NULL);
    if (!path || listing.error)
        return error_value(listing.error);
    /* With the parent locked, no other sweep finds the new group before it is locked. */
    flock(listing.fd, LOCK_EX);
    sweep(&listing);
    group->dir = mkdtemp(path) ? open_locked(AT_FDCWD, path) : -errno;
    if (group->dir < 0)
        return group->dir;
    group->path = steal_pointer(&path);
    return 0;
}

static int write_number(const struct group *group, const char *name, uint64_t number)
{
    autoclose int fd = openat(group->dir, name, O_WRONLY | O_CLOEXEC);
    return fd < 0 || dprintf(fd, "%" PRIu64, number) < 0 ? -errno : 0;
}

/* Swapping would only turn the limit into slowness. A kernel without swap lacks these files. */
static int forbid_swap(const struct group *group, uint64_t limit)
{
    int result = group->unified ? write_number(group, "memory.swap.max", 0)
                                : write_number(group, "memory.memsw.limit_in_bytes", limit);
    return result == -ENOENT ? 0 : result;
}

static int enable_controller(const char *parent, const char *name, struct error *err)
{
    autofree char *path = path_join(parent, "cgroup.subtree_control");
    autobuffer struct buffer enabled = {0};
    if (path && file_read(AT_FDCWD, path, TEXT_MAX, &enabled) == 0 && enabled.length &&
        text_has_word(enabled.data, name))
        return 0;
    autoclose int fd = path ? open(path, O_WRONLY | O_CLOEXEC) : -1;
    if (fd >= 0 && dprintf(fd, "+%s", name) >= 0)
        return 0;
    if (errno == ENOENT)
        return error_set(err, ENOTSUP, "the %s controller is not delegated to %s", name, parent);
    return error_system(err, errno, "cannot enable the %s controller in %s", name, parent);
}

/* Under version 2, one group has all the controllers. */
static int open_group(struct cgroup *cgroup, int index, struct error *err)
{
    const char *name = controllers[index].name;
    struct group *group = &cgroup->groups[index];
    const struct group *first = &cgroup->groups[0];
    autofree char *parent = cgroup_find_own(name, &group->unified);
    if (!parent)
        return error_set(err, ENOTSUP, "no control groups with the %s controller are mounted",
                         name);
    bool shares = group->unified && first->path && first->unified;
    if (group->unified) {
        free(parent);
        parent = shares ? path_parent(first->path) : cgroup_prepare_parent(err);
        if (!parent || enable_controller(parent, name, err) < 0)
            return -ENOTSUP;
    }
    int result = 0;
    if (!shares)
        result = make_group(group, parent);
    else if ((group->dir = fcntl(first->dir, F_DUPFD_CLOEXEC, 0)) < 0 ||
             !(group->path = strdup(first->path)))
        result = -errno;
    return result < 0 ? error_system(err, result, "cannot make a control group in %s", parent) : 0;
}

static int set_limit(struct cgroup *cgroup, int index, uint64_t limit, struct error *err)
{
    const struct group *group = &cgroup->groups[index];
    int result = open_group(cgroup, index, err);
    if (result < 0)
        return result;
    result = write_number(group, controllers[index].limit[group->unified], limit);
    if (result == 0 && index == CGROUP_MEMORY)
        result = forbid_swap(group, limit);
    return result < 0 ? error_system(err, result, "cannot set it in %s", group->path) : 0;
}

static const char *advice(bool unified)
{
    if (!unified)
        return geteuid() == 0 ? "make /sys/fs/cgroup writable" : "run sbxfs as root";
    return geteuid() == 0 ? "give the service Delegate=yes, or start sbxfs under `systemd-run "
                            "--scope -p Delegate=yes` (after `sbxfs stop`, for exec)"
                          : "give the service Delegate=yes, or start sbxfs under `systemd-run "
                            "--user --scope -p Delegate=yes` (after `sbxfs stop`, for exec)";
}

struct cgroup *cgroup_create(const uint64_t limits[CGROUP_CONTROLLERS], struct error *err)
{
    struct cgroup *cgroup = calloc(1, sizeof *cgroup);
    if (!cgroup)
        error_system(err, ENOMEM, "cannot set the limits");
    for (int i = 0; cgroup && i < CGROUP_CONTROLLERS; i++) {
        struct error cause = {.message = "out of memory"};
        int result = limits[i] ? set_limit(cgroup, i, limits[i], &cause) : 0;
        if (result == 0)
            continue;
        error_set(err, result,
                  "cannot enforce the profile's `%s` limit: %s; %s, or remove the limit",
                  controllers[i].policy_key, cause.message, advice(cgroup->groups[i].unified));
        cgroup_remove(steal_pointer(&cgroup));
    }
    return cgroup;
}

int cgroup_join(const struct cgroup *cgroup, struct error *err)
{
    for (int i = 0; i < CGROUP_CONTROLLERS; i++) {
        const struct group *group = &cgroup->groups[i];
        int result = group->path ? write_number(group, "cgroup.procs", 0) : 0;
        if (result < 0)
            return error_system(err, result, "cannot enforce the profile's `%s` limit through %s",
                                controllers[i].policy_key, group->path);
    }
    return 0;
}

bool cgroup_was_hit(const struct cgroup *cgroup, enum cgroup_controller index)
{
    const struct controller *controller = &controllers[index];
    const struct group *group = &cgroup->groups[index];
    autobuffer struct buffer text = {0};
    if (!group->path ||
        file_read(group->dir, controller->events[group->unified], TEXT_MAX, &text) < 0)
        return false;
    for (char *rest = text.data, *count; (count = strsep(&rest, "\n"));)
        if (strcmp(strsep(&count, " "), controller->event) == 0)
            return count && strcmp(count, "0") != 0;
    return false;
}

void cgroup_remove(struct cgroup *cgroup)
{
    for (int i = 0; cgroup && i < CGROUP_CONTROLLERS; i++) {
        struct group *group = &cgroup->groups[i];
        if (!group->path)
            continue;
        rmdir(group->path);
        close(group->dir);
        free(group->path);
    }
    free(cgroup);
}
