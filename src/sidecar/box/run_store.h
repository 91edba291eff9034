/*
 * A run's store: the folder that holds its attachments until they are imported, its artifacts, and
 * the ledger that lists both.
 *
 *   artifacts/runs/ID/ledger.json    replaced in one step, after all that it names is on disk
 *   artifacts/runs/ID/attachment-N   moved into the inbox by its import
 *   artifacts/runs/ID/SHA256         an artifact's content (box/content.h)
 *   artifacts/runs/ID/partial/       work in progress, which nothing relies on
 *
 * Every call may wait for the disk. An open run store is locked, because `sbxfs run` opens it too.
 */
#pragma once

#include "base/json.h"
#include "base/sha256.h"
#include "sidecar/box/quota.h"

struct attachment {
    char ref[32];
    char *name;    /* as it was given */
    char *type;    /* or NULL */
    char *file;    /* its name in the inbox, unique in the run */
    char *url;     /* NULL if the content was given */
    uint64_t size; /* of given content */
};

/* A delivery passes through these in order; box/deliver.c says why. */
enum artifact_state {
    ARTIFACT_OFFERED,
    ARTIFACT_WRITING,
    ARTIFACT_PLACING,
    ARTIFACT_TAKEN,
};

struct artifact {
    char id[48];
    char *name;   /* a relative path */
    char *origin; /* relative in the outbox, or absolute in the workspace */
    uint64_t size;
    struct sha256_digest sha256;
    enum artifact_state state;
    char *to;   /* the directory of its delivery, or NULL */
    char *path; /* where it was delivered, or NULL */
};

struct run_store {
    char *dir;
    int fd;      /* of `dir` */
    int content; /* of the workspace's content folder */
    struct attachment *attachments;
    size_t attachment_count;
    struct artifact *artifacts;
    size_t artifact_count;
};

/* In the workspace's state folder. */
#define RUN_STORES_DIR "artifacts/runs"
#define RUN_CONTENT_DIR "artifacts/content"

/* The folder of a run's store. The caller frees it. */
char *run_store_path(const char *workspace, uint64_t run_id);

/* Makes the run store if it is missing. A ledger of a newer format is refused untouched. */
struct run_store *run_store_open(const char *workspace, uint64_t run_id, struct error *err);
/* The ledger, and every name in the run store's folder, are on disk on return. */
must_check int run_store_save(struct run_store *store, struct error *err);
void run_store_close(struct run_store *store); /* accepts NULL */

/*
 * Each gives a zeroed entry, whose strings the run store will free; or NULL. Earlier ones may move.
 */
struct attachment *run_store_add_attachment(struct run_store *store);
struct artifact *run_store_add_artifact(struct run_store *store);

/* Empties the folder for work in progress, and returns its descriptor. */
must_check int run_store_open_partial(struct run_store *store, struct error *err);
int run_store_clear_partial(struct run_store *store);

/* id, name, size and sha256. */
json_t *artifact_describe(const struct artifact *artifact);
