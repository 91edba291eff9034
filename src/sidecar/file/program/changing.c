/* file.write and file.remove. */
#include <fcntl.h>
#include <string.h>

#include "base/file.h"
#include "base/overwrite.h"
#include "base/path.h"
#include "base/tree.h"
#include "sidecar/file/program/calls.h"
#include "sidecar/file/protocol.h"

/* The place must lie below the top of its root. */
static int open_parent(const struct place *place)
{
    struct place parent = *place;
    *strrchr(parent.path, '/') = '\0';
    return place_open(&parent, O_PATH | O_DIRECTORY, 0);
}

static int make_parents(struct file_call *call)
{
    struct place dir = call->place;
    for (char *end = dir.path + strlen(dir.root->path); *end && (end = strchr(end + 1, '/'));) {
        *end = '\0';
        autoclose int found = place_open(&dir, O_PATH, 0);
        autoclose int parent = found == -ENOENT ? open_parent(&dir) : -1;
        if (found == -ENOENT && parent < 0)
            return parent;
        if (parent >= 0 && mkdirat(parent, path_name(dir.path), ACCESSPERMS) == 0)
            call->outcome = "missing directories were made";
        else if (parent >= 0 && errno != EEXIST)
            return -errno;
        *end = '/';
    }
    return 0;
}

static int create(struct file_call *call)
{
    if (call->place.holds_root)
        return -EEXIST;
    /* A cached view opens the file again to write it, so the exact mode comes afterwards. */
    const json_t *mode = json_object_get(call->request, "mode");
    mode_t first_mode = mode ? (mode_t)json_integer_value(mode) | S_IRUSR | S_IWUSR : DEFFILEMODE;
    int fd = place_open(&call->place, O_WRONLY | O_CREAT | O_EXCL, first_mode);
    return fd != -ENOENT ? fd
                         : make_parents(call)
                               ?: place_open(&call->place, O_WRONLY | O_CREAT | O_EXCL, first_mode);
}

static int open_for_writing(struct file_call *call, bool *is_new)
{
    struct stat st;
    bool is_exclusive = json_get_bool(call->request, "exclusive");
    int fd = is_exclusive ? -ENOENT : call_open_regular(call, O_WRONLY, &st);
    if (fd != -ENOENT)
        return fd;
    fd = create(call);
    *is_new = fd >= 0;
    return fd == -EEXIST && !is_exclusive ? call_open_regular(call, O_WRONLY, &st) : fd;
}

/* Leaves alone a file that has taken its place. */
static bool remove_created(const struct place *place, int fd)
{
    struct stat ours, found;
    autoclose int parent = open_parent(place);
    return parent >= 0 && fstat(fd, &ours) == 0 && place_stat(place, &found) == 0 &&
           ours.st_ino == found.st_ino && unlinkat(parent, path_name(place->path), 0) == 0;
}

static int write_content(struct file_call *call, int fd, const struct buffer *content)
{
    const json_t *offset = json_object_get(call->request, "offset");
    /* A cached view refuses no open, so writing nothing would succeed anywhere. */
    if (offset && content->length == 0 && access(file_fd_path(fd).text, W_OK) < 0)
        return -errno;
    bool is_mixed;
    int result = file_overwrite(fd, json_integer_value(offset), content->data, content->length,
                                !offset, &is_mixed);
    if (is_mixed)
        call->outcome = "the file has a part of the new content";
    return result;
}

int call_write(struct file_call *call)
{
    if (call->place.is_directory)
        return -EISDIR;
    autobuffer struct buffer content = {0};
    int result = file_read_all(FILE_CONTENT_FD, FILE_MESSAGE_MAX, &content);
    bool is_new = false;
    autoclose int fd = result < 0 ? result : open_for_writing(call, &is_new);
    if (fd < 0)
        return fd;
    if ((result = write_content(call, fd, &content)) < 0) {
        if (is_new && !remove_created(&call->place, fd))
            call->outcome = "the file was made";
        return result;
    }
    call->outcome = "the content was written, but the mode was not set";
    const json_t *mode = json_object_get(call->request, "mode");
    struct stat st;
    if (fstat(fd, &st) < 0 || (mode && (st.st_mode & ALLPERMS) != json_integer_value(mode) &&
                               fchmod(fd, (mode_t)json_integer_value(mode)) < 0))
        return -errno;
    call->outcome = "the file may have a part of the new content";
    if (close(steal_fd(&fd)) < 0)
        return -errno;
    return json_object_set_new(call->result, "size", json_integer(st.st_size)) < 0 ? -ENOMEM : 0;
}

int call_remove(struct file_call *call)
{
    const struct place *place = &call->place;
    struct stat st;
    int result = place_stat(place, &st);
    if (result < 0)
        return result;
    if (place->holds_root || strcmp(place->path, place->root->path) == 0) {
        call->why = "it is or holds a mount or the home; remove what is in it instead";
        return -EPERM;
    }
    autoclose int parent = open_parent(place);
    const char *name = path_name(place->path);
    if (parent < 0)
        return parent;
    if (!S_ISDIR(st.st_mode))
        return unlinkat(parent, name, 0) < 0 ? -errno : 0;
    if (!json_get_bool(call->request, "recursive"))
        return unlinkat(parent, name, AT_REMOVEDIR) < 0 ? -errno : 0;
    call->outcome = "what could be removed in it is gone";
    if ((result = tree_remove(parent, name)) == -ENOTEMPTY)
        call->why = "it holds files that are hidden from the session, or that are new";
    return result;
}
