#include "daemon/gate/view_tree.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/hash.h"
#include "base/path.h"

typedef void end_fn(void *context, const char *view_path, struct volume *volume);

static void visit_save_dir(const struct served_run *run, size_t number, end_fn *each, void *context)
{
    char view_path[NAME_LIMIT + 64 + PATH_MAX];
    struct volume *dir = run->save_dirs[number];
    size_t own = (size_t)sprintf(view_path, "/runs/%s/save/%zu", run->name, number);
    each(context, view_path, dir);
    for (size_t i = 0; i < run->extra_count; i++) {
        struct volume *file = run->extras[i];
        const char *rest = path_below(file->path, dir->path);
        if (!file->leaf || file->access != ACCESS_WRITE || !rest || strlen(rest) >= PATH_MAX)
            continue;
        sprintf(view_path + own, "/%s", rest);
        each(context, view_path, file);
    }
}

static void visit_run(const struct served_run *run, end_fn *each, void *context)
{
    char view_path[2 * NAME_LIMIT + 64];
    const struct {
        const char *name;
        struct volume *volume;
    } boxes[] = {{"inbox", run->inbox}, {"outbox", run->outbox}};
    for (size_t i = 0; i < ARRAY_SIZE(boxes); i++) {
        int own = snprintf(view_path, sizeof view_path, "/runs/%s", run->name);
        snprintf(view_path + own, sizeof view_path - (size_t)own, VIEW_CONTROL "/%s/%s",
                 boxes[i].name, run->name);
        each(context, view_path, boxes[i].volume);
        each(context, view_path + own, boxes[i].volume);
    }
    snprintf(view_path, sizeof view_path, "/runs/%s/tmp", run->name);
    if (run->tmp)
        each(context, view_path, run->tmp);
    for (size_t i = 0; i < run->extra_count; i++) {
        snprintf(view_path, sizeof view_path, "/runs/%s/extra/%zu", run->name, i);
        each(context, view_path, run->extras[i]);
    }
    for (size_t i = 0; i < run->save_dir_count; i++)
        visit_save_dir(run, i, each, context);
}

/* Calls `each` for the ends of the view tree. Those in the workspace come without VIEW_FILES. */
static void visit(const struct session *session, bool workspace, end_fn *each, void *context)
{
    ASSERT_LOCKED(LOCK_SESSION);
    if (workspace) {
        for (size_t i = 0; i < session->rules->policy->mount_count; i++)
            each(context, session->rules->volumes[i]->path, session->rules->volumes[i]);
        return;
    }
    static const char *const fixed[] = {VIEW_FILES, "/runs", VIEW_CONTROL "/inbox",
                                        VIEW_CONTROL "/outbox"};
    for (size_t i = 0; i < ARRAY_SIZE(fixed); i++)
        each(context, fixed[i], NULL);
    if (session->home)
        each(context, "/home", session->home);
    for (const struct served_run *run = session->runs; run; run = run->next)
        visit_run(run, each, context);
}

const char *view_path_in_workspace(const char *view_path)
{
    const char *rest = path_below(view_path, VIEW_FILES);
    return !rest ? NULL : *rest ? rest - 1 : "/";
}

const char *view_path_in_control(const char *view_path, char run[static NAME_LIMIT + 1])
{
    const char *name = path_below(view_path, "/runs");
    int length = name ? (int)strcspn(name, "/") : 0;
    snprintf(run, NAME_LIMIT + 1, "%.*s", length, name ? name : "");
    return path_below(name ? name + length : view_path, VIEW_CONTROL);
}

char *view_tree_root(const struct session *session, enum daemon_view view)
{
    if (view == DAEMON_VIEW_SANDBOX)
        return strdup("/");
    const char *origin = view == DAEMON_VIEW_ORIGIN ? session->rules->policy->origin : "";
    return text_format(VIEW_FILES "%s", origin);
}

struct view_search {
    const char *view_path;
    struct view_entry facts;
    struct buffer *names;
    size_t first_name;
};

static void match(void *context, const char *view_path, struct volume *volume)
{
    struct view_search *search = context;
    const char *rest = path_below(view_path, search->view_path);
    search->facts.exists |= rest != NULL;
    if (rest && !*rest)
        search->facts.volume = volume;
}

struct view_entry view_tree_find(const struct session *session, const char *view_path)
{
    const char *path = view_path_in_workspace(view_path);
    struct view_search search = {path ? path : view_path, {.exists = path && !path[1]}};
    visit(session, path != NULL, match, &search);
    return search.facts;
}

static void add_name(void *context, const char *view_path, struct volume *volume UNUSED)
{
    struct view_search *search = context;
    struct buffer *names = search->names;
    const char *name = path_below(view_path, search->view_path);
    size_t length = name ? strcspn(name, "/") : 0;
    if (length == 0)
        return;
    for (size_t at = search->first_name; at < names->length; at += strlen(names->data + at) + 1)
        if (strncmp(names->data + at, name, length) == 0 && !names->data[at + length])
            return;
    autofree char *copy = strndup(name, length);
    names->failed |= !copy;
    buffer_append(names, copy, length + 1);
}

void view_tree_list(const struct session *session, const char *view_path, struct buffer *names)
{
    const char *path = view_path_in_workspace(view_path);
    struct view_search search = {path ? path : view_path, .names = names,
                                 .first_name = names->length};
    visit(session, path != NULL, add_name, &search);
}

void view_tree_stat(const struct session *session, const char *view_path, mode_t mode,
                    struct stat *st)
{
    *st = (struct stat){
        .st_ino = hash_stable(view_path, strlen(view_path)) >> 24 | 1,
        .st_mode = mode,
        .st_nlink = 1,
        .st_uid = session->rules->user.uid,
        .st_gid = session->rules->user.gid,
        .st_blksize = 4096,
    };
    st->st_atime = st->st_mtime = st->st_ctime = session->since;
}
