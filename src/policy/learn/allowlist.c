#include "policy/learn/allowlist.h"

#include <ctype.h>
#include <limits.h>
#include <string.h>
#include <sys/param.h>

#include "base/dir.h"
#include "base/path.h"
#include "base/table.h"
#include "policy/match/judge.h"
#include "policy/match/need.h"

enum {
    ENTRIES_MAX = POLICY_ALLOW_MAX / 2
};

/* One more than the access of the entry that grants it. */
enum use {
    USE_NOTHING,
    USE_LIST,
    USE_READ,
    USE_WRITE,
};

struct used_path {
    const char *path, *last; /* `last` is the path's final component */
    struct used_path *parent, *children;
    enum use need;
    bool listed;              /* the session read the directory's names */
    bool created_first;       /* its first change was its creation */
    bool has_entry;           /* the session's own allowlists name it */
    json_int_t net_creations; /* creations less removals */
    UT_hash_handle hh;
};

struct needs {
    struct judge *judge;
    const struct allow_list *narrowed;
    struct used_path root;
    struct arena arena;
};

struct needs *needs_new(struct judge *judge, const struct allow_list *narrowed)
{
    struct needs *needs = calloc(1, sizeof *needs);
    if (needs)
        *needs = (struct needs){judge, narrowed, {"/", ""}};
    return needs;
}

static void free_children(struct used_path *dir)
{
    for (struct used_path *child = dir->children; child; child = child->hh.next)
        free_children(child);
    HASH_CLEAR(hh, dir->children);
}

void needs_free(struct needs *needs)
{
    if (!needs)
        return;
    free_children(&needs->root);
    arena_free(&needs->arena);
    free(needs);
}

/* The log writes bytes that are no UTF-8 as \xNN, and YAML cannot hold them at all. */
static bool can_be_written(const char *name, size_t length)
{
    for (size_t i = 0; i + 3 < length; i++)
        if (name[i] == '\\' && name[i + 1] == 'x' && isxdigit((unsigned char)name[i + 2]))
            return false;
    return true;
}

/* The name for `path`, or for the deepest directory above it that a policy can spell. */
static struct used_path *find(struct needs *needs, const char *path, bool *whole)
{
    struct used_path *dir = &needs->root, *child;
    const char *at = path;
    for (size_t length; *(at += strspn(at, "/")); at += length, dir = child) {
        length = strcspn(at, "/");
        size_t start = (size_t)(at - path);
        HASH_FIND(hh, dir->children, at, length, child);
        if (child)
            continue;
        if (start + length >= PATH_MAX || !can_be_written(at, length) ||
            !(child = arena_array(&needs->arena, 1, sizeof *child)) ||
            !(child->path = arena_copy(&needs->arena, path, start + length)))
            break;
        child->last = child->path + start;
        child->parent = dir;
        HASH_ADD_KEYPTR(hh, dir->children, child->last, length, child);
        needs->arena.failed |= !child->hh.tbl;
    }
    *whole = !*at;
    return dir;
}

/* The most that the session's mounts and allowlists give on a directory. */
static enum use most_granted(const struct needs *needs, const struct used_path *name)
{
    struct path_walk walk;
    judge_walk(needs->judge, name->path, JUDGE_DIR, &walk);
    enum access access = grants_access(&walk.inherited.grants);
    return access || walk.verdict.level == VERDICT_PASSAGE ? USE_LIST + access : USE_NOTHING;
}

/* Lets a directory stand in for names below it, if the session has that much. */
static void widen(const struct needs *needs, struct used_path *dir, enum use need)
{
    if (dir->need < need && need <= most_granted(needs, dir))
        dir->need = need;
}

static struct used_path *note(struct needs *needs, const char *path, enum use need,
                              json_int_t creations)
{
    bool whole;
    struct used_path *name = find(needs, path, &whole);
    if (!whole) {
        widen(needs, name, MAX(need, USE_READ));
        return name;
    }
    name->created_first |= creations > 0 && name->need < USE_WRITE;
    name->net_creations += creations;
    name->need = MAX(name->need, need);
    /* Git names its files by their content, and moves them into packs at any time. */
    for (struct used_path *dir = name->parent; dir && need > USE_LIST; dir = dir->parent)
        if (strcmp(dir->last, ".git") == 0)
            widen(needs, dir, need);
    return name;
}

bool needs_add(struct needs *needs, const json_t *record)
{
    static const struct effect {
        const char *action;
        enum use need;
        int creations;
    } effects[] = {
        {"enter", USE_LIST},      {"list", USE_LIST},        {"read", USE_READ},
        {"create", USE_WRITE, 1}, {"remove", USE_WRITE, -1}, {"rename", USE_WRITE, -1},
        {NULL, USE_WRITE},
    };
    const char *action, *path, *to = NULL;
    json_int_t count;
    if (json_unpack((json_t *)record, "{ss ss s?s sI}", "action", &action, "path", &path, "to", &to,
                    "count", &count) < 0)
        return true;
    const struct effect *effect = effects;
    while (effect->action && strcmp(effect->action, action) != 0)
        effect++;
    if (!policy_find_mount(&needs->judge->policy->public, path))
        return effect->need == USE_LIST;
    note(needs, path, effect->need, effect->creations * count)->listed |= !strcmp(action, "list");
    if (to && *to == '/')
        note(needs, to, USE_WRITE, count);
    return true;
}

/* Whether it is the name of a file beside it with one of the usual endings. */
static bool is_temporary_for_sibling(const struct used_path *name)
{
    static const char *const endings[] = {".lock", ".tmp", ".new", "~", "-journal", "-wal", "-shm"};
    const struct used_path *stem = NULL;
    for (size_t i = 0; i < ARRAY_SIZE(endings) && !stem; i++)
        if (text_ends_with(name->last, endings[i]))
            HASH_FIND(hh, name->parent->children, name->last,
                      strlen(name->last) - strlen(endings[i]), stem);
    return stem != NULL;
}

static bool covers_all_of(const struct needs *needs, const struct used_path *dir);

static bool is_covered(const struct needs *needs, const struct used_path *dir, const char *last)
{
    const struct used_path *child;
    HASH_FIND_STR(dir->children, last, child);
    if (child)
        return child->need >= USE_READ || covers_all_of(needs, child);
    autofree char *path = path_join(dir->path, last);
    return path && !verdict_allows(judge_path(needs->judge, path, JUDGE_DIR).level, NEED_READ);
}

/* Whether the session listed a directory and then read all that it could in it. */
static bool covers_all_of(const struct needs *needs, const struct used_path *dir)
{
    const struct policy_mount *mount = policy_find_mount(&needs->judge->policy->public, dir->path);
    autofree char *host = dir->listed && mount && mount->type == MOUNT_DIR
                              ? path_join(mount->source, path_below(dir->path, mount->path))
                              : NULL;
    autodir struct dir entries = dir_open(AT_FDCWD, host);
    EACH_DIR_ENTRY (entry, &entries)
        if (!is_covered(needs, dir, entry->d_name))
            return false;
    return !entries.error;
}

static int by_name(const struct used_path *a, const struct used_path *b)
{
    return strcmp(a->last, b->last);
}

static void generalize(const struct needs *needs, struct used_path *dir)
{
    bool reads = false;
    HASH_SORT(dir->children, by_name);
    for (struct used_path *child = dir->children; child; child = child->hh.next) {
        generalize(needs, child);
        reads |= child->need == USE_READ;
        /* A file that came and went will have another name next time. */
        if (child->created_first && child->net_creations <= 0 && !is_temporary_for_sibling(child))
            widen(needs, dir, USE_WRITE);
    }
    if (reads && dir->need < USE_READ && covers_all_of(needs, dir))
        widen(needs, dir, USE_READ);
}

/*
 * Lets the deepest directories that hold more than `most` entries of a kind stand in for them.
 * Returns whether there was one.
 */
static bool coarsen(const struct needs *needs, struct used_path *dir, size_t most)
{
    size_t counts[USE_WRITE + 1] = {0};
    bool below = false;
    for (struct used_path *child = dir->children; child; child = child->hh.next) {
        below |= coarsen(needs, child, most);
        counts[child->need]++;
    }
    enum use before = dir->need;
    if (!below && counts[USE_LIST] + counts[USE_READ] > most)
        widen(needs, dir, USE_READ);
    if (!below && counts[USE_WRITE] > most)
        widen(needs, dir, USE_WRITE);
    return below || dir->need != before;
}

static bool leads_to_need(const struct used_path *dir)
{
    for (const struct used_path *child = dir->children; child; child = child->hh.next)
        if (child->need || leads_to_need(child))
            return true;
    return false;
}

/* `above` is what the entries so far give on `name`. */
static bool add_entries(const struct needs *needs, const struct used_path *name, enum use above,
                        json_t *allow)
{
    enum use entry = name->need > above ? name->need : USE_NOTHING;
    if (entry == USE_LIST && leads_to_need(name))
        entry = USE_NOTHING;
    /* What the session's allowlists set apart inside a directory stays apart. */
    enum use most = name->has_entry ? MAX(most_granted(needs, name), USE_LIST) : USE_WRITE;
    if (most < above)
        entry = most;
    bool good = !entry || json_object_set_new(allow, name->path,
                                              json_string(access_name(entry - USE_LIST))) == 0;
    above = entry == USE_LIST ? USE_NOTHING : entry ? entry : above;
    for (const struct used_path *child = name->children; good && child; child = child->hh.next)
        good = add_entries(needs, child, above, allow);
    return good;
}

static void mark_entries(struct needs *needs, const struct policy_allow *entries, size_t count)
{
    bool whole;
    for (size_t i = 0; i < count; i++)
        find(needs, entries[i].path, &whole)->has_entry = true;
}

json_t *needs_allowlist(struct needs *needs, bool *coarsened)
{
    const struct policy_profile *profile = needs->judge->profile;
    mark_entries(needs, profile->allow, profile->allow_count);
    mark_entries(needs, needs->narrowed->items, needs->narrowed->count);
    generalize(needs, &needs->root);
    *coarsened = false;
    for (size_t most = ENTRIES_MAX;;) {
        autojson json_t *allow = json_object();
        if (!allow || needs->arena.failed || !add_entries(needs, &needs->root, USE_NOTHING, allow))
            return NULL;
        if (json_object_size(allow) <= ENTRIES_MAX)
            return json_incref(allow);
        while (most && !coarsen(needs, &needs->root, most))
            most /= 2;
        if (!most)
            return json_incref(allow);
        *coarsened = true;
    }
}
