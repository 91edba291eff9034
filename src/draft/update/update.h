/*
 * Moving a pinned draft onto what its sources have now. The session's files are merged with a new
 * snapshot, as `apply` would merge them with the host, and its commits are replayed by
 * sbxfs-replay. The outcome is built as new layers, which take the place of the old ones in one
 * transaction.
 */
#pragma once

#include "draft/pin/capture.h"
#include "draft/review/draft_session.h"

struct update_options {
    /* Runs sbxfs-replay in a sandbox of that session, which can read the directory `objects`. */
    int (*run_replay)(const struct pinner *session, const char *objects,
                      const struct buffer *request, struct buffer *answer, struct error *err);
    void (*show_step)(const char *step);
    void (*show_copies)(size_t done, size_t total); /* as in struct pinner */
};

enum update_outcome {
    UPDATE_NOT_PINNED,
    UPDATE_CURRENT, /* no source has changed */
    UPDATE_DONE,
};

struct update_report {
    enum update_outcome outcome;
    uint64_t merged;            /* files that both sides had changed */
    uint64_t replayed, dropped; /* commits */
    json_int_t checkpoint;      /* the number of the one that has the draft as it was */
    /* An array, the caller's, that gets {"path", "reason"} for each conflict. */
    json_t *conflicts;
};

/*
 * The session was opened to be changed. After a failure the draft is as it was. It is -ECANCELED if
 * that is because of the conflicts in the report.
 */
must_check int update_draft(struct draft_session *session, const struct update_options *options,
                            struct update_report *report, struct error *err);
/* Whether the transaction that a killed command has left is that of an update. */
bool update_is_unfinished(const char *workspace, uint64_t session);
