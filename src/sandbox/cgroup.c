#include "sandbox/cgroup.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/mountinfo.h"
#include "base/path.h"
#include "base/text.h"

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

struct search {
    const char *controller;
    bool unified;
    const char *own; /* this process's group, as /proc names it */
    char *dir;       /* the same in the file system */
};

static int match_mount(void *context, const struct mount_entry *entry)
{
    struct search *search = context;
    const char *rest = path_below(search->own, entry->root);
    if (rest && strcmp(entry->type, search->unified ? "cgroup2" : "cgroup") == 0 &&
        (search->unified || text_has_word(entry->super_options, search->controller)))
        search->dir = path_join(entry->point, rest);
    return search->dir != NULL;
}

static char *find_own_group(const char *controller, bool *unified)
{
    autobuffer struct buffer text = {0};
    if (file_read(AT_FDCWD, "/proc/self/cgroup", TEXT_MAX, &text) < 0)
        return NULL;
    struct search search = {controller, true};
    for (char *rest = text.data, *line; search.unified && (line = strsep(&rest, "\n"));) {
        strsep(&line, ":");
        const char *names = strsep(&line, ":");
        if (line && (!*names || text_has_word(names, controller)))
            search = (struct search){controller, !*names, line};
    }
    if (search.own)
        mountinfo_each(match_mount, &search);
    *unified = search.unified;
    return search.dir;
}

/*
 * Under version 2 a group with processes cannot give controllers to children, so the new group goes
 * below the nearest ancestor that does. Takes over `dir`.
 */
static char *find_delegating(char *dir, const uint64_t *limits)
{
    while (dir) {
        autofree char *current = dir;
        autofree char *path = path_join(current, "cgroup.subtree_control");
        autobuffer struct buffer enabled = {0};
        if (!path || file_read(AT_FDCWD, path, TEXT_MAX, &enabled) < 0)
            return NULL;
        bool suits = enabled.length > 0;
        for (int i = 0; i < CGROUP_CONTROLLERS && suits; i++)
            suits = !limits[i] || text_has_word(enabled.data, controllers[i].name);
        if (suits)
            return steal_pointer(&current);
        dir = path_parent(current);
    }
    return NULL;
}

static int open_locked(int dir, const char *path)
{
    autoclose int fd = openat(dir, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 || flock(fd, LOCK_EX | LOCK_NB) < 0 ? -errno : steal_fd(&fd);
}

static void sweep(DIR *parent)
{
    for (const struct dirent *entry; (entry = readdir(parent));) {
        if (!text_starts_with(entry->d_name, PREFIX))
            continue;
        autoclose int lock = open_locked(dirfd(parent), entry->d_name);
        if (lock >= 0)
            unlinkat(dirfd(parent), entry->d_name, AT_REMOVEDIR);
    }
}

static int make_group(struct group *group, const char *parent)
{
    autofree char *path = path_join(parent, PREFIX "XXXXXX");
    DIR *listing = path ? opendir(parent) : NULL;
    if (!listing)
        return -errno;
    /* With the parent locked, no other sweep finds the new group before it is locked. */
    flock(dirfd(listing), LOCK_EX);
    sweep(listing);
    group->dir = mkdtemp(path) ? open_locked(AT_FDCWD, path) : -errno;
    closedir(listing);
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

static int set_limit(struct cgroup *cgroup, int index, const uint64_t *limits)
{
    const struct controller *controller = &controllers[index];
    struct group *group = &cgroup->groups[index];
    const struct group *first = &cgroup->groups[0];
    autofree char *parent = find_own_group(controller->name, &group->unified);
    if (group->unified)
        parent = find_delegating(parent, limits);
    int result = 0;
    if (!parent)
        return -ENOTSUP;
    if (!group->unified || !first->path || !first->unified)
        result = make_group(group, parent);
    else if ((group->dir = fcntl(first->dir, F_DUPFD_CLOEXEC, 0)) < 0 ||
             !(group->path = strdup(first->path)))
        result = -errno;
    if (result == 0)
        result = write_number(group, controller->limit[group->unified], limits[index]);
    return result == 0 && index == CGROUP_MEMORY ? forbid_swap(group, limits[index]) : result;
}

struct cgroup *cgroup_create(const uint64_t limits[CGROUP_CONTROLLERS], struct error *err)
{
    struct cgroup *cgroup = calloc(1, sizeof *cgroup);
    if (!cgroup)
        error_system(err, ENOMEM, "cannot set the limits");
    for (int i = 0; cgroup && i < CGROUP_CONTROLLERS; i++) {
        int result = limits[i] ? set_limit(cgroup, i, limits) : 0;
        if (result == 0)
            continue;
        error_set(err, result,
                  "cannot enforce the profile's `%s` limit: cannot make a control group with the "
                  "%s controller (%s); start sbxfs under `systemd-run --user --scope`, or as root, "
                  "or remove the limit",
                  controllers[i].policy_key, controllers[i].name, strerror(-result));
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
