#include "daemon/gate/judged_path.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>

#include "base/hash.h"
#include "base/path.h"
#include "daemon/gate/charge.h"
#include "daemon/gate/placeholders.h"
#include "daemon/gate/view_tree.h"
#include "draft/layer/layer.h"

void judged_path_free(struct judged_path *judged)
{
    free(judged->path);
    free(judged->view_path);
    free(judged->origin);
    *judged = (struct judged_path){0};
}

static char *join(const char *dir, const char *name)
{
    return *dir ? path_join(dir, name) : strdup(name);
}

static int follow_view_tree(const struct call *call, const struct judged_path *dir,
                            const char *name, struct judged_path *child)
{
    const struct connection *connection = call->connection;
    bool is_control_link = connection->view != DAEMON_VIEW_SANDBOX && strcmp(name, ".sbx") == 0 &&
                           strcmp(dir->view_path, connection->root_view_path) == 0;
    autofree char *view_path =
        is_control_link ? strdup(VIEW_CONTROL) : path_join(dir->view_path, name);
    if (!view_path)
        return -ENOMEM;
    struct view_entry facts = view_tree_find(call->session, view_path);
    char run[NAME_LIMIT + 1];
    const char *below_control = view_path_in_control(view_path, run);
    child->is_control = facts.exists ? below_control && !*below_control : dir->is_control;
    if (facts.exists || child->is_control)
        child->view_path = steal_pointer(&view_path);
    if (facts.volume || child->is_control) {
        child->volume = facts.volume;
        child->is_top = facts.volume != NULL;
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
        child->path = join(child->volume ? dir->path : "", name);
    else /* it has no source, but a refusal must be able to name it */
        child->path = path_join(dir->view_path ? dir->view_path : dir->path, name);
    return child->path ? 0 : -ENOMEM;
}

struct judge *session_judge_for(const struct session *session, const struct volume *volume)
{
    return volume && volume->kind == VOLUME_EXTRA ? volume->judge : session->rules->judge;
}

static int judge_from_root(struct judge *judge, const char *path, unsigned flags,
                           struct judged_path *judged)
{
    autofree char *copy = strdup(path);
    int result = copy ? 0 : -ENOMEM;
    judged->verdict = (struct verdict){VERDICT_PASSAGE, true, true};
    judged->state = judge_root(judge);
    char *rest, *name = copy ? strtok_r(copy, "/", &rest) : NULL;
    for (char *next; name && result == 0; name = next) {
        next = strtok_r(NULL, "/", &rest);
        result = judge_step(judge, judged->state, name, next ? JUDGE_DIR : flags, &judged->verdict,
                            &judged->state);
    }
    return result;
}

static enum verdict_level level_without_policy(const struct judged_path *judged)
{
    if (!judged->volume)
        return VERDICT_PASSAGE;
    return judged->volume->kind == VOLUME_INBOX ? VERDICT_READ : VERDICT_WRITE;
}

int gate_judge_name(const struct call *call, const struct judged_path *dir, const char *name,
                    bool is_dir, struct judged_path *child)
{
    const struct volume *volume = child->volume;
    child->is_dir = is_dir;
    child->in_folding_dir = dir && dir->folds;
    child->state = NULL;
    child->verdict = (struct verdict){level_without_policy(child)};
    if (placeholders_judge(call, child))
        return 0;
    bool is_extra = volume && volume->kind == VOLUME_EXTRA;
    const char *path = child->view_path ? view_path_in_workspace(child->view_path) : NULL;
    bool ruled = volume ? is_extra || volume->kind == VOLUME_MOUNT
                        : path || (!child->view_path && dir && dir->state);
    struct judge *judge = session_judge_for(call->session, volume);
    unsigned flags = (is_dir ? JUDGE_DIR : 0) | (child->in_folding_dir ? JUDGE_FOLD : 0);
    int result = 0;
    if (ruled && !judge)
        child->verdict.level = VERDICT_DENY;
    else if (ruled && dir && dir->state)
        result = judge_step(judge, dir->state, name, flags, &child->verdict, &child->state);
    else if (ruled && (is_extra ? child->is_top : path != NULL))
        result = judge_from_root(judge, is_extra ? volume->path : path, flags, child);
    else if (ruled)
        child->verdict.level = VERDICT_HIDE;
    if (result < 0)
        child->verdict.level = VERDICT_HIDE;
    child->verdict.pinned |= child->view_path != NULL;
    return result;
}

static unsigned judge_flags(const struct judged_path *judged)
{
    return (judged->is_dir ? JUDGE_DIR : 0) | (judged->in_folding_dir ? JUDGE_FOLD : 0);
}

int gate_judge_origin(const struct call *call, struct judged_path *judged)
{
    const struct volume *volume = judged->volume;
    struct judge *judge = session_judge_for(call->session, volume);
    free(steal_pointer(&judged->origin));
    if (!volume || !volume->draft_dir || !volume->source || !judge || judged->is_top)
        return 0;
    autofree char *before = NULL;
    int result = draft_path_before_move(volume->source, judged->path, judged->is_dir, &before);
    if (result < 0 || !before)
        return result;
    autofree char *origin = path_join(volume->path, before);
    if (!origin)
        return -ENOMEM;
    struct verdict verdict = judge_path(judge, origin, judge_flags(judged));
    judged->verdict.pinned |= verdict.pinned;
    if (verdict.level > judged->verdict.level) {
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

char *judged_path_name(const struct judged_path *judged)
{
    if (judged->volume)
        return path_join(judged->volume->path, judged->is_top ? "" : judged->path);
    if (placeholders_path(judged))
        return strdup(placeholders_path(judged));
    const char *view_path = judged->view_path ? judged->view_path : judged->path;
    char run[NAME_LIMIT + 1];
    const char *in_workspace = view_path_in_workspace(view_path);
    const char *in_control = view_path_in_control(view_path, run);
    return in_control ? path_join("/.sbx", in_control)
                      : strdup(in_workspace ? in_workspace : view_path);
}

static void record(const struct call *call, const struct judged_path *judged, enum audit_kind kind,
                   const char *action, const char *name, const char *detail)
{
    const struct audit_event event = {
        .kind = kind,
        .pid = call->pid,
        .run = judged->volume ? judged->volume->run : NULL,
        .action = action,
        .path = name,
        .detail = detail,
    };
    audit_add(&call->session->audit, &event);
}

void gate_record(const struct call *call, const struct judged_path *judged, enum audit_kind kind,
                 const char *action, const struct judged_path *to)
{
    if (!judged->volume || judged->volume->kind == VOLUME_OWN)
        return;
    autofree char *name = judged_path_name(judged);
    autofree char *new_name = to ? judged_path_name(to) : NULL;
    record(call, judged, kind, action, name, new_name);
}

int gate_refuse(const struct call *call, const struct judged_path *judged, int number,
                const char *action, const char *reason)
{
    autofree char *name = action ? judged_path_name(judged) : NULL;
    if (action)
        record(call, judged, AUDIT_DENIED, action, name, reason);
    return error_value(number);
}

static void record_verdict(const struct call *call, const struct judged_path *judged, bool write,
                           const char *action)
{
    const struct volume *volume = judged->volume;
    struct judge *judge = session_judge_for(call->session, volume);
    /* An approval has to name the path that the rule is about. */
    autofree char *name = judged->origin ? strdup(judged->origin) : judged_path_name(judged);
    struct explanation why = {.reason = "not allowed: the session's profile is gone"};
    if (volume && volume->kind == VOLUME_INBOX)
        strcpy(why.reason, "not allowed: an inbox is read-only");
    else if (placeholders_path(judged))
        strcpy(why.reason, "not allowed: denied: the built-in policy keeps secrets from sessions, "
                           "also those that git tracks");
    else if (judge && name)
        judge_explain(judge, name, judge_flags(judged), write, &why);
    enum verdict_level level = judged->verdict.level;
    enum audit_kind kind = level == VERDICT_HIDE  ? AUDIT_HIDDEN
                           : level == VERDICT_ASK ? AUDIT_ASKED
                                                  : AUDIT_DENIED;
    record(call, judged, kind, action, name, why.reason);
}

int gate_check(const struct call *call, const struct judged_path *judged, enum need need,
               const char *action)
{
    static const enum verdict_level strictest[] = {
        [NEED_STAT] = VERDICT_DENY, [NEED_READ] = VERDICT_PASSAGE, [NEED_WRITE] = VERDICT_WRITE};
    if (judged->verdict.level > strictest[need]) {
        if (action)
            record_verdict(call, judged, need == NEED_WRITE, action);
        return judged->verdict.level == VERDICT_HIDE ? -ENOENT : -EACCES;
    }
    if (need == NEED_WRITE && call->session->frozen && judged->volume && judged->volume->draft_dir)
        return gate_refuse(call, judged, EBUSY, action, "the draft is being applied or discarded");
    return 0;
}

int spot_source(const struct call *call, const struct judged_path *judged, enum need need,
                const char *action, struct source **source)
{
    int result = gate_check(call, judged, need, action);
    if (result < 0)
        return result;
    if (!judged->volume)
        return gate_refuse(call, judged, EACCES, action, "not allowed: no mount is there");
    *source = judged->volume->source;
    return *source ? 0 : -ESTALE;
}

int gate_open(const struct call *call, const struct judged_path *judged, enum need need,
              const char *action, int flags, mode_t mode, struct source_file *file)
{
    struct source *source = NULL;
    int result = spot_source(call, judged, need, action, &source);
    if (result < 0 || !source)
        return error_value(result);
    /* A draft charges for its copies under a lock of its own, which must come second. */
    bool may_copy = need == NEED_WRITE && judged->volume->draft_dir;
    autocharge struct charge charge = charge_begin(may_copy ? judged->volume : NULL);
    return source->ops->open(source, judged->path, flags, mode, need == NEED_WRITE, file);
}

void view_tree_stat(const struct call *call, const char *view_path, mode_t mode, struct stat *st)
{
    const struct identity *user = &call->session->rules->user;
    *st = (struct stat){
        .st_ino = hash_stable(view_path, strlen(view_path)) >> 24 | 1,
        .st_mode = mode,
        .st_nlink = 1,
        .st_uid = user->uid,
        .st_gid = user->gid,
        .st_blksize = 4096,
    };
    st->st_atime = st->st_mtime = st->st_ctime = call->session->since;
}

static int stat_in_source(const struct judged_path *judged, struct source_dir *dir, struct stat *st)
{
    struct source *source = judged->volume->source;
    struct source_file file = {0};
    int result = -ESTALE;
    if (source && dir && !judged->is_top) {
        result = dir->ops->dir_stat(dir, path_name(judged->path), &file);
    } else if (source) {
        autoclose int fd = source->ops->open(source, judged->path, O_PATH, 0, false, &file);
        result = MIN(fd, 0);
    }
    *st = file.st;
    return result;
}

int gate_stat(const struct call *call, struct judged_path *judged, struct source_dir *dir,
              struct stat *st)
{
    if (placeholders_path(judged))
        return placeholders_look(call, judged, st);
    const struct volume *volume = judged->volume;
    int result = volume ? stat_in_source(judged, dir, st) : -ENOENT;
    if (!judged->view_path)
        return result;
    mode_t type = judged->is_top && volume && volume->leaf ? S_IFREG : S_IFDIR;
    if (result == 0 && (st->st_mode & S_IFMT) == type)
        return 0;
    if (judged->is_top && volume && volume->source)
        return result < 0 ? result : -ENOENT;
    if (!judged->is_top)
        judged->volume = NULL;
    view_tree_stat(call, judged->view_path, type | (judged->is_control ? 0500 : 0555), st);
    return 0;
}
