/* Renaming, which must not change the verdict on anything that it carries along. */
#include <dirent.h>
#include <stdio.h>
#include <string.h>

#include "base/path.h"
#include "daemon/gate/guard.h"
#include "daemon/gate/internal.h"
#include "daemon/gate/placeholders.h"

/* One of a rename's two names. */
struct end {
    const struct judged_path *dir;
    const char *name;
    struct judged_path now;  /* judged as what is there */
    struct judged_path then; /* judged as what will be */
    struct stat st;
    bool exists;
};

static void end_free(struct end *end)
{
    judged_path_free(&end->now);
    judged_path_free(&end->then);
}

#define autoend AUTO(end_free)

/* A directory that is still to be compared, with its state under either name. */
struct pending_dir {
    char *path;
    const struct judge_state *before, *after;
};

struct verdict_comparison {
    struct judge *judge;
    struct source_dir *dir;
    struct pending_dir at;
    unsigned fold;
    struct buffer pending;
};

static int compare_entry(void *context, const char *name, unsigned char type, ino_t ino UNUSED)
{
    struct verdict_comparison *comparison = context;
    struct source_file file;
    if (type == DT_UNKNOWN && comparison->dir->ops->dir_stat(comparison->dir, name, &file) < 0)
        return -EACCES;
    if (type == DT_UNKNOWN)
        type = IFTODT(file.st.st_mode);
    struct pending_dir below = {0};
    /* A symlink has to pass both as a file and as the directory that it could stand in for. */
    for (unsigned is_dir = type == DT_DIR; is_dir <= (type == DT_DIR || type == DT_LNK); is_dir++) {
        struct verdict before, after;
        unsigned flags = comparison->fold | (is_dir ? JUDGE_DIR : 0);
        if (judge_step(comparison->judge, comparison->at.before, name, flags, &before,
                       &below.before) < 0 ||
            judge_step(comparison->judge, comparison->at.after, name, flags, &after, &below.after) <
                0)
            return -ENOMEM;
        if (!verdict_survives_move(before, after, type == DT_LNK))
            return -EACCES;
    }
    if (type != DT_DIR || below.before == below.after)
        return 0;
    below.path = path_join(comparison->at.path, name);
    buffer_append(&comparison->pending, &below, sizeof below);
    if (!below.path || comparison->pending.failed) {
        free(below.path);
        return -ENOMEM;
    }
    return 0;
}

/* Walks the directory, as far down as the two states differ. */
static int compare_trees(const struct call *call, struct source *source,
                         const struct judged_path *before, const struct judged_path *after)
{
    struct verdict_comparison comparison = {
        .judge = session_judge_for(call->session, before->volume),
        .at = {strdup(before->path), before->state, after->state},
        .fold = before->in_folding_dir || after->in_folding_dir ? JUDGE_FOLD : 0,
    };
    int result = comparison.at.path ? 0 : -ENOMEM;
    for (;;) {
        if (result == 0 &&
            (result = source->ops->dir_open(source, comparison.at.path, &comparison.dir)) == 0) {
            result = comparison.dir->ops->dir_list(comparison.dir, compare_entry, &comparison);
            comparison.dir->ops->dir_close(comparison.dir);
        }
        free(comparison.at.path);
        if (comparison.pending.length == 0)
            break;
        comparison.pending.length -= sizeof comparison.at;
        memcpy(&comparison.at, comparison.pending.data + comparison.pending.length,
               sizeof comparison.at);
    }
    buffer_free(&comparison.pending);
    return result;
}

static int check_contents(const struct call *call, struct source *source, const struct end *from,
                          const struct end *to)
{
    /* The placeholder would stay behind, and git would take the moved secret for deleted. */
    if (S_ISDIR(from->st.st_mode) && placeholders_lie_below(call, &from->now))
        return gate_refuse(call, &from->now, EACCES, "rename",
                           "not allowed: git tracks a secret in this directory");
    /* Its core.worktree would lead elsewhere, and its lock could take the place of the host's. */
    if (S_ISDIR(from->st.st_mode) && guard_may_hold_modules(call, from->dir, &from->now))
        return gate_refuse(call, &from->now, EACCES, "rename",
                           "not allowed: a submodule's git directory may be here or below");
    if (!S_ISDIR(from->st.st_mode) || from->now.state == to->then.state)
        return 0;
    int result = compare_trees(call, source, &from->now, &to->then);
    if (result != -EACCES)
        return result;
    return gate_refuse(call, &from->now, EACCES, "rename",
                       "not allowed: the rules for something in this directory would change");
}

/* Judges what is there, if anything is. */
static int find(const struct call *call, struct end *end)
{
    int result = gate_child(call, end->dir, end->name, &end->now);
    if (result < 0 || (result = gate_stat(call, &end->now, NULL, &end->st)) < 0)
        return result == -ENOENT ? 0 : result;
    end->exists = true;
    return gate_judge(call, end->dir, end->name, S_ISDIR(end->st.st_mode), &end->now);
}

static int check_leaving(const struct call *call, const struct end *end)
{
    return !end->exists ? 0
                        : gate_check(call, &end->now, NEED_WRITE, "rename")
                              ?: change_check_movable(call, &end->now, "rename");
}

static int install_config(const struct call *call, struct end *from, struct end *to)
{
    return gate_child(call, to->dir, to->name, &to->then)
               ?: gate_judge(call, to->dir, to->name, false, &to->then)
               ?: guard_install(call, &from->now, &to->then);
}

static int admit(const struct call *call, const struct end *from, struct end *to,
                 struct source **source)
{
    int result =
        change_new_name(call, to->dir, to->name, from->st.st_mode, "rename", &to->then, source);
    if (result < 0 || (result = change_check_movable(call, &to->then, "rename")) < 0)
        return result;
    return from->now.volume == to->then.volume ? 0 : -EXDEV;
}

static int move(const struct call *call, struct source *source, const struct end *from,
                const struct end *to, unsigned flags)
{
    int result = check_contents(call, source, from, to);
    if (result == 0 && (flags & RENAME_EXCHANGE))
        result = check_contents(call, source, to, from);
    if (result < 0)
        return result;
    autocharge struct charge charge = charge_begin(from->now.volume);
    struct stat real;
    struct quota_change refund = {0};
    if (to->exists && !flags && from->st.st_ino != to->st.st_ino)
        refund = gate_refund(&charge, source, to->now.path, &real);
    result = source->ops->rename(source, from->now.path, to->now.path, flags);
    if (result == 0)
        charge_apply(&charge, &refund);
    return gate_explain_copy(call, &from->now, result, "rename");
}

int gate_rename(const struct call *call, const struct judged_path *old_dir, const char *old_name,
                const struct judged_path *new_dir, const char *new_name, unsigned flags)
{
    /* RENAME_WHITEOUT would leave a device node. */
    if (flags & ~(RENAME_NOREPLACE | RENAME_EXCHANGE))
        return -EINVAL;
    bool exchanges = flags & RENAME_EXCHANGE;
    autonames pthread_rwlock_t *names = change_lock_names(old_dir->volume, true);
    autoend struct end from = {old_dir, old_name}, to = {new_dir, new_name};
    int result = find(call, &from);
    if (result == 0 && from.now.verdict.guard == GUARD_CONFIG_LOCK && !flags)
        return install_config(call, &from, &to);
    result = result ?: check_leaving(call, &from);
    /* A hidden name is refused alike, whether or not it exists. */
    if (result == 0 && (result = find(call, &to) ?: check_leaving(call, &to)) == -ENOENT) {
        gate_record_hidden_name(call, &to.now, "rename");
        result = -EACCES;
    }
    if (result < 0 || !from.exists || (exchanges && !to.exists))
        return result ?: -ENOENT;
    struct source *source = NULL;
    result = admit(call, &from, &to, &source) ?: exchanges ? admit(call, &to, &from, &source) : 0;
    if (result < 0 || !source || (result = move(call, source, &from, &to, flags)) < 0)
        return error_value(result);
    gate_record(call, &from.now, AUDIT_CHANGE, "rename", &to.then);
    if (exchanges)
        gate_record(call, &to.now, AUDIT_CHANGE, "rename", &from.then);
    return S_ISDIR(from.st.st_mode) || (to.exists && S_ISDIR(to.st.st_mode));
}
