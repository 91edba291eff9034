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

/* The runner's route `artifact`. */
void artifact_serve_upload(const struct hub_call *call);
/* Drops what the command has half uploaded, if anything. */
void artifact_cancel_upload(struct queued_command *command);

/* The route /api/v1/artifacts/{id}. */
void artifact_serve_download(const struct hub_call *call);

/* Opens hub->artifacts, and removes the files that a crash left there. */
must_check int artifact_open_directory(struct hub *hub, const char *dir, struct error *err);
/* Removes the artifacts of the run that the command has closed. */
void artifact_drop_run(const struct queued_command *command);
void artifact_drop_old(struct hub *hub);
/* The client, runner and run of a command. */
struct artifact_record artifact_record_for(const struct queued_command *command);
