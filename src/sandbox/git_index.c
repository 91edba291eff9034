/* A session can change its git directory at any moment, so all access goes through its view. */
#include "sandbox/git_index.h"

#include <endian.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/path.h"
#include "policy/builtin/placeholder.h"
#include "sandbox/checksum.h"

enum {
    INDEX_MAX = 256 << 20
};

/* One file of an index. */
struct part {
    struct buffer content;
    struct stat st;
    bool is_changed;
};

struct rewrite {
    const struct policy *policy;
    const struct policy_placeholder *first; /* of those that this index names */
    int dir;
    struct part index, shared;
    int result; /* of changing the entries */
    struct error *err;
};

static void rewrite_free(struct rewrite *rewrite)
{
    buffer_free(&rewrite->index.content);
    buffer_free(&rewrite->shared.content);
}

static bool would_be_read(time_t mtime, uid_t uid, gid_t gid, const struct stat *index)
{
    return (mtime > 0 && mtime >= index->st_mtime) || uid != geteuid() || gid != getegid();
}

/* Reads a file into `part`, and returns its descriptor. */
static int load(int dir, const char *name, struct part *part)
{
    autoclose int fd = file_open_beneath(dir, name, O_RDONLY | O_NONBLOCK, 0, 0);
    if (fd < 0 || fstat(fd, &part->st) < 0)
        return fd < 0 ? fd : -errno;
    int result = S_ISREG(part->st.st_mode) ? file_read_all(fd, INDEX_MAX, &part->content) : -EINVAL;
    return result < 0 ? result : steal_fd(&fd);
}

static int load_shared(void *context, const char *name)
{
    struct rewrite *rewrite = context;
    return load(rewrite->dir, name, &rewrite->shared);
}

/* The checksum that a part ends with must be right, so that damage is not covered up. */
static int check(const struct rewrite *rewrite, const struct part *part)
{
    static const unsigned char skipped[GIT_HASH_MAX]; /* index.skipHash */
    unsigned char sum[GIT_HASH_MAX];
    size_t size = rewrite->first->hash_size, length = part->content.length - size;
    const char *stored = part->content.data + length;
    if (memcmp(stored, skipped, size) == 0)
        return 0;
    int result = checksum_compute(part->content.data, length, sum, size, rewrite->err);
    if (result == 0 && memcmp(stored, sum, size) != 0)
        return error_set(rewrite->err, EINVAL, "its checksum is wrong");
    return result;
}

/* Changes the copy in memory. The file may have changed since, so `offset` is not trusted. */
static int change(const struct rewrite *rewrite, struct part *part, off_t offset, const void *data,
                  size_t size)
{
    if ((size_t)offset + size + rewrite->first->hash_size > part->content.length)
        return error_set(rewrite->err, EINVAL, "it is cut short");
    int result = part->is_changed ? 0 : check(rewrite, part);
    memcpy(part->content.data + offset, data, size);
    part->is_changed = true;
    return result;
}

static void take_entry(void *context, const struct git_index_entry *entry)
{
    struct rewrite *rewrite = context;
    const struct git_index_stat *old = &entry->stat;
    if (rewrite->result < 0 || !placeholder_of_entry(rewrite->policy, rewrite->first, entry) ||
        !would_be_read(old->mtime, old->uid, old->gid, &rewrite->index.st))
        return;
    const struct git_index_stat new = {
        .mode = htobe32(old->mode),
        .uid = htobe32(geteuid()),
        .gid = htobe32(getegid()),
        /* Git calls a file of another size changed without comparing it. */
        .size = htobe32(old->size),
    };
    rewrite->result = change(rewrite, entry->is_shared ? &rewrite->shared : &rewrite->index,
                             entry->offset, &new, sizeof new);
}

static unsigned char *checksum_of(const struct rewrite *rewrite, const struct part *part)
{
    return (unsigned char *)part->content.data + part->content.length - rewrite->first->hash_size;
}

static int store(const struct rewrite *rewrite, struct part *part, int fd)
{
    size_t size = rewrite->first->hash_size;
    int result = checksum_compute(part->content.data, part->content.length - size,
                                  checksum_of(rewrite, part), size, rewrite->err);
    if (result < 0)
        return result;
    /* With a later time on the index, git would miss changes to other files in the same second. */
    const struct timespec times[] = {part->st.st_atim, part->st.st_mtim};
    result = file_write_all(fd, part->content.data, part->content.length);
    if (result == 0 &&
        (fchmod(fd, part->st.st_mode & 0666) < 0 || futimens(fd, times) < 0 || fsync(fd) < 0))
        result = -errno;
    return result < 0 ? error_system(rewrite->err, result, "cannot write it") : 0;
}

/* A shared part is named after its checksum, so the changed one is a new file. */
static int store_shared(struct rewrite *rewrite, off_t link_offset)
{
    static const char temporary[] = "sharedindex_sbxfs";
    size_t size = rewrite->first->hash_size;
    const unsigned char *sum = checksum_of(rewrite, &rewrite->shared);
    unlinkat(rewrite->dir, temporary, 0);
    autoclose int fd =
        openat(rewrite->dir, temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_system(rewrite->err, errno, "cannot create %s", temporary);
    int result = store(rewrite, &rewrite->shared, fd);
    if (result == 0 &&
        renameat(rewrite->dir, temporary, rewrite->dir, git_shared_name(sum, size).text) < 0)
        result = error_system(rewrite->err, errno, "cannot rename %s", temporary);
    if (result < 0)
        unlinkat(rewrite->dir, temporary, 0);
    return result < 0 ? result : change(rewrite, &rewrite->index, link_offset, sum, size);
}

/* 1 if `lock` has become the index, 0 if nothing had to change. */
static int rewrite_locked(struct rewrite *rewrite, int lock)
{
    struct git_index_reader reader = {rewrite->first->hash_size, load_shared, take_entry, rewrite};
    autoclose int fd = load(rewrite->dir, "index", &rewrite->index);
    int result = fd < 0 ? fd : git_index_read(fd, &reader);
    if (result < 0 || rewrite->result < 0)
        return rewrite->result ?: error_system(rewrite->err, result, "cannot read it");
    if (rewrite->shared.is_changed && (result = store_shared(rewrite, reader.link_offset)) < 0)
        return result;
    if (!rewrite->index.is_changed || (result = store(rewrite, &rewrite->index, lock)) < 0)
        return result;
    if (renameat(rewrite->dir, "index.lock", rewrite->dir, "index") < 0)
        return error_system(rewrite->err, errno, "cannot replace it");
    return 1;
}

static int rewrite_index(struct rewrite *rewrite)
{
    autoclose int lock =
        openat(rewrite->dir, "index.lock", O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    /* Another run or another git is writing the index. */
    if (lock < 0)
        return errno == EEXIST ? 0 : error_system(rewrite->err, errno, "cannot lock it");
    int result = rewrite_locked(rewrite, lock);
    if (result <= 0)
        unlinkat(rewrite->dir, "index.lock", 0);
    return result;
}

/* Asking the view would count as a denial. */
static enum access access_to(const struct plan *plan, const char *path)
{
    const struct policy_allow *deepest = NULL;
    for (const struct policy_allow *each = plan->allow; each < plan->allow + plan->allow_count;
         each++)
        if (path_below(path, each->path) && (!deepest || path_below(each->path, deepest->path)))
            deepest = each;
    return !plan->narrowed ? ACCESS_WRITE : deepest ? deepest->access : ACCESS_NONE;
}

/* A worktree and its git directory may be two mounts, and so be in two views. */
static int open_in_view(const struct plan *plan, const char *path, int flags)
{
    autoclose int files = views_open_files(plan->views, path);
    return files < 0 ? files : file_open_beneath(files, path + 1, flags, 0, 0);
}

static bool stat_in_view(const struct plan *plan, const char *path, struct stat *st)
{
    autoclose int fd = open_in_view(plan, path, O_PATH);
    return fd >= 0 && fstat(fd, st) == 0;
}

/* The view shows what the index says of each file, so the usual run need not read the index. */
static bool needs_rewrite(const struct plan *plan, const struct policy_placeholder *at)
{
    const char *git_dir = at->git_dir;
    autofree char *path = path_join(git_dir, "index");
    struct stat index, st;
    if (!path || access_to(plan, git_dir) != ACCESS_WRITE ||
        access_to(plan, path) != ACCESS_WRITE || !stat_in_view(plan, path, &index) ||
        index.st_uid != geteuid())
        return false;
    for (; at < plan->policy->placeholders + plan->policy->placeholder_count; at++)
        if (!at->is_dir && strcmp(at->git_dir, git_dir) == 0 &&
            access_to(plan, at->path) != ACCESS_NONE && stat_in_view(plan, at->path, &st) &&
            would_be_read(st.st_mtime, st.st_uid, st.st_gid, &index))
            return true;
    return false;
}

static bool is_first_of_its_index(const struct policy *policy, size_t nth)
{
    for (size_t i = nth; i-- > 0;)
        if (strcmp(policy->placeholders[i].git_dir, policy->placeholders[nth].git_dir) == 0)
            return false;
    return true;
}

void git_index_prepare(const struct plan *plan)
{
    const struct policy *policy = plan->policy;
    for (size_t i = 0; i < policy->placeholder_count; i++) {
        const struct policy_placeholder *first = &policy->placeholders[i];
        if (!is_first_of_its_index(policy, i) || !needs_rewrite(plan, first))
            continue;
        struct error err;
        autoclose int dir = open_in_view(plan, first->git_dir, O_PATH | O_DIRECTORY);
        AUTO(rewrite_free) struct rewrite rewrite = {policy, first, dir, .err = &err};
        if (dir >= 0 && rewrite_index(&rewrite) < 0)
            report("git may fail on tracked secrets, since %s/index cannot be prepared: %s",
                   first->git_dir, err.message);
    }
}
