/*
 * Artifacts on the hub. A runner uploads one in chunks for the artifact.take that asked for it;
 * it is published only when it is whole, checked and on disk, and then its client can download it.
 */
#pragma once

#include "hub/queue.h"

enum {
    ARTIFACT_LIMIT = 1 << 30,
    ARTIFACT_DAYS = 7, /* for one whose run is never closed through the hub */
};

struct artifact_record {
    char id[RANDOM_NAME_LENGTH + 1]; /* in its URL, and the name of its file */
    char client[NAME_LIMIT + 1], runner[NAME_LIMIT + 1], run[NAME_LIMIT + 1];
    char remote_id[NAME_LIMIT + 1]; /* its id on the runner */
    struct sha256_digest sha256;
    int64_t size;
};

/* By `id` if that is set, else by all the rest. Returns 1 with it filled in, 0, or a failure. */
must_check int artifact_find(struct hub *hub, struct artifact_record *record, struct error *err);

/* The runner's route `artifact`. */
void artifact_serve_upload(const struct hub_call *call);
/* Drops what the command has half uploaded, if anything. */
void artifact_cancel_upload(struct queued_command *command);

/* The route /api/v1/artifacts/{id}. */
void artifact_serve_download(const struct hub_call *call);

/* Opens hub->artifacts, and removes the files that a crash left there. */
must_check int artifact_open_directory(struct hub *hub, const char *dir, struct error *err);
/*
 * If the request is a run.close, removes the run's artifacts once the reply says that the run is
 * closed or gone for good. Otherwise they would fill the client's quota until they expire.
 */
void artifact_drop_closed_run(const struct hub_client *client, const char *runner,
                              const json_t *request, const json_t *reply);
must_check int artifact_drop_old(struct hub *hub, int64_t before_ms, struct error *err);
