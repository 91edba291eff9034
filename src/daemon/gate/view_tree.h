/*
 * The view tree, on which a session's volumes hang. Every view shows a part of this one tree:
 *
 *   /files/...                         the workspace's "/"
 *   /home
 *   /control/{inbox,outbox}/RUN        a bare mount's .sbx
 *   /runs/RUN/control/{inbox,outbox}/RUN
 *   /runs/RUN/{tmp,extra/N}
 *   /runs/RUN/save/N/...               with the run's --write files in it
 *   /placeholders/...                  not in the tree, but shown in place of hidden files
 *
 * A path in it is called a view path. Every call needs the session's lock.
 */
#pragma once

#include <sys/stat.h>

#include "base/text.h"
#include "daemon/admin/session.h"

#define VIEW_FILES "/files"
#define VIEW_CONTROL "/control"
#define VIEW_PLACEHOLDERS "/placeholders"

struct view_entry {
    bool exists;           /* a volume starts here, or further down */
    struct volume *volume; /* the one that starts here, or NULL */
};

/* The view path of a view's root, which the caller frees. */
char *view_tree_root(const struct session *session, enum daemon_view view);
struct view_entry view_tree_find(const struct session *session, const char *view_path);
/* Appends the names that the view tree has in `view_path`, each ended by NUL. */
void view_tree_list(const struct session *session, const char *view_path, struct buffer *names);

/* The workspace path of a view path, pointing into it or at "/"; NULL outside VIEW_FILES. */
const char *view_path_in_workspace(const char *view_path);
/*
 * For a view path in a control directory, its path below that ("" for the directory), and the run's
 * name in `run` ("" for a bare mount's). Otherwise NULL.
 */
const char *view_path_in_control(const char *view_path, char run[static NAME_LIMIT + 1]);

/* Attributes for a directory of the tree that no source has, or for another made-up file. */
void view_tree_stat(const struct session *session, const char *view_path, mode_t mode,
                    struct stat *st);
