#include "draft/review/commits/pinned.h"

#include <string.h>

#include "base/path.h"
#include "base/text.h"
#include "draft/content.h"
#include "draft/pin/worktree.h"
#include "draft/review/commits/scratch.h"

/* The pinned layer whose source holds the host's `path`, and the rest of that path; or NULL. */
static struct overlay *find_overlay(const struct review *review, const char *path,
                                    const char **rest)
{
    struct overlay *found = NULL;
    EACH_OVERLAY (overlay, review) {
        const char *below = path_below(path, overlay->manifest.host_dir);
        if (below && (!found || below > *rest)) {
            found = overlay;
            *rest = below;
        }
    }
    return found && found->roots.snapshot ? found : NULL;
}

bool pinned_covers(const struct gitdir *gitdir)
{
    const char *rest;
    const struct overlay *overlay = find_overlay(gitdir->review, gitdir->path, &rest);
    const struct change *top = overlay ? overlay_find(overlay, rest) : NULL;
    return top && top->shows_host && side_is_dir(&top->below);
}

void pinned_read_ref(struct refs_reader *reader, const char *prefix, const char *name)
{
    const char *dir;
    struct overlay *overlay = find_overlay(reader->gitdir->review, reader->gitdir->path, &dir);
    autofree char *own_tables = text_format("%s" REFS_TABLES, prefix);
    const char *files[] = {name, *prefix ? own_tables : NULL, REFS_TABLES, "packed-refs"};
    reader->overlay = overlay;
    for (size_t i = 0; overlay && i < ARRAY_SIZE(files); i++) {
        if (!files[i] || gitdir_find_change(reader->gitdir->review, reader->gitdir->path, files[i]))
            continue;
        autofree char *path = content_join(dir, files[i]);
        autofree struct change *file = path ? calloc(1, sizeof *file + strlen(path) + 1) : NULL;
        if (!file) {
            reader->failed = true;
            return;
        }
        file->overlay = overlay;
        stpcpy(file->path, path);
        if (side_below(&file->draft, &overlay->roots, file->path) < 0)
            refs_add_problem(reader, name, "its snapshot cannot be read");
        refs_read_file(reader, file, files[i]);
    }
}

struct object_walk {
    const struct roots *roots;
    const char *scratch;
    size_t top; /* the length of the git directory's path, with its slash */
    const char *dir;
};

static int walk_objects(struct object_walk walk);

static int put_if_lost(void *context, const char *name, unsigned char type, ino_t ino UNUSED)
{
    struct object_walk walk = *(struct object_walk *)context;
    autofree char *path = content_join(walk.dir, name);
    if (!(walk.dir = path))
        return -ENOMEM;
    if (type == DT_DIR)
        return walk_objects(walk);
    struct side side;
    if (type != DT_REG || !scratch_is_object_file(path + walk.top) ||
        (side_of_host(&side, walk.roots, path) == 0 && side_exists(&side)))
        return 0;
    return side_below(&side, walk.roots, path) ?: scratch_put(walk.scratch, path + walk.top, &side);
}

static int walk_objects(struct object_walk walk)
{
    struct source *snapshot = walk.roots->snapshot;
    struct source_dir *dir;
    int result = snapshot->ops->dir_open(snapshot, walk.dir, &dir);
    if (result < 0)
        return content_is_gone(result) ? 0 : result;
    result = dir->ops->dir_list(dir, put_if_lost, &walk);
    dir->ops->dir_close(dir);
    return result;
}

int pinned_put_objects(const struct gitdir *gitdir, const char *scratch)
{
    const char *rest;
    const struct overlay *overlay = find_overlay(gitdir->review, gitdir->path, &rest);
    if (!overlay)
        return 0;
    autofree char *dir = content_join(rest, "objects");
    return dir ? walk_objects((struct object_walk){&overlay->roots, scratch,
                                                   strlen(dir) - strlen("objects"), dir})
               : -ENOMEM;
}

void pinned_head(const struct review *review, const struct repository *repository,
                 struct object_id *id)
{
    const char *rest;
    const struct overlay *overlay = find_overlay(review, repository->top, &rest);
    object_id_parse((overlay ? worktrees_find_head(&overlay->pin.heads, rest) : NULL) ?: "", id);
}

/* `id` is empty if the commit has no such file. */
static int find_blob(const struct gitdir *gitdir, const struct object_id *commit, const char *path,
                     struct object_id *id, struct error *err)
{
    autofree char *name = text_format("%s:%s", commit->hex, path), *line = NULL;
    int result = name ? GIT_LINE((struct git_call){.scratch = gitdir->scratch}, &line, err,
                                 "rev-parse", "--quiet", "--verify", name)
                      : error_system(err, ENOMEM, "cannot look for %s", path);
    object_id_parse(line ?: "", id);
    return result;
}

/* 1 if the snapshot has neither what the session started from nor what it has now. */
static int is_stale(const struct change *change)
{
    if (change->fate == FATE_GIT || !change->covered || !change_is_candidate(change) ||
        (!side_is_blob(&change->base) && !side_is_blob(&change->below)))
        return 0;
    int same = side_same_content(&change->base, &change->below)
                   ?: side_same_content(&change->draft, &change->below);
    return same < 0 ? same : !same;
}

static int check_file(const struct gitdir *gitdir, const struct change *change, const char *path,
                      const struct object_id *head, const struct object_id *tip, struct error *err)
{
    struct object_id pinned, now, base = {0};
    int result =
        find_blob(gitdir, head, path, &pinned, err) ?: find_blob(gitdir, tip, path, &now, err);
    autobuffer struct buffer content = {0};
    if (side_is_blob(&change->base) &&
        (side_read(&change->base, &content)
             ?: repository_blob_id(change->repository, &content, &base)) < 0)
        strcpy(base.hex, "unknown");
    if (result < 0 || strcmp(pinned.hex, now.hex) == 0 || strcmp(pinned.hex, base.hex) == 0)
        return result;
    const char *session = gitdir->review->session;
    return error_set(
        err, ECANCELED,
        "the host committed a change to %s after the session had copied that file, and "
        "the draft's commits would take it back; make the two versions agree and run "
        "sbxfs update %s, or take the files with: sbxfs apply --markers %s",
        path, session, session);
}

int pinned_check_stale(struct gitdir *gitdir, struct repository *repository,
                       const struct object_id *tip, struct error *err)
{
    struct object_id head;
    pinned_head(gitdir->review, repository, &head);
    autobuffer struct buffer storage = {0};
    EACH_OVERLAY (overlay, gitdir->review) {
        EACH_CHANGE (change, overlay) {
            int result = *head.hex && overlay->roots.snapshot && change->repository == repository
                             ? is_stale(change)
                             : 0;
            if (result < 0)
                return change_fail(change, result, "compare", err);
            const char *path = result ? gitdir_relative(change, repository->top, &storage) : NULL;
            if (path && (result = check_file(gitdir, change, path, &head, tip, err)) < 0)
                return result;
        }
    }
    return 0;
}
