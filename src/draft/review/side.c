#include "draft/review/side.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>

#include "base/file.h"
#include "draft/content.h"
#include "draft/review/content_hash.h"

enum {
    BLOCK = 1 << 16
};

struct side side_of_stat(enum where where, const struct roots *roots, const char *path,
                         const struct stat *st)
{
    /* No copy has a set-id bit, so one on the host is no difference. */
    mode_t dropped = S_ISDIR(st->st_mode) ? 0 : S_ISUID | S_ISGID;
    return (struct side){.where = where,
                         .roots = roots,
                         .path = path,
                         .mode = st->st_mode & ~dropped,
                         .uid = st->st_uid,
                         .gid = st->st_gid,
                         .size = (uint64_t)st->st_size,
                         .ino = st->st_ino,
                         .mtime_ns = time_ns(st->st_mtim),
                         .ctime_ns = time_ns(st->st_ctim)};
}

static struct source *source_of(enum where where, const struct roots *roots)
{
    return where == SIDE_SNAPSHOT ? roots->snapshot : roots->host;
}

static int look_at(struct side *side, enum where where, const struct roots *roots, const char *path)
{
    struct stat st;
    autoclose int fd = source_open(source_of(where, roots), path, O_PATH, &st);
    *side = fd < 0 ? (struct side){SIDE_NONE} : side_of_stat(where, roots, path, &st);
    return fd >= 0 || content_is_gone(fd) ? 0 : fd;
}

int side_of_host(struct side *side, const struct roots *roots, const char *path)
{
    return look_at(side, SIDE_HOST, roots, path);
}

int side_below(struct side *side, const struct roots *roots, const char *path)
{
    if (!roots->snapshot)
        return side_of_host(side, roots, path);
    struct side host;
    int result = look_at(side, SIDE_SNAPSHOT, roots, path);
    if (side_is_blob(side) && side_of_host(&host, roots, path) == 0 && host.mode == side->mode &&
        host.ino == side->ino && host.size == side->size && host.ctime_ns == side->ctime_ns &&
        host.mtime_ns == side->mtime_ns)
        *side = host;
    return result;
}

int side_open(const struct side *side, int flags)
{
    struct stat st;
    autoclose int fd =
        side_is_borrowed(side)
            ? source_open(source_of(side->where, side->roots), side->path, O_PATH, NULL)
            : file_open_beneath(side->roots->folders.tree, side->path, O_PATH, 0, 0);
    if (fd < 0 || flags == O_PATH)
        return steal_fd(&fd);
    /* The name may have become a FIFO or a device since it was seen. */
    if (fstat(fd, &st) < 0 || !S_ISREG(st.st_mode))
        return -ESTALE;
    int opened = open(file_fd_path(fd).text, flags | O_CLOEXEC);
    return opened < 0 ? -errno : opened;
}

static int read_record(const struct side *side, struct buffer *out)
{
    struct origin origin;
    int result = origin_read(side->roots->folders.base, origin_key(side->path), &origin, out);
    if (result < 0)
        return result;
    free(origin.path);
    return origin.kept ? 0 : -EIO;
}

static int read_content(const struct side *side, struct buffer *out)
{
    buffer_append(out, side->data ? side->data : "", side->data ? side->size : 0);
    if (out->failed)
        return -ENOMEM;
    if (side->where == SIDE_NONE || side->where == SIDE_MEMORY)
        return 0;
    if (side->where == SIDE_RECORD || side->where == SIDE_LOST)
        return read_record(side, out);
    autoclose int fd = side_open(side, S_ISLNK(side->mode) ? O_PATH : O_RDONLY);
    if (fd < 0)
        return fd;
    /* A running session may still be writing, but cannot make this read without end. */
    return S_ISLNK(side->mode) ? content_read_link(fd, out)
                               : file_read_all(fd, 2 * side->size + BLOCK, out);
}

int side_read(const struct side *side, struct buffer *out)
{
    size_t start = out->length;
    int result = read_content(side, out);
    if (!side->hash)
        return result;
    if (result == -ENOENT || result == -EFBIG || (result == 0 && out->length - start < side->size))
        return -ESTALE;
    if (result < 0)
        return result;
    buffer_truncate(out, start + side->size);
    struct sha256_digest hash;
    return content_hash_of_bytes(out->data + start, side->size, &hash)
               ?: strcmp(hash.hex, side->hash->hex) == 0 ? 0
                                                         : -ESTALE;
}

/* Where the next data is, at or after `at`. A session can make terabytes of holes at no cost. */
static off_t skip_hole(int fd, const struct stat *st, off_t at)
{
    off_t data = st->st_blocks * 512 < st->st_size ? lseek(fd, at, SEEK_DATA) : at;
    return MAX(at, data < 0 && errno == ENXIO ? st->st_size : data);
}

static int compare_files(const struct side *a, const struct side *b)
{
    autoclose int one = side_open(a, O_RDONLY);
    autoclose int other = side_open(b, O_RDONLY);
    autofree char *blocks = malloc(2 * BLOCK);
    if (one < 0 || other < 0 || !blocks)
        return one < 0 ? one : other < 0 ? other : -ENOMEM;
    struct stat first, second;
    if (fstat(one, &first) < 0 || fstat(other, &second) < 0)
        return -errno;
    if (first.st_dev == second.st_dev && first.st_ino == second.st_ino)
        return 1;
    for (off_t at = 0;;) {
        off_t data = skip_hole(one, &first, at), other_data = skip_hole(other, &second, at);
        at = MIN(data, other_data);
        ssize_t got = TEMP_FAILURE_RETRY(pread(one, blocks, BLOCK, at));
        ssize_t twin = TEMP_FAILURE_RETRY(pread(other, blocks + BLOCK, BLOCK, at));
        if (got < 0 || twin < 0)
            return -errno;
        if (got != twin || memcmp(blocks, blocks + BLOCK, (size_t)got) != 0)
            return 0;
        if (got == 0)
            return 1;
        at += got;
    }
}

static bool is_on_disk(const struct side *side)
{
    return side->where == SIDE_TREE || side_is_borrowed(side);
}

int side_hash(const struct side *side, struct sha256_digest *hash)
{
    if (side->hash) {
        *hash = *side->hash;
        return 0;
    }
    if (S_ISREG(side->mode) && is_on_disk(side)) {
        autoclose int fd = side_open(side, O_RDONLY);
        return fd < 0 ? fd : content_hash_of_file(fd, side->size, hash);
    }
    autobuffer struct buffer content = {0};
    return read_content(side, &content)
               ?: content_hash_of_bytes(content.data, content.length, hash);
}

static int compare_hashes(const struct side *a, const struct side *b)
{
    struct sha256_digest one, other;
    int result = side_hash(a, &one) ?: side_hash(b, &other);
    return result ?: strcmp(one.hex, other.hex) == 0;
}

static int matches_checksum(const struct side *lost, const struct side *other)
{
    if (!lost->checksum->is_known || !is_on_disk(other))
        return 0;
    autoclose int fd = side_open(other, O_RDONLY);
    if (fd < 0)
        return fd;
    struct checksum sum = checksum_file(fd);
    return sum.is_known && memcmp(sum.bytes, lost->checksum->bytes, sizeof sum.bytes) == 0;
}

int side_same_content(const struct side *a, const struct side *b)
{
    if (!side_same_type(a, b))
        return 0;
    if (!side_is_blob(a) || (a->roots == b->roots && a->where == b->where && is_on_disk(a) &&
                             !strcmp(a->path, b->path)))
        return 1;
    if (a->size != b->size)
        return 0;
    if (a->where == SIDE_LOST || b->where == SIDE_LOST)
        return a->where == SIDE_LOST ? matches_checksum(a, b) : matches_checksum(b, a);
    if (a->hash || b->hash)
        return compare_hashes(a, b);
    if (S_ISREG(a->mode) && is_on_disk(a) && is_on_disk(b))
        return compare_files(a, b);
    autobuffer struct buffer one = {0}, other = {0};
    int result = side_read(a, &one) ?: side_read(b, &other);
    if (result < 0)
        return result;
    return one.length == other.length &&
           (!one.length || memcmp(one.data, other.data, one.length) == 0);
}

int side_same(const struct side *a, const struct side *b)
{
    return a->mode == b->mode ? side_same_content(a, b) : 0;
}
