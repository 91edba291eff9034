#include "draft/checkpoint/copy.h"

#include <fcntl.h>
#include <sys/file.h>

#include "base/dir.h"
#include "base/file.h"
#include "base/path.h"
#include "base/tree.h"
#include "draft/checkpoint/needed.h"
#include "draft/content.h"
#include "draft/layer/change_log.h"

#define VIEWS "views"
#define SHARED "shared"

enum {
    DEFER_FROM = 32 /* files; fewer are made as fast as a deferred directory */
};

struct copy {
    struct restore restore;
    const struct needed *needed;
    int drafts;
    int store;             /* a fork's folder of packs, or -1 */
    struct buffer cursors; /* of its layers' logs */
};

static int copy_layer(void *context, const struct saved *old UNUSED, const struct saved *layer)
{
    struct copy *copy = context;
    struct packs *packs = copy->restore.packs;
    copy->restore.deferred = 0;
    int result = restore_layer(&copy->restore, copy->drafts, layer->name, layer);
    autoclose int top = result ?: file_open_beneath(copy->drafts, layer->name, O_PATH, 0, 0);
    if (top < 0)
        return top;
    if (copy->restore.deferred) {
        autoclose int own = content_make_dir(top, FORMAT_PACKS);
        result = own < 0 ? own : needed_link(copy->needed, packs, own);
    }
    return result < 0 || copy->store < 0 ? result
                                         : change_log_restart(top, layer->name, &copy->cursors);
}

static int copy_layers(struct history *history, const struct copying *copying, const char *dir,
                       struct copy *copy)
{
    struct saved root = history_root(copying->item);
    autoclose int parent = open(dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
    autoclose int drafts = parent < 0 ? -errno : content_make_dir(parent, "draft");
    autoclose int shared = drafts < 0 ? drafts : content_make_dir(parent, SHARED);
    if (shared < 0)
        return shared;
    copy->drafts = drafts;
    copy->restore = (struct restore){&history->packs, -1,
                                     shared,          copying->defers ? DEFER_FROM : 0,
                                     copy->store < 0, copying->progress};
    NEEDED(needed);
    copy->needed = &needed;
    int result = needed_add(&needed, &history->packs, history_uses(copying->item));
    if (result == 0 && copy->store >= 0)
        result = needed_link(&needed, &history->packs, copy->store);
    result = result ?: saved_each_pair(&history->packs, NULL, &root, copy_layer, copy);
    copy->needed = NULL;
    return restore_finish(&copy->restore, result) ?: tree_remove(parent, SHARED);
}

int checkpoint_fork(struct history *history, const struct copying *copying, json_t *command,
                    const char *dir, struct error *err)
{
    HISTORY(own);
    int result = history_open_new(&own, dir, err);
    if (result < 0)
        return result;
    struct copy copy = {.store = own.packs.dir};
    struct saved root = history_root(copying->item);
    result = copy_layers(history, copying, dir, &copy);
    autobuffer struct buffer cursors = copy.cursors;
    if (result < 0)
        return error_system(err, result, "cannot copy the checkpoint");
    autojson json_t *state = history_make_state(&own, copying->item, &root, err);
    if (!state)
        return error_value(err->number);
    json_t *item =
        json_pack("{sn ss sO si}", "name", "when", WHEN_AFTER, "command", command, "files", 0);
    if (json_object_update(item, state) < 0)
        json_decref(steal_pointer(&item));
    if (!history_add(&own, item) || history_set_head(&own, state, &cursors) < 0)
        return error_set(err, ENOMEM, "out of memory");
    return history_save(&own, err);
}

/* A view that nobody has locked was left by a command that was killed. */
static void sweep_views(const char *views)
{
    autodir struct dir list = dir_open(AT_FDCWD, views);
    EACH_DIR_ENTRY (entry, &list) {
        autoclose int fd = openat(list.fd, entry->d_name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0)
            tree_remove(list.fd, entry->d_name);
    }
}

int checkpoint_view_open(struct history *history, const struct copying *copying,
                         struct checkpoint_view *view, struct error *err)
{
    autofree char *views = path_join(history->path, VIEWS);
    autofree char *dir = views ? path_join(views, "XXXXXX") : NULL;
    sweep_views(views);
    int result = dir ? file_make_dirs(views, 0700) : -ENOMEM;
    if (result < 0 || !mkdtemp(dir))
        return error_system(err, result ?: errno, "cannot write in %s", history->path);
    *view = (struct checkpoint_view){path_join(dir, "draft"),
                                     open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
    result = !view->dir || view->lock < 0 || flock(view->lock, LOCK_EX) < 0
                 ? -errno
                 : copy_layers(history, copying, dir, &(struct copy){.store = -1});
    return result < 0 ? error_system(err, result, "cannot read the checkpoint") : 0;
}

void checkpoint_view_close(struct checkpoint_view *view)
{
    if (!view->dir)
        return;
    autofree char *dir = path_parent(view->dir);
    if (dir)
        tree_remove(AT_FDCWD, dir);
    close_fd(&view->lock);
    free(steal_pointer(&view->dir));
}
