#include "cli/workspace/ignored_dirs.h"

#include <string.h>
#include <sys/stat.h>

#include "base/path.h"
#include "base/stall.h"
#include "base/table.h"
#include "base/text.h"
#include "git/run.h"

enum {
    GIT_MS = 2000,
    KNOWN_MAX = 100000, /* a job can make any number of directories */
};

struct known_dir {
    UT_hash_handle hh;
    bool is_ignored;
    char path[];
};

struct mount_state {
    struct buffer
        queries; /* "./PATH/" and a NUL for each directory that git is to be asked about */
    bool is_off; /* it has no repository, or does not answer */
    bool is_probed;
    uid_t uid;
    gid_t gid;
};

struct ignored_dirs {
    struct policy *policy;
    struct known_dir *known;
    struct mount_state mounts[];
};

struct ignored_dirs *ignored_dirs_new(const struct workspace *workspace)
{
    struct policy *policy = workspace_restore_policy(workspace, NULL);
    struct ignored_dirs *dirs =
        policy ? calloc(1, sizeof *dirs + policy->mount_count * sizeof *dirs->mounts) : NULL;
    if (dirs)
        dirs->policy = policy;
    else
        policy_unref(policy);
    return dirs;
}

void ignored_dirs_free(struct ignored_dirs *dirs)
{
    if (!dirs)
        return;
    HASH_DRAIN (known, dirs->known)
        free(known);
    for (size_t i = 0; i < dirs->policy->mount_count; i++)
        buffer_free(&dirs->mounts[i].queries);
    policy_unref(dirs->policy);
    free(dirs);
}

static struct known_dir *find(const struct ignored_dirs *dirs, const char *path, size_t length)
{
    struct known_dir *known;
    HASH_FIND(hh, dirs->known, path, length, known);
    return known;
}

static bool remember(struct ignored_dirs *dirs, const char *path, size_t length)
{
    struct known_dir *known = calloc(1, sizeof *known + length + 1);
    if (!known)
        return false;
    memcpy(known->path, path, length);
    HASH_ADD_KEYPTR(hh, dirs->known, known->path, length, known);
    if (known->hh.tbl)
        return true;
    free(known);
    return false;
}

static bool is_usable(const struct policy_mount *mount, struct mount_state *state)
{
    if (state->is_probed)
        return !state->is_off;
    struct stat st = {0};
    state->is_probed = true;
    state->is_off = mount->type != MOUNT_DIR || mount->source_is_file ||
                    stall_probe(mount->source) < 0 || stat(mount->source, &st) < 0;
    state->uid = st.st_uid;
    state->gid = st.st_gid;
    return !state->is_off;
}

/* Git gives up on all its paths if one of them leads through a symlink. */
static bool is_symlink(const struct policy_mount *mount, const char *path, size_t length)
{
    autofree char *full = text_format("%s/%.*s", mount->source, (int)length, path);
    struct stat st;
    return !full || (lstat(full, &st) == 0 && S_ISLNK(st.st_mode));
}

void ignored_dirs_want(struct ignored_dirs *dirs, const char *path)
{
    const struct policy_mount *mount = dirs ? policy_find_mount(dirs->policy, path) : NULL;
    struct mount_state *state = mount ? &dirs->mounts[mount - dirs->policy->mounts] : NULL;
    if (!state || !is_usable(mount, state))
        return;
    const char *rest = path_below(path, mount->path);
    for (const char *end = rest; (end = strchr(end, '/')); end++) {
        const struct known_dir *known = find(dirs, path, (size_t)(end - path));
        if (known && !known->is_ignored)
            continue;
        if (known || HASH_COUNT(dirs->known) >= KNOWN_MAX ||
            is_symlink(mount, rest, (size_t)(end - rest)) ||
            !remember(dirs, path, (size_t)(end - path)))
            return;
        /* "./" keeps a leading colon from being read as magic. */
        buffer_printf(&state->queries, "./%.*s/%c", (int)(end - rest), rest, '\0');
    }
}

/* Git repeats the paths that it ignores. */
static void ask_in(struct ignored_dirs *dirs, const struct policy_mount *mount,
                   struct mount_state *state)
{
    autobuffer struct buffer answers = {0};
    struct git_command git = {mount->source,      .uid = state->uid,
                              .gid = state->gid,  .input = &state->queries,
                              .output = &answers, .timeout_ms = GIT_MS};
    const char *const words[] = {"check-ignore", "--no-index", "--stdin", "-z", NULL};
    state->is_off = git_run(&git, words, NULL) < 0;
    buffer_free(&state->queries);
    for (size_t at = 0; at < answers.length; at += strlen(answers.data + at) + 1) {
        autofree char *path = text_format("%s%s", mount->path, answers.data + at + strlen("."));
        struct known_dir *known = path ? find(dirs, path, strlen(path) - strlen("/")) : NULL;
        if (known)
            known->is_ignored = true;
    }
}

void ignored_dirs_ask(struct ignored_dirs *dirs)
{
    for (size_t i = 0; dirs && i < dirs->policy->mount_count; i++) {
        if (dirs->mounts[i].queries.length)
            ask_in(dirs, &dirs->policy->mounts[i], &dirs->mounts[i]);
    }
}

size_t ignored_dirs_find(const struct ignored_dirs *dirs, const char *path)
{
    const struct policy_mount *mount = dirs ? policy_find_mount(dirs->policy, path) : NULL;
    if (!mount)
        return 0;
    for (const char *end = path_below(path, mount->path); (end = strchr(end, '/')); end++) {
        const struct known_dir *known = find(dirs, path, (size_t)(end - path));
        if (known && known->is_ignored)
            return (size_t)(end - path);
    }
    return 0;
}
