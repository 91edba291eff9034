#include "sandbox/caller/extras.h"

#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "base/path.h"
#include "policy/match/need.h"
#include "policy/match/verdict.h"

enum {
    LINKS_MAX = 40
};

static const char *flag_of(const struct daemon_extra *extra)
{
    return extra->access == ACCESS_WRITE ? "--write" : "--read";
}

/* Cuts `path` off after its first symlink, and returns the rest; NULL if it has none. */
static const char *cut_at_link(char *path, struct stat *st)
{
    for (char *end = path; *end;) {
        end = strchrnul(end + 1, '/');
        char next = *end;
        *end = '\0';
        if (lstat(path, st) == 0 && S_ISLNK(st->st_mode))
            return next ? end + 1 : end;
        *end = next;
    }
    return NULL;
}

static char *follow(const char *link, const char *rest)
{
    char target[PATH_MAX] = "";
    autofree char *dir = path_parent(link);
    if (!dir || readlink(link, target, sizeof target - 1) < 0)
        return NULL;
    autofree char *joined = text_format("%s/%s/%s", *target == '/' ? "" : dir, target, rest);
    return joined ? path_normalize(joined) : NULL;
}

static bool is_writable(const char *path, const struct daemon_extra *extras, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (extras[i].access == ACCESS_WRITE && path_below(path, extras[i].source))
            return true;
    return false;
}

int extras_check_links(const struct daemon_extra *extras, size_t count, const char *project,
                       bool quiet, struct error *err)
{
    for (const struct daemon_extra *extra = extras; extra < extras + count; extra++) {
        autofree char *path = strdup(extra->path);
        bool own_link = false;
        struct stat st;
        const char *rest;
        for (int links = 0; path && links < LINKS_MAX && (rest = cut_at_link(path, &st)); links++) {
            if (path_below(path, project) || is_writable(path, extras, count))
                return error_set(err, ELOOP,
                                 "%s %s: %s is a symlink that a session can change; if you mean "
                                 "where it leads, give %s %s",
                                 flag_of(extra), extra->path, path, flag_of(extra), extra->source);
            own_link |= st.st_uid == geteuid();
            autofree char *link = path;
            path = follow(link, rest);
        }
        if (!path || strcmp(path, extra->source) != 0)
            return error_set(err, ELOOP, "%s %s: cannot follow it safely; give its real path, %s",
                             flag_of(extra), extra->path, extra->source);
        if (own_link && !quiet)
            report("%s leads to %s", extra->path, extra->source);
    }
    return 0;
}

static int check_rules(const struct plan *plan, const struct daemon_extra *extra, const char *path,
                       struct error *err)
{
    struct stat st;
    bool is_dir = stat(extra->source, &st) == 0 && S_ISDIR(st.st_mode);
    struct policy_mount mount = {
        .path = path, .source = extra->source, .source_is_file = !is_dir, .access = extra->access};
    struct judge_settings who = {
        .session = plan->session, .profile = plan->profile->name, .extra = &mount};
    struct judge *judge = judge_new(plan->policy, &who, err);
    if (!judge)
        return error_value(err->number);
    struct explanation explanation;
    judge_explain(judge, path, is_dir ? JUDGE_DIR : 0, false, &explanation);
    judge_free(judge);
    if (verdict_allows(explanation.verdict.level, NEED_READ))
        return 0;
    return error_set(err, EACCES, "%s %s: %s", flag_of(extra), path, explanation.reason);
}

int extras_check_rules(const struct plan *plan, struct error *err)
{
    int result = 0;
    for (size_t i = 0; i < plan->extra_count && result == 0; i++) {
        const struct daemon_extra *extra = &plan->extras[i];
        result = check_rules(plan, extra, extra->path, err);
        if (result == 0 && strcmp(extra->path, extra->source) != 0)
            result = check_rules(plan, extra, extra->source, err);
    }
    return result;
}
