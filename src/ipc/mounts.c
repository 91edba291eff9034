#include "ipc/mounts.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/dir.h"
#include "base/file.h"
#include "base/mountinfo.h"
#include "base/path.h"
#include "base/program.h"
#include "base/socket.h"
#include "base/spawn.h"
#include "base/text.h"
#include "base/userns.h"

#define VIEWS "mnt" /* in a workspace's folder */

/* Runs fusermount3 to its end. A descriptor that it sends goes to *fd. */
static int fusermount(char **argv, int *fd, struct error *err)
{
    int pair[2], pipe_ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return error_system(err, errno, "cannot run fusermount3");
    autoclose int ours = pair[0], theirs = pair[1];
    if (pipe2(pipe_ends, O_CLOEXEC) < 0)
        return error_system(err, errno, "cannot run fusermount3");
    autoclose int heard = pipe_ends[0], said = pipe_ends[1];
    autofree char *program = program_find_host(argv[0]);
    struct spawn spawn = {argv, (char *[]){"_FUSE_COMMFD=0", NULL}, .program = program,
                          SPAWN_FDS(theirs, said, said)};
    pid_t pid = program ? spawn_start(&spawn) : -ENOENT;
    if (pid < 0)
        return error_system(err, pid, "cannot run fusermount3 (from the package fuse3)");
    close_fd(&theirs);
    close_fd(&said);

    char byte;
    bool sent = fd && socket_receive(ours, &byte, 1, fd) > 0 && *fd >= 0;
    autobuffer struct buffer message = {0};
    bool explained = file_read_all(heard, 4096, &message) == 0 && message.length > 0;
    int status = spawn_wait(pid, 0);
    if (fd ? sent : status == 0 || status == -ECHILD)
        return 0;
    return error_set(err, EPERM, "%.*s", explained ? (int)strcspn(message.data, "\n") : 64,
                     explained ? message.data : "fusermount3 failed");
}

/*
 * Their names in fusermount3 and the mount table. The other flags about access times are not passed
 * on: older versions do not know them, and on FUSE only the source keeps those times.
 */
static const struct flag_name {
    unsigned long flag;
    const char *name;
} flag_names[] = {
    {MS_RDONLY, "ro"},        {MS_NOEXEC, "noexec"},
    {MS_NOATIME, "noatime"},  {MS_NOSYMFOLLOW, "nosymfollow"},
    {MS_SYNCHRONOUS, "sync"}, {MS_DIRSYNC, "dirsync"},
};

struct flag_search {
    const char *dir;
    unsigned long shown;
};

/* The last mount at the directory is the one on top. */
static int read_flags(void *context, const struct mount_entry *entry)
{
    struct flag_search *search = context;
    if (strcmp(entry->point, search->dir) != 0)
        return 0;
    search->shown = 0;
    for (size_t i = 0; i < ARRAY_SIZE(flag_names); i++)
        if (text_has_word(entry->options, flag_names[i].name) ||
            text_has_word(entry->super_options, flag_names[i].name))
            search->shown |= flag_names[i].flag;
    return 0;
}

/* The first of `flags` that fusermount3's `refusal` calls unknown, or else that `dir` lacks. */
static const struct flag_name *find_lacking_flag(unsigned long flags, const char *dir,
                                                 const char *refusal)
{
    struct flag_search search = {dir};
    if (flags && !refusal)
        mountinfo_each(read_flags, &search);
    for (size_t i = 0; i < ARRAY_SIZE(flag_names); i++) {
        char complaint[64];
        snprintf(complaint, sizeof complaint, "unknown option '%s'", flag_names[i].name);
        if (flags & ~search.shown & flag_names[i].flag && (!refusal || strstr(refusal, complaint)))
            return &flag_names[i];
    }
    return NULL;
}

static int mount_as_user(const char *dir, const struct mount_settings *settings, struct error *err)
{
    autobuffer struct buffer options = {0};
    buffer_printf(&options, "nosuid,nodev,subtype=sbxfs%s%s",
                  settings->allow_other ? ",allow_other" : "",
                  settings->default_permissions ? ",default_permissions" : "");
    for (size_t i = 0; i < ARRAY_SIZE(flag_names); i++)
        if (settings->flags & flag_names[i].flag)
            buffer_printf(&options, ",%s", flag_names[i].name);
    buffer_puts(&options, ",fsname=");
    for (const char *at = settings->source; *at; at++)
        buffer_printf(&options, "%s%c", *at == ',' || *at == '\\' ? "\\" : "", *at);
    if (options.failed)
        return error_system(err, ENOMEM, "cannot mount on %s", dir);
    int fd = -1;
    char *argv[] = {"fusermount3", "-o", options.data, "--", (char *)dir, NULL};
    struct error cause;
    int result = fusermount(argv, &fd, &cause);
    const struct flag_name *lacking =
        find_lacking_flag(settings->flags, dir, result < 0 ? cause.message : NULL);
    if (result == 0 && lacking) {
        close(fd);
        mounts_remove(dir);
    }
    if (lacking)
        return error_set(
            err, ENOTSUP,
            "cannot mount on %s: this fusermount3 cannot set the option %s; %smount as "
            "root, or leave the option out",
            dir, lacking->name,
            lacking->flag == MS_NOSYMFOLLOW ? "install fuse3 3.17 or later, " : "");
    return result < 0 ? error_set(err, result, "cannot mount on %s: %s", dir, cause.message) : fd;
}

/* It has to pass through the state directory, which only its owner may enter. */
bool mounts_fusermount_has_power(void)
{
    return userns_setuid_gives(CAP_SYS_ADMIN) &&
           (userns_setuid_gives(CAP_DAC_OVERRIDE) || userns_setuid_gives(CAP_DAC_READ_SEARCH));
}

int mounts_open_device(struct error *err)
{
    int fd = open("/dev/fuse", O_RDWR | O_CLOEXEC);
    return fd < 0 ? error_system(err, errno, "cannot open /dev/fuse (see sbxfs doctor)") : fd;
}

int mounts_make(const char *dir, const struct mount_settings *settings, struct error *err)
{
    if (geteuid() != 0 && !userns_has_capability(CAP_SYS_ADMIN))
        return mount_as_user(dir, settings, err);
    autoclose int fd = settings->device ? steal_fd(settings->device) : mounts_open_device(err);
    if (fd < 0)
        return fd;
    char options[128];
    snprintf(options, sizeof options, "fd=%d,rootmode=40000,user_id=%u,group_id=%u%s%s", fd,
             (unsigned)geteuid(), (unsigned)getegid(), settings->allow_other ? ",allow_other" : "",
             settings->default_permissions ? ",default_permissions" : "");
    unsigned long flags = settings->flags | MS_NOSUID | MS_NODEV;
    if (mount(settings->source, dir, SBXFS_MOUNT_TYPE, flags, options) < 0)
        return error_system(err, errno, "cannot mount on %s", dir);
    return steal_fd(&fd);
}

char *mounts_view_dir(const char *workspace, const char *name)
{
    return text_format("%s/" VIEWS "/%s", workspace, name);
}

/* allow_other is for a profile's `user`. Nobody else gets past the state folder's mode. */
int mounts_make_view(const char *dir, const char *source, struct error *err)
{
    int result = file_make_dirs(dir, 0700);
    if (result < 0)
        return error_system(err, result, "cannot make %s", dir);
    struct mount_settings settings = {.source = source, .allow_other = geteuid() == 0};
    int fd = mounts_make(dir, &settings, err);
    if (fd < 0)
        rmdir(dir);
    return fd;
}

/* The length of the longest leading part of the absolute `path` that exists. */
static size_t existing_length(const char *path)
{
    char part[PATH_MAX];
    snprintf(part, sizeof part, "%s", path);
    for (char *slash; access(part, F_OK) < 0 && (slash = strrchr(part, '/'));)
        *slash = '\0';
    return strlen(part);
}

int mounts_try_view(const char *state_root, struct error *err)
{
    autofree char *workspace = text_format("%s/.trial-%d", state_root, (int)getpid());
    autofree char *dir = workspace ? mounts_view_dir(workspace, "view") : NULL;
    if (!dir)
        return error_system(err, ENOMEM, "cannot try a mount");
    size_t existing = existing_length(dir);
    int fd = mounts_make_view(dir, "sbxfs", err), result = fd < 0 ? fd : 0;
    close_fd(&fd);
    if (result == 0 && !mounts_remove(dir))
        result = error_set(err, EPERM, "cannot unmount %s", dir);
    for (char *slash; strlen(dir) > existing && (slash = strrchr(dir, '/')); *slash = '\0')
        rmdir(dir);
    return result;
}

bool mounts_remove(const char *dir)
{
    if (umount2(dir, MNT_DETACH | UMOUNT_NOFOLLOW) == 0)
        return true;
    char *argv[] = {"fusermount3", "-u", "-z", "--", (char *)dir, NULL};
    return errno == EPERM && fusermount(argv, NULL, NULL) == 0;
}

void mounts_remove_view(const char *dir)
{
    while (rmdir(dir) < 0 && errno == EBUSY && mounts_remove(dir))
        continue;
}

void mounts_clear_views(const char *workspace, bool (*keep)(const char *name))
{
    autofree char *views = path_join(workspace, VIEWS);
    autodir struct dir listing = dir_open(AT_FDCWD, views);
    EACH_DIR_ENTRY (entry, &listing) {
        if (keep && keep(entry->d_name))
            continue;
        autofree char *dir = path_join(views, entry->d_name);
        if (dir)
            mounts_remove_view(dir);
    }
}

struct dead_mount_search {
    const char *source, *dir;
    struct buffer points; /* each ended by NUL */
};

static int collect(void *context, const struct mount_entry *entry)
{
    struct dead_mount_search *search = context;
    if (strcmp(entry->type, SBXFS_MOUNT_TYPE) == 0 &&
        (!search->source || strcmp(entry->source, search->source) == 0) &&
        (!search->dir || strcmp(entry->point, search->dir) == 0))
        buffer_append(&search->points, entry->point, strlen(entry->point) + 1);
    return 0;
}

void mounts_clear_dead(const char *source, const char *dir)
{
    struct dead_mount_search search = {source, dir};
    mountinfo_each(collect, &search);
    for (size_t at = 0; at < search.points.length; at += strlen(search.points.data + at) + 1) {
        /* Unlike stat(), this is never answered from a cache. */
        const char *point = search.points.data + at;
        struct statfs unused;
        if (statfs(point, &unused) < 0 && (errno == ENOTCONN || errno == ECONNABORTED))
            mounts_remove(point);
    }
    buffer_free(&search.points);
}

uint64_t mounts_namespace(void)
{
    struct stat st;
    return stat("/proc/thread-self/ns/mnt", &st) == 0 ? st.st_ino : 0;
}
