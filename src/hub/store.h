/*
 * What a hub remembers: who may connect, where keys were placed, and which artifacts it holds.
 * Every change is on disk when the call returns. The server and the commands that edit members
 * each open the store; the server notices their edits through hub_store_changed().
 */
#pragma once

#include "base/json.h"
#include "ipc/token.h"

#define HUB_SOCKET "hub.sock"
#define HUB_OWNER "owner" /* the client on the local socket */
#define HUB_ANY "any"

struct hub_store;

/* The hub's folder in the state directory, which the caller frees. It may not exist yet. */
char *hub_store_locate(struct error *err);
struct hub_store *hub_store_open(const char *dir, struct error *err);
void hub_store_close(struct hub_store *store); /* accepts NULL */
/* Random, and never changes: it keeps the clients of two hubs apart in one workspace. */
const char *hub_store_id(const struct hub_store *store);

/* A runner or a client. Strings and `grant` are borrowed. */
struct member_record {
    const char *name;
    bool is_runner, revoked;
    struct sha256_digest token;
    json_t *grant; /* {"profiles": [...]}; a client's has "runners" and "credentials" too */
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
/* Changes only the grant, so that a revocation at the same moment stands. */
must_check int hub_store_set_grant(struct hub_store *store, const char *name, const json_t *grant,
                                   struct error *err);
/* -ENOENT for an unknown name. */
must_check int hub_store_revoke(struct hub_store *store, const char *name, struct error *err);
must_check int hub_store_set_epoch(struct hub_store *store, const char *runner,
                                   const char *instance, int64_t epoch, struct error *err);

/* A key that must always reach the same runner. `kind` is the request's field that holds it. */
struct placement {
    const char *client, *kind;
    struct sha256_digest key;
};

/* Returns 1 and fills in `runner`, 0 if the key is new, or a failure. */
must_check int hub_store_find_placement(struct hub_store *store, const struct placement *placement,
                                        char runner[NAME_LIMIT + 1], struct error *err);
/* An earlier placement of the key stands. */
must_check int hub_store_place(struct hub_store *store, const struct placement *placement,
                               const char *runner, struct error *err);
/* Forgets the key if it is placed on that runner. */
must_check int hub_store_unplace(struct hub_store *store, const struct placement *placement,
                                 const char *runner, struct error *err);

struct artifact_record {
    char id[RANDOM_NAME_LENGTH + 1]; /* in its URL, and the name of its file */
    char client[NAME_LIMIT + 1], runner[NAME_LIMIT + 1], run[NAME_LIMIT + 1];
    char remote_id[NAME_LIMIT + 1]; /* its id on the runner */
    struct sha256_digest sha256;
    int64_t size;
};

/* By `id` if that is set, else by all the rest. Returns 1 with it filled in, 0, or a failure. */
must_check int hub_store_find_artifact(struct hub_store *store, struct artifact_record *record,
                                       struct error *err);
must_check int hub_store_add_artifact(struct hub_store *store, const struct artifact_record *record,
                                      struct error *err);

typedef void artifact_dropped_fn(void *context, const char *id);

/* Forgets the artifacts with the client, runner and run of `like`. */
must_check int hub_store_drop_run(struct hub_store *store, const struct artifact_record *like,
                                  artifact_dropped_fn *dropped, void *context, struct error *err);
/* Forgets the artifacts, and the placements of idempotency keys, from before that time. */
must_check int hub_store_drop_old(struct hub_store *store, int64_t wall_ms,
                                  artifact_dropped_fn *dropped, void *context, struct error *err);
