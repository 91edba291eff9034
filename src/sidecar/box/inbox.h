/*
 * Attachments on their way into a run's inbox. An import moves the file from the run store, so each
 * is in exactly one of the two places, whole, whenever a crash comes. Every call waits for the
 * disk.
 */
#pragma once

#include "sidecar/box/run_store.h"

/*
 * Puts the `attachments` of a run.open, whose fields have the right types, in an empty run store.
 */
must_check int inbox_store(struct run_store *store, json_t *attachments,
                           const struct box_quota *quota, struct refusal *refusal);
/* Each attachment's ref, name, type and size. The size of one with a URL is null. */
json_t *inbox_list(const struct run_store *store);

struct import {
    const char *inbox;    /* the host directory */
    const char *shown_as; /* where the session sees it */
    json_t *refs;         /* NULL for all */
    struct box_quota quota;
};

/* An attachment that has to be fetched before the import can go on. */
struct inbox_download {
    const struct attachment *attachment;
    struct box_usage used; /* of the inbox, by the time that this one is added */
    int fd;                /* write it here, and then call inbox_adopt() */
};

enum {
    INBOX_DOWNLOAD = 1
};

/* Imports all that is asked for or nothing. Gives `items`, or INBOX_DOWNLOAD and `download`. */
must_check int inbox_import(struct run_store *store, const struct import *import, json_t **items,
                            struct inbox_download *download, struct refusal *refusal);
/* Keeps a finished download, and closes its descriptor. */
must_check int inbox_adopt(struct run_store *store, struct inbox_download *download,
                           struct error *err);
