/* The tools that work on one file: read, write and edit. */
#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/file.h"
#include "base/overwrite.h"
#include "base/path.h"
#include "ipc/inside.h"
#include "mcp/mcp.h"

enum {
    PATH_ROOM = 500 /* in a message, so that the cause after it is not cut off */
};

/* The denial of `path` or of the nearest directory above it. */
static char *find_denial(const char *path)
{
    autofree char *joined = path_absolute(path);
    autofree char *whole = path_normalize(joined ?: path);
    autofree char *shown = whole ? text_escape(whole) : NULL;
    for (char *slash; shown && (slash = strrchr(shown, '/')); *slash = '\0') {
        autofree char *needle = text_format(" %s: ", shown);
        char *line = needle ? inside_last_denial(needle) : NULL;
        if (line)
            return line;
    }
    return NULL;
}

int mcp_file_error(struct error *err, int number, const char *action, const char *path)
{
    number = abs(number);
    bool by_policy = number == EACCES || number == EPERM || number == EDQUOT;
    autofree char *denial = by_policy ? find_denial(path) : NULL;
    autobuffer struct buffer shown = {0};
    mcp_append_ends(&shown, (struct mcp_excerpt){path, strlen(path)}, PATH_ROOM);
    return error_set(err, number, "cannot %s %s: %s%s%s", action, shown.data ?: "",
                     strerror(number), denial ? "\n" : "", denial ? denial : "");
}

int mcp_open(const char *path, int flags, struct error *err)
{
    const char *action = (flags & O_ACCMODE) == O_RDONLY ? "read" : "write";
    autoclose int fd = open(path, flags | O_NONBLOCK | O_NOCTTY | O_CLOEXEC, 0666);
    struct stat st;
    struct statfs fs;
    if (fd < 0 || fstat(fd, &st) < 0)
        return mcp_file_error(err, errno, action, path);
    if (S_ISDIR(st.st_mode))
        return error_set(err, EISDIR, "%s is a directory; use the list tool", path);
    if (!S_ISREG(st.st_mode))
        return error_set(err, EINVAL, "cannot %s %s: it is not a regular file", action, path);
    /* /proc would show this run's environment, with its credentials unmasked. */
    if (st.st_size == 0 && fstatfs(fd, &fs) == 0 && fs.f_type == PROC_SUPER_MAGIC)
        return error_set(err, EACCES, "cannot %s %s: the file tools stay out of /proc", action,
                         path);
    return steal_fd(&fd);
}

static int call_read(struct mcp_call *call, struct error *err)
{
    const char *path = mcp_string(call, "path", "");
    autoclose int fd = mcp_open(path, O_RDONLY, err);
    if (fd < 0)
        return fd;
    struct mcp_page page = mcp_page_of(call, 2000);
    char block[1 << 16];
    bool is_first = true, is_image = false;
    for (ssize_t got; (got = read(fd, block, sizeof block)) != 0; is_first = false) {
        if (got < 0)
            return mcp_file_error(err, errno, "read", path);
        is_image |= is_first && mcp_is_image(block, (size_t)got);
        if (memchr(block, '\0', (size_t)got))
            return error_set(err, EINVAL, "%s is %s", path,
                             is_image ? "an image; use the read_image tool"
                                      : "not text; inspect it with the run tool");
        if (!mcp_page_add(&page, block, (size_t)got))
            break;
    }
    return mcp_page_end(&page, path, err);
}

static int overwrite(int fd, const char *path, const char *data, size_t length, struct error *err)
{
    bool is_mixed;
    int result = file_overwrite(fd, 0, data, length, true, &is_mixed);
    if (result >= 0)
        return 0;
    mcp_file_error(err, result, "write", path);
    return error_set(err, result, "%s%s", err->message,
                     is_mixed ? "\nA part of the new content was written." : "");
}

static int call_write(struct mcp_call *call, struct error *err)
{
    const char *path = mcp_string(call, "path", "");
    const json_t *content = json_object_get(call->arguments, "content");
    autoclose int fd = mcp_open(path, O_WRONLY | O_CREAT, err);
    if (fd == -ENOENT) {
        autofree char *parent = path_parent(path);
        int made = parent ? file_make_dirs(parent, 0777) : -ENOMEM;
        if (made < 0)
            return mcp_file_error(err, made, "write", path);
        fd = mcp_open(path, O_WRONLY | O_CREAT, err);
    }
    if (fd < 0)
        return fd;
    buffer_printf(&call->text, "wrote %zu bytes to %s", json_string_length(content), path);
    return overwrite(fd, path, json_string_value(content), json_string_length(content), err);
}

/* Appends `text` with each `old` replaced, and returns how many there were. */
static size_t replace(struct buffer *out, const char *text, size_t length, const char *old,
                      const char *new)
{
    size_t count = 0, old_length = strlen(old);
    const char *end = text + length;
    for (const char *at; (at = memmem(text, (size_t)(end - text), old, old_length)); count++) {
        buffer_append(out, text, (size_t)(at - text));
        buffer_puts(out, new);
        text = at + old_length;
        out->failed |= out->length > 4 * (size_t)MCP_FILE_LIMIT;
    }
    buffer_append(out, text, (size_t)(end - text));
    return count;
}

/* Models write LF. In a file whose lines end in CRLF, they mean CRLF. */
static char *with_line_ends_of(const struct buffer *file, const char *text)
{
    const char *newline = memchr(file->data, '\n', file->length);
    if (!newline || newline == file->data || newline[-1] != '\r' || strchr(text, '\r'))
        return strdup(text);
    struct buffer out = {0};
    replace(&out, text, strlen(text), "\n", "\r\n");
    return buffer_steal(&out);
}

static int call_edit(struct mcp_call *call, struct error *err)
{
    const char *path = mcp_string(call, "path", "");
    if (!*mcp_string(call, "old_text", ""))
        return error_set(err, EINVAL, "old_text is empty; use the write tool to make a file");
    autoclose int fd = mcp_open(path, O_RDWR, err);
    if (fd < 0)
        return fd;
    autobuffer struct buffer before = {0}, after = {0};
    int result = buffer_reserve(&before, 0) ? file_read_all(fd, MCP_FILE_LIMIT, &before) : -ENOMEM;
    if (result == -EFBIG)
        return error_set(err, EFBIG, "cannot edit %s: the limit is %d bytes", path, MCP_FILE_LIMIT);
    if (result < 0)
        return mcp_file_error(err, result, "read", path);

    autofree char *old = with_line_ends_of(&before, mcp_string(call, "old_text", ""));
    autofree char *new = with_line_ends_of(&before, mcp_string(call, "new_text", ""));
    size_t count = old && new ? replace(&after, before.data, before.length, old, new) : 0;
    if (!old || !new || after.failed)
        return mcp_file_error(err, ENOMEM, "edit", path);
    if (count == 0)
        return error_set(err, EINVAL, "old_text is not in %s; it must match exactly", path);
    if (count > 1 && !json_get_bool(call->arguments, "replace_all"))
        return error_set(err, EINVAL,
                         "old_text is in %s %zu times; add the lines around it, or set replace_all",
                         path, count);
    buffer_printf(&call->text, "replaced %zu in %s", count, path);
    return overwrite(fd, path, after.data, after.length, err);
}

const struct mcp_tool mcp_read = {
    .name = "read",
    .description =
        "Read a text file. A long one comes in parts; a note at the end says how to go on.",
    .parameters =
        (const struct mcp_parameter[]){
            {"path", MCP_STRING, true, MCP_PATH_HELP},
            {"offset", MCP_COUNT, false, MCP_OFFSET_HELP},
            {"column", MCP_COUNT, false, MCP_COLUMN_HELP},
            {"limit", MCP_COUNT, false, "The most lines to show. Default: 2000."},
            {0},
        },
    .call = call_read,
    .effect = MCP_READS,
};

const struct mcp_tool mcp_write = {
    .name = "write",
    .description = "Create a file, with any missing directories, or replace all of its content.",
    .parameters =
        (const struct mcp_parameter[]){
            {"path", MCP_STRING, true, MCP_PATH_HELP},
            {"content", MCP_CONTENT, true, "The whole new content."},
            {0},
        },
    .call = call_write,
};

const struct mcp_tool mcp_edit = {
    .name = "edit",
    .description = "Replace an exact text in a file. Nothing changes unless it occurs exactly "
                   "once, or replace_all is set.",
    .parameters =
        (const struct mcp_parameter[]){
            {"path", MCP_STRING, true, MCP_PATH_HELP},
            {"old_text", MCP_STRING, true, "The text to find, with its white space."},
            {"new_text", MCP_STRING, true, "What takes its place."},
            {"replace_all", MCP_BOOLEAN, false, "Replace every occurrence."},
            {0},
        },
    .call = call_edit,
};
