/* What becomes of each of the session's files over the new snapshot. */
#include <fnmatch.h>
#include <sys/param.h>

#include "base/path.h"
#include "draft/review/git_config.h"
#include "draft/review/requester.h"
#include "draft/snapshot/snapshot.h"
#include "draft/update/internal.h"

/* The host's version of these describes the host's packs. */
#define OBJECT_INDEXES "objects/@(info/@(commit-graph*|packs)|pack/multi-pack-index*)"
/* In these, each line or section stands by itself. */
#define LISTS "@(config|config.worktree|info/exclude|info/attributes|shallow)"
/* Git's other files only recall what a command did, as ORIG_HEAD does. */
#define SETTINGS "@(" LISTS "|@(hooks|info|modules|objects)/*|commondir|gitdir)"

enum {
    LIST_SIZE_MAX = 16 << 20
};

static bool matches(const char *pattern, const char *name)
{
    return fnmatch(pattern, name, FNM_EXTMATCH) == 0;
}

struct verdict files_judge(const struct update *update, const struct update_layer *layer,
                           const char *path)
{
    autofree char *shown = path_join(layer->overlay->manifest.mount_path, path);
    struct verdict strictest = {shown ? VERDICT_WRITE : VERDICT_HIDE};
    for (unsigned flags = 0; shown && flags <= (JUDGE_DIR | JUDGE_FOLD); flags++) {
        struct verdict verdict = judge_path(update->pinner->judge, shown, flags);
        strictest.level = MIN(strictest.level, verdict.level);
        strictest.immovable |= verdict.immovable;
        strictest.above_rule |= verdict.above_rule;
    }
    return strictest;
}

int files_set_base(struct update_layer *layer, const char *path, const struct replay_record *record)
{
    struct change *change;
    int result = overlay_add(layer->overlay, path, &change);
    if (result < 0 || side_is_dir(&change->draft) || side_is_dir(&change->host))
        return result;
    change->shows_host = false;
    if (change->from || change->to)
        change_unpair(change->to ?: change);
    /* Git knows no other permission than to execute. */
    const struct side *model = side_exists(&change->host) ? &change->host : &change->draft;
    mode_t mode = (mode_t)record->number;
    if (side_exists(model) && side_git_mode(model) == mode)
        mode = model->mode;
    change->base =
        (struct side){mode ? SIDE_MEMORY : SIDE_NONE, .path = change->path,
                      .data = (char *)record->data, .mode = mode, .size = record->length};
    change->has_new_base = true;
    return result;
}

/* Whether the host's version takes its place, as it is or as sbxfs-replay has changed it. */
static bool is_superseded(const struct update *update, const struct change *change)
{
    const char *name;
    const struct update_repo *repo =
        change->fate == FATE_GIT ? repos_holding(update, change, &name) : NULL;
    if (!repo)
        return false;
    /* The new snapshot has every object of the old, and either side may need what the other pruned.
     */
    if (path_below(name, "objects") && strcmp(name, "objects/info/alternates") != 0)
        return !side_exists(&change->draft) || side_exists(&change->host) ||
               matches(OBJECT_INDEXES, name);
    if (strcmp(name, "info/refs") == 0)
        return true;
    const struct update_worktree *worktree = repos_worktree_of(repo, &name);
    /* The git of a session prunes the worktrees that it cannot see. */
    if (!worktree || strcmp(name, "worktrees") == 0)
        return !side_exists(&change->draft);
    return !worktree->is_made && replay_is_state(name);
}

/* A file can stay only if both sides have nothing but directories on the way to it. */
static bool can_stay(const struct change *change)
{
    for (const struct change *above = change->parent; above; above = above->parent) {
        if ((side_exists(&above->host) && !side_is_dir(&above->host)) ||
            (side_exists(&above->draft) && !side_is_dir(&above->draft)))
            return false;
    }
    return !change_is_moved(change) && !change->from && !change->to;
}

/* Neither snapshot has a version of an ignored file, so an update changes nothing about it. */
static bool is_live(const struct update_layer *layer, const struct change *change)
{
    return snapshot_is_live(layer->sides[REPLAY_HOST], change->path) && !change->has_new_base &&
           (!side_exists(&change->base) ||
            snapshot_is_live(layer->sides[REPLAY_BASE], change->path));
}

static bool host_left_alone(const struct change *change)
{
    const struct origin *origin = &change->origin;
    const struct side *host = &change->host;
    if (change->has_new_base || !origin->path || !side_exists(host))
        return !change->has_new_base && !origin->path && !side_exists(host);
    return host->ino == origin->ino && host->size == origin->size && !side_is_dir(host) &&
           host->mtime_ns == origin->mtime_ns && host->ctime_ns == origin->ctime_ns;
}

/* Both have added to the end, which a merge of lines takes for a conflict. 1 if that is all. */
static int join_additions(struct change *change)
{
    const struct side *sides[] = {&change->base, &change->host, &change->draft};
    autobuffer struct buffer base = {0}, host = {0}, draft = {0};
    struct buffer *texts[] = {&base, &host, &draft};
    for (size_t i = 0; i < ARRAY_SIZE(sides); i++) {
        if (!S_ISREG(sides[i]->mode) || sides[i]->size > LIST_SIZE_MAX ||
            side_read(sides[i], texts[i]) < 0 || texts[i]->length < base.length ||
            memcmp(texts[i]->data, base.data, base.length) != 0)
            return 0;
    }
    if (host.length && host.data[host.length - 1] != '\n')
        return 0;
    buffer_append(&host, draft.data + base.length, draft.length - base.length);
    change->result = change->draft;
    change->result.where = SIDE_MEMORY;
    change->result.size = host.length;
    change->is_merged = true;
    return (change->result.data = buffer_steal(&host)) ? 1 : -ENOMEM;
}

/* 1 if a conflict in one of git's own files has an answer, which is then the result. */
static int settle_git_file(const struct update *update, struct change *change)
{
    const char *name;
    const struct update_repo *repo = repos_holding(update, change, &name);
    if (!repo || !repos_worktree_of(repo, &name) || side_is_dir(&change->draft) ||
        side_is_dir(&change->host))
        return 0;
    if (matches(SETTINGS, name))
        return matches(LISTS, name) ? join_additions(change) : 0;
    change->result = change->draft;
    return 1;
}

/* Whether the session could read the outcome of a merge, but not the host's part in it. */
static bool would_disclose(const struct update *update, const struct update_layer *layer,
                           const struct change *change)
{
    if (change->from && files_judge(update, layer, change->from->path).level < VERDICT_READ)
        return true;
    const struct policy_profile *profile = update->pinner->profile;
    const struct side *host = change->from ? &change->from->host : &change->host;
    /* A copy that has kept the host's owners gets the host's new mode too. */
    if (!profile->user || profile->uid == 0 || profile->uid == host->uid ||
        (change->result.uid == host->uid && change->result.gid == host->gid))
        return false;
    return !(host->mode & (profile->gid == host->gid ? S_IRGRP : S_IROTH));
}

/* Merged by lines, a key could land in another section, or a remote get two addresses. */
static bool needs_merge_by_keys(const struct update *update, const struct update_layer *layer,
                                const struct change *change)
{
    if (!(change->conflict || change->is_merged) || !config_change_is_known(change))
        return false;
    autofree char *shown = path_join(layer->overlay->manifest.mount_path, change->path);
    return !shown || judge_path(update->pinner->judge, shown, 0).guard;
}

static int conclude(struct update *update, const struct update_layer *layer, struct change *change)
{
    struct error why;
    int merged = needs_merge_by_keys(update, layer, change)
                     ? config_change_merge(change, update->pinner->policy, &why)
                     : 0;
    if (merged == -EEXIST)
        conflicts_add(update, layer, change->path, "%s",
                      requester.is_confined ? "the settings of both sides cannot be merged"
                                            : why.message);
    if (merged < 0)
        return merged == -EEXIST ? 0 : merged;
    int settled = change->conflict ? settle_git_file(update, change) : 0;
    if (settled < 0)
        return settled;
    if (change->conflict && !settled)
        conflicts_add(update, layer, change->path, "%s", change->conflict);
    else if (change->is_merged && would_disclose(update, layer, change))
        conflicts_add(update, layer, change->path,
                      "%s, and the session may not read the host's version",
                      change->from ? "the draft renamed it" : "both changed it");
    change->acts |= settled;
    /* A link to the old file costs nothing, and its record still describes the host's. */
    if (change->fate == FATE_CHOSEN && change->draft.where == SIDE_TREE &&
        !side_is_dir(&change->draft) && can_stay(change) && host_left_alone(change)) {
        change->fate = FATE_UNCHOSEN;
        change->acts = false;
    }
    const char *name;
    update->report->merged +=
        change->acts && change->is_merged && !repos_holding(update, change, &name);
    if (change->fate == FATE_GIT)
        change->fate = FATE_CHOSEN;
    return 0;
}

int files_merge(struct update *update, struct error *err)
{
    EACH_LAYER (layer, update) {
        overlay_sort(layer->overlay);
        EACH_CHANGE (change, layer->overlay) {
            change->fate = is_superseded(update, change)                ? FATE_GIT
                           : is_live(layer, change) && can_stay(change) ? FATE_IGNORED
                                                                        : FATE_CHOSEN;
        }
        EACH_CHANGE (change, layer->overlay) {
            struct change *source = change_is_moved(change) ? change_source(change) : NULL;
            if (source && source->fate == FATE_IGNORED)
                source->fate = FATE_CHOSEN;
            if (change->from && (change->fate == FATE_GIT || change->from->fate == FATE_GIT))
                change_unpair(change);
        }
    }
    int result = review_resolve(update->review, err);
    EACH_LAYER (layer, update) {
        EACH_CHANGE (change, layer->overlay) {
            if (result == 0 && (result = conclude(update, layer, change)) < 0)
                return change_fail(change, result, "merge", err);
        }
    }
    return result;
}
