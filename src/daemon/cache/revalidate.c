#include "daemon/cache/revalidate.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/inotify.h>

#include "base/clock.h"
#include "base/path.h"
#include "daemon/cache/notify.h"
#include "daemon/cache/trust.h"
#include "daemon/gate/placeholders.h"
#include "daemon/gate/view_tree.h"
#include "daemon/inode/handle.h"

enum {
    LOOKS_PER_TURN = 256, /* then a rename that waits for the session's lock has its turn */
    IN_FLIGHT_MS = 100,   /* for so long, a part of a listing may be on its way into the cache */
    APPEARS = IN_CREATE | IN_MOVED_TO,
    EXPIRE = IN_ONLYDIR, /* among a notice's bits: whatever is found */
};

static void drop_attributes(struct revalidation *revalidation, const struct node *node)
{
    fuse_ino_t id = node_id(revalidation->connection, node);
    if (notify_attributes(revalidation->connection->fd, id) < 0)
        notify_put_attributes(&revalidation->names, id);
}

static void drop_entry(struct revalidation *revalidation, const struct node *dir, const char *name)
{
    notify_put_entry(&revalidation->names, node_id(revalidation->connection, dir), name,
                     revalidation->connection->expires_entries);
}

/* For a name that keeps its node here, which daemon/cache/invalidate.c would hold back from an old
 * kernel. */
static void force_entry(struct revalidation *revalidation, const struct node *dir, const char *name)
{
    if (!revalidation->connection->expires_entries)
        notify_put_entry(&revalidation->contents, node_id(revalidation->connection, dir), name,
                         false);
}

/* With the connection's lock. */
static void drop_listing(struct revalidation *revalidation, const struct node *dir)
{
    int64_t listed = dir->directory->listed_ms;
    dir->directory->listed_ms = 0;
    dir->directory->changes++;
    if (listed)
        notify_put_content(clock_monotonic_ms() - listed < IN_FLIGHT_MS ? &revalidation->names
                                                                        : &revalidation->contents,
                           node_id(revalidation->connection, dir));
}

static void check_self(struct revalidation *revalidation)
{
    struct node *dir = revalidation->held.node;
    struct stat st;
    bool is_there = revalidation->resolved == 0 &&
                    gate_stat(&revalidation->call, &revalidation->parent.judged, NULL, &st) == 0;
    connection_lock(revalidation->connection);
    drop_listing(revalidation, dir);
    bool is_as_told = is_there && dir->told == node_stamp(&st);
    connection_unlock(revalidation->connection);
    if (!is_as_told)
        drop_attributes(revalidation, dir);
}

static void leave_directory(struct revalidation *revalidation)
{
    if (revalidation->held.node && revalidation->is_changed)
        check_self(revalidation);
    parent_free(&revalidation->parent);
    held_release(&revalidation->held);
    call_end(&revalidation->call);
    revalidation->is_changed = false;
    revalidation->looks = 0;
}

/* The caller holds `dir`. */
static void turn_to(struct revalidation *revalidation, struct node *dir)
{
    if (revalidation->held.node == dir && revalidation->looks < LOOKS_PER_TURN)
        return;
    leave_directory(revalidation);
    struct connection *connection = revalidation->connection;
    revalidation->call = call_begin_unasked(connection);
    connection_lock(connection);
    revalidation->held = (struct held_node){connection, node_hold(dir)};
    connection_unlock(connection);
    revalidation->resolved =
        parent_resolve(&revalidation->call, node_id(connection, dir), &revalidation->parent);
}

static int look(struct revalidation *revalidation, const char *name, struct judged_path *judged,
                struct stat *st)
{
    if (revalidation->resolved < 0)
        return revalidation->resolved;
    /* Failing to open the directory only makes each look slower. */
    if (++revalidation->looks == 3 &&
        gate_open_dir(&revalidation->call, &revalidation->parent.judged,
                      &revalidation->parent.open) < 0)
        revalidation->parent.open = NULL;
    return gate_find(&revalidation->call, &revalidation->parent.judged, revalidation->parent.open,
                     name, NULL, judged, st);
}

/* A directory that the host has renamed keeps its node, so that a process in it can go on. */
static void follow_directory(struct revalidation *revalidation, const char *name,
                             const struct judged_path *judged, const struct stat *st)
{
    struct connection *connection = revalidation->connection;
    HOLD_CONNECTION(connection);
    /* The path that was looked at is another's by now if the directory has lost its name. */
    const struct node *known = node_by_inode(connection, st->st_dev, st->st_ino, NULL);
    if (revalidation->held.node->is_retired || !known)
        return;
    /* If the end of its old name is reported later, no node will have that name any more. */
    for (; known; known = node_by_inode(connection, st->st_dev, st->st_ino, known))
        if (known->names)
            drop_entry(revalidation, known->names->dir, known->names->name);
    if (!node_child(connection, revalidation->held.node, name))
        force_entry(revalidation, revalidation->held.node, name);
    node_release(connection, node_enter(connection, revalidation->held.node, name, judged, st));
}

static void check_unknown(struct revalidation *revalidation, const char *name, uint32_t mask)
{
    struct node *dir = revalidation->held.node;
    bool is_moved_dir = (mask & IN_MOVED_TO) && (mask & IN_ISDIR);
    connection_lock(revalidation->connection);
    bool may_be_negative = (mask & APPEARS) && dir->directory->has_negatives;
    connection_unlock(revalidation->connection);
    if (!may_be_negative && !is_moved_dir)
        return;
    autojudged struct judged_path judged = {0};
    struct stat st = {0};
    int result = look(revalidation, name, &judged, &st);
    if (result != -ENOENT)
        drop_entry(revalidation, dir, name);
    if (result == 0 && S_ISDIR(st.st_mode))
        follow_directory(revalidation, name, &judged, &st);
}

/* With the connection's lock. True if the attributes have to go. */
static bool check_file(struct revalidation *revalidation, struct node *node, uint32_t mask,
                       const struct stat *st)
{
    uint32_t stamp = node_stamp(st);
    /* Two writes within one tick of the clock leave the same stamp. */
    bool is_written =
        (mask & IN_MODIFY) || ((mask & (IN_CLOSE_WRITE | APPEARS)) && node->cached != stamp);
    if (S_ISREG(st->st_mode) && is_written) {
        const struct open_inode *opened = node->opened;
        /* Otherwise the next open drops them. */
        bool has_pages_in_use = revalidation->connection->is_cached
                                    ? node->cached != 0
                                    : opened && opened->cached_readers > 0 && opened->wal_guard < 0;
        node->cached = 0;
        if (has_pages_in_use)
            notify_put_content(&revalidation->contents, node_id(revalidation->connection, node));
    }
    if (S_ISLNK(st->st_mode) && (mask & EXPIRE))
        notify_put_content(&revalidation->contents, node_id(revalidation->connection, node));
    return node->told != stamp;
}

static void check_name(struct revalidation *revalidation, const char *name, uint32_t mask)
{
    struct connection *connection = revalidation->connection;
    struct node *dir = revalidation->held.node;
    autoheld struct held_node known = held_child(connection, dir, name);
    struct node *node = known.node;
    if (!node || node->is_control) {
        if (!node)
            check_unknown(revalidation, name, mask);
        return;
    }
    autojudged struct judged_path judged = {0};
    struct stat st = {0};
    int result = look(revalidation, name, &judged, &st);
    connection_lock(connection);
    if (result == 0 && judged.volume == node->volume && node_child(connection, dir, name) == node)
        node_follow_draft(connection, node, judged.is_borrowed, &st);
    bool is_same = result == 0 && node_is(node, &judged, &st);
    bool is_stale = !is_same || check_file(revalidation, node, mask, &st);
    /* After any other failure it may well be there still. */
    bool is_gone = !is_same && (result == 0 || result == -ENOENT);
    /* The draft's own directory stays when the host's comes or goes, but what shows in it not. */
    revalidation->is_rearranged |= result == 0 && S_ISDIR(st.st_mode) && (mask & IN_ISDIR) &&
                                   (mask & (APPEARS | IN_MOVED_FROM)) && node->is_dir &&
                                   volume_copies_on_write(judged.volume);
    if (is_gone && node_child(connection, dir, name) == node)
        node_unname(connection, dir, name);
    /* Whoever has it open can then go on reading its pages, though no handle leads to it. */
    is_stale &= !(is_gone && connection->is_cached && S_ISREG(node->mode) && !node->names);
    connection_unlock(connection);
    if (!is_same || (mask & EXPIRE))
        drop_entry(revalidation, dir, name);
    if (!is_same && !is_gone && !node->view_path)
        force_entry(revalidation, dir, name);
    if (is_stale || (mask & EXPIRE))
        drop_attributes(revalidation, node);
}

static int drop_if_unknown(void *context, const struct gate_entry *entry)
{
    const char *name = entry->name;
    if (!name)
        return 0;
    struct revalidation *revalidation = context;
    autoheld struct held_node known =
        held_child(revalidation->connection, revalidation->held.node, name);
    if (!known.node)
        drop_entry(revalidation, revalidation->held.node, name);
    return 0;
}

/* Nobody knows which missing names the kernel remembers, but only those that now exist matter. */
static void drop_negatives(struct revalidation *revalidation)
{
    autoparent struct parent_dir parent = {0};
    if (parent_resolve(&revalidation->call,
                       node_id(revalidation->connection, revalidation->held.node), &parent) < 0)
        return;
    autobuffer struct buffer added = {0};
    if (parent.judged.view_path)
        view_tree_list(revalidation->call.session, parent.judged.view_path, &added);
    placeholders_list(&revalidation->call, &parent.judged, &added);
    for (size_t at = 0; at < added.length; at += strlen(added.data + at) + 1)
        drop_if_unknown(revalidation, &(struct gate_entry){added.data + at});
    if (gate_open_dir(&revalidation->call, &parent.judged, &parent.open) == 0)
        revalidation->failed |= gate_list(&revalidation->call, &parent.judged, parent.open,
                                          drop_if_unknown, revalidation) == -ENOMEM;
}

static void check_directory(struct revalidation *revalidation, unsigned sweep)
{
    struct node *dir = revalidation->held.node;
    struct judged_path *judged = &revalidation->parent.judged;
    connection_lock(revalidation->connection);
    bool has_negatives = dir->directory->has_negatives;
    bool needed_no_watch = dir->directory->is_prepared && !dir->directory->follows_host;
    connection_unlock(revalidation->connection);
    /* Its watch may have ended unnoticed, or its mount may have other settings now. */
    if (revalidation->resolved == 0 && judged_path_allows(judged, NEED_STAT))
        revalidation->resolved = trust_prepare(&revalidation->call, dir, judged);
    /* With a new pin, a live name may have been looked up after the inventory, and not watched. */
    revalidation->is_rearranged |=
        needed_no_watch && revalidation->resolved == 0 && gate_follows_host(judged);
    if (has_negatives)
        drop_negatives(revalidation);
    if (sweep & SWEEP_EXPIRE)
        drop_attributes(revalidation, dir);
    revalidation->is_changed = true;
}

/* The watch has ended with its directory, whose number may be a new one's by now. */
static void retire(struct revalidation *revalidation, struct node *dir)
{
    /* The notice names only the number, and this may be that new directory. */
    if (!dir->directory->watcher.has_ended)
        return;
    /*
     * The node stays if its path still leads to a directory with its number: a new one that it has
     * already been taken for, a draft's own, or a volume's root, on which sandboxes are mounted.
     */
    check_directory(revalidation, SWEEP_EXPIRE);
    HOLD_CONNECTION(revalidation->connection);
    if (dir->names)
        drop_entry(revalidation, dir->names->dir, dir->names->name);
    if (revalidation->resolved == 0)
        return;
    dir->directory->is_prepared = false;
    dir->directory->trust = TRUST_NONE;
    if (!dir->view_path)
        node_retire(revalidation->connection, dir);
}

void revalidate_notice(struct revalidation *revalidation, const struct notice *notice)
{
    struct connection *connection = revalidation->connection;
    autobuffer struct buffer dirs = {0};
    connection_lock(connection);
    for (struct node *dir = NULL;
         (dir = node_by_inode(connection, notice->dev, notice->ino, dir));) {
        if (dir->is_dir && buffer_reserve(&dirs, sizeof(struct node *)))
            buffer_append(&dirs, &(struct node *){node_hold(dir)}, sizeof(struct node *));
    }
    connection_unlock(connection);
    revalidation->failed |= dirs.failed;
    for (size_t i = 0; i < dirs.length / sizeof(struct node *); i++) {
        autoheld struct held_node dir = {connection, ((struct node **)dirs.data)[i]};
        turn_to(revalidation, dir.node);
        revalidation->is_changed |=
            !*notice->name || (notice->mask & (APPEARS | IN_DELETE | IN_MOVE));
        /* It may be, or hold, the origin of a directory that was moved in the draft. */
        if (notice->mask & IN_MOVE_SELF)
            revalidation->is_rearranged |= gate_has_moved_directory(dir.node->volume);
        if (notice->mask & IN_IGNORED)
            retire(revalidation, dir.node);
        else if (*notice->name)
            check_name(revalidation, notice->name, notice->mask);
    }
}

/* A name that the kernel knows, or with `name` 0 a directory itself. Its directory is held. */
struct known {
    struct node *dir;
    size_t name;
};

struct inventory {
    struct buffer items, names;
};

static void add_known(struct inventory *inventory, struct node *dir, const char *name)
{
    const struct known known = {dir, name ? inventory->names.length : 0};
    if (name)
        buffer_append(&inventory->names, name, strlen(name) + 1);
    if (dir->is_control || inventory->names.failed ||
        !buffer_reserve(&inventory->items, sizeof known))
        return;
    node_hold(dir);
    buffer_append(&inventory->items, &known, sizeof known);
}

static int by_directory(const void *a, const void *b)
{
    const struct known *left = a, *right = b;
    if (left->dir != right->dir)
        return (uintptr_t)left->dir < (uintptr_t)right->dir ? -1 : 1;
    return (left->name > right->name) - (left->name < right->name);
}

static bool lies_in_outdated(const struct node *dir)
{
    while (dir && !dir->directory->is_outdated)
        dir = dir->names ? dir->names->dir : NULL;
    return dir;
}

static void add_nodes(struct connection *connection, struct inventory *inventory,
                      bool only_outdated)
{
    for (struct hash_item *at = NULL; (at = hash_table_next(&connection->inodes, at));) {
        struct node *node = container_of(at, struct node, link);
        if (node->is_dir && (!only_outdated || lies_in_outdated(node)))
            add_known(inventory, node, NULL);
        for (const struct alias *alias = node->names; alias; alias = alias->next) {
            if (!only_outdated || lies_in_outdated(alias->dir))
                add_known(inventory, alias->dir, alias->name);
        }
    }
}

/* Returns the directory all of whose content is outdated too, or NULL. */
static struct node *add_path(struct connection *connection, struct inventory *inventory,
                             const char *record)
{
    struct node *node = connection->root, *dir = NULL;
    bool is_deep = *record == CHANGE_DEEP;
    const char *rest = path_below(record + 1, node->view_path);
    if (!rest)
        return is_deep && path_below(node->view_path, record + 1) ? node : NULL;
    char name[NAME_MAX + 1];
    for (size_t length; *rest; rest += length + (rest[length] == '/')) {
        length = strcspn(rest, "/");
        snprintf(name, sizeof name, "%.*s", (int)length, rest);
        dir = node;
        /* The name may be known in another letter case. */
        if (dir->is_dir && dir->directory->folds)
            return dir;
        if (!dir->is_dir || !(node = node_child(connection, dir, name)))
            return NULL;
    }
    if (dir && is_deep)
        add_known(inventory, dir, name);
    else if (node->is_dir)
        add_known(inventory, node, NULL);
    return is_deep && node->is_dir ? node : NULL;
}

/* Only for what lies below a directory does it go through all nodes. */
static void add_paths(struct connection *connection, struct inventory *inventory,
                      const struct buffer *paths)
{
    autobuffer struct buffer dirs = {0};
    for (size_t at = 0; at < paths->length; at += strlen(paths->data + at) + 1) {
        struct node *dir = add_path(connection, inventory, paths->data + at);
        if (dir)
            buffer_append(&dirs, &dir, sizeof(struct node *));
    }
    struct node **each = (struct node **)dirs.data;
    size_t count = dirs.length / sizeof(struct node *);
    for (size_t i = 0; i < count; i++)
        each[i]->directory->is_outdated = true;
    if (count || dirs.failed)
        add_nodes(connection, inventory, !dirs.failed);
    for (size_t i = 0; i < count; i++)
        each[i]->directory->is_outdated = false;
}

static void take_inventory(struct connection *connection, struct inventory *inventory,
                           const struct buffer *paths)
{
    buffer_append(&inventory->names, "", 1);
    HOLD_CONNECTION(connection);
    if (paths)
        add_paths(connection, inventory, paths);
    else
        add_nodes(connection, inventory, false);
}

static void adopt_directory(struct connection *connection, struct node *dir)
{
    autocall struct call call = call_begin_unasked(connection);
    autojudged struct judged_path judged = {0};
    struct stat st;
    if (resolve_node(&call, dir, &judged) < 0 || gate_stat(&call, &judged, NULL, &st) < 0 ||
        !S_ISDIR(st.st_mode) || judged.volume != dir->volume)
        return;
    HOLD_CONNECTION(connection);
    node_adopt(connection, dir, &st);
}

static void sweep_paths(struct revalidation *revalidation, unsigned sweep,
                        const struct buffer *paths)
{
    leave_directory(revalidation);
    struct connection *connection = revalidation->connection;
    struct inventory inventory = {0};
    take_inventory(connection, &inventory, paths);
    revalidation->failed |= inventory.items.failed || inventory.names.failed;
    struct known *items = (struct known *)inventory.items.data;
    size_t count = inventory.items.length / sizeof *items;
    if (count > 0)
        qsort(items, count, sizeof *items, by_directory);
    for (size_t i = 0; i < count && (sweep & SWEEP_ADOPT); i++)
        if (!items[i].name)
            adopt_directory(connection, items[i].dir);
    uint32_t mask = (sweep & SWEEP_CONTENT ? IN_MODIFY : 0) | (sweep & SWEEP_EXPIRE ? EXPIRE : 0);
    for (size_t i = 0; i < count; i++) {
        autoheld struct held_node dir = {connection, items[i].dir};
        if (connection->ending)
            continue;
        turn_to(revalidation, dir.node);
        if (items[i].name)
            check_name(revalidation, inventory.names.data + items[i].name, mask);
        else
            check_directory(revalidation, sweep);
    }
    buffer_free(&inventory.items);
    buffer_free(&inventory.names);
}

void revalidate_all(struct revalidation *revalidation, unsigned sweep)
{
    revalidation->is_rearranged = false;
    sweep_paths(revalidation, sweep, NULL);
}

void revalidate_paths(struct revalidation *revalidation, const struct buffer *paths)
{
    sweep_paths(revalidation, SWEEP_ALL, paths);
}

void revalidate_finish(struct revalidation *revalidation)
{
    if (revalidation->is_rearranged)
        revalidate_all(revalidation, SWEEP_CHECK);
    leave_directory(revalidation);
}
