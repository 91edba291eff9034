#include "daemon/gate/judged_path.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>

#include "base/hash.h"
#include "base/path.h"
#include "daemon/gate/charge.h"
#include "daemon/gate/placeholders.h"
#include "daemon/gate/places.h"
#include "draft/layer/layer.h"

void spot_free(struct spot *spot)
{
    free(spot->path);
    free(spot->place);
    free(spot->origin);
    *spot = (struct spot){0};
}

static char *join(const char *dir, const char *name)
{
    return *dir ? path_join(dir, name) : strdup(name);
}

static int follow_frame(const struct call *call, const struct spot *dir, const char *name,
                        struct spot *child)
{
    const struct connection *connection = call->connection;
    bool is_control_link = connection->view != DAEMON_VIEW_SANDBOX && strcmp(name, ".sbx") == 0 &&
                           strcmp(dir->place, connection->root_place) == 0;
    autofree char *place = is_control_link ? strdup(PLACE_CONTROL) : path_join(dir->place, name);
    if (!place)
        return -ENOMEM;
    struct place_facts facts = places_find(call->session, place);
    char run[NAME_LIMIT + 1];
    const char *below_control = place_in_control(place, run);
    child->is_control = facts.exists ? below_control && !*below_control : dir->is_control;
    if (facts.exists || child->is_control)
        child->place = steal_pointer(&place);
    if (facts.volume || child->is_control) {
        child->volume = facts.volume;
        child->is_top = facts.volume != NULL;
    }
    return 0;
}

int spot_child(const struct call *call, const struct spot *dir, const char *name,
               struct spot *child)
{
    *child = (struct spot){
        .volume = dir->volume, .verdict.level = VERDICT_HIDE, .resolved_at = dir->resolved_at};
    if (!dir->path)
        return -ESTALE;
    if (strlen(name) > NAME_MAX || strlen(dir->path) > SPOT_PATH_MAX)
        return -ENAMETOOLONG;
    int result = dir->place ? follow_frame(call, dir, name, child) : 0;
    if (result < 0 || (result = placeholders_enter(call, dir, name, child)) < 0)
        return result;
    if (child->is_top)
        child->path = strdup(child->volume->leaf ? child->volume->leaf : "");
    else if (child->volume || child->place)
        child->path = join(child->volume ? dir->path : "", name);
    else /* it has no source, but a refusal must be able to name it */
        child->path = path_join(dir->place ? dir->place : dir->path, name);
    return child->path ? 0 : -ENOMEM;
}

struct judge *spot_judge_of(const struct session *session, const struct volume *volume)
{
    return volume && volume->kind == VOLUME_EXTRA ? volume->judge : session->rules->judge;
}

static int judge_from_root(struct judge *judge, const char *path, unsigned flags, struct spot *spot)
{
    autofree char *copy = strdup(path);
    int result = copy ? 0 : -ENOMEM;
    spot->verdict = (struct verdict){VERDICT_PASSAGE, true, true};
    spot->state = judge_root(judge);
    char *rest, *name = copy ? strtok_r(copy, "/", &rest) : NULL;
    for (char *next; name && result == 0; name = next) {
        next = strtok_r(NULL, "/", &rest);
        result = judge_step(judge, spot->state, name, next ? JUDGE_DIR : flags, &spot->verdict,
                            &spot->state);
    }
    return result;
}

static enum verdict_level level_without_policy(const struct spot *spot)
{
    if (!spot->volume)
        return VERDICT_PASSAGE;
    return spot->volume->kind == VOLUME_INBOX ? VERDICT_READ : VERDICT_WRITE;
}

int spot_judge_name(const struct call *call, const struct spot *dir, const char *name, bool is_dir,
                    struct spot *child)
{
    const struct volume *volume = child->volume;
    child->is_dir = is_dir;
    child->in_folding_dir = dir && dir->folds;
    child->state = NULL;
    child->verdict = (struct verdict){level_without_policy(child)};
    if (placeholders_judge(call, child))
        return 0;
    bool is_extra = volume && volume->kind == VOLUME_EXTRA;
    const char *path = child->place ? place_in_workspace(child->place) : NULL;
    bool ruled = volume ? is_extra || volume->kind == VOLUME_MOUNT
                        : path || (!child->place && dir && dir->state);
    struct judge *judge = spot_judge_of(call->session, volume);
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
    child->verdict.pinned |= child->place != NULL;
    return result;
}

static unsigned judge_flags(const struct spot *spot)
{
    return (spot->is_dir ? JUDGE_DIR : 0) | (spot->in_folding_dir ? JUDGE_FOLD : 0);
}

int spot_judge_origin(const struct call *call, struct spot *spot)
{
    const struct volume *volume = spot->volume;
    struct judge *judge = spot_judge_of(call->session, volume);
    free(steal_pointer(&spot->origin));
    if (!volume || !volume->draft_dir || !volume->source || !judge || spot->is_top)
        return 0;
    autofree char *before = NULL;
    int result = draft_path_before_move(volume->source, spot->path, spot->is_dir, &before);
    if (result < 0 || !before)
        return result;
    autofree char *origin = path_join(volume->path, before);
    if (!origin)
        return -ENOMEM;
    struct verdict verdict = judge_path(judge, origin, judge_flags(spot));
    spot->verdict.pinned |= verdict.pinned;
    if (verdict.level > spot->verdict.level) {
        spot->verdict.level = verdict.level;
        spot->origin = steal_pointer(&origin);
    }
    return 0;
}

int spot_judge(const struct call *call, const struct spot *dir, const char *name, bool is_dir,
               struct spot *child)
{
    return spot_judge_name(call, dir, name, is_dir, child) ?: spot_judge_origin(call, child);
}

char *spot_name(const struct spot *spot)
{
    if (spot->volume)
        return path_join(spot->volume->path, spot->is_top ? "" : spot->path);
    if (placeholders_path(spot))
        return strdup(placeholders_path(spot));
    const char *place = spot->place ? spot->place : spot->path;
    char run[NAME_LIMIT + 1];
    const char *in_workspace = place_in_workspace(place);
    const char *in_control = place_in_control(place, run);
    return in_control ? path_join("/.sbx", in_control)
                      : strdup(in_workspace ? in_workspace : place);
}

static void record(const struct call *call, const struct spot *spot, enum audit_kind kind,
                   const char *action, const char *name, const char *detail)
{
    const struct audit_event event = {
        .kind = kind,
        .pid = call->pid,
        .run = spot->volume ? spot->volume->run : NULL,
        .action = action,
        .path = name,
        .detail = detail,
    };
    audit_add(&call->session->audit, &event);
}

void spot_record(const struct call *call, const struct spot *spot, enum audit_kind kind,
                 const char *action, const struct spot *to)
{
    if (!spot->volume || spot->volume->kind == VOLUME_OWN)
        return;
    autofree char *name = spot_name(spot);
    autofree char *new_name = to ? spot_name(to) : NULL;
    record(call, spot, kind, action, name, new_name);
}

int spot_refuse(const struct call *call, const struct spot *spot, int number, const char *action,
                const char *reason)
{
    autofree char *name = action ? spot_name(spot) : NULL;
    if (action)
        record(call, spot, AUDIT_DENIED, action, name, reason);
    return error_value(number);
}

static void record_verdict(const struct call *call, const struct spot *spot, bool write,
                           const char *action)
{
    const struct volume *volume = spot->volume;
    struct judge *judge = spot_judge_of(call->session, volume);
    /* An approval has to name the path that the rule is about. */
    autofree char *name = spot->origin ? strdup(spot->origin) : spot_name(spot);
    struct explanation why = {.reason = "not allowed: the session's profile is gone"};
    if (volume && volume->kind == VOLUME_INBOX)
        strcpy(why.reason, "not allowed: an inbox is read-only");
    else if (placeholders_path(spot))
        strcpy(why.reason, "not allowed: denied: the built-in policy keeps secrets from sessions, "
                           "also those that git tracks");
    else if (judge && name)
        judge_explain(judge, name, judge_flags(spot), write, &why);
    enum verdict_level level = spot->verdict.level;
    enum audit_kind kind = level == VERDICT_HIDE  ? AUDIT_HIDDEN
                           : level == VERDICT_ASK ? AUDIT_ASKED
                                                  : AUDIT_DENIED;
    record(call, spot, kind, action, name, why.reason);
}

int spot_permit(const struct call *call, const struct spot *spot, enum need need,
                const char *action)
{
    static const enum verdict_level strictest[] = {
        [NEED_STAT] = VERDICT_DENY, [NEED_READ] = VERDICT_PASSAGE, [NEED_WRITE] = VERDICT_WRITE};
    if (spot->verdict.level > strictest[need]) {
        if (action)
            record_verdict(call, spot, need == NEED_WRITE, action);
        return spot->verdict.level == VERDICT_HIDE ? -ENOENT : -EACCES;
    }
    if (need == NEED_WRITE && call->session->frozen && spot->volume && spot->volume->draft_dir)
        return spot_refuse(call, spot, EBUSY, action, "the draft is being applied or discarded");
    return 0;
}

int spot_source(const struct call *call, const struct spot *spot, enum need need,
                const char *action, struct source **source)
{
    int result = spot_permit(call, spot, need, action);
    if (result < 0)
        return result;
    if (!spot->volume)
        return spot_refuse(call, spot, EACCES, action, "not allowed: no mount is there");
    *source = spot->volume->source;
    return *source ? 0 : -ESTALE;
}

int spot_open(const struct call *call, const struct spot *spot, enum need need, const char *action,
              int flags, mode_t mode, struct source_file *file)
{
    struct source *source = NULL;
    int result = spot_source(call, spot, need, action, &source);
    if (result < 0 || !source)
        return error_value(result);
    /* A draft charges for its copies under a lock of its own, which must come second. */
    bool may_copy = need == NEED_WRITE && spot->volume->draft_dir;
    autocharge struct charge charge = charge_begin(may_copy ? spot->volume : NULL);
    return source->ops->open(source, spot->path, flags, mode, need == NEED_WRITE, file);
}

void spot_make_up(const struct call *call, const char *place, mode_t mode, struct stat *st)
{
    const struct identity *user = &call->session->rules->user;
    *st = (struct stat){
        .st_ino = hash_stable(place, strlen(place)) >> 24 | 1,
        .st_mode = mode,
        .st_nlink = 1,
        .st_uid = user->uid,
        .st_gid = user->gid,
        .st_blksize = 4096,
    };
    st->st_atime = st->st_mtime = st->st_ctime = call->session->since;
}

static int stat_in_source(const struct spot *spot, struct source_dir *dir, struct stat *st)
{
    struct source *source = spot->volume->source;
    struct source_file file = {0};
    int result = -ESTALE;
    if (source && dir && !spot->is_top) {
        result = dir->ops->dir_stat(dir, path_name(spot->path), &file);
    } else if (source) {
        autoclose int fd = source->ops->open(source, spot->path, O_PATH, 0, false, &file);
        result = MIN(fd, 0);
    }
    *st = file.st;
    return result;
}

int spot_look(const struct call *call, struct spot *spot, struct source_dir *dir, struct stat *st)
{
    if (placeholders_path(spot))
        return placeholders_look(call, spot, st);
    const struct volume *volume = spot->volume;
    int result = volume ? stat_in_source(spot, dir, st) : -ENOENT;
    if (!spot->place)
        return result;
    mode_t type = spot->is_top && volume && volume->leaf ? S_IFREG : S_IFDIR;
    if (result == 0 && (st->st_mode & S_IFMT) == type)
        return 0;
    if (spot->is_top && volume && volume->source)
        return result < 0 ? result : -ENOENT;
    if (!spot->is_top)
        spot->volume = NULL;
    spot_make_up(call, spot->place, type | (spot->is_control ? 0500 : 0555), st);
    return 0;
}
