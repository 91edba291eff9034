/* What the kernel is told about names and attributes, and for how long it may keep that. */
#pragma once

#include "daemon/gate/resolve.h"

/* A directory whose names a call works on, released by scope. */
struct parent_dir {
    struct node *node;
    struct judged_path judged;
    unsigned events;         /* of its watch, before anything was read */
    struct source_dir *open; /* if not NULL, makes looking at many names cheaper */
};

must_check int parent_resolve(const struct call *call, fuse_ino_t id, struct parent_dir *parent);
void parent_free(struct parent_dir *parent);
#define autoparent AUTO(parent_free)

/* Makes what was found known, as one lookup that the kernel has to forget. */
must_check int entry_make(const struct call *call, const struct parent_dir *parent,
                          const char *name, const struct judged_path *judged, const struct stat *st,
                          struct fuse_entry_param *entry);
/* Finds `name`, makes it known, and watches a directory. `is_new` if the call made it. */
must_check int entry_look_up(const struct call *call, const struct parent_dir *parent,
                             const char *name, bool is_new, struct fuse_entry_param *entry);
/* Takes back the lookup of an entry that will not be sent. */
void entry_take_back(const struct call *call, const struct fuse_entry_param *entry);
/* Forgets `name`, and returns for how many seconds the kernel may take it to be missing. */
double entry_missing(const struct call *call, const struct parent_dir *parent, const char *name);

enum reading {
    READING_CONTENT,
    READING_LIST,
    READING_ENTER,
};

/* Records the first reading of each kind, if the session's reads are audited. */
void entry_record_reading(const struct call *call, struct node *node,
                          const struct judged_path *judged, enum reading reading);

/* The events so far that could concern a node's attributes. Ask before reading them. */
unsigned entry_events(const struct call *call, const struct node *node);
/* Turns `st` into what the session is shown, and returns its timeout. */
double entry_show(const struct call *call, struct node *node, unsigned events, struct stat *st);
ino_t entry_shown_ino(const struct session *session, dev_t dev, ino_t ino);

/* Drops the kernel's listing, which it would go on showing. Only in a request that changes `dir`.
 */
void entry_permissions_changed(const struct call *call, struct node *dir);
/* After a change to `name` ("" for the directory itself), which no watch reports in a draft. */
void entry_changed(const struct call *call, struct node *dir, const char *name);

/* When the kernel will have forgotten what it has learned by now, of what no watch covers. No lock.
 */
int64_t entry_unwatched_expiry(const struct connection *connection, int64_t now_ms);
