/*
 * The inodes that one connection's kernel knows. A node holds no descriptor: it has names, which
 * lead to a path. Hard links share a node only if their verdicts are equal.
 *
 * Every call needs the connection's lock, unless it says otherwise.
 */
#pragma once

#include "daemon/cache/watch.h"
#include "daemon/gate/judged_path.h"

/* How long the kernel may keep what it learns. */
enum trust {
    TRUST_NONE,
    TRUST_BRIEF,  /* a change may go unnoticed */
    TRUST_REMOTE, /* every change will */
    TRUST_WATCHED,
};

struct alias {
    struct hash_item link;
    struct node *dir, *node;
    struct alias *next; /* of the same node; newest first */
    uint32_t hash;
    char name[];
};

struct node_directory {
    const struct judge_state *state;
    struct verdict verdict;
    uint64_t number;     /* the connection's `directories_made`, counting this one */
    uint32_t generation; /* the two above hold while this is the connection's */
    uint32_t changes;    /* counts what may have outdated a listing */
    uint32_t readings;   /* counts the listings that have started from its first name */
    uint32_t read_ahead; /* `readings` when its files were last read ahead */
    off_t end;           /* the offset after its last name, if the latest has got there; else 0 */
    int64_t listed_ms;   /* when the kernel last got a part of its listing; 0 if that is dropped */
    enum trust trust;
    bool is_prepared; /* `trust` and the next two are known */
    bool folds;
    bool follows_host;  /* else it needs no watch */
    bool has_negatives; /* the kernel may remember that names are missing */
    bool is_outdated;   /* with all below it; only while daemon/cache/revalidate.c lists those */
    struct watcher watcher;
};

struct node {
    struct hash_item link;
    struct alias *names; /* a directory has at most one */
    struct volume *volume;
    char *view_path;
    union {
        struct node_directory *directory;
        struct open_inode *opened; /* a regular file's, while it is open */
    };
    uint64_t lookups;
    dev_t dev; /* 0 if its attributes are made up */
    ino_t ino;
    uint32_t holds;        /* by names in it, open files and work under way */
    uint32_t told, cached; /* stamps of the attributes and of the content that the kernel has */
    uint32_t told_size;    /* its low bits, for daemon/cache/pages.c */
    uint32_t copy_ino; /* the low bits of the real number of a draft's copy, if it was written */
    uint16_t mode;
    uint8_t level;           /* the last verdict */
    uint8_t recorded;        /* a bit for each kind of reading that the audit log has */
    bool is_dir, is_control; /* these never change, and need no lock */
    /* It has been open in passthrough, so a mapping may remain that no handle stands for. */
    bool passed_reads : 1, passed_writes : 1;
    bool may_be_mapped : 1; /* `passed_writes`, until no process is left that could map it */
    bool had_path : 1;      /* at the last reload, by one of its names; see daemon/gate/revoke.c */
    bool has_own_change : 1, has_stale_pages : 1, is_resized : 1; /* see daemon/cache/pages.c */
    bool is_open_at_freeze : 1;                                   /* see kept_hold_open_files() */
    bool is_top : 1;
    bool is_borrowed : 1; /* a draft has not copied it */
    bool is_retired : 1;  /* its inode number may be another file's by now */
    bool is_unlinked : 1; /* by this session, so only descriptors lead to it */
};

/* These need no lock. */
struct node *node_of(const struct connection *connection, fuse_ino_t id);
fuse_ino_t node_id(const struct connection *connection, const struct node *node);
/* Differs, but for chance, whenever a file has changed. Never 0. */
uint32_t node_stamp(const struct stat *st);
must_check int node_make_root(struct connection *connection, const char *view_path);
void node_free_all(struct connection *connection);

struct node *node_child(struct connection *connection, const struct node *dir, const char *name);
/* The next node after `after` (NULL: the first) with this inode. */
struct node *node_by_inode(struct connection *connection, dev_t dev, ino_t ino,
                           const struct node *after);
/* Whether `node` is what was found at `judged`. */
bool node_is(const struct node *node, const struct judged_path *judged, const struct stat *st);

/* The node for what was found at `judged`, with that name; held. NULL is ENOMEM. */
struct node *node_enter(struct connection *connection, struct node *dir, const char *name,
                        const struct judged_path *judged, const struct stat *st);
/* A node with no name, held: for O_TMPFILE, and for a control file that shares no lock. */
struct node *node_new(struct connection *connection, const struct judged_path *judged,
                      const struct stat *st);
/* Moves `name` in `dir` to `node`, which the caller holds. Without memory the name is dropped. */
bool node_name(struct connection *connection, struct node *node, struct node *dir,
               const char *name);
void node_unname(struct connection *connection, struct node *dir, const char *name);
/* From now on only the kernel's id leads to it. The caller holds it. */
void node_retire(struct connection *connection, struct node *node);
/*
 * Retires the directories that had the inode number which a new one has just been given. They keep
 * their names, so that the kernel is told when their removal is reported.
 */
void node_retire_inode(struct connection *connection, const struct stat *st);
/* This session has removed one of its names. Accepts NULL. */
void node_note_unlinked(struct node *node);
/* Makes it stand for another inode. */
void node_adopt(struct connection *connection, struct node *node, const struct stat *st);
/*
 * On a cached connection, no open looks a name up again when its inode number has changed. So this
 * adopts what was found at the node's name in two cases, and then returns true. It may be the same
 * copy, which shows its origin's number only while the host has that file. Or the draft is being
 * applied or rewound, and whoever has the node open has opened it since the freeze.
 */
bool node_follow_draft(struct connection *connection, struct node *node, bool is_borrowed,
                       const struct stat *st);

struct node *node_hold(struct node *node); /* accepts NULL */
/* A node is freed with its last hold and lookup. Both accept NULL. */
void node_release(struct connection *connection, struct node *node);
void node_forget(struct connection *connection, struct node *node, uint64_t lookups);

/* By its last verdict, which spares other files a second one. Takes the lock itself. */
bool node_may_have_guard(struct connection *connection, const struct node *node);

/* A hold that ends with the scope, outside the connection's lock. */
struct held_node {
    struct connection *connection;
    struct node *node;
};

void held_release(struct held_node *held);
#define autoheld AUTO(held_release)
/* Takes the lock itself. The node is NULL if the kernel knows no such name. */
struct held_node held_child(struct connection *connection, const struct node *dir,
                            const char *name);
