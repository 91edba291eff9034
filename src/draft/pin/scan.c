/*
 * The scan goes down level by level. Threads list the directories of a level, git is asked about
 * the worktrees among them, and threads then decide about each name.
 */
#include "draft/pin/scan.h"

#include <fcntl.h>
#include <string.h>
#include <sys/fsuid.h>

#include "base/parallel.h"
#include "base/path.h"
#include "base/traits.h"
#include "draft/content.h"
#include "draft/snapshot/snapshot.h"

enum {
    DIRS_PER_THREAD = 4,
};

struct level {
    struct scan *scan;
    struct scanned_dir **dirs;
    struct traits traits;
    const struct scanned_dir *_Atomic failed;
};

struct listing {
    const struct scan *scan;
    struct source_dir *open;
    struct new_dir *dir;
};

static int add_name(void *context, const char *name, unsigned char type UNUSED, ino_t ino UNUSED)
{
    const struct listing *listing = context;
    struct source_file found;
    int result = listing->open->ops->dir_stat(listing->open, name, &found);
    if (result == -ENOENT)
        return 0;
    /* A mount in the source may answer nobody else. */
    struct new_file *file = new_dir_add(listing->dir, name, NULL);
    if (file && result == 0)
        stored_set_stat(&file->stored, &found.st, listing->scan->root_dev);
    return file ? 0 : -ENOMEM;
}

static int by_name(const void *a, const void *b, void *dir)
{
    return strcmp(new_dir_name(dir, a), new_dir_name(dir, b));
}

static int list_names(const struct level *level, struct scanned_dir *dir)
{
    const struct scan *scan = level->scan;
    autoclose int fd = scan->host->ops->open_host_dir(scan->host, dir->path);
    if (fd < 0 || faccessat(fd, ".", X_OK, AT_EACCESS) < 0)
        return fd < 0 ? fd : -errno;
    const struct traits traits = dir->file->stored.dev ? traits_of(fd) : level->traits;
    dir->fold = traits.folds || (traits.may_fold && traits_dir_folds(fd)) ? JUDGE_FOLD : 0;
    struct listing listing = {scan, .dir = dir->file->dir};
    int result = scan->host->ops->dir_open(scan->host, dir->path, &listing.open);
    if (result < 0)
        return result;
    result = scan->leaf ? add_name(&listing, scan->leaf, 0, 0)
                        : listing.open->ops->dir_list(listing.open, add_name, &listing);
    listing.open->ops->dir_close(listing.open);
    if (new_dir_count(listing.dir))
        qsort_r(listing.dir->files.data, new_dir_count(listing.dir), sizeof(struct new_file),
                by_name, listing.dir);
    return result;
}

static int list_dir(void *context, size_t index)
{
    struct level *level = context;
    struct scanned_dir *dir = level->dirs[index];
    int result = list_names(level, dir);
    if (*dir->path && (result == -EACCES || content_is_gone(result))) {
        dir->file->is_dropped = result != -EACCES;
        new_file_make_live(dir->file);
        return 0;
    }
    if (result < 0)
        level->failed = dir;
    return result;
}

static int find_git(struct scan *scan, struct scanned_dir *dir)
{
    const struct new_dir *names = dir->file->dir;
    size_t count = names && !scan->leaf ? new_dir_count(names) : 0;
    if (new_dir_has(names, count, "HEAD") && new_dir_has(names, count, "objects") &&
        new_dir_has(names, count, "refs") && dir->area != AREA_OBJECTS)
        dir->area = AREA_GIT_TOP;
    else if (new_dir_has(names, count, ".git") || (!*dir->path && !scan->leaf))
        dir->area = AREA_FILES;
    else
        return 0;
    return dir->area == AREA_FILES
               ? worktrees_add(&scan->worktrees, scan->capture->manifest->host_dir, dir->path)
               : 0;
}

static int decide_dir(void *context, size_t index)
{
    struct level *level = context;
    int result = decide_names(level->scan, level->dirs[index]);
    if (result < 0)
        level->failed = level->dirs[index];
    return result;
}

/* The host's permissions apply as they do to the session. */
static int each_as_user(struct level *level, size_t count, parallel_fn *each)
{
    const struct policy_profile *profile = level->scan->pinner->profile;
    if (scan_has_other_user(level->scan)) {
        setfsgid(profile->gid);
        setfsuid(profile->uid);
    }
    int result = parallel_for(count, DIRS_PER_THREAD, each, level);
    setfsuid(geteuid());
    setfsgid(getegid());
    return result;
}

static int scan_level(struct level *level, size_t count)
{
    int result = each_as_user(level, count, list_dir);
    for (size_t i = 0; result == 0 && i < count; i++)
        result = find_git(level->scan, level->dirs[i]);
    return result ?: each_as_user(level, count, decide_dir);
}

static int find_state(struct judge *judge, const char *path, const struct judge_state **state)
{
    autofree char *names = strdup(path);
    int result = names ? 0 : -ENOMEM;
    struct verdict verdict;
    *state = judge_root(judge);
    for (char *rest = names, *name; result == 0 && (name = strsep(&rest, "/"));)
        result = *name ? judge_step(judge, *state, name, JUDGE_DIR, &verdict, state) : 0;
    return result;
}

/* What another mount covers is not the session's to read. */
static int note_mounts(struct scan *scan)
{
    const struct policy *policy = scan->pinner->policy;
    int result = 0;
    for (size_t i = 0; result == 0 && i < policy->mount_count; i++) {
        const struct policy_mount *mount = &policy->mounts[i];
        const char *rest = path_below(mount->path, scan->capture->manifest->mount_path);
        if (rest && *rest)
            result = worktrees_add_live(&scan->worktrees, rest);
        else if (rest && mount->source_is_file)
            scan->leaf = path_name(mount->source);
    }
    return result;
}

static int add_root(struct scan *scan, struct traits *traits)
{
    const struct capture *capture = scan->capture;
    const char *host_dir = capture->manifest->host_dir;
    if (!(scan->host = source_open_directory(host_dir)) ||
        (capture->keep == KEEP_GIT &&
         !(scan->old = snapshot_open(scan->pinner->workspace, capture->old,
                                     source_open_directory(host_dir)))))
        return -errno;
    struct stat st;
    autoclose int fd = source_open(scan->host, "", O_PATH, &st);
    if (fd < 0)
        return fd;
    *traits = traits_of(fd);
    stored_set_stat(&scan->root.stored, &st, scan->root_dev = st.st_dev);
    const struct stored_file *models[BUILDER_MODELS] = {0};
    for (size_t i = 0; i < BUILDER_MODELS; i++) {
        int result = scan->models[i].batch
                         ? batches_root(&scan->pinner->batches, scan->models[i], &models[i])
                         : 0;
        if (result < 0 && i == 0 && capture->old)
            return result;
    }
    struct scanned_dir *dir = NULL;
    int result =
        note_mounts(scan) ?: decide_add_dir(scan, &scan->dirs, &scan->root, "", models, &dir);
    if (!dir)
        return error_value(result);
    const struct pending_copy copy = {dir};
    if (!decide_to_share(&scan->root, models, false))
        buffer_append(&dir->copies, &copy, sizeof copy);
    return find_state(scan->pinner->judge, capture->manifest->mount_path, &dir->state);
}

int scan_source(struct scan *scan, struct error *err)
{
    struct level level = {scan};
    int result = add_root(scan, &level.traits);
    for (size_t first = 0, end; result == 0 && first < scan->dirs.length; first = end) {
        end = scan->dirs.length;
        level.dirs = (struct scanned_dir **)(scan->dirs.data + first);
        result = scan_level(&level, (end - first) / sizeof(struct scanned_dir *));
        for (size_t at = first; at < end; at += sizeof(struct scanned_dir *)) {
            struct buffer *below = &(*(struct scanned_dir **)(scan->dirs.data + at))->below;
            if (below->length)
                buffer_append(&scan->dirs, below->data, below->length);
            buffer_free(below);
        }
        result = result ?: scan->dirs.failed ? -ENOMEM : 0;
    }
    const struct scanned_dir *failed = level.failed;
    if (result == -ETIMEDOUT && !failed)
        return error_set(err, result,
                         "cannot take a snapshot of %s: git takes more than a minute to list the "
                         "ignored files; look for a .gitignore that is a FIFO",
                         scan->capture->manifest->host_dir);
    return result < 0 ? error_system(err, result, "cannot take a snapshot of %s/%s",
                                     scan->capture->manifest->host_dir, failed ? failed->path : "")
                      : 0;
}

void scan_free(struct scan *scan)
{
    EACH_SCANNED_DIR (dir, scan) {
        buffer_free(&dir->copies);
        buffer_free(&dir->stamps);
        buffer_free(&dir->replaced);
        free(dir);
    }
    buffer_free(&scan->dirs);
    new_file_free(&scan->root);
    worktrees_free(&scan->worktrees);
    source_free(scan->host);
    source_free(scan->old);
}
