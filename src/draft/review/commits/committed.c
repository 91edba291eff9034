/*
 * Git may store a file with other bytes than the worktree has. The filters that a draft's
 * attributes choose must not run here, so each file gets these checks in turn:
 *
 * 1. Its bytes are those of the blob, or those that an LFS pointer in the blob stands for.
 * 2. The draft's index says that the session's git made that blob from this very file. `git status`
 *    trusts the same, and a session that forges it loses only its own work.
 * 3. The conversions that are built into git turn it into the blob.
 */
#include "draft/review/commits/committed.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <utlist.h>

#include "base/file.h"
#include "base/number.h"
#include "base/path.h"
#include "base/text.h"
#include "base/tree.h"
#include "draft/review/commits/lfs.h"
#include "draft/review/commits/scratch.h"

enum {
    NS_PER_SECOND = 1000000000,
    READ_MAX = 64 << 20 /* git hashes larger files, and does not hold them in memory */
};

struct file {
    UT_hash_handle hh;
    struct change *change;
    struct object_id blob; /* empty if the commit has no such file */
    mode_t mode;           /* in the commit */
    bool is_open;          /* no check has decided yet */
    char path[];           /* from the top of the worktree */
};

struct comparison {
    const struct worktree *worktree;
    struct gitdir *gitdir;
    const char *commit;
    bool is_checked_out;
    struct file *files;
    size_t open;
    bool ignores_modes;
};

#define EACH_FILE(each, comparison)                                                                \
    for (struct file * (each) = (comparison)->files; (each); (each) = (each)->hh.next)

static void comparison_free(struct comparison *comparison)
{
    HASH_DRAIN (file, comparison->files)
        free(file);
}

static void decide(struct comparison *comparison, struct file *file, bool is_committed)
{
    comparison->open -= file->is_open;
    file->is_open = false;
    if (is_committed)
        file->change->fate = FATE_UNCHOSEN;
}

static bool lies_in_inner_worktree(const struct gitdirs *all, const struct worktree *outer,
                                   const char *path)
{
    const struct worktree *each;
    LL_FOREACH (all->worktrees, each) {
        const char *top = path_below(each->top, outer->top);
        if (top && *top && path_below(path, top))
            return true;
    }
    return false;
}

static int collect(struct comparison *comparison, const struct gitdirs *all)
{
    autobuffer struct buffer storage = {0};
    EACH_OVERLAY (overlay, comparison->gitdir->review) {
        EACH_CHANGE (change, overlay) {
            const char *path = change->fate == FATE_CHOSEN
                                   ? gitdir_relative(change, comparison->worktree->top, &storage)
                                   : NULL;
            if (!path || lies_in_inner_worktree(all, comparison->worktree, path))
                continue;
            size_t length = strlen(path);
            autofree struct file *file = calloc(1, sizeof *file + length + 1);
            if (!file)
                return -ENOMEM;
            file->change = change;
            memcpy(file->path, path, length);
            HASH_ADD_KEYPTR(hh, comparison->files, file->path, length, file);
            if (!file->hh.tbl)
                return -ENOMEM;
            file = NULL;
        }
    }
    return 0;
}

/* Git's lists have entries that end with a tab and a path. */
static struct file *find_listed(const struct comparison *comparison, const char *entry)
{
    const char *tab = strchr(entry, '\t');
    struct file *file = NULL;
    if (tab)
        HASH_FIND_STR(comparison->files, tab + 1, file);
    return file;
}

static struct git_call in_scratch(const struct comparison *comparison, struct buffer *output)
{
    return (struct git_call){
        .scratch = comparison->gitdir->scratch, .output = output, .must_succeed = true};
}

/* Without core.fileMode, git does not see that a file is executable; a chmod still is a change. */
static bool has_mode(const struct comparison *comparison, const struct file *file)
{
    const struct change *change = file->change;
    mode_t mode = side_git_mode(&change->draft);
    return mode == file->mode ||
           (comparison->ignores_modes && S_ISREG(mode) && S_ISREG(file->mode) &&
            S_ISREG(change->base.mode) && mode == side_git_mode(&change->base));
}

static bool has_bytes(const struct comparison *comparison, const struct file *file)
{
    const struct side *draft = &file->change->draft;
    autobuffer struct buffer content = {0};
    struct object_id id;
    /* Only the hash function of the repository matters. */
    struct repository like = {.hash = strlen(comparison->commit) == 64 ? HASH_SHA256 : HASH_SHA1};
    return draft->size <= READ_MAX && side_read(draft, &content) == 0 &&
           repository_blob_id(&like, &content, &id) == 0 && strcmp(id.hex, file->blob.hex) == 0;
}

static int compare_bytes(struct comparison *comparison, struct error *err)
{
    autobuffer struct buffer tree = {0};
    struct git_call call = in_scratch(comparison, &tree);
    int result = GIT(call, err, "ls-tree", "-r", "-z", "--full-tree", comparison->commit);
    if (result < 0)
        return result;
    for (size_t at = 0; at < tree.length; at += strlen(tree.data + at) + 1) {
        /* An entry is "MODE TYPE ID". That of a submodule has the type "commit". */
        struct file *file = find_listed(comparison, tree.data + at);
        const char *rest = tree.data + at;
        uint64_t mode;
        if (file && number_scan(&rest, 8, UINT16_MAX, &mode) == 0 &&
            text_starts_with(rest, " blob ")) {
            file->mode = (mode_t)mode;
            object_id_parse(rest + strlen(" blob "), &file->blob);
        }
    }
    EACH_FILE (file, comparison) {
        const struct side *draft = &file->change->draft;
        /* A commit has no directories, and a removal is in it unless it lists the file. */
        if (!side_is_blob(draft) || !*file->blob.hex || !has_mode(comparison, file))
            decide(comparison, file,
                   comparison->is_checked_out && !side_is_blob(draft) && !*file->blob.hex);
        else if (has_bytes(comparison, file))
            decide(comparison, file, true);
        else
            comparison->open += file->is_open = S_ISREG(draft->mode);
    }
    return 0;
}

/* Without the object, the file in the worktree is the only copy of its content. */
static int compare_pointers(struct comparison *comparison, struct error *err)
{
    autobuffer struct buffer ids = {0}, pointers = {0};
    autofree char *storage = NULL;
    EACH_FILE (file, comparison) {
        if (file->is_open)
            buffer_printf(&ids, "%s\n", file->blob.hex);
    }
    int result = lfs_find_pointers(in_scratch(comparison, NULL), &ids, &pointers, err)
                     ?: lfs_find_storage(comparison->gitdir, &storage, err);
    /* The pointers are in the order of the files. */
    size_t at = 0;
    EACH_FILE (file, comparison) {
        if (result < 0 || at == pointers.length)
            break;
        const struct lfs_pointer *pointer = (const void *)(pointers.data + at);
        if (!file->is_open || strcmp(pointer->blob.hex, file->blob.hex) != 0)
            continue;
        at += sizeof *pointer;
        if (!lfs_is_stored(comparison->gitdir, storage, pointer))
            decide(comparison, file, false);
        else if (lfs_matches(&file->change->draft, pointer))
            decide(comparison, file, true);
    }
    return result;
}

/* `entry` is "MODE ID STAGE". */
static bool has_blob(const struct file *file, const char *entry)
{
    return file && file->is_open && text_starts_with(strchrnul(entry, ' ') + 1, file->blob.hex);
}

/*
 * `status` is what `git ls-files --debug` prints about an entry. A file that is not older than the
 * index may have been written again within one tick of the clock. Most builds of git do not update
 * an entry whose ctime differs by less than a second, as it may after an `apply` has linked the
 * file.
 */
static bool is_as_indexed(const struct side *file, const struct side *index, const char *status)
{
    char ctime[48], mtime[64], size[32];
    snprintf(ctime, sizeof ctime, "  ctime: %" PRIu64 ":", file->ctime_ns / NS_PER_SECOND);
    snprintf(mtime, sizeof mtime, "  mtime: %" PRIu64 ":%" PRIu64 "\n",
             file->mtime_ns / NS_PER_SECOND, file->mtime_ns % NS_PER_SECOND);
    snprintf(size, sizeof size, "  size: %" PRIu32 "\t", (uint32_t)file->size);
    return file->ctime_ns < index->mtime_ns && strstr(status, ctime) && strstr(status, mtime) &&
           strstr(status, size);
}

/* A split index has its other part in a file beside it. */
static int copy_index(const struct comparison *comparison, const struct change *index)
{
    const char *scratch = comparison->gitdir->scratch;
    int result = scratch_put(scratch, "index", &index->draft);
    EACH_CHANGE (change, index->overlay) {
        const char *name = path_name(change->path);
        if (change->parent == index->parent && S_ISREG(change->draft.mode) &&
            text_starts_with(name, "sharedindex."))
            result = result ?: scratch_put(scratch, name, &change->draft);
    }
    return result;
}

/* An index that cannot be read vouches for nothing, and the next check decides. */
static void compare_index(struct comparison *comparison)
{
    const struct gitdir *gitdir = comparison->gitdir;
    autofree char *name = text_format("%sindex", comparison->worktree->prefix);
    const struct change *index =
        name ? gitdir_find_change(gitdir->review, gitdir->path, name) : NULL;
    autobuffer struct buffer list = {0};
    struct git_call call = in_scratch(comparison, &list);
    if (!index || !S_ISREG(index->draft.mode) || copy_index(comparison, index) < 0 ||
        GIT(call, NULL, "ls-files", "--stage", "--debug", "-z") < 0)
        return;
    for (char *entry = list.data; entry && entry + strlen(entry) < list.data + list.length;) {
        char *status = entry + strlen(entry) + 1, *flags = strstr(status, "flags: ");
        char *end = flags ? strchr(flags, '\n') : NULL;
        if (!end)
            return;
        *end = '\0';
        struct file *file = find_listed(comparison, entry);
        if (has_blob(file, entry) && is_as_indexed(&file->change->draft, &index->draft, status))
            decide(comparison, file, true);
        entry = end + 1;
    }
}

static int ask_host(const struct comparison *comparison, const char *type, const char *key,
                    char **value, struct error *err)
{
    struct git_call call = {comparison->gitdir->host};
    return call.repository ? GIT_LINE(call, value, err, "config", type, key) : 0;
}

/* The scratch repository defines no filter, so the commit's attributes can choose none. */
static int compare_converted(struct comparison *comparison, struct error *err)
{
    const char *scratch = comparison->gitdir->scratch;
    autofree char *work = path_join(scratch, SCRATCH_WORKTREE),
                  *index = path_join(scratch, "index");
    autofree char *autocrlf = NULL;
    autobuffer struct buffer paths = {0}, list = {0};
    if (!work || !index)
        return error_system(err, ENOMEM, "cannot write in %s", scratch);
    /* Another worktree's files may be there, and its attributes with them. */
    int result = tree_remove(AT_FDCWD, work) ?: file_make_dirs(work, 0700);
    if (result < 0)
        return error_system(err, result, "cannot write in %s", scratch);
    EACH_FILE (file, comparison) {
        if (file->is_open && scratch_put(work, file->path, &file->change->draft) == 0)
            buffer_append(&paths, file->path, strlen(file->path) + 1);
        else
            decide(comparison, file, false);
    }
    unlink(index);
    struct git_call call = in_scratch(comparison, NULL), listing = in_scratch(comparison, &list);
    call.input = &paths;
    result = ask_host(comparison, "--type=bool-or-str", "core.autocrlf", &autocrlf, err);
    result = result ?: GIT(call, err, "config", "core.autocrlf", autocrlf ?: "false");
    /* It refuses a commit with a path that update-index would pass over, leaving the blob's id. */
    result = result ?: GIT(call, err, "read-tree", comparison->commit);
    result = result ?: GIT(call, err, "update-index", "--info-only", "-z", "--stdin");
    result = result ?: GIT(listing, err, "ls-files", "--stage", "-z");
    for (size_t at = 0; result == 0 && at < list.length; at += strlen(list.data + at) + 1) {
        struct file *file = find_listed(comparison, list.data + at);
        if (has_blob(file, list.data + at))
            decide(comparison, file, true);
    }
    return result;
}

int committed_cross_off(const struct gitdirs *all, const struct worktree *worktree,
                        const struct object_id *commit, bool is_checked_out, struct error *err)
{
    AUTO(comparison_free)
    struct comparison comparison = {worktree, worktree->gitdir, commit->hex, is_checked_out};
    if (collect(&comparison, all) < 0)
        return error_system(err, ENOMEM, "cannot list the changes in %s", worktree->top);
    if (!comparison.files)
        return 0;
    autofree char *modes = NULL;
    int result = scratch_make(worktree->gitdir, err)
                     ?: ask_host(&comparison, "--type=bool", "core.fileMode", &modes, err);
    comparison.ignores_modes = modes && strcmp(modes, "false") == 0;
    result = result ?: compare_bytes(&comparison, err);
    if (result == 0 && comparison.open)
        result = compare_pointers(&comparison, err);
    if (result == 0 && comparison.open)
        compare_index(&comparison);
    return result == 0 && comparison.open ? compare_converted(&comparison, err) : result;
}
