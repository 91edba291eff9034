#include "draft/checkpoint/pack.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/random.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/file_copy.h"

enum {
    /* A pack is removed only once nothing in it is needed, so this bounds what one file holds up.
     */
    PACK_FULL = 4 << 20,
};

struct pack_name pack_name(uint64_t id)
{
    struct pack_name name;
    snprintf(name.text, sizeof name.text, "%016" PRIx64, id);
    return name;
}

int packs_open(struct packs *packs, int dir, const char *name)
{
    *packs = (struct packs){file_open_beneath(dir, name, O_RDONLY | O_DIRECTORY, 0, 0), UINT64_MAX,
                            UINT64_MAX};
    return MIN(packs->dir, 0);
}

static void close_pack(struct open_pack *pack)
{
    if (pack->id)
        close_fd(&pack->fd);
    *pack = (struct open_pack){0};
}

void packs_abandon(struct packs *packs)
{
    for (size_t kind = 0; kind < PACK_KINDS; kind++) {
        close_pack(&packs->reading[kind]);
        close_pack(&packs->writing[kind]);
    }
    buffer_free(&packs->unsynced);
}

void packs_close(struct packs *packs)
{
    packs_abandon(packs);
    close_fd(&packs->dir);
}

/* The descriptor stays with `packs`. */
static int open_to_read(struct packs *packs, enum pack_kind kind, struct extent extent)
{
    struct open_pack *pack = &packs->reading[kind];
    if (!extent.pack)
        return -EIO;
    if (pack->id != extent.pack) {
        int fd = openat(packs->dir, pack_name(extent.pack).text, O_RDONLY | O_CLOEXEC);
        if (fd < 0)
            return errno == ENOENT ? -EIO : -errno;
        close_pack(pack);
        *pack = (struct open_pack){extent.pack, 0, fd};
    }
    uint64_t end = extent.offset + extent.length;
    struct stat st;
    if (end > pack->length && fstat(pack->fd, &st) == 0)
        pack->length = (uint64_t)st.st_size;
    return end < extent.offset || end > pack->length ? -EIO : pack->fd;
}

/* Appends up to `length` bytes, and fewer only at the end of the file. */
static int read_at(int fd, uint64_t offset, size_t length, struct buffer *out)
{
    char *room = buffer_reserve(out, length);
    if (!room)
        return -ENOMEM;
    size_t done = 0;
    for (ssize_t got = 1; done < length && got > 0; done += (size_t)got) {
        got = TEMP_FAILURE_RETRY(pread(fd, room + done, length - done, (off_t)(offset + done)));
        if (got < 0)
            return -errno;
    }
    out->length += done;
    out->data[out->length] = '\0';
    return 0;
}

int packs_read(struct packs *packs, enum pack_kind kind, struct extent extent, struct buffer *out)
{
    if (!extent.length)
        return 0;
    int fd = open_to_read(packs, kind, extent);
    return fd < 0 ? fd : read_at(fd, extent.offset, extent.length, out);
}

int packs_read_file(struct packs *packs, struct extent extent, int fd)
{
    if (extent.length > PACK_SMALL_MAX) {
        int pack = open_to_read(packs, PACK_CONTENT, extent);
        return pack < 0 ? pack : file_copy(pack, fd);
    }
    autobuffer struct buffer bytes = {0};
    return packs_read(packs, PACK_CONTENT, extent, &bytes)
               ?: file_write_all(fd, bytes.data, bytes.length);
}

static uint64_t size_on_disk(const struct stat *st)
{
    return (uint64_t)MIN(st->st_size, st->st_blocks * 512);
}

int packs_match_file(struct packs *packs, struct extent extent, int fd)
{
    struct stat st;
    if (fstat(fd, &st) < 0)
        return -errno;
    if ((uint64_t)st.st_size != extent.length ||
        (extent.length > PACK_SMALL_MAX && size_on_disk(&st) < extent.length / 2))
        return 0;
    autobuffer struct buffer kept = {0};
    autobuffer struct buffer now = {0};
    for (uint64_t at = 0; at < extent.length; at += PACK_SMALL_MAX) {
        struct extent part = {extent.pack, extent.offset + at,
                              MIN(extent.length - at, PACK_SMALL_MAX)};
        kept.length = now.length = 0;
        int result =
            packs_read(packs, PACK_CONTENT, part, &kept) ?: read_at(fd, at, part.length, &now);
        if (result < 0 || !kept.data || !now.data || kept.length != now.length ||
            memcmp(kept.data, now.data, now.length) != 0)
            return result;
    }
    return 1;
}

static int use_room(struct packs *packs, uint64_t bytes, uint64_t on_disk)
{
    if (bytes > packs->room || on_disk > packs->disk_room)
        return bytes > packs->room ? -EDQUOT : -ENOSPC;
    packs->room -= bytes;
    packs->disk_room -= on_disk;
    return 0;
}

static int create_pack(struct packs *packs, struct open_pack *pack)
{
    uint64_t id;
    if (getrandom(&id, sizeof id, 0) < 0)
        return -errno;
    /* The list of checkpoints has it in JSON, whose readers may keep only 53 bits. */
    id = id >> 11 ?: 1;
    int fd = openat(packs->dir, pack_name(id).text, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0400);
    if (fd < 0)
        return -errno;
    *pack = (struct open_pack){id, 0, fd};
    buffer_append(&packs->unsynced, &id, sizeof id);
    return packs->unsynced.failed ? -ENOMEM : 0;
}

/* The disk works on it while the next one is filled. */
static void finish_pack(struct open_pack *pack)
{
    if (pack->id)
        sync_file_range(pack->fd, 0, 0, SYNC_FILE_RANGE_WRITE);
    close_pack(pack);
}

int packs_write(struct packs *packs, enum pack_kind kind, const struct buffer *bytes,
                struct extent *extent)
{
    *extent = (struct extent){0};
    if (bytes->failed || !bytes->length)
        return bytes->failed ? -ENOMEM : 0;
    struct open_pack *pack = &packs->writing[kind];
    if (pack->length >= PACK_FULL)
        finish_pack(pack);
    int result = use_room(packs, bytes->length, bytes->length);
    if (result == 0 && !pack->id)
        result = create_pack(packs, pack);
    if (result < 0 || (result = file_write_all(pack->fd, bytes->data, bytes->length)) < 0) {
        close_pack(pack);
        return result;
    }
    *extent = (struct extent){pack->id, pack->length, bytes->length};
    pack->length += bytes->length;
    return 0;
}

int packs_write_file(struct packs *packs, int fd, struct extent *extent)
{
    struct stat st;
    if (fstat(fd, &st) < 0)
        return -errno;
    if (st.st_size <= PACK_SMALL_MAX) {
        autobuffer struct buffer bytes = {0};
        return read_at(fd, 0, (size_t)st.st_size, &bytes)
                   ?: packs_write(packs, PACK_CONTENT, &bytes, extent);
    }
    AUTO(finish_pack) struct open_pack pack = {0};
    int result = use_room(packs, (uint64_t)st.st_size, size_on_disk(&st))
                     ?: create_pack(packs, &pack) ?: file_copy(fd, pack.fd);
    if (result < 0 || fstat(pack.fd, &st) < 0)
        return result ?: -errno;
    *extent = (struct extent){st.st_size ? pack.id : 0, 0, (uint64_t)st.st_size};
    return 0;
}

int packs_sync(struct packs *packs)
{
    for (size_t kind = 0; kind < PACK_KINDS; kind++)
        finish_pack(&packs->writing[kind]);
    autobuffer struct buffer unsynced = packs->unsynced;
    packs->unsynced = (struct buffer){0};
    const uint64_t *ids = (const uint64_t *)unsynced.data;
    for (size_t i = 0; i < unsynced.length / sizeof *ids; i++) {
        autoclose int fd = openat(packs->dir, pack_name(ids[i]).text, O_RDONLY | O_CLOEXEC);
        if (fd < 0 || fdatasync(fd) < 0)
            return -errno;
    }
    return unsynced.length && fsync(packs->dir) < 0 ? -errno : 0;
}
