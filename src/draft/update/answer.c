/* Taking in what sbxfs-replay has answered. It can change only what the session could have. */
#include <fcntl.h>
#include <fnmatch.h>

#include "base/path.h"
#include "draft/content.h"
#include "draft/review/repository.h"
#include "draft/review/requester.h"
#include "draft/update/internal.h"

#define BORROWS                                                                                    \
    "; update cannot use the objects that it borrows, so first copy them: git repack -a -d"

enum {
    COMPARED_SIZE_MAX = 64 << 20,
};

typedef int record_fn(struct update *update, struct update_repo *repo,
                      const struct replay_record *record);

/* Relative, and without "." or "..". */
static bool is_plain_path(const char *path)
{
    autofree char *normal = path_normalize(path);
    return normal && strcmp(normal + 1, path) == 0;
}

static int each_record(struct update *update, record_fn *act, const char *verb, struct error *err)
{
    struct wire in = {update->answer.data, update->answer.length};
    struct update_repo *repo = NULL, *next = update->repos;
    struct replay_record record;
    while (update->repos && replay_next(&in, &record)) {
        if (record.kind == REPLAY_REPOSITORY) {
            next = (repo = next) ? next->next : NULL;
            continue;
        }
        if ((in.failed = !repo || !is_plain_path(record.path)))
            break;
        if (record.kind == REPLAY_FAILURE)
            return error_set(err, EIO, "cannot %s %s/%s: %s%s", verb,
                             repo->dir->overlay->manifest.host_dir, repo->dir->path, record.data,
                             repo->borrows ? BORROWS : "");
        int result = act(update, repo, &record);
        if (result < 0)
            return change_fail(repo->dir, result, verb, err);
    }
    if (in.failed || next)
        return error_set(err, EPROTO, "the answer of " REPLAY_PROGRAM " is malformed");
    return 0;
}

/* The layer that has the worktree's file, or NULL. *full is its path on the host, if that is known.
 */
static struct update_layer *locate(const struct update *update, const struct update_repo *repo,
                                   const struct replay_record *record, char **full,
                                   const char **path)
{
    bool is_known = record->place > 0 && record->place <= repo->worktree_count;
    const char *top = is_known ? repo->worktrees[record->place - 1].top : NULL;
    *full = top ? path_join(top, record->path) : NULL;
    return *full ? repos_locate(update, repo, *full, path) : NULL;
}

/* What git would call a side's file, if it converts nothing; "" for none, and "?" if unknown. */
static struct object_id id_of(const struct update_repo *repo, const struct update_layer *layer,
                              enum replay_side which, const char *path)
{
    struct object_id id = {""};
    struct roots roots = {.host = layer->sides[which]};
    struct repository format = {.hash = repo->flags & REPLAY_SHA256 ? HASH_SHA256 : HASH_SHA1};
    struct side side;
    autobuffer struct buffer content = {0};
    if (side_of_host(&side, &roots, path) < 0 ||
        (side_exists(&side) &&
         (!side_is_blob(&side) || side.size > COMPARED_SIZE_MAX || side_read(&side, &content) < 0 ||
          repository_blob_id(&format, &content, &id) < 0)))
        return (struct object_id){"?"};
    return id;
}

/*
 * Whether the host's version of a file can stand for the session's: the host has what the session
 * made of it in the end, or the session only committed what the host had left uncommitted.
 */
static bool is_settled(const struct update_repo *repo, const struct update_layer *layer,
                       const char *path, const char *last)
{
    struct object_id host = id_of(repo, layer, REPLAY_HOST, path);
    if (*last && (strcmp(last, host.hex) == 0 ||
                  strcmp(last, id_of(repo, layer, REPLAY_BASE, path).hex) == 0))
        return true;
    return strlen(host.hex) > 1 &&
           strcmp(host.hex, id_of(repo, layer, REPLAY_DRAFT, path).hex) == 0;
}

static int take_conflict(struct update *update, struct update_repo *repo,
                         const struct replay_record *record)
{
    autofree char *full = NULL;
    const char *path = NULL;
    const struct update_layer *layer = locate(update, repo, record, &full, &path);
    autofree char *shown = full ? requester_path(full) : NULL;
    if (!layer || !is_settled(repo, layer, path, record->id))
        conflicts_add(update, layer, layer ? path : shown ?: record->path,
                      "%s conflicts with the host's commits", record->data);
    return 0;
}

static int note_conflict(struct update *update, struct update_repo *repo,
                         const struct replay_record *record)
{
    autofree char *full = NULL;
    const char *path = NULL;
    const struct update_layer *layer =
        record->kind == REPLAY_CONFLICT ? locate(update, repo, record, &full, &path) : NULL;
    if (!layer || repo->pinned.length > COMPARED_SIZE_MAX)
        return 0;
    const struct roots roots = {.host = layer->sides[REPLAY_BASE]};
    struct side side;
    autobuffer struct buffer content = {0};
    if (side_of_host(&side, &roots, path) == 0 && S_ISREG(side.mode) &&
        side.size <= COMPARED_SIZE_MAX && side_read(&side, &content) == 0)
        replay_put(&repo->pinned,
                   (struct replay_record){REPLAY_PINNED, record->path, 0, content.data,
                                          content.length, .place = record->place});
    return repo->pinned.failed ? -ENOMEM : 0;
}

int answer_note_conflicts(struct update *update, struct error *err)
{
    int result = each_record(update, note_conflict, "replay the commits of", err);
    for (const struct update_repo *repo = update->repos; repo && result == 0; repo = repo->next)
        result = repo->pinned.length > 0;
    return result;
}

/*
 * Against a new base the draft's file counts as changed, even if the session never touched it. So
 * by its choice of HEAD a session could take back the host's change to a protected file.
 */
static bool may_change(const struct update *update, const struct update_layer *layer,
                       const char *path)
{
    struct verdict verdict = files_judge(update, layer, path);
    return verdict.level == VERDICT_WRITE && !verdict.immovable && !verdict.above_rule;
}

/* Only where the pinned file was the committed one. Else that is still the closer base. */
static int take_new_base(struct update *update, struct update_repo *repo,
                         const struct replay_record *record)
{
    autofree char *full = NULL;
    const char *path = NULL;
    struct update_layer *layer = locate(update, repo, record, &full, &path);
    if (!layer || !may_change(update, layer, path) ||
        strcmp(id_of(repo, layer, REPLAY_BASE, path).hex, record->id) != 0)
        return 0;
    return files_set_base(layer, path, record);
}

static int read_record(struct update *update, struct update_repo *repo,
                       const struct replay_record *record)
{
    switch (record->kind) {
    case REPLAY_CONFLICT:
        return take_conflict(update, repo, record);
    case REPLAY_NEW_BASE:
        return take_new_base(update, repo, record);
    case REPLAY_REFUSAL:
        conflicts_add(update, repo->layer, repo->dir->path, "%s", record->data);
        return 0;
    case REPLAY_REPLAYED:
        update->report->replayed += record->number;
        return 0;
    case REPLAY_DROPPED:
        update->report->dropped += record->number;
        return 0;
    default:
        return 0;
    }
}

int answer_read(struct update *update, struct error *err)
{
    return each_record(update, read_record, "replay the commits of", err);
}

static int write_record(struct update *update, struct update_repo *repo,
                        const struct replay_record *record)
{
    if (record->kind != REPLAY_FILE && record->kind != REPLAY_REMOVAL)
        return 0;
    const char *name = record->path;
    bool is_pack = record->kind == REPLAY_FILE &&
                   fnmatch("objects/pack/pack-+([0-9a-f]).@(pack|idx)", name, FNM_EXTMATCH) == 0;
    if (!is_pack && (!repos_worktree_of(repo, &name) || !replay_is_state(name)))
        return -EPROTO;
    autofree char *path = content_join(repo->dir->path, record->path);
    struct source *successor = repo->layer->successor;
    if (!path || record->kind == REPLAY_REMOVAL)
        return path ? successor->ops->remove(successor, path, false) : -ENOMEM;
    const struct policy_profile *profile = update->pinner->profile;
    struct side side = {SIDE_MEMORY,
                        .data = (char *)record->data,
                        .mode = S_IFREG | (repo->dir->draft.mode & (is_pack ? 0444 : 0666)),
                        .uid = profile->user ? profile->uid : geteuid(),
                        .gid = profile->user ? profile->gid : getegid(),
                        .size = record->length,
                        .mtime_ns = record->number};
    return successor_put(successor, path, &side);
}

/* A ref may take the place of a directory of others that are gone. */
static int write_removal(struct update *update, struct update_repo *repo,
                         const struct replay_record *record)
{
    return record->kind == REPLAY_REMOVAL ? write_record(update, repo, record) : 0;
}

static int write_file(struct update *update, struct update_repo *repo,
                      const struct replay_record *record)
{
    return record->kind == REPLAY_FILE ? write_record(update, repo, record) : 0;
}

int answer_write(struct update *update, struct error *err)
{
    return each_record(update, write_removal, "update the draft's", err)
               ?: each_record(update, write_file, "update the draft's", err);
}
