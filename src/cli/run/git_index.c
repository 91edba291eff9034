/*
 * A session can change the index at any moment, so git is never given its path: it would follow a
 * link there and replace the target. It works on a copy, and the copy goes back through the view.
 */
#include "cli/run/git_index.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "policy/git_format.h"
#include "sandbox/tmpdir.h"
#include "sandbox/tool.h"

enum {
    INDEX_MAX = 256 << 20,
    SHA1_SIZE = 20,
};

static time_t latest_change(const struct policy_strings *paths)
{
    time_t latest = 0;
    struct stat st;
    for (size_t i = 0; i < paths->count; i++)
        if (lstat(paths->items[i], &st) == 0 && st.st_ctime > latest)
            latest = st.st_ctime;
    return latest;
}

static int open_in_view(const struct plan *plan, const char *dir)
{
    autofree char *files = path_join(plan->view, "files");
    autoclose int root = files ? open(files, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    return file_open_beneath(root, dir + 1, O_PATH | O_DIRECTORY, 0, 0);
}

/* Git compares the index's time with those of its entries, so the copy keeps it. */
static bool copy_index(int dir, int to, struct stat *st)
{
    autoclose int from = file_open_beneath(dir, "index", O_RDONLY | O_NONBLOCK, 0, 0);
    autobuffer struct buffer content = {0};
    return from >= 0 && fstat(from, st) == 0 && S_ISREG(st->st_mode) && st->st_size <= INDEX_MAX &&
           file_read_all(from, INDEX_MAX, &content) == 0 &&
           file_write_all(to, content.data, content.length) == 0 &&
           futimens(to, (struct timespec[]){st->st_atim, st->st_mtim}) == 0;
}

static void check_entry(void *context, const char *path, size_t length, mode_t mode)
{
    (void)length, (void)mode;
    bool *strays = context;
    autofree char *rooted = text_format("/%s", path);
    autofree char *normal = rooted ? path_normalize(rooted) : NULL;
    *strays |= !normal || strcmp(rooted, normal) != 0;
}

/* Git would compare any file that an entry names, such as ../x, and record whether it matched. */
static bool stays_in_worktree(int index)
{
    bool strays = false;
    struct git_index_reader reader = {SHA1_SIZE, check_entry, &strays};
    return git_index_read(index, &reader) == 0 && !strays;
}

static bool make_repository(int dir)
{
    static const char head[] = "ref: refs/heads/none\n";
    autoclose int fd = openat(dir, "HEAD", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    return fd >= 0 && file_write_all(fd, head, sizeof head - 1) == 0 &&
           mkdirat(dir, "objects", 0700) == 0 && mkdirat(dir, "refs", 0700) == 0;
}

/*
 * Git gets an empty repository and no settings, and so has no hook, filter or monitor to run: any
 * of those could be a script that a session has changed.
 */
static bool run_git(const char *worktree, const char *repository)
{
    autofree char *git = tool_find("git");
    /* A session can leave a FIFO where git reads, such as at .gitattributes. */
    autofree char *timeout = tool_find("timeout");
    char *env[] = {"GIT_CONFIG_NOSYSTEM=1", NULL};
    char *argv[] = {timeout,
                    "--foreground",
                    "--signal=KILL",
                    "5",
                    git,
                    "-C",
                    (char *)worktree,
                    "--git-dir",
                    (char *)repository,
                    "--work-tree=.",
                    "update-index",
                    "-q",
                    "--ignore-submodules",
                    "--unmerged",
                    "--refresh",
                    "--force-write-index",
                    NULL};
    autobuffer struct buffer ignored = {0};
    return git && timeout && tool_ask(argv, env, 1 << 20, &ignored) == 0;
}

static bool is_unchanged(int dir, const struct stat *old)
{
    /* A view may answer stat(2) from its cache, but never open(2). */
    autoclose int fd = openat(dir, "index", O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct stat st;
    return fd >= 0 && fstat(fd, &st) == 0 && st.st_ino == old->st_ino &&
           st.st_size == old->st_size && st.st_mtim.tv_sec == old->st_mtim.tv_sec &&
           st.st_mtim.tv_nsec == old->st_mtim.tv_nsec;
}

/* Under git's own lock, and only if nobody has written the index since it was copied. */
static void put_back(int repository, int dir, const struct stat *old)
{
    autoclose int lock = openat(dir, "index.lock", O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    struct stat st;
    if (lock >= 0 && !(is_unchanged(dir, old) && copy_index(repository, lock, &st) &&
                       fchmod(lock, old->st_mode & 0666) == 0 && fsync(lock) == 0 &&
                       renameat(dir, "index.lock", dir, "index") == 0))
        unlinkat(dir, "index.lock", 0);
}

static void refresh(const char *worktree, int dir, const char *scratch)
{
    autoclose int repository = open(scratch, O_PATH | O_DIRECTORY | O_CLOEXEC);
    autoclose int copy = openat(repository, "index", O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    struct stat old, st;
    /* Git has succeeded if it has replaced the copy. */
    if (copy >= 0 && copy_index(dir, copy, &old) && stays_in_worktree(copy) &&
        make_repository(repository) && run_git(worktree, scratch) && fstat(copy, &st) == 0 &&
        !is_unchanged(repository, &st))
        put_back(repository, dir, &old);
}

static bool is_racy(int dir, const char *path, time_t changed)
{
    struct stat st;
    return path && fstatat(dir, path, &st, AT_SYMLINK_NOFOLLOW) == 0 && S_ISREG(st.st_mode) &&
           st.st_uid == geteuid() && st.st_mtime <= changed;
}

/* Asking the view would count as a denial. */
static bool may_write(const struct plan *plan, const char *path)
{
    const struct policy_allow *deepest = NULL;
    for (const struct policy_allow *each = plan->allow; each < plan->allow + plan->allow_count;
         each++)
        if (path_below(path, each->path) && (!deepest || path_below(each->path, deepest->path)))
            deepest = each;
    return !plan->narrowed || (deepest && deepest->access == ACCESS_WRITE);
}

void git_index_settle(const struct plan *plan)
{
    const struct policy *policy = plan->policy;
    time_t changed = latest_change(&policy->tracked_secrets);
    autofree char *index = changed && policy->git_dir ? path_join(policy->git_dir, "index") : NULL;
    if (!is_racy(AT_FDCWD, index, changed) || changed > clock_wall_ms() / 1000 ||
        !may_write(plan, index))
        return;
    /* A draft may have an index of its own by now. */
    autoclose int dir = open_in_view(plan, policy->git_dir);
    if (dir < 0 || !is_racy(dir, "index", changed))
        return;
    /* Files are stamped from the coarse clock. */
    while (clock_read_ns(CLOCK_REALTIME_COARSE) / 1000000000 == changed)
        poll(NULL, 0, 10);
    /* Not the run's temporary directory: the session's other commands could put a config there. */
    struct error err;
    autofree char *scratch = NULL;
    autoclose int lock = tmpdir_create(plan->workspace, &scratch, &err);
    if (lock < 0)
        return;
    refresh(policy->origin, dir, scratch);
    tmpdir_remove(scratch);
}
