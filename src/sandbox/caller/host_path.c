#include "sandbox/caller/host_path.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/mountinfo.h"
#include "base/path.h"
#include "base/text.h"

enum {
    LINKS_MAX = 40
};

static bool session_may_have_made(const struct plan *plan, const char *link, const struct stat *st)
{
    for (size_t i = 0; i < plan->policy->mount_count; i++) {
        const struct policy_mount *mount = &plan->policy->mounts[i];
        if (mount->source && mount->access == ACCESS_WRITE && path_below(link, mount->source))
            return true;
    }
    for (size_t i = 0; i < plan->extra_count; i++)
        if (plan->extras[i].access == ACCESS_WRITE && path_below(link, plan->extras[i].source))
            return true;
    return path_below(link, plan->workspace) || mountinfo_is_sbxfs(st->st_dev);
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
