#include "draft/format.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>

#include "base/file.h"
#include "base/hash.h"
#include "base/number.h"
#include "base/text.h"

#define MANIFEST_MAGIC "sbxfs draft "
#define TAG_FORMAT "%016" PRIx64 ".%016" PRIx64

int folders_open(int top, struct folders *folders, bool make)
{
    *folders = (struct folders){top, -1, -1, -1, -1};
    const char *names[] = {FORMAT_TREE, FORMAT_BASE, FORMAT_LINKS, FORMAT_WORK};
    int *fds[] = {&folders->tree, &folders->base, &folders->links, &folders->work};
    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        if (make && mkdirat(top, names[i], 0700) < 0)
            return -errno;
        *fds[i] = file_open_beneath(top, names[i], O_PATH | O_DIRECTORY, 0, 0);
        if (*fds[i] < 0)
            return *fds[i];
    }
    return 0;
}

void folders_close(struct folders *folders)
{
    close_fd(&folders->top);
    close_fd(&folders->tree);
    close_fd(&folders->base);
    close_fd(&folders->links);
    close_fd(&folders->work);
}

static int write_file(int dir, const char *name, int flags, const struct buffer *content)
{
    if (content->failed)
        return -ENOMEM;
    autoclose int fd = openat(dir, name, O_WRONLY | O_CREAT | O_CLOEXEC | flags, 0600);
    return fd < 0 ? -errno : file_write_all(fd, content->data, content->length);
}

int format_replace_file(int dir, const char *name, const struct buffer *content)
{
    struct short_name next;
    snprintf(next.text, sizeof next.text, "%.32s.new", name);
    int result = write_file(dir, next.text, O_TRUNC, content);
    if (result == 0 && renameat(dir, next.text, dir, name) < 0)
        result = -errno;
    if (result < 0)
        unlinkat(dir, next.text, 0);
    return result;
}

int manifest_read(int top, const char *dir, struct manifest *out, struct error *err)
{
    autobuffer struct buffer text = {0};
    int result = file_read(top, FORMAT_MANIFEST, 1 << 20, &text);
    if (result < 0)
        return error_system(err, result, "cannot read the draft in %s", dir);
    /* It is synced before the first change, so a loss of power can empty it only until then. */
    if (text.length == 0 && faccessat(top, FORMAT_CHANGED, F_OK, AT_EACCESS) < 0 && errno == ENOENT)
        return error_system(err, ENOENT, "cannot read the draft in %s", dir);
    if (text.length == 0 || !text_starts_with(text.data, MANIFEST_MAGIC))
        return error_set(err, EIO, "%s/" FORMAT_MANIFEST " is damaged", dir);
    const char *rest = text.data + strlen(MANIFEST_MAGIC);
    uint64_t version;
    if (number_scan(&rest, 10, UINT64_MAX, &version) < 0)
        return error_set(err, EIO, "%s/" FORMAT_MANIFEST " is damaged", dir);
    if (version > FORMAT_VERSION)
        return error_set(err, EPROTO,
                         "the draft in %s has format %" PRIu64
                         ", and this sbxfs knows only %d; use the "
                         "newer sbxfs that made it",
                         dir, version, FORMAT_VERSION);
    const char *host_dir = rest + strlen(rest) + 1;
    if (*rest != '\n' || host_dir >= text.data + text.length)
        return error_set(err, EIO, "%s/" FORMAT_MANIFEST " is damaged", dir);
    *out = (struct manifest){strdup(rest + 1), strdup(host_dir), version};
    if (out->mount_path && out->host_dir)
        return 0;
    manifest_free(out);
    return error_system(err, ENOMEM, "cannot read the draft in %s", dir);
}

int manifest_write(int top, const char *mount_path, const char *host_dir)
{
    return manifest_copy(top,
                         &(struct manifest){(char *)mount_path, (char *)host_dir, FORMAT_VERSION});
}

int manifest_copy(int top, const struct manifest *manifest)
{
    autobuffer struct buffer text = {0};
    buffer_printf(&text, MANIFEST_MAGIC "%" PRIu64 "\n%s%c%s%c", manifest->version,
                  manifest->mount_path, '\0', manifest->host_dir, '\0');
    return format_replace_file(top, FORMAT_MANIFEST, &text);
}

void manifest_free(struct manifest *manifest)
{
    free(steal_pointer(&manifest->mount_path));
    free(steal_pointer(&manifest->host_dir));
}

static int parse_tag(const char *text, struct tag *tag)
{
    bool is_tag = number_scan(&text, 16, UINT64_MAX, &tag->key) == 0 && *text == '.' &&
                  number_parse(text + 1, 16, UINT64_MAX, &tag->serial) == 0;
    return is_tag ? 0 : -ENODATA;
}

/* The tag is the attribute's name: listing names needs no permission, and reading a value does. */
static struct short_name tag_attribute(struct tag tag)
{
    struct short_name name;
    snprintf(name.text, sizeof name.text, FORMAT_XATTR_PREFIX TAG_FORMAT, tag.key, tag.serial);
    return name;
}

int tag_read(int fd, const char *name, struct tag *tag)
{
    char path[sizeof(struct fd_path) + NAME_MAX + 1];
    snprintf(path, sizeof path, "%s%s%s", file_fd_path(fd).text, *name ? "/" : "", name);
    ssize_t (*list)(const char *, char *, size_t) = *name ? llistxattr : listxattr;
    char few[512];
    autofree char *many = NULL;
    ssize_t length = list(path, few, sizeof few);
    if (length < 0 && errno == ERANGE && (many = malloc(XATTR_LIST_MAX)))
        length = list(path, many, XATTR_LIST_MAX);
    if (length < 0)
        return -errno;
    const char *names = many ? many : few;
    for (const char *at = names; at < names + length; at += strlen(at) + 1) {
        if (text_starts_with(at, FORMAT_XATTR_PREFIX))
            return parse_tag(at + strlen(FORMAT_XATTR_PREFIX), tag);
    }
    return -ENODATA;
}

int tag_write(int fd, struct tag tag)
{
    return setxattr(file_fd_path(fd).text, tag_attribute(tag).text, "", 0, 0) < 0 ? -errno : 0;
}

int tag_remove(int fd, struct tag tag)
{
    return removexattr(file_fd_path(fd).text, tag_attribute(tag).text) < 0 ? -errno : 0;
}

static struct short_name numbered(const char *prefix, uint64_t number)
{
    struct short_name name;
    snprintf(name.text, sizeof name.text, "%s%016" PRIx64, prefix, number);
    return name;
}

struct short_name tag_link_name(uint64_t ino)
{
    return numbered("pin-", ino);
}

int tag_read_by_inode(int links, const struct stat *st, struct tag *tag)
{
    struct short_name text = {0};
    struct stat kept;
    if (st->st_nlink == 0 ||
        fstatat(links, tag_link_name(st->st_ino).text, &kept, AT_SYMLINK_NOFOLLOW) < 0 ||
        kept.st_ino != st->st_ino ||
        readlinkat(links, numbered("tag-", st->st_ino).text, text.text, sizeof text.text - 1) < 0)
        return -ENODATA;
    return parse_tag(text.text, tag);
}

int tag_write_by_inode(int links, int dir, const char *name, struct tag tag)
{
    struct stat st;
    struct short_name text;
    snprintf(text.text, sizeof text.text, TAG_FORMAT, tag.key, tag.serial);
    if (fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
        return -errno;
    /* Only a state directory that was copied can have these already. */
    unlinkat(links, tag_link_name(st.st_ino).text, 0);
    unlinkat(links, numbered("tag-", st.st_ino).text, 0);
    if (linkat(dir, name, links, tag_link_name(st.st_ino).text, 0) < 0 ||
        symlinkat(text.text, links, numbered("tag-", st.st_ino).text) < 0)
        return -errno;
    return 0;
}

bool format_is_tag_by_inode(const char *name)
{
    return text_starts_with(name, "pin-") || text_starts_with(name, "tag-");
}

uint64_t origin_key(const char *path)
{
    return hash_stable(path, strlen(path));
}

struct short_name origin_name(uint64_t key)
{
    return numbered("", key);
}

struct short_name origin_links_name(const struct origin *origin)
{
    struct short_name name;
    snprintf(name.text, sizeof name.text, "%" PRIx64 "-%" PRIx64 "-%" PRIx64, origin->dev,
             origin->ino, origin->birth_ns);
    return name;
}

static uint64_t stamp_ns(struct statx_timestamp time)
{
    return time_ns((struct timespec){time.tv_sec, time.tv_nsec});
}

int origin_stamp(struct origin *origin, int fd, dev_t root_dev)
{
    struct statx st;
    if (statx(fd, "", AT_EMPTY_PATH, STATX_BASIC_STATS | STATX_BTIME, &st) < 0)
        return -errno;
    dev_t dev = makedev(st.stx_dev_major, st.stx_dev_minor);
    origin->mode = st.stx_mode;
    origin->uid = st.stx_uid;
    origin->gid = st.stx_gid;
    origin->nlink = st.stx_nlink;
    origin->dev = dev == root_dev ? 0 : dev;
    origin->ino = st.stx_ino;
    origin->birth_ns = st.stx_mask & STATX_BTIME ? stamp_ns(st.stx_btime) : 0;
    origin->size = st.stx_size;
    origin->mtime_ns = stamp_ns(st.stx_mtime);
    origin->ctime_ns = stamp_ns(st.stx_ctime);
    return 0;
}

/* The numbers of a record's first line, in their stored order. */
static const size_t origin_fields[] = {
    offsetof(struct origin, serial),   offsetof(struct origin, mode),
    offsetof(struct origin, uid),      offsetof(struct origin, gid),
    offsetof(struct origin, nlink),    offsetof(struct origin, dev),
    offsetof(struct origin, ino),      offsetof(struct origin, birth_ns),
    offsetof(struct origin, size),     offsetof(struct origin, mtime_ns),
    offsetof(struct origin, ctime_ns), offsetof(struct origin, kept),
};

int origin_write(int base, const struct origin *origin, const void *content)
{
    autobuffer struct buffer record = {0};
    for (size_t i = 0; i < ARRAY_SIZE(origin_fields); i++)
        buffer_printf(&record, "%" PRIx64 " ",
                      *(const uint64_t *)((const char *)origin + origin_fields[i]));
    buffer_puts(&record, "\n");
    buffer_append(&record, origin->path, strlen(origin->path) + 1);
    if (origin->kept && origin->size > 0)
        buffer_append(&record, content, origin->size);
    else if (!origin->kept && origin->checksum.is_known)
        buffer_append(&record, origin->checksum.bytes, sizeof origin->checksum.bytes);
    struct short_name name = origin_name(origin_key(origin->path));
    int result = write_file(base, name.text, O_EXCL, &record);
    return result == -EEXIST ? format_replace_file(base, name.text, &record) : result;
}

ssize_t origin_parse(const char *data, size_t length, struct origin *origin)
{
    const char *end = memchr(data, '\0', length);
    if (!end)
        return -EINVAL;
    const char *at = data;
    for (size_t i = 0; i < ARRAY_SIZE(origin_fields); i++) {
        uint64_t *field = (uint64_t *)((char *)origin + origin_fields[i]);
        if (number_scan(&at, 16, UINT64_MAX, field) < 0 || *at++ != ' ')
            return -EINVAL;
    }
    if (*at != '\n')
        return -EINVAL;
    origin->path = strdup(at + 1);
    return origin->path ? end + 1 - data : -ENOMEM;
}

int origin_read(int base, uint64_t key, struct origin *origin, struct buffer *content)
{
    autoclose int fd = openat(base, origin_name(key).text, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return -errno;
    autobuffer struct buffer record = {0};
    char block[1024];
    ssize_t got;
    do {
        got = TEMP_FAILURE_RETRY(read(fd, block, sizeof block));
        if (got < 0)
            return -errno;
        buffer_append(&record, block, (size_t)got);
    } while (got > 0 && !memchr(block, '\0', (size_t)got));
    if (record.failed)
        return -ENOMEM;
    ssize_t offset = got ? origin_parse(record.data, record.length, origin) : -EINVAL;
    if (offset < 0)
        return offset == -EINVAL ? -ENOENT : (int)offset;
    struct checksum *sum = &origin->checksum;
    sum->is_known = !origin->kept && S_ISREG(origin->mode) &&
                    pread(fd, sum->bytes, sizeof sum->bytes, offset) == sizeof sum->bytes;
    if (!content || !origin->kept)
        return 0;
    buffer_append(content, record.data + offset, record.length - (size_t)offset);
    if (file_read_all(fd, FORMAT_CONTENT_MAX, content) < 0 || content->length != origin->size)
        origin->kept = 0;
    return 0;
}
