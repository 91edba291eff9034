#include "helper.h"

#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/mountinfo.h"
#include "base/path.h"
#include "ipc/client.h"
#include "ipc/mounts.h"

/* Afterwards only DIR is looked up: the other namespace need hold nothing of sbxfs. */
static int enter_namespace(const char *name, struct error *err)
{
    if (!name)
        return 0;
    bool is_pid = *name && !name[strspn(name, "0123456789")];
    autofree char *path = is_pid ? text_format("/proc/%s/ns/mnt", name) : strdup(name);
    autoclose int fd = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (fd < 0 || setns(fd, CLONE_NEWNS) < 0)
        return error_system(err, errno, "cannot enter the mount namespace %s", name);
    return 0;
}

/* The real path of a mount point, even if a mount that nothing serves lies on it. */
static char *resolve_point(const char *dir, struct error *err)
{
    char *point = realpath(dir, NULL);
    if (!point && errno == ENOTCONN) {
        autoclose int fd = open(dir, O_PATH | O_CLOEXEC);
        char target[PATH_MAX];
        ssize_t length = fd < 0 ? -1 : readlink(file_fd_path(fd).text, target, sizeof target);
        point = length < 0 ? NULL : strndup(target, (size_t)length);
    }
    if (!point)
        error_system(err, errno, "cannot mount on %s", dir);
    return point;
}

static int check_directory(const char *point, struct error *err)
{
    struct stat st;
    if (stat(point, &st) < 0)
        return error_system(err, errno, "cannot mount on %s", point);
    return S_ISDIR(st.st_mode) ? 0 : error_system(err, ENOTDIR, "cannot mount on %s", point);
}

/* The workspace opens these again later, and would then find its own mount in their place. */
static int check_covers_nothing(const struct workspace *workspace, const struct policy *policy,
                                const char *point, struct error *err)
{
    const char *covered = path_below(workspace->origin, point) ? workspace->origin
                          : path_below(workspace->dir, point)  ? workspace->dir
                                                               : NULL;
    for (size_t i = 0; i < policy->mount_count && !covered; i++)
        if (policy->mounts[i].type == MOUNT_DIR && path_below(policy->mounts[i].source, point))
            covered = policy->mounts[i].source;
    if (!covered)
        return 0;
    return error_set(err, EBUSY,
                     "cannot mount on %s: that would cover %s, which the workspace needs; choose "
                     "another directory",
                     point, covered);
}

static void announce(const struct mount_arguments *args, const char *what, const char *session)
{
    if (args->verbose)
        report("%s %s on %s%s%s", what, args->source, args->dir, session ? " as session " : "",
               session ? session : "");
}

/* A session that exists has its profile already, so only a new one's can be checked here. */
static int check_choice(const struct policy *policy, const struct mount_options *options,
                        struct error *err)
{
    if ((options->profile || !options->session) &&
        !policy_choose_profile(policy, options->profile, NULL, err))
        return -EINVAL;
    return allow_check(policy, options->allow.items, options->allow.count, err);
}

static int mount_dry_run(const struct mount_arguments *args, const struct workspace *workspace,
                         const struct policy *policy, struct error *err)
{
    if (check_choice(policy, &args->options, err) < 0)
        return MOUNT_FAILED;
    if (enter_namespace(args->namespace, err) < 0)
        return MOUNT_SYSTEM_ERROR;
    autofree char *point = resolve_point(args->dir, err);
    if (!point || check_directory(point, err) < 0 ||
        (!args->namespace && check_covers_nothing(workspace, policy, point, err) < 0))
        return MOUNT_FAILED;
    announce(args, "would mount", args->options.session);
    return 0;
}

static json_t *begin_request(const struct mount_options *options)
{
    autojson json_t *allow = options->narrowed ? json_object() : json_null();
    for (size_t i = 0; i < options->allow.count; i++) {
        const struct policy_allow *entry = &options->allow.items[i];
        if (json_object_set_new(allow, entry->path, json_string(access_name(entry->access))) < 0)
            return NULL;
    }
    return json_pack("{ss ss? ss? sO so so*}", "op", "mount.begin", "session", options->session,
                     "profile", options->profile, "allow", allow, "draft",
                     options->draft ? json_true() : json_null(), "pin",
                     options->pin ? json_true() : NULL);
}

/* Takes over `fd`: once nobody holds it, a failed mount refuses everything instead of hanging. */
static int attach(struct client *client, const struct mount_arguments *args, const char *session,
                  const char *point, int fd, struct error *err)
{
    json_t *request = json_pack("{ss ss sb so* so}", "op", "mount.attach", "session", session,
                                "shared", args->options.allow_other, "no_git",
                                args->options.no_git ? json_true() : NULL, "dir", json_text(point));
    autojson json_t *result =
        client_call_with(client, request, &(struct client_options){.fd = &fd}, err);
    close(fd);
    if (result && check_directory(point, err) == 0)
        return 0;
    mounts_remove(point);
    return -EIO;
}

static int mount_session(struct client *client, const struct mount_arguments *args,
                         const struct policy *policy, const json_t *begun, struct error *err)
{
    const struct workspace *workspace = client_workspace(client);
    autoclose int device = geteuid() == 0 ? mounts_open_device(err) : -1;
    if ((geteuid() == 0 && device < 0) || enter_namespace(args->namespace, err) < 0)
        return MOUNT_SYSTEM_ERROR;
    autofree char *point = resolve_point(args->dir, err);
    if (!point)
        return MOUNT_FAILED;
    mounts_clear_dead(NULL, point);
    bool beside =
        mounts_namespace() == (uint64_t)json_integer_value(json_object_get(begun, "namespace"));
    if (check_directory(point, err) < 0 ||
        (beside && check_covers_nothing(workspace, policy, point, err) < 0))
        return MOUNT_FAILED;
    struct mount_settings settings = {.source = workspace->origin,
                                      .flags = args->options.flags,
                                      .allow_other = args->options.allow_other,
                                      .default_permissions = args->options.allow_other,
                                      .device = device < 0 ? NULL : &device};
    const char *session = json_string_value(json_object_get(begun, "session"));
    int fd = mounts_make(point, &settings, err);
    if (fd < 0 || attach(client, args, session, point, fd, err) < 0)
        return MOUNT_FAILED;
    /* The profile can ask for a draft too. */
    bool has_draft = args->options.draft || json_get_bool(begun, "draft");
    if (has_draft && !args->options.session && !args->verbose)
        report("the draft is session %s", session);
    if (json_get_bool(begun, "cached"))
        report("session %s is running a command with cached I/O, which is slower from now on, and "
               "shares no file locks with this mount",
               session);
    announce(args, "mounted", session);
    return 0;
}

int helper_mount(const struct mount_arguments *args, struct error *err)
{
    /* The kernel would judge access to a directory by the owner that nogit shows. */
    if (args->options.no_git && args->options.allow_other) {
        error_set(err, EINVAL, "the options nogit and allow_other cannot be combined");
        return MOUNT_USAGE;
    }
    autoworkspace struct workspace workspace = {0};
    if (workspace_locate(&workspace, args->source, args->options.state, err) < 0)
        return MOUNT_FAILED;
    /* Read here too, so that a bad policy or a dry run starts nothing. */
    struct policy *policy = workspace_load_policy(&workspace, err);
    int code = MOUNT_FAILED;
    if (policy && args->dry_run) {
        code = mount_dry_run(args, &workspace, policy, err);
    } else if (policy) {
        autoclient struct client *client = client_open(&workspace, err);
        autojson json_t *begun =
            client ? client_call_afresh(client, begin_request(&args->options), err) : NULL;
        code = begun ? mount_session(client, args, policy, begun, err) : MOUNT_FAILED;
    }
    policy_unref(policy);
    return code;
}

int helper_remount(const struct mount_arguments *args, struct error *err)
{
    const struct mount_options *options = &args->options;
    if (enter_namespace(args->namespace, err) < 0)
        return MOUNT_SYSTEM_ERROR;
    struct stat st;
    int result = stat(args->dir, &st) < 0 ? -errno : 0;
    if (result == 0 && !mountinfo_is_sbxfs(st.st_dev)) {
        error_set(err, EINVAL, "cannot remount %s: it is no mount of sbxfs", args->dir);
        return MOUNT_FAILED;
    }
    if (result == 0 && !args->dry_run &&
        mount(NULL, args->dir, NULL, options->flags | MS_NOSUID | MS_NODEV, NULL) < 0)
        result = -errno;
    if (result < 0) {
        error_system(err, result, "cannot remount %s", args->dir);
        return MOUNT_FAILED;
    }
    /* They cannot be refused, because mount(8) repeats them from fstab. */
    if (options->session || options->profile || options->narrowed || options->draft)
        report("%s keeps its session, profile, allowlist and draft: a remount changes only flags",
               args->dir);
    announce(args, args->dry_run ? "would remount" : "remounted", NULL);
    return 0;
}
