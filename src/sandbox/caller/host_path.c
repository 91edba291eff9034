#include "sandbox/caller/host_path.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/mountinfo.h"
#include "base/path.h"
#include "base/text.h"
#include "policy/match/need.h"

enum {
    LINKS_MAX = 40
};

static bool is_writable(const char *path, const struct daemon_extra *extras, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (extras[i].access == ACCESS_WRITE && path_below(path, extras[i].source))
            return true;
    return false;
}

static bool session_may_have_made(const struct plan *plan, const char *link, const struct stat *st)
{
    for (size_t i = 0; i < plan->policy->mount_count; i++) {
        const struct policy_mount *mount = &plan->policy->mounts[i];
        if (mount->source && mount->access == ACCESS_WRITE && path_below(link, mount->source))
            return true;
    }
    return is_writable(link, plan->extras, plan->extra_count) ||
           path_below(link, plan->workspace) || mountinfo_is_sbxfs(st->st_dev);
}

/* Walks `rest` from the real directory `from`. */
static char *walk(const struct plan *plan, const char *from, const char *rest, int links,
                  struct error *err)
{
    autofree char *real = strdup(*rest == '/' ? "/" : from);
    while (real && *(rest += strspn(rest, "/"))) {
        size_t length = strcspn(rest, "/");
        autofree char *dir = real;
        autofree char *joined = text_format("%s/%.*s", dir, (int)length, rest);
        real = joined ? path_normalize(joined) : NULL;
        rest += length;
        struct stat st;
        if (!real || lstat(real, &st) < 0 || !S_ISLNK(st.st_mode) ||
            (!*rest && path_below(real, "/proc") && strstr(dir, "/fd")))
            continue;
        char target[PATH_MAX] = "";
        if (readlink(real, target, sizeof target - 1) < 0 || links == LINKS_MAX) {
            error_system(err, links == LINKS_MAX ? ELOOP : errno, "cannot follow %s", real);
            return NULL;
        }
        if (session_may_have_made(plan, real, &st)) {
            error_set(err, ELOOP,
                      "%.800s is a symlink that a session can change; it leads to %.800s, so if "
                      "you mean that, give the real path",
                      real, target);
            return NULL;
        }
        autofree char *next = text_format("%s%s", target, rest);
        if (next)
            return walk(plan, dir, next, links + 1, err);
        free(steal_pointer(&real));
    }
    if (!real)
        error_system(err, ENOMEM, "cannot follow it");
    return steal_pointer(&real);
}

char *host_path_resolve(const struct plan *plan, const char *given, struct error *err)
{
    autofree char *cwd = *given == '/' ? strdup("/") : getcwd(NULL, 0);
    if (cwd && *given)
        return walk(plan, cwd, given, 0, err);
    error_set(err, ENOENT, *given ? "the current directory is gone" : "the path is empty");
    return NULL;
}

int host_path_open(const struct plan *plan, const char *given, struct error *err)
{
    autofree char *real = host_path_resolve(plan, given, err);
    if (!real)
        return error_value(err->number);
    const int flags = O_RDONLY | O_NOCTTY | O_CLOEXEC;
    bool is_descriptor = path_below(real, "/proc");
    autoclose int root = is_descriptor ? -1 : open("/", O_PATH | O_CLOEXEC);
    int fd = is_descriptor ? open(real, flags) : file_open_beneath(root, real + 1, flags, 0, 0);
    if (fd >= 0)
        return fd;
    int number = is_descriptor ? errno : -fd;
    return error_set(err, number, "%s", strerror(number));
}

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

int host_path_check_links(const struct daemon_extra *extras, size_t count, const char *project,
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
    return error_set(err, EACCES, "%s %s: %s; %s", flag_of(extra), path, explanation.reason,
                     explanation.hint);
}

int host_path_check_rules(const struct plan *plan, struct error *err)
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
