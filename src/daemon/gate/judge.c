/* From a directory and a name to a verdict. */
#include <limits.h>
#include <string.h>

#include "base/path.h"
#include "daemon/gate/guard.h"
#include "daemon/gate/internal.h"
#include "daemon/gate/placeholders.h"
#include "daemon/gate/view_tree.h"
#include "daemon/inode/node.h"

/* A volume or the control directory may start at `name`. */
static int follow_view_tree(const struct call *call, const struct judged_path *dir,
                            const char *name, struct judged_path *child)
{
    const struct connection *connection = call->connection;
    bool is_bare_control = connection->view != DAEMON_VIEW_SANDBOX && strcmp(name, ".sbx") == 0 &&
                           strcmp(dir->view_path, connection->root->view_path) == 0;
    autofree char *view_path =
        is_bare_control ? strdup(VIEW_CONTROL) : path_join(dir->view_path, name);
    if (!view_path)
        return -ENOMEM;
    struct view_entry entry = view_tree_find(call->session, view_path);
    char run[NAME_LIMIT + 1];
    const char *below_control = view_path_in_control(view_path, run);
    child->is_control = entry.exists ? below_control && !*below_control : dir->is_control;
    if (entry.exists || child->is_control)
        child->view_path = steal_pointer(&view_path);
    if (entry.volume || child->is_control) {
        child->volume = entry.volume;
        child->is_top = entry.volume != NULL;
    }
    return 0;
}

int gate_child(const struct call *call, const struct judged_path *dir, const char *name,
               struct judged_path *child)
{
    *child = (struct judged_path){
        .volume = dir->volume, .verdict.level = VERDICT_HIDE, .resolved_at = dir->resolved_at};
    if (!dir->path)
        return -ESTALE;
    if (strlen(name) > NAME_MAX || strlen(dir->path) > JUDGED_PATH_MAX)
        return -ENAMETOOLONG;
    int result = dir->view_path ? follow_view_tree(call, dir, name, child) : 0;
    if (result < 0 || (result = placeholders_enter(call, dir, name, child)) < 0)
        return result;
    if (child->is_top)
        child->path = strdup(child->volume->leaf ? child->volume->leaf : "");
    else if (child->volume || child->view_path)
        child->path = child->volume && *dir->path ? path_join(dir->path, name) : strdup(name);
    else /* it has no source, but a refusal must be able to name it */
        child->path = path_join(dir->view_path ? dir->view_path : dir->path, name);
    return child->path ? 0 : -ENOMEM;
}

/* For the first directory under a judge, which has no parent with a state. */
static int judge_from_root(struct judge *judge, const char *path, struct judged_path *judged)
{
    autofree char *copy = strdup(path);
    int result = copy ? 0 : -ENOMEM;
    judged->verdict = (struct verdict){VERDICT_PASSAGE, true, true};
    judged->state = judge_root(judge);
    char *rest, *name = copy ? strtok_r(copy, "/", &rest) : NULL;
    for (char *next; name && result == 0; name = next) {
        next = strtok_r(NULL, "/", &rest);
        result =
            judge_step(judge, judged->state, name, next ? JUDGE_DIR : judged_path_flags(judged),
                       &judged->verdict, &judged->state);
    }
    return result;
}

int gate_judge_name(const struct call *call, const struct judged_path *dir, const char *name,
                    bool is_dir, struct judged_path *child)
{
    ASSERT_LOCKED(LOCK_SESSION);
    const struct volume *volume = child->volume;
    child->is_dir = is_dir;
    child->in_folding_dir = dir && dir->folds;
    child->state = NULL;
    child->verdict = (struct verdict){VERDICT_HIDE};
    if ((child->is_control && call->connection->is_cached) || placeholders_judge(call, child))
        return 0;
    const char *path = child->view_path ? view_path_in_workspace(child->view_path) : NULL;
    bool has_state = dir && dir->state;
    bool by_policy = volume ? volume->class->by_policy : path || (!child->view_path && has_state);
    /* A --read or --write path lies outside the workspace's part of the view tree. */
    if (volume && volume->class == &volume_extra)
        path = child->is_top ? volume->path : NULL;
    struct judge *judge = session_judge_for(call->session, volume);
    int result = 0;
    if (!by_policy)
        child->verdict.level = volume ? volume->class->level : VERDICT_PASSAGE;
    else if (!judge)
        child->verdict.level = VERDICT_DENY; /* the session's profile is gone */
    else if (has_state)
        result = judge_step(judge, dir->state, name, judged_path_flags(child), &child->verdict,
                            &child->state);
    else if (path)
        result = judge_from_root(judge, path, child);
    if (result < 0)
        child->verdict.level = VERDICT_HIDE;
    child->verdict.immovable |= child->view_path != NULL;
    new_modules_judge(child);
    return result;
}

/*
 * A directory that was renamed in a draft shows what the host has under its old name, also files
 * that the host puts there after the rename was checked. So the stricter of the verdicts on the two
 * paths holds, whether or not a file is there.
 */
int gate_judge_origin(const struct call *call, struct judged_path *judged)
{
    const struct volume *volume = judged->volume;
    struct source *source = volume ? volume->source : NULL;
    struct judge *judge = session_judge_for(call->session, volume);
    free(steal_pointer(&judged->origin));
    if (!source || !source->ops->path_before_move || !judge || judged->is_top)
        return 0;
    autofree char *before = NULL;
    int result = source->ops->path_before_move(source, judged->path, judged->is_dir, &before);
    if (result < 0 || !before)
        return result;
    autofree char *origin = path_join(volume->path, before);
    if (!origin)
        return -ENOMEM;
    struct verdict verdict = judge_path(judge, origin, judged_path_flags(judged));
    judged->verdict.immovable |= verdict.immovable;
    if (verdict.guard != judged->verdict.guard)
        judged->verdict.guard = GUARD_NONE;
    if (verdict_is_stricter(verdict.level, judged->verdict.level)) {
        judged->verdict.level = verdict.level;
        judged->origin = steal_pointer(&origin);
    }
    return 0;
}

int gate_judge(const struct call *call, const struct judged_path *dir, const char *name,
               bool is_dir, struct judged_path *child)
{
    return gate_judge_name(call, dir, name, is_dir, child) ?: gate_judge_origin(call, child);
}
