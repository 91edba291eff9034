#include "draft/pin/worktree.h"

#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/mountinfo.h"
#include "base/path.h"
#include "base/table.h"
#include "base/text.h"
#include "draft/content.h"
#include "draft/format.h"
#include "git/run.h"

#define NEXT_TEXT(text) ((text) + strlen(text) + 1)

enum {
    GIT_MS = 60000, /* it would wait for ever for an ignore file that is a FIFO */
};

struct live_path {
    UT_hash_handle hh;
    char path[];
};

static int ask_git(const char *host_dir, const char *path, const char *const *words,
                   struct buffer *output)
{
    autofree char *dir = path_join(host_dir, path);
    struct stat st;
    if (!dir || stat(dir, &st) < 0)
        return -errno;
    const struct git_command command = {.dir = dir,
                                        .uid = st.st_uid,
                                        .gid = st.st_gid,
                                        .output = output,
                                        .must_succeed = true,
                                        .timeout_ms = GIT_MS};
    return git_run(&command, words, NULL);
}

int worktrees_add_live(struct worktrees *worktrees, const char *path)
{
    size_t length = strlen(path);
    struct live_path *live = calloc(1, sizeof *live + length + 1);
    if (!live)
        return -ENOMEM;
    memcpy(live->path, path, length);
    HASH_ADD_KEYPTR(hh, worktrees->live, live->path, length, live);
    if (live->hh.tbl)
        return 0;
    free(live);
    return -ENOMEM;
}

struct views {
    const char *dir;
    struct buffer words; /* for git ls-files; each is ended by a NUL */
};

/*
 * In a view, git would wait for the directory of the very request that waits for this pin. It looks
 * into an ignored directory whatever the pathspec says, so the view must not count as ignored.
 */
static int avoid_view(void *context, const struct mount_entry *entry)
{
    struct views *views = context;
    const char *rest = path_below(entry->point, views->dir);
    if (!rest || !*rest || strcmp(entry->type, SBXFS_MOUNT_TYPE) != 0)
        return 0;
    buffer_printf(&views->words, ":(exclude,literal)%s%c--exclude=!/", rest, '\0');
    for (; *rest; rest++)
        buffer_printf(&views->words, "%s%c", strchr("*?[\\", *rest) ? "\\" : "", *rest);
    buffer_append(&views->words, "", 1);
    return 0;
}

static int list_ignored(const char *host_dir, const char *path, struct buffer *names)
{
    autofree char *dir = *path ? path_join(host_dir, path) : strdup(host_dir);
    struct views views = {dir};
    int result = dir ? mountinfo_each(avoid_view, &views) : -ENOMEM;
    const char *words[GIT_WORDS_MAX + 1] = {
        "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"};
    size_t count = 0, at = 0;
    while (words[count])
        count++;
    for (; at < views.words.length && count < GIT_WORDS_MAX; at += strlen(words[count++]) + 1)
        words[count] = views.words.data + at;
    result = result
                 ?: views.words.failed    ? -ENOMEM
                : at < views.words.length ? -E2BIG
                                          : ask_git(host_dir, path, words, names);
    buffer_free(&views.words);
    return result;
}

int worktrees_add(struct worktrees *worktrees, const char *host_dir, const char *path)
{
    autobuffer struct buffer names = {0};
    int result = list_ignored(host_dir, path, &names);
    if (result < 0)
        return result == -ETIMEDOUT || result == -E2BIG ? result : 0;
    buffer_append(&worktrees->tops, path, strlen(path) + 1);
    result = worktrees->tops.failed ? -ENOMEM : 0;
    for (size_t at = 0, next; result == 0 && at < names.length; at = next) {
        char *name = names.data + at;
        next = at + strlen(name) + 1;
        /* A directory that is not ignored itself, but only all that is in it, comes with that. */
        bool is_dir = text_ends_with(name, "/");
        if (is_dir && next < names.length && text_starts_with(names.data + next, name))
            continue;
        name[strlen(name) - is_dir] = '\0';
        autofree char *live = content_join(path, name);
        result = live ? worktrees_add_live(worktrees, live) : -ENOMEM;
    }
    return result;
}

bool worktrees_is_live(const struct worktrees *worktrees, const char *path)
{
    const struct live_path *live;
    HASH_FIND_STR(worktrees->live, path, live);
    return live != NULL;
}

void worktrees_free(struct worktrees *worktrees)
{
    HASH_DRAIN (live, worktrees->live)
        free(live);
    buffer_free(&worktrees->tops);
}

/* Only names in it are looked at, so it does no harm if a session has chosen where it leads. */
static int open_git_dir(const char *host_dir, const char *path)
{
    autofree char *top_path = path_join(host_dir, path);
    autoclose int top = top_path ? open(top_path, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    autoclose int found = file_open_beneath(top, ".git", O_PATH, 0, 0);
    struct stat st;
    if (found < 0 || fstat(found, &st) < 0 || !S_ISREG(st.st_mode))
        return steal_fd(&found);
    autobuffer struct buffer text = {0};
    if (file_read(AT_FDCWD, file_fd_path(found).text, PATH_MAX, &text) < 0 || !text.length ||
        !text_starts_with(text.data, "gitdir: "))
        return -EINVAL;
    buffer_truncate(&text, strcspn(text.data, "\r\n"));
    return openat(top, text.data + strlen("gitdir: "), O_PATH | O_DIRECTORY | O_CLOEXEC);
}

static bool has_changed_since(int dir, const char *name, int64_t since_ns, struct stat *st)
{
    return fstatat(dir, name, st, AT_SYMLINK_NOFOLLOW) == 0 &&
           (int64_t)time_ns(st->st_ctim) >= since_ns &&
           (int64_t)time_ns(st->st_ctim) <= clock_read_ns(CLOCK_REALTIME);
}

/* The lock is empty during a checkout, and full while a commit waits for its editor. */
bool worktrees_are_changing(const struct worktrees *worktrees, const char *host_dir,
                            int64_t since_ns)
{
    int64_t oldest_lock = since_ns - (int64_t)LOCK_SECONDS_MAX * 1000000000;
    for (size_t at = 0; at < worktrees->tops.length; at += strlen(worktrees->tops.data + at) + 1) {
        autoclose int dir = open_git_dir(host_dir, worktrees->tops.data + at);
        struct stat st;
        if ((has_changed_since(dir, "index.lock", oldest_lock, &st) && st.st_size == 0) ||
            has_changed_since(dir, "index.lock", since_ns, &st) ||
            has_changed_since(dir, "index", since_ns, &st) ||
            has_changed_since(dir, "HEAD", since_ns, &st))
            return true;
    }
    return false;
}

/* A HEAD without a commit is empty. */
static void read_head(const char *host_dir, const char *path, struct buffer *heads)
{
    static const char *const words[] = {"rev-parse", "HEAD", "--symbolic-full-name", "HEAD", NULL};
    buffer_append(heads, path, strlen(path) + 1);
    size_t start = heads->length;
    if (ask_git(host_dir, path, words, heads) < 0 && !heads->failed)
        buffer_truncate(heads, start);
    buffer_append(heads, "", 1);
}

void worktrees_read_heads(const struct worktrees *worktrees, const char *host_dir,
                          struct buffer *heads)
{
    for (size_t at = 0; at < worktrees->tops.length; at += strlen(worktrees->tops.data + at) + 1)
        read_head(host_dir, worktrees->tops.data + at, heads);
}

#define EACH_WORKTREE(path, heads)                                                                 \
    for (const char *(path) = (heads)->data; (path) && (path) < (heads)->data + (heads)->length && \
                                             NEXT_TEXT(path) < (heads)->data + (heads)->length;    \
         (path) = NEXT_TEXT(NEXT_TEXT(path)))

const char *worktrees_find_head(const struct buffer *heads, const char *path)
{
    EACH_WORKTREE (each, heads) {
        if (strcmp(each, path) == 0)
            return NEXT_TEXT(each);
    }
    return NULL;
}

bool worktrees_differ(const struct buffer *heads, const struct buffer *others)
{
    EACH_WORKTREE (path, heads) {
        const char *other = worktrees_find_head(others, path);
        if (other && strcmp(other, NEXT_TEXT(path)) != 0)
            return true;
    }
    return false;
}

bool worktrees_have_moved(const char *host_dir, const struct buffer *heads)
{
    autobuffer struct buffer now = {0};
    EACH_WORKTREE (path, heads)
        read_head(host_dir, path, &now);
    return now.failed || worktrees_differ(heads, &now);
}
