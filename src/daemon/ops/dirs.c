/* Listing directories. */
#include <dirent.h>
#include <fcntl.h>

#include "base/file.h"
#include "daemon/cache/trust.h"
#include "daemon/ops/listing.h"
#include "daemon/ops/operations.h"

enum {
    RELISTINGS = 64
};

static int check_readable(const struct call *call, struct node *node)
{
    autonodefile struct node_file target = NODE_FILE_INITIALIZER;
    int result = resolve_open(call, node, call->need, NULL, O_PATH | O_DIRECTORY, &target);
    if (result < 0 || target.fd < 0 || call->session->rules->user.uid == 0)
        return result;
    return faccessat(AT_FDCWD, file_fd_path(target.fd).text, R_OK, AT_EACCESS) < 0 ? -errno : 0;
}

static int open_directory(const struct call *call, struct node *node, struct fuse_file_info *info)
{
    autojudged struct judged_path judged = {0};
    int result = trust_resolve_dir(call, node, &judged);
    if (result < 0 || (result = gate_check(call, &judged, call->need, "list")) < 0)
        return result;
    connection_lock(call->connection);
    info->cache_readdir = node->directory->trust == TRUST_WATCHED;
    info->keep_cache = info->cache_readdir && node->directory->listed_ms;
    call->connection->relistings += info->keep_cache;
    connection_unlock(call->connection);
    if (!info->keep_cache && (result = check_readable(call, node)) < 0)
        return result;
    entry_record_reading(call, node, &judged, READING_LIST);
    fuse_reply_open(call->req, info);
    return 0;
}

/*
 * After ENOSYS the kernel opens every directory by itself, for as long as the connection lasts, and
 * only listing one can be refused. That is for a connection whose programs walk its tree again and
 * again, and have found nothing there to be refused.
 */
static bool can_do_without_opens(const struct call *call)
{
    connection_lock(call->connection);
    bool can = call->connection->relistings >= RELISTINGS && !call->connection->has_refused_dir;
    connection_unlock(call->connection);
    const struct rules *rules = call->session->rules;
    for (size_t i = 0; can && i < rules->policy->mount_count; i++)
        can = rules_may_use(rules, rules->volumes[i]);
    return can;
}

void op_opendir(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *info)
{
    autocall struct call call = call_begin(req);
    if (can_do_without_opens(&call)) {
        fuse_reply_err(req, ENOSYS);
        return;
    }
    struct node *node = node_of(call.connection, id);
    int result = open_directory(&call, node, info);
    connection_lock(call.connection);
    bool is_removed = result == -ESTALE && node->is_unlinked;
    call.connection->has_refused_dir |= result == -EACCES;
    connection_unlock(call.connection);
    call_fail(&call, is_removed ? -ENOENT : result);
}

/* Whether the kernel has this file's attributes already, as when git has looked at each first. */
static bool is_known(const struct call *call, const struct parent_dir *parent, const char *name,
                     const struct listing_item *item, struct stat *shown)
{
    HOLD_CONNECTION(call->connection);
    const struct node *node = node_child(call->connection, parent->node, name);
    if (!node || item->type != DT_REG || node->ino != item->ino ||
        parent->node->directory->trust != TRUST_WATCHED)
        return false;
    shown->st_ino = entry_shown_ino(call->session, node->dev, node->ino);
    return true;
}

/* 1 if the name is to be listed, 0 if not. `entry` has a node only if it was looked at. */
static int describe(const struct call *call, const struct parent_dir *parent, const char *name,
                    const struct listing_item *item, struct fuse_entry_param *entry)
{
    autojudged struct judged_path judged = {0};
    struct stat st = {0};
    if (is_known(call, parent, name, item, &entry->attr)) {
        int result = gate_child(call, &parent->judged, name, &judged)
                         ?: gate_judge(call, &parent->judged, name, false, &judged);
        return result < 0 ? result : judged_path_allows(&judged, NEED_STAT);
    }
    int result = gate_find(call, &parent->judged, parent->open, name, NULL, &judged, &st);
    if (result == -ENOENT || result == -ESTALE || judged.is_control)
        return 0;
    result = result ?: entry_make(call, parent, name, &judged, &st, entry);
    if (result == 0 || !judged.path)
        return result < 0 ? result : 1;
    /* The directory can be read but not searched, or the source has failed on this one name. */
    bool may_be_dir = item->type == DT_DIR || item->type == DT_UNKNOWN;
    result = gate_judge(call, &parent->judged, name, may_be_dir, &judged);
    return result < 0 ? result : judged_path_allows(&judged, NEED_STAT);
}

static int read_directory(const struct call *call, fuse_ino_t id, size_t size, off_t offset)
{
    autoparent struct parent_dir parent = {0};
    int result =
        parent_resolve(call, id, &parent) ?: gate_check(call, &parent.judged, call->need, "list");
    if (result < 0 || (result = gate_open_dir(call, &parent.judged, &parent.open)) < 0)
        return result == -ESTALE ? -ENOENT : result;
    autolisting struct listing *listing = listing_get(call->connection, parent.node, offset);
    if (!listing || (!listing->is_taken && (result = listing_take(call, listing, &parent)) < 0))
        return result ?: -ENOMEM;
    entry_record_reading(call, parent.node, &parent.judged, READING_LIST);
    return listing_reply(call, &parent, &listing, size, offset, describe);
}

void op_readdirplus(fuse_req_t req, fuse_ino_t id, size_t size, off_t offset,
                    struct fuse_file_info *info UNUSED)
{
    if (listing_reply_if_over(req, node_of(fuse_req_userdata(req), id), offset))
        return;
    autocall struct call call = call_begin(req);
    call_fail(&call, read_directory(&call, id, size, offset));
}

void op_releasedir(fuse_req_t req, fuse_ino_t id UNUSED, struct fuse_file_info *info UNUSED)
{
    fuse_reply_err(req, 0);
}

void op_fsyncdir(fuse_req_t req, fuse_ino_t id, int only_data UNUSED,
                 struct fuse_file_info *info UNUSED)
{
    autocall struct call call = call_begin(req);
    autonodefile struct node_file target = NODE_FILE_INITIALIZER;
    int result = resolve_open(&call, node_of(call.connection, id), call.need, NULL,
                              O_RDONLY | O_DIRECTORY, &target);
    result = result ?: gate_sync(target.judged.volume);
    call_end(&call);
    if (result == 0 && target.fd >= 0 && fsync(target.fd) < 0)
        result = -errno;
    call_finish(&call, result == -ESTALE ? 0 : result);
}
