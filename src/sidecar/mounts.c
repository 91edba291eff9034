#include "sidecar/mounts.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <sys/wait.h>

#include "base/file.h"
#include "base/mountinfo.h"
#include "base/path.h"
#include "base/socket.h"
#include "base/text.h"

#define VIEWS "mnt" /* in a workspace's folder */

static int spawn_fusermount(char **argv, int socket, int messages, pid_t *pid)
{
    char *environment[] = {"_FUSE_COMMFD=0", NULL};
    posix_spawn_file_actions_t actions;
    int failed = posix_spawn_file_actions_init(&actions);
    if (failed)
        return -failed;
    if (posix_spawn_file_actions_adddup2(&actions, socket, 0) ||
        posix_spawn_file_actions_adddup2(&actions, messages, 1) ||
        posix_spawn_file_actions_adddup2(&actions, messages, 2))
        failed = ENOMEM;
    else if ((failed = posix_spawnp(pid, argv[0], &actions, NULL, argv, environment)) == ENOENT)
        failed = posix_spawn(pid, "/usr/bin/fusermount3", &actions, NULL, argv, environment);
    posix_spawn_file_actions_destroy(&actions);
    return -failed;
}

/* Runs it to its end. A descriptor that it sends goes to *fd. */
static int fusermount(char **argv, int *fd, struct error *err)
{
    int pair[2], pipe_ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return error_system(err, errno, "cannot run fusermount3");
    autoclose int ours = pair[0], theirs = pair[1];
    if (pipe2(pipe_ends, O_CLOEXEC) < 0)
        return error_system(err, errno, "cannot run fusermount3");
    autoclose int heard = pipe_ends[0], said = pipe_ends[1];
    pid_t pid = 0;
    int result = spawn_fusermount(argv, theirs, said, &pid);
    if (result < 0)
        return error_system(err, result, "cannot run fusermount3 (from the package fuse3)");
    close_fd(&theirs);
    close_fd(&said);

    char byte;
    bool sent = fd && socket_receive(ours, &byte, 1, fd) > 0 && *fd >= 0;
    autobuffer struct buffer message = {0};
    bool explained = file_read_all(heard, 4096, &message) == 0 && message.length > 0;
    int status = 0;
    TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
    if (fd ? sent : status == 0)
        return 0;
    return error_set(err, EPERM, "%.*s", explained ? (int)strcspn(message.data, "\n") : 64,
                     explained ? message.data : "fusermount3 failed");
}

static int mount_as_user(const char *dir, const struct mount_settings *settings, struct error *err)
{
    static const struct {
        unsigned long flag;
        const char *name;
    } words[] = {{MS_RDONLY, "ro"},        {MS_NOEXEC, "noexec"},
                 {MS_NOATIME, "noatime"},  {MS_NOSYMFOLLOW, "nosymfollow"},
                 {MS_SYNCHRONOUS, "sync"}, {MS_DIRSYNC, "dirsync"}};
    autobuffer struct buffer options = {0};
    buffer_printf(&options, "nosuid,nodev,subtype=sbxfs%s%s",
                  settings->allow_other ? ",allow_other" : "",
                  settings->default_permissions ? ",default_permissions" : "");
    for (size_t i = 0; i < ARRAY_SIZE(words); i++)
        if (settings->flags & words[i].flag)
            buffer_printf(&options, ",%s", words[i].name);
    buffer_puts(&options, ",fsname=");
    for (const char *at = settings->source; *at; at++)
        buffer_printf(&options, "%s%c", *at == ',' || *at == '\\' ? "\\" : "", *at);
    if (options.failed)
        return error_system(err, ENOMEM, "cannot mount on %s", dir);
    int fd = -1;
    char *argv[] = {"fusermount3", "-o", options.data, "--", (char *)dir, NULL};
    struct error cause;
    int result = fusermount(argv, &fd, &cause);
    return result < 0 ? error_set(err, result, "cannot mount on %s: %s", dir, cause.message) : fd;
}

int mounts_open_device(struct error *err)
{
    int fd = open("/dev/fuse", O_RDWR | O_CLOEXEC);
    return fd < 0 ? error_system(err, errno, "cannot open /dev/fuse (see sbxfs doctor)") : fd;
}

int mounts_make(const char *dir, const struct mount_settings *settings, struct error *err)
{
    if (geteuid() != 0)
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
    DIR *listing = views ? opendir(views) : NULL;
    if (!listing)
        return;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        if (path_is_dot(entry->d_name) || (keep && keep(entry->d_name)))
            continue;
        autofree char *dir = path_join(views, entry->d_name);
        if (dir)
            mounts_remove_view(dir);
    }
    closedir(listing);
}

struct search {
    const char *source, *dir;
    struct buffer points; /* each ended by NUL */
};

static int collect(void *context, const struct mount_entry *entry)
{
    struct search *search = context;
    if (strcmp(entry->type, SBXFS_MOUNT_TYPE) == 0 &&
        (!search->source || strcmp(entry->source, search->source) == 0) &&
        (!search->dir || strcmp(entry->point, search->dir) == 0))
        buffer_append(&search->points, entry->point, strlen(entry->point) + 1);
    return 0;
}

void mounts_clear_dead(const char *source, const char *dir)
{
    struct search search = {source, dir};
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
