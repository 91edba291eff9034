#include "cli/workspace/fold.h"

#include <fnmatch.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/shell.h"
#include "cli/workspace/ignored_dirs.h"
#include "cli/workspace/output.h"

enum {
    BATCH = 1000,    /* records for one call of git */
    HOLD_MS = 1000,  /* so that a count can grow before it is printed */
    GROUPS_MAX = 32, /* that are counted side by side */
};

/* Records of one session and kind in one directory. */
struct group {
    json_t *last;
    size_t dir_length; /* in the path of `last` */
    size_t records;
    json_int_t count;
};

struct fold {
    struct ignored_dirs *ignored;
    json_t *queue;
    struct group groups[GROUPS_MAX];
    size_t group_count;
    int64_t due_ms;
    bool has_named_flag;
};

struct fold *fold_new(const struct workspace *workspace)
{
    struct fold *fold = isatty(STDOUT_FILENO) ? calloc(1, sizeof *fold) : NULL;
    if (!fold || !(fold->queue = json_array())) {
        free(fold);
        return NULL;
    }
    fold->ignored = ignored_dirs_new(workspace);
    return fold;
}

static bool may_fold(const json_t *record)
{
    const char *kind = output_text(record, "kind");
    return strcmp(kind, "change") == 0 || strcmp(kind, "read") == 0;
}

/* The length of the path of the directory that `path` is counted under, or 0. */
static size_t folded_dir(const struct fold *fold, const char *path)
{
    const char *git = strstr(path, "/.git/");
    /* These make the host's git run code, where a policy lets a session change them. */
    if (git && fnmatch("*/@(hooks?(/*)|config?(.worktree)|commondir)", git, FNM_EXTMATCH) == 0)
        return 0;
    return ignored_dirs_find(fold->ignored, path)
               ?: git ? (size_t)(git - path) + strlen("/.git")
                      : 0;
}

static void print_whole(const json_t *record)
{
    if (!output_record(record))
        puts("?");
}

static void print_count(struct fold *fold, const struct group *group)
{
    const json_t *last = group->last;
    const char *kind = output_text(last, "kind");
    autofree char *dir = strndup(output_text(last, "path"), group->dir_length + strlen("/"));
    autobuffer struct buffer quoted = {0};
    shell_quote(&quoted, dir ?: "?");
    output_line("%s %s %-7s %lld %ss in %s%s",
                output_local_time(json_get_integer(last, "time_ms")).text,
                output_text(last, "session"), "folded", group->count, kind, quoted.data ?: "?",
                fold->has_named_flag ? "" : " (--no-fold lists them)");
    fold->has_named_flag = true;
}

static int compare_groups(const void *a, const void *b)
{
    json_int_t first = json_get_integer(((const struct group *)a)->last, "id");
    json_int_t second = json_get_integer(((const struct group *)b)->last, "id");
    return (first > second) - (first < second);
}

static void print_groups(struct fold *fold)
{
    qsort(fold->groups, fold->group_count, sizeof *fold->groups, compare_groups);
    for (size_t i = 0; i < fold->group_count; i++) {
        const struct group *group = &fold->groups[i];
        if (group->records == 1)
            print_whole(group->last);
        else
            print_count(fold, group);
        json_decref(group->last);
    }
    fold->group_count = 0;
}

static bool belongs_to(const struct group *group, const json_t *record, size_t dir_length)
{
    const json_t *last = group->last;
    return group->dir_length == dir_length &&
           strncmp(output_text(last, "path"), output_text(record, "path"), dir_length) == 0 &&
           strcmp(output_text(last, "session"), output_text(record, "session")) == 0 &&
           strcmp(output_text(last, "kind"), output_text(record, "kind")) == 0;
}

static struct group *group_for(struct fold *fold, const json_t *record, size_t dir_length)
{
    for (size_t i = 0; i < fold->group_count; i++) {
        if (belongs_to(&fold->groups[i], record, dir_length))
            return &fold->groups[i];
    }
    if (fold->group_count == GROUPS_MAX)
        print_groups(fold);
    if (fold->group_count == 0)
        fold->due_ms = clock_monotonic_ms() + HOLD_MS;
    struct group *group = &fold->groups[fold->group_count++];
    *group = (struct group){.dir_length = dir_length};
    return group;
}

/* A rename or a link is folded only if both of its names would be. */
static void take(struct fold *fold, json_t *record)
{
    const char *to = json_get_string(record, "to");
    size_t dir_length = may_fold(record) ? folded_dir(fold, output_text(record, "path")) : 0;
    if (!dir_length || (to && !folded_dir(fold, to))) {
        print_groups(fold);
        print_whole(record);
        return;
    }
    struct group *group = group_for(fold, record, dir_length);
    json_decref(group->last);
    group->last = json_incref(record);
    group->records++;
    group->count += MAX(1, json_get_integer(record, "count"));
}

static void take_queue(struct fold *fold)
{
    ignored_dirs_ask(fold->ignored);
    for (size_t i = 0; i < json_array_size(fold->queue); i++)
        take(fold, json_array_get(fold->queue, i));
    json_array_clear(fold->queue);
}

void fold_add(struct fold *fold, json_t *record)
{
    if (may_fold(record)) {
        ignored_dirs_want(fold->ignored, output_text(record, "path"));
        ignored_dirs_want(fold->ignored, output_text(record, "to"));
    }
    bool is_queued = json_array_append(fold->queue, record) == 0;
    if (!is_queued || json_array_size(fold->queue) == BATCH)
        take_queue(fold);
    if (!is_queued)
        take(fold, record);
}

void fold_print(struct fold *fold, bool all)
{
    if (!fold)
        return;
    take_queue(fold);
    if (all || fold_wait_ms(fold) == 0)
        print_groups(fold);
}

int fold_wait_ms(const struct fold *fold)
{
    if (fold && json_array_size(fold->queue))
        return 0;
    return fold && fold->group_count ? (int)MAX(0, fold->due_ms - clock_monotonic_ms()) : -1;
}

void fold_end(struct fold *fold)
{
    if (!fold)
        return;
    fold_print(fold, true);
    ignored_dirs_free(fold->ignored);
    json_decref(fold->queue);
    free(fold);
}
