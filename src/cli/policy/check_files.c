/* Rules go by path. These are the files whose content a session can reach by another. */
#include <fts.h>
#include <string.h>

#include "base/path.h"
#include "base/table.h"
#include "cli/policy/check.h"
#include "policy/builtin/git.h"
#include "policy/match/judge.h"

/* The strictest and the loosest name of a file that has several. */
struct linked {
    struct {
        uint64_t dev, ino;
    } key;
    const char *strict, *loose;
    enum verdict_level strict_level, loose_level;
    unsigned line;
    UT_hash_handle hh;
};

/* A file that git tracks, or that has more than one name. */
struct suspect {
    const char *path;
    const char *objects; /* if it is tracked: the workspace path of git's store, or "" */
    uint64_t dev, ino;
};

/* The sources are read once, and then each profile judges what was found. */
struct search {
    struct check *check;
    const struct policy_mount *mount;
    struct buffer suspects;
    const char *worktree, *objects; /* of the last tracked file */
    struct arena arena;
};

struct trial {
    struct check *check;
    struct judge *judge;
    struct linked *linked;
    struct arena arena;
};

static const char *adjective(enum verdict_level level)
{
    static const char *const words[] = {[VERDICT_ASK] = "under an ask rule",
                                        [VERDICT_READ] = "read-only",
                                        [VERDICT_DENY] = "denied",
                                        [VERDICT_HIDE] = "hidden"};
    return words[level];
}

/* Where the current mount shows `dir`/`name`; NULL also if a nested mount covers that. */
static const char *shown_here(struct search *search, const char *dir, const char *name)
{
    autofree char *host = path_join(dir, name);
    autofree char *path = host ? mount_shows(search->mount, host) : NULL;
    return path && policy_find_mount(search->check->policy, path) == search->mount
               ? arena_text(&search->arena, path)
               : NULL;
}

static void add_suspect(struct search *search, struct suspect suspect)
{
    if (suspect.path)
        buffer_append(&search->suspects, &suspect, sizeof suspect);
}

static void take_tracked(void *context, const struct repository *repository, const char *name,
                         size_t length)
{
    (void)length;
    struct search *search = context;
    const char *worktree = repository->worktree;
    if (worktree != search->worktree)
        search->objects = shown_here(search, worktree, ".git/objects");
    search->worktree = worktree;
    add_suspect(search, (struct suspect){shown_here(search, worktree, name),
                                         search->objects ? search->objects : ""});
}

static void search_repository(struct search *search, const char *worktree)
{
    struct survey survey;
    struct repository repository;
    struct error err;
    int result = survey_begin(&survey, worktree, NULL, &err);
    if (result == 0 && git_find(&survey, worktree, &repository))
        result = git_protect(&survey, worktree, &repository, take_tracked, search, &err);
    struct policy *scratch = survey_end(&survey, result, &err);
    if (!scratch)
        check_warn(search->check, search->mount->line, "cannot tell what git tracks: %s",
                   err.message);
    policy_unref(scratch);
    search->worktree = NULL;
}

static void search_mount(struct search *search)
{
    const struct policy_mount *mount = search->mount;
    autofree char *dir = mount->source_is_file ? path_parent(mount->source) : strdup(mount->source);
    autofree char *around = dir ? policy_builtin_root(dir, NULL) : NULL;
    if (around && strcmp(around, mount->source) != 0)
        search_repository(search, around);

    /* Another file system cannot hold a link into this one, and may be a mount of sbxfs. */
    FTS *walk = fts_open((char *[]){(char *)mount->source, NULL},
                         FTS_PHYSICAL | FTS_NOCHDIR | FTS_XDEV, NULL);
    search->check->failed |= !walk;
    for (FTSENT *entry; walk && (entry = fts_read(walk));) {
        const struct stat *st = entry->fts_statp;
        if (entry->fts_info == FTS_F && st->st_nlink > 1)
            add_suspect(search, (struct suspect){shown_here(search, entry->fts_path, ""), NULL,
                                                 st->st_dev, st->st_ino});
        if (entry->fts_info != FTS_DP && strcmp(entry->fts_name, ".git") == 0) {
            autofree char *worktree = path_parent(entry->fts_path);
            if (worktree)
                search_repository(search, worktree);
        }
    }
    if (walk)
        fts_close(walk);
}

static void judge_tracked(struct trial *trial, const struct suspect *file,
                          const struct trail *trail)
{
    enum verdict_level level = trail->standing.floor;
    unsigned line = trail->rule ? trail->rule->line : 0;
    if (level < VERDICT_DENY)
        return;
    if (*file->objects && judge_path(trial->judge, file->objects, JUDGE_DIR).level <= VERDICT_READ)
        check_warn(trial->check, line,
                   "%s is %s, but git tracks it: a session can read it from the repository%s",
                   file->path, adjective(level),
                   level == VERDICT_HIDE ? ", and git takes it for deleted" : "");
    else if (level == VERDICT_HIDE)
        check_warn(trial->check, line,
                   "%s is hidden, but git tracks it: it is in every copy of the repository",
                   file->path);
}

static void judge_link(struct trial *trial, const struct suspect *name, const struct trail *trail)
{
    struct linked fresh = {{name->dev, name->ino}, .loose_level = VERDICT_DENY}, *file;
    HASH_FIND(hh, trial->linked, &fresh.key, sizeof fresh.key, file);
    if (!file) {
        if (!(file = arena_array(&trial->arena, 1, sizeof *file)))
            return;
        *file = fresh;
        HASH_ADD(hh, trial->linked, key, sizeof file->key, file);
    }
    if (trail->standing.floor > file->strict_level) {
        file->strict = name->path;
        file->strict_level = trail->standing.floor;
        file->line = trail->rule ? trail->rule->line : 0;
    }
    if (trail->verdict.level < file->loose_level) {
        file->loose = name->path;
        file->loose_level = trail->verdict.level;
    }
}

static void judge_suspects(struct check *check, const struct buffer *suspects, const char *profile)
{
    struct trial trial = {
        check, judge_new(check->policy, &(struct judge_settings){.profile = profile}, NULL)};
    const struct suspect *items = (const void *)suspects->data;
    for (size_t i = 0; trial.judge && i < suspects->length / sizeof *items; i++) {
        struct trail trail;
        judge_follow(trial.judge, items[i].path, 0, &trail);
        (items[i].objects ? judge_tracked : judge_link)(&trial, &items[i], &trail);
    }
    for (const struct linked *file = trial.linked; file; file = file->hh.next)
        if (file->loose && file->loose_level < file->strict_level)
            check_warn(check, file->line,
                       "%s is %s, but %s is a hard link to it, which a session can %s",
                       file->strict, adjective(file->strict_level), file->loose,
                       file->strict_level >= VERDICT_DENY ? "read" : "change");
    check->failed |= !trial.judge || trial.arena.failed;
    HASH_CLEAR(hh, trial.linked);
    arena_free(&trial.arena);
    judge_free(trial.judge);
}

void check_files(struct check *check)
{
    const struct policy *policy = check->policy;
    struct search search = {check};
    for (size_t i = 0; i < policy->mount_count; i++) {
        search.mount = &policy->mounts[i];
        if (search.mount->type == MOUNT_DIR)
            search_mount(&search);
    }
    for (size_t i = 0; i < policy->profile_count; i++)
        judge_suspects(check, &search.suspects, policy->profiles[i].name);
    check->failed |= search.suspects.failed || search.arena.failed;
    buffer_free(&search.suspects);
    arena_free(&search.arena);
}
