/*
 * What a hub remembers: who may connect, where keys were placed, and which artifacts it holds.
 * Every change is on disk when the call returns. The server and the commands that edit members
 * each open the store; the server notices their edits through hub_store_changed().
 */
#pragma once

#include "ipc/token.h"
#include "store/store.h"

#define HUB_SOCKET "hub.sock"
#define HUB_OWNER "owner" /* the client on the local socket */
#define HUB_ANY "any"

#define COPY_COLUMN(field, rows, column)                                                           \
    snprintf(field, sizeof(field), "%s", store_text(rows, column))

struct hub_store {
    struct store *db; /* placements, artifacts and epochs are queried where they are used */
    /* Random, and never changes: it keeps the clients of two hubs apart in one workspace. */
    char id[17];
    int64_t data_version;
};

/* The hub's folder in the state directory, which the caller frees. It may not exist yet. */
char *hub_store_locate(struct error *err);
struct hub_store *hub_store_open(const char *dir, struct error *err);
void hub_store_close(struct hub_store *store); /* accepts NULL */

/* Whether no member may have this name. */
bool hub_store_reserves(const char *name);

/* A runner or a client. Strings and `grant` are borrowed. */
struct member_record {
    const char *name;
    bool is_runner, revoked;
    struct sha256_digest token;
    /*
     * {"profiles": [...]}. A runner that enrolled itself has "joined": true. A client has the lists
     * "runners" and "credentials", and may have "features" and "artifact_quota".
     */
    json_t *grant;
    const char *instance;
    int64_t epoch;
};

/* 1 at the first call and when another process has written since the last; else 0 or a failure. */
must_check int hub_store_changed(struct hub_store *store, struct error *err);
/* Calls `each` for the member of that name, or with NULL for all by name, until one fails. */
must_check int hub_store_members(struct hub_store *store, const char *name,
                                 int (*each)(void *context, const struct member_record *record),
                                 void *context, struct error *err);
/* Adds a member or replaces its token and grant, and lifts a revocation. */
must_check int hub_store_save(struct hub_store *store, const struct member_record *record,
                              struct error *err);
/* Adds a member; -EEXIST if any has that name. */
must_check int hub_store_add(struct hub_store *store, const struct member_record *record,
                             struct error *err);
/* Changes only the grant, so that a revocation at the same moment stands. */
must_check int hub_store_set_grant(struct hub_store *store, const char *name, const json_t *grant,
                                   struct error *err);
/* -ENOENT for an unknown name. */
must_check int hub_store_revoke(struct hub_store *store, const char *name, struct error *err);
/* Forgets a runner and the keys that were placed on it. -ENOENT for an unknown name. */
must_check int hub_store_remove_runner(struct hub_store *store, const char *name,
                                       struct error *err);
