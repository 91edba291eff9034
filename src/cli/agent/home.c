/* Files in a session's home, where a job may have left a symlink or a FIFO under any name. */
#include <fnmatch.h>
#include <string.h>

#include "base/dir.h"
#include "base/file.h"
#include "base/path.h"
#include "cli/agent/agent.h"
#include "cli/agent/fields.h"

bool agent_home_has(int home, const char *path)
{
    const char *rest = strchr(path, '/');
    autofree char *pattern = strndup(path, strcspn(path, "/"));
    if (!pattern)
        return false;
    autodir struct dir dir = dir_open(home, "");
    EACH_DIR_ENTRY (entry, &dir) {
        if (strcmp(pattern, entry->d_name) != 0 && fnmatch(pattern, entry->d_name, 0) != 0)
            continue;
        struct stat st;
        autoclose int fd = file_open_beneath(dir.fd, entry->d_name, O_PATH, 0, 0);
        if (fd >= 0 && fstat(fd, &st) == 0 &&
            (rest ? S_ISDIR(st.st_mode) && agent_home_has(fd, rest + 1)
                  : S_ISDIR(st.st_mode) || st.st_size > 0))
            return true;
    }
    return false;
}

bool agent_has_history(struct agent *self, int home)
{
    for (size_t i = 0; i < self->how->history.count; i++)
        if (agent_home_has(home, agent_session_path(self, self->how->history.items[i])))
            return true;
    return false;
}

static int open_parent(struct agent *self, const char *path)
{
    autoclose int dir = file_open_beneath(self->home, "", O_RDONLY | O_DIRECTORY, 0, 0);
    for (const char *end; dir >= 0 && (end = strchr(path, '/')); path = end + 1) {
        autofree char *name = strndup(path, (size_t)(end - path));
        if (!name)
            return -ENOMEM;
        if (mkdirat(dir, name, 0700) < 0
                ? errno != EEXIST
                : fchownat(dir, name, self->uid, self->gid, AT_SYMLINK_NOFOLLOW) < 0)
            return -errno;
        int next = file_open_beneath(dir, name, O_RDONLY | O_DIRECTORY, 0, 0);
        close_fd(&dir);
        dir = next;
    }
    return steal_fd(&dir);
}

int agent_home_write(struct agent *self, const char *path, const struct buffer *content,
                     mode_t mode, bool replace)
{
    autoclose int dir = open_parent(self, path);
    if (dir < 0)
        return dir;
    char temporary[32];
    snprintf(temporary, sizeof temporary, ".sbxfs-copy-%d", getpid());
    unlinkat(dir, temporary, 0);
    autoclose int fd = file_open_beneath(dir, temporary, O_WRONLY | O_CREAT | O_EXCL, mode, 0);
    int result = fd < 0 ? fd : file_write_all(fd, content->data, content->length);
    if (result == 0 && fchown(fd, self->uid, self->gid) < 0)
        result = -errno;
    if (result == 0 && !replace)
        result = file_rename_new(dir, temporary, dir, path_name(path), RENAME_AFTER_CHECK);
    else if (result == 0 && renameat(dir, temporary, dir, path_name(path)) < 0)
        result = -errno;
    if (result < 0)
        unlinkat(dir, temporary, 0);
    return result;
}

json_t *agent_home_read_json(struct agent *self, const char *path)
{
    autoclose int fd = file_open_beneath(self->home, path, O_RDONLY | O_NONBLOCK, 0, 0);
    autobuffer struct buffer content = {0};
    struct stat st;
    if (fd != -ENOENT && (fd < 0 || fstat(fd, &st) < 0 || !S_ISREG(st.st_mode) ||
                          file_read_all(fd, FIELDS_JOB_SIZE_MAX, &content) < 0))
        return NULL;
    return fields_parse_json(path, &content, NULL);
}

int agent_home_write_json(struct agent *self, const char *path, const json_t *json)
{
    /* Indented, a job's deeply nested lists would fill the disk. */
    autofree char *text = json_dumps(json, JSON_COMPACT);
    if (!text)
        return -ENOMEM;
    return agent_home_write(self, path, &(struct buffer){text, strlen(text)}, 0600, true);
}
