#include "sidecar/run/denials.h"

#include <string.h>
#include <utlist.h>

#include "base/path.h"
#include "base/table.h"

enum {
    LISTED_MAX = 100,
    SUMMARY_LINES = 10, /* unless there are more causes */
    CAUSES_MAX = LISTED_MAX,
    GROUPS_MAX = 6,   /* of one cause; one more takes all other paths */
    EXAMPLES_MAX = 3, /* a summary names each path of a group that has no more */
};

/* The order in which denials get a place in a list that is too short for all. */
enum rank {
    FIRST_OF_CAUSE,
    FIRST_OF_GROUP,
    EXAMPLE,
    FURTHER,
    RANK_COUNT,
};

struct group {
    char *first;     /* path */
    char *name;      /* that its paths have in common; NULL while it has one */
    char *directory; /* that holds them all; "" if they are not paths */
    uint64_t paths, times;
};

struct cause {
    char *key;
    struct group groups[GROUPS_MAX + 1];
    size_t group_count;
    struct cause *next;
};

struct entry {
    json_t *denial;
    struct group *group;
    enum rank rank;
    UT_hash_handle hh;
    char key[];
};

struct denials {
    struct cause *causes;
    size_t cause_count;
    struct entry *entries; /* in the order of their first time */
    uint64_t distinct;     /* one that was not kept counts each time */
};

struct denials *denials_new(void)
{
    return calloc(1, sizeof(struct denials));
}

void denials_free(struct denials *denials)
{
    if (!denials)
        return;
    struct entry *entry = denials->entries;
    HASH_CLEAR(hh, denials->entries);
    for (struct entry *next; entry; entry = next) {
        next = entry->hh.next;
        json_decref(entry->denial);
        free(entry);
    }
    for (struct cause *cause = denials->causes, *next; cause; cause = next) {
        next = cause->next;
        for (size_t i = 0; i < cause->group_count; i++) {
            free(cause->groups[i].first);
            free(cause->groups[i].name);
            free(cause->groups[i].directory);
        }
        free(cause->key);
        free(cause);
    }
    free(denials);
}

static struct cause *cause_of(struct denials *denials, const struct audit_record *record)
{
    /* A question's reason names its path. */
    autofree char *key =
        text_format("%s %s", record->action, record->kind == LOG_ASKED ? "" : record->detail);
    for (struct cause *cause = denials->causes; key && cause; cause = cause->next)
        if (strcmp(cause->key, key) == 0)
            return cause;
    struct cause *cause =
        key && denials->cause_count < CAUSES_MAX ? calloc(1, sizeof *cause) : NULL;
    if (!cause)
        return NULL;
    cause->key = steal_pointer(&key);
    LL_PREPEND(denials->causes, cause);
    denials->cause_count++;
    return cause;
}

/* Whether `path` or its directory is called `name`. */
static bool has_name(const char *path, const char *name)
{
    autofree char *dir = *path == '/' ? path_parent(path) : NULL;
    return strcmp(path_name(path), name) == 0 || (dir && strcmp(path_name(dir), name) == 0);
}

/* A group's second path decides which name it is about. */
static bool take_into(struct group *group, const char *path)
{
    if (group->name)
        return has_name(path, group->name);
    autofree char *dir = *group->first == '/' ? path_parent(group->first) : NULL;
    if (has_name(path, path_name(group->first)))
        group->name = strdup(path_name(group->first));
    else if (dir && has_name(path, path_name(dir)))
        group->name = strdup(path_name(dir));
    return group->name != NULL;
}

static void widen_directory(char *directory, const char *path)
{
    while (*directory && directory[1] && !path_below(path, directory)) {
        char *slash = strrchr(directory, '/');
        slash[slash == directory] = '\0';
    }
}

static struct group *group_of(struct cause *cause, const char *path)
{
    for (size_t i = 0; i < cause->group_count; i++)
        if (i == GROUPS_MAX || take_into(&cause->groups[i], path))
            return &cause->groups[i];
    autofree char *first = strdup(path), *directory = strdup(*path == '/' ? path : "");
    if (!first || !directory)
        return NULL;
    struct group *group = &cause->groups[cause->group_count++];
    *group = (struct group){.first = steal_pointer(&first), .directory = steal_pointer(&directory)};
    return group;
}

static void keep(struct denials *denials, const char *key, struct group *group, enum rank rank,
                 const struct audit_record *record)
{
    struct entry *entry = malloc(sizeof *entry + strlen(key) + 1);
    autojson json_t *denial = json_pack(
        "{so so so sI so*}", "action", json_text(record->action), "path", json_text(record->path),
        "reason", json_text(record->detail), "count", (json_int_t)record->count, "hint",
        *record->hint ? json_text(record->hint) : NULL);
    if (entry && denial) {
        *entry = (struct entry){denial, group, rank};
        memcpy(entry->key, key, strlen(key) + 1);
        HASH_ADD_STR(denials->entries, key, entry);
    }
    if (entry && denial && entry->hh.tbl)
        json_incref(denial);
    else
        free(entry);
}

void denials_add(struct denials *denials, const struct audit_record *record)
{
    autofree char *key = text_format("%s %s\n%s", record->action, record->path, record->detail);
    struct entry *entry = NULL;
    if (key)
        HASH_FIND_STR(denials->entries, key, entry);
    if (entry) {
        json_t *count = json_object_get(entry->denial, "count");
        json_integer_set(count, json_integer_value(count) + (json_int_t)record->count);
        entry->group->times += record->count;
        return;
    }
    denials->distinct++;
    struct cause *cause = key ? cause_of(denials, record) : NULL;
    struct group *group = cause ? group_of(cause, record->path) : NULL;
    if (!group)
        return;
    widen_directory(group->directory, record->path);
    group->times += record->count;
    enum rank rank = ++group->paths > EXAMPLES_MAX ? FURTHER
                     : group->paths > 1            ? EXAMPLE
                     : group == cause->groups      ? FIRST_OF_CAUSE
                                                   : FIRST_OF_GROUP;
    if (rank != FURTHER || HASH_COUNT(denials->entries) < LISTED_MAX)
        keep(denials, key, group, rank, record);
}

static bool stands_for_group(const struct entry *entry)
{
    return entry->group->paths > EXAMPLES_MAX;
}

static bool is_candidate(const struct entry *entry, bool grouped)
{
    return !grouped || !stands_for_group(entry) || entry->rank <= FIRST_OF_GROUP;
}

/* Shares out `room` places. Every cause gets one, even if that takes more. */
static void share_places(const struct denials *denials, bool grouped, size_t room,
                         size_t places[RANK_COUNT])
{
    for (const struct entry *entry = denials->entries; entry; entry = entry->hh.next)
        places[entry->rank] += is_candidate(entry, grouped);
    for (enum rank rank = 0; rank < RANK_COUNT; rank++) {
        if (rank != FIRST_OF_CAUSE && places[rank] > room)
            places[rank] = room;
        room -= places[rank] < room ? places[rank] : room;
    }
}

static json_t *list(const struct denials *denials, bool grouped, size_t room)
{
    size_t places[RANK_COUNT] = {0};
    share_places(denials, grouped, room, places);
    autojson json_t *items = json_array();
    uint64_t listed = 0;
    for (const struct entry *entry = denials->entries; entry; entry = entry->hh.next) {
        if (!is_candidate(entry, grouped) || places[entry->rank] == 0)
            continue;
        places[entry->rank]--;
        json_t *item = json_deep_copy(entry->denial);
        const struct group *group = grouped && stands_for_group(entry) ? entry->group : NULL;
        if (group)
            json_object_update_new(item, json_pack("{sI so}", "count", (json_int_t)group->times,
                                                   "directory", json_text(group->directory)));
        if (json_array_append_new(items, item) < 0)
            return NULL;
        listed += group ? group->paths : 1;
    }
    return json_pack("{sO sI}", "denials", items, "more_denials",
                     (json_int_t)(denials->distinct - listed));
}

json_t *denials_describe(const struct denials *denials)
{
    json_t *report = list(denials, false, LISTED_MAX);
    if (denials->distinct > SUMMARY_LINES)
        json_object_set_new(report, "denial_summary", list(denials, true, SUMMARY_LINES));
    return report;
}
