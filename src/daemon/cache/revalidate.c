#include "daemon/cache/revalidate.h"

#include <string.h>
#include <sys/inotify.h>

#include "daemon/cache/notify.h"
#include "daemon/gate/placeholders.h"
#include "daemon/gate/places.h"
#include "daemon/inode/handle.h"
#include "draft/layer/layer.h"

enum {
    LOOKS_PER_TURN = 256, /* then a rename that waits for the session's lock has its turn */
    APPEARS = IN_CREATE | IN_MOVED_TO,
    EXPIRE = IN_ONLYDIR, /* among a notice's bits: whatever is found */
};

static void drop_attributes(struct recheck *recheck, const struct node *node)
{
    fuse_ino_t id = node_id(recheck->connection, node);
    if (notify_attributes(recheck->connection->fd, id) < 0)
        notify_put_attributes(&recheck->names, id);
}

static void drop_entry(struct recheck *recheck, const struct node *dir, const char *name)
{
    notify_put_entry(&recheck->names, node_id(recheck->connection, dir), name,
                     recheck->connection->expires_entries);
}

/* For a name that keeps its node here, which daemon/cache/invalidate.c would hold back from an old
 * kernel. */
static void force_entry(struct recheck *recheck, const struct node *dir, const char *name)
{
    if (!recheck->connection->expires_entries)
        notify_put_entry(&recheck->contents, node_id(recheck->connection, dir), name, false);
}

static void check_self(struct recheck *recheck)
{
    struct node *dir = recheck->held.node;
    struct stat st;
    bool is_there =
        recheck->resolved == 0 && spot_look(&recheck->call, &recheck->parent.spot, NULL, &st) == 0;
    pthread_mutex_lock(&recheck->connection->lock);
    dir->directory->changes++;
    bool is_as_told = is_there && dir->told == node_stamp(&st);
    pthread_mutex_unlock(&recheck->connection->lock);
    if (!is_as_told)
        drop_attributes(recheck, dir);
}

static void leave_directory(struct recheck *recheck)
{
    if (recheck->held.node && recheck->is_changed)
        check_self(recheck);
    parent_free(&recheck->parent);
    held_release(&recheck->held);
    call_end(&recheck->call);
    recheck->is_changed = false;
    recheck->looks = 0;
}

/* The caller holds `dir`. */
static void turn_to(struct recheck *recheck, struct node *dir)
{
    if (recheck->held.node == dir && recheck->looks < LOOKS_PER_TURN)
        return;
    leave_directory(recheck);
    struct connection *connection = recheck->connection;
    recheck->call = call_begin_unasked(connection);
    pthread_mutex_lock(&connection->lock);
    recheck->held = (struct held){connection, node_hold(dir)};
    pthread_mutex_unlock(&connection->lock);
    recheck->resolved = parent_resolve(&recheck->call, node_id(connection, dir), &recheck->parent);
}

static int look(struct recheck *recheck, const char *name, struct spot *spot, struct stat *st)
{
    if (recheck->resolved < 0)
        return recheck->resolved;
    /* Failing to open the directory only makes each look slower. */
    if (++recheck->looks == 3 && parent_open(&recheck->call, &recheck->parent) < 0)
        recheck->parent.open = NULL;
    return entry_find(&recheck->call, &recheck->parent, name, NULL, spot, st);
}

/* A directory that the host has renamed keeps its node, so that a process in it can go on. */
static void follow_directory(struct recheck *recheck, const char *name, const struct spot *spot,
                             const struct stat *st)
{
    struct connection *connection = recheck->connection;
    HOLD(&connection->lock);
    /* The path that was looked at is another's by now if the directory has lost its name. */
    if (recheck->held.node->is_retired || !node_by_inode(connection, st->st_dev, st->st_ino, NULL))
        return;
    if (!node_child(connection, recheck->held.node, name))
        force_entry(recheck, recheck->held.node, name);
    node_release(connection, node_enter(connection, recheck->held.node, name, spot, st));
}

static void check_unknown(struct recheck *recheck, const char *name, uint32_t mask)
{
    struct node *dir = recheck->held.node;
    bool is_moved_dir = (mask & IN_MOVED_TO) && (mask & IN_ISDIR);
    pthread_mutex_lock(&recheck->connection->lock);
    bool may_be_negative = (mask & APPEARS) && dir->directory->has_negatives;
    pthread_mutex_unlock(&recheck->connection->lock);
    if (!may_be_negative && !is_moved_dir)
        return;
    autospot struct spot spot = {0};
    struct stat st = {0};
    int result = look(recheck, name, &spot, &st);
    if (result != -ENOENT)
        drop_entry(recheck, dir, name);
    if (result == 0 && S_ISDIR(st.st_mode))
        follow_directory(recheck, name, &spot, &st);
}

/* With the connection's lock. True if the attributes have to go. */
static bool check_file(struct recheck *recheck, struct node *node, uint32_t mask,
                       const struct stat *st)
{
    uint32_t stamp = node_stamp(st);
    /* Two writes within one tick of the clock leave the same stamp. */
    bool is_written =
        (mask & IN_MODIFY) || ((mask & (IN_CLOSE_WRITE | APPEARS)) && node->cached != stamp);
    if (S_ISREG(st->st_mode) && is_written) {
        node->cached = 0;
        const struct opened *opened = node->opened;
        if (opened && opened->cached_readers > 0 && opened->wal_guard < 0)
            notify_put_content(&recheck->contents, node_id(recheck->connection, node));
    }
    if (S_ISLNK(st->st_mode) && (mask & EXPIRE))
        notify_put_content(&recheck->contents, node_id(recheck->connection, node));
    return node->told != stamp;
}

static void check_name(struct recheck *recheck, const char *name, uint32_t mask)
{
    struct connection *connection = recheck->connection;
    struct node *dir = recheck->held.node;
    autoheld struct held known = held_child(connection, dir, name);
    struct node *node = known.node;
    if (!node || node->is_control) {
        if (!node)
            check_unknown(recheck, name, mask);
        return;
    }
    autospot struct spot spot = {0};
    struct stat st = {0};
    int result = look(recheck, name, &spot, &st);
    pthread_mutex_lock(&connection->lock);
    bool is_same = result == 0 && node_is(node, &spot, &st);
    bool is_stale = !is_same || check_file(recheck, node, mask, &st);
    /* After any other failure it may well be there still. */
    bool is_gone = !is_same && (result == 0 || result == -ENOENT);
    /* The draft's own directory stays when the host's comes or goes, but what shows in it not. */
    recheck->is_rearranged |= result == 0 && S_ISDIR(st.st_mode) && (mask & IN_ISDIR) &&
                              (mask & (APPEARS | IN_MOVED_FROM)) && node->is_dir && spot.volume &&
                              spot.volume->draft_dir;
    if (is_gone && node_child(connection, dir, name) == node)
        node_unname(connection, dir, name);
    pthread_mutex_unlock(&connection->lock);
    if (!is_same || (mask & EXPIRE))
        drop_entry(recheck, dir, name);
    if (!is_same && !is_gone && !node->place)
        force_entry(recheck, dir, name);
    if (is_stale || (mask & EXPIRE))
        drop_attributes(recheck, node);
}

static int drop_if_unknown(void *context, const char *name, unsigned char type, ino_t ino)
{
    (void)type, (void)ino;
    struct recheck *recheck = context;
    autoheld struct held known = held_child(recheck->connection, recheck->held.node, name);
    if (!known.node)
        drop_entry(recheck, recheck->held.node, name);
    return 0;
}

/* Nobody knows which missing names the kernel remembers, but only those that now exist matter. */
static void drop_negatives(struct recheck *recheck)
{
    autoparent struct parent parent = {0};
    if (parent_resolve(&recheck->call, node_id(recheck->connection, recheck->held.node), &parent) <
        0)
        return;
    autobuffer struct buffer frame = {0};
    if (parent.spot.place)
        places_list(recheck->call.session, parent.spot.place, &frame);
    placeholders_list(&recheck->call, &parent.spot, &frame);
    for (size_t at = 0; at < frame.length; at += strlen(frame.data + at) + 1)
        drop_if_unknown(recheck, frame.data + at, 0, 0);
    if (parent_open(&recheck->call, &parent) == 0 && parent.open)
        parent.open->ops->dir_list(parent.open, drop_if_unknown, recheck);
}

static void check_directory(struct recheck *recheck, unsigned sweep)
{
    struct node *dir = recheck->held.node;
    struct spot *spot = &recheck->parent.spot;
    pthread_mutex_lock(&recheck->connection->lock);
    bool has_negatives = dir->directory->has_negatives;
    pthread_mutex_unlock(&recheck->connection->lock);
    /* Its watch may have ended unnoticed, or its mount may have other settings now. */
    if (recheck->resolved == 0 && spot->verdict.level != VERDICT_HIDE)
        recheck->resolved = resolve_prepare(&recheck->call, dir, spot);
    if (has_negatives)
        drop_negatives(recheck);
    if (sweep & SWEEP_EXPIRE)
        drop_attributes(recheck, dir);
    recheck->is_changed = true;
}

/* The watch has ended with its directory, whose number may be a new one's by now. */
static void retire(struct recheck *recheck, struct node *dir)
{
    /* The notice names only the number, and this may be that new directory. */
    if (!dir->directory->watcher.has_ended)
        return;
    /*
     * The node stays if its path still leads to a directory with its number: a new one that it has
     * already been taken for, a draft's own, or a volume's root, on which sandboxes are mounted.
     */
    check_directory(recheck, SWEEP_EXPIRE);
    HOLD(&recheck->connection->lock);
    if (dir->names)
        drop_entry(recheck, dir->names->dir, dir->names->name);
    if (recheck->resolved == 0)
        return;
    dir->directory->is_prepared = false;
    dir->directory->trust = TRUST_NONE;
    if (!dir->place)
        node_retire(recheck->connection, dir);
}

void recheck_notice(struct recheck *recheck, const struct notice *notice)
{
    struct connection *connection = recheck->connection;
    autobuffer struct buffer dirs = {0};
    pthread_mutex_lock(&connection->lock);
    for (struct node *dir = NULL;
         (dir = node_by_inode(connection, notice->dev, notice->ino, dir));) {
        if (dir->is_dir && buffer_reserve(&dirs, sizeof(struct node *)))
            buffer_append(&dirs, &(struct node *){node_hold(dir)}, sizeof(struct node *));
    }
    pthread_mutex_unlock(&connection->lock);
    recheck->failed |= dirs.failed;
    for (size_t i = 0; i < dirs.length / sizeof(struct node *); i++) {
        autoheld struct held dir = {connection, ((struct node **)dirs.data)[i]};
        turn_to(recheck, dir.node);
        recheck->is_changed |= !*notice->name || (notice->mask & (APPEARS | IN_DELETE | IN_MOVE));
        const struct volume *volume = dir.node->volume;
        /* It may be, or hold, the origin of a directory that was moved in the draft. */
        if ((notice->mask & IN_MOVE_SELF) && volume && volume->draft_dir && volume->source)
            recheck->is_rearranged |= draft_has_moved_directory(volume->source);
        if (notice->mask & IN_IGNORED)
            retire(recheck, dir.node);
        else if (*notice->name)
            check_name(recheck, notice->name, notice->mask);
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

static void take_inventory(struct connection *connection, struct inventory *inventory)
{
    buffer_append(&inventory->names, "", 1);
    HOLD(&connection->lock);
    for (struct chain_link *at = NULL; (at = chain_next(&connection->inodes, at));) {
        struct node *node = container_of(at, struct node, link);
        if (node->is_dir)
            add_known(inventory, node, NULL);
        for (const struct alias *alias = node->names; alias; alias = alias->next)
            add_known(inventory, alias->dir, alias->name);
    }
}

static void adopt_directory(struct connection *connection, struct node *dir)
{
    autocall struct call call = call_begin_unasked(connection);
    autospot struct spot spot = {0};
    struct stat st;
    if (resolve_spot(&call, dir, &spot) < 0 || spot_look(&call, &spot, NULL, &st) < 0 ||
        !S_ISDIR(st.st_mode) || spot.volume != dir->volume)
        return;
    HOLD(&connection->lock);
    node_adopt(connection, dir, &st);
}

void recheck_all(struct recheck *recheck, unsigned sweep)
{
    leave_directory(recheck);
    recheck->is_rearranged = false;
    struct connection *connection = recheck->connection;
    struct inventory inventory = {0};
    take_inventory(connection, &inventory);
    recheck->failed |= inventory.items.failed || inventory.names.failed;
    struct known *items = (struct known *)inventory.items.data;
    size_t count = inventory.items.length / sizeof *items;
    if (count > 0)
        qsort(items, count, sizeof *items, by_directory);
    for (size_t i = 0; i < count && (sweep & SWEEP_ADOPT); i++)
        if (!items[i].name)
            adopt_directory(connection, items[i].dir);
    uint32_t mask = (sweep & SWEEP_CONTENT ? IN_MODIFY : 0) | (sweep & SWEEP_EXPIRE ? EXPIRE : 0);
    for (size_t i = 0; i < count; i++) {
        autoheld struct held dir = {connection, items[i].dir};
        if (connection->ending)
            continue;
        turn_to(recheck, dir.node);
        if (items[i].name)
            check_name(recheck, inventory.names.data + items[i].name, mask);
        else
            check_directory(recheck, sweep);
    }
    buffer_free(&inventory.items);
    buffer_free(&inventory.names);
}

void recheck_finish(struct recheck *recheck)
{
    if (recheck->is_rearranged)
        recheck_all(recheck, SWEEP_CHECK);
    leave_directory(recheck);
}
