#include <string.h>

#include "base/dir.h"
#include "base/path.h"
#include "draft/checkpoint/history.h"
#include "draft/gc/gc.h"
#include "draft/review/undo/record.h"
#include "draft/status.h"
#include "ipc/client.h"
#include "ipc/layout.h"
#include "ipc/review_program.h"

static bool is_gone(const char *path)
{
    return *path && access(path, F_OK) < 0 && (errno == ENOENT || errno == ENOTDIR);
}

/* A policy file that is still there may have been given other sources since it was in force. */
static bool has_lost_all_sources(const struct policy *policy)
{
    size_t sources = 0, gone = 0;
    for (size_t i = 0; policy && i < policy->mount_count; i++) {
        const struct policy_mount *mount = &policy->mounts[i];
        sources += mount->type == MOUNT_DIR;
        gone += mount->type == MOUNT_DIR && is_gone(mount->source);
    }
    return policy && gone == sources && (sources || is_gone(policy->origin));
}

bool abandoned_source_is_gone(const struct workspace *workspace)
{
    if (workspace->builtin)
        return is_gone(workspace->origin);
    struct policy *last = workspace_restore_policy(workspace, NULL);
    struct policy *now = has_lost_all_sources(last) ? workspace_load_policy(workspace, NULL) : NULL;
    bool is_lost = has_lost_all_sources(now ?: last);
    policy_unref(last);
    policy_unref(now);
    return is_lost;
}

static bool is_anything(const char *path UNUSED)
{
    return true;
}

static bool has_unapplied_work(const char *path)
{
    return draft_is_empty(path, NULL) != 1;
}

/* Where work can lie in a workspace's folder. "*" stands for any name. */
static const struct place {
    const char *names[7];
    bool (*holds_work)(const char *path);
    const char *why;
} places[] = {
    {{DRAFT_JOURNAL}, is_anything, "an apply is not finished"},
    {{"sessions", "*", "draft"}, has_unapplied_work, "a draft has unapplied work"},
    {{"sessions", "*", LAYOUT_CHECKPOINTS}, history_has_asked, "a checkpoint was asked for"},
    {{"sessions", "*", "private", "*", "*"}, is_anything, "a private mount has files"},
    {{"sessions", "*", "runs", "*", "outbox", "*"}, is_anything, "an outbox has files"},
    {{"artifacts", "runs", "*"}, is_anything, "a run is still open"},
    {{"undelivered", "*", "*"}, is_anything, "it has results that were not delivered"},
    {{LAYOUT_RECOVERED, "*"}, is_anything, "it has files that were saved from an apply"},
    {{RECORDS_FOLDER, "*"}, record_is_kept, "an apply or discard can still be undone"},
};

/* What cannot be read may be work. */
static bool has_work(const char *path, const struct place *place, size_t depth)
{
    if (!path || is_gone(path))
        return !path;
    const char *name = place->names[depth];
    if (!name)
        return place->holds_work(path);
    if (strcmp(name, "*") != 0) {
        autofree char *below = path_join(path, name);
        return has_work(below, place, depth + 1);
    }
    autodir struct dir list = dir_open(AT_FDCWD, path);
    EACH_DIR_ENTRY (entry, &list) {
        autofree char *below = path_join(path, entry->d_name);
        /* A symlink that leads nowhere is a file too. */
        if ((!place->names[depth + 1] && place->holds_work == is_anything) ||
            has_work(below, place, depth + 1))
            return true;
    }
    return list.error && list.error != -ENOTDIR;
}

const char *abandoned_find_work(const struct workspace *workspace)
{
    for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
        if (has_work(workspace->dir, &places[i], 0))
            return places[i].why;
    }
    return NULL;
}

bool abandoned_is_in_use(const struct workspace *workspace)
{
    struct error err;
    autoclient struct client *client = client_open_running(workspace, &err);
    if (!client)
        return err.number != ESRCH;
    autojson json_t *list = client_call(client, json_pack("{ss}", "op", "session.list"), &err);
    size_t index;
    const json_t *item;
    json_array_foreach (json_object_get(list, "items"), index, item) {
        if (json_get_integer(item, "jobs") || json_get_integer(item, "runs") ||
            json_get_integer(item, "mounts"))
            return true;
    }
    return !list;
}
