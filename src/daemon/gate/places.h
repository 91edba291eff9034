/*
 * The frame on which a session's volumes hang. Every view shows a part of this one tree:
 *
 *   /files/...                         the workspace's "/"
 *   /home
 *   /control/{inbox,outbox}/RUN        a bare mount's .sbx
 *   /runs/RUN/control/{inbox,outbox}/RUN
 *   /runs/RUN/{tmp,extra/N}
 *   /placeholders/...                  not in the tree, but shown in place of hidden files
 *
 * A path in it is called a place. Every call needs the session's lock.
 */
#pragma once

#include "base/text.h"
#include "daemon/admin/session.h"

#define PLACE_FILES "/files"
#define PLACE_CONTROL "/control"
#define PLACE_PLACEHOLDERS "/placeholders"

struct place_facts {
    bool exists;           /* a volume starts here, or further down */
    struct volume *volume; /* the one that starts here, or NULL */
};

/* The place of a view's root, which the caller frees. */
char *places_root(const struct session *session, enum daemon_view view);
struct place_facts places_find(const struct session *session, const char *place);
/* Appends the names that the frame has in `place`, each ended by NUL. */
void places_list(const struct session *session, const char *place, struct buffer *names);

/* The workspace path of a place, pointing into it or at "/"; NULL outside PLACE_FILES. */
const char *place_in_workspace(const char *place);
/*
 * For a place in a control directory, its path below that ("" for the directory), and the run's
 * name in `run` ("" for a bare mount's). Otherwise NULL.
 */
const char *place_in_control(const char *place, char run[static NAME_LIMIT + 1]);
