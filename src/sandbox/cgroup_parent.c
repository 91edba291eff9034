#include "sandbox/cgroup_parent.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/mountinfo.h"
#include "base/path.h"
#include "base/text.h"
#include "sandbox/systemd.h"

enum {
    TEXT_MAX = 1 << 20,
    MOVE_ROUNDS = 100, /* processes may fork while they are being moved */
    SCOPE_TIMEOUT_MS = 30000,
};

/* Where a process is. */
struct position {
    const char *controller; /* NULL asks for version 2 */
    bool unified;
    const char *name; /* the group as /proc names it; only while it is being looked up */
    char *dir;
    size_t top; /* how much of `dir` is the mount point */
};

static int match_mount(void *context, const struct mount_entry *entry)
{
    struct position *position = context;
    const char *rest = path_below(position->name, entry->root);
    if (!rest || strcmp(entry->type, position->unified ? "cgroup2" : "cgroup") != 0 ||
        (!position->unified && !text_has_word(entry->super_options, position->controller)))
        return 0;
    position->dir = path_join(entry->point, rest);
    position->top = strlen(entry->point);
    return 1;
}

/* The caller frees its `dir`, which is NULL if the hierarchy is not to be found. */
static struct position locate(const char *controller)
{
    struct position position = {controller, true};
    autobuffer struct buffer text = {0};
    if (file_read(AT_FDCWD, "/proc/self/cgroup", TEXT_MAX, &text) < 0)
        return position;
    for (char *rest = text.data, *line; position.unified && (line = strsep(&rest, "\n"));) {
        strsep(&line, ":");
        const char *names = strsep(&line, ":");
        if (line && (!*names || (controller && text_has_word(names, controller))))
            position = (struct position){controller, !*names, line};
    }
    if (position.name)
        mountinfo_each(match_mount, &position);
    position.name = NULL;
    return position;
}

char *cgroup_find_own(const char *controller, bool *unified)
{
    struct position position = locate(controller);
    *unified = position.unified;
    return position.dir;
}

static int read_attribute(const char *dir, const char *name, struct buffer *out)
{
    autofree char *path = path_join(dir, name);
    return path ? file_read(AT_FDCWD, path, TEXT_MAX, out) : -ENOMEM;
}

/* Cuts the last component off `dir`, unless that would leave fewer than `top` characters. */
static bool go_up(char *dir, size_t top)
{
    char *slash = strrchr(dir, '/');
    if (!slash || (size_t)(slash - dir) < top)
        return false;
    *slash = '\0';
    return true;
}

/* The system's manager sets these on a unit with Delegate=yes. A user's manager does not. */
static bool is_marked(const char *dir)
{
    char value = 0;
    return (getxattr(dir, "trusted.delegate", &value, 1) == 1 ||
            getxattr(dir, "user.delegate", &value, 1) == 1) &&
           value == '1';
}

static bool is_unit(const char *dir)
{
    static const char *const kinds[] = {".service", ".scope", ".mount", ".socket", ".slice"};
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
        if (text_ends_with(dir, kinds[i]))
            return true;
    return false;
}

/* If `dir` lies below the manager of this user, the part of it after that; else NULL. */
static const char *below_own_manager(const char *dir)
{
    char name[40];
    snprintf(name, sizeof name, "/user@%u.service/", (unsigned)geteuid());
    const char *found = strstr(dir, name);
    return found ? found + strlen(name) - 1 : NULL;
}

static int show_unit(const char *dir, const char *properties, struct buffer *out)
{
    return systemd_show(below_own_manager(dir), path_name(dir), properties, out);
}

static bool is_delegated(const char *unit)
{
    autobuffer struct buffer answer = {0};
    return is_marked(unit) || (systemd_is_running() && show_unit(unit, "Delegate", &answer) == 0 &&
                               text_has_word(answer.data, "Delegate=yes"));
}

/*
 * The name of a limit that the group `dir` has, or NULL. systemd gives every unit a limit on tasks;
 * `usual_tasks` is that number, which a new scope would get as well.
 */
static const char *find_limit(const char *dir, const char *usual_tasks)
{
    static const char *const files[] = {"memory.max", "memory.high", "memory.swap.max", "pids.max",
                                        "cpu.max",    "cpuset.cpus", "cpuset.mems",     "io.max"};
    for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
        autobuffer struct buffer text = {0};
        if (read_attribute(dir, files[i], &text) < 0 || text.length <= 1 ||
            text_starts_with(text.data, "max"))
            continue;
        if (!usual_tasks || strcmp(files[i], "pids.max") != 0 ||
            strcmp(text.data, usual_tasks) != 0)
            return files[i];
    }
    return NULL;
}

/* systemd enforces these with BPF programs on the group, which no file shows. */
static const char *find_filter(const char *unit)
{
    static const char properties[] = "DevicePolicy,DeviceAllow,IPAddressDeny,IPIngressFilterPath,"
                                     "IPEgressFilterPath,SocketBindDeny,RestrictNetworkInterfaces";
    autobuffer struct buffer answer = {0};
    if (show_unit(unit, properties, &answer) < 0)
        return NULL;
    /* These values mean that there is none; "~" is an empty list of what is denied. */
    for (char *rest = answer.data, *value; (value = strsep(&rest, "\n"));)
        if (strsep(&value, "=") && value && *value && !text_has_word("auto ~", value))
            return "a device or network filter";
    return NULL;
}

/* Moves the processes of `dir` to its CGROUP_LEAF, so that it can give out controllers. */
static int move_processes_to_leaf(const char *dir)
{
    autoclose int group = open(dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (group < 0 || (mkdirat(group, CGROUP_LEAF, 0755) < 0 && errno != EEXIST))
        return -errno;
    autoclose int leaf = openat(group, CGROUP_LEAF "/cgroup.procs", O_WRONLY | O_CLOEXEC);
    if (leaf < 0)
        return -errno;
    for (int round = 0; round < MOVE_ROUNDS; round++) {
        autobuffer struct buffer text = {0};
        int result = file_read(group, "cgroup.procs", TEXT_MAX, &text);
        if (result < 0 || !text.length)
            return result;
        for (char *rest = text.data, *pid; (pid = strsep(&rest, "\n")) && *pid;)
            if (write(leaf, pid, strlen(pid)) < 0 && errno != ESRCH)
                return -errno;
    }
    return -EBUSY;
}

static char *use_own_group(const char *dir, struct error *err)
{
    int result = move_processes_to_leaf(dir);
    char *parent = result == 0 ? strdup(dir) : NULL;
    if (!parent)
        error_system(err, result ?: ENOMEM, "cannot move the processes of %s to a child group",
                     dir);
    return parent;
}

/* Whoever manages this part of the tree has put the process in a leaf, which is left as it is. */
static char *use_group_above(const char *dir, struct error *err)
{
    const char *limit = find_limit(dir, NULL);
    char *parent = limit ? NULL : path_parent(dir);
    if (limit)
        error_set(err, EPERM, "a control group beside %s would escape its %s", dir, limit);
    else if (!parent)
        error_system(err, ENOMEM, "cannot choose a control group");
    return parent;
}

/* How much of `dir` is the run of slices that starts at `start`. */
static size_t slices_length(const char *dir, const char *start)
{
    for (const char *end; *start; start = end) {
        end = strchrnul(start + 1, '/');
        if (end - start <= 6 || strncmp(end - 6, ".slice", 6) != 0)
            break;
    }
    return (size_t)(start - dir);
}

/* Fails if a group from `own` up to its first `kept` characters limits this process. */
static int check_can_leave(const char *own, size_t kept, struct error *err)
{
    autobuffer struct buffer usual = {0};
    autofree char *dir = strdup(own);
    if (!dir || systemd_show(below_own_manager(own), NULL, "DefaultTasksMax", &usual) < 0)
        return error_set(err, EIO, "%s is not delegated, and systemd does not answer", own);
    const char *tasks = strchr(usual.data, '=');
    for (; strlen(dir) > kept; go_up(dir, 0)) {
        const char *limit = find_limit(dir, tasks ? tasks + 1 : NULL) ?: find_filter(dir);
        if (limit)
            return error_set(err, EPERM,
                             "%s is not delegated, and a scope outside it would escape its limit "
                             "(%s)",
                             path_name(dir), limit);
    }
    return 0;
}

static char *enter_scope(bool user, const char *slice, struct error *err)
{
    char name[64];
    snprintf(name, sizeof name, "sbxfs-%d-%" PRId64 ".scope", (int)getpid(), clock_wall_ms());
    int64_t deadline = clock_monotonic_ms() + SCOPE_TIMEOUT_MS;
    bool started = systemd_start_scope(user, name, slice) == 0;
    for (; started && clock_monotonic_ms() < deadline; poll(NULL, 0, 1)) {
        autofree char *dir = locate(NULL).dir;
        if (dir && strcmp(path_name(dir), name) == 0)
            return use_own_group(dir, err);
    }
    error_set(err, EIO, "this control group is not delegated, and systemd made no scope that is");
    return NULL;
}

/*
 * Gets a delegated scope in the caller's slice, whose limits then still hold. An ordinary user can
 * only ask their own manager, so they must be below it already, or in a login session beside it.
 */
static char *use_new_scope(const struct position *own, struct error *err)
{
    const char *managed = below_own_manager(own->dir);
    size_t kept = slices_length(own->dir, managed ?: own->dir + own->top);
    autofree char *above = strndup(own->dir, kept);
    char users_slice[32];
    snprintf(users_slice, sizeof users_slice, "/user-%u.slice", (unsigned)geteuid());
    bool from_login = !managed && geteuid() != 0;
    if (!above || !systemd_is_running() || (from_login && !text_ends_with(above, users_slice))) {
        error_set(err, EPERM, "the control group %s is not delegated", own->dir);
        return NULL;
    }
    const char *slice = from_login                        ? "app.slice"
                        : text_ends_with(above, ".slice") ? path_name(above)
                                                          : "-.slice";
    return check_can_leave(own->dir, kept, err) < 0
               ? NULL
               : enter_scope(managed || from_login, slice, err);
}

/* Only the real root lacks this file, and only it may have both processes and controllers. */
static bool is_real_root(const char *dir)
{
    autobuffer struct buffer type = {0};
    return read_attribute(dir, "cgroup.type", &type) == -ENOENT;
}

char *cgroup_prepare_parent(struct error *err)
{
    struct position own = locate(NULL);
    autofree char *dir = own.dir;
    autofree char *unit = dir ? strdup(dir) : NULL;
    if (!unit) {
        error_set(err, ENOTSUP, "no hierarchy of control groups is mounted");
        return NULL;
    }
    if (strcmp(path_name(dir), CGROUP_LEAF) == 0)
        return use_group_above(dir, err);
    bool in_unit = true;
    while (in_unit && !is_unit(unit) && !is_marked(unit))
        in_unit = go_up(unit, own.top);
    if (in_unit ? !is_delegated(unit) : systemd_is_running())
        return use_new_scope(&own, err);
    /* Without systemd, the tree belongs to whoever may write to it, as in a container. */
    if (strcmp(unit, dir) != 0)
        return use_group_above(dir, err);
    return is_real_root(dir) ? steal_pointer(&dir) : use_own_group(dir, err);
}
