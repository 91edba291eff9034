/* Rules go by path. These are the files whose content a session can reach by another. */
#include <fts.h>
#include <string.h>

#include "base/path.h"
#include "base/table.h"
#include "policy/builtin/git.h"
#include "policy/builtin/placeholder.h"
#include "policy/lint/lint.h"
#include "policy/match/judge.h"
#include "policy/match/need.h"

/* The strictest and the loosest name of a file that has several. */
struct hard_links {
    struct {
        uint64_t dev, ino;
    } key;
    const char *strict, *loose;
    enum verdict_level strict_level, loose_level;
    unsigned line;
    UT_hash_handle hh;
};

/* A file that git tracks, or that has more than one name. */
struct aliased_file {
    const char *path;
    const char *objects; /* if it is tracked: the workspace path of git's store, or "" */
    uint64_t dev, ino;
};

/* The sources are read once, and then each profile judges what was found. */
struct source_scan {
    struct lint *lint;
    const struct policy_mount *mount;
    struct buffer files;
    const char *worktree, *objects; /* of the last tracked file */
    struct arena arena;
};

struct profile_scan {
    struct lint *lint;
    struct judge *judge;
    struct hard_links *linked;
    struct arena arena;
};

static const char *adjective(enum verdict_level level)
{
    static const char *const words[VERDICT_WRITE + 1] = {[VERDICT_ASK] = "under an ask rule",
                                                         [VERDICT_READ] = "read-only",
                                                         [VERDICT_DENY] = "denied",
                                                         [VERDICT_HIDE] = "hidden"};
    return words[level];
}

/* Where the current mount shows `dir`/`name`; NULL also if a nested mount covers that. */
static const char *shown_here(struct source_scan *scan, const char *dir, const char *name)
{
    autofree char *host = path_join(dir, name);
    autofree char *path = host ? mount_shows(scan->mount, host) : NULL;
    return path && policy_find_mount(scan->lint->policy, path) == scan->mount
               ? arena_text(&scan->arena, path)
               : NULL;
}

static void add_file(struct source_scan *scan, struct aliased_file file)
{
    if (file.path)
        buffer_append(&scan->files, &file, sizeof file);
}

static void take_tracked(void *context, const struct git_dirs *repository, const char *name,
                         size_t length UNUSED)
{
    struct source_scan *scan = context;
    const char *worktree = repository->worktree;
    if (worktree != scan->worktree)
        scan->objects = shown_here(scan, worktree, ".git/objects");
    scan->worktree = worktree;
    add_file(scan, (struct aliased_file){shown_here(scan, worktree, name),
                                         scan->objects ? scan->objects : ""});
}

static void scan_repository(struct source_scan *scan, const char *worktree)
{
    struct loader loader;
    struct git_dirs repository;
    struct error err;
    int result = loader_begin(&loader, worktree, NULL, &err);
    if (result == 0 && git_find(&loader, worktree, &repository))
        result = git_protect(&loader, worktree, &repository, take_tracked, scan, &err);
    struct policy *scratch = loader_end(&loader, result, &err);
    if (!scratch)
        lint_warn(scan->lint, scan->mount->line, "cannot tell what git tracks: %s", err.message);
    else
        lint_git(scan->lint, scan->mount, worktree, scratch);
    policy_unref(scratch);
    scan->worktree = NULL;
}

static void scan_mount(struct source_scan *scan)
{
    const struct policy_mount *mount = scan->mount;
    autofree char *dir = mount->source_is_file ? path_parent(mount->source) : strdup(mount->source);
    autofree char *around = dir ? policy_builtin_root(dir, NULL) : NULL;
    if (around && strcmp(around, mount->source) != 0)
        scan_repository(scan, around);

    /* Another file system cannot hold a link into this one, and may be a mount of sbxfs. */
    FTS *walk = fts_open((char *[]){(char *)mount->source, NULL},
                         FTS_PHYSICAL | FTS_NOCHDIR | FTS_XDEV, NULL);
    scan->lint->failed |= !walk;
    for (FTSENT *entry; walk && (entry = fts_read(walk));) {
        const struct stat *st = entry->fts_statp;
        if (entry->fts_info == FTS_F && st->st_nlink > 1)
            add_file(scan, (struct aliased_file){shown_here(scan, entry->fts_path, ""), NULL,
                                                 st->st_dev, st->st_ino});
        if (entry->fts_info != FTS_DP && strcmp(entry->fts_name, ".git") == 0) {
            autofree char *worktree = path_parent(entry->fts_path);
            if (worktree)
                scan_repository(scan, worktree);
        }
    }
    if (walk)
        fts_close(walk);
}

static void judge_tracked(struct profile_scan *scan, const struct aliased_file *file,
                          const struct path_walk *walk)
{
    enum verdict_level level = walk->inherited.restriction;
    unsigned line = lint_line(scan->lint, walk->rule);
    bool is_missing = level == VERDICT_HIDE && !placeholder_find(scan->lint->policy, file->path);
    if (verdict_allows(level, NEED_READ))
        return;
    if (*file->objects &&
        verdict_allows(judge_path(scan->judge, file->objects, JUDGE_DIR).level, NEED_CONTENT))
        lint_warn(scan->lint, line,
                  "%s is %s, but git tracks it: a session can read it from the repository%s",
                  file->path, adjective(level), is_missing ? ", and git takes it for deleted" : "");
    else if (level == VERDICT_HIDE)
        lint_warn(scan->lint, line,
                  "%s is hidden, but git tracks it: it is in every copy of the repository",
                  file->path);
}

static void judge_link(struct profile_scan *scan, const struct aliased_file *name,
                       const struct path_walk *walk)
{
    struct hard_links fresh = {{name->dev, name->ino},
                               .strict_level = VERDICT_WRITE,
                               .loose_level = VERDICT_DENY},
                      *file;
    HASH_FIND(hh, scan->linked, &fresh.key, sizeof fresh.key, file);
    if (!file) {
        if (!(file = arena_array(&scan->arena, 1, sizeof *file)))
            return;
        *file = fresh;
        HASH_ADD(hh, scan->linked, key, sizeof file->key, file);
    }
    if (verdict_is_stricter(walk->inherited.restriction, file->strict_level)) {
        file->strict = name->path;
        file->strict_level = walk->inherited.restriction;
        file->line = lint_line(scan->lint, walk->rule);
    }
    if (verdict_is_stricter(file->loose_level, walk->verdict.level)) {
        file->loose = name->path;
        file->loose_level = walk->verdict.level;
    }
}

static void judge_files(struct lint *lint, const struct buffer *files, const char *profile)
{
    struct profile_scan scan = {
        lint, judge_new(lint->policy, &(struct judge_settings){.profile = profile}, NULL)};
    const struct aliased_file *items = (const void *)files->data;
    for (size_t i = 0; scan.judge && i < files->length / sizeof *items; i++) {
        struct path_walk walk;
        judge_walk(scan.judge, items[i].path, 0, &walk);
        (items[i].objects ? judge_tracked : judge_link)(&scan, &items[i], &walk);
    }
    for (const struct hard_links *file = scan.linked; file; file = file->hh.next)
        if (file->loose && verdict_is_stricter(file->strict_level, file->loose_level))
            lint_warn(lint, file->line,
                      "%s is %s, but %s is a hard link to it, which a session can %s", file->strict,
                      adjective(file->strict_level), file->loose,
                      verdict_allows(file->strict_level, NEED_READ) ? "change" : "read");
    lint->failed |= !scan.judge || scan.arena.failed;
    HASH_CLEAR(hh, scan.linked);
    arena_free(&scan.arena);
    judge_free(scan.judge);
}

void lint_files(struct lint *lint)
{
    const struct policy *policy = lint->policy;
    struct source_scan scan = {lint};
    for (size_t i = 0; i < policy->mount_count; i++) {
        scan.mount = &policy->mounts[i];
        if (scan.mount->type == MOUNT_DIR)
            scan_mount(&scan);
    }
    for (size_t i = 0; i < policy->profile_count; i++)
        judge_files(lint, &scan.files, policy->profiles[i].name);
    lint->failed |= scan.files.failed || scan.arena.failed;
    buffer_free(&scan.files);
    arena_free(&scan.arena);
}
