#include "daemon/inode/entry.h"

#include <string.h>
#include <sys/inotify.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/hash.h"
#include "daemon/cache/notify.h"
#include "daemon/cache/pages.h"
#include "daemon/cache/trust.h"
#include "daemon/gate/placeholders.h"
#include "daemon/gate/view_tree.h"

enum {
    BRIEF_MS = 20,
    REMOTE_MS = 1000,
    WATCHED_MS = 24 * 3600 * 1000,
    TICK_MS = 10, /* the kernel's clock, at its coarsest */
    /* The kernel counts a lifetime from when the caller runs again, which may be so much later. */
    WAKING_MS = 500,
    DEVICE_TAGS = 4096,
};

static const int lifetimes[] = {
    [TRUST_BRIEF] = BRIEF_MS, [TRUST_REMOTE] = REMOTE_MS, [TRUST_WATCHED] = WATCHED_MS};

/* The others have kept the draft's files for long, as if they were alone. */
static void meet_draft(const struct call *call, const struct volume *volume)
{
    if (call->req && volume_copies_on_write(volume) && connection_meet_draft(call->connection))
        invalidate_session(call->session, SWEEP_CHECK | SWEEP_EXPIRE);
}

int parent_resolve(const struct call *call, fuse_ino_t id, struct parent_dir *parent)
{
    parent->node = node_of(call->connection, id);
    int result = trust_resolve_dir(call, parent->node, &parent->judged);
    meet_draft(call, parent->judged.volume);
    if (result == 0)
        parent->events = parent->node->directory->watcher.events;
    return result;
}

void parent_free(struct parent_dir *parent)
{
    gate_close_dir(steal_pointer(&parent->open));
    judged_path_free(&parent->judged);
}

static double seconds(struct connection *connection, enum trust trust)
{
    if (trust == TRUST_BRIEF)
        connection->told_brief_ms = clock_monotonic_ms();
    if (trust == TRUST_REMOTE)
        connection->told_remote_ms = clock_monotonic_ms();
    return lifetimes[trust] / 1000.0;
}

static int64_t expiry_of(enum trust trust, int64_t told_ms, int64_t now_ms)
{
    return told_ms ? MIN(told_ms + WAKING_MS, now_ms) + lifetimes[trust] + TICK_MS : 0;
}

int64_t entry_unwatched_expiry(const struct connection *connection, int64_t now_ms)
{
    int64_t brief = expiry_of(TRUST_BRIEF, connection->told_brief_ms, now_ms);
    int64_t remote = expiry_of(TRUST_REMOTE, connection->told_remote_ms, now_ms);
    return MAX(brief, remote);
}

/* A change that was reported during the call may have been dealt with before the node existed. */
static enum trust trust_since(const struct node *dir, unsigned events)
{
    return dir->directory->watcher.events == events ? dir->directory->trust : TRUST_NONE;
}

/* The directory whose watch reports changes to a node's attributes; or NULL. */
static const struct node *reporter_of(const struct node *node)
{
    return node->is_dir ? node : node->names && !node->is_top ? node->names->dir : NULL;
}

static enum trust trust_attributes(const struct call *call, const struct node *node,
                                   unsigned events, const struct stat *st)
{
    const struct volume *volume = node->volume;
    const struct node *dir = reporter_of(node);
    if (!volume)
        return node->is_dir || node->is_control ? TRUST_WATCHED : TRUST_NONE;
    if (!dir)
        return TRUST_NONE;
    enum trust trust = trust_since(dir, events);
    /* Another link may be in a directory that nobody watches. A draft's files have no watch. */
    bool has_other_ways = st->st_nlink > 1 ||
                          (volume_copies_on_write(volume) && call->session->draft_connections > 1);
    return trust == TRUST_WATCHED && !node->is_dir && has_other_ways ? TRUST_BRIEF : trust;
}

ino_t entry_shown_ino(const struct session *session, dev_t dev, ino_t ino)
{
    static _Atomic dev_t tagged[DEVICE_TAGS];
    if (dev && dev == session->first_device)
        return ino;
    /* A device's tag is the same after a restart, unless two want the same one. */
    uint64_t tag = dev ? hash_stable(&dev, sizeof dev) % (DEVICE_TAGS - 2) + 2 : 1;
    for (int tries = 0; dev && tries < DEVICE_TAGS; tries++) {
        dev_t owner = 0;
        if (tagged[tag] == dev || atomic_compare_exchange_strong(&tagged[tag], &owner, dev) ||
            owner == dev)
            break;
        tag = tag + 1 < DEVICE_TAGS ? tag + 1 : 2;
    }
    return ino ^ tag << 40;
}

static double show(const struct call *call, struct node *node, unsigned events, struct stat *st)
{
    double timeout = seconds(call->connection, trust_attributes(call, node, events, st));
    /* No later command can reach a file without a name, so a sync need not wait for this. */
    if (!node->names && !node->is_dir)
        timeout = BRIEF_MS / 1000.0;
    if (!pages_are_current(call->connection, node, st))
        timeout = 0;
    uid_t user = call->session->rules->user.uid;
    call->connection->has_refused_dir |= S_ISDIR(st->st_mode) && user != 0 &&
                                         !(st->st_mode & (st->st_uid == user ? S_IRUSR : S_IROTH));
    node->told = node_stamp(st);
    node->mode = (uint16_t)st->st_mode;
    /* The host still has the name that a draft has removed. */
    st->st_nlink -= node->is_unlinked && node->is_borrowed && st->st_nlink > 0;
    /* A draft may have copied it since, and no name leads to that copy. */
    st->st_ino = node->is_unlinked ? entry_shown_ino(call->session, node->dev, node->ino)
                                   : entry_shown_ino(call->session, st->st_dev, st->st_ino);
    identity_adopt_unmapped(st);
    if (call->connection->no_git && S_ISDIR(st->st_mode))
        st->st_uid = DAEMON_FOREIGN_UID;
    return timeout;
}

unsigned entry_events(const struct call *call, const struct node *node)
{
    HOLD_CONNECTION(call->connection);
    const struct node *dir = reporter_of(node);
    return dir ? dir->directory->watcher.events : 0;
}

double entry_show(const struct call *call, struct node *node, unsigned events, struct stat *st)
{
    HOLD_CONNECTION(call->connection);
    return show(call, node, events, st);
}

/*
 * No watch reports the host's making or removing a --write file. And a save copies, so the node
 * that the kernel moves to the new name is not the file that is there.
 */
static bool may_hold_saved_file(const struct parent_dir *parent)
{
    return parent->judged.view_path && volume_is_save_dir(parent->judged.volume);
}

int entry_make(const struct call *call, const struct parent_dir *parent, const char *name,
               const struct judged_path *judged, const struct stat *st,
               struct fuse_entry_param *entry)
{
    struct connection *connection = call->connection;
    if (!S_ISDIR(st->st_mode))
        meet_draft(call, judged->volume);
    HOLD_CONNECTION(connection);
    struct node *node = node_enter(connection, parent->node, name, judged, st);
    if (!node)
        return -ENOMEM;
    node->lookups++;
    /* A passage leads past something that is denied. */
    connection->has_refused_dir |=
        node->is_dir && judged->volume && !judged_path_allows(judged, NEED_CONTENT);
    /* The node that a rename takes from config.lock to config is not the file that is there. */
    bool is_unwatched = judged_path_placeholder(judged) ||
                        judged->verdict.guard == GUARD_CONFIG_LOCK ||
                        (S_ISREG(st->st_mode) && may_hold_saved_file(parent));
    enum trust trust = is_unwatched ? TRUST_NONE : trust_since(parent->node, parent->events);
    bool is_fixed =
        judged->view_path && (judged->is_control || strcmp(judged->view_path, VIEW_FILES) == 0);
    *entry = (struct fuse_entry_param){
        .ino = node_id(connection, node),
        .attr = *st,
        .entry_timeout = seconds(connection, is_fixed && node->is_dir ? TRUST_WATCHED : trust),
    };
    /*
     * A directory's own watch cannot have been asked before it was found. It has reported nothing
     * that was missed if the directory is as the kernel was last told.
     */
    bool is_as_told = node->told == node_stamp(st);
    unsigned events = node->is_dir ? node->directory->watcher.events - !is_as_told : parent->events;
    entry->attr_timeout = show(call, node, events, &entry->attr);
    node_release(connection, node);
    return 0;
}

/* The next request will be about this directory, so it pays to watch it now. */
static void look_closer(const struct call *call, struct judged_path *judged,
                        struct fuse_entry_param *entry)
{
    struct node *node = node_of(call->connection, entry->ino);
    connection_lock(call->connection);
    bool is_prepared = node->directory->is_prepared;
    connection_unlock(call->connection);
    if (!is_prepared && trust_prepare(call, node, judged) < 0)
        return;
    unsigned events = node->directory->watcher.events;
    struct stat st;
    if (gate_stat(call, judged, NULL, &st) < 0 || !S_ISDIR(st.st_mode) ||
        entry_shown_ino(call->session, st.st_dev, st.st_ino) != entry->attr.st_ino)
        return;
    entry->attr_timeout = entry_show(call, node, events, &st);
    entry->attr = st;
}

int entry_look_up(const struct call *call, const struct parent_dir *parent, const char *name,
                  bool is_new, struct fuse_entry_param *entry)
{
    autojudged struct judged_path judged = {0};
    struct stat st = {0};
    int result = gate_find(call, &parent->judged, parent->open, name, "read", &judged, &st);
    /* The removal of the directory that had its inode number may not have been reported yet. */
    if (result == 0 && is_new && S_ISDIR(st.st_mode)) {
        HOLD_CONNECTION(call->connection);
        node_retire_inode(call->connection, &st);
    }
    result = result ?: entry_make(call, parent, name, &judged, &st, entry);
    if (result == 0 && S_ISDIR(st.st_mode) && entry->attr_timeout == 0)
        look_closer(call, &judged, entry);
    return result;
}

void entry_take_back(const struct call *call, const struct fuse_entry_param *entry)
{
    HOLD_CONNECTION(call->connection);
    node_forget(call->connection, node_of(call->connection, entry->ino), 1);
}

void entry_record_reading(const struct call *call, struct node *node,
                          const struct judged_path *judged, enum reading reading)
{
    static const char *const actions[] = {"read", "list", "enter"};
    if (!call->session->rules->audit_reads || !judged_path_allows(judged, NEED_READ))
        return;
    connection_lock(call->connection);
    bool is_first = !(node->recorded & 1 << reading);
    node->recorded |= 1 << reading;
    connection_unlock(call->connection);
    if (is_first)
        gate_record(call, judged, AUDIT_READ, actions[reading], NULL);
}

double entry_missing(const struct call *call, const struct parent_dir *parent, const char *name)
{
    bool may_appear = placeholders_have(call, &parent->judged, name) || may_hold_saved_file(parent);
    HOLD_CONNECTION(call->connection);
    node_unname(call->connection, parent->node, name);
    parent->node->directory->has_negatives = true;
    enum trust trust =
        parent->judged.volume ? trust_since(parent->node, parent->events) : TRUST_NONE;
    /* Where case folds, making a name ends the absence of its other spellings. */
    return parent->judged.folds || may_appear ? 0 : seconds(call->connection, trust);
}

void entry_permissions_changed(const struct call *call, struct node *dir)
{
    connection_lock(call->connection);
    bool was_listed = dir->directory->listed_ms;
    dir->directory->listed_ms = 0;
    connection_unlock(call->connection);
    if (was_listed)
        notify_listing(call->connection->fd, node_id(call->connection, dir));
}

void entry_changed(const struct call *call, struct node *dir, const char *name)
{
    connection_lock(call->connection);
    dir->directory->changes++;
    bool tells = volume_copies_on_write(dir->volume) && call->session->draft_connections > 1;
    const struct notice notice = {dir->dev, dir->ino, IN_CREATE | IN_DELETE | IN_ATTRIB, name};
    connection_unlock(call->connection);
    if (gate_was_rearranged(dir->volume))
        invalidate_session(call->session, SWEEP_CHECK);
    if (!tells)
        return;
    autoconnections struct connections others = connection_list(call->session);
    for (size_t i = 0; i < others.count; i++)
        if (others.items[i] != call->connection)
            invalidate_post(others.items[i], &notice);
}
