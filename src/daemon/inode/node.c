#include "daemon/inode/node.h"

#include <string.h>

#include "base/hash.h"
#include "daemon/gate/view_tree.h"

static uint64_t mix(uint64_t a, uint64_t b)
{
    uint64_t mixed = (a ^ b ^ b >> 29) * 0x9e3779b97f4a7c15;
    return mixed ^ mixed >> 32;
}

static uint64_t hash_node(const struct hash_item *link)
{
    const struct node *node = container_of(link, struct node, link);
    return mix(node->dev, node->ino);
}

static uint64_t hash_alias(const struct hash_item *link)
{
    return container_of(link, struct alias, link)->hash;
}

static uint32_t hash_name(const struct node *dir, const char *name)
{
    return (uint32_t)hash_keyed((uintptr_t)dir, name, strlen(name));
}

struct node *node_of(const struct connection *connection, fuse_ino_t id)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel returns only ids that it was given */
    return id == FUSE_ROOT_ID ? connection->root : (struct node *)(uintptr_t)id;
}

fuse_ino_t node_id(const struct connection *connection, const struct node *node)
{
    return node == connection->root ? FUSE_ROOT_ID : (uintptr_t)node;
}

uint32_t node_stamp(const struct stat *st)
{
    const int64_t facts[] = {st->st_ctim.tv_sec,  st->st_ctim.tv_nsec, st->st_mtim.tv_sec,
                             st->st_mtim.tv_nsec, st->st_size,         (int64_t)st->st_nlink,
                             st->st_mode,         st->st_uid,          st->st_gid};
    uint64_t stamp = st->st_ino;
    for (size_t i = 0; i < ARRAY_SIZE(facts); i++)
        stamp = mix(stamp, (uint64_t)facts[i]);
    return (uint32_t)stamp ? (uint32_t)stamp : 1;
}

static uint32_t link_stamp(const struct stat *st)
{
    return (uint32_t)mix(mix((uint64_t)st->st_size, (uint64_t)st->st_mtim.tv_sec),
                         (uint64_t)st->st_mtim.tv_nsec);
}

struct node *node_new(struct connection *connection, const struct judged_path *judged,
                      const struct stat *st)
{
    ASSERT_LOCKED(LOCK_CONNECTION);
    bool is_dir = S_ISDIR(st->st_mode);
    autofree char *view_path = judged->view_path ? strdup(judged->view_path) : NULL;
    autofree struct node_directory *directory = is_dir ? calloc(1, sizeof *directory) : NULL;
    struct node *node =
        (judged->view_path && !view_path) || (is_dir && !directory) ? NULL : malloc(sizeof *node);
    if (!node)
        return NULL;
    if (directory)
        *directory = (struct node_directory){.number = ++connection->directories_made,
                                             .changes = 1,
                                             .watcher.connection = connection};
    *node = (struct node){
        .volume = volume_ref(judged->volume),
        .view_path = steal_pointer(&view_path),
        .directory = steal_pointer(&directory),
        .dev = st->st_dev,
        .ino = st->st_ino,
        .holds = 1,
        .cached = S_ISLNK(st->st_mode) ? link_stamp(st) : 0,
        .mode = (uint16_t)st->st_mode,
        .level = judged->verdict.level,
        .is_dir = is_dir,
        .is_control = judged->is_control,
        .is_top = judged->is_top,
    };
    hash_table_add(&connection->inodes, &node->link);
    return node;
}

int node_make_root(struct connection *connection, const char *view_path)
{
    connection->names.hash = hash_alias;
    connection->inodes.hash = hash_node;
    struct volume *volume = view_tree_find(connection->session, view_path).volume;
    const struct judged_path judged = {
        .volume = volume, .view_path = (char *)view_path, .is_top = volume != NULL};
    connection->root = node_new(connection, &judged, &(struct stat){.st_mode = S_IFDIR});
    return connection->root ? 0 : -ENOMEM;
}

static void destroy(struct node *node)
{
    if (node->is_dir) {
        watch_remove(&node->directory->watcher);
        free(node->directory);
    }
    volume_unref(node->volume);
    free(node->view_path);
    free(node);
}

void node_free_all(struct connection *connection)
{
    for (struct hash_item *at = hash_table_take_all(&connection->names), *next; at; at = next) {
        next = at->next;
        free(container_of(at, struct alias, link));
    }
    for (struct hash_item *at = hash_table_take_all(&connection->inodes), *next; at; at = next) {
        next = at->next;
        destroy(container_of(at, struct node, link));
    }
}

static struct alias *find_alias(struct connection *connection, const struct node *dir,
                                const char *name)
{
    uint32_t hash = hash_name(dir, name);
    for (struct hash_item *at = hash_table_first(&connection->names, hash); at; at = at->next) {
        struct alias *alias = container_of(at, struct alias, link);
        if (alias->hash == hash && alias->dir == dir && strcmp(alias->name, name) == 0)
            return alias;
    }
    return NULL;
}

struct node *node_child(struct connection *connection, const struct node *dir, const char *name)
{
    ASSERT_LOCKED(LOCK_CONNECTION);
    const struct alias *alias = find_alias(connection, dir, name);
    return alias ? alias->node : NULL;
}

struct node *node_by_inode(struct connection *connection, dev_t dev, ino_t ino,
                           const struct node *after)
{
    ASSERT_LOCKED(LOCK_CONNECTION);
    struct hash_item *at =
        after ? after->link.next : hash_table_first(&connection->inodes, mix(dev, ino));
    for (; at; at = at->next) {
        struct node *node = container_of(at, struct node, link);
        if (node->dev == dev && node->ino == ino && !node->is_retired)
            return node;
    }
    return NULL;
}

/* Returns the directory, whose hold passes to the caller. */
static struct node *remove_alias(struct connection *connection, struct alias *alias)
{
    struct alias **at = &alias->node->names;
    while (*at != alias)
        at = &(*at)->next;
    *at = alias->next;
    hash_table_remove(&connection->names, &alias->link);
    struct node *dir = alias->dir;
    free(alias);
    return dir;
}

struct node *node_hold(struct node *node)
{
    if (node)
        node->holds++;
    return node;
}

void node_release(struct connection *connection, struct node *node)
{
    ASSERT_LOCKED(LOCK_CONNECTION);
    /* Only files have several names, so this recurses once, however deep the tree. */
    while (node && --node->holds == 0 && node->lookups == 0) {
        struct node *dir = NULL;
        while (node->names) {
            node_release(connection, dir);
            dir = remove_alias(connection, node->names);
        }
        hash_table_remove(&connection->inodes, &node->link);
        destroy(node);
        node = dir;
    }
}

void node_forget(struct connection *connection, struct node *node, uint64_t lookups)
{
    ASSERT_LOCKED(LOCK_CONNECTION);
    if (!node || node == connection->root)
        return;
    node->lookups -= lookups < node->lookups ? lookups : node->lookups;
    node_release(connection, node_hold(node));
}

void node_unname(struct connection *connection, struct node *dir, const char *name)
{
    ASSERT_LOCKED(LOCK_CONNECTION);
    struct alias *alias = find_alias(connection, dir, name);
    if (alias)
        node_release(connection, remove_alias(connection, alias));
}

static void drop_names(struct connection *connection, struct node *node)
{
    while (node->names)
        node_release(connection, remove_alias(connection, node->names));
}

bool node_name(struct connection *connection, struct node *node, struct node *dir, const char *name)
{
    ASSERT_LOCKED(LOCK_CONNECTION);
    size_t size = strlen(name) + 1;
    struct alias *alias = malloc(offsetof(struct alias, name) + size);
    node_hold(dir);
    node_unname(connection, dir, name);
    if (node->is_dir)
        drop_names(connection, node);
    if (!alias) {
        node_release(connection, dir);
        return false;
    }
    alias->dir = dir;
    alias->node = node;
    alias->next = node->names;
    alias->hash = hash_name(dir, name);
    memcpy(alias->name, name, size);
    node->names = alias;
    node->is_unlinked = false;
    hash_table_add(&connection->names, &alias->link);
    return true;
}

void node_retire(struct connection *connection, struct node *node)
{
    ASSERT_LOCKED(LOCK_CONNECTION);
    node->is_retired = true;
    drop_names(connection, node);
}

void node_retire_inode(struct connection *connection, const struct stat *st)
{
    for (struct node *node = NULL;
         (node = node_by_inode(connection, st->st_dev, st->st_ino, node));)
        node->is_retired = node->is_dir && !node->view_path;
}

void node_note_unlinked(struct node *node)
{
    if (!node || node->names)
        return;
    node->is_unlinked = true;
    /* An open file keeps its number, and must keep its node if it gets a name again. */
    node->is_retired = node->is_dir || !node->opened;
}

void node_adopt(struct connection *connection, struct node *node, const struct stat *st)
{
    ASSERT_LOCKED(LOCK_CONNECTION);
    if (node->dev == st->st_dev && node->ino == st->st_ino)
        return;
    hash_table_remove(&connection->inodes, &node->link);
    node->dev = st->st_dev;
    node->ino = st->st_ino;
    /* Where no open will drop the old file's pages, the next look at its attributes has to. */
    node->has_stale_pages |= connection->is_cached && node->cached;
    if (!connection->is_cached)
        node->cached = 0;
    hash_table_add(&connection->inodes, &node->link);
}

bool node_follow_draft(struct connection *connection, struct node *node, bool is_borrowed,
                       const struct stat *st)
{
    const struct session *session = connection->session;
    if (!connection->is_cached || !volume_copies_on_write(node->volume) || !node->names ||
        !S_ISREG(node->mode) || !S_ISREG(st->st_mode))
        return false;
    /* Had this connection replaced the draft's own file, the node would have lost its name. */
    bool is_same_copy = !node->is_borrowed && !is_borrowed &&
                        (session->draft_connections <= 1 || node->copy_ino == (uint32_t)st->st_ino);
    if (session->freezes ? node->is_open_at_freeze || node->names->next : !is_same_copy)
        return false;
    node_adopt(connection, node, st);
    node->is_borrowed = is_borrowed;
    return true;
}

bool node_is(const struct node *node, const struct judged_path *judged, const struct stat *st)
{
    if (node->volume != judged->volume || (node->mode ^ st->st_mode) & S_IFMT ||
        node->is_top != judged->is_top || !node->view_path != !judged->view_path)
        return false;
    /* Sandboxes are mounted on these, so they stay whatever the host puts there. */
    if (node->is_top || !node->volume)
        return node->view_path && judged->view_path &&
               strcmp(node->view_path, judged->view_path) == 0;
    if (node->dev != st->st_dev || node->ino != st->st_ino || (node->is_dir && node->is_retired))
        return false;
    /* The kernel keeps a link's target for good, and a new link may get the old one's number. */
    if (S_ISLNK(st->st_mode))
        return node->level == judged->verdict.level && node->cached == link_stamp(st);
    return true;
}

static bool is_above(const struct node *node, const struct node *dir)
{
    while (dir && dir != node)
        dir = dir->names ? dir->names->dir : NULL;
    return dir != NULL;
}

/* Whether a node that is known by other names can take on this one. */
static bool can_share(const struct connection *connection, const struct node *node,
                      const struct node *dir, const struct judged_path *judged,
                      const struct stat *st)
{
    if (node->view_path || node->level != judged->verdict.level)
        return false;
    /*
     * A draft's copy shows its origin's number, and the host may have given the origin another
     * name. So there, only hard links share a node, and the host's file never joins a copy.
     */
    if (!node->is_dir && volume_copies_on_write(node->volume) &&
        ((judged->is_borrowed && !node->is_borrowed) ||
         (node->names && st->st_nlink == 1 && !judged->in_folding_dir)))
        return false;
    /*
     * A directory whose node is younger than the path cannot be told from a new one, which has got
     * the inode number of the one that was found there. It must not lose its name to that.
     */
    if (node->is_dir && node->directory->number > judged->resolved_at)
        return false;
    /* A directory brings along all that the kernel has cached below it. */
    return !node->is_dir || (node->directory->generation == connection->generation &&
                             node->directory->state == judged->state && !is_above(node, dir));
}

struct node *node_enter(struct connection *connection, struct node *dir, const char *name,
                        const struct judged_path *judged, const struct stat *st)
{
    ASSERT_LOCKED(LOCK_CONNECTION);
    struct node *node = node_child(connection, dir, name);
    if (node && node_is(node, judged, st) &&
        (node->level == judged->verdict.level || !node->names->next)) {
        node_adopt(connection, node_hold(node), st);
    } else {
        node = NULL;
        while ((node = node_by_inode(connection, st->st_dev, st->st_ino, node)))
            if (node_is(node, judged, st) && can_share(connection, node, dir, judged, st))
                break;
        node = node ? node_hold(node) : node_new(connection, judged, st);
        if (!node || !node_name(connection, node, dir, name)) {
            node_release(connection, node);
            return NULL;
        }
    }
    node->level = judged->verdict.level;
    node->is_borrowed = judged->is_borrowed;
    if (node->is_dir) {
        node->directory->state = judged->state;
        node->directory->verdict = judged->verdict;
        node->directory->generation = connection->generation;
    }
    return node;
}

bool node_may_have_guard(struct connection *connection, const struct node *node)
{
    HOLD_CONNECTION(connection);
    return node->level == VERDICT_READ;
}

void held_release(struct held_node *held)
{
    if (!held->node)
        return;
    HOLD_CONNECTION(held->connection);
    node_release(held->connection, steal_pointer(&held->node));
}

struct held_node held_child(struct connection *connection, const struct node *dir, const char *name)
{
    HOLD_CONNECTION(connection);
    return (struct held_node){connection, node_hold(node_child(connection, dir, name))};
}
