/* file.read and file.list. */
#include <string.h>
#include <sys/param.h>

#include "base/base64.h"
#include "base/dir.h"
#include "base/file.h"
#include "base/path.h"
#include "sandbox/views.h"
#include "sidecar/file/program/calls.h"
#include "sidecar/file/protocol.h"

enum {
    BLOCK = 1 << 20,
    LIST_BYTES_MAX = 4 << 20, /* of the names and targets in one reply */
};

static size_t wanted_length(const struct file_call *call, size_t most)
{
    const json_t *length = json_object_get(call->request, "length");
    return length ? (size_t)json_integer_value(length) : most;
}

int call_open_regular(struct file_call *call, int flags, struct stat *st)
{
    int fd = place_open_regular(&call->place, flags, st);
    if (fd == -EINVAL)
        call->why = "it is not a regular file";
    return fd;
}

/* Returns how many bytes it has copied, which are fewer than `length` only at the file's end. */
static ssize_t copy_out(int fd, off_t offset, size_t length)
{
    static char block[BLOCK];
    size_t done = 0;
    while (done < length) {
        ssize_t got = pread(fd, block, MIN(length - done, sizeof block), offset + (off_t)done);
        if (got == 0)
            break;
        int result = got < 0 ? -errno : file_write_all(FILE_CONTENT_FD, block, (size_t)got);
        if (result < 0)
            return result;
        done += (size_t)got;
    }
    return (ssize_t)done;
}

int call_read(struct file_call *call)
{
    struct stat st;
    autoclose int fd = call_open_regular(call, O_RDONLY, &st);
    if (fd < 0)
        return fd;
    off_t offset = json_get_integer(call->request, "offset");
    size_t length = wanted_length(call, FILE_READ_MAX);
    ssize_t got = copy_out(fd, offset, length);
    int result = got < 0 ? (int)got : got == 0 ? views_check_readable(fd, &st) : 0;
    if (result < 0 || fstat(fd, &st) < 0)
        return result ?: -errno;
    bool eof = (size_t)got < length || offset + got >= st.st_size;
    json_t *more = json_pack("{sI sI sb}", "size", (json_int_t)st.st_size, "offset",
                             (json_int_t)offset, "eof", eof);
    return json_object_update_new(call->result, more) < 0 ? -ENOMEM : 0;
}

/* Appends the names in the directory, each ended by NUL: its own, and those that lead to a root. */
static int gather_names(const struct file_call *call, struct buffer *names)
{
    const struct place *place = &call->place;
    autodir struct dir dir = dir_adopt(place_open(place, O_RDONLY | O_DIRECTORY, 0));
    EACH_DIR_ENTRY (entry, &dir)
        buffer_append(names, entry->d_name, strlen(entry->d_name) + 1);
    for (size_t i = 0; i < call->roots->count; i++) {
        const char *rest = path_below(call->roots->items[i].path, place->path);
        if (rest && *rest)
            buffer_printf(names, "%.*s%c", (int)strcspn(rest, "/"), rest, '\0');
    }
    bool is_missing = dir.error == -ENOENT || dir.error == -ENOTDIR || dir.error == -ELOOP;
    return names->failed ? -ENOMEM : is_missing && place->holds_root ? 0 : dir.error;
}

static int compare_names(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

/* Each name once. The caller frees the array. */
static const char **sort_names(const struct buffer *names, size_t *count)
{
    size_t total = 0;
    for (size_t at = 0; at < names->length; at += strlen(names->data + at) + 1)
        total++;
    const char **sorted = calloc(total + 1, sizeof *sorted);
    if (!sorted)
        return NULL;
    for (size_t at = 0, i = 0; i < total; at += strlen(names->data + at) + 1)
        sorted[i++] = names->data + at;
    qsort(sorted, total, sizeof *sorted, compare_names);
    *count = 0;
    for (size_t i = 0; i < total; i++)
        if (*count == 0 || strcmp(sorted[*count - 1], sorted[i]) != 0)
            sorted[(*count)++] = sorted[i];
    return sorted;
}

/* What is not UTF-8 comes twice: escaped under `key`, and exact under `exact_key`. */
static int set_name(json_t *item, const char *key, const char *exact_key, const char *name)
{
    if (json_object_set_new(item, key, json_text(name)) < 0)
        return -ENOMEM;
    if (text_is_utf8(name, strlen(name)))
        return 0;
    autobuffer struct buffer encoded = {0};
    base64_encode(&encoded, name, strlen(name));
    return encoded.failed || json_object_set_new(item, exact_key, json_string(encoded.data)) < 0
               ? -ENOMEM
               : 0;
}

static json_t *describe(const struct stat *st)
{
    const char *type = S_ISREG(st->st_mode)   ? "file"
                       : S_ISDIR(st->st_mode) ? "directory"
                       : S_ISLNK(st->st_mode) ? "symlink"
                                              : "other";
    /* A session can set any time, and signed arithmetic must not overflow. */
    uint64_t time_ms =
        (uint64_t)st->st_mtim.tv_sec * 1000 + (uint64_t)st->st_mtim.tv_nsec / 1000000;
    return json_pack("{ss sI si sI}", "type", type, "size", (json_int_t)st->st_size, "mode",
                     (int)(st->st_mode & ALLPERMS), "mtime_ms", (json_int_t)time_ms);
}

static int add_item(const struct file_call *call, const char *name, json_t *items, size_t *bytes)
{
    autofree char *path = path_join(call->place.path, name);
    if (!path || strlen(path) >= PATH_MAX)
        return path ? -ENAMETOOLONG : -ENOMEM;
    struct place place;
    place_set(&place, call->roots, path);
    struct stat st;
    int result = place_stat(&place, &st);
    if (result < 0)
        return result == -ENOENT ? 0 : result;
    autojson json_t *item = json_object();
    if (set_name(item, "name", "name_base64", name) < 0 ||
        json_object_update_new(item, describe(&st)) < 0)
        return -ENOMEM;
    /* The policy may show a symlink, and deny its content. */
    char target[PATH_MAX] = "";
    if (S_ISLNK(st.st_mode) && place_read_link(&place, target) == 0 &&
        set_name(item, "target", "target_base64", target) < 0)
        return -ENOMEM;
    *bytes += strlen(name) + strlen(target);
    return json_array_append(items, item) < 0 ? -ENOMEM : 0;
}

int call_list(struct file_call *call)
{
    autobuffer struct buffer names = {0};
    int result = gather_names(call, &names);
    if (result < 0)
        return result;
    size_t count = 0, bytes = 0, length = wanted_length(call, FILE_LIST_MAX);
    autofree const char **sorted = sort_names(&names, &count);
    autojson json_t *items = json_array();
    if (!sorted)
        return -ENOMEM;
    uint64_t at = (uint64_t)json_get_integer(call->request, "offset");
    for (; at < count && json_array_size(items) < length && bytes < LIST_BYTES_MAX; at++)
        if ((result = add_item(call, sorted[at], items, &bytes)) < 0)
            return result;
    json_t *more = json_pack("{sO sb}", "items", items, "eof", at >= count);
    return json_object_update_new(call->result, more) < 0 ? -ENOMEM : 0;
}
