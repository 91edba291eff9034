#include "daemon/gate/draft_changes.h"

#include <stdio.h>
#include <string.h>

#include "base/path.h"
#include "daemon/admin/stalled.h"
#include "daemon/inode/handle.h"
#include "draft/layer/change_log.h"

static struct volume *next_layer(const struct session *session, size_t *index)
{
    while (*index < session->rules->policy->mount_count) {
        struct volume *volume = session->rules->volumes[(*index)++];
        if (volume_copies_on_write(volume) && volume_is_open(volume))
            return volume;
    }
    return NULL;
}

#define EACH_OPEN_LAYER(volume, session)                                                           \
    for (size_t index_ = 0; index_ == 0; index_++)                                                 \
        for (struct volume * (volume); ((volume) = next_layer(session, &index_));)

static struct change_cursor cursor_of(const struct volume *volume,
                                      const struct changes_query *query)
{
    struct change_cursor cursor = {0};
    snprintf(cursor.layer, sizeof cursor.layer, "%s", path_name(volume->draft_dir));
    for (size_t i = 0; i < query->cursor_count; i++) {
        if (strncmp(query->cursors[i].layer, cursor.layer, sizeof cursor.layer) == 0)
            return query->cursors[i];
    }
    return cursor;
}

/* Whoever has made a file changes its attributes through the handle, whatever that is open for. */
static bool can_change(const struct handle *handle)
{
    return handle->writes || handle->is_new;
}

/* `fd` is the file, or -1. */
static int add_names(const struct node *node, int fd, struct buffer *records)
{
    bool has_name = false;
    for (const struct alias *alias = node->names; alias; alias = alias->next) {
        autofree char *path = NULL;
        int result = resolve_path(node, alias, &path);
        if (result == -ENOMEM)
            return result;
        if (result == 0)
            change_log_add_open(node->volume->source, path, records);
        has_name |= result == 0;
    }
    /* It has lost the name that it was opened by, and the others may be anywhere. */
    struct stat st;
    if (!has_name && fd >= 0 && fstat(fd, &st) == 0 && st.st_nlink > 0)
        change_log_add_open(node->volume->source, "", records);
    return 0;
}

static int add_open_files(struct connection *connection, const struct volume *volume,
                          bool is_unused, struct buffer *records)
{
    HOLD_CONNECTION(connection);
    int result = 0;
    for (const struct handle *each = connection->handles; each && !result; each = each->next)
        result = each->volume == volume && can_change(each)
                     ? add_names(each->node, each->fd, records)
                     : 0;
    if (!connection->has_mapped)
        return result;
    connection->has_mapped = false;
    for (struct hash_item *at = NULL; (at = hash_table_next(&connection->inodes, at));) {
        struct node *node = container_of(at, struct node, link);
        if (node->may_be_mapped && node->volume == volume) {
            result = result ?: add_names(node, -1, records);
            node->may_be_mapped =
                result < 0 || !is_unused || connection->view != DAEMON_VIEW_SANDBOX;
        }
        connection->has_mapped |= node->may_be_mapped && volume_copies_on_write(node->volume);
    }
    return result;
}

static int read_layer(const struct volume *volume, const struct connections *connections,
                      const struct changes_query *query, struct buffer *out)
{
    struct change_cursor cursor = cursor_of(volume, query);
    autobuffer struct buffer records = {0};
    int is_known = change_log_read(volume->source, &cursor, query->pause_ms, &records);
    int result = is_known;
    for (size_t i = 0; result >= 0 && i < connections->count; i++)
        result = add_open_files(connections->items[i], volume, query->is_unused, &records);
    wire_put_bytes(out, &cursor, sizeof cursor);
    wire_put_number(out, is_known > 0);
    wire_put_bytes(out, records.data ?: "", records.length);
    return result < 0 ? result : records.failed ? -ENOMEM : 0;
}

int changes_read(struct session *session, const struct changes_query *query, struct buffer *out,
                 struct error *err)
{
    if (stalled_lock_session(session, err) < 0)
        return -ETIMEDOUT;
    autoconnections struct connections connections = connection_list(session);
    int result = connections.failed ? -ENOMEM : session->frozen && !query->is_freezer ? -EBUSY : 0;
    EACH_OPEN_LAYER (volume, session)
        result = result ?: read_layer(volume, &connections, query, out);
    session_unlock(session);
    if (result == -EBUSY)
        return error_set(err, result, "another command is changing the draft of session %s",
                         session->name);
    return result < 0 ? error_system(err, result, "cannot list the changes of a draft") : 0;
}

int changes_forget(struct session *session, const struct changes_query *query, int64_t growth,
                   struct error *err)
{
    if (stalled_lock_session(session, err) < 0)
        return -ETIMEDOUT;
    EACH_OPEN_LAYER (volume, session) {
        struct change_cursor cursor = cursor_of(volume, query);
        if (!session->frozen)
            change_log_forget(volume->source, &cursor);
    }
    quota_lock(session->disk);
    if (quota_is_active(session->disk))
        quota_apply(session->disk, &(struct quota_change){.growth = growth});
    quota_unlock(session->disk);
    session_unlock(session);
    return 0;
}

static uint64_t sum_stamps(struct connection *connection)
{
    HOLD_CONNECTION(connection);
    uint64_t sum = 0;
    for (const struct handle *each = connection->handles; each; each = each->next) {
        struct stat st;
        if (can_change(each) && volume_copies_on_write(each->volume) && fstat(each->fd, &st) == 0)
            sum += node_stamp(&st);
    }
    return sum;
}

void changes_describe(struct session *session, struct draft_activity *activity)
{
    *activity = (struct draft_activity){0};
    autoconnections struct connections connections = connection_list(session);
    for (size_t i = 0; i < connections.count; i++)
        activity->written += sum_stamps(connections.items[i]);
    session_lock(session, false);
    EACH_OPEN_LAYER (volume, session)
        change_log_describe(volume->source, activity);
    quota_lock(session->disk);
    if (quota_is_active(session->disk))
        quota_space(session->disk, &activity->disk_limit, &activity->disk_left);
    quota_unlock(session->disk);
    session_unlock(session);
}
