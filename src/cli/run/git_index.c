#include "cli/run/git_index.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/path.h"
#include "base/tree.h"
#include "sandbox/tool.h"

static time_t latest_change(const struct policy_strings *paths)
{
    time_t latest = 0;
    struct stat st;
    for (size_t i = 0; i < paths->count; i++)
        if (lstat(paths->items[i], &st) == 0 && st.st_ctime > latest)
            latest = st.st_ctime;
    return latest;
}

static bool make_bare_git_dir(const char *path)
{
    static const char head[] = "ref: refs/heads/none\n";
    autoclose int dir = mkdir(path, 0700) == 0 ? open(path, O_PATH | O_CLOEXEC) : -1;
    autoclose int fd = openat(dir, "HEAD", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    return fd >= 0 && file_write_all(fd, head, sizeof head - 1) == 0 &&
           mkdirat(dir, "objects", 0700) == 0 && mkdirat(dir, "refs", 0700) == 0;
}

/*
 * Git gets an empty repository and no settings, and so has no hook, filter or monitor to run: any
 * of those could be a script that a session has changed.
 */
static bool refresh(const char *worktree, const char *index, const char *scratch)
{
    autofree char *git = tool_find("git"), *dir = path_join(scratch, "git");
    autofree char *variable = text_format("GIT_INDEX_FILE=%s", index);
    if (!git || !dir || !variable)
        return false;
    char *env[] = {variable, "GIT_CONFIG_NOSYSTEM=1", NULL};
    char *argv[] = {
        git,           "-C",        (char *)worktree,      "--git-dir", dir,
        "--work-tree", ".",         "update-index",        "-q",        "--ignore-submodules",
        "--unmerged",  "--refresh", "--force-write-index", NULL};
    autobuffer struct buffer ignored = {0};
    bool ran = make_bare_git_dir(dir) && tool_ask(argv, env, 1 << 20, &ignored) == 0;
    tree_remove(AT_FDCWD, dir);
    return ran;
}

void git_index_settle(const struct plan *plan, const char *scratch)
{
    const struct policy *policy = plan->policy;
    time_t changed = latest_change(&policy->tracked_secrets);
    autofree char *index = changed && policy->git_dir ? path_join(policy->git_dir, "index") : NULL;
    struct stat st;
    if (!index || lstat(index, &st) < 0 || !S_ISREG(st.st_mode) || st.st_uid != geteuid() ||
        st.st_mtime > changed || changed > clock_wall_ms() / 1000)
        return;
    /* Files are stamped from the coarse clock. */
    while (clock_read_ns(CLOCK_REALTIME_COARSE) / 1000000000 == changed)
        poll(NULL, 0, 10);
    struct error err;
    struct daemon_client *daemon =
        refresh(policy->origin, index, scratch) ? daemon_connect(plan->workspace, &err) : NULL;
    if (daemon && daemon_sync(daemon, plan->session_id, &err) < 0)
        report("%s", err.message);
    daemon_disconnect(daemon);
}
