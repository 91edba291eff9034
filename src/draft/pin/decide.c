/* What a snapshot does with each name of a directory: share, copy, keep, leave live, or drop it. */
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <string.h>

#include "base/path.h"
#include "base/text.h"
#include "draft/content.h"
#include "draft/pin/scan.h"
#include "draft/snapshot/snapshot.h"
#include "policy/match/need.h"

static const struct stored_file *find_model(const struct scanned_dir *dir, size_t nth,
                                            const char *name)
{
    const struct stored_file *model = stored_find(dir->models[nth], name, strlen(name));
    return model && !(model->flags & STORED_LIVE) ? model : NULL;
}

static void take_over(struct new_file *file, const struct stored_file *model)
{
    uint32_t name = file->stored.name;
    file->stored = *model;
    file->stored.name = name;
}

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
        if (new_dir_has(dir->file->dir, count, name))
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

int decide_add_dir(struct scan *scan, struct buffer *list, struct new_file *file, const char *path,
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
    /* Every git that reads a split index touches its shared part, also the one that a scan runs. */
    if (stored->mode && !is_object(dir, name) && !text_starts_with(name, "sharedindex."))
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
    if (!S_ISREG(mode) || !scan_has_other_user(scan))
        return 1;
    autoclose int fd = source_open(scan->host, path, O_RDONLY | O_NONBLOCK | O_NOCTTY, NULL);
    return fd != -EACCES;
}

bool decide_to_share(struct new_file *file, const struct stored_file *const models[BUILDER_MODELS],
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
        new_file_make_live(file);
        return result;
    }
    const struct pending_copy copy = {dir, file, is_object(dir, name)};
    if (!decide_to_share(file, models, copy.is_object))
        buffer_append(&dir->copies, &copy, sizeof copy);
    if (scan->capture->old && models[0] && dir->area == AREA_FILES && S_ISREG(file->stored.mode) &&
        ((models[0]->flags & STORED_TOUCHED) || !is_same(models[0], &file->stored, false)))
        buffer_append(&dir->replaced, &(struct replaced_file){file, models[0]},
                      sizeof(struct replaced_file));
    if (scan->old)
        renumber(scan, &file->stored, models[0]);
    struct scanned_dir *below = NULL;
    result = S_ISDIR(file->stored.mode)
                 ? decide_add_dir(scan, &dir->below, file, path, models, &below)
                 : 0;
    if (below) {
        below->area = area_below(dir, name);
        below->state = state;
    }
    return result;
}

int decide_names(struct scan *scan, struct scanned_dir *dir)
{
    const struct new_dir *names = dir->file->dir;
    if (!names)
        return 0;
    size_t count = new_dir_count(names);
    int result = add_kept(scan, dir);
    autobuffer struct buffer path = {0};
    buffer_printf(&path, "%s%s", dir->path, *dir->path ? "/" : "");
    for (size_t i = 0, prefix = path.length; result == 0 && i < count; i++) {
        buffer_truncate(&path, prefix);
        buffer_puts(&path, new_dir_name(names, new_dir_file(names, i)));
        result = path.failed ? -ENOMEM : decide(scan, dir, new_dir_file(names, i), path.data);
    }
    bool lacks_memory = dir->copies.failed || dir->stamps.failed || dir->replaced.failed;
    return result ?: lacks_memory ? -ENOMEM : 0;
}
