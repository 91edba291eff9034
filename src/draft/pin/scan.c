/*
 * The scan goes down level by level. Threads list the directories of a level, git is asked about
 * the worktrees among them, and threads then decide about each name.
 */
#include "draft/pin/scan.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>
#include <sys/fsuid.h>

#include "base/clock.h"
#include "base/parallel.h"
#include "base/path.h"
#include "base/text.h"
#include "base/traits.h"
#include "draft/content.h"
#include "draft/snapshot/snapshot.h"
#include "policy/match/need.h"
#include <limits.h>

enum {
    DIRS_PER_THREAD = 4,
    LOCK_SECONDS_MAX = 60, /* an older lock was left behind, or its git waits for an editor */
};

struct level {
    struct scan *scan;
    struct scanned_dir **dirs;
    struct traits traits;
    const struct scanned_dir *_Atomic failed;
};

static bool has_other_user(const struct scan *scan)
{
    return scan->pinner->profile->user && scan->pinner->profile->uid != geteuid();
}

static const struct stored_file *find_model(const struct scanned_dir *dir, size_t nth,
                                            const char *name)
{
    const struct stored_file *model = stored_find(dir->models[nth], name, strlen(name));
    return model && !(model->flags & STORED_LIVE) ? model : NULL;
}

static void make_live(struct new_file *file)
{
    new_file_free(file);
    file->stored = (struct stored_file){.name = file->stored.name, .flags = STORED_LIVE};
}

static void take_over(struct new_file *file, const struct stored_file *model)
{
    uint32_t name = file->stored.name;
    file->stored = *model;
    file->stored.name = name;
}

/* The listing step. */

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
        make_live(dir->file);
        return 0;
    }
    if (result < 0)
        level->failed = dir;
    return result;
}

/* Among the first `count` names, which are sorted. */
static bool has_name(const struct new_dir *dir, size_t count, const char *name)
{
    for (size_t low = 0, high = count; low < high;) {
        size_t middle = low + (high - low) / 2;
        int order = strcmp(name, new_dir_name(dir, new_dir_file(dir, middle)));
        if (order == 0)
            return true;
        if (order < 0)
            high = middle;
        else
            low = middle + 1;
    }
    return false;
}

static int find_git(struct scan *scan, struct scanned_dir *dir)
{
    const struct new_dir *names = dir->file->dir;
    size_t count = names && !scan->leaf ? new_dir_count(names) : 0;
    if (has_name(names, count, "HEAD") && has_name(names, count, "objects") &&
        has_name(names, count, "refs") && dir->area != AREA_OBJECTS)
        dir->area = AREA_GIT_TOP;
    else if (has_name(names, count, ".git") || (!*dir->path && !scan->leaf))
        dir->area = AREA_FILES;
    else
        return 0;
    return dir->area == AREA_FILES
               ? worktrees_add(&scan->worktrees, scan->capture->manifest->host_dir, dir->path)
               : 0;
}

/* The deciding step. */

static bool is_object(const struct scanned_dir *dir, const char *name)
{
    return dir->area == AREA_OBJECTS && strlen(name) >= 38 &&
           (!name[strspn(name, "0123456789abcdef")] ||
            fnmatch("pack-*.@(pack|idx)", name, FNM_EXTMATCH) == 0);
}

static bool is_same(const struct stored_file *model, const struct stored_file *now, bool is_object)
{
    if (!model || model->ino != now->ino || model->dev != now->dev || model->size != now->size ||
        model->mode != now->mode || model->uid != now->uid || model->gid != now->gid)
        return false;
    /* Git touches an object in place of writing it again, and a link changes its ctime. */
    return is_object || (!(model->flags & STORED_RACY) && stored_same_ctime(model, now) &&
                         ((model->flags & STORED_TOUCHED) || stored_same_mtime(model, now)));
}

/* `old` is what the old snapshot has at `path`, or NULL. */
static bool keeps_old(const struct scan *scan, const struct scanned_dir *dir, const char *name,
                      const char *path, const struct stored_file *old)
{
    if (scan->capture->keep != KEEP_GIT || !dir->models[0])
        return false;
    if (dir->area == AREA_GIT_TOP)
        return fnmatch("@(config|config.worktree|hooks|info)", name, FNM_EXTMATCH) != 0;
    return old && !S_ISDIR(old->mode) &&
           faccessat(scan->capture->base, origin_name(origin_key(path)).text, F_OK, 0) == 0;
}

/* Adds what the old snapshot keeps and the host has removed. */
static int add_kept(const struct scan *scan, struct scanned_dir *dir)
{
    bool keeps_objects = scan->capture->keep == KEEP_OBJECTS && dir->area == AREA_OBJECTS;
    const struct stored_listing *old = dir->models[0];
    if (!old || !(keeps_objects || scan->capture->keep == KEEP_GIT))
        return 0;
    size_t count = new_dir_count(dir->file->dir);
    for (const struct stored_file *file = old->files; file < old->files + old->count; file++) {
        const char *name = stored_name(old, file);
        if (has_name(dir->file->dir, count, name))
            continue;
        autofree char *path = content_join(dir->path, name);
        if (path && (keeps_objects ? text_starts_with(name, "multi-pack-index")
                                   : !keeps_old(scan, dir, name, path, file)))
            continue;
        struct new_file *kept = path ? new_dir_add(dir->file->dir, name, file) : NULL;
        if (!kept)
            return -ENOMEM;
        kept->stored.flags |= keeps_objects ? STORED_RENUMBERED : 0;
    }
    return 0;
}

static int add_dir(struct scan *scan, struct buffer *list, struct new_file *file, const char *path,
                   const struct stored_file *const models[BUILDER_MODELS], struct scanned_dir **out)
{
    autofree struct scanned_dir *dir = calloc(1, sizeof *dir + strlen(path) + 1);
    if (!dir || !(file->dir = calloc(1, sizeof *file->dir)) ||
        !buffer_reserve(list, sizeof(struct scanned_dir *)))
        return -ENOMEM;
    dir->file = file;
    dir->names = file->dir;
    stpcpy(dir->path, path);
    for (size_t i = 0; i < BUILDER_MODELS; i++) {
        if (!stored_is_dir(models[i]))
            continue;
        file->dir->models[i] = models[i]->listing;
        int result = batches_listing(&scan->pinner->batches, models[i]->listing, &dir->models[i]);
        if (result < 0 && i == 0 && scan->capture->old)
            return result;
    }
    *out = steal_pointer(&dir);
    buffer_append(list, out, sizeof(struct scanned_dir *));
    return 0;
}

static enum area area_below(const struct scanned_dir *dir, const char *name)
{
    if (dir->area == AREA_FILES)
        return AREA_FILES;
    if (dir->area == AREA_OBJECTS)
        return strcmp(name, "info") == 0 ? AREA_GIT : AREA_OBJECTS;
    bool holds_objects = dir->area == AREA_GIT_TOP || strcmp(path_name(dir->path), "lfs") == 0;
    return holds_objects && strcmp(name, "objects") == 0 ? AREA_OBJECTS : AREA_GIT;
}

/* True for a file that belongs to a command of git that is under way. */
static bool note_git_file(struct scanned_dir *dir, const struct new_file *file, const char *name)
{
    const struct stored_file *stored = &file->stored;
    if (text_ends_with(name, ".lock")) {
        dir->is_locked |=
            dir->area != AREA_OBJECTS && stored->ctime > time(NULL) - LOCK_SECONDS_MAX;
        return true;
    }
    if ((dir->area == AREA_OBJECTS && fnmatch("@(tmp_|.tmp-)*", name, FNM_EXTMATCH) == 0) ||
        (dir->area == AREA_GIT_TOP && strcmp(name, "gc.pid") == 0))
        return true;
    const struct git_stamp stamp = {stored->ino, stored->ctime * 1000000000 + stored->ctime_ns,
                                    stored->name};
    if (stored->mode && !is_object(dir, name))
        buffer_append(&dir->stamps, &stamp, sizeof stamp);
    return false;
}

/* 1 if the session may read the file and a snapshot can hold it, else 0. */
static int may_store(const struct scan *scan, const struct scanned_dir *dir, mode_t mode,
                     const char *path, const struct judge_state **state)
{
    if (!(S_ISREG(mode) || S_ISDIR(mode) || S_ISLNK(mode)) || strlen(path) >= PATH_MAX ||
        worktrees_is_live(&scan->worktrees, path))
        return 0;
    struct verdict verdict;
    int result = 0;
    if (scan->leaf)
        verdict = judge_path(scan->pinner->judge, scan->capture->manifest->mount_path, 0);
    else
        result = judge_step(scan->pinner->judge, dir->state, path_name(path),
                            dir->fold | (S_ISDIR(mode) ? JUDGE_DIR : 0), &verdict, state);
    if (result < 0 || !verdict_allows(verdict.level, S_ISDIR(mode) ? NEED_READ : NEED_CONTENT))
        return result;
    if (!S_ISREG(mode) || !has_other_user(scan))
        return 1;
    autoclose int fd = source_open(scan->host, path, O_RDONLY | O_NONBLOCK | O_NOCTTY, NULL);
    return fd != -EACCES;
}

/* False if no earlier snapshot has the file as it is now. */
static bool share(struct new_file *file, const struct stored_file *const models[BUILDER_MODELS],
                  bool is_object)
{
    for (size_t i = 0; i < BUILDER_MODELS; i++) {
        if (!models[i] || !is_same(models[i], &file->stored, is_object))
            continue;
        const struct stored_file now = file->stored;
        take_over(file, models[i]);
        if (file->stored.flags & STORED_TOUCHED) {
            file->stored.mtime = now.mtime;
            file->stored.mtime_ns = now.mtime_ns;
        }
        file->stored.flags = 0;
        return true;
    }
    return false;
}

/* The host may have given a new file the inode number of one that the old snapshot keeps. */
static void renumber(const struct scan *scan, struct stored_file *file,
                     const struct stored_file *old)
{
    const struct stat st = {.st_dev = file->dev ?: scan->root_dev, .st_ino = file->ino};
    if (old && old->ino == file->ino ? old->flags & STORED_RENUMBERED
                                     : snapshot_has_inode(scan->old, &st))
        file->flags |= STORED_RENUMBERED;
}

static int decide(struct scan *scan, struct scanned_dir *dir, struct new_file *file,
                  const char *path)
{
    const char *name = path_name(path);
    if ((file->is_dropped = dir->area != AREA_FILES && note_git_file(dir, file, name)))
        return 0;
    const struct stored_file *const models[] = {find_model(dir, 0, name), find_model(dir, 1, name)};
    if ((dir->area == AREA_GIT_TOP || !is_same(models[0], &file->stored, false)) &&
        keeps_old(scan, dir, name, path, models[0])) {
        const struct stored_file *old = stored_find(dir->models[0], name, strlen(name));
        if (!(file->is_dropped = !old))
            take_over(file, old);
        return 0;
    }
    const struct judge_state *state = NULL;
    int result = may_store(scan, dir, file->stored.mode, path, &state);
    if (result <= 0) {
        make_live(file);
        return result;
    }
    const struct pending_copy copy = {dir, file, is_object(dir, name)};
    if (!share(file, models, copy.is_object))
        buffer_append(&dir->copies, &copy, sizeof copy);
    if (scan->capture->old && models[0] && dir->area == AREA_FILES && S_ISREG(file->stored.mode) &&
        ((models[0]->flags & STORED_TOUCHED) || !is_same(models[0], &file->stored, false)))
        buffer_append(&dir->replaced, &(struct replaced_file){file, models[0]},
                      sizeof(struct replaced_file));
    if (scan->old)
        renumber(scan, &file->stored, models[0]);
    struct scanned_dir *below = NULL;
    result =
        S_ISDIR(file->stored.mode) ? add_dir(scan, &dir->below, file, path, models, &below) : 0;
    if (below) {
        below->area = area_below(dir, name);
        below->state = state;
    }
    return result;
}

static int decide_dir(void *context, size_t index)
{
    struct level *level = context;
    struct scanned_dir *dir = level->dirs[index];
    const struct new_dir *names = dir->file->dir;
    if (!names)
        return 0;
    size_t count = new_dir_count(names);
    int result = add_kept(level->scan, dir);
    autobuffer struct buffer path = {0};
    buffer_printf(&path, "%s%s", dir->path, *dir->path ? "/" : "");
    for (size_t i = 0, prefix = path.length; result == 0 && i < count; i++) {
        buffer_truncate(&path, prefix);
        buffer_puts(&path, new_dir_name(names, new_dir_file(names, i)));
        result =
            path.failed ? -ENOMEM : decide(level->scan, dir, new_dir_file(names, i), path.data);
    }
    result = result
                 ?: dir->copies.failed || dir->stamps.failed || dir->replaced.failed ? -ENOMEM
                                                                                     : 0;
    if (result < 0)
        level->failed = dir;
    return result;
}

/* The host's permissions apply as they do to the session. */
static int each_as_user(struct level *level, size_t count, parallel_fn *each)
{
    const struct policy_profile *profile = level->scan->pinner->profile;
    if (has_other_user(level->scan)) {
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
    int result = note_mounts(scan) ?: add_dir(scan, &scan->dirs, &scan->root, "", models, &dir);
    if (!dir)
        return error_value(result);
    const struct pending_copy copy = {dir};
    if (!share(&scan->root, models, false))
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
