#include "draft/review/commits/lfs.h"

#include <fcntl.h>
#include <grp.h>
#include <stdio.h>
#include <string.h>
#include <sys/fsuid.h>

#include "base/file.h"
#include "base/file_copy.h"
#include "base/number.h"
#include "base/path.h"
#include "base/text.h"
#include "draft/content.h"

enum {
    POINTER_MAX = 1024, /* the specification's limit */
    BLOCK = 1 << 16
};

static bool parse_pointer(const char *text, struct lfs_pointer *pointer)
{
    static const char oid_key[] = "\noid sha256:", size_key[] = "\nsize ";
    const char *oid = strstr(text, oid_key), *size = strstr(text, size_key);
    struct object_id id;
    if (!(text_starts_with(text, "version https://git-lfs.github.com/spec/") ||
          text_starts_with(text, "version https://hawser.github.com/spec/")) ||
        !oid || !size || object_id_parse(oid + strlen(oid_key), &id) != 64)
        return false;
    memcpy(pointer->content.hex, id.hex, sizeof id.hex);
    return number_after(size, size_key, 10, &pointer->size) == 0;
}

/* The size in a line "ID blob SIZE" of `git cat-file`; for any other line, -1. */
static long long blob_size(const char *line, struct object_id *id)
{
    const char *rest = line + object_id_parse(line, id);
    uint64_t size;
    bool is_blob = text_starts_with(rest, " blob ") && number_after(rest, " blob ", 10, &size) == 0;
    return is_blob ? (long long)size : -1;
}

int lfs_find_pointers(struct git_call call, const struct buffer *ids, struct buffer *pointers,
                      struct error *err)
{
    autobuffer struct buffer sizes = {0}, small = {0}, blobs = {0};
    call.must_succeed = true;
    call.input = ids;
    call.output = &sizes;
    int result = GIT(call, err, "cat-file", "--batch-check");
    struct lfs_pointer pointer;
    char *rest = sizes.data;
    for (const char *line; result == 0 && sizes.length && (line = strtok_r(rest, "\n", &rest));) {
        long long size = blob_size(line, &pointer.blob);
        if (size >= 0 && size < POINTER_MAX)
            buffer_printf(&small, "%s\n", pointer.blob.hex);
    }
    call.input = &small;
    call.output = &blobs;
    result = result ?: GIT(call, err, "cat-file", "--batch");
    for (size_t at = 0; result == 0 && at < blobs.length;) {
        long long size = blob_size(blobs.data + at, &pointer.blob);
        size_t start = at + strcspn(blobs.data + at, "\n") + 1;
        if (size < 0 || (at = start + (size_t)size + 1) > blobs.length)
            return error_set(err, EIO, "git cat-file cannot read %s", pointer.blob.hex);
        blobs.data[at - 1] = '\0';
        if (parse_pointer(blobs.data + start, &pointer))
            buffer_append(pointers, &pointer, sizeof pointer);
    }
    return result ?: pointers->failed ? error_system(err, ENOMEM, "cannot list LFS objects") : 0;
}

int lfs_find_storage(const struct gitdir *gitdir, char **storage, struct error *err)
{
    *storage = NULL;
    int result =
        gitdir->host ? GIT_LINE(ON_HOST(gitdir->host), storage, err, "config", "lfs.storage") : 0;
    if (result == 0 && !*storage && !(*storage = strdup("lfs")))
        return error_system(err, ENOMEM, "cannot list LFS objects");
    return result;
}

/* `storage` is absolute, or relative to the git directory `dir`. */
static char *object_path(const char *dir, const char *storage, const struct lfs_pointer *pointer)
{
    const char *hex = pointer->content.hex;
    autofree char *path = text_format("%s/%s/objects/%.2s/%.2s/%s", *storage == '/' ? "" : dir,
                                      storage, hex, hex + 2, hex);
    return path ? path_normalize(path) : NULL;
}

static const struct change *find_in_draft(const struct gitdir *gitdir, const char *storage,
                                          const struct lfs_pointer *pointer)
{
    autofree char *path = object_path(gitdir->path, storage, pointer);
    const struct change *change = path ? gitdir_find_change(gitdir->review, path, "") : NULL;
    return change && side_exists(&change->draft) ? change : NULL;
}

static bool is_on_host(const struct gitdir *gitdir, const char *storage,
                       const struct lfs_pointer *pointer)
{
    const char *dir = gitdir->host ? gitdir->host->common : NULL;
    autofree char *path = dir ? object_path(dir, storage, pointer) : NULL;
    struct stat st;
    return path && lstat(path, &st) == 0 && S_ISREG(st.st_mode) &&
           (uint64_t)st.st_size == pointer->size;
}

bool lfs_is_stored(const struct gitdir *gitdir, const char *storage,
                   const struct lfs_pointer *pointer)
{
    return find_in_draft(gitdir, storage, pointer) || is_on_host(gitdir, storage, pointer);
}

/* -EBADMSG if the file has other content. */
static int verify(int fd, const struct lfs_pointer *pointer)
{
    struct stat st;
    if (fstat(fd, &st) < 0 || !S_ISREG(st.st_mode) || (uint64_t)st.st_size != pointer->size)
        return -EBADMSG;
    autofree char *block = malloc(BLOCK);
    struct sha256 *hash = block ? sha256_begin(NULL) : NULL;
    if (!hash)
        return -ENOMEM;
    ssize_t got;
    for (off_t at = 0; (got = TEMP_FAILURE_RETRY(pread(fd, block, BLOCK, at))) > 0; at += got)
        sha256_add(hash, block, (size_t)got);
    int result = got < 0 ? -errno : 0;
    struct sha256_digest digest;
    result = sha256_end(hash, &digest, NULL) ?: result;
    return result ?: strcmp(digest.hex, pointer->content.hex) == 0 ? 0 : -EBADMSG;
}

bool lfs_matches(const struct side *side, const struct lfs_pointer *pointer)
{
    autoclose int fd = side_open(side, O_RDONLY);
    return fd >= 0 && verify(fd, pointer) == 0;
}

/* Opens the folder of the object `path`, and makes what is missing of the way there. */
static int open_folder(const char *common, const char *path)
{
    const char *below = path_below(path, common);
    autoclose int dir = open(below ? common : "/", O_PATH | O_DIRECTORY | O_CLOEXEC);
    autofree char *names = content_parent(below ?: path + 1);
    if (dir < 0 || !names)
        return -errno;
    char *rest = names;
    for (const char *name; (name = strtok_r(rest, "/", &rest));) {
        int made = mkdirat(dir, name, 0777) == 0 || errno == EEXIST ? 0 : -errno;
        int next = file_open_beneath(dir, name, O_PATH | O_DIRECTORY, 0, 0);
        close_fd(&dir);
        if ((dir = next) < 0)
            return made ?: next;
    }
    return steal_fd(&dir);
}

/* It is the copy that is hashed, before it gets its name. */
static int store(int from, const char *common, const char *path, const struct lfs_pointer *pointer)
{
    static const char temporary[] = ".sbxfs-new";
    autoclose int dir = open_folder(common, path);
    if (dir < 0)
        return dir;
    autoclose int old = file_open_beneath(dir, path_name(path), O_RDONLY | O_NONBLOCK, 0, 0);
    if (old >= 0 && verify(old, pointer) == 0)
        return 0;
    unlinkat(dir, temporary, 0);
    autoclose int to = file_open_beneath(dir, temporary, O_RDWR | O_CREAT | O_EXCL, 0666, 0);
    int result = to < 0 ? to : file_copy(from, to) ?: verify(to, pointer);
    /* The draft may be closed next, and this be the only copy. */
    if (result == 0 && (fsync(to) < 0 || renameat(dir, temporary, dir, path_name(path)) < 0))
        result = -errno;
    if (result < 0)
        unlinkat(dir, temporary, 0);
    return result;
}

/* Root writes as the repository's owner, whose config chose the place. */
static int store_as_owner(int from, const struct repository *host, const char *path,
                          const struct lfs_pointer *pointer)
{
    if (geteuid() != 0 || host->uid == 0)
        return store(from, host->common, path, pointer);
    if (setgroups(0, NULL) < 0)
        return -errno;
    setfsgid(host->gid);
    setfsuid(host->uid);
    int result = store(from, host->common, path, pointer);
    setfsuid(0);
    setfsgid(getegid());
    return result;
}

static int import_object(const struct change *change, const struct repository *host,
                         const char *storage, const struct lfs_pointer *pointer, struct error *err)
{
    bool fits = S_ISREG(change->draft.mode) && change->draft.size == pointer->size;
    autoclose int from = fits ? side_open(&change->draft, O_RDONLY) : -EBADMSG;
    autofree char *path = object_path(host->common, storage, pointer);
    int result = from < 0 ? from : path ? store_as_owner(from, host, path, pointer) : -ENOMEM;
    if (result == -EBADMSG)
        return error_set(err, result, "the draft's LFS object %s is not a file with that hash",
                         pointer->content.hex);
    if (result == -ENOTDIR || result == -ELOOP)
        return error_set(err, result, "a symlink or a file is on the way to the LFS object %s",
                         path);
    return result < 0 ? error_system(err, result, "cannot copy the LFS object %s", path ?: "") : 0;
}

int lfs_import(const struct gitdir *gitdir, const struct repository *host,
               const struct object_id *tip, size_t *missing, struct error *err)
{
    autobuffer struct buffer ids = {0}, pointers = {0};
    autofree char *storage = NULL;
    struct git_call listing = {host, .output = &ids, .must_succeed = true};
    int result = GIT(listing, err, "rev-list", "--objects", "--no-object-names",
                     "--missing=allow-any", "--ignore-missing", tip->hex, "^HEAD", "--")
                     ?: lfs_find_pointers(listing, &ids, &pointers, err);
    if (result == 0 && pointers.length)
        result = lfs_find_storage(gitdir, &storage, err);
    for (size_t at = 0; result == 0 && at < pointers.length; at += sizeof(struct lfs_pointer)) {
        const struct lfs_pointer *pointer = (const void *)(pointers.data + at);
        const struct change *change = find_in_draft(gitdir, storage, pointer);
        if (change)
            result = import_object(change, host, storage, pointer, err);
        else
            *missing += !is_on_host(gitdir, storage, pointer);
    }
    return result;
}
