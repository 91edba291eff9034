/* Renaming, which must not change the verdict on anything that it carries along. */
#include <dirent.h>
#include <stdio.h>
#include <string.h>

#include "base/path.h"
#include "daemon/gate/change.h"
#include "daemon/gate/placeholders.h"
#include "daemon/ops/operations.h"

/* One of a rename's two names. */
struct end {
    struct parent_dir parent;
    const char *name;
    struct judged_path now;  /* judged as what is there */
    struct judged_path then; /* judged as what will be */
    struct stat st;
    bool exists;
    struct held_node held;
};

static void end_free(struct end *end)
{
    held_release(&end->held);
    judged_path_free(&end->now);
    judged_path_free(&end->then);
    parent_free(&end->parent);
}

#define autoend __attribute__((cleanup(end_free)))

/* A directory that is still to be compared, with its state under either name. */
struct pending_request {
    char *path;
    const struct judge_state *before, *after;
};

struct survey {
    struct judge *judge;
    struct source_dir *dir;
    struct pending_request at;
    unsigned fold;
    struct buffer pending;
};

static int compare_entry(void *context, const char *name, unsigned char type, ino_t ino)
{
    (void)ino;
    struct survey *survey = context;
    struct source_file file;
    if (type == DT_UNKNOWN && survey->dir->ops->dir_stat(survey->dir, name, &file) < 0)
        return -EACCES;
    if (type == DT_UNKNOWN)
        type = IFTODT(file.st.st_mode);
    struct pending_request below = {0};
    /* A symlink has to pass both as a file and as the directory that it could stand in for. */
    for (unsigned is_dir = type == DT_DIR; is_dir <= (type == DT_DIR || type == DT_LNK); is_dir++) {
        struct verdict before, after;
        unsigned flags = survey->fold | (is_dir ? JUDGE_DIR : 0);
        if (judge_step(survey->judge, survey->at.before, name, flags, &before, &below.before) < 0 ||
            judge_step(survey->judge, survey->at.after, name, flags, &after, &below.after) < 0)
            return -ENOMEM;
        if (!verdict_survives_move(before, after, type == DT_LNK))
            return -EACCES;
    }
    if (type != DT_DIR || below.before == below.after)
        return 0;
    below.path = path_join(survey->at.path, name);
    buffer_append(&survey->pending, &below, sizeof below);
    if (!below.path || survey->pending.failed) {
        free(below.path);
        return -ENOMEM;
    }
    return 0;
}

/* Walks the directory, as far down as the two states differ. */
static int compare_trees(const struct call *call, struct source *source,
                         const struct judged_path *before, const struct judged_path *after)
{
    struct survey survey = {
        .judge = session_judge_for(call->session, before->volume),
        .at = {strdup(before->path), before->state, after->state},
        .fold = before->in_folding_dir || after->in_folding_dir ? JUDGE_FOLD : 0,
    };
    int result = survey.at.path ? 0 : -ENOMEM;
    for (;;) {
        if (result == 0 &&
            (result = source->ops->dir_open(source, survey.at.path, &survey.dir)) == 0) {
            result = survey.dir->ops->dir_list(survey.dir, compare_entry, &survey);
            survey.dir->ops->dir_close(survey.dir);
        }
        free(survey.at.path);
        if (survey.pending.length == 0)
            break;
        survey.pending.length -= sizeof survey.at;
        memcpy(&survey.at, survey.pending.data + survey.pending.length, sizeof survey.at);
    }
    buffer_free(&survey.pending);
    return result;
}

static int check_contents(const struct call *call, struct source *source, const struct end *from,
                          const struct end *to)
{
    /* The placeholder would stay behind, and git would take the moved secret for deleted. */
    if (S_ISDIR(from->st.st_mode) && placeholders_lie_below(call, &from->now))
        return gate_refuse(call, &from->now, EACCES, "rename",
                           "not allowed: git tracks a secret in this directory");
    if (!S_ISDIR(from->st.st_mode) || from->now.state == to->then.state)
        return 0;
    int result = compare_trees(call, source, &from->now, &to->then);
    if (result != -EACCES)
        return result;
    return gate_refuse(call, &from->now, EACCES, "rename",
                       "not allowed: the rules for something in this directory would change");
}

static int examine(const struct call *call, fuse_ino_t dir, const char *name, struct end *end)
{
    end->name = name;
    int result = parent_resolve(call, dir, &end->parent);
    if (result < 0 || (result = gate_child(call, &end->parent.judged, name, &end->now)) < 0)
        return result;
    end->held = held_child(call->connection, end->parent.node, name);
    result = gate_stat(call, &end->now, NULL, &end->st);
    if (result < 0)
        return result == -ENOENT ? 0 : result;
    end->exists = true;
    result = gate_judge(call, &end->parent.judged, name, S_ISDIR(end->st.st_mode), &end->now);
    if (result == 0)
        result = gate_check(call, &end->now, NEED_WRITE, "rename");
    return result < 0 ? result : change_check_unpinned(call, &end->now, "rename");
}

static int admit(const struct call *call, const struct end *from, struct end *to,
                 struct source **source)
{
    int result =
        change_new_name(call, &to->parent, to->name, from->st.st_mode, "rename", &to->then, source);
    if (result < 0 || (result = change_check_unpinned(call, &to->then, "rename")) < 0)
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
        refund = charge_for_removal(&charge, source, to->now.path, &real);
    result = source->ops->rename(source, from->now.path, to->now.path, flags);
    if (result == 0)
        charge_apply(&charge, &refund);
    return result;
}

static void rename_nodes(struct connection *connection, struct end *from, struct end *to,
                         unsigned flags)
{
    HOLD(&connection->lock);
    node_unname(connection, from->parent.node, from->name);
    node_unname(connection, to->parent.node, to->name);
    if (from->held.node)
        node_name(connection, from->held.node, to->parent.node, to->name);
    if (to->held.node && (flags & RENAME_EXCHANGE))
        node_name(connection, to->held.node, from->parent.node, from->name);
    else
        node_note_unlinked(to->held.node);
    if (S_ISDIR(from->st.st_mode) || (to->exists && S_ISDIR(to->st.st_mode)))
        connection->generation++;
}

static int rename_ends(const struct call *call, struct end *from, struct end *to, unsigned flags)
{
    if (!from->exists || (!to->exists && (flags & RENAME_EXCHANGE)))
        return -ENOENT;
    struct source *source = NULL;
    int result = admit(call, from, to, &source);
    if (result == 0 && (flags & RENAME_EXCHANGE))
        result = admit(call, to, from, &source);
    if (result < 0 || !source || (result = move(call, source, from, to, flags)) < 0)
        return error_value(result);
    rename_nodes(call->connection, from, to, flags);
    entry_changed(call, from->parent.node, from->name);
    entry_changed(call, to->parent.node, to->name);
    gate_record(call, &from->now, AUDIT_CHANGE, "rename", &to->then);
    if (flags & RENAME_EXCHANGE)
        gate_record(call, &to->now, AUDIT_CHANGE, "rename", &from->then);
    return 0;
}

void op_rename(fuse_req_t req, fuse_ino_t old_dir, const char *old_name, fuse_ino_t new_dir,
               const char *new_name, unsigned flags)
{
    autocall struct call call = call_begin_alone(req);
    autonames pthread_rwlock_t *names =
        change_lock_names(node_of(call.connection, old_dir)->volume, true);
    autoend struct end from = {0}, to = {0};
    /* RENAME_WHITEOUT would leave a device node. */
    int result = flags & ~(RENAME_NOREPLACE | RENAME_EXCHANGE) ? -EINVAL : 0;
    if (result == 0)
        result = examine(&call, old_dir, old_name, &from);
    if (result == 0 && (result = examine(&call, new_dir, new_name, &to)) == -ENOENT)
        result = -EACCES; /* a hidden name is refused alike, whether or not it exists */
    call_finish(&call, result < 0 ? result : rename_ends(&call, &from, &to, flags));
}
