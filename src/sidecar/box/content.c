
#include "sidecar/box/content.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/dir.h"
#include "base/file.h"
#include "base/file_copy.h"
#include "base/path.h"
#include "base/tree.h"

enum {
    CHUNK = 128 << 10
};

static int add_to_hash(void *hash, const void *data, size_t length)
{
    sha256_add(hash, data, length);
    return 0;
}

int content_snapshot(int partial, size_t index, int from, uint64_t size, struct snapshot *snapshot,
                     struct error *err)
{
    snprintf(snapshot->file, sizeof snapshot->file, "%zu", index);
    autoclose int to =
        file_open_beneath(partial, snapshot->file, O_WRONLY | O_CREAT | O_EXCL, 0400, 0);
    if (to < 0)
        return error_system(err, to, "cannot store a copy");
    struct sha256 *hash = sha256_begin(err);
    if (!hash)
        return -EIO;
    int64_t copied = file_copy_stream(from, to, size, add_to_hash, hash);
    if (copied < 0) {
        sha256_end(hash, NULL, NULL);
        return error_system(err, (int)copied, "cannot store a copy");
    }
    snapshot->size = (uint64_t)copied;
    /* The disk works on this file while the next is hashed, and one commit then covers them all. */
    sync_file_range(to, 0, 0, SYNC_FILE_RANGE_WRITE);
    return sha256_end(hash, &snapshot->sha256, err);
}

int content_keep(struct run_store *store, int partial, const struct snapshot *snapshot)
{
    const char *name = snapshot->sha256.hex;
    if (linkat(store->content, name, store->fd, name, 0) == 0 || errno == EEXIST)
        return 0;
    /* Content gets its name only once it is on disk, so any that has one can be trusted. */
    autoclose int fd = file_open_beneath(partial, snapshot->file, O_RDONLY, 0, 0);
    if (fd < 0)
        return fd;
    if (fsync(fd) < 0 || renameat(partial, snapshot->file, store->fd, name) < 0)
        return -errno;
    /* If this fails, the next run with the same content stores its own copy. */
    int ignored = linkat(store->fd, name, store->content, name, 0);
    (void)ignored;
    return 0;
}

bool content_equals(const struct run_store *store, const struct sha256_digest *sha256, int fd)
{
    autoclose int stored = file_open_beneath(store->fd, sha256->hex, O_RDONLY, 0, 0);
    autofree char *chunks = malloc(2 * CHUNK);
    if (stored < 0 || !chunks)
        return false;
    for (off_t at = 0;;) {
        ssize_t got = pread(stored, chunks, CHUNK, at);
        if (got < 0 || pread(fd, chunks + CHUNK, CHUNK, at) != got ||
            memcmp(chunks, chunks + CHUNK, (size_t)got) != 0)
            return false;
        if (got == 0)
            return true;
        at += got;
    }
}

/* A run that links to it between the two calls keeps its content, and only ceases to share it. */
static void drop_if_unused(int content, const char *name)
{
    struct stat st;
    if (fstatat(content, name, &st, AT_SYMLINK_NOFOLLOW) == 0 && st.st_nlink == 1)
        unlinkat(content, name, 0);
}

static bool is_digest(const char *name)
{
    size_t length = strspn(name, "0123456789abcdef");
    return length == sizeof(struct sha256_digest) - 1 && !name[length];
}

/* Visits the content named in `folder`; that is a run store's, whose links go, if `release`. */
static void sweep(const char *workspace, const char *folder, bool release)
{
    autofree char *path = path_join(workspace, RUN_CONTENT_DIR);
    autoclose int content = path ? open(path, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    if (content < 0)
        return;
    autodir struct dir dir = dir_open(AT_FDCWD, folder);
    EACH_DIR_ENTRY (entry, &dir) {
        if (!is_digest(entry->d_name))
            continue;
        if (release)
            unlinkat(dir.fd, entry->d_name, 0);
        drop_if_unused(content, entry->d_name);
    }
}

int content_release(const char *workspace, uint64_t run_id)
{
    autofree char *dir = run_store_path(workspace, run_id);
    if (!dir)
        return -ENOMEM;
    sweep(workspace, dir, true);
    return tree_remove(AT_FDCWD, dir);
}

void content_collect(const char *workspace)
{
    autofree char *dir = path_join(workspace, RUN_CONTENT_DIR);
    if (dir)
        sweep(workspace, dir, false);
}
