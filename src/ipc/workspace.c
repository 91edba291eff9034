#include "ipc/workspace.h"

#include <ctype.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pwd.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/dir.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/path.h"
#include "base/text.h"
#include "ipc/layout.h"

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

char *workspace_state_root(struct error *err)
{
    const char *chosen = variable("SBXFS_STATE_DIR"), *state = variable("XDG_STATE_HOME");
    const char *home = variable("HOME");
    char *root = NULL;
    if (chosen) {
        root = path_absolute(chosen);
    } else if (geteuid() == 0) {
        root = strdup("/var/lib/sbxfs");
    } else if (state && state[0] == '/') {
        root = path_join(state, "sbxfs");
    } else {
        const struct passwd *user = home ? NULL : getpwuid(geteuid());
        if (!home && !user) {
            error_set(err, ENOENT, "this user has no home directory; set SBXFS_STATE_DIR");
            return NULL;
        }
        root = path_join(home ? home : user->pw_dir, ".local/state/sbxfs");
    }
    if (!root)
        error_system(err, errno, "cannot find the state directory");
    return root;
}

/* Whoever can write here can swap a workspace's folder, and with it the policy in force. */
int workspace_check_root(const char *root, const struct stat *st, struct error *err)
{
    if (!S_ISDIR(st->st_mode))
        return error_system(err, ENOTDIR, "cannot use the state directory %s", root);
    if (st->st_uid != geteuid())
        return error_set(err, EPERM,
                         "the state directory %s belongs to another user; set SBXFS_STATE_DIR to "
                         "one of your own",
                         root);
    if (st->st_mode & (S_IWGRP | S_IWOTH))
        return error_set(err, EPERM, "others can write to the state directory %s; run chmod 700 %s",
                         root, root);
    return 0;
}

static int find_root(struct workspace *workspace, const char *chosen, struct error *err)
{
    autofree char *root = chosen ? strdup(chosen) : workspace_state_root(err);
    if (!root)
        return chosen ? error_system(err, ENOMEM, "cannot use %s", chosen) : -ENOENT;
    struct stat st;
    int made = file_make_dirs(root, 0700);
    if (made < 0 || !(workspace->root = realpath(root, NULL)) || stat(workspace->root, &st) < 0)
        return error_system(err, made < 0 ? made : errno, "cannot make the state directory %s",
                            root);
    return workspace_check_root(root, &st, err);
}

/* A policy that was deleted still names its workspace, which can then be stopped. */
static char *resolve(const char *path)
{
    char *real = realpath(path, NULL);
    if (real || errno != ENOENT)
        return real;
    autofree char *parent = path_parent(path);
    autofree char *real_parent = parent ? realpath(parent, NULL) : NULL;
    return real_parent ? path_join(real_parent, path_name(path)) : NULL;
}

static int find_origin(struct workspace *workspace, const char *policy, struct error *err)
{
    autofree char *around = NULL;
    if (!policy && !(policy = variable("SBXFS_POLICY"))) {
        autofree char *cwd = getcwd(NULL, 0);
        if (!cwd)
            return error_system(err, errno, "cannot find the current directory");
        if (!(policy = around = policy_builtin_root(cwd, err)))
            return -EINVAL;
    }
    if (!*policy)
        return error_set(err, EINVAL, "the policy's name is empty");
    if (!(workspace->given = path_absolute(policy)) ||
        !(workspace->origin = resolve(workspace->given)))
        return error_system(err, errno, "cannot read the policy %s", policy);
    struct stat st;
    workspace->builtin = stat(workspace->origin, &st) == 0 && S_ISDIR(st.st_mode);
    return 0;
}

/* The label is for people; the hash tells workspaces apart. */
static char *folder_of(const struct workspace *workspace)
{
    char label[25];
    snprintf(label, sizeof label, "%s", path_name(workspace->origin));
    for (char *at = label; *at; at++)
        if (!isascii(*at) || !isalnum(*at))
            *at = '_';
    return text_format("%s/%s-%016" PRIx64, workspace->root, label,
                       hash_stable(workspace->origin, strlen(workspace->origin)));
}

int workspace_locate(struct workspace *workspace, const char *policy, const char *state_root,
                     struct error *err)
{
    *workspace = (struct workspace){0};
    int result = find_origin(workspace, policy, err) ?: find_root(workspace, state_root, err);
    if (result == 0 && !(workspace->dir = folder_of(workspace)))
        result = error_system(err, ENOMEM, "cannot find the workspace");
    else if (result == 0 && access(workspace->origin, F_OK) < 0 && access(workspace->dir, F_OK) < 0)
        result = error_system(err, ENOENT, "cannot read the policy %s", workspace->given);
    if (result < 0)
        workspace_clear(workspace);
    return result;
}

void workspace_clear(struct workspace *workspace)
{
    free(workspace->origin);
    free(workspace->given);
    free(workspace->root);
    free(workspace->dir);
    *workspace = (struct workspace){0};
}

static int visit_folder(char *root, const char *name, workspace_visit_fn *visit, void *context,
                        struct error *err)
{
    autofree char *dir = path_join(root, name), *lock = dir ? path_join(dir, WORKSPACE_LOCK) : NULL;
    if (!lock)
        return error_system(err, ENOMEM, "cannot list the workspaces");
    /* `gc` gives such a name to one that it is removing. */
    if (*name == '.' || access(lock, F_OK) < 0)
        return 0;
    struct workspace workspace = {"", "", .root = root, .dir = dir};
    struct policy *policy = workspace_restore_policy(&workspace, NULL);
    if (policy) {
        workspace.origin = workspace.given = (char *)policy->origin;
        workspace.builtin = policy->builtin;
    }
    int result = visit(context, &workspace, err);
    policy_unref(policy);
    return result;
}

int workspace_each(workspace_visit_fn *visit, void *context, struct error *err)
{
    autoworkspace struct workspace state = {0};
    int result = find_root(&state, NULL, err);
    if (result < 0)
        return result;
    autodir struct dir list = dir_open_sorted(AT_FDCWD, state.root);
    EACH_DIR_ENTRY (entry, &list) {
        if ((result = visit_folder(state.root, entry->d_name, visit, context, err)) < 0)
            return result;
    }
    return list.error ? error_system(err, list.error, "cannot read %s", state.root) : 0;
}

struct policy *workspace_load_policy(const struct workspace *workspace, struct error *err)
{
    if (workspace->builtin)
        return policy_builtin(workspace->origin, workspace->root, err);
    /* By its given name the symlinks on the way are protected too, while they still lead here. */
    autofree char *real = realpath(workspace->given, NULL);
    bool same = real && strcmp(real, workspace->origin) == 0;
    return policy_load(same ? workspace->given : workspace->origin, workspace->root, err);
}

struct policy *workspace_restore_policy(const struct workspace *workspace, struct error *err)
{
    autofree char *path = path_join(workspace->dir, LAYOUT_POLICY_SNAPSHOT);
    autobuffer struct buffer snapshot = {0};
    int result = path ? file_read(AT_FDCWD, path, 1 << 30, &snapshot) : -ENOMEM;
    if (result < 0) {
        error_system(err, result, "cannot read the policy in force from %s", workspace->dir);
        return NULL;
    }
    return policy_restore(snapshot.data, snapshot.length, err);
}

void workspace_to_words(const struct workspace *workspace, char **words)
{
    words[0] = workspace->builtin ? "builtin" : "policy";
    words[1] = workspace->origin;
    words[2] = workspace->given;
    words[3] = workspace->root;
    words[4] = workspace->dir;
}

void workspace_from_words(struct workspace *workspace, char **words)
{
    *workspace = (struct workspace){.builtin = strcmp(words[0], "builtin") == 0,
                                    .origin = words[1],
                                    .given = words[2],
                                    .root = words[3],
                                    .dir = words[4]};
}
