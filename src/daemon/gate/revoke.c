#include "daemon/gate/revoke.h"

#include "daemon/gate/guard.h"
#include "daemon/gate/view_tree.h"
#include "daemon/inode/entry.h"
#include "daemon/inode/handle.h"
#include "ipc/admin_rpc.h"

/* Sandboxes are mounted on the roots of volumes, so such a node passes to the mount's new one. */
static void retarget(const struct session *session, struct node *node)
{
    struct volume *volume = view_tree_find(session, node->view_path).volume;
    if (!volume || volume == node->volume || node->is_dir != !volume->leaf)
        return;
    volume_unref(node->volume);
    node->volume = volume_ref(volume);
    node->is_top = true;
    if (node->is_dir)
        node->directory->is_prepared = false;
}

/* For a file that is open or may be mapped, after revoke_in_nodes(), which may drop its names. */
static bool has_path(const struct node *node)
{
    return node->names && node->had_path;
}

/* Requests name only the node, so links whose verdicts now differ must be looked up anew. */
static void revoke_in_file(const struct call *call, struct node *node, struct buffer *split)
{
    enum verdict_level strictest = VERDICT_WRITE;
    bool any = false, differ = false;
    for (const struct alias *alias = node->names; alias; alias = alias->next) {
        autojudged struct judged_path judged = {0};
        int result = resolve_alias(call, node, alias, &judged);
        /* A name in a directory that has lost its own gives no path. */
        if (result == -ESTALE)
            continue;
        enum verdict_level level = result < 0 ? VERDICT_HIDE : judged.verdict.level;
        differ |= any && level != strictest;
        strictest = verdict_stricter(strictest, level);
        any = true;
    }
    node->had_path = any;
    if (any && !S_ISLNK(node->mode))
        node->level = strictest;
    if (differ && buffer_reserve(split, sizeof(struct node *)))
        buffer_append(split, &(struct node *){node_hold(node)}, sizeof(struct node *));
}

/* Pages that the kernel hands out without a request: see daemon/cache/pages.h. */
static bool has_pages(const struct call *call, const struct node *node)
{
    return call->connection->is_cached && S_ISREG(node->mode) && node->cached;
}

/* A file that the host has moved could be under any rule. An unlinked one has a handle. */
static bool may_keep_pages(const struct node *node)
{
    return node->is_unlinked ? node->opened != NULL
                             : has_path(node) && verdict_allows(node->level, NEED_CONTENT);
}

static void revoke_in_nodes(const struct call *call)
{
    struct connection *connection = call->connection;
    for (struct hash_item *at = NULL; (at = hash_table_next(&connection->inodes, at));) {
        struct node *node = container_of(at, struct node, link);
        node->recorded = 0;
        if (node->view_path)
            retarget(call->session, node);
    }
    connection->generation++;
    autobuffer struct buffer split = {0};
    for (struct hash_item *at = NULL; (at = hash_table_next(&connection->inodes, at));) {
        struct node *node = container_of(at, struct node, link);
        if (!node->is_dir && node->names &&
            (node->names->next || node->opened || node->passed_reads || has_pages(call, node)))
            revoke_in_file(call, node, &split);
        if (has_pages(call, node) && !may_keep_pages(node))
            invalidate_content(connection, node_id(connection, node), NULL);
    }
    for (size_t i = 0; i < split.length / sizeof(struct node *); i++) {
        struct node *node = ((struct node **)split.data)[i];
        node_retire(connection, node);
        node_release(connection, node);
    }
    if (split.failed)
        connection->ending = true;
}

static enum verdict_level level_of_handle(const struct call *call, const struct handle *handle)
{
    const struct volume *volume = handle->volume;
    if (!volume->class->by_policy)
        return (enum verdict_level)handle->level;
    struct judge *judge = session_judge_for(call->session, volume);
    if (!judge || !volume_is_open(volume))
        return VERDICT_DENY;
    if (has_path(handle->node))
        return (enum verdict_level)handle->node->level;
    const struct judged_path judged = handle_path(handle);
    autofree char *name = judged_path_name(&judged);
    enum verdict_level level = name ? judge_path(judge, name, 0).level : VERDICT_DENY;
    /* A file that has lost its names could have been moved anywhere: it gains nothing. */
    return handle->node->level = verdict_stricter(level, handle->node->level);
}

/* Such a handle has more access than its verdict, for as long as the guard stays. */
static bool keeps_guard(const struct call *call, const struct handle *handle)
{
    struct judge *judge = session_judge_for(call->session, handle->volume);
    const struct judged_path judged = handle_path(handle);
    autofree char *name = judged_path_name(&judged);
    return judge && name && volume_is_open(handle->volume) &&
           judge_path(judge, name, 0).guard == handle->guard;
}

static struct daemon_holder holder_of(const struct call *call, const struct node *node,
                                      const char *path)
{
    return (struct daemon_holder){
        .session = call->session->id,
        .connection = call->connection->id,
        .sandboxed = call->connection->view == DAEMON_VIEW_SANDBOX,
        .ino = entry_shown_ino(call->session, node->dev, node->ino),
        .host_ino = node->ino,
        .path = path,
    };
}

static void report_holder(const struct call *call, const struct handle *handle,
                          struct buffer *holders)
{
    const struct judged_path judged = handle_path(handle);
    autofree char *name = judged_path_name(&judged);
    struct daemon_holder holder = holder_of(call, handle->node, name);
    holder.opener = handle->opener;
    admin_rpc_put_holder(holders, &holder);
}

static enum verdict_level level_of_mapping(const struct call *call, const struct node *node)
{
    const struct volume *volume = node->volume;
    if (node->is_unlinked || !volume->class->by_policy)
        return VERDICT_WRITE;
    if (!volume_is_open(volume) || !session_judge_for(call->session, volume))
        return VERDICT_DENY;
    /* A file that the host has moved could be under any rule by now. */
    return has_path(node) ? (enum verdict_level)node->level
                          : verdict_stricter(node->level, VERDICT_READ);
}

/* The kernel releases a file in passthrough at its close, though it may still be mapped. */
static void report_mappable(const struct call *call, struct buffer *holders)
{
    for (struct hash_item *at = NULL; (at = hash_table_next(&call->connection->inodes, at));) {
        struct node *node = container_of(at, struct node, link);
        enum verdict_level level =
            node->passed_reads ? level_of_mapping(call, node) : VERDICT_WRITE;
        if (verdict_allows(level, node->passed_writes ? NEED_WRITE : NEED_CONTENT))
            continue;
        autojudged struct judged_path judged = {0};
        bool is_named = node->names && resolve_alias(call, node, node->names, &judged) == 0;
        autofree char *name = is_named ? judged_path_name(&judged) : NULL;
        struct daemon_holder holder = holder_of(call, node, name ? name : "a file that is gone");
        holder.hold = verdict_allows(level, NEED_CONTENT) ? DAEMON_HOLD_SHARED_MAPPING
                                                          : DAEMON_HOLD_ANY_MAPPING;
        admin_rpc_put_holder(holders, &holder);
    }
}

static void revoke_in_handles(const struct call *call, struct buffer *holders)
{
    struct connection *connection = call->connection;
    for (struct handle *handle = connection->handles; handle; handle = handle->next) {
        if (handle->guard && keeps_guard(call, handle))
            continue;
        handle->guard = GUARD_NONE;
        enum verdict_level level = level_of_handle(call, handle);
        handle->level = level;
        if (verdict_allows(level, handle->writes ? NEED_WRITE : NEED_CONTENT))
            continue;
        /* Once its pages are gone, each read and page fault comes here to be refused. */
        if (!handle->is_passthrough)
            invalidate_content(connection, node_id(connection, handle->node), NULL);
        else if (holders)
            report_holder(call, handle, holders);
    }
}

void revoke_access(struct session *session, struct buffer *holders)
{
    const struct rules *rules = session->rules;
    bool expires = rules->audit_reads;
    for (size_t i = 0; i < rules->policy->mount_count; i++)
        expires |= rules->volumes[i]->uncached;
    new_modules_forget_known(session);
    autoconnections struct connections list = connection_list(session);
    /* Going on would use judges that are about to be freed. A dead daemon refuses everything. */
    if (list.failed)
        abort();
    for (size_t i = 0; i < list.count; i++) {
        const struct call call = {.connection = list.items[i], .session = session};
        HOLD_CONNECTION(call.connection);
        revoke_in_nodes(&call);
        revoke_in_handles(&call, holders);
        if (holders)
            report_mappable(&call, holders);
        invalidate_sweep(call.connection, SWEEP_CHECK | (expires ? SWEEP_EXPIRE : 0));
    }
}
