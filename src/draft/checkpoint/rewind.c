/*
 * The plan is just the two states. Preparing and finishing both walk through their differences, and
 * give each new file the same number.
 */
#include "draft/checkpoint/rewind.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/file.h"
#include "base/path.h"
#include "base/table.h"
#include "base/tree.h"
#include "draft/content.h"
#include "draft/layer/change_log.h"
#include "draft/review/apply/journal.h"
#include "ipc/layout.h"

#define STAGED ".rewind"
#define PLAN "plan"
#define SHARED "shared"

enum {
    CHANGED_MAX = 4 << 20 /* past this, a sweep of all the daemon's caches is cheaper */
};

struct linked_inode {
    UT_hash_handle hh;
    uint64_t ino;
};

struct rewind {
    struct packs *packs;
    int staged;
    struct restore *restore; /* NULL once the files are made */
    uint64_t count;
    /* If one name of a file is made anew, all its names are. */
    struct linked_inode *relinked;
};

static void rewind_free(struct rewind *rewind)
{
    HASH_DRAIN (each, rewind->relinked)
        free(each);
    close_fd(&rewind->staged);
}

static bool is_relinked(const struct rewind *rewind, const struct saved *saved)
{
    struct linked_inode *found = NULL;
    if (saved && (saved->flags & SAVED_LINKED) && !saved_is_dir(saved))
        HASH_FIND(hh, rewind->relinked, &saved->ino, sizeof saved->ino, found);
    return found;
}

static int relink(struct rewind *rewind, const struct saved *saved)
{
    if (!saved || !(saved->flags & SAVED_LINKED) || saved_is_dir(saved) ||
        is_relinked(rewind, saved))
        return 0;
    struct linked_inode *added = calloc(1, sizeof *added);
    if (!added)
        return -ENOMEM;
    added->ino = saved->ino;
    HASH_ADD(hh, rewind->relinked, ino, sizeof added->ino, added);
    if (added->hh.tbl)
        return 0;
    free(added);
    return -ENOMEM;
}

static int find_relinked(void *context, const struct saved *old, const struct saved *new)
{
    struct rewind *rewind = context;
    if (!(((old ? old->flags : 0) | (new ? new->flags : 0)) & SAVED_LINKED) ||
        (old && new &&saved_same(old, new) && old->ino == new->ino))
        return 0;
    return relink(rewind, old) ?: relink(rewind, new)
               ?: saved_each_pair(rewind->packs, old, new, find_relinked, rewind);
}

static bool stays(const struct rewind *rewind, const struct saved *old, const struct saved *new)
{
    if (!old || !new || !saved_same(old, new))
        return false;
    return !rewind->relinked || !(new->flags &SAVED_LINKED) ||
           (!saved_is_dir(new) && !is_relinked(rewind, new));
}

/* A directory of the live draft. */
struct level {
    struct rewind *rewind;
    int fd;
    int top; /* of its layer; -1 for the folder of the layers */
};

static int replace(const struct level *level, const struct saved *new)
{
    struct rewind *rewind = level->rewind;
    struct pack_name name = pack_name(++rewind->count);
    if (rewind->restore)
        return (level->top < 0 && saved_is_dir(new) ? restore_layer : restore_make)(
            rewind->restore, rewind->staged, name.text, new);
    struct stat st;
    if (fstatat(rewind->staged, name.text, &st, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT ? 0 : -errno;
    if (renameat(rewind->staged, name.text, level->fd, new->name) == 0)
        return 0;
    if (errno != EISDIR && errno != ENOTDIR && errno != ENOTEMPTY && errno != EEXIST)
        return -errno;
    int result = tree_remove(level->fd, new->name);
    return result ?: renameat(rewind->staged, name.text, level->fd, new->name) < 0 ? -errno : 0;
}

/* A layer that the daemon has not made yet lacks its folders, and is replaced as a whole. */
static int has_folders(struct packs *packs, const struct saved *layer)
{
    SAVED_DIR(top);
    return saved_dir_read(packs, layer, &top) ?: saved_dir_find(&top, FORMAT_MANIFEST) != NULL;
}

static int visit(void *context, const struct saved *old, const struct saved *new);

static int enter(const struct level *level, const struct saved *old, const struct saved *new)
{
    struct rewind *rewind = level->rewind;
    autoclose int fd = file_open_beneath(level->fd, new->name, O_PATH | O_DIRECTORY, 0, 0);
    if (fd < 0)
        return fd;
    struct level inner = {rewind, fd, level->top < 0 ? fd : level->top};
    autoclose int links =
        level->top < 0 && rewind->restore ? file_open_beneath(fd, FORMAT_LINKS, O_PATH, 0, 0) : -1;
    if (level->top < 0 && rewind->restore)
        rewind->restore->links = links;
    int result = rewind->restore ? deferred_fill(inner.top, fd) : 0;
    result = result ?: saved_each_pair(rewind->packs, old, new, visit, &inner);
    return result < 0 || rewind->restore ? result : restore_attributes(fd, new);
}

static int visit(void *context, const struct saved *old, const struct saved *new)
{
    const struct level *level = context;
    struct rewind *rewind = level->rewind;
    if (!new)
        return rewind->restore ? 0 : tree_remove(level->fd, saved_pair_name(old, new));
    if (stays(rewind, old, new))
        return 0;
    int is_kept = saved_is_dir(old) && saved_is_dir(new);
    if (is_kept && level->top < 0 && (is_kept = has_folders(rewind->packs, old)) > 0)
        is_kept = has_folders(rewind->packs, new);
    return is_kept < 0 ? is_kept : is_kept ? enter(level, old, new) : replace(level, new);
}

static int walk(struct rewind *rewind, const json_t *plan, int drafts)
{
    struct saved from = history_root(json_object_get(plan, "from"));
    struct saved to = history_root(json_object_get(plan, "to"));
    return saved_each_pair(rewind->packs, &from, &to, find_relinked, rewind)
               ?: saved_each_pair(rewind->packs, &from, &to, visit,
                                  &(struct level){rewind, drafts, -1});
}

static int open_part(const char *workspace, uint64_t session, const char *part)
{
    autofree char *path = layout_session(workspace, session, part);
    int fd = path ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    return fd < 0 ? -errno : fd;
}

/* Syncing it also makes the staged files last. */
static int write_plan(int staged, const json_t *plan)
{
    autoclose int fd = file_open_beneath(staged, PLAN, O_WRONLY | O_CREAT | O_EXCL, 0600, 0);
    autofree char *text = json_dumps(plan, JSON_COMPACT);
    int result = fd < 0 ? fd : text ? file_write_all(fd, text, strlen(text)) : -ENOMEM;
    return result ?: fsync(fd) < 0 ? -errno : 0;
}

static int restart_logs(int drafts, struct buffer *cursors)
{
    autodir struct dir list = dir_open(drafts, "");
    EACH_DIR_ENTRY (entry, &list) {
        autoclose int top = file_open_beneath(drafts, entry->d_name, O_PATH | O_DIRECTORY, 0, 0);
        int result = top < 0 ? top : change_log_restart(top, entry->d_name, cursors);
        if (result < 0)
            return result;
    }
    return list.error;
}

int rewind_prepare(struct history *history, const json_t *target, int scratch,
                   progress_fn *progress, struct buffer *cursors, struct error *err)
{
    autojson json_t *plan = json_pack("{si sO sO}", "version", HISTORY_VERSION, "from",
                                      json_object_get(history->list, "head"), "to", target);
    autoclose int drafts = open_part(history->workspace, history->session, "draft");
    AUTO(rewind_free) struct rewind rewind = {&history->packs, content_make_dir(scratch, STAGED)};
    autoclose int shared =
        rewind.staged < 0 ? rewind.staged : content_make_dir(rewind.staged, SHARED);
    struct restore restore = {&history->packs, -1, shared, .progress = progress};
    rewind.restore = &restore;
    int result = !plan ? -ENOMEM : drafts < 0 ? drafts : shared < 0 ? shared : 0;
    result = result ?: restore_finish(&restore, walk(&rewind, plan, drafts))
        ?: tree_remove(rewind.staged, SHARED) ?: restart_logs(drafts, cursors)
        ?: write_plan(rewind.staged, plan);
    return result < 0 ? error_system(err, result, "cannot restore the checkpoint's files") : 0;
}

static json_t *read_plan(int staged)
{
    autobuffer struct buffer text = {0};
    return file_read(staged, PLAN, 1 << 20, &text) < 0
               ? NULL
               : json_loadb(text.data ?: "", text.length, JSON_ALLOW_NUL, NULL);
}

int rewind_finish(const char *workspace, uint64_t session, int scratch, struct error *err)
{
    PACKS(packs);
    AUTO(rewind_free)
    struct rewind rewind = {&packs, scratch < 0 ? scratch
                                                : file_open_beneath(scratch, STAGED, O_PATH, 0, 0)};
    if (rewind.staged == -ENOENT)
        return 0;
    int result = MIN(rewind.staged, 0);
    autojson json_t *plan = result < 0 ? NULL : read_plan(rewind.staged);
    if (json_get_integer(plan, "version") > HISTORY_VERSION)
        return error_set(err, EPROTO, "a newer sbxfs left a rewind unfinished; run that version");
    autoclose int drafts = open_part(workspace, session, "draft");
    autoclose int store = open_part(workspace, session, LAYOUT_CHECKPOINTS);
    file_raise_limit();
    result = result ?: !plan ? -EIO : drafts < 0 ? drafts : store < 0 ? store : 0;
    result = result ?: packs_open(&packs, store, HISTORY_PACKS) ?: walk(&rewind, plan, drafts);
    return result < 0 ? error_system(err, result, "cannot put the checkpoint's files in place") : 0;
}

struct lister {
    const struct rewind *rewind;
    struct buffer *changed;
    const char *layer, *folder; /* that the walk is in; each may be NULL */
    const char *path;           /* below the folder of the layers */
};

/* The record of a directory decides whether the host's shows in one that the session has made. */
static int list_record(const struct lister *lister, const struct saved *record)
{
    autobuffer struct buffer text = {0};
    struct origin origin;
    if (!record)
        return 0;
    struct extent start = record->content;
    start.length = MIN(start.length, 2 * PATH_MAX);
    int result = packs_read(lister->rewind->packs, PACK_CONTENT, start, &text);
    if (result < 0 || origin_parse(text.data ?: "", text.length, &origin) < 0)
        return -EINVAL;
    if (S_ISDIR(origin.mode))
        buffer_printf(lister->changed, "%c%s/" FORMAT_TREE "%s%s%c", CHANGE_DEEP, lister->layer,
                      *origin.path ? "/" : "", origin.path, '\0');
    free(origin.path);
    return 0;
}

/* Fails if paths cannot say it. */
static int list_change(void *context, const struct saved *old, const struct saved *new)
{
    struct lister inner = *(const struct lister *)context;
    const char *name = saved_pair_name(old, new);
    bool is_kept = saved_is_dir(old) && saved_is_dir(new);
    if (stays(inner.rewind, old, new))
        return 0;
    if (inner.folder && strcmp(inner.folder, FORMAT_BASE) == 0)
        return list_record(&inner, old) ?: list_record(&inner, new);
    /* A host file with several names shows the draft's copy under each of them. */
    bool is_everywhere = strcmp(name, FORMAT_LINKS) == 0 || strcmp(name, FORMAT_PIN) == 0;
    if (!inner.folder && (inner.layer ? is_everywhere : !is_kept))
        return -EINVAL;
    if (!inner.layer)
        inner.layer = name;
    else if (!inner.folder)
        inner.folder = name;
    autofree char *path = content_join(inner.path, name);
    bool is_deep = !is_kept || !saved_same_attributes(old, new);
    if (!(inner.path = path))
        return -ENOMEM;
    buffer_printf(inner.changed, "%c%s%c", is_deep ? CHANGE_DEEP : CHANGE_ONE, path, '\0');
    return is_deep ? 0 : saved_each_pair(inner.rewind->packs, old, new, list_change, &inner);
}

void rewind_list_changes(struct history *history, const json_t *target, struct buffer *changed)
{
    struct saved from = history_root(json_object_get(history->list, "head")),
                 to = history_root(target);
    AUTO(rewind_free) struct rewind rewind = {&history->packs, -1};
    /* A record of no layer, so that "nothing" differs from "unknown". */
    buffer_printf(changed, "%c%c", CHANGE_ONE, '\0');
    int result = saved_each_pair(rewind.packs, &from, &to, find_relinked, &rewind)
                     ?: saved_each_pair(rewind.packs, &from, &to, list_change,
                                        &(struct lister){&rewind, changed, .path = ""});
    if (result < 0 || changed->length > CHANGED_MAX)
        buffer_free(changed);
}

void rewind_note(struct history *history, const json_t *target, const struct buffer *cursors)
{
    struct error err;
    if (history_set_head(history, target, cursors) < 0 ||
        json_object_set(history->list, "current", json_object_get(target, "number")) < 0)
        report("out of memory");
    else if (history_save(history, &err) < 0)
        report("the draft was rewound, but its list of checkpoints does not say so: %s",
               err.message);
}

/* The plan's copy of the target does not keep its packs, so the list must still have it. */
void rewind_note_recovered(const char *workspace, uint64_t session)
{
    autoclose int staged = open_part(workspace, session, DRAFT_SCRATCH "/" STAGED);
    autojson json_t *plan = staged < 0 ? NULL : read_plan(staged);
    autofree char *number = text_format("%" JSON_INTEGER_FORMAT,
                                        json_get_integer(json_object_get(plan, "to"), "number"));
    HISTORY(history);
    struct error err;
    const json_t *target = number && history_open(&history, workspace, session, false, &err) == 0
                               ? history_find(&history, number)
                               : NULL;
    if (target)
        rewind_note(&history, target, &(struct buffer){0});
}

bool rewind_is_unfinished(const char *workspace, uint64_t session)
{
    autoclose int staged = open_part(workspace, session, DRAFT_SCRATCH "/" STAGED);
    return staged >= 0;
}
