/*
 * The results of `sbxfs run --out` that did not reach their directory. Before the command starts,
 * the CLI notes that the run's results are expected. Until it has delivered them, whichever
 * process ends the run has to keep them. In the workspace's state folder:
 *
 *   undelivered/RUN.expected    an empty file, which is locked while the results are being kept
 *   undelivered/RUN.unreported  that file, renamed once they are kept, until the user has been told
 *   undelivered/RUN/...         the artifacts that were not taken, under their names
 *   undelivered/RUN/outbox/     the files that were still in the outbox, made safe to look at
 *   undelivered/RUN/artifacts/  the run's store, if its artifacts could not be copied
 *
 * The CLI and the sidecar may both call, at the same time. Every call may wait for the disk.
 */
#pragma once

#include "base/error.h"
#include "base/json.h"

struct run_location {
    const char *workspace;
    uint64_t session_id, run_id;
    const char *run;
};

/* Whether the run has files in its outbox, or artifacts that nobody has taken. */
bool undelivered_exists(const struct run_location *where);

/* Also makes undelivered/RUN, so that keeping the results later needs no free space. */
must_check int undelivered_expect(const struct run_location *where, struct error *err);
bool undelivered_is_expected(const struct run_location *where);
/* The results have been delivered. */
void undelivered_cancel(const struct run_location *where);

/* Keeps the results, if they are still expected. A call that a crash cut off can be repeated. */
must_check int undelivered_keep(const struct run_location *where, struct error *err);

/* The folder with the run's results, which the caller frees; NULL if none were kept. */
char *undelivered_find(const char *workspace, const char *run);
/* The folders of all runs whose results were kept, as an array of strings. */
json_t *undelivered_list(const char *workspace);

/* Notes that the user has been told where the run's results are. */
void undelivered_mark_reported(const char *workspace, const char *run);
/* Names on stderr the folders that the user has not been told of, each only once. */
void undelivered_report(const char *workspace);
